#include "exec/live_homes.h"

#include "exec/constants.h"

static bool conflict(const home_span_t *a, const home_span_t *b) {
  return (a->written || b->written) && homes_share_a_byte(a, b);
}

static const live_home_t *find_conflict(const kedge_runtime *runtime, const home_span_t *home) {
  assert(mutex_is_held(&runtime->lock));
  tree_query_t query = {.begin = home->begin, .end = home->end, .serial_below = UINT64_MAX};
  for (;;) {
    tree_node_t *node = tree_next_overlapping(&runtime->live_homes, &query);
    if (!node) return NULL;
    const live_home_t *found = CONTAINER_OF(node, live_home_t, node);
    if (conflict(home, &found->span)) return found;
  }
}

static kedge_status refuse_homes(const kedge_plan *plan, home_set_t homes, kedge_error *error) {
  FOR_EACH (home, homes) {
    const live_home_t *found = find_conflict(plan->runtime, home);
    if (found)
      return error_set(error, KEDGE_ERROR_INVALID,
                       "the home of %s is in use by a live graph, as %s: drop it there first",
                       buffer_label(plan->declared, home->buffer).text, found->label.text);
  }
  return KEDGE_OK;
}

kedge_status live_homes_refuse_plan(const kedge_plan *plan, kedge_error *error) {
  mutex_lock(&plan->runtime->lock);
  kedge_status status = refuse_homes(plan, plan->homes, error);
  mutex_unlock(&plan->runtime->lock);
  return status;
}

kedge_status live_homes_refuse_run(const kedge_run *run, kedge_error *error) {
  if (run->plan->declared->is_chunk) return KEDGE_OK;
  kedge_status status = refuse_homes(run->plan, run->plan->homes, error);
  return status ? status : refuse_homes(run->plan, run->bound, error);
}

static bool any_conflicts(home_set_t homes, const home_span_t *home) {
  FOR_EACH (other, homes)
    if (conflict(home, other)) return true;
  return false;
}

static bool a_run_uses(const kedge_runtime *runtime, const home_span_t *home) {
  for (const kedge_plan *plan = runtime->active; plan; plan = plan->next_active) {
    if (plan->declared->is_chunk) continue;
    if (any_conflicts(plan->homes, home)) return true;
    for (const kedge_run *run = plan->oldest; run; run = run->newer)
      if (any_conflicts(run->bound, home)) return true;
  }
  return false;
}

kedge_status live_homes_add(kedge_runtime *runtime, live_home_t *home, kedge_error *error) {
  const char *label = home->label.text;
  home->node.key = (tree_key_t){home->span.begin, home->span.end, .serial = (uintptr_t)home};
  mutex_lock(&runtime->lock);
  const live_home_t *other = find_conflict(runtime, &home->span);
  kedge_status status = KEDGE_ERROR_INVALID;
  if (other)
    error_set(error, status,
              "the homes of %s and %s overlap in live graphs: use views of one buffer, or drop the earlier",
              other->label.text, label);
  else if (a_run_uses(runtime, &home->span))
    error_set(error, status, "the home of %s is in use by a run: wait for that", label);
  else if (home->span.written && constants_have(runtime, &home->span))
    error_set(error, status, "the home of %s is a constant of a plan: make it `constant` here too", label);
  else status = KEDGE_OK;
  if (!status) tree_insert(&runtime->live_homes, &home->node);
  mutex_unlock(&runtime->lock);
  return status;
}

void live_homes_remove(kedge_runtime *runtime, live_home_t *home) {
  mutex_lock(&runtime->lock);
  tree_remove(&runtime->live_homes, &home->node);
  mutex_unlock(&runtime->lock);
}
