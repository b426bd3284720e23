/* Completion: an accepted run ends exactly once, whatever fails or is cancelled, after its pending tasks finish. From
 * then kedge touches none of its homes and calls none of its nodes. */
#include "suite.h"

#include <sys/mman.h>

SUITE(completion);

/* What on_done was told. Its gate counts the calls, and can hold one. */
typedef struct {
  gate_t done;
  kedge_error result;
} ending_t;

static void record_ending(const kedge_error *result, void *user) {
  ending_t *ending = user;
  ending->result = *result;
  gate_pass(&ending->done);
}

static kedge_run *submit_watched(kedge_plan *plan, ending_t *end) {
  return SUBMIT(plan, .on_done = record_ending, .user = end);
}

static void expect_ended_once(kedge_run *run, const ending_t *end, kedge_status status) {
  expect_end(run, status);
  expect_eq(end->done.arrivals, 1);
  expect_status(end->result.status, status);
  expect(!status || !strcmp(end->result.message, last_error.message));
}

Test(completion, on_done_is_called_once_and_returns_before_a_wait_does) {
  static const struct {
    const char *name;
    bool kernel, callback;
    int result;
    kedge_status status;
  } CASES[] = {{"device work", true},
               {"host work", false, true},
               {"both", true, true},
               {"a skip", true, true, KEDGE_SKIP},
               {"a failure", true, true, 5, KEDGE_ERROR_CALLBACK}};
  FOR_EACH (scenario, CASES) {
    begin_case("%s", scenario->name);
    gate_t *start = gate_returning(scenario->result);
    kedge_view x = INTS("x", KEDGE_PINNED);
    if (scenario->callback) STEP("callback", KEDGE_HOST, .updates = x, .gate = start);
    if (scenario->kernel) STEP("kernel", .updates = x, .gate = scenario->callback ? NULL : start);
    kedge_plan *plan = PLAN();
    FOR_RANGE (i, RUNS) {
      ending_t end = {.done.closed = 1};
      gate_close(start);
      kedge_run *run = submit_watched(plan, &end);
      gate_open(start);
      await_arrival(&end.done);
      expect_unfinished(run);
      gate_open(&end.done);
      expect_ended_once(run, &end, scenario->status);
    }
  }
}

Test(completion, run_that_no_one_holds_still_ends) {
  FOR_RANGE (nodes, 2) {
    begin_case("%d nodes", nodes);
    kedge_view x = INTS("x");
    if (nodes) STEP("kernel", .updates = x, .digit = 1);
    kedge_plan *plan = PLAN();
    ending_t end = {0};
    FOR_RANGE (i, RUNS) {
      must(kedge_plan_submit(plan, KEDGE_DESC(kedge_run_desc, .on_done = record_ending, .user = &end), NULL,
                             &last_error));
      await_count(&end.done.arrivals, i + 1);
    }
    run_once(plan);
    expect_eq(end.done.arrivals, RUNS);
    expect_all(x, nodes ? 1111 : 0);
  }
}

Test(completion, pending_task_holds_its_dependents_and_its_run) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    gate_t *pending = gate_returning(KEDGE_PENDING), *next = new_gate();
    kedge_view x = SCRATCH("x");
    STEP("pending", KEDGE_HOST, .writes = x, .gate = pending);
    STEP("next", on, .reads = x, .gate = next);
    kedge_plan *plan = PLAN();
    FOR_RANGE (k, RUNS) {
      kedge_run *run = submit(plan);
      kedge_task *task = await_task(pending, k);
      expect_unfinished(run);
      expect_eq(next->arrivals, k);
      expect(!kedge_task_cancelled(task));
      *(int *)task->args[STEP_TO].data = 70 + k;
      kedge_task_finish(task, 0);
      finish(run);
      expect_eq(next->seen, 70 + k);
    }
  }
}

static int finish_before_returning(kedge_task *task) {
  kedge_task_finish(task, ((gate_t *)task->user)->result);
  return KEDGE_PENDING;
}

