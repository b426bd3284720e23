/* pthread_cancel of a thread that is inside kedge spoils nothing. */
#include "suite.h"

#include <pthread.h>

SUITE(thread_cancel);

static pthread_t start(void *(*body)(void *), void *argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, body, argument)) give_up("no thread");
  return thread;
}

static void expect_cancelled(pthread_t thread) {
  void *result = NULL;
  pthread_join(thread, &result);
  expect(result == PTHREAD_CANCELED);
}

static void *wait_for_ever(void *run) {
  kedge_run_wait(run, -1, NULL);
  return NULL;
}

static void *wait_for_long(void *run) {
  kedge_run_wait(run, PATIENCE_MS, NULL);
  return NULL;
}

static void *join_default_stream(void *run) {
  kedge_run_join(run, (kedge_stream){0}, NULL);
  return NULL;
}

Test(thread_cancel, a_wait_and_a_join_are_cancellation_points) {
  void *(*const waits[])(void *) = {wait_for_ever, wait_for_long, join_default_stream};
  gate_t *held = gate_returning(KEDGE_PENDING);
  STEP("held", KEDGE_HOST, .writes = INTS("x"), .gate = held);
  kedge_run *run = submit(PLAN());
  kedge_task *task = await_task(held, 0);
  pthread_t survivor = start(wait_for_ever, run);
  FOR_EACH (body, waits)
    FOR_RANGE (asleep, 2) {
      pthread_t thread = start(*body, run);
      if (asleep) uv_sleep(5 * GRACE_MS);
      pthread_cancel(thread);
      expect_cancelled(thread);
    }
  kedge_task_finish(task, 0);
  pthread_join(survivor, NULL);
  finish(run);
}

static int count_call(kedge_task *task) {
  pthread_testcancel();
  ++*(int *)task->user;
  return 0;
}

typedef struct {
  FILE *out;
  int calls, failures;
  bool reached_end;
} life_t;

/* With a request pending from the start, any cancellation point inside these calls would end the thread there. */
static void *live_with_a_request_pending(void *given) {
  life_t *life = given;
  static int home[COUNT];
  kedge_runtime *opened = NULL;
  kedge_plan *plan = NULL;
  kedge_store *store = NULL;
  kedge_run *runs[2] = {0};
  void *block = NULL;
  pthread_cancel(pthread_self());

  life->failures += !!kedge_runtime_open(NULL, &opened, NULL);
  life->failures += !!kedge_alloc(opened, KEDGE_DEVICE(0), COUNT, &block, NULL);
  life->failures +=
      !!kedge_store_create(opened, KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = COUNT), &store, NULL);
  kedge_graph *built = kedge_graph_create();
  kedge_view x = KEDGE_ADD_BUFFER(built, .home = home, .type = KEDGE_I32, .count = COUNT);
  KEDGE_ADD_FILL(built, .to = x);
  KEDGE_ADD_CALLBACK(built, .call = count_call, .user = &life->calls, .on_loop = true);
  life->failures += !!kedge_graph_run(built, opened, NULL);
  life->failures += !!kedge_plan_create(opened, built, NULL, &plan, NULL);
  life->failures += !!kedge_plan_write_dot(plan, life->out, NULL);
  FOR_EACH (run, runs)
    life->failures += !!kedge_plan_submit(plan, KEDGE_DESC(kedge_run_desc, .trace = true), run, NULL);
  kedge_run_cancel(runs[1]);
  kedge_runtime_dispatch(opened);
  life->failures += !!kedge_plan_run(plan, NULL);
  life->failures += !!kedge_run_write_report(runs[0], life->out, NULL);
  life->failures += !!kedge_run_write_trace(runs[0], life->out, NULL);
  kedge_free(opened, block);
  life->failures += !!kedge_runtime_close(opened);
  kedge_store_destroy(store);
  kedge_graph_destroy(built);
  kedge_plan_destroy(plan);
  FOR_EACH (run, runs) kedge_run_release(*run);

  life->reached_end = true;
  pthread_testcancel();
  return NULL;
}

Test(thread_cancel, every_other_call_leaves_the_request_pending) {
  life_t lived = {.out = tmpfile()};
  if (!lived.out) give_up("no temporary file");
  expect_cancelled(start(live_with_a_request_pending, &lived));
  expect(lived.reached_end);
  expect_eq(lived.failures, 0);
  expect_eq(lived.calls, 3);
  if (lived.reached_end) fclose(lived.out);
}
