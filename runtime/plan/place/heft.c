/* Placement by HEFT (heterogeneous earliest finish time). It simulates a run: it takes the operations by falling upward
 * rank, so that the critical path comes first, and puts each on the device where it would finish first, counting the
 * transfers that it would cause there.
 *
 * HEFT looks only one operation ahead, so on slow links it drags a view that is written again and again from device to
 * device. A second simulation therefore pins each such view to one owner, and the better placement is kept.
 *
 * A slow device adds little, but can delay the critical path. So if there are any, the graph is also placed without
 * them. */
#include "base/rect_map.h"
#include "plan/cost.h"
#include "plan/place/place.h"
#include "plan/tuning.h"

#include <stdlib.h>

typedef struct {
  planner_t *planner;
  /* A map for each buffer. A piece's `owner` is its last writer, and its `list` is an index into `device_masks`. */
  rect_maps_t maps;
  ARRAY(uint64_t) device_masks;    /* the devices that have a valid copy of a piece; 0 if only the host has */
  double *finish;                  /* for each operation */
  double device_free[MAX_DEVICES]; /* when each device finishes the work that it has so far */
  double link_busy[MAX_DEVICES];   /* the sum of its inbound transfers, since one can go early and fill a gap */
  int64_t pieces_left;             /* in the budget for following the pieces of views one by one */
} schedule_t;

/* The transfers that an operation would cause on one device. */
typedef struct {
  double arrival;           /* when its last input would be there */
  double inbound, outbound; /* how long they would take in all */
} transfers_t;

/* Where the data is ------------------------------------------------------------------------------------------------ */

static uint32_t add_mask(schedule_t *schedule, uint64_t devices) {
  return ARRAY_PUSH(schedule->maps.arena, schedule->device_masks, devices);
}

static uint64_t valid_on(const schedule_t *schedule, const piece_t *piece) {
  return piece->value.list == NONE ? 0 : schedule->device_masks.items[piece->value.list];
}

static void note_copy(schedule_t *schedule, uint32_t buffer, rect_t area, memory_id_t device) {
  rect_map_cut(&schedule->maps, buffer, area);
  for (uint32_t i = 0; i < schedule->maps.found.count; i++) {
    piece_t *piece = rect_map_found(&schedule->maps, i);
    uint64_t devices = valid_on(schedule, piece);
    if (!(devices & bit(device))) piece->value.list = add_mask(schedule, devices | bit(device));
  }
}

/* Keeps the time linear where many views each overlap many pieces. Once the budget is spent, such pieces become one,
 * which is as late as the latest of them and is valid wherever any of them was. */
static void keep_within_budget(schedule_t *schedule, const view_use_t *use) {
  rect_maps_t *maps = &schedule->maps;
  rect_map_find(maps, use->buffer, use->area);
  schedule->pieces_left += HEFT_PIECES_PER_USE;
  if (maps->found.count <= JOIN_THRESHOLD) return;
  for (uint32_t i = 0; i < maps->found.count; i++)
    schedule->pieces_left -= rect_contains(use->area, rect_map_found(maps, i)->area) ? 1 : HEFT_PIECES_PER_CUT;
  if (schedule->pieces_left >= 0) return;
  schedule->pieces_left = 0;
  rect_t around = use->area;
  uint32_t latest = NONE;
  uint64_t devices = 0;
  for (uint32_t i = 0; i < maps->found.count; i++) {
    const piece_t *piece = rect_map_found(maps, i);
    uint32_t writer = piece->value.owner;
    around = rect_around(around, piece->area);
    devices |= valid_on(schedule, piece);
    if (writer != NONE && (latest == NONE || schedule->finish[writer] > schedule->finish[latest])) latest = writer;
  }
  rect_map_assign(maps, use->buffer, around, (piece_value_t){latest, add_mask(schedule, devices)});
}

static void note_write(schedule_t *schedule, uint32_t index, const view_use_t *use) {
  const planner_t *planner = schedule->planner;
  const operation_t *op = planner_op(planner, index);
  bool writes_homes = op->memory == MEMORY_NONE && place_writes_homes(planner, op);
  uint64_t devices = memory_is_device(op->memory) ? bit(op->memory) : 0;
  /* A copy or a fill that has no place yet will go to its reader, so its result is as good as everywhere. */
  if (op->memory == MEMORY_NONE && !writes_homes) devices = UINT64_MAX;
  rect_map_assign(&schedule->maps, use->buffer, use->area, (piece_value_t){index, add_mask(schedule, devices)});
  if (!writes_homes) return;
  FOR_RANGE (i, planner_homes(planner, use->buffer)) {
    const replica_t *home = planner_replica(planner, i);
    if (memory_is_device(home->memory) && rect_overlaps(home->area, use->area))
      note_copy(schedule, use->buffer, rect_common(home->area, use->area), home->memory);
  }
}

/* Choosing one device ---------------------------------------------------------------------------------------------- */

