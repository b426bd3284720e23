/* Work is what a stream or a graph node does. Issuing it makes ops for the engine. */
#include "driver.h"

work_t *work_new(work_kind_t kind, CUcontext owner) {
  work_t *made = zeroed(sizeof *made);
  made->references = 1;
  made->kind = kind;
  made->context = owner;
  return made;
}

void work_release(work_t *held) {
  if (--held->references) return;
  if (held->uses_table) table_forget(held);
  if (held->kind == WORK_KERNEL) free(held->kernel.record);
  if (held->kind == WORK_CHILD) steps_clear(&held->child);
  if (held->kind == WORK_CONDITIONAL && held->conditional.body) work_release(held->conditional.body);
  list_clear(&held->uses);
  free(held);
}

step_t *step_new(work_t *does, size_t after_count) {
  step_t *made = zeroed(sizeof *made + after_count * sizeof *made->after);
  made->work = does;
  made->after_count = after_count;
  return made;
}

/* A patch changes a body in place, so a conditional node is not shared as other work is. */
static work_t *share_or_copy(work_t *original) {
  if (original->kind != WORK_CONDITIONAL) {
    original->references++;
    return original;
  }
  work_t *copy = work_new(WORK_CONDITIONAL, original->context), *body = original->conditional.body;
  copy->conditional = original->conditional;
  copy->conditional.body = body ? work_of_steps(&body->child) : work_of_graph(original->conditional.graph);
  return copy;
}

work_t *work_of_steps(const list_t *steps) {
  work_t *made = work_new(WORK_CHILD, NULL);
  for (size_t i = 0; i < steps->count; i++) {
    const step_t *original = steps->items[i];
    step_t *copy = step_new(share_or_copy(original->work), original->after_count);
    memcpy(copy->after, original->after, original->after_count * sizeof *copy->after);
    list_add(&made->child, copy);
  }
  return made;
}

void steps_clear(list_t *steps) {
  for (size_t i = 0; i < steps->count; i++) {
    work_release(((step_t *)steps->items[i])->work);
    free(steps->items[i]);
  }
  list_clear(steps);
}

/* Patching ---------------------------------------------------------------------------------------------------- */

static bool same_memory(operand_t a, operand_t b) { return a.type == b.type && a.context == b.context; }

static bool copy_may_replace(const work_t *old, const work_t *fresh) {
  return old->copy.rows == 1 && fresh->copy.rows == 1 && same_memory(old->copy.from, fresh->copy.from) &&
         same_memory(old->copy.to, fresh->copy.to);
}

static bool steps_may_replace(const list_t *old, const list_t *fresh) {
  if (old->count != fresh->count) return false;
  for (size_t i = 0; i < old->count; i++) {
    const step_t *a = old->items[i];
    const step_t *b = fresh->items[i];
    if (a->after_count != b->after_count || memcmp(a->after, b->after, a->after_count * sizeof *a->after) != 0 ||
        !work_may_replace(a->work, b->work))
      return false;
  }
  return true;
}

bool work_may_replace(const work_t *old, const work_t *fresh) {
  if (old->kind != fresh->kind || old->context != fresh->context) return false;
  if (old->kind == WORK_COPY) return copy_may_replace(old, fresh);
  return old->kind != WORK_CHILD || steps_may_replace(&old->child, &fresh->child);
}

void work_keep_attributes(const work_t *old, work_t *fresh) {
  if (old->kind == WORK_KERNEL) fresh->kernel.attributes = old->kernel.attributes;
  for (size_t i = 0; old->kind == WORK_CHILD && i < old->child.count; i++)
    work_keep_attributes(((const step_t *)old->child.items[i])->work, ((step_t *)fresh->child.items[i])->work);
}

/* Issuing ----------------------------------------------------------------------------------------------------- */

/* Puts every step behind `start`, and adds its op to `ops`. */
static void steps_issue(const list_t *steps, CUcontext launcher, op_t *start, list_t *ops) {
  for (size_t i = 0; i < steps->count; i++) {
    const step_t *next = steps->items[i];
    list_t after = {0};
    if (!next->after_count) list_add(&after, start);
    for (size_t j = 0; j < next->after_count; j++) list_add(&after, ops->items[next->after[j]]);
    list_add(ops, work_issue(next->work, launcher, &after));
  }
}

op_t *work_issue(work_t *issued, CUcontext launcher, list_t *after) {
  for (size_t i = 0; i < issued->uses.count; i++) object_of(handle_kind(issued->uses.items[i]), issued->uses.items[i]);
  if (issued->kind == WORK_WAIT) list_add(after, event_latest(issued->event));
  if (issued->kind == WORK_CHILD && issued->child.count) {
    op_t *start = engine_add(NULL, launcher, after);
    list_clear(after);
    steps_issue(&issued->child, launcher, start, after);
  }
  work_t *queued = issued->execute || issued->kind == WORK_CONDITIONAL ? share_or_copy(issued) : NULL;
  op_t *end = engine_add(queued, issued->context ? issued->context : launcher, after);
  list_clear(after);
  if (issued->kind == WORK_RECORD) op_hold(event_record_of(issued->event), end);
  if (queued) work_release(queued);
  return end;
}
