#include "live/buffers.h"

#include "live/cache.h"
#include "live/chunks.h"
#include "live/items.h"
#include "live/mirrors.h"
#include "live/outlines.h"
#include "live/residency.h"
#include "live/shadow.h"
#include "live/streams.h"

#include <stdlib.h>

/* Judging homes ---------------------------------------------------------------------------------------------------- */

static kedge_status judge(const live_t *live, uint32_t index, rect_t area, home_span_t *home, kedge_error *error) {
  const buffer_decl_t *declared = &live->staging->buffers.items[index];
  *home = home_span_of(live->staging, index, declared->home, home->written);
  return home_locate_part(live->runtime, live->staging, area, home, error);
}

/* A home need be valid only where nodes use it. Most are valid throughout, which spares each access the question. */
kedge_status buffers_judge(const live_t *live, uint32_t index, rect_t area, bool writes, kedge_error *error) {
  live_buffer_t *buffer = live->graph->handles.buffers.items[index];
  if (writes ? buffer->is_writable : buffer->is_readable) return KEDGE_OK;
  home_span_t home = {.written = writes};
  if (writes && buffer->is_readable && !buffer->has_write_verdict) {
    buffer->has_write_verdict = true;
    buffer->is_writable = !judge(live, index, buffer_area(&buffer->declared), &home, NULL);
    if (buffer->is_writable) return KEDGE_OK;
  }
  kedge_status status = judge(live, index, area, &home, error);
  if (status || memory_serves(home.memory, buffer->home)) return status;
  return error_set(error, KEDGE_ERROR_INVALID,
                   "%s: its home began in %s, but %s lies in %s: add a buffer for each part", buffer->claim.label.text,
                   memory_label(buffer->home).text, rect_label(area).text, memory_label(home.memory).text);
}

/* A home that is only partly pinned is copied as pageable. */
static kedge_status locate_home(const live_t *live, live_buffer_t *buffer, uint32_t index, kedge_error *error) {
  home_span_t home = {0};
  buffer->is_readable = !judge(live, index, buffer_area(&buffer->declared), &home, error);
  if (!buffer->is_readable && (home.memory == MEMORY_NONE || error->status != KEDGE_ERROR_INVALID))
    return error->status;
  buffer->home = buffer->is_readable || memory_is_device(home.memory) ? home.memory : MEMORY_PAGEABLE;
  buffer->claim.span = home;
  buffer->claim.span.written = !buffer->declared.constant;
  return KEDGE_OK;
}

/* Adding ----------------------------------------------------------------------------------------------------------- */

static live_buffer_t *new_buffer(live_t *live, uint32_t index) {
  const size_t replicas = (size_t)live_device_count(live) + 1;
  const size_t size = sizeof(live_buffer_t) + replicas * sizeof(live_replica_t);
  live_buffer_t *buffer = LIST_FIRST(&live->spare_buffers);
  if (buffer) LIST_REMOVE(buffer, link);
  else buffer = arena_alloc(&live->arena, 1, size);
  memset(buffer, 0, size);
  buffer->declared = live->staging->buffers.items[index];
  buffer->number = live->graph->new_view.buffer;
  buffer->home = MEMORY_NONE;
  buffer->is_readable = buffer->declared.kind != BUFFER_HOME;
  buffer->is_writable = buffer->is_readable;
  buffer->claim.label = buffer_decl_label(live->staging, &buffer->declared, buffer->number);
  const piece_set_t disjoint = {&live->pool, buffer->declared.count};
  const piece_set_t overlapping = {&live->pool, disjoint.width, .may_overlap = true};
  buffer->waiting = (users_t){disjoint, overlapping};
  buffer->admitted = buffer->waiting;
  buffer->contents = (piece_set_t){&live->pool, disjoint.width, .has_contents = true};
  buffer->lent = overlapping;
  const memory_id_t host = buffer_extent(&buffer->declared) > LARGEST_PINNED_MIRROR ? MEMORY_PAGEABLE : MEMORY_PINNED;
  for (size_t i = 0; i < replicas; i++)
    buffer->replicas[i] = (live_replica_t){buffer, .memory = i ? (memory_id_t)(i - 1) : host, .arrivals = disjoint};
  LIST_INSERT_HEAD(&live->buffers, buffer, link);
  return buffer;
}

static void free_buffer(live_t *live, live_buffer_t *buffer) {
  if (buffer->is_claimed) live_homes_remove(live->runtime, &buffer->claim);
  if (buffer->store) store_release(buffer->store);
  free(buffer->shadow);
  buffer->shadow = NULL;
  LIST_REMOVE(buffer, link);
  LIST_INSERT_HEAD(&live->spare_buffers, buffer, link);
}

