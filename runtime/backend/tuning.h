/* The constants that tune the backends. None of them changes a result. */
#ifndef KEDGE_BACKEND_TUNING_H
#define KEDGE_BACKEND_TUNING_H

enum {
  /* The most spare bytes that the pool keeps in each memory. With too few, plans allocate and free again and again, and
   * a free may wait for the device. With too many, other libraries find the device full. */
  MOST_SPARE_BYTES = 1 << 30,

  /* The pool keeps this many spare bytes in each memory even if they are stale. With too few, small plans cause frees
   * that gain nothing. With too many, the pool is far larger than a small program needs. */
  SPARE_BYTES_ALWAYS_KEPT = 8 << 20,

  /* A spare is stale once this many requests have passed it over, and one more for each block of its memory. With too
   * few, a size that recurs now and then is allocated each time. With too many, one large plan's memory stays long. */
  STALE_AFTER_REQUESTS = 256,

  /* The most by which a block is larger than asked, to leave room for growing sizes. With too little, each larger plan
   * allocates anew. With too much, a plan holds far more than its memory limit. */
  MOST_GROWTH_BYTES = 64 << 20
};

/* The CPU backend -------------------------------------------------------------------------------------------------- */

enum {
  /* The default of `spin_us`. With too little, short runs pay for wake-ups. With too much, spinning threads take cores
   * from those that run the kernels. */
  CPU_SPIN_US = 50,

  /* The engine may start this many threads even on a machine with fewer cores. With too few, lanes do not run side by
   * side, and a missing edge stays hidden. With too many, threads only take turns. */
  FEWEST_ENGINE_THREADS = 8,

  /* A kernel's blocks are split into this many shares for each thread. With too few, one slow share keeps the other
   * threads idle. With too many, the threads contend for the engine's lock. */
  SHARES_PER_THREAD = 4,

  /* The stack of a kernel's thread that runs on a fiber. It is twice the local memory that a GPU allows, and only the
   * pages that are used take memory. With too little, a kernel overflows it. With too much, address space runs out. */
  FIBER_STACK_BYTES = 1 << 20,

  /* Shuffling picks among this many items at the front of the queue. With too few, it finds few orders. With too many,
   * each pick walks a long list. */
  SHUFFLE_DEPTH = 64,

  /* Shuffling delays one item of work in so many, for so long. With too little, all ready work starts in the same
   * order. With too much, shuffled runs are slow. */
  SHUFFLE_DELAY_ONE_IN = 4,
  SHUFFLE_DELAY_NS = 30000
};

/* The CUDA backend ------------------------------------------------------------------------------------------------- */

enum {
  /* The default of `spin_us`. With too little, a thread falls asleep during a short kernel, and sees its end late. With
   * too much, idle threads burn cores. */
  CUDA_SPIN_US = 1000,

  /* A GPU on which other processes leave less than this is full. With too little, it stays in the default set and plans
     fail for lack of memory. With too much, a GPU that a small program could use is left out. */
  LEAST_FREE_BYTES = 64 << 20,

  /* How often a poll of a done flag also asks the driver whether a fault has happened. With too little, polls contend
   * with launches for a lock in the driver. With too much, a fault is reported late. */
  FAULT_CHECK_INTERVAL_NS = 2000000,

  /* The block and the largest grid of a fill or a fold, whose threads loop over the elements. With too few threads,
   * memory is not kept busy. With too many, starting the blocks costs more than their work. */
  BUILTIN_THREADS = 256,
  MOST_BUILTIN_BLOCKS = 4096,

  /* A copy just after a replay is done by a kernel up to this size. With too little, a short run pays for
   * passing to a copy engine. With too much, the kernel keeps other runs from the multiprocessors. */
  MOST_BYTES_COPIED_BY_KERNEL = 512 << 10,
  /* The same for a plan whose runs never overlap. With too much, the kernel is slower than the engine would be. */
  MOST_BYTES_COPIED_ALONE = 4 << 20,

  /* How often the back-off after a failed replay doubles, so that a segment is still tried once in 1,024 runs. With too
   * few doublings, a segment that can never be replayed is rebuilt often. With too many, one that recovers stays on
   * streams for long. */
  MOST_BACKOFF_DOUBLINGS = 10,

  /* How many replays in a row reset the back-off. With too few, a segment whose patches fail every few runs is rebuilt
   * that often. With too many, rare failures add up to a long back-off. */
  REPLAYS_TO_END_BACKOFF = 8,

  /* How long traced launches are measured from one reference event. With too little, tracing records many references.
   * With too much, the driver's float loses precision, and the two clocks drift apart. */
  REFERENCE_LIFE_NS = 100000000
};

#endif
