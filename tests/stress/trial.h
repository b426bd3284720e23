/* Carrying a recipe out through the public API. */
#ifndef TRIAL_H
#define TRIAL_H

#include "interpret.h"
#include "script.h"

#include <stdatomic.h>
#include <uv.h>

/* Each home has room to begin at any offset from a multiple of 256 bytes. */
typedef uint32_t home_set_t[MOST_BUFFERS][HOMES][MOST_CELLS + 2 * ALIGNED_CELLS];

/* The runtimes, which all threads share. The environment chooses the backend. */
typedef struct {
  kedge_runtime *runtimes[MOST_DEVICES][2]; /* by the count of devices, and shuffling; if NULL, the largest stands in */
  const kedge_kernel *kernel, *unmodified;  /* the same work, as a macro-defined and as a plain kernel */
  kedge_backend backend;
  uv_lib_t driver;
  int (*set_words)(void *to, uint32_t value, size_t count, void *stream);
  int (*copy_bytes)(void *to, const void *from, size_t bytes, void *stream);
} rig_t;

void rig_open(rig_t *);
void rig_close(rig_t *);
/* Ends the process if the status is an error. */
void must(kedge_status, const kedge_error *);

/* One thread's memory in one runtime. It is freed with the runtime. */
typedef struct {
  kedge_runtime *runtime;
  home_set_t *pinned, *on_device[MOST_DEVICES];
} thread_memory_t;

enum { PATIENCE_MS = 60000 };

typedef struct trial trial_t;

typedef struct {
  trial_t *trial;
  _Atomic(kedge_run *) handle;
} submitted_run_t;

/* What a callback or an enqueue node needs to know of its call. */
typedef struct {
  trial_t *trial;
  const recipe_t *recipe;
  int index;
  const run_recipe_t *run;
  node_record_t *record;
} task_context_t;

/* What a live graph's nodes get in place of a run's params and `run_user`, and of edges. */
typedef struct {
  const run_recipe_t *run;
  task_context_t *contexts[MOST_NODES];
  kedge_nodes after; /* for the node of the root */
} addition_t;

/* A trial is what one thread needs to try recipes, one after another. */
struct trial {
  const rig_t *rig;
  thread_memory_t memories[MOST_DEVICES][2], *memory;
  home_set_t pageable;

  const recipe_t *recipe;
  record_t record;
  kedge_store *stores[MOST_BUFFERS];
  kedge_graph *graph;         /* while it is being declared */
  const addition_t *addition; /* NULL unless that graph is live */
  kedge_size shift;
  kedge_size iterations[MOST_NODES], late_sizes[MOST_NODES];
  uint64_t shared_sizes; /* a bit for each of `late_sizes` that another node may use */
  kedge_view views[MOST_BUFFERS];
  kedge_node nodes[MOST_NODES];
  submitted_run_t runs[MOST_RUNS];
  atomic_int clock;

  uv_thread_t finisher; /* of pending tasks */
  uv_mutex_t lock;
  uv_sem_t due;
  kedge_task *pending[MOST_ROUNDS * MOST_NODES];
  int pending_count;
};

trial_t *trial_open(const rig_t *);
void trial_close(trial_t *);
/* Fills in `record`. Ends the process if a run hangs. */
void trial_perform(trial_t *, const recipe_t *);

/* For the files that make up a trial. */
thread_memory_t *rig_memory(const rig_t *, thread_memory_t memories[MOST_DEVICES][2], const recipe_t *);
uint32_t *trial_home(trial_t *, int index, int home);
/* These two make the stores and fill the homes, and destroy the stores. */
void trial_load(trial_t *, const recipe_t *);
void trial_unload(trial_t *);
/* Returns the contents of a home or a store that no graph is using, in host memory. */
const uint32_t *trial_fetch(trial_t *, int index, int home);
kedge_graph *trial_declare(trial_t *);
/* These two add a buffer at one of its homes, and a node of the root, to the trial's live graph. */
void trial_add_buffer(trial_t *, int index, int home);
void trial_add_node(trial_t *, int index, const addition_t *);
int task_call(kedge_task *), task_on_skip(kedge_task *), task_enqueue(kedge_task *);
void task_finisher(void *given);

#endif
