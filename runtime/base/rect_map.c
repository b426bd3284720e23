/* Each map is a treap of its pieces, in reading order of their top left corners. Every node knows the box around its
 * subtree, so a search skips the subtrees that it cannot overlap. A box around both rows and columns would overlap
 * almost any area, so tall pieces come after the others, from left to right. Recursion goes as deep as the treap, which
 * is logarithmic. Views tend to start where a recent piece does, so a cache of corners spares most calls the tree. */
#include "base/rect_map.h"

#include "base/hash_table.h"
#include "base/rect_gather.h"

#define AT(index) (&maps->pieces.items[index])

static bool is_tall(const rect_t *area) { return rect_height(*area) / 4 > rect_width(*area); }

/* Only in a set can two pieces have the same corner. */
static inline bool comes_before(const piece_t *first, const piece_t *second) {
  const rect_t *a = &first->area, *b = &second->area;
  if (first->is_tall != second->is_tall) return second->is_tall;
  if (a->y0 != b->y0 && !(first->is_tall && a->x0 != b->x0)) return a->y0 < b->y0;
  if (a->x0 != b->x0) return a->x0 < b->x0;
  return a->y1 < b->y1 || (a->y1 == b->y1 && a->x1 < b->x1);
}
static bool overlaps(const rect_t *a, const rect_t *b) {
  return a->y0 < b->y1 && b->y0 < a->y1 && a->x0 < b->x1 && b->x0 < a->x1;
}

/* Corners ---------------------------------------------------------------------------------------------------------- */

/* Clearing a cache pays only for maps that have had this many pieces, or this many searches. */
enum { FEWEST_PIECES_TO_CACHE = 8, FEWEST_SEARCHES_TO_CACHE = 64, MOST_CORNER_BITS = 16 };

typedef struct corner {
  uint32_t map_plus_one, piece;
} corner_t;

static corner_t *corner_at(const rect_maps_t *maps, uint32_t map, size_t x, size_t y) {
  return &maps->corners[((x + map * 0x85ebca6bU) * 0x9e3779b97f4a7c15U + y * 0xc2b2ae3d27d4eb4fU) >>
                        (64 - maps->corner_bits)];
}

/* A piece never changes its corner, so an entry is wrong only once its piece is erased. Growing the cache empties it.
 */
static void cache_corner(rect_maps_t *maps, uint32_t map, uint32_t index, bool exists) {
  bool must_grow = maps->corners
                       ? maps->pieces.count >= bit(maps->corner_bits) / 2
                       : maps->pieces.count >= FEWEST_PIECES_TO_CACHE || maps->searches >= FEWEST_SEARCHES_TO_CACHE;
  if (must_grow && maps->corner_bits < MOST_CORNER_BITS) {
    maps->corner_bits = MAX(maps->corner_bits + 2, 10);
    maps->corners = ARENA_NEW(maps->arena, corner_t, bit(maps->corner_bits));
  }
  if (maps->corners)
    *corner_at(maps, map, AT(index)->area.x0, AT(index)->area.y0) = (corner_t){exists ? map + 1 : 0, index};
}

/* Returns the piece with this corner if the cache has it, and otherwise NONE. */
static uint32_t cached_piece(const rect_maps_t *maps, uint32_t map, size_t x, size_t y) {
  corner_t known = maps->corners ? *corner_at(maps, map, x, y) : (corner_t){0};
  if (known.map_plus_one != map + 1) return NONE;
  return AT(known.piece)->area.x0 == x && AT(known.piece)->area.y0 == y ? known.piece : NONE;
}

/* Finds an area that is one piece or a row of at most `most`, without the tree. The last may reach past its end. */
static inline bool find_in_cache(rect_maps_t *maps, uint32_t map, rect_t area, uint32_t most) {
  maps->found.count = 0;
  do {
    uint32_t index = cached_piece(maps, map, area.x0, area.y0);
    if (index == NONE || AT(index)->area.y1 != area.y1) return false;
    ARRAY_PUSH(maps->arena, maps->found, index);
    area.x0 = AT(index)->area.x1;
  } while (area.x0 < area.x1 && maps->found.count < most);
  return area.x0 >= area.x1;
}

