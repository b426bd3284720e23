/* What a run did, and when: plain data that observe/ records and inspect/ reads. */
#ifndef KEDGE_MODEL_TIMELINE_H
#define KEDGE_MODEL_TIMELINE_H

#include "model/program.h"

/* Times are nanoseconds on the host's monotonic clock, even for device work. A time of 0 means that it did
 * not happen, or was not seen. */
typedef struct {
  uint64_t start, end;
  uint64_t returned; /* when a callback returned KEDGE_PENDING; it then used no thread until `end` */
  uint64_t freed;    /* when its worker finished its previous host work, which may belong to another run */
  int32_t worker;    /* for host work, the worker that ran it, or one of the two below */
  uint8_t outcome;
} op_time_t;

enum {
  THREAD_OF_EVENT_LOOP = -1, /* ran an on_loop callback */
  THREAD_PASSING = -2        /* Work that takes next to no time is done by whichever thread made it ready. */
};

typedef struct timeline {
  const program_t *program;
  uint64_t sequence; /* its number among the runtime's runs, from 1 */
  uint64_t index;    /* its number among the plan's runs, from 0 */
  uint32_t slot;
  int workers;
  uint64_t submitted, started, ended;
  uint64_t load_began; /* From then until it started, it waited for constants to be loaded. */
  size_t loaded_bytes; /* of constants, by this run itself */
  op_time_t *ops;      /* for each operation; the members of a batch have the same times */

  /* Each iteration of a body has a timeline of its own, with the body's program and the numbers of the whole run. These
   * list those of this program's loops and branches, in the order in which they ended. */
  struct timeline *first_inner, *last_inner, *next;
  uint32_t control; /* for an iteration: the operation of its loop or branch, in the timeline around it */
  size_t iteration; /* its number, from 0 */

  /* These are only for the whole run. Any thread adds to the first two while it is live. */
  atomic_size_t inner_ops;           /* in all the timelines of its iterations */
  atomic_size_t untraced_iterations; /* which came after the most that a trace holds */
  uint64_t untraced_from;            /* when the first of those began; only the thread that began it writes this */
} timeline_t;

static inline size_t timeline_left_out(const timeline_t *whole) {
  return atomic_load(&((timeline_t *)whole)->untraced_iterations);
}

#endif