/* Takes the bytes from the nearest device that has them, and if none has, from the host. */
static double cost_of_fetch(const machine_t *machine, uint64_t sources, memory_id_t host, memory_id_t device,
                            size_t bytes) {
  double least = cost_of_copy(machine, sources ? first_device(sources) : host, device, bytes);
  FOR_DEVICES (source, sources & (sources - 1)) {
    double cost = cost_of_copy(machine, (memory_id_t)source, device, bytes);
    least = MIN(least, cost);
  }
  return least;
}

static void estimate_read(schedule_t *schedule, const view_use_t *use, uint64_t devices, transfers_t *estimates) {
  size_t element_size = planner_buffer(schedule->planner, use->buffer)->element_size;
  memory_id_t host = cost_host_memory(schedule->planner->program, schedule->planner->machine, use->buffer);
  rect_map_find(&schedule->maps, use->buffer, use->area);
  for (uint32_t i = 0; i < schedule->maps.found.count; i++) {
    const piece_t *piece = rect_map_found(&schedule->maps, i);
    size_t bytes = rect_size(rect_common(piece->area, use->area)) * element_size;
    double written_at = piece->value.owner == NONE ? 0 : schedule->finish[piece->value.owner];
    uint64_t sources = valid_on(schedule, piece);
    FOR_DEVICES (device, devices & ~sources) {
      double cost = cost_of_fetch(schedule->planner->machine, sources, host, (memory_id_t)device, bytes);
      transfers_t *estimate = &estimates[device];
      estimate->inbound += cost;
      double arrival = MAX(schedule->link_busy[device] + estimate->inbound, written_at + cost);
      estimate->arrival = MAX(estimate->arrival, arrival);
    }
  }
}

/* A result whose home is on another device must be sent there. */
static void estimate_write(const planner_t *planner, const view_use_t *use, uint64_t devices, transfers_t *estimates) {
  range_t homes = planner_homes(planner, use->buffer);
  if (homes.count != 1) return;
  memory_id_t home = planner_replica(planner, homes.first)->memory;
  if (!memory_is_device(home)) return;
  size_t bytes = use_bytes(planner->program, use);
  FOR_DEVICES (device, devices & ~bit(home))
    estimates[device].outbound += cost_of_copy(planner->machine, (memory_id_t)device, home, bytes);
}

/* Puts the operation on the best of the devices, and returns when it finishes there. A transfer also takes link time
 * from other operations, so the score counts it once more on top of the delay that it causes here. */
static double choose_device(schedule_t *schedule, operation_t *op, uint64_t devices, double ready) {
  const planner_t *planner = schedule->planner;
  transfers_t estimates[MAX_DEVICES];
  memset(estimates, 0, (size_t)planner->machine->device_count * sizeof *estimates);
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(planner, i);
    if (!use_has_bytes(planner->program, use)) continue;
    if (use->mode & MODE_READ) estimate_read(schedule, use, devices, estimates);
    if (use->mode == MODE_WRITE) estimate_write(planner, use, devices, estimates);
  }
  double best_score = 0, best_finish = 0, cost = 0, speed = 0;
  FOR_DEVICES (device, devices) {
    if (speed != planner->machine->costs->speeds[device]) {
      speed = planner->machine->costs->speeds[device];
      cost = cost_at_speed(planner->program, planner->machine, op, speed);
    }
    double finish = MAX(MAX(ready, estimates[device].arrival), schedule->device_free[device]) + cost;
    double score = finish + estimates[device].inbound + estimates[device].outbound;
    if (device == first_device(devices) || score < best_score) {
      best_score = score;
      best_finish = finish;
      op->memory = (memory_id_t)device;
    }
  }
  schedule->link_busy[op->memory] += estimates[op->memory].inbound;
  schedule->device_free[op->memory] = best_finish;
  return best_finish;
}

/* Scheduling the graph --------------------------------------------------------------------------------------------- */

static void schedule_op(schedule_t *schedule, uint32_t index, uint64_t devices) {
  const planner_t *planner = schedule->planner;
  operation_t *op = planner_op(planner, index);
  double ready = 0;
  FOR_RANGE (i, op->edges) ready = MAX(ready, schedule->finish[planner_edge(planner, i)->from]);
  schedule->finish[index] = devices ? choose_device(schedule, op, devices, ready)
                                    : ready + cost_of_op(planner->program, planner->machine, op);
  if (op->kind == OP_JOIN) return;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(planner, i);
    if (!use_has_bytes(planner->program, use)) continue;
    keep_within_budget(schedule, use);
    if (use->mode & MODE_WRITE) note_write(schedule, index, use);
    else if (devices) note_copy(schedule, use->buffer, use->area, op->memory);
  }
}

typedef struct {
  double makespan, busiest_link; /* when the last operation would finish, and how long one link would be busy */
  const uint64_t *allowed;       /* the masks with which schedule_all gives it */
} placement_t;

static double score_of(placement_t placement) { return placement.makespan + placement.busiest_link; }

