/* lanes: gives each launch a lane, which becomes a stream, and the events that order it with other lanes.
 *
 * A launch continues a lane whose last launch it follows anyway, so it waits for nothing new. Failing that it opens a
 * lane, and only past a limit does it share one. Segments are launched in no fixed order, so between them only marks
 * count, never lanes. */
#include "plan/issue/issue.h"

enum { MOST_LANES = 64, WAIT_MEMORY = 4096 };
static const uint8_t LANE_LIMITS[LANE_KINDS] = {
    [LANE_COMPUTE] = MOST_LANES, [LANE_COPY_IN] = 16, [LANE_COPY_OUT] = 16, [LANE_LIBRARY] = 16, [LANE_ORIGIN] = 32};

typedef struct {
  uint32_t lanes[MOST_LANES], taken;
} lane_ring_t;

typedef struct {
  uint32_t lane, other, launch; /* `lane` has waited for this launch on `other` */
} known_wait_t;

typedef struct {
  planner_t *planner;
  lane_ring_t (*rings)[LANE_KINDS][2]; /* each device, kind and urgency */
  uint32_t (*nearest)[LANE_ORIGIN];    /* each operation: itself or an ancestor, of each kind */
  indices_t tails;                     /* each lane: its last launch */
  indices_t latest;                    /* each lane: the last launch on it that the current one needs */
  known_wait_t *known;                 /* a cache: to forget costs a needless wait */
  uint32_t *last_waiter;               /* each launch */
} laner_t;

static launch_t *launch_at(const laner_t *state, uint32_t index) {
  return &state->planner->program->launches.items[index];
}

static lane_kind_t kind_of(const program_t *program, const operation_t *op) {
  if (op->kind != OP_COPY) return op->kind == OP_ENQUEUE ? LANE_LIBRARY : LANE_COMPUTE;
  return use_replica(program, op_use(program, op, 1))->memory == op->memory ? LANE_COPY_IN : LANE_COPY_OUT;
}

static void find_nearest(laner_t *state) {
  const planner_t *planner = state->planner;
  FOR_EACH (index, planner->program->order) {
    const operation_t *op = planner_op(planner, *index);
    uint32_t *own = memset(state->nearest[*index], 0xff, sizeof *state->nearest);
    FOR_RANGE (i, op->edges)
      for (int kind = 0; kind < LANE_ORIGIN; kind++) {
        uint32_t theirs = state->nearest[planner_edge(planner, i)->from][kind];
        if (theirs != NONE && (own[kind] == NONE || theirs > own[kind])) own[kind] = theirs;
      }
    if (op->launch != NONE) own[kind_of(planner->program, op)] = op->launch;
  }
}

static uint32_t next_lane(laner_t *state, memory_id_t device, lane_kind_t kind, bool high_priority) {
  planner_t *planner = state->planner;
  lane_ring_t *ring = &state->rings[device][kind][high_priority];
  if (ring->taken < LANE_LIMITS[kind]) {
    ring->lanes[ring->taken] =
        ARRAY_PUSH(planner->keep, planner->program->lanes, (lane_t){device, kind, high_priority});
    ARRAY_PUSH(&planner->scratch, state->tails, NONE);
    ARRAY_PUSH(&planner->scratch, state->latest, NONE);
  }
  return ring->lanes[ring->taken++ % LANE_LIMITS[kind]];
}

static uint32_t choose_lane(laner_t *state, const launch_t *launch) {
  const planner_t *planner = state->planner;
  const operation_t *op = launch_op(planner->program, launch);
  lane_kind_t kind = kind_of(planner->program, op);
  FOR_RANGE (i, op->edges) {
    uint32_t earlier = state->nearest[planner_edge(planner, i)->from][kind];
    if (earlier == NONE || launch_at(state, earlier)->device != launch->device ||
        launch_at(state, earlier)->high_priority != launch->high_priority)
      continue;
    if (state->tails.items[launch_at(state, earlier)->lane] == earlier) return launch_at(state, earlier)->lane;
  }
  return next_lane(state, launch->device, kind, launch->high_priority);
}

