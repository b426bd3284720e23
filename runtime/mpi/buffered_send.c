#include "mpi/buffered_send.h"

void buffered_sends_init(kedge_mpi *group) {
  for (int size_class = 0; size_class < SIZE_CLASSES; size_class++) list_init(&group->in_grace[size_class]);
  list_init(&group->waiting_for_backlog);
  list_init(&group->peers_with_room);
  for (int rank = 0; rank < group->size; rank++) {
    list_init(&group->peers[rank].waiting_for_room);
    list_init(&group->peers[rank].room_link);
  }
}

static exchange_t *first_exchange(const list_t *list) { return CONTAINER_OF(list->next, exchange_t, detach_link); }

static bool has_room(const peer_t *peer) { return peer->detached_count < MOST_DETACHED_PER_PEER; }

/* The limit is tested before the copy is counted, so that one copy may always be made, however large. */
static bool backlog_has_room(const kedge_mpi *group) { return group->backlog < group->backlog_limit; }

void detach_now(kedge_mpi *group, exchange_t *exchange) {
  exchange->detached = true;
  group->peers[exchange->key.peer].detached_count++;
  exchange_release_task(group, exchange);
}

/* Makes the exchange send from a copy of its bytes. Returns false if there is no memory for one. */
static bool copy_data(kedge_mpi *group, exchange_t *exchange) {
  size_t bytes = region_bytes(exchange->data);
  exchange->copy = malloc(bytes);
  if (!exchange->copy) return false;
  region_pack(exchange->copy, exchange->data);
  exchange->data = region_packed(exchange->copy, bytes);
  group->backlog += bytes;
  return true;
}

/* Detaches the exchange, or moves it to the end of the list for what it lacks. Returns false if that is the backlog. */
static bool detach_or_wait(kedge_mpi *group, exchange_t *exchange) {
  peer_t *peer = &group->peers[exchange->key.peer];
  if (!has_room(peer)) {
    list_move_to_end(&peer->waiting_for_room, &exchange->detach_link);
    return true;
  }
  if (exchange->awaits_accept && !(backlog_has_room(group) && copy_data(group, exchange))) {
    list_move_to_end(&group->waiting_for_backlog, &exchange->detach_link);
    return false;
  }
  detach_now(group, exchange);
  return true;
}

/* The sizes within a class differ by less than a factor of two, so their grace periods end nearly in the order in
 * which they began. One list for all sizes would make a small send wait out the grace period of a huge one. */
static int size_class_of(size_t bytes) { return SIZE_CLASSES - 1 - __builtin_clzll(bytes); }

void detach_when_allowed(kedge_mpi *group, exchange_t *exchange) {
  if (!exchange->awaits_accept) {
    detach_or_wait(group, exchange);
    return;
  }
  size_t bytes = region_bytes(exchange->data);
  exchange->grace_ends = uv_hrtime() + GRACE_NS + bytes * GRACE_NS_PER_BYTE;
  list_move_to_end(&group->in_grace[size_class_of(bytes)], &exchange->detach_link);
}

/* The room is handed on at the next review and not here, since this may be called for a peer that has closed, whose
 * waiting sends must fail. */
void buffered_send_release(kedge_mpi *group, exchange_t *exchange) {
  if (!exchange->detached) return;
  peer_t *peer = &group->peers[exchange->key.peer];
  peer->detached_count--;
  if (!list_is_empty(&peer->waiting_for_room)) list_move_to_end(&group->peers_with_room, &peer->room_link);
  if (exchange->copy) group->backlog -= region_bytes(exchange->data);
  free(exchange->copy);
}

void buffered_sends_review(kedge_mpi *group, uint64_t now) {
  if (now < group->next_review) return;
  group->next_review = now + REVIEW_GAP_NS;

  while (backlog_has_room(group) && !list_is_empty(&group->waiting_for_backlog))
    if (!detach_or_wait(group, first_exchange(&group->waiting_for_backlog))) break; /* malloc failed: try again later */

  while (!list_is_empty(&group->peers_with_room)) {
    peer_t *peer = CONTAINER_OF(list_pop(&group->peers_with_room), peer_t, room_link);
    while (has_room(peer) && !list_is_empty(&peer->waiting_for_room))
      detach_or_wait(group, first_exchange(&peer->waiting_for_room));
  }

  for (int size_class = 0; size_class < SIZE_CLASSES; size_class++) {
    const list_t *sends = &group->in_grace[size_class];
    while (!list_is_empty(sends) && first_exchange(sends)->grace_ends <= now)
      detach_or_wait(group, first_exchange(sends));
  }
}
