/* What the samples that run as MPI ranks share. */
#ifndef RANKED_H
#define RANKED_H

#include "sample.h"

#include <kedge/mpi.h>

typedef struct {
  kedge_mpi *mpi;
  kedge_runtime *runtime; /* with this rank's one device */
  int rank, ranks;
} member;

static inline member join_ranks(void) {
  member self = {NULL};
  int thread_level = 0;
  kedge_error error;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &thread_level);
  MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &self.ranks);
  require(kedge_mpi_open(MPI_COMM_WORLD, NULL, &self.mpi, &error), &error);
  require(kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .only_device = kedge_mpi_device(self.mpi)), &self.runtime,
                             &error),
          &error);
  return self;
}

static inline void leave_ranks(const member *self) {
  kedge_error error;
  kedge_runtime_close(self->runtime);
  require(kedge_mpi_close(self->mpi, &error), &error);
  MPI_Finalize();
}

/* The ranks stand in a line, and the two at its ends have nobody on one side. */
static inline int rank_before(const member *self) { return self->rank ? self->rank - 1 : MPI_PROC_NULL; }
static inline int rank_after(const member *self) {
  return self->rank + 1 < self->ranks ? self->rank + 1 : MPI_PROC_NULL;
}

#endif
