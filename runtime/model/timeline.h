/* What a run did, and when: plain data that exec/ records and inspect/ reads. */
#ifndef KEDGE_MODEL_TIMELINE_H
#define KEDGE_MODEL_TIMELINE_H

#include "model/program.h"

/* Times are nanoseconds on the host's monotonic clock, device work's too. 0: it did not happen, or was not seen. */
typedef struct {
  uint64_t start, end;
  uint64_t returned; /* a pending callback's call; it then held no thread until `end` */
  uint64_t freed;    /* when its worker ended the host work before it, which may be another run's */
  int32_t worker;    /* for host work: who ran it, or THREAD_OF_LOOP. Device work is on its launch's lane */
  uint8_t outcome;
} op_time_t;

enum { THREAD_OF_LOOP = -1 };

typedef struct {
  const program_t *program;
  uint64_t sequence, index; /* among the runtime's runs, from 1, and among the plan's, from 0 */
  uint32_t slot;
  int workers;
  uint64_t submitted, started, ended;
  op_time_t *ops; /* one for each operation; a batch's members share their times */
} timeline_t;

#endif
