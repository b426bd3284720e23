/* A store as graphs and the planner see it. exec/store.c makes and frees one. */
#ifndef KEDGE_MODEL_STORE_H
#define KEDGE_MODEL_STORE_H

#include "base/rect.h"
#include "model/machine.h"

#include <stdatomic.h>

typedef struct {
  memory_id_t device;
  rect_t owned;  /* The shards' owned areas tile the store. */
  rect_t stored; /* the owned area and its halo; for a replicated store, the whole store */
  char *base;    /* the first byte of `stored`, whose rows have no gaps */
  void *block;   /* the allocation that `base` lies in */
} shard_t;

struct kedge_store {
  atomic_int references;
  void (*destroy)(kedge_store *);
  kedge_runtime *runtime;
  char *name;
  kedge_type type;
  size_t element_size, count, rows;
  bool replicated;
  uint32_t shard_count;
  shard_t shards[MAX_DEVICES];
};

/* A store with several rows is divided among the devices by rows, and any other by elements. */
static inline bool store_goes_by_rows(const kedge_store *store) { return store->rows > 1; }

/* Gives a store that has its shape the areas of its shards. Each device's share follows its speed. */
void store_divide(kedge_store *, const machine_costs_t *, uint64_t devices, size_t halo);

static inline void store_retain(kedge_store *store) { atomic_fetch_add(&store->references, 1); }

static inline void store_release(kedge_store *store) {
  if (atomic_fetch_sub(&store->references, 1) == 1) store->destroy(store);
}

#endif
