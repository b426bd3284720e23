#include "mpi/wire.h"

#include <limits.h>

/* After a failure the group only closes, and the calls for that get a few tries. */
enum { MOST_FAILURES = 100 };

static kedge_error *note_failure(wire *self) {
  self->dead |= ++self->failures >= MOST_FAILURES;
  return self->trouble.status ? NULL : &self->trouble;
}

void wire_run_out(wire *self) { complain_of_memory(note_failure(self)); }

static bool succeeds(wire *self, int code, const char *call) {
  return code == MPI_SUCCESS || !check_call(note_failure(self), code, call);
}

static bool grow(void *array, size_t bytes) {
  void *items;
  memcpy(&items, array, sizeof items);
  if (!(items = realloc(items, bytes))) return false;
  memcpy(array, &items, sizeof items);
  return true;
}

bool wire_reserve(wire *self) {
  if (self->count < self->capacity) return true;
  size_t capacity = 2 * (size_t)self->capacity + 16;
  if (capacity <= INT_MAX && grow(&self->requests, capacity * sizeof(MPI_Request)) &&
      grow(&self->transfers, capacity * sizeof(transfer *)) && grow(&self->indices, capacity * sizeof(int)) &&
      grow(&self->statuses, capacity * sizeof(MPI_Status))) {
    self->capacity = (int)capacity;
    return true;
  }
  wire_run_out(self);
  return false;
}

static bool start(wire *self, bool sends, int peer, wire_tag tag, region bytes, transfer *told) {
  if (self->dead || !wire_reserve(self)) return false;
  bool plain = (bytes.rows == 1 || bytes.pitch == bytes.row_bytes) && region_bytes(bytes) <= INT_MAX;
  MPI_Datatype type = MPI_BYTE;
  if (!plain && !succeeds(self, region_datatype(bytes, &type), "making an MPI datatype")) return false;
  int count = plain ? (int)region_bytes(bytes) : 1;
  MPI_Request *request = &self->requests[self->count];
  bool started = sends
                     ? succeeds(self, MPI_Isend(bytes.data, count, type, peer, tag, self->comm, request), "MPI_Isend")
                     : succeeds(self, MPI_Irecv(bytes.data, count, type, peer, tag, self->comm, request), "MPI_Irecv");
  if (!plain) MPI_Type_free(&type);
  if (started) self->transfers[self->count++] = told;
  return started;
}

bool wire_send(wire *self, int peer, wire_tag tag, region bytes, transfer *told) {
  return start(self, true, peer, tag, bytes, told);
}

bool wire_receive(wire *self, int peer, wire_tag tag, region bytes, transfer *told) {
  return start(self, false, peer, tag, bytes, told);
}

void wire_take_back(wire *self) {
  MPI_Request *latest = &self->requests[--self->count];
  MPI_Cancel(latest);
  MPI_Wait(latest, MPI_STATUS_IGNORE);
}

static int give_up(wire *self) {
  for (int i = 0; i < self->count; i++) {
    MPI_Cancel(&self->requests[i]);
    MPI_Request_free(&self->requests[i]);
    self->requests[i] = MPI_REQUEST_NULL;
    self->indices[i] = i;
  }
  return self->count;
}

static void forget_ended(wire *self) {
  int kept = 0;
  for (int i = 0; i < self->count; i++) {
    if (self->requests[i] == MPI_REQUEST_NULL) continue;
    self->requests[kept] = self->requests[i];
    self->transfers[kept++] = self->transfers[i];
  }
  self->count = kept;
}

bool wire_poll(wire *self, void *context) {
  int ended = 0, code = MPI_SUCCESS;
  bool dead = self->dead;
  if (dead) ended = give_up(self);
  else if (self->count) code = MPI_Testsome(self->count, self->requests, &ended, self->indices, self->statuses);
  if ((code != MPI_ERR_IN_STATUS && !succeeds(self, code, "MPI_Testsome")) || !ended) return false;

  transfer *first = NULL; /* they are listed before any is told, since that may start others */
  for (int i = ended; i--;) {
    const MPI_Status *status = &self->statuses[i];
    transfer *each = self->transfers[self->indices[i]];
    bool failed = dead || (code && !succeeds(self, status->MPI_ERROR, "an MPI request"));
    if (!each) continue;
    int bytes = 0;
    if (!failed) MPI_Get_count(status, MPI_BYTE, &bytes);
    *each = (transfer){each->ended, first, failed ? MPI_PROC_NULL : status->MPI_SOURCE, failed, !bytes};
    first = each;
  }
  forget_ended(self);
  for (transfer *each; (each = first); each->ended(context, each)) first = each->next;
  return true;
}

void wire_free(wire *self) {
  free(self->requests);
  free(self->transfers);
  free(self->indices);
  free(self->statuses);
}
