/* MPI moves data only inside its calls, and offers nothing to sleep on. So the server polls while anything is awaited,
 * ever more rarely, and otherwise sleeps until another thread has news for it.
 *
 * The server stays out of MPI when nothing is awaited, and makes its last poll before it finishes its last task.
 * The reason is that the user may call MPI_Finalize as soon as a run has ended. MPICH then turns its locks off before
 * kedge hears of it, so a thread that is inside MPI at that moment never unlocks, and MPI_Finalize aborts. */
#include "mpi/server.h"

#include "mpi/buffered_send.h"

#include <sched.h>
#include <search.h>

/* Called by other threads ------------------------------------------------------------------------------------------ */

static int compare_tasks(const void *a, const void *b) {
  uintptr_t first = (uintptr_t)((const mpi_task_t *)a)->core_task;
  uintptr_t second = (uintptr_t)((const mpi_task_t *)b)->core_task;
  return (first > second) - (first < second);
}

/* The caller holds the lock. */
static void wake_server(kedge_mpi *group) {
  atomic_store(&group->has_news, true);
  uv_cond_broadcast(&group->wake);
}

/* The caller holds the lock. */
static kedge_status add_to_inbox(kedge_mpi *group, mpi_task_t *task, kedge_error *error) {
  if (group->close_reason.status) return error_copy(error, &group->close_reason);
  if (group->close_requested) return error_set(error, KEDGE_ERROR_CANCELLED, "its kedge_mpi was closed");
  if (!tsearch(task, &group->task_tree, compare_tasks)) return error_no_memory(error);
  list_move_to_end(&group->inbox, &task->link);
  wake_server(group);
  return KEDGE_OK;
}

kedge_status server_post(kedge_mpi *group, mpi_task_t *task, kedge_error *error) {
  uv_mutex_lock(&group->lock);
  kedge_status status = add_to_inbox(group, task, error);
  uv_mutex_unlock(&group->lock);
  return status;
}

void server_cancel(kedge_mpi *group, kedge_task *core_task) {
  const mpi_task_t wanted = {.core_task = core_task};
  uv_mutex_lock(&group->lock);
  mpi_task_t **found = tfind(&wanted, &group->task_tree, compare_tasks);
  if (found) {
    list_move_to_end(&group->cancelled, &(*found)->cancel_link);
    wake_server(group);
  }
  uv_mutex_unlock(&group->lock);
}

void server_request_close(kedge_mpi *group, const kedge_error *reason) {
  uv_mutex_lock(&group->lock);
  if (reason && !group->close_reason.status) group->close_reason = *reason;
  group->close_requested = true;
  wake_server(group);
  uv_mutex_unlock(&group->lock);
}

/* Tasks ------------------------------------------------------------------------------------------------------------ */

static bool has_tasks(const kedge_mpi *group) {
  return !list_is_empty(&group->ready_tasks) || !list_is_empty(&group->waiting_tasks) ||
         !list_is_empty(&group->done_tasks);
}

/* Returns NULL if there is none. The task stays valid after the unlock, since only the server frees tasks. */
static mpi_task_t *take_cancelled_task(kedge_mpi *group) {
  mpi_task_t *task = NULL;
  uv_mutex_lock(&group->lock);
  if (!list_is_empty(&group->cancelled)) task = CONTAINER_OF(list_pop(&group->cancelled), mpi_task_t, cancel_link);
  uv_mutex_unlock(&group->lock);
  return task;
}

/* Takes new tasks, cancels and the request to close from the other threads. Returns whether there were any. */
static bool take_news(kedge_mpi *group) {
  if (!atomic_load(&group->has_news)) return false;
  uv_mutex_lock(&group->lock);
  atomic_store(&group->has_news, false);
  list_splice(&group->ready_tasks, &group->inbox);
  bool has_cancels = !list_is_empty(&group->cancelled);
  bool begins_closing = group->close_requested && !group->closing;
  uv_mutex_unlock(&group->lock);

  if (has_cancels)
    for (mpi_task_t *task = take_cancelled_task(group); task; task = take_cancelled_task(group))
      mpi_task_abandon(group, task);
  if (begins_closing) {
    group->closing = true;
    FOR_LINKS (link, &group->waiting_tasks) mpi_task_abandon(group, CONTAINER_OF(link, mpi_task_t, link));
  }
  return true;
}

/* A task leaves the tree before it is finished, because the core may reuse its kedge_task from then on. */
static void finish_done_tasks(kedge_mpi *group) {
  while (!list_is_empty(&group->done_tasks)) {
    mpi_task_t *task = CONTAINER_OF(list_pop(&group->done_tasks), mpi_task_t, link);
    uv_mutex_lock(&group->lock);
    tdelete(task, &group->task_tree, compare_tasks);
    list_remove(&task->cancel_link);
    uv_mutex_unlock(&group->lock);
    mpi_task_finish(task);
  }
}

