/* What both ways of spreading the plate share. */
#ifndef HEAT_STEPS_H
#define HEAT_STEPS_H

#include "plate.h"

#include "planned.h"

static inline kedge_store *create_field(kedge_runtime *runtime, const char *name, strip held) {
  kedge_store *store = NULL;
  kedge_error error;
  const kedge_store_desc *desc =
      KEDGE_DESC(kedge_store_desc, .name = name, .type = KEDGE_F32, .count = held.size, .rows = held.rows, .halo = 1);
  require(kedge_store_create(runtime, desc, &store, &error), &error);
  return store;
}

/* A round's last step is measured. */
static inline void add_step(kedge_graph *graph, int step, strip part, kedge_view before, kedge_view after,
                            kedge_view residual) {
  if (step < STEPS_PER_ROUND) solver_add_step(graph, part, before, after);
  else solver_add_measured_step(graph, part, before, after, residual);
}

#endif
