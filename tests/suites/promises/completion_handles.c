/* Completion, as callers meet it: waits, calls from inside callbacks, and handles destroyed in any order. */
#include "suite.h"

Test(completion, wait_that_times_out_leaves_the_run_going) {
  gate_t *held = gate_closed();
  kedge_view x = INTS("x");
  STEP("held", .updates = x, .digit = 1, .gate = held);
  kedge_run *run = submit(PLAN());
  expect_status(kedge_run_wait(run, 0, &last_error), KEDGE_ERROR_TIMEOUT);
  uint64_t start = uv_hrtime();
  expect_status(kedge_run_wait(run, 20, &last_error), KEDGE_ERROR_TIMEOUT);
  expect(uv_hrtime() - start >= 19 * 1000000);
  gate_open(held);
  expect_status(kedge_run_wait(run, INT64_MAX, &last_error), KEDGE_OK);
  expect_all(x, 1);
}

static kedge_status wait_then_poll(void *run) {
  kedge_status status = kedge_run_wait(run, -1, NULL);
  return status ? status : kedge_run_wait(run, 0, NULL);
}

Test(completion, every_waiter_wakes) {
  gate_t *held = gate_closed();
  STEP("held", .gate = held);
  kedge_run *run = submit(PLAN());
  thread_call_t waiters[6];
  FOR_EACH (waiter, waiters) start_thread_call(waiter, wait_then_poll, run);
  expect_unfinished(run);
  gate_open(held);
  FOR_EACH (waiter, waiters) expect_status(join_thread_call(waiter), KEDGE_OK);
}

/* With no polling, a lost wake-up is a hang. */
Test(completion, run_that_ends_as_a_wait_starts_is_seen) {
  USE_RUNTIME(.spin_us = -1);
  FOR_RANGE (i, 2) {
    STEP("quick", begin_side(i));
    kedge_plan *plan = PLAN();
    FOR_RANGE (k, 200) {
      kedge_run *run = submit(plan);
      for (uint64_t until = uv_hrtime() + 500 * (uint64_t)k; uv_hrtime() < until;) continue;
      expect_status(wait_then_poll(run), KEDGE_OK);
    }
  }
}

typedef struct {
  kedge_plan *other;
  kedge_run *run;
  kedge_status submit, poll, blocking[5];
} attempts_t;

static void attempt_everything(attempts_t *attempts) {
  attempts->submit = kedge_plan_submit(attempts->other, NULL, &attempts->run, NULL);
  attempts->poll = kedge_run_wait(attempts->run, 0, NULL);
  attempts->blocking[0] = kedge_run_wait(attempts->run, -1, NULL);
  attempts->blocking[1] = kedge_run_wait(attempts->run, PATIENCE_MS, NULL);
  attempts->blocking[2] = kedge_plan_run(attempts->other, NULL);
  attempts->blocking[3] = kedge_graph_run(graph, runtime, NULL);
  attempts->blocking[4] = kedge_runtime_close(runtime);
}

static int attempt_in_callback(kedge_task *task) {
  attempt_everything(task->run_user);
  return 0;
}

static void attempt_in_on_done(const kedge_error *result, void *user) {
  if (!result->status) attempt_everything(user);
}

Test(completion, callback_may_submit_and_poll_but_not_block) {
  USE_RUNTIME(.workers = 1);
  FOR_RANGE (in_on_done, 2) {
    begin_case("in %s", in_on_done ? "on_done" : "a node");
    gate_t *pending = gate_returning(KEDGE_PENDING);
    if (in_on_done) STEP("kernel");
    else KEDGE_ADD_CALLBACK(graph, .call = attempt_in_callback);
    kedge_plan *plan = PLAN();
    new_graph();
    STEP("other", KEDGE_HOST, .gate = pending);
    attempts_t made = {PLAN()};

    finish(SUBMIT(plan, .on_done = in_on_done ? attempt_in_on_done : NULL, .user = &made));
    must(made.submit);
    expect_status(made.poll, KEDGE_ERROR_TIMEOUT);
    FOR_EACH (status, made.blocking) expect_status(*status, KEDGE_ERROR_DEADLOCK);
    kedge_task_finish(await_task(pending, 0), 0);
    finish(made.run);
    kedge_run_release(made.run);
    pending->result = 0;
    run_once(made.other);
    expect_that(pending->arrivals == 2, "a call that was refused as a deadlock still started a run");
  }
}

