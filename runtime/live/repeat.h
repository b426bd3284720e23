/* A short cut for the commonest add: a kernel like an earlier one, whose data is in place and that waits for nothing.
 *
 * Its summary leads to its outline, and it joins the open chunk with no declaration, draft or item. The chunk is the
 * same as if it had gone the long way, which any other node does. */
#ifndef KEDGE_LIVE_REPEAT_H
#define KEDGE_LIVE_REPEAT_H

#include "live/live.h"

/* Remembers the outline of a kernel that was drafted in the form DRAFT_ADDRESSES. */
void repeat_learn(live_t *, const kernel_summary_t *, outline_t *);
/* Makes the kernel a member of the open chunk, with the next number. Returns false if it must go the long way. */
bool repeat_kernel(live_t *, const kernel_summary_t *);

#endif
