#include "plan/order/hazards.h"

#include "base/rect_gather.h"
#include "base/rect_layers.h"
#include "plan/tuning.h"

/* The operations that read one rectangle between two writes to it. */
typedef struct reader_group {
  rect_t area;
  uint32_t readers; /* a list, latest first */
  uint32_t reader_count;
  uint32_t join;  /* follows all the readers, or NONE */
  uint32_t visit; /* the last that followed the group; 0 until the rectangle is written, while it takes more readers */
  uint32_t time;  /* of a wide group's last read */
} reader_group_t;

typedef struct group_cell {
  uint32_t group, tail, length;
} group_cell_t;

/* A summary's `owner` is the operation that stands for its pieces, or NONE. What that follows depends on the kind. */
typedef enum {
  SUMMARY_OF_WRITERS,
  SUMMARY_OF_READERS,
  SUMMARY_OF_LAST_USERS, /* each piece's readers, or its writer if it has none */
  SUMMARY_OF_WIDE_READERS,
  SUMMARY_KINDS
} summary_kind_t;

void hazards_init(hazards_t *hazards, planner_t *planner, edge_list_t *edges, bool may_add_joins) {
  *hazards = (hazards_t){.planner = planner, .edges = edges, .may_add_joins = may_add_joins};
  rect_maps_init(&hazards->maps, &planner->scratch);
  rect_maps_init(&hazards->wide_reads, &planner->scratch);
}

static uint32_t time_at(indices_t times, uint32_t index) { return index < times.count ? times.items[index] : 0; }

static void set_time(hazards_t *hazards, indices_t *times, uint32_t index) {
  while (times->count <= index) ARRAY_PUSH(hazards->maps.arena, *times, 0);
  times->items[index] = hazards->clock;
}

/* Edges and joins -------------------------------------------------------------------------------------------------- */

static bool is_current(const hazards_t *hazards, uint32_t op) {
  return op == hazards->op && hazards->scope != LATER_RUN;
}

/* Makes the current access follow an operation. Neighbouring pieces often give the same edge, so a repeat of the last
 * edge is merged into it. */
static inline void follow(hazards_t *hazards, uint32_t from, edge_reason_t reason, bool propagates_skip) {
  if (from == NONE || hazards->scope == EARLIER_RUN) return;
  if (hazards->is_summarizing) {
    ARRAY_PUSH(hazards->maps.arena, hazards->joined, from);
    return;
  }
  if (is_current(hazards, from)) return;
  edge_list_t *edges = hazards->edges;
  edge_t *last = edges->count ? &edges->items[edges->count - 1] : NULL;
  if (last && last->from == from && last->to == hazards->op) last->propagates_skip |= propagates_skip;
  else
    planner_add_edge(hazards->planner, edges,
                     (edge_t){from, hazards->op, hazards->use->buffer, reason, propagates_skip});
}

static void add_to_join(hazards_t *hazards, uint32_t from, uint32_t join, edge_reason_t reason) {
  planner_add_edge(hazards->planner, &hazards->planner->program->edges,
                   (edge_t){from, join, hazards->use->buffer, reason, .propagates_skip = reason == REASON_RAW});
}

/* The first writer follows the readers directly, since a join pays only if there is a second. */
static void follow_group(hazards_t *hazards, uint32_t index) {
  reader_group_t *group = &hazards->groups.items[index];
  /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the lists and sets have only indices of groups */
  if (group->visit == hazards->visit) return;
  bool was_written = group->visit != 0;
  group->visit = hazards->visit;
  if (hazards->scope == EARLIER_RUN) return;
  if (group->join == NONE && was_written && hazards->may_add_joins && group->reader_count > JOIN_THRESHOLD &&
      !is_current(hazards, hazards->reader_cells.items[group->readers].head)) {
    group->join = planner_add_join(hazards->planner);
    FOR_LIST (reader, hazards->reader_cells, group->readers) add_to_join(hazards, reader, group->join, REASON_WAR);
  }
  if (group->join != NONE) follow(hazards, group->join, REASON_WAR, false);
  else
    FOR_LIST (reader, hazards->reader_cells, group->readers) follow(hazards, reader, REASON_WAR, false);
}

