#include "exec/rehearsal.h"

#include "check/sandbox.h"
#include "check/untouched.h"
#include "exec/task.h"

#include <stdlib.h>

typedef struct {
  kedge_run *run;
  uint32_t op;
  void *stream, *state;
} call_t;

/* No call on a stream follows a rehearsal, so the function cannot abandon this capture. */
static kedge_status call_again(void *context, kedge_error *error) {
  const call_t *call = context;
  return task_enqueue(call->run, call->op, call->stream, call->state, false, error);
}

/* The replicas still have the node's inputs, since only its inspection copies the results back. */
static kedge_status rehearse_in_new_sandboxes(const check_context_t *check, call_t *call, kedge_error *error) {
  const operation_t *op = &check->program->ops.items[call->op];
  const operation_t guard = {.kind = OP_GUARD, .node = op->node, .whole = call->op, .uses = op->uses};
  kedge_status status = sandbox_enter(check, &guard, error);
  if (!status)
    status = check->backend->ops->rehearse(check->backend, op->memory, call->stream, call_again, call, error);
  if (!status) status = find_work_on_other_stream(check, op, error);
  sandbox_discard(check, &guard);
  return status;
}

kedge_status enqueue_and_rehearse(void *run, uint32_t index, void *stream, void *state, bool is_captured,
                                  kedge_error *error) {
  call_t call = {run, index, stream, state};
  const check_context_t check = run_check_context(run, NO_WORKER);
  const operation_t *op = &check.program->ops.items[index];
  kedge_status status = task_enqueue(run, index, stream, state, is_captured, error);
  /* A rehearsal waits for the device, and so would hold up other nodes until a rendezvous has met its peers. */
  const node_decl_t *node = op_node(check.program, op);
  if (status || call.run->slot->outcomes[index] || !node->replayable || node->rendezvous) return status;

  /* The real call's sandboxes are set aside meanwhile. */
  char **moved = check.moved + op->uses.first;
  const size_t bytes = op->uses.count * sizeof *moved;
  char **real_moved = malloc(MAX(bytes, 1));
  if (!real_moved) return error_no_memory(error);
  sandbox_t *real_sandboxes = check.sandboxes[op->node];
  memcpy(real_moved, moved, bytes);
  memset(moved, 0, bytes);
  check.sandboxes[op->node] = NULL;

  status = rehearse_in_new_sandboxes(&check, &call, error);

  check.sandboxes[op->node] = real_sandboxes;
  memcpy(moved, real_moved, bytes);
  free(real_moved);
  return status;
}
