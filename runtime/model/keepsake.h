/* What a graph keeps for its user until it and its plans are gone. Each holds the one kept before it, so whoever holds
 * the latest holds them all. */
#ifndef KEDGE_MODEL_KEEPSAKE_H
#define KEDGE_MODEL_KEEPSAKE_H

#include <stdatomic.h>
#include <stdlib.h>

typedef struct keepsake {
  atomic_int references;
  void (*release)(void *user);
  void *user;
  struct keepsake *earlier;
} keepsake;

static inline void keepsake_retain(keepsake *latest) {
  if (latest) atomic_fetch_add(&latest->references, 1);
}

static inline void keepsake_release(keepsake *latest) {
  for (keepsake *earlier; latest && atomic_fetch_sub(&latest->references, 1) == 1; latest = earlier) {
    earlier = latest->earlier;
    latest->release(latest->user);
    free(latest);
  }
}

#endif
