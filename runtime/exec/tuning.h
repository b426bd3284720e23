/* The constants that tune the executor. None of them changes a result. threads/tuning.h has those of the threads. */
#ifndef KEDGE_EXEC_TUNING_H
#define KEDGE_EXEC_TUNING_H

enum {
  /* How many runs with no host work may be issued in one slot, each behind the last. With too few, the GPU idles
   * between short runs. With too many, the driver's launch queue fills up, and a submit blocks inside the driver. */
  MOST_RUNS_IN_SLOT = 16,

  /* How many earlier runs, in different slots, a run can follow by their fences. A run that conflicts with more waits
   * on the host, which costs a round trip. Each costs a pointer in every run, and a wait on the device in every
   * segment. */
  MOST_FENCES = 8,

  /* How many ended runs a plan keeps for its next submits. With too few, a burst of submits allocates. With too many,
   * a plan keeps the memory of its largest burst. */
  MOST_SPARE_RUNS = 4096,

  /* By default, a caller that waits for a run spins this many times longer than an idle worker, since it is one thread
   * and has nothing else to do. With too little it pays for a wake-up after most runs. With too much it burns a core.
   */
  CALLER_SPIN_FACTOR = 20,

  /* The longest that it spins while no event is awaited, as when a worker is being woken to launch the run's work. With
   * too little it is asleep by then, and the end of long device work is left to the progress thread's rare polls. With
   * too much it takes a core from long callbacks. */
  CALLER_IDLE_SPIN_NS = 200000,

  /* A waiting caller polls only after no worker has been idle for this long, because a worker that finds a mark can run
   * the next callback at once. With too little, the caller takes marks and must pass their callbacks on. With too much,
   * marks go unnoticed while the workers are busy. */
  WORKERS_HEAD_START_NS = 20000,

  /* How long a waiting caller spins, while it finds other runs' marks, before it looks for a pthread_cancel. With too
   * little it often stops counting as a poller. With too much, a cancel takes long to act. */
  LONGEST_SPIN_ROUND_NS = 10000000,

  /* The default number of workers is the number of cores, within these bounds. Callbacks often wait for files, so even
   * a small machine gets a few. Each idle worker looks through all the queues, so very many make that search slow. */
  FEWEST_DEFAULT_WORKERS = 4,
  MOST_DEFAULT_WORKERS = 32,

  /* Workers load a constant in chunks of this size. Larger ones leave workers idle, and hold up other plans' jobs and a
   * cancel for longer. Smaller ones each cost a wait for the device. */
  CONSTANT_CHUNK_BYTES = 4 << 20,

  /* How many of the runs that a run's callbacks have submitted a report tries, when it looks for a deadlock. With too
   * few it misses one. Each costs the walk of a wait chain under the runtime's lock. */
  MOST_CHILDREN_TRIED = 256,

  /* In check mode, a task's handle is used again once so many later ones have ended. A second kedge_task_finish that is
   * later than that is missed. Each takes about 230 bytes. */
  ENDED_HANDLES_KEPT = 16384,
};

/* A plan that must stream leaves this part of a device's free memory alone, if it can. CUDA Graphs, kernels' stacks and
 * libraries allocate later, and fail if it is too small. A larger part makes the plan evict more. */
enum { FREE_MEMORY_PART_LEFT = 8 };

#endif
