/* What a graph keeps for its user until it and its plans are gone. Each holds the one kept before it, so whoever holds
 * the latest holds them all. */
#ifndef KEDGE_MODEL_FINALIZER_H
#define KEDGE_MODEL_FINALIZER_H

#include <stdatomic.h>
#include <stdlib.h>

typedef struct finalizer {
  atomic_int references;
  void (*release)(void *user);
  void *user;
  struct finalizer *earlier;
} finalizer_t;

static inline void finalizers_retain(finalizer_t *latest) {
  if (latest) atomic_fetch_add(&latest->references, 1);
}

static inline void finalizers_release(finalizer_t *latest) {
  for (finalizer_t *earlier; latest && atomic_fetch_sub(&latest->references, 1) == 1; latest = earlier) {
    earlier = latest->earlier;
    latest->release(latest->user);
    free(latest);
  }
}

#endif
