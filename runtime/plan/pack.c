/* pack: gives each replica an offset in its memory's block. It reuses space where the order already allows, and
 * squeezes only a block that would pass its limit. */
#include "plan/tenants.h"

/* The part of the block that a tenant was the last to use. Extents tile the block, linked in address order. */
typedef struct {
  size_t offset, size;
  uint32_t below, above;
} extent;

typedef struct {
  tenancy *tenancy;
  extent *extents; /* one for each tenant; its size is 0 once others have taken it all */
  uint32_t top, asker;
  size_t size;
  uint32_t growable; /* the lowest of the free extents that reach the top */
} block;

static bool is_free(const block *space, uint32_t index) {
  return index != NONE && tenancy_precedes(space->tenancy, index, space->asker);
}

/* Gives the asker the space from extent `first` up, or from the top if that is NONE. */
static void settle(block *space, uint32_t first) {
  extent *all = space->extents;
  tenant *asker = &space->tenancy->all.items[space->asker];
  extent made = {first == NONE ? space->size : all[first].offset, asker->size,
                 first == NONE ? space->top : all[first].below, first};
  size_t end = made.offset + MIN(made.size, SIZE_MAX - made.offset);
  for (; made.above != NONE && all[made.above].offset + all[made.above].size <= end; made.above = all[made.above].above)
    all[made.above].size = 0;
  if (made.above == NONE) {
    space->top = space->asker;
    space->size = end;
  } else {
    all[made.above].size -= end - all[made.above].offset;
    all[made.above].offset = end;
    all[made.above].below = space->asker;
  }
  if (made.below != NONE) all[made.below].above = space->asker;
  all[space->asker] = made;
  asker->offset = made.offset;
}

static bool try_reuse(void *context, uint32_t ended) {
  block *space = context;
  const extent *all = space->extents;
  if (!all[ended].size) return false;
  uint32_t low = ended, high = ended;
  while (is_free(space, all[low].below)) low = all[low].below;
  while (is_free(space, all[high].above)) high = all[high].above;
  if (high == space->top) space->growable = low;
  if (all[high].offset + all[high].size - all[low].offset < space->tenancy->all.items[space->asker].size) return false;
  settle(space, low);
  return true;
}

static size_t pack_freely(tenancy *state, extent *extents, range tenants) {
  block space = {.tenancy = state, .extents = extents, .top = NONE};
  uint32_t first_death = NONE;
  FOR_RANGE (i, tenants) {
    space.asker = i;
    space.growable = NONE;
    if (state->all.items[i].birth <= first_death || !tenancy_search(state, i, try_reuse, &space))
      settle(&space, space.growable);
    first_death = MIN(first_death, state->all.items[i].death);
  }
  return space.size;
}

void pass_pack(planner *planner) {
  program *program = planner->program;
  if (!program->replicas.count || program->replicas.items[program->replicas.count - 1].is_home) return;
  tenancy state;
  tenancy_init(&state, planner);
  extent *extents = SCRATCH(planner, extent, state.all.count);
  uint32_t edge_count = program->edges.count;

  for (range tenants = {0}; (tenants.first += tenants.count) < state.all.count;) {
    memory_id memory = tenant_memory(&state, tenants.first);
    for (tenants.count = 1; tenants.first + tenants.count < state.all.count &&
                            tenant_memory(&state, tenants.first + tenants.count) == memory;)
      tenants.count++;
    size_t size = pack_freely(&state, extents, tenants);
    size_t limit = memory_is_device(memory)
                       ? planner->machine->devices[memory].memory_limit / (size_t)planner->machine->max_in_flight
                       : SIZE_MAX;
    program->block_sizes[memory] = size <= limit ? size : tenancy_squeeze(&state, tenants, limit);
  }
  FOR_EACH (each, state.all) planner_replica(planner, each->replica)->offset = each->offset;
  if (program->edges.count == edge_count) return;
  indices preferred = program->order;
  ARRAY_COPY(&planner->scratch, preferred);
  sort_program(planner, preferred);
}