/* The tree --------------------------------------------------------------------------------------------------------- */

static void forget_memos(rect_maps_t *maps, uint32_t index) {
  if (index < maps->notes.count && maps->notes.items[index].memos != NONE) rect_memos_release(maps, index);
}

static inline uint32_t update_box(rect_maps_t *maps, uint32_t index) {
  forget_memos(maps, index);
  piece_t *node = AT(index);
  rect_t box = node->area;
  for (int side = 0; side < 2; side++)
    if (node->child[side] != NONE) box = rect_around(box, AT(node->child[side])->box);
  node->box = box;
  return index;
}

static uint32_t new_piece(rect_maps_t *maps, rect_t area, piece_value_t value) {
  uint32_t index = maps->unused;
  if (index == NONE) {
    ARRAY_RESERVE(maps->arena, maps->pieces, 1);
    index = maps->pieces.count++;
  } else {
    maps->unused = AT(index)->child[0];
  }
  *AT(index) = (piece_t){area, value, {NONE, NONE}, area, (uint32_t)hash_mix(0, index), is_tall(&area)};
  return index;
}

/* Splits a tree into the pieces before `key` and the rest. */
static void split(rect_maps_t *maps, uint32_t tree, const piece_t *key, uint32_t *low, uint32_t *high) {
  if (tree == NONE) {
    *low = NONE;
    *high = NONE;
    return;
  }
  if (comes_before(AT(tree), key)) {
    *low = tree;
    split(maps, AT(tree)->child[1], key, &AT(tree)->child[1], high);
  } else {
    *high = tree;
    split(maps, AT(tree)->child[0], key, low, &AT(tree)->child[0]);
  }
  update_box(maps, tree);
}

static uint32_t join(rect_maps_t *maps, uint32_t low, uint32_t high) {
  if (low == NONE || high == NONE) return low == NONE ? high : low;
  if (AT(low)->priority > AT(high)->priority) {
    AT(low)->child[1] = join(maps, AT(low)->child[1], high);
    return update_box(maps, low);
  }
  AT(high)->child[0] = join(maps, low, AT(high)->child[0]);
  return update_box(maps, high);
}

static void insert(rect_maps_t *maps, uint32_t *link, uint32_t index) {
  piece_t *piece = AT(index);
  const rect_t area = piece->area;
  while (*link != NONE && AT(*link)->priority > piece->priority) {
    piece_t *node = AT(*link);
    forget_memos(maps, *link);
    if (!rect_contains(node->box, area)) node->box = rect_around(node->box, area);
    link = &node->child[comes_before(node, piece)];
  }
  split(maps, *link, piece, &piece->child[0], &piece->child[1]);
  *link = update_box(maps, index);
}

static uint32_t erase(rect_maps_t *maps, uint32_t tree, uint32_t index) {
  piece_t *node = AT(tree);
  if (tree == index) {
    uint32_t rest = join(maps, node->child[0], node->child[1]);
    forget_memos(maps, index);
    node->child[0] = maps->unused;
    maps->unused = index;
    return rest;
  }
  int side = comes_before(node, AT(index));
  node->child[side] = erase(maps, node->child[side], index);
  return update_box(maps, tree);
}

static uint32_t *link_to_root(rect_maps_t *maps, uint32_t map) {
  if (map >= FIRST_LOWER_MAP) return &maps->lower_roots.items[map - FIRST_LOWER_MAP];
  while (maps->roots.count <= map) ARRAY_PUSH(maps->arena, maps->roots, NONE);
  return &maps->roots.items[map];
}

