#include "step.h"

#include "../kernels/kernels.h"

#include <string.h>

static int call_step(kedge_task *task) {
  const kedge_span *from = &task->args[STEP_FROM], *to = &task->args[STEP_TO];
  step_shape shape = *(const step_shape *)task->args[STEP_SHAPE].data;
  gate *own = task->user;
  if (own) gate_pass(own);
  if (own && shape.reads) own->seen = *(const int *)from->data;
  FOR_RANGE (i, shape.count * shape.rows)
    step_element(from->data, from->pitch / sizeof(int), to->data, to->pitch / sizeof(int), shape,
                 *(const int *)task->args[STEP_DIGIT].data, i);
  if (!own) return 0;

  int result = own->result;
  if (result == KEDGE_PENDING)
    __atomic_store_n(&own->tasks[task->run_index % LENGTH(own->tasks)], task, __ATOMIC_SEQ_CST);
  return result;
}

static int count_skip(kedge_task *task) {
  __atomic_fetch_add(&((gate *)task->user)->skips, 1, __ATOMIC_SEQ_CST);
  return 0;
}

static void count_cancel(kedge_task *task) { __atomic_fetch_add(&((gate *)task->user)->cancels, 1, __ATOMIC_SEQ_CST); }

static bool given(kedge_view view) { return memcmp(&view, &(kedge_view){0}, sizeof view) != 0; }

static kedge_arg output_arg(const step *self) {
  if (given(self->writes)) return kedge_write(self->writes);
  if (given(self->updates)) return kedge_update(self->updates);
  if (given(self->sums)) return kedge_reduce(self->sums, KEDGE_REDUCE_SUM);
  return KEDGE_VALUE((int *)NULL);
}

static kedge_arg stride_arg(kedge_view view) { return given(view) ? kedge_stride(view) : KEDGE_VALUE((size_t)0); }

kedge_node add_step(step self) {
  kedge_view to = given(self.writes) ? self.writes : given(self.updates) ? self.updates : self.sums;
  step_shape shape = {to.count, to.rows, given(self.reads), !given(self.writes)};
  kedge_arg items[STEP_ARGS + 4] = {
      [STEP_FROM] = shape.reads ? kedge_read(self.reads) : KEDGE_VALUE((int *)NULL),
      [STEP_FROM_STRIDE] = stride_arg(self.reads),
      [STEP_TO] = output_arg(&self),
      [STEP_TO_STRIDE] = stride_arg(to),
      [STEP_SHAPE] = kedge_value(&shape, sizeof shape),
      [STEP_DIGIT] = self.digit_of_run ? KEDGE_PARAM(step_params, digit) : KEDGE_VALUE(self.digit),
      [STEP_GATE] = kedge_value(&self.gate, sizeof(gate *)),
  };
  if (STEP_ARGS + self.also.count > LENGTH(items)) give_up("too many further arguments");
  FOR_RANGE (i, self.also.count) items[STEP_ARGS + i] = self.also.items[i];
  kedge_args args = {items, STEP_ARGS + self.also.count};

  if (self.on == KEDGE_HOST)
    return KEDGE_ADD_CALLBACK(graph, .name = self.name, .call = call_step, .on_skip = self.gate ? count_skip : NULL,
                              .on_cancel = self.gate ? count_cancel : NULL, .user = self.gate, .args = args,
                              .after = self.after, .cost_us = self.cost_us);
  /* One thread arrives at a gate. */
  return KEDGE_ADD_KERNEL(graph, .name = self.name, .kernel = KERNEL(take_step), .grid = {self.gate ? 1 : 2},
                          .block = {self.gate ? 1 : 128}, .args = args, .after = self.after, .place = self.on,
                          .cost_us = self.cost_us);
}

kedge_run *submit_digit(kedge_plan *plan, int digit) {
  return submit_with(plan, KEDGE_DESC(kedge_run_desc, .params = &(step_params){digit}, .params_size = sizeof digit));
}

kedge_run *submit_bound(kedge_plan *plan, int digit, kedge_binding first, kedge_binding second) {
  return submit_with(plan, KEDGE_DESC(kedge_run_desc, .params = &(step_params){digit}, .params_size = sizeof digit,
                                      .bindings = (kedge_binding[]){first, second}, .binding_count = 2));
}
