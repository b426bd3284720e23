/* The sender's side of an exchange.
 *
 * A send whose receive is late is set aside: its bytes are copied, and its errand goes on. So two ranks may each send
 * a view and then receive into it, whatever its size. */
#include "mpi/exchange.h"

/* A send waits about as long as a few copies would take, so that copying costs little where nothing is stuck. */
enum { GRACE_NS = 1000000, GRACE_NS_FOR_EACH_BYTE = 1 };

static bool has_room(const kedge_mpi *group) { return group->backlog < group->backlog_limit; }

static void set_aside(kedge_mpi *group, exchange *self) {
  size_t bytes = region_bytes(self->data);
  if (!self->enclosed) {
    self->due = UINT64_MAX; /* without memory for the copy, it goes on waiting */
    if (!(self->copy = malloc(bytes))) return;
    region_pack(self->copy, self->data);
    self->data = region_packed(self->copy, bytes);
  }
  group->backlog += self->backlog = sizeof *self + bytes;
  exchange_dismiss(group, self);
}

void exchanges_set_aside(kedge_mpi *group, uint64_t now) {
  if (now < group->next_due) return;
  uint64_t next_due = UINT64_MAX;
  FOR_RING (link, &group->errands) {
    if (!has_room(group)) return;
    exchange *each = CONTAINER_OF(link, errand, link)->exchange;
    if (!each->offered || each->moving) continue;
    if (each->due <= now) set_aside(group, each);
    else if (each->due < next_due) next_due = each->due;
  }
  group->next_due = next_due;
}

static void offer(kedge_mpi *group, exchange *self) {
  size_t bytes = region_bytes(self->data);
  self->enclosed = bytes <= MOST_ENCLOSED;
  if (!exchange_tell(group, self, NOTICE_OFFER, self->enclosed ? self->data : (region){0})) {
    exchange_fail_by_wire(group, self);
    exchange_dismiss(group, self);
    return;
  }
  memcpy(self->label, self->errand->duty.cargo.label, sizeof self->label);
  self->offered = true;
  group->unanswered += self->awaited = !self->enclosed;
  self->due = self->enclosed ? 0 : uv_hrtime() + GRACE_NS + bytes * GRACE_NS_FOR_EACH_BYTE;
  if (self->enclosed && has_room(group)) set_aside(group, self);
  else if (self->due < group->next_due) group->next_due = self->due;
}

void sending_begin(kedge_mpi *group, exchange *self) {
  errand *sender = self->errand;
  if (sender->verdict == NOTICE_OFFER) {
    offer(group, self);
    return;
  }
  exchange_tell(group, self, sender->verdict, region_packed(sender->reason, strlen(sender->reason) + 1));
  exchange_dismiss(group, self);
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
  exchange_dismiss(group, self);
}

void sending_drop(kedge_mpi *group, exchange *self) {
  if (self->errand) errand_fail(self->errand, "rank %d has closed", self->address.peer);
  else note_lost(group, self, "met no receive");
  exchange_end(group, self);
}
