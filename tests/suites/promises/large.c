/* Limits that take seconds and gigabytes to reach. They run when KEDGE_TEST_LARGE is set. */
#include "suite.h"

enum { MOST_NODES = 1 << 24, MOST_BUFFERS = 1 << 24, MOST_EDGES = 1 << 27, MOST_QUEUED = 1 << 20, CHAIN = 1000000 };

static void open_if_asked(void) {
  if (!getenv("KEDGE_TEST_LARGE")) cr_skip("set KEDGE_TEST_LARGE=1");
  fixture_open();
}

SUITE_OPENED_BY(large, open_if_asked);

static void expect_limit_at(int most, void (*add_one)(void)) {
  FOR_RANGE (i, most) add_one();
  expect_status(kedge_graph_status(graph, &last_error), KEDGE_OK);
  add_one();
  expect_refusal(KEDGE_ERROR_LIMIT, NULL, NULL);
}

static kedge_node ends[2];

static void add_join(void) { KEDGE_ADD_CALLBACK(graph, .call = NULL); }
static void add_token(void) { kedge_add_token(graph, NULL); }
static void add_edge(void) { kedge_add_edge(graph, ends[0], ends[1]); }

/* One test, so that their memory is never needed at once. */
Test(large, too_many_nodes_buffers_or_edges) {
  begin_case("nodes");
  expect_limit_at(MOST_NODES, add_join);
  begin_case("buffers");
  expect_limit_at(MOST_BUFFERS, add_token);
  begin_case("edges");
  FOR_EACH (end, ends) *end = STEP("end", KEDGE_HOST);
  expect_limit_at(MOST_EDGES, add_edge);
}

Test(large, too_many_queued_runs) {
  gate_t *held = gate_closed();
  STEP("held", KEDGE_HOST, .gate = held);
  kedge_plan *plan = PLAN();
  submit(plan);
  await_arrival(held);
  FOR_RANGE (i, MOST_QUEUED - 1) must(kedge_plan_submit(plan, NULL, NULL, &last_error));
  kedge_run *last = submit(plan);
  expect_status(kedge_plan_submit(plan, NULL, NULL, &last_error), KEDGE_ERROR_LIMIT);
  gate_open(held);
  expect_status(kedge_run_wait(last, -1, &last_error), KEDGE_OK);
  expect_eq(held->arrivals, 1 + MOST_QUEUED);
}

static int count_call(kedge_task *task) {
  ++*(int *)task->args[0].data;
  return ((gate_t *)task->user)->result;
}

/* Runs a chain that counts its calls, then one that skips all but its first node. */
static kedge_status run_long_chain(void *counter) {
  gate_t verdict = {0};
  kedge_graph *chain = kedge_graph_create();
  kedge_view count = KEDGE_ADD_BUFFER(chain, .home = counter, .type = KEDGE_I32, .count = 1);
  FOR_RANGE (i, CHAIN)
    KEDGE_ADD_CALLBACK(chain, .call = count_call, .user = &verdict, .args = KEDGE_ARGS(kedge_update(count)));
  kedge_plan *plan = NULL;
  kedge_status status = kedge_plan_create(runtime, chain, NULL, &plan, &last_error);
  if (!status) status = kedge_plan_run(plan, &last_error);
  verdict.result = KEDGE_SKIP;
  if (!status) status = kedge_plan_run(plan, &last_error);
  kedge_plan_destroy(plan);
  kedge_graph_destroy(chain);
  return status;
}

Test(large, chain_of_a_million_nodes_needs_little_stack) {
  int calls = 0;
  thread_call_t small_stack;
  start_thread_call(&small_stack, run_long_chain, &calls);
  expect_status(join_thread_call(&small_stack), KEDGE_OK);
  expect_eq(calls, CHAIN + 1);
}