/* Within a segment, one wait for each other lane will do, and none if this lane has waited for as much before. */
static bool must_wait(laner_t *state, const launch_t *launch, uint32_t needed, uint32_t segment_start) {
  uint32_t other = launch_at(state, needed)->lane;
  if (needed < segment_start) return true;
  if (other == launch->lane || state->latest.items[other] != needed) return false;
  state->latest.items[other] = NONE;
  known_wait_t *known = &state->known[(launch->lane * (MOST_LANES + 1) + other) % WAIT_MEMORY];
  if (known->lane == launch->lane && known->other == other && known->launch >= needed) return false;
  *known = (known_wait_t){launch->lane, other, needed};
  return true;
}

static void find_waits(laner_t *state, uint32_t index, uint32_t segment_start) {
  planner_t *planner = state->planner;
  indices_t *links = &planner->program->links;
  launch_t *launch = launch_at(state, index);
  FOR_RANGE (i, launch->needs) {
    uint32_t needed = links->items[i], *latest = &state->latest.items[launch_at(state, needed)->lane];
    if (needed >= segment_start && launch_at(state, needed)->lane != launch->lane &&
        (*latest == NONE || *latest < needed))
      *latest = needed;
  }
  launch->waits.first = links->count;
  FOR_RANGE (i, launch->needs) {
    uint32_t needed = links->items[i];
    if (!must_wait(state, launch, needed, segment_start)) continue;
    ARRAY_PUSH(planner->keep, *links, needed);
    state->last_waiter[needed] = index;
  }
  launch->waits.count = links->count - launch->waits.first;
}

/* A mark has an event to itself. Any other event serves again in its segment once its last wait is issued. */
static void assign_events(laner_t *state, range_t launches) {
  planner_t *planner = state->planner;
  program_t *program = planner->program;
  uint32_t spare[MAX_DEVICES];
  memset(spare, 0xff, (size_t)planner->machine->device_count * sizeof *spare);
  list_cells_t cells = {0};
  FOR_RANGE (index, launches) {
    launch_t *launch = launch_at(state, index);
    FOR_RANGE (i, launch->waits) {
      const launch_t *needed = launch_at(state, program->links.items[i]);
      if (!needed->marked && state->last_waiter[program->links.items[i]] == index)
        spare[needed->device] = list_push(&planner->scratch, &cells, needed->event, spare[needed->device]);
    }
    if (!launch->marked && state->last_waiter[index] == NONE) continue;
    if (launch->marked || spare[launch->device] == NONE) {
      launch->event = ARRAY_PUSH(planner->keep, program->events, launch->device);
    } else {
      launch->event = cells.items[spare[launch->device]].head;
      spare[launch->device] = cells.items[spare[launch->device]].tail;
    }
  }
}

/* A replay holds its lane until all of it ends, so only a segment that is one lane anyway is replayed on its own. */
static void lay_out(laner_t *state, segment_t *segment) {
  uint32_t lanes_opened = 0;
  FOR_RANGE (index, segment->launches) {
    launch_t *launch = launch_at(state, index);
    launch->lane = choose_lane(state, launch);
    uint32_t *tail = &state->tails.items[launch->lane];
    launch->opens_lane = *tail == NONE || *tail < segment->launches.first;
    lanes_opened += launch->opens_lane;
    *tail = index;
    find_waits(state, index, segment->launches.first);
  }
  const launch_t *first = launch_at(state, segment->launches.first);
  segment->origin =
      lanes_opened == 1 && !segment->calls_user ? first->lane : next_lane(state, first->device, LANE_ORIGIN, false);
  assign_events(state, segment->launches);
}

void pass_lanes(planner_t *planner) {
  const program_t *program = planner->program;
  if (!program->launches.count) return;
  laner_t state = {.planner = planner, .last_waiter = arena_indices(&planner->scratch, program->launches.count)};
  state.rings = arena_alloc(&planner->scratch, (size_t)planner->machine->device_count, sizeof *state.rings);
  state.nearest = arena_alloc(&planner->scratch, program->ops.count, sizeof *state.nearest);
  state.known = SCRATCH(planner, known_wait_t, WAIT_MEMORY);
  ARRAY_RESERVE(&planner->scratch, state.tails, MOST_LANES);
  ARRAY_RESERVE(&planner->scratch, state.latest, MOST_LANES);
  find_nearest(&state);
  FOR_EACH (each, program->segments) lay_out(&state, each);
}
