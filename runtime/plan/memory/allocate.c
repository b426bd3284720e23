/* The allocate pass gives each use a replica. An operation that runs where its view's home is uses the home itself.
 * Other views that overlap in one memory share a replica, so that they alias as they do in the home, and need no copies
 * between them. Where that replica would be too large, tiles.h gives them smaller ones. */
#include "plan/memory/limits.h"
#include "plan/memory/memory.h"
#include "plan/memory/tiles.h"
#include "plan/place/place.h"

/* One buffer in one memory. It has the map of aliases with the same index. */
typedef struct {
  uint32_t next; /* the same buffer in another memory, or NONE */
  memory_id_t memory;
} presence_t;

typedef struct {
  planner_t *planner;
  aliases_t aliases;
  ARRAY(presence_t) presences;
  uint32_t *first_presence; /* for each buffer */
  uint32_t *group_of;       /* for each use; NONE if it uses a home or needs no replica */
  uint32_t first_tile;      /* The groups from this one on are tiles. */
  bool *keeps_halos;        /* for each buffer: no node may clobber its shards' halos */
  rect_maps_t *written;     /* NULL, or in a body with clobbers, the parts of each store that its nodes write */
} allocator_t;

/* Homes ------------------------------------------------------------------------------------------------------------ */

/* A device works directly on a pinned home only if the view is implicit, since a copy on the device is faster. */
static bool home_serves(const replica_t *home, const view_use_t *use, memory_id_t memory) {
  if (!rect_contains(home->area, use->area)) return false;
  if (!memory_is_device(memory)) return !memory_is_device(home->memory);
  return home->memory == memory || (use->implicit && home->memory == MEMORY_PINNED);
}

static bool writes_all_of(const planner_t *planner, const operation_t *op, uint32_t buffer, rect_t area) {
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(planner, i);
    if (use->buffer == buffer && (use->mode & MODE_WRITE) && rect_contains(use->area, area)) return true;
  }
  return false;
}

/* The scope around a body knows only of the bytes that the body reads and writes, and may be using any other halo. */
static bool may_disturb_halo(const allocator_t *allocator, const view_use_t *use) {
  rect_maps_t *written = allocator->written;
  if (allocator->keeps_halos[use->buffer]) return false;
  if (!written) return true;
  rect_map_find(written, use->buffer, use->area);
  for (uint32_t i = 0; i < written->found.count; i++)
    if (rect_map_found(written, i)->value.owner == NONE) return false;
  return true;
}

/* Garbage may land in a home only where the node's results replace it, or in a halo that is fetched again. */
static bool may_clobber(const allocator_t *allocator, const operation_t *op, const view_use_t *use, uint32_t home) {
  rect_t kept = use->area;
  if (may_disturb_halo(allocator, use)) kept = rect_common(kept, home_owned(allocator->planner, home));
  return rect_empty(kept) || writes_all_of(allocator->planner, op, use->buffer, kept);
}

/* Returns the home that the operation can use for this view, or NONE. */
static uint32_t find_home(const allocator_t *allocator, const operation_t *op, const view_use_t *use) {
  planner_t *planner = allocator->planner;
  range_t homes = planner_homes(planner, use->buffer);
  uint32_t found = NONE;
  FOR_RANGE (home, homes)
    if (home_serves(planner_replica(planner, home), use, use_memory(op, use))) found = home;
  if (found == NONE || use->implicit || op_info(op)->uses_lie_apart) return found;
  if (homes.count == 1 && !planner->declared->has_clobbers) return found;
  /* If another of the operation's views cannot use this home, both go to replicas, since they may overlap. */
  FOR_RANGE (i, op->uses) {
    const view_use_t *other = planner_use(planner, i);
    if (other->buffer != use->buffer || rect_empty(other->area)) continue;
    if (!rect_contains(planner_replica(planner, found)->area, other->area)) return NONE;
    if (other->mode == MODE_CLOBBER && !may_clobber(allocator, op, other, found)) return NONE;
  }
  return found;
}

