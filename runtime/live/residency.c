#include "live/residency.h"

#include "exec/peer_paths.h"
#include "live/chunks.h"
#include "live/draft.h"
#include "live/outlines.h"

bool residency_has(const live_buffer_t *buffer, rect_t area, memory_id_t memory) {
  FOR_PIECES (piece, &buffer->contents, area)
    if (contents_are_written(&piece->contents) && !contents_are_in(&piece->contents, memory)) return false;
  return true;
}

/* replica_in gives the host's one replica for either kind of host memory. */
static live_replica_t *nearest_source(const live_t *live, live_buffer_t *buffer, const contents_t *contents,
                                      memory_id_t to) {
  live_replica_t *best = contents->on_host ? replica_in(buffer, MEMORY_PAGEABLE) : NULL;
  double best_rank = best ? link_rank(peer_path_link(live->runtime, best->memory, to), best->memory, to) : 0;
  FOR_DEVICES (device, contents->devices) {
    const memory_id_t from = (memory_id_t)device;
    const double rank = link_rank(peer_path_link(live->runtime, from, to), from, to);
    if (best && rank >= best_rank) continue;
    best = replica_in(buffer, from);
    best_rank = rank;
  }
  return best;
}

/* The path is opened now, since a chunk that others have joined could not take a detour through the host. */
static bool is_device_work(const live_t *live, const live_replica_t *from, const live_replica_t *to) {
  return from->memory != MEMORY_PAGEABLE && to->memory != MEMORY_PAGEABLE &&
         peer_path_open(live->runtime, from->memory, to->memory);
}

/* To the other nodes a transfer is a read. Those that use its target must also follow its arrival there. */
static void transfer(live_t *live, rect_t area, const live_replica_t *from, live_replica_t *to, bool may_join) {
  live_buffer_t *buffer = to->buffer;
  instance_t *instance = &live->own_instance;
  draft_transfer(live, buffer, area, instance);
  instance->outline = outlines_take(live);
  instance->bindings.items[0].memory = from->memory;
  instance->bindings.items[1].memory = to->memory;

  bool joins = may_join && is_device_work(live, from, to);
  if (joins && live->open && live->open->members.count >= LONGEST_CHUNK) chunks_cut(live);
  chunk_t *chunk = joins ? chunks_open(live) : chunk_new(live);
  const access_t read = {buffer, area, .mode = MODE_READ};
  chunk_follow_users(live, chunk, &read);
  chunk_follow_arrivals(live, chunk, from, area);
  chunk_follow_arrivals(live, chunk, to, area);
  uint32_t member = chunk_add_member(live, chunk, instance, NO_NUMBER);
  outline_release(live, instance->outline);
  users_note(&buffer->admitted, area, false, &chunk->owner, member);
  pieces_carve(&to->arrivals, area);
  pieces_add(&to->arrivals, area, &chunk->owner)->member = member;
  if (buffer->shadow && !to->block) ARRAY_PUSH(&live->arena, chunk->writes, (member_write_t){read, member});
  if (!joins) chunk_start(live, chunk, NULL);
}

void residency_fetch(live_t *live, live_buffer_t *buffer, rect_t area, memory_id_t memory, bool may_join) {
  FOR_PIECES (piece, &buffer->contents, area) {
    contents_t contents = piece->contents;
    if (!contents_are_written(&contents) || contents_are_in(&contents, memory)) continue;
    const rect_t part = rect_common(piece->area, area);
    transfer(live, part, nearest_source(live, buffer, &contents, memory), replica_in(buffer, memory), may_join);
    contents_set_in(&contents, memory, true);
    pieces_set_contents(&buffer->contents, part, contents);
  }
}

void residency_write(const access_t *access, memory_id_t memory) {
  if (!(access->mode & MODE_WRITE)) return;
  contents_t contents = {0};
  if (buffer_has_replicas(access->buffer)) contents_set_in(&contents, memory, true);
  pieces_set_contents(&access->buffer->contents, access->area, contents);
}
