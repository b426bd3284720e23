/* The sender's side of the protocol in protocol.h. exchange_side_t says when each step is called. */
#include "mpi/buffered_send.h"

static void send_offer(kedge_mpi *group, exchange_t *exchange) {
  bool is_eager = region_bytes(exchange->data) <= EAGER_LIMIT;
  if (!exchange_send_control(group, exchange, CONTROL_OFFER, is_eager ? exchange->data : (region_t){0})) {
    exchange_fail_task(group, exchange);
    detach_now(group, exchange);
    return;
  }
  memcpy(exchange->label, exchange->task->node.payload.label, sizeof exchange->label);
  exchange->offer_stands = true;
  if (!is_eager) {
    exchange->awaits_accept = true;
    group->awaiting_count++;
  }
  /* An all-reduce waits for this peer anyway, so a copy would gain nothing. */
  if (is_eager || !exchange->key.series.is_allreduce) detach_when_allowed(group, exchange);
}

static void begin_sending(kedge_mpi *group, exchange_t *exchange) {
  mpi_task_t *task = exchange->task;
  if (task->health == TASK_HEALTHY) {
    send_offer(group, exchange);
    return;
  }
  control_kind_t kind = task->health == TASK_SKIPPED ? CONTROL_SKIPPED : CONTROL_FAILED;
  exchange_send_control(group, exchange, kind, region_packed(task->reason, strlen(task->reason) + 1));
  detach_when_allowed(group, exchange);
}

/* Counts a message that no receive took, for kedge_mpi_close to report. A send that failed, and an all-reduce, are not
 * counted, since their own nodes report the error. */
static void count_lost_message(kedge_mpi *group, const exchange_t *exchange, const char *why) {
  if (!exchange->offer_stands || exchange->key.series.is_allreduce) return;
  group->lost_count++;
  if (group->lost_count == 1)
    error_set(&group->first_lost, KEDGE_ERROR_INVALID, "%s, sent to rank %d with tag %d, %s", exchange->label,
              exchange->key.peer, exchange->key.series.tag, why);
}

static void on_data_sent(kedge_mpi *group, request_t *request) {
  exchange_t *exchange = CONTAINER_OF(request, exchange_t, request);
  if (request->failed) exchange_fail_task(group, exchange);
  exchange_end(group, exchange);
}

/* The peer has posted a receive, so something must be sent. If the bytes cannot be, empty data withdraws the offer. */
static void send_data(kedge_mpi *group, exchange_t *exchange) {
  transport_t *transport = &group->transport;
  request_t *request = &exchange->request;
  int peer = exchange->key.peer;
  request->on_end = on_data_sent;
  bool started = exchange->offer_stands && transport_send(transport, peer, TAG_DATA, exchange->data, request);
  if (!started) {
    exchange_fail_task(group, exchange);
    exchange_release_task(group, exchange);
    started = transport_send(transport, peer, TAG_DATA, (region_t){0}, request);
  }
  if (started) exchange_set_moving(group, exchange);
  else exchange_end(group, exchange);
}

static void on_answer(kedge_mpi *group, exchange_t *exchange, const control_message_t *answer) {
  if (answer->kind == CONTROL_REFUSE) count_lost_message(group, exchange, "did not fit its receive");
  if (answer->kind == CONTROL_ACCEPT && exchange->awaits_accept) send_data(group, exchange);
  else exchange_end(group, exchange);
}

/* This withdraws only a rendezvous offer. Eager bytes have already gone, and the peer will receive them. */
static void abandon_sending(kedge_mpi *group, exchange_t *exchange) {
  exchange->offer_stands = false;
  detach_now(group, exchange);
}

static void on_receivers_goodbye(kedge_mpi *group, exchange_t *exchange) {
  if (exchange->task) mpi_task_fail(exchange->task, "rank %d has closed", exchange->key.peer);
  else count_lost_message(group, exchange, "met no receive");
  exchange_end(group, exchange);
}

const exchange_side_t SENDING_SIDE = {
    .begin = begin_sending, .on_message = on_answer, .abandon = abandon_sending, .on_goodbye = on_receivers_goodbye};
