#include "backend/cpu/engine.h"

#include "base/hash_table.h"
#include "base/thread.h"

#include <stdlib.h>

/* More threads than a small machine has cores, so that lanes really run side by side. They start as needed. */
enum { FEWEST_THREADS = 8, SHARES_PER_THREAD = 4, SHUFFLE_DEPTH = 64 };

typedef struct cpu_wait {
  cpu_work_t *waiter;
  struct cpu_wait *next;
} cpu_wait_t;

static void serve(void *context);

static bool add_thread(cpu_engine_t *engine) {
  if (engine->thread_count == engine->thread_limit ||
      thread_start(&engine->threads[engine->thread_count], serve, engine))
    return false;
  engine->thread_count++;
  return true;
}

/* Each thread that takes work calls this again if more is left. A thread that cannot start only costs speed. */
static void call_for_help(cpu_engine_t *engine) {
  if (engine->idle_threads) uv_cond_signal(&engine->has_work);
  else if (!engine->stopping) add_thread(engine);
}

static void make_ready(cpu_engine_t *engine, cpu_work_t *work) {
  work->next = NULL;
  *(engine->ready_tail ? &engine->ready_tail->next : &engine->ready) = work;
  engine->ready_tail = work;
  engine->ready_count++;
}

static void finish(cpu_engine_t *engine, cpu_work_t *work) {
  if (work->time) work->time->end = uv_hrtime();
  work->use++;
  while (work->waiters) {
    cpu_wait_t *wait = work->waiters;
    work->waiters = wait->next;
    if (!--wait->waiter->waits) make_ready(engine, wait->waiter);
    wait->next = engine->spare_waits;
    engine->spare_waits = wait;
  }
  if (work->watched) engine->notify(engine->context);
  work->next = engine->spare;
  engine->spare = work;
  if (!--engine->live_count) uv_cond_broadcast(&engine->drained);
}

/* Takes a share of some ready work's parts. The work leaves the queue with its last share. */
static cpu_work_t *take(cpu_engine_t *engine, uint64_t *first, uint64_t *count) {
  cpu_work_t *before = NULL, *work = engine->ready;
  for (uint32_t skip =
           engine->shuffle ? random_below(&engine->shuffle, (uint32_t)MIN(engine->ready_count, SHUFFLE_DEPTH)) : 0;
       skip; skip--)
    before = work, work = work->next;
  *first = work->parts_taken;
  *count = MIN(work->parts / ((uint64_t)engine->thread_limit * SHARES_PER_THREAD) + 1, work->parts - *first);
  if ((work->parts_taken += *count) < work->parts) return work;
  *(before ? &before->next : &engine->ready) = work->next;
  if (engine->ready_tail == work) engine->ready_tail = before;
  engine->ready_count--;
  return work;
}

/* With free threads all ready work starts at once, so shuffling also holds some of it back for a moment. */
static void dawdle(uint32_t chance) {
  enum { ONE_IN = 4, NANOSECONDS = 30000 };
  if (chance % ONE_IN == 1) nanosleep(&(struct timespec){.tv_nsec = NANOSECONDS}, NULL);
}

static void serve(void *context) {
  cpu_engine_t *engine = context;
  uv_mutex_lock(&engine->lock);
  while (engine->ready || !engine->stopping) {
    if (!engine->ready) {
      engine->idle_threads++;
      uv_cond_wait(&engine->has_work, &engine->lock);
      engine->idle_threads--;
      continue;
    }
    uint64_t first, count;
    cpu_work_t *work = take(engine, &first, &count);
    if (work->time && !work->time->start) work->time->start = uv_hrtime();
    if (work->run) {
      uint32_t chance = engine->shuffle && !first ? random_below(&engine->shuffle, UINT32_MAX) : 0;
      if (engine->ready) call_for_help(engine);
      uv_mutex_unlock(&engine->lock);
      dawdle(chance);
      work->run(work, first, count);
      uv_mutex_lock(&engine->lock);
    }
    if ((work->parts_done += count) == work->parts) finish(engine, work);
  }
  uv_mutex_unlock(&engine->lock);
}

kedge_status engine_start(cpu_engine_t *engine, const backend_config_t *config, kedge_error *error) {
  *engine = (cpu_engine_t){.thread_limit = MAX(FEWEST_THREADS, (int)uv_available_parallelism()),
                           .shuffle = config->shuffle_seed,
                           .notify = config->notify,
                           .context = config->context};
  uv_mutex_init(&engine->lock);
  uv_cond_init(&engine->has_work);
  uv_cond_init(&engine->drained);
  engine->threads = calloc((size_t)engine->thread_limit, sizeof *engine->threads);
  if (engine->threads && add_thread(engine)) return KEDGE_OK;
  engine_destroy(engine);
  return error_set(error, KEDGE_ERROR_NO_MEMORY, "cannot start a thread for the CPU backend");
}

void engine_stop(cpu_engine_t *engine) {
  uv_mutex_lock(&engine->lock);
  engine->stopping = true;
  uv_cond_broadcast(&engine->has_work);
  uv_mutex_unlock(&engine->lock);
  for (int i = 0; i < engine->thread_count; i++) uv_thread_join(&engine->threads[i]);
}

void engine_destroy(cpu_engine_t *engine) {
  for (cpu_work_t *work; (work = engine->spare); free(work)) {
    engine->spare = work->next;
    free(work->payload);
  }
  for (cpu_wait_t *wait; (wait = engine->spare_waits); free(wait)) engine->spare_waits = wait->next;
  free(engine->threads);
  uv_cond_destroy(&engine->drained);
  uv_cond_destroy(&engine->has_work);
  uv_mutex_destroy(&engine->lock);
}

cpu_work_t *engine_begin(cpu_engine_t *engine) {
  cpu_work_t *work = engine->spare ? engine->spare : calloc(1, sizeof *work);
  if (!work) return NULL;
  engine->spare = work->next;
  engine->live_count++;
  *work =
      (cpu_work_t){.parts = 1, .payload = work->payload, .use = work->use, .payload_capacity = work->payload_capacity};
  return work;
}

bool engine_reserve_payload(cpu_work_t *work, size_t size) {
  if (size <= work->payload_capacity) return true;
  size = align_up(size, RECORD_ALIGNMENT);
  free(work->payload);
  work->payload = aligned_alloc(RECORD_ALIGNMENT, size);
  work->payload_capacity = work->payload ? size : 0;
  return work->payload;
}

bool engine_follow(cpu_engine_t *engine, cpu_work_t *work, work_ref_t earlier) {
  if (work_done(earlier)) return true;
  cpu_wait_t *wait = engine->spare_waits ? engine->spare_waits : calloc(1, sizeof *wait);
  if (!wait) return false;
  engine->spare_waits = wait->next;
  *wait = (cpu_wait_t){work, earlier.work->waiters};
  earlier.work->waiters = wait;
  work->waits++;
  return true;
}

work_ref_t engine_submit(cpu_engine_t *engine, cpu_work_t *work) {
  if (!work->waits) {
    make_ready(engine, work);
    call_for_help(engine);
  }
  return (work_ref_t){work, work->use};
}

void engine_synchronize(cpu_engine_t *engine) {
  uv_mutex_lock(&engine->lock);
  while (engine->live_count) uv_cond_wait(&engine->drained, &engine->lock);
  uv_mutex_unlock(&engine->lock);
}
