/* Gives each view that is written again and again one device.
 *
 * Each view in turn moves to the device where its writers weigh least. They weigh by how crowded their levels are
 * there, and by the views that the device would need for them. A level is the operations at one depth of the graph. */
#include "base/hash_table.h"
#include "plan/cost.h"
#include "plan/place/place.h"

enum { SWEEPS = 4, CROWDING = 8, MOST_TALLIES = 1 << 24 };

typedef struct {
  const view_use_t *use;
  double copy_cost;
  uint64_t devices; /* where its writers may run */
  uint32_t writers; /* a list of the operations whose largest written view it is */
  memory_id_t owner;
} shared_view_t;

typedef struct {
  planner_t *planner;
  size_t device_count;
  shared_view_t *views; /* each distinct one, in order of first use */
  uint32_t view_count;
  hash_table_t table;
  list_cells_t cells;
  uint32_t *view_of; /* each use */
  uint32_t *level;   /* each operation */
  double *even_load; /* each level: one device's share */
  double *load;      /* each level and device */
  int *demand;       /* each view and device: how many need it there */
} ownership_t;

static uint32_t find_view(ownership_t *state, const view_use_t *use) {
  planner_t *planner = state->planner;
  rect_t area = use->area;
  uint64_t hash = hash_mix(hash_mix(hash_mix(hash_mix(hash_mix(0, use->buffer), area.x0), area.x1), area.y0), area.y1);
  for (uint32_t probe = 0, i; (i = hash_table_next(&state->table, hash, &probe)) != NONE;)
    if (state->views[i].use->buffer == use->buffer && rect_equal(state->views[i].use->area, area)) return i;
  hash_table_add(&state->table, &planner->scratch, hash, state->view_count);
  double copy_cost = cost_of_copy(planner->machine, 0, 1, use_bytes(planner->program, use));
  state->views[state->view_count] = (shared_view_t){use, copy_cost, UINT64_MAX, NONE, MEMORY_NONE};
  return state->view_count++;
}

static double cost_of_writer(const ownership_t *state, uint32_t op) {
  return cost_of_op(state->planner->program, state->planner->machine, planner_op(state->planner, op));
}

/* Returns whether the operation's view has an earlier writer. */
static bool add_writer(ownership_t *state, uint32_t op, uint64_t devices) {
  planner_t *planner = state->planner;
  uint32_t largest = NONE;
  size_t most = 0;
  FOR_RANGE (i, planner_op(planner, op)->uses) {
    const view_use_t *use = planner_use(planner, i);
    if (!use_has_bytes(planner->program, use)) continue;
    uint32_t index = state->view_of[i] = find_view(state, use);
    size_t written = use->mode & MODE_WRITE ? use_bytes(planner->program, use) : 0;
    if (written > most) largest = index, most = written;
  }
  if (largest == NONE) return false;
  shared_view_t *view = &state->views[largest];
  if (!(view->devices & devices)) return false;
  view->devices &= devices;
  view->writers = list_push(&planner->scratch, &state->cells, op, view->writers);
  state->even_load[state->level[op]] += cost_of_writer(state, op) / (double)state->device_count;
  return state->cells.items[view->writers].tail != NONE;
}

/* Adds a view's writers to its owner's tallies, or with -1 takes them off. */
static void tally(ownership_t *state, uint32_t index, int sign) {
  const shared_view_t *view = &state->views[index];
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
static void weigh_view(const ownership_t *state, uint32_t index, double *weights) {
  for (size_t device = 0; device < state->device_count; device++) {
    double sharers = 1 + state->demand[index * state->device_count + device];
    weights[device] += state->views[index].copy_cost / (sharers * sharers);
  }
}

static memory_id_t lightest_device(const ownership_t *state, uint32_t index) {
  const shared_view_t *view = &state->views[index];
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
  return (memory_id_t)best;
}

/* Backwards, so that a view is placed knowing where its readers are. */
static void sweep(ownership_t *state) {
  for (uint32_t index = state->view_count; index--;) {
    shared_view_t *view = &state->views[index];
    if (view->writers == NONE) continue;
    if (view->owner != MEMORY_NONE) tally(state, index, -1);
    view->owner = lightest_device(state, index);
    tally(state, index, 1);
  }
}

/* Returns whether any view has several writers. */
static bool find_writers(ownership_t *state, const uint64_t *allowed) {
  const planner_t *planner = state->planner;
  bool rewritten = false;
  FOR_EACH (op, planner->program->order) {
    FOR_RANGE (i, planner_op(planner, *op)->edges)
      state->level[*op] = MAX(state->level[*op], state->level[planner_edge(planner, i)->from] + 1);
    if (allowed[*op]) rewritten |= add_writer(state, *op, allowed[*op]);
  }
  return rewritten;
}

const uint64_t *place_by_owner(planner_t *planner, const uint64_t *allowed) {
  size_t op_count = planner->program->ops.count, device_count = (size_t)planner->machine->device_count;
  if (MAX(op_count, planner->program->uses.count) * device_count > MOST_TALLIES) return NULL;
  ownership_t state = {.planner = planner,
                       .device_count = device_count,
                       .views = SCRATCH(planner, shared_view_t, planner->program->uses.count),
                       .view_of = arena_indices(&planner->scratch, planner->program->uses.count),
                       .level = SCRATCH(planner, uint32_t, op_count),
                       .even_load = SCRATCH(planner, double, op_count)};
  if (!find_writers(&state, allowed)) return NULL;
  state.load = SCRATCH(planner, double, (op_count * device_count));
  state.demand = SCRATCH(planner, int, (state.view_count * device_count));
  for (int i = 0; i < SWEEPS; i++) sweep(&state);

  uint64_t *narrowed = arena_copy(&planner->scratch, allowed, op_count, sizeof *allowed);
  for (const shared_view_t *view = state.views; view < state.views + state.view_count; view++)
    for (uint32_t list = view->writers; list != NONE; list = state.cells.items[list].tail)
      narrowed[state.cells.items[list].head] = bit(view->owner);
  return narrowed;
}
