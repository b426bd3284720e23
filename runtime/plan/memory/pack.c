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
 * program's order, A B C X Y, in which at most 2 MiB are live at once. That is the peak. Under a limit of 2 MiB, x
 * shares the space of b, and a new edge from C to X makes that safe.
 *
 * A block that fits is packed again too if it is wasteful, which means far larger than the peak and the room to overlap
 * operations. If nothing fits, planning starts over with evictions, as limits.h explains. */
#include "plan/memory/demand.h"
#include "plan/memory/limits.h"
#include "plan/memory/memory.h"
#include "plan/memory/pack_freely.h"
#include "plan/memory/pack_limited.h"
#include "plan/memory/rendezvous.h"
#include "plan/order/order.h"
#include "plan/tuning.h"

typedef struct {
  planner_t *planner;
  liveness_t liveness;
  range_t allocations; /* of the memory that is being packed */
  memory_id_t memory;
} block_packer_t;

/* Is needed after any change to the order, the edges or the sizes. Each memory keeps its range of allocations. */
static void redo_liveness(block_packer_t *packer) {
  arena_clear(&packer->planner->scratch);
  liveness_init(&packer->liveness, packer->planner);
}

static range_t allocations_in(const liveness_t *liveness, memory_id_t memory) {
  return (range_t){liveness->starts[memory], liveness->starts[memory + 1] - liveness->starts[memory]};
}

static size_t peak_of(const block_packer_t *packer, memory_id_t memory) {
  return find_peak(&packer->liveness, allocations_in(&packer->liveness, memory)).size;
}

/* Makes the allocations' offsets the replicas'. */
static void accept(block_packer_t *packer, size_t size) {
  packer->planner->program->block_sizes[packer->memory] = size;
  FOR_RANGE (i, packer->allocations) {
    const allocation_t *allocation = &packer->liveness.allocations.items[i];
    planner_replica(packer->planner, allocation->replica)->offset = allocation->offset;
  }
}

/* How much to take ------------------------------------------------------------------------------------------------- */

/* The two kinds of host memory share a limit. Pinned memory is packed first, and must leave the peak of pageable
 * memory. */
static size_t find_limit(const block_packer_t *packer) {
  size_t limit = limit_of(packer->planner, packer->memory), taken = 0;
  if (!packer->planner->machine->host_memory_limit) return limit;
  if (packer->memory == MEMORY_PINNED) taken = peak_of(packer, MEMORY_PAGEABLE);
  if (packer->memory == MEMORY_PAGEABLE) taken = packer->planner->program->block_sizes[MEMORY_PINNED];
  return limit - MIN(taken, limit);
}

/* The size to aim at first. Pinned memory leaves half of what is spare, if pageable memory has a use for it. */
static size_t find_target(const block_packer_t *packer, size_t limit, size_t peak, double room) {
  size_t target = MIN(limits_preferred(packer->planner)[packer->memory], limit);
  bool shares = packer->memory == MEMORY_PINNED && allocations_in(&packer->liveness, MEMORY_PAGEABLE).count > 1;
  if (shares && peak < target) target -= (target - peak) / 2;
  double enough = PEAKS_IN_BLOCK * (double)peak + room;
  return enough < (double)target ? (size_t)enough : target;
}

static bool has_pageable_home(const planner_t *planner, uint32_t replica) {
  range_t homes = planner_homes(planner, planner_replica(planner, replica)->buffer);
  return homes.count && planner_replica(planner, homes.first)->memory == MEMORY_PAGEABLE;
}

/* The bytes beyond the peak that keep a device and its links busy, or the workers. */
static double room_to_overlap(const block_packer_t *packer) {
  const machine_t *machine = packer->planner->machine;
  typical_size_t sizes = {0};
  double for_pageable = 0;
  FOR_RANGE (i, packer->allocations) {
    const allocation_t *allocation = &packer->liveness.allocations.items[i];
    typical_size_add(&sizes, allocation->size);
    if (has_pageable_home(packer->planner, allocation->replica)) for_pageable += (double)allocation->size;
  }
  double least = MAX(OVERLAP_LEAST_BYTES, MIN(for_pageable, OVERLAP_PAGEABLE_BYTES));
  int replicas = OVERLAP_REPLICAS + (memory_is_device(packer->memory) ? 0 : machine->workers);
  return MAX(replicas * typical_size(sizes), least / machine->max_in_flight);
}

static bool is_wasteful(size_t block_size, size_t peak, double room) {
  return (double)block_size > WASTEFUL_PEAKS * (double)peak + WASTEFUL_ROOMS * room;
}

/* Returns the peak, after sorting the program by demand if only that fits the limit, or if it needs far less. */
static size_t lower_peak(block_packer_t *packer, size_t limit, double room) {
  planner_t *planner = packer->planner;
  size_t peak = peak_of(packer, packer->memory);
  if (peak <= limit && (double)peak <= room) return peak;
  const indices_t saved = order_save(planner);
  sort_by_demand(planner, DEMAND_OF_SINKS);
  liveness_t by_demand;
  liveness_init(&by_demand, planner);
  size_t lowered = find_peak(&by_demand, packer->allocations).size;
  bool helps = peak > limit || REORDER_LEAST_SAVING * (double)lowered < (double)peak;
  if (!helps || lowered > limit) {
    order_restore(planner, saved);
    return peak;
  }
  packer->liveness = by_demand;
  return lowered;
}

/* Fitting a limit -------------------------------------------------------------------------------------------------- */

