/* kedge's handles with owners, and its errors as exceptions. */
#ifndef BENCH_HANDLES_H
#define BENCH_HANDLES_H

#include "harness.h"

#include <kedge.h>
#include <memory>

using owned_runtime = std::shared_ptr<kedge_runtime>;
using owned_graph = std::shared_ptr<kedge_graph>;
using owned_plan = std::shared_ptr<kedge_plan>;

inline void require(kedge_status status, const kedge_error &error) { expect(status == KEDGE_OK, error.message); }

inline owned_runtime open_runtime(kedge_backend backend, int devices = 1) {
  kedge_runtime *runtime = nullptr;
  kedge_error error;
  require(kedge_runtime_open(
              KEDGE_DESC(kedge_runtime_desc, .backend = backend, .device_count = devices, .workers = WORKERS), &runtime,
              &error),
          error);
  return {runtime, kedge_runtime_close};
}

inline std::shared_ptr<void> allocate_at(const owned_runtime &runtime, kedge_place place, size_t bytes) {
  void *memory = nullptr;
  kedge_error error;
  require(kedge_alloc(runtime.get(), place, bytes, &memory, &error), error);
  return {memory, [runtime](void *freed) { kedge_free(runtime.get(), freed); }};
}

inline owned_graph create_graph() { return {kedge_graph_create(), kedge_graph_destroy}; }

inline owned_graph open_graph(const owned_runtime &runtime) {
  kedge_graph *graph = nullptr;
  kedge_error error;
  require(kedge_graph_open(runtime.get(), nullptr, &graph, &error), error);
  return {graph, kedge_graph_destroy};
}

inline void acquire(const owned_graph &graph, kedge_arg access) {
  kedge_error error;
  require(kedge_acquire(graph.get(), access, -1, &error), error);
}

inline void finish_graph(const owned_graph &graph) {
  kedge_error error;
  require(kedge_graph_finish(graph.get(), -1, &error), error);
}

inline kedge_live_info describe_graph(const owned_graph &graph) {
  kedge_live_info info = {.struct_size = sizeof(kedge_live_info)};
  kedge_graph_describe(graph.get(), &info);
  return info;
}

inline owned_plan create_plan(const owned_runtime &runtime, const owned_graph &graph, size_t memory_limit = 0,
                              int max_in_flight = 0) {
  kedge_plan *plan = nullptr;
  kedge_error error;
  require(kedge_plan_create(runtime.get(), graph.get(),
                            KEDGE_DESC(kedge_plan_desc, .max_in_flight = max_in_flight, .memory_limit = memory_limit),
                            &plan, &error),
          error);
  return {plan, kedge_plan_destroy};
}

inline void run_plan(const owned_plan &plan) {
  kedge_error error;
  require(kedge_plan_run(plan.get(), &error), error);
}

inline void submit_and_wait(const owned_plan &plan, const kedge_run_desc *desc) {
  kedge_error error;
  kedge_run *run = nullptr;
  require(kedge_plan_submit(plan.get(), desc, &run, &error), error);
  const kedge_status status = kedge_run_wait(run, -1, &error);
  kedge_run_release(run);
  require(status, error);
}

inline void run_plan_traced(const owned_plan &plan) {
  submit_and_wait(plan, KEDGE_DESC(kedge_run_desc, .trace = true));
}

inline void run_graph(const owned_runtime &runtime, const owned_graph &graph) {
  kedge_error error;
  require(kedge_graph_run(graph.get(), runtime.get(), &error), error);
}

inline kedge_plan_info describe_plan(const owned_plan &plan) {
  kedge_plan_info info = {.struct_size = sizeof(kedge_plan_info)};
  kedge_plan_describe(plan.get(), &info);
  return info;
}

#endif
