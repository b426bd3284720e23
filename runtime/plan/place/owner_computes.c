/* Placement by the owner-computes rule: each view has one device as its owner, and all that write the view run there.
 * An operation that writes several views goes with the largest.
 *
 * Owners are found by local search. Each view in turn moves to the device where its writers get the lowest penalty. The
 * penalty has two parts: how loaded that device already is at the writers' levels, and the views that it would need
 * copies of. A level is the operations at one depth of the graph, which can all run at once. */
#include "base/hash_table.h"
#include "plan/cost.h"
#include "plan/place/place.h"
#include "plan/tuning.h"

/* The uses that have the same buffer and rectangle. */
typedef struct {
  const view_use_t *first_use;
  double copy_cost;  /* between two devices */
  uint64_t devices;  /* where all its writers may run */
  uint32_t writers;  /* a list of the operations whose largest written view it is */
  memory_id_t owner; /* MEMORY_NONE until the first sweep */
} distinct_view_t;

typedef struct {
  planner_t *planner;
  size_t device_count;
  double total_speed;     /* of the devices that may own a view */
  link_t mean_link;       /* between those */
  distinct_view_t *views; /* in order of first use */
  uint32_t view_count;
  hash_table_t view_table;
  list_cells_t cells;
  uint32_t *view_of; /* for each use, or NONE */
  uint32_t *level;   /* for each operation */
  double *even_load; /* for each level: the time that its work takes if the devices share it by their speeds */
  double *load;      /* for each level and device: the work that the device has there */
  int *demand;       /* for each view and device: how many uses need the view there */
} ownership_t;

static double *load_at(const ownership_t *ownership, uint32_t level) {
  return &ownership->load[level * ownership->device_count];
}

static int *demand_for(const ownership_t *ownership, uint32_t view) {
  return &ownership->demand[view * ownership->device_count];
}

static double cost_of_writer(const ownership_t *ownership, uint32_t op) {
  const planner_t *planner = ownership->planner;
  return cost_at_speed(planner->program, planner->machine, planner_op(planner, op), 1);
}

/* While owners move, it is not known where a copy would come from. */
static link_t mean_link(const machine_t *machine, uint64_t devices) {
  double latency_us = 0, us_per_byte = 0, pairs = 0;
  FOR_DEVICES (from, devices)
    FOR_DEVICES (to, devices & ~bit((unsigned)from)) {
      const link_t link = machine_link(machine, (memory_id_t)from, (memory_id_t)to);
      latency_us += link.latency_us;
      us_per_byte += 1.0 / link.rate;
      pairs++;
    }
  return (link_t){(float)(latency_us / pairs), (float)(pairs / us_per_byte)};
}

/* Views and their writers ------------------------------------------------------------------------------------------ */

static uint32_t find_or_add_view(ownership_t *ownership, const view_use_t *use) {
  planner_t *planner = ownership->planner;
  rect_t area = use->area;
  uint64_t hash = hash_mix(hash_mix(hash_mix(hash_mix(hash_mix(0, use->buffer), area.x0), area.x1), area.y0), area.y1);
  FOR_CANDIDATES (i, &ownership->view_table, hash) {
    const view_use_t *known = ownership->views[i].first_use;
    if (known->buffer == use->buffer && rect_equal(known->area, area)) return i;
  }
  uint32_t index = ownership->view_count++;
  hash_table_add(&ownership->view_table, &planner->scratch, hash, index);
  double copy_cost = link_time(ownership->mean_link, use_bytes(planner->program, use));
  ownership->views[index] = (distinct_view_t){use, copy_cost, UINT64_MAX, NONE, MEMORY_NONE};
  return index;
}

/* Adds the operation to the writers of its largest written view, unless it cannot run where they can. Returns whether
 * it has joined an earlier writer. */
static bool add_writer(ownership_t *ownership, uint32_t op, uint64_t devices) {
  planner_t *planner = ownership->planner;
  uint32_t largest = NONE;
  size_t largest_bytes = 0;
  FOR_RANGE (i, planner_op(planner, op)->uses) {
    const view_use_t *use = planner_use(planner, i);
    /* A workspace goes wherever its node does, so it has no say. */
    if (!use_has_bytes(planner->program, use) || use_buffer(planner->program, use)->is_workspace) continue;
    ownership->view_of[i] = find_or_add_view(ownership, use);
    if ((use->mode & MODE_WRITE) && use_bytes(planner->program, use) > largest_bytes) {
      largest = ownership->view_of[i];
      largest_bytes = use_bytes(planner->program, use);
    }
  }
  if (largest == NONE) return false;
  distinct_view_t *view = &ownership->views[largest];
  if (!(view->devices & devices)) return false;
  bool had_writer = view->writers != NONE;
  view->devices &= devices;
  view->writers = list_push(&planner->scratch, &ownership->cells, op, view->writers);
  ownership->even_load[ownership->level[op]] += cost_of_writer(ownership, op) / ownership->total_speed;
  return had_writer;
}

