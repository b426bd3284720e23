/* A short cut past drafting, for the commonest node: a kernel that has only values, and views that are addresses.
 *
 * Drafting builds a declaration, hashes it and compares it, which would be a third of the cost of an add. This guesses
 * the outline from a few fields of the node, and compares the node with that directly. A wrong guess only costs time.
 */
#ifndef KEDGE_LIVE_RECOGNIZE_H
#define KEDGE_LIVE_RECOGNIZE_H

#include "live/live.h"

/* The node being added must be a kernel for DRAFT_ADDRESSES. Returns the place of its guess, or NULL if it is not of
 * the kind above. */
outline_t **recognize_find_guess(live_t *);
/* Gives that place the outline that drafting has found for the node. */
void recognize_set_guess(outline_t **guess, outline_t *);
/* Returns whether the node has this outline. If so, it fills the instance as drafting would, and retains the outline.
 */
bool recognize_kernel(live_t *, outline_t *optional, instance_t *);

#endif
