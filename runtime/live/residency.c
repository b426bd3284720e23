#include "live/residency.h"

#include "live/chunks.h"
#include "live/draft.h"
#include "live/outlines.h"

bool residency_has(const live_buffer_t *buffer, rect_t area, memory_id_t memory) {
  FOR_PIECES (piece, &buffer->contents, area)
    if (contents_are_written(&piece->contents) && !contents_are_in(&piece->contents, memory)) return false;
  return true;
}

/* A copy between devices that reach each other is the fastest, and one between any others goes through the host. */
static live_replica_t *choose_source(const live_t *live, live_buffer_t *buffer, const contents_t *contents,
                                     memory_id_t to) {
  FOR_DEVICES (device, contents->devices)
    if (machine_connects(&live->runtime->backend->machine, (memory_id_t)device, to))
      return replica_in(buffer, (memory_id_t)device);
  return replica_in(buffer, contents->on_host ? MEMORY_PAGEABLE : first_device(contents->devices));
}

static bool is_device_work(const live_t *live, const live_replica_t *from, const live_replica_t *to) {
  return from->memory != MEMORY_PAGEABLE && to->memory != MEMORY_PAGEABLE &&
         machine_connects(&live->runtime->backend->machine, from->memory, to->memory);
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
    transfer(live, part, choose_source(live, buffer, &contents, memory), replica_in(buffer, memory), may_join);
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
