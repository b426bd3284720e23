/* The linker puts these between kedge::mpi and both MPI and the allocator. They see the tests' allocations too. */
#ifndef MPI_INJECT_H
#define MPI_INJECT_H

#include <stdatomic.h>

typedef enum { FAULT_REQUEST, FAULT_POLL, FAULT_ALLOCATION, FAULT_KINDS } fault_kind;

extern atomic_long countdowns[FAULT_KINDS]; /* the call that takes one from 1 to 0 fails */
extern atomic_long live_blocks;

#endif