/* One byte stands for all of a store, as it does in a plan. */
static kedge_status take_store(const live_t *live, live_buffer_t *buffer, kedge_error *error) {
  kedge_store *store = buffer->declared.store;
  if (store->runtime != live->runtime)
    return error_set(error, KEDGE_ERROR_INVALID, "%s belongs to another runtime: open the graph on that one",
                     buffer->claim.label.text);
  store_retain(store);
  buffer->store = store;
  const uintptr_t base = (uintptr_t)store->shards[0].base;
  buffer->claim.span = (home_span_t){base, base + 1, 1, 1, .written = true};
  if (store->shard_count != 1) return KEDGE_OK;
  buffer->declared.kind = BUFFER_HOME;
  buffer->declared.home = store->shards[0].base;
  buffer->home = store->shards[0].device;
  location_t location;
  kedge_status status =
      live->runtime->backend->ops->locate(live->runtime->backend, buffer->declared.home, &location, error);
  buffer->claim.span.allocation = location.allocation;
  return status;
}

static kedge_status take_home(live_t *live, live_buffer_t *buffer, uint32_t index, kedge_error *error) {
  const uint8_t kind = buffer->declared.kind;
  kedge_status status = place_check(buffer->declared.place, live_device_count(live), buffer->claim.label.text, error);
  if (status || !buffer->declared.count || (kind != BUFFER_HOME && kind != BUFFER_STORE)) return status;
  status = kind == BUFFER_STORE ? take_store(live, buffer, error) : locate_home(live, buffer, index, error);
  if (!status) status = live_homes_add(live->runtime, &buffer->claim, error);
  buffer->is_claimed = !status;
  return status;
}

static void fill_contents(live_t *live, live_buffer_t *buffer) {
  contents_t contents = {0};
  if (buffer->home != MEMORY_NONE) {
    live_replica_t *home = replica_in(buffer, buffer->home);
    home->base = buffer->declared.home;
    home->memory = buffer->home;
    home->allocation = buffer->claim.span.allocation;
    contents_set_in(&contents, buffer->home, true);
    contents.is_acquired = live->runtime->check && !memory_is_device(buffer->home);
  }
  if (contents.is_acquired) {
    buffer->shadow = calloc(MAX(buffer_extent(&buffer->declared), 1), 1);
    if (!buffer->shadow) live_must(live, error_no_memory(&live->trap.error));
  }
  if (buffer->declared.count) pieces_set_contents(&buffer->contents, buffer_area(&buffer->declared), contents);
}

typedef struct {
  kedge_error refusal;
  bool has_drops;
} taking_t;

static void take_buffer(live_t *live, void *context) {
  taking_t *taking = context;
  const uint32_t index = live->staging->buffers.count - 1;
  live_must(live, runtime_check(live->runtime, &live->trap.error));
  live_buffer_t *buffer = new_buffer(live, index);
  taking->has_drops = live->drops > 0;
  if (take_home(live, buffer, index, &taking->refusal)) {
    free_buffer(live, buffer);
    return;
  }
  error_clear(&taking->refusal);
  fill_contents(live, buffer);
  live->graph->handles.buffers.items[index] = buffer;
}

static bool drops_have_ended(live_t *live, void *unused) {
  (void)unused;
  chunks_cut(live);
  return !live->drops;
}

/* The home may still belong to a buffer whose drop did not wait. */
void buffers_take(kedge_graph *graph) {
  DEFER_CANCELLATION();
  live_t *live = graph->live;
  taking_t taking;
  if (live_call(live, take_buffer, &taking, &graph->trap.error) || !taking.refusal.status) return;
  if (taking.has_drops && !wait_check_allowed(live->runtime, NULL) &&
      (live_wait(live, drops_have_ended, NULL, UINT64_MAX, &graph->trap.error) ||
       live_call(live, take_buffer, &taking, &graph->trap.error)))
    return;
  error_copy(&graph->trap.error, &taking.refusal);
}

/* Dropping --------------------------------------------------------------------------------------------------------- */

void buffers_send_home(live_t *live, live_buffer_t *buffer) {
  if (buffer->home == MEMORY_NONE) return;
  shadow_check(live, buffer, buffer_area(&buffer->declared), NULL);
  residency_fetch(live, buffer, buffer_area(&buffer->declared), buffer->home, false);
}

/* A drop waits first for the items that use the buffer, and then for the chunks. */
void buffers_go_on_dropping(live_t *live, item_t *item) {
  live_buffer_t *buffer = item->dropped;
  const rect_t all = buffer_area(&buffer->declared);
  if (!item->is_draining && buffer->declared.count) {
    item->is_draining = true;
    if (!item->discards) buffers_send_home(live, buffer);
    mirrors_release_all(live, buffer);
    item_wait_for_users(live, item, &buffer->admitted, all, true);
    if (item->blockers) return;
  }
  chunks_sweep(live); /* Their pieces lie in the buffer's sets. */
  if (buffer->declared.count) pieces_carve(&buffer->contents, all);
  if (buffer->declared.kind == BUFFER_STORE) {
    cache_forget_store(live, buffer->declared.store);
    outlines_forget_store(live, buffer->declared.store);
  }
  free_buffer(live, buffer);
  if (item->has_ended) *item->has_ended = true;
  live->drops--;
  item_end(live, item);
}

