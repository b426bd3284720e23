/* The sender's side of an exchange. */
#include "mpi/exchange.h"

static void offer(kedge_mpi *group, exchange *self) {
  bool enclosed = region_bytes(self->data) <= MOST_ENCLOSED;
  if (!exchange_tell(group, self, NOTICE_OFFER, enclosed ? self->data : (region){0})) {
    exchange_fail_by_wire(group, self);
    ahead_force(group, self);
    return;
  }
  memcpy(self->label, self->errand->duty.cargo.label, sizeof self->label);
  self->offered = true;
  group->unanswered += self->awaited = !enclosed;
  /* An all-reduce waits for this peer anyway, so a copy would gain nothing. */
  if (enclosed || !self->address.series.of_allreduce) ahead_allow(group, self);
}

void sending_begin(kedge_mpi *group, exchange *self) {
  errand *sender = self->errand;
  if (sender->verdict == NOTICE_OFFER) {
    offer(group, self);
    return;
  }
  exchange_tell(group, self, sender->verdict, region_packed(sender->reason, strlen(sender->reason) + 1));
  ahead_allow(group, self);
}

/* A message whose send has failed is no news. */
static void note_lost(kedge_mpi *group, const exchange *self, const char *why) {
  if (!self->offered || self->address.series.of_allreduce || group->lost++) return;
  complain(&group->first_lost, KEDGE_ERROR_INVALID, "%s, sent to rank %d with tag %d, %s", self->label,
           self->address.peer, self->address.series.tag, why);
}

static void data_sent(void *group, transfer *sent) {
  exchange *self = CONTAINER_OF(sent, exchange, transfer);
  if (sent->failed) exchange_fail_by_wire(group, self);
  exchange_end(group, self);
}

static void send_data(kedge_mpi *group, exchange *self) {
  self->transfer.ended = data_sent;
  if (self->offered && wire_send(&group->wire, self->address.peer, TAG_DATA, self->data, &self->transfer)) {
    group->moving += self->moving = true;
    return;
  }
  wire_send(&group->wire, self->address.peer, TAG_DATA, (region){0}, NULL);
  exchange_fail_by_wire(group, self);
  exchange_end(group, self);
}

void sending_hear(kedge_mpi *group, exchange *self, const notice *answer) {
  if (answer->kind == NOTICE_REFUSE) note_lost(group, self, "did not fit its receive");
  if (answer->kind == NOTICE_ACCEPT && self->awaited) send_data(group, self);
  else exchange_end(group, self);
}

/* Enclosed bytes have gone, and cannot be taken back. */
void sending_abandon(kedge_mpi *group, exchange *self) {
  self->offered = false;
  ahead_force(group, self);
}

void sending_drop(kedge_mpi *group, exchange *self) {
  if (self->errand) errand_fail(self->errand, "rank %d has closed", self->address.peer);
  else note_lost(group, self, "met no receive");
  exchange_end(group, self);
}
