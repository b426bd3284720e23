/* The mailbox: `on_loop` callbacks run on the thread that opened the runtime, when it dispatches or blocks. */
#include "suite.h"

#include <kedge/uv.h>
#include <poll.h>

static uv_thread_t opener;
static struct {
  volatile int calls, skips, cancels, endings, elsewhere;
  kedge_status status;
  kedge_task *task;
} seen;

static void open_here(void) {
  opener = uv_thread_self();
  fixture_open();
}

SUITE_OPENED_BY(mailbox, open_here);

static void note(volatile int *counter) {
  uv_thread_t uv_thread = uv_thread_self();
  if (!uv_thread_equal(&uv_thread, &opener)) seen.elsewhere++;
  ++*counter;
}

static int note_call(kedge_task *task) { return note(&seen.calls), task->user ? *(int *)task->user : 0; }
static int note_skip(kedge_task *task) { return note(&seen.skips), (int)task->arg_count; }
static int stay_pending(kedge_task *task) { return seen.task = task, KEDGE_PENDING; }
static void note_cancel(kedge_task *task) { note(&seen.cancels), kedge_task_finish(task, 0); }

static void note_ending(const kedge_error *result, void *user) {
  (void)user;
  seen.status = result->status;
  note(&seen.endings);
}

#define ON_LOOP(...) KEDGE_ADD_CALLBACK(graph, .on_loop = true, .on_skip = note_skip, __VA_ARGS__)
static kedge_run *submit_on_loop(kedge_plan *plan) { return SUBMIT(plan, .on_done = note_ending, .on_loop = true); }

static bool readable_within(int ms) { return poll(&(struct pollfd){kedge_runtime_fd(runtime), POLLIN}, 1, ms) == 1; }

static void await_mail(void) {
  if (!readable_within(PATIENCE_MS)) give_up("the descriptor did not become readable");
}

static void dispatch_until(const volatile int *counter, int count) {
  while (*counter < count) {
    await_mail();
    kedge_runtime_dispatch(runtime);
  }
}

/* A kernel, a callback on the loop, and a kernel. */
static kedge_plan *plan_sandwich(kedge_view x, gate_t *first) {
  STEP("before", .updates = x, .digit = 1, .gate = first);
  ON_LOOP(.call = note_call, .args = KEDGE_ARGS(kedge_update(x)));
  STEP("after", .updates = x, .digit = 2);
  return PLAN();
}

Test(mailbox, descriptor_is_readable_when_a_callback_is_due_and_only_dispatch_runs_it) {
  gate_t *first = new_gate();
  kedge_view x = INTS("x");
  kedge_plan *plan = plan_sandwich(x, first);
  FOR_RANGE (i, RUNS) {
    gate_close(first);
    kedge_run *run = submit_on_loop(plan);
    await_arrival(first);
    kedge_runtime_dispatch(runtime);
    expect(!readable_within(GRACE_MS));
    gate_open(first);
    await_mail();
    expect_status(kedge_run_wait(run, 0, NULL), KEDGE_ERROR_TIMEOUT);
    expect_eq(seen.calls, i);
    dispatch_until(&seen.endings, i + 1);
    expect_status(kedge_run_wait(run, 0, NULL), KEDGE_OK);
  }
  expect_eq(seen.calls, RUNS);
  expect_eq(seen.elsewhere, 0);
  expect_all(x, 121212);
}

Test(mailbox, on_skip_and_on_cancel_run_on_the_loop_too) {
  kedge_node pending = ON_LOOP(.call = stay_pending, .on_cancel = note_cancel);
  ON_LOOP(.call = note_call, .after = KEDGE_NODES(pending));
  kedge_run *run = submit_on_loop(PLAN());
  while (!seen.task) {
    await_mail();
    kedge_runtime_dispatch(runtime);
  }
  kedge_run_cancel(run);
  dispatch_until(&seen.endings, 1);
  expect_status(seen.status, KEDGE_ERROR_CANCELLED);
  expect_eq(seen.cancels, 1);
  expect_eq(seen.skips, 1);
  expect_eq(seen.calls + seen.elsewhere, 0);
}

Test(mailbox, failure_on_the_loop_skips_its_dependents) {
  ON_LOOP(.call = note_call, .after = KEDGE_NODES(ON_LOOP(.name = "culprit", .call = note_call, .user = &(int){5})));
  expect_end(submit_on_loop(PLAN()), KEDGE_ERROR_CALLBACK);
  expect_named("culprit");
  expect_eq(seen.calls, 1);
  expect_eq(seen.skips, 1);
}

Test(mailbox, blocking_calls_on_the_opening_thread_dispatch) {
  kedge_view x = INTS("x");
  kedge_plan *plan = plan_sandwich(x, NULL);
  finish(submit_on_loop(plan));
  run_once(plan);
  must(kedge_graph_run(graph, runtime, &last_error));
  kedge_run *run = submit(plan);
  must(kedge_run_join(run, (kedge_stream){0}, &last_error));
  expect_eq(seen.calls, 4);
  finish(run);
  expect_eq(seen.endings, 1);
  expect_eq(seen.elsewhere, 0);
  expect_all(x, 12121212);
}

