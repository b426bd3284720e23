/* Decides how a node runs: as a member of the open chunk or as a solo, on which device, and on which replicas. */
#ifndef KEDGE_LIVE_PLACE_H
#define KEDGE_LIVE_PLACE_H

#include "live/draft.h"

/* Sets `is_solo` and whether it streams for the node being added, and returns the form in which to draft it. */
draft_form_t place_classify(live_t *, item_t *);
/* Once it is drafted, fixes the bindings that do not follow its device, and sets `needs_device`. */
void place_bindings(const live_t *, item_t *);
/* Is for a node that can never fit as it is placed. Makes it stream, or else moves it to a device that it has not
 * tried. Returns false if no way is left. */
bool place_another_way(const live_t *, item_t *);
/* Both choose a node's device when it is admitted. The second does nothing if the node has one, or needs none. */
memory_id_t place_choose_device(live_t *, const instance_t *);
void place_on_device(live_t *, item_t *);

#endif
