/* A subtree in which a gathering finds many pieces gets a memo. The memo says how far the area's sides could move
 * without changing which pieces of the subtree it overlaps. A later area within those bounds therefore finds the same
 * pieces. The first such area makes the summary, and the others use it without entering the subtree. */
#include "base/rect_gather.h"

#include "base/rect_layers.h"

/* More memos serve more different areas that are gathered in turn, and take longer to look through. A lower map needs
 * more, since it is seen through many portals. */
enum { MOST_MEMOS_OF_A_KIND = 3, MOST_LOWER_MEMOS_OF_A_KIND = 12, MOST_MEMOS = 128 };

/* The areas that contain `inner` and lie within `outer`. The sides of `inner` may cross, which only loosens it. */
typedef struct {
  rect_t inner, outer;
} bounds_t;

static const bounds_t ANY_AREA = {{SIZE_MAX, 0, SIZE_MAX, 0}, {0, SIZE_MAX, 0, SIZE_MAX}};

typedef struct memo {
  bounds_t bounds;
  piece_value_t summary;
  uint32_t kind, piece_count;
  uint32_t next; /* the subtree's memos are listed from the one last used */
  bool has_summary;
  bool was_included; /* in the summary of a larger subtree */
} memo_t;

typedef struct {
  rect_maps_t *maps;
  const summarizer_t *summarizer;
  rect_t area;
  uint32_t clip;
  bool is_lower;
  bool is_summarizing; /* The current subtree lies in one that is being summed up. */
} gathering_t;

/* Bounds ----------------------------------------------------------------------------------------------------------- */

static void narrow(bounds_t *bounds, const bounds_t *other) {
  bounds->inner = rect_around(bounds->inner, other->inner);
  bounds->outer = rect_common(bounds->outer, other->outer);
}

/* If the area misses the rectangle, keeps the bounds to areas that miss it too, and returns true. */
static bool misses(const rect_t *area, const rect_t *rect, bounds_t *bounds) {
  rect_t *outer = &bounds->outer;
  if (rect->y0 >= area->y1) outer->y1 = MIN(outer->y1, rect->y0);
  else if (rect->y1 <= area->y0) outer->y0 = MAX(outer->y0, rect->y1);
  else if (rect->x0 >= area->x1) outer->x1 = MIN(outer->x1, rect->x0);
  else if (rect->x1 <= area->x0) outer->x0 = MAX(outer->x0, rect->x1);
  else return false;
  return true;
}

static void keep_overlapping(bounds_t *bounds, const rect_t *rect) {
  bounds->inner = rect_around(bounds->inner, (rect_t){rect->x1 - 1, rect->x0 + 1, rect->y1 - 1, rect->y0 + 1});
}

/* Turns bounds on the part of an area that lies in a portal into bounds on the whole area. */
static void free_beyond_portal(bounds_t *bounds, rect_t portal) {
  rect_t *outer = &bounds->outer;
  if (outer->x0 <= portal.x0) outer->x0 = 0;
  if (outer->y0 <= portal.y0) outer->y0 = 0;
  if (outer->x1 >= portal.x1) outer->x1 = SIZE_MAX;
  if (outer->y1 >= portal.y1) outer->y1 = SIZE_MAX;
}

/* Memos ------------------------------------------------------------------------------------------------------------ */

static void release_memo(rect_maps_t *maps, uint32_t *link) {
  uint32_t index = *link;
  *link = maps->memos.items[index].next;
  maps->memos.items[index].next = maps->unused_memos;
  maps->unused_memos = index;
}

void rect_memos_release(rect_maps_t *maps, uint32_t piece) {
  while (maps->notes.items[piece].memos != NONE) release_memo(maps, &maps->notes.items[piece].memos);
}

/* Returns the subtree's memo that fits the area, or NONE. It drops the memos that are past the limits. */
static uint32_t find_memo(const gathering_t *gathering, uint32_t tree) {
  rect_maps_t *maps = gathering->maps;
  uint32_t *first = &maps->notes.items[tree].memos;
  int most_of_kind = gathering->is_lower ? MOST_LOWER_MEMOS_OF_A_KIND : MOST_MEMOS_OF_A_KIND;
  int seen = 0, seen_of_kind = 0;
  for (uint32_t *link = first; *link != NONE;) {
    uint32_t index = *link;
    memo_t *memo = &maps->memos.items[index];
    bool is_of_kind = memo->kind == gathering->summarizer->kind;
    if (is_of_kind && rect_contains(gathering->area, memo->bounds.inner) &&
        rect_contains(memo->bounds.outer, gathering->area)) {
      *link = memo->next;
      memo->next = *first;
      *first = index;
      return index;
    }
    seen++;
    seen_of_kind += is_of_kind;
    if (seen >= MOST_MEMOS || (is_of_kind && seen_of_kind >= most_of_kind)) release_memo(maps, link);
    else link = &memo->next;
  }
  return NONE;
}

static void add_memo(const gathering_t *gathering, uint32_t tree, const bounds_t *bounds, uint32_t piece_count) {
  rect_maps_t *maps = gathering->maps;
  uint32_t index = maps->unused_memos;
  if (index == NONE) index = ARRAY_PUSH(maps->arena, maps->memos, (memo_t){0});
  else maps->unused_memos = maps->memos.items[index].next;
  maps->memos.items[index] = (memo_t){.bounds = *bounds,
                                      .kind = gathering->summarizer->kind,
                                      .piece_count = piece_count,
                                      .next = maps->notes.items[tree].memos};
  maps->notes.items[tree].memos = index;
}

