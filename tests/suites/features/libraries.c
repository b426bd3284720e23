/* What a library needs to add nodes of its own. */
#include "suite.h"

SUITE(libraries);

/* Tickets ---------------------------------------------------------------------------------------------------------- */

enum { MOST_RUNS = 2 };

typedef struct {
  volatile int drawn[MOST_RUNS], count;
} ticket_log_t;

static int log_ticket(kedge_task *task) {
  ticket_log_t *log = task->user;
  log->drawn[task->run_index] = (int)task->ticket;
  __atomic_fetch_add(&log->count, 1, __ATOMIC_SEQ_CST);
  return 0;
}

static void add_drawer(uint64_t *tickets, ticket_log_t *log, kedge_node after) {
  KEDGE_ADD_CALLBACK(graph, .call = log_ticket, .on_skip = log_ticket, .user = log, .after = KEDGE_NODES(after),
                     .tickets = tickets);
}

Test(libraries, tickets_go_by_submits_and_then_nodes_whichever_is_called_first) {
  uint64_t tickets = 10;
  ticket_log_t held = {0}, unheld = {0}, other = {0};
  gate_t *slow = gate_closed();
  add_drawer(&tickets, &held, STEP("slow", KEDGE_HOST, .gate = slow));
  add_drawer(&tickets, &unheld, (kedge_node){0});
  kedge_plan *plan = PLAN(.max_in_flight = 2);
  new_graph();
  add_drawer(&tickets, &other, (kedge_node){0});

  kedge_run *first = submit(plan), *between = submit(PLAN()), *second = submit(plan);
  finish(between);
  await_count(&unheld.count, 2);
  expect_eq(held.count, 0);
  gate_open(slow);
  finish(first);
  finish(second);
  const int drawn[] = {held.drawn[0], unheld.drawn[0], other.drawn[0], held.drawn[1], unheld.drawn[1], (int)tickets};
  FOR_RANGE (i, LENGTH(drawn)) expect_eq(drawn[i], 10 + i);
}

Test(libraries, a_cancelled_run_hands_in_its_ticket_and_a_refused_one_draws_none) {
  uint64_t tickets = 0;
  ticket_log_t log = {0};
  gate_t *slow = gate_closed();
  add_drawer(&tickets, &log, STEP("slow", KEDGE_HOST, .gate = slow, .digit_of_run = true));
  kedge_plan *plan = PLAN();
  kedge_run *running = submit_digit(plan, 1);
  expect_status(kedge_plan_submit(plan, NULL, NULL, &last_error), KEDGE_ERROR_INVALID);
  kedge_run *queued = submit_digit(plan, 2);
  kedge_run_cancel(queued);
  gate_open(slow);
  finish(running);
  expect_end(queued, KEDGE_ERROR_CANCELLED);
  expect_eq(log.drawn[1], 1);
  expect_eq(tickets, 2);
}

/* Causes ----------------------------------------------------------------------------------------------------------- */

static int note_cause(kedge_task *task) { return kedge_task_cause(task, task->user), 0; }

/* The node that fails or skips (the culprit) reaches the node that observes it (the witness) through a node on that
 * side. */
static kedge_node add_witness(const char *name, gate_t *culprit, kedge_place on, kedge_error *cause) {
  kedge_view x = SCRATCH("x"), y = SCRATCH("y");
  STEP(name, KEDGE_HOST, .writes = x, .gate = culprit);
  STEP("between", on, .reads = x, .writes = y);
  cause->status = KEDGE_ERROR_IO;
  return KEDGE_ADD_CALLBACK(graph, .call = note_cause, .on_skip = note_cause, .user = cause,
                            .args = KEDGE_ARGS(kedge_read(y)));
}

