/* The planner: a pure function from a declaration and a machine to a program. It has no thread, driver or clock. */
#ifndef KEDGE_PLAN_PLAN_H
#define KEDGE_PLAN_PLAN_H

#include "model/device_loop.h"

typedef struct {
  const char *name;
  bool is_main; /* KEDGE_DUMP shows the program after this pass. */
} pass_info_t;

/* Is shown the program after each pass. If the program does not fit in memory, it is shown the passes again, from the
 * first. Planning stops early, without an error, if `after_pass` returns false. */
typedef struct {
  bool (*after_pass)(void *context, const pass_info_t *, const program_t *);
  void *context;
} pass_observer_t;

/* Allocates the program's arrays from `keep`, even if planning fails. The program refers to the declaration and to the
 * machine's `kernels`, so both must outlive it. The observer may be NULL. */
kedge_status plan_program(program_t *, arena_t *keep, const declaration_t *, const machine_t *, const pass_observer_t *,
                          kedge_error *);

/* Gives the time of one run of a program that has no loop or branch, in the cost model. */
kedge_status plan_predict(const program_t *, const machine_t *, double *microseconds, kedge_error *);

/* How much a body's data may stay on the devices between iterations. If a plan does not fit, the next is tried. */
typedef enum {
  LENDING_ALL,  /* and each body allocates what else it needs */
  LENDING_SOME, /* and each body streams the rest through a workspace of half the memory of the scope around it */
  LENDING_NONE  /* and the workspace is all of that memory */
} lending_t;

/* What a graph with loops or branches is cut into. Each is planned as a graph is. */
typedef struct {
  const declaration_t *root;
  const declaration_t **bodies; /* for each declared body */
} scopes_t;

/* Allocates the scopes from `keep`. They refer to the declaration, which must outlive them. */
kedge_status plan_scopes(scopes_t *, arena_t *keep, const declaration_t *, const machine_t *, lending_t, kedge_error *);

/* Plans how a finished program is replayed with the variants that its kernels can have. The replay's arrays come from
 * `keep`, and it refers to `variants`. `most_queued` is how many runs with no host work a slot may have on the device.
 */
kedge_status plan_replay(replay_t *, arena_t *keep, const program_t *, const machine_t *,
                         const variant_facts_t *variants, uint32_t most_queued, kedge_error *);

/* Plans how a device runs a loop, given the first fields of its `bodies`. The arrays come from `keep`. If the host must
 * drive the loop, this returns KEDGE_ERROR_UNSUPPORTED, with a message that says why. */
kedge_status plan_device_loop(device_loop_t *, arena_t *keep, kedge_error *);

#endif
