#include "live/place.h"

#include "live/mirrors.h"
#include "live/residency.h"
#include "model/fitness.h"

/* Members and solos ------------------------------------------------------------------------------------------------ */

/* A member must be device work that finds every view in place. Any transfer that the planner added for it would not be
 * ordered by the chunk's edges. A store is the exception, since the planner sees all its uses. */
static bool is_device_work(const live_t *live) {
  const declaration_t *staging = live->staging;
  const node_decl_t *node = staging->nodes.items;
  if (node->kind == NODE_CALLBACK) return !node->call && !node->on_skip && !staging->late_nodes.count;
  if (node_is_control(node) || staging->late_nodes.count || staging->has_clobbers || live->runtime->check) return false;
  if (node->kind != NODE_ENQUEUE) return true;
  return !live->runtime->backend->machine.enqueues_on_host && !node->on_skip && !node->ticket && !node->rendezvous;
}

typedef struct {
  size_t mirrors, planned; /* bytes on one device: in mirrors, and in the node's plan */
  bool is_in_place;
} needs_t;

static needs_t find_needs(live_t *live) {
  const declaration_t *staging = live->staging;
  const node_kind_t kind = staging->nodes.items[0].kind;
  needs_t needs = {.is_in_place = true};
  live->drafts++;
  FOR_EACH (use, staging->uses) {
    live_buffer_t *buffer = live->graph->handles.buffers.items[use->buffer];
    if (!declared_use_has_bytes(staging, use)) continue;
    if (!buffer || use->reduction || !buffer_has_replicas(buffer))
      needs.planned += rect_size(use->area) * staging->buffers.items[use->buffer].element_size;
    if (!buffer) continue;
    if (buffer_has_replicas(buffer) ? use->implicit && !memory_is_device(buffer->home)
                                    : kind == NODE_COPY || kind == NODE_FILL)
      needs.is_in_place = false;
    bool is_at_home = memory_is_device(buffer->home) && live_device_count(live) == 1;
    if (buffer_has_replicas(buffer) && !is_at_home && buffer->drafted_in != live->drafts)
      needs.mirrors += mirror_bytes(buffer);
    buffer->drafted_in = live->drafts;
  }
  return needs;
}

/* A member cannot wait for its plan's memory, so it may need only a little, and under a limit none. */
draft_form_t place_classify(live_t *live, item_t *item) {
  const node_kind_t kind = live->staging->nodes.items[0].kind;
  const needs_t needs = find_needs(live);
  item->must_stream = kind != NODE_CALLBACK && needs.mirrors > live->least_limit;
  item->instance.streams = item->must_stream;
  item->is_solo = !is_device_work(live);
  if (kind != NODE_CALLBACK &&
      (item->must_stream || !needs.is_in_place || needs.planned > (live->has_limit ? 0 : MOST_PLANNED_BYTES)))
    item->is_solo = true;
  if (live->runtime->check) return DRAFT_EXACT;
  return kind == NODE_KERNEL && !item->is_solo ? DRAFT_ADDRESSES : DRAFT_AREAS;
}

/* Bindings --------------------------------------------------------------------------------------------------------- */

static bool has_mirror(const live_t *live, live_buffer_t *buffer) {
  for (int device = 0; device < live_device_count(live); device++)
    if (replica_in(buffer, (memory_id_t)device)->block) return true;
  return false;
}

/* A copy node is mostly a user's own upload or download, which needs no mirror of a home on the host. */
static void bind_copy_or_fill(const live_t *live, item_t *item, node_kind_t kind) {
  memory_id_t fixed = MEMORY_NONE;
  FOR_EACH (binding, item->instance.bindings) {
    live_buffer_t *buffer = binding->buffer;
    if (!buffer) continue;
    if (buffer->home == MEMORY_NONE) binding->memory = memory_of_place(buffer->declared.place);
    else if (memory_is_device(buffer->home) || (kind == NODE_COPY && !has_mirror(live, buffer)))
      binding->memory = buffer->home;
    if (binding->memory == MEMORY_NONE) continue;
    if (!memory_is_device(binding->memory) || (fixed != MEMORY_NONE && fixed != binding->memory)) item->is_solo = true;
    fixed = binding->memory;
  }
  if (memory_is_device(fixed)) item->instance.device = fixed;
}

/* A buffer lies where the first node with device work uses it, and otherwise on the host. */
static void bind_by_nodes(item_t *item) {
  enum { UNDECIDED = MEMORY_NONE + 1 };
  const declaration_t *declared = item->instance.outline->declared;
  binding_t *bindings = item->instance.bindings.items;
  FOR_EACH (binding, item->instance.bindings)
    if (binding->memory == MEMORY_NONE) binding->memory = UNDECIDED;
  FOR_EACH (node, declared->nodes) {
    if (node->kind == NODE_CALLBACK || node_is_control(node)) continue;
    item->needs_device = true;
    FOR_RANGE (i, node->uses) {
      binding_t *binding = &bindings[declared->uses.items[i].buffer];
      if (binding->memory == UNDECIDED) binding->memory = memory_of_place(node->place);
    }
  }
  FOR_EACH (binding, item->instance.bindings)
    if (binding->memory == UNDECIDED) binding->memory = MEMORY_PAGEABLE;
}