static rect_maps_t *find_written_stores(planner_t *planner) {
  rect_maps_t *written = SCRATCH(planner, rect_maps_t, 1);
  rect_maps_init(written, &planner->scratch);
  FOR_EACH (use, planner->program->uses)
    if ((use->mode & MODE_WRITE) && !rect_empty(use->area) &&
        planner_buffer(planner, use->buffer)->kind == BUFFER_STORE)
      rect_map_assign(written, use->buffer, use->area, (piece_value_t){0, NONE});
  return written;
}

/* A clobbered halo is fetched again from the shard that owns it. That copy is never skipped, provided that all the
 * store's nodes write into the owning shards. If one does not, a skip could leave the garbage in place. */
static void find_halos_to_keep(allocator_t *allocator) {
  const planner_t *planner = allocator->planner;
  FOR_EACH (op, planner->program->ops) {
    if (op->memory == MEMORY_NONE) continue;
    FOR_RANGE (i, op->uses) {
      const view_use_t *use = planner_use(planner, i);
      if (!(use->mode & MODE_WRITE) || !use_has_bytes(planner->program, use)) continue;
      uint32_t home = find_home(allocator, op, use);
      if (home == NONE || !rect_contains(home_owned(planner, home), use->area))
        allocator->keeps_halos[use->buffer] = true;
    }
  }
}

/* Alias groups ----------------------------------------------------------------------------------------------------- */

/* Pinned and pageable memory count as one here. */
static uint32_t find_or_add_presence(allocator_t *allocator, uint32_t buffer, memory_id_t memory) {
  memory = limited_memory(memory);
  uint32_t *first = &allocator->first_presence[buffer];
  for (uint32_t i = *first; i != NONE; i = allocator->presences.items[i].next)
    if (allocator->presences.items[i].memory == memory) return i;
  *first = ARRAY_PUSH(&allocator->planner->scratch, allocator->presences, (presence_t){*first, memory});
  return *first;
}

/* A fill, a copy or a fold can do its work on the host just as well. So one that would crowd a device does, and the
 * readers fetch what they need. A fold takes two replicas of its target's size. */
static void move_large_work_to_host(const planner_t *planner, operation_t *op) {
  if (!planner->device_failures || op_info(op)->runs_user_code || !memory_is_device(op->memory)) return;
  const view_use_t *target = op_use(planner->program, op, op->uses.count - 1);
  size_t padding = (rect_height(target->area) + 1) * REPLICA_ALIGNMENT; /* at most */
  if (add_saturating(use_bytes(planner->program, target), padding) > limit_of(planner, op->memory) / 2)
    op->memory = MEMORY_PAGEABLE;
}

static void find_homes_and_groups(allocator_t *allocator, const operation_t *op) {
  planner_t *planner = allocator->planner;
  FOR_RANGE (i, op->uses) {
    view_use_t *use = planner_use(planner, i);
    /* A copy reads its source wherever that happens to be valid, which the move pass finds. */
    if (!use_has_bytes(planner->program, use) || (op->kind == OP_COPY && use->mode == MODE_READ)) continue;
    use->replica = find_home(allocator, op, use);
    if (use->replica != NONE) continue;
    uint32_t map = find_or_add_presence(allocator, use->buffer, use_memory(op, use));
    allocator->group_of[i] = aliases_add(&allocator->aliases, map, use_replica_area(planner->program, op, use));
  }
}

/* Replicas --------------------------------------------------------------------------------------------------------- */

/* Says for each buffer whether its replicas on the host are pinned. They are if the user asked for that, or if the
 * buffer's bytes come from a device or go to one. */
static const bool *find_pinned_buffers(const allocator_t *allocator) {
  const planner_t *planner = allocator->planner;
  bool *pinned = ARENA_NEW(&allocator->planner->scratch, bool, planner->program->buffers.count);
  for (uint32_t i = 0; i < planner->program->buffers.count; i++) {
    range_t homes = planner_homes(planner, i);
    pinned[i] = planner_buffer(planner, i)->place == KEDGE_PINNED ||
                (homes.count && memory_is_device(planner_replica(planner, homes.first)->memory));
    for (uint32_t at = allocator->first_presence[i]; at != NONE; at = allocator->presences.items[at].next)
      if (memory_is_device(allocator->presences.items[at].memory)) pinned[i] = true;
  }
  FOR_EACH (use, planner->program->uses)
    if (use->memory == MEMORY_PINNED) pinned[use->buffer] = true;
  FOR_EACH (op, planner->program->ops) {
    if (op->kind != OP_COPY) continue;
    uint32_t from = op_use(planner->program, op, 0)->buffer, to = op_use(planner->program, op, 1)->buffer;
    if (pinned[from]) pinned[to] = true;
    if (pinned[to]) pinned[from] = true;
  }
  return pinned;
}

