#include "harness.h"

#include <uv.h>

SUITE(graphs);

/* Each test has a process of its own, and builds this one graph. */
static CUgraph graph;
static CUgraphExec exec;

static CUgraphNode add_kernel(CUgraphNode after, const CUDA_KERNEL_NODE_PARAMS *params) {
  if (!graph) graph = new_graph();
  CUgraphNode node;
  OK(driver.cuGraphAddKernelNode(&node, graph, &after, after ? 1 : 0, params));
  return node;
}

static void instantiate(void) { OK(driver.cuGraphInstantiateWithFlags(&exec, graph, 0)); }

static void finish(void) {
  OK(driver.cuCtxSynchronize());
  OK(driver.cuGraphExecDestroy(exec));
  OK(driver.cuGraphDestroy(graph));
}

LEGAL(graphs, launches_take_turns_and_patches_reach_later_ones) {
  CUgraphNode node = add_kernel(add_kernel(NULL, CALL(gate, pinned, 0)), CALL(append, pinned + 1, 1));
  instantiate();
  for (int value = 2; value < 10; value++) {
    CUstream stream = new_stream();
    OK(driver.cuGraphLaunch(exec, stream));
    OK(driver.cuStreamDestroy(stream));
    OK(driver.cuGraphExecKernelNodeSetParams(exec, node, CALL(append, pinned + 1, value)));
  }
  open_gate(pinned);
  finish();
  cr_assert_arr_eq(pinned + 1, ((int[]){8, 1, 2, 3, 4, 5, 6, 7, 8}), 9 * sizeof(int));
}

LEGAL(graphs, event_nodes_bind_at_the_launch) {
  CUevent awaited = new_event();
  CUevent recorded = new_event();
  CUgraphNode wait;
  graph = new_graph();
  OK(driver.cuGraphAddEventWaitNode(&wait, graph, NULL, 0, awaited));
  use_device(3);
  CUgraphNode kernel = add_kernel(wait, CALL(store, devices[3].cells, 5));
  use_device(0);
  OK(driver.cuGraphAddEventRecordNode(&(CUgraphNode){0}, graph, &kernel, 1, recorded));
  instantiate();
  OK(launch(NULL, CALL(gate, pinned, 0)));
  OK(driver.cuEventRecord(awaited, NULL));
  OK(driver.cuGraphLaunch(exec, devices[0].stream));
  OK(driver.cuStreamSynchronize(devices[1].stream));
  cr_assert_eq(driver.cuEventQuery(recorded), CUDA_ERROR_NOT_READY);
  open_gate(pinned);
  OK(driver.cuEventSynchronize(recorded));
  cr_assert_eq(devices[3].cells[0], 5);
  OK(driver.cuEventDestroy(awaited));
  OK(driver.cuEventDestroy(recorded));
  finish();
}

static const CUDA_MEMCPY3D *describe_copy(CUDA_MEMCPY3D *into, void *to, const void *from, size_t rows) {
  *into = (CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = ADDRESS(from),
                          .srcPitch = sizeof(int),
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = ADDRESS(to),
                          .dstPitch = sizeof(int),
                          .WidthInBytes = sizeof(int),
                          .Height = rows,
                          .Depth = 1};
  return into;
}
#define COPY(to, from, rows) describe_copy(&(CUDA_MEMCPY3D){0}, to, from, rows), devices[0].context

LEGAL(graphs, a_patch_keeps_contexts_memory_types_and_one_dimension) {
  int *cells = devices[0].cells;
  CUgraphNode kernel = add_kernel(NULL, CALL(store, cells, 5));
  CUgraphNode copy;
  OK(driver.cuGraphAddMemcpyNode(&copy, graph, &kernel, 1, COPY(pinned, cells, 1)));
  instantiate();
  OK(driver.cuGraphExecMemcpyNodeSetParams(exec, copy, COPY(pinned + 1, cells, 1)));
  const CUresult refused = CUDA_ERROR_INVALID_VALUE;
  cr_assert_eq(driver.cuGraphExecMemcpyNodeSetParams(exec, copy, COPY(pinned, cells, 2)), refused);
  cr_assert_eq(driver.cuGraphExecMemcpyNodeSetParams(exec, copy, COPY(cells + 1, cells, 1)), refused);
  cr_assert_eq(driver.cuGraphExecMemcpyNodeSetParams(exec, copy, COPY(pinned, devices[1].cells, 1)), refused);
  cr_assert_eq(driver.cuGraphExecMemcpyNodeSetParams(exec, kernel, COPY(pinned, cells, 1)), refused);
  use_device(1);
  cr_assert_eq(driver.cuGraphExecKernelNodeSetParams(exec, kernel, CALL(store, pinned, 6)), refused);
  use_device(0);
  OK(driver.cuGraphLaunch(exec, NULL));
  finish();
  cr_assert(pinned[0] == 0 && pinned[1] == 5);
}

