#include "plan/memory/forecast.h"

#include "base/rect_layers.h"
#include "plan/tuning.h"

/* The walk goes backwards, so what it has seen is the future. */
typedef struct {
  const planner_t *planner;
  rect_maps_t reads;  /* for each buffer; a piece's `owner` is its next read, and its `list` is its last read */
  bool *has_replicas; /* for each buffer, other than homes */
  forecast_t *of_use;
  forecast_t *of_replica; /* only its next use */
} forecaster_t;

static uint32_t later_of(uint32_t a, uint32_t b) { return a == NONE || b == NONE ? MIN(a, b) : MAX(a, b); }

/* Returns the first and the last read of any part of a view. The view becomes one piece with both, so that a view of
 * many pieces is slow only once. If it crosses many, they all become that piece. */
static piece_value_t gather_reads(forecaster_t *forecaster, const view_use_t *use) {
  rect_maps_t *reads = &forecaster->reads;
  piece_value_t all = {NONE, NONE};
  rect_t area = rect_layers_widen(reads, use->buffer, use->area, JOIN_THRESHOLD, false);
  rect_map_cut(reads, use->buffer, area);
  for (uint32_t i = 0; i < reads->found.count; i++) {
    piece_value_t piece = rect_map_found(reads, i)->value;
    all = (piece_value_t){MIN(all.owner, piece.owner), later_of(all.list, piece.list)};
  }
  rect_map_merge(reads, use->buffer, area, all);
  return all;
}

static bool matters(const forecaster_t *forecaster, const view_use_t *use) {
  return forecaster->has_replicas[use->buffer] && !rect_empty(use->area);
}

/* An operation's writes end the contents that its reads see, so the walk takes the writes first. */
static void visit(forecaster_t *forecaster, uint32_t position) {
  const planner_t *planner = forecaster->planner;
  range_t uses = planner_op(planner, planner->program->order.items[position])->uses;
  FOR_RANGE (i, uses) {
    const view_use_t *use = planner_use(planner, i);
    if (use->replica == NONE || !matters(forecaster, use)) continue;
    piece_value_t reads = gather_reads(forecaster, use);
    forecaster->of_use[i] = forecaster->of_replica[use->replica];
    forecaster->of_use[i].next_read = reads.owner;
    forecaster->of_use[i].last_read = reads.list;
  }
  FOR_RANGE (i, uses) {
    const view_use_t *use = planner_use(planner, i);
    if (use->replica != NONE) forecaster->of_replica[use->replica] = (forecast_t){.next_use = position};
    if ((use->mode & MODE_WRITE) && matters(forecaster, use))
      rect_map_assign(&forecaster->reads, use->buffer, use->area, (piece_value_t){NONE, NONE});
  }
  FOR_RANGE (i, uses) {
    const view_use_t *use = planner_use(planner, i);
    if (!(use->mode & MODE_READ) || !matters(forecaster, use)) continue;
    if (use->replica != NONE) forecaster->of_replica[use->replica].next_use_reads = true;
    uint32_t last_read = later_of(gather_reads(forecaster, use).list, position);
    rect_map_assign(&forecaster->reads, use->buffer, use->area, (piece_value_t){position, last_read});
  }
}

const forecast_t *forecast_uses(const planner_t *planner, arena_t *arena) {
  const program_t *program = planner->program;
  forecaster_t forecaster = {.planner = planner,
                             .has_replicas = ARENA_NEW(arena, bool, program->buffers.count),
                             .of_use = ARENA_NEW(arena, forecast_t, program->uses.count),
                             .of_replica = ARENA_NEW(arena, forecast_t, program->replicas.count)};
  rect_maps_init(&forecaster.reads, arena);
  for (uint32_t i = 0; i < program->replicas.count; i++) {
    forecaster.of_replica[i].next_use = NONE;
    if (!planner_replica(planner, i)->is_home) forecaster.has_replicas[planner_replica(planner, i)->buffer] = true;
  }
  for (uint32_t position = program->order.count; position--;) visit(&forecaster, position);
  return forecaster.of_use;
}
