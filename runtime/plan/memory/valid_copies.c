#include "plan/memory/valid_copies.h"

#include "base/rect_gather.h"
#include "base/rect_layers.h"
#include "plan/tuning.h"

#include <stdlib.h>

void valid_copies_init(valid_copies_t *copies, planner_t *planner) {
  *copies = (valid_copies_t){.planner = planner};
  rect_maps_init(&copies->maps, &planner->scratch);
}

/* Changes ---------------------------------------------------------------------------------------------------------- */

typedef struct {
  valid_copies_t *copies;
  uint32_t replica;
  uint32_t kept; /* the producer whose results a drop leaves, or NONE */
} change_t;

static bool was_ever_valid(const valid_copies_t *copies, uint32_t replica) {
  return replica < copies->ever_valid.count && copies->ever_valid.items[replica];
}

static uint32_t list_with(valid_copies_t *copies, uint32_t list, uint32_t replica) {
  while (copies->ever_valid.count <= replica) ARRAY_PUSH(copies->maps.arena, copies->ever_valid, false);
  copies->ever_valid.items[replica] = true;
  return list_push(copies->maps.arena, &copies->cells, replica, list);
}

static piece_value_t add_to_piece(void *context, piece_value_t value) {
  const change_t *change = context;
  return (piece_value_t){value.owner, list_with(change->copies, value.list, change->replica)};
}

void valid_copies_add(valid_copies_t *copies, uint32_t replica, rect_t area) {
  rect_layers_change(&copies->maps, planner_replica(copies->planner, replica)->buffer, area, add_to_piece,
                     &(change_t){copies, replica, NONE});
}

void valid_copies_replace(valid_copies_t *copies, uint32_t replica, rect_t area, uint32_t producer) {
  uint32_t buffer = planner_replica(copies->planner, replica)->buffer;
  rect_layers_cut(&copies->maps, buffer, area, JOIN_THRESHOLD);
  rect_map_merge(&copies->maps, buffer, area, (piece_value_t){producer, list_with(copies, NONE, replica)});
}

/* The nearest copy ------------------------------------------------------------------------------------------------- */

/* Ranks a source, lowest best. Over equal links, a home beats another replica. */
static double distance(const machine_t *machine, const replica_t *from, const replica_t *to) {
  const double tie_break = 1e-3, last_resort = 1e9;
  double rank = link_rank(machine_link(machine, from->memory, to->memory), from->memory, to->memory);
  if (from->is_home) return rank;
  /* A store's homes copy from each other whenever they can, so that they agree even if a writer is skipped. */
  return rank + (to->is_home && to->buffer == from->buffer ? last_resort : tie_break);
}

/* Returns `target` itself if the list has it. Of equally near replicas it takes the one that was valid first, since
 * that one waits for the fewest transfers. */
static uint32_t nearest(const valid_copies_t *copies, uint32_t list, uint32_t target) {
  const planner_t *planner = copies->planner;
  uint32_t best = NONE;
  double best_distance = 0;
  FOR_LIST (source, copies->cells, list) {
    if (source == target) return target;
    double away = distance(planner->machine, planner_replica(planner, source), planner_replica(planner, target));
    if (best == NONE || away <= best_distance) {
      best = source;
      best_distance = away;
    }
  }
  return best;
}

/* Searching ------------------------------------------------------------------------------------------------------- */

/* What a search wants to know of each piece. Each answer is a replica to copy the piece from, or NONE. */
typedef enum { ASK_MISSING, ASK_MISSING_RESULTS, ASK_SOURCES, QUESTION_COUNT } question_t;

/* The kind of the summaries that a drop uses. No question has it. */
#define HOLDERS_KIND NONE

typedef struct {
  valid_copies_t *copies;
  question_t question;
  uint32_t replica;
} search_t;

static uint32_t answer_for(const search_t *search, piece_value_t value) {
  if (search->question == ASK_MISSING_RESULTS && value.owner == NONE) return NONE;
  uint32_t source = nearest(search->copies, value.list, search->replica);
  return source == search->replica && search->question != ASK_SOURCES ? NONE : source;
}

static uint32_t answer_for_part(const search_t *search, const part_t *part) {
  return part->piece == NONE ? part->value.list : answer_for(search, part->value);
}

/* Pieces that all give the same answer have a summary, whose `list` is that answer. But what is missing must be fetched
 * for each producer, so only pieces that need no fetch are summed up for that. */
