/* Enqueue nodes: functions that put a library's work on kedge's stream, and do it at once on the CPU backend. */
#include "suite.h"

static void open_with_driver(void) {
  fixture_open();
  if (on_cuda()) driver_load();
}

SUITE_OPENED_BY(enqueue, open_with_driver);

/* The library in these tests is the driver's copy and fill. On the CPU backend it is plain host code. */
static int copy_ints(void *to, const void *from, size_t count, void *stream) {
  if (stream) return driver.copy(to, from, count * sizeof(int), stream);
  memcpy(to, from, count * sizeof(int));
  return 0;
}

static int fill_ints(int *to, int value, size_t count, void *stream) {
  if (stream) return driver.set_ints(to, value, count, stream);
  FOR_RANGE (i, count) to[i] = value;
  return 0;
}

/* Copies all but the last element, which becomes the run's digit. Its gate counts the calls. */
static int stamp(kedge_task *task) {
  gate_t *calls = task->user;
  gate_pass(calls);
  if (calls->result) return kedge_task_fail(task, "the library objects");
  int *to = task->args[1].data;
  return copy_ints(to, task->args[0].data, COUNT - 1, task->stream) ||
         fill_ints(to + COUNT - 1, *(const int *)task->args[2].data, 1, task->stream);
}

static int stamp_on_stream(kedge_task *task) { return task->stream ? stamp(task) : kedge_task_fail(task, "no stream"); }
static int stamp_at_once(kedge_task *task) { return task->stream ? kedge_task_fail(task, "a stream") : stamp(task); }

static kedge_node add_stamp(kedge_view from, kedge_view to, gate_t *calls, bool replayable) {
  return KEDGE_ADD_ENQUEUE(graph, .name = "stamp", .call = stamp_on_stream, .cpu_call = stamp_at_once, .user = calls,
                           .args = KEDGE_ARGS(kedge_read(from), kedge_write(to), KEDGE_PARAM(step_params_t, digit)),
                           .replayable = replayable);
}

static void expect_stamped(kedge_view view, int copied, int last) {
  expect_all(kedge_slice(view, 0, COUNT - 1), copied);
  expect_all(kedge_slice(view, COUNT - 1, 1), last);
}

Test(enqueue, work_takes_its_turn_between_other_nodes) {
  FOR_RANGE (replayable, 2)
    FOR_RANGE (i, SIDE_PAIRS) {
      place_pair_t on = begin_sides(i);
      gate_t *before = new_gate(), *after = new_gate();
      kedge_view x = INTS("x"), between = SCRATCH("between"), y = INTS("y");
      STEP("before", on.first, .updates = x, .digit = 1, .gate = before);
      add_stamp(x, between, new_gate(), replayable);
      STEP("after", on.second, .reads = between, .writes = y, .digit = 2, .gate = after);
      kedge_plan *plan = PLAN();
      FOR_RANGE (k, RUNS) {
        set_all(x, k);
        gate_close(before);
        kedge_run *run = submit_digit(plan, 5 + k);
        await_arrival(before);
        expect_unfinished(run);
        expect_eq(after->arrivals, k);
        gate_open(before);
        finish(run);
        expect_stamped(y, 100 * k + 12, 10 * (5 + k) + 2);
      }
    }
}

