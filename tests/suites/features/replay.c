/* Replay: a plan's first run goes on streams and later ones as CUDA Graphs, each with its own params and bindings. */
#include "suite.h"

SUITE(replay);

static const int BACK_AND_FORTH[] = {0, 1, 0, 0, 2, 1, 1, 0};

/* All of the plan's segments went on streams in so many runs, and were replayed in so many. */
static void expect_launches(const kedge_plan *plan, size_t streamed, size_t replayed) {
  kedge_plan_info info = describe(plan);
  expect(info.segments > 0);
  expect_eq(info.segments_streamed, streamed * info.segments);
  expect_eq(info.segments_replayed, replayed * info.segments);
}

static void expect_later_runs_replayed(const kedge_plan *plan, size_t runs) {
  expect_launches(plan, first_runs_streamed(), runs - first_runs_streamed());
}

static kedge_view add_mixed_chain(gate_t *callback) {
  kedge_view x = INTS("x");
  STEP("first", side(1), .updates = x, .digit = 1);
  STEP("second", KEDGE_HOST, .updates = x, .digit = 2, .gate = callback);
  STEP("third", side(2), .updates = x, .digit = 3);
  return x;
}

Test(replay, first_run_is_streamed_and_later_ones_are_replayed) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  kedge_view x = add_mixed_chain(NULL);
  kedge_plan *plan = PLAN();
  expect_launches(plan, 0, 0);
  FOR_RANGE (run, RUNS) {
    run_once(plan);
    expect_later_runs_replayed(plan, run + 1);
  }
  expect_all(x, 123123123);
}

Test(replay, no_replay_keeps_every_run_on_streams) {
  kedge_view x = add_mixed_chain(NULL);
  kedge_plan *plan = PLAN(.no_replay = true);
  FOR_RANGE (run, RUNS) run_once(plan);
  expect_launches(plan, RUNS, 0);
  expect_all(x, 123123123);
}

Test(replay, goes_on_after_a_run_that_skipped) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  gate_t *decider = new_gate();
  kedge_view x = add_mixed_chain(decider);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    decider->result = run == RUNS - 1 ? KEDGE_SKIP : 0;
    run_once(plan);
  }
  kedge_plan_info before = describe(plan);
  decider->result = 0;
  set_all(x, 0);
  run_once(plan);
  expect_eq(describe(plan).segments_replayed - before.segments_replayed, before.segments);
  expect_all(x, 123);
}

Test(replay, each_run_uses_its_own_params) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  kedge_view x = INTS("x", KEDGE_PINNED), y = INTS("y", KEDGE_PINNED);
  FOR_RANGE (i, SIDES) STEP("step", side(i), .updates = x, .digit_of_run = true);
  STEP("fixed", .reads = x, .writes = y, .digit = 9);
  kedge_plan *plan = PLAN();
  FOR_EACH (digit, BACK_AND_FORTH) {
    set_all(x, 5);
    finish(submit_digit(plan, *digit));
    expect_all(y, 50009 + 1110 * *digit);
  }
  expect_later_runs_replayed(plan, LENGTH(BACK_AND_FORTH));
}

Test(replay, params_of_runs_in_flight_are_copied_and_kept_apart) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  FOR_RANGE (slots, 3) {
    begin_case("%d in flight", slots + 1);
    gate_t *held = gate_closed();
    kedge_view x = INTS("x", KEDGE_DEVICE(0));
    STEP("step", .updates = x, .digit_of_run = true, .gate = held);
    kedge_plan *plan = PLAN(.max_in_flight = slots + 1);
    kedge_run *last = NULL;
    step_params_t reused;
    FOR_EACH (digit, BACK_AND_FORTH) {
      reused.digit = *digit + 1;
      last = SUBMIT(plan, .params = &reused, .params_size = sizeof reused);
    }
    reused.digit = 9;
    gate_open(held);
    finish(last);
    expect_all(x, 12113221);
    expect(describe(plan).segments_replayed > 0);
  }
}

Test(replay, fill_takes_its_value_from_params) {
  typedef struct {
    int pair[2], single;
  } fills_t;
  FOR_RANGE (i, HOMES) {
    kedge_place at = begin_home(i);
    kedge_view flat = INTS("flat", at), pitched = INTS("pitched", at, .rows = 3, .stride = COUNT + 1);
    kedge_view pairs = SPARE(.at = at, .count = 4);
    KEDGE_ADD_FILL(graph, .to = flat, .value = KEDGE_PARAM(fills_t, single));
    KEDGE_ADD_FILL(graph, .to = pitched, .value = KEDGE_PARAM(fills_t, single));
    KEDGE_ADD_FILL(graph, .to = KEDGE_ADD_BUFFER(graph, .home = address_of(pairs), .element_size = 8, .count = 2),
                   .value = kedge_param(offsetof(fills_t, pair), 8));
    kedge_plan *plan = PLAN();
    FOR_EACH (choice, BACK_AND_FORTH) {
      /* Zero repeats every byte, and the others do not. */
      fills_t params = {{*choice, 70000 * *choice}, 300 * *choice};
      finish(SUBMIT(plan, .params = &params, .params_size = sizeof params));
      expect_all(flat, params.single);
      expect_all(pitched, params.single);
      expect_ints(pairs, (int[]){params.pair[0], params.pair[1], params.pair[0], params.pair[1]});
    }
  }
}

