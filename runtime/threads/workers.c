/* The wake-up protocol promises that no job stays queued while a worker sleeps, even if every running job blocks for
 * ever. Yet a post makes no system call while some worker is searching. Each side writes one counter and then reads
 * another's:
 *
 *   to post          raise `queued`               then wake a worker, if one is `sleeping` and none is searching
 *   to end a search  lower `searching_workers`    then, with a job in hand, do as a post does if any job is `queued`
 *   to sleep         raise `sleeping`             then wait, unless any job is `queued`; and search afterwards
 *
 * All these accesses are sequentially consistent, so of two threads that race, at least one sees the other's write.
 * docs/runs.md has the whole argument, and tests/threads/wake_up.pml models it. Change the three together. */
#include "threads/workers.h"

#include "base/hash_table.h"
#include "base/thread.h"
#include "threads/tuning.h"

#include <sched.h>
#include <stdlib.h>

typedef struct worker {
  /* How many jobs `queue` has. It changes only under `queue_lock`, and any thread reads it without that lock. */
  _Alignas(CACHE_LINE) atomic_int queued;
  mutex_t queue_lock;
  fair_queue_t queue;

  /* Other threads do not use the rest. */
  _Alignas(CACHE_LINE) workers_t *workers;
  uv_thread_t thread;
  spin_ban_t ban;
  int jobs_since_rotation;
  int rotation; /* the index of the queue that it last served in rotation */
} worker_t;

