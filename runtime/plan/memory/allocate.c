/* allocate: gives each use a replica. A node at its view's home uses the home. Other views that overlap in one memory
 * share a replica, so they alias as they do in the home. */
#include "base/rect_map.h"
#include "plan/memory/memory.h"

/* Views that overlap, directly or through others. */
typedef struct {
  rect_t area;
  uint32_t parent, replica;
} cluster_t;

/* One buffer in one memory. In its map, a piece's owner is a cluster. */
typedef struct {
  uint32_t next; /* the same buffer in another memory */
  memory_id_t memory;
} site_t;

typedef struct {
  planner_t *planner;
  rect_maps_t maps;
  ARRAY(cluster_t) clusters;
  ARRAY(site_t) sites;
  uint32_t *first_site; /* of each buffer */
  uint32_t *cluster_of; /* each use */
} allocator_t;

static bool home_serves(const replica_t *home, const view_use_t *use, memory_id_t memory) {
  bool reached = memory_is_device(memory) ? home->memory == memory || (use->implicit && home->memory == MEMORY_PINNED)
                                          : !memory_is_device(home->memory);
  return reached && rect_contains(home->area, use->area);
}

static uint32_t find_home(const planner_t *planner, const operation_t *op, const view_use_t *use) {
  range_t homes = planner_homes(planner, use->buffer);
  uint32_t found = NONE;
  FOR_RANGE (home, homes)
    if (home_serves(planner_replica(planner, home), use, op->memory)) found = home;
  if (found == NONE || homes.count == 1 || use->implicit) return found;
  /* If another view leaves the shard, this one goes with it, for they may overlap. */
  FOR_RANGE (i, op->uses) {
    const view_use_t *other = planner_use(planner, i);
    if (other->buffer == use->buffer && !rect_empty(other->area) &&
        !rect_contains(planner_replica(planner, found)->area, other->area))
      return NONE;
  }
  return found;
}

static uint32_t find_site(allocator_t *state, uint32_t buffer, memory_id_t memory) {
  if (!memory_is_device(memory)) memory = MEMORY_PAGEABLE;
  uint32_t at = state->first_site[buffer];
  while (at != NONE && state->sites.items[at].memory != memory) at = state->sites.items[at].next;
  if (at == NONE)
    at = state->first_site[buffer] =
        ARRAY_PUSH(state->maps.arena, state->sites, (site_t){state->first_site[buffer], memory});
  return at;
}

static uint32_t find_root(allocator_t *state, uint32_t index) {
  cluster_t *all = state->clusters.items;
  while (all[index].parent != index) index = all[index].parent = all[all[index].parent].parent;
  return index;
}

static uint32_t join_cluster(allocator_t *state, const view_use_t *use, memory_id_t memory) {
  uint32_t map = find_site(state, use->buffer, memory), root = NONE;
  const piece_t *corner = rect_map_corner(&state->maps, map, use->area);
  if (corner->value.owner != NONE && rect_contains(corner->area, use->area)) return corner->value.owner;

  rect_map_cut(&state->maps, map, use->area);
  rect_t area = use->area;
  for (uint32_t i = 0; i < state->maps.found.count; i++) {
    uint32_t owner = rect_map_found(&state->maps, i)->value.owner;
    if (owner == NONE) continue;
    owner = find_root(state, owner);
    if (root == NONE) root = owner;
    state->clusters.items[owner].parent = root;
    area = rect_around(area, state->clusters.items[owner].area);
  }
  if (root == NONE)
    root =
        ARRAY_PUSH(state->maps.arena, state->clusters, (cluster_t){.parent = state->clusters.count, .replica = NONE});
  state->clusters.items[root].area = area;
  rect_map_merge(&state->maps, map, use->area, (piece_value_t){root, NONE});
  return root;
}

