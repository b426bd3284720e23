/* Data: a node finds current data wherever it runs, each home ends with its buffer's final contents, and bytes that no
 * node writes are never written. */
#include "suite.h"

#include <sys/mman.h>
#include <unistd.h>

SUITE(data);

Test(data, follows_the_nodes_and_comes_home) {
  FOR_RANGE (home, HOMES)
    FOR_RANGE (i, SIDE_PAIRS) {
      place_pair_t on = begin_sides(i);
      kedge_view x = INTS("x", home_place(home), .count = 7, .rows = 5, .stride = 9);
      STEP("first", on.first, .updates = x, .digit = 1);
      STEP("second", on.second, .updates = x, .digit = 2);
      kedge_plan *plan = PLAN();
      FOR_RANGE (run, RUNS) run_once(plan);
      expect_all(x, 121212);
    }
}

Test(data, each_run_reads_what_the_home_holds_then) {
  FOR_RANGE (i, HOME_PAIRS) {
    place_pair_t at = begin_homes(i);
    kedge_view x = INTS("x", at.first), y = INTS("y", at.second);
    STEP("reader", KEDGE_DEVICE(0), .reads = x, .writes = y);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      int *values = ramp(1000 * run, COUNT);
      set_ints(x, values);
      run_once(plan);
      expect_ints(x, values);
      FOR_RANGE (k, COUNT) values[k] *= 10;
      expect_ints(y, values);
    }
  }
}

Test(data, reader_gathers_from_every_writer_and_the_home) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    kedge_view x = INTS("x", .count = 4, .rows = 3, .stride = 6), y = INTS("y", .count = 4, .rows = 3);
    STEP("top", side(0), .writes = area(x, 0, 3, 0, 1), .digit = 1);
    STEP("middle", side(1), .updates = area(x, 1, 2, 0, 3), .digit = 2);
    STEP("right", side(2), .writes = area(x, 2, 2, 1, 1), .digit = 3);
    STEP("reader", on, .reads = x, .writes = y);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(x, 9);
      run_once(plan);
      expect_ints(x, (int[]){1, 12, 12, 9, 9, 92, 3, 3, 9, 92, 92, 9});
      expect_ints(y, (int[]){10, 120, 120, 90, 90, 920, 30, 30, 90, 920, 920, 90});
    }
  }
}

Test(data, scratch_carries_data_between_nodes_wherever_it_lands) {
  const kedge_place PLACES[] = {0, KEDGE_HOST, KEDGE_PINNED, KEDGE_DEVICE(0), home_place(HOMES - 1)};
  FOR_EACH (at, PLACES) {
    begin_case("scratch at %d", *at);
    kedge_view x = INTS("x", .rows = 3), landing = SCRATCH("landing", *at, .rows = 3);
    KEDGE_ADD_COPY(graph, .from = x, .to = landing);
    FOR_RANGE (i, SIDES) STEP("step", side(i), .updates = landing, .digit = i + 1);
    KEDGE_ADD_COPY(graph, .from = landing, .to = x);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(x, 123123123);
  }
}

/* Writing an old value back would go unseen, so the test changes the other bytes while the run is held. */
Test(data, bytes_beside_a_written_view_are_never_written) {
  FOR_RANGE (home, 2)
    FOR_RANGE (i, SIDES) {
      kedge_place on = begin_side(i);
      gate_t *held = new_gate();
      kedge_view x = INTS("x", home_place(home), .count = 6, .rows = 4, .stride = 8), inner = area(x, 1, 3, 1, 2);
      STEP("reader", on, .reads = x);
      STEP("writer", on, .updates = inner, .digit = 7, .gate = held);
      kedge_plan *plan = PLAN();
      int *beside = address_of(area(x, 4, 1, 1, 1)), *below = address_of(area(x, 1, 1, 3, 1)), *gap = beside + 2;
      FOR_RANGE (k, RUNS) {
        gate_close(held);
        kedge_run *run = submit(plan);
        await_arrival(held);
        *beside = *below = *gap = 40 + k;
        gate_open(held);
        finish(run);
        expect(*beside == 40 + k && *below == 40 + k && *gap == 40 + k);
        *gap = GAP;
      }
      expect_all(inner, 777);
      expect_all(kedge_slice(x, 0, 1), 0);
    }
}