Test(enqueue, replayable_node_is_called_again_only_when_its_arguments_change) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  static const struct {
    int source, digit;
    bool changed;
  } RUNS_IN_TURN[] = {{0, 1, true},  {0, 1, false}, {0, 1, false}, {0, 2, true},
                      {0, 2, false}, {1, 2, true},  {1, 2, false}, {0, 1, true}};
  FOR_RANGE (replayable, 2) {
    begin_case("%s", replayable ? "replayable" : "not replayable");
    gate_t *calls = new_gate();
    kedge_view from = EXTERNAL("from", KEDGE_DEVICE(0)), to = EXTERNAL("to", KEDGE_DEVICE(0));
    kedge_view sources[] = {SPARE(.at = KEDGE_DEVICE(0), .value = 30), SPARE(.at = KEDGE_DEVICE(0), .value = 31)};
    kedge_view target = SPARE(.at = KEDGE_DEVICE(0));
    add_stamp(from, to, calls, replayable);
    kedge_plan *plan = PLAN();
    FOR_EACH (run, RUNS_IN_TURN) {
      calls->arrivals = 0;
      set_all(target, 0);
      finish(submit_bound(plan, run->digit, binding(from, sources[run->source]), binding(to, target)));
      expect_stamped(target, 30 + run->source, run->digit);
      /* The first replay captures the node. The CPU backend has nothing to capture. */
      bool is_first_replay = run - RUNS_IN_TURN == first_runs_streamed();
      expect_eq(calls->arrivals, run->changed || is_first_replay || !replayable || !on_cuda());
    }
  }
}

Test(enqueue, replayable_node_uses_the_scratch_of_each_run_in_flight) {
  gate_t *held = gate_closed();
  kedge_view from = EXTERNAL("from"), to = EXTERNAL("to"), between = SCRATCH("between"), results[8];
  add_stamp(from, between, new_gate(), true);
  STEP("held", KEDGE_HOST, .reads = between, .writes = to, .gate = held);
  kedge_plan *plan = PLAN(.max_in_flight = 3);
  kedge_run *runs[LENGTH(results)];
  FOR_RANGE (i, LENGTH(runs)) {
    results[i] = SPARE();
    runs[i] = submit_bound(plan, 7, binding(from, SPARE(.value = i)), binding(to, results[i]));
  }
  await_count(&held->arrivals, 3);
  gate_open(held);
  FOR_RANGE (i, LENGTH(runs)) {
    finish(runs[i]);
    expect_stamped(results[i], 10 * i, 70);
  }
}

Test(enqueue, failure_skips_only_its_dependents) {
  FOR_RANGE (replayable, 2)
    FOR_RANGE (i, SIDES) {
      kedge_place on = begin_side(i);
      gate_t *calls = new_gate();
      kedge_view x = INTS("x"), between = SCRATCH("between"), y = INTS("y"), z = INTS("z");
      STEP("before", on, .updates = x, .digit = 1);
      kedge_node node = add_stamp(x, between, calls, replayable);
      kedge_node dependent = STEP("dependent", on, .reads = between, .writes = y);
      STEP("bystander", on, .reads = x, .writes = z);
      kedge_plan *plan = PLAN();
      /* Each run has another digit, so a replayable node is called too. */
      FOR_RANGE (k, 6) {
        bool fails = k % 3 != 1;
        calls->result = fails;
        set_all(x, k);
        set_all(y, 9);
        kedge_run *run = submit_digit(plan, k);
        expect_end(run, fails ? KEDGE_ERROR_CALLBACK : KEDGE_OK);
        if (fails) {
          expect_named("stamp");
          expect_mention("the library objects");
        }
        expect_eq(kedge_run_outcome(run, node), fails ? KEDGE_NODE_FAILED : KEDGE_NODE_DONE);
        expect_eq(kedge_run_outcome(run, dependent), fails ? KEDGE_NODE_SKIPPED : KEDGE_NODE_DONE);
        expect_stamped(y, fails ? 9 : 100 * k + 10, fails ? 9 : 10 * k);
        expect_all(z, 100 * k + 10);
      }
    }
}

Test(enqueue, skipped_node_is_not_called) {
  FOR_RANGE (replayable, 2) {
    begin_case("%s", replayable ? "replayable" : "not replayable");
    gate_t *decider = new_gate(), *calls = new_gate();
    kedge_view x = SCRATCH("x"), y = INTS("y");
    STEP("decider", KEDGE_HOST, .writes = x, .digit = 4, .gate = decider);
    add_stamp(x, y, calls, replayable);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, 6) {
      bool skips = run % 3 == 0;
      decider->result = skips ? KEDGE_SKIP : 0;
      calls->arrivals = 0;
      set_all(y, 9);
      finish(submit_digit(plan, 5));
      expect_stamped(y, skips ? 9 : 4, skips ? 9 : 5);
      if (skips) expect_eq(calls->arrivals, 0);
    }
  }
}

