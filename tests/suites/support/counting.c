#include "counting.h"

#include "../kernels/kernels.h"

kedge_plan *plan_prepared_if(bool prepares) {
  kedge_plan *plan = make_plan(NULL);
  if (prepares) must(kedge_plan_prepare(plan, &last_error));
  return plan;
}

kedge_view add_number(const char *name, int value) { return INTS(name, .count = 1, .value = value); }

static int call_increment(kedge_task *task) {
  *(int *)task->args[0].data += *(const int *)task->args[1].data;
  return 0;
}

kedge_node add_increment(kedge_place place, kedge_view view, int amount) {
  const kedge_args args = KEDGE_ARGS(kedge_update(view), KEDGE_VALUE(amount));
  if (place == KEDGE_HOST) return KEDGE_ADD_CALLBACK(graph, .name = "increment", .call = call_increment, .args = args);
  return KEDGE_ADD_KERNEL(graph, .name = "increment", .kernel = KERNEL(add_int), .grid = {1}, .block = {1},
                          .place = place, .args = args);
}

kedge_size size_in(kedge_view view, size_t most) {
  return KEDGE_ADD_SIZE(graph, .name = "computed", .from = kedge_read(view), .most = most);
}

kedge_view elements_at(kedge_view bounds, kedge_size first, size_t count) {
  return KEDGE_ADD_WINDOW(graph, .bounds = bounds, .first = first, .count = kedge_constant_size(graph, count));
}

void expect_iterations(const kedge_run *run, kedge_node control, size_t count) {
  expect_equal((long long)kedge_run_iterations(run, control), (long long)count, "the iterations");
}
