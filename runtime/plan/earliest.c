/* Placement by earliest finish (HEFT): operations are taken along the critical path, and each goes where it would end
 * first, counting the transfers that it causes.
 *
 * That looks one operation ahead, so on slow links it drags a view that is written again and again from device to
 * device. A second placement therefore gives each such view one owner, and the better of the two is kept. */
#include "base/rect_map.h"
#include "base/table.h"
#include "plan/cost.h"
#include "plan/place.h"

#include <stdlib.h>

/* In the maps, a piece's owner is its last writer, and its list an index into `holders`. */
typedef struct {
  planner *planner;
  rect_maps maps;
  ARRAY(uint64_t) holders; /* bit i: device i has the piece; none: only the host has */
  double *finish;
  double device_free[MAX_DEVICES];
  double link_busy[MAX_DEVICES]; /* a sum, since a transfer can go early and fill a gap */
} timeline;

/* What an operation would meet on one device. */
typedef struct {
  double arrival;           /* of the last transfer into it */
  double inbound, outbound; /* the time of its transfers */
} trial;

static uint32_t add_holders(timeline *line, uint64_t devices) {
  return ARRAY_PUSH(line->maps.arena, line->holders, devices);
}

static uint64_t holders_of(const timeline *line, const piece *part) {
  return part->value.list == NONE ? 0 : line->holders.items[part->value.list];
}

static void hold(timeline *line, uint32_t buffer, rect area, memory_id device) {
  rect_map_cut(&line->maps, buffer, area);
  for (uint32_t i = 0; i < line->maps.found.count; i++) {
    piece *part = rect_map_found(&line->maps, i);
    if (!(holders_of(line, part) & bit(device)))
      part->value.list = add_holders(line, holders_of(line, part) | bit(device));
  }
}

static double cost_of_fetch(const machine *machine, uint64_t holders, memory_id device, size_t bytes) {
  memory_id from = MEMORY_PINNED;
  for (; holders; holders &= holders - 1)
    if (machine_connects(machine, from = (memory_id)__builtin_ctzll(holders), device)) break;
  return cost_of_copy(machine, from, device, bytes);
}

static void try_read(timeline *line, const view_use *use, uint64_t devices, trial *trials) {
  size_t element = planner_buffer(line->planner, use->buffer)->element_size;
  rect_map_find(&line->maps, use->buffer, use->area);
  for (uint32_t i = 0; i < line->maps.found.count; i++) {
    const piece *part = rect_map_found(&line->maps, i);
    size_t bytes = rect_size(rect_common(part->area, use->area)) * element;
    double made = part->value.owner == NONE ? 0 : line->finish[part->value.owner];
    for (uint64_t lacking = devices & ~holders_of(line, part); lacking; lacking &= lacking - 1) {
      memory_id device = (memory_id)__builtin_ctzll(lacking);
      double cost = cost_of_fetch(line->planner->machine, holders_of(line, part), device, bytes);
      trial *own = &trials[device];
      own->inbound += cost;
      own->arrival = MAX(own->arrival, MAX(line->link_busy[device] + own->inbound, made + cost));
    }
  }
}

/* A result made away from its home on a device must go back. */
static void try_write(timeline *line, const view_use *use, uint64_t devices, trial *trials) {
  const planner *planner = line->planner;
  range homes = planner_buffer(planner, use->buffer)->homes;
  if (homes.count != 1 || !memory_is_device(planner_replica(planner, homes.first)->memory)) return;
  memory_id home = planner_replica(planner, homes.first)->memory;
  for (devices &= ~bit(home); devices; devices &= devices - 1) {
    memory_id device = (memory_id)__builtin_ctzll(devices);
    if (use->mode == MODE_WRITE)
      trials[device].outbound += cost_of_copy(planner->machine, device, home, use_bytes(planner->declared, use));
  }
}