/* Its capture has work in it by the time that it is abandoned, and that work must never run. */
static int fill_unless_captured(kedge_task *task) {
  int *abandoned = task->user;
  if (fill_ints(task->args[0].data, -1, COUNT, task->stream)) return 1;
  if (!kedge_task_abandon_capture(task))
    return fill_ints(task->args[0].data, (int)task->run_index, COUNT, task->stream);
  ++*abandoned;
  return kedge_task_fail(task, "this is not the node's failure");
}

Test(enqueue, function_that_abandons_its_capture_is_called_again_on_a_stream) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  int abandoned = 0;
  kedge_view x = INTS("x");
  KEDGE_ADD_ENQUEUE(graph, .call = fill_unless_captured, .cpu_call = fill_unless_captured, .user = &abandoned,
                    .args = KEDGE_ARGS(kedge_write(x)), .replayable = true);
  kedge_plan *plan = PLAN();
  FOR_RANGE (k, 4) {
    finish(submit(plan));
    expect_all(x, k);
  }
  expect_eq(abandoned > 0, on_cuda());
  expect_eq(kedge_task_abandon_capture(NULL), false);
}

static int return_result(kedge_task *task) { return *(const int *)task->user; }

Test(enqueue, cannot_be_pending_or_skip) {
  int result = 0;
  KEDGE_ADD_ENQUEUE(graph, .name = "library", .call = return_result, .cpu_call = return_result, .user = &result);
  kedge_plan *plan = PLAN();
  FOR_RANGE (pending, 2) {
    result = pending ? KEDGE_PENDING : KEDGE_SKIP;
    expect_end(submit(plan), KEDGE_ERROR_CALLBACK);
    expect_named("library");
  }
}

Test(enqueue, node_with_no_call_for_this_backend_is_refused) {
  KEDGE_ADD_ENQUEUE(graph, .name = "elsewhere", .call = on_cuda() ? NULL : stamp, .cpu_call = on_cuda() ? stamp : NULL);
  expect_refusal(KEDGE_ERROR_UNSUPPORTED, "elsewhere", NULL);
}

/* Stream state --------------------------------------------------------------------------------------------------- */

enum { MOST_STATES = 256 };

/* Like a cuBLAS handle: bound to a stream, with a workspace in device memory. */
typedef struct {
  void *stream;
  int *workspace;
  int in_use, closes;
} library_handle_t;

static struct {
  library_handle_t handles[MOST_STATES];
  int opens, open_result;
  bool shared; /* the nodes have `shares_state` */
} library;

static int open_handle(void *stream, void *workspaces, void **state) {
  if (library.open_result) return library.open_result;
  int index = __atomic_fetch_add(&library.opens, 1, __ATOMIC_SEQ_CST);
  if (index >= MOST_STATES) return 1;
  library.handles[index] = (library_handle_t){stream, (int *)workspaces + index * COUNT};
  *state = &library.handles[index];
  return 0;
}

static void close_handle(void *state) { ((library_handle_t *)state)->closes++; }

/* The value goes through the workspace, so two nodes that use one at once spoil each other's result. */
static int fill_through_workspace(kedge_task *task) {
  library_handle_t *handle = task->state;
  if (!handle || handle->closes || handle->stream != task->stream) return kedge_task_fail(task, "the wrong state");
  if (__atomic_exchange_n(&handle->in_use, 1, __ATOMIC_SEQ_CST)) return kedge_task_fail(task, "the state is in use");
  int value = *(const int *)task->args[1].data + *(const int *)task->args[2].data;
  int failed = fill_ints(handle->workspace, value, COUNT, task->stream) ||
               copy_ints(task->args[0].data, handle->workspace, COUNT, task->stream);
  __atomic_store_n(&handle->in_use, 0, __ATOMIC_SEQ_CST);
  return failed;
}

