/* A transfer that is skipped may be the only way home for what an earlier node wrote. So it still copies those bytes,
 * which is called a rescue. docs/runs.md says why that is enough. A run without skips never comes here. */
#ifndef KEDGE_EXEC_RESCUE_H
#define KEDGE_EXEC_RESCUE_H

#include "backend/backend.h"
#include "base/mutex.h"

/* What one slot needs for rescues. */
typedef struct {
  mutex_t lock;           /* guards `log` */
  struct rescue_log *log; /* NULL until the run skips a transfer */
} rescues_t;

void rescues_init(rescues_t *);
void rescues_destroy(rescues_t *);
/* Frees what a run has left. Call it once all the run's steps have ended. */
void rescues_clear(rescues_t *);

/* Returns what a skipped operation must copy all the same. Ask in the operation's turn; asking again does no harm. If
 * memory runs out, this fails the operation and returns nothing. It serves as a callback of a launch_request_t. */
rescue_t run_rescue(void *run, uint32_t index);

#endif