static bool summarize(void *context, const part_t *parts, uint32_t count, piece_value_t *summary) {
  const search_t *search = context;
  *summary = (piece_value_t){NONE, answer_for_part(search, &parts[0])};
  if (summary->list != NONE && search->question == ASK_MISSING) return false;
  for (uint32_t i = 1; i < count; i++)
    if (answer_for_part(search, &parts[i]) != summary->list) return false;
  return true;
}

/* Replicas that are in no list of the buffer get the same answers if they are in the same memory. */
static uint32_t summary_kind(const search_t *search, uint32_t buffer) {
  const replica_t *replica = planner_replica(search->copies->planner, search->replica);
  bool may_be_listed = replica->buffer == buffer && was_ever_valid(search->copies, search->replica);
  return (may_be_listed ? MEMORY_COUNT + search->replica : replica->memory) * QUESTION_COUNT + search->question;
}

static void add_answer(const search_t *search, rect_t area, uint32_t producer, uint32_t source, fetches_t *fetches) {
  if (source == NONE) return;
  ARRAY_PUSH(search->copies->maps.arena, *fetches,
             (fetch_t){area, search->question == ASK_SOURCES ? NONE : producer, source});
}

/* Lists a fetch for each piece in the area that has an answer. A fetch has all that can be seen of its piece, beyond
 * the area too. If all pieces have the same answer, one fetch of the area may stand for them. */
static void search_pieces(search_t search, uint32_t buffer, rect_t area, fetches_t *fetches) {
  rect_maps_t *maps = &search.copies->maps;
  fetches->count = 0;
  if (rect_map_find_few(maps, buffer, area, JOIN_THRESHOLD) && !found_portal(maps)) {
    for (uint32_t i = 0; i < maps->found.count; i++) {
      const piece_t *piece = rect_map_found(maps, i);
      add_answer(&search, piece->area, piece->value.owner, answer_for(&search, piece->value), fetches);
    }
    return;
  }
  rect_gather(maps, buffer, area,
              &(summarizer_t){summarize, &search, summary_kind(&search, buffer), FEWEST_TO_SUM_UP, NULL});
  piece_value_t all;
  if (summarize(&search, maps->parts.items, maps->parts.count, &all)) {
    add_answer(&search, area, NONE, all.list, fetches);
    return;
  }
  bool needs_pieces = false;
  FOR_EACH (part, maps->parts)
    if (part->piece == NONE && part->value.list != NONE) needs_pieces = true;
  if (needs_pieces) rect_gather(maps, buffer, area, NULL);
  FOR_EACH (part, maps->parts)
    if (part->piece != NONE)
      add_answer(&search, part_area(maps, part), part->value.owner, answer_for(&search, part->value), fetches);
}

/* Merging fetches -------------------------------------------------------------------------------------------------- */

static int compare(size_t a, size_t b) { return (a > b) - (a < b); }

static int compare_origins(const fetch_t *a, const fetch_t *b) {
  return a->producer != b->producer ? compare(a->producer, b->producer) : compare(a->source, b->source);
}

static int along_rows(const void *first, const void *second) {
  const fetch_t *a = first, *b = second;
  if (compare_origins(a, b)) return compare_origins(a, b);
  return a->area.y0 != b->area.y0 ? compare(a->area.y0, b->area.y0) : compare(a->area.x0, b->area.x0);
}

static int along_columns(const void *first, const void *second) {
  const fetch_t *a = first, *b = second;
  if (compare_origins(a, b)) return compare_origins(a, b);
  return a->area.x0 != b->area.x0 ? compare(a->area.x0, b->area.x0) : compare(a->area.y0, b->area.y0);
}

/* Merges neighbours in the given order that have the same producer and source, and together make a rectangle. */
static void merge_neighbours(fetches_t *fetches, int (*order)(const void *, const void *)) {
  if (fetches->count < 2) return;
  qsort(fetches->items, fetches->count, sizeof(fetch_t), order);
  uint32_t kept = 1;
  for (uint32_t i = 1; i < fetches->count; i++) {
    fetch_t *last = &fetches->items[kept - 1];
    const fetch_t *next = &fetches->items[i];
    rect_t both = rect_around(last->area, next->area);
    if (compare_origins(last, next) == 0 && rect_size(both) == rect_size(last->area) + rect_size(next->area))
      last->area = both;
    else fetches->items[kept++] = *next;
  }
  fetches->count = kept;
}

