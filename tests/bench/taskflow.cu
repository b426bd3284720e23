/* Taskflow. Each flow is built once, and run many times. */
#include <taskflow/taskflow.hpp>

#include "mixed.h"
#include "patterns.h"

namespace {

template <class Workload> double time_flow(Workload &work, tf::Taskflow &flow, int threads, repeats wanted) {
  tf::Executor executor(threads);
  auto once = [&] { executor.run(flow).get(); };
  return median_time(work, once, wanted);
}

double host_only(const pattern_spec &spec) {
  task_grid grid(spec, host());
  tf::Taskflow flow;
  std::vector<tf::Task> tasks;
  for (size_t i = 0; i < grid.tasks.size(); i++) {
    tasks.push_back(flow.emplace([task = &grid.tasks[i]] { compute_cell(*task); }));
    for (const int producer : grid.producers[i]) tasks[producer].precede(tasks[i]);
  }
  return time_flow(grid, flow, WORKERS, HOST_ONLY_REPEATS);
}

void add_chain(tf::Taskflow &flow, const mixed_chains::chain &chain, int steps) {
  const owned_stream stream = create_stream();
  tf::Task last;
  for (int step = 0; step < steps; step++) {
    tf::Task on_host = flow.emplace([&chain] { count_step(chain.on_host); });
    if (step) on_host.succeed(last);
    last = flow.emplace([&chain, stream] {
      counter_kernel<<<1, 1, 0, stream.get()>>>(chain.on_device);
      CHECK_CUDA(cudaStreamSynchronize(stream.get()));
    });
    last.succeed(on_host);
  }
}

/* A task that launches a kernel holds its thread until the kernel ends, so Taskflow gets its best of three pools. */
figures mixed(const mixed_spec &spec) {
  mixed_chains work(spec, gpu());
  tf::Taskflow flow;
  for (const mixed_chains::chain &chain : work.chains) add_chain(flow, chain, spec.steps);
  figures best = {INFINITY};
  for (const int threads : {WORKERS, 2 * WORKERS, 4 * WORKERS}) {
    const double us = time_flow(work, flow, threads, MIXED_REPEATS);
    if (us < best.us) best = {us, {{"threads", threads}}};
  }
  return best;
}

} // namespace

int main(int argc, char **argv) {
  std::vector<row> rows;
  for (const mixed_spec &spec : mixed_specs()) add_row(rows, spec, "taskflow", mixed);
  add_row(rows, stencil_16("host-only"), "taskflow", host_only);
  return run_rows(rows, argc, argv);
}
