/* What pictures, traces and reports need to know about a plan, as plain data. exec/explain.c gathers it. */
#ifndef KEDGE_INSPECT_REPORTED_PLAN_H
#define KEDGE_INSPECT_REPORTED_PLAN_H

#include "model/replay.h"
#include "model/timeline.h"

/* The nodes that are in no body, or those of one body. plan/scopes/scopes.h explains scopes. */
typedef struct {
  const program_t *program;
  const replay_t *replay; /* NULL unless the plan is prepared and replays CUDA Graphs */

  /* The rest is only for a body. The last two describe one run. */
  const control_decl_t *control; /* its loop or branch */
  bool is_else;
  size_t iterations;       /* how often it began */
  kedge_error host_reason; /* why the host drove its loop or branch, as a clause; KEDGE_OK if a device ran that */
} reported_scope_t;

typedef struct {
  ARRAY(reported_scope_t) scopes; /* the root, and then each body in the order declared */
  int device_count;
  bool no_rewrite;
  bool preparing_may_help; /* It is not prepared, and its kernels could be rewritten. */
} reported_plan_t;

static inline const reported_scope_t *reported_root(const reported_plan_t *plan) { return plan->scopes.items; }

static inline const declaration_t *reported_graph(const reported_plan_t *plan) {
  return declared_whole(reported_root(plan)->program->declared);
}

/* Returns the first or the second body of a loop or a branch, or NULL if it has no such body. */
static inline const reported_scope_t *reported_body(const reported_plan_t *plan, const control_decl_t *control,
                                                    size_t which) {
  return control->bodies[which] == NONE ? NULL : &plan->scopes.items[control->bodies[which] + 1];
}

static inline const control_decl_t *op_declared_control(const program_t *program, const operation_t *op) {
  return &program->declared->controls.items[op_node(program, op)->control];
}

/* Returns the body that one of a timeline's iterations ran. */
static inline const reported_scope_t *reported_body_of_iteration(const reported_plan_t *plan, const timeline_t *around,
                                                                 const timeline_t *iteration) {
  const control_decl_t *control = op_declared_control(around->program, &around->program->ops.items[iteration->control]);
  const reported_scope_t *first = reported_body(plan, control, 0);
  return first->program == iteration->program ? first : reported_body(plan, control, 1);
}

/* How often the scope began in the run. */
static inline size_t scope_runs(const reported_scope_t *scope) { return scope->control ? scope->iterations : 1; }

static inline bool control_is_loop(const control_decl_t *control) { return control->count != NONE; }

#endif
