/* A finalizer is a function that kedge_graph_keep has been asked to call once the graph and its plans are gone.
 * Finalizers form a list in which each has a reference to the one added before it, so a reference to the latest keeps
 * them all. */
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
  while (latest && atomic_fetch_sub(&latest->references, 1) == 1) {
    finalizer_t *earlier = latest->earlier;
    latest->release(latest->user);
    free(latest);
    latest = earlier;
  }
}

#endif