static kedge_status wait_briefly(void *run) { return kedge_run_wait(run, GRACE_MS, NULL); }
static kedge_status close_runtime(void *closing) { return kedge_runtime_close(closing); }

static kedge_status elsewhere(kedge_status (*call)(void *), void *argument) {
  thread_call_t other;
  start_thread_call(&other, call, argument);
  await_count(&other.finished, 1);
  return join_thread_call(&other);
}

Test(mailbox, wait_on_another_thread_does_not_dispatch) {
  ON_LOOP(.call = note_call);
  kedge_run *run = submit(PLAN());
  await_mail();
  expect_status(elsewhere(wait_briefly, run), KEDGE_ERROR_TIMEOUT);
  expect_eq(seen.calls, 0);
  finish(run);
}

Test(mailbox, close_dispatches_what_is_left_on_any_thread) {
  ON_LOOP(.call = note_call);
  FOR_RANGE (away, 2) {
    USE_RUNTIME();
    kedge_plan *plan = PLAN();
    FOR_RANGE (i, 2) submit_on_loop(plan);
    await_mail();
    forget(runtime);
    expect_status(away ? elsewhere(close_runtime, runtime) : close_runtime(runtime), KEDGE_OK);
    expect_eq(seen.endings, 2 * (away + 1));
    expect_eq(seen.calls + seen.skips, seen.endings);
    expect_eq(seen.elsewhere, 4 * away);
  }
}

static int dispatch_and_block(kedge_task *task) {
  int before = seen.calls;
  kedge_runtime_dispatch(runtime);
  seen.status = kedge_plan_run(task->user, NULL);
  return seen.calls != before;
}

Test(mailbox, callback_on_the_loop_can_neither_block_nor_dispatch) {
  ON_LOOP(.call = note_call);
  kedge_plan *other = PLAN();
  new_graph();
  ON_LOOP(.call = dispatch_and_block, .user = other);
  kedge_plan *plan = PLAN();
  kedge_run *run = submit(plan);
  await_mail();
  kedge_run *behind = submit(other);
  finish(run);
  expect_status(seen.status, KEDGE_ERROR_DEADLOCK);
  finish(behind);
}

/* kedge/uv.h ----------------------------------------------------------------------------------------------------- */

static uv_loop_t loop;
static kedge_uv loop_link;

static void close_loop(void *unused) {
  (void)unused;
  kedge_uv_close(&loop_link, NULL);
  uv_run(&loop, UV_RUN_DEFAULT);
  expect_eq(uv_loop_close(&loop), 0);
}

static void open_loop(void) {
  if (uv_loop_init(&loop) || kedge_uv_start(&loop_link, &loop, runtime)) give_up("no loop");
  defer(close_loop, &loop);
}

Test(mailbox, live_run_keeps_a_libuv_loop_alive_and_an_idle_runtime_does_not) {
  gate_t *first = new_gate();
  kedge_plan *plan = plan_sandwich(INTS("x"), first);
  open_loop();
  FOR_RANGE (i, RUNS) {
    expect(!uv_loop_alive(&loop));
    gate_close(first);
    submit_on_loop(plan);
    expect(uv_run(&loop, UV_RUN_NOWAIT));
    gate_open(first);
    expect_eq(uv_run(&loop, UV_RUN_DEFAULT), 0);
    expect_eq(seen.endings, i + 1);
  }
  expect_eq(seen.elsewhere, 0);
}

Test(mailbox, run_from_before_the_link_with_nothing_on_the_loop_holds_it_until_its_end) {
  gate_t *held = gate_closed();
  STEP("held", .gate = held);
  kedge_run *run = submit(PLAN());
  open_loop();
  expect(uv_run(&loop, UV_RUN_NOWAIT));
  gate_open(held);
  expect_eq(uv_run(&loop, UV_RUN_DEFAULT), 0);
  expect_status(kedge_run_wait(run, 0, NULL), KEDGE_OK);
}

static kedge_status submit_unheld(void *plan) {
  return kedge_plan_submit(plan, KEDGE_DESC(kedge_run_desc, .on_done = note_ending, .on_loop = true), NULL, NULL);
}

static void stop_timer(uv_timer_t *timer) { uv_close((uv_handle_t *)timer, NULL); }

/* Only its own thread may touch a loop, so it learns of the run in its next turn, which a timer gives it here. */
Test(mailbox, run_from_another_thread_keeps_a_turning_loop_alive) {
  gate_t *first = gate_closed();
  kedge_plan *plan = plan_sandwich(INTS("x"), first);
  open_loop();
  must(elsewhere(submit_unheld, plan));
  await_mail();
  uv_timer_t timer;
  uv_timer_init(&loop, &timer);
  uv_timer_start(&timer, stop_timer, PATIENCE_MS, 0);
  uv_run(&loop, UV_RUN_NOWAIT);
  stop_timer(&timer);
  expect(uv_run(&loop, UV_RUN_NOWAIT));
  gate_open(first);
  expect_eq(uv_run(&loop, UV_RUN_DEFAULT), 0);
  expect_eq(seen.endings, 1);
  expect_eq(seen.elsewhere, 0);
}
