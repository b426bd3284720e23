#include "exec/outcomes.h"

#include <stdlib.h>

/* The outcomes need no lock. An operation's outcome is written before its step ends, and only what follows it reads
 * that. */
bool op_must_skip(const kedge_run *run, uint32_t index) {
  kedge_run *shared = (kedge_run *)run;
  if (!atomic_load_explicit(&shared->has_skips, memory_order_acquire)) return false;
  const program_t *program = &run->plan->program;
  const operation_t *op = &program->ops.items[index];
  if (run->starts_skipped || run->slot->outcomes[index] || atomic_load(&shared->backend_failed) ||
      (op->cancellable && run_skips_for_cancel(run)))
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

void run_cut_short(kedge_run *run, uint32_t op) { set_outcome(run, op, OUTCOME_CUT_SHORT); }

kedge_status run_skip_cause(kedge_run *run, uint32_t op, kedge_error *error) {
  if (run->slot->outcomes[op] != OUTCOME_SKIPPED_BY_FAILURE && !run->starts_skipped && !atomic_load(&run->cancelled))
    return error_clear(error);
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

void run_fail_as(kedge_run *run, uint32_t op, const kedge_error *error, error_rank_t rank) {
  set_outcome(run, op, OUTCOME_FAILED);
  mutex_lock(&run->plan->runtime->lock);
  if (outranks(rank, error->node.index, run)) {
    run->error_rank = rank;
    run->error = *error;
  }
  mutex_unlock(&run->plan->runtime->lock);
}

void run_fail(void *run_context, uint32_t op, const kedge_error *cause) {
  kedge_run *run = run_context;
  const program_t *program = &run->plan->program;
  uint32_t node = program->ops.items[op].node;
  kedge_error error;
  error_set(&error, cause->status, "%s: %s", op_label(program, op).text, cause->message);
  error.code = cause->code;
  if (node != NONE) error.node = node_handle(program->declared, node);
  run_fail_as(run, op, &error, rank_of_failure(cause, node));
}

static kedge_outcome public_outcome(uint8_t outcome) {
  if (outcome == OUTCOME_FINE) return KEDGE_NODE_DONE;
  return outcome == OUTCOME_FAILED ? KEDGE_NODE_FAILED : KEDGE_NODE_SKIPPED;
}

/* Returns where the outcomes go, or NULL if memory ran out. kedge_run_outcome then gives KEDGE_NODE_UNKNOWN, and
 * nothing else is affected. */
static uint8_t *make_node_outcomes(kedge_run *root) {
  mutex_lock(&root->plan->runtime->lock);
  if (!root->outcomes_kept) root->node_outcomes = calloc(root->plan->declared->nodes.count + 1, 1);
  root->outcomes_kept = true;
  mutex_unlock(&root->plan->runtime->lock);
  return root->node_outcomes;
}

/* An iteration with any such outcome is its body's last in the run, since it ends each loop around it. So no later one
 * has to take an outcome back. A loop's test has the loop's number, but not its outcome. */
void run_keep_outcomes(kedge_run *run) {
  const program_t *program = &run->plan->program;
  if (!atomic_load(&run->has_skips)) return;
  run->slot->outcomes_set = true;
  uint8_t *kept = make_node_outcomes(run->root);
  for (uint32_t i = 0; i < program->ops.count; i++) {
    const operation_t *op = &program->ops.items[i];
    if (!run->slot->outcomes[i]) continue;
    run->is_incomplete = true;
    if (!kept || op->node == NONE || op_is_loop_test(program, op)) continue;
    uint8_t *outcome = &kept[node_number(program->declared, op->node)];
    if (*outcome != OUTCOME_FAILED) *outcome = run->slot->outcomes[i];
  }
}

/* Returns how many of the lowered operations belong to nodes before this one, since they are in the order of those. */
static uint32_t count_ops_before(const program_t *program, uint32_t node) {
  uint32_t low = 0, high = program->lowered_count;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    if (node_number(program->declared, program->ops.items[middle].node) < node) low = middle + 1;
    else high = middle;
  }
  return low;
}

kedge_outcome run_kept_outcome(const kedge_run *run, uint32_t node) {
  if (!run->outcomes_kept) return KEDGE_NODE_DONE;
  return run->node_outcomes ? public_outcome(run->node_outcomes[node]) : KEDGE_NODE_UNKNOWN;
}

/* A node's outcome is that of its last operation, unless its sizes have failed. The host does not see each launch end,
 * so the outcome of device work is unknown until the run is drained. */
static kedge_outcome outcome_in_root(kedge_run *run, uint32_t node) {
  const program_t *program = &run->plan->program;
  uint32_t first = count_ops_before(program, node), last = count_ops_before(program, node + 1) - 1;
  uint32_t step = program->ops.items[last].step;
  run_state_t state = run_state(run);
  if (step == NONE && (state < RUN_DRAINED || atomic_load(&run->backend_failed))) return KEDGE_NODE_UNKNOWN;
  if (state != RUN_STARTED) return run_kept_outcome(run, node);
  if (atomic_load(&run->slot->steps[step].ended_in) != run->sequence) return KEDGE_NODE_UNKNOWN;
  bool sizes_failed = program->ops.items[first].kind == OP_SIZES && run->slot->outcomes[first] == OUTCOME_FAILED;
  return public_outcome(run->slot->outcomes[sizes_failed ? first : last]);
}

/* If a body never ran, its nodes were skipped only if its loop or branch was stopped before it could choose. */
static kedge_outcome outcome_in_body(const kedge_run *run, uint32_t node, uint32_t body) {
  const declaration_t *declared = run->plan->declared;
  if (run_state(run) < RUN_DRAINED || atomic_load(&((kedge_run *)run)->backend_failed)) return KEDGE_NODE_UNKNOWN;
  if (run->iterations[body]) return run_kept_outcome(run, node);
  while (declared->bodies.items[body].parent != NONE && !run->iterations[declared->bodies.items[body].parent])
    body = declared->bodies.items[body].parent;
  const control_decl_t *control = &declared->controls.items[declared->bodies.items[body].control];
  bool has_run =
      run->iterations[control->bodies[0]] || (control->bodies[1] != NONE && run->iterations[control->bodies[1]]);
  kedge_outcome of_control = run_kept_outcome(run, control->node);
  if (has_run || of_control == KEDGE_NODE_DONE) return KEDGE_NODE_NOT_TAKEN;
  return of_control == KEDGE_NODE_UNKNOWN ? KEDGE_NODE_UNKNOWN : KEDGE_NODE_SKIPPED;
}

static kedge_outcome find_outcome(kedge_run *run, uint32_t node) {
  assert(mutex_is_held(&run->plan->runtime->lock));
  if (run_state(run) == RUN_QUEUED) return KEDGE_NODE_UNKNOWN;
  if (!run->slot) return KEDGE_NODE_SKIPPED; /* It was cancelled before it started. */
  uint32_t body = declared_body_of(run->plan->declared, node);
  return body == NONE ? outcome_in_root(run, node) : outcome_in_body(run, node, body);
}

static bool is_node_of(const kedge_run *run, kedge_node node) {
  return run && !runtime_check(run->plan->runtime, NULL) && node.graph == run->plan->declared->id &&
         node.index < run->plan->declared->nodes.count;
}

kedge_outcome kedge_run_outcome(const kedge_run *run, kedge_node node) {
  if (!is_node_of(run, node)) return KEDGE_NODE_UNKNOWN;
  mutex_lock(&run->plan->runtime->lock);
  kedge_outcome outcome = find_outcome((kedge_run *)run, node.index);
  mutex_unlock(&run->plan->runtime->lock);
  return outcome;
}

size_t kedge_run_iterations(const kedge_run *run, kedge_node node) {
  if (!is_node_of(run, node) || run_state(run) < RUN_DRAINED) return 0;
  const declaration_t *declared = run->plan->declared;
  if (!node_is_control(&declared->nodes.items[node.index])) return 0;
  return run->iterations[declared->controls.items[declared->nodes.items[node.index].control].bodies[0]];
}
