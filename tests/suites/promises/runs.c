/* Runs: they give the result of executing them in the order submitted, also across plans that share a home. */
#include "suite.h"

SUITE(runs);

/* Submits digits 1 to 4 while the first run is held, then waits for the last alone. */
static void check_queued_runs(kedge_place home, place_pair_t on, int max_in_flight) {
  gate_t *held = gate_closed();
  new_graph();
  kedge_view x = INTS("x", home);
  STEP("first", on.first, .updates = x, .digit_of_run = true, .gate = held);
  STEP("second", on.second, .updates = x);
  kedge_plan *plan = PLAN(.max_in_flight = max_in_flight);
  kedge_run *runs[4];
  FOR_RANGE (i, LENGTH(runs)) runs[i] = submit_digit(plan, i + 1);
  await_arrival(held);
  expect_unfinished(runs[3]);
  expect_eq(held->arrivals, 1);
  gate_open(held);
  FOR_EACH (run, runs) finish(*run);
  expect_all(x, 10203040);
}

Test(runs, queued_runs_keep_their_order) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    FOR_RANGE (home, HOMES) check_queued_runs(home_place(home), on, 1);
  }
}

Test(runs, runs_in_flight_together_keep_their_order) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    FOR_RANGE (home, HOMES) check_queued_runs(home_place(home), on, 3);
  }
}

/* Submits both plans while a node of the first is held, and checks that the second waits. */
static void expect_plans_ordered(kedge_plan *first, gate_t *held, kedge_plan *second, gate_t *follower) {
  gate_close(held);
  follower->arrivals = 0;
  kedge_run *earlier = submit(first), *later = submit(second);
  await_arrival(held);
  expect_unfinished(later);
  expect_eq(follower->arrivals, 0);
  gate_open(held);
  finish(later);
  finish(earlier);
}

Test(runs, plan_reads_what_an_earlier_plan_writes) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *writer = new_gate(), *reader = new_gate();
    kedge_view x = INTS("x", home_place((i + i / SIDES) % HOMES));
    STEP("writer", on.first, .updates = x, .digit = 1, .gate = writer);
    kedge_plan *writes = PLAN();
    new_graph();
    STEP("reader", on.second, .reads = add_again(x), .gate = reader);
    kedge_plan *reads = PLAN();
    FOR_RANGE (run, RUNS) expect_plans_ordered(writes, writer, reads, reader);
    expect_eq(reader->seen, 111);
    FOR_RANGE (run, RUNS) expect_plans_ordered(reads, reader, writes, writer);
    expect_eq(reader->seen, 11111);
    expect_all(x, 111111);
  }
}

Test(runs, homes_that_share_one_element_order_their_plans) {
  FOR_RANGE (i, HOMES) {
    kedge_place at = begin_home(i);
    gate_t *left = new_gate(), *right = new_gate();
    kedge_view all = SPARE(.at = at, .count = 2 * COUNT - 1), shared = kedge_slice(all, COUNT - 1, 1);
    STEP("left", .updates = INTS("left", at, .home = address_of(all)), .digit = 1, .gate = left);
    kedge_plan *first = PLAN();
    new_graph();
    STEP("right", .updates = INTS("right", at, .home = address_of(shared)), .digit = 2, .gate = right);
    kedge_plan *second = PLAN();
    FOR_RANGE (run, RUNS) expect_plans_ordered(first, left, second, right);
    expect_all(shared, 121212);
  }
}

Test(runs, three_plans_take_turns_on_one_home) {
  FOR_RANGE (i, HOMES) {
    kedge_view x = SPARE(.at = begin_home(i));
    kedge_plan *plans[SIDES];
    FOR_RANGE (k, SIDES) {
      new_graph();
      STEP("step", side(k), .updates = add_again(x), .digit = k + 1);
      plans[k] = PLAN(.max_in_flight = 2);
    }
    kedge_run *last = NULL;
    for (const char *digit = "122313321"; *digit; digit++) last = submit(plans[*digit - '1']);
    finish(last);
    expect_all(x, 122313321);
  }
}

Test(runs, run_reads_the_binding_that_an_earlier_run_writes) {
  FOR_RANGE (home, HOMES)
    FOR_RANGE (i, SIDES) {
      kedge_place on = begin_side(i), at = home_place(home);
      gate_t *held = gate_closed();
      kedge_view from = EXTERNAL("from", at), to = EXTERNAL("to", at), homes[] = {SPARE(.at = at), SPARE(.at = at)};
      STEP("step", on, .reads = from, .writes = to, .digit_of_run = true, .gate = held);
      kedge_plan *plan = PLAN(.max_in_flight = 4);
      kedge_run *last = NULL;
      FOR_RANGE (k, 6) last = submit_bound(plan, k + 1, binding(from, homes[k % 2]), binding(to, homes[1 - k % 2]));
      await_arrival(held);
      expect_unfinished(last);
      expect_eq(held->arrivals, 1);
      gate_open(held);
      finish(last);
      expect_all(homes[0], 123456);
      expect_all(homes[1], 12345);
    }
}

/* Frames go in, to a device, through a callback that the test holds, to a device again, and out. */
typedef struct {
  gate_t *held, *stage;
  kedge_plan *plan;
  kedge_view from, to;
} pipeline_t;