/* Returns false if that fails, or if the target is the limit itself. */
static bool pack_to_target(block_packer_t *packer, size_t limit, size_t peak, double room) {
  size_t target = find_target(packer, limit, peak, room);
  if (target == limit) return false;
  packing_t packing = pack_limited(&packer->liveness, packer->allocations, target);
  if (packing.size <= target) accept(packer, packing.size);
  return packing.size <= target;
}

/* A callback may take any time. So a plan that fits makes nothing wait for one, unless that is the only way to end the
 * waste. */
static bool pack_apart_from_callbacks(block_packer_t *packer, size_t limit, size_t peak, double room) {
  liveness_keep_those_behind_callbacks(&packer->liveness, packer->allocations);
  size_t higher_peak = peak_of(packer, packer->memory);
  if (!is_wasteful(higher_peak, peak, room) && pack_to_target(packer, limit, higher_peak, room)) return true;
  redo_liveness(packer);
  return false;
}

/* If rendezvous keep the allocations from fitting, another order of the program may help. */
static packing_t pack_in_any_order(block_packer_t *packer, size_t limit) {
  packing_t packing = pack_limited(&packer->liveness, packer->allocations, limit);
  for (int attempt = 0; attempt < 2 && packing.size > limit; attempt++) {
    if (!rendezvous_sort(packer->planner, attempt > 0)) break;
    redo_liveness(packer);
    packing = pack_limited(&packer->liveness, packer->allocations, limit);
  }
  return packing;
}

static packing_t pack_at_any_cost(block_packer_t *packer, size_t limit) {
  packing_t packing = pack_in_any_order(packer, limit);
  if (packing.size <= limit) return packing;
  bool saved = false;
  FOR_RANGE (i, packer->allocations)
    if (layout_give_up_room_to_shift(packer->planner, packer->liveness.allocations.items[i].replica)) saved = true;
  if (!saved) return packing;
  redo_liveness(packer);
  return pack_in_any_order(packer, limit);
}

/* A transfer belongs to no node, so the message names the next node in the program's order. */
static _Noreturn void refuse(const block_packer_t *packer, packing_t packing, size_t limit) {
  planner_t *planner = packer->planner;
  const indices_t order = planner->program->order;
  uint32_t node = NONE;
  for (uint32_t i = 0; node == NONE; i++)
    node = planner_op(planner, order.items[(packing.highest->first_use + i) % order.count])->node;
  const char *reason = "is still in use", *cure = "read scratch soon after it is written";
  label_t awaited = {""};
  if (packing.obstacle == OBSTACLE_EARLIER_RUN) {
    reason = "may wait for a rendezvous of the run before";
    cure = "set max_in_flight to 1";
  } else if (packing.obstacle == NONE && rendezvous_cross_runs(planner)) {
    cure = "set max_in_flight to 1";
  } else if (packing.obstacle != NONE) {
    reason = "waits for ";
    awaited = op_label(planner->program, packing.obstacle);
    cure = "add an edge from that node if waiting for it cannot deadlock";
  }
  uint32_t buffer = planner_replica(planner, packing.highest->replica)->buffer;
  char what[sizeof planner->trap.error.message];
  (void)snprintf(what, sizeof what, "with %s and what %s%s", program_buffer_label(planner->program, buffer).text,
                 reason, awaited.text);
  size_t taken_by_other_kind = limit_of(planner, packer->memory) - limit;
  limit_refuse(planner, node, packer->memory, add_saturating(packing.size, taken_by_other_kind), what, cure);
}

static void pack_memory(block_packer_t *packer) {
  planner_t *planner = packer->planner;
  size_t limit = find_limit(packer), free_size = pack_freely(&packer->liveness, packer->allocations);
  accept(packer, free_size);
  bool fits = free_size <= limit;
  double room = room_to_overlap(packer);
  if (fits && !is_wasteful(free_size, 0, room)) return;
  size_t peak = lower_peak(packer, limit, room);
  if (fits && !is_wasteful(free_size, peak, room)) return;

  if (fits && pack_apart_from_callbacks(packer, limit, peak, room)) return;
  if (pack_to_target(packer, limit, peak, room) || fits) return;

  packing_t packing = pack_at_any_cost(packer, limit);
  if (packing.obstacle == OBSTACLE_TOO_MANY)
    trap_fail(&planner->trap, KEDGE_ERROR_LIMIT,
              "the graph has %u rendezvous among %u operations, which are too many to keep apart under its memory "
              "limit: split it, or raise the limit",
              rendezvous_count(planner), planner->program->ops.count);
  if (packing.size <= limit) accept(packer, packing.size);
  else if (!eviction_try_harder(planner, packer->memory)) refuse(packer, packing, limit);
}

void pass_pack(planner_t *planner) {
  const program_t *program = planner->program;
  bool only_homes = !program->replicas.count || program->replicas.items[program->replicas.count - 1].is_home;
  if (only_homes) return;
  block_packer_t packer = {.planner = planner};
  liveness_init(&packer.liveness, planner);
  for (packer.memory = 0; packer.memory < MEMORY_COUNT && !planner->starts_over; packer.memory++) {
    packer.allocations = allocations_in(&packer.liveness, packer.memory);
    if (!packer.allocations.count) continue;
    uint32_t old_edge_count = program->edges.count;
    pack_memory(&packer);
    if (program->edges.count == old_edge_count) continue;
    sort_program(planner, order_save(planner));
    /* The next memory must see the new edges. */
    if (packer.liveness.starts[packer.memory + 1] < packer.liveness.allocations.count) redo_liveness(&packer);
  }
}
