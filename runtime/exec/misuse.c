#include "exec/misuse.h"

#include "exec/live_homes.h"

#include <stdlib.h>

/* Keeping and reporting -------------------------------------------------------------------------------------------- */

/* A program that repeats its mistake in a loop has it kept once, so the list stays as short as the graph. */
void misuse_note(kedge_runtime *runtime, uint64_t sequence, const kedge_error *finding) {
  mutex_lock(&runtime->lock);
  misuse_t **link = &runtime->misuses;
  while (*link && strcmp((*link)->finding.message, finding->message) != 0) link = &(*link)->next;
  if (!*link) {
    *link = malloc(sizeof **link);
    if (*link) **link = (misuse_t){.sequence = sequence, .finding = *finding};
  }
  mutex_unlock(&runtime->lock);
}

static bool is_live(const kedge_runtime *runtime, uint64_t sequence) {
  for (const kedge_plan *plan = runtime->active; plan; plan = plan->next_active)
    for (const kedge_run *run = plan->oldest; run && !plan->control; run = run->newer)
      if (run->sequence == sequence) return true;
  return false;
}

/* Takes the oldest finding that is not kept for another run than the one with this number. */
static kedge_status take_finding(kedge_runtime *runtime, uint64_t sequence, kedge_error *error) {
  assert(mutex_is_held(&runtime->lock));
  misuse_t **link = &runtime->misuses;
  while (*link && (*link)->sequence != sequence && is_live(runtime, (*link)->sequence)) link = &(*link)->next;
  misuse_t *taken = *link;
  if (!taken) return error_clear(error);
  *link = taken->next;
  error_copy(error, &taken->finding);
  free(taken);
  return KEDGE_ERROR_CHECK;
}

void misuse_report_to_run(kedge_run *run) {
  kedge_runtime *runtime = run->plan->runtime;
  if (run->root != run || run->plan->declared->is_chunk) return;
  mutex_lock(&runtime->lock);
  if (!run->error.status && take_finding(runtime, run->sequence, &run->error)) run->error_rank = RANK_NODE;
  mutex_unlock(&runtime->lock);
}

kedge_status kedge_runtime_take_finding(kedge_runtime *runtime, kedge_error *error) {
  kedge_status status = runtime_check(runtime, error);
  if (status) return status;
  mutex_lock(&runtime->lock);
  status = take_finding(runtime, 0, error);
  mutex_unlock(&runtime->lock);
  return status;
}

/* Freeing memory that is in use ------------------------------------------------------------------------------------ */

static const home_span_t *find_in_block(home_set_t homes, const home_span_t *block) {
  FOR_EACH (home, homes)
    if (home->begin < block->end && block->begin < home->end) return home;
  return NULL;
}

/* Returns the run's sequence number, or 0. A drained run has finished with its homes, and its on_done may free them. */
static uint64_t find_run_that_uses(const kedge_runtime *runtime, const home_span_t *block, kedge_error *finding) {
  for (const kedge_plan *plan = runtime->active; plan; plan = plan->next_active) {
    if (plan->control || plan->declared->is_chunk) continue;
    const home_span_t *fixed = find_in_block(plan->homes, block);
    for (const kedge_run *run = plan->oldest; run; run = run->newer) {
      const home_span_t *home = fixed ? fixed : find_in_block(run->bound, block);
      if (!home || run_state(run) >= RUN_DRAINED) continue;
      error_set(finding, KEDGE_ERROR_CHECK,
                "kedge_free was given the home of %s while a run used it, and did not free it: wait for the run first",
                buffer_label(plan->declared, home->buffer).text);
      return run->sequence;
    }
  }
  return 0;
}

static void find_live_graph_that_uses(const kedge_runtime *runtime, const home_span_t *block, kedge_error *finding) {
  tree_query_t query = {.begin = block->begin, .end = block->end, .serial_below = UINT64_MAX};
  for (tree_node_t *node = tree_next_overlapping(&runtime->live_homes, &query); node;
       node = tree_next_overlapping(&runtime->live_homes, &query)) {
    live_home_t *home = CONTAINER_OF(node, live_home_t, node);
    if (!atomic_load(&home->is_in_use)) continue;
    error_set(
        finding, KEDGE_ERROR_CHECK,
        "kedge_free was given the home of %s while a live graph used it, and did not free it: drop the buffer, or "
        "finish the graph first",
        home->label.text);
    return;
  }
}

bool misuse_note_if_in_use(kedge_runtime *runtime, const void *block) {
  location_t location;
  if (!pool_locate(&runtime->pool, block, &location) || location.end <= (uintptr_t)block) return false;
  const home_span_t bytes = {.begin = (uintptr_t)block, .end = location.end};
  kedge_error finding = {0};
  mutex_lock(&runtime->lock);
  uint64_t sequence = find_run_that_uses(runtime, &bytes, &finding);
  if (!sequence) find_live_graph_that_uses(runtime, &bytes, &finding);
  mutex_unlock(&runtime->lock);
  if (finding.status) misuse_note(runtime, sequence, &finding);
  return finding.status;
}
