#include "serial.h"
#include "work.h"

#include <string.h>

static const run_recipe_t *run_of(const serial_t *serial) { return &serial->recipe->runs[serial->run]; }
static const run_record_t *recorded(const serial_t *serial) { return &serial->record->runs[serial->run]; }

static kedge_outcome fail(serial_t *serial, int node, kedge_status status) {
  if (serial->blamed == NEVER || node < serial->blamed) {
    serial->blamed = node;
    serial->status = status;
  }
  return KEDGE_NODE_FAILED;
}

/* Values ----------------------------------------------------------------------------------------------------------- */

static cell_t *cell_in(serial_t *serial, use_t use, int element) {
  return &serial->cells[use.buffer][home_in(serial->recipe, run_of(serial), use.buffer)]
                       [cell_of(&serial->in_run, use, element)];
}

static void make_unspecified(serial_t *serial, use_t use) {
  FOR_RANGE (i, size_of(use)) cell_in(serial, use, i)->exact = false;
}

static uint32_t salt_of(const serial_t *serial, const node_recipe_t *node) {
  return node->takes_param ? run_of(serial)->param : node->salt;
}

static cell_t digest_inputs(serial_t *serial, const node_recipe_t *node, uint32_t salt) {
  cell_t digest = {salt, true};
  FOR_RANGE (position, OUTPUT)
    FOR_RANGE (i, size_of(node->uses[position])) {
      const cell_t *input = cell_in(serial, node->uses[position], i);
      digest.latest = blend(digest.latest, input->latest);
      digest.exact &= input->exact;
    }
  return digest;
}

static void write_outputs(serial_t *serial, const node_recipe_t *node, cell_t digest) {
  for (int position = OUTPUT; position < OPERANDS; position++)
    FOR_RANGE (i, size_of(node->uses[position])) {
      use_mode_t mode = node->uses[position].mode;
      cell_t *target = cell_in(serial, node->uses[position], i);
      target->latest = next_value(mode, target->latest, digest.latest, position, i);
      target->exact = digest.exact && (mode == WRITE || target->exact);
    }
}

static void copy_or_fill(serial_t *serial, const node_recipe_t *node) {
  FOR_RANGE (i, size_of(node->uses[OUTPUT])) {
    cell_t source = is_copy(node) ? *cell_in(serial, node->uses[INPUT], i) : (cell_t){salt_of(serial, node), true};
    *cell_in(serial, node->uses[OUTPUT], i) = source;
  }
}

/* Sizes and conditions. These return the node's outcome so far, which is unknown if the node is undecided. --------- */

static kedge_outcome read_element(serial_t *serial, int node, const size_recipe_t *size, uint64_t *value) {
  int shift = size->loop == NEVER ? run_of(serial)->shift : serial->nodes[size->loop].iteration % size->period;
  use_t element = use_in_turn(&serial->in_run, size->element, shift);
  if (leaves_bounds(size->element, shift) || !size_of(element)) return fail(serial, node, KEDGE_ERROR_INVALID);
  *value = cell_in(serial, element, 0)->latest;
  if (cell_in(serial, element, 0)->exact) return KEDGE_NODE_DONE;
  serial->undecided |= BIT(root_stand_in(serial->recipe, node));
  return KEDGE_NODE_UNKNOWN;
}

static kedge_outcome compute_size(serial_t *serial, int node, const size_recipe_t *size, uint64_t *value) {
  if (size->source == FROM_ELEMENT) {
    kedge_outcome outcome = read_element(serial, node, size, value);
    if (outcome != KEDGE_NODE_DONE) return outcome;
    if (*value > size->most) return fail(serial, node, KEDGE_ERROR_INVALID);
  } else {
    *value = size->source == FROM_SHIFT ? run_of(serial)->shift : serial->nodes[size->loop].iteration;
  }
  if (size->divisor) *value = (*value + size->divisor - 1) / size->divisor;
  if (size->modulus) *value %= size->modulus;
  *value += size->plus;
  return KEDGE_NODE_DONE;
}

static kedge_outcome test_condition(serial_t *serial, int node, bool *holds) {
  const condition_recipe_t *condition = &serial->recipe->nodes[node].condition;
  uint64_t value = 0, than = condition->takes_param ? run_of(serial)->param : condition->than;
  kedge_outcome outcome = (condition->is_on_view ? read_element : compute_size)(serial, node, &condition->size, &value);
  const bool results[] = {
      [UNEQUAL] = value != than, [EQUAL] = value == than, [LESS] = (value < than), [GREATER] = (value > than)};
  *holds = results[condition->is];
  return outcome;
}

static bool has_empty_grid(const serial_t *serial, int index) {
  const node_recipe_t *node = &serial->recipe->nodes[index];
  return node->kind == KERNEL && !node->blocks && !serial->nodes[index].shift && !has_one_thread(serial->recipe, node);
}

