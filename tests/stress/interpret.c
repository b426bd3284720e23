/* Compares what the library did with the serial execution. */
#include "serial.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const recipe_t *recipe;
  const record_t *record;
  serial_t serial;
  verdict_t verdict;
} interpreter_t;

void require(verdict_t *verdict, bool right, const char *format, ...) {
  if (right || *verdict->mismatch) return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(verdict->mismatch, sizeof verdict->mismatch, format, arguments);
  va_end(arguments);
}

/* Outcomes --------------------------------------------------------------------------------------------------------- */

/* A node that never had a turn counts as skipped only if its control was stopped before it could choose. */
static kedge_outcome final_outcome(const serial_t *serial, int index) {
  if (serial->nodes[index].outcome) return serial->nodes[index].outcome;
  while (!serial->nodes[index].outcome) index = control_of(serial->recipe->nodes[index].body);
  const node_state_t *control = &serial->nodes[index];
  return control->has_run_a_body || control->outcome == KEDGE_NODE_DONE ? KEDGE_NODE_NOT_TAKEN : KEDGE_NODE_SKIPPED;
}

static void check_node(interpreter_t *interpreter, int run, int index) {
  static const char *const OUTCOMES[] = {"unknown", "done", "failed", "skipped", "not taken"};
  const node_record_t *found = &interpreter->record->runs[run].nodes[index];
  const node_state_t *expected = &interpreter->serial.nodes[index];
  require(&interpreter->verdict, found->outcome != KEDGE_NODE_UNKNOWN, "run %d: n%d has no outcome", run, index);
  require(&interpreter->verdict, !found->cancelled_in_call || found->cancelled_in_call == found->calls,
          "run %d: n%d was called again after it had cancelled the run", run, index);
  if (is_undecided(&interpreter->serial, index)) return;
  kedge_outcome outcome = final_outcome(&interpreter->serial, index);
  require(&interpreter->verdict, found->outcome == outcome, "run %d: n%d is %s, not %s", run, index,
          OUTCOMES[found->outcome], OUTCOMES[outcome]);
  require(&interpreter->verdict, found->iterations == expected->iterations, "run %d: n%d had %d iterations, not %d",
          run, index, found->iterations, expected->iterations);
  require(&interpreter->verdict, found->calls == expected->calls && found->on_skips == expected->on_skips,
          "run %d: n%d had %d calls and %d of on_skip, not %d and %d", run, index, found->calls, found->on_skips,
          expected->calls, expected->on_skips);
  if (interpreter->recipe->nodes[index].kind == CALLBACK && !expected->has_read_unspecified)
    require(&interpreter->verdict, found->digest == expected->digest, "run %d: n%d read wrong data", run, index);
}

/* The first name in a message is that of the blamed node, and any buffer that follows is one of that node's. */
static void check_message(interpreter_t *interpreter, int index) {
  const run_record_t *run = &interpreter->record->runs[index];
  const char *node = strchr(run->error.message, '"'), *buffer = strstr(run->error.message, "\"b");
  bool names_node = node && node[1] == 'n' && strtol(node + 2, NULL, 10) == run->blamed;
  bool is_of_node =
      !buffer || names_buffer(&interpreter->recipe->nodes[run->blamed], (int)strtol(buffer + 2, NULL, 10));
  require(&interpreter->verdict, names_node && is_of_node, "run %d blames n%d with the message: %s", index, run->blamed,
          run->error.message);
}

static void check_status(interpreter_t *interpreter, int index) {
  const run_record_t *run = &interpreter->record->runs[index];
  const serial_t *serial = &interpreter->serial;
  require(&interpreter->verdict,
          run->error.status == serial->status && (serial->blamed == NEVER || run->blamed == serial->blamed),
          "run %d ended with status %d at node %d, not %d at node %d: %s", index, run->error.status, run->blamed,
          serial->status, serial->blamed, run->error.message);
  if (run->blamed != NEVER) check_message(interpreter, index);
  require(&interpreter->verdict, run->on_dones == 1 && run->status_on_done == (int)run->error.status,
          "run %d: on_done was called %d times, with status %d", index, run->on_dones, run->status_on_done);
}

/* Edges and tokens leave no trace in the data, but callbacks can see their order. Within a body that shows only if the
 * last calls of both were in one iteration. */
static void check_order(interpreter_t *interpreter, int run, int first, int second) {
  const recipe_t *recipe = interpreter->recipe;
  const node_record_t *now = interpreter->record->runs[run].nodes;
  if (recipe->nodes[first].kind != CALLBACK || recipe->nodes[second].kind != CALLBACK || !now[second].calls) return;
  int body = common_body(recipe, first, second);
  int before = stand_in(recipe, first, body), after = stand_in(recipe, second, body);
  bool is_comparable = body == ROOT || (before == first && after == second && now[first].calls == now[second].calls);
  if (now[first].calls && is_comparable &&
      (interpreter->serial.relations.earlier[phase_of(after, WORK)] & only_phase(phase_of(before, WORK))))
    require(&interpreter->verdict, now[first].ended < (body == ROOT ? now[second].first_began : now[second].began),
            "run %d: n%d began before n%d ended", run, second, first);
  if (!conflict(recipe->nodes[first].uses[TOKEN_USE], recipe->nodes[second].uses[TOKEN_USE])) return;
  FOR_RANGE (earlier, run) {
    const node_record_t *then = &interpreter->record->runs[earlier].nodes[first];
    require(&interpreter->verdict, !then->calls || then->ended < now[second].first_began,
            "run %d: n%d began before n%d of run %d ended", run, second, first, earlier);
  }
}

