#include "plan/memory/residency.h"

#include "base/tree.h"
#include "plan/cost.h"
#include "plan/memory/forecast.h"
#include "plan/memory/limits.h"
#include "plan/memory/rendezvous.h"
#include "plan/tuning.h"

/* What the walk knows of one replica. */
typedef struct {
  tree_node_t node;      /* Its key begins with the position at which the replica's contents are next wanted. */
  uint32_t next_use;     /* the position of its own next use, or NONE if being open would not help that use */
  uint32_t needed_until; /* the position after the last read of anything that only it may have, or 0 */
  bool is_open, is_queued, is_written;
} resident_t;

/* One device's memory, or the host's. */
typedef struct {
  tree_t queue; /* the open replicas that may be evicted */
  size_t used;
  double uploads_end, last_start, last_end; /* estimated times */
  double uploading, downloading;            /* how long the link is busy */
} room_t;

typedef struct {
  planner_t *planner;
  const budget_t *budgets;
  const forecast_t *forecasts;
  resident_t *residents; /* for each replica */
  room_t rooms[MEMORY_COUNT];
  double *ends;      /* for each operation, its estimated time */
  uint32_t position; /* in the program's order */
  indices_t current; /* the replicas that the operation at that position uses */
  /* A write to a home waits for the previous run's use of it. If a result came back from there, its readers would wait
   * for that run too, and so perhaps one rendezvous for another. Such results stay in their replicas instead. */
  bool keeps_results;
  residency_t result;
} walk_t;

static size_t space_of(const planner_t *planner, uint32_t replica) {
  return replica_space(planner->program, planner_replica(planner, replica));
}

static bool takes_room_in(const planner_t *planner, const view_use_t *use, memory_id_t memory) {
  if (use->replica == NONE) return false;
  const replica_t *replica = planner_replica(planner, use->replica);
  return !replica->is_home && limited_memory(replica->memory) == memory;
}

size_t replicas_of_op(planner_t *planner, const operation_t *op, memory_id_t memory, indices_t *replicas) {
  replicas->count = 0;
  FOR_RANGE (i, op->uses)
    if (takes_room_in(planner, planner_use(planner, i), memory))
      ARRAY_PUSH(&planner->scratch, *replicas, planner_use(planner, i)->replica);
  indices_sort_unique(replicas);
  size_t bytes = 0;
  FOR_EACH (replica, *replicas) bytes = add_saturating(bytes, space_of(planner, *replica));
  return bytes;
}

static bool has_home(const planner_t *planner, uint32_t replica) {
  return planner_homes(planner, planner_replica(planner, replica)->buffer).count > 0;
}

static double time_to_move(const walk_t *walk, uint32_t replica) {
  const replica_t *copied = planner_replica(walk->planner, replica);
  size_t bytes = rect_size(copied->area) * planner_buffer(walk->planner, copied->buffer)->element_size;
  return cost_of_copy(walk->planner->machine,
                      cost_host_memory(walk->planner->program, walk->planner->machine, copied->buffer), copied->memory,
                      bytes);
}

/* Evicting --------------------------------------------------------------------------------------------------------- */

static void dequeue(room_t *room, resident_t *resident) {
  if (resident->is_queued) tree_remove(&room->queue, &resident->node);
  resident->is_queued = false;
}

/* Of replicas that are wanted equally late, the one that was used first comes last, and so is evicted first. */
static void enqueue(const walk_t *walk, room_t *room, resident_t *resident, uint32_t wanted_at) {
  dequeue(room, resident);
  resident->node.key =
      (tree_key_t){.begin = wanted_at, .end = NONE - walk->position, .serial = (uint64_t)(resident - walk->residents)};
  tree_insert(&room->queue, &resident->node);
  resident->is_queued = true;
}

/* Scratch on the host has nowhere to go, so it stays open for as long as it is needed. */
static void evict(walk_t *walk, room_t *room, resident_t *resident) {
  planner_t *planner = walk->planner;
  uint32_t replica = (uint32_t)(resident - walk->residents);
  dequeue(room, resident);
  bool saves = has_home(planner, replica) ? resident->is_written : resident->needed_until > walk->position;
  if (saves && !has_home(planner, replica) && !memory_is_device(planner_replica(planner, replica)->memory)) return;
  bool stays = saves && has_home(planner, replica) && walk->keeps_results; /* It only leaves the budget. */
  if (!stays) ARRAY_PUSH(&planner->scratch, walk->result.evictions, (eviction_t){walk->position, replica, saves});
  if (saves) room->downloading += time_to_move(walk, replica);
  room->used -= space_of(planner, replica);
  *resident = (resident_t){.is_written = stays};
}

/* A replica may have been wanted by an operation that copied from it, as a neighbour copies a halo. Once that operation
 * has passed, only the replica's own next use counts.
 *
 * If very many were wanted at once, they are like rows under a first column. Those with no further use are evicted now,
 * since the move pass would later have to cut each along every column. */
static void requeue_passed(walk_t *walk, room_t *room) {
  for (uint32_t count = 0;; count++) {
    tree_node_t *first = tree_first_from(&room->queue, (tree_key_t){0});
    if (!first || first->key.begin >= walk->position) return;
    resident_t *resident = CONTAINER_OF(first, resident_t, node);
    if (count >= JOIN_THRESHOLD && resident->next_use == NONE) evict(walk, room, resident);
    else enqueue(walk, room, resident, resident->next_use);
  }
}

static void evict_down_to(walk_t *walk, room_t *room, budget_t budget) {
  while (room->used > budget.usual && room->queue.root) {
    tree_node_t *furthest = tree_last_below(&room->queue, (tree_key_t){.begin = UINT64_MAX});
    if (furthest->key.begin == walk->position && room->used <= budget.most) return;
    evict(walk, room, CONTAINER_OF(furthest, resident_t, node));
  }
}

