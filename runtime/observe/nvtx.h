/* NVTX ranges, which profilers such as Nsight Systems show. Without NVTX's library they are nothing. */
#ifndef KEDGE_OBSERVE_NVTX_H
#define KEDGE_OBSERVE_NVTX_H

#include "base/mutex.h"
#include <stdbool.h>

typedef struct {
  mutex_t lock;
  bool sought;
  int (*push)(const char *); /* both or neither */
  int (*pop)(void);
} nvtx_t;

void nvtx_init(nvtx_t *);
void nvtx_destroy(nvtx_t *);
void nvtx_load(nvtx_t *); /* before any use of the functions; only the first call looks */

#endif
