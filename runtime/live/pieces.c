#include "live/pieces.h"

/* Failures --------------------------------------------------------------------------------------------------------- */

failure_t *failure_new(piece_pool_t *pool, const kedge_error *error) {
  failure_t *failure = pool->spare_failures ? pool->spare_failures : ARENA_NEW(pool->arena, failure_t, 1);
  pool->spare_failures = failure->next_spare;
  failure->references = 1;
  error_copy(&failure->error, error);
  return failure;
}

void failure_release(piece_pool_t *pool, failure_t *failure) {
  if (!failure || --failure->references) return;
  failure->next_spare = pool->spare_failures;
  pool->spare_failures = failure;
}

/* Searching -------------------------------------------------------------------------------------------------------- */

static tree_key_t range_of(const piece_set_t *set, rect_t area) {
  return (tree_key_t){area.y0 * set->width + area.x0, (area.y1 - 1) * set->width + area.x1};
}

static piece_t **hint_for(const piece_set_t *set, rect_t area) {
  const uint64_t corner = (uintptr_t)set + area.y0 * set->width + area.x0;
  return &set->pool->hints[(corner * 0x9e3779b97f4a7c15U >> 40) % PIECE_HINTS];
}

static void insert(piece_t *piece) {
  piece->is_loose = false;
  piece->node.key = range_of(piece->set, piece->area);
  piece->node.key.serial = piece->set->pool->made++;
  tree_insert(&piece->set->tree, &piece->node);
}

static bool is_stale(const piece_t *piece) { return piece->owner && piece->owner->has_ended; }

piece_t *pieces_begin_search(piece_search_t *search) {
  const piece_set_t *set = search->set;
  piece_t *hint = set->may_overlap ? NULL : *hint_for(set, search->area);
  if (hint && hint->set == set && rect_equal(hint->area, search->area) && !is_stale(hint)) {
    search->set = NULL;
    return hint;
  }
  if (!LIST_EMPTY(&set->loose) && rect_overlaps(set->around_loose, search->area))
    for (piece_t *piece = LIST_FIRST(&set->loose); piece; piece = LIST_FIRST(&set->loose)) {
      LIST_REMOVE(piece, among_loose);
      insert(piece);
    }
  const tree_key_t range = range_of(set, search->area);
  if (!set->tree.root || set->tree.root->greatest_end <= range.begin) return NULL;
  search->query = (tree_query_t){range.begin, range.end, UINT64_MAX};
  return pieces_continue_search(search);
}

piece_t *pieces_continue_search(piece_search_t *search) {
  while (search->set) {
    tree_node_t *node = tree_next_overlapping(&search->set->tree, &search->query);
    if (!node) return NULL;
    piece_t *piece = CONTAINER_OF(node, piece_t, node);
    if (!rect_overlaps(piece->area, search->area)) continue;
    if (!search->set->may_overlap && rect_contains(piece->area, search->area)) search->set = NULL;
    if (!is_stale(piece)) return piece;
    pieces_remove(piece);
  }
  return NULL;
}

/* Adding and removing ---------------------------------------------------------------------------------------------- */

static void leave_loose(piece_set_t *set, piece_t *piece, rect_t area) {
  set->around_loose = LIST_EMPTY(&set->loose) ? area : rect_around(set->around_loose, area);
  piece->is_loose = true;
  LIST_INSERT_HEAD(&set->loose, piece, among_loose);
}

piece_t *pieces_add(piece_set_t *set, rect_t area, owner_t *optional) {
  piece_t *piece = LIST_FIRST(&set->pool->spares);
  if (piece) LIST_REMOVE(piece, link);
  else piece = ARENA_NEW(set->pool->arena, piece_t, 1);
  piece->area = area;
  piece->set = set;
  piece->owner = optional;
  if (optional) LIST_INSERT_HEAD(&optional->pieces, piece, link);
  if (!set->may_overlap) *hint_for(set, area) = piece;
  if (set->has_contents) insert(piece);
  else leave_loose(set, piece, area);
  return piece;
}