static void follow_users(hazards_t *hazards, piece_value_t value, summary_kind_t kind) {
  if (value.list == NONE && kind == SUMMARY_OF_LAST_USERS) follow(hazards, value.owner, REASON_WAW, false);
  for (uint32_t cell = value.list; cell != NONE; cell = hazards->group_cells.items[cell].tail)
    follow_group(hazards, hazards->group_cells.items[cell].group);
}

/* Summaries -------------------------------------------------------------------------------------------------------- */

typedef struct {
  hazards_t *hazards;
  summary_kind_t kind;
} summarizing_t;

static void follow_part(hazards_t *hazards, const part_t *part, summary_kind_t kind, bool propagates_skip) {
  if (kind == SUMMARY_OF_WRITERS) follow(hazards, part->value.owner, REASON_RAW, propagates_skip);
  else if (part->piece == NONE) follow(hazards, part->value.owner, REASON_WAR, false);
  else if (kind == SUMMARY_OF_WIDE_READERS) follow_group(hazards, part->value.owner);
  else follow_users(hazards, part->value, kind);
}

/* An operation cannot follow a join that follows it, so its own accesses are not summed up. */
static bool summarize(void *context, const part_t *parts, uint32_t count, piece_value_t *summary) {
  const summarizing_t *summarizing = context;
  hazards_t *hazards = summarizing->hazards;
  indices_t *joined = &hazards->joined;
  joined->count = 0;
  hazards->visit++;
  hazards->is_summarizing = true;
  for (uint32_t i = 0; i < count; i++) follow_part(hazards, &parts[i], summarizing->kind, true);
  hazards->is_summarizing = false;
  hazards->visit++;
  indices_sort_unique(joined);
  FOR_EACH (op, *joined)
    if (is_current(hazards, *op)) return false;
  if (joined->count < 2) {
    *summary = (piece_value_t){joined->count ? joined->items[0] : NONE, NONE};
    return true;
  }
  if (!hazards->may_add_joins) return false;
  *summary = (piece_value_t){planner_add_join(hazards->planner), NONE};
  edge_reason_t reason = summarizing->kind == SUMMARY_OF_WRITERS ? REASON_RAW : REASON_WAR;
  FOR_EACH (op, *joined) add_to_join(hazards, *op, summary->owner, reason);
  return true;
}

/* The earlier run's summaries have no joins, so each scope has kinds of its own. */
static void gather(hazards_t *hazards, rect_maps_t *maps, uint32_t map, rect_t area, summary_kind_t kind) {
  summarizing_t summarizing = {hazards, kind};
  rect_gather(maps, map, area,
              &(summarizer_t){summarize, &summarizing, hazards->scope * SUMMARY_KINDS + kind, FEWEST_TO_SUM_UP, NULL});
}

/* Reads ------------------------------------------------------------------------------------------------------------ */

static uint32_t add_group(hazards_t *hazards) {
  return ARRAY_PUSH(hazards->maps.arena, hazards->groups,
                    (reader_group_t){.area = hazards->use->area, .readers = NONE, .join = NONE});
}

static void add_reader(hazards_t *hazards, uint32_t index) {
  reader_group_t *group = &hazards->groups.items[index];
  if (group->readers != NONE && hazards->reader_cells.items[group->readers].head == hazards->op) return;
  group->readers = list_push(hazards->maps.arena, &hazards->reader_cells, hazards->op, group->readers);
  group->reader_count++;
}

/* A new group takes the place of one whose rectangle has been written, since it follows that write. */
static void note_wide_read(hazards_t *hazards, uint32_t map) {
  rect_maps_t *sets = &hazards->wide_reads;
  uint32_t piece = rect_set_find(sets, map, hazards->use->area);
  uint32_t group = piece == NONE ? NONE : sets->pieces.items[piece].value.owner;
  if (group == NONE || hazards->groups.items[group].visit) {
    group = add_group(hazards);
    if (piece == NONE) rect_set_add(sets, map, hazards->use->area, (piece_value_t){group, NONE});
    else rect_map_set(sets, map, piece, (piece_value_t){group, NONE});
  }
  add_reader(hazards, group);
  hazards->clock++;
  hazards->groups.items[group].time = hazards->clock;
  set_time(hazards, &hazards->wide_read_times, map);
}

