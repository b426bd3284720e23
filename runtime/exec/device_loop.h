/* Lets a device run a loop's iterations, as model/device_loop.h describes. control.c decides when. */
#ifndef KEDGE_EXEC_DEVICE_LOOP_H
#define KEDGE_EXEC_DEVICE_LOOP_H

#include "exec/control.h"

/* A launcher is a device loop with its memory, for one loop in one slot. */
typedef struct loop_launcher {
  /* These do not change once it is made. */
  trap_t trap; /* Its error says why the host must drive the loop, and then the rest is not to be used. */
  arena_t arena;
  device_loop_t planned;
  ARRAY(kedge_plan *) plans; /* of its bodies */
  backend_loop_t *backend_loop;
  uint64_t *cells;
  void *device_cells;

  /* These belong to the loop's job. The cells keep their values until the loop's next launch. */
  body_request_t *requests;
  kedge_run *stand_ins; /* for each body: what its enqueue nodes take for their run while they are captured */
  uint32_t failures, turns_to_wait;

  kedge_error failure; /* why its last launch was given up; under the runtime's lock */
} loop_launcher_t;

/* Gives a loop a launcher, once all its bodies are made or are prepared. Nothing but the verifier makes this fail,
 * since the host can always drive the loop. */
kedge_status device_loop_create(control_t *, kedge_error *);
void device_loop_free(loop_launcher_t *optional, kedge_runtime *);

/* Whether a device could run the loop in its present run, given enough iterations. */
bool device_loop_is_possible(const control_t *);
/* Returns the launcher that should run the loop from this iteration on, or NULL. */
loop_launcher_t *device_loop_choose(const control_t *, size_t iteration);
/* Is called at the start of each of the loop's turns. */
void device_loop_begin_turn(const control_t *);
/* Launches from the iteration `begun` on. The body must have no live run, and the thread may be in no poll. It returns
 * what the backend's launch_loop does. */
kedge_status device_loop_launch(const control_t *, loop_launcher_t *, backend_event_t **fence, kedge_error *);
/* Takes in what the device did. Sets the control's `begun`, and its `resumed` if the device has handed back. */
void device_loop_collect(control_t *, const loop_launcher_t *);

/* These two are for an iteration that the device has begun. The second sets the count, `begun` and `resumed` of one of
 * its loops or branches, and returns which body that was in, or returns NONE if the device had not begun it. */
bool device_loop_did_step(const kedge_run *, uint32_t step);
uint32_t device_loop_resume_control(const kedge_run *, control_t *);

/* Says why the host drove a loop or a branch in a drained run, or gives KEDGE_OK if a device ran any of it. This takes
 * the runtime's lock. */
void device_loop_explain(const control_t *, const kedge_run *root, kedge_error *reason);

#endif