/* A map begins as one piece. */
static uint32_t *root_of(rect_maps_t *maps, uint32_t map) {
  uint32_t *root = link_to_root(maps, map);
  if (*root == NONE) *root = new_piece(maps, (rect_t){0, SIZE_MAX, 0, SIZE_MAX}, (piece_value_t){NONE, NONE});
  return root;
}

/* Cuts a piece into the parts above, left of, inside, right of and below the area. The piece keeps the part with its
 * corner, and so its place in the tree, unless only one of the two is tall. The other parts become offcuts, which the
 * caller inserts. */
static void cut_piece(rect_maps_t *maps, uint32_t index, rect_t area) {
  rect_t whole = AT(index)->area, in = rect_common(whole, area);
  const rect_t parts[] = {
      {whole.x0, whole.x1, whole.y0, in.y0}, {whole.x0, in.x0, in.y0, in.y1},       in,
      {in.x1, whole.x1, in.y0, in.y1},       {whole.x0, whole.x1, in.y1, whole.y1},
  };
  enum { INSIDE = 2 };
  bool first = true;
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    if (rect_empty(parts[i])) continue;
    if (first && is_tall(&parts[i]) != AT(index)->is_tall) {
      ARRAY_PUSH(maps->arena, maps->replaced, index);
      first = false;
    }
    uint32_t made = first ? index : new_piece(maps, parts[i], AT(index)->value);
    if (first) AT(index)->area = parts[i];
    else ARRAY_PUSH(maps->arena, maps->offcuts, made);
    if (i == INSIDE) ARRAY_PUSH(maps->arena, maps->found, made);
    first = false;
  }
}

/* Stops once it has found more than `most` pieces. */
static void search(rect_maps_t *maps, uint32_t tree, const rect_t *area, uint32_t most) {
  for (; tree != NONE && overlaps(&AT(tree)->box, area); tree = AT(tree)->child[1]) {
    uint32_t low = AT(tree)->child[0];
    if (low != NONE && overlaps(&AT(low)->box, area)) search(maps, low, area, most);
    if (maps->found.count > most) return;
    if (overlaps(&AT(tree)->area, area)) ARRAY_PUSH(maps->arena, maps->found, tree);
  }
}

static void search_and_cut(rect_maps_t *maps, uint32_t tree, const rect_t *area) {
  uint32_t offcuts = maps->offcuts.count, low = AT(tree)->child[0], high = AT(tree)->child[1];
  if (low != NONE && overlaps(&AT(low)->box, area)) search_and_cut(maps, low, area);
  if (overlaps(&AT(tree)->area, area)) {
    if (rect_contains(*area, AT(tree)->area)) ARRAY_PUSH(maps->arena, maps->found, tree);
    else cut_piece(maps, tree, *area);
  }
  if (high != NONE && overlaps(&AT(high)->box, area)) search_and_cut(maps, high, area);
  if (maps->offcuts.count != offcuts) update_box(maps, tree);
}

/* Maps ------------------------------------------------------------------------------------------------------------- */

void rect_maps_init(rect_maps_t *maps, arena_t *arena) {
  *maps = (rect_maps_t){.arena = arena, .unused = NONE, .unused_memos = NONE};
}

bool rect_map_find_few(rect_maps_t *maps, uint32_t map, rect_t area, uint32_t most) {
  if (find_in_cache(maps, map, area, most)) return true;
  uint32_t root = *root_of(maps, map);
  maps->found.count = 0;
  maps->searches++;
  search(maps, root, &area, most);
  if (maps->found.count > most) return false;
  FOR_EACH (index, maps->found) cache_corner(maps, map, *index, true);
  return true;
}

void rect_map_find(rect_maps_t *maps, uint32_t map, rect_t area) { rect_map_find_few(maps, map, area, NONE); }