static pipeline_t make_pipeline(int max_in_flight, bool stage_in_order) {
  pipeline_t pipeline = {gate_returning(KEDGE_PENDING), new_gate(), NULL, EXTERNAL("from"), EXTERNAL("to")};
  kedge_view frame = SCRATCH("frame");
  kedge_arg turn = kedge_update(kedge_add_token(graph, "turn"));
  STEP("in", .reads = pipeline.from, .writes = frame, .digit_of_run = true);
  STEP("held", KEDGE_HOST, .updates = frame, .gate = pipeline.held);
  STEP("stage", KEDGE_HOST, .reads = frame, .gate = pipeline.stage, .also = {&turn, stage_in_order});
  STEP("out", .reads = frame, .writes = pipeline.to, .digit_of_run = true);
  pipeline.plan = PLAN(.max_in_flight = max_in_flight);
  return pipeline;
}

typedef struct {
  kedge_run *run;
  kedge_view result;
} frame_t;

static frame_t submit_frame(const pipeline_t *pipeline, int digit) {
  kedge_view result = SPARE();
  return (frame_t){
      submit_bound(pipeline->plan, digit, binding(pipeline->from, SPARE(.value = 9)), binding(pipeline->to, result)),
      result};
}

static void expect_frame(frame_t frame, int digit) {
  finish(frame.run);
  expect_all(frame.result, 9000 + 101 * digit);
}

Test(runs, each_run_in_flight_has_its_own_scratch_and_may_end_first) {
  pipeline_t line = make_pipeline(3, false);
  FOR_RANGE (round, RUNS) {
    frame_t frames[3];
    kedge_task *tasks[3];
    FOR_RANGE (i, 3) frames[i] = submit_frame(&line, 3 * round + i);
    FOR_RANGE (i, 3) tasks[i] = await_task(line.held, 3 * round + i);
    for (int i = 2; i >= 0; i--) {
      kedge_task_finish(tasks[i], 0);
      expect_frame(frames[i], 3 * round + i);
    }
  }
}

Test(runs, further_runs_queue_behind_max_in_flight) {
  FOR_RANGE (given, 3) {
    begin_case("max_in_flight %d", given);
    int at_once = given ? given : 1;
    pipeline_t line = make_pipeline(given, false);
    frame_t frames[5];
    FOR_RANGE (i, LENGTH(frames)) frames[i] = submit_frame(&line, i);
    FOR_RANGE (i, LENGTH(frames)) {
      int started = i + at_once < (int)LENGTH(frames) ? i + at_once : (int)LENGTH(frames);
      await_count(&line.held->arrivals, started);
      expect_unfinished(frames[i].run);
      expect_eq(line.held->arrivals, started);
      kedge_task_finish(await_task(line.held, i), 0);
      expect_frame(frames[i], i);
    }
  }
}

Test(runs, token_keeps_one_stage_in_order_while_frames_overlap) {
  pipeline_t line = make_pipeline(3, true);
  FOR_RANGE (round, RUNS) {
    frame_t frames[3];
    line.stage->arrivals = 0;
    FOR_RANGE (i, 3) frames[i] = submit_frame(&line, i);
    kedge_task_finish(await_task(line.held, 3 * round + 2), 0);
    kedge_task *second = await_task(line.held, 3 * round + 1);
    expect_unfinished(frames[2].run);
    expect_eq(line.stage->arrivals, 0);

    kedge_task_finish(await_task(line.held, 3 * round), 0);
    expect_frame(frames[0], 0);
    expect_unfinished(frames[2].run);
    expect_eq(line.stage->arrivals, 1);

    kedge_task_finish(second, 0);
    FOR_RANGE (i, 3) expect_frame(frames[i], i);
    expect_eq(line.stage->seen, 920);
  }
}

static int store_run_index(kedge_task *task) {
  *(uint64_t *)task->run_user = task->run_index;
  return 0;
}

Test(runs, task_knows_its_run) {
  KEDGE_ADD_CALLBACK(graph, .call = store_run_index);
  FOR_RANGE (k, 2) {
    kedge_plan *plan = PLAN(.max_in_flight = 2);
    uint64_t indices[5] = {9, 9, 9, 9, 9};
    kedge_run *runs[5];
    FOR_RANGE (i, 5) runs[i] = SUBMIT(plan, .user = &indices[i]);
    FOR_RANGE (i, 5) {
      finish(runs[i]);
      expect_eq(indices[i], i);
    }
  }
}

enum { THREADS = 4, RUNS_EACH = 25 };

static kedge_status run_many_times(void *plan) {
  kedge_status status = KEDGE_OK;
  for (int i = 0; i < RUNS_EACH && !status; i++) status = kedge_plan_run(plan, NULL);
  return status;
}

Test(runs, threads_submit_to_shared_plans_and_lose_no_update) {
  kedge_view x = SPARE(.at = KEDGE_PINNED);
  kedge_plan *plans[2];
  FOR_RANGE (i, 2) {
    new_graph();
    STEP("count", side(i), .updates = add_again(x), .digit = 1);
    plans[i] = PLAN(.max_in_flight = 2);
  }
  thread_call_t threads[THREADS];
  FOR_RANGE (i, THREADS) start_thread_call(&threads[i], run_many_times, plans[i % 2]);
  FOR_EACH (thread, threads) expect_status(join_thread_call(thread), KEDGE_OK);
  int expected = 0;
  FOR_RANGE (i, THREADS * RUNS_EACH) expected = append_digit(expected, 1);
  expect_all(x, expected);
}
