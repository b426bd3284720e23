/* What CUDA's toolkit offers by itself: graphs built by hand, cudaMemcpy, and cuSOLVER's own factorization. */
#include "cholesky.h"
#include "mixed.h"
#include "patterns.h"
#include "upload.h"

namespace {

class cuda_graph {
public:
  cuda_graph() {
    cudaGraph_t made = nullptr;
    CHECK_CUDA(cudaGraphCreate(&made, 0));
    graph.reset(made, cudaGraphDestroy);
  }

  template <class T> cudaGraphNode_t add_kernel(void (*kernel)(T), T argument, std::span<cudaGraphNode_t> after) {
    void *arguments[] = {&argument};
    const cudaKernelNodeParams launch = {reinterpret_cast<void *>(kernel), dim3(1), dim3(1), 0, arguments};
    cudaGraphNode_t node = nullptr;
    CHECK_CUDA(cudaGraphAddKernelNode(&node, graph.get(), after.data(), after.size(), &launch));
    return node;
  }

  cudaGraphNode_t add_host(cudaHostNodeParams call, std::span<cudaGraphNode_t> after) {
    cudaGraphNode_t node = nullptr;
    CHECK_CUDA(cudaGraphAddHostNode(&node, graph.get(), after.data(), after.size(), &call));
    return node;
  }

  void run(const owned_stream &stream) {
    if (!executable) instantiate();
    CHECK_CUDA(cudaGraphLaunch(executable.get(), stream.get()));
    CHECK_CUDA(cudaStreamSynchronize(stream.get()));
  }

private:
  std::shared_ptr<CUgraph_st> graph;
  std::shared_ptr<CUgraphExec_st> executable;

  void instantiate() {
    cudaGraphExec_t made = nullptr;
    CHECK_CUDA(cudaGraphInstantiate(&made, graph.get(), 0));
    executable.reset(made, cudaGraphExecDestroy);
  }
};

cuda_graph graph_of(const task_grid &grid) {
  cuda_graph graph;
  std::vector<cudaGraphNode_t> nodes, after;
  for (size_t i = 0; i < grid.tasks.size(); i++) {
    after.clear();
    for (const int producer : grid.producers[i]) after.push_back(nodes[producer]);
    nodes.push_back(graph.add_kernel(cell_kernel, grid.tasks[i], after));
  }
  return graph;
}

double pattern_replayed(const pattern_spec &spec) {
  task_grid grid(spec, gpu());
  const owned_stream stream = create_stream();
  cuda_graph graph = graph_of(grid);
  return median_time(grid, [&] { graph.run(stream); });
}

/* Builds, instantiates and runs a graph once. It is destroyed off the clock. */
double pattern_first(const pattern_spec &spec) {
  task_grid grid(spec, gpu());
  const owned_stream stream = create_stream();
  return median_of(grid, [&] {
    const double started = now_us();
    cuda_graph graph = graph_of(grid);
    graph.run(stream);
    return now_us() - started;
  });
}

/* Once a process has launched on several streams, as a plan's first run does, the driver replays some graphs more
 * slowly. That lasts, so these rows come last. */
double pattern_after_streams(const pattern_spec &spec) {
  task_grid grid(spec, gpu());
  std::vector<owned_stream> streams(spec.width);
  std::generate(streams.begin(), streams.end(), create_stream);
  for (size_t i = 0; i < grid.tasks.size(); i++) cell_kernel<<<1, 1, 0, streams[i % spec.width].get()>>>(grid.tasks[i]);
  CHECK_CUDA(cudaDeviceSynchronize());
  return pattern_replayed(spec);
}

double mixed_replayed(const mixed_spec &spec) {
  mixed_chains work(spec, gpu());
  const owned_stream stream = create_stream();
  cuda_graph graph;
  for (mixed_chains::chain &chain : work.chains) {
    cudaGraphNode_t last = nullptr;
    for (int step = 0; step < spec.steps; step++) {
      last = graph.add_host({counter_host_function, &chain.on_host}, {&last, last ? 1U : 0U});
      last = graph.add_kernel(counter_kernel, chain.on_device, {&last, 1});
    }
  }
  auto once = [&] { graph.run(stream); };
  return median_time(work, once, MIXED_REPEATS);
}

double upload_by_memcpy(const upload_spec &spec) {
  upload work(spec, gpu());
  auto once = [&] { work.place.copy(work.target.get(), work.source.data(), work.bytes); };
  return median_time(work, once, UPLOAD_REPEATS);
}

double cholesky_whole(const cholesky_spec &spec) {
  cholesky_problem problem(spec);
  const owned_stream stream = create_stream();
  library_state state(stream.get());
  double *on_device = problem.on_device.get(), *on_host = problem.on_host.get();
  return median_time(problem, [&] {
    const std::shared_ptr<void> pinned = pin_matrix(problem);
    if (pinned) CHECK_CUDA(cudaMemcpyAsync(on_device, on_host, problem.bytes, cudaMemcpyDefault, stream.get()));
    state.potrf(spec.n, on_device, spec.n);
    if (pinned) CHECK_CUDA(cudaMemcpyAsync(on_host, on_device, problem.bytes, cudaMemcpyDefault, stream.get()));
    CHECK_CUDA(cudaStreamSynchronize(stream.get()));
  });
}

} // namespace

int main(int argc, char **argv) {
  std::vector<row> rows;
  for (const pattern_spec &spec : pattern_specs()) {
    add_row(rows, spec, "cuda-graph", pattern_replayed);
    if (!spec.task_us) add_row(rows, spec, "cuda-graph-first", pattern_first);
  }
  for (const mixed_spec &spec : mixed_specs()) add_row(rows, spec, "cuda-graph", mixed_replayed);
  add_row(rows, upload_spec{}, "cuda-memcpy", upload_by_memcpy);
  for (const cholesky_spec &spec : cholesky_specs()) add_row(rows, spec, "cusolver", cholesky_whole);
  for (const pattern_spec &spec : pattern_specs())
    if (!spec.task_us && spec.width > 1) add_row(rows, spec, "cuda-graph-late", pattern_after_streams);
  return run_rows(rows, argc, argv);
}