Test(libraries, a_skipped_task_tells_a_failure_before_it_from_one_beside_it) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    kedge_error of_failure, of_skip, of_nothing;
    gate_t *skipper = gate_returning(KEDGE_SKIP);
    gate_close(skipper);
    kedge_node told = add_witness("culprit", gate_returning(42), on, &of_failure);
    add_witness("skipper", skipper, on, &of_skip);
    add_witness("sound", new_gate(), on, &of_nothing);
    gate_t *after_failure = new_gate();
    STEP("after", KEDGE_HOST, .gate = after_failure, .after = KEDGE_NODES(told));
    kedge_run *run = submit(PLAN());
    await_count(&after_failure->skips, 1);
    gate_open(skipper);
    expect_end(run, KEDGE_ERROR_CALLBACK);
    expect_status(of_failure.status, KEDGE_ERROR_CALLBACK);
    expect(of_failure.code == 42 && strstr(of_failure.message, "culprit"));
    expect_status(of_skip.status, KEDGE_OK);
    expect_status(of_nothing.status, KEDGE_OK);
  }
}

Test(libraries, a_skipped_task_tells_of_a_cancel) {
  kedge_error cause;
  gate_t *slow = gate_closed();
  add_witness("slow", slow, 0, &cause);
  kedge_run *run = submit(PLAN());
  await_arrival(slow);
  kedge_run_cancel(run);
  gate_open(slow);
  expect_end(run, KEDGE_ERROR_CANCELLED);
  expect_status(cause.status, KEDGE_ERROR_CANCELLED);
  expect_status(kedge_task_cause(NULL, &last_error), KEDGE_ERROR_INVALID);
}

/* Graphs ----------------------------------------------------------------------------------------------------------- */

static void count_release(void *count) { __atomic_fetch_add((int *)count, 1, __ATOMIC_SEQ_CST); }

Test(libraries, what_a_graph_keeps_outlasts_it_its_plans_and_their_runs) {
  int early = 0, late = 0;
  gate_t *slow = gate_closed();
  STEP("slow", .gate = slow);
  kedge_graph_keep(graph, count_release, &early);
  kedge_plan *plan = PLAN();
  kedge_graph_keep(graph, count_release, &late);
  must(kedge_plan_submit(plan, NULL, NULL, &last_error));
  forget(plan);
  kedge_plan_destroy(plan);
  expect_eq(early + late, 0);
  forget(graph);
  kedge_graph_destroy(graph);
  expect(!early && late == 1);
  gate_open(slow);
  await_count(&early, 1);
}

Test(libraries, a_graph_keeps_the_first_error_that_it_is_given_and_nothing_more) {
  int released = 0;
  kedge_graph_fail(graph, KEDGE_ERROR_LIMIT, "100%s of it");
  kedge_graph_fail(graph, KEDGE_ERROR_IO, "later");
  kedge_graph_keep(graph, count_release, &released);
  kedge_graph_keep(NULL, count_release, &released);
  expect_eq(released, 2);
  expect_refusal(KEDGE_ERROR_LIMIT, NULL, NULL);
  expect(!strcmp(last_error.message, "100%s of it"));

  kedge_graph_fail(graph, KEDGE_OK, NULL);
  expect_refusal(KEDGE_ERROR_INVALID, NULL, NULL);
}

static void expect_buffer(kedge_view view, kedge_type type, size_t element_size, const char *label) {
  kedge_buffer_info info = {sizeof info};
  must(kedge_buffer_describe(graph, view, &info, &last_error));
  expect_that(info.type == type && info.element_size == element_size && !strcmp(info.label, label),
              "%s has type %d and elements of %zu bytes", info.label, info.type, info.element_size);
}

Test(libraries, a_view_tells_of_its_buffer) {
  kedge_view x = INTS("x");
  expect_buffer(kedge_slice(x, 1, 2), KEDGE_I32, sizeof(int), "buffer \"x\"");
  expect_buffer(KEDGE_ADD_BUFFER(graph, .scratch = true, .element_size = 3, .count = 1), 0, 3, "scratch #1");
  expect_buffer(kedge_add_token(graph, "turn"), 0, 0, "token \"turn\"");
  expect_status(kedge_buffer_describe(graph, x, NULL, &last_error), KEDGE_ERROR_INVALID);
  new_graph();
  INTS("y");
  expect_status(kedge_buffer_describe(graph, x, &(kedge_buffer_info){0}, &last_error), KEDGE_ERROR_INVALID);
  expect_mention("not of this graph");
}
