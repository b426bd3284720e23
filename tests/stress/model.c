#include "model.h"

#include <string.h>

typedef struct {
  use_t items[MOST_NODES * (USES + 3)];
  int count;
} uses_t;

/* A control has all the uses of the nodes inside it. */
static void list_uses(const recipe_t *recipe, int index, uses_t *uses) {
  uses->count = 0;
  FOR_RANGE (i, recipe->node_count) {
    const node_recipe_t *node = &recipe->nodes[i];
    if (root_stand_in(recipe, i) != index) continue;
    uses->items[uses->count++] = node->late.element;
    uses->items[uses->count++] = node->run_count.element;
    uses->items[uses->count++] = node->condition.size.element;
    FOR_RANGE (position, USES) uses->items[uses->count++] = node->uses[position];
  }
}

static cell_state_t *state_of(model_t *model, use_t use, int element) {
  return &model->cells[use.buffer][cell_of(&model->recipe, use, element)];
}

static void forget_buffer(model_t *model, int buffer) {
  FOR_RANGE (i, MOST_CELLS) model->cells[buffer][i] = (cell_state_t){NEVER};
}

void model_begin(model_t *model, const recipe_t *recipe) {
  model->recipe = *recipe;
  model->serial = (serial_t){&model->recipe, NULL, relations_of(recipe), .in_run = *recipe};
  model->first_failure = NEVER;
  model->last_finish = NEVER;
  FOR_RANGE (buffer, recipe->buffer_count) {
    forget_buffer(model, buffer);
    FOR_RANGE (home, homes_of(&recipe->buffers[buffer]))
      FOR_RANGE (i, cells_of(&recipe->buffers[buffer]))
        model->serial.cells[buffer][home][i] = (cell_t){first_value(buffer, home, i), true};
  }
}

/* Nodes ------------------------------------------------------------------------------------------------------------ */

static bool reads_spoiled(model_t *model, const uses_t *uses, bool of_control) {
  for (const use_t *use = uses->items; use < uses->items + uses->count; use++)
    FOR_RANGE (i, of_control || depends_on_contents(*use) ? size_of(*use) : 0)
      if (state_of(model, *use, i)->spoiler != NEVER) return true;
  return false;
}

static bool reads_unwritten_scratch(model_t *model, const uses_t *uses) {
  for (const use_t *use = uses->items; use < uses->items + uses->count; use++)
    FOR_RANGE (i, reads(*use) && model->recipe.buffers[use->buffer].kind == SCRATCH ? size_of(*use) : 0)
      if (!state_of(model, *use, i)->is_written) return true;
  return false;
}

static fate_t leave_out(model_t *model, int index, fate_t fate) {
  memset(model->serial.nodes, 0, sizeof model->serial.nodes);
  model->serial.nodes[index].on_skips = model->recipe.nodes[index].has_on_skip;
  return fate;
}

static fate_t execute(model_t *model, int index) {
  serial_t *serial = &model->serial;
  const node_recipe_t *node = &model->recipe.nodes[index];
  cell_t before[MOST_BUFFERS][HOMES][MOST_CELLS];
  if (is_control(node)) memcpy(before, serial->cells, sizeof before);
  serial->in_run.nodes[index] = *node;
  const kedge_outcome outcome = serial_execute_node(serial, index);
  if (!outcome && is_control(node)) memcpy(serial->cells, before, sizeof before);
  return (fate_t){outcome, serial->status, serial->blamed};
}

void model_add(model_t *model, int step, int node, const int *after, int after_count) {
  const bool of_control = is_control(&model->recipe.nodes[node]);
  uses_t uses;
  list_uses(&model->recipe, node, &uses);
  bool is_skipped = reads_spoiled(model, &uses, of_control);
  FOR_RANGE (i, after_count)
    is_skipped |= after[i] > model->last_finish && model->fates[after[i]].outcome != KEDGE_NODE_DONE;

  fate_t *fate = &model->fates[step];
  if (is_skipped) *fate = leave_out(model, node, (fate_t){KEDGE_NODE_SKIPPED});
  else if (!of_control && reads_unwritten_scratch(model, &uses))
    *fate = leave_out(model, node, (fate_t){KEDGE_NODE_FAILED, KEDGE_ERROR_INVALID, node});
  else *fate = execute(model, node);
  if (!fate->outcome) return;

  if (fate->outcome == KEDGE_NODE_FAILED && model->first_failure == NEVER) model->first_failure = step;
  for (const use_t *use = uses.items; use < uses.items + uses.count; use++)
    FOR_RANGE (i, writes(*use) ? size_of(*use) : 0)
      *state_of(model, *use, i) = (cell_state_t){fate->outcome == KEDGE_NODE_DONE ? NEVER : step, true, true};
}

/* The host --------------------------------------------------------------------------------------------------------- */

void model_acquire(model_t *model, use_t use) {
  FOR_RANGE (i, size_of(use)) {
    state_of(model, use, i)->spoiler = NEVER;
    state_of(model, use, i)->is_away = false;
  }
}

void model_finish(model_t *model, int step) {
  FOR_RANGE (buffer, model->recipe.buffer_count)
    FOR_RANGE (i, MOST_CELLS) {
      model->cells[buffer][i].spoiler = NEVER;
      model->cells[buffer][i].is_away = false;
    }
  model->first_failure = NEVER;
  model->last_finish = step;
}

void model_drop(model_t *model, int buffer, bool discards) {
  const bool is_scratch = model->recipe.buffers[buffer].kind == SCRATCH;
  FOR_RANGE (i, MOST_CELLS)
    if (is_scratch || (discards && model->cells[buffer][i].is_away))
      model->serial.cells[buffer][model_home(model, buffer)][i].exact = false;
  forget_buffer(model, buffer);
}
