/* The lanes pass gives each launch a lane, which becomes a stream, and the events that order it after other lanes.
 *
 * A launch continues a lane if it follows that lane's last launch anyway, since then it waits for nothing new.
 * Otherwise it gets a new lane, and only past a limit does it share one with unrelated work. In the diamond A -> B ->
 * D, A -> C -> D, one lane has A, B and D, and a second has C. C waits for an event after A, and D for one after C.
 *
 * A rendezvous blocks its lane until another process arrives, so it shares one only with other rendezvous.
 *
 * Segments are issued in no fixed order. So a launch always waits for the mark of a launch that it needs from another
 * segment, even if both are on one lane. */
#include "plan/issue/issue.h"
#include "plan/tuning.h"

static const uint8_t LANE_LIMITS[LANE_KINDS] = {[LANE_COMPUTE] = MAX_COMPUTE_LANES,
                                                [LANE_COPY_IN] = MAX_COPY_LANES,
                                                [LANE_COPY_OUT] = MAX_COPY_LANES,
                                                [LANE_LIBRARY] = MAX_LIBRARY_LANES,
                                                [LANE_ORIGIN] = MAX_ORIGIN_LANES};
enum { MAX_LANES = MAX(MAX(MAX_COMPUTE_LANES, MAX_COPY_LANES), MAX(MAX_LIBRARY_LANES, MAX_ORIGIN_LANES)) };

/* Launches that differ in these never share a lane. */
enum { FOR_HIGH_PRIORITY = 1, FOR_RENDEZVOUS = 2, LANE_PURPOSES = 4 };

/* The lanes of one device, kind and purpose, which are handed out round robin. */
typedef struct {
  uint32_t lanes[MAX_LANES];
  uint32_t handed_out;
} lane_ring_t;

/* `lane` has waited for `launch`, which is on `other_lane`. */
typedef struct {
  uint32_t lane, other_lane, launch;
} past_wait_t;

typedef struct {
  planner_t *planner;
  uint32_t compute_lanes;                          /* their limit in this program */
  lane_ring_t (*rings)[LANE_KINDS][LANE_PURPOSES]; /* for each device */
  /* For each operation and each kind of lane but the origin: the latest launch of that kind that it is or follows. */
  uint32_t (*latest_ancestor)[LANE_ORIGIN];
  indices_t tails;         /* for each lane, its last launch so far */
  indices_t latest_needed; /* for each lane, the last launch on it that the current launch needs, or NONE */
  past_wait_t *wait_cache;
  uint32_t *last_waiter; /* for each launch, the last launch that waits for it, or NONE */
} lane_assignment_t;

static launch_t *launch_at(const lane_assignment_t *state, uint32_t index) {
  return &state->planner->program->launches.items[index];
}

/* Lanes ------------------------------------------------------------------------------------------------------------ */

static lane_kind_t lane_kind_of(const program_t *program, const operation_t *op) {
  if (op->kind == OP_ENQUEUE) return LANE_LIBRARY;
  if (op->kind != OP_COPY) return LANE_COMPUTE;
  return use_replica(program, op_use(program, op, 1))->memory == op->memory ? LANE_COPY_IN : LANE_COPY_OUT;
}

static unsigned purpose_of(const program_t *program, const launch_t *launch) {
  return (launch->high_priority ? FOR_HIGH_PRIORITY : 0) |
         (op_is_rendezvous(program, launch_op(program, launch)) ? FOR_RENDEZVOUS : 0);
}

static void find_latest_ancestors(lane_assignment_t *state) {
  const planner_t *planner = state->planner;
  FOR_EACH (index, planner->program->order) {
    const operation_t *op = planner_op(planner, *index);
    uint32_t *latest = state->latest_ancestor[*index];
    for (int kind = 0; kind < LANE_ORIGIN; kind++) latest[kind] = NONE;
    FOR_RANGE (i, op->edges) {
      const uint32_t *inherited = state->latest_ancestor[planner_edge(planner, i)->from];
      for (int kind = 0; kind < LANE_ORIGIN; kind++)
        if (inherited[kind] != NONE && (latest[kind] == NONE || inherited[kind] > latest[kind]))
          latest[kind] = inherited[kind];
    }
    if (op->launch != NONE) latest[lane_kind_of(planner->program, op)] = op->launch;
  }
}

static uint32_t limit_compute_lanes(const declaration_t *declared) {
  if (!declared->is_chunk) return LANE_LIMITS[LANE_COMPUTE];
  FOR_EACH (node, declared->nodes)
    if (node->kind == NODE_KERNEL && node->cost_us > 0) return LANE_LIMITS[LANE_COMPUTE];
  return MAX_CHUNK_COMPUTE_LANES;
}

/* Adds a lane, or past the limit returns the one that was handed out longest ago. */
static uint32_t next_lane(lane_assignment_t *state, memory_id_t device, lane_kind_t kind, unsigned purpose) {
  planner_t *planner = state->planner;
  lane_ring_t *ring = &state->rings[device][kind][purpose];
  uint32_t turn = ring->handed_out++;
  uint32_t limit = kind == LANE_COMPUTE ? state->compute_lanes : LANE_LIMITS[kind];
  if (turn < limit) {
    const lane_t lane = {device, kind, purpose & FOR_HIGH_PRIORITY};
    ring->lanes[turn] = ARRAY_PUSH(planner->keep, planner->program->lanes, lane);
    ARRAY_PUSH(&planner->scratch, state->tails, NONE);
    ARRAY_PUSH(&planner->scratch, state->latest_needed, NONE);
  }
  return ring->lanes[turn % limit];
}