static int fill_with_no_state(kedge_task *task) {
  if (task->state) return kedge_task_fail(task, "a state");
  return fill_ints(task->args[0].data, *(const int *)task->args[1].data + *(const int *)task->args[2].data, COUNT,
                   NULL);
}

static void add_library_calls(const kedge_stream_state *state, kedge_view rows, bool replayable) {
  FOR_RANGE (i, rows.rows)
    KEDGE_ADD_ENQUEUE(
        graph, .name = "library", .state = state, .call = fill_through_workspace, .cpu_call = fill_with_no_state,
        .args = KEDGE_ARGS(kedge_write(kedge_rows(rows, i, 1)), KEDGE_VALUE(100 * (int)(rows.first_row + i)),
                           KEDGE_PARAM(step_params_t, digit)),
        .place = KEDGE_DEVICE(0), .replayable = replayable, .shares_state = library.shared);
}

static kedge_stream_state new_library(void) {
  memset(&library, 0, sizeof library);
  return (kedge_stream_state){open_handle, close_handle, allocate(KEDGE_DEVICE(0), MOST_STATES * COUNT * sizeof(int))};
}

static void expect_each_closed(int times) {
  FOR_RANGE (i, library.opens) expect_eq(library.handles[i].closes, times);
}

/* Makes a plan, runs it until it replays, and frees it. */
static void run_one_off(const kedge_stream_state *state, int rows) {
  new_graph();
  kedge_view x = INTS("x", .rows = rows);
  add_library_calls(state, x, true);
  kedge_plan *plan = PLAN();
  FOR_RANGE (digit, RUNS) {
    kedge_run *run = submit_digit(plan, digit);
    finish(run);
    forget(run);
    kedge_run_release(run);
    FOR_RANGE (row, rows) expect_all(kedge_rows(x, row, 1), 100 * row + digit);
  }
  forget(plan);
  kedge_plan_destroy(plan);
}

static void check_plans_that_run_at_once(bool shared) {
  enum { NODES = 12, PLANS = 2, IN_FLIGHT = 2, ROUNDS = 4 };
  const kedge_stream_state state = new_library();
  library.shared = shared;
  begin_case("while the runtime is open");
  USE_RUNTIME(.workers = WORKERS);
  run_one_off(&state, NODES); /* If its states are shared, it leaves them for the plans below. */
  kedge_plan *plans[PLANS];
  kedge_view external[PLANS], results[PLANS * IN_FLIGHT];
  FOR_EACH (result, results) *result = SPARE(.rows = NODES);
  FOR_RANGE (i, PLANS) {
    new_graph();
    external[i] = EXTERNAL("results", .rows = NODES);
    add_library_calls(&state, kedge_rows(external[i], 0, NODES / 2), i % 2);
    add_library_calls(&state, kedge_rows(external[i], NODES / 2, NODES / 2), true);
    plans[i] = PLAN(.max_in_flight = IN_FLIGHT);
  }
  FOR_RANGE (round, ROUNDS) {
    kedge_run *runs[LENGTH(results)];
    FOR_RANGE (i, LENGTH(runs)) {
      kedge_binding bound = binding(external[i % PLANS], results[i]);
      runs[i] = SUBMIT(plans[i % PLANS], .params = &(step_params_t){i}, .params_size = sizeof(step_params_t),
                       .bindings = &bound, .binding_count = 1);
    }
    FOR_RANGE (i, LENGTH(runs)) {
      finish(runs[i]);
      FOR_RANGE (row, NODES) expect_all(kedge_rows(results[i], row, 1), 100 * row + i);
      set_all(results[i], 0);
    }
  }

  begin_case("after it has closed");
  expect(on_cuda() ? library.opens > 0 && library.opens <= PLANS * IN_FLIGHT * NODES * 2 : library.opens == 0);
  expect_each_closed(1);
}

