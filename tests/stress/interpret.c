/* The serial interpreter. Each element has one right value, unless it comes from what a failed node was to write. */
#include "interpret.h"
#include "work.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  uint32_t latest;
  bool exact; /* It must have the value `latest`. Otherwise it is unspecified. */
} cell_t;

typedef struct {
  const recipe_t *recipe;
  const record_t *record;
  relations_t relations;
  int run;
  recipe_t actual; /* as it is in that run */
  cell_t cells[MOST_BUFFERS][HOMES][MOST_CELLS];
  verdict_t verdict;
} interpreter_t;

__attribute__((format(printf, 3, 4))) static void require(interpreter_t *interpreter, bool right, const char *format,
                                                          ...) {
  if (right || *interpreter->verdict.mismatch) return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(interpreter->verdict.mismatch, sizeof interpreter->verdict.mismatch, format, arguments);
  va_end(arguments);
}

/* Values ----------------------------------------------------------------------------------------------------------- */

static cell_t exactly(uint32_t value) { return (cell_t){value, true}; }

static cell_t *cell_in(interpreter_t *interpreter, use_t use, int element) {
  return &interpreter->cells[use.buffer][home_in(interpreter->recipe, interpreter->run, use.buffer)]
                            [cell_of(&interpreter->actual, use, element)];
}

static void make_outputs_unspecified(interpreter_t *interpreter, const node_recipe_t *node) {
  for (int position = OUTPUT; position < OPERANDS; position++)
    FOR_RANGE (i, size_of(node->uses[position])) cell_in(interpreter, node->uses[position], i)->exact = false;
}

static void compute(interpreter_t *interpreter, int index, uint32_t digest) {
  const node_recipe_t *node = &interpreter->actual.nodes[index];
  bool exact = true;
  FOR_RANGE (position, OUTPUT)
    FOR_RANGE (i, size_of(node->uses[position])) {
      const cell_t *input = cell_in(interpreter, node->uses[position], i);
      digest = blend(digest, input->latest);
      exact &= input->exact;
    }
  if (node->kind == CALLBACK && exact)
    require(interpreter, interpreter->record->runs[interpreter->run].nodes[index].digest == digest,
            "run %d: n%d read wrong data", interpreter->run, index);
  for (int position = OUTPUT; position < OPERANDS; position++)
    FOR_RANGE (i, size_of(node->uses[position])) {
      use_mode_t mode = node->uses[position].mode;
      cell_t *target = cell_in(interpreter, node->uses[position], i);
      target->latest = next_value(mode, target->latest, digest, position, i);
      target->exact = exact && (mode == WRITE || target->exact);
    }
}

static void execute(interpreter_t *interpreter, int index) {
  const node_recipe_t *node = &interpreter->actual.nodes[index];
  uint32_t salt = node->takes_param ? interpreter->recipe->runs[interpreter->run].param : node->salt;
  if (node->kind == KERNEL || node->kind == CALLBACK) {
    compute(interpreter, index, salt);
    return;
  }
  FOR_RANGE (i, size_of(node->uses[OUTPUT])) {
    cell_t source = node->uses[INPUT].mode ? *cell_in(interpreter, node->uses[INPUT], i) : exactly(salt);
    *cell_in(interpreter, node->uses[OUTPUT], i) = source;
  }
}

/* Outcomes --------------------------------------------------------------------------------------------------------- */

/* Each outcome is checked against the outcomes of the nodes that can skip it. Without a cycle or a cancel, only one set
 * of outcomes passes. */
static void check_outcome(interpreter_t *interpreter, int index, bool cancelled) {
  const node_recipe_t *node = &interpreter->recipe->nodes[index];
  const run_recipe_t *run = &interpreter->recipe->runs[interpreter->run];
  const node_record_t *all = interpreter->record->runs[interpreter->run].nodes, *node_record = &all[index];
  uint64_t undone = 0;
  FOR_RANGE (i, interpreter->recipe->node_count)
    if (all[i].outcome != KEDGE_NODE_DONE) undone |= BIT(i);
  bool call_must_skip = interpreter->relations.skip_sources[index] & undone;
  bool must_skip = call_must_skip || (interpreter->relations.skip_sources[MOST_NODES + index] & undone);
  kedge_outcome expected = run->failing & BIT(index) ? KEDGE_NODE_FAILED : KEDGE_NODE_DONE;
  if (must_skip || (run->skipping & BIT(index))) expected = KEDGE_NODE_SKIPPED;
  static const char *const OUTCOMES[] = {"unknown", "done", "failed", "skipped"};
  bool skipped = node_record->outcome == KEDGE_NODE_SKIPPED;
  require(interpreter, node_record->outcome == expected || (cancelled && skipped), "run %d: n%d is %s, not %s",
          interpreter->run, index, OUTCOMES[node_record->outcome], OUTCOMES[expected]);
  if (node->kind != CALLBACK) return;

  bool reducing = reduces(node->uses[OUTPUT]); /* It may be called, and its fold then be skipped. */
  bool may_run = !call_must_skip && (reducing || !skipped || (run->skipping & BIT(index)));
  bool must_run = !skipped || (!must_skip && !cancelled);
  require(interpreter,
          node_record->calls >= must_run && node_record->calls <= may_run &&
              node_record->on_skips == (node->has_on_skip && !node_record->calls),
          "run %d: n%d is %s after %d calls and %d of on_skip", interpreter->run, index, OUTCOMES[node_record->outcome],
          node_record->calls, node_record->on_skips);
}

