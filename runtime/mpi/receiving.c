/* The receiver's side of the protocol in protocol.h. exchange_side_t says when each step is called. */
#include "base/element.h"
#include "mpi/buffered_send.h"

static const char *reduction_name(uint32_t reduction) {
  if (reduction == KEDGE_REDUCE_SUM) return "sum";
  return reduction == KEDGE_REDUCE_MIN ? "minimum" : "maximum";
}

/* Fails the task unless the offer fits its view. Elements that have no type fit any type. */
static void check_offer(const kedge_mpi *group, const exchange_t *exchange, const payload_info_t *offered) {
  mpi_task_t *task = exchange->task;
  const payload_info_t *wanted = &task->node.payload;
  const element_type_t *offered_type = element_type(offered->type);
  const element_type_t *wanted_type = element_type(wanted->type);
  int peer = exchange->key.peer;
  if (offered->bytes != wanted->bytes)
    mpi_task_fail(task, "the sizes differ: rank %d gives %zu bytes of %s, and rank %d takes %zu of %s", peer,
                  (size_t)offered->bytes, offered->label, group->rank, (size_t)wanted->bytes, wanted->label);
  else if (offered_type && wanted_type && offered_type != wanted_type)
    mpi_task_fail(task, "the types differ: rank %d gives %s in %s, and rank %d takes %s in %s", peer,
                  offered_type->name, offered->label, group->rank, wanted_type->name, wanted->label);
  else if (wanted->bytes && offered->reduction != wanted->reduction)
    mpi_task_fail(task, "the reductions differ: rank %d wants the %s of %s, and rank %d the %s of %s", peer,
                  reduction_name(offered->reduction), offered->label, group->rank, reduction_name(wanted->reduction),
                  wanted->label);
}

static bool send_answer(kedge_mpi *group, exchange_t *exchange, control_kind_t kind) {
  return exchange_send_control(group, exchange, kind, (region_t){0});
}

/* A healthy task has nothing to do until the offer comes. */
static void begin_receiving(kedge_mpi *group, exchange_t *exchange) {
  if (exchange->task->health == TASK_HEALTHY) return;
  send_answer(group, exchange, CONTROL_DECLINE);
  detach_when_allowed(group, exchange);
}

static void on_data_received(kedge_mpi *group, request_t *request) {
  exchange_t *exchange = CONTAINER_OF(request, exchange_t, request);
  if (request->failed) exchange_fail_task(group, exchange);
  else if (request->came_empty)
    mpi_task_fail(exchange->task, "rank %d took its message back: it was cancelled, or has closed", exchange->key.peer);
  exchange_end(group, exchange);
}

/* Posts the receive for a rendezvous offer, and accepts the offer. Returns whether the data will come. */
static bool ask_for_data(kedge_mpi *group, exchange_t *exchange) {
  exchange->request.on_end = on_data_received;
  if (!transport_receive_data(&group->transport, exchange->key.peer, exchange->data, &exchange->request)) return false;
  if (send_answer(group, exchange, CONTROL_ACCEPT)) return true;
  transport_cancel_receive(&exchange->request); /* or it would take the data of the next message */
  return false;
}

static void on_offer(kedge_mpi *group, exchange_t *exchange, const control_message_t *offer) {
  check_offer(group, exchange, &offer->payload);
  if (exchange->task->health != TASK_HEALTHY) {
    send_answer(group, exchange, CONTROL_REFUSE);
  } else if (offer->payload.bytes <= EAGER_LIMIT) {
    region_unpack(exchange->data, control_body(offer));
    send_answer(group, exchange, CONTROL_ACCEPT);
  } else if (ask_for_data(group, exchange)) {
    exchange_set_moving(group, exchange);
  } else {
    exchange_fail_task(group, exchange);
  }
}

/* The receive is skipped or fails, as its send was. */
static void on_no_offer(kedge_mpi *group, exchange_t *exchange, const control_message_t *message) {
  if (message->kind == CONTROL_SKIPPED) exchange->task->health = TASK_SKIPPED;
  else mpi_task_fail(exchange->task, "%s", control_body(message));
  send_answer(group, exchange, CONTROL_DECLINE);
}

static void on_senders_message(kedge_mpi *group, exchange_t *exchange, const control_message_t *message) {
  bool has_declined = exchange->control_sent;
  if (!has_declined) {
    if (message->kind == CONTROL_OFFER) on_offer(group, exchange, message);
    else on_no_offer(group, exchange, message);
  }
  if (!exchange->moving) exchange_end(group, exchange);
}

static void abandon_receiving(kedge_mpi *group, exchange_t *exchange) {
  if (!exchange->control_sent) send_answer(group, exchange, CONTROL_DECLINE);
  detach_now(group, exchange);
}

static void on_senders_goodbye(kedge_mpi *group, exchange_t *exchange) {
  if (exchange->task)
    mpi_task_fail(exchange->task, "rank %d has closed without sending it: compare their nodes with tag %d",
                  exchange->key.peer, exchange->key.series.tag);
  exchange_end(group, exchange);
}

const exchange_side_t RECEIVING_SIDE = {.begin = begin_receiving,
                                        .on_message = on_senders_message,
                                        .abandon = abandon_receiving,
                                        .on_goodbye = on_senders_goodbye};
