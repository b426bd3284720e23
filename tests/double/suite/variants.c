#include "harness.h"

SUITE(variants);

/* A record of the kernel `store`. */
typedef struct {
  kedge_record_head_ head;
  int *cell;
  int value;
} record_t;

enum { GATE_CELL = 0, RESULT_CELL = 1, STAGING_CELL = 16 };

static record_t *staged_record(void) { return (record_t *)&pinned[STAGING_CELL]; }

static void upload_record(CUstream stream) {
  OK(driver.cuMemcpyAsync(ADDRESS(devices[0].cells), ADDRESS(staged_record()), sizeof(record_t), stream));
}

static void hold(CUstream stream) { OK(launch(stream, CALL(gate, &pinned[GATE_CELL], 0))); }

/* Stages a record, and builds a graph that runs the indirect variant on the first device's cells. */
static CUgraphExec build_indirect_launch(unsigned blocks_in_record) {
  double_embed_ptx((const kedge_kernel *[]){KEDGE_KERNEL(store)}, 1);
  CUlibrary library;
  CUkernel variant;
  OK(driver.cuLibraryLoadData(&library, "store__kedge_indirect", NULL, NULL, 0, NULL, NULL, 0));
  OK(driver.cuLibraryGetKernel(&variant, library, "store__kedge_indirect"));
  *staged_record() = (record_t){{.grid = {blocks_in_record, 1, 1}}, &pinned[RESULT_CELL], 7};

  uint32_t stride = sizeof(record_t), depth = 1, release = 0;
  void *arguments[] = {&devices[0].cells, &stride, &depth, &release};
  const CUDA_KERNEL_NODE_PARAMS params = {(CUfunction)variant, 1, 1, 1, 1, 1, 1, .kernelParams = arguments};
  CUgraph graph = new_graph();
  CUgraphExec exec;
  OK(driver.cuGraphAddKernelNode(&(CUgraphNode){0}, graph, NULL, 0, &params));
  OK(driver.cuGraphInstantiateWithFlags(&exec, graph, 0));
  return exec;
}

VIOLATION(variants, a_record_with_more_blocks_than_its_launch, "larger than its launch") {
  CUgraphExec exec = build_indirect_launch(2);
  upload_record(devices[0].stream);
  OK(driver.cuGraphLaunch(exec, devices[0].stream));
  OK(driver.cuCtxSynchronize());
}

VIOLATION(variants, a_staging_copy_that_changes_too_soon, "changed while the upload was queued") {
  build_indirect_launch(1);
  hold(devices[0].stream);
  upload_record(devices[0].stream);
  staged_record()->value++;
  open_gate(&pinned[GATE_CELL]);
  OK(driver.cuCtxSynchronize());
}

VIOLATION(variants, an_upload_that_overtakes_a_launch, "an earlier launch that reads it") {
  CUgraphExec exec = build_indirect_launch(1);
  CUstream other = new_stream();
  hold(devices[0].stream);
  OK(driver.cuGraphLaunch(exec, devices[0].stream));
  upload_record(other);
  OK(driver.cuStreamSynchronize(other));
}

VIOLATION(variants, a_launch_that_overtakes_an_upload, "does not wait for the upload") {
  CUgraphExec exec = build_indirect_launch(1);
  CUstream other = new_stream();
  hold(devices[0].stream);
  upload_record(devices[0].stream);
  OK(driver.cuGraphLaunch(exec, other));
  OK(driver.cuStreamSynchronize(other));
}

VIOLATION(variants, an_early_start_of_a_kernel_that_does_not_wait, "does not wait before it loads") {
  const CUgraphEdgeData programmatic = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                        .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  CUgraph graph = new_graph();
  CUgraphNode nodes[2];
  for (int i = 0; i < 2; i++) OK(driver.cuGraphAddKernelNode(&nodes[i], graph, NULL, 0, CALL(store, pinned, i)));
  driver.cuGraphAddDependencies(graph, &nodes[0], &nodes[1], &programmatic, 1);
}