static void check_status(interpreter_t *interpreter, bool cancelled) {
  const run_record_t *run = &interpreter->record->runs[interpreter->run];
  int failed = NEVER;
  for (int i = interpreter->recipe->node_count - 1; i >= 0; i--)
    if (run->nodes[i].outcome == KEDGE_NODE_FAILED) failed = i;
  kedge_status expected = cancelled ? KEDGE_ERROR_CANCELLED : KEDGE_OK;
  if (failed != NEVER) expected = KEDGE_ERROR_CALLBACK;
  require(interpreter, run->error.status == expected && (failed == NEVER || run->blamed == failed),
          "run %d ended with status %d at node %d, not %d at node %d: %s", interpreter->run, run->error.status,
          run->blamed, expected, failed, run->error.message);
  require(interpreter, run->on_dones == 1 && run->status_on_done == (int)run->error.status,
          "run %d: on_done was called %d times, with status %d", interpreter->run, run->on_dones, run->status_on_done);
}

/* Edges and tokens leave no trace in the data, but callbacks can see their order. */
static void check_order(interpreter_t *interpreter, int first, int second) {
  const node_record_t *now = interpreter->record->runs[interpreter->run].nodes;
  if (!now[second].calls) return;
  if (now[first].calls && (interpreter->relations.earlier[second] & BIT(first)))
    require(interpreter, now[first].ended < now[second].began, "run %d: n%d began before n%d ended", interpreter->run,
            second, first);
  if (!conflict(interpreter->recipe->nodes[first].uses[TOKEN_USE], interpreter->recipe->nodes[second].uses[TOKEN_USE]))
    return;
  FOR_RANGE (run, interpreter->run) {
    const node_record_t *then = &interpreter->record->runs[run].nodes[first];
    require(interpreter, !then->calls || then->ended < now[second].began,
            "run %d: n%d began before n%d of run %d ended", interpreter->run, second, first, run);
  }
}

/* Runs ------------------------------------------------------------------------------------------------------------- */

static void interpret_run(interpreter_t *interpreter) {
  const recipe_t *recipe = interpreter->recipe;
  const run_record_t *run = &interpreter->record->runs[interpreter->run];
  bool cancelled = recipe->runs[interpreter->run].cancel != NEVER && run->error.status != KEDGE_OK;
  check_status(interpreter, cancelled);
  interpreter->actual = recipe_in_run(recipe, recipe->runs[interpreter->run].shift);
  FOR_RANGE (buffer, recipe->buffer_count) /* What lies around a window in scratch is unspecified. */
    if (recipe->buffers[buffer].kind == SCRATCH)
      memset(interpreter->cells[buffer], 0, sizeof interpreter->cells[buffer]);
  FOR_RANGE (i, recipe->node_count) {
    if (!recipe->nodes[i].kind) continue;
    check_outcome(interpreter, i, cancelled);
    FOR_RANGE (other, recipe->node_count) check_order(interpreter, other, i);
    if (run->nodes[i].outcome == KEDGE_NODE_DONE) execute(interpreter, i);
    if (run->nodes[i].outcome == KEDGE_NODE_FAILED)
      make_outputs_unspecified(interpreter, &interpreter->actual.nodes[i]);
  }
}

static void check_home(interpreter_t *interpreter, int buffer, int home) {
  int stride = stride_of(&interpreter->recipe->buffers[buffer]);
  FOR_RANGE (i, cells_of(&interpreter->recipe->buffers[buffer])) {
    const cell_t *expected = &interpreter->cells[buffer][home][i];
    uint32_t found = interpreter->record->homes[buffer][home][i];
    require(interpreter, !expected->exact || found == expected->latest, "b%d[%d][%d] in home %d holds %#x, not %#x",
            buffer, i / stride, i % stride, home, found, expected->latest);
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
  const relations_t *known = &interpreter->relations;
  size_t limit = interpreter->recipe->memory_limit;
  bool sound = !known->cyclic && !known->reads_unwritten;
  require(interpreter, error->status || sound, "a plan was made despite %s",
          known->cyclic ? "a cycle" : "unwritten scratch");
  require(interpreter,
          !error->status || (error->status == KEDGE_ERROR_CYCLE && known->cyclic) ||
              (error->status == KEDGE_ERROR_INVALID && known->reads_unwritten) ||
              (error->status == KEDGE_ERROR_NO_MEMORY && sound && may_not_fit(interpreter->recipe, error)),
          "planning gave status %d: %s", error->status, error->message);
  require(interpreter, !limit || interpreter->record->info.device_memory <= limit,
          "the plan takes %zu bytes, past its limit", interpreter->record->info.device_memory);
}

verdict_t interpret(const recipe_t *recipe, const record_t *record) {
  interpreter_t interpreter = {recipe, record, relations_of(recipe)};
  check_planning(&interpreter);
  if (record->planning.status || *interpreter.verdict.mismatch) return interpreter.verdict;
  FOR_RANGE (buffer, recipe->buffer_count)
    FOR_RANGE (home, homes_of(&recipe->buffers[buffer]))
      FOR_RANGE (i, cells_of(&recipe->buffers[buffer]))
        interpreter.cells[buffer][home][i] = exactly(first_value(buffer, home, i));
  for (interpreter.run = 0; interpreter.run < recipe->run_count; interpreter.run++) interpret_run(&interpreter);
  FOR_RANGE (buffer, recipe->buffer_count)
    FOR_RANGE (home, homes_of(&recipe->buffers[buffer])) check_home(&interpreter, buffer, home);
  return interpreter.verdict;
}
