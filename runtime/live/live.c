/* The lock, the trap and the waits of a live graph. */
#include "live/live.h"

#include "live/admit.h"
#include "live/chunks.h"

void finalizers_move(finalizer_t **to, finalizer_t **from) {
  if (!*from) return;
  finalizer_t *last = *from;
  while (last->earlier) last = last->earlier;
  last->earlier = *to;
  *to = *from;
  *from = NULL;
}

/* The lock --------------------------------------------------------------------------------------------------------- */

bool live_is_reentered(const live_t *live) {
  return atomic_load_explicit(&((live_t *)live)->caller, memory_order_relaxed) == (uintptr_t)pthread_self();
}

/* In a forked child the lock may be held for ever. Asking for the process costs as much as a tenth of an add, so this
 * does that only before it would block. Whatever goes on to call the backend asks too. */
kedge_status live_lock(live_t *live, kedge_error *error) {
  if (mutex_try_lock(&live->live_lock)) return KEDGE_OK;
  kedge_status status = runtime_check(live->runtime, error);
  if (status) return status;
  for (const uint64_t until = uv_hrtime() + MIN(LOCK_SPIN_NS, live->runtime->workers.spin_ns); uv_hrtime() < until;)
    if (mutex_try_lock(&live->live_lock)) return KEDGE_OK;
  mutex_lock(&live->live_lock);
  return KEDGE_OK;
}

void live_unlock(live_t *live) { mutex_unlock(&live->live_lock); }

kedge_status live_check_call(const kedge_graph *graph, const char *call, kedge_error *error) {
  if (!graph) return kedge_graph_status(graph, error);
  if (!graph->live)
    return error_set(error, KEDGE_ERROR_INVALID, "%s takes a live graph: open one with kedge_graph_open", call);
  if (!live_is_reentered(graph->live)) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_DEADLOCK, "an enqueue node's function called %s on its own live graph", call);
}

/* Calls ------------------------------------------------------------------------------------------------------------ */

typedef struct {
  live_t *live;
  void (*body)(live_t *, void *);
  void *context;
} call_t;

static void end_wait(live_t *live, live_waiter_t *waiter) {
  waiter->has_ended = true;
  latch_set(live->runtime, &waiter->latch);
}

/* Asking a waiter can make more items ready, as when it settles a chunk. */
static void call_and_go_on(void *context) {
  const call_t *call = context;
  live_t *live = call->live;
  if (call->body) call->body(live, call->context);
  do {
    admit_ready(live);
    for (live_waiter_t *waiter = LIST_FIRST(&live->waiters); waiter; waiter = LIST_NEXT(waiter, link))
      if (!waiter->has_ended && waiter->is_over(live, waiter->context)) end_wait(live, waiter);
  } while (!STAILQ_EMPTY(&live->ready) && !live->unsettled);
}

/* Once the runs of a broken graph have ended, nothing touches a home, so the user gets everything back. */
static void give_up(live_t *live) {
  if (chunks_any_run(live)) return;
  for (live_buffer_t *buffer = LIST_FIRST(&live->buffers); buffer; buffer = LIST_NEXT(buffer, link)) {
    if (buffer->is_claimed) live_homes_remove(live->runtime, &buffer->claim);
    buffer->is_claimed = false;
  }
  FOR_EACH (item, live->all_items) finalizers_move(&live->due, &(*item)->finalizers);
  FOR_EACH (chunk, live->all_chunks) finalizers_move(&live->due, &(*chunk)->finalizers);
  for (live_waiter_t *waiter = LIST_FIRST(&live->waiters); waiter; waiter = LIST_NEXT(waiter, link))
    if (!live->due && !live->releasing) latch_set(live->runtime, &waiter->latch);
}

static void call_under_trap(call_t call) {
  live_t *live = call.live;
  atomic_store_explicit(&live->caller, (uintptr_t)pthread_self(), memory_order_relaxed);
  bool breaks = !live->trap.error.status && trap_call(&live->trap, call_and_go_on, &call);
  atomic_store_explicit(&live->caller, 0, memory_order_relaxed);
  if (!live->trap.error.status || runtime_check(live->runtime, NULL)) return;
  if (breaks) chunks_cancel_solos(live);
  give_up(live);
}

/* A finalizer is the user's code, so it is released outside the lock. A waiter may be waiting for just that. */
kedge_status live_call_and_unlock(live_t *live, void (*body)(live_t *, void *), void *context, kedge_error *error) {
  call_under_trap((call_t){live, body, context});
  while (live->due) {
    finalizer_t *due = live->due;
    live->due = NULL;
    live->releasing++;
    live_unlock(live);
    finalizers_release(due);
    live_lock(live, NULL);
    live->releasing--;
    call_under_trap((call_t){live});
  }
  kedge_status status = live->trap.error.status ? error_copy(error, &live->trap.error) : KEDGE_OK;
  live_unlock(live);
  return status;
}

kedge_status live_call(live_t *live, void (*body)(live_t *, void *), void *context, kedge_error *error) {
  kedge_status status = live_lock(live, error);
  return status ? status : live_call_and_unlock(live, body, context, error);
}

kedge_status live_wait(live_t *live, bool (*is_over)(live_t *, void *), void *context, uint64_t deadline,
                       kedge_error *error) {
  live_waiter_t waiter = {is_over, context};
  kedge_status status = live_lock(live, error);
  if (status) return status;
  /* With no item to admit or to end, the end of a chunk calls no more of the user's code than its own finalizers. */
  if (!live->items) waiter.latch.client = live;
  LIST_INSERT_HEAD(&live->waiters, &waiter, link);
  live_call_and_unlock(live, NULL, NULL, NULL);
  latch_wait(live->runtime, &waiter.latch, deadline);

  live_lock(live, NULL);
  LIST_REMOVE(&waiter, link);
  if (waiter.has_ended) status = KEDGE_OK;
  else if (latch_is_set(&waiter.latch)) status = error_copy(error, &live->trap.error);
  else status = KEDGE_ERROR_TIMEOUT;
  live_unlock(live);
  return status;
}
