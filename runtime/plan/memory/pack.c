/* pack: gives each replica an offset in its memory's block. It reuses space where the order already allows, and
 * squeezes only a block that would pass its limit. */
#include "plan/memory/rendezvous.h"
#include "plan/order/order.h"

/* The part of the block that a tenant was the last to use. Extents tile the block, linked in address order. */
typedef struct {
  size_t offset, size;
  uint32_t below, above;
} extent_t;

typedef struct {
  tenancy_t *tenancy;
  extent_t *extents; /* one for each tenant; its size is 0 once others have taken it all */
  uint32_t top, asker;
  size_t size;
  uint32_t growable; /* the lowest of the free extents that reach the top */
} block_t;

static bool is_free(const block_t *space, uint32_t index) {
  return index != NONE && tenancy_precedes(space->tenancy, index, space->asker);
}

/* Gives the asker the space from extent `first` up, or from the top if that is NONE. */
static void settle(block_t *space, uint32_t first) {
  extent_t *all = space->extents;
  tenant_t *asker = &space->tenancy->all.items[space->asker];
  extent_t made = {first == NONE ? space->size : all[first].offset, asker->size,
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
  block_t *space = context;
  const extent_t *all = space->extents;
  if (!all[ended].size) return false;
  uint32_t low = ended, high = ended;
  while (is_free(space, all[low].below)) low = all[low].below;
  while (is_free(space, all[high].above)) high = all[high].above;
  if (high == space->top) space->growable = low;
  if (all[high].offset + all[high].size - all[low].offset < space->tenancy->all.items[space->asker].size) return false;
  settle(space, low);
  return true;
}

static size_t pack_freely(tenancy_t *state, range_t tenants) {
  extent_t *extents = SCRATCH(state->planner, extent_t, (size_t)tenants.first + tenants.count);
  block_t space = {.tenancy = state, .extents = extents, .top = NONE};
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

/* Transfers have no name, so a refusal names the node that comes next. */
static _Noreturn void refuse(planner_t *planner, squeezed_t tried) {
  const indices_t order = planner->program->order;
  uint32_t node = NONE;
  for (uint32_t i = 0; node == NONE; i++)
    node = planner_op(planner, order.items[(tried.highest->birth + i) % order.count])->node;
  const replica_t *held = planner_replica(planner, tried.highest->replica);
  size_t runs = (size_t)planner->machine->max_in_flight;
  const char *waits = "is still in use", *cure = "split the node into tiles";
  label_t awaited = {""};
  if (tried.obstacle == EARLIER_RUN) {
    waits = "may wait for a rendezvous of the run before";
    cure = "set max_in_flight to 1";
  } else if (tried.obstacle != NONE) {
    waits = "waits for ";
    awaited = op_label(planner->program, tried.obstacle);
    cure = "add an edge from that node if waiting for it cannot deadlock";
  }
  PLANNER_REFUSE(
      planner, node, KEDGE_ERROR_NO_MEMORY,
      " needs %zu bytes on device %d, with %s and what %s%s, for %zu run%s in flight, but may have %zu: %s, or "
      "raise memory_limit",
      tried.size > SIZE_MAX / runs ? SIZE_MAX : tried.size * runs, held->memory,
      program_buffer_label(planner->program, held->buffer).text, waits, awaited.text, runs, runs == 1 ? "" : "s",
      planner->machine->devices[held->memory].memory_limit, cure);
}

/* The order has changed, and the lives with it. The tenants of each memory keep their range. */
static void begin_again(tenancy_t *state) {
  arena_clear(&state->planner->scratch);
  tenancy_init(state, state->planner);
}

static squeezed_t squeeze_in_any_order(tenancy_t *state, range_t tenants, size_t limit) {
  squeezed_t result = tenancy_squeeze(state, tenants, limit);
  for (int strictly = 0; strictly < 2 && result.size > limit && rendezvous_sort(state->planner, strictly); strictly++) {
    begin_again(state);
    result = tenancy_squeeze(state, tenants, limit);
  }
  return result;
}

/* Few bindings shift a replica, so a plan that fits only without room for that is made, and refuses those bindings.
 * Returns whether any space was saved. */
static bool give_up_room_to_shift(tenancy_t *state, range_t tenants) {
  program_t *program = state->planner->program;
  bool saved = false;
  FOR_RANGE (i, tenants) {
    tenant_t *shrunk = &state->all.items[i];
    replica_t *held = &program->replicas.items[shrunk->replica];
    held->greatest_lead = held->lead;
    saved |= replica_space(program, held) < shrunk->size;
  }
  program->cramped |= saved;
  return saved;
}

static size_t pack_within_limit(tenancy_t *state, range_t tenants, memory_id_t memory) {
  planner_t *planner = state->planner;
  size_t size = pack_freely(state, tenants);
  if (!memory_is_device(memory)) return size;
  size_t limit = planner->machine->devices[memory].memory_limit / (size_t)planner->machine->max_in_flight;
  if (size <= limit) return size;
  squeezed_t result = squeeze_in_any_order(state, tenants, limit);
  if (result.size > limit && give_up_room_to_shift(state, tenants)) {
    begin_again(state);
    result = squeeze_in_any_order(state, tenants, limit);
  }
  if (result.size > limit) refuse(planner, result);
  return result.size;
}

static void pack_memory(tenancy_t *state, range_t tenants, memory_id_t memory) {
  planner_t *planner = state->planner;
  program_t *program = planner->program;
  uint32_t edge_count = program->edges.count;
  program->block_sizes[memory] = pack_within_limit(state, tenants, memory);
  FOR_RANGE (i, tenants) planner_replica(planner, state->all.items[i].replica)->offset = state->all.items[i].offset;
  if (program->edges.count == edge_count) return;
  indices_t preferred = program->order;
  ARRAY_COPY(&planner->scratch, preferred);
  sort_program(planner, preferred);
  if (tenants.first + tenants.count < state->all.count) begin_again(state); /* the next must see these edges */
}

void pass_pack(planner_t *planner) {
  const program_t *program = planner->program;
  if (!program->replicas.count || program->replicas.items[program->replicas.count - 1].is_home) return;
  tenancy_t state;
  tenancy_init(&state, planner);
  for (range_t tenants = {0}; (tenants.first += tenants.count) < state.all.count;) {
    memory_id_t memory = tenant_memory(&state, tenants.first);
    for (tenants.count = 1; tenants.first + tenants.count < state.all.count &&
                            tenant_memory(&state, tenants.first + tenants.count) == memory;)
      tenants.count++;
    pack_memory(&state, tenants, memory);
  }
}