/* Places the operations in the order of `queue`. */
static placement_t schedule_all(planner_t *planner, const uint32_t *queue, const uint64_t *allowed) {
  const program_t *program = planner->program;
  schedule_t schedule = {.planner = planner, .finish = SCRATCH(planner, double, program->ops.count)};
  rect_maps_init(&schedule.maps, &planner->scratch);
  FOR_EACH (home, program->replicas) /* There are no other replicas yet. */
    if (memory_is_device(home->memory)) note_copy(&schedule, home->buffer, home->area, home->memory);
  double makespan = 0, busiest_link = 0;
  for (uint32_t i = 0; i < program->order.count; i++) {
    schedule_op(&schedule, queue[i], allowed[queue[i]]);
    makespan = MAX(makespan, schedule.finish[queue[i]]);
  }
  for (int device = 0; device < planner->machine->device_count; device++)
    busiest_link = MAX(busiest_link, schedule.link_busy[device]);
  return (placement_t){makespan, busiest_link, allowed};
}

typedef struct {
  double rank;
  uint32_t position; /* in the program's order */
} ranked_t;

/* Ties keep the program's order, so the result is a topological order too. */
static int by_falling_rank(const void *first, const void *second) {
  const ranked_t *a = first, *b = second;
  if (a->rank != b->rank) return a->rank > b->rank ? -1 : 1;
  return a->position < b->position ? -1 : 1;
}

static const uint32_t *sort_by_rank(planner_t *planner, const double *ranks) {
  indices_t order = planner->program->order;
  ranked_t *sorted = SCRATCH(planner, ranked_t, order.count);
  for (uint32_t i = 0; i < order.count; i++) sorted[i] = (ranked_t){ranks[order.items[i]], i};
  qsort(sorted, order.count, sizeof *sorted, by_falling_rank);
  uint32_t *queue = SCRATCH(planner, uint32_t, order.count);
  for (uint32_t i = 0; i < order.count; i++) queue[i] = order.items[sorted[i].position];
  return queue;
}

/* No placement beats the critical path, or the work shared among the devices by their speeds. */
static double lower_bound(const planner_t *planner, const uint64_t *allowed, double critical_path) {
  double work = 0;
  FOR_EACH (op, planner->program->order)
    if (allowed[*op]) work += cost_at_speed(planner->program, planner->machine, planner_op(planner, *op), 1);
  return MAX(critical_path, work / place_total_speed(planner, place_candidates(planner, allowed)));
}

/* Leaves the better of the two placements in the program. */
static placement_t place_within(planner_t *planner, const uint32_t *queue, const uint64_t *allowed,
                                double critical_path) {
  const placement_t unbound = schedule_all(planner, queue, allowed);
  if (score_of(unbound) <= HEFT_GOOD_ENOUGH * lower_bound(planner, allowed, critical_path)) return unbound;
  const uint64_t *owners = place_by_owner(planner, allowed);
  if (!owners) return unbound;
  const placement_t owned = schedule_all(planner, queue, owners);
  if (score_of(owned) < score_of(unbound)) return owned;
  schedule_all(planner, queue, allowed); /* Each simulation overwrites the placement, so the first is repeated. */
  return unbound;
}

/* Returns a copy of `allowed` that keeps operations off the slow devices where they have a choice, or NULL if that
 * changes nothing. */
static const uint64_t *without_slow_devices(planner_t *planner, const uint64_t *allowed) {
  uint64_t slow = 0;
  FOR_DEVICES (device, machine_all_devices(planner->machine))
    if (planner->machine->costs->speeds[device] < SLOW_DEVICE_SPEED) slow |= bit((unsigned)device);
  if (!slow) return NULL;
  uint64_t *narrowed = arena_copy(&planner->scratch, allowed, planner->program->ops.count, sizeof *allowed);
  bool differs = false;
  FOR_EACH (op, planner->program->order) {
    if (!(allowed[*op] & slow) || !(allowed[*op] & ~slow)) continue;
    narrowed[*op] &= ~slow;
    differs = true;
  }
  return differs ? narrowed : NULL;
}

void place_by_heft(planner_t *planner, const uint64_t *allowed) {
  const uint64_t *fast = without_slow_devices(planner, allowed);
  /* Ranks follow where the operations are, so each starts on a fast device if it may. */
  if (fast)
    FOR_EACH (op, planner->program->order)
      if (fast[*op]) planner_op(planner, *op)->memory = first_device(fast[*op]);
  const double *ranks = cost_ranks(planner->program, planner->machine, &planner->scratch, NULL);
  const uint32_t *queue = sort_by_rank(planner, ranks);
  const placement_t on_all = place_within(planner, queue, allowed, ranks[queue[0]]);
  if (!fast) return;
  const placement_t on_fast = place_within(planner, queue, fast, ranks[queue[0]]);
  if (on_all.makespan + SLOW_DEVICES_EXPOSED_TRANSFERS * on_all.busiest_link < on_fast.makespan)
    schedule_all(planner, queue, on_all.allowed);
}
