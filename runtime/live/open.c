/* Opens and destroys live graphs, and stops them when their runtime is closed. */
#include "live/acquire.h"
#include "live/add.h"
#include "live/buffers.h"
#include "live/cache.h"
#include "live/chunks.h"
#include "live/outlines.h"
#include "live/report.h"
#include "live/threads.h"

#include <stdlib.h>

/* Closing the runtime ---------------------------------------------------------------------------------------------- */

/* Device work that has been admitted goes on, since it ends by itself. */
static void begin_closing(live_t *live, void *unused) {
  (void)unused;
  kedge_error reason;
  error_set(&reason, KEDGE_ERROR_CANCELLED, "the runtime was closed");
  live->closing = failure_new(&live->pool, &reason);
  live->may_have_room = true;
  chunks_cancel_solos(live);
}

static void refuse_the_rest(live_t *live, void *unused) {
  (void)unused;
  live_must(live, error_copy(&live->trap.error, &live->closing->error));
}

static void close_guest(runtime_guest_t *guest) {
  live_t *live = CONTAINER_OF(guest, live_t, guest);
  live_call(live, begin_closing, NULL, NULL);
  acquire_all(live, UINT64_MAX, NULL);
  report_in_env_file(live);
  live_call(live, refuse_the_rest, NULL, NULL);
  threads_stop(live);
  live_lock(live, NULL);
  kedge_graph *orphan = live->is_orphan ? live->graph : NULL;
  live_unlock(live);
  latch_set(live->runtime, &live->closed_latch);
  kedge_graph_destroy(orphan);
}

/* Destroying ------------------------------------------------------------------------------------------------------- */

static void note_plans_gone(void *context) {
  live_t *live = context;
  latch_set(live->runtime, &live->plans_latch);
}

/* Returns false if the runtime is being closed, and has taken the graph off its list to stop it. */
static bool leave_runtime(live_t *live) {
  mutex_lock(&live->runtime->lock);
  const bool was_listed = live->guest.is_listed;
  if (was_listed) LIST_REMOVE(&live->guest, link);
  live->guest.is_listed = false;
  mutex_unlock(&live->runtime->lock);
  return was_listed;
}

/* A run lets go of its plan a moment after its on_done, and plans borrow the graph's kernels and states. */
static void free_live(live_t *live) {
  kedge_runtime *runtime = live->runtime;
  backend_t *backend = runtime->backend;
  cache_destroy(live);
  declaration_release(live->unfinished);
  if (live->plans_gone) {
    finalizers_release(live->plans_gone);
    latch_wait(runtime, &live->plans_latch, UINT64_MAX);
  }
  for (uint32_t i = 0; backend->ops->close_shared_state && i < live->states.count; i++)
    if (!live->state_is_shared.items[i]) backend->ops->close_shared_state(backend, &live->states.items[i]);
  kernels_release(&live->kernels, backend);
  buffers_destroy(live);
  outlines_destroy(live);
  if (live->draft) live->draft->buffers.count = 0; /* A draft has no references to its stores. */
  declaration_release(live->draft);
  arena_clear(&live->arena);
  uv_cond_destroy(&live->wake_timer);
  uv_cond_destroy(&live->wake_preparer);
  mutex_destroy(&live->live_lock);
  free(live);
  runtime_trim_pool(runtime);
  runtime_release(runtime);
}

static void make_orphan(live_t *live) {
  const bool has_lock = live_is_reentered(live);
  if (!has_lock) live_lock(live, NULL);
  live->is_orphan = true;
  if (!has_lock) live_unlock(live);
}

/* The graph must be finished while its runtime takes runs, so it stays on the list until then. */
static bool destroy(kedge_graph *graph) {
  live_t *live = graph->live;
  if (runtime_check(live->runtime, NULL)) return false;
  if (workers_in_callback(&live->runtime->workers)) {
    make_orphan(live);
    return false;
  }
  acquire_all(live, UINT64_MAX, NULL);
  if (leave_runtime(live)) report_in_env_file(live);
  else latch_wait(live->runtime, &live->closed_latch, UINT64_MAX);
  threads_stop(live);
  free_live(live);
  return true;
}

/* Opening ---------------------------------------------------------------------------------------------------------- */

static bool is_reentered(const kedge_graph *graph) { return live_is_reentered(graph->live); }

static const live_ops_t LIVE_OPS = {is_reentered, destroy, buffers_take, add_take_node, add_repeat_kernel};