static uint32_t choose_lane(lane_assignment_t *state, const launch_t *launch, unsigned purpose) {
  const planner_t *planner = state->planner;
  const operation_t *op = launch_op(planner->program, launch);
  lane_kind_t kind = lane_kind_of(planner->program, op);
  FOR_RANGE (i, op->edges) {
    uint32_t index = state->latest_ancestor[planner_edge(planner, i)->from][kind];
    if (index == NONE) continue;
    const launch_t *ancestor = launch_at(state, index);
    if (ancestor->device != launch->device || state->tails.items[ancestor->lane] != index) continue;
    if (purpose_of(planner->program, ancestor) == purpose) return ancestor->lane;
  }
  return next_lane(state, launch->device, kind, purpose);
}

/* Waits and events ------------------------------------------------------------------------------------------------- */

/* Within a segment, a launch waits only for the last launch that it needs from each other lane. It does not even wait
 * for that if its own lane has already waited for the same launch or a later one. */
static bool must_wait(lane_assignment_t *state, const launch_t *launch, uint32_t needed, uint32_t segment_start) {
  if (needed < segment_start) return true;
  uint32_t other_lane = launch_at(state, needed)->lane;
  if (other_lane == launch->lane || state->latest_needed.items[other_lane] != needed) return false;
  state->latest_needed.items[other_lane] = NONE;
  past_wait_t *past = &state->wait_cache[(launch->lane * (MAX_LANES + 1) + other_lane) % WAIT_CACHE_ENTRIES];
  if (past->lane == launch->lane && past->other_lane == other_lane && past->launch >= needed) return false;
  *past = (past_wait_t){launch->lane, other_lane, needed};
  return true;
}

static void find_waits(lane_assignment_t *state, uint32_t index, uint32_t segment_start) {
  planner_t *planner = state->planner;
  indices_t *links = &planner->program->links;
  launch_t *launch = launch_at(state, index);
  FOR_RANGE (i, launch->needs) {
    uint32_t needed = links->items[i];
    uint32_t other_lane = launch_at(state, needed)->lane;
    if (needed < segment_start || other_lane == launch->lane) continue;
    uint32_t *latest = &state->latest_needed.items[other_lane];
    if (*latest == NONE || *latest < needed) *latest = needed;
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

/* A mark has an event to itself. Any other event is reused within its segment once the last wait for it has been
 * issued, since a wait refers to the event as it was recorded then. */
static void assign_events(lane_assignment_t *state, range_t launches) {
  planner_t *planner = state->planner;
  program_t *program = planner->program;
  uint32_t free_events[MAX_DEVICES]; /* a list for each device */
  for (int device = 0; device < planner->machine->device_count; device++) free_events[device] = NONE;
  list_cells_t cells = {0};
  FOR_RANGE (index, launches) {
    launch_t *launch = launch_at(state, index);
    FOR_RANGE (i, launch->waits) {
      const launch_t *awaited = launch_at(state, program->links.items[i]);
      if (awaited->marked || state->last_waiter[program->links.items[i]] != index) continue;
      free_events[awaited->device] = list_push(&planner->scratch, &cells, awaited->event, free_events[awaited->device]);
    }
    if (!launch->marked && state->last_waiter[index] == NONE) continue;
    uint32_t *reusable = &free_events[launch->device];
    if (launch->marked || *reusable == NONE) {
      launch->event = ARRAY_PUSH(planner->keep, program->events, launch->device);
    } else {
      launch->event = cells.items[*reusable].head;
      *reusable = cells.items[*reusable].tail;
    }
  }
}

static void assign_segment(lane_assignment_t *state, segment_t *segment) {
  uint32_t lanes_opened = 0;
  unsigned origin_purpose = 0;
  FOR_RANGE (index, segment->launches) {
    launch_t *launch = launch_at(state, index);
    const unsigned purpose = purpose_of(state->planner->program, launch);
    origin_purpose |= purpose & FOR_RENDEZVOUS;
    launch->lane = choose_lane(state, launch, purpose);
    uint32_t *tail = &state->tails.items[launch->lane];
    launch->opens_lane = *tail == NONE || *tail < segment->launches.first;
    if (launch->opens_lane) lanes_opened++;
    *tail = index;
    find_waits(state, index, segment->launches.first);
  }
  /* A CUDA Graph blocks its stream until all of it has finished. So a segment is replayed on one of its own lanes only
   * if all its work is on that lane anyway. */
  const launch_t *first = launch_at(state, segment->launches.first);
  bool uses_own_lane = lanes_opened == 1 && !segment->calls_user;
  segment->origin = uses_own_lane ? first->lane : next_lane(state, first->device, LANE_ORIGIN, origin_purpose);
  assign_events(state, segment->launches);
}

void pass_lanes(planner_t *planner) {
  const program_t *program = planner->program;
  if (!program->launches.count) return;
  lane_assignment_t state = {.planner = planner,
                             .compute_lanes = limit_compute_lanes(program->declared),
                             .wait_cache = SCRATCH(planner, past_wait_t, WAIT_CACHE_ENTRIES),
                             .last_waiter = arena_indices(&planner->scratch, program->launches.count)};
  state.rings = arena_alloc(&planner->scratch, (size_t)planner->machine->device_count, sizeof *state.rings);
  state.latest_ancestor = arena_alloc(&planner->scratch, program->ops.count, sizeof *state.latest_ancestor);
  ARRAY_RESERVE(&planner->scratch, state.tails, MAX_LANES);
  ARRAY_RESERVE(&planner->scratch, state.latest_needed, MAX_LANES);
  find_latest_ancestors(&state);
  FOR_EACH (segment, program->segments) assign_segment(&state, segment);
}
