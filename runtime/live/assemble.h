/* A chunk's key, and the declaration that is made from it when no cached plan has the same.
 *
 * The key has these words for each member: the two halves of its outline's serial, its device, the number of its edges,
 * the memory of each of its outline's buffers, and then the edges. Each of those is twice the index of the earlier
 * member, plus one if it only orders the two. */
#ifndef KEDGE_LIVE_ASSEMBLE_H
#define KEDGE_LIVE_ASSEMBLE_H

#include "live/live.h"

enum { KEY_SERIAL_WORDS = 2, KEY_DEVICE = KEY_SERIAL_WORDS, KEY_EDGE_COUNT, KEY_MEMORIES };

/* Makes the live graph's `unfinished`. Each member's nodes, buffers and params follow those of the one before. */
void assemble_chunk(live_t *, const chunk_t *);

/* Lets a declaration use the graph's kernels and states, for as long as no more are added. */
void assemble_lend_code(const live_t *, declaration_t *);

#endif