/* Runs ------------------------------------------------------------------------------------------------------------- */

static void check_run(interpreter_t *interpreter, int run) {
  const recipe_t *recipe = interpreter->recipe;
  serial_execute(&interpreter->serial, run);
  interpreter->verdict.undecided += __builtin_popcountll(interpreter->serial.undecided);
  check_status(interpreter, run);
  FOR_RANGE (i, recipe->node_count) {
    if (!recipe->nodes[i].kind) continue;
    check_node(interpreter, run, i);
    FOR_RANGE (other, recipe->node_count) check_order(interpreter, run, other, i);
  }
}

static void check_home(interpreter_t *interpreter, int buffer, int home) {
  int stride = stride_of(&interpreter->recipe->buffers[buffer]);
  FOR_RANGE (i, cells_of(&interpreter->recipe->buffers[buffer])) {
    const cell_t *expected = &interpreter->serial.cells[buffer][home][i];
    uint32_t found = interpreter->record->homes[buffer][home][i];
    require(&interpreter->verdict, !expected->exact || found == expected->latest,
            "b%d[%d][%d] in home %d holds %#x, not %#x", buffer, i / stride, i % stride, home, found, expected->latest);
    if (expected->exact) interpreter->verdict.exact++;
    else interpreter->verdict.approximate++;
  }
}

/* Scratch on the host cannot be evicted, so the host's limit may refuse any graph. A device's limit may refuse only a
 * node whose own views do not fit. None of those takes more than its whole buffer, and the padding that aligns it. */
static bool may_not_fit(const recipe_t *recipe, const kedge_error *error) {
  if (strstr(error->message, "host_memory_limit")) return recipe->host_memory_limit;
  enum { ALIGNMENT = ALIGNED_CELLS * sizeof(uint32_t) };
  const char *name = strstr(error->message, "\"n"), *needs = strstr(error->message, " needs ");
  if (!name || !needs || strstr(error->message, "still in use")) return false;
  const node_recipe_t *node = &recipe->nodes[strtol(name + 2, NULL, 10)];
  size_t most = node->workspace_cells * sizeof(uint32_t) + ALIGNMENT;
  FOR_RANGE (position, OPERANDS) {
    use_t use = node->uses[position];
    size_t space = cells_of(&recipe->buffers[use.buffer]) * sizeof(uint32_t) + (size_t)2 * ALIGNMENT;
    if (recipe->has_sizes) space += recipe->buffers[use.buffer].rows * ALIGNMENT;
    if (size_of(use)) most += space;
  }
  size_t needed = strtoul(needs + strlen(" needs "), NULL, 10);
  return recipe->memory_limit && needed > (size_t)recipe->memory_limit && needed <= most * recipe->max_in_flight;
}

static void check_planning(interpreter_t *interpreter) {
  const kedge_error *error = &interpreter->record->planning;
  const relations_t *known = &interpreter->serial.relations;
  size_t limit = interpreter->recipe->memory_limit;
  bool sound = !known->cyclic && !known->reads_unwritten;
  require(&interpreter->verdict, error->status || sound, "a plan was made despite %s",
          known->cyclic ? "a cycle" : "unwritten scratch");
  require(&interpreter->verdict,
          !error->status || (error->status == KEDGE_ERROR_CYCLE && known->cyclic) ||
              (error->status == KEDGE_ERROR_INVALID && known->reads_unwritten) ||
              (error->status == KEDGE_ERROR_NO_MEMORY && !known->has_cycle_in_root && !known->reads_unwritten &&
               may_not_fit(interpreter->recipe, error)),
          "planning gave status %d: %s", error->status, error->message);
  require(&interpreter->verdict, !limit || interpreter->record->info.device_memory <= limit,
          "the plan takes %zu bytes, past its limit", interpreter->record->info.device_memory);
}

verdict_t interpret(const recipe_t *recipe, const record_t *record) {
  interpreter_t interpreter = {recipe, record, {recipe, record, relations_of(recipe)}};
  check_planning(&interpreter);
  if (record->planning.status || *interpreter.verdict.mismatch) return interpreter.verdict;
  FOR_RANGE (buffer, recipe->buffer_count)
    FOR_RANGE (home, homes_of(&recipe->buffers[buffer]))
      FOR_RANGE (i, cells_of(&recipe->buffers[buffer]))
        interpreter.serial.cells[buffer][home][i] = (cell_t){first_value(buffer, home, i), true};
  FOR_RANGE (run, recipe->run_count) check_run(&interpreter, run);
  FOR_RANGE (buffer, recipe->buffer_count)
    FOR_RANGE (home, homes_of(&recipe->buffers[buffer])) check_home(&interpreter, buffer, home);
  return interpreter.verdict;
}
