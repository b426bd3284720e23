/* The engine plays the part of the CPU backend's devices. Its threads do work in any order that the dependencies allow.
 *
 * To add work, call engine_begin, describe the work, call engine_follow for each dependency, and call engine_submit.
 * Work has *parts*, which for a kernel are its blocks. A thread takes a *share* of those at a time. */
#ifndef KEDGE_BACKEND_CPU_ENGINE_H
#define KEDGE_BACKEND_CPU_ENGINE_H

#include "backend/backend.h"
#include "backend/cpu/block.h"
#include "base/wait_set.h"

typedef struct cpu_work cpu_work_t;

/* A cpu_work_t is reused once it is done, so a reference also has the generation that it means. A reference that is all
 * zero counts as done. */
typedef struct {
  cpu_work_t *work;
  uint64_t generation;
} work_ref_t;

/* What each of the engine's threads keeps for the work that it does. */
typedef struct {
  block_runner_t blocks;
  kedge_error fault; /* Work that fails sets this. */
} engine_thread_t;

struct cpu_work {
  /* The caller of engine_begin sets these. */
  void (*run)(cpu_work_t *, uint64_t first, uint64_t count, engine_thread_t *); /* NULL if the work only orders */
  uint64_t parts;
  void *payload;   /* the arguments of `run`, aligned for a record */
  bool watched;    /* The executor polls for its end, and must be notified. */
  op_time_t *time; /* where its times go, or NULL; the members of a batch share one */

  /* The rest are the engine's. */
  uint64_t generation, parts_taken, parts_done;
  size_t payload_capacity;
  uint32_t dependencies_left;
  struct cpu_wait *waiters;
  cpu_work_t *next; /* in the ready queue, or among the spares */
};

typedef struct {
  /* These do not change once the engine has started. */
  int thread_limit;
  void (*notify)(void *); /* is called, under the lock, when watched work ends */
  void *context;

  /* The lock guards the rest, all work, and every work_ref_t. It is not held while a work's `run` is called. */
  mutex_t lock;
  wait_set_t has_work;
  uv_cond_t all_done;
  uv_thread_t *threads; /* They are started as they are needed, and never once `stopping` is set. */
  int thread_count, idle_threads;
  bool stopping;
  uint64_t shuffle; /* the state of the random sequence, or 0 to take work in the order in which it became ready */
  cpu_work_t *ready, *ready_tail, *spare;
  struct cpu_wait *spare_waits;
  size_t ready_count, unfinished_count;
  kedge_error fault; /* the first failure of any work; from then on all work ends without being done, as on a GPU */
} cpu_engine_t;

kedge_status engine_start(cpu_engine_t *, const backend_config_t *, kedge_error *);
void engine_stop(cpu_engine_t *); /* lets the submitted work finish, and joins the threads */
void engine_destroy(cpu_engine_t *);
kedge_status engine_synchronize(cpu_engine_t *, kedge_error *); /* waits until no work is left; gives any fault */

/* The caller must hold the lock for the rest. The first three return NULL or false if memory runs out. Work that
 * engine_begin gave must be submitted, whatever fails in between. */
cpu_work_t *engine_begin(cpu_engine_t *);
bool engine_reserve_payload(cpu_work_t *, size_t size);
bool engine_follow(cpu_engine_t *, cpu_work_t *, work_ref_t earlier);
work_ref_t engine_submit(cpu_engine_t *, cpu_work_t *);

static inline bool work_done(work_ref_t ref) { return !ref.work || ref.work->generation != ref.generation; }

#endif
