/* The CPU backend's devices: threads that run work in any order that its dependencies allow. */
#ifndef KEDGE_BACKEND_CPU_ENGINE_H
#define KEDGE_BACKEND_CPU_ENGINE_H

#include "backend/backend.h"

#include <uv.h>

typedef struct cpu_work cpu_work_t;

/* Work is used again once it is done, so a reference also says which use it means. All zero is done. */
typedef struct {
  cpu_work_t *work;
  uint64_t use;
} work_ref_t;

struct cpu_work {
  void (*run)(cpu_work_t *, uint64_t first, uint64_t count); /* these of its parts; NULL if it only keeps a turn */
  uint64_t parts;
  void *payload;   /* aligned for a record */
  bool watched;    /* the executor polls for it */
  op_time_t *time; /* takes its times, or NULL; a batch's members share one */

  uint64_t use, parts_taken, parts_done;
  size_t payload_capacity;
  uint32_t waits;
  struct cpu_wait *waiters;
  cpu_work_t *next;
};

typedef struct {
  uv_mutex_t lock; /* guards the engine, all work, and every work_ref */
  uv_cond_t has_work, drained;
  uv_thread_t *threads;
  int thread_count, thread_limit, idle_threads;
  bool stopping;
  uint64_t shuffle; /* 0: first come, first served */
  void (*notify)(void *);
  void *context;

  cpu_work_t *ready, *ready_tail, *spare;
  struct cpu_wait *spare_waits;
  size_t ready_count, live_count;
} cpu_engine_t;

kedge_status engine_start(cpu_engine_t *, const backend_config_t *, kedge_error *);
void engine_stop(cpu_engine_t *);
void engine_destroy(cpu_engine_t *);
void engine_synchronize(cpu_engine_t *);

/* The caller holds the lock for these. Work that `engine_begin` gave must be submitted, whatever fails between. */
cpu_work_t *engine_begin(cpu_engine_t *);
bool engine_reserve_payload(cpu_work_t *, size_t size);
bool engine_follow(cpu_engine_t *, cpu_work_t *, work_ref_t);
work_ref_t engine_submit(cpu_engine_t *, cpu_work_t *);

static inline bool work_done(work_ref_t ref) { return !ref.work || ref.work->use != ref.use; }

#endif
