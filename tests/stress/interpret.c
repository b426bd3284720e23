/* The serial interpreter. Where a promise leaves a choice, an element keeps the set of values that it may hold. */
#include "interpret.h"
#include "work.h"

#include <stdarg.h>

enum { MOST_VALUES = 12 };

typedef struct {
  uint32_t values[MOST_VALUES]; /* since the last run that left it exact */
  uint32_t latest;
  uint8_t count;
  bool exact; /* it holds `latest` */
  bool wild;  /* it has also held values that are not listed */
} cell;

typedef struct {
  const recipe *recipe;
  const record *record;
  relations relations;
  int run;
  cell cells[MOST_BUFFERS][HOMES][MOST_CELLS];
  verdict verdict;
} interpreter;

__attribute__((format(printf, 3, 4))) static void require(interpreter *self, bool right, const char *format, ...) {
  if (right || *self->verdict.complaint) return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(self->verdict.complaint, sizeof self->verdict.complaint, format, arguments);
  va_end(arguments);
}

/* Values ----------------------------------------------------------------------------------------------------------- */

static void assign(cell *target, uint32_t value, bool exact) {
  target->latest = value;
  target->exact = exact;
  if (exact && target->count < MOST_VALUES) target->values[target->count++] = value;
  else target->wild = true;
}

static void fall_back(cell *target) { target->exact &= target->count == 1 && !target->wild; }

static bool may_hold(const cell *target, uint32_t value) {
  if (target->exact) return value == target->latest;
  FOR_RANGE (i, target->count)
    if (target->values[i] == value) return true;
  return target->wild;
}

static cell exactly(uint32_t value) { return (cell){{value}, value, 1, true, false}; }

static cell *cell_in(interpreter *self, use part, int element) {
  return &self->cells[part.buffer][home_in(self->recipe, self->run, part.buffer)][cell_of(self->recipe, part, element)];
}

static void for_outputs(interpreter *self, const node_recipe *node, void (*change)(cell *)) {
  for (int slot = OUTPUT; slot < OPERANDS; slot++)
    FOR_RANGE (i, size_of(node->uses[slot])) change(cell_in(self, node->uses[slot], i));
}

static void spoil(cell *target) { assign(target, 0, false); }

static void compute(interpreter *self, int index, uint32_t digest) {
  const node_recipe *node = &self->recipe->nodes[index];
  bool exact = true;
  FOR_RANGE (slot, OUTPUT)
    FOR_RANGE (i, size_of(node->uses[slot])) {
      const cell *input = cell_in(self, node->uses[slot], i);
      digest = blend(digest, input->latest);
      exact &= input->exact;
    }
  if (node->kind == CALLBACK && exact)
    require(self, self->record->runs[self->run].nodes[index].digest == digest, "run %d: n%d read wrong data", self->run,
            index);
  for (int slot = OUTPUT; slot < OPERANDS; slot++)
    FOR_RANGE (i, size_of(node->uses[slot])) {
      use_mode mode = node->uses[slot].mode;
      cell *target = cell_in(self, node->uses[slot], i);
      assign(target, next_value(mode, target->latest, digest, slot, i), exact && (mode == WRITE || target->exact));
    }
}

static void execute(interpreter *self, int index) {
  const node_recipe *node = &self->recipe->nodes[index];
  uint32_t salt = node->takes_param ? self->recipe->runs[self->run].param : node->salt;
  if (node->kind == KERNEL || node->kind == CALLBACK) {
    compute(self, index, salt);
    return;
  }
  FOR_RANGE (i, size_of(node->uses[OUTPUT])) {
    cell source = node->uses[INPUT].mode ? *cell_in(self, node->uses[INPUT], i) : exactly(salt);
    assign(cell_in(self, node->uses[OUTPUT], i), source.latest, source.exact);
  }
}

/* Outcomes --------------------------------------------------------------------------------------------------------- */

/* Each outcome is checked against those of its feeders. With no cycle and no cancel, only one set of them passes. */
static void check_outcome(interpreter *self, int index, bool cancelled) {
  const node_recipe *node = &self->recipe->nodes[index];
  const run_recipe *run = &self->recipe->runs[self->run];
  const node_record *all = self->record->runs[self->run].nodes, *own = &all[index];
  uint64_t undone = 0;
  FOR_RANGE (i, self->recipe->node_count)
    if (all[i].outcome != KEDGE_NODE_DONE) undone |= BIT(i);
  bool call_starved = self->relations.feeders[index] & undone;
  bool starved = call_starved || (self->relations.feeders[MOST_NODES + index] & undone);
  kedge_outcome due = starved || (run->skipping & BIT(index)) ? KEDGE_NODE_SKIPPED
                      : run->failing & BIT(index)             ? KEDGE_NODE_FAILED
                                                              : KEDGE_NODE_DONE;
  static const char *const OUTCOMES[] = {"unknown", "done", "failed", "skipped"};
  bool skipped = own->outcome == KEDGE_NODE_SKIPPED;
  require(self, own->outcome == due || (cancelled && skipped), "run %d: n%d is %s, not %s", self->run, index,
          OUTCOMES[own->outcome], OUTCOMES[due]);
  if (node->kind != CALLBACK) return;

  bool reducing = reduces(node->uses[OUTPUT]); /* it may be called, and then its fold skipped */
  bool may_run = !call_starved && (reducing || !skipped || (run->skipping & BIT(index)));
  bool must_run = !skipped || (!starved && !cancelled);
  require(self, own->calls >= must_run && own->calls <= may_run && own->on_skips == (node->has_on_skip && !own->calls),
          "run %d: n%d is %s after %d calls and %d of on_skip", self->run, index, OUTCOMES[own->outcome], own->calls,
          own->on_skips);
}

