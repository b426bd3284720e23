/* Refusal: what can be known wrong is refused before anything runs, by name. Here: graphs, and what is allowed. */
#include "suite.h"

SUITE(refusal);

Test(refusal, nothing_runs_and_the_error_carries_the_node) {
  gate_t *sound = new_gate();
  kedge_view x = INTS("x", .value = 3);
  STEP("sound", KEDGE_HOST, .updates = x, .gate = sound);
  kedge_node wrong = STEP("wrong", .reads = SCRATCH("unwritten"));
  expect_status(kedge_graph_run(graph, runtime, NULL), KEDGE_ERROR_INVALID);
  expect_status(kedge_graph_run(graph, runtime, &last_error), KEDGE_ERROR_INVALID);
  expect(last_error.node.graph == wrong.graph && last_error.node.index == wrong.index);
  expect_eq(sound->arrivals + sound->skips, 0);
  expect_all(x, 3);
}

Test(refusal, graph_keeps_its_first_error_and_ignores_later_calls) {
  kedge_view x = INTS("x");
  expect_status(kedge_graph_status(graph, &last_error), KEDGE_OK);
  STEP("first", .reads = kedge_slice(x, 1, COUNT));
  kedge_view later = KEDGE_ADD_BUFFER(graph, .name = "later", .count = 1);
  kedge_add_edge(graph, STEP("second", .reads = later), STEP("third", KEDGE_HOST, .writes = kedge_rows(later, 0, 1)));
  expect_status(kedge_graph_status(graph, &last_error), KEDGE_ERROR_INVALID);
  expect_named("first");
  expect_refusal(KEDGE_ERROR_INVALID, "first", "x");
}

Test(refusal, unnamed_things_are_named_by_kernel_or_index) {
  kedge_view x = SCRATCH(NULL);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(take_ticks), .grid = {1}, .block = {1}, .args = KEDGE_ARGS(kedge_update(x)));
  expect_refusal(KEDGE_ERROR_INVALID, "take_ticks", NULL);
  expect_mention("#");

  STEP(NULL, KEDGE_HOST, .reads = SCRATCH("named"));
  expect_refusal(KEDGE_ERROR_INVALID, NULL, "named");
  expect_mention("#");
}

Test(refusal, view_outside_its_buffer) {
  static const struct {
    size_t first, count, first_row, rows;
  } OUTSIDE[] = {{0, 9, 0, 4},        {8, 1, 0, 4},        {0, 8, 3, 2},        {0, 8, 4, 1},       {9, 0, 0, 4},
                 {SIZE_MAX, 2, 0, 1}, {2, SIZE_MAX, 0, 1}, {0, 1, SIZE_MAX, 2}, {0, 1, 2, SIZE_MAX}};
  FOR_EACH (view, OUTSIDE) {
    begin_case("view %td", view - OUTSIDE);
    kedge_view x = INTS("x", .count = 8, .rows = 4, .stride = 16);
    STEP("peek", KEDGE_HOST, .reads = area(x, view->first, view->count, view->first_row, view->rows));
    expect_refusal(KEDGE_ERROR_INVALID, "peek", "x");
  }
  static const size_t PAST_THE_SLICE[] = {4, SIZE_MAX};
  FOR_EACH (first, PAST_THE_SLICE) {
    begin_case("element %zu of a slice of 4", *first);
    KEDGE_ADD_FILL(graph, .name = "clear", .to = kedge_slice(kedge_slice(INTS("x"), 2, 4), *first, 1));
    expect_refusal(KEDGE_ERROR_INVALID, "clear", "x");
  }
}

Test(refusal, view_or_node_from_another_graph) {
  kedge_view foreign_view = INTS("x");
  kedge_node foreign_node = STEP("foreign");
  new_graph();
  INTS("same index");
  STEP("borrower", .reads = foreign_view);
  expect_refusal(KEDGE_ERROR_INVALID, "borrower", NULL);

  STEP("same index");
  STEP("follower", .after = KEDGE_NODES(foreign_node));
  expect_refusal(KEDGE_ERROR_INVALID, "follower", NULL);

  STEP("same index");
  kedge_add_edge(graph, foreign_node, STEP("follower"));
  expect_refusal(KEDGE_ERROR_INVALID, NULL, NULL);

  kedge_view invented = INTS("x");
  invented.buffer += 1000;
  STEP("inventor", .reads = invented);
  expect_refusal(KEDGE_ERROR_INVALID, "inventor", NULL);

  KEDGE_ADD_COPY(graph, .name = "from nowhere", .to = INTS("x"));
  expect_refusal(KEDGE_ERROR_INVALID, "from nowhere", NULL);
}

