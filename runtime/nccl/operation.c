#include "nccl/operation.h"

#include "nccl/tuning.h"

#include <sched.h>
#include <stdlib.h>

typedef struct {
  kedge_nccl *group;
  const operation_t *operation;
  const kedge_span *views;
  bool is_absent;
  void *stream;
  char **addresses; /* for each operand: its view, or its place in the staging memory */
} issue_t;

static size_t count_receives(const operation_t *operation) {
  size_t receives = 0;
  for (size_t i = 0; i < operation->operand_count; i++) receives += operation->operands[i].is_written;
  return receives;
}

hearing_t operation_hearing(const kedge_nccl *group, const operation_t *operation) {
  if (operation->kind != KIND_EXCHANGE) return (hearing_t){1, operation->kind == KIND_BROADCAST ? 1 : group->ranks};
  return (hearing_t){count_receives(operation) ? (uint32_t)count_receives(operation) : 1, 1};
}

/* Staging ---------------------------------------------------------------------------------------------------------- */

/* NCCL takes only bytes with no gaps. */
static size_t staging_bytes(const issue_t *issue, size_t index) {
  const operand_t *operand = &issue->operation->operands[index];
  const bool has_gaps = operand->rows > 1 && issue->views[index].pitch != operand->row_bytes;
  if (!issue->is_absent && !has_gaps && !operand->overlaps) return 0;
  return (operand_bytes(operand) + STAGING_ALIGNMENT - 1) / STAGING_ALIGNMENT * STAGING_ALIGNMENT;
}

static kedge_status find_addresses(const issue_t *issue, kedge_error *error) {
  size_t total = 0;
  for (size_t i = 0; i < issue->operation->operand_count; i++) total += staging_bytes(issue, i);
  char *staging = NULL;
  if (device_get_staging(&issue->group->device, total, &staging, error)) return error->status;
  for (size_t i = 0, offset = 0; i < issue->operation->operand_count; i++) {
    const size_t bytes = staging_bytes(issue, i);
    issue->addresses[i] = bytes ? staging + offset : issue->views[i].data;
    offset += bytes;
  }
  return KEDGE_OK;
}

/* Copies the staged views that are read into the staging memory, or those that are written out of it. */
static kedge_status copy_staged(const issue_t *issue, bool packs, kedge_error *error) {
  for (size_t i = 0; i < issue->operation->operand_count && !issue->is_absent; i++) {
    const operand_t *operand = &issue->operation->operands[i];
    if (!staging_bytes(issue, i) || !(packs ? operand->is_read : operand->is_written)) continue;
    const rows_t view = {issue->views[i].data, issue->views[i].pitch};
    const rows_t staged = {issue->addresses[i], operand->row_bytes};
    const size_t rows = view.pitch == staged.pitch ? 1 : operand->rows;
    if (device_copy(&issue->group->device, packs ? staged : view, packs ? view : staged, operand_bytes(operand) / rows,
                    rows, issue->stream, error))
      return error->status;
  }
  return KEDGE_OK;
}

/* Calling NCCL ----------------------------------------------------------------------------------------------------- */

