/* A solo runs as a chunk of its own. Later nodes that conflict with it wait until it has ended, so its accesses are not
 * among the admitted ones, and what it wrote is noted only at its end. */
#ifndef KEDGE_LIVE_SOLOS_H
#define KEDGE_LIVE_SOLOS_H

#include "live/mirrors.h"

/* Gives a node its chunk, with a plan. */
kedge_status solo_plan(live_t *, item_t *, chunk_t **, kedge_error *);
/* Frees device memory after that has failed for lack of it. */
room_t solo_make_room(live_t *, item_t *, bool first_in_line);
void solo_start(live_t *, chunk_t *);
void solo_end(live_t *, const chunk_t *);

#endif