Test(enqueue, state_is_never_shared_at_once_and_is_closed_once) { check_plans_that_run_at_once(false); }
Test(enqueue, shared_state_never_serves_two_streams_at_once) { check_plans_that_run_at_once(true); }

Test(enqueue, state_that_fails_to_open_is_reported_and_tried_again) {
  if (!on_cuda()) cr_skip("only CUDA has stream state");
  FOR_RANGE (shared, 2) {
    begin_case("%s", shared ? "shared" : "not shared");
    const kedge_stream_state state = new_library();
    library.shared = shared;
    kedge_view x = INTS("x");
    add_library_calls(&state, x, false);
    kedge_plan *plan = PLAN();
    library.open_result = 17;
    expect_end(submit_digit(plan, 1), KEDGE_ERROR_CALLBACK);
    expect_named("library");
    expect_eq(last_error.code, 17);
    library.open_result = 0;
    finish(submit_digit(plan, 2));
    expect_all(x, 2);
  }
}

Test(enqueue, one_off_plans_open_a_shared_state_once) {
  if (!on_cuda()) cr_skip("only CUDA has stream state");
  const kedge_stream_state state = new_library();
  library.shared = true;
  begin_case("while the runtime is open");
  USE_RUNTIME(.workers = WORKERS);
  run_one_off(&state, 4);
  int first_opens = library.opens;
  expect(first_opens > 0);
  FOR_RANGE (i, 5) {
    new_graph();
    STEP("kept", .updates = INTS("y", KEDGE_PINNED));
    run_once(PLAN()); /* A plan that stays alive must not take the streams that have states. */
    run_one_off(&state, 4);
  }
  expect_eq(library.opens, first_opens);
  expect_each_closed(0);
  begin_case("after it has closed");
  expect_each_closed(1);
}

Test(enqueue, state_is_shared_only_if_both_ask_and_have_the_same_user) {
  if (!on_cuda()) cr_skip("only CUDA has stream state");
  const kedge_stream_state other = new_library(), state = new_library();
  library.shared = true;
  run_one_off(&state, 1);
  run_one_off(&other, 1);
  expect_eq(library.opens, 2);
  library.shared = false;
  run_one_off(&state, 1);
  expect_eq(library.opens, 3);
  FOR_RANGE (i, 3) expect_eq(library.handles[i].closes, i == 2);
  library.shared = true;
  run_one_off(&state, 1);
  run_one_off(&other, 1);
  expect_eq(library.opens, 3);
}

/* A captured graph points into the state, so the state must last as long as the plan. */
Test(enqueue, shared_state_of_a_plan_that_outlives_the_runtime_is_closed_with_the_plan) {
  if (!on_cuda()) cr_skip("only CUDA has stream state");
  const kedge_stream_state state = new_library();
  library.shared = true;
  begin_case("while the plan lives");
  USE_RUNTIME(.workers = WORKERS);
  add_library_calls(&state, INTS("x"), true);
  kedge_plan *plan = PLAN();
  FOR_RANGE (digit, RUNS) finish(submit_digit(plan, digit));
  run_one_off(&state, 1);
  forget(runtime);
  must(kedge_runtime_close(runtime));
  expect(library.opens == 2 && library.handles[0].closes == 0 && library.handles[1].closes == 1);
  begin_case("after it is freed");
  expect_each_closed(1);
}

/* Skips and tickets ------------------------------------------------------------------------------------------------ */

/* It can reach the node's stream, and marks a word of pinned memory there. */
static int stand_in(kedge_task *task) {
  gate_t *calls = task->user;
  calls->skips++;
  if (task->args[0].data || !task->stream != !on_cuda()) return kedge_task_fail(task, "a view, or the wrong stream");
  return fill_ints((int *)&calls->seen, 1 + (int)kedge_task_cause(task, NULL), 1, task->stream);
}

