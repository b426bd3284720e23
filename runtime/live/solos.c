#include "live/solos.h"

#include "live/cache.h"
#include "live/chunks.h"
#include "live/items.h"
#include "live/residency.h"
#include "live/results.h"
#include "live/shadow.h"

static chunk_t *new_chunk(live_t *live, item_t *item) {
  chunk_t *chunk = chunk_new(live);
  chunk->solo = item;
  chunk_add_member(live, chunk, &item->instance, item->number);
  return chunk;
}

kedge_status solo_plan(live_t *live, item_t *item, chunk_t **chunk, kedge_error *error) {
  live_must(live, runtime_check(live->runtime, &live->trap.error));
  *chunk = new_chunk(live, item);
  kedge_status status = cache_lend(live, *chunk, error);
  if (!status) return KEDGE_OK;
  results_renumber(*chunk, error);
  chunk_discard(live, *chunk);
  return status;
}

room_t solo_make_room(live_t *live, item_t *item, bool first_in_line) {
  chunk_t *chunk = new_chunk(live, item);
  const uint64_t devices = item->needs_device ? cache_devices_of(live, chunk) : 0;
  chunk_discard(live, chunk);
  return first_in_line || !devices ? mirrors_free_more(live, &item->instance, devices) : ROOM_LATER;
}

static bool is_backing(const live_buffer_t *buffer, memory_id_t memory) {
  return memory_is_device(memory) ? memory == buffer->home : !memory_is_device(buffer->home);
}

void solo_start(live_t *live, chunk_t *chunk) {
  const instance_t *instance = &chunk->solo->instance;
  mirrors_pin(instance, true);
  FOR_EACH (access, instance->accesses) {
    if (access->mode != MODE_WRITE || chunk->solo->result.cause || !buffer_has_replicas(access->buffer) ||
        !is_backing(access->buffer, binding_memory(instance, access->binding)))
      continue;
    FOR_PIECES (piece, &access->buffer->contents, access->area) {
      contents_t contents = piece->contents;
      contents.is_overwritten = true;
      pieces_set_contents(&access->buffer->contents, rect_common(piece->area, access->area), contents);
    }
  }
  chunk_start(live, chunk, NULL);
}

/* A node that began and did not succeed may have written any part. An update leaves the latest value there is. After a
 * plain write, an older value elsewhere is the last that can be trusted. */
static void mark_partly_written(const access_t *access, memory_id_t memory) {
  if (!buffer_has_replicas(access->buffer)) return;
  if (access->mode & MODE_READ) {
    residency_write(access, memory);
    return;
  }
  FOR_PIECES (piece, &access->buffer->contents, access->area) {
    contents_t contents = piece->contents;
    contents_set_in(&contents, memory, false);
    if (!contents_are_written(&contents)) contents = piece->contents;
    contents.is_overwritten = false;
    pieces_set_contents(&access->buffer->contents, rect_common(piece->area, access->area), contents);
  }
}

static void find_result(live_t *live, const chunk_t *chunk) {
  result_t *result = &chunk->solo->result;
  const bool has_failed = chunk->run->error_rank == RANK_NODE;
  if (!has_failed && (result->cause || kedge_run_outcome(chunk->run, (kedge_node){live->id, 0}) == KEDGE_NODE_DONE))
    return;
  kedge_error error = chunk->run->error;
  results_renumber(chunk, &error);
  failure_t *cause = failure_new(&live->pool, &error);
  failure_release(&live->pool, result->cause);
  *result = (result_t){cause, !has_failed};
}

void solo_end(live_t *live, const chunk_t *chunk) {
  item_t *item = chunk->solo;
  const bool has_begun = !item->result.cause;
  find_result(live, chunk);
  results_remember(live, item->number, item->result);
  FOR_EACH (access, item->instance.accesses) {
    if (!(access->mode & MODE_WRITE)) continue;
    const memory_id_t memory = binding_memory(&item->instance, access->binding);
    if (has_begun && !memory_is_device(memory)) shadow_refresh(access->buffer, access->area);
    if (!item->result.cause) residency_write(access, memory);
    else if (has_begun) mark_partly_written(access, memory);
  }
  FOR_EACH (access, item->instance.accesses) results_mark(live, access, item->result);
  mirrors_pin(&item->instance, false);
  item_end(live, item);
}
