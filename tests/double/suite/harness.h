/* What the tests of the double share. They reach it as the backend does, through cuGetProcAddress. */
#ifndef DOUBLE_HARNESS_H
#define DOUBLE_HARNESS_H

#include "calls.h"
#include "double.h"

#include <criterion/criterion.h>
#include <kedge/kernel.h>
#include <stdatomic.h>
#include <string.h>

#define AS_MEMBER(name, since, ...) PFN_##name##_v##since name;
extern struct driver { DRIVER_CALLS(AS_MEMBER) } driver;

enum { DEVICES = 4, CELLS = 64 };

/* What `open_driver` makes for each device: its primary context, a non-blocking stream and CELLS ints. */
extern struct device {
  CUcontext context;
  CUstream stream;
  int *cells;
} devices[DEVICES];
extern int *pinned; /* CELLS ints, zeroed */

void load_driver(void);
void open_driver(void); /* leaves device 0 current */
void close_driver(void);
void use_device(int index);

/* Criterion's assertions cannot report from a forked child; this one can. */
#define OK(call) require_success(call, #call)
void require_success(CUresult, const char *text);

/* Runs `body` in a child process, after open_driver, and gives what the child printed. */
int run_in_child(void (*body)(void), char *output, size_t size); /* returns its wait status */
void expect_violation(void (*body)(void), const char *rule);

#define SUITE(name) TestSuite(name, .timeout = 60)
/* A test between open_driver and close_driver, which also shows that it leaks nothing. */
#define LEGAL(suite, name) \
  static void name(void);  \
  Test(suite, name) {      \
    open_driver();         \
    name();                \
    close_driver();        \
  }                        \
  static void name(void)
/* A test that passes only if its body aborts with this rule. */
#define VIOLATION(suite, name, rule)                  \
  static void name(void);                             \
  Test(suite, name) { expect_violation(name, rule); } \
  static void name(void)

#define ADDRESS(pointer) ((CUdeviceptr)(uintptr_t)(pointer))

CUstream new_stream(void);
CUevent new_event(void);
CUgraph new_graph(void);
CUfunction loaded_function(const kedge_kernel *); /* in the current context */

/* The test kernels all take (int *, int), and run as one thread. */
KEDGE_DECLARE_KERNEL(store);  /* *cell = value */
KEDGE_DECLARE_KERNEL(append); /* cell[++cell[0]] = value */
KEDGE_DECLARE_KERNEL(gate);   /* spins until open_gate(cell) */
void open_gate(int *cell);

typedef struct {
  int *cell;
  int value;
  void *pointers[2];
  CUDA_KERNEL_NODE_PARAMS params;
} call_t;

const CUDA_KERNEL_NODE_PARAMS *describe_call(call_t *, const kedge_kernel *, int *cell, int value);
#define CALL(kernel, cell, value) describe_call(&(call_t){0}, KEDGE_KERNEL(kernel), cell, value)
CUresult launch(CUstream, const CUDA_KERNEL_NODE_PARAMS *);

#endif