static kedge_outcome take_late_size(serial_t *serial, int index) {
  const node_recipe_t *declared = &serial->recipe->nodes[index];
  uint64_t value = 0;
  kedge_outcome outcome = compute_size(serial, index, &declared->late, &value);
  if (outcome != KEDGE_NODE_DONE) return outcome;
  serial->nodes[index].shift = (int)value;
  const node_recipe_t node = node_in_turn(&serial->in_run, index, (int)value);
  bool is_bad = node.kind == COPY && !ends_are_alike(&node);
  FOR_RANGE (position, OPERANDS) {
    use_t use = node.uses[position];
    is_bad |= leaves_bounds(use, (int)value) || (use.mode == WRITE && size_of(use) && has_empty_grid(serial, index));
  }
  return is_bad ? fail(serial, index, KEDGE_ERROR_INVALID) : KEDGE_NODE_DONE;
}

/* Nodes ------------------------------------------------------------------------------------------------------------ */

static kedge_outcome run_body(serial_t *, int body);

static kedge_outcome run_branch(serial_t *serial, int index) { /* NOLINT(misc-no-recursion): as deep as bodies nest */
  bool holds;
  kedge_outcome outcome = test_condition(serial, index, &holds);
  if (outcome != KEDGE_NODE_DONE) return outcome;
  serial->nodes[index].iterations += holds;
  serial->nodes[index].has_run_a_body |= holds || serial->recipe->nodes[index].has_else;
  return run_body(serial, body_of(index, !holds));
}

static kedge_outcome run_loop(serial_t *serial, int index) { /* NOLINT(misc-no-recursion): likewise */
  const node_recipe_t *loop = &serial->recipe->nodes[index];
  node_state_t *state = &serial->nodes[index];
  uint64_t count = loop->count;
  kedge_outcome outcome = count ? KEDGE_NODE_DONE : compute_size(serial, index, &loop->run_count, &count);
  for (int i = 0; outcome == KEDGE_NODE_DONE; i++) {
    bool is_forced = loop->at_least_once && !i, at_bound = i >= (int)count && !is_forced, holds = true;
    if (at_bound && !loop->must_converge) break;
    if (loop->condition.size.source && !is_forced) outcome = test_condition(serial, index, &holds);
    if (outcome != KEDGE_NODE_DONE || !holds) break;
    if (at_bound) return fail(serial, index, KEDGE_ERROR_LIMIT);
    if (serial->is_cancelled && state->iterations == recorded(serial)->nodes[index].iterations)
      return KEDGE_NODE_SKIPPED;
    state->iterations++;
    state->has_run_a_body = true;
    state->iteration = i;
    outcome = run_body(serial, body_of(index, false));
  }
  return outcome;
}

/* A reduction writes nothing until its fold. */
static kedge_outcome run_plain_node(serial_t *serial, int index) {
  const run_recipe_t *run = run_of(serial);
  node_state_t *state = &serial->nodes[index];
  const node_recipe_t node = node_in_turn(&serial->in_run, index, state->shift);
  uint64_t self = is_fault_turn(&node, run, state->calls) ? BIT(index) : 0;
  state->calls += counts_calls(&node);
  if (run->skipping & self) return KEDGE_NODE_SKIPPED;
  if (run->failing & self) {
    make_unspecified(serial, node.uses[OUTPUT]);
    make_unspecified(serial, node.uses[OUTPUT + 1]);
    return fail(serial, index, KEDGE_ERROR_CALLBACK);
  }
  if (node.kind != KERNEL && node.kind != CALLBACK) {
    copy_or_fill(serial, &node);
  } else if (!has_empty_grid(serial, index)) {
    state->inputs = digest_inputs(serial, &node, salt_of(serial, &node) + (node.late.source ? state->shift : 0));
    state->digest = blend(state->digest, state->inputs.latest);
    state->has_read_unspecified |= !state->inputs.exact;
    if (!reduces(node.uses[OUTPUT])) write_outputs(serial, &node, state->inputs);
  }
  return KEDGE_NODE_DONE;
}

/* Whether the record shows that a cancel kept a node of the root from beginning. */
static bool is_withheld(const serial_t *serial, int index) {
  if (!serial->is_cancelled || serial->recipe->nodes[index].body != ROOT) return false;
  FOR_RANGE (i, serial->recipe->node_count) {
    const node_record_t *node = &recorded(serial)->nodes[i];
    if (i != index && !is_inside(serial->recipe, i, index)) continue;
    if (node->outcome != KEDGE_NODE_SKIPPED || node->calls || node->iterations) return false;
  }
  return true;
}

static bool must_skip(const serial_t *serial, int index, stage_t stage) {
  uint64_t sources = serial->relations.skip_sources[phase_of(index, stage)];
  FOR_RANGE (i, serial->recipe->node_count)
    if ((sources & BIT(i)) && serial->nodes[i].outcome != KEDGE_NODE_DONE) return true;
  return is_withheld(serial, index);
}

