/* Failure follows the data: what a node was to write has that node's result, until it is overwritten. */
#ifndef KEDGE_LIVE_RESULTS_H
#define KEDGE_LIVE_RESULTS_H

#include "live/live.h"

/* Gives the result of the first piece of an area that has a cause, or else none. */
result_t results_of_area(const live_buffer_t *, rect_t);
/* The same for all that a node reads or comes after, as a reason to skip it. */
result_t results_before(const live_t *, const item_t *);

/* Sets the result of what an access writes, if it writes. */
void results_mark(live_t *, const access_t *, result_t);
/* Keeps a node's result for its edges, and a failure for kedge_graph_finish. Success needs no keeping. */
void results_remember(live_t *, uint64_t number, result_t);
/* Is called before so many more nodes get their numbers. It forgets old results faster than those can add new ones. */
void results_forget_old(live_t *, size_t nodes);
/* Keeps an error for kedge_graph_finish that is of no node. */
void results_note_error(live_t *, const kedge_error *);
/* Gives the earliest failure, and forgets them all. */
kedge_status results_clear(live_t *, kedge_error *);

/* A chunk's plan counts nodes from 0. This makes its error name the node by the number that the user knows. */
void results_renumber(const chunk_t *, kedge_error *);

#endif
