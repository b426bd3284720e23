/* Keeps each shape once, so that nodes are compared by a number, and each shape is checked once. */
#ifndef KEDGE_LIVE_SHAPES_H
#define KEDGE_LIVE_SHAPES_H

#include "live/live.h"

/* Both return the shape of the live graph's `draft`, with one more user. The first returns NULL if there is none. */
shape_t *shapes_find(live_t *);
shape_t *shapes_add(live_t *);
/* Does whichever is needed, for a node of kedge's own, which needs no check. */
shape_t *shapes_take(live_t *);

void shape_retain(live_t *, shape_t *);
void shape_release(live_t *, shape_t *optional);
/* Frees the shapes with no user that keep this store alive. */
void shapes_forget_store(live_t *, const kedge_store *);
void shapes_destroy(live_t *);

static inline uint64_t shape_hash(const shape_t *shape) { return shape->node.key.begin; }
static inline uint64_t shape_serial(const shape_t *shape) { return shape->node.key.serial; }

label_t shape_label(const shape_t *, uint64_t number); /* of its first node, if that has this number */

bool declaration_has_store(const declaration_t *, const kedge_store *);
/* Begins the live graph's `unfinished`. */
declaration_t *live_new_declaration(live_t *);

#endif
