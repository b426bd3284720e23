/* The plate, sharded over a runtime's devices, and the graphs that work on it. */
#ifndef HEAT_PLATE_H
#define HEAT_PLATE_H

#include "solver.h"

enum { STEPS_PER_RUN = 100 }; /* even, so that each run ends in the store where it began */

typedef struct {
  kedge_runtime *runtime;
  size_t size;
  kedge_store *field, *spare; /* steps go from one to the other and back */
} plate;

plate plate_create(kedge_runtime *, size_t size);
void plate_destroy(const plate *);

/* Each run takes STEPS_PER_RUN steps, and leaves the last one's largest change in `residual`. */
kedge_plan *plate_plan_steps(const plate *, float *residual);

/* Adds nodes that draw the field into `picture`. */
void plate_add_shading(const plate *, kedge_graph *, kedge_view picture);

/* Copies the field to `cells`, with no gaps between its rows. */
void plate_save(const plate *, float *cells);

#endif
