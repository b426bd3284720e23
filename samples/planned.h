/* What the samples that run one plan many times share. */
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

static inline kedge_plan_info describe_plan(const kedge_plan *plan) {
  kedge_plan_info info = {.struct_size = sizeof(kedge_plan_info)};
  kedge_plan_describe(plan, &info);
  return info;
}

static inline void print_plan(const kedge_plan *plan) {
  kedge_plan_info info = describe_plan(plan);
  printf("  bytes moved in each run: %zu between devices, %zu to them, %zu to the host\n", info.bytes_between_devices,
         info.bytes_to_device, info.bytes_to_host);
  printf("  segments in all runs: %zu issued on streams, %zu replayed\n", info.segments_streamed,
         info.segments_replayed);
}

/* Reads a size from the command line, or ends the program as a usage error does. */
static inline int parse_size(const char *name, const char *text, int least, int most) {
  char *end = NULL;
  long size = strtol(text, &end, 10);
  if (*text && !*end && size >= least && size <= most) return (int)size;
  fprintf(stderr, "%s is \"%s\": give a whole number from %d to %d\n", name, text, least, most);
  exit(2);
}

#endif
