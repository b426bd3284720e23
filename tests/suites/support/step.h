/* The node that most tests are made of, as a callback or as a kernel.
 *
 * A step passes its gate, then appends its digit to each element that it reads or updates. So a value spells the path
 * that it took: after steps 1, 2 and 3 it is 123. A step that only writes stores its digit. */
#ifndef STEP_H
#define STEP_H

#include "gate.h"

typedef struct {
  int digit;
} step_params_t;

typedef struct {
  const char *name;
  kedge_place on; /* KEDGE_HOST makes a callback, and any other place a kernel */
  kedge_view reads;
  kedge_view writes, updates, sums; /* give at most one; a reduction adds the digit to `sums` */
  int digit;
  bool digit_of_run; /* take the digit from the run's step_params_t instead */
  bool unmodified;   /* launch the kernel as if it were a plain __global__ function */
  gate_t *gate;
  kedge_args also; /* further arguments that are not kernel parameters, such as tokens */
  kedge_nodes after;
  double cost_us;
} step_t;

/* The arguments of the kernel, and of the callback too. */
enum { STEP_FROM, STEP_FROM_STRIDE, STEP_TO, STEP_TO_STRIDE, STEP_SHAPE, STEP_DIGIT, STEP_GATE, STEP_ARGS };

#define STEP(...) add_step((step_t){.name = __VA_ARGS__})
kedge_node add_step(step_t);

kedge_run *submit_digit(kedge_plan *, int digit);
kedge_run *submit_bound(kedge_plan *, int digit, kedge_binding first, kedge_binding second);

#endif
