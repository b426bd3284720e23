/* What the samples that keep a plan share. */
#ifndef PLANNED_H
#define PLANNED_H

#include "sample.h"

/* Plans a graph, and destroys it. */
static inline kedge_plan *plan_graph(kedge_graph *graph, kedge_runtime *runtime) {
  kedge_plan *plan = NULL;
  kedge_error error;
  require(kedge_plan_create(runtime, graph, NULL, &plan, &error), &error);
  kedge_graph_destroy(graph);
  return plan;
}

static inline void run_plan(kedge_plan *plan) {
  kedge_error error;
  require(kedge_plan_run(plan, &error), &error);
}

/* Plans a graph, destroys it, and prepares the plan. */
static inline kedge_plan *prepare_graph(kedge_graph *graph, kedge_runtime *runtime) {
  kedge_plan *plan = plan_graph(graph, runtime);
  kedge_error error;
  require(kedge_plan_prepare(plan, &error), &error);
  return plan;
}

/* Runs a plan with these params. Returns the run, which has ended, for the caller to release. */
static inline kedge_run *run_with(kedge_plan *plan, const void *params, size_t size) {
  kedge_run *run = NULL;
  kedge_error error;
  require(kedge_plan_submit(plan, KEDGE_DESC(kedge_run_desc, .params = params, .params_size = size), &run, &error),
          &error);
  require(kedge_run_wait(run, -1, &error), &error);
  return run;
}

/* Runs a graph once as a prepared plan, and destroys it. Returns the iterations of one of its loops. */
static inline size_t run_loop(kedge_graph *graph, kedge_node loop, kedge_runtime *runtime) {
  kedge_plan *plan = prepare_graph(graph, runtime);
  kedge_run *run = run_with(plan, NULL, 0);
  size_t iterations = kedge_run_iterations(run, loop);
  kedge_run_release(run);
  kedge_plan_destroy(plan);
  return iterations;
}

static inline kedge_plan_info describe_plan(const kedge_plan *plan) {
  kedge_plan_info info = {.struct_size = sizeof(kedge_plan_info)};
  kedge_plan_describe(plan, &info);
  return info;
}

/* kedge counts a loop's body once, so a sample with a loop says in `counted_in` what the bytes are for. */
static inline void print_plan(const kedge_plan *plan, const char *counted_in) {
  kedge_plan_info info = describe_plan(plan);
  printf("  bytes moved in %s: %zu between devices, %zu to them, %zu to the host\n", counted_in,
         info.bytes_between_devices, info.bytes_to_device, info.bytes_to_host);
  printf("  segments in all runs: %zu issued on streams, %zu replayed\n", info.segments_streamed,
         info.segments_replayed);
}

#endif