typedef struct {
  kedge_plan *plan;
  kedge_run *run;
  volatile int ended;
} relay_t;

enum { LEGS = 7 };

static void release_and_resubmit(const kedge_error *result, void *user) {
  relay_t *relay = user;
  kedge_run_release(relay->run);
  if (result->status || relay->ended == LEGS - 1) kedge_plan_destroy(relay->plan);
  if (__atomic_add_fetch(&relay->ended, 1, __ATOMIC_SEQ_CST) == LEGS || result->status) return;
  kedge_plan_submit(relay->plan, KEDGE_DESC(kedge_run_desc, .on_done = release_and_resubmit, .user = relay),
                    &relay->run, NULL);
}

Test(completion, on_done_may_release_its_run_submit_the_next_and_destroy_the_plan) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    kedge_view x = INTS("x", KEDGE_PINNED);
    STEP("step", on, .updates = x, .digit = 1);
    relay_t chain = {PLAN()};
    forget(chain.plan);
    must(kedge_plan_submit(chain.plan, KEDGE_DESC(kedge_run_desc, .on_done = release_and_resubmit, .user = &chain),
                           &chain.run, &last_error));
    await_count(&chain.ended, LEGS);
    expect_all(x, 1111111);
  }
}

typedef struct {
  kedge_store *store;
  kedge_plan *plan;
  kedge_run *run;
} handles_t;

static void destroy_handle(handles_t *handles, char which) {
  switch (which) {
  case 'g': kedge_graph_destroy(graph); break;
  case 's': kedge_store_destroy(handles->store); break;
  case 'p': kedge_plan_destroy(handles->plan); break;
  case 'r': kedge_run_release(handles->run); break;
  default: expect_status(kedge_runtime_close(runtime), KEDGE_OK);
  }
}

static void count_sound_ending(const kedge_error *result, void *user) {
  if (!result->status) gate_pass(user);
}

/* Each letter destroys a handle: the graph, store, plan or run, and 'c' closes the runtime. Those before the bar do so
 * while the run is held. */
Test(completion, handles_may_be_destroyed_in_any_order) {
  static const char *const ORDERS[] = {"gspr|c", "rpsg|c", "p|csgr", "s|crpg", "|cgprs"};
  FOR_EACH (order, ORDERS) {
    begin_case("%s", *order);
    static gate_t held, ended;
    gate_close(&held);
    ended.arrivals = 0;
    USE_RUNTIME();
    handles_t handles = {0};
    must(kedge_store_create(runtime, KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = COUNT), &handles.store,
                            &last_error));
    kedge_view stored = kedge_add_store(graph, handles.store), x = INTS("x");
    STEP("held", KEDGE_HOST, .writes = stored, .digit = 1, .gate = &held);
    STEP("kernel", .reads = stored, .writes = x, .digit = 2);
    handles.plan = PLAN();
    handles.run = SUBMIT(handles.plan, .on_done = count_sound_ending, .user = &ended);
    const void *const OWNED[] = {runtime, graph, handles.plan, handles.run};
    FOR_EACH (handle, OWNED) forget(*handle);

    await_arrival(&held);
    for (const char *which = *order; *which; which++) {
      if (*which != '|') {
        destroy_handle(&handles, *which);
        continue;
      }
      gate_open(&held);
      await_arrival(&ended);
    }
    expect_all(x, 12);
  }
}
