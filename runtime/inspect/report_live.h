/* What a live run waits for, as a snapshot that points to nothing: exec/ takes it under a lock, and writes it after. */
#ifndef KEDGE_INSPECT_REPORT_LIVE_H
#define KEDGE_INSPECT_REPORT_LIVE_H

#include "base/arena.h"

typedef enum {
  /* These wait for the next of the chain. */
  HOLD_FOLLOWS,
  HOLD_CARRIED,
  HOLD_TURN,
  HOLD_SLOT,
  HOLD_HOMES,
  HOLD_DEVICE_BEHIND,
  /* These end it. */
  HOLD_PENDING,
  HOLD_RUNNING,
  HOLD_WORKER,
  HOLD_LOOP,
  HOLD_LAUNCHING,
  HOLD_DEVICE,
  HOLD_UNSEEN,
  HOLD_STREAM,
  HOLD_MOVING,
  HOLD_KINDS
} hold_kind_t;

typedef struct {
  uint64_t sequence; /* of its run */
  label_t subject;   /* empty: the run itself */
  hold_kind_t kind;
} hold_t;

enum { HOLDS_AT_EACH_END = 12, MOST_OTHER_HOLDS = 8 };

/* A long chain keeps its two ends. */
typedef struct {
  hold_t chain[2 * HOLDS_AT_EACH_END], others[MOST_OTHER_HOLDS];
  size_t length, other_count;
  /* A pending task of the chain's last run has submitted a run that waits for the task's own. 0 if none has. */
  uint64_t submitted;
  hold_t submitter;
} snapshot_t;

void snapshot_extend(snapshot_t *, hold_t);
void snapshot_add_other(snapshot_t *, hold_t); /* what holds the chain's last run too */
kedge_status snapshot_write(const snapshot_t *, FILE *, kedge_error *);

#endif