/* Walking the tree ------------------------------------------------------------------------------------------------- */

/* These functions list parts, narrow the bounds to the areas that would give the same, and return how many pieces the
 * parts stand for. */
static uint32_t gather_subtree(gathering_t *, uint32_t tree, bounds_t *);

static uint32_t gather_through_portal(const gathering_t *gathering, const piece_t *portal, bounds_t *bounds) {
  rect_maps_t *maps = gathering->maps;
  gathering_t below = *gathering;
  below.is_lower = true;
  below.area = rect_common(gathering->area, portal->area);
  below.clip = ARRAY_PUSH(maps->arena, maps->clips, portal->area);
  bounds_t within = ANY_AREA;
  uint32_t piece_count = gather_subtree(&below, rect_map_root(maps, portal_map(portal)), &within);
  free_beyond_portal(&within, portal->area);
  narrow(bounds, &within);
  return piece_count;
}

static uint32_t gather_piece(const gathering_t *gathering, uint32_t index, bounds_t *bounds) {
  rect_maps_t *maps = gathering->maps;
  const piece_t *piece = &maps->pieces.items[index];
  if (misses(&gathering->area, &piece->area, bounds)) return 0;
  keep_overlapping(bounds, &piece->area);
  maps->notes.items[index].gathered = true;
  if (is_portal(piece)) return gather_through_portal(gathering, piece, bounds);
  ARRAY_PUSH(maps->arena, maps->parts, (part_t){piece->value, index, gathering->clip});
  return 1;
}

static uint32_t gather_piece_and_children(gathering_t *gathering, uint32_t tree, bounds_t *bounds) {
  const uint32_t *child = gathering->maps->pieces.items[tree].child;
  uint32_t piece_count = child[0] == NONE ? 0 : gather_subtree(gathering, child[0], bounds);
  piece_count += gather_piece(gathering, tree, bounds);
  return child[1] == NONE ? piece_count : piece_count + gather_subtree(gathering, child[1], bounds);
}

/* A subtree that is summed up for the first time gets one summary, and not one for each level, since that is all that
 * repeats of one area need. A subtree that is included a second time gets its own, so that no piece is in many. Either
 * way, this lists the parts. */
static bool try_to_summarize(gathering_t *gathering, uint32_t tree, uint32_t index, bounds_t *bounds) {
  rect_maps_t *maps = gathering->maps;
  uint32_t first_part = maps->parts.count;
  bool is_inside_another = gathering->is_summarizing;
  gathering->is_summarizing = true;
  gather_piece_and_children(gathering, tree, bounds);
  gathering->is_summarizing = is_inside_another;
  memo_t *memo = &maps->memos.items[index];
  if (is_inside_another && !memo->was_included) {
    memo->was_included = true;
    return false;
  }
  const summarizer_t *summarizer = gathering->summarizer;
  memo->has_summary = summarizer->summarize(summarizer->context, &maps->parts.items[first_part],
                                            maps->parts.count - first_part, &memo->summary);
  return memo->has_summary;
}

static uint32_t gather_by_memo(gathering_t *gathering, uint32_t tree, uint32_t index, bounds_t *bounds) {
  rect_maps_t *maps = gathering->maps;
  const summarizer_t *summarizer = gathering->summarizer;
  uint32_t first_part = maps->parts.count;
  bool is_listed = !maps->memos.items[index].has_summary;
  bool has_summary = !is_listed || try_to_summarize(gathering, tree, index, bounds);
  const memo_t *memo = &maps->memos.items[index];
  if (!has_summary || (summarizer->suffices && !summarizer->suffices(summarizer->context, memo->summary)))
    return is_listed ? memo->piece_count : gather_piece_and_children(gathering, tree, bounds);
  maps->parts.count = first_part;
  narrow(bounds, &memo->bounds);
  ARRAY_PUSH(maps->arena, maps->parts, (part_t){memo->summary, NONE, NONE});
  return memo->piece_count;
}

static uint32_t gather_subtree(gathering_t *gathering, uint32_t tree, bounds_t *bounds) {
  if (misses(&gathering->area, &gathering->maps->pieces.items[tree].box, bounds)) return 0;
  if (!gathering->summarizer) return gather_piece_and_children(gathering, tree, bounds);
  uint32_t memo = find_memo(gathering, tree);
  if (memo != NONE) return gather_by_memo(gathering, tree, memo, bounds);
  bounds_t own = ANY_AREA;
  uint32_t piece_count = gather_piece_and_children(gathering, tree, &own);
  if (piece_count >= gathering->summarizer->fewest) add_memo(gathering, tree, &own, piece_count);
  narrow(bounds, &own);
  return piece_count;
}

void rect_gather(rect_maps_t *maps, uint32_t map, rect_t area, const summarizer_t *summarizer) {
  maps->parts.count = 0;
  maps->clips.count = 0;
  uint32_t root = rect_map_root(maps, map);
  if (root == NONE) return;
  ARRAY_RESERVE(maps->arena, maps->notes, maps->pieces.count - maps->notes.count);
  while (maps->notes.count < maps->pieces.count)
    maps->notes.items[maps->notes.count++] = (piece_notes_t){.memos = NONE};
  gathering_t gathering = {maps, summarizer, area, .clip = ARRAY_PUSH(maps->arena, maps->clips, ANY_AREA.outer),
                           .is_lower = map >= FIRST_LOWER_MAP};
  bounds_t bounds = ANY_AREA;
  gather_subtree(&gathering, root, &bounds);
}
