#include "harness.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct driver driver;
struct device devices[DEVICES];
int *pinned;

void require_success(CUresult result, const char *text) {
  if (!result) return;
  fprintf(stderr, "%s gave error %d\n", text, (int)result);
  abort();
}

#define LOAD(name, since, ...) \
  OK(cuGetProcAddress(#name, (void **)&driver.name, since, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL));

void load_driver(void) { DRIVER_CALLS(LOAD) }

void use_device(int index) { OK(driver.cuCtxSetCurrent(devices[index].context)); }

void open_driver(void) {
  unsetenv("DOUBLE_DEVICES");
  load_driver();
  OK(driver.cuInit(0));
  for (int i = DEVICES - 1; i >= 0; i--) {
    OK(driver.cuDevicePrimaryCtxRetain(&devices[i].context, i));
    use_device(i);
    devices[i].stream = new_stream();
    CUdeviceptr cells;
    OK(driver.cuMemAlloc(&cells, CELLS * sizeof(int)));
    devices[i].cells = (int *)(uintptr_t)cells;
  }
  OK(driver.cuMemHostAlloc((void **)&pinned, CELLS * sizeof(int), CU_MEMHOSTALLOC_PORTABLE));
  memset(pinned, 0, CELLS * sizeof(int));
}

void close_driver(void) {
  OK(driver.cuMemFreeHost(pinned));
  for (int i = 0; i < DEVICES; i++) {
    use_device(i);
    OK(driver.cuMemFree(ADDRESS(devices[i].cells)));
    OK(driver.cuStreamDestroy(devices[i].stream));
    OK(driver.cuDevicePrimaryCtxRelease(i));
  }
}

int run_in_child(void (*body)(void), char *output, size_t size) {
  int ends[2];
  cr_assert_eq(pipe(ends), 0);
  pid_t child = fork();
  if (child == 0) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    alarm(50); /* it must not outlive a test that times out */
    dup2(ends[1], STDERR_FILENO);
    open_driver();
    body();
    _exit(0);
  }
  cr_assert_gt(child, 0);
  close(ends[1]);
  size_t length = 0;
  for (ssize_t got; (got = read(ends[0], output + length, size - 1 - length)) > 0;) length += (size_t)got;
  output[length] = 0;
  close(ends[0]);
  int status = 0;
  cr_assert_eq(waitpid(child, &status, 0), child);
  return status;
}

void expect_violation(void (*body)(void), const char *rule) {
  char output[4096];
  int status = run_in_child(body, output, sizeof output);
  cr_assert(strstr(output, "cuda double: violation: ") && strstr(output, rule), "wanted \"%s\" in: %s", rule, output);
  cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

CUstream new_stream(void) {
  CUstream stream;
  OK(driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

CUevent new_event(void) {
  CUevent event;
  OK(driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  return event;
}

CUgraph new_graph(void) {
  CUgraph graph;
  OK(driver.cuGraphCreate(&graph, 0));
  return graph;
}

CUfunction loaded_function(const kedge_kernel *kernel) {
  CUfunction function;
  OK(driver.cuKernelGetFunction(&function, double_kernel(kernel)->handle));
  OK(driver.cuFuncLoad(function));
  return function;
}

KEDGE_DEFINE_KERNEL(store, (int *, cell), (int, value)) { *cell = value; }

KEDGE_DEFINE_KERNEL(append, (int *, cell), (int, value)) { cell[atomic_fetch_add((atomic_int *)cell, 1) + 1] = value; }

KEDGE_DEFINE_KERNEL(gate, (int *, cell), (int, closed)) {
  while (atomic_load((atomic_int *)cell) == closed) sched_yield();
}

void open_gate(int *cell) { atomic_store((atomic_int *)cell, 1); }

const CUDA_KERNEL_NODE_PARAMS *describe_call(call_t *into, const kedge_kernel *kernel, int *cell, int value) {
  *into = (call_t){cell, value, {&into->cell, &into->value}, {.func = loaded_function(kernel)}};
  CUDA_KERNEL_NODE_PARAMS *params = &into->params;
  params->gridDimX = params->gridDimY = params->gridDimZ = 1;
  params->blockDimX = params->blockDimY = params->blockDimZ = 1;
  params->kernelParams = into->pointers;
  return params;
}

CUresult launch(CUstream stream, const CUDA_KERNEL_NODE_PARAMS *p) {
  return driver.cuLaunchKernel(p->func, p->gridDimX, p->gridDimY, p->gridDimZ, p->blockDimX, p->blockDimY, p->blockDimZ,
                               p->sharedMemBytes, stream, p->kernelParams, NULL);
}
