/* The allocate pass gives each use a replica. An operation that runs where its view's home is uses the home itself.
 * Other views that overlap in one memory share a replica, so that they alias as they do in the home. For example, views
 * [0, 6), [4, 10) and [12, 16) on one device get two replicas: [0, 10) and [12, 16). */
#include "base/rect_map.h"
#include "plan/memory/memory.h"

/* Views in one memory that overlap, directly or through other views. The groups form a union-find forest. */
typedef struct {
  rect_t area; /* around all the views; valid at a root */
  uint32_t parent, replica;
} alias_group_t;

/* One buffer in one memory. It has the rectangle map of the same index, in which a piece's `owner` is an alias group.
 */
typedef struct {
  uint32_t next; /* the same buffer in another memory, or NONE */
  memory_id_t memory;
} presence_t;

typedef struct {
  planner_t *planner;
  rect_maps_t maps;
  ARRAY(alias_group_t) groups;
  ARRAY(presence_t) presences;
  uint32_t *first_presence; /* for each buffer */
  uint32_t *group_of;       /* for each use; NONE if it uses a home or needs no replica */
} aliasing_t;

/* Homes ------------------------------------------------------------------------------------------------------------ */

/* A device works directly on a pinned home only if the view is implicit, since a copy on the device is faster. */
static bool home_serves(const replica_t *home, const view_use_t *use, memory_id_t memory) {
  if (!rect_contains(home->area, use->area)) return false;
  if (!memory_is_device(memory)) return !memory_is_device(home->memory);
  return home->memory == memory || (use->implicit && home->memory == MEMORY_PINNED);
}

/* Returns the home that the operation can use for this view, or NONE. */
static uint32_t find_home(const planner_t *planner, const operation_t *op, const view_use_t *use) {
  range_t homes = planner_homes(planner, use->buffer);
  uint32_t found = NONE;
  FOR_RANGE (home, homes)
    if (home_serves(planner_replica(planner, home), use, op->memory)) found = home;
  if (found == NONE || homes.count == 1 || use->implicit) return found;
  /* If another of the operation's views does not fit in this shard, both go to replicas, since they may overlap. */
  FOR_RANGE (i, op->uses) {
    const view_use_t *other = planner_use(planner, i);
    if (other->buffer == use->buffer && !rect_empty(other->area) &&
        !rect_contains(planner_replica(planner, found)->area, other->area))
      return NONE;
  }
  return found;
}

/* Alias groups ----------------------------------------------------------------------------------------------------- */

/* Pinned and pageable memory count as one here. */
static uint32_t find_or_add_presence(aliasing_t *aliasing, uint32_t buffer, memory_id_t memory) {
  if (!memory_is_device(memory)) memory = MEMORY_PAGEABLE;
  uint32_t *first = &aliasing->first_presence[buffer];
  for (uint32_t i = *first; i != NONE; i = aliasing->presences.items[i].next)
    if (aliasing->presences.items[i].memory == memory) return i;
  *first = ARRAY_PUSH(aliasing->maps.arena, aliasing->presences, (presence_t){*first, memory});
  return *first;
}

static uint32_t find_root(aliasing_t *aliasing, uint32_t index) {
  alias_group_t *groups = aliasing->groups.items;
  while (groups[index].parent != index) {
    groups[index].parent = groups[groups[index].parent].parent; /* Halve the path for the next search. */
    index = groups[index].parent;
  }
  return index;
}

/* Unites the groups that the view overlaps, or starts a new one, and returns the view's group. */
static uint32_t add_to_group(aliasing_t *aliasing, const view_use_t *use, memory_id_t memory) {
  uint32_t map = find_or_add_presence(aliasing, use->buffer, memory);
  const piece_t *corner = rect_map_corner(&aliasing->maps, map, use->area);
  if (corner->value.owner != NONE && rect_contains(corner->area, use->area)) return corner->value.owner;

  rect_map_cut(&aliasing->maps, map, use->area);
  rect_t area = use->area;
  uint32_t root = NONE;
  for (uint32_t i = 0; i < aliasing->maps.found.count; i++) {
    uint32_t overlapped = rect_map_found(&aliasing->maps, i)->value.owner;
    if (overlapped == NONE) continue;
    overlapped = find_root(aliasing, overlapped);
    if (root == NONE) root = overlapped;
    aliasing->groups.items[overlapped].parent = root;
    area = rect_around(area, aliasing->groups.items[overlapped].area);
  }
  if (root == NONE) {
    root = aliasing->groups.count;
    ARRAY_PUSH(aliasing->maps.arena, aliasing->groups, (alias_group_t){.parent = root, .replica = NONE});
  }
  aliasing->groups.items[root].area = area;
  rect_map_merge(&aliasing->maps, map, use->area, (piece_value_t){root, NONE});
  return root;
}