/* Peers ------------------------------------------------------------------------------------------------------------ */

static void on_control_message(kedge_mpi *group, request_t *listener) {
  if (listener->failed) {
    group->transport.dead = true; /* the message may have been a goodbye, which would be awaited for ever */
  } else if (listener->came_empty) {
    group->goodbyes_heard++;
    exchanges_on_goodbye(group, listener->source);
  } else {
    exchanges_on_message(group, listener->source, &group->incoming.header);
  }
}

/* Returns whether a control message came. */
static bool poll_for_control_message(kedge_mpi *group) {
  if (!transport_is_listening(&group->transport) && group->goodbyes_heard < group->size) {
    group->listener.on_end = on_control_message;
    transport_listen(&group->transport, region_packed(&group->incoming, sizeof group->incoming), &group->listener);
  }
  return transport_poll_listener(&group->transport);
}

static bool awaits_anything(const kedge_mpi *group) {
  return has_tasks(group) || group->awaiting_count || transport_has_transfers(&group->transport) || group->closing;
}

/* Returns whether any request ended. */
static bool poll_peers(kedge_mpi *group, uint64_t now) {
  if (!awaits_anything(group)) return false;
  bool is_background = !has_tasks(group) && !group->moving_count && !group->closing;
  if (is_background && now < group->next_background_poll) return false;

  int messages = 0;
  while (messages < CONTROL_MESSAGES_PER_ROUND && poll_for_control_message(group)) messages++;
  bool any_ended = transport_poll_transfers(&group->transport) || messages > 0;
  group->next_background_poll = is_background && any_ended ? now : now + BACKGROUND_POLL_GAP_NS;
  return any_ended;
}

/* Closing ---------------------------------------------------------------------------------------------------------- */

/* A goodbye that cannot be sent is tried again in the next round. */
static void send_goodbyes(kedge_mpi *group) {
  while (group->goodbyes_sent < group->size) {
    int peer = group->goodbyes_sent;
    if (!transport_send(&group->transport, peer, TAG_CONTROL, (region_t){0}, &group->peers[peer].goodbye)) return;
    group->goodbyes_sent++;
  }
}

static bool has_closed(const kedge_mpi *group) {
  if (transport_is_listening(&group->transport) || transport_has_transfers(&group->transport)) return false;
  return group->transport.dead || (group->goodbyes_sent == group->size && group->goodbyes_heard == group->size);
}

/* Waiting ---------------------------------------------------------------------------------------------------------- */

/* Sleeps until there is news, or, if anything is awaited, until it is time to poll again. */
static void nap(kedge_mpi *group, uint64_t quiet_ns) {
  uint64_t nap_ns = MIN(SHORTEST_NAP_NS + quiet_ns / QUIET_PER_NAP, LONGEST_NAP_NS);
  uv_mutex_lock(&group->lock);
  if (!awaits_anything(group)) {
    while (!atomic_load(&group->has_news)) uv_cond_wait(&group->wake, &group->lock);
  } else if (!atomic_load(&group->has_news)) {
    (void)uv_cond_timedwait(&group->wake, &group->lock, nap_ns);
  }
  uv_mutex_unlock(&group->lock);
}

/* Lets other threads run, after a round in which nothing happened. */
static void back_off(kedge_mpi *group, uint64_t now, uint64_t quiet_ns) {
  if (!group->moving_count && quiet_ns > SPIN_NS) {
    nap(group, quiet_ns);
  } else if (now < group->crowded_until) {
    nap(group, 0);
  } else {
    sched_yield();
    if (uv_hrtime() - now > SLOW_YIELD_NS) group->crowded_until = now + CROWDED_NS;
  }
}

/* One round of the server's work. Returns whether anything happened. */
static bool serve(kedge_mpi *group, uint64_t now) {
  bool active = take_news(group);
  active |= mpi_tasks_advance(group);
  /* A poll may take long, so tasks are finished first unless they are the last. The top of this file says why. */
  if (!list_is_empty(&group->waiting_tasks)) finish_done_tasks(group);
  active |= poll_peers(group, now);
  finish_done_tasks(group);
  buffered_sends_review(group, now);
  if (group->transport.error.status && !group->closing) server_request_close(group, &group->transport.error);
  return active || !list_is_empty(&group->ready_tasks);
}

void server_run(void *context) {
  kedge_mpi *group = context;
  uint64_t quiet_since = 0;
  for (;;) {
    bool active = serve(group, uv_hrtime());
    if (group->closing && !has_tasks(group)) {
      send_goodbyes(group);
      if (has_closed(group)) break;
    }
    uint64_t now = uv_hrtime();
    if (active) quiet_since = now;
    else back_off(group, now, now - quiet_since);
  }
  exchanges_free(group);
}
