#include "live/shapes.h"

#include "live/draft.h"

/* This is on the path of every add, so it takes one multiplication a word, and leaves the real mixing to the end. */
static uint64_t add_words(uint64_t hash, const void *bytes, size_t size) {
  size_t at = 0;
  for (uint64_t word; at + sizeof word <= size; at += sizeof word) {
    memcpy(&word, (const char *)bytes + at, sizeof word);
    hash = ((hash << 23 | hash >> 41) ^ word) * 0x9e3779b97f4a7c15U;
  }
  for (; at < size; at++) hash = hash * 31 + ((const uint8_t *)bytes)[at];
  return hash;
}

static uint64_t hash_of(const declaration_t *draft) {
  uint64_t hash = 0;
#define ADD(array) hash = add_words(hash, draft->array.items, draft->array.count * ARRAY_ITEM_SIZE(draft->array));
  DRAFT_ARRAYS(ADD)
#undef ADD
  return hash_mix(hash, 0);
}

static bool same_items(const void *a, uint32_t a_count, const void *b, uint32_t b_count, size_t size) {
  return a_count == b_count && (!a_count || memcmp(a, b, a_count * size) == 0);
}

static bool are_equal(const declaration_t *a, const declaration_t *b) {
  bool equal = true;
#define COMPARE(array) \
  equal &= same_items(a->array.items, a->array.count, b->array.items, b->array.count, ARRAY_ITEM_SIZE(a->array));
  DRAFT_ARRAYS(COMPARE)
#undef COMPARE
  return equal;
}

static shape_t *shape_of(tree_node_t *node) { return CONTAINER_OF(node, shape_t, node); }

void shape_retain(live_t *live, shape_t *shape) {
  if (shape->users++) return;
  TAILQ_REMOVE(&live->idle_shapes, shape, among_idle);
  live->idle_shape_count--;
}

shape_t *shapes_find(live_t *live) {
  const uint64_t hash = hash_of(live->draft);
  for (tree_node_t *node = tree_last_below(&live->shapes, (tree_key_t){hash, 1}); node && node->key.begin == hash;
       node = tree_previous(node)) {
    if (!are_equal(shape_of(node)->declared, live->draft)) continue;
    shape_retain(live, shape_of(node));
    return shape_of(node);
  }
  return NULL;
}

declaration_t *live_new_declaration(live_t *live) {
  live->unfinished = declaration_create(&live->trap);
  if (!live->unfinished) live_must(live, error_no_memory(&live->trap.error));
  return live->unfinished;
}

shape_t *shapes_add(live_t *live) {
  shape_t *shape = TAILQ_FIRST(&live->spare_shapes);
  if (shape) TAILQ_REMOVE(&live->spare_shapes, shape, among_idle);
  else shape = ARENA_NEW(&live->arena, shape_t, 1);
  declaration_copy(live_new_declaration(live), live->draft);
  *shape = (shape_t){
      .node.key = {hash_of(live->draft), .serial = live->shapes_made++}, .declared = live->unfinished, .users = 1};
  live->unfinished = NULL;
  tree_insert(&live->shapes, &shape->node);
  return shape;
}

shape_t *shapes_take(live_t *live) {
  shape_t *shape = shapes_find(live);
  return shape ? shape : shapes_add(live);
}

label_t shape_label(const shape_t *shape, uint64_t number) {
  const declaration_t numbered = {
      .names = shape->declared->names, .nodes = shape->declared->nodes, .first_number = (uint32_t)number};
  return node_label(&numbered, 0);
}

static void free_idle(live_t *live, shape_t *shape) {
  shape_retain(live, shape);
  tree_remove(&live->shapes, &shape->node);
  declaration_release(shape->declared);
  TAILQ_INSERT_HEAD(&live->spare_shapes, shape, among_idle);
}

void shape_release(live_t *live, shape_t *optional) {
  if (!optional || --optional->users) return;
  TAILQ_INSERT_TAIL(&live->idle_shapes, optional, among_idle);
  live->idle_shape_count++;
  if (live->idle_shape_count > MOST_IDLE_SHAPES) free_idle(live, TAILQ_FIRST(&live->idle_shapes));
}

bool declaration_has_store(const declaration_t *declared, const kedge_store *store) {
  FOR_EACH (buffer, declared->buffers)
    if (buffer->kind == BUFFER_STORE && buffer->store == store) return true;
  return false;
}

void shapes_forget_store(live_t *live, const kedge_store *store) {
  for (shape_t *shape = TAILQ_FIRST(&live->idle_shapes), *next; shape; shape = next) {
    next = TAILQ_NEXT(shape, among_idle);
    if (declaration_has_store(shape->declared, store)) free_idle(live, shape);
  }
}

void shapes_destroy(live_t *live) {
  while (live->shapes.root) {
    declaration_release(shape_of(live->shapes.root)->declared);
    tree_remove(&live->shapes, live->shapes.root);
  }
}