/* Replicas --------------------------------------------------------------------------------------------------------- */

/* Says for each buffer whether its replicas on the host are pinned. They are if the user asked for that, or if the
 * buffer's bytes come from a device or go to one. */
static const bool *find_pinned_buffers(const aliasing_t *aliasing) {
  const planner_t *planner = aliasing->planner;
  bool *pinned = ARENA_NEW(aliasing->maps.arena, bool, planner->program->buffers.count);
  for (uint32_t i = 0; i < planner->program->buffers.count; i++) {
    range_t homes = planner_homes(planner, i);
    pinned[i] = planner_buffer(planner, i)->place == KEDGE_PINNED ||
                (homes.count && memory_is_device(planner_replica(planner, homes.first)->memory));
    for (uint32_t at = aliasing->first_presence[i]; at != NONE; at = aliasing->presences.items[at].next)
      if (memory_is_device(aliasing->presences.items[at].memory)) pinned[i] = true;
  }
  FOR_EACH (op, planner->program->ops) {
    if (op->kind != OP_COPY) continue;
    uint32_t from = op_use(planner->program, op, 0)->buffer, to = op_use(planner->program, op, 1)->buffer;
    if (pinned[from]) pinned[to] = true;
    if (pinned[to]) pinned[from] = true;
  }
  return pinned;
}

static uint32_t find_or_add_replica(aliasing_t *aliasing, uint32_t use, memory_id_t memory, const bool *pinned) {
  planner_t *planner = aliasing->planner;
  alias_group_t *root = &aliasing->groups.items[find_root(aliasing, aliasing->group_of[use])];
  if (root->replica != NONE) return root->replica;
  uint32_t buffer = planner_use(planner, use)->buffer;
  if (!memory_is_device(memory)) memory = pinned[buffer] ? MEMORY_PINNED : MEMORY_PAGEABLE;
  root->replica = planner_add_replica(planner, buffer, root->area, memory);
  return root->replica;
}

/* Only now are the pitches known that a node is passed. */
static void check_pitches(planner_t *planner, uint32_t node) {
  const program_t *program = planner->program;
  FOR_RANGE (i, planner->declared->nodes.items[node].arguments) {
    const argument_t *argument = &planner->declared->arguments.items[i];
    if (!argument_is_pitch(argument)) continue;
    const view_use_t *use = planner_use(planner, argument->source);
    size_t pitch = use_pitch(program, use);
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
  aliasing_t aliasing = {.planner = planner,
                         .first_presence = arena_indices(&planner->scratch, program->buffers.count),
                         .group_of = arena_indices(&planner->scratch, program->uses.count)};
  rect_maps_init(&aliasing.maps, &planner->scratch);
  FOR_EACH (op, program->ops) {
    if (op->memory == MEMORY_NONE) continue;
    FOR_RANGE (i, op->uses) {
      view_use_t *use = planner_use(planner, i);
      /* A copy reads its source wherever that happens to be valid, which the move pass finds. */
      if (!use_has_bytes(program, use) || (op->kind == OP_COPY && use->mode == MODE_READ)) continue;
      use->replica = find_home(planner, op, use);
      if (use->replica == NONE) aliasing.group_of[i] = add_to_group(&aliasing, use, op->memory);
    }
  }
  if (aliasing.groups.count) {
    const bool *pinned = find_pinned_buffers(&aliasing);
    FOR_EACH (op, program->ops)
      FOR_RANGE (i, op->uses)
        if (aliasing.group_of[i] != NONE)
          planner_use(planner, i)->replica = find_or_add_replica(&aliasing, i, op->memory, pinned);
    layout_replicas(planner);
  }
  for (uint32_t node = 0; node < planner->declared->nodes.count; node++) check_pitches(planner, node);
}
