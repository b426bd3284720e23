#include "threads/poller.h"

#include "base/thread.h"
#include "threads/tuning.h"

#include <stdlib.h>

typedef struct {
  job_queue_t jobs;
  int count;
} watch_queue_t;

typedef struct watch_list {
  /* A stack of new watches, so that adding never waits for a thread that is polling. Any thread pushes by compare and
   * exchange. The thread that has claimed the list takes the whole stack in one exchange. No thread pops a single
   * watch, so there is no ABA problem. */
  _Alignas(CACHE_LINE) _Atomic(job_t *) incoming;
  /* It is raised before a watch is pushed, and lowered after one is removed, so a list with watches never counts zero.
   */
  atomic_int count;
  /* A lock that is only ever tried. A thread that finds it set goes on to the next list. */
  atomic_bool claimed;
  /* See poller_reserve_list. It is only a hint, and sweeps ignore it. */
  atomic_bool reserved;

  /* These belong to the thread that has claimed the list. */
  watch_queue_t recent, backlog;
  bool backlog_first;
} watch_list_t;

/* One list --------------------------------------------------------------------------------------------------------- */

static void push_watch(watch_queue_t *queue, job_t *job) {
  job_queue_push(&queue->jobs, job);
  queue->count++;
}

static job_t *pop_watch(watch_queue_t *queue) {
  assert(queue->count > 0);
  queue->count--;
  return job_queue_pop(&queue->jobs);
}

static job_t *reverse_stack(job_t *top) {
  job_t *reversed = NULL;
  while (top) {
    job_t *below = top->next;
    top->next = reversed;
    reversed = top;
    top = below;
  }
  return reversed;
}

/* Moves the new watches to the recent queue, oldest first. What overflows from there goes to the backlog. */
static void take_incoming(watch_list_t *list) {
  job_t *job = reverse_stack(atomic_exchange(&list->incoming, NULL));
  while (job) {
    job_t *next = job->next;
    if (list->recent.count == MOST_RECENT_WATCHES) push_watch(&list->backlog, pop_watch(&list->recent));
    push_watch(&list->recent, job);
    job = next;
  }
}

static bool is_failure(kedge_status status) { return status != KEDGE_OK && status != KEDGE_ERROR_TIMEOUT; }

/* Returns whether the watch is over. A poll that fails says nothing about the work, so it gets a second try. */
static bool poll_watch(const event_source_t *source, watch_t *watch, kedge_error *error) {
  kedge_status status = source->poll(source->context, watch->event, error);
  if (is_failure(status)) status = source->poll(source->context, watch->event, error);
  watch->failed = is_failure(status);
  return status != KEDGE_ERROR_TIMEOUT;
}

/* Goes on where the last poll of this queue stopped. Removes and returns the first watch that is reached or has failed,
 * or returns NULL after `most_misses` that are neither. */
static watch_t *poll_queue(poller_t *poller, watch_queue_t *queue, int most_misses, kedge_error *error) {
  for (int left = MIN(queue->count, most_misses); left; left--) {
    watch_t *watch = CONTAINER_OF(pop_watch(queue), watch_t, job);
    if (poll_watch(&poller->source, watch, error)) return watch;
    push_watch(queue, &watch->job);
  }
  return NULL;
}

static bool try_claim(watch_list_t *list) {
  /* The two loads spare an empty or contended list the exchange, which would take its cache line from other cores. */
  if (!atomic_load_explicit(&list->count, memory_order_relaxed)) return false;
  if (atomic_load_explicit(&list->claimed, memory_order_relaxed)) return false;
  return !atomic_exchange_explicit(&list->claimed, true, memory_order_acquire);
}

/* Runs the job of at most one watch, and returns whether it did. The list is free again by then, since a job may take
 * long. */
static bool poll_list(poller_t *poller, watch_list_t *list, thread_context_t *thread, int most_misses) {
  if (!try_claim(list)) return false;
  take_incoming(list);
  list->backlog_first = !list->backlog_first; /* The queues take turns, so neither can starve the other. */
  watch_queue_t *first = list->backlog_first ? &list->backlog : &list->recent;
  watch_queue_t *second = list->backlog_first ? &list->recent : &list->backlog;
  kedge_error error;
  watch_t *watch = poll_queue(poller, first, most_misses, &error);
  if (!watch) watch = poll_queue(poller, second, most_misses, &error);
  if (watch) atomic_fetch_sub(&list->count, 1);
  atomic_store_explicit(&list->claimed, false, memory_order_release);
  if (!watch) return false;

  atomic_fetch_sub(&poller->watch_count, 1);
  if (watch->failed) poller->source.on_fault(poller->source.context, &error, thread);
  watch->job.run(&watch->job, thread);
  thread_run_deferred(thread);
  return true;
}

/* All lists -------------------------------------------------------------------------------------------------------- */

void poller_reserve_list(poller_t *poller, const thread_context_t *thread, bool reserved) {
  assert(thread->role == THREAD_WORKER);
  atomic_store_explicit(&poller->lists[thread->index].reserved, reserved, memory_order_relaxed);
}

