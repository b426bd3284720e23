/* Stands in for NVTX's library, and prints each range as it ends. */
#include <stdio.h>

static _Thread_local char open_range[256];

int nvtxRangePushA(const char *name) { return snprintf(open_range, sizeof open_range, "%s", name) < 0; }

int nvtxRangePop(void) { return fprintf(stderr, "range: %s\n", open_range) < 0; }