/* A transfer also takes link time from others, so it counts once more than the delay that it causes here. */
static double choose_device(timeline *line, operation *op, uint64_t devices, double ready, double cost) {
  trial trials[MAX_DEVICES];
  memset(trials, 0, (size_t)line->planner->machine->device_count * sizeof(trial));
  FOR_RANGE (i, op->uses) {
    const view_use *use = planner_use(line->planner, i);
    if (!use_has_bytes(line->planner->declared, use)) continue;
    if (use->mode & MODE_READ) try_read(line, use, devices, trials);
    if (use->mode & MODE_WRITE) try_write(line, use, devices, trials);
  }
  double best = 0, finish = 0;
  for (uint64_t rest = devices; rest; rest &= rest - 1) {
    memory_id device = (memory_id)__builtin_ctzll(rest);
    double end = MAX(MAX(ready, trials[device].arrival), line->device_free[device]) + cost,
           score = end + trials[device].inbound + trials[device].outbound;
    if (rest == devices || score < best) best = score, finish = end, op->memory = device;
  }
  line->link_busy[op->memory] += trials[op->memory].inbound;
  return line->device_free[op->memory] = finish;
}

static void note_write(timeline *line, uint32_t index, const view_use *use) {
  const planner *planner = line->planner;
  const operation *op = planner_op(planner, index);
  bool unplaced = op->memory == MEMORY_NONE, at_homes = unplaced && place_writes_homes(planner, op);
  /* What has no place yet will follow its reader, so it is as good as everywhere. */
  uint64_t devices = unplaced && !at_homes ? UINT64_MAX : memory_is_device(op->memory) ? bit(op->memory) : 0;
  rect_map_assign(&line->maps, use->buffer, use->area, (piece_value){index, add_holders(line, devices)});
  if (!at_homes) return;
  FOR_RANGE (i, planner_buffer(planner, use->buffer)->homes) {
    const replica *home = planner_replica(planner, i);
    if (memory_is_device(home->memory) && rect_overlaps(home->area, use->area))
      hold(line, use->buffer, rect_common(home->area, use->area), home->memory);
  }
}

static void schedule(timeline *line, uint32_t index, uint64_t devices) {
  const planner *planner = line->planner;
  operation *op = planner_op(planner, index);
  double ready = 0, cost = cost_of_op(planner->program, planner->machine, op);
  FOR_RANGE (i, op->edges) ready = MAX(ready, line->finish[planner_edge(planner, i)->from]);
  line->finish[index] = devices ? choose_device(line, op, devices, ready, cost) : ready + cost;
  if (op->kind == OP_JOIN) return;
  FOR_RANGE (i, op->uses) {
    const view_use *use = planner_use(planner, i);
    if (!use_has_bytes(planner->declared, use)) continue;
    if (use->mode & MODE_WRITE) note_write(line, index, use);
    else if (devices) hold(line, use->buffer, use->area, op->memory);
  }
}

/* Places the operations in the order of `queue`. Returns when the last would end, plus the time of the busiest link:
 * here too, transfers count once more. */
