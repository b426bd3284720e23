#include "backend/cpu/engine.h"

#include "backend/tuning.h"
#include "base/hash_table.h"
#include "base/thread.h"

#include <stdlib.h>

/* One entry in the list of the work that follows some other work. */
typedef struct cpu_wait {
  cpu_work_t *waiter;
  struct cpu_wait *next;
} cpu_wait_t;

static void run_thread(void *context);

static bool add_thread(cpu_engine_t *engine) {
  if (engine->thread_count == engine->thread_limit ||
      thread_start(&engine->threads[engine->thread_count], run_thread, engine))
    return false;
  engine->thread_count++;
  return true;
}

/* Each thread that takes work calls this again if more is left. A thread that cannot start only costs speed. */
static void wake_or_add_thread(cpu_engine_t *engine) {
  if (engine->idle_threads) wait_set_wake_one(&engine->has_work);
  else if (!engine->stopping) add_thread(engine);
}

static void make_ready(cpu_engine_t *engine, cpu_work_t *work) {
  work->next = NULL;
  if (engine->ready_tail) engine->ready_tail->next = work;
  else engine->ready = work;
  engine->ready_tail = work;
  engine->ready_count++;
}

static void finish(cpu_engine_t *engine, cpu_work_t *work) {
  if (work->time) work->time->end = uv_hrtime();
  work->generation++;
  while (work->waiters) {
    cpu_wait_t *wait = work->waiters;
    work->waiters = wait->next;
    wait->waiter->dependencies_left--;
    if (!wait->waiter->dependencies_left) make_ready(engine, wait->waiter);
    wait->next = engine->spare_waits;
    engine->spare_waits = wait;
  }
  if (work->watched) engine->notify(engine->context);
  work->next = engine->spare;
  engine->spare = work;
  engine->unfinished_count--;
  if (!engine->unfinished_count) uv_cond_broadcast(&engine->all_done);
}

/* Takes a share of some ready work's parts. The work leaves the queue with its last share. */
static cpu_work_t *take_share(cpu_engine_t *engine, uint64_t *first, uint64_t *count) {
  uint32_t position = 0;
  if (engine->shuffle) position = random_below(&engine->shuffle, (uint32_t)MIN(engine->ready_count, SHUFFLE_DEPTH));
  cpu_work_t *previous = NULL, *work = engine->ready;
  for (uint32_t i = 0; i < position; i++) {
    previous = work;
    work = work->next;
  }
  uint64_t share = work->parts / ((uint64_t)engine->thread_limit * SHARES_PER_THREAD) + 1;
  *first = work->parts_taken;
  *count = MIN(share, work->parts - *first);
  work->parts_taken += *count;
  if (work->parts_taken < work->parts) return work;

  if (previous) previous->next = work->next;
  else engine->ready = work->next;
  if (engine->ready_tail == work) engine->ready_tail = previous;
  engine->ready_count--;
  return work;
}

/* Releases the lock while it works. With enough threads all ready work starts at once, whatever its place in the queue.
 * So shuffling also delays some work for a moment. */
static void run_share(cpu_engine_t *engine, cpu_work_t *work, uint64_t first, uint64_t count, engine_thread_t *thread) {
  bool delays = engine->shuffle && first == 0 && random_below(&engine->shuffle, SHUFFLE_DELAY_ONE_IN) == 1;
  if (engine->ready) wake_or_add_thread(engine);
  mutex_unlock(&engine->lock);
  if (delays) nanosleep(&(struct timespec){.tv_nsec = SHUFFLE_DELAY_NS}, NULL);
  work->run(work, first, count, thread);
  mutex_lock(&engine->lock);
  if (thread->fault.status && !engine->fault.status) engine->fault = thread->fault;
}

static void run_thread(void *context) {
  cpu_engine_t *engine = context;
  engine_thread_t thread = {0};
  mutex_lock(&engine->lock);
  while (engine->ready || !engine->stopping) {
    if (!engine->ready) {
      engine->idle_threads++;
      wait_set_wait(&engine->has_work, &engine->lock);
      engine->idle_threads--;
      continue;
    }
    uint64_t first, count;
    cpu_work_t *work = take_share(engine, &first, &count);
    if (work->time && !work->time->start) work->time->start = uv_hrtime();
    if (work->run && !engine->fault.status) run_share(engine, work, first, count, &thread);
    work->parts_done += count;
    if (work->parts_done == work->parts) finish(engine, work);
  }
  mutex_unlock(&engine->lock);
  block_runner_destroy(&thread.blocks);
}

kedge_status engine_start(cpu_engine_t *engine, const backend_config_t *config, kedge_error *error) {
  *engine = (cpu_engine_t){.thread_limit = MAX(FEWEST_ENGINE_THREADS, (int)uv_available_parallelism()),
                           .shuffle = config->shuffle_seed,
                           .notify = config->notify,
                           .context = config->context};
  mutex_init(&engine->lock);
  wait_set_init(&engine->has_work);
  uv_cond_init(&engine->all_done);
  engine->threads = calloc((size_t)engine->thread_limit, sizeof *engine->threads);
  if (engine->threads && add_thread(engine)) return KEDGE_OK;
  engine_destroy(engine);
  return error_set(error, KEDGE_ERROR_NO_MEMORY, "cannot start a thread for the CPU backend");
}

void engine_stop(cpu_engine_t *engine) {
  mutex_lock(&engine->lock);
  engine->stopping = true;
  wait_set_dismiss(&engine->has_work);
  mutex_unlock(&engine->lock);
  for (int i = 0; i < engine->thread_count; i++) uv_thread_join(&engine->threads[i]);
}

void engine_destroy(cpu_engine_t *engine) {
  while (engine->spare) {
    cpu_work_t *work = engine->spare;
    engine->spare = work->next;
    free(work->payload);
    free(work);
  }
  while (engine->spare_waits) {
    cpu_wait_t *wait = engine->spare_waits;
    engine->spare_waits = wait->next;
    free(wait);
  }
  free(engine->threads);
  uv_cond_destroy(&engine->all_done);
  wait_set_destroy(&engine->has_work);
  mutex_destroy(&engine->lock);
}

cpu_work_t *engine_begin(cpu_engine_t *engine) {
  assert(mutex_is_held(&engine->lock));
  cpu_work_t *work = engine->spare ? engine->spare : calloc(1, sizeof *work);
  if (!work) return NULL;
  engine->spare = work->next;
  engine->unfinished_count++;
  *work = (cpu_work_t){
      .parts = 1, .payload = work->payload, .generation = work->generation, .payload_capacity = work->payload_capacity};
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
  work->dependencies_left++;
  return true;
}

work_ref_t engine_submit(cpu_engine_t *engine, cpu_work_t *work) {
  if (!work->dependencies_left) {
    make_ready(engine, work);
    wake_or_add_thread(engine);
  }
  return (work_ref_t){work, work->generation};
}

kedge_status engine_synchronize(cpu_engine_t *engine, kedge_error *error) {
  mutex_lock(&engine->lock);
  while (engine->unfinished_count) condition_wait(&engine->all_done, &engine->lock);
  kedge_status status = error_copy(error, &engine->fault);
  mutex_unlock(&engine->lock);
  return status;
}