void place_bindings(const live_t *live, item_t *item) {
  const node_kind_t kind = item->instance.outline->declared->nodes.items[0].kind;
  bind_by_nodes(item);
  if (!item->must_stream && (kind == NODE_COPY || kind == NODE_FILL) &&
      !item->instance.outline->declared->late_nodes.count)
    bind_copy_or_fill(live, item, kind);
}

/* Devices ---------------------------------------------------------------------------------------------------------- */

static uint64_t devices_reaching(const instance_t *instance, const use_decl_t *use) {
  const buffer_decl_t *buffer = &instance->outline->declared->buffers.items[use->buffer];
  if (buffer->kind != BUFFER_STORE)
    return place_is_device(buffer->place) ? bit(memory_of_place(buffer->place)) : UINT64_MAX;
  uint64_t devices = 0;
  for (const shard_t *shard = buffer->store->shards; shard < buffer->store->shards + buffer->store->shard_count;
       shard++)
    if (rect_contains(shard->stored, use->area)) devices |= bit(shard->device);
  return devices;
}

/* These are the planner's rules, by which the node has been checked. */
static uint64_t allowed_devices(const live_t *live, const instance_t *instance) {
  const declaration_t *declared = instance->outline->declared;
  const node_decl_t *node = declared->nodes.items;
  if (node->place) return bit(memory_of_place(node->place));
  const kernel_facts_t *kernel = node->kind == NODE_KERNEL ? &live->kernels.items[node->kernel] : NULL;
  const machine_t *machine = &live->runtime->backend->machine;
  uint64_t allowed = kernel ? fit_devices(machine, kernel, node) : machine_all_devices(machine);
  FOR_RANGE (i, node->uses)
    if (declared->uses.items[i].implicit && declared_use_has_bytes(declared, &declared->uses.items[i]))
      allowed &= devices_reaching(instance, &declared->uses.items[i]);
  return kernel && kernel->variable && (allowed & first_with_code(kernel)) ? first_with_code(kernel) : allowed;
}

/* A device draws a node by the bytes that it would save moving. What the host has too is no reason for a reader, or
 * weights that every node reads would draw all work to one device. A store's shard outweighs all of that. */
static double pull_of(const access_t *access, memory_id_t device) {
  const double per_element = (double)access->buffer->declared.element_size * (access->mode & MODE_WRITE ? 2 : 1);
  double pull = 0;
  if (access->buffer->declared.kind == BUFFER_STORE) {
    const kedge_store *store = access->buffer->store;
    for (const shard_t *shard = store->shards; shard < store->shards + store->shard_count && !store->replicated;
         shard++)
      if (shard->device == device && rect_overlaps(shard->owned, access->area))
        pull += 1e9 * per_element * (double)rect_size(rect_common(shard->owned, access->area));
    return pull;
  }
  FOR_PIECES (piece, &access->buffer->contents, access->area)
    if (contents_are_in(&piece->contents, device) && ((access->mode & MODE_WRITE) || !piece->contents.on_host))
      pull += per_element * (double)rect_size(rect_common(piece->area, access->area));
  bool has_room = (access->mode & MODE_WRITE) && replica_in(access->buffer, device)->base;
  return has_room ? pull + 1 : pull;
}

/* The devices take turns, in proportion to their speeds: one of speed 0.25 takes every fourth of its turns. */
static memory_id_t take_turn(live_t *live, uint64_t allowed) {
  for (;;) {
    const uint64_t later = allowed & ~(bit((unsigned)live->next_device) - 1);
    const memory_id_t device = first_device(later ? later : allowed);
    live->next_device = (device + 1) % MAX_DEVICES;
    live->turns_earned[device] += live->runtime->backend->costs.speeds[device];
    if (live->turns_earned[device] < 1) continue;
    live->turns_earned[device]--;
    return device;
  }
}

/* A node that nothing draws starts a new line of work, and the devices take turns at those. */
static memory_id_t choose_device(live_t *live, const instance_t *instance, uint64_t allowed) {
  memory_id_t best = MEMORY_NONE;
  double best_pull = 0;
  FOR_DEVICES (device, allowed) {
    double pull = 0;
    FOR_EACH (access, instance->accesses) pull += pull_of(access, (memory_id_t)device);
    if (pull > best_pull) best = (memory_id_t)device;
    best_pull = MAX(best_pull, pull);
  }
  return best != MEMORY_NONE ? best : take_turn(live, allowed);
}

memory_id_t place_choose_device(live_t *live, const instance_t *instance) {
  if (live_device_count(live) == 1) return 0;
  const uint64_t allowed = allowed_devices(live, instance);
  return has_several(allowed) ? choose_device(live, instance, allowed) : first_device(allowed);
}

void place_on_device(live_t *live, item_t *item) {
  if (item->needs_device && item->instance.device == MEMORY_NONE)
    item->instance.device = place_choose_device(live, &item->instance);
}

/* The first choice of a device follows where the data happens to lie, which must not decide whether the node runs. */
bool place_another_way(const live_t *live, item_t *item) {
  instance_t *instance = &item->instance;
  if (!item->needs_device) return false;
  if (!instance->streams) {
    instance->streams = true;
    return true;
  }
  item->devices_too_small |= bit(instance->device);
  const uint64_t others = allowed_devices(live, instance) & ~item->devices_too_small;
  if (!others) return false;
  instance->device = first_device(others);
  instance->streams = item->must_stream;
  return true;
}