static double schedule_all(planner *planner, const uint32_t *queue, const uint64_t *allowed) {
  const program *program = planner->program;
  timeline line = {.planner = planner, .finish = SCRATCH(planner, double, program->ops.count)};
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

/* Owners ----------------------------------------------------------------------------------------------------------- */

/* Each view in turn moves to the device where its writers weigh least. They weigh by how crowded their levels are
 * there, and by the views that the device would need for them. A level is the operations at one depth of the graph. */

enum { SWEEPS = 4, CROWDING = 8, MOST_TALLIES = 1 << 24 };

typedef struct {
  const view_use *use;
  double copy_cost;
  uint64_t devices; /* where its writers may run */
  uint32_t writers; /* a list of the operations whose largest written view it is */
  memory_id owner;
} shared_view;

typedef struct {
  planner *planner;
  size_t device_count;
  shared_view *views; /* each distinct one, in order of first use */
  uint32_t view_count;
  table table;
  list_cells cells;
  uint32_t *view_of; /* each use */
  uint32_t *level;   /* each operation */
  double *even_load; /* each level: one device's share */
  double *load;      /* each level and device */
  int *demand;       /* each view and device: how many need it there */
} ownership;

static uint32_t find_view(ownership *state, const view_use *use) {
  planner *planner = state->planner;
  rect area = use->area;
  uint64_t hash = hash_mix(hash_mix(hash_mix(hash_mix(hash_mix(0, use->buffer), area.x0), area.x1), area.y0), area.y1);
  for (uint32_t probe = 0, i; (i = table_next(&state->table, hash, &probe)) != NONE;)
    if (state->views[i].use->buffer == use->buffer && rect_equal(state->views[i].use->area, area)) return i;
  table_add(&state->table, &planner->scratch, hash, state->view_count);
  double copy_cost = cost_of_copy(planner->machine, 0, 1, use_bytes(planner->declared, use));
  state->views[state->view_count] = (shared_view){use, copy_cost, UINT64_MAX, NONE, MEMORY_NONE};
  return state->view_count++;
}

static double cost_of_writer(const ownership *state, uint32_t op) {
  return cost_of_op(state->planner->program, state->planner->machine, planner_op(state->planner, op));
}

/* Returns whether the operation's view has an earlier writer. */
static bool add_writer(ownership *state, uint32_t op, uint64_t devices) {
  planner *planner = state->planner;
  uint32_t largest = NONE;
  size_t most = 0;
  FOR_RANGE (i, planner_op(planner, op)->uses) {
    const view_use *use = planner_use(planner, i);
    if (!use_has_bytes(planner->declared, use)) continue;
    uint32_t index = state->view_of[i] = find_view(state, use);
    size_t written = use->mode & MODE_WRITE ? use_bytes(planner->declared, use) : 0;
    if (written > most) largest = index, most = written;
  }
  if (largest == NONE) return false;
  shared_view *view = &state->views[largest];
  if (!(view->devices & devices)) return false;
  view->devices &= devices;
  view->writers = list_push(&planner->scratch, &state->cells, op, view->writers);
  state->even_load[state->level[op]] += cost_of_writer(state, op) / (double)state->device_count;
  return state->cells.items[view->writers].tail != NONE;
}

/* Adds a view's writers to its owner's tallies, or with -1 takes them off. */
static void tally(ownership *state, uint32_t index, int sign) {
  const shared_view *view = &state->views[index];
  state->demand[index * state->device_count + view->owner] += sign;
  for (uint32_t list = view->writers; list != NONE; list = state->cells.items[list].tail) {
    uint32_t op = state->cells.items[list].head;
    state->load[state->level[op] * state->device_count + view->owner] += sign * cost_of_writer(state, op);
    FOR_RANGE (i, planner_op(state->planner, op)->uses)
      if (state->view_of[i] != NONE && state->view_of[i] != index)
        state->demand[state->view_of[i] * state->device_count + view->owner] += sign;
  }
}

/* Only the first to need a view on a device causes a copy. The next few pay too, so that small groups dissolve. */
static void weigh_view(const ownership *state, uint32_t index, double *weights) {
  for (size_t device = 0; device < state->device_count; device++) {
    double sharers = 1 + state->demand[index * state->device_count + device];
    weights[device] += state->views[index].copy_cost / (sharers * sharers);
  }
}

static memory_id lightest_device(const ownership *state, uint32_t index) {
  const shared_view *view = &state->views[index];
  double weights[MAX_DEVICES] = {0};
  weigh_view(state, index, weights);
  for (uint32_t list = view->writers; list != NONE; list = state->cells.items[list].tail) {
    uint32_t op = state->cells.items[list].head, level = state->level[op];
    double crowding = CROWDING * cost_of_writer(state, op) / state->even_load[level];
    for (size_t device = 0; device < state->device_count; device++)
      weights[device] += crowding * state->load[level * state->device_count + device];
    FOR_RANGE (i, planner_op(state->planner, op)->uses)
      if (state->view_of[i] != NONE && state->view_of[i] != index) weigh_view(state, state->view_of[i], weights);
  }
  int best = __builtin_ctzll(view->devices);
  for (uint64_t rest = view->devices; rest; rest &= rest - 1)
    if (weights[__builtin_ctzll(rest)] < weights[best]) best = __builtin_ctzll(rest);
  return (memory_id)best;
}

/* Backwards, so that a view is placed knowing where its readers are. */
static void sweep(ownership *state) {
  for (uint32_t index = state->view_count; index--;) {
    shared_view *view = &state->views[index];
    if (view->writers == NONE) continue;
    if (view->owner != MEMORY_NONE) tally(state, index, -1);
    view->owner = lightest_device(state, index);
    tally(state, index, 1);
  }
}

/* Returns whether any view has several writers. */
static bool find_writers(ownership *state, const uint64_t *allowed) {
  const planner *planner = state->planner;
  bool rewritten = false;
  FOR_EACH (op, planner->program->order) {
    FOR_RANGE (i, planner_op(planner, *op)->edges)
      state->level[*op] = MAX(state->level[*op], state->level[planner_edge(planner, i)->from] + 1);
    if (allowed[*op]) rewritten |= add_writer(state, *op, allowed[*op]);
  }
  return rewritten;
}

/* Narrows `allowed` to the owners. NULL where no view is written twice, or the tallies would be too large. */
static const uint64_t *find_owners(planner *planner, const uint64_t *allowed) {
  size_t op_count = planner->program->ops.count, device_count = (size_t)planner->machine->device_count;
  if (MAX(op_count, planner->declared->uses.count) * device_count > MOST_TALLIES) return NULL;
  ownership state = {.planner = planner,
                     .device_count = device_count,
                     .views = SCRATCH(planner, shared_view, planner->declared->uses.count),
                     .view_of = arena_indices(&planner->scratch, planner->declared->uses.count),
                     .level = SCRATCH(planner, uint32_t, op_count),
                     .even_load = SCRATCH(planner, double, op_count)};
  if (!find_writers(&state, allowed)) return NULL;
  state.load = SCRATCH(planner, double, (op_count * device_count));
  state.demand = SCRATCH(planner, int, (state.view_count * device_count));
  for (int i = 0; i < SWEEPS; i++) sweep(&state);

  uint64_t *narrowed = arena_copy(&planner->scratch, allowed, op_count, sizeof *allowed);
  for (const shared_view *view = state.views; view < state.views + state.view_count; view++)
    for (uint32_t list = view->writers; list != NONE; list = state.cells.items[list].tail)
      narrowed[state.cells.items[list].head] = bit(view->owner);
  return narrowed;
}

/* The better of the two -------------------------------------------------------------------------------------------- */

typedef struct {
  double rank;
  uint32_t position;
} ranked;

static int by_falling_rank(const void *a, const void *b) {
  const ranked *x = a, *y = b;
  if (x->rank != y->rank) return x->rank > y->rank ? -1 : 1;
  return x->position < y->position ? -1 : 1;
}

static const uint32_t *sort_by_rank(planner *planner, const double *ranks) {
  indices order = planner->program->order;
  ranked *sorted = SCRATCH(planner, ranked, order.count);
  for (uint32_t at = 0; at < order.count; at++) sorted[at] = (ranked){ranks[order.items[at]], at};
  qsort(sorted, order.count, sizeof *sorted, by_falling_rank);
  uint32_t *queue = SCRATCH(planner, uint32_t, order.count);
  for (uint32_t at = 0; at < order.count; at++) queue[at] = order.items[sorted[at].position];
  return queue;
}

/* No placement beats the critical path, or the devices' work shared evenly. */
static double least_time(const planner *planner, const uint64_t *allowed, double critical_path) {
  double work = 0;
  FOR_EACH (op, planner->program->order)
    if (allowed[*op]) work += cost_of_op(planner->program, planner->machine, planner_op(planner, *op));
  return MAX(critical_path, work / planner->machine->device_count);
}

void place_earliest(planner *planner, const uint64_t *allowed) {
  const double good_enough = 1.02;
  const double *ranks = cost_ranks(planner->program, planner->machine, &planner->scratch);
  const uint32_t *queue = sort_by_rank(planner, ranks);
  double score = schedule_all(planner, queue, allowed);
  if (score <= good_enough * least_time(planner, allowed, ranks[queue[0]])) return;
  const uint64_t *owners = find_owners(planner, allowed);
  if (owners && schedule_all(planner, queue, owners) >= score) schedule_all(planner, queue, allowed);
}
