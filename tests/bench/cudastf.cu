/* CUDASTF. It gets tokens, so that it only orders the tasks, except where it must evict. It keeps its streams from one
 * context to the next. */
#include <cuda/experimental/stf.cuh>

#include "cholesky.h"
#include "irregular.h"
#include "mixed.h"
#include "patterns.h"
#include "tiling.h"

#include <deque>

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

/* Irregular kernels ---------------------------------------------------------------------------------------------- */

/* Here too the context and its tokens are made and ended off the clock. A token's first use must be a plain write. */
double irregular_on_streams(const irregular_spec &spec) {
  irregular_work work(spec, gpu());
  stf::async_resources_handle resources;
  return median_of(work, [&] {
    stf::stream_ctx context(resources);
    std::vector<stf::token> tokens = create_tokens(context, IRREGULAR_ARRAYS);
    for (stf::token &token : tokens) context.task(token.write())->*[](cudaStream_t) {};
    CHECK_CUDA(cudaDeviceSynchronize());
    const double us = elapsed_us([&] {
      for (const irregular_launch &launch : work.launches) {
        auto task = context.task();
        for (int i = 0; i < launch.source_count; i++) task.add_deps(tokens[launch.sources[i]].read());
        task.add_deps(tokens[launch.target].rw());
        task->*[&](cudaStream_t stream) { launch_on_stream(work, launch, stream); };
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

/* The same calls as kedge's nodes make. A step updates `c`, and reads as many of `a` and `b` as it needs. */
void enqueue(routine calls, library_state &state, int side, int stride, const double *a, const double *b, double *c) {
  switch (calls) {
  case routine::potrf: return state.potrf(side, c, stride);
  case routine::trsm:
    return CHECK_CUDA(cublasDtrsm(state.blas(), CUBLAS_SIDE_RIGHT, LOWER, CUBLAS_OP_T, CUBLAS_DIAG_NON_UNIT, side, side,
                                  &ONE, a, stride, c, stride));
  case routine::syrk:
    return CHECK_CUDA(
        cublasDsyrk(state.blas(), LOWER, CUBLAS_OP_N, side, side, &MINUS_ONE, a, stride, &ONE, c, stride));
  case routine::gemm:
    return CHECK_CUDA(cublasDgemm(state.blas(), CUBLAS_OP_N, CUBLAS_OP_T, side, side, side, &MINUS_ONE, a, stride, b,
                                  stride, &ONE, c, stride));
  }
}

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
    task->*[&](cudaStream_t stream) {
      double *cells = problem.on_device.get();
      enqueue(step.calls, states.try_emplace(stream, stream).first->second, side, n, cells + offset_of(step.read[0]),
              cells + offset_of(step.read[1]), cells + offset_of(step.updated));
    };
  }

  void copy_tile(tile_index tile, double *to, const double *from, cudaStream_t stream) const {
    const size_t at = offset_of(tile), pitch = n * sizeof(double);
    CHECK_CUDA(
        cudaMemcpy2DAsync(to + at, pitch, from + at, pitch, side * sizeof(double), side, cudaMemcpyDefault, stream));
  }
};

double cholesky_on_streams(const cholesky_spec &spec) {
  cholesky_problem problem(spec);
  tiled_cholesky factorization(spec, problem);
  return median_time(problem, [&] { factorization.run(); });
}

/* Cholesky within a memory limit ----------------------------------------------------------------------------------- */

/* CUDASTF evicts when its allocator refuses, which its own pools never do. This one hands out the tiles of one block.
 * It takes the tile that has been free for longest, whose last users are the likeliest to have ended. */
class tile_allocator : public stf::block_allocator_interface {
public:
  tile_allocator(char *block, size_t block_bytes, size_t tile_bytes) {
    for (size_t at = 0; at + tile_bytes <= block_bytes; at += tile_bytes) free_tiles.push_back({block + at, {}});
  }

  /* A negative size asks for so many bytes to be evicted. */
  void *allocate(stf::backend_ctx_untyped &, const stf::data_place &place, ptrdiff_t &bytes,
                 stf::event_list &prerequisites) override {
    expect(!place.is_host(), "every tile has its home on the host already");
    if (free_tiles.empty()) {
      bytes = -bytes;
      return nullptr;
    }
    void *address = free_tiles.front().address;
    prerequisites.merge(free_tiles.front().last_users);
    free_tiles.pop_front();
    return address;
  }

  void deallocate(stf::backend_ctx_untyped &, const stf::data_place &, stf::event_list &prerequisites, void *address,
                  size_t) override {
    free_tiles.push_back({address, prerequisites});
  }

  stf::event_list deinit(stf::backend_ctx_untyped &) override {
    stf::event_list unfinished;
    for (free_tile &tile : free_tiles) unfinished.merge(tile.last_users);
    free_tiles.clear();
    return unfinished;
  }

  std::string to_string() const override { return "tiles"; }

private:
  struct free_tile {
    void *address;
    stf::event_list last_users;
  };
  std::deque<free_tile> free_tiles;
};

/* Each tile is logical data, which CUDASTF moves and evicts. Its device memory is allocated off the clock, as a plan's
 * is. CUDASTF gives a slice the same stride on the device as on the host, so the home is packed tile by tile first, and
 * that is off the clock too. */
class evicting_cholesky {
public:
  evicting_cholesky(const cholesky_spec &given, const cholesky_problem &problem)
      : spec(given), matrix(problem.on_host.get()), room_to_pack(problem.on_device.get()),
        steps(cholesky_steps(spec.n / spec.tile)), block(gpu().array<char>(memory::device, spec.memory_limit)) {}

  double time_run() {
    const size_t packed_bytes = copy_tiles(true);
    gpu().copy(matrix, room_to_pack, packed_bytes);
    const double us = elapsed_us([&] { run(); });
    gpu().copy(room_to_pack, matrix, packed_bytes);
    copy_tiles(false);
    return us;
  }

private:
  using tile_slice = stf::slice<double, 2>;
  using tile_columns = std::vector<std::vector<stf::logical_data<tile_slice>>>; /* each from the diagonal down */

  const cholesky_spec spec;
  double *const matrix, *const room_to_pack;
  const std::vector<tile_step> steps;
  const std::shared_ptr<char> block;
  stf::async_resources_handle resources;
  std::map<cudaStream_t, library_state> states;

  /* Copies the lower triangle's tiles from the matrix into `room_to_pack`, or back. Returns their bytes. */
  size_t copy_tiles(bool packs) const {
    const size_t side = spec.tile, n = spec.n, width = side * sizeof(double), pitch = n * sizeof(double);
    double *packed = room_to_pack;
    for (size_t column = 0; column < n; column += side)
      for (size_t row = column; row < n; row += side, packed += side * side) {
        double *tile = matrix + column * n + row;
        if (packs) CHECK_CUDA(cudaMemcpy2D(packed, width, tile, pitch, width, side, cudaMemcpyDefault));
        else CHECK_CUDA(cudaMemcpy2D(tile, pitch, packed, width, width, side, cudaMemcpyDefault));
      }
    return (packed - room_to_pack) * sizeof(double);
  }

  void run() {
    const size_t side = spec.tile, n = spec.n;
    stf::stream_ctx context(resources);
    context.set_allocator(
        stf::block_allocator<tile_allocator>(context, block.get(), spec.memory_limit, side * side * sizeof(double)));
    tile_columns tiles(n / side);
    double *packed = matrix;
    for (size_t column = 0; column < tiles.size(); column++)
      for (size_t row = column; row < tiles.size(); row++, packed += side * side)
        tiles[column].push_back(context.logical_data(stf::make_slice(packed, std::tuple{side, side}, side)));
    for (const tile_step &step : steps) {
      /* The column before is final and is not read again. Dropping its tiles sends them home at once, without
       * blocking, and frees their memory. */
      if (step.calls == routine::potrf && step.updated.column) tiles[step.updated.column - 1].clear();
      add_step(context, step, tiles);
    }
    tiles.clear();
    context.finalize();
  }

  void add_step(stf::stream_ctx &context, const tile_step &step, tile_columns &tiles) {
    auto at = [&](tile_index tile) -> auto & { return tiles[tile.column][tile.row - tile.column]; };
    auto task = context.task();
    for (int i = 0; i < step.read_count; i++) task.add_deps(at(step.read[i]).read());
    task.add_deps(at(step.updated).rw());
    task->*[&](cudaStream_t stream) {
      auto operand = [&](int i) { return task.template get<tile_slice>(std::min(i, step.read_count)).data_handle(); };
      enqueue(step.calls, states.try_emplace(stream, stream).first->second, spec.tile, spec.tile, operand(0),
              operand(1), operand(2));
    };
  }
};

/* By default CUDASTF evicts clean tiles before any that it must write back. With NAIVE_RECLAIM it goes by age alone.
 * The faster of the two counts. */
figures cholesky_evicting(const cholesky_spec &spec) {
  cholesky_problem problem(spec);
  evicting_cholesky factorization(spec, problem);
  auto once = [&] { return factorization.time_run(); };
  const double clean_first_us = median_of(problem, once);
  setenv("NAIVE_RECLAIM", "1", 1);
  const double oldest_first_us = median_of(problem, once);
  unsetenv("NAIVE_RECLAIM");
  return {std::min(clean_first_us, oldest_first_us),
          {{"clean_first_us", clean_first_us}, {"oldest_first_us", oldest_first_us}}};
}

} // namespace

int main(int argc, char **argv) {
  std::vector<row> rows;
  for (const pattern_spec &spec : pattern_specs()) add_row(rows, spec, "cudastf", pattern_on_streams);
  add_row(rows, irregular_spec{}, "cudastf", irregular_on_streams);
  for (const mixed_spec &spec : mixed_specs()) add_row(rows, spec, "cudastf", mixed_on_streams);
  for (const cholesky_spec &spec : cholesky_specs()) add_row(rows, spec, "cudastf", cholesky_on_streams);
  add_row(rows, quarter_spec(), "cudastf", cholesky_evicting);
  return run_rows(rows, argc, argv);
}