static void pause_core(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/* Queues ----------------------------------------------------------------------------------------------------------- */

static void lock_queue(worker_t *owner) {
  for (int i = 0; i < QUEUE_LOCK_TRIES; i++) {
    if (mutex_try_lock(&owner->queue_lock)) return;
    pause_core();
  }
  mutex_lock(&owner->queue_lock);
}

static void unlock_queue(worker_t *owner) { mutex_unlock(&owner->queue_lock); }

static job_t *take_from(worker_t *owner) {
  if (!atomic_load(&owner->queued)) return NULL;
  lock_queue(owner);
  job_t *job = fair_queue_pop(&owner->queue);
  if (job) atomic_fetch_sub(&owner->queued, 1);
  unlock_queue(owner);
  return job;
}

/* Tries each queue once, the thread's own first. */
static job_t *take_from_any(workers_t *workers, const thread_context_t *thread) {
  job_t *job = NULL;
  for (int i = 0; i < workers->count && !job; i++) job = take_from(&workers->all[(thread->index + i) % workers->count]);
  return job;
}

static bool any_queued(workers_t *workers) {
  for (int i = 0; i < workers->count; i++)
    if (atomic_load(&workers->all[i].queued)) return true;
  return false;
}

/* Sleeping and waking ---------------------------------------------------------------------------------------------- */

static void wake_a_searcher(workers_t *workers) {
  if (!atomic_load(&workers->sleeping) || workers_any_searching(workers)) return;
  /* A worker holds the lock from counting itself as sleeping until it waits. So once this thread has had the lock, the
   * signal cannot come too early. It is sent after unlocking, since the worker would wake only to block on the lock. */
  mutex_lock(&workers->sleep_lock);
  mutex_unlock(&workers->sleep_lock);
  wait_set_wake_one(&workers->wake);
}

static void sleep_until_woken(workers_t *workers) {
  mutex_lock(&workers->sleep_lock);
  atomic_fetch_add(&workers->sleeping, 1);
  if (!any_queued(workers) && !atomic_load(&workers->stopping)) wait_set_wait(&workers->wake, &workers->sleep_lock);
  atomic_fetch_sub(&workers->sleeping, 1);
  mutex_unlock(&workers->sleep_lock);
}

/* Spinning --------------------------------------------------------------------------------------------------------- */

/* A yield lets the awaited thread have the core. But if a thread that never sleeps takes the core instead, a whole time
 * slice is lost, whereas a sleeper would have been woken at once. One such loss may be chance, but a second one soon
 * after it bans spinning for a while. Returns false after any loss. */
static bool yield_core(spin_ban_t *ban) {
  uint64_t before = uv_hrtime();
  sched_yield();
  uint64_t after = uv_hrtime();
  uint64_t lost = after - before;
  if (lost < SLOW_YIELD_NS) return true;
  bool repeated = before < atomic_load_explicit(&ban->until, memory_order_relaxed) + REPEATED_LOSS_NS;
  uint64_t length = repeated ? MIN(BAN_PER_LOSS * lost, LONGEST_BAN_NS) : 0;
  atomic_store_explicit(&ban->until, after + length, memory_order_relaxed);
  return false;
}

bool workers_spin(workers_t *workers, spin_loop_t *loop, uint64_t now) {
  bool awaits_events = poller_has_watches(workers->poller);
  bool awaits_peers = !awaits_events && atomic_load_explicit(&workers->awaited_peers, memory_order_relaxed);
  uint64_t longest_ns = awaits_events || awaits_peers ? loop->spin_ns : MIN(loop->spin_ns, loop->idle_spin_ns);
  if (now - loop->found_at > longest_ns) return false;

  /* A process that is awaited needs a core too, and may share this one. */
  if (workers->crowded || awaits_peers || now - MAX(loop->found_at, loop->yielded_at) > SPIN_BETWEEN_YIELDS_NS) {
    loop->yielded_at = now;
    if (!yield_core(loop->ban)) return false;
  }
  int pauses = awaits_events ? 1 : PAUSES_BETWEEN_SEARCHES;
  for (int i = 0; i < pauses; i++) pause_core();
  return true;
}

/* A worker's loop -------------------------------------------------------------------------------------------------- */

/* Looks for a job in all the queues, and polls events meanwhile. Returns NULL if the worker has spun for long enough,
 * or if a reached event has given it a `next_job` instead. */
static job_t *search(worker_t *worker, thread_context_t *thread) {
  workers_t *workers = worker->workers;
  poller_t *poller = workers->poller;
  atomic_fetch_add(&poller->searching_workers, 1);
  poller_reserve_list(poller, thread, true);

  uint64_t began = uv_hrtime();
  spin_loop_t loop = {&worker->ban, workers->spin_ns, IDLE_SPIN_NS, .found_at = began, .yielded_at = began};
  bool spins = workers->spin_ns && !spin_is_banned(&worker->ban, began);
  job_t *job = take_from_any(workers, thread);
  while (!job && spins) {
    bool found_event = poller_poll(poller, thread);
    if (thread->next_job) break;
    uint64_t now = uv_hrtime();
    if (found_event) loop.found_at = now;
    spins = workers_spin(workers, &loop, now);
    job = take_from_any(workers, thread);
  }

  poller_reserve_list(poller, thread, false);
  atomic_fetch_sub(&poller->searching_workers, 1);
  /* Posts during the search woke no one, since they counted on this worker. It is busy now, so it finds another. */
  if ((job || thread->next_job) && any_queued(workers)) wake_a_searcher(workers);
  return job;
}

static job_t *take_in_rotation(worker_t *worker) {
  workers_t *workers = worker->workers;
  job_t *job = NULL;
  for (int i = 0; i < workers->count && !job; i++) {
    worker->rotation = worker->rotation + 1 < workers->count ? worker->rotation + 1 : 0;
    job = take_from(&workers->all[worker->rotation]);
  }
  return job;
}

/* While another worker is idle, queued jobs are left to it, since it is searching or is about to be woken. To take them
 * here would only move short jobs from core to core. But the idle worker may get no core, or keep finding other jobs.
 * So after many jobs, a busy worker rotates anyway. */
static bool is_time_to_rotate(const worker_t *worker) {
  if (worker->jobs_since_rotation % JOBS_BETWEEN_ROTATIONS) return false;
  return !workers_any_idle(worker->workers) || worker->jobs_since_rotation >= MOST_JOBS_BETWEEN_ROTATIONS;
}

/* Returns the job that a worker runs next without searching, or NULL. It prefers the job that it kept, and then its own
 * queue, since their data is in its cache. But both can stay full for ever, while another queue's worker is in a long
 * job. So every few jobs, it serves the next queue in rotation instead. */
static job_t *choose_job(worker_t *worker, thread_context_t *thread) {
  worker->jobs_since_rotation++;
  if (is_time_to_rotate(worker)) {
    worker->jobs_since_rotation = 0;
    job_t *waiting = take_in_rotation(worker);
    if (waiting) {
      workers_post_next_job(worker->workers, thread);
      return waiting;
    }
  }
  job_t *kept = thread->next_job;
  thread->next_job = NULL;
  return kept ? kept : take_from(worker);
}

static void run_worker(void *context) {
  worker_t *worker = context;
  workers_t *workers = worker->workers;
  thread_context_t thread = {.role = THREAD_WORKER, .index = (int)(worker - workers->all)};
  workers_enter_callback(workers, &thread);
  bool slept = false;
  while (thread.next_job || !atomic_load(&workers->stopping)) {
    /* A worker that has slept must search even if its own queue has a job, since only a search wakes the next worker.
     */
    job_t *job = slept ? NULL : choose_job(worker, &thread);
    if (!job) job = search(worker, &thread);
    slept = !job && !thread.next_job;
    if (job) job->run(job, &thread);
    else if (slept) sleep_until_woken(workers);
    thread_run_deferred(&thread);
  }
}

/* Posting ---------------------------------------------------------------------------------------------------------- */

thread_context_t workers_new_context(workers_t *workers, thread_role_t role) {
  assert(role != THREAD_WORKER);
  unsigned turn = atomic_fetch_add_explicit(&workers->turn, 1, memory_order_relaxed);
  return (thread_context_t){.role = role, .index = (int)(turn % (unsigned)workers->count)};
}

void workers_post(workers_t *workers, group_queue_t *queues, job_t *job, job_function_t *run,
                  const thread_context_t *thread) {
  uint64_t shuffle = workers->shuffle_seed ? hash_mix(workers->shuffle_seed, atomic_fetch_add(&workers->turn, 1)) : 0;
  uint64_t index = ((uint64_t)thread->index + shuffle / 2) % (uint64_t)workers->count;
  bool ahead = shuffle % 2;
  worker_t *owner = &workers->all[index];
  job->run = run;
  lock_queue(owner);
  fair_queue_push(&owner->queue, &queues[index], job, ahead);
  atomic_fetch_add(&owner->queued, 1);
  unlock_queue(owner);
  wake_a_searcher(workers);
}

void workers_keep_or_post(workers_t *workers, group_queue_t *queues, job_t *job, job_function_t *run,
                          thread_context_t *thread) {
  if (thread->role != THREAD_WORKER || thread->next_job || workers->shuffle_seed) {
    workers_post(workers, queues, job, run, thread);
    return;
  }
  job->run = run;
  thread->next_job = job;
  thread->next_job_queues = queues;
}

void workers_post_next_job(workers_t *workers, thread_context_t *thread) {
  job_t *job = thread->next_job;
  if (!job) return;
  thread->next_job = NULL;
  workers_post(workers, thread->next_job_queues, job, job->run, thread);
}

bool workers_take_back(workers_t *workers, group_queue_t *queues, job_t *job, bool (*wanted)(const job_t *)) {
  group_queue_t *group = job_queued_in(job);
  if (!group) return false;
  assert(group >= queues && group < queues + workers->count);
  worker_t *owner = &workers->all[group - queues];
  lock_queue(owner);
  bool taken = job_queued_in(job) == group && wanted(job);
  if (taken) {
    fair_queue_remove(&owner->queue, job);
    atomic_fetch_sub(&owner->queued, 1);
  }
  unlock_queue(owner);
  return taken;
}

/* Starting and stopping -------------------------------------------------------------------------------------------- */

void workers_init(workers_t *workers, poller_t *poller) {
  *workers = (workers_t){.poller = poller};
  mutex_init(&workers->sleep_lock);
  wait_set_init(&workers->wake);
}

kedge_status workers_start(workers_t *workers, workers_config_t config, kedge_error *error) {
  assert(config.count == workers->poller->list_count);
  workers->has_key = uv_key_create(&workers->callback_key) == 0;
  if (!workers->has_key)
    return error_set(error, KEDGE_ERROR_LIMIT, "the process has no thread-local key left: close some runtimes");
  workers->all = aligned_alloc(CACHE_LINE, (size_t)config.count * sizeof(worker_t));
  if (!workers->all) return error_no_memory(error);
  workers->count = config.count;
  workers->spin_ns = config.spin_ns;
  workers->shuffle_seed = config.shuffle_seed;
  workers->crowded = (unsigned)config.count >= uv_available_parallelism();
  for (int i = 0; i < config.count; i++) {
    worker_t *worker = &workers->all[i];
    *worker = (worker_t){.workers = workers, .rotation = i};
    TAILQ_INIT(&worker->queue);
    mutex_init(&worker->queue_lock);
    mutex_order_after(&worker->queue_lock, &workers->sleep_lock);
  }
  for (int i = 0; i < config.count; i++) {
    int code = thread_start(&workers->all[i].thread, run_worker, &workers->all[i]);
    if (code)
      return error_set(error, KEDGE_ERROR_NO_MEMORY, "cannot start worker %d of %d: %s", i + 1, config.count,
                       uv_strerror(code));
    workers->started++;
  }
  return KEDGE_OK;
}

void workers_stop(workers_t *workers) {
  mutex_lock(&workers->sleep_lock);
  atomic_store(&workers->stopping, true);
  wait_set_dismiss(&workers->wake);
  mutex_unlock(&workers->sleep_lock);
  for (int i = 0; i < workers->started; i++) uv_thread_join(&workers->all[i].thread);
}

void workers_destroy(workers_t *workers) {
  for (int i = 0; i < workers->count; i++) mutex_destroy(&workers->all[i].queue_lock);
  free(workers->all);
  if (workers->has_key) uv_key_delete(&workers->callback_key);
  wait_set_destroy(&workers->wake);
  mutex_destroy(&workers->sleep_lock);
}
