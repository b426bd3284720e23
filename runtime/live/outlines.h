/* Keeps each outline once, so that nodes are compared by a number, and each outline is checked once. */
#ifndef KEDGE_LIVE_OUTLINES_H
#define KEDGE_LIVE_OUTLINES_H

#include "live/live.h"

/* Both return the outline of the live graph's `draft`, with one more user. The first returns NULL if there is none. */
outline_t *outlines_find(live_t *);
outline_t *outlines_add(live_t *);
/* Does whichever is needed, for a node of kedge's own, which needs no check. */
outline_t *outlines_take(live_t *);

void outline_retain(live_t *, outline_t *);
void outline_release(live_t *, outline_t *optional);
/* Frees the outlines with no user that keep this store alive. */
void outlines_forget_store(live_t *, const kedge_store *);
void outlines_destroy(live_t *);

static inline uint64_t outline_hash(const outline_t *outline) { return outline->node.key.begin; }
static inline uint64_t outline_serial(const outline_t *outline) { return outline->node.key.serial; }

label_t outline_label(const outline_t *, uint64_t number); /* of its first node, if that has this number */

bool declaration_has_store(const declaration_t *, const kedge_store *);
/* Begins the live graph's `unfinished`. */
declaration_t *live_new_declaration(live_t *);

#endif
