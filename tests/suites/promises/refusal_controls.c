/* Loops, branches and late sizes that are refused, each with a message that names the cause. */
#include "suite.h"

SUITE(refusal_controls);

static void expect_refused(kedge_status status, const char *words) {
  expect_refusal(status, NULL, NULL);
  expect_mention(words);
}

Test(refusal_controls, bodies_that_are_not_opened_and_closed_in_pairs) {
  KEDGE_BEGIN_LOOP(graph, .name = "open", .count = 1);
  expect_refused(KEDGE_ERROR_INVALID, "loop \"open\" is still open: close it with kedge_end");
  kedge_end(graph);
  expect_refused(KEDGE_ERROR_INVALID, "kedge_end has no open loop or branch");
  kedge_begin_else(graph);
  expect_refused(KEDGE_ERROR_INVALID, "kedge_begin_else has no open branch");
  KEDGE_BEGIN_LOOP(graph, .count = 1);
  kedge_begin_else(graph);
  expect_refused(KEDGE_ERROR_INVALID, "which only a branch can have");
  KEDGE_BEGIN_IF(graph, .condition = {.view = add_number("x", 0)});
  kedge_begin_else(graph);
  kedge_begin_else(graph);
  expect_refused(KEDGE_ERROR_INVALID, "has a second kedge_begin_else");
}

Test(refusal_controls, open_loop_can_still_be_closed_and_planned) {
  kedge_view x = add_number("x", 0);
  KEDGE_BEGIN_LOOP(graph, .count = 2);
  expect_status(kedge_graph_run(graph, runtime, &last_error), KEDGE_ERROR_INVALID);
  add_increment(KEDGE_HOST, x, 1);
  kedge_end(graph);
  must(kedge_graph_run(graph, runtime, &last_error));
  expect_all(x, 2);
}

Test(refusal_controls, null_graph_and_descriptors) {
  expect_eq(kedge_begin_loop(NULL, KEDGE_DESC(kedge_loop_desc, .count = 1)).graph, 0);
  kedge_begin_if(NULL, NULL);
  kedge_begin_else(NULL);
  expect_eq(kedge_end(NULL).graph, 0);
  expect_eq(kedge_run_iterations(NULL, (kedge_node){0}), 0);
  kedge_begin_loop(graph, NULL);
  expect_refusal(KEDGE_ERROR_INVALID, NULL, NULL);
  kedge_begin_if(graph, NULL);
  expect_refusal(KEDGE_ERROR_INVALID, NULL, NULL);
}

Test(refusal_controls, loops_without_one_bound) {
  KEDGE_BEGIN_LOOP(graph, .condition = {.view = add_number("x", 1)});
  expect_refused(KEDGE_ERROR_INVALID, "has no bound");
  KEDGE_BEGIN_LOOP(graph, .count = 1, .run_count = kedge_constant_size(graph, 1));
  expect_refused(KEDGE_ERROR_INVALID, "has both a `count` and a `run_count`");
  KEDGE_BEGIN_LOOP(graph, .count = 1, .must_converge = true);
  expect_refused(KEDGE_ERROR_INVALID, "has `must_converge`, but no `condition`");
}

Test(refusal_controls, nesting_past_the_limit) {
  FOR_RANGE (depth, 33) KEDGE_BEGIN_LOOP(graph, .count = 1);
  expect_refused(KEDGE_ERROR_LIMIT, "past the limit of 32 deep");
}

Test(refusal_controls, bad_conditions) {
  static float number;
  KEDGE_BEGIN_IF(graph, .name = "choose");
  expect_refused(KEDGE_ERROR_INVALID, "branch \"choose\" has no `condition`");
  KEDGE_BEGIN_IF(graph, .condition = {.is = KEDGE_LESS});
  expect_refused(KEDGE_ERROR_INVALID, "and has neither");
  KEDGE_BEGIN_IF(graph, .condition = {.view = add_number("x", 0), .size = kedge_constant_size(graph, 1)});
  expect_refused(KEDGE_ERROR_INVALID, "and has both");
  KEDGE_BEGIN_IF(graph, .condition = {.view = add_number("x", 0), .is = (kedge_comparison)9});
  expect_refused(KEDGE_ERROR_INVALID, "no kedge_comparison");
  KEDGE_BEGIN_IF(graph, .condition = {.view = INTS("many")});
  expect_refused(KEDGE_ERROR_INVALID, "give a view of one");
  KEDGE_BEGIN_IF(graph, .condition = {.view = KEDGE_ADD_BUFFER(graph, .home = &number, .element_size = 4, .count = 1)});
  expect_refused(KEDGE_ERROR_INVALID, "give it a `type`");
  kedge_view real = KEDGE_ADD_BUFFER(graph, .name = "residual", .home = &number, .type = KEDGE_F32, .count = 1);
  KEDGE_BEGIN_IF(graph, .condition = {.view = real, .than = KEDGE_VALUE(1e-6)});
  expect_refused(KEDGE_ERROR_INVALID, "is a float of 8 bytes, but buffer \"residual\" holds KEDGE_F32: cast it");
  KEDGE_BEGIN_IF(graph, .condition = {.view = add_number("x", 0), .than = KEDGE_VALUE(1.0F)});
  expect_refused(KEDGE_ERROR_INVALID, "holds KEDGE_I32: cast it");
  KEDGE_BEGIN_IF(graph, .condition = {.size = kedge_constant_size(graph, 1), .than = KEDGE_VALUE(1.0F)});
  expect_refused(KEDGE_ERROR_INVALID, "must be an integer");
}