Test(completion, task_may_finish_before_its_callback_returns) {
  gate_t *early = new_gate();
  kedge_view x = INTS("x");
  kedge_node node = KEDGE_ADD_CALLBACK(graph, .call = finish_before_returning, .user = early);
  STEP("next", .updates = x, .digit = 1, .after = KEDGE_NODES(node));
  kedge_plan *plan = PLAN();
  static const int RESULTS[] = {0, 3, 0, KEDGE_SKIP, 0};
  FOR_EACH (result, RESULTS) {
    ending_t end = {0};
    early->result = *result;
    expect_ended_once(submit_watched(plan, &end), &end, *result > 0 ? KEDGE_ERROR_CALLBACK : KEDGE_OK);
  }
  expect_all(x, 111);
}

Test(completion, failed_or_cancelled_run_waits_for_what_has_started) {
  FOR_RANGE (i, 2 * SIDES) {
    kedge_place on = begin_side(i % SIDES);
    bool cancel = i >= SIDES;
    gate_t *slow = new_gate(), *other = gate_returning(cancel ? 0 : 5);
    kedge_node started = STEP("slow", on, .updates = INTS("x"), .gate = slow);
    STEP("other", KEDGE_HOST, .gate = other);
    STEP("last", KEDGE_HOST, .after = KEDGE_NODES(started));
    kedge_plan *plan = PLAN();
    FOR_RANGE (k, RUNS) {
      ending_t end = {0};
      gate_close(slow);
      kedge_run *run = submit_watched(plan, &end);
      await_arrival(slow);
      await_count(&other->arrivals, k + 1);
      if (cancel) kedge_run_cancel(run);
      expect_unfinished(run);
      expect_eq(end.done.arrivals, 0);
      gate_open(slow);
      expect_ended_once(run, &end, cancel ? KEDGE_ERROR_CANCELLED : KEDGE_ERROR_CALLBACK);
      expect_eq(kedge_run_outcome(run, started), KEDGE_NODE_DONE);
    }
  }
}

Test(completion, cancel_tells_a_pending_task_and_skips_what_has_not_started) {
  gate_t *pending = gate_returning(KEDGE_PENDING), *kernel = new_gate(), *callback = new_gate();
  kedge_view x = SCRATCH("x"), y = INTS("y", .value = 9);
  STEP("pending", KEDGE_HOST, .writes = x, .gate = pending);
  kedge_node next = STEP("kernel", .reads = x, .writes = y, .gate = kernel);
  STEP("callback", KEDGE_HOST, .writes = x, .gate = callback);
  kedge_plan *plan = PLAN();
  FOR_RANGE (i, 2) {
    ending_t end = {0};
    kedge_run *run = submit_watched(plan, &end);
    kedge_task *task = await_task(pending, i);
    kedge_run_cancel(run);
    kedge_run_cancel(run);
    await_count(&pending->cancels, i + 1);
    expect(kedge_task_cancelled(task));
    expect_unfinished(run);
    kedge_task_finish(task, i ? 5 : 0);
    expect_ended_once(run, &end, i ? KEDGE_ERROR_CALLBACK : KEDGE_ERROR_CANCELLED);
    expect_eq(kedge_run_outcome(run, next), KEDGE_NODE_SKIPPED);
    expect_eq(pending->cancels, i + 1);
    expect_eq(callback->skips, i + 1);
  }
  expect_eq(kernel->arrivals + callback->arrivals, 0);
  expect_all(y, 9);
}

Test(completion, cancelling_a_queued_run_leaves_the_others_in_order) {
  FOR_RANGE (i, 2 * SIDES) {
    kedge_place on = begin_side(i % SIDES);
    gate_t *held = gate_closed();
    kedge_view x = INTS("x");
    STEP("held", KEDGE_HOST, .updates = x, .digit_of_run = true, .gate = held);
    STEP("next", on, .updates = x);
    kedge_plan *plan = PLAN(.max_in_flight = i < SIDES ? 1 : 3);
    kedge_run *runs[3];
    FOR_RANGE (k, 3) runs[k] = submit_digit(plan, k + 1);
    await_arrival(held);
    kedge_run_cancel(runs[1]);
    expect_unfinished(runs[2]);
    expect_eq(held->arrivals, 1);
    gate_open(held);
    FOR_RANGE (k, 3) expect_end(runs[k], k == 1 ? KEDGE_ERROR_CANCELLED : KEDGE_OK);
    expect_all(x, 1030);
    expect_eq(held->skips, 1);

    kedge_run_cancel(runs[0]);
    finish(runs[0]);
  }
}

