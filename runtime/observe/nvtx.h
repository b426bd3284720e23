/* NVTX ranges, which profilers such as Nsight Systems show. Without NVTX's library there are none. */
#ifndef KEDGE_OBSERVE_NVTX_H
#define KEDGE_OBSERVE_NVTX_H

#include "base/mutex.h"
#include <stdbool.h>

typedef struct {
  mutex_t lock; /* is held in nvtx_load */
  bool sought;
  /* Both are set, or neither. They never change after the first nvtx_load, so they are then read without the lock. */
  int (*push)(const char *);
  int (*pop)(void);
} nvtx_t;

void nvtx_init(nvtx_t *);
void nvtx_destroy(nvtx_t *);
/* Call this before any use of `push` or `pop`. Only the first call looks for the library. */
void nvtx_load(nvtx_t *);

#endif