Test(refusal, buffer_that_makes_no_sense) {
  static int home[8];
  const kedge_buffer_desc WRONG[] = {
      {.name = "no element type", .home = home, .count = 8},
      {.name = "type and size", .home = home, .type = KEDGE_I32, .element_size = 4, .count = 8},
      {.name = "unknown type", .home = home, .type = (kedge_type)99, .count = 8},
      {.name = "NULL home", .type = KEDGE_I32, .count = 8},
      {.name = "home and scratch", .home = home, .scratch = true, .type = KEDGE_I32, .count = 8},
      {.name = "home and external", .home = home, .external = true, .type = KEDGE_I32, .count = 8},
      {.name = "scratch and external", .scratch = true, .external = true, .type = KEDGE_I32, .count = 8},
      {.name = "row overflows", .scratch = true, .type = KEDGE_F64, .count = SIZE_MAX / 4},
      {.name = "rows overflow", .scratch = true, .type = KEDGE_U8, .count = 1UL << 32, .rows = 1UL << 32},
      {.name = "pitch overflows", .home = home, .type = KEDGE_U8, .count = 1, .rows = 5, .pitch = SIZE_MAX / 2},
      {.name = "pitch within a row", .home = home, .type = KEDGE_I32, .count = 4, .rows = 2, .pitch = 12},
      {.name = "scratch with a pitch", .scratch = true, .type = KEDGE_I32, .count = 4, .rows = 2, .pitch = 32},
      {.name = "misaligned home", .home = (char *)home + 1, .type = KEDGE_I32, .count = 4},
      {.name = "bare device number", .scratch = true, .type = KEDGE_I32, .count = 8, .place = 1},
      {.name = "no such device", .scratch = true, .type = KEDGE_I32, .count = 8, .place = KEDGE_DEVICE(63)},
  };
  FOR_EACH (desc, WRONG) {
    begin_case("%s", desc->name);
    KEDGE_ADD_FILL(graph, .to = kedge_add_buffer(graph, desc));
    expect_refusal(KEDGE_ERROR_INVALID, NULL, desc->name);
  }
}

Test(refusal, read_of_scratch_that_nothing_wrote) {
  FOR_RANGE (i, 2) {
    kedge_place on = begin_side(i);
    STEP("update", on, .updates = SCRATCH("partial"));
    expect_refusal(KEDGE_ERROR_INVALID, "update", "partial");

    STEP("reduce", on, .sums = SCRATCH("partial"));
    expect_refusal(KEDGE_ERROR_INVALID, "reduce", "partial");

    kedge_view partial = SCRATCH("partial", .count = 600);
    STEP("most", on, .writes = kedge_slice(partial, 0, 512));
    STEP("sum", on, .reads = partial);
    STEP("too late", on, .writes = partial);
    expect_refusal(KEDGE_ERROR_INVALID, "sum", "partial");
    expect_mention("[512, 600)");
  }

  kedge_view frame = SCRATCH("frame", .count = 3, .rows = 3);
  FOR_RANGE (i, 9)
    if (i != 4) KEDGE_ADD_FILL(graph, .to = area(frame, i % 3, 1, i / 3, 1));
  KEDGE_ADD_COPY(graph, .name = "save", .from = frame, .to = INTS("x", .count = 3, .rows = 3));
  expect_refusal(KEDGE_ERROR_INVALID, "save", "frame");
}

Test(refusal, copy_between_unequal_shapes_or_onto_itself) {
  static const ints_t UNEQUAL[] = {{"to", .count = 7, .rows = 4}, {"to", .count = 8, .rows = 5}, {"to", .count = 32}};
  FOR_EACH (shape, UNEQUAL) {
    KEDGE_ADD_COPY(graph, .name = "copy", .from = INTS("from", .count = 8, .rows = 4), .to = add_ints(*shape));
    expect_refusal(KEDGE_ERROR_INVALID, "copy", "from");
    expect_named("to");
  }

  kedge_view wide = KEDGE_ADD_BUFFER(graph, .name = "wide", .scratch = true, .type = KEDGE_F64, .count = COUNT);
  KEDGE_ADD_COPY(graph, .name = "copy", .from = INTS("from"), .to = wide);
  expect_refusal(KEDGE_ERROR_INVALID, "copy", "wide");

  FOR_RANGE (shift, 2) {
    kedge_view x = INTS("x", .count = 4, .rows = 4);
    KEDGE_ADD_COPY(graph, .name = "copy", .from = area(x, 0, 2, 0, 2), .to = area(x, shift, 2, shift, 2));
    expect_refusal(KEDGE_ERROR_INVALID, "copy", "x");
  }
}

