/* The calls that block until a run has come far enough. */
#ifndef KEDGE_EXEC_WAIT_H
#define KEDGE_EXEC_WAIT_H

#include "exec/run.h"

/* Refuses a blocking call from inside a callback, and whatever runtime_check refuses. */
kedge_status wait_check_allowed(kedge_runtime *, kedge_error *);
/* Wakes the threads that wait for the run's new state. The caller holds the runtime's lock. */
void wait_wake_sleepers(kedge_run *);

/* Something other than a run to wait for. All zero is not set. */
typedef struct {
  _Atomic run_state_t state; /* RUN_ENDED once it is set */
  sleepers_t sleepers;
  const void *client; /* NULL, or the one whose chunks the waiting thread may end itself; see chunk_run_t */
} latch_t;

void latch_set(kedge_runtime *, latch_t *); /* This takes the runtime's lock. */
static inline bool latch_is_set(latch_t *latch) { return atomic_load(&latch->state) == RUN_ENDED; }
/* Waits as for a run, until the latch is set or the time has come. It is no cancellation point. A latch that is set
 * may be freed afterwards. */
void latch_wait(kedge_runtime *, latch_t *, uint64_t deadline);
/* Returns a time of uv_hrtime, or UINT64_MAX for a negative timeout. */
uint64_t deadline_after(int64_t timeout_ms);

#endif
