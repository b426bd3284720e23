#include "plan/hazards.h"

enum { MANY = 32, READINGS_SEARCHED = 8 };

/* The operations that read one rectangle between two writes to it. */
typedef struct reading {
  rect area;
  uint32_t readers, reader_count; /* a list, latest first */
  uint32_t piece_count;
  uint32_t writers_join, readers_join;
  uint32_t closer; /* the last operation to write into it; NONE while it takes more readers */
} reading;

void hazards_init(hazards *tracker, planner *planner, edge_list *edges, bool joins) {
  *tracker = (hazards){.planner = planner, .edges = edges, .joins = joins};
  rect_maps_init(&tracker->maps, &planner->scratch);
}

static void add_edge(hazards *tracker, uint32_t from, uint32_t to, const view_use *use, edge_reason reason,
                     bool feeds) {
  edge_list *edges = tracker->edges;
  if (from == NONE || from == to) return;
  edge *last = edges->count ? &edges->items[edges->count - 1] : NULL;
  if (last && last->from == from && last->to == to) last->feeds |= feeds;
  else planner_add_edge(tracker->planner, edges, (edge){from, to, use->buffer, reason, feeds});
}

static uint32_t push(hazards *tracker, uint32_t head, uint32_t tail) {
  return list_push(tracker->maps.arena, &tracker->cells, head, tail);
}

static uint32_t find_open_reading(const hazards *tracker, uint32_t list, rect area) {
  for (int i = 0; i < READINGS_SEARCHED && list != NONE; i++, list = tracker->cells.items[list].tail) {
    uint32_t index = tracker->cells.items[list].head;
    if (tracker->readings.items[index].closer == NONE && rect_equal(tracker->readings.items[index].area, area))
      return index;
  }
  return NONE;
}

static bool follow_writers(hazards *tracker, uint32_t op, const view_use *use, bool feeds) {
  bool written = true;
  for (uint32_t i = 0; i < tracker->maps.found.count; i++) {
    const piece *part = rect_map_found(&tracker->maps, i);
    add_edge(tracker, part->value.owner, op, use, REASON_READS, feeds);
    if (part->value.owner != NONE) continue;
    tracker->unwritten = rect_common(part->area, use->area);
    written = false;
  }
  return written;
}

/* Attaches a new reading to the pieces found. */
static uint32_t open_reading(hazards *tracker, rect area) {
  reading fresh = {area, NONE, 0, tracker->maps.found.count, NONE, NONE, NONE};
  uint32_t index = ARRAY_PUSH(tracker->maps.arena, tracker->readings, fresh);
  for (uint32_t i = 0; i < tracker->maps.found.count; i++) {
    piece_value *value = &rect_map_found(&tracker->maps, i)->value;
    value->list = push(tracker, index, value->list);
  }
  return index;
}

static void follow_writers_join(hazards *tracker, uint32_t op, uint32_t map, const view_use *use, reading *open,
                                bool feeds) {
  if (open->writers_join == NONE) {
    open->writers_join = planner_add_join(tracker->planner);
    rect_map_find(&tracker->maps, map, use->area);
    follow_writers(tracker, open->writers_join, use, true);
  }
  add_edge(tracker, open->writers_join, op, use, REASON_READS, feeds);
}

bool hazards_read(hazards *tracker, uint32_t op, uint32_t map, const view_use *use, bool feeds) {
  if (use->mode == MODE_UPDATE) { /* later operations follow it as a writer, so it needs no reading */
    rect_map_find(&tracker->maps, map, use->area);
    return follow_writers(tracker, op, use, feeds);
  }
  const piece *corner = rect_map_corner(&tracker->maps, map, use->area);
  uint32_t index = find_open_reading(tracker, corner->value.list, use->area);
  bool written = true;
  if (index != NONE && tracker->joins && tracker->readings.items[index].piece_count > MANY) {
    follow_writers_join(tracker, op, map, use, &tracker->readings.items[index], feeds);
  } else {
    if (!rect_equal(corner->area, use->area)) rect_map_cut(&tracker->maps, map, use->area);
    written = follow_writers(tracker, op, use, feeds);
    if (index == NONE) index = open_reading(tracker, use->area);
  }
  reading *open = &tracker->readings.items[index];
  if (open->readers == NONE || tracker->cells.items[open->readers].head != op) {
    open->readers = push(tracker, op, open->readers);
    open->reader_count++;
  }
  return written;
}

static void follow_list(hazards *tracker, uint32_t op, const view_use *use, uint32_t list) {
  for (; list != NONE; list = tracker->cells.items[list].tail)
    add_edge(tracker, tracker->cells.items[list].head, op, use, REASON_OVERWRITES_READ, false);
}

static void follow_readers(hazards *tracker, uint32_t op, const view_use *use, reading *earlier) {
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
  add_edge(tracker, earlier->readers_join, op, use, REASON_OVERWRITES_READ, false);
}

void hazards_write(hazards *tracker, uint32_t op, uint32_t map, const view_use *use) {
  rect_map_cut(&tracker->maps, map, use->area);
  for (uint32_t i = 0; i < tracker->maps.found.count; i++) {
    piece_value last = rect_map_found(&tracker->maps, i)->value;
    if (last.list == NONE)
      add_edge(tracker, last.owner, op, use, REASON_OVERWRITES, false); /* else its readers follow it */
    for (uint32_t list = last.list; list != NONE; list = tracker->cells.items[list].tail)
      follow_readers(tracker, op, use, &tracker->readings.items[tracker->cells.items[list].head]);
  }
  rect_map_merge(&tracker->maps, map, use->area, (piece_value){op, NONE});
}