#define NCCL(function, ...) \
  check_nccl(function(__VA_ARGS__, issue->group->communicator, issue->stream), #function, error)

static vote_t *own_vote(const issue_t *issue) { return &issue->group->device.votes->present; }

/* Each message has a vote of its own, so the ranks need not group their messages alike. */
static kedge_status call_exchange(const issue_t *issue, vote_t *heard, kedge_error *error) {
  for (size_t i = 0; i < issue->operation->operand_count; i++) {
    const operand_t *operand = &issue->operation->operands[i];
    const size_t bytes = operand_bytes(operand);
    if (operand->is_read) {
      if (bytes && NCCL(ncclSend, issue->addresses[i], bytes, ncclUint8, operand->peer)) return error->status;
      if (NCCL(ncclSend, own_vote(issue), VOTE_WORDS, ncclUint32, operand->peer)) return error->status;
    } else {
      if (bytes && NCCL(ncclRecv, issue->addresses[i], bytes, ncclUint8, operand->peer)) return error->status;
      if (NCCL(ncclRecv, heard, VOTE_WORDS, ncclUint32, operand->peer)) return error->status;
      heard++;
    }
  }
  return KEDGE_OK;
}

static kedge_status move_collectively(const issue_t *issue, kedge_error *error) {
  const operation_t *operation = issue->operation;
  const operand_t *source = operation->operands, *target = source + operation->operand_count - 1;
  const void *from = issue->addresses[0];
  void *to = issue->addresses[operation->operand_count - 1];
  if (!operand_bytes(target)) return KEDGE_OK;
  const size_t elements = operand_bytes(target) / target->element_size;
  switch (operation->kind) {
  case KIND_ALLREDUCE: return NCCL(ncclAllReduce, from, to, elements, operation->type, operation->reduction);
  case KIND_REDUCE_SCATTER: return NCCL(ncclReduceScatter, from, to, elements, operation->type, operation->reduction);
  case KIND_ALLGATHER: return NCCL(ncclAllGather, from, to, operand_bytes(source), ncclUint8);
  default: return NCCL(ncclBroadcast, from, to, operand_bytes(source), ncclUint8, operation->root);
  }
}

/* A broadcast needs the bytes of only its root. */
static kedge_status call_collective(const issue_t *issue, vote_t *heard, kedge_error *error) {
  if (move_collectively(issue, error)) return error->status;
  if (issue->operation->kind == KIND_BROADCAST)
    return NCCL(ncclBroadcast, own_vote(issue), heard, VOTE_WORDS, ncclUint32, issue->operation->root);
  return NCCL(ncclAllReduce, own_vote(issue), heard, VOTE_WORDS, ncclUint32, ncclSum);
}

/* A communicator that does not block has put the group on the stream only once it is no longer in progress. */
static ncclResult_t end_nccl_group(kedge_nccl *group) {
  ncclResult_t result = ncclGroupEnd();
  while (result == ncclInProgress) {
    sched_yield();
    uv_mutex_lock(&group->lock);
    if (group->failure.status || ncclCommGetAsyncError(group->communicator, &result)) result = ncclInternalError;
    uv_mutex_unlock(&group->lock);
  }
  return result;
}

static kedge_status call_nccl(const issue_t *issue, vote_t *heard, kedge_error *error) {
  if (check_nccl(ncclGroupStart(), "ncclGroupStart", error)) return error->status;
  kedge_status status =
      (issue->operation->kind == KIND_EXCHANGE ? call_exchange : call_collective)(issue, heard, error);
  const ncclResult_t ended = end_nccl_group(issue->group);
  return status ? status : check_nccl(ended, "ncclGroupEnd", error);
}

static kedge_status copy_votes(const issue_t *issue, vote_t *to, vote_t *from, size_t count, kedge_error *error) {
  return device_copy(&issue->group->device, (rows_t){to}, (rows_t){from}, count * sizeof *to, 1, issue->stream, error);
}

static kedge_status issue_all(const issue_t *issue, kedge_error *error) {
  const device_t *device = &issue->group->device;
  votes_t *pinned = device->pinned_votes;
  const bool only_sends = issue->operation->kind == KIND_EXCHANGE && !count_receives(issue->operation);
  vote_t *heard = only_sends ? own_vote(issue) : device->votes->heard;
  if (device_check_current(device, error) || find_addresses(issue, error) ||
      copy_votes(issue, own_vote(issue), issue->is_absent ? &pinned->absent : &pinned->present, 1, error) ||
      copy_staged(issue, true, error) || call_nccl(issue, heard, error) || copy_staged(issue, false, error))
    return error->status;
  return copy_votes(issue, pinned->heard, heard, operation_hearing(issue->group, issue->operation).votes, error);
}

kedge_status operation_issue(kedge_nccl *group, const kedge_task *task, bool is_absent, kedge_error *error) {
  const operation_t *operation = task->args[0].data;
  char **addresses = calloc(operation->operand_count, sizeof *addresses);
  const issue_t issue = {group, operation, task->args + 1, is_absent, task->stream, addresses};
  kedge_status status = addresses ? issue_all(&issue, error) : error_no_memory(error);
  free(addresses);
  return status;
}
