/* Brings each errand together with its peer's notice, in whichever order they come. */
#include "mpi/exchange.h"

#include <search.h>

typedef struct {
  void (*begin)(kedge_mpi *, exchange *);
  void (*hear)(kedge_mpi *, exchange *, const notice *);
  void (*abandon)(kedge_mpi *, exchange *);
  void (*drop)(kedge_mpi *, exchange *);
} side;

static const side *side_of(const exchange *self) {
  static const side RECEIVING = {receiving_begin, receiving_hear, receiving_abandon, receiving_drop},
                    SENDING = {sending_begin, sending_hear, sending_abandon, sending_drop};
  return self->address.sends ? &SENDING : &RECEIVING;
}

static int compare_addresses(const void *a, const void *b) { return memcmp(a, b, sizeof(address)); }

static exchange *find_or_add(kedge_mpi *group, address wanted) {
  exchange **found = tfind(&wanted, &group->exchange_tree, compare_addresses);
  if (found) return *found;
  exchange *made = calloc(1, sizeof *made);
  if (made) made->address = wanted;
  if (!made || !tsearch(made, &group->exchange_tree, compare_addresses)) {
    free(made);
    wire_run_out(&group->wire);
    return NULL;
  }
  ring_append(&group->exchanges, &made->link);
  return made;
}

void exchange_dismiss(kedge_mpi *group, exchange *self) {
  if (self->errand) errand_end_leg(group, self->errand);
  self->errand = NULL;
}

void exchange_end(kedge_mpi *group, exchange *self) {
  exchange_dismiss(group, self);
  ahead_forget(group, self);
  group->unanswered -= self->awaited;
  group->moving -= self->moving;
  tdelete(self, &group->exchange_tree, compare_addresses);
  ring_remove(&self->link);
  free(self->heard);
  free(self);
}

void exchange_fail_by_wire(const kedge_mpi *group, const exchange *self) {
  if (self->errand) errand_fail(self->errand, "on rank %d, %s", group->rank, group->wire.trouble.message);
}

/* Notices ---------------------------------------------------------------------------------------------------------- */

typedef struct {
  transfer transfer;
  char bytes[];
} letter;

static void free_letter(void *group, transfer *sent) {
  (void)group;
  free(CONTAINER_OF(sent, letter, transfer));
}

/* Where this fails the group closes, and that releases the peer. */
bool exchange_tell(kedge_mpi *group, exchange *self, notice_kind kind, region enclosed) {
  const notice head = {self->address.series, self->address.ticket, kind, (uint32_t)region_bytes(enclosed),
                       self->errand->duty.cargo};
  letter *made = malloc(sizeof *made + notice_size(&head));
  self->told = true;
  if (!made) {
    wire_run_out(&group->wire);
    return false;
  }
  made->transfer.ended = free_letter;
  memcpy(made->bytes, &head, sizeof head);
  region_pack(made->bytes + sizeof head, enclosed);
  if (wire_send(&group->wire, self->address.peer, TAG_NOTICE, region_packed(made->bytes, notice_size(&head)),
                &made->transfer))
    return true;
  free(made);
  return false;
}

void exchanges_hear(kedge_mpi *group, int peer, const notice *heard) {
  exchange *self = find_or_add(group, (address){heard->ticket, heard->series, peer, notice_is_answer(heard)});
  if (!self) return;
  if (self->begun) {
    side_of(self)->hear(group, self, heard);
  } else if ((self->heard = malloc(notice_size(heard)))) {
    memcpy(self->heard, heard, notice_size(heard));
  } else {
    wire_run_out(&group->wire);
    exchange_end(group, self);
  }
}

/* Errands ---------------------------------------------------------------------------------------------------------- */

void exchange_begin(kedge_mpi *group, errand *comer, leg way, region data) {
  exchange *self = find_or_add(group, (address){comer->task->ticket, comer->duty.series, way.peer, way.sends});
  if (!self) {
    errand_fail(comer, "rank %d is out of host memory", group->rank);
    errand_end_leg(group, comer);
    return;
  }
  comer->exchange = self;
  self->errand = comer;
  self->data = data;
  self->begun = true;
  if (!self->heard && group->peers[way.peer].closed) {
    side_of(self)->drop(group, self);
    return;
  }
  side_of(self)->begin(group, self);
  if (self->heard) side_of(self)->hear(group, self, self->heard);
}

void exchange_abandon(kedge_mpi *group, exchange *self) { side_of(self)->abandon(group, self); }

bool exchange_is_moving(const exchange *self) { return self->moving; }

/* What it offered before it closed can still be had. */
void exchanges_drop(kedge_mpi *group, int peer) {
  FOR_RING (link, &group->exchanges) {
    exchange *each = CONTAINER_OF(link, exchange, link);
    if (each->address.peer == peer && each->begun && !each->moving) side_of(each)->drop(group, each);
  }
}

void exchanges_free(kedge_mpi *group) {
  FOR_RING (link, &group->exchanges) exchange_end(group, CONTAINER_OF(link, exchange, link));
}
