/* Arguments that are not parameters of their own: fields of a struct, and views that are declared but not passed. */
#include "suite.h"

SUITE(fields);

typedef struct {
  short rows;
  int extra;
} params_t;

/* The value holds the width, and the fields bring the rest. */
#define MATRIX(view, access)                                                                          \
  KEDGE_VALUE((matrix_t){.columns = (short)(view).count}), KEDGE_FIELD(access(view), matrix_t, data), \
      KEDGE_FIELD(kedge_stride(view), matrix_t, stride), KEDGE_FIELD(KEDGE_PARAM(params_t, rows), matrix_t, rows)

Test(fields, struct_gets_views_strides_and_params_in_each_run) {
  FOR_RANGE (i, HOME_PAIRS) {
    place_pair_t at = begin_homes(i);
    kedge_view from = EXTERNAL("from", at.first, 5, 3, 7), to = INTS("to", at.second, 5, 3, 6);
    kedge_view sources[] = {SPARE(.at = at.first, 5, 3, 7, .value = 10), SPARE(.at = at.first, 5, 3, 7, .value = 200)};
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_to_matrix), .grid = {1}, .block = {1},
                     .args =
                         KEDGE_ARGS(MATRIX(from, kedge_read), KEDGE_PARAM(params_t, extra), MATRIX(to, kedge_update)));
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      kedge_binding bound = binding(from, sources[run % 2]);
      finish(SUBMIT(plan, .params = &(params_t){run + 1, run}, .params_size = sizeof(params_t), .bindings = &bound,
                    .binding_count = 1));
    }
    expect_all(kedge_rows(to, 0, 1), 10 + 201 + 12);
    expect_all(kedge_rows(to, 1, 1), 201 + 12);
    expect_all(kedge_rows(to, 2, 1), 12);
  }
}

static int read_matrix(kedge_task *task) {
  const matrix_t *seen = task->args[0].data;
  *(int *)task->user = seen->data[(seen->rows - 1) * seen->stride + seen->columns - 1];
  return 0;
}

Test(fields, callback_gets_the_struct_too_after_the_views_writer) {
  int corner = 0;
  kedge_view x = INTS("x", KEDGE_DEVICE(0), 5, 3, 7);
  STEP("writer", .updates = area(x, 4, 1, 2, 1), .digit = 6);
  KEDGE_ADD_CALLBACK(graph, .call = read_matrix, .user = &corner, .args = KEDGE_ARGS(MATRIX(x, kedge_read)));
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) finish(SUBMIT(plan, .params = &(params_t){3}, .params_size = sizeof(params_t)));
  expect_eq(corner, 666);
}

Test(fields, field_that_fits_no_struct_is_refused) {
  FOR_RANGE (i, 6) {
    begin_case("list %d", i);
    kedge_arg view = kedge_read(INTS("x")), whole = KEDGE_VALUE((matrix_t){0});
    const kedge_args WRONG[] = {KEDGE_ARGS(KEDGE_FIELD(view, matrix_t, data)),
                                KEDGE_ARGS(view, KEDGE_FIELD(view, matrix_t, data)),
                                KEDGE_ARGS(whole, kedge_field(view, sizeof(matrix_t) - 4, 8)),
                                KEDGE_ARGS(whole, kedge_field(view, SIZE_MAX - 3, 8)),
                                KEDGE_ARGS(whole, KEDGE_FIELD(view, matrix_t, stride)),
                                KEDGE_ARGS(whole, KEDGE_FIELD(KEDGE_PARAM(params_t, extra), matrix_t, rows))};
    KEDGE_ADD_CALLBACK(graph, .name = "misfit", .call = read_matrix, .args = WRONG[i]);
    expect_refusal(KEDGE_ERROR_INVALID, "misfit", NULL);
  }
}

/* The kernel reaches the home by an address of its own, as through a table of pointers. */
static void add_hidden_store(kedge_view x, const int *address, kedge_place on) {
  KEDGE_ADD_KERNEL(
      graph, .name = "hidden", .kernel = KERNEL(store_int), .grid = {1}, .block = {COUNT},
      .args = KEDGE_ARGS(kedge_value(&address, sizeof address), kedge_implicit(kedge_write(x)), KEDGE_VALUE(5)),
      .place = on);
}

Test(fields, implicit_view_orders_its_node_and_draws_it_to_the_home) {
  use_devices(2);
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *before = new_gate(), *after = new_gate();
    kedge_view x = INTS("x", KEDGE_DEVICE(1)), y = INTS("y");
    STEP("before", on.first, .writes = x, .digit = 1, .gate = before);
    add_hidden_store(x, address_of(x), 0);
    STEP("after", on.second, .reads = x, .writes = y, .digit = 2, .gate = after);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      expect_ordered(plan, before, after);
      expect_all(y, 52);
    }
    expect_all(x, 5);
  }
}

Test(fields, implicit_read_finds_the_home_current) {
  use_devices(2);
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    kedge_view x = INTS("x", KEDGE_DEVICE(1)), y = INTS("y");
    const int *address = address_of(x);
    STEP("writer", on, .updates = x, .digit = 1);
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(scale), .grid = {1}, .block = {COUNT},
                     .args = KEDGE_ARGS(kedge_implicit(kedge_read(x)), kedge_value(&address, sizeof address),
                                        kedge_write(y), KEDGE_VALUE(2.0F), KEDGE_VALUE((int)COUNT)));
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(y, 222);
  }
}

Test(fields, implicit_view_away_from_its_home_is_refused) {
  use_devices(2);
  add_hidden_store(INTS("x", KEDGE_DEVICE(1)), NULL, KEDGE_DEVICE(0));
  expect_refusal(KEDGE_ERROR_INVALID, "hidden", "x");
  add_hidden_store(INTS("pageable"), NULL, 0);
  expect_refusal(KEDGE_ERROR_INVALID, "hidden", "pageable");
  add_hidden_store(SCRATCH("homeless"), NULL, 0);
  expect_refusal(KEDGE_ERROR_INVALID, "hidden", "homeless");

  STEP("callback", KEDGE_HOST, .also = KEDGE_ARGS(kedge_implicit(kedge_read(INTS("x", KEDGE_DEVICE(0))))));
  expect_refusal(KEDGE_ERROR_INVALID, "callback", "x");
  STEP("two homes", .also = KEDGE_ARGS(kedge_implicit(kedge_read(INTS("x", KEDGE_DEVICE(0)))),
                                       kedge_implicit(kedge_read(INTS("y", KEDGE_DEVICE(1))))));
  expect_refusal(KEDGE_ERROR_INVALID, "two homes", NULL);
  STEP("no view", .also = KEDGE_ARGS(kedge_implicit(KEDGE_VALUE(1))));
  expect_refusal(KEDGE_ERROR_INVALID, "no view", NULL);
}
