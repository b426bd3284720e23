/* Placement by earliest finish (HEFT): operations are taken along the critical path, and each goes where it would end
 * first, counting the transfers that it causes.
 *
 * That looks one operation ahead, so on slow links it drags a view that is written again and again from device to
 * device. A second placement therefore gives each such view one owner, and the better of the two is kept. */
#include "base/rect_map.h"
#include "plan/cost.h"
#include "plan/place/place.h"

#include <stdlib.h>

/* In the maps, a piece's owner is its last writer, and its list an index into `holders`. */
typedef struct {
  planner_t *planner;
  rect_maps_t maps;
  ARRAY(uint64_t) holders; /* bit i: device i has the piece; none: only the host has */
  double *finish;
  double device_free[MAX_DEVICES];
  double link_busy[MAX_DEVICES]; /* a sum, since a transfer can go early and fill a gap */
} heft_t;

/* What an operation would meet on one device. */
typedef struct {
  double arrival;           /* of the last transfer into it */
  double inbound, outbound; /* the time of its transfers */
} trial_t;

static uint32_t add_holders(heft_t *line, uint64_t devices) {
  return ARRAY_PUSH(line->maps.arena, line->holders, devices);
}

static uint64_t holders_of(const heft_t *line, const piece_t *part) {
  return part->value.list == NONE ? 0 : line->holders.items[part->value.list];
}

static void hold(heft_t *line, uint32_t buffer, rect_t area, memory_id_t device) {
  rect_map_cut(&line->maps, buffer, area);
  for (uint32_t i = 0; i < line->maps.found.count; i++) {
    piece_t *part = rect_map_found(&line->maps, i);
    if (!(holders_of(line, part) & bit(device)))
      part->value.list = add_holders(line, holders_of(line, part) | bit(device));
  }
}

static double cost_of_fetch(const machine_t *machine, uint64_t holders, memory_id_t device, size_t bytes) {
  memory_id_t from = MEMORY_PINNED;
  for (; holders; holders &= holders - 1)
    if (machine_connects(machine, from = (memory_id_t)__builtin_ctzll(holders), device)) break;
  return cost_of_copy(machine, from, device, bytes);
}

static void try_read(heft_t *line, const view_use_t *use, uint64_t devices, trial_t *trials) {
  size_t element = planner_buffer(line->planner, use->buffer)->element_size;
  rect_map_find(&line->maps, use->buffer, use->area);
  for (uint32_t i = 0; i < line->maps.found.count; i++) {
    const piece_t *part = rect_map_found(&line->maps, i);
    size_t bytes = rect_size(rect_common(part->area, use->area)) * element;
    double made = part->value.owner == NONE ? 0 : line->finish[part->value.owner];
    for (uint64_t lacking = devices & ~holders_of(line, part); lacking; lacking &= lacking - 1) {
      memory_id_t device = (memory_id_t)__builtin_ctzll(lacking);
      double cost = cost_of_fetch(line->planner->machine, holders_of(line, part), device, bytes);
      trial_t *trial = &trials[device];
      trial->inbound += cost;
      trial->arrival = MAX(trial->arrival, MAX(line->link_busy[device] + trial->inbound, made + cost));
    }
  }
}

/* A result made away from its home on a device must go back. */
static void try_write(heft_t *line, const view_use_t *use, uint64_t devices, trial_t *trials) {
  const planner_t *planner = line->planner;
  range_t homes = planner_homes(planner, use->buffer);
  if (homes.count != 1 || !memory_is_device(planner_replica(planner, homes.first)->memory)) return;
  memory_id_t home = planner_replica(planner, homes.first)->memory;
  for (devices &= ~bit(home); devices; devices &= devices - 1) {
    memory_id_t device = (memory_id_t)__builtin_ctzll(devices);
    if (use->mode == MODE_WRITE)
      trials[device].outbound += cost_of_copy(planner->machine, device, home, use_bytes(planner->program, use));
  }
}

/* A transfer also takes link time from others, so it counts once more than the delay that it causes here. */
static double choose_device(heft_t *line, operation_t *op, uint64_t devices, double ready, double cost) {
  trial_t trials[MAX_DEVICES];
  memset(trials, 0, (size_t)line->planner->machine->device_count * sizeof(trial_t));
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(line->planner, i);
    if (!use_has_bytes(line->planner->program, use)) continue;
    if (use->mode & MODE_READ) try_read(line, use, devices, trials);
    if (use->mode & MODE_WRITE) try_write(line, use, devices, trials);
  }
  double best = 0, finish = 0;
  for (uint64_t rest = devices; rest; rest &= rest - 1) {
    memory_id_t device = (memory_id_t)__builtin_ctzll(rest);
    double end = MAX(MAX(ready, trials[device].arrival), line->device_free[device]) + cost,
           score = end + trials[device].inbound + trials[device].outbound;
    if (rest == devices || score < best) best = score, finish = end, op->memory = device;
  }
  line->link_busy[op->memory] += trials[op->memory].inbound;
  return line->device_free[op->memory] = finish;
}