/* Binds three sources and three targets in turn. A kernel, or a copy and a fill, go from one to the other. */
static kedge_plan *check_bindings(ints_t shape, place_pair_t at, bool by_kernel) {
  kedge_view sources[3], targets[3];
  FOR_RANGE (i, 3) {
    sources[i] = SPARE(.at = at.first, shape.count, shape.rows, shape.stride, .value = 10 + i);
    targets[i] = SPARE(.at = at.second, shape.count, shape.rows, shape.stride);
  }
  new_graph();
  kedge_view from = EXTERNAL("from", at.first, shape.count, shape.rows, shape.stride);
  kedge_view to = EXTERNAL("to", at.second, shape.count, shape.rows, shape.stride);
  if (by_kernel) {
    STEP("step", .reads = from, .writes = to);
  } else {
    KEDGE_ADD_COPY(graph, .from = kedge_slice(from, 1, 4), .to = kedge_slice(to, 0, 4));
    KEDGE_ADD_FILL(graph, .to = kedge_slice(to, 4, 1), .value = KEDGE_VALUE(7));
  }
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, LENGTH(BACK_AND_FORTH)) {
    int source = BACK_AND_FORTH[run], target = BACK_AND_FORTH[LENGTH(BACK_AND_FORTH) - 1 - run];
    finish(submit_bound(plan, 0, binding(from, sources[source]), binding(to, targets[target])));
    expect_all(kedge_slice(targets[target], 0, 4), (10 + source) * (by_kernel ? 10 : 1));
    expect_all(kedge_slice(targets[target], 4, 1), by_kernel ? (10 + source) * 10 : 7);
    set_all(targets[target], 0);
  }
  FOR_EACH (target, targets) expect_all(*target, 0);
  return plan;
}

Test(replay, each_run_uses_its_own_bindings) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  FOR_RANGE (i, HOME_PAIRS) {
    place_pair_t at = begin_homes(i);
    expect_later_runs_replayed(check_bindings((ints_t){.count = 5}, at, true), LENGTH(BACK_AND_FORTH));
    check_bindings((ints_t){.count = 5}, at, false);
  }
}

/* CUDA cannot patch a pitched copy, so these may go on streams. */
Test(replay, each_run_uses_its_own_pitched_bindings) {
  FOR_RANGE (i, HOME_PAIRS) {
    place_pair_t at = begin_homes(i);
    FOR_RANGE (by_kernel, 2) check_bindings((ints_t){.count = 5, .rows = 3, .stride = 8}, at, by_kernel);
  }
}

/* These copies go on the stream, around the graph. A kernel does the small ones that have whole words, and a copy
 * engine the rest. No byte beside the binding may change. */
Test(replay, request_of_any_size_goes_up_and_down_around_its_replay) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  enum { MOST = 4200000, MARGIN = 8 };
  static const int SIZES[] = {4, 4, 1000, 1001, 1027, 4 << 20, MOST, 12};
  unsigned char *pinned = allocate(KEDGE_PINNED, MOST + 2 * MARGIN);
  kedge_size size = KEDGE_ADD_SIZE(graph, .from = KEDGE_PARAM(step_params_t, digit), .most = MOST);
  kedge_view bytes = KEDGE_ADD_BUFFER(graph, .external = true, .type = KEDGE_U8, .count = MOST, .place = KEDGE_PINNED,
                                      .run_count = size);
  kedge_view there = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_U8, .count = MOST, .place = KEDGE_DEVICE(0),
                                      .run_count = size);
  KEDGE_ADD_COPY(graph, .from = bytes, .to = there);
  KEDGE_ADD_FILL(graph, .to = kedge_slice(there, 0, 1), .value = KEDGE_VALUE((unsigned char)255));
  KEDGE_ADD_COPY(graph, .from = there, .to = bytes);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, 2 * LENGTH(SIZES)) {
    const size_t count = (size_t)SIZES[run / 2], first = MARGIN - run % 2;
    FOR_RANGE (i, MOST + 2 * MARGIN) pinned[i] = (unsigned char)((i + run) % 251);
    finish(SUBMIT(plan, .params = &SIZES[run / 2], .params_size = sizeof *SIZES,
                  .bindings = &(kedge_binding){bytes, pinned + first, count}, .binding_count = 1));
    size_t wrong = 0;
    FOR_RANGE (i, MOST + 2 * MARGIN) wrong += pinned[i] != ((size_t)i == first ? 255 : (i + run) % 251);
    expect_that(!wrong, "%zu bytes are wrong after a request of %zu", wrong, count);
  }
  expect(describe(plan).segments_replayed > 0);
}

Test(replay, host_binding_may_be_pageable_in_one_run_and_pinned_in_the_next) {
  kedge_view from = EXTERNAL("from"), to = EXTERNAL("to"), homes[] = {SPARE(), SPARE(.at = KEDGE_PINNED)};
  STEP("step", .reads = from, .writes = to, .digit_of_run = true);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, 6)
    finish(submit_bound(plan, run + 1, binding(from, homes[run % 2]), binding(to, homes[1 - run % 2])));
  expect_all(homes[0], 123456);
}

Test(replay, plans_of_one_graph_are_independent) {
  kedge_view x = INTS("x");
  STEP("first", .updates = x, .digit = 1);
  kedge_plan *shorter = PLAN();
  STEP("second", .updates = x, .digit = 2);
  kedge_plan *longer = PLAN();
  FOR_RANGE (run, RUNS) {
    run_once(shorter);
    run_once(longer);
  }
  expect_all(x, 112112112);
}
