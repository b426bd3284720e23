#include "live/mirrors.h"

#include "live/cache.h"
#include "live/items.h"
#include "live/residency.h"
#include "live/shadow.h"
#include "model/alignment.h"

static size_t lead_of(const live_buffer_t *buffer) {
  return buffer->home == MEMORY_NONE ? 0 : (uintptr_t)buffer->declared.home % REPLICA_ALIGNMENT;
}

size_t mirror_bytes(const live_buffer_t *buffer) { return lead_of(buffer) + buffer_extent(&buffer->declared); }

/* A CUDA Graph refers to the allocation behind an address, which the pool may have replaced. */
static kedge_status allocate(live_t *live, live_replica_t *replica, kedge_error *error) {
  backend_t *backend = live->runtime->backend;
  const size_t bytes = mirror_bytes(replica->buffer);
  live_must(live, runtime_check(live->runtime, &live->trap.error));
  kedge_status status = pool_take_block(&live->runtime->pool, replica->memory, bytes, false, &replica->block, error);
  if (status) return status;
  replica->base = (char *)replica->block + lead_of(replica->buffer);
  location_t location = {0};
  if (replica->memory != MEMORY_PAGEABLE)
    live_must(live, backend->ops->locate(backend, replica->block, &location, &live->trap.error));
  replica->allocation = location.allocation;
  if (!memory_is_device(replica->memory)) return KEDGE_OK;
  TAILQ_INSERT_TAIL(&live->devices[replica->memory].mirrors, replica, link);
  live_count_memory(live, replica->memory, 0, bytes);
  return KEDGE_OK;
}

/* Freeing ---------------------------------------------------------------------------------------------------------- */

void mirrors_free(live_t *live, item_t *item) {
  pool_give_back(&live->runtime->pool, item->block);
  item->block = NULL;
  if (memory_is_device(item->memory)) {
    live->devices[item->memory].being_freed -= item->bytes;
    live_count_memory(live, item->memory, item->bytes, 0);
  }
  live->may_have_room = true;
  item_end(live, item);
}

static void release(live_t *live, live_replica_t *replica) {
  item_t *item = item_new(live, ITEM_FREE);
  item->block = replica->block;
  item->bytes = mirror_bytes(replica->buffer);
  item->memory = replica->memory;
  replica->block = NULL;
  replica->base = NULL;
  if (memory_is_device(replica->memory)) {
    TAILQ_REMOVE(&live->devices[replica->memory].mirrors, replica, link);
    live->devices[replica->memory].being_freed += item->bytes;
  }
  item_wait_for_users(live, item, &replica->buffer->admitted, buffer_area(&replica->buffer->declared), true);
  if (!item->blockers) mirrors_free(live, item);
}

void mirrors_release_all(live_t *live, live_buffer_t *buffer) {
  for (int i = 0; i <= live_device_count(live); i++)
    if (buffer->replicas[i].block) release(live, &buffer->replicas[i]);
}

/* Sends the backing what only this device has. */
static void save_contents(live_t *live, live_buffer_t *buffer, memory_id_t device) {
  const memory_id_t backing = buffer_backing(buffer);
  FOR_PIECES (piece, &buffer->contents, buffer_area(&buffer->declared)) {
    const rect_t area = piece->area;
    if (piece->contents.on_host || piece->contents.devices != bit(device)) continue;
    if (!replica_in(buffer, backing)->base)
      live_must(live, allocate(live, replica_in(buffer, backing), &live->trap.error));
    if (piece->contents.is_overwritten) continue;
    shadow_check(live, buffer, area, NULL);
    residency_fetch(live, buffer, area, backing, false);
  }
}

/* What is still nowhere else is being overwritten in the backing. */
static void forget_contents(live_buffer_t *buffer, memory_id_t device) {
  FOR_PIECES (piece, &buffer->contents, buffer_area(&buffer->declared)) {
    contents_t contents = piece->contents;
    if (!contents_are_in(&contents, device)) continue;
    contents_set_in(&contents, device, false);
    if (!contents_are_written(&contents)) contents_set_in(&contents, buffer_backing(buffer), true);
    pieces_set_contents(&buffer->contents, piece->area, contents);
  }
}

/* An idle plan goes first, since planning it again moves no data. */
static bool free_something(live_t *live, memory_id_t device) {
  if (cache_free_one(live, device)) return true;
  live_replica_t *oldest = TAILQ_FIRST(&live->devices[device].mirrors);
  while (oldest && oldest->pins) oldest = TAILQ_NEXT(oldest, link);
  if (!oldest) return false;
  save_contents(live, oldest->buffer, device);
  forget_contents(oldest->buffer, device);
  release(live, oldest);
  live->info.evictions++;
  return true;
}