static void insert_offcuts(rect_maps_t *maps, uint32_t map) {
  FOR_EACH (piece, maps->replaced) rect_set_remove(maps, map, *piece);
  maps->replaced.count = 0;
  FOR_EACH (offcut, maps->offcuts) {
    insert(maps, link_to_root(maps, map), *offcut);
    cache_corner(maps, map, *offcut, true);
  }
  maps->offcuts.count = 0;
}

bool rect_map_cut_row(rect_maps_t *maps, uint32_t map, rect_t area) {
  if (!find_in_cache(maps, map, area, NONE)) return false;
  uint32_t last = maps->found.items[maps->found.count - 1];
  if (AT(last)->area.x1 == area.x1) return true;
  /* Cutting the left end off a piece needs no search. The rest mostly comes next in the tree, so inserting it mends the
   * boxes. A box that stays too large only slows a search, but the memos above the piece must go. */
  maps->found.count--;
  rect_map_set(maps, map, last, AT(last)->value);
  cut_piece(maps, last, area);
  insert_offcuts(maps, map);
  return true;
}

void rect_map_cut(rect_maps_t *maps, uint32_t map, rect_t area) {
  if (rect_map_cut_row(maps, map, area)) return;
  uint32_t root = *root_of(maps, map);
  maps->found.count = 0;
  search_and_cut(maps, root, &area);
  insert_offcuts(maps, map);
  FOR_EACH (index, maps->found) cache_corner(maps, map, *index, true);
}

piece_t *rect_map_corner(rect_maps_t *maps, uint32_t map, rect_t area) {
  uint32_t known = cached_piece(maps, map, area.x0, area.y0);
  maps->found.count = 0;
  if (known != NONE) ARRAY_PUSH(maps->arena, maps->found, known);
  else rect_map_find(maps, map, (rect_t){area.x0, area.x0 + 1, area.y0, area.y0 + 1});
  return rect_map_found(maps, 0);
}

void rect_map_set(rect_maps_t *maps, uint32_t map, uint32_t piece, piece_value_t value) {
  AT(piece)->value = value;
  if (piece >= maps->notes.count || !maps->notes.items[piece].gathered) return;
  maps->notes.items[piece].gathered = false;
  uint32_t above = rect_map_root(maps, map);
  for (; above != piece; above = AT(above)->child[comes_before(AT(above), AT(piece))]) forget_memos(maps, above);
  forget_memos(maps, piece);
}

void rect_map_merge(rect_maps_t *maps, uint32_t map, rect_t area, piece_value_t value) {
  if (maps->found.count == 1) {
    rect_map_set(maps, map, maps->found.items[0], value);
    return;
  }
  uint32_t *root = link_to_root(maps, map);
  FOR_EACH (index, maps->found) {
    cache_corner(maps, map, *index, false);
    *root = erase(maps, *root, *index);
  }
  uint32_t merged = new_piece(maps, area, value);
  insert(maps, root, merged);
  cache_corner(maps, map, merged, true);
}

void rect_map_assign(rect_maps_t *maps, uint32_t map, rect_t area, piece_value_t value) {
  rect_map_cut(maps, map, area);
  rect_map_merge(maps, map, area, value);
}

/* Sets ------------------------------------------------------------------------------------------------------------- */

void rect_set_add(rect_maps_t *maps, uint32_t map, rect_t area, piece_value_t value) {
  insert(maps, link_to_root(maps, map), new_piece(maps, area, value));
}

void rect_set_remove(rect_maps_t *maps, uint32_t map, uint32_t piece) {
  uint32_t *root = link_to_root(maps, map);
  *root = erase(maps, *root, piece);
}

uint32_t rect_set_find(rect_maps_t *maps, uint32_t map, rect_t area) {
  const piece_t key = {.area = area, .is_tall = is_tall(&area)};
  uint32_t index = rect_map_root(maps, map);
  while (index != NONE && !rect_equal(AT(index)->area, area)) index = AT(index)->child[comes_before(AT(index), &key)];
  return index;
}
