/* Brings each task together with its peer's control message, in whichever order the two come. */
#include "mpi/exchange.h"

#include "mpi/buffered_send.h"

#include <search.h>

static const exchange_side_t *side_of(const exchange_t *exchange) {
  return exchange->key.sends ? &SENDING_SIDE : &RECEIVING_SIDE;
}

static int compare_keys(const void *a, const void *b) { return memcmp(a, b, sizeof(exchange_key_t)); }

/* Returns NULL if memory runs out, and the group then closes. */
static exchange_t *find_or_add(kedge_mpi *group, exchange_key_t key) {
  peer_t *peer = &group->peers[key.peer];
  exchange_t **found = tfind(&key, &peer->exchange_tree, compare_keys);
  if (found) return *found;

  exchange_t *exchange = calloc(1, sizeof *exchange);
  if (exchange) exchange->key = key;
  if (!exchange || !tsearch(exchange, &peer->exchange_tree, compare_keys)) {
    free(exchange);
    transport_fail_for_memory(&group->transport);
    return NULL;
  }
  list_init(&exchange->link);
  list_init(&exchange->detach_link);
  list_move_to_end(&peer->exchanges, &exchange->link);
  return exchange;
}

/* Helpers of the two sides ----------------------------------------------------------------------------------------- */

/* The bytes of a control message, which must last until MPI has sent them. */
typedef struct {
  request_t request;
  char bytes[];
} send_buffer_t;

static void free_send_buffer(kedge_mpi *group, request_t *request) {
  (void)group;
  free(CONTAINER_OF(request, send_buffer_t, request));
}

bool exchange_send_control(kedge_mpi *group, exchange_t *exchange, control_kind_t kind, region_t body) {
  const control_message_t header = {.series = exchange->key.series,
                                    .ticket = exchange->key.ticket,
                                    .kind = kind,
                                    .body_bytes = (uint32_t)region_bytes(body),
                                    .payload = exchange->task->node.payload};
  exchange->control_sent = true;
  send_buffer_t *buffer = malloc(sizeof *buffer + control_size(&header));
  if (!buffer) {
    transport_fail_for_memory(&group->transport);
    return false;
  }
  buffer->request = (request_t){.on_end = free_send_buffer};
  memcpy(buffer->bytes, &header, sizeof header);
  region_pack(buffer->bytes + sizeof header, body);
  region_t message = region_packed(buffer->bytes, control_size(&header));
  bool started = transport_send(&group->transport, exchange->key.peer, TAG_CONTROL, message, &buffer->request);
  if (!started) free(buffer);
  return started;
}

void exchange_set_moving(kedge_mpi *group, exchange_t *exchange) {
  exchange->moving = true;
  group->moving_count++;
  list_remove(&exchange->detach_link); /* MPI is using the task's memory, so the task must stay */
}

void exchange_fail_task(const kedge_mpi *group, const exchange_t *exchange) {
  if (exchange->task) mpi_task_fail(exchange->task, "on rank %d, %s", group->rank, group->transport.error.message);
}

void exchange_release_task(kedge_mpi *group, exchange_t *exchange) {
  if (exchange->task) mpi_task_end_hop(group, exchange->task);
  exchange->task = NULL;
  list_remove(&exchange->detach_link);
}

void exchange_end(kedge_mpi *group, exchange_t *exchange) {
  exchange_release_task(group, exchange);
  buffered_send_release(group, exchange);
  if (exchange->awaits_accept) group->awaiting_count--;
  if (exchange->moving) group->moving_count--;
  tdelete(exchange, &group->peers[exchange->key.peer].exchange_tree, compare_keys);
  list_remove(&exchange->link);
  free(exchange->early_message);
  free(exchange);
}

/* What this rank's tasks do ---------------------------------------------------------------------------------------- */

void exchange_begin(kedge_mpi *group, mpi_task_t *task, hop_t hop, region_t data) {
  const exchange_key_t key = {
      .ticket = task->core_task->ticket, .series = task->node.series, .peer = hop.peer, .sends = hop.sends};
  exchange_t *exchange = find_or_add(group, key);
  if (!exchange) {
    mpi_task_fail(task, "rank %d is out of host memory", group->rank);
    mpi_task_end_hop(group, task);
    return;
  }
  task->exchange = exchange;
  exchange->task = task;
  exchange->data = data;
  exchange->begun = true;

  const exchange_side_t *side = side_of(exchange);
  if (!exchange->early_message && group->peers[hop.peer].closed) {
    side->on_goodbye(group, exchange);
    return;
  }
  side->begin(group, exchange);
  if (exchange->early_message) side->on_message(group, exchange, exchange->early_message);
}

void exchange_abandon(kedge_mpi *group, exchange_t *exchange) { side_of(exchange)->abandon(group, exchange); }

/* What the peers do ------------------------------------------------------------------------------------------------ */

void exchanges_on_message(kedge_mpi *group, int peer, const control_message_t *message) {
  const exchange_key_t key = {
      .ticket = message->ticket, .series = message->series, .peer = peer, .sends = control_is_from_receiver(message)};
  exchange_t *exchange = find_or_add(group, key);
  if (!exchange) return;
  if (exchange->begun) {
    side_of(exchange)->on_message(group, exchange, message);
    return;
  }
  exchange->early_message = malloc(control_size(message));
  if (!exchange->early_message) {
    transport_fail_for_memory(&group->transport);
    exchange_end(group, exchange);
    return;
  }
  memcpy(exchange->early_message, message, control_size(message));
}

/* Exchanges that have not begun stay, since a later receive can still get what the peer offered before it closed. */
void exchanges_on_goodbye(kedge_mpi *group, int peer) {
  group->peers[peer].closed = true;
  FOR_LINKS (link, &group->peers[peer].exchanges) {
    exchange_t *exchange = CONTAINER_OF(link, exchange_t, link);
    if (exchange->begun && !exchange->moving) side_of(exchange)->on_goodbye(group, exchange);
  }
}

void exchanges_free(kedge_mpi *group) {
  for (int peer = 0; peer < group->size; peer++)
    FOR_LINKS (link, &group->peers[peer].exchanges) exchange_end(group, CONTAINER_OF(link, exchange_t, link));
}
