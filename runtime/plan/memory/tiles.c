#include "plan/memory/tiles.h"

#include "plan/memory/limits.h"
#include "plan/tuning.h"

#include <stdlib.h>

/* A use that needs a tile. */
typedef struct {
  rect_t area; /* around the use, and around the other views of its operation that must share its replica */
  uint32_t use, buffer;
  memory_id_t memory;
} request_t;

typedef struct {
  planner_t *planner;
  aliases_t *shared;
  uint32_t *group_of;
  const size_t *preferred_limits;
  bool *is_clobbered;  /* for each buffer */
  aliases_t within_op; /* has a map for each buffer */
  ARRAY(request_t) requests;
} tiler_t;

/* Requests --------------------------------------------------------------------------------------------------------- */

static bool needs_tile(tiler_t *tiler, uint32_t index, memory_id_t memory) {
  if (tiler->group_of[index] == NONE) return false;
  const view_use_t *use = planner_use(tiler->planner, index);
  if (tiler->is_clobbered[use->buffer]) return true;
  const eviction_strategy_t *strategy = eviction_strategy(tiler->planner, memory);
  if (!strategy) return false;
  if (!strategy->shares_space) return true;
  rect_t shared = tiler->shared->groups.items[aliases_root(tiler->shared, tiler->group_of[index])].area;
  size_t bytes = rect_size(shared) * use_buffer(tiler->planner->program, use)->element_size;
  return bytes > tiler->preferred_limits[memory] / SHARED_REPLICA_PART_OF_LIMIT;
}

/* Adds the requests of one operation in one memory. Its views that overlap each other ask for the same area. */
static void add_requests(tiler_t *tiler, const operation_t *op, memory_id_t memory) {
  planner_t *planner = tiler->planner;
  aliases_t *within_op = &tiler->within_op;
  range_t added = {tiler->requests.count, 0};
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = planner_use(planner, i);
    if (limited_memory(use_memory(op, use)) != memory || !needs_tile(tiler, i, memory)) continue;
    tiler->group_of[i] = aliases_add(within_op, use->buffer, use_replica_area(planner->program, op, use));
    ARRAY_PUSH(&planner->scratch, tiler->requests, (request_t){.use = i, .buffer = use->buffer, .memory = memory});
    added.count++;
  }
  FOR_RANGE (i, added) {
    request_t *request = &tiler->requests.items[i];
    request->area = within_op->groups.items[aliases_root(within_op, tiler->group_of[request->use])].area;
    aliases_forget(within_op, request->buffer, buffer_area(planner_buffer(planner, request->buffer)));
  }
  within_op->groups.count = 0;
}

/* Tiles ------------------------------------------------------------------------------------------------------------ */

static bool same_space(const request_t *a, const request_t *b) {
  return a->buffer == b->buffer && a->memory == b->memory;
}

/* Within each buffer and memory the largest areas come first, and equal areas come together. */
static int compare_requests(const void *first, const void *second) {
  const request_t *a = first, *b = second;
  const size_t keys[][2] = {
      {a->buffer, b->buffer},   {a->memory, b->memory},   {rect_size(b->area), rect_size(a->area)},
      {a->area.y0, b->area.y0}, {a->area.x0, b->area.x0}, {a->area.x1, b->area.x1}};
  for (size_t i = 0; i < COUNT_OF(keys); i++)
    if (keys[i][0] != keys[i][1]) return keys[i][0] < keys[i][1] ? -1 : 1;
  return 0;
}

static rect_t middle_of(rect_t area) {
  size_t x = rect_width(area) / 4, y = rect_height(area) / 4;
  return (rect_t){area.x0 + x, area.x1 - x, area.y0 + y, area.y1 - y};
}

static rect_t centre_of(rect_t area) {
  size_t x = area.x0 + rect_width(area) / 2, y = area.y0 + rect_height(area) / 2;
  return (rect_t){x, x + 1, y, y + 1};
}

/* `middles` has the middle of each tile so far. A tile that is only a little larger than an area has the centre of that
 * area in its middle, so a single lookup finds it. */
static uint32_t find_or_add_tile(tiler_t *tiler, rect_maps_t *middles, uint32_t map, const request_t *request) {
  const eviction_strategy_t *strategy = eviction_strategy(tiler->planner, request->memory);
  if (strategy && !strategy->shares_space) return aliases_add_alone(tiler->shared, request->area);

  uint32_t tile = rect_map_corner(middles, map, centre_of(request->area))->value.owner;
  if (tile != NONE) {
    rect_t *area = &tiler->shared->groups.items[tile].area;
    rect_t both = rect_around(*area, request->area);
    /* Growing lets a view that slides in small steps keep its tile. But neighbours must not clobber one tile. */
    bool may_serve = rect_equal(both, *area) || !tiler->is_clobbered[request->buffer];
    if (may_serve && (double)rect_size(both) <= TILE_MAX_GROWTH * (double)rect_size(request->area)) {
      *area = both;
      return tile;
    }
  }
  tile = aliases_add_alone(tiler->shared, request->area);
  /* A column that crosses many rows is left out, since cutting them all would take quadratic time. */
  if (rect_map_find_few(middles, map, middle_of(request->area), JOIN_THRESHOLD))
    rect_map_assign(middles, map, middle_of(request->area), (piece_value_t){tile, NONE});
  return tile;
}

static void assign_tiles(tiler_t *tiler) {
  if (!tiler->requests.count) return;
  qsort(tiler->requests.items, tiler->requests.count, sizeof(request_t), compare_requests);
  rect_maps_t middles;
  rect_maps_init(&middles, &tiler->planner->scratch);
  uint32_t map = 0;
  const request_t *previous = NULL;
  FOR_EACH (request, tiler->requests) {
    if (previous && !same_space(previous, request)) map++;
    bool repeats = previous && compare_requests(previous, request) == 0;
    tiler->group_of[request->use] =
        repeats ? tiler->group_of[previous->use] : find_or_add_tile(tiler, &middles, map, request);
    previous = request;
  }
}

void tiles_regroup(planner_t *planner, aliases_t *aliases, uint32_t *group_of) {
  const program_t *program = planner->program;
  bool evicts = planner->device_failures || planner->host_failures;
  if (!evicts && !planner->declared->has_clobbers) return;
  tiler_t tiler = {.planner = planner,
                   .shared = aliases,
                   .group_of = group_of,
                   .preferred_limits = limits_preferred(planner),
                   .is_clobbered = SCRATCH(planner, bool, program->buffers.count)};
  aliases_init(&tiler.within_op, &planner->scratch);
  for (uint32_t i = 0; i < program->uses.count; i++)
    if (planner_use(planner, i)->mode == MODE_CLOBBER && group_of[i] != NONE)
      tiler.is_clobbered[planner_use(planner, i)->buffer] = true;
  FOR_EACH (op, program->ops)
    FOR_MEMORIES_OF (memory, planner, op) add_requests(&tiler, op, memory);
  assign_tiles(&tiler);
}