void pieces_remove(piece_t *piece) {
  piece_set_t *set = piece->set;
  if (piece->is_loose) LIST_REMOVE(piece, among_loose);
  else tree_remove(&set->tree, &piece->node);
  if (piece->owner) LIST_REMOVE(piece, link);
  if (set->has_contents) failure_release(set->pool, piece->contents.result.cause);
  piece->set = NULL;
  LIST_INSERT_HEAD(&set->pool->spares, piece, link);
}

void pieces_remove_all(owner_t *owner) {
  while (!LIST_EMPTY(&owner->pieces)) pieces_remove(LIST_FIRST(&owner->pieces));
}

/* A piece that shrinks keeps its place in the tree, which saves most of the work when a stencil's writes trim its
 * reads. It moves only once its range is twice as wide as it needs. */
static void shrink(piece_t *piece, rect_t area) {
  const tree_key_t needed = range_of(piece->set, area);
  piece->area = area;
  if (piece->is_loose || needed.end - needed.begin >= (piece->node.key.end - piece->node.key.begin) / 2) return;
  tree_remove(&piece->set->tree, &piece->node);
  insert(piece);
}

static void carve_piece(piece_t *piece, rect_t area) {
  const rect_t old = piece->area, hole = rect_common(old, area);
  const rect_t around[] = {{old.x0, old.x1, old.y0, hole.y0},
                           {old.x0, old.x1, hole.y1, old.y1},
                           {old.x0, hole.x0, hole.y0, hole.y1},
                           {hole.x1, old.x1, hole.y0, hole.y1}};
  bool is_kept = false;
  for (size_t i = 0; i < COUNT_OF(around); i++) {
    if (rect_empty(around[i])) continue;
    if (!is_kept) shrink(piece, around[i]);
    else pieces_add(piece->set, around[i], piece->owner)->contents = piece->contents;
    if (is_kept && piece->set->has_contents) failure_retain(piece->contents.result.cause);
    is_kept = true;
  }
  if (!is_kept) pieces_remove(piece);
}

void pieces_carve(piece_set_t *set, rect_t area) {
  FOR_PIECES (piece, set, area) carve_piece(piece, area);
}

void users_note(users_t *users, rect_t area, bool writes, owner_t *owner, uint32_t member) {
  if (!writes) {
    pieces_add(&users->reads, area, owner)->member = member;
    return;
  }
  pieces_carve(&users->reads, area);
  FOR_PIECES (piece, &users->writes, area) {
    if (!rect_equal(piece->area, area)) {
      carve_piece(piece, area);
      continue;
    }
    LIST_REMOVE(piece, link);
    LIST_INSERT_HEAD(&owner->pieces, piece, link);
    piece->owner = owner;
    piece->member = member;
    return;
  }
  pieces_add(&users->writes, area, owner)->member = member;
}

/* Contents --------------------------------------------------------------------------------------------------------- */

static bool contents_equal(const contents_t *a, const contents_t *b) {
  return a->devices == b->devices && a->on_host == b->on_host && a->is_overwritten == b->is_overwritten &&
         a->is_acquired == b->is_acquired && a->had_writer == b->had_writer && a->result.cause == b->result.cause &&
         a->result.was_skipped == b->result.was_skipped;
}

/* Returns a piece with these contents that makes a rectangle with the area, or NULL. None overlaps the area. */
static piece_t *find_neighbour(const piece_set_t *set, rect_t area, const contents_t *contents) {
  const rect_t near = {area.x0 - (area.x0 > 0), MIN(area.x1 + 1, set->width), area.y0 - (area.y0 > 0), area.y1 + 1};
  FOR_PIECES (piece, set, near)
    if (contents_equal(&piece->contents, contents) &&
        rect_size(rect_around(piece->area, area)) == rect_size(piece->area) + rect_size(area))
      return piece;
  return NULL;
}

void pieces_set_contents(piece_set_t *set, rect_t area, contents_t contents) {
  piece_search_t search;
  const piece_t *first = pieces_first(&search, set, area);
  if (first && rect_contains(first->area, area) && contents_equal(&first->contents, &contents)) return;
  failure_retain(contents.result.cause);
  pieces_carve(set, area);
  for (piece_t *next = find_neighbour(set, area, &contents); next; next = find_neighbour(set, area, &contents)) {
    area = rect_around(area, next->area);
    pieces_remove(next);
  }
  pieces_add(set, area, NULL)->contents = contents;
}
