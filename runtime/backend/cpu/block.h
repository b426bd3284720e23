/* Runs the blocks of kernels that were built with kedge/cuda_on_cpu.h, whose threads may wait for each other. Here a
 * *thread* is one of the kernel's. A thread of the engine has one runner, and runs one block at a time. */
#ifndef KEDGE_BACKEND_CPU_BLOCK_H
#define KEDGE_BACKEND_CPU_BLOCK_H

#include "backend/cpu/fiber.h"
#include "base/error.h"

#include <kedge/kernel.h>

enum { MOST_THREADS = 1024, WARP_LANES = 32 }; /* as on a GPU */

typedef struct {
  const kedge_generated_ *code;
  const void *record;
  kedge_dim grid, block;
  uint32_t shared_bytes;
} block_launch_t;

/* A thread that has stopped at a meeting. */
typedef struct {
  fiber_t *fiber;
  kedge_meeting_ *meeting; /* on that fiber's stack */
} stopped_thread_t;

/* It starts as all zero. Sets of a warp's threads have a bit for each lane. */
typedef struct {
  kedge_block_ block; /* what the kernel sees */
  const block_launch_t *launch;
  trap_t trap;

  fiber_t own_stack, *running;
  fiber_t *idle, *last_made; /* The fibers are kept for later blocks. */

  /* The rest mean something only once a thread of the block has come to a meeting. */
  uint32_t thread_count, started_count;
  uint32_t warp;                                  /* the one whose turn it is */
  uint32_t ready, waiting;                        /* its lanes that may go on, and those at a meeting of the warp */
  uint32_t at_barrier[MOST_THREADS / WARP_LANES]; /* for later warps: at the barrier that was last released */
  const kedge_meeting_ *barrier;                  /* that of the first thread to reach the next barrier */
  uint32_t votes;                                 /* at that barrier */
  stopped_thread_t stopped[MOST_THREADS];
} block_runner_t;

static inline kedge_dim dim_at(kedge_dim size, uint64_t number) {
  return (kedge_dim){(unsigned)(number % size.x), (unsigned)(number / size.x % size.y),
                     (unsigned)(number / size.x / size.y)};
}

/* Runs `count` blocks, from number `first` on. After a failure, the runner can only be destroyed. */
kedge_status block_runner_run(block_runner_t *, const block_launch_t *, uint64_t first, uint64_t count, kedge_error *);
void block_runner_destroy(block_runner_t *);

#endif
