#include "plan/order/hazards.h"

#include "plan/tuning.h"

/* The operations that read one rectangle between two writes to it. */
typedef struct reader_group {
  rect_t area;
  uint32_t readers; /* a list, latest first */
  uint32_t reader_count;
  uint32_t piece_count;  /* in the rectangle, when the first reader came; an estimate of its writers */
  uint32_t writers_join; /* follows all writers of the rectangle, or NONE */
  uint32_t readers_join; /* follows all the readers, or NONE */
  uint32_t overwriter;   /* the last operation to write into the rectangle; NONE while the group takes more readers */
} reader_group_t;

void hazards_init(hazards_t *hazards, planner_t *planner, edge_list_t *edges, bool may_add_joins) {
  *hazards = (hazards_t){.planner = planner, .edges = edges, .may_add_joins = may_add_joins};
  rect_maps_init(&hazards->maps, &planner->scratch);
}

/* Neighbouring pieces often give the same edge, so a repeat of the last edge is merged into it. */
static void add_edge(hazards_t *hazards, uint32_t from, uint32_t to, const view_use_t *use, edge_reason_t reason,
                     bool propagates_skip) {
  edge_list_t *edges = hazards->edges;
  if (from == NONE || from == to) return;
  edge_t *last = edges->count ? &edges->items[edges->count - 1] : NULL;
  if (last && last->from == from && last->to == to) last->propagates_skip |= propagates_skip;
  else planner_add_edge(hazards->planner, edges, (edge_t){from, to, use->buffer, reason, propagates_skip});
}

static uint32_t push(hazards_t *hazards, uint32_t item, uint32_t list) {
  return list_push(hazards->maps.arena, &hazards->cells, item, list);
}

/* Reads ------------------------------------------------------------------------------------------------------------ */

/* Returns the group of the list that has this rectangle and still takes readers, or NONE. */
static uint32_t find_open_group(const hazards_t *hazards, uint32_t list, rect_t area) {
  int searched = 0;
  FOR_LIST (index, hazards->cells, list) {
    const reader_group_t *group = &hazards->groups.items[index];
    if (group->overwriter == NONE && rect_equal(group->area, area)) return index;
    searched++;
    if (searched == READER_GROUPS_SEARCHED) break;
  }
  return NONE;
}

/* Adds a RAW edge from the writer of each piece that the map last found. Returns false if a piece has no writer. */
static bool follow_writers(hazards_t *hazards, uint32_t op, const view_use_t *use, bool propagates_skip) {
  bool all_written = true;
  for (uint32_t i = 0; i < hazards->maps.found.count; i++) {
    const piece_t *piece = rect_map_found(&hazards->maps, i);
    if (piece->value.owner != NONE) {
      add_edge(hazards, piece->value.owner, op, use, REASON_RAW, propagates_skip);
    } else {
      hazards->unwritten = rect_common(piece->area, use->area);
      all_written = false;
    }
  }
  return all_written;
}

/* Attaches a new group to each piece that the map last found. */
static uint32_t open_group(hazards_t *hazards, rect_t area) {
  reader_group_t group = {.area = area,
                          .readers = NONE,
                          .piece_count = hazards->maps.found.count,
                          .writers_join = NONE,
                          .readers_join = NONE,
                          .overwriter = NONE};
  uint32_t index = ARRAY_PUSH(hazards->maps.arena, hazards->groups, group);
  for (uint32_t i = 0; i < hazards->maps.found.count; i++) {
    piece_value_t *value = &rect_map_found(&hazards->maps, i)->value;
    value->list = push(hazards, index, value->list);
  }
  return index;
}

static void follow_writers_join(hazards_t *hazards, uint32_t op, uint32_t map, const view_use_t *use,
                                reader_group_t *group, bool propagates_skip) {
  if (group->writers_join == NONE) {
    group->writers_join = planner_add_join(hazards->planner);
    rect_map_find(&hazards->maps, map, use->area);
    follow_writers(hazards, group->writers_join, use, true);
  }
  add_edge(hazards, group->writers_join, op, use, REASON_RAW, propagates_skip);
}

bool hazards_read(hazards_t *hazards, uint32_t op, uint32_t map, const view_use_t *use, bool propagates_skip) {
  /* Later operations will follow an update as the writer, so it need not be noted as a reader too. */
  if (use->mode == MODE_UPDATE) {
    rect_map_find(&hazards->maps, map, use->area);
    return follow_writers(hazards, op, use, propagates_skip);
  }
  const piece_t *corner = rect_map_corner(&hazards->maps, map, use->area);
  uint32_t index = find_open_group(hazards, corner->value.list, use->area);
  bool all_written = true;
  if (index != NONE && hazards->may_add_joins && hazards->groups.items[index].piece_count > JOIN_THRESHOLD) {
    follow_writers_join(hazards, op, map, use, &hazards->groups.items[index], propagates_skip);
  } else {
    /* If the corner's piece is the whole view, the map has found that piece already. */
    if (!rect_equal(corner->area, use->area)) rect_map_cut(&hazards->maps, map, use->area);
    all_written = follow_writers(hazards, op, use, propagates_skip);
    if (index == NONE) index = open_group(hazards, use->area);
  }
  reader_group_t *group = &hazards->groups.items[index];
  if (group->readers == NONE || hazards->cells.items[group->readers].head != op) {
    group->readers = push(hazards, op, group->readers);
    group->reader_count++;
  }
  return all_written;
}

/* Writes ----------------------------------------------------------------------------------------------------------- */

static void follow_each_reader(hazards_t *hazards, uint32_t op, const view_use_t *use, const reader_group_t *group) {
  FOR_LIST (reader, hazards->cells, group->readers) add_edge(hazards, reader, op, use, REASON_WAR, false);
}

/* The first overwriter follows the readers directly, since a join pays only if there is a second. */
static void follow_group(hazards_t *hazards, uint32_t op, const view_use_t *use, reader_group_t *group) {
  if (group->overwriter == op) return;
  bool is_first_overwriter = group->overwriter == NONE;
  group->overwriter = op;
  if (is_first_overwriter || !hazards->may_add_joins || group->reader_count <= JOIN_THRESHOLD) {
    follow_each_reader(hazards, op, use, group);
    return;
  }
  if (group->readers_join == NONE) {
    group->readers_join = planner_add_join(hazards->planner);
    follow_each_reader(hazards, group->readers_join, use, group);
  }
  add_edge(hazards, group->readers_join, op, use, REASON_WAR, false);
}

void hazards_write(hazards_t *hazards, uint32_t op, uint32_t map, const view_use_t *use) {
  rect_map_cut(&hazards->maps, map, use->area);
  for (uint32_t i = 0; i < hazards->maps.found.count; i++) {
    piece_value_t before = rect_map_found(&hazards->maps, i)->value;
    if (before.list == NONE) add_edge(hazards, before.owner, op, use, REASON_WAW, false);
    FOR_LIST (group, hazards->cells, before.list) follow_group(hazards, op, use, &hazards->groups.items[group]);
  }
  rect_map_merge(&hazards->maps, map, use->area, (piece_value_t){op, NONE});
}