Test(refusal_controls, edges_into_and_out_of_a_body) {
  FOR_RANGE (way, 4) {
    begin_case("way %d", way);
    kedge_node before = STEP("before", KEDGE_HOST, .writes = INTS("x"));
    KEDGE_BEGIN_IF(graph, .name = "choose", .condition = {.view = add_number("y", 0)});
    kedge_node first = STEP("first", KEDGE_HOST, .writes = INTS("z"), .after = {&before, way == 0});
    kedge_begin_else(graph);
    kedge_node second = STEP("second", KEDGE_HOST, .writes = INTS("w"), .after = {&first, way == 1});
    kedge_node branch = kedge_end(graph);
    STEP("after", KEDGE_HOST, .writes = INTS("v"), .after = {&second, way == 2});
    if (way == 3) kedge_add_edge(graph, first, branch);
    expect_refused(KEDGE_ERROR_INVALID, "would cross into or out of a body of branch \"choose\"");
  }
}

Test(refusal_controls, tickets_in_a_body) {
  static uint64_t counter;
  KEDGE_BEGIN_LOOP(graph, .count = 1);
  KEDGE_ADD_CALLBACK(graph, .tickets = &counter);
  expect_refused(KEDGE_ERROR_INVALID, "draws `tickets`");
}

Test(refusal_controls, iteration_outside_its_loop) {
  kedge_size i = KEDGE_BEGIN_LOOP(graph, .name = "earlier", .count = 2);
  kedge_end(graph);
  KEDGE_ADD_FILL(graph, .to = INTS("x"), .value = kedge_size_value(i));
  expect_refused(KEDGE_ERROR_INVALID, "uses the iteration of loop \"earlier\", but is not in that loop");
}

Test(refusal_controls, scratch_that_only_a_body_writes) {
  FOR_RANGE (way, 3) {
    begin_case("way %d", way);
    kedge_view x = SCRATCH("x"), flag = add_number("flag", 1);
    if (way == 0) KEDGE_BEGIN_IF(graph, .condition = {.view = flag});
    if (way == 1) KEDGE_BEGIN_LOOP(graph, .count = 1, .condition = {.view = flag});
    if (way == 2) KEDGE_BEGIN_LOOP(graph, .run_count = size_in(flag, 1));
    STEP("write", KEDGE_HOST, .writes = x);
    kedge_end(graph);
    STEP("read", KEDGE_HOST, .reads = x, .writes = INTS("y"));
    expect_refused(KEDGE_ERROR_INVALID, "which no earlier node is sure to write");
  }
  KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 1, .condition = {.view = SCRATCH("residual", .count = 1)});
  kedge_end(graph);
  expect_refusal(KEDGE_ERROR_INVALID, "solve", "residual");
}

Test(refusal_controls, sizes_from_what_is_no_integer_element) {
  static float number;
  size_in(KEDGE_ADD_BUFFER(graph, .home = &number, .type = KEDGE_F32, .count = 1), 1);
  expect_refused(KEDGE_ERROR_INVALID, "read an integer");
  size_in(INTS("many"), 1);
  expect_refused(KEDGE_ERROR_INVALID, "give a view of one");
  KEDGE_ADD_SIZE(graph, .from = kedge_write(add_number("x", 0)), .most = 1);
  expect_refused(KEDGE_ERROR_INVALID, "or a kedge_read of one element");
  KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_I32, .count = 4, .run_count = size_in(add_number("x", 0), 4));
  expect_refused(KEDGE_ERROR_INVALID, "window");
}