static void check_status(interpreter *self, bool cancelled) {
  const run_record *run = &self->record->runs[self->run];
  int failed = NEVER;
  for (int i = self->recipe->node_count - 1; i >= 0; i--)
    if (run->nodes[i].outcome == KEDGE_NODE_FAILED) failed = i;
  kedge_status due = failed != NEVER ? KEDGE_ERROR_CALLBACK : cancelled ? KEDGE_ERROR_CANCELLED : KEDGE_OK;
  require(self, run->error.status == due && (failed == NEVER || run->blamed == failed),
          "run %d ended with status %d at node %d, not %d at node %d: %s", self->run, run->error.status, run->blamed,
          due, failed, run->error.message);
  require(self, run->on_dones == 1 && run->status_on_done == (int)run->error.status,
          "run %d: on_done was called %d times, with status %d", self->run, run->on_dones, run->status_on_done);
}

/* Edges and tokens leave no trace in the data, but callbacks can see their order. */
static void check_order(interpreter *self, int first, int second) {
  const node_record *now = self->record->runs[self->run].nodes;
  if (!now[second].calls) return;
  if (now[first].calls && (self->relations.earlier[second] & BIT(first)))
    require(self, now[first].ended < now[second].began, "run %d: n%d began before n%d ended", self->run, second, first);
  if (!conflict(self->recipe->nodes[first].uses[TOKEN_USE], self->recipe->nodes[second].uses[TOKEN_USE])) return;
  FOR_RANGE (run, self->run) {
    const node_record *then = &self->record->runs[run].nodes[first];
    require(self, !then->calls || then->ended < now[second].began, "run %d: n%d began before n%d of run %d ended",
            self->run, second, first, run);
  }
}

/* Runs ------------------------------------------------------------------------------------------------------------- */

static void forget_earlier_values(interpreter *self) {
  FOR_RANGE (buffer, self->recipe->buffer_count)
    FOR_RANGE (i, cells_of(&self->recipe->buffers[buffer])) {
      cell *target = &self->cells[buffer][home_in(self->recipe, self->run, buffer)][i];
      if (target->exact) *target = exactly(target->latest);
    }
}

static void interpret_run(interpreter *self) {
  const recipe *recipe = self->recipe;
  const run_record *run = &self->record->runs[self->run];
  bool cancelled = recipe->runs[self->run].cancel != NEVER && run->error.status != KEDGE_OK;
  check_status(self, cancelled);
  FOR_RANGE (i, recipe->node_count) {
    if (!recipe->nodes[i].kind) continue;
    check_outcome(self, i, cancelled);
    FOR_RANGE (other, recipe->node_count) check_order(self, other, i);
    if (run->nodes[i].outcome == KEDGE_NODE_DONE) execute(self, i);
    else for_outputs(self, &recipe->nodes[i], run->nodes[i].outcome == KEDGE_NODE_FAILED ? spoil : fall_back);
  }
  forget_earlier_values(self);
}

static void check_home(interpreter *self, int buffer, int home) {
  int stride = stride_of(&self->recipe->buffers[buffer]);
  FOR_RANGE (i, cells_of(&self->recipe->buffers[buffer])) {
    const cell *due = &self->cells[buffer][home][i];
    uint32_t found = self->record->homes[buffer][home][i];
    require(self, may_hold(due, found), "b%d[%d][%d] in home %d holds %#x, not %#x%s", buffer, i / stride, i % stride,
            home, found, due->latest, due->exact ? "" : " or an earlier value");
    ++*(due->exact ? &self->verdict.exact : &self->verdict.approximate);
  }
}

static void check_planning(interpreter *self) {
  const kedge_error *error = &self->record->planning;
  const relations *known = &self->relations;
  size_t limit = self->recipe->memory_limit;
  bool sound = !known->cyclic && !known->reads_unwritten;
  require(self, error->status || sound, "a plan was made despite %s", known->cyclic ? "a cycle" : "unwritten scratch");
  require(self,
          !error->status || (error->status == KEDGE_ERROR_CYCLE && known->cyclic) ||
              (error->status == KEDGE_ERROR_INVALID && known->reads_unwritten) ||
              (error->status == KEDGE_ERROR_NO_MEMORY && sound && limit),
          "planning gave status %d: %s", error->status, error->message);
  require(self, !limit || self->record->info.device_memory <= limit, "the plan takes %zu bytes, past its limit",
          self->record->info.device_memory);
}

verdict interpret(const recipe *recipe, const record *record) {
  interpreter self = {recipe, record, relations_of(recipe)};
  check_planning(&self);
  if (record->planning.status || *self.verdict.complaint) return self.verdict;
  FOR_RANGE (buffer, recipe->buffer_count)
    FOR_RANGE (home, homes_of(&recipe->buffers[buffer]))
      FOR_RANGE (i, cells_of(&recipe->buffers[buffer]))
        self.cells[buffer][home][i] = exactly(first_value(buffer, home, i));
  for (self.run = 0; self.run < recipe->run_count; self.run++) interpret_run(&self);
  FOR_RANGE (buffer, recipe->buffer_count)
    FOR_RANGE (home, homes_of(&recipe->buffers[buffer])) check_home(&self, buffer, home);
  return self.verdict;
}