Test(data, what_is_only_read_may_be_read_only_and_gaps_unreadable) {
  size_t page = sysconf(_SC_PAGESIZE), count = page / sizeof(int);
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    char *pages = map_pages(3 * page);
    *(int *)pages = 4;
    expect(!mprotect(pages, page, PROT_READ) && !mprotect(pages + page, page, PROT_NONE));
    kedge_view x =
        KEDGE_ADD_BUFFER(graph, .home = pages, .type = KEDGE_I32, .count = count, .rows = 2, .pitch = 2 * page);
    STEP("reader", on, .reads = x);
    STEP("writer", on, .reads = kedge_rows(x, 0, 1), .writes = kedge_rows(x, 1, 1), .digit = 2);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_eq(*(int *)(pages + 2 * page), 42);
  }
}

Test(data, only_what_is_read_goes_in_and_only_what_is_written_comes_out) {
  kedge_view x = INTS("x", .rows = 10, .value = 1), y = INTS("y", .rows = 10), between = SCRATCH("between", .rows = 2);
  STEP("first", KEDGE_DEVICE(0), .reads = kedge_rows(x, 3, 2), .writes = between, .digit = 2);
  STEP("again", KEDGE_DEVICE(0), .reads = kedge_rows(x, 3, 2));
  STEP("overwritten", KEDGE_DEVICE(0), .writes = kedge_rows(y, 5, 1));
  STEP("second", KEDGE_DEVICE(0), .reads = kedge_rows(between, 1, 1), .writes = kedge_rows(y, 5, 1), .digit = 3);
  kedge_plan *plan = PLAN();
  run_once(plan);
  expect_all(kedge_rows(y, 5, 1), 123);
  expect_eq(describe(plan).nodes, 4);
  expect_eq(describe(plan).bytes_to_device, 2 * COUNT * sizeof(int));
  expect_eq(describe(plan).bytes_to_host, COUNT * sizeof(int));
  expect_eq(describe(plan).bytes_between_devices, 0);
}

Test(data, large_pageable_homes_arrive_whole) {
  static const ints_t SHAPES[] = {{"one long row", .count = 5000011},
                                  {"rows with gaps", .count = 1021, .rows = 2003, .stride = 1030}};
  FOR_EACH (shape, SHAPES) {
    begin_case("%s", shape->name);
    kedge_view x = add_ints(*shape), y = add_ints(*shape);
    kedge_view on_device = SCRATCH("on device", KEDGE_DEVICE(0), shape->count, shape->rows);
    KEDGE_ADD_COPY(graph, .from = x, .to = on_device);
    KEDGE_ADD_COPY(graph, .from = on_device, .to = y);
    kedge_plan *plan = PLAN();
    const int *values = ramp(1, x.count * x.rows + RUNS);
    FOR_RANGE (run, RUNS) {
      set_ints(x, values + run);
      run_once(plan);
      expect_ints(y, values + run);
    }
  }
}

Test(data, copy_moves_a_rectangle_between_any_two_homes) {
  FOR_RANGE (i, HOME_PAIRS) {
    place_pair_t at = begin_homes(i);
    kedge_view x = INTS("x", at.first, .count = 5, .rows = 3, .stride = 7);
    kedge_view y = INTS("y", at.second, .count = 3, .rows = 3, .stride = 4);
    KEDGE_ADD_COPY(graph, .from = area(x, 2, 2, 1, 2), .to = area(y, 1, 2, 0, 2));
    KEDGE_ADD_COPY(graph, .from = area(y, 1, 1, 0, 1), .to = area(y, 0, 1, 2, 1));
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_ints(x, ramp(run, 15));
      run_once(plan);
      expect_ints(y, (int[]){0, run + 7, run + 8, 0, run + 12, run + 13, run + 7, 0, 0});
    }
  }
}

