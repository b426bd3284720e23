#include "step.h"

#include "../kernels/kernels.h"
#include "unmodified.h"

#include <string.h>

static int call_step(kedge_task *task) {
  const kedge_span *from = &task->args[STEP_FROM], *to = &task->args[STEP_TO];
  step_shape_t shape = *(const step_shape_t *)task->args[STEP_SHAPE].data;
  gate_t *gate = task->user;
  if (gate) gate_pass(gate);
  if (gate && shape.reads) gate->seen = *(const int *)from->data;
  FOR_RANGE (i, shape.count * shape.rows)
    step_element(from->data, from->pitch / sizeof(int), to->data, to->pitch / sizeof(int), shape,
                 *(const int *)task->args[STEP_DIGIT].data, i);
  if (!gate) return 0;

  int result = gate->result;
  if (result == KEDGE_PENDING)
    __atomic_store_n(&gate->tasks[task->run_index % LENGTH(gate->tasks)], task, __ATOMIC_SEQ_CST);
  return result;
}

static int count_skip(kedge_task *task) {
  __atomic_fetch_add(&((gate_t *)task->user)->skips, 1, __ATOMIC_SEQ_CST);
  return 0;
}

static void count_cancel(kedge_task *task) {
  __atomic_fetch_add(&((gate_t *)task->user)->cancels, 1, __ATOMIC_SEQ_CST);
}

static bool is_given(kedge_view view) { return memcmp(&view, &(kedge_view){0}, sizeof view) != 0; }

static kedge_arg output_arg(const step_t *step) {
  if (is_given(step->writes)) return kedge_write(step->writes);
  if (is_given(step->updates)) return kedge_update(step->updates);
  if (is_given(step->sums)) return kedge_reduce(step->sums, KEDGE_REDUCE_SUM);
  return KEDGE_VALUE((int *)NULL);
}

static kedge_arg stride_arg(kedge_view view) { return is_given(view) ? kedge_stride(view) : KEDGE_VALUE((size_t)0); }

kedge_node add_step(step_t step) {
  kedge_view to = is_given(step.writes) ? step.writes : is_given(step.updates) ? step.updates : step.sums;
  step_shape_t shape = {to.count, to.rows, is_given(step.reads), !is_given(step.writes)};
  kedge_arg items[STEP_ARGS + 4] = {
      [STEP_FROM] = shape.reads ? kedge_read(step.reads) : KEDGE_VALUE((int *)NULL),
      [STEP_FROM_STRIDE] = stride_arg(step.reads),
      [STEP_TO] = output_arg(&step),
      [STEP_TO_STRIDE] = stride_arg(to),
      [STEP_SHAPE] = kedge_value(&shape, sizeof shape),
      [STEP_DIGIT] = step.digit_of_run ? KEDGE_PARAM(step_params_t, digit) : KEDGE_VALUE(step.digit),
      [STEP_GATE] = kedge_value(&step.gate, sizeof(gate_t *)),
  };
  if (STEP_ARGS + step.also.count > LENGTH(items)) give_up("too many further arguments");
  FOR_RANGE (i, step.also.count) items[STEP_ARGS + i] = step.also.items[i];
  kedge_args args = {items, STEP_ARGS + step.also.count};

  if (step.on == KEDGE_HOST)
    return KEDGE_ADD_CALLBACK(graph, .name = step.name, .call = call_step, .on_skip = step.gate ? count_skip : NULL,
                              .on_cancel = step.gate ? count_cancel : NULL, .user = step.gate, .args = args,
                              .after = step.after, .cost_us = step.cost_us);
  const kedge_kernel *kernel = step.unmodified ? UNMODIFIED(take_step) : KERNEL(take_step);
  /* A kernel with a gate has a single thread, so that it counts as one arrival. */
  return KEDGE_ADD_KERNEL(graph, .name = step.name, .kernel = kernel, .grid = {step.gate ? 1 : 2},
                          .block = {step.gate ? 1 : 128}, .args = args, .after = step.after, .place = step.on,
                          .cost_us = step.cost_us);
}

kedge_run *submit_digit(kedge_plan *plan, int digit) {
  return submit_with(plan, KEDGE_DESC(kedge_run_desc, .params = &(step_params_t){digit}, .params_size = sizeof digit));
}

kedge_run *submit_bound(kedge_plan *plan, int digit, kedge_binding first, kedge_binding second) {
  return submit_with(plan, KEDGE_DESC(kedge_run_desc, .params = &(step_params_t){digit}, .params_size = sizeof digit,
                                      .bindings = (kedge_binding[]){first, second}, .binding_count = 2));
}
