/* The receiver's side of an exchange. */
#include "mpi/exchange.h"

static const char *type_name(uint32_t type) {
  static const char NAMES[][4] = {"", "U8", "I8", "U16", "I16", "U32", "I32", "U64", "I64", "F32", "F64"};
  return type <= KEDGE_F64 ? NAMES[type] : "";
}

static const char *reduction_name(uint32_t reduction) {
  return reduction == KEDGE_REDUCE_SUM ? "sum" : reduction == KEDGE_REDUCE_MIN ? "minimum" : "maximum";
}

/* Fails the errand unless the offer fits. Elements with no type fit any. */
static void check_offer(const kedge_mpi *group, const exchange *self, const cargo *theirs) {
  const cargo *ours = &self->errand->duty.cargo;
  int peer = self->address.peer;
  if (theirs->bytes != ours->bytes)
    errand_fail(self->errand, "the sizes differ: rank %d gives %zu bytes of %s, and rank %d takes %zu of %s", peer,
                (size_t)theirs->bytes, theirs->label, group->rank, (size_t)ours->bytes, ours->label);
  if (theirs->type && ours->type && theirs->type != ours->type)
    errand_fail(self->errand, "the types differ: rank %d gives KEDGE_%s in %s, and rank %d takes KEDGE_%s in %s", peer,
                type_name(theirs->type), theirs->label, group->rank, type_name(ours->type), ours->label);
  if (ours->bytes && theirs->reduction != ours->reduction)
    errand_fail(self->errand, "the reductions differ: rank %d wants the %s of %s, and rank %d the %s of %s", peer,
                reduction_name(theirs->reduction), theirs->label, group->rank, reduction_name(ours->reduction),
                ours->label);
}

static void answer(kedge_mpi *group, exchange *self, notice_kind kind) {
  if (!self->told) exchange_tell(group, self, kind, (region){0});
}

void receiving_abandon(kedge_mpi *group, exchange *self) {
  answer(group, self, NOTICE_DECLINE);
  ahead_force(group, self);
}

void receiving_begin(kedge_mpi *group, exchange *self) {
  if (self->errand->verdict == NOTICE_OFFER) return;
  answer(group, self, NOTICE_DECLINE);
  ahead_allow(group, self);
}

static void data_came(void *group, transfer *came) {
  exchange *self = CONTAINER_OF(came, exchange, transfer);
  if (came->failed) exchange_fail_by_wire(group, self);
  if (came->empty)
    errand_fail(self->errand, "rank %d took its message back: it was cancelled, or has closed", self->address.peer);
  exchange_end(group, self);
}

/* Returns whether the data will come. A receive that none is sent for would take the next message's. */
static bool receive_data(kedge_mpi *group, exchange *self) {
  self->transfer.ended = data_came;
  bool posted = wire_receive(&group->wire, self->address.peer, TAG_DATA, self->data, &self->transfer);
  group->moving += self->moving = posted && exchange_tell(group, self, NOTICE_ACCEPT, (region){0});
  if (self->moving) return true;
  if (posted) wire_take_back(&group->wire);
  exchange_fail_by_wire(group, self);
  return false;
}

static bool take_offer(kedge_mpi *group, exchange *self, const notice *offer) {
  check_offer(group, self, &offer->cargo);
  bool fits = self->errand->verdict == NOTICE_OFFER;
  if (fits && offer->cargo.bytes > MOST_ENCLOSED) return receive_data(group, self);
  if (fits) region_unpack(self->data, notice_enclosed(offer));
  answer(group, self, fits ? NOTICE_ACCEPT : NOTICE_REFUSE);
  return false;
}

void receiving_hear(kedge_mpi *group, exchange *self, const notice *heard) {
  if (!self->told && heard->kind != NOTICE_OFFER) {
    errand_fail(self->errand, "%s", notice_enclosed(heard));
    self->errand->verdict = heard->kind;
    answer(group, self, NOTICE_DECLINE);
  }
  if (self->told || !take_offer(group, self, heard)) exchange_end(group, self);
}

void receiving_drop(kedge_mpi *group, exchange *self) {
  if (self->errand)
    errand_fail(self->errand, "rank %d has closed without sending it: compare their nodes with tag %d",
                self->address.peer, self->address.series.tag);
  exchange_end(group, self);
}
