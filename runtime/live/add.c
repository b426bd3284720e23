#include "live/add.h"

#include "live/admit.h"
#include "live/assemble.h"
#include "live/buffers.h"
#include "live/chunks.h"
#include "live/items.h"
#include "live/outlines.h"
#include "live/place.h"
#include "live/repeat.h"
#include "live/results.h"
#include "live/shadow.h"
#include "live/streams.h"

/* Checking --------------------------------------------------------------------------------------------------------- */

/* Kernels and stream states keep their indices for as long as the graph lasts. */
static kedge_status take_code(live_t *live, kedge_error *error) {
  const declaration_t *staging = live->staging;
  while (live->states.count < staging->states.count) {
    ARRAY_PUSH(&live->arena, live->state_is_shared, false);
    ARRAY_PUSH(&live->arena, live->states, staging->states.items[live->states.count]);
  }
  FOR_EACH (node, staging->nodes)
    if (node->kind == NODE_ENQUEUE && node->shares_state) live->state_is_shared.items[node->state] = true;
  if (live->kernels.count == staging->kernels.count) return KEDGE_OK;
  kedge_status status = runtime_check(live->runtime, error);
  if (!status) status = kernels_acquire(&live->kernels, live->runtime->backend, staging, &live->arena, error);
  while (live->kernel_codes.count < live->kernels.count)
    ARRAY_PUSH(&live->arena, live->kernel_codes, staging->kernels.items[live->kernel_codes.count]);
  return status;
}

static kedge_status judge_homes(const live_t *live, kedge_error *error) {
  FOR_EACH (use, live->staging->uses) {
    if (!live->graph->handles.buffers.items[use->buffer] || rect_empty(use->area) || use->mode == MODE_CLOBBER)
      continue;
    kedge_status status = buffers_judge(live, use->buffer, use->area, use->mode & MODE_WRITE, error);
    if (status) return status;
  }
  return KEDGE_OK;
}

static kedge_status check_draft(live_t *live, const instance_t *instance, kedge_error *error) {
  declaration_t *draft = live->draft;
  draft->first_number = live->staging->first_number;
  assemble_lend_code(live, draft);
  kedge_status status = runtime_check(live->runtime, error);
  if (!status) status = chunk_check(live->runtime, draft, &live->kernels, instance->params.items, error);
  draft->kernels.count = 0;
  draft->states.count = 0;
  return status;
}

static kedge_status find_outline(live_t *live, item_t *item, draft_form_t form, kedge_error *error) {
  draft_node(live, form, &item->instance);
  item->instance.outline = outlines_find(live);
  kedge_status status = item->instance.outline ? KEDGE_OK : check_draft(live, &item->instance, error);
  if (!item->instance.outline && !status) item->instance.outline = outlines_add(live);
  return status;
}

/* A refusal is repeated for the node as the user wrote it, so that its message has the real views and grid. */
static kedge_status draft(live_t *live, item_t *item, kedge_error *error) {
  const draft_form_t form = place_classify(live, item);
  kedge_status status = find_outline(live, item, form, error);
  if (!status && form == DRAFT_ADDRESSES && live->graph->summary)
    repeat_learn(live, live->graph->summary, item->instance.outline);
  if (!status || form == DRAFT_EXACT) return status;
  item->is_solo = true;
  return find_outline(live, item, DRAFT_EXACT, error);
}

/* Adding ----------------------------------------------------------------------------------------------------------- */

static bool is_full(const live_t *live) {
  return live->info.pending + live->drops >= live->max_pending && !live->free_adds;
}

/* A handle has only the low half of a node's number. */
static void take_numbers(live_t *live, item_t *item) {
  const declaration_t *staging = live->staging;
  results_forget_old(live, staging->nodes.count);
  item->number = live->next_number;
  FOR_EACH (earlier, live->graph->earlier_nodes)
    ARRAY_PUSH(&live->arena, item->after, item->number - (uint32_t)(staging->first_number - *earlier));
  if (staging->tickets.count) item->ticket = __atomic_fetch_add(staging->tickets.items[0], 1, __ATOMIC_RELAXED);
  live->next_number += staging->nodes.count;
}

/* In a forked child, nodes that wait behind others would never get to a call that asks. */
static void check_process_now_and_then(live_t *live) {
  if (live->info.nodes % SHORTEST_FULL_CHUNK == 0) live_must(live, runtime_check(live->runtime, &live->trap.error));
}

static void count_node(live_t *live) {
  live->info.nodes++;
  live->info.pending++;
  if (live->free_adds) live->free_adds--;
}

static void add_node(live_t *live, void *refusal) {
  check_process_now_and_then(live);
  if (take_code(live, refusal) || judge_homes(live, refusal)) return;
  item_t *item = item_new(live, ITEM_NODE);
  if (draft(live, item, refusal)) {
    item_end(live, item);
    return;
  }
  error_clear(refusal);
  place_bindings(live, item);
  take_numbers(live, item);
  finalizers_move(&item->finalizers, &live->graph->declared->finalizers);
  FOR_EACH (access, item->instance.accesses) {
    if (pieces_may_exist(&access->buffer->lent)) streams_follow(live, access, true, NULL);
    if (live->runtime->check) shadow_take_back(access->buffer, access->area);
  }
  count_node(live);
  admit_new(live, item);
  live->was_full = is_full(live);
}

static void add_repeated_kernel(live_t *live, void *context) {
  bool *is_added = context;
  check_process_now_and_then(live);
  *is_added = repeat_kernel(live, live->graph->summary);
  if (*is_added) count_node(live);
  live->was_full = is_full(live);
}

/* Holding the caller back ------------------------------------------------------------------------------------------ */

static bool has_room(live_t *live, void *unused) {
  (void)unused;
  live->is_held_back = is_full(live);
  if (live->is_held_back && TAILQ_EMPTY(&live->running)) chunks_cut(live);
  return !live->is_held_back;
}

static void let_pass_if_stalled(live_t *live, void *context) {
  uint64_t *chunks_ended = context;
  bool is_stalled = *chunks_ended == live->chunks_ended && TAILQ_EMPTY(&live->running);
  *chunks_ended = live->chunks_ended;
  for (const chunk_t *chunk = TAILQ_FIRST(&live->solos); chunk && is_stalled; chunk = TAILQ_NEXT(chunk, link))
    is_stalled = chunk->solo->instance.outline->declared->nodes.items[0].rendezvous;
  if (is_stalled) live->free_adds = ADDS_AFTER_STALL;
}

/* A callback must not wait, so what it adds may pass the limit. */
static void wait_for_room(live_t *live) {
  if (wait_check_allowed(live->runtime, NULL)) return;
  uint64_t chunks_ended = UINT64_MAX;
  while (live_wait(live, has_room, NULL, uv_hrtime() + STALL_NS, NULL) == KEDGE_ERROR_TIMEOUT)
    live_call(live, let_pass_if_stalled, &chunks_ended, NULL);
}

bool add_repeat_kernel(kedge_graph *graph) {
  DEFER_CANCELLATION();
  live_t *live = graph->live;
  if (live->was_full) wait_for_room(live);
  bool is_added = false;
  return live_call(live, add_repeated_kernel, &is_added, &graph->trap.error) || is_added;
}

void add_take_node(kedge_graph *graph) {
  DEFER_CANCELLATION();
  live_t *live = graph->live;
  if (live->was_full) wait_for_room(live);
  live_call(live, add_node, &graph->trap.error, &graph->trap.error);
  if (!graph->trap.error.status) graph_forget_nodes(graph);
}