static CUgraph appends(int count, int value) {
  CUgraph child = new_graph();
  while (count--) OK(driver.cuGraphAddKernelNode(&(CUgraphNode){0}, child, NULL, 0, CALL(append, pinned, value)));
  return child;
}

LEGAL(graphs, a_child_is_patched_by_one_of_its_shape) {
  CUgraph children[] = {appends(2, 1), appends(2, 2), appends(3, 3)};
  CUgraphNode node;
  graph = new_graph();
  OK(driver.cuGraphAddChildGraphNode(&node, graph, NULL, 0, children[0]));
  instantiate();
  OK(driver.cuGraphLaunch(exec, NULL));
  OK(driver.cuGraphExecChildGraphNodeSetParams(exec, node, children[1]));
  cr_assert_eq(driver.cuGraphExecChildGraphNodeSetParams(exec, node, children[2]), CUDA_ERROR_INVALID_VALUE);
  for (int i = 0; i < 3; i++) OK(driver.cuGraphDestroy(children[i]));
  OK(driver.cuGraphLaunch(exec, NULL));
  finish();
  cr_assert_arr_eq(pinned, ((int[]){4, 1, 1, 2, 2}), 5 * sizeof(int));
}

VIOLATION(graphs, a_repeated_dependency, "duplicate") {
  CUgraphNode node = add_kernel(NULL, CALL(store, pinned, 1));
  driver.cuGraphAddEmptyNode(&(CUgraphNode){0}, graph, (CUgraphNode[]){node, node}, 2);
}

VIOLATION(graphs, a_foreign_dependency, "another graph") {
  CUgraphNode node = add_kernel(NULL, CALL(store, pinned, 1));
  driver.cuGraphAddEmptyNode(&(CUgraphNode){0}, new_graph(), &node, 1);
}

VIOLATION(graphs, a_pageable_copy_node, "is pageable") {
  driver.cuGraphAddMemcpyNode(&(CUgraphNode){0}, new_graph(), NULL, 0, COPY(&(int){0}, devices[0].cells, 1));
}

VIOLATION(graphs, a_wait_node_before_any_record, "cuGraphLaunch: the event was never recorded") {
  graph = new_graph();
  OK(driver.cuGraphAddEventWaitNode(&(CUgraphNode){0}, graph, NULL, 0, new_event()));
  instantiate();
  driver.cuGraphLaunch(exec, NULL);
}

VIOLATION(graphs, a_patch_after_the_source_is_gone, "the graph node") {
  CUgraphNode node = add_kernel(NULL, CALL(store, pinned, 1));
  instantiate();
  OK(driver.cuGraphDestroy(graph));
  driver.cuGraphExecKernelNodeSetParams(exec, node, CALL(store, pinned, 2));
}

VIOLATION(graphs, a_launch_after_its_memory_is_freed, "cuGraphLaunch: the device allocation") {
  add_kernel(NULL, CALL(store, devices[0].cells, 1));
  instantiate();
  OK(driver.cuMemFree(ADDRESS(devices[0].cells)));
  driver.cuGraphLaunch(exec, NULL);
}

static void keep_instantiating(void *unused) {
  (void)unused;
  use_device(0);
  for (;;) {
    CUgraphExec made;
    OK(driver.cuGraphInstantiateWithFlags(&made, graph, 0));
    OK(driver.cuGraphExecDestroy(made));
  }
}

VIOLATION(graphs, two_threads_in_one_graph, "another thread is in a call") {
  graph = appends(1000, 1);
  uv_thread_t thread;
  if (uv_thread_create(&thread, keep_instantiating, NULL) == 0) keep_instantiating(NULL);
}