Test(completion, cancelled_run_between_two_plans_lets_no_later_one_pass) {
  gate_t *held = gate_closed(), *last = new_gate();
  kedge_view x = SPARE();
  kedge_plan *plans[3];
  FOR_RANGE (i, 3) {
    new_graph();
    STEP("step", i ? 0 : KEDGE_HOST, .updates = add_again(x), .digit = i + 1,
         .gate = (gate_t *[]){held, NULL, last}[i]);
    plans[i] = PLAN();
  }
  kedge_run *first = submit(plans[0]), *cancelled = submit(plans[1]), *queued = submit(plans[1]),
            *third = submit(plans[2]);
  await_arrival(held);
  kedge_run_cancel(cancelled);
  expect_unfinished(third);
  expect_eq(last->arrivals, 0);
  gate_open(held);
  expect_end(cancelled, KEDGE_ERROR_CANCELLED);
  finish(first);
  finish(queued);
  finish(third);
  expect_all(x, 123);
}

/* Any later touch of the home is a crash. */
typedef struct {
  void *pages;
  int endings;
} doomed_home_t;

static void forbid_home(const kedge_error *result, void *user) {
  doomed_home_t *home = user;
  mprotect(home->pages, COUNT * sizeof(int), PROT_NONE);
  __atomic_fetch_add(&home->endings, result->status && result->status != KEDGE_ERROR_CANCELLED ? 100 : 1,
                     __ATOMIC_SEQ_CST);
}

Test(completion, cancel_races_with_the_end_and_the_home_goes_at_once) {
  enum { RACES = 60 };
  gate_t *last = new_gate();
  kedge_view x = EXTERNAL("x");
  FOR_RANGE (i, SIDES) STEP("step", side(SIDES - 1 - i), .updates = x, .gate = i == SIDES - 1 ? last : NULL);
  STEP("out", .updates = x);
  kedge_plan *plan = PLAN(.max_in_flight = 2);
  static doomed_home_t homes[RACES];
  FOR_RANGE (i, RACES) {
    homes[i].pages = map_pages(COUNT * sizeof(int));
    kedge_binding bound = {x, homes[i].pages, COUNT * sizeof(int)};
    kedge_run *run = SUBMIT(plan, .bindings = &bound, .binding_count = 1, .on_done = forbid_home, .user = &homes[i]);
    for (uint64_t until = uv_hrtime() + (uint64_t)i * i * 250; uv_hrtime() < until;) kedge_run_wait(run, 0, NULL);
    kedge_run_cancel(run);
    expect(kedge_run_wait(run, PATIENCE_MS, NULL) != KEDGE_ERROR_TIMEOUT);
    expect_eq(last->arrivals + last->skips, i + 1);
    forget(run);
    kedge_run_release(run);
  }
  FOR_EACH (home, homes) expect_eq(home->endings, 1);
}

Test(completion, refused_submit_calls_nothing) {
  gate_t *node = new_gate();
  kedge_view x = EXTERNAL("x");
  STEP("free", KEDGE_HOST, .gate = node);
  STEP("bound", .updates = x);
  kedge_plan *plan = PLAN();
  ending_t end = {0};
  kedge_run *run = NULL;
  expect_status(
      kedge_plan_submit(plan, KEDGE_DESC(kedge_run_desc, .on_done = record_ending, .user = &end), &run, &last_error),
      KEDGE_ERROR_INVALID);
  expect(!run);

  kedge_binding bound = binding(x, SPARE());
  finish(SUBMIT(plan, .bindings = &bound, .binding_count = 1));
  expect_eq(end.done.arrivals, 0);
  expect_eq(node->arrivals, 1);
  expect_eq(node->skips, 0);
}