static void clip_and_merge(fetches_t *fetches, rect_t area) {
  FOR_EACH (fetch, *fetches) fetch->area = rect_common(fetch->area, area);
  merge_neighbours(fetches, along_rows);
  merge_neighbours(fetches, along_columns);
}

/* Slivers ---------------------------------------------------------------------------------------------------------- */

static bool is_small(const valid_copies_t *copies, uint32_t buffer, rect_t piece, rect_t area) {
  return rect_size(rect_common(piece, area)) * planner_buffer(copies->planner, buffer)->element_size <=
         SLIVER_MAX_BYTES;
}

/* Counts the slivers among the pieces that a search has listed, if they are many. A piece that lies wholly in the area
 * counts only if it would be copied again for each view. */
static void count_slivers(valid_copies_t *copies, uint32_t buffer, rect_t area, const fetches_t *pieces,
                          bool is_repeated) {
  if (pieces->count <= JOIN_THRESHOLD) return;
  uint32_t count = 0;
  FOR_EACH (piece, *pieces)
    if ((is_repeated || !rect_contains(area, piece->area)) && is_small(copies, buffer, piece->area, area)) count++;
  if (count <= JOIN_THRESHOLD) return;
  copies->sliver_count += count;
  if (copies->sliver_count <= (size_t)SLIVERS_PER_OPERATION * copies->planner->program->lowered_count) return;
  if (!copies->is_crossed) copies->is_crossed = SCRATCH(copies->planner, bool, copies->planner->program->buffers.count);
  copies->is_crossed[buffer] = true;
}

static bool is_crossed(const valid_copies_t *copies, uint32_t buffer) {
  return copies->is_crossed && copies->is_crossed[buffer];
}

bool valid_copies_has_slivers(valid_copies_t *copies, uint32_t buffer, rect_t area, uint32_t target) {
  rect_maps_t *maps = &copies->maps;
  if (!is_crossed(copies, buffer)) return false;
  if (rect_map_find_few(maps, buffer, area, JOIN_THRESHOLD) && !found_portal(maps)) return false;
  size_t x = area.x0 + rect_width(area) / 2, y = area.y0 + rect_height(area) / 2;
  rect_gather(maps, buffer, (rect_t){x, x + 1, y, y + 1}, NULL);
  const part_t *centre = &maps->parts.items[0];
  if (target != NONE && nearest(copies, centre->value.list, target) == target) return false;
  return is_small(copies, buffer, part_area(maps, centre), area);
}

/* The searches ----------------------------------------------------------------------------------------------------- */

void valid_copies_find_missing(valid_copies_t *copies, rect_t area, uint32_t target, fetches_t *fetches) {
  search_pieces((search_t){copies, ASK_MISSING, target}, planner_replica(copies->planner, target)->buffer, area,
                fetches);
  clip_and_merge(fetches, area);
}

void valid_copies_find_fetches(valid_copies_t *copies, rect_t area, uint32_t target, fetches_t *fetches) {
  const replica_t *replica = planner_replica(copies->planner, target);
  search_pieces((search_t){copies, ASK_MISSING, target}, replica->buffer, area, fetches);
  count_slivers(copies, replica->buffer, area, fetches, false);
  if (!is_crossed(copies, replica->buffer)) {
    clip_and_merge(fetches, area);
    return;
  }
  FOR_EACH (fetch, *fetches)
    if (!is_small(copies, replica->buffer, fetch->area, area)) fetch->area = rect_common(fetch->area, area);
  clip_and_merge(fetches, replica->area);
}

bool valid_copies_lacks_results(valid_copies_t *copies, uint32_t replica, rect_t area) {
  uint32_t buffer = planner_replica(copies->planner, replica)->buffer;
  search_pieces((search_t){copies, ASK_MISSING_RESULTS, replica}, buffer, area, &copies->listed);
  count_slivers(copies, buffer, area, &copies->listed, false);
  return copies->listed.count > 0;
}

void valid_copies_find_sources(valid_copies_t *copies, uint32_t buffer, rect_t area, uint32_t target,
                               fetches_t *fetches) {
  search_pieces((search_t){copies, ASK_SOURCES, target}, buffer, area, fetches);
  count_slivers(copies, buffer, area, fetches, true);
  clip_and_merge(fetches, area);
}

/* Dropping --------------------------------------------------------------------------------------------------------- */

/* A replica may have been overwritten by many others, which should not all be looked at. So a summary says between
 * which indices the replicas of its pieces lie, homes apart. Its `owner` is the lowest, and its `list` is the highest.
 */
