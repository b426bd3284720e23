/* CUDASTF. It gets tokens, so that it only orders the tasks, and it keeps its streams from one context to the next. */
#include <cuda/experimental/stf.cuh>

#include "cholesky.h"
#include "mixed.h"
#include "patterns.h"
#include "tiling.h"

namespace stf = cuda::experimental::stf;

namespace {

template <class Context> std::vector<stf::token> create_tokens(Context &context, size_t count) {
  std::vector<stf::token> tokens;
  for (size_t i = 0; i < count; i++) tokens.push_back(context.token());
  return tokens;
}

/* Patterns ------------------------------------------------------------------------------------------------------- */

template <class Task> void add_cell_tokens(Task &task, const task_grid &grid, std::vector<stf::token> &tokens, int i) {
  for (const int producer : grid.producers[i]) task.add_deps(tokens[producer].read());
  task.add_deps(tokens[i].write());
}

/* The context and its tokens are made and ended off the clock. */
double pattern_on_streams(const pattern_spec &spec) {
  task_grid grid(spec, gpu());
  stf::async_resources_handle resources;
  return median_of(grid, [&] {
    stf::stream_ctx context(resources);
    std::vector<stf::token> tokens = create_tokens(context, grid.tasks.size());
    const double us = elapsed_us([&] {
      for (size_t i = 0; i < grid.tasks.size(); i++) {
        auto task = context.task();
        add_cell_tokens(task, grid, tokens, i);
        task->*[&](cudaStream_t stream) { cell_kernel<<<1, 1, 0, stream>>>(grid.tasks[i]); };
      }
      CHECK_CUDA(cudaDeviceSynchronize());
    });
    context.finalize();
    return us;
  });
}

/* Mixed chains --------------------------------------------------------------------------------------------------- */

double mixed_on_streams(const mixed_spec &spec) {
  mixed_chains work(spec, gpu());
  stf::async_resources_handle resources;
  auto once = [&] {
    stf::stream_ctx context(resources);
    std::vector<stf::token> tokens = create_tokens(context, spec.width);
    for (stf::token &token : tokens) context.task(token.write())->*[](cudaStream_t) {};
    for (int step = 0; step < spec.steps; step++)
      for (int x = 0; x < spec.width; x++) {
        mixed_chains::chain &chain = work.chains[x];
        context.task(tokens[x].rw())->*[&](cudaStream_t stream) {
          CHECK_CUDA(cudaLaunchHostFunc(stream, counter_host_function, &chain.on_host));
        };
        context.task(tokens[x].rw())->*[&](cudaStream_t stream) {
          counter_kernel<<<1, 1, 0, stream>>>(chain.on_device);
        };
      }
    context.finalize();
  };
  return median_time(work, once, MIXED_REPEATS);
}

/* Cholesky ------------------------------------------------------------------------------------------------------- */

class tiled_cholesky {
public:
  tiled_cholesky(const cholesky_spec &spec, const cholesky_problem &given)
      : problem(given), n(spec.n), side(spec.tile), tiles(n / side), steps(cholesky_steps(tiles)) {}

  void run() {
    const std::shared_ptr<void> pinned = pin_matrix(problem);
    stf::stream_ctx context(resources);
    std::vector<stf::token> tokens = create_tokens(context, tiles * tiles);
    auto token_of = [&](tile_index tile) -> stf::token & { return tokens[tile.column * tiles + tile.row]; };
    auto add_copy = [&](tile_index tile, double *to, const double *from, bool is_first) {
      auto task = context.task();
      task.add_deps(is_first ? token_of(tile).write() : token_of(tile).read());
      task->*[&](cudaStream_t stream) { copy_tile(tile, to, from, stream); };
    };
    for (const tile_step &step : steps) {
      const int eliminated = step.read_count ? step.read[0].column : step.updated.column;
      const bool is_first = eliminated == 0, is_last = eliminated == step.updated.column;
      if (pinned && is_first) add_copy(step.updated, problem.on_device.get(), problem.on_host.get(), true);
      add_step(context.task(), step, token_of, is_first && !pinned);
      if (pinned && is_last) add_copy(step.updated, problem.on_host.get(), problem.on_device.get(), false);
    }
    context.finalize();
  }

private:
  const cholesky_problem &problem;
  const int n, side, tiles;
  const std::vector<tile_step> steps;
  stf::async_resources_handle resources;
  std::map<cudaStream_t, library_state> states;

  size_t offset_of(tile_index tile) const { return (static_cast<size_t>(tile.column) * n + tile.row) * side; }

  template <class Task, class Tokens> void add_step(Task task, const tile_step &step, Tokens &token_of, bool is_first) {
    for (int i = 0; i < step.read_count; i++) task.add_deps(token_of(step.read[i]).read());
    task.add_deps(is_first ? token_of(step.updated).write() : token_of(step.updated).rw());
    task->*[&](cudaStream_t stream) { enqueue(step, states.try_emplace(stream, stream).first->second); };
  }

  void copy_tile(tile_index tile, double *to, const double *from, cudaStream_t stream) const {
    const size_t at = offset_of(tile), pitch = n * sizeof(double);
    CHECK_CUDA(
        cudaMemcpy2DAsync(to + at, pitch, from + at, pitch, side * sizeof(double), side, cudaMemcpyDefault, stream));
  }

  /* The same calls as kedge's nodes make. */
  void enqueue(const tile_step &step, library_state &state) const {
    double *cells = problem.on_device.get(), *c = cells + offset_of(step.updated);
    const double *a = cells + offset_of(step.read[0]), *b = cells + offset_of(step.read[1]);
    switch (step.calls) {
    case routine::potrf: return state.potrf(side, c, n);
    case routine::trsm:
      return CHECK_CUDA(cublasDtrsm(state.blas(), CUBLAS_SIDE_RIGHT, LOWER, CUBLAS_OP_T, CUBLAS_DIAG_NON_UNIT, side,
                                    side, &ONE, a, n, c, n));
    case routine::syrk:
      return CHECK_CUDA(cublasDsyrk(state.blas(), LOWER, CUBLAS_OP_N, side, side, &MINUS_ONE, a, n, &ONE, c, n));
    case routine::gemm:
      return CHECK_CUDA(
          cublasDgemm(state.blas(), CUBLAS_OP_N, CUBLAS_OP_T, side, side, side, &MINUS_ONE, a, n, b, n, &ONE, c, n));
    }
  }
};

double cholesky_on_streams(const cholesky_spec &spec) {
  cholesky_problem problem(spec);
  tiled_cholesky factorization(spec, problem);
  return median_time(problem, [&] { factorization.run(); });
}

} // namespace

int main(int argc, char **argv) {
  std::vector<row> rows;
  for (const pattern_spec &spec : pattern_specs()) add_row(rows, spec, "cudastf", pattern_on_streams);
  for (const mixed_spec &spec : mixed_specs()) add_row(rows, spec, "cudastf", mixed_on_streams);
  for (const cholesky_spec &spec : cholesky_specs()) add_row(rows, spec, "cudastf", cholesky_on_streams);
  return run_rows(rows, argc, argv);
}