/* Also finds the levels. Returns whether any view has several writers. */
static bool find_writers(ownership_t *ownership, const uint64_t *allowed) {
  const planner_t *planner = ownership->planner;
  uint32_t *level = ownership->level;
  bool any_rewritten = false;
  FOR_EACH (op, planner->program->order) {
    FOR_RANGE (i, planner_op(planner, *op)->edges)
      level[*op] = MAX(level[*op], level[planner_edge(planner, i)->from] + 1);
    if (allowed[*op] && add_writer(ownership, *op, allowed[*op])) any_rewritten = true;
  }
  return any_rewritten;
}

/* The search ------------------------------------------------------------------------------------------------------- */

/* Adds a view's writers to its owner's load and demand. With a `sign` of -1, takes them off again. */
static void count_writers(ownership_t *ownership, uint32_t index, int sign) {
  const distinct_view_t *view = &ownership->views[index];
  demand_for(ownership, index)[view->owner] += sign;
  FOR_LIST (op, ownership->cells, view->writers) {
    load_at(ownership, ownership->level[op])[view->owner] += sign * cost_of_writer(ownership, op);
    FOR_RANGE (i, planner_op(ownership->planner, op)->uses) {
      uint32_t other = ownership->view_of[i];
      if (other != NONE && other != index) demand_for(ownership, other)[view->owner] += sign;
    }
  }
}

/* Only the first use of a view on a device really causes a copy. The next few get a falling penalty too, so that a
 * small group of uses can leave a device one at a time. */
static void add_copy_penalty(const ownership_t *ownership, uint32_t view, double *penalties) {
  for (size_t device = 0; device < ownership->device_count; device++) {
    double sharers = 1 + demand_for(ownership, view)[device];
    penalties[device] += ownership->views[view].copy_cost / (sharers * sharers);
  }
}

static memory_id_t best_owner(const ownership_t *ownership, uint32_t index) {
  const distinct_view_t *view = &ownership->views[index];
  const float *speeds = ownership->planner->machine->costs->speeds;
  double penalties[MAX_DEVICES] = {0};
  add_copy_penalty(ownership, index, penalties);
  FOR_LIST (op, ownership->cells, view->writers) {
    uint32_t level = ownership->level[op];
    double cost = cost_of_writer(ownership, op), weight = OWNER_IMBALANCE_WEIGHT * cost / ownership->even_load[level];
    /* A device is penalized for the time of its work so far, and for how much longer this writer would take on it. */
    for (size_t device = 0; device < ownership->device_count; device++)
      penalties[device] +=
          weight * (load_at(ownership, level)[device] / speeds[device] + (cost / speeds[device] - cost));
    FOR_RANGE (i, planner_op(ownership->planner, op)->uses) {
      uint32_t other = ownership->view_of[i];
      if (other != NONE && other != index) add_copy_penalty(ownership, other, penalties);
    }
  }
  memory_id_t best = first_device(view->devices);
  FOR_DEVICES (device, view->devices)
    if (penalties[device] < penalties[best]) best = (memory_id_t)device;
  return best;
}

/* Goes backwards, so that a view's readers have their devices before the view gets its own. */
static void sweep(ownership_t *ownership) {
  for (uint32_t index = ownership->view_count; index--;) {
    distinct_view_t *view = &ownership->views[index];
    if (view->writers == NONE) continue;
    if (view->owner != MEMORY_NONE) count_writers(ownership, index, -1);
    view->owner = best_owner(ownership, index);
    count_writers(ownership, index, 1);
  }
}

const uint64_t *place_by_owner(planner_t *planner, const uint64_t *allowed) {
  size_t op_count = planner->program->ops.count, use_count = planner->program->uses.count;
  size_t device_count = (size_t)planner->machine->device_count;
  uint64_t candidates = place_candidates(planner, allowed);
  if (!has_several(candidates) || MAX(op_count, use_count) * device_count > OWNER_MAX_COUNTERS) return NULL;
  ownership_t ownership = {.planner = planner,
                           .device_count = device_count,
                           .total_speed = place_total_speed(planner, candidates),
                           .mean_link = mean_link(planner->machine, candidates),
                           .views = SCRATCH(planner, distinct_view_t, use_count),
                           .view_of = arena_indices(&planner->scratch, use_count),
                           .level = SCRATCH(planner, uint32_t, op_count),
                           .even_load = SCRATCH(planner, double, op_count)};
  if (!find_writers(&ownership, allowed)) return NULL;
  ownership.load = SCRATCH(planner, double, (op_count * device_count));
  ownership.demand = SCRATCH(planner, int, (ownership.view_count * device_count));
  for (int i = 0; i < OWNER_SWEEPS; i++) sweep(&ownership);

  uint64_t *narrowed = arena_copy(&planner->scratch, allowed, op_count, sizeof *allowed);
  for (uint32_t i = 0; i < ownership.view_count; i++)
    FOR_LIST (op, ownership.cells, ownership.views[i].writers) narrowed[op] = bit(ownership.views[i].owner);
  return narrowed;
}
