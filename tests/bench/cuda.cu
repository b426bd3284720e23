/* What CUDA's toolkit offers by itself: graphs, streams, cudaMemcpy, and cuSOLVER's own factorization. */
#include "applications.h"
#include "cholesky.h"
#include "irregular.h"
#include "mixed.h"
#include "patterns.h"
#include "sequence_work.h"
#include "upload.h"
#include "varying_peers.h"

namespace {

cuda_graph graph_of(const task_grid &grid) {
  cuda_graph graph;
  std::vector<cudaGraphNode_t> nodes, after;
  for (size_t i = 0; i < grid.tasks.size(); i++) {
    after.clear();
    for (const int producer : grid.producers[i]) after.push_back(nodes[producer]);
    nodes.push_back(graph.add_task(cell_kernel, grid.tasks[i], after));
  }
  return graph;
}

double pattern_replayed(const pattern_spec &spec) {
  task_grid grid(spec, gpu());
  const owned_stream stream = create_stream();
  cuda_graph graph = graph_of(grid);
  return median_time(grid, [&] { graph.run(stream); });
}

double pattern_on_stream(const pattern_spec &spec) {
  changing_grid grid(spec, gpu());
  const owned_stream stream = create_stream();
  return median_time(grid, [&] {
    for (const cell_task &task : grid.tasks) cell_kernel<<<1, 1, 0, stream.get()>>>(task);
    CHECK_CUDA(cudaStreamSynchronize(stream.get()));
  });
}

double irregular_on_stream(const irregular_spec &spec) {
  irregular_work work(spec, gpu());
  const owned_stream stream = create_stream();
  return median_time(work, [&] {
    for (const irregular_launch &launch : work.launches) launch_on_stream(work, launch, stream.get());
    CHECK_CUDA(cudaStreamSynchronize(stream.get()));
  });
}

figures application_replayed(const application_spec &spec) {
  sequence_work work(spec.describe());
  return time_best_cuda_graph(work);
}

/* Once a process has launched on several streams, as a plan's first run does, the driver replays some graphs more
 * slowly. That lasts, so these rows come last. */
double pattern_after_streams(const pattern_spec &spec) {
  task_grid grid(spec, gpu());
  std::vector<owned_stream> streams(std::max(spec.width, 2));
  std::generate(streams.begin(), streams.end(), create_stream);
  for (size_t i = 0; i < grid.tasks.size(); i++)
    cell_kernel<<<1, 1, 0, streams[i % streams.size()].get()>>>(grid.tasks[i]);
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
      last = graph.add_task(counter_kernel, chain.on_device, {&last, 1});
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

double round_trip_by_memcpy(const upload_spec &spec) {
  upload_and_download work(spec, gpu());
  auto once = [&] {
    CHECK_CUDA(cudaMemcpy(work.target.get(), work.source.data(), work.bytes, cudaMemcpyHostToDevice));
    CHECK_CUDA(cudaMemcpy(work.seen.data(), work.target.get(), work.bytes, cudaMemcpyDeviceToHost));
  };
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
  for (const pattern_spec &spec : pattern_specs()) add_row(rows, spec, "cuda-graph", pattern_replayed);
  for (const application_spec &spec : application_specs()) add_row(rows, spec, "cuda-graph", application_replayed);
  add_row(rows, decode_spec{}, "cuda-graph", decode_by_updates);
  add_row(rows, road_spec{}, "cuda-graph", road_decided_by_host);
  add_row(rows, road_spec{}, "cuda-graph-while", road_by_while_node);
  add_row(rows, cg_until_spec{}, "cuda-graph-while", cg_by_while_node);
  for (const requests_spec &spec : requests_specs()) add_row(rows, spec, "cuda-graph", requests_by_powers_of_two);
  for (const mixed_spec &spec : mixed_specs()) add_row(rows, spec, "cuda-graph", mixed_replayed);
  for (const requests_spec &spec : requests_specs()) add_row(rows, spec, "stream", requests_on_stream);
  for (const pattern_spec &spec : changing_pattern_specs()) add_row(rows, spec, "stream", pattern_on_stream);
  add_row(rows, decode_spec{}, "stream", decode_on_stream);
  add_row(rows, irregular_spec{}, "stream", irregular_on_stream);
  add_row(rows, upload_spec{}, "cuda-memcpy", upload_by_memcpy);
  add_row(rows, first_use_spec(), "cuda-memcpy", round_trip_by_memcpy);
  for (const cholesky_spec &spec : cholesky_specs()) add_row(rows, spec, "cusolver", cholesky_whole);
  for (const pattern_spec &spec : {chain_1(), stencil_4(), fft_16()})
    add_row(rows, spec, "cuda-graph-late", pattern_after_streams);
  return run_rows(rows, argc, argv);
}
