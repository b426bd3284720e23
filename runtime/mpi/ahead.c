/* Lets a rank run ahead of its peers, but only so far.
 *
 * A send needs nothing of its receive, and a node that is skipped needs nothing of its peer. So their errands leave
 * early, and two ranks may each send a view and then receive into it. Bytes that did not go with their offer are
 * copied for that. */
#include "mpi/exchange.h"

enum { MOST_AHEAD = 1024 /* of each peer; each may hold an MPI request */ };

/* A send waits about as long as a few copies would take, so that copying costs little where nothing is stuck. */
enum { GRACE_NS = 1000000, GRACE_NS_FOR_EACH_BYTE = 1 };

/* Reviews are the rarer the longer they take. */
enum { REVIEW_GAP_NS = 250000, REVIEW_GAP_NS_FOR_EACH_ERRAND = 500 };

void ahead_force(kedge_mpi *group, exchange *self) {
  group->peers[self->address.peer].ahead += self->ahead = true;
  exchange_dismiss(group, self);
}

void ahead_forget(kedge_mpi *group, exchange *self) {
  group->peers[self->address.peer].ahead -= self->ahead;
  if (self->copy) group->backlog -= region_bytes(self->data);
  free(self->copy);
}

/* However large, one copy may always be made. */
static bool set_aside(kedge_mpi *group, exchange *self) {
  size_t bytes = region_bytes(self->data);
  if (group->backlog >= group->backlog_limit || !(self->copy = malloc(bytes))) return false;
  region_pack(self->copy, self->data);
  self->data = region_packed(self->copy, bytes);
  group->backlog += bytes;
  return true;
}

static void try_leaving(kedge_mpi *group, exchange *self) {
  if (group->peers[self->address.peer].ahead < MOST_AHEAD && (!self->awaited || set_aside(group, self)))
    ahead_force(group, self);
}

void ahead_allow(kedge_mpi *group, exchange *self) {
  self->may_leave = true;
  if (self->awaited) self->due = uv_hrtime() + GRACE_NS + region_bytes(self->data) * GRACE_NS_FOR_EACH_BYTE;
  else try_leaving(group, self);
}

void ahead_review(kedge_mpi *group, uint64_t now) {
  if (now < group->next_review) return;
  group->next_review = now + REVIEW_GAP_NS;
  FOR_RING (link, &group->errands) {
    exchange *each = CONTAINER_OF(link, errand, link)->exchange;
    if (each->may_leave && !each->moving && each->due <= now) try_leaving(group, each);
    group->next_review += REVIEW_GAP_NS_FOR_EACH_ERRAND;
  }
}
