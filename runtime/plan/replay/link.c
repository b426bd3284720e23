/* Makes a node of each group of launches, and finds the nodes that it must follow directly.
 *
 * Only an edge straight from one kernel to another can be programmatic, and each further edge slows the start of its
 * target. So joins are left out where that adds few edges, and so are edges that other edges imply. That is safe across
 * a programmatic edge too, because a kernel lets no other start before it has waited for its own predecessors. */
#include "plan/replay/replay_planner.h"

/* A join with more needs stays, or each of its successors would get an edge from each of them. */
enum { MOST_NEEDS_OF_DROPPED_JOIN = 8 };

/* Each node keeps its ancestors among this many nodes before it, which makes finding implied edges cheap. */
enum { ANCESTOR_WINDOW = 64 };

typedef struct {
  replay_planner_t *planner;
  const segment_t *segment;
  uint32_t first_node;
  indices_t needs;       /* of the group at hand: launches, as in a replay_node_t */
  indices_t *join_needs; /* for each launch, counted from the segment's first, if it is a join that was left out */
  uint64_t *ancestors;   /* for each node, counted from the first: bit i stands for the node i + 1 places before it */
} linker_t;

static bool is_in_segment(const linker_t *linker, uint32_t launch) {
  return launch - linker->segment->launches.first < linker->segment->launches.count;
}

static void add_need_once(linker_t *linker, uint32_t needed, uint32_t needer) {
  replay_planner_t *planner = linker->planner;
  if (planner->last_needed_by[needed] == needer) return;
  planner->last_needed_by[needed] = needer;
  ARRAY_PUSH(&planner->scratch, linker->needs, needed);
}

static void add_need(linker_t *linker, uint32_t needed, uint32_t needer) {
  const replay_t *replay = linker->planner->replay;
  uint32_t node = linker->planner->node_of[needed];
  if (!is_in_segment(linker, needed)) {
    add_need_once(linker, needed, needer);
  } else if (node != NONE) {
    add_need_once(linker, replay->links.items[replay->nodes.items[node].launches.first], needer);
  } else {
    FOR_EACH (inherited, linker->join_needs[needed - linker->segment->launches.first])
      add_need_once(linker, *inherited, needer);
  }
}

/* How many places before the next node the node of a needed launch lies, or 0 if it is outside the window. */
static uint32_t distance_to(const linker_t *linker, uint32_t needed) {
  if (!is_in_segment(linker, needed)) return 0;
  uint32_t distance = linker->planner->replay->nodes.count - linker->planner->node_of[needed];
  return distance <= ANCESTOR_WINDOW ? distance : 0;
}

/* Drops the needs that are ancestors of other needs, and returns the ancestors that the next node would have. */
static uint64_t drop_implied_needs(linker_t *linker) {
  uint64_t direct = 0, implied = 0;
  FOR_EACH (needed, linker->needs) {
    uint32_t distance = distance_to(linker, *needed);
    if (distance) direct |= bit(distance - 1);
    if (distance && distance < ANCESTOR_WINDOW)
      implied |= linker->ancestors[linker->planner->node_of[*needed] - linker->first_node] << distance;
  }
  uint32_t kept = 0;
  FOR_EACH (needed, linker->needs) {
    uint32_t distance = distance_to(linker, *needed);
    if (!distance || !(implied & bit(distance - 1))) linker->needs.items[kept++] = *needed;
  }
  linker->needs.count = kept;
  return direct | implied;
}

static bool can_be_left_out(const linker_t *linker, const launch_t *launch) {
  return launch_op(linker->planner->program, launch)->kind == OP_JOIN && !launch->marked && !launch->sink &&
         linker->needs.count <= MOST_NEEDS_OF_DROPPED_JOIN;
}

static void link_group(linker_t *linker, const launch_group_t *group, const uint32_t *next_in_group) {
  replay_planner_t *planner = linker->planner;
  const program_t *program = planner->program;
  replay_t *replay = planner->replay;
  uint32_t first_launch = linker->segment->launches.first;
  linker->needs.count = 0;
  for (uint32_t launch = group->first; launch != NONE; launch = next_in_group[launch - first_launch])
    FOR_RANGE (i, program->launches.items[launch].needs) add_need(linker, program->links.items[i], group->first);
  uint64_t ancestors = drop_implied_needs(linker);
  if (can_be_left_out(linker, &program->launches.items[group->first])) {
    indices_t *inherited = &linker->join_needs[group->first - first_launch];
    FOR_EACH (needed, linker->needs) ARRAY_PUSH(&planner->scratch, *inherited, *needed);
    return;
  }

  replay_node_t node = {
      .launches = {replay->links.count}, .table = NONE, .record_count = group->record_count, .grid = group->grid};
  for (uint32_t launch = group->first; launch != NONE; launch = next_in_group[launch - first_launch]) {
    ARRAY_PUSH(planner->keep, replay->links, launch);
    planner->node_of[launch] = replay->nodes.count;
    node.launches.count++;
  }
  node.needs = (range_t){replay->links.count, linker->needs.count};
  FOR_EACH (needed, linker->needs) ARRAY_PUSH(planner->keep, replay->links, *needed);
  linker->ancestors[replay->nodes.count - linker->first_node] = ancestors;
  ARRAY_PUSH(planner->keep, replay->nodes, node);
}

range_t replay_link(replay_planner_t *planner, const segment_t *segment, const launch_groups_t *groups) {
  linker_t linker = {planner, segment, planner->replay->nodes.count};
  linker.join_needs = ARENA_NEW(&planner->scratch, indices_t, segment->launches.count);
  linker.ancestors = ARENA_NEW(&planner->scratch, uint64_t, groups->groups.count);
  FOR_EACH (group, groups->groups) link_group(&linker, group, groups->next_in_group);
  return (range_t){linker.first_node, planner->replay->nodes.count - linker.first_node};
}
