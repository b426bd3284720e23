/* The constants of kedge::nccl. */
#ifndef KEDGE_NCCL_TUNING_H
#define KEDGE_NCCL_TUNING_H

enum {
  /* The sends, and the receives, of one exchange. Each receive takes a vote on the device and one in pinned memory. */
  MOST_MESSAGES = 1024,

  /* How often the watcher asks NCCL for errors during a turn. More delays the end of a run after an error, and less
   * wakes a thread more often. */
  WATCH_INTERVAL_NS = 10 * 1000 * 1000,

  /* How long an abort waits for a call of NCCL to return. A call blocks while it connects to a rank that never comes,
   * and only the abort ends that. Less risks freeing the communicator under a call that was about to return. */
  CALL_PATIENCE_NS = 2000 * 1000 * 1000,

  /* Of each view in the staging memory. NCCL's kernels are slower below 16 bytes, and more only wastes space. */
  STAGING_ALIGNMENT = 256
};

#endif
