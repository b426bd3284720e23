/* The linker puts wrappers between kedge::mpi and the functions of MPI, the allocator and the core that it calls.
 * The wrappers inject faults, and watch those calls. They see the tests' own calls too. */
#ifndef MPI_INJECT_H
#define MPI_INJECT_H

#include <stdatomic.h>
#include <stdbool.h>

typedef enum {
  FAULT_START,      /* a request or its datatype cannot be made */
  FAULT_POLL,       /* MPI_Test fails, and leaves its request in flight */
  FAULT_ALLOCATION, /* there is no memory, or no thread */
  FAULT_TRUNCATION, /* a receive of data is given no room, so that MPI itself fails the request */
  FAULT_KINDS
} fault_kind_t;

/* Each call that could have the fault counts one down. The call that takes the count from 1 to 0 has the fault. */
extern atomic_long countdowns[FAULT_KINDS];

extern atomic_long live_blocks;   /* allocated and not yet freed */
extern atomic_long cancel_checks; /* calls of kedge_task_cancelled */

/* These watch the calls of MPI_Test. */
extern atomic_long polls;
extern atomic_bool polls_are_slow; /* set this to make each poll sleep, so that others have time to overlap it */
extern atomic_bool polls_overlapped, poller_takes_sigterm;

#endif