bool poller_poll(poller_t *poller, thread_context_t *thread) {
  unsigned first = (unsigned)thread->index;
  if (thread->events_found % EVENTS_BETWEEN_ROTATIONS == 0) first += thread->events_found / EVENTS_BETWEEN_ROTATIONS;
  for (int i = 0; i < poller->list_count && poller_has_watches(poller); i++) {
    int index = (int)((first + (unsigned)i) % (unsigned)poller->list_count);
    watch_list_t *list = &poller->lists[index];
    bool is_mine = index == thread->index && thread->role == THREAD_WORKER;
    if (!is_mine && atomic_load_explicit(&list->reserved, memory_order_relaxed)) continue;
    if (poll_list(poller, list, thread, MISSES_IN_A_POLL)) {
      thread->events_found++;
      return true;
    }
  }
  return false;
}

bool poller_sweep(poller_t *poller, thread_context_t *thread) {
  bool found = false;
  for (int i = 0; i < poller->list_count && poller_has_watches(poller); i++) {
    watch_list_t *list = &poller->lists[i];
    int count = atomic_load(&list->count);
    for (int left = MIN(count, MOST_RECENT_WATCHES); left; left--) {
      if (!poll_list(poller, list, thread, MOST_RECENT_WATCHES)) break;
      found = true;
    }
  }
  return found;
}

void poller_add(poller_t *poller, watch_t *watch, void *event, job_function_t *run, const thread_context_t *thread) {
  watch_list_t *list = &poller->lists[thread->index];
  watch->event = event;
  watch->job.run = run;
  atomic_fetch_add(&poller->watch_count, 1);
  atomic_fetch_add(&list->count, 1);
  job_t *top = atomic_load(&list->incoming);
  do {
    watch->job.next = top;
  } while (!atomic_compare_exchange_weak(&list->incoming, &top, &watch->job));
  atomic_store(&poller->recently_added, true);
  if (atomic_load(&poller->parked)) poller_wake(poller);
}

/* The progress thread ---------------------------------------------------------------------------------------------- */

static bool others_are_polling(poller_t *poller) {
  return atomic_load(&poller->searching_workers) || atomic_load(&poller->spinning_callers);
}

/* A parked thread is woken even while others poll, since they may stop before the event is reached. */
void poller_wake(void *poller_context) {
  poller_t *poller = poller_context;
  if (others_are_polling(poller) && !atomic_load(&poller->parked)) return;
  mutex_lock(&poller->lock);
  poller->woken = true;
  uv_cond_broadcast(&poller->wake);
  mutex_unlock(&poller->lock);
}

/* Sleeps with no time limit, until a watch is added. */
static void park(poller_t *poller) {
  atomic_store(&poller->parked, true);
  while (!poller_has_watches(poller) && !atomic_load(&poller->recently_added) && !poller->stopping)
    condition_wait(&poller->wake, &poller->lock);
  atomic_store(&poller->parked, false);
}

/* Sleeps for the back-off, or parks if nothing has been watched since the last sleep. Returns false once it must stop.
 */
static bool sleep_between_sweeps(poller_t *poller, uint64_t backoff_ns) {
  mutex_lock(&poller->lock);
  if (!poller_has_watches(poller) && !atomic_exchange(&poller->recently_added, false)) park(poller);
  else if (!poller->woken && !poller->stopping) condition_wait_for(&poller->wake, &poller->lock, backoff_ns);
  poller->woken = false;
  bool goes_on = !poller->stopping;
  mutex_unlock(&poller->lock);
  return goes_on;
}

static void run_progress_thread(void *context) {
  poller_t *poller = context;
  thread_context_t thread = {.role = THREAD_POLLER};
  uint64_t backoff_ns = SHORTEST_BACKOFF_NS;
  while (sleep_between_sweeps(poller, backoff_ns)) {
    bool found = false;
    while (!others_are_polling(poller) && poller_sweep(poller, &thread)) found = true;
    backoff_ns = found ? SHORTEST_BACKOFF_NS : MIN(2 * backoff_ns, LONGEST_BACKOFF_NS);
  }
}

void poller_init(poller_t *poller, event_source_t source) {
  *poller = (poller_t){.source = source};
  mutex_init(&poller->lock);
  uv_cond_init(&poller->wake);
}

kedge_status poller_start(poller_t *poller, int list_count, kedge_error *error) {
  size_t bytes = (size_t)list_count * sizeof(watch_list_t);
  poller->lists = aligned_alloc(CACHE_LINE, bytes);
  if (!poller->lists) return error_no_memory(error);
  memset(poller->lists, 0, bytes);
  poller->list_count = list_count;
  int code = thread_start(&poller->thread, run_progress_thread, poller);
  if (code) return error_set(error, KEDGE_ERROR_NO_MEMORY, "cannot start the progress thread: %s", uv_strerror(code));
  poller->started = true;
  return KEDGE_OK;
}

void poller_stop(poller_t *poller) {
  mutex_lock(&poller->lock);
  poller->stopping = true;
  uv_cond_broadcast(&poller->wake);
  mutex_unlock(&poller->lock);
  if (poller->started) uv_thread_join(&poller->thread);
}

void poller_destroy(poller_t *poller) {
  free(poller->lists);
  uv_cond_destroy(&poller->wake);
  mutex_destroy(&poller->lock);
}
