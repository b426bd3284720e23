/* The items, and what they wait for. A node waits for each earlier item that it conflicts with: until that is admitted,
 * or if it is a solo, until it has ended. So when a node is admitted, all that it depends on is known. */
#ifndef KEDGE_LIVE_ITEMS_H
#define KEDGE_LIVE_ITEMS_H

#include "live/live.h"

item_t *item_new(live_t *, item_kind_t);
/* Lets those that wait for it go on, makes its finalizers due, and keeps it for reuse. */
void item_end(live_t *, item_t *);

/* Makes an item wait for the owners of the accesses that one of its own would conflict with. */
void item_wait_for_users(live_t *, item_t *, const users_t *, rect_t, bool writes);
/* Makes a node wait for the earlier items. */
void item_wait_for_earlier(live_t *, item_t *);
/* Lets later items find a node that could not leave at once. */
void item_list(live_t *, item_t *);

/* Queues the items that waited only for this owner. */
void owner_release_waiters(live_t *, owner_t *);

#endif
