/* The thread that serves a group. MPI moves data only inside its calls and has nothing to sleep on, so this polls while
 * anything is awaited, ever more rarely, and otherwise sleeps. */
#include "mpi/group.h"

#include <sched.h>

/* After spinning, a nap is a sixteenth of the quiet so far, which bounds the delay that it adds. */
enum { SPIN_NS = 1000000, SHORTEST_NAP_NS = 10000, LONGEST_NAP_NS = 1000000, QUIET_FOR_EACH_NAP = 16 };

/* A yield to a busy thread loses a whole time slice, while a sleeper gets its core back at once. So after a slow yield,
 * the shortest naps take the place of spinning for a while. */
enum { SLOW_YIELD_NS = 2000000, CROWDED_NS = 30000000 };

/* Other threads ---------------------------------------------------------------------------------------------------- */

static void wake_and_unlock(kedge_mpi *group) {
  atomic_store(&group->news, true);
  uv_cond_signal(&group->woken);
  uv_mutex_unlock(&group->lock);
}

kedge_status server_post(kedge_mpi *group, errand *posted, kedge_error *error) {
  kedge_status status = KEDGE_OK;
  uv_mutex_lock(&group->lock);
  if (!group->closing) ring_append(&group->inbox, &posted->link);
  else if (group->trouble.status) status = hand_over(error, &group->trouble);
  else status = complain(error, KEDGE_ERROR_CANCELLED, "its kedge_mpi was closed");
  wake_and_unlock(group);
  return status;
}

void server_note_cancel(kedge_mpi *group) {
  uv_mutex_lock(&group->lock);
  group->cancels = true;
  wake_and_unlock(group);
}

void server_close(kedge_mpi *group, const kedge_error *trouble) {
  uv_mutex_lock(&group->lock);
  if (trouble && !group->trouble.status) group->trouble = *trouble;
  group->closing = true;
  wake_and_unlock(group);
}

/* Its own ---------------------------------------------------------------------------------------------------------- */

static bool take_news(kedge_mpi *group) {
  if (group->wire.trouble.status && !group->leaving) server_close(group, &group->wire.trouble);
  if (!atomic_load(&group->news)) return false;
  uv_mutex_lock(&group->lock);
  atomic_store(&group->news, false);
  FOR_RING (link, &group->inbox) ring_append(&group->ready, link);
  ring_init(&group->inbox);
  bool some_must_leave = group->cancels || group->closing != group->leaving;
  group->cancels = false;
  group->leaving = group->closing;
  uv_mutex_unlock(&group->lock);
  if (some_must_leave) errands_abandon(group);
  return true;
}

static void hear(void *context, transfer *heard) {
  kedge_mpi *group = context;
  group->listening = false;
  if (heard->failed) {
    group->wire.dead = true; /* it may have been a peer's last */
  } else if (heard->empty) {
    group->peers[heard->peer].closed = true;
    group->peers_closed++;
    exchanges_drop(group, heard->peer);
  } else {
    exchanges_hear(group, heard->peer, group->heard);
  }
}

static bool poll_peers(kedge_mpi *group) {
  group->listener.ended = hear;
  if (!group->listening && group->peers_closed < group->size)
    group->listening = wire_receive(&group->wire, MPI_ANY_SOURCE, TAG_NOTICE,
                                    region_packed(group->heard, sizeof group->heard), &group->listener);
  return wire_poll(&group->wire, group);
}

static bool has_errands(const kedge_mpi *group) {
  return !ring_is_empty(&group->errands) || !ring_is_empty(&group->ready);
}

/* Returns true once every rank has left, and nothing is in flight. */
static bool take_leave(kedge_mpi *group) {
  if (!group->leaving || has_errands(group)) return false;
  while (group->peers_told < group->size && wire_send(&group->wire, group->peers_told, TAG_NOTICE, (region){0}, NULL))
    group->peers_told++;
  bool all_gone = group->peers_told == group->size && group->peers_closed == group->size;
  return !group->wire.count && (all_gone || group->wire.dead);
}

static bool awaits_anything(const kedge_mpi *group) {
  return has_errands(group) || group->unanswered || group->wire.count > group->listening || group->leaving;
}

static void nap(kedge_mpi *group, uint64_t quiet_ns) {
  uint64_t share = quiet_ns / QUIET_FOR_EACH_NAP;
  uv_mutex_lock(&group->lock);
  if (awaits_anything(group) && !atomic_load(&group->news))
    (void)uv_cond_timedwait(&group->woken, &group->lock,
                            share < LONGEST_NAP_NS ? share + SHORTEST_NAP_NS : LONGEST_NAP_NS);
  while (!awaits_anything(group) && !atomic_load(&group->news)) uv_cond_wait(&group->woken, &group->lock);
  uv_mutex_unlock(&group->lock);
}

static void rest(kedge_mpi *group, uint64_t now, uint64_t quiet_ns) {
  if (!group->moving && quiet_ns > SPIN_NS) {
    nap(group, quiet_ns);
  } else if (now < group->crowded_until) {
    nap(group, 0);
  } else {
    sched_yield();
    if (uv_hrtime() - now > SLOW_YIELD_NS) group->crowded_until = now + CROWDED_NS;
  }
}

void server_run(void *context) {
  kedge_mpi *group = context;
  nap(group, 0); /* the opening thread may still be using the communicator */
  for (uint64_t quiet_since = 0;;) {
    bool stirred = take_news(group);
    stirred |= errands_advance(group);
    if (take_leave(group)) break;
    stirred |= poll_peers(group);
    uint64_t now = uv_hrtime();
    ahead_review(group, now);
    if (stirred || !ring_is_empty(&group->ready) || (group->wire.trouble.status && !group->leaving)) quiet_since = now;
    else rest(group, now, now - quiet_since);
  }
  exchanges_free(group);
}
