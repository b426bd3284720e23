/* Packing with no limit. An allocation reuses space only if the existing edges already put it after the space's last
 * user, so this costs no parallelism. pack.c has an example. */
#ifndef KEDGE_PLAN_MEMORY_PACK_FREELY_H
#define KEDGE_PLAN_MEMORY_PACK_FREELY_H

#include "plan/memory/liveness.h"

/* Gives offsets to one memory's allocations, and returns the size of the block. */
size_t pack_freely(liveness_t *, range_t allocations);

#endif