static uint32_t list_length(const hazards_t *hazards, uint32_t list) {
  return list == NONE ? 0 : hazards->group_cells.items[list].length;
}

/* Returns the group of the list that has the current rectangle and still takes readers, or NONE. */
static uint32_t find_open_group(const hazards_t *hazards, uint32_t list) {
  for (int searched = 0; list != NONE && searched < READER_GROUPS_SEARCHED; searched++) {
    group_cell_t cell = hazards->group_cells.items[list];
    const reader_group_t *group = &hazards->groups.items[cell.group];
    if (!group->visit && rect_equal(group->area, hazards->use->area)) return cell.group;
    list = cell.tail;
  }
  return NONE;
}

/* Lists the reader in the pieces that the map last found. If one has too many groups, the read counts as wide. No
 * summary in this map depends on a list before the later run, so the lists are written directly. */
static void note_narrow_read(hazards_t *hazards, uint32_t map) {
  rect_maps_t *maps = &hazards->maps;
  uint32_t group = find_open_group(hazards, rect_map_found(maps, 0)->value.list);
  if (group == NONE) {
    bool needs_cut = false;
    for (uint32_t i = 0; i < maps->found.count; i++) {
      const piece_t *piece = rect_map_found(maps, i);
      if (!rect_contains(hazards->use->area, piece->area)) needs_cut = true;
      if (list_length(hazards, piece->value.list) < JOIN_THRESHOLD) continue;
      note_wide_read(hazards, map);
      return;
    }
    if (needs_cut) rect_map_cut(maps, map, hazards->use->area);
    group = add_group(hazards);
    for (uint32_t i = 0; i < maps->found.count; i++) {
      uint32_t *list = &rect_map_found(maps, i)->value.list;
      *list =
          ARRAY_PUSH(maps->arena, hazards->group_cells, (group_cell_t){group, *list, list_length(hazards, *list) + 1});
    }
  }
  add_reader(hazards, group);
}

/* These two add a RAW edge from each writer, and return false if some part has none. */

static bool follow_found_writers(hazards_t *hazards, bool propagates_skip) {
  bool all_written = true;
  for (uint32_t i = 0; i < hazards->maps.found.count; i++) {
    const piece_t *piece = rect_map_found(&hazards->maps, i);
    follow(hazards, piece->value.owner, REASON_RAW, propagates_skip);
    if (piece->value.owner != NONE) continue;
    hazards->unwritten = rect_common(piece->area, hazards->use->area);
    all_written = false;
  }
  return all_written;
}

/* A summary has only pieces that an earlier read has met, so the first read of an unwritten piece sees that piece. */
static bool follow_gathered_writers(hazards_t *hazards, uint32_t map, bool propagates_skip) {
  bool all_written = true;
  gather(hazards, &hazards->maps, map, hazards->use->area, SUMMARY_OF_WRITERS);
  FOR_EACH (part, hazards->maps.parts) {
    follow_part(hazards, part, SUMMARY_OF_WRITERS, propagates_skip);
    if (part->value.owner != NONE || part->piece == NONE) continue;
    hazards->unwritten = rect_common(part_area(&hazards->maps, part), hazards->use->area);
    all_written = false;
  }
  return all_written;
}

bool hazards_read(hazards_t *hazards, uint32_t op, uint32_t map, const view_use_t *use, bool propagates_skip) {
  hazards->op = op;
  hazards->use = use;
  bool is_narrow = rect_map_find_few(&hazards->maps, map, use->area, JOIN_THRESHOLD) && !found_portal(&hazards->maps);
  bool all_written = is_narrow ? follow_found_writers(hazards, propagates_skip)
                               : follow_gathered_writers(hazards, map, propagates_skip);
  /* Later operations will follow an update as the writer, so it need not be noted as a reader too. */
  if (use->mode == MODE_UPDATE || hazards->scope == LATER_RUN) return all_written;
  if (is_narrow) note_narrow_read(hazards, map);
  else note_wide_read(hazards, map);
  return all_written;
}

