/* Takes errands through their legs.
 *
 * An all-reduce is no MPI collective: those must start in one order on every rank, and cannot fail or be cancelled.
 * It sums up a binomial tree and hands the result down, so every rank gets the same bits, whatever the timing. */
#include "mpi/group.h"

#include <stdarg.h>

void errands_plant_tree(kedge_mpi *group) {
  leg *next = group->tree;
  int children = 0;
  for (int64_t bit = 1; !(group->rank & bit) && group->rank + bit < group->size; bit *= 2, children++)
    *next++ = (leg){group->rank + (int)bit, .folds = true};
  if (group->rank) {
    int parent = group->rank & (group->rank - 1);
    *next++ = (leg){parent, .sends = true};
    *next++ = (leg){parent};
  }
  while (children--) *next++ = (leg){group->tree[children].peer, .sends = true};
  group->tree_size = (int)(next - group->tree);
}

void errand_fail(errand *self, const char *format, ...) {
  if (self->verdict != NOTICE_OFFER) return;
  self->verdict = NOTICE_FAILED;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(self->reason, sizeof self->reason, format, arguments);
  va_end(arguments);
}

/* The view is written only at the end, so one that is skipped keeps its contents. */
static void begin_sum(const kedge_mpi *group, errand *self) {
  size_t bytes = self->duty.cargo.bytes;
  if (self->verdict != NOTICE_OFFER || !bytes) return;
  self->sum = malloc(group->tree[0].folds ? 2 * bytes : bytes);
  if (!self->sum) {
    errand_fail(self, "rank %d is out of host memory", group->rank);
    return;
  }
  self->part = self->sum + bytes;
  region_pack(self->sum, self->view);
}

static int result_of(const errand *self) {
  if (self->verdict == NOTICE_OFFER) return 0;
  if (self->skipped || self->verdict == NOTICE_SKIPPED || kedge_task_cancelled(self->task)) return KEDGE_SKIP;
  return kedge_task_fail(self->task, self->reason);
}

static void finish(errand *self) {
  if (self->sum && self->verdict == NOTICE_OFFER) region_unpack(self->view, self->sum);
  kedge_task_finish(self->task, result_of(self));
  free(self->sum);
  free(self);
}

/* If so, it now has a verdict. */
static bool must_leave(const kedge_mpi *group, errand *self) {
  if (kedge_task_cancelled(self->task)) errand_fail(self, "rank %d gave nothing: its run was cancelled", group->rank);
  else if (group->wire.trouble.status) errand_fail(self, "on rank %d, %s", group->rank, group->wire.trouble.message);
  else if (group->leaving) errand_fail(self, "rank %d has closed its kedge_mpi", group->rank);
  else return false;
  return true;
}

void errands_abandon(kedge_mpi *group) {
  FOR_RING (link, &group->errands) {
    errand *each = CONTAINER_OF(link, errand, link);
    if (!exchange_is_moving(each->exchange) && must_leave(group, each)) exchange_abandon(group, each->exchange);
  }
}

static void advance(kedge_mpi *group, errand *self) {
  bool reduces = self->duty.role == ROLE_ALLREDUCE;
  if (reduces && !self->legs_done) begin_sum(group, self);
  if (self->legs_done == (reduces ? group->tree_size : 1)) {
    finish(self);
    return;
  }
  bool leaves = must_leave(group, self);
  ring_append(&group->errands, &self->link);
  leg next = reduces ? group->tree[self->legs_done] : (leg){self->duty.peer, .sends = self->duty.role == ROLE_SEND};
  region summed = region_packed(next.folds ? self->part : self->sum, self->duty.cargo.bytes);
  exchange_begin(group, self, next, reduces ? summed : self->view);
  if (leaves && self->exchange) exchange_abandon(group, self->exchange);
}

void errand_end_leg(kedge_mpi *group, errand *self) {
  const cargo *held = &self->duty.cargo;
  if (self->sum && self->verdict == NOTICE_OFFER && group->tree[self->legs_done].folds)
    fold(self->sum, self->part, held->bytes, held->type, held->reduction);
  self->legs_done++;
  self->exchange = NULL;
  ring_remove(&self->link);
  ring_append(&group->ready, &self->link);
}

bool errands_advance(kedge_mpi *group) {
  bool any = !ring_is_empty(&group->ready);
  while (!ring_is_empty(&group->ready)) advance(group, CONTAINER_OF(ring_pop(&group->ready), errand, link));
  return any;
}
