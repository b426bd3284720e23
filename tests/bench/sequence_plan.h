/* A kernel sequence as a kedge graph. The views that the launches take give all the edges. */
#ifndef BENCH_SEQUENCE_PLAN_H
#define BENCH_SEQUENCE_PLAN_H

#include "handles.h"
#include "sequence_work.h"

inline kedge_arg kedge_arg_of(const argument &given, const std::vector<kedge_view> &buffers) {
  if (given.kind == argument::INTEGER) return KEDGE_VALUE(given.number);
  if (given.kind == argument::RUN_PARAMETER)
    return kedge_typed(kedge_param(given.number * sizeof(float), sizeof(float)), KEDGE_KIND_FLOAT);
  const kedge_view view = kedge_slice(buffers[given.range.array], given.range.first, given.range.count);
  if (given.kind == argument::READ) return kedge_read(view);
  return given.kind == argument::WRITE ? kedge_write(view) : kedge_update(view);
}

inline owned_graph graph_of(const sequence_work &work) {
  owned_graph graph = create_graph();
  std::vector<kedge_view> buffers;
  for (size_t i = 0; i < work.sequence.arrays.size(); i++)
    buffers.push_back(KEDGE_ADD_BUFFER(graph.get(), .home = work.data.arrays[i].get(), .type = KEDGE_F32,
                                       .count = work.sequence.arrays[i].count));
  for (const kernel_launch &launch : work.sequence.launches) {
    std::vector<kedge_arg> args;
    for (const argument &given : launch.arguments) args.push_back(kedge_arg_of(given, buffers));
    const kedge_dim grid = {launch.grid.x, launch.grid.y, launch.grid.z};
    const kedge_dim block = {launch.block.x, launch.block.y, launch.block.z};
    KEDGE_ADD_KERNEL(graph.get(), .kernel = launch.kernel.for_kedge, .grid = grid, .block = block,
                     .args = {args.data(), args.size()});
  }
  return graph;
}

inline void run_with_parameters(const owned_plan &plan, const std::vector<float> &parameters) {
  submit_and_wait(
      plan, KEDGE_DESC(kedge_run_desc, .params = parameters.data(), .params_size = parameters.size() * sizeof(float)));
}

#endif
