#include "threads/poller.h"

#include "base/thread.h"

#include <stdlib.h>

enum { POLLS_AT_ONCE = 8, SHORTEST_NAP_NS = 20000, LONGEST_NAP_NS = 250000 };

/* A list polls its latest watches apart from any older backlog, so that the time to notice a new mark does not grow
 * with the number of other runs that wait for the device. A sweep gives up on a queue after this many misses too. */
enum { MOST_RECENT = 64 };

/* A thread polls its own list first, except after every few marks, lest a list that always has one starve the rest. */
enum { MARKS_BETWEEN_ROTATIONS = 8 };

typedef struct {
  job_queue_t jobs;
  int count;
} watch_queue_t;

/* Adding never waits for a poller: new watches go on a stack, which the next poller takes whole. */
typedef struct watch_list {
  _Alignas(CACHE_LINE) _Atomic(job_t *) incoming;
  atomic_int count;
  atomic_bool taken, attended;
  watch_queue_t recent, backlog; /* for the thread that has taken the list */
  bool backlog_first;
} watch_list_t;

static void push_watch(watch_queue_t *queue, job_t *added) {
  queue_push(&queue->jobs, added);
  queue->count++;
}

static job_t *pop_watch(watch_queue_t *queue) {
  queue->count--;
  return queue_pop(&queue->jobs);
}

static void take_incoming(watch_list_t *list) {
  job_t *oldest = NULL;
  for (job_t *next, *job = atomic_exchange(&list->incoming, NULL); job; job = next) {
    next = job->next;
    job->next = oldest;
    oldest = job;
  }
  for (job_t *next; oldest; oldest = next) {
    next = oldest->next;
    if (list->recent.count == MOST_RECENT) push_watch(&list->backlog, pop_watch(&list->recent));
    push_watch(&list->recent, oldest);
  }
}

/* A poll that fails says nothing of the work, so it is tried again before the device is given up. */
static kedge_status poll_watch(poller_t *all, watch_t *polled, kedge_error *error) {
  kedge_status status = all->poll(all->context, polled->event, error);
  if (status && status != KEDGE_ERROR_TIMEOUT) status = all->poll(all->context, polled->event, error);
  polled->failed = status && status != KEDGE_ERROR_TIMEOUT;
  return status;
}

/* Goes on where the last poller stopped. Removes and returns the first watch that is reached or has failed, and leaves
 * its result in `status` and `error`. Returns NULL if there is none among `most_misses` watches. */
static job_t *poll_queue(poller_t *all, watch_queue_t *queue, int most_misses, kedge_status *status,
                         kedge_error *error) {
  for (int left = MIN(queue->count, most_misses); left; left--) {
    job_t *polled = pop_watch(queue);
    *status = poll_watch(all, (watch_t *)polled, error);
    if (*status != KEDGE_ERROR_TIMEOUT) return polled;
    push_watch(queue, polled);
  }
  return NULL;
}

/* Returns true after running a job. */
static bool poll_list(poller_t *all, watch_list_t *list, thread_context_t *thread, int most_misses) {
  if (!atomic_load_explicit(&list->count, memory_order_relaxed) ||
      atomic_load_explicit(&list->taken, memory_order_relaxed))
    return false;
  if (atomic_exchange_explicit(&list->taken, true, memory_order_acquire)) return false;
  take_incoming(list);
  kedge_error error;
  kedge_status status = KEDGE_OK;
  list->backlog_first = !list->backlog_first;
  watch_queue_t *first = list->backlog_first ? &list->backlog : &list->recent;
  watch_queue_t *second = list->backlog_first ? &list->recent : &list->backlog;
  job_t *polled = poll_queue(all, first, most_misses, &status, &error);
  if (!polled) polled = poll_queue(all, second, most_misses, &status, &error);
  if (polled) atomic_fetch_sub(&list->count, 1);
  atomic_store_explicit(&list->taken, false, memory_order_release);
  if (!polled) return false;

  atomic_fetch_sub(&all->count, 1);
  if (status) all->on_fault(all->context, &error, thread);
  polled->run(polled, thread);
  thread_run_deferred(thread);
  return true;
}

void poller_reserve_list(poller_t *all, const thread_context_t *thread, bool attends) {
  atomic_store_explicit(&all->lists[thread->index].attended, attends, memory_order_relaxed);
}