Test(refusal, fill_whose_value_is_not_one_element) {
  const kedge_arg NO_INTS[] = {KEDGE_VALUE(1L), KEDGE_VALUE(1.0F)};
  FOR_EACH (value, NO_INTS) {
    KEDGE_ADD_FILL(graph, .name = "fill", .to = INTS("x"), .value = *value);
    expect_refusal(KEDGE_ERROR_INVALID, "fill", "x");
  }

  kedge_view x = INTS("x");
  KEDGE_ADD_FILL(graph, .name = "fill", .to = kedge_slice(x, 1, 9), .value = kedge_read(kedge_slice(x, 0, 1)));
  expect_refusal(KEDGE_ERROR_INVALID, "fill", NULL);
}

Test(refusal, reduction_that_overlaps_another_argument_or_has_no_arithmetic) {
  FOR_RANGE (i, 2) {
    kedge_place on = begin_side(i);
    kedge_view x = INTS("x");
    STEP("sum", on, .reads = kedge_slice(x, 0, 10), .sums = kedge_slice(x, 9, 10));
    expect_refusal(KEDGE_ERROR_INVALID, "sum", "x");
  }

  kedge_view x = INTS("x");
  STEP("twice", KEDGE_HOST, .sums = x, .also = KEDGE_ARGS(kedge_reduce(x, KEDGE_REDUCE_SUM)));
  expect_refusal(KEDGE_ERROR_INVALID, "twice", "x");

  STEP("unknown", KEDGE_HOST, .also = KEDGE_ARGS(kedge_reduce(INTS("x"), (kedge_reduction)9)));
  expect_refusal(KEDGE_ERROR_INVALID, "unknown", NULL);

  STEP("sum", .sums = KEDGE_ADD_BUFFER(graph, .name = "opaque", .home = ramp(0, 4), .element_size = 4, .count = 4));
  expect_refusal(KEDGE_ERROR_INVALID, "sum", "opaque");
}

Test(refusal, token_holds_no_data) {
  KEDGE_ADD_COPY(graph, .name = "copy", .from = kedge_add_token(graph, "token"), .to = INTS("x", .count = 1));
  expect_refusal(KEDGE_ERROR_INVALID, "copy", "token");

  STEP("sum", KEDGE_HOST, .also = KEDGE_ARGS(kedge_reduce(kedge_add_token(graph, "token"), KEDGE_REDUCE_SUM)));
  expect_refusal(KEDGE_ERROR_INVALID, "sum", "token");
}

Test(refusal, missing_descriptors_and_lists) {
  kedge_add_buffer(graph, NULL);
  expect_refusal(KEDGE_ERROR_INVALID, NULL, NULL);
  kedge_add_kernel(graph, NULL);
  expect_refusal(KEDGE_ERROR_INVALID, NULL, NULL);
  kedge_add_store(graph, NULL);
  expect_refusal(KEDGE_ERROR_INVALID, NULL, NULL);
  KEDGE_ADD_CALLBACK(graph, .name = "no items", .args = {NULL, 2});
  expect_refusal(KEDGE_ERROR_INVALID, "no items", NULL);
  KEDGE_ADD_CALLBACK(graph, .name = "no nodes", .after = {NULL, 2});
  expect_refusal(KEDGE_ERROR_INVALID, "no nodes", NULL);
  STEP("blank argument", KEDGE_HOST, .also = KEDGE_ARGS({{0}}));
  expect_refusal(KEDGE_ERROR_INVALID, "blank argument", NULL);
  STEP("no bytes", KEDGE_HOST, .also = KEDGE_ARGS(kedge_value(NULL, 64)));
  expect_refusal(KEDGE_ERROR_INVALID, "no bytes", NULL);

  kedge_plan *plan = NULL;
  expect_status(kedge_plan_create(NULL, graph, NULL, &plan, &last_error), KEDGE_ERROR_INVALID);
  expect_status(kedge_plan_create(runtime, graph, NULL, NULL, &last_error), KEDGE_ERROR_INVALID);
  expect(kedge_plan_create(runtime, NULL, NULL, &plan, &last_error) != KEDGE_OK);
  expect_status(kedge_plan_submit(NULL, NULL, NULL, &last_error), KEDGE_ERROR_INVALID);
  expect_status(kedge_run_wait(NULL, 0, &last_error), KEDGE_ERROR_INVALID);
  expect_status(kedge_runtime_open(NULL, NULL, &last_error), KEDGE_ERROR_INVALID);
}

