/* The constants that tune live graphs, each with its reason. */
#ifndef KEDGE_LIVE_TUNING_H
#define KEDGE_LIVE_TUNING_H

enum {
  /* A submit costs as much as some tens of small kernels in a replay, so a shorter chunk would gain little. */
  SHORTEST_FULL_CHUNK = 128,
  /* After an acquire or a finish the device may be idle, so the first chunks are shorter. With too few nodes, each is
   * over before the next is ready. With too many short chunks, their submits hold the caller up. */
  SHORTEST_CHUNK_AFTER_WAIT = 24,
  SHORT_CHUNKS_AFTER_WAIT = 2,
  /* Planning a longer chunk would leave an idle device waiting for more than a millisecond. */
  LONGEST_CHUNK = 512,

  /* The timer looks this often, so a chunk ends between one and two of these after its last node. */
  IDLE_NS = 100 * 1000,
  /* A caller that adds slowly but never pauses must not keep an idle device waiting for longer than twice so many
   * looks. The timer takes the lock only this often while nodes keep coming, since that holds the caller up. */
  OLDEST_CHUNK_LOOKS = 8,
  /* Waking the timer costs the caller a system call, so it stays awake for so many looks with nothing to do. */
  LOOKS_BEFORE_SLEEP = 100,

  /* The lock is mostly held for less than this. A thread that sleeps on it costs the caller a system call to wake it.
   */
  LOCK_SPIN_NS = 20 * 1000,

  DEFAULT_MAX_PENDING = 16384,
  /* If only rendezvous are running and none ends for so long, they may be waiting for nodes that are yet to be added.
   * So many more adds then pass `max_pending`. That is few beside what a program runs in the same time. */
  STALL_NS = 10 * 1000 * 1000,
  ADDS_AFTER_STALL = 64,

  /* An edge passes on a failure from at least this many nodes back. */
  REMEMBERED_OUTCOMES = 1 << 16,

  /* An outline takes about 2 KiB, and checking one again about 10 microseconds. */
  MOST_IDLE_OUTLINES = 4096,
  /* Two kernels whose signatures fall on the same one of these, and that take turns, are drafted each time. */
  KNOWN_KERNELS = 2048,
  /* With fewer hints than running chunks have writes, a read more often has to search for its writer. */
  PIECE_HINTS = 1024,
  /* A step of 16,384 nodes, or more if its chunks are alike, then stays in the cache. */
  MOST_IDLE_PLANS = 128,
  /* Those with one node are cheap to keep, and a burst of them must not push out the others. */
  MOST_IDLE_SOLO_PLANS = 256,
  /* Each plan has its own streams, and so its own stream states. A cuBLAS handle can take 32 MiB. */
  MOST_IDLE_PLANS_WITH_STATES = 16,
  /* The runs of one plan take turns, so equal chunks that are independent get up to this many plans. */
  MOST_EQUAL_PLANS = 4,

  /* Preparing can take a second, so it waits until a chunk has come again, and is for chunks that can gain from it. */
  FEWEST_NODES_TO_PREPARE = 4,
  /* Under a memory limit, a chunk's tables may take this part of it. */
  LIMIT_PART_FOR_TABLES = 64,
  /* Without one, a node that needs more than this in its plan is a solo, which can wait for it. It takes long anyway.
   */
  MOST_PLANNED_BYTES = 16 << 20,
  /* With no limit given, this part of the free memory is left to plans, libraries and the driver. */
  FREE_PART_LEFT = 16,
  /* A caller that drops scratch and adds more runs ahead of the device. Past this, new memory waits for the old. */
  MOST_BYTES_BEING_FREED = 1 << 30,
  /* A larger mirror on the host is pageable, so that only the pages that are used take memory. */
  LARGEST_PINNED_MIRROR = 8 << 20,
};

#endif
