/* Conditional nodes, and the decisions that set their handles. */
#include "harness.h"

SUITE(conditionals);

static CUgraph graph, body;
static CUgraphExec exec;
static CUgraphConditionalHandle handle;

static void add_conditional(CUgraphNode after, CUgraphConditionalNodeType type) {
  CUgraphNodeParams params;
  memset(&params, 0, sizeof params);
  params.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  params.conditional.type = type;
  params.conditional.size = 1;
  params.conditional.ctx = devices[0].context;
  OK(driver.cuGraphConditionalHandleCreate(&handle, graph, devices[0].context, 0, 0));
  params.conditional.handle = handle;
  OK(driver.cuGraphAddNode(&(CUgraphNode){0}, graph, &after, NULL, after ? 1 : 0, &params));
  body = params.conditional.phGraph_out[0];
}

/* It counts its cell down, and sets the handle that follows that to whether any is left. */
static CUgraphNode add_countdown(CUgraph to, CUgraphNode after, int *cell) {
  static const char TEXT[] =
      ".visible .entry kedge_decide_0(.param .u64 cells) { .reg .b64 %cells, %v<2>;\n"
      "ld.param.u64 %cells, [cells]; ld.global.u64 %v0, [%cells+0]; ld.global.u64 %v1, [%cells+8];\n"
      "sub.u64 %v0, %v0, 1; st.global.u64 [%cells+0], %v0;\n"
      "call.uni cudaGraphSetConditional, (%v1, %v0); ret; }";
  CUlibrary library;
  CUkernel kernel;
  CUgraphNode node;
  OK(driver.cuLibraryLoadData(&library, TEXT, NULL, NULL, 0, NULL, NULL, 0));
  OK(driver.cuLibraryGetKernel(&kernel, library, "kedge_decide_0"));
  void *arguments[] = {&cell};
  const CUDA_KERNEL_NODE_PARAMS params = {(CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, arguments};
  OK(driver.cuGraphAddKernelNode(&node, to, &after, after ? 1 : 0, &params));
  return node;
}

static void run(void) {
  OK(driver.cuGraphInstantiateWithFlags(&exec, graph, 0));
  OK(driver.cuGraphLaunch(exec, devices[0].stream));
  OK(driver.cuCtxSynchronize());
}

static int count_runs_of_body(CUgraphConditionalNodeType type, int start) {
  graph = new_graph();
  add_conditional(add_countdown(graph, NULL, pinned), type);
  CUgraphNode counter;
  OK(driver.cuGraphAddKernelNode(&counter, body, NULL, 0, CALL(append, pinned + 4, 0)));
  add_countdown(body, counter, pinned);
  memcpy(pinned, (uint64_t[]){start, handle, 0}, sizeof(uint64_t[3]));
  run();
  return pinned[4];
}

Test(conditionals, body_runs_once_or_for_as_long_as_its_handle_is_set) {
  open_driver();
  cr_expect_eq(count_runs_of_body(CU_GRAPH_COND_TYPE_WHILE, 6), 5);
  cr_expect_eq(count_runs_of_body(CU_GRAPH_COND_TYPE_WHILE, 1), 0);
  cr_expect_eq(count_runs_of_body(CU_GRAPH_COND_TYPE_IF, 6), 1);
  cr_expect_eq(count_runs_of_body(CU_GRAPH_COND_TYPE_IF, 1), 0);
  cr_expect_eq(driver.cuGraphInstantiateWithFlags(&exec, graph, 0), CUDA_ERROR_NOT_SUPPORTED);
  cr_expect_eq(driver.cuGraphAddChildGraphNode(&(CUgraphNode){0}, new_graph(), NULL, 0, graph),
               CUDA_ERROR_NOT_SUPPORTED);
}

Test(conditionals, body_has_no_event_and_no_other_context) {
  open_driver();
  for (int has_event = 0; has_event < 2; has_event++) {
    graph = new_graph();
    add_conditional(NULL, CU_GRAPH_COND_TYPE_IF);
    if (has_event) OK(driver.cuGraphAddEventRecordNode(&(CUgraphNode){0}, body, NULL, 0, new_event()));
    use_device(1);
    if (!has_event) OK(driver.cuGraphAddKernelNode(&(CUgraphNode){0}, body, NULL, 0, CALL(store, pinned, 1)));
    use_device(0);
    cr_expect_eq(driver.cuGraphInstantiateWithFlags(&exec, graph, 0), CUDA_ERROR_INVALID_VALUE);
  }
}

VIOLATION(conditionals, handle_that_no_kernel_has_set, "comes before the kernel that sets its handle") {
  graph = new_graph();
  add_conditional(NULL, CU_GRAPH_COND_TYPE_IF);
  add_countdown(body, NULL, pinned);
  run();
}

VIOLATION(conditionals, body_with_no_kernel, "a conditional node's body has no kernel") {
  graph = new_graph();
  add_conditional(add_countdown(graph, NULL, pinned), CU_GRAPH_COND_TYPE_IF);
  OK(driver.cuGraphAddEmptyNode(&(CUgraphNode){0}, body, NULL, 0));
  run();
}

VIOLATION(conditionals, copy_from_another_context, "copies memory of another context") {
  void *source;
  use_device(1);
  OK(driver.cuMemHostAlloc(&source, sizeof(int), CU_MEMHOSTALLOC_PORTABLE));
  use_device(0);
  graph = new_graph();
  add_conditional(add_countdown(graph, NULL, pinned), CU_GRAPH_COND_TYPE_IF);
  const CUDA_MEMCPY3D upload = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                                .srcHost = source,
                                .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                .dstDevice = ADDRESS(devices[0].cells),
                                .WidthInBytes = sizeof(int),
                                .Height = 1,
                                .Depth = 1};
  OK(driver.cuGraphAddMemcpyNode(&(CUgraphNode){0}, body, NULL, 0, &upload, devices[0].context));
  add_countdown(body, NULL, pinned);
  run();
}

VIOLATION(conditionals, node_beside_a_conditional_node, "may run beside another node") {
  graph = new_graph();
  CUgraphNode first = add_countdown(graph, NULL, pinned);
  add_conditional(first, CU_GRAPH_COND_TYPE_IF);
  add_countdown(body, NULL, pinned);
  add_countdown(graph, first, pinned + 4);
  run();
}

VIOLATION(conditionals, access_that_is_not_aligned, "an access of a decision is not aligned") {
  graph = new_graph();
  add_countdown(graph, NULL, pinned + 1);
  run();
}

VIOLATION(conditionals, destroying_a_body, "the graph belongs to a conditional node") {
  graph = new_graph();
  add_conditional(NULL, CU_GRAPH_COND_TYPE_IF);
  driver.cuGraphDestroy(body);
}