Test(completion, outcome_knows_finished_callbacks_before_the_end) {
  gate_t *held = gate_closed();
  kedge_node done = STEP("done", KEDGE_HOST),
             running = STEP("held", KEDGE_HOST, .gate = held, .after = KEDGE_NODES(done));
  kedge_node later = STEP("later", .after = KEDGE_NODES(running));
  kedge_run *run = submit(PLAN());
  await_arrival(held);
  expect_eq(kedge_run_outcome(run, done), KEDGE_NODE_DONE);
  expect_eq(kedge_run_outcome(run, running), KEDGE_NODE_UNKNOWN);
  expect_eq(kedge_run_outcome(run, later), KEDGE_NODE_UNKNOWN);
  gate_open(held);
  finish(run);
  expect_eq(kedge_run_outcome(run, later), KEDGE_NODE_DONE);
  expect_eq(kedge_run_outcome(run, (kedge_node){0}), KEDGE_NODE_UNKNOWN);
  new_graph();
  expect_eq(kedge_run_outcome(run, STEP("stranger")), KEDGE_NODE_UNKNOWN);
}

static kedge_status close_runtime(void *closing) { return kedge_runtime_close(closing); }

Test(completion, close_cancels_runs_and_waits_for_them) {
  gate_t *pending = gate_returning(KEDGE_PENDING), *next = new_gate();
  USE_RUNTIME();
  kedge_view x = INTS("x");
  STEP("pending", KEDGE_HOST, .updates = x, .gate = pending);
  STEP("next", .updates = x, .gate = next);
  kedge_plan *plan = PLAN();
  ending_t ends[2] = {0};
  kedge_run *runs[] = {submit_watched(plan, &ends[0]), submit_watched(plan, &ends[1])};
  kedge_task *task = await_task(pending, 0);

  forget(runtime);
  thread_call_t closing;
  start_thread_call(&closing, close_runtime, runtime);
  await_count(&pending->cancels, 1);
  expect_unfinished(runs[0]);
  expect(!closing.finished);
  kedge_task_finish(task, 0);
  expect_status(join_thread_call(&closing), KEDGE_OK);
  expect_eq(ends[0].done.arrivals + ends[1].done.arrivals, 2);
  FOR_RANGE (i, 2) expect_ended_once(runs[i], &ends[i], KEDGE_ERROR_CANCELLED);
  expect_eq(next->arrivals, 0);
  expect_status(kedge_plan_submit(plan, NULL, NULL, &last_error), KEDGE_ERROR_CANCELLED);
}

/* The one worker is held, so the cancel comes after the node has begun and before the upload that it needs. */
Test(completion, cancel_lets_a_copy_or_a_reduction_that_has_begun_end_whole) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  FOR_RANGE (reduces, 2) {
    begin_case(reduces ? "reduction" : "copy");
    USE_RUNTIME(.workers = 1);
    gate_t *busy = gate_closed();
    STEP("busy", KEDGE_HOST, .gate = busy);
    kedge_plan *hog = PLAN();
    new_graph();
    kedge_view x = INTS("x", .value = 5), y = INTS("y", KEDGE_DEVICE(0));
    if (!reduces) STEP("brings half", KEDGE_DEVICE(0), .reads = kedge_slice(x, 0, COUNT / 2));
    kedge_node begun =
        reduces ? STEP("sum", KEDGE_DEVICE(0), .sums = x, .digit = 2) : KEDGE_ADD_COPY(graph, .from = x, .to = y);
    kedge_plan *plan = PLAN();

    kedge_run *hogging = submit(hog);
    await_arrival(busy);
    kedge_run *run = submit(plan);
    kedge_run_cancel(run);
    gate_open(busy);
    finish(hogging);
    expect_end(run, KEDGE_ERROR_CANCELLED);
    expect_eq(kedge_run_outcome(run, begun), KEDGE_NODE_DONE);
    expect_all(reduces ? x : y, reduces ? 7 : 5);
  }
}
