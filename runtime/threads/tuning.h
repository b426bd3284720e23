/* The constants that tune the workers and the poller. None of them changes a result. */
#ifndef KEDGE_THREADS_TUNING_H
#define KEDGE_THREADS_TUNING_H

/* Queues ----------------------------------------------------------------------------------------------------------- */

enum {
  /* A busy worker takes one job in this many from the next queue in rotation. With too few, jobs move from core to core
   * and miss the cache. With too many, a job waits long behind a chain, or in the queue of a worker that is stuck. */
  JOBS_BETWEEN_ROTATIONS = 4,

  /* The same while another worker is idle. With too few, graphs of very short callbacks run slower. With too many, a
   * job waits long if the idle worker gets no core. */
  MOST_JOBS_BETWEEN_ROTATIONS = 1024,

  /* How often a thread tries a queue's lock before it sleeps on it. The lock is held for nanoseconds. With too few
   * tries, a collision costs microseconds of sleep. With too many, a thread spins while the holder has lost its core.
   */
  QUEUE_LOCK_TRIES = 64,
};

/* Spinning --------------------------------------------------------------------------------------------------------- */

enum {
  /* The longest that a worker spins while no event or other process is awaited. With too little, the worker sleeps
   * between two submits, and the second pays for waking it. With too much, an idle runtime burns a core. */
  IDLE_SPIN_NS = 50000,

  /* How many pause instructions lie between two searches of the queues, when there is no event to poll. With too few,
   * an idle worker steals short jobs that their own worker would have run at once. With too many, new jobs wait. */
  PAUSES_BETWEEN_SEARCHES = 64,

  /* How often a spinning thread yields its core, even if there should be cores to spare, since the host's own threads
   * may have taken them. Too often costs a system call in each short wait. Too rarely keeps the awaited thread off the
   * core. */
  SPIN_BETWEEN_YIELDS_NS = 20000,

  /* A yield that takes this long has lost a time slice to a busy thread. If this is too short, a yield to one of
   * kedge's own short jobs counts as a loss. If it is longer than a time slice, no loss is ever seen. */
  SLOW_YIELD_NS = 500000,

  /* A loss leads to a ban on spinning if it comes within this time of the last loss or ban. If this is too short, a
   * thread on a crowded core keeps losing time slices. If it is too long, two chance losses stop the spinning. */
  REPEATED_LOSS_NS = 20000000,

  /* A ban lasts this many times as long as the loss, up to the longest. With short bans, a thread on a crowded core
   * loses a time slice each time that it tries again. With long ones, it still pays for wake-ups once the core is free.
   */
  BAN_PER_LOSS = 64,
  LONGEST_BAN_NS = 250000000,
};

/* Polling ---------------------------------------------------------------------------------------------------------- */

enum {
  /* After how many unreached events in one queue a spinning thread goes back to look for jobs. With too few, it finds
   * a reached event late among many. With too many, jobs wait, and so do launches that need the driver's lock. */
  MISSES_IN_A_POLL = 8,

  /* A list polls this many of its latest watches apart from any older backlog, so the time to notice a new event does
   * not grow with the backlog. It also bounds a sweep. With too few, a wide graph's own watches fall into the backlog.
   * With too many, each new watch waits behind more polls. */
  MOST_RECENT_WATCHES = 64,

  /* A thread polls its own list first, except once after this many reached events. With too few, chains of callbacks
   * and kernels move between cores. With too many, a list that always has a reached event starves the others. */
  EVENTS_BETWEEN_ROTATIONS = 8,

  /* The progress thread sleeps between sweeps, and doubles the time after each sweep that finds nothing. Shorter sleeps
   * cost processor time during long kernels. Longer ones delay whatever follows a kernel. */
  SHORTEST_BACKOFF_NS = 20000,
  LONGEST_BACKOFF_NS = 250000,
};

#endif