/* Writes ----------------------------------------------------------------------------------------------------------- */

/* The set keeps a group until one write covers all of it. A group that read before `oldest_write` needs no edge, since
 * the writers of the overwritten pieces follow it. */
static void follow_wide_readers(hazards_t *hazards, uint32_t map, uint32_t oldest_write) {
  rect_maps_t *sets = &hazards->wide_reads;
  gather(hazards, sets, map, hazards->use->area, SUMMARY_OF_WIDE_READERS);
  FOR_EACH (part, sets->parts) {
    const reader_group_t *group = part->piece == NONE ? NULL : &hazards->groups.items[part->value.owner];
    if (!group || group->time > oldest_write) follow_part(hazards, part, SUMMARY_OF_WIDE_READERS, false);
    if (group && rect_contains(hazards->use->area, group->area)) rect_set_remove(sets, map, part->piece);
  }
}

static void follow_gathered_users(hazards_t *hazards, uint32_t map, rect_t area, summary_kind_t kind) {
  gather(hazards, &hazards->maps, map, area, kind);
  FOR_EACH (part, hazards->maps.parts) follow_part(hazards, part, kind, false);
}

/* Overwrites the pieces, and follows their users. Returns the time of the oldest write among them. */
static uint32_t overwrite(hazards_t *hazards, uint32_t map, summary_kind_t kind) {
  rect_maps_t *maps = &hazards->maps;
  rect_layers_cut(maps, map, hazards->use->area, JOIN_THRESHOLD);
  uint32_t oldest_write = NONE;
  for (uint32_t i = 0; i < maps->found.count; i++) {
    const piece_t *piece = rect_map_found(maps, i);
    oldest_write = MIN(oldest_write, time_at(hazards->write_times, piece->value.owner));
    if (is_portal(piece)) follow_gathered_users(hazards, portal_map(piece), piece->area, kind);
    else follow_users(hazards, piece->value, kind);
  }
  uint32_t writer = hazards->scope == LATER_RUN ? NONE : hazards->op;
  if (hazards->clock && writer != NONE) set_time(hazards, &hazards->write_times, writer);
  rect_map_merge(maps, map, hazards->use->area, (piece_value_t){writer, NONE});
  return oldest_write;
}

/* The later run overwrites pieces only to spare its later accesses edges that are implied anyway. So a write that
 * crosses many pieces just follows their users, and this returns true. */
static bool follow_crossed_users(hazards_t *hazards, uint32_t map, summary_kind_t kind) {
  rect_maps_t *maps = &hazards->maps;
  rect_t area = hazards->use->area;
  if (rect_map_find_few(maps, map, area, JOIN_THRESHOLD) && !found_portal(maps)) return false;
  gather(hazards, maps, map, area, kind);
  uint32_t cut_count = 0;
  FOR_EACH (part, maps->parts)
    cut_count += part->piece == NONE ? JOIN_THRESHOLD : !rect_contains(area, part_area(maps, part));
  if (cut_count < JOIN_THRESHOLD) return false;
  FOR_EACH (part, maps->parts) follow_part(hazards, part, kind, false);
  return true;
}

void hazards_write(hazards_t *hazards, uint32_t op, uint32_t map, const view_use_t *use) {
  hazards->op = op;
  hazards->use = use;
  hazards->visit++;
  /* An update has followed the writers already, as a read. */
  summary_kind_t kind = use->mode == MODE_UPDATE ? SUMMARY_OF_READERS : SUMMARY_OF_LAST_USERS;
  bool is_done = hazards->scope == LATER_RUN && follow_crossed_users(hazards, map, kind);
  uint32_t oldest_write = is_done ? 0 : overwrite(hazards, map, kind);
  if (time_at(hazards->wide_read_times, map) > oldest_write) follow_wide_readers(hazards, map, oldest_write);
}