/* A host replica is pinned if its bytes come from or go to a device. */
static bool *find_pinned(const allocator_t *state) {
  const planner_t *planner = state->planner;
  bool *pinned = ARENA_NEW(state->maps.arena, bool, planner->program->buffers.count);
  for (uint32_t i = 0; i < planner->program->buffers.count; i++) {
    const buffer_decl_t *buffer = planner_buffer(planner, i);
    range_t homes = planner_homes(planner, i);
    pinned[i] = buffer->place == KEDGE_PINNED ||
                (homes.count && memory_is_device(planner_replica(planner, homes.first)->memory));
    for (uint32_t at = state->first_site[i]; at != NONE; at = state->sites.items[at].next)
      pinned[i] |= memory_is_device(state->sites.items[at].memory);
  }
  FOR_EACH (op, planner->program->ops) {
    if (op->kind != OP_COPY) continue;
    uint32_t from = op_use(planner->program, op, 0)->buffer, to = op_use(planner->program, op, 1)->buffer;
    pinned[from] = pinned[to] = pinned[from] || pinned[to];
  }
  return pinned;
}

static uint32_t replica_of(allocator_t *state, uint32_t use, memory_id_t memory, const bool *pinned) {
  planner_t *planner = state->planner;
  cluster_t *root = &state->clusters.items[find_root(state, state->cluster_of[use])];
  if (root->replica != NONE) return root->replica;
  uint32_t buffer = planner_use(planner, use)->buffer;
  if (!memory_is_device(memory)) memory = pinned[buffer] ? MEMORY_PINNED : MEMORY_PAGEABLE;
  size_t pitch = rect_width(root->area) * planner_buffer(planner, buffer)->element_size;
  return root->replica =
             ARRAY_PUSH(planner->keep, planner->program->replicas,
                        (replica_t){.area = root->area, .pitch = pitch, .buffer = buffer, .memory = memory});
}

static void check_pitches(planner_t *planner, uint32_t node) {
  FOR_RANGE (i, planner->declared->nodes.items[node].arguments) {
    const argument_t *given = &planner->declared->arguments.items[i];
    if (given->kind != ARGUMENT_PITCH && given->kind != ARGUMENT_STRIDE) continue;
    const view_use_t *use = planner_use(planner, given->source);
    size_t pitch = use_pitch(planner->program, use),
           unit = given->kind == ARGUMENT_STRIDE ? planner_buffer(planner, use->buffer)->element_size : 1;
    if (pitch % unit)
      PLANNER_REFUSE(planner, node, KEDGE_ERROR_INVALID,
                     ": the rows of %s are %zu bytes apart, which is no whole stride: pass kedge_pitch",
                     program_buffer_label(planner->program, use->buffer).text, pitch);
    if (pitch / unit >> (planner->program->arguments[i].size * 8 - 1))
      PLANNER_REFUSE(planner, node, KEDGE_ERROR_INVALID,
                     ": the rows of %s are %zu apart, which may not fit an integer of %u bytes: take a size_t",
                     program_buffer_label(planner->program, use->buffer).text, pitch / unit,
                     planner->program->arguments[i].size);
  }
}

void pass_allocate(planner_t *planner) {
  const declaration_t *declared = planner->declared;
  allocator_t state = {.planner = planner,
                       .first_site = arena_indices(&planner->scratch, planner->program->buffers.count),
                       .cluster_of = arena_indices(&planner->scratch, planner->program->uses.count)};
  rect_maps_init(&state.maps, &planner->scratch);
  FOR_EACH (op, planner->program->ops) {
    if (op->memory == MEMORY_NONE) continue;
    FOR_RANGE (i, op->uses) {
      view_use_t *use = planner_use(planner, i);
      if (!use_has_bytes(planner->program, use) || (op->kind == OP_COPY && use->mode == MODE_READ))
        continue; /* move finds a copy's source */
      use->replica = find_home(planner, op, use);
      if (use->replica == NONE) state.cluster_of[i] = join_cluster(&state, use, op->memory);
    }
  }
  if (state.clusters.count) {
    const bool *pinned = find_pinned(&state);
    FOR_EACH (op, planner->program->ops)
      FOR_RANGE (i, op->uses)
        if (state.cluster_of[i] != NONE) planner_use(planner, i)->replica = replica_of(&state, i, op->memory, pinned);
    layout_replicas(planner);
  }
  for (uint32_t node = 0; node < declared->nodes.count; node++) check_pitches(planner, node);
}