bool poller_poll(poller_t *all, thread_context_t *thread) {
  unsigned skipped = thread->marks_found % MARKS_BETWEEN_ROTATIONS ? 0 : thread->marks_found / MARKS_BETWEEN_ROTATIONS;
  for (int i = 0; i < all->list_count && poller_has_watches(all); i++) {
    int index = (int)(((unsigned)(thread->index + i) + skipped) % (unsigned)all->list_count);
    watch_list_t *list = &all->lists[index];
    bool is_own = index == thread->index && thread->role == THREAD_WORKER;
    if (!is_own && atomic_load_explicit(&list->attended, memory_order_relaxed)) continue;
    if (poll_list(all, list, thread, POLLS_AT_ONCE)) {
      thread->marks_found++;
      return true;
    }
  }
  return false;
}

bool poller_sweep(poller_t *all, thread_context_t *thread) {
  bool found = false;
  for (int i = 0; i < all->list_count && poller_has_watches(all); i++) {
    watch_list_t *list = &all->lists[i];
    for (int left = MIN(atomic_load(&list->count), MOST_RECENT); left && poll_list(all, list, thread, MOST_RECENT);
         left--)
      found = true;
  }
  return found;
}

void poller_add(poller_t *all, watch_t *added, void *event, job_function_t *run, const thread_context_t *thread) {
  watch_list_t *list = &all->lists[thread->index];
  added->event = event;
  added->job.run = run;
  atomic_fetch_add(&all->count, 1);
  atomic_fetch_add(&list->count, 1);
  job_t *top = atomic_load(&list->incoming);
  do added->job.next = top;
  while (!atomic_compare_exchange_weak(&list->incoming, &top, &added->job));
  atomic_store(&all->added, true);
  if (atomic_load(&all->parked)) poller_wake(all);
}

static bool is_polled(poller_t *all) { return atomic_load(&all->idle_workers) || atomic_load(&all->idle_callers); }

void poller_wake(void *context) {
  poller_t *all = context;
  if (is_polled(all) && !atomic_load(&all->parked)) return;
  mutex_lock(&all->lock);
  all->poked = true;
  uv_cond_signal(&all->wake);
  mutex_unlock(&all->lock);
}

/* It parks only after a whole nap with nothing to watch, so a busy pipeline never pays for waking it. */
static bool nap(poller_t *all, uint64_t nanoseconds) {
  mutex_lock(&all->lock);
  if (!poller_has_watches(all) && !atomic_exchange(&all->added, false)) {
    atomic_store(&all->parked, true);
    while (!poller_has_watches(all) && !atomic_load(&all->added) && !all->stopping)
      condition_wait(&all->wake, &all->lock);
    atomic_store(&all->parked, false);
  } else if (!all->poked && !all->stopping) {
    condition_wait_for(&all->wake, &all->lock, nanoseconds);
  }
  all->poked = false;
  bool goes_on = !all->stopping;
  mutex_unlock(&all->lock);
  return goes_on;
}

static void make_progress(void *context) {
  poller_t *all = context;
  thread_context_t thread = {.role = THREAD_POLLER};
  for (uint64_t length = SHORTEST_NAP_NS; nap(all, length);) {
    bool found = false;
    while (!is_polled(all) && poller_sweep(all, &thread)) found = true;
    length = found ? SHORTEST_NAP_NS : MIN(2 * length, LONGEST_NAP_NS);
  }
}

void poller_init(poller_t *all) {
  mutex_init(&all->lock);
  uv_cond_init(&all->wake);
}

kedge_status poller_start(poller_t *all, int list_count, kedge_error *error) {
  all->lists = aligned_alloc(CACHE_LINE, (size_t)list_count * sizeof(watch_list_t));
  if (!all->lists) return error_no_memory(error);
  memset(all->lists, 0, (size_t)list_count * sizeof(watch_list_t));
  all->list_count = list_count;
  int code = thread_start(&all->thread, make_progress, all);
  all->started = !code;
  return code ? error_set(error, KEDGE_ERROR_NO_MEMORY, "cannot start the progress thread: %s", uv_strerror(code))
              : KEDGE_OK;
}

void poller_stop(poller_t *all) {
  mutex_lock(&all->lock);
  all->stopping = true;
  uv_cond_signal(&all->wake);
  mutex_unlock(&all->lock);
  if (all->started) uv_thread_join(&all->thread);
}

void poller_destroy(poller_t *all) {
  free(all->lists);
  uv_cond_destroy(&all->wake);
  mutex_destroy(&all->lock);
}