static void init_lists(live_t *live) {
  TAILQ_INIT(&live->idle_outlines);
  TAILQ_INIT(&live->spare_outlines);
  STAILQ_INIT(&live->spare_items);
  STAILQ_INIT(&live->ready);
  STAILQ_INIT(&live->starved);
  TAILQ_INIT(&live->running);
  TAILQ_INIT(&live->solos);
  TAILQ_INIT(&live->unswept);
  for (size_t i = 0; i < COUNT_OF(live->spare_chunks); i++) TAILQ_INIT(&live->spare_chunks[i]);
  TAILQ_INIT(&live->spare_plans);
  TAILQ_INIT(&live->to_prepare);
  for (plan_kind_t kind = 0; kind < PLAN_KINDS; kind++) TAILQ_INIT(&live->idle_plans[kind]);
  for (int device = 0; device < MAX_DEVICES; device++) TAILQ_INIT(&live->devices[device].mirrors);
}

static live_t *new_live(kedge_runtime *runtime, kedge_graph *graph, const kedge_live_desc *desc) {
  live_t *live = calloc(1, sizeof *live);
  if (!live) return NULL;
  runtime_retain(runtime);
  live->graph = graph;
  live->runtime = runtime;
  live->staging = graph->declared;
  live->id = graph->declared->id;
  live->max_pending = desc->max_pending ? desc->max_pending : DEFAULT_MAX_PENDING;
  live->has_limit = desc->memory_limit > 0;
  live->arena.trap = &live->trap;
  live->pool.arena = &live->arena;
  live->own_instance.device = MEMORY_NONE;
  live->guest.close = close_guest;
  mutex_init(&live->live_lock);
  live->live_lock.next_in_order = &runtime->lock;
  uv_cond_init(&live->wake_timer);
  uv_cond_init(&live->wake_preparer);
  init_lists(live);
  return live;
}

/* Devices on one GPU share its memory. */
static kedge_status find_limits(live_t *live, size_t asked, kedge_error *error) {
  live->least_limit = SIZE_MAX;
  for (int device = 0; device < live_device_count(live); device++) {
    kedge_device_info info = {.struct_size = sizeof info};
    kedge_status status = kedge_device_describe(live->runtime, KEDGE_DEVICE(device), &info, error);
    if (status) return status;
    size_t sharers =
        (size_t)__builtin_popcountll(live->runtime->backend->shares_memory[device] | bit((unsigned)device));
    live->devices[device].limit =
        asked ? MIN(asked, info.free_memory) : (info.free_memory - info.free_memory / FREE_PART_LEFT) / sharers;
    live->least_limit = MIN(live->least_limit, live->devices[device].limit);
  }
  return KEDGE_OK;
}

static kedge_status join_runtime(live_t *live, kedge_error *error) {
  kedge_runtime *runtime = live->runtime;
  mutex_lock(&runtime->lock);
  live->guest.is_listed = !runtime->is_closing;
  if (live->guest.is_listed) LIST_INSERT_HEAD(&runtime->guests, &live->guest, link);
  mutex_unlock(&runtime->lock);
  return live->guest.is_listed ? KEDGE_OK : error_set(error, KEDGE_ERROR_CANCELLED, "the runtime was closed");
}

static kedge_status start(live_t *live, const kedge_live_desc *desc, kedge_error *error) {
  live->draft = declaration_create(&live->trap);
  live->plans_gone = malloc(sizeof *live->plans_gone);
  if (live->plans_gone) *live->plans_gone = (finalizer_t){1, note_plans_gone, live};
  if (!live->draft || !live->plans_gone) return error_no_memory(error);
  live->draft->id = live->id;
  live->draft->is_chunk = true;
  kedge_status status = find_limits(live, desc->memory_limit, error);
  if (!status) status = threads_start(live, error);
  return status ? status : join_runtime(live, error);
}

kedge_status kedge_graph_open(kedge_runtime *runtime, const kedge_live_desc *given_desc, kedge_graph **graph_out,
                              kedge_error *error) {
  DEFER_CANCELLATION();
  if (!graph_out)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "kedge_graph_open has nowhere to put the graph: its third argument is NULL");
  *graph_out = NULL;
  kedge_live_desc desc;
  kedge_status status = runtime_refusal(runtime, error);
  if (!status) status = desc_read(&desc, given_desc, DESC_TYPE(kedge_live_desc), error);
  if (status) return status;
  kedge_graph *graph = kedge_graph_create();
  live_t *live = kedge_graph_status(graph, NULL) ? NULL : new_live(runtime, graph, &desc);
  status = live ? start(live, &desc, error) : error_no_memory(error);
  if (status) {
    if (live) threads_stop(live);
    if (live) free_live(live);
    kedge_graph_destroy(graph);
    return status;
  }
  graph->live = live;
  graph->live_ops = &LIVE_OPS;
  *graph_out = graph;
  return error_clear(error);
}