static kedge_outcome run_stage(serial_t *serial, int index, stage_t stage) { /* NOLINT(misc-no-recursion) */
  const node_recipe_t *node = &serial->recipe->nodes[index];
  node_state_t *state = &serial->nodes[index];
  if (stage == SIZES) {
    state->outcome = KEDGE_NODE_DONE;
    state->shift = run_of(serial)->shift;
  }
  if (state->outcome != KEDGE_NODE_DONE || must_skip(serial, index, stage)) {
    state->on_skips += stage == WORK && node->has_on_skip;
    return state->outcome == KEDGE_NODE_DONE ? KEDGE_NODE_SKIPPED : state->outcome;
  }
  if (stage == SIZES && node->late.source) return take_late_size(serial, index);
  if (stage == WORK && is_control(node)) return (node->kind == LOOP ? run_loop : run_branch)(serial, index);
  if (stage == WORK) return run_plain_node(serial, index);
  if (stage == FOLD && reduces(node->uses[OUTPUT]) && !has_empty_grid(serial, index)) {
    const node_recipe_t actual = node_in_turn(&serial->in_run, index, state->shift);
    write_outputs(serial, &actual, state->inputs);
  }
  return KEDGE_NODE_DONE;
}

/* Its outputs become unspecified in the stage that would have written them. */
static void follow_record(serial_t *serial, int index, stage_t stage) {
  const run_record_t *run = recorded(serial);
  serial->nodes[index].outcome = run->nodes[index].outcome;
  if (stage != (reduces(serial->recipe->nodes[index].uses[OUTPUT]) ? FOLD : WORK)) return;
  FOR_RANGE (i, serial->recipe->node_count)
    for (int position = OUTPUT; position < OPERANDS && root_stand_in(serial->recipe, i) == index; position++) {
      use_t bounds = serial->recipe->nodes[i].uses[position];
      bounds.window = NO_WINDOW;
      make_unspecified(serial, use_in_turn(&serial->in_run, bounds, 0));
    }
  if (run->nodes[index].outcome != KEDGE_NODE_FAILED) return;
  bool is_blamed = run->blamed != NEVER && root_stand_in(serial->recipe, run->blamed) == index;
  fail(serial, is_blamed ? run->blamed : index, run->error.status);
}

/* An explicit edge may delay a node behind a later one, so the phases take the order of the relations. */
static kedge_outcome run_body(serial_t *serial, int body) { /* NOLINT(misc-no-recursion): as deep as bodies nest */
  const recipe_t *recipe = serial->recipe;
  kedge_outcome worst = KEDGE_NODE_DONE;
  FOR_RANGE (i, recipe->node_count * STAGES) {
    int index = serial->relations.order[i] / STAGES;
    stage_t stage = serial->relations.order[i] % STAGES;
    if (!recipe->nodes[index].kind || recipe->nodes[index].body != body) continue;
    if (!is_undecided(serial, index)) serial->nodes[index].outcome = run_stage(serial, index, stage);
    if (is_undecided(serial, index) && body != ROOT) return KEDGE_NODE_UNKNOWN;
    if (is_undecided(serial, index)) follow_record(serial, index, stage);
    if (worst != KEDGE_NODE_FAILED && serial->nodes[index].outcome != KEDGE_NODE_DONE)
      worst = serial->nodes[index].outcome;
  }
  return worst;
}

kedge_outcome serial_execute_node(serial_t *serial, int index) {
  memset(serial->nodes, 0, sizeof serial->nodes);
  serial->undecided = 0;
  serial->blamed = NEVER;
  for (stage_t stage = SIZES; stage < STAGES && !serial->undecided; stage++) {
    serial->relations.skip_sources[phase_of(index, stage)] = 0;
    serial->nodes[index].outcome = run_stage(serial, index, stage);
  }
  return serial->undecided ? KEDGE_NODE_UNKNOWN : serial->nodes[index].outcome;
}

void serial_execute(serial_t *serial, int run) {
  const recipe_t *recipe = serial->recipe;
  serial->run = run;
  serial->is_cancelled = recipe->runs[run].cancel != NEVER && recorded(serial)->error.status != KEDGE_OK;
  serial->in_run = recipe_in_run(recipe, recipe->runs[run].shift);
  memset(serial->nodes, 0, sizeof serial->nodes);
  serial->undecided = 0;
  serial->blamed = NEVER;
  serial->status = serial->is_cancelled ? KEDGE_ERROR_CANCELLED : KEDGE_OK;
  FOR_RANGE (buffer, recipe->buffer_count)
    if (recipe->buffers[buffer].kind == SCRATCH) memset(serial->cells[buffer], 0, sizeof serial->cells[buffer]);
  run_body(serial, ROOT);
}
