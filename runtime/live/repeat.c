#include "live/repeat.h"

#include "live/chunks.h"
#include "live/mirrors.h"
#include "live/outlines.h"
#include "live/place.h"
#include "live/residency.h"

static live_buffer_t *buffer_of(const live_t *live, const summary_view_t *view) {
  return live->graph->handles.buffers.items[view->buffer];
}

/* Known kernels ---------------------------------------------------------------------------------------------------- */

static known_kernel_t *entry_for(const live_t *live, const kernel_summary_t *summary) {
  uint64_t hash = 0;
  for (uint32_t i = 0; i < summary->word_count; i++) hash = hash * 33 + summary->signature[i];
  hash = hash_lightly(hash, summary->name, strlen(summary->name));
  return &live->known_kernels[hash_mix(hash, 0) % KNOWN_KERNELS];
}

/* A token or a store is part of an outline, and not just an address. */
void repeat_learn(live_t *live, const kernel_summary_t *summary, outline_t *outline) {
  for (uint32_t i = 0; i < summary->view_count; i++)
    if (!buffer_has_replicas(buffer_of(live, &summary->views[i]))) return;
  if (!live->known_kernels) live->known_kernels = ARENA_NEW(&live->arena, known_kernel_t, KNOWN_KERNELS);
  known_kernel_t *known = entry_for(live, summary);
  known->signature.count = 0;
  ARRAY_APPEND(&live->arena, known->signature, summary->signature, summary->word_count);
  known->outline = outline;
  known->serial = outline_serial(outline);
}

static outline_t *find_outline(const live_t *live, const kernel_summary_t *summary) {
  const known_kernel_t *known = live->known_kernels ? entry_for(live, summary) : NULL;
  if (!known || known->signature.count != summary->word_count ||
      memcmp(known->signature.items, summary->signature, summary->word_count * sizeof *summary->signature) != 0)
    return NULL;
  const declaration_t *declared = known->outline->declared;
  bool is_current = declared && outline_serial(known->outline) == known->serial;
  return is_current && strcmp(summary->name, declared->names.items + declared->nodes.items[0].name) == 0
             ? known->outline
             : NULL;
}

/* Variables -------------------------------------------------------------------------------------------------------- */

/* The params are the dimensions of the grid that vary, and then the values. Returns false if the outline does not allow
 * the grid. */
static bool take_params(live_t *live, const kernel_summary_t *summary, instance_t *instance) {
  const declaration_t *declared = instance->outline->declared;
  const kedge_dim largest = declared->nodes.items[0].grid;
  const unsigned blocks[] = {summary->grid.x, summary->grid.y, summary->grid.z},
                 most[] = {largest.x, largest.y, largest.z};
  instance->params.count = 0;
  ARRAY_RESERVE(&live->arena, instance->params, declared->params_size);
  char *params = instance->params.items;
  for (size_t axis = 0; axis < COUNT_OF(blocks); axis++) {
    bool varies = declared->sized_launches.count && declared->sized_launches.items[0].grid[axis] != NONE;
    if (varies ? blocks[axis] > most[axis] : blocks[axis] != most[axis]) return false;
    if (varies) params = mempcpy(params, &blocks[axis], sizeof *blocks);
  }
  for (uint32_t i = 0; i < summary->value_count; i++)
    params = mempcpy(params, summary->values[i].bytes, summary->values[i].size);
  instance->params.count = declared->params_size;
  assert(params == instance->params.items + instance->params.count);
  return true;
}

/* Whether the long way would have nothing to check or to wait for in this buffer. */
static bool is_undisturbed(const live_t *live, const live_buffer_t *buffer, const summary_view_t *view) {
  const bool writes = view->mode & MODE_WRITE;
  return buffer_has_replicas(buffer) && (writes ? buffer->is_writable : buffer->is_readable) &&
         !pieces_may_exist(&buffer->lent) && !(live->items && users_conflict(&buffer->waiting, view->area, writes));
}

static bool take_views(live_t *live, const kernel_summary_t *summary, instance_t *instance) {
  instance->bindings.count = 0;
  instance->accesses.count = 0;
  ARRAY_RESERVE(&live->arena, instance->bindings, summary->view_count);
  ARRAY_RESERVE(&live->arena, instance->accesses, summary->view_count);
  for (uint32_t i = 0; i < summary->view_count; i++) {
    const summary_view_t *view = &summary->views[i];
    live_buffer_t *buffer = buffer_of(live, view);
    if (!is_undisturbed(live, buffer, view)) return false;
    instance->bindings.items[i] =
        (binding_t){buffer, buffer_offset(buffer, view->area) - view->bytes_from_origin, MEMORY_NONE, true};
    instance->accesses.items[i] = (access_t){buffer, view->area, i, view->mode};
  }
  instance->bindings.count = summary->view_count;
  instance->accesses.count = summary->view_count;
  return true;
}

/* Admitting -------------------------------------------------------------------------------------------------------- */

/* No node has failed or may yet, none is in line to be admitted, and the node has no finalizer to keep. */
static bool goes_smoothly(const live_t *live) {
  return !live->remembers_any && !live->closing && !live->unsettled && !chunks_open_is_unsettled(live) &&
         STAILQ_EMPTY(&live->ready) && STAILQ_EMPTY(&live->starved) && !live->staging->finalizers;
}

static bool has_data_in_place(const instance_t *instance) {
  FOR_EACH (access, instance->accesses) {
    if (!replica_in(access->buffer, instance->device)->base) return false;
    if (!(access->mode & MODE_READ)) continue;
    FOR_PIECES (piece, &access->buffer->contents, access->area)
      if (!contents_are_in(&piece->contents, instance->device)) return false;
  }
  return true;
}

/* A node that goes the long way after all must not have used up a device's turn. */
static bool find_device(live_t *live, instance_t *instance) {
  const int next_device = live->next_device;
  instance->device = place_choose_device(live, instance);
  if (has_data_in_place(instance)) return true;
  live->next_device = next_device;
  return false;
}

static void join_open_chunk(live_t *live, const instance_t *instance) {
  chunks_cut_if_full(live, instance);
  chunk_t *chunk = chunks_open(live);
  FOR_EACH (access, instance->accesses) {
    live_replica_t *replica = replica_in(access->buffer, instance->device);
    mirrors_note_use(live, replica);
    chunk_follow_users(live, chunk, access);
    if ((access->mode & MODE_READ) && pieces_may_exist(&replica->arrivals))
      chunk_follow_arrivals(live, chunk, replica, access->area);
  }
  const uint32_t member = chunk_add_member(live, chunk, instance, live->next_number++);
  FOR_EACH (access, instance->accesses) {
    users_note(&access->buffer->admitted, access->area, access_stores(access), &chunk->owner, member);
    residency_write(access, instance->device);
  }
}

bool repeat_kernel(live_t *live, const kernel_summary_t *summary) {
  instance_t *instance = &live->repeated;
  instance->outline = goes_smoothly(live) ? find_outline(live, summary) : NULL;
  if (!instance->outline || !take_params(live, summary, instance) || !take_views(live, summary, instance) ||
      !find_device(live, instance))
    return false;
  if (!instance->users.count) ARRAY_PUSH(&live->arena, instance->users, NULL);
  outline_retain(live, instance->outline); /* Opening a chunk may free idle outlines. */
  join_open_chunk(live, instance);
  outline_release(live, instance->outline);
  return true;
}