static int write_five(kedge_task *task) {
  gate_pass(task->user);
  return fill_ints(task->args[0].data, 5, COUNT, task->stream);
}

static void add_with_on_skip(kedge_view x, gate_t *input, gate_t *calls) {
  STEP("input", KEDGE_HOST, .updates = x, .gate = input);
  KEDGE_ADD_ENQUEUE(graph, .call = write_five, .cpu_call = write_five, .user = calls,
                    .args = KEDGE_ARGS(kedge_update(x)), .replayable = true, .on_skip = stand_in);
}

Test(enqueue, on_skip_gets_the_stream_in_place_of_the_call_even_after_replays) {
  static const int RESULTS[] = {0, 0, KEDGE_SKIP, 7, 0};
  gate_t *input = new_gate(), *calls = new_gate();
  kedge_view x = INTS("x");
  add_with_on_skip(x, input, calls);
  kedge_plan *plan = PLAN();
  FOR_EACH (result, RESULTS) {
    const kedge_status status = *result == 7 ? KEDGE_ERROR_CALLBACK : KEDGE_OK;
    input->result = *result;
    calls->skips = 0;
    calls->seen = 0;
    set_all(x, 0);
    expect_end(submit(plan), status);
    expect_eq(calls->skips, *result != 0);
    expect_eq(calls->seen, *result ? 1 + status : 0);
    expect_all(x, *result ? 0 : 5);
  }
}

Test(enqueue, on_skip_is_called_in_a_run_that_is_cancelled_while_queued) {
  gate_t *input = gate_closed(), *calls = new_gate();
  add_with_on_skip(INTS("x"), input, calls);
  kedge_plan *plan = PLAN();
  kedge_run *first = submit(plan), *queued = submit(plan);
  kedge_run_cancel(queued);
  gate_open(input);
  finish(first);
  expect_end(queued, KEDGE_ERROR_CANCELLED);
  expect_eq(calls->skips, 1);
  expect_eq(calls->seen, 1 + KEDGE_ERROR_CANCELLED);
}

Test(enqueue, on_skip_is_called_in_a_live_graph) {
  gate_t *input = gate_returning(7), *calls = new_gate();
  OPEN_LIVE();
  add_with_on_skip(INTS("x"), input, calls);
  end_live(KEDGE_ERROR_CALLBACK);
  expect_eq(calls->arrivals, 0);
  expect_eq(calls->skips, 1);
  expect_eq(calls->seen, 1 + KEDGE_ERROR_CALLBACK);
}

static int write_ticket(kedge_task *task) {
  return fill_ints(task->args[0].data, (int)task->ticket, COUNT, task->stream);
}

static void add_ticketed(kedge_view view, uint64_t *tickets, bool replayable) {
  KEDGE_ADD_ENQUEUE(graph, .name = "ticketed", .call = write_ticket, .cpu_call = write_ticket,
                    .args = KEDGE_ARGS(kedge_write(view)), .replayable = replayable, .tickets = tickets);
}

Test(enqueue, tickets_count_through_runs_and_live_graphs) {
  static uint64_t tickets;
  kedge_view views[] = {INTS("x"), INTS("y")};
  FOR_EACH (view, views) add_ticketed(*view, &tickets, false);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    run_once(plan);
    FOR_RANGE (i, 2) expect_all(views[i], 2 * run + i);
  }
  OPEN_LIVE();
  FOR_RANGE (i, 2) views[i] = INTS("live", KEDGE_DEVICE(0));
  FOR_EACH (view, views) add_ticketed(*view, &tickets, false);
  end_live(KEDGE_OK);
  FOR_RANGE (i, 2) expect_all(views[i], 2 * RUNS + i);
  new_graph();
  add_ticketed(INTS("x"), &tickets, true);
  expect_refusal(KEDGE_ERROR_INVALID, "ticketed", NULL);
}