/* Evicts until the current replicas, which take `needed` bytes, fit in the budget. */
static void make_room(walk_t *walk, memory_id_t memory, size_t needed) {
  room_t *room = &walk->rooms[memory];
  budget_t budget = walk->budgets[memory];
  size_t missing = 0;
  FOR_EACH (replica, walk->current)
    if (!walk->residents[*replica].is_open) missing += space_of(walk->planner, *replica);
  /* Replicas that stay open also stay where they lie, and may leave no gap that is large enough for the others. */
  bool starts_afresh = missing && needed > budget.usual && eviction_strategy(walk->planner, memory)->starts_afresh;
  if (!starts_afresh)
    FOR_EACH (replica, walk->current) dequeue(room, &walk->residents[*replica]);
  budget_t left = {budget.usual - MIN(budget.usual, missing), budget.most - MIN(budget.most, missing)};
  evict_down_to(walk, room, starts_afresh ? (budget_t){0} : left);
}

/* Using ------------------------------------------------------------------------------------------------------------ */

/* Opens the replicas that the operation lacks, and estimates the time of their uploads. Those may overlap the operation
 * before, but the spare memory allows no more. */
static void open_replicas(walk_t *walk, memory_id_t memory, const operation_t *op) {
  room_t *room = &walk->rooms[memory];
  room->uploads_end = MAX(room->uploads_end, room->last_start);
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(walk->planner, i);
    if (!takes_room_in(walk->planner, use, memory)) continue;
    resident_t *resident = &walk->residents[use->replica];
    dequeue(room, resident);
    if (resident->is_open) continue;
    resident->is_open = true;
    room->used += space_of(walk->planner, use->replica);
    if (!(use->mode & MODE_READ)) continue;
    room->uploading += time_to_move(walk, use->replica);
    room->uploads_end += time_to_move(walk, use->replica);
  }
}

/* Queues the operation's replicas by when they are next wanted. */
static void note_uses(walk_t *walk, memory_id_t memory, const operation_t *op) {
  room_t *room = &walk->rooms[memory];
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(walk->planner, i);
    if (!takes_room_in(walk->planner, use, memory)) continue;
    resident_t *resident = &walk->residents[use->replica];
    const forecast_t *forecast = &walk->forecasts[i];
    if (use->mode & MODE_WRITE) resident->is_written = true;
    /* A device drops scratch that the host has too, so any replica on the host may become the only copy. */
    bool may_be_only_copy = (use->mode & MODE_WRITE) || !memory_is_device(memory);
    if (may_be_only_copy && forecast->last_read != NONE)
      resident->needed_until = MAX(resident->needed_until, forecast->last_read + 1);
    /* A result that is overwritten while its replica is still open never has to go home. */
    bool helps = forecast->next_use_reads || (resident->is_written && has_home(walk->planner, use->replica));
    resident->next_use = helps ? forecast->next_use : NONE;
    uint32_t wanted_at = MIN(resident->next_use, forecast->next_read);
    if (!resident->is_queued || wanted_at < resident->node.key.begin) enqueue(walk, room, resident, wanted_at);
  }
}

/* Memory that is reused makes a device take its operations roughly in the program's order. */
static void estimate_time(walk_t *walk, room_t *room, uint32_t index) {
  const planner_t *planner = walk->planner;
  const operation_t *op = planner_op(planner, index);
  double start = memory_is_device(op->memory) ? MAX(room->last_end, room->uploads_end) : 0;
  FOR_RANGE (i, op->edges) start = MAX(start, walk->ends[planner_edge(planner, i)->from]);
  walk->ends[index] = start + cost_of_op(planner->program, planner->machine, op);
  room->last_start = start;
  room->last_end = MAX(room->last_end, walk->ends[index]);
}

static void visit(walk_t *walk, uint32_t index) {
  const operation_t *op = planner_op(walk->planner, index);
  for (int device = 0; device < walk->planner->machine->device_count; device++)
    requeue_passed(walk, &walk->rooms[device]);
  requeue_passed(walk, &walk->rooms[MEMORY_PAGEABLE]);
  FOR_MEMORIES_OF (memory, walk->planner, op) {
    size_t needed = replicas_of_op(walk->planner, op, memory, &walk->current);
    if (!needed || !eviction_strategy(walk->planner, memory)) continue;
    make_room(walk, memory, needed);
    open_replicas(walk, memory, op);
    note_uses(walk, memory, op);
  }
  estimate_time(walk, &walk->rooms[limited_memory(op->memory)], index);
}

residency_t residency_walk(planner_t *planner, const budget_t *budgets) {
  const program_t *program = planner->program;
  walk_t walk = {.planner = planner,
                 .budgets = budgets,
                 .forecasts = forecast_uses(planner, &planner->scratch),
                 .residents = SCRATCH(planner, resident_t, program->replicas.count),
                 .keeps_results = rendezvous_cross_runs(planner),
                 .ends = SCRATCH(planner, double, program->ops.count)};
  for (; walk.position < program->order.count; walk.position++) visit(&walk, program->order.items[walk.position]);
  for (int memory = 0; memory < MEMORY_COUNT; memory++) {
    room_t *room = &walk.rooms[memory];
    evict_down_to(&walk, room, (budget_t){0});
    double time = MAX(room->last_end, room->downloading) + EXPOSED_TRANSFERS * (room->uploading + room->downloading);
    walk.result.microseconds = MAX(walk.result.microseconds, time);
  }
  return walk.result;
}