typedef struct {
  live_buffer_t *buffer;
  bool discards, waits, has_ended;
  finalizer_t *release; /* NULL once the graph has it */
} dropping_t;

static void begin_drop(live_t *live, void *context) {
  dropping_t *dropping = context;
  live_buffer_t *buffer = dropping->buffer;
  const rect_t all = buffer_area(&buffer->declared);
  item_t *item = item_new(live, ITEM_DROP);
  item->dropped = buffer;
  item->discards = dropping->discards;
  item->has_ended = dropping->waits ? &dropping->has_ended : NULL;
  finalizers_move(&item->finalizers, &dropping->release);
  live->drops++;
  if (buffer->declared.count) {
    streams_follow(live, &(access_t){buffer, all, .mode = MODE_WRITE}, true, NULL);
    item_wait_for_users(live, item, &buffer->waiting, all, true);
  }
  if (!item->blockers) buffers_go_on_dropping(live, item);
}

static bool drop_has_ended(live_t *live, void *context) {
  chunks_cut(live);
  return ((const dropping_t *)context)->has_ended;
}

static finalizer_t *new_finalizer(const kedge_drop_desc *desc) {
  finalizer_t *finalizer = desc->release ? malloc(sizeof *finalizer) : NULL;
  if (finalizer) *finalizer = (finalizer_t){1, desc->release, desc->user};
  return finalizer;
}

/* The caller is about to free the home, so a drop that is misplaced fails the graph but is still carried out. Returns
 * whether the caller still has to call `release`. */
static bool drop(kedge_graph *graph, const kedge_drop_desc *desc, const use_decl_t *use) {
  live_t *live = graph->live;
  kedge_error error;
  dropping_t dropping = {graph->handles.buffers.items[use->buffer], desc->discard};
  if (!dropping.buffer) return true;
  if (!rect_equal(use->area, buffer_area(&dropping.buffer->declared))) {
    error_set(&error, KEDGE_ERROR_INVALID, "kedge_drop_buffer was given a part of %s: give the whole view",
              dropping.buffer->claim.label.text);
    kedge_graph_fail(graph, error.status, error.message);
  }
  if (graph_check_closed(graph, &error)) kedge_graph_fail(graph, error.status, error.message);
  dropping.release = new_finalizer(desc);
  const bool has_finalizer = dropping.release != NULL;
  const uint8_t kind = dropping.buffer->declared.kind;
  dropping.waits = !has_finalizer && (kind == BUFFER_HOME || kind == BUFFER_STORE || desc->release);
  const bool may_wait = !wait_check_allowed(live->runtime, &error);
  if (dropping.waits && !may_wait)
    kedge_graph_fail(graph, error.status, "kedge_drop_buffer cannot wait inside a callback: give it a `release`");
  dropping.waits &= may_wait;
  graph_drop_buffer(graph, desc->buffer);

  bool is_broken = live_call(live, begin_drop, &dropping, NULL);
  if (may_wait && (dropping.waits || is_broken)) live_wait(live, drop_has_ended, &dropping, UINT64_MAX, NULL);
  finalizers_release(dropping.release);
  if (!graph->trap.error.status) graph_forget_nodes(graph);
  return !has_finalizer;
}

void kedge_drop_buffer(kedge_graph *graph, const kedge_drop_desc *given_desc) {
  DEFER_CANCELLATION();
  kedge_drop_desc desc = {0};
  kedge_error error;
  use_decl_t use;
  kedge_status status = given_desc ? desc_read(&desc, given_desc, DESC_TYPE(kedge_drop_desc), &error)
                                   : error_set(&error, KEDGE_ERROR_INVALID, "the kedge_drop_desc is NULL");
  if (!status) status = live_check_call(graph, "kedge_drop_buffer", &error);
  if (!status) status = runtime_check(graph->live->runtime, &error);
  if (!status) status = graph_find_view(graph, desc.buffer, "kedge_drop_buffer", &use, &error);
  if (status) kedge_graph_fail(graph, status, error.message);
  if ((status || drop(graph, &desc, &use)) && desc.release) desc.release(desc.user);
}

void buffers_destroy(live_t *live) {
  FOR_EACH (item, live->all_items)
    if ((*item)->kind == ITEM_FREE && (*item)->block) pool_give_back(&live->runtime->pool, (*item)->block);
  while (!LIST_EMPTY(&live->buffers)) {
    live_buffer_t *buffer = LIST_FIRST(&live->buffers);
    for (int i = 0; i <= live_device_count(live); i++) pool_give_back(&live->runtime->pool, buffer->replicas[i].block);
    free_buffer(live, buffer);
  }
}
