/* Groups the launches of a segment that can share one launch of their kernel's indirect variant.
 *
 * A launch's level is the length of the longest path to it within its segment. Launches of one level do not depend on
 * each other, and every edge leads to a higher level, so merging within levels makes no cycle. */
#include "plan/replay/replay_planner.h"

/* What launches must have in common to be merged. It has no padding, so keys are compared as bytes. */
typedef struct {
  uint32_t level, device, kernel, shared_bytes;
  kedge_dim block;
  kedge_dim grid_class; /* Extents within a factor of two share a class, which bounds the blocks that only return. */
  callback_set_t dependent_callbacks;
} merge_key_t;

typedef struct {
  replay_planner_t *planner;
  const segment_t *segment;
  launch_groups_t result;
  merge_key_t *keys;       /* each distinct key once */
  uint32_t *latest_groups; /* for each key */
  hash_table_t keys_by_hash;
} merger_t;

/* A join does no work, so it takes the odd level between the launches that it follows and those that follow it. */
static uint32_t *find_levels(replay_planner_t *planner, const segment_t *segment) {
  const program_t *program = planner->program;
  uint32_t first = segment->launches.first, *levels = ARENA_NEW(&planner->scratch, uint32_t, segment->launches.count);
  FOR_RANGE (index, segment->launches) {
    const launch_t *launch = &program->launches.items[index];
    bool is_join = launch_op(program, launch)->kind == OP_JOIN;
    uint32_t *level = &levels[index - first];
    *level = is_join ? 1 : 2;
    FOR_RANGE (i, launch->needs) {
      uint32_t needed = program->links.items[i];
      if (program->launches.items[needed].segment != launch->segment) continue;
      uint32_t next_odd = levels[needed - first] | 1;
      *level = MAX(*level, is_join ? next_odd : next_odd + 1);
    }
  }
  return levels;
}

/* A counting sort, which keeps the order of launches within a level. */
static uint32_t *sort_by_level(replay_planner_t *planner, const segment_t *segment, const uint32_t *levels) {
  uint32_t count = segment->launches.count, level_count = 2 * count + 2;
  uint32_t *starts = ARENA_NEW(&planner->scratch, uint32_t, level_count + 1);
  uint32_t *sorted = ARENA_NEW(&planner->scratch, uint32_t, count);
  for (uint32_t i = 0; i < count; i++) starts[levels[i] + 1]++;
  for (uint32_t level = 0; level < level_count; level++) starts[level + 1] += starts[level];
  for (uint32_t i = 0; i < count; i++) sorted[starts[levels[i]]++] = segment->launches.first + i;
  return sorted;
}

static unsigned size_class(unsigned extent) { return extent <= 1 ? 0 : 32 - (unsigned)__builtin_clz(extent - 1); }

static merge_key_t key_of(const replay_planner_t *planner, const launch_t *launch, uint32_t level, kedge_dim grid) {
  const node_decl_t *node = op_node(planner->program, launch_op(planner->program, launch));
  return (merge_key_t){level,
                       launch->device,
                       node->kernel,
                       node->shared_bytes,
                       node->block,
                       {size_class(grid.x), size_class(grid.y), size_class(grid.z)},
                       planner->dependent_callbacks[launch_member(planner->program, launch, 0)]};
}

/* Returns false if the group has no room for the launch. */
static bool extend_group(merger_t *merger, launch_group_t *group, launch_group_t added) {
  kedge_dim grid = {MAX(group->grid.x, added.grid.x), MAX(group->grid.y, added.grid.y),
                    MAX(group->grid.z, added.grid.z)};
  if ((uint64_t)(group->record_count + added.record_count) * grid.z > MOST_GRID_Z) return false;
  merger->result.next_in_group[group->last - merger->segment->launches.first] = added.first;
  *group = (launch_group_t){group->first, added.first, group->record_count + added.record_count, grid};
  return true;
}

/* Returns the place that has the latest group with this key, or NONE if the key is new. */
static uint32_t *latest_group_with(merger_t *merger, merge_key_t key) {
  uint64_t hash = hash_bytes(0, (const char *)&key, sizeof key);
  FOR_CANDIDATES (i, &merger->keys_by_hash, hash)
    if (memcmp(&merger->keys[i], &key, sizeof key) == 0) return &merger->latest_groups[i];
  uint32_t added = merger->keys_by_hash.count;
  merger->keys[added] = key;
  hash_table_add(&merger->keys_by_hash, &merger->planner->scratch, hash, added);
  return &merger->latest_groups[added];
}

/* Only the latest group with the launch's key is tried, since the earlier ones are full. */
static void add_launch(merger_t *merger, uint32_t index, uint32_t level) {
  replay_planner_t *planner = merger->planner;
  const launch_t *launch = &planner->program->launches.items[index];
  launch_group_t alone = {index, index, launch->members.count};
  if (launch_can_be_indirect(planner, launch)) {
    alone.grid = launch_greatest_grid(planner->program, launch);
    uint32_t *latest = latest_group_with(merger, key_of(planner, launch, level, alone.grid));
    if (*latest != NONE && extend_group(merger, &merger->result.groups.items[*latest], alone)) return;
    *latest = merger->result.groups.count;
  }
  merger->result.groups.items[merger->result.groups.count++] = alone;
}

launch_groups_t replay_merge(replay_planner_t *planner, const segment_t *segment) {
  uint32_t count = segment->launches.count;
  merger_t merger = {planner, segment, .keys = ARENA_NEW(&planner->scratch, merge_key_t, count)};
  merger.latest_groups = arena_indices(&planner->scratch, count);
  merger.result.groups.items = ARENA_NEW(&planner->scratch, launch_group_t, count);
  merger.result.next_in_group = arena_indices(&planner->scratch, count);
  const uint32_t *levels = find_levels(planner, segment), *sorted = sort_by_level(planner, segment, levels);
  for (uint32_t i = 0; i < count; i++) add_launch(&merger, sorted[i], levels[sorted[i] - segment->launches.first]);
  return merger.result;
}
