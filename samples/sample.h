/* What the samples share, so that each shows only its own point. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include <kedge.h>
#include <stdlib.h>
#include <time.h>

enum { EXIT_NEEDS_GPU = 77 }; /* what test harnesses take for "skipped" */

/* Ends the program if a call failed. */
static inline void require(kedge_status status, const kedge_error *error) {
  if (status == KEDGE_OK) return;
  fprintf(stderr, "%s\n", error->message);
  exit(EXIT_FAILURE);
}

static inline kedge_runtime *open_runtime(void) {
  kedge_runtime *runtime = NULL;
  kedge_error error;
  require(kedge_runtime_open(NULL, &runtime, &error), &error);
  return runtime;
}

static inline void *allocate(kedge_runtime *runtime, kedge_place place, size_t bytes) {
  void *memory = NULL;
  kedge_error error;
  require(kedge_alloc(runtime, place, bytes, &memory, &error), &error);
  return memory;
}

static inline kedge_device_info describe_device(const kedge_runtime *runtime, int index) {
  kedge_device_info info = {.struct_size = sizeof(kedge_device_info)};
  kedge_error error;
  require(kedge_device_describe(runtime, KEDGE_DEVICE(index), &info, &error), &error);
  return info;
}

/* nvcc gives a plain __global__ function no CPU entry. Returns whether that keeps the sample from running, and if so
 * says why. */
static inline bool lacks_gpu(const kedge_runtime *runtime, const char *sample) {
#ifdef __CUDACC__
  if (describe_device(runtime, 0).backend != KEDGE_BACKEND_CUDA) {
    fprintf(stderr, "%s needs a GPU, since nvcc built its kernels: run %s_on_cpu instead\n", sample, sample);
    return true;
  }
#endif
  (void)runtime;
  (void)sample;
  return false;
}

/* Opens the runtime for a sample whose kernels are plain __global__ functions. If they cannot run, the program ends. */
static inline kedge_runtime *open_for_plain_kernels(const char *sample) {
  kedge_runtime *runtime = open_runtime();
  if (!lacks_gpu(runtime, sample)) return runtime;
  kedge_runtime_close(runtime);
  exit(EXIT_NEEDS_GPU);
}

/* Opens a live graph. */
static inline kedge_graph *open_graph(kedge_runtime *runtime) {
  kedge_graph *graph = NULL;
  kedge_error error;
  require(kedge_graph_open(runtime, NULL, &graph, &error), &error);
  return graph;
}

/* Waits until the host may use a view of a live graph in that way. */
static inline void acquire(kedge_graph *graph, kedge_arg access) {
  kedge_error error;
  require(kedge_acquire(graph, access, -1, &error), &error);
}

/* These two declare an array, which is scratch if it has no home. */
static inline kedge_view add_floats(kedge_graph *graph, const char *name, const void *home, size_t count) {
  return KEDGE_ADD_BUFFER(graph, .name = name, .home = home, .scratch = !home, .type = KEDGE_F32, .count = count);
}

static inline kedge_view add_ints(kedge_graph *graph, const char *name, const void *home, size_t count) {
  return KEDGE_ADD_BUFFER(graph, .name = name, .home = home, .scratch = !home, .type = KEDGE_I32, .count = count);
}

/* Declares rows of floats that stay on the first device from run to run, and start as zeros. */
static inline kedge_view add_rows(kedge_graph *graph, kedge_runtime *runtime, size_t rows, size_t count) {
  kedge_store *store = NULL;
  kedge_error error;
  require(kedge_store_create(
              runtime, KEDGE_DESC(kedge_store_desc, .type = KEDGE_F32, .count = count, .rows = rows, .devices = 1),
              &store, &error),
          &error);
  kedge_view view = kedge_add_store(graph, store);
  kedge_store_destroy(store); /* The graph and its plans keep it. */
  return view;
}

/* Runs a graph once, and destroys it. */
static inline void run_once(kedge_graph *graph, kedge_runtime *runtime) {
  kedge_error error;
  require(kedge_graph_run(graph, runtime, &error), &error);
  kedge_graph_destroy(graph);
}

static inline unsigned blocks_for(size_t threads, unsigned block) { return (unsigned)((threads + block - 1) / block); }

static inline double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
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
