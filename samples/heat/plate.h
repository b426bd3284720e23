/* The plate, and the graphs that work on it. plate.c shards it over one process's devices, and plate_ranks.c over MPI
 * ranks. There every rank makes the same calls, and only the leader gets pictures and cells. */
#ifndef HEAT_PLATE_H
#define HEAT_PLATE_H

#include "solver.h"

enum { STEPS_PER_ROUND = 100 }; /* even, so that each round ends in the store where it began */

typedef struct {
  kedge_runtime *runtime;
  size_t size;
  kedge_store *field, *spare; /* steps go from one to the other and back */
  bool leads;
  int part_count;
  const char *part_noun;
} plate;

plate plate_open(size_t size);
void plate_close(const plate *);

/* A round takes STEPS_PER_ROUND steps, and leaves the last one's largest change in `residual`. */
typedef struct {
  float *residual;
  float tolerance;
  size_t most; /* the rounds that one run may take */
} rounds;

/* Adds a loop that takes rounds while the residual is above the tolerance, and returns it. No loop may hold an MPI
 * or NCCL node, so over ranks this adds one round, and returns no node. */
kedge_node plate_add_rounds(const plate *, kedge_graph *, rounds);

/* Adds nodes that draw the field into `picture`. */
void plate_add_shading(const plate *, kedge_graph *, kedge_view picture);

/* Adds nodes that copy the field to `cells`. */
void plate_add_saving(const plate *, kedge_graph *, kedge_view cells);

#endif
