/* Playing a script on a live graph, and on the model beside it. */
#ifndef PLAY_H
#define PLAY_H

#include "trial.h"

typedef enum {
  EVENT_DONE,
  EVENT_FAILED,
  EVENT_SKIPPED,
  EVENT_LEFT_OUT,
  EVENT_AFTER_EDGE,
  EVENT_MOVED_KERNEL,
  EVENT_ACQUIRED_READ,
  EVENT_ACQUIRED_WRITE,
  EVENT_ACQUIRED_UPDATE,
  EVENT_ACQUIRED_FAILED,
  EVENT_ACQUIRED_SKIPPED,
  EVENT_FINISHED,
  EVENT_FINISHED_FAILED,
  EVENT_DROPPED,
  EVENT_DISCARDED,
  EVENT_RELEASED,
  EVENT_CHANGED_HOME,
  EVENT_FLUSHED,
  EVENT_KINDS
} event_t;

typedef struct {
  verdict_t verdict;
  int events[EVENT_KINDS];
  kedge_live_info info;
  bool has_raised_limit; /* Some node did not fit the script's memory limit even alone. */
} played_t;

/* Ends the process if the graph hangs. */
played_t play_script(trial_t *, const script_t *);

#endif