static void note_write(heft_t *line, uint32_t index, const view_use_t *use) {
  const planner_t *planner = line->planner;
  const operation_t *op = planner_op(planner, index);
  bool unplaced = op->memory == MEMORY_NONE, at_homes = unplaced && place_writes_homes(planner, op);
  /* What has no place yet will follow its reader, so it is as good as everywhere. */
  uint64_t devices = unplaced && !at_homes ? UINT64_MAX : memory_is_device(op->memory) ? bit(op->memory) : 0;
  rect_map_assign(&line->maps, use->buffer, use->area, (piece_value_t){index, add_holders(line, devices)});
  if (!at_homes) return;
  FOR_RANGE (i, planner_homes(planner, use->buffer)) {
    const replica_t *home = planner_replica(planner, i);
    if (memory_is_device(home->memory) && rect_overlaps(home->area, use->area))
      hold(line, use->buffer, rect_common(home->area, use->area), home->memory);
  }
}

static void schedule(heft_t *line, uint32_t index, uint64_t devices) {
  const planner_t *planner = line->planner;
  operation_t *op = planner_op(planner, index);
  double ready = 0, cost = cost_of_op(planner->program, planner->machine, op);
  FOR_RANGE (i, op->edges) ready = MAX(ready, line->finish[planner_edge(planner, i)->from]);
  line->finish[index] = devices ? choose_device(line, op, devices, ready, cost) : ready + cost;
  if (op->kind == OP_JOIN) return;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(planner, i);
    if (!use_has_bytes(planner->program, use)) continue;
    if (use->mode & MODE_WRITE) note_write(line, index, use);
    else if (devices) hold(line, use->buffer, use->area, op->memory);
  }
}

/* Places the operations in the order of `queue`. Returns when the last would end, plus the time of the busiest link:
 * here too, transfers count once more. */
static double schedule_all(planner_t *planner, const uint32_t *queue, const uint64_t *allowed) {
  const program_t *program = planner->program;
  heft_t line = {.planner = planner, .finish = SCRATCH(planner, double, program->ops.count)};
  rect_maps_init(&line.maps, &planner->scratch);
  FOR_EACH (home, program->replicas)
    if (memory_is_device(home->memory)) hold(&line, home->buffer, home->area, home->memory);
  double end = 0, busiest = 0;
  for (uint32_t at = 0; at < program->order.count; at++) {
    schedule(&line, queue[at], allowed[queue[at]]);
    end = MAX(end, line.finish[queue[at]]);
  }
  for (int device = 0; device < planner->machine->device_count; device++)
    busiest = MAX(busiest, line.link_busy[device]);
  return end + busiest;
}

/* The better of the two -------------------------------------------------------------------------------------------- */

typedef struct {
  double rank;
  uint32_t position;
} ranked_t;

static int by_falling_rank(const void *a, const void *b) {
  const ranked_t *x = a, *y = b;
  if (x->rank != y->rank) return x->rank > y->rank ? -1 : 1;
  return x->position < y->position ? -1 : 1;
}

static const uint32_t *sort_by_rank(planner_t *planner, const double *ranks) {
  indices_t order = planner->program->order;
  ranked_t *sorted = SCRATCH(planner, ranked_t, order.count);
  for (uint32_t at = 0; at < order.count; at++) sorted[at] = (ranked_t){ranks[order.items[at]], at};
  qsort(sorted, order.count, sizeof *sorted, by_falling_rank);
  uint32_t *queue = SCRATCH(planner, uint32_t, order.count);
  for (uint32_t at = 0; at < order.count; at++) queue[at] = order.items[sorted[at].position];
  return queue;
}

/* No placement beats the critical path, or the devices' work shared evenly. */
static double least_time(const planner_t *planner, const uint64_t *allowed, double critical_path) {
  double work = 0;
  FOR_EACH (op, planner->program->order)
    if (allowed[*op]) work += cost_of_op(planner->program, planner->machine, planner_op(planner, *op));
  return MAX(critical_path, work / planner->machine->device_count);
}

void place_by_heft(planner_t *planner, const uint64_t *allowed) {
  const double good_enough = 1.02;
  const double *ranks = cost_ranks(planner->program, planner->machine, &planner->scratch);
  const uint32_t *queue = sort_by_rank(planner, ranks);
  double score = schedule_all(planner, queue, allowed);
  if (score <= good_enough * least_time(planner, allowed, ranks[queue[0]])) return;
  const uint64_t *owners = place_by_owner(planner, allowed);
  if (owners && schedule_all(planner, queue, owners) >= score) schedule_all(planner, queue, allowed);
}