static uint32_t find_or_add_replica(allocator_t *allocator, uint32_t use, memory_id_t memory, const bool *pinned) {
  planner_t *planner = allocator->planner;
  uint32_t group = aliases_root(&allocator->aliases, allocator->group_of[use]);
  alias_group_t *root = &allocator->aliases.groups.items[group];
  if (root->replica != NONE) return root->replica;
  uint32_t buffer = planner_use(planner, use)->buffer;
  if (!memory_is_device(memory)) memory = pinned[buffer] ? MEMORY_PINNED : MEMORY_PAGEABLE;
  root->replica = planner_add_replica(planner, buffer, root->area, memory);
  planner_replica(planner, root->replica)->is_tile = group >= allocator->first_tile;
  return root->replica;
}

/* Only now are the pitches known that a node is passed. */
static void check_pitches(planner_t *planner, uint32_t node) {
  const program_t *program = planner->program;
  FOR_RANGE (i, planner->declared->nodes.items[node].arguments) {
    const argument_t *argument = &planner->declared->arguments.items[i];
    if (!argument_is_pitch(argument)) continue;
    const view_use_t *use = planner_use(planner, argument->source);
    size_t pitch = use_pitch(program, use, NULL);
    size_t unit = argument->kind == ARGUMENT_STRIDE ? use_buffer(program, use)->element_size : 1;
    if (pitch % unit)
      PLANNER_REFUSE(planner, node, KEDGE_ERROR_INVALID,
                     ": the rows of %s are %zu bytes apart, which is no whole stride: pass kedge_pitch",
                     program_buffer_label(program, use->buffer).text, pitch);
    uint32_t size = program->arguments[i].size;
    if (pitch / unit >= bit(size * 8 - 1)) /* The kernel's integer may be signed. */
      PLANNER_REFUSE(planner, node, KEDGE_ERROR_INVALID,
                     ": the rows of %s are %zu apart, which may not fit an integer of %u bytes: take a size_t",
                     program_buffer_label(program, use->buffer).text, pitch / unit, size);
  }
}

void pass_allocate(planner_t *planner) {
  const program_t *program = planner->program;
  allocator_t allocator = {.planner = planner,
                           .first_presence = arena_indices(&planner->scratch, program->buffers.count),
                           .group_of = arena_indices(&planner->scratch, program->uses.count),
                           .keeps_halos = SCRATCH(planner, bool, program->buffers.count)};
  aliases_init(&allocator.aliases, &planner->scratch);
  if (planner->declared->has_clobbers && planner->declared->is_body) allocator.written = find_written_stores(planner);
  if (planner->declared->has_clobbers) find_halos_to_keep(&allocator);
  FOR_EACH (op, program->ops) {
    move_large_work_to_host(planner, op);
    if (op->memory != MEMORY_NONE) find_homes_and_groups(&allocator, op);
  }
  if (allocator.aliases.groups.count) {
    allocator.first_tile = allocator.aliases.groups.count;
    tiles_regroup(planner, &allocator.aliases, allocator.group_of);
    const bool *pinned = find_pinned_buffers(&allocator);
    FOR_EACH (op, program->ops)
      FOR_RANGE (i, op->uses)
        if (allocator.group_of[i] != NONE)
          planner_use(planner, i)->replica =
              find_or_add_replica(&allocator, i, use_memory(op, planner_use(planner, i)), pinned);
    layout_replicas(planner);
  }
  for (uint32_t node = 0; node < planner->declared->nodes.count; node++) check_pitches(planner, node);
}
