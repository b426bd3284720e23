/* The pack pass gives each replica that is not a home an offset in its memory's block.
 *
 * It first packs freely: an allocation reuses space only if the existing edges already put it after the space's last
 * user. That costs no parallelism. Take two chains, in which each buffer is 1 MiB:
 *
 *   A writes a -> B reads a, writes b -> C reads b, writes c
 *   X writes x -> Y reads x
 *
 * C follows B, which is the last user of a, so c reuses the space of a. Nothing orders X after the first chain, so x
 * gets new space. The block is 3 MiB:
 *
 *   0 MiB: a, then c     1 MiB: b     2 MiB: x
 *
 * If that is past the limit, pack_limited.c packs again. It pretends that the operations run one at a time in the
 * program's order, A B C X Y, in which at most 2 MiB are live at once. Under a limit of 2 MiB, x shares the space of b,
 * and a new edge from C to X makes that safe. */
#include "plan/memory/memory.h"
#include "plan/memory/pack_limited.h"
#include "plan/memory/rendezvous.h"
#include "plan/order/order.h"

/* Packing freely --------------------------------------------------------------------------------------------------- */

/* The part of the block that one allocation was the last to use. The extents tile the block. */
typedef struct {
  size_t offset;
  size_t size;           /* 0 once later allocations have taken all of it */
  uint32_t below, above; /* its neighbours by address, or NONE */
} extent_t;

typedef struct {
  liveness_t *liveness;
  extent_t *extents; /* for each allocation */
  uint32_t top;      /* the highest extent, or NONE */
  size_t size;
  uint32_t current;     /* the allocation that is being placed */
  uint32_t free_at_top; /* the lowest of a row of extents that are free for it and reach the top, or NONE */
} block_t;

static size_t extent_end(const extent_t *extent) { return extent->offset + extent->size; }

static bool is_free(const block_t *block, uint32_t extent) {
  return extent != NONE && liveness_precedes(block->liveness, extent, block->current);
}

/* Puts the current allocation at the start of the extent `first`, or on top of the block if that is NONE. */
static void occupy(block_t *block, uint32_t first) {
  extent_t *extents = block->extents;
  allocation_t *allocation = &block->liveness->allocations.items[block->current];
  extent_t taken = {.offset = first == NONE ? block->size : extents[first].offset,
                    .size = allocation->size,
                    .below = first == NONE ? block->top : extents[first].below,
                    .above = first};
  size_t end = taken.offset + MIN(taken.size, SIZE_MAX - taken.offset);
  /* Remove the extents that it covers, and trim the one that it reaches into. */
  while (taken.above != NONE && extent_end(&extents[taken.above]) <= end) {
    extents[taken.above].size = 0;
    taken.above = extents[taken.above].above;
  }
  if (taken.above == NONE) {
    block->top = block->current;
    block->size = end;
  } else {
    extent_t *above = &extents[taken.above];
    above->size -= end - above->offset;
    above->offset = end;
    above->below = block->current;
  }
  if (taken.below != NONE) extents[taken.below].above = block->current;
  extents[block->current] = taken;
  allocation->offset = taken.offset;
}

/* Tries the space of an allocation that has ended, together with its free neighbours. */
static bool try_reuse(void *context, uint32_t ended) {
  block_t *block = context;
  const extent_t *extents = block->extents;
  if (!extents[ended].size) return false;
  uint32_t low = ended, high = ended;
  while (is_free(block, extents[low].below)) low = extents[low].below;
  while (is_free(block, extents[high].above)) high = extents[high].above;
  if (high == block->top) block->free_at_top = low;
  size_t room = extent_end(&extents[high]) - extents[low].offset;
  if (room < block->liveness->allocations.items[block->current].size) return false;
  occupy(block, low);
  return true;
}

/* Returns the size of the block. */
static size_t pack_freely(liveness_t *liveness, range_t allocations) {
  extent_t *extents = SCRATCH(liveness->planner, extent_t, (size_t)allocations.first + allocations.count);
  block_t block = {.liveness = liveness, .extents = extents, .top = NONE};
  uint32_t earliest_end = NONE;
  FOR_RANGE (i, allocations) {
    const allocation_t *allocation = &liveness->allocations.items[i];
    block.current = i;
    block.free_at_top = NONE;
    bool any_has_ended = allocation->first_use > earliest_end;
    bool reused = any_has_ended && liveness_search(liveness, i, try_reuse, &block);
    if (!reused) occupy(&block, block.free_at_top);
    earliest_end = MIN(earliest_end, allocation->last_use);
  }
  return block.size;
}

/* Fitting the limit ------------------------------------------------------------------------------------------------ */