Test(refusal, descriptor_from_a_later_release_only_if_it_sets_a_new_field) {
  struct {
    kedge_fill_desc known;
    uint64_t added;
  } later = {{sizeof later, .to = INTS("x"), .value = KEDGE_VALUE(3)}, 0};
  kedge_add_fill(graph, &later.known);
  run_once(PLAN());
  expect_all(later.known.to, 3);

  later.added = 1;
  kedge_add_fill(graph, &later.known);
  expect_refusal(KEDGE_ERROR_UNSUPPORTED, NULL, NULL);
  kedge_add_callback(graph, &(kedge_callback_desc){.struct_size = UINT32_MAX});
  expect_refusal(KEDGE_ERROR_INVALID, NULL, NULL);
  expect_mention("struct_size");
}

/* Allowed -------------------------------------------------------------------------------------------------------- */

Test(refusal, empty_graph_and_unused_buffers_are_allowed) {
  expect_status(kedge_graph_run(graph, runtime, &last_error), KEDGE_OK);
  kedge_view x = INTS("x", .value = 3);
  SCRATCH("unused");
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) run_once(plan);
  expect_eq(describe(plan).nodes + describe(plan).transfers + describe(plan).launches, 0);
  expect_all(x, 3);
}

Test(refusal, empty_views_and_launches_are_allowed) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    kedge_view x = INTS("x", .rows = 2, .value = 3), unwritten = SCRATCH("unwritten");
    kedge_view no_elements = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_I32, .count = 0);
    STEP("no columns", on, .reads = kedge_slice(unwritten, 5, 0), .writes = kedge_slice(x, COUNT, 0));
    STEP("no rows", on, .updates = kedge_rows(x, 2, 0));
    STEP("no elements", on, .updates = no_elements);
    KEDGE_ADD_COPY(graph, .from = kedge_slice(x, 1, 0), .to = kedge_slice(x, 1, 0));
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(store_int), .grid = {1}, .block = {0},
                     .args = KEDGE_ARGS(kedge_write(no_elements), KEDGE_VALUE(1)));
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(store_int), .grid = {0}, .block = {1},
                     .args = KEDGE_ARGS(kedge_update(kedge_rows(x, 0, 1)), KEDGE_VALUE(1)));
    KEDGE_ADD_CALLBACK(graph, .name = "join", .args = KEDGE_ARGS(kedge_write(x)));
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(x, 3);
  }
}

Test(refusal, one_view_three_times_and_a_repeated_edge_are_allowed) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    gate_t *once = new_gate();
    kedge_view x = INTS("x", home_place(on == KEDGE_HOST ? 0 : 1)), token = kedge_add_token(graph, "token");
    kedge_node first = STEP("first", .updates = x, .digit = 1);
    kedge_args tokens = KEDGE_ARGS(kedge_read(token), kedge_update(token), kedge_write(token));
    kedge_node second =
        STEP("second", on, .reads = x, .updates = x, .digit = 2, .gate = once,
             .also = on == KEDGE_HOST ? KEDGE_ARGS(kedge_write(x)) : tokens, .after = KEDGE_NODES(first, first));
    kedge_add_edge(graph, first, second);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_eq(once->arrivals, RUNS);
    expect_all(x, 121212);
  }
}

Test(refusal, null_is_allowed_to_any_destroy_close_free_or_release) {
  kedge_graph_destroy(NULL);
  kedge_store_destroy(NULL);
  kedge_plan_destroy(NULL);
  kedge_run_release(NULL);
  kedge_free(runtime, NULL);
  kedge_free(NULL, NULL);
  expect_status(kedge_runtime_close(NULL), KEDGE_OK);
}
