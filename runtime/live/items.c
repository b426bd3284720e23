#include "live/items.h"

#include "live/outlines.h"

item_t *item_new(live_t *live, item_kind_t kind) {
  item_t *item = STAILQ_FIRST(&live->spare_items);
  if (item) {
    STAILQ_REMOVE_HEAD(&live->spare_items, queued);
  } else {
    item = ARENA_NEW(&live->arena, item_t, 1);
    ARRAY_PUSH(&live->arena, live->all_items, item);
  }
  memset(&item->kind, 0, offsetof(item_t, instance) - offsetof(item_t, kind));
  item->kind = kind;
  item->instance.outline = NULL;
  item->instance.device = MEMORY_NONE;
  item->after.count = 0;
  live->items++;
  return item;
}

void owner_release_waiters(live_t *live, owner_t *owner) {
  FOR_EACH (waiter, owner->waiters)
    if (!--(*waiter)->blockers) STAILQ_INSERT_TAIL(&live->ready, *waiter, queued);
  owner->waiters.count = 0;
}

void item_end(live_t *live, item_t *item) {
  pieces_remove_all(&item->owner);
  owner_release_waiters(live, &item->owner);
  if (item->kind == ITEM_NODE) {
    if (item->is_listed) tree_remove(&live->items_by_number, &item->by_number);
    failure_release(&live->pool, item->result.cause);
  }
  outline_release(live, item->instance.outline);
  finalizers_move(&live->due, &item->finalizers);
  STAILQ_INSERT_HEAD(&live->spare_items, item, queued);
  live->items--;
}

static void wait_for(live_t *live, item_t *item, owner_t *owner) {
  if (owner->waiters.count && owner->waiters.items[owner->waiters.count - 1] == item) return;
  ARRAY_PUSH(&live->arena, owner->waiters, item);
  item->blockers++;
}

void item_wait_for_users(live_t *live, item_t *item, const users_t *users, rect_t area, bool writes) {
  FOR_PIECES (piece, &users->writes, area) wait_for(live, item, piece->owner);
  if (!writes) return;
  FOR_PIECES (piece, &users->reads, area) wait_for(live, item, piece->owner);
}

void item_wait_for_earlier(live_t *live, item_t *item) {
  if (!live->items_by_number.root) return;
  FOR_EACH (access, item->instance.accesses)
    item_wait_for_users(live, item, &access->buffer->waiting, access->area, access_stores(access));
  FOR_EACH (number, item->after) {
    tree_node_t *node =
        tree_first_overlapping(&live->items_by_number, &(tree_query_t){*number, *number + 1, UINT64_MAX});
    if (node) wait_for(live, item, &CONTAINER_OF(node, item_t, by_number)->owner);
  }
}

void item_list(live_t *live, item_t *item) {
  FOR_EACH (access, item->instance.accesses)
    users_note(&access->buffer->waiting, access->area, access_stores(access), &item->owner, 0);
  item->by_number.key = (tree_key_t){item->number, item->number + item->instance.outline->declared->nodes.count};
  tree_insert(&live->items_by_number, &item->by_number);
  item->is_listed = true;
}
