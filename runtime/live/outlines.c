#include "live/outlines.h"

#include "live/draft.h"

static uint64_t hash_of(const declaration_t *draft) {
  uint64_t hash = 0;
#define ADD(array) hash = hash_lightly(hash, draft->array.items, draft->array.count * ARRAY_ITEM_SIZE(draft->array))
  DRAFT_ARRAYS(ADD);
#undef ADD
  return hash_mix(hash, 0);
}

static bool same_items(const void *a, uint32_t a_count, const void *b, uint32_t b_count, size_t size) {
  return a_count == b_count && (!a_count || memcmp(a, b, a_count * size) == 0);
}

static bool are_equal(const declaration_t *a, const declaration_t *b) {
  bool equal = true;
#define COMPARE(array) \
  equal &= same_items(a->array.items, a->array.count, b->array.items, b->array.count, ARRAY_ITEM_SIZE(a->array))
  DRAFT_ARRAYS(COMPARE);
#undef COMPARE
  return equal;
}

static outline_t *outline_of(tree_node_t *node) { return CONTAINER_OF(node, outline_t, node); }

void outline_retain(live_t *live, outline_t *outline) {
  if (outline->users++) return;
  TAILQ_REMOVE(&live->idle_outlines, outline, among_idle);
  live->idle_outline_count--;
}

outline_t *outlines_find(live_t *live) {
  const uint64_t hash = hash_of(live->draft);
  for (tree_node_t *node = tree_last_below(&live->outlines, (tree_key_t){hash, 1}); node && node->key.begin == hash;
       node = tree_previous(node)) {
    if (!are_equal(outline_of(node)->declared, live->draft)) continue;
    outline_retain(live, outline_of(node));
    return outline_of(node);
  }
  return NULL;
}

declaration_t *live_new_declaration(live_t *live) {
  live->unfinished = declaration_create(&live->trap);
  if (!live->unfinished) live_must(live, error_no_memory(&live->trap.error));
  return live->unfinished;
}

outline_t *outlines_add(live_t *live) {
  outline_t *outline = TAILQ_FIRST(&live->spare_outlines);
  if (outline) TAILQ_REMOVE(&live->spare_outlines, outline, among_idle);
  else outline = ARENA_NEW(&live->arena, outline_t, 1);
  declaration_copy(live_new_declaration(live), live->draft);
  *outline = (outline_t){
      .node.key = {hash_of(live->draft), .serial = live->outlines_made++}, .declared = live->unfinished, .users = 1};
  live->unfinished = NULL;
  tree_insert(&live->outlines, &outline->node);
  return outline;
}

outline_t *outlines_take(live_t *live) {
  outline_t *outline = outlines_find(live);
  return outline ? outline : outlines_add(live);
}

label_t outline_label(const outline_t *outline, uint64_t number) {
  const declaration_t numbered = {
      .names = outline->declared->names, .nodes = outline->declared->nodes, .first_number = (uint32_t)number};
  return node_label(&numbered, 0);
}

static void free_idle(live_t *live, outline_t *outline) {
  outline_retain(live, outline);
  tree_remove(&live->outlines, &outline->node);
  declaration_release(outline->declared);
  outline->declared = NULL;
  TAILQ_INSERT_HEAD(&live->spare_outlines, outline, among_idle);
}

void outline_release(live_t *live, outline_t *optional) {
  if (!optional || --optional->users) return;
  TAILQ_INSERT_TAIL(&live->idle_outlines, optional, among_idle);
  live->idle_outline_count++;
  if (live->idle_outline_count > MOST_IDLE_OUTLINES) free_idle(live, TAILQ_FIRST(&live->idle_outlines));
}

bool declaration_has_store(const declaration_t *declared, const kedge_store *store) {
  FOR_EACH (buffer, declared->buffers)
    if (buffer->kind == BUFFER_STORE && buffer->store == store) return true;
  return false;
}

void outlines_forget_store(live_t *live, const kedge_store *store) {
  for (outline_t *outline = TAILQ_FIRST(&live->idle_outlines), *next; outline; outline = next) {
    next = TAILQ_NEXT(outline, among_idle);
    if (declaration_has_store(outline->declared, store)) free_idle(live, outline);
  }
}

void outlines_destroy(live_t *live) {
  while (live->outlines.root) {
    declaration_release(outline_of(live->outlines.root)->declared);
    tree_remove(&live->outlines, live->outlines.root);
  }
}