static bool summarize_holders(void *context, const part_t *parts, uint32_t count, piece_value_t *summary) {
  const valid_copies_t *copies = ((const change_t *)context)->copies;
  *summary = (piece_value_t){NONE, 0};
  for (uint32_t i = 0; i < count; i++) {
    piece_value_t value = parts[i].value;
    if (parts[i].piece == NONE) {
      *summary = (piece_value_t){MIN(summary->owner, value.owner), MAX(summary->list, value.list)};
      continue;
    }
    FOR_LIST (replica, copies->cells, value.list)
      if (!planner_replica(copies->planner, replica)->is_home)
        *summary = (piece_value_t){MIN(summary->owner, replica), MAX(summary->list, replica)};
  }
  return true;
}

static bool rules_out_replica(void *context, piece_value_t summary) {
  const change_t *change = context;
  if (planner_replica(change->copies->planner, change->replica)->is_home) return false;
  return change->replica < summary.owner || change->replica > summary.list;
}

/* Lists in the map's `parts` at least those pieces of the area that the replica has. */
static void gather_held(change_t *change, rect_t area) {
  rect_maps_t *maps = &change->copies->maps;
  maps->parts.count = 0;
  if (!was_ever_valid(change->copies, change->replica)) return;
  rect_gather(maps, planner_replica(change->copies->planner, change->replica)->buffer, area,
              &(summarizer_t){summarize_holders, change, HOLDERS_KIND, FEWEST_TO_SUM_UP, rules_out_replica});
}

/* Lists share their tails, so the cells before the replica's are copied. */
static uint32_t list_without(valid_copies_t *copies, uint32_t list, uint32_t replica) {
  uint32_t reversed = NONE, at = list;
  for (; at != NONE && copies->cells.items[at].head != replica; at = copies->cells.items[at].tail)
    reversed = list_push(copies->maps.arena, &copies->cells, copies->cells.items[at].head, reversed);
  if (at == NONE) return list;
  uint32_t result = copies->cells.items[at].tail;
  FOR_LIST (later, copies->cells, reversed) result = list_push(copies->maps.arena, &copies->cells, later, result);
  return result;
}

static piece_value_t drop_from_piece(void *context, piece_value_t value) {
  const change_t *change = context;
  if (change->kept != NONE && value.owner == change->kept) return value;
  return (piece_value_t){value.owner, list_without(change->copies, value.list, change->replica)};
}

void valid_copies_drop(valid_copies_t *copies, uint32_t replica, rect_t area, uint32_t kept) {
  change_t change = {copies, replica, kept};
  gather_held(&change, area);
  fetches_t *held = &copies->listed;
  held->count = 0;
  FOR_EACH (part, copies->maps.parts)
    if (part->piece != NONE && nearest(copies, part->value.list, replica) == replica)
      ARRAY_PUSH(copies->maps.arena, *held, (fetch_t){.area = rect_common(part_area(&copies->maps, part), area)});
  uint32_t buffer = planner_replica(copies->planner, replica)->buffer;
  FOR_EACH (piece, *held) rect_layers_change(&copies->maps, buffer, piece->area, drop_from_piece, &change);
}

/* The replica that a result was written to is the last of its list, for as long as it has the result. */
static bool must_save(const valid_copies_t *copies, uint32_t list, uint32_t replica) {
  const planner_t *planner = copies->planner;
  bool is_scratch = !planner_homes(planner, planner_replica(planner, replica)->buffer).count;
  uint32_t oldest = NONE;
  bool is_host_copy = false;
  FOR_LIST (copy, copies->cells, list) {
    oldest = copy;
    if (!is_scratch || memory_is_device(planner_replica(planner, copy)->memory)) continue;
    if (copy != replica) return false;
    is_host_copy = true;
  }
  return oldest == replica || is_host_copy;
}

void valid_copies_find_results(valid_copies_t *copies, uint32_t replica, rect_t area, fetches_t *fetches) {
  fetches->count = 0;
  gather_held(&(change_t){copies, replica, NONE}, area);
  FOR_EACH (part, copies->maps.parts)
    if (part->piece != NONE && part->value.owner != NONE && must_save(copies, part->value.list, replica))
      ARRAY_PUSH(copies->maps.arena, *fetches, (fetch_t){part_area(&copies->maps, part), part->value.owner, replica});
  clip_and_merge(fetches, area);
}
