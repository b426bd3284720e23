#include "exec/outcomes.h"

#include <stdlib.h>

/* The outcomes need no lock. An operation's outcome is written before its step ends, and only what follows it reads
 * that. */
bool op_must_skip(const kedge_run *run, uint32_t index) {
  kedge_run *shared = (kedge_run *)run;
  if (!atomic_load_explicit(&shared->has_skips, memory_order_acquire)) return false;
  const program_t *program = &run->plan->program;
  const operation_t *op = &program->ops.items[index];
  if (run->slot->outcomes[index] || atomic_load(&shared->backend_failed) ||
      (op->cancellable && atomic_load(&shared->cancelled)))
    return true;
  FOR_RANGE (i, op->edges)
    if (program->edges.items[i].propagates_skip && run->slot->outcomes[program->edges.items[i].from]) return true;
  return false;
}

static void set_outcome(kedge_run *run, uint32_t op, uint8_t outcome) {
  run->slot->outcomes[op] = outcome;
  atomic_store(&run->has_skips, true);
}

static bool follows_failure(const kedge_run *run, uint32_t op) {
  const program_t *program = &run->plan->program;
  FOR_RANGE (i, program->ops.items[op].edges) {
    const edge_t *edge = &program->edges.items[i];
    if (!edge->propagates_skip) continue;
    uint8_t outcome = run->slot->outcomes[edge->from];
    if (outcome == OUTCOME_FAILED || outcome == OUTCOME_SKIPPED_BY_FAILURE) return true;
  }
  return false;
}

void run_skip(kedge_run *run, uint32_t op) {
  if (!run->slot->outcomes[op])
    set_outcome(run, op, follows_failure(run, op) ? OUTCOME_SKIPPED_BY_FAILURE : OUTCOME_SKIPPED);
}

kedge_status run_skip_cause(kedge_run *run, uint32_t op, kedge_error *error) {
  if (run->slot->outcomes[op] != OUTCOME_SKIPPED_BY_FAILURE && !atomic_load(&run->cancelled)) return error_clear(error);
  mutex_lock(&run->plan->runtime->lock);
  kedge_status status = error_copy(error, &run->error);
  mutex_unlock(&run->plan->runtime->lock);
  return status;
}

bool run_admit(void *run, uint32_t op) {
  if (!op_must_skip(run, op)) return true;
  run_skip(run, op);
  return false;
}

/* An operation of no node is a transfer that the planner inserted, so its failure is the backend's. */
static error_rank_t rank_of_failure(const kedge_error *cause, uint32_t node) {
  if (cause->status == KEDGE_ERROR_DEVICE_LOST) return RANK_DEVICE_LOST;
  return node == NONE ? RANK_BACKEND : RANK_NODE;
}

error_rank_t rank_of_stop(const kedge_error *reason) {
  return reason->status == KEDGE_ERROR_CANCELLED ? RANK_CANCEL : rank_of_failure(reason, NONE);
}

/* Within one rank the first error stays, except that the earliest-added node outranks a later one. */
static bool outranks(error_rank_t rank, uint32_t node, const kedge_run *run) {
  if (rank == RANK_NODE && run->error_rank == RANK_NODE) return node < run->error.node.index;
  return rank > run->error_rank;
}

void run_fail(void *run_context, uint32_t op, const kedge_error *cause) {
  kedge_run *run = run_context;
  const program_t *program = &run->plan->program;
  uint32_t node = program->ops.items[op].node;
  set_outcome(run, op, OUTCOME_FAILED);
  mutex_lock(&run->plan->runtime->lock);
  error_rank_t rank = rank_of_failure(cause, node);
  if (outranks(rank, node, run)) {
    run->error_rank = rank;
    error_set(&run->error, cause->status, "%s: %s", op_label(program, op).text, cause->message);
    run->error.code = cause->code;
    if (node != NONE) run->error.node = node_handle(program->declared, node);
  }
  mutex_unlock(&run->plan->runtime->lock);
}

static kedge_outcome public_outcome(uint8_t outcome) {
  if (outcome == OUTCOME_FINE) return KEDGE_NODE_DONE;
  return outcome == OUTCOME_FAILED ? KEDGE_NODE_FAILED : KEDGE_NODE_SKIPPED;
}

/* If memory runs out, kedge_run_outcome gives KEDGE_NODE_UNKNOWN, and nothing else is affected. */
void run_keep_outcomes(kedge_run *run) {
  const program_t *program = &run->plan->program;
  if (!atomic_load(&run->has_skips)) return;
  run->outcomes_kept = true;
  run->slot->outcomes_set = true;
  run->node_outcomes = calloc(program->declared->nodes.count + 1, 1);
  for (uint32_t i = 0; run->node_outcomes && i < program->ops.count; i++) {
    uint32_t node = program->ops.items[i].node;
    if (node != NONE && run->slot->outcomes[i] && run->node_outcomes[node] != OUTCOME_FAILED)
      run->node_outcomes[node] = run->slot->outcomes[i];
  }
}

/* A node's outcome is that of its last operation. The lowered operations are in the order of their nodes. */
static uint32_t last_op_of(const program_t *program, uint32_t node) {
  uint32_t low = 0, high = program->lowered_count;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    if (program->ops.items[middle].node <= node) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/* The host does not see each launch end, so the outcome of device work is unknown until the run is drained. */
static kedge_outcome find_outcome(kedge_run *run, uint32_t node) {
  assert(mutex_is_held(&run->plan->runtime->lock));
  const program_t *program = &run->plan->program;
  uint32_t index = last_op_of(program, node), step = program->ops.items[index].step;
  run_state_t state = run_state(run);
  if (state == RUN_QUEUED) return KEDGE_NODE_UNKNOWN;
  if (!run->slot) return KEDGE_NODE_SKIPPED; /* It was cancelled before it started. */
  if (step == NONE && (state < RUN_DRAINED || atomic_load(&run->backend_failed))) return KEDGE_NODE_UNKNOWN;
  if (state == RUN_STARTED)
    return atomic_load(&run->slot->steps[step].ended_in) == run->sequence ? public_outcome(run->slot->outcomes[index])
                                                                          : KEDGE_NODE_UNKNOWN;
  if (!run->outcomes_kept) return KEDGE_NODE_DONE;
  return run->node_outcomes ? public_outcome(run->node_outcomes[node]) : KEDGE_NODE_UNKNOWN;
}

kedge_outcome kedge_run_outcome(const kedge_run *run, kedge_node node) {
  if (!run || runtime_check(run->plan->runtime, NULL) || node.graph != run->plan->program.declared->id ||
      node.index >= run->plan->program.declared->nodes.count)
    return KEDGE_NODE_UNKNOWN;
  mutex_lock(&run->plan->runtime->lock);
  kedge_outcome outcome = find_outcome((kedge_run *)run, node.index);
  mutex_unlock(&run->plan->runtime->lock);
  return outcome;
}
