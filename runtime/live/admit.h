/* Admits the nodes whose turn has come. */
#ifndef KEDGE_LIVE_ADMIT_H
#define KEDGE_LIVE_ADMIT_H

#include "live/live.h"

typedef enum {
  ADMITTED,      /* It is a member now, and the item has ended. */
  ADMITTED_SOLO, /* The item lasts until the solo has ended. */
  HELD_UP,       /* by a chunk that is not settled */
  STARVED        /* of device memory */
} admission_t;

/* Takes a node that has just been added. */
void admit_new(live_t *, item_t *);
/* Takes the items that wait for nothing any longer. */
void admit_ready(live_t *);

#endif