/* Fills elements 1 to 3 of two rows of 5, in a home at an odd address with an odd pitch. */
static void check_fill(kedge_place at, size_t size, const char *value) {
  size_t pitch = 5 * size + 3, bytes = 1 + 2 * pitch;
  char *home = allocate(at, bytes), *before = allocate(KEDGE_HOST, bytes), *after = allocate(KEDGE_HOST, bytes);
  char *expected = allocate(KEDGE_HOST, bytes), *zero = allocate(KEDGE_HOST, size);
  memset(before, '.', bytes);
  memset(expected, '.', bytes);
  FOR_RANGE (i, 6) memcpy(expected + 1 + i / 3 * pitch + (1 + i % 3) * size, value ? value : zero, size);

  new_graph();
  kedge_view x = KEDGE_ADD_BUFFER(graph, .home = home + 1, .element_size = size, .count = 5, .rows = 2, .pitch = pitch);
  KEDGE_ADD_FILL(graph, .to = kedge_slice(x, 1, 3), .value = value ? kedge_value(value, size) : (kedge_arg){{0}});
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    copy_bytes(home, before, bytes);
    run_once(plan);
    copy_bytes(after, home, bytes);
    expect_that(!memcmp(after, expected, bytes), "a fill of %zu-byte elements left the wrong bytes", size);
  }
}

Test(data, fill_repeats_an_element_of_any_size) {
  static const size_t SIZES[] = {1, 2, 3, 4, 8, 12, 1024};
  char value[1024];
  FOR_RANGE (i, sizeof value) value[i] = (char)(1 + i % 101);
  FOR_RANGE (i, HOMES) {
    kedge_place at = begin_home(i);
    FOR_EACH (size, SIZES) check_fill(at, *size, value);
    check_fill(at, 8, NULL);
  }
}

Test(data, overlapping_views_of_one_node_alias_as_in_the_home) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    kedge_view x = INTS("x", .count = 4, .rows = 2, .stride = 5);
    /* With a gate a step has one thread, so each element is made from the one just written. */
    STEP("shift", on, .reads = kedge_slice(x, 0, 3), .writes = kedge_slice(x, 1, 3), .digit = 1, .gate = new_gate());
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(x, 7);
      run_once(plan);
      expect_ints(x, (int[]){7, 71, 711, 7111, 7, 71, 711, 7111});
    }
  }
}

typedef struct {
  kedge_task task;
  kedge_span args[4];
  int corner, param;
  double value;
} observation_t;

static int observe(kedge_task *task) {
  observation_t *seen = task->user;
  seen->task = *task;
  memcpy(seen->args, task->args, sizeof seen->args);
  seen->corner = *(const int *)((const char *)task->args[0].data + task->args[0].pitch + 2 * sizeof(int));
  seen->value = *(const double *)task->args[2].data;
  seen->param = *(const int *)task->args[3].data;
  return 0;
}

Test(data, callback_gets_a_span_for_each_argument) {
  FOR_RANGE (i, HOMES) {
    kedge_view x = INTS("x", begin_home(i), .count = 6, .rows = 4, .stride = 8);
    kedge_view token = kedge_add_token(graph, "token");
    observation_t seen = {0};
    set_ints(x, ramp(0, 24));
    KEDGE_ADD_CALLBACK(graph, .call = observe, .user = &seen,
                       .args = KEDGE_ARGS(kedge_read(area(x, 1, 3, 2, 2)), kedge_update(token), KEDGE_VALUE(2.5),
                                          KEDGE_PARAM(step_params_t, digit)));
    finish(submit_digit(PLAN(), 6));
    expect_eq(seen.task.arg_count, 4);
    expect_eq(seen.args[0].count, 3);
    expect_eq(seen.args[0].rows, 2);
    expect_eq(seen.corner, 21);
    expect(seen.value == 2.5);
    expect_eq(seen.param, 6);
    expect(!seen.task.stream && !seen.task.state);
  }
}

Test(data, calls_copy_what_their_descriptors_point_to) {
  enum { INTS_IN_ELEMENT = 16 };
  char name[] = "as given";
  int home[INTS_IN_ELEMENT] = {0}, *value = ramp(1, INTS_IN_ELEMENT);
  kedge_view x = KEDGE_ADD_BUFFER(graph, .home = home, .element_size = sizeof home, .count = 1);
  KEDGE_ADD_FILL(graph, .to = x, .value = kedge_value(value, sizeof home));
  STEP(name, KEDGE_HOST, .gate = gate_returning(1));
  memset(value, 0, sizeof home);
  memset(name, '?', strlen(name));

  kedge_plan *plan = PLAN();
  forget(graph);
  kedge_graph_destroy(graph);
  expect_end(submit(plan), KEDGE_ERROR_CALLBACK);
  expect_named("as given");
  expect(!memcmp(home, ramp(1, INTS_IN_ELEMENT), sizeof home));
}