/* A transfer belongs to no node, so the message names the next node in the program's order. */
static _Noreturn void refuse(planner_t *planner, packing_t packing) {
  const indices_t order = planner->program->order;
  uint32_t node = NONE;
  for (uint32_t i = 0; node == NONE; i++)
    node = planner_op(planner, order.items[(packing.highest->first_use + i) % order.count])->node;
  const replica_t *replica = planner_replica(planner, packing.highest->replica);
  size_t runs = (size_t)planner->machine->max_in_flight;
  const char *reason = "is still in use", *cure = "split the node into tiles";
  label_t awaited = {""};
  if (packing.obstacle == OBSTACLE_EARLIER_RUN) {
    reason = "may wait for a rendezvous of the run before";
    cure = "set max_in_flight to 1";
  } else if (packing.obstacle != NONE) {
    reason = "waits for ";
    awaited = op_label(planner->program, packing.obstacle);
    cure = "add an edge from that node if waiting for it cannot deadlock";
  }
  PLANNER_REFUSE(
      planner, node, KEDGE_ERROR_NO_MEMORY,
      " needs %zu bytes on device %d, with %s and what %s%s, for %zu run%s in flight, but may have %zu: %s, or "
      "raise memory_limit",
      packing.size > SIZE_MAX / runs ? SIZE_MAX : packing.size * runs, replica->memory,
      program_buffer_label(planner->program, replica->buffer).text, reason, awaited.text, runs, runs == 1 ? "" : "s",
      planner->machine->devices[replica->memory].memory_limit, cure);
}

/* Is needed after any change to the order, the edges or the sizes. Each memory keeps its range of allocations. */
static void redo_liveness(liveness_t *liveness) {
  arena_clear(&liveness->planner->scratch);
  liveness_init(liveness, liveness->planner);
}

/* If rendezvous keep the allocations from fitting, another order of the program may help. */
static packing_t pack_in_any_order(liveness_t *liveness, range_t allocations, size_t limit) {
  packing_t packing = pack_limited(liveness, allocations, limit);
  for (int attempt = 0; attempt < 2 && packing.size > limit; attempt++) {
    if (!rendezvous_sort(liveness->planner, attempt > 0)) break;
    redo_liveness(liveness);
    packing = pack_limited(liveness, allocations, limit);
  }
  return packing;
}

/* Few bindings shift a replica. So a plan that fits only without room to shift is still made, and its submits refuse
 * such bindings. Returns whether any space was saved. */
static bool give_up_room_to_shift(liveness_t *liveness, range_t allocations) {
  program_t *program = liveness->planner->program;
  bool saved = false;
  FOR_RANGE (i, allocations) {
    const allocation_t *allocation = &liveness->allocations.items[i];
    replica_t *replica = &program->replicas.items[allocation->replica];
    replica->greatest_lead = replica->lead;
    if (replica_space(program, replica) < allocation->size) saved = true;
  }
  if (saved) program->cramped = true;
  return saved;
}

static size_t pack_within_limit(liveness_t *liveness, range_t allocations, memory_id_t memory) {
  planner_t *planner = liveness->planner;
  size_t size = pack_freely(liveness, allocations);
  if (!memory_is_device(memory)) return size;
  size_t limit = planner->machine->devices[memory].memory_limit / (size_t)planner->machine->max_in_flight;
  if (size <= limit) return size;
  packing_t packing = pack_in_any_order(liveness, allocations, limit);
  if (packing.size > limit && give_up_room_to_shift(liveness, allocations)) {
    redo_liveness(liveness);
    packing = pack_in_any_order(liveness, allocations, limit);
  }
  if (packing.size > limit) refuse(planner, packing);
  return packing.size;
}

static void pack_memory(liveness_t *liveness, range_t allocations, memory_id_t memory) {
  planner_t *planner = liveness->planner;
  program_t *program = planner->program;
  uint32_t old_edge_count = program->edges.count;
  program->block_sizes[memory] = pack_within_limit(liveness, allocations, memory);
  FOR_RANGE (i, allocations) {
    const allocation_t *allocation = &liveness->allocations.items[i];
    planner_replica(planner, allocation->replica)->offset = allocation->offset;
  }
  if (program->edges.count == old_edge_count) return;
  indices_t preferred = program->order;
  ARRAY_COPY(&planner->scratch, preferred);
  sort_program(planner, preferred);
  /* The next memory must see the new edges. */
  if (allocations.first + allocations.count < liveness->allocations.count) redo_liveness(liveness);
}

void pass_pack(planner_t *planner) {
  const program_t *program = planner->program;
  bool only_homes = !program->replicas.count || program->replicas.items[program->replicas.count - 1].is_home;
  if (only_homes) return;
  liveness_t liveness;
  liveness_init(&liveness, planner);
  uint32_t first = 0;
  while (first < liveness.allocations.count) {
    memory_id_t memory = allocation_memory(&liveness, first);
    uint32_t end = first + 1;
    while (end < liveness.allocations.count && allocation_memory(&liveness, end) == memory) end++;
    pack_memory(&liveness, (range_t){first, end - first}, memory);
    first = end;
  }
}