static bool pins_mirror_on(const instance_t *instance, memory_id_t device) {
  for (uint32_t i = 0; i < instance->bindings.count; i++) {
    live_buffer_t *buffer = instance->bindings.items[i].buffer;
    if (buffer && binding_memory(instance, i) == device && replica_in(buffer, device)->block) return true;
  }
  return false;
}

static room_t room_to_come(const live_t *live, memory_id_t device) {
  if (live->devices[device].being_freed || cache_will_free(live, device)) return ROOM_LATER;
  for (const chunk_t *chunk = TAILQ_FIRST(&live->solos); chunk; chunk = TAILQ_NEXT(chunk, link))
    if (pins_mirror_on(&chunk->solo->instance, device)) return ROOM_LATER;
  return ROOM_NEVER;
}

static room_t free_more(live_t *live, memory_id_t device) {
  if (live->devices[device].being_freed || !free_something(live, device)) return room_to_come(live, device);
  return live->devices[device].being_freed ? ROOM_LATER : ROOM_NOW;
}

room_t mirrors_free_more(live_t *live, const instance_t *instance, uint64_t devices) {
  if (!devices) return ROOM_NEVER;
  memory_id_t fullest = first_device(devices);
  FOR_DEVICES (device, devices)
    if (live_room(live, (memory_id_t)device) < live_room(live, fullest)) fullest = (memory_id_t)device;
  mirrors_pin(instance, true);
  room_t room = free_more(live, fullest);
  mirrors_pin(instance, false);
  return room;
}

/* Providing -------------------------------------------------------------------------------------------------------- */

static live_replica_t *bound_replica(const instance_t *instance, uint32_t binding) {
  live_buffer_t *buffer = instance->bindings.items[binding].buffer;
  bool has_bytes = buffer && instance->outline->declared->buffers.items[binding].count;
  return has_bytes ? replica_in(buffer, binding_memory(instance, binding)) : NULL;
}

void mirrors_pin(const instance_t *instance, bool pins) {
  for (uint32_t i = 0; i < instance->bindings.count; i++) {
    live_replica_t *replica = bound_replica(instance, i);
    if (replica) replica->pins = pins ? replica->pins + 1 : replica->pins - 1;
  }
}

static room_t make_room(live_t *live, memory_id_t device, size_t bytes) {
  const live_device_t *state = &live->devices[device];
  bool can_free = true;
  while (can_free && state->used - state->being_freed + bytes > state->limit) can_free = free_something(live, device);
  if (state->being_freed > MOST_BYTES_BEING_FREED) return ROOM_LATER;
  return bytes <= live_room(live, device) ? ROOM_NOW : room_to_come(live, device);
}

/* Others may have taken the memory that was free when the graph was opened, so an allocation can fail within the limit.
 */
static room_t provide(live_t *live, live_replica_t *replica, bool first_in_line, kedge_error *error) {
  if (!memory_is_device(replica->memory)) return allocate(live, replica, error) ? ROOM_NEVER : ROOM_NOW;
  if (!first_in_line) return ROOM_LATER;
  const size_t bytes = mirror_bytes(replica->buffer);
  room_t room = make_room(live, replica->memory, bytes);
  if (room == ROOM_NEVER)
    error_set(error, KEDGE_ERROR_NO_MEMORY, "%zu more bytes would pass the limit of %zu on device %d", bytes,
              live->devices[replica->memory].limit, replica->memory);
  while (room == ROOM_NOW && allocate(live, replica, error))
    room = error->status == KEDGE_ERROR_NO_MEMORY ? free_more(live, replica->memory) : ROOM_NEVER;
  return room;
}

room_t mirrors_provide(live_t *live, const instance_t *instance, bool first_in_line, kedge_error *error) {
  room_t room = ROOM_NOW;
  for (uint32_t i = 0; i < instance->bindings.count && room == ROOM_NOW; i++) {
    live_replica_t *replica = bound_replica(instance, i);
    if (!replica) continue;
    if (!replica->base) {
      mirrors_pin(instance, true);
      room = provide(live, replica, first_in_line, error);
      mirrors_pin(instance, false);
    } else {
      mirrors_note_use(live, replica);
    }
  }
  return room;
}
