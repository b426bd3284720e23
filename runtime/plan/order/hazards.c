#include "plan/order/hazards.h"

enum { MANY = 32, READINGS_SEARCHED = 8 };

/* The operations that read one rectangle between two writes to it. */
typedef struct reading {
  rect_t area;
  uint32_t readers, reader_count; /* a list, latest first */
  uint32_t piece_count;
  uint32_t writers_join, readers_join;
  uint32_t closer; /* the last operation to write into it; NONE while it takes more readers */
} reading_t;

void hazards_init(hazards_t *tracker, planner_t *planner, edge_list_t *edges, bool joins) {
  *tracker = (hazards_t){.planner = planner, .edges = edges, .joins = joins};
  rect_maps_init(&tracker->maps, &planner->scratch);
}

static void add_edge(hazards_t *tracker, uint32_t from, uint32_t to, const view_use_t *use, edge_reason_t reason,
                     bool propagates_skip) {
  edge_list_t *edges = tracker->edges;
  if (from == NONE || from == to) return;
  edge_t *last = edges->count ? &edges->items[edges->count - 1] : NULL;
  if (last && last->from == from && last->to == to) last->propagates_skip |= propagates_skip;
  else planner_add_edge(tracker->planner, edges, (edge_t){from, to, use->buffer, reason, propagates_skip});
}

static uint32_t push(hazards_t *tracker, uint32_t head, uint32_t tail) {
  return list_push(tracker->maps.arena, &tracker->cells, head, tail);
}

static uint32_t find_open_reading(const hazards_t *tracker, uint32_t list, rect_t area) {
  for (int i = 0; i < READINGS_SEARCHED && list != NONE; i++, list = tracker->cells.items[list].tail) {
    uint32_t index = tracker->cells.items[list].head;
    if (tracker->readings.items[index].closer == NONE && rect_equal(tracker->readings.items[index].area, area))
      return index;
  }
  return NONE;
}

static bool follow_writers(hazards_t *tracker, uint32_t op, const view_use_t *use, bool propagates_skip) {
  bool written = true;
  for (uint32_t i = 0; i < tracker->maps.found.count; i++) {
    const piece_t *part = rect_map_found(&tracker->maps, i);
    add_edge(tracker, part->value.owner, op, use, REASON_RAW, propagates_skip);
    if (part->value.owner != NONE) continue;
    tracker->unwritten = rect_common(part->area, use->area);
    written = false;
  }
  return written;
}

/* Attaches a new reading to the pieces found. */
static uint32_t open_reading(hazards_t *tracker, rect_t area) {
  reading_t fresh = {area, NONE, 0, tracker->maps.found.count, NONE, NONE, NONE};
  uint32_t index = ARRAY_PUSH(tracker->maps.arena, tracker->readings, fresh);
  for (uint32_t i = 0; i < tracker->maps.found.count; i++) {
    piece_value_t *value = &rect_map_found(&tracker->maps, i)->value;
    value->list = push(tracker, index, value->list);
  }
  return index;
}

static void follow_writers_join(hazards_t *tracker, uint32_t op, uint32_t map, const view_use_t *use, reading_t *open,
                                bool propagates_skip) {
  if (open->writers_join == NONE) {
    open->writers_join = planner_add_join(tracker->planner);
    rect_map_find(&tracker->maps, map, use->area);
    follow_writers(tracker, open->writers_join, use, true);
  }
  add_edge(tracker, open->writers_join, op, use, REASON_RAW, propagates_skip);
}

bool hazards_read(hazards_t *tracker, uint32_t op, uint32_t map, const view_use_t *use, bool propagates_skip) {
  if (use->mode == MODE_UPDATE) { /* later operations follow it as a writer, so it needs no reading */
    rect_map_find(&tracker->maps, map, use->area);
    return follow_writers(tracker, op, use, propagates_skip);
  }
  const piece_t *corner = rect_map_corner(&tracker->maps, map, use->area);
  uint32_t index = find_open_reading(tracker, corner->value.list, use->area);
  bool written = true;
  if (index != NONE && tracker->joins && tracker->readings.items[index].piece_count > MANY) {
    follow_writers_join(tracker, op, map, use, &tracker->readings.items[index], propagates_skip);
  } else {
    if (!rect_equal(corner->area, use->area)) rect_map_cut(&tracker->maps, map, use->area);
    written = follow_writers(tracker, op, use, propagates_skip);
    if (index == NONE) index = open_reading(tracker, use->area);
  }
  reading_t *open = &tracker->readings.items[index];
  if (open->readers == NONE || tracker->cells.items[open->readers].head != op) {
    open->readers = push(tracker, op, open->readers);
    open->reader_count++;
  }
  return written;
}

static void follow_list(hazards_t *tracker, uint32_t op, const view_use_t *use, uint32_t list) {
  for (; list != NONE; list = tracker->cells.items[list].tail)
    add_edge(tracker, tracker->cells.items[list].head, op, use, REASON_WAR, false);
}

static void follow_readers(hazards_t *tracker, uint32_t op, const view_use_t *use, reading_t *earlier) {
  if (earlier->closer == op) return;
  bool again = earlier->closer != NONE;
  earlier->closer = op;
  if (!again || !tracker->joins || earlier->reader_count <= MANY) {
    follow_list(tracker, op, use, earlier->readers);
    return;
  }
  if (earlier->readers_join == NONE) {
    earlier->readers_join = planner_add_join(tracker->planner);
    follow_list(tracker, earlier->readers_join, use, earlier->readers);
  }
  add_edge(tracker, earlier->readers_join, op, use, REASON_WAR, false);
}

void hazards_write(hazards_t *tracker, uint32_t op, uint32_t map, const view_use_t *use) {
  rect_map_cut(&tracker->maps, map, use->area);
  for (uint32_t i = 0; i < tracker->maps.found.count; i++) {
    piece_value_t last = rect_map_found(&tracker->maps, i)->value;
    if (last.list == NONE) add_edge(tracker, last.owner, op, use, REASON_WAW, false); /* else its readers follow it */
    for (uint32_t list = last.list; list != NONE; list = tracker->cells.items[list].tail)
      follow_readers(tracker, op, use, &tracker->readings.items[tracker->cells.items[list].head]);
  }
  rect_map_merge(&tracker->maps, map, use->area, (piece_value_t){op, NONE});
}
