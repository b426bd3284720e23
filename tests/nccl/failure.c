/* Nodes that are skipped, ranks that are late or gone, and bad input. */
#include "ranks.h"

#include <unistd.h>

typedef enum { PRESENT, FAILS, SKIPS, IS_CANCELLED, CAUSES } cause_t;
static cause_t cause; /* on rank 0 */
static atomic_int has_begun, may_end, reads;

static int decide(kedge_task *task) {
  if (rank || cause == PRESENT) return 0;
  if (cause != IS_CANCELLED) return cause == SKIPS ? KEDGE_SKIP : kedge_task_fail(task, "no input");
  has_begun = true;
  await_value(&may_end, true);
  return 0;
}

static int count_read(kedge_task *task) {
  (void)task;
  reads++;
  return 0;
}

static kedge_node add_doubtful_operation(const sheet_t *sheet, kedge_graph *graph) {
  kedge_node node = sheet_add_operation(sheet, graph, KEDGE_ADD_CALLBACK(graph, .name = "decide", .call = decide));
  /* The root of a broadcast writes nothing, so nothing there needs the node. */
  if (rank || sheet->kind != BROADCAST)
    KEDGE_ADD_CALLBACK(graph, .call = count_read, .args = KEDGE_ARGS(kedge_read(sheet->to)));
  return node;
}

static bool is_spoiled(const sheet_t *sheet) { return cause && rank && (sheet->kind != EXCHANGE || rank == 1); }

static void expect_result(const sheet_t *sheet, kedge_status status) {
  static const kedge_status OWN[] = {KEDGE_OK, KEDGE_ERROR_CALLBACK, KEDGE_OK, KEDGE_ERROR_CANCELLED};
  const bool is_done = !is_spoiled(sheet) && (rank || !cause);
  CHECK(status == (is_spoiled(sheet) ? KEDGE_ERROR_CALLBACK : OWN[rank ? PRESENT : cause]));
  if (is_spoiled(sheet)) CHECK(error_mentions("\"operation\": rank 0 gave nothing"));
  else CHECK(sheet_is(sheet, (int)cause, is_done));
  if (!rank && cause == FAILS) CHECK(error_mentions("no input"));
  CHECK(atomic_exchange(&reads, 0) == (is_done && (rank || sheet->kind != BROADCAST)));
}

/* Rank 0 is absent in a run on streams, and in runs that the others replay. The run after each must be sound. */
static const cause_t CAUSES_IN_TURN[] = {FAILS, PRESENT, SKIPS, IS_CANCELLED, FAILS, PRESENT};

static void expect_planned_absence(sheet_t *sheet) {
  kedge_graph *graph = open_graph(false);
  sheet_declare(sheet, graph);
  const kedge_node node = add_doubtful_operation(sheet, graph);
  kedge_plan *plan = plan_graph(graph, NULL);
  for (size_t i = 0; i < sizeof CAUSES_IN_TURN / sizeof *CAUSES_IN_TURN; i++) {
    begin_case("kind %d, run %zu", sheet->kind, i);
    cause = CAUSES_IN_TURN[i];
    has_begun = false;
    may_end = false;
    sheet_fill(sheet, (int)cause);
    kedge_run *run = submit(plan);
    if (!rank && cause == IS_CANCELLED) {
      await_value(&has_begun, true);
      kedge_run_cancel(run);
      may_end = true;
    }
    expect_result(sheet, kedge_run_wait(run, PATIENCE_MS, &error));
    const kedge_outcome own = !rank && cause ? KEDGE_NODE_SKIPPED : KEDGE_NODE_DONE;
    CHECK(kedge_run_outcome(run, node) == (is_spoiled(sheet) ? KEDGE_NODE_FAILED : own));
    kedge_run_release(run);
  }
  kedge_plan_destroy(plan);
  kedge_graph_destroy(graph);
}

static void expect_live_absence(sheet_t *sheet) {
  kedge_graph *graph = open_graph(true);
  sheet_declare(sheet, graph);
  for (int i = SKIPS; i >= PRESENT; i--) {
    begin_case("kind %d, live, cause %d", sheet->kind, i);
    cause = i;
    sheet_fill(sheet, i);
    add_doubtful_operation(sheet, graph);
    expect_result(sheet, kedge_graph_finish(graph, PATIENCE_MS, &error));
  }
  kedge_graph_destroy(graph);
}

/* A run that is cancelled while it is queued behind another takes part too. */
static void expect_queued_absence(void) {
  begin_case("queued");
  sheet_t sheet = {ALLREDUCE};
  kedge_graph *graph = open_graph(false);
  sheet_declare(&sheet, graph);
  sheet_add_operation(&sheet, graph, (kedge_node){0});
  kedge_plan *plan = plan_graph(graph, NULL);
  if (rank) meet_ranks();
  kedge_run *first = submit(plan), *second = submit(plan);
  if (!rank) {
    kedge_run_cancel(second);
    meet_ranks();
  }
  MUST(end_run(first));
  CHECK(end_run(second) == (rank ? KEDGE_ERROR_CALLBACK : KEDGE_ERROR_CANCELLED));
  kedge_plan_destroy(plan);
  kedge_graph_destroy(graph);
}

void test_absence(void) {
  for (kind_t kind = 0; kind < KINDS; kind++) {
    sheet_t sheet = {kind, kind % 2 ? PITCHED : PACKED};
    expect_planned_absence(&sheet);
    expect_live_absence(&sheet);
  }
  expect_queued_absence();
}

static int skip(kedge_task *task) {
  (void)task;
  return KEDGE_SKIP;
}

/* A value goes from each rank to the next. Rank 0 has none, so no rank may succeed. */
void test_spoiling_spreads(void) {
  int cell = 0;
  cause = FAILS;
  kedge_graph *graph = open_graph(false);
  kedge_view x = add_ints(graph, "x", &cell, 1, 1);
  if (rank) KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, .receives = KEDGE_NCCL_MESSAGES({x, rank - 1}));
  else KEDGE_ADD_CALLBACK(graph, .call = decide, .args = KEDGE_ARGS(kedge_write(x)));
  if (rank + 1 < ranks) KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, .sends = KEDGE_NCCL_MESSAGES({x, rank + 1}));
  CHECK(kedge_graph_run(graph, runtime, &error) == KEDGE_ERROR_CALLBACK);
  CHECK(error_mentions(rank ? "gave nothing" : "no input"));
  kedge_graph_destroy(graph);

  begin_case("all but one are absent");
  graph = open_graph(false);
  x = add_ints(graph, "x", &cell, 1, 1);
  if (rank) KEDGE_ADD_CALLBACK(graph, .call = skip, .args = KEDGE_ARGS(kedge_write(x)));
  KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .view = x, .reduction = KEDGE_REDUCE_SUM);
  CHECK(kedge_graph_run(graph, runtime, &error) == (rank ? KEDGE_OK : KEDGE_ERROR_CALLBACK));
  CHECK(rank || error_mentions(ranks == 2 ? "rank 1 gave nothing" : " ranks gave nothing"));
  kedge_graph_destroy(graph);
}

/* Bad input -------------------------------------------------------------------------------------------------------- */

static kedge_graph *graph;
static kedge_view x;

static void start_graph(void) {
  static int cells[12];
  graph = kedge_graph_create();
  x = add_ints(graph, "x", cells, 12, 1);
}

static void expect_refusal(kedge_status status, const char *text) {
  begin_case("%s", text);
  kedge_plan *plan = NULL;
  CHECK(kedge_plan_create(runtime, graph, NULL, &plan, &error) == status && error_mentions(text));
  kedge_graph_destroy(graph);
  start_graph();
}

void test_refusals(void) {
  const kedge_reduction sum = KEDGE_REDUCE_SUM;
  const kedge_status invalid = KEDGE_ERROR_INVALID;
  start_graph();
  KEDGE_NCCL_ADD_ALLREDUCE(graph, NULL, .view = x, .reduction = sum);
  expect_refusal(invalid, "NCCL node \"all-reduce\": its kedge_nccl is NULL");
  kedge_nccl_add_broadcast(graph, nccl, NULL);
  expect_refusal(invalid, "kedge_nccl_broadcast_desc is NULL");
  KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .view = x);
  expect_refusal(invalid, "`reduction` is 0");
  KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .reduction = sum);
  expect_refusal(invalid, "missing");
  KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .view = kedge_slice(x, 10, 5), .reduction = sum);
  expect_refusal(invalid, "\"x\"");
  kedge_view shorts = KEDGE_ADD_BUFFER(graph, .name = "shorts", .scratch = true, .type = KEDGE_I16, .count = 2);
  KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .view = shorts, .reduction = sum);
  expect_refusal(KEDGE_ERROR_UNSUPPORTED, "\"shorts\"");
  kedge_view floats = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_F32, .count = 12 / ranks);
  KEDGE_NCCL_ADD_REDUCE_SCATTER(graph, nccl, .from = x, .to = floats, .reduction = sum);
  expect_refusal(invalid, "differ in their `type`");
  KEDGE_NCCL_ADD_ALLGATHER(graph, nccl, .from = kedge_slice(x, 0, 1), .to = x);
  expect_refusal(invalid, "has 48 bytes");
  KEDGE_NCCL_ADD_BROADCAST(graph, nccl, .view = x, .root = ranks);
  expect_refusal(invalid, "its root is");
  KEDGE_NCCL_ADD_BROADCAST(
      graph, nccl,
      .view = KEDGE_ADD_WINDOW(
          graph, .bounds = x,
          .count = KEDGE_ADD_SIZE(graph, .from = kedge_typed(kedge_param(0, 4), KEDGE_KIND_INTEGER), .most = 4)));
  expect_refusal(invalid, "follows a size");
  KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, .sends = KEDGE_NCCL_MESSAGES({x, -1}));
  expect_refusal(invalid, "its peer is -1");
  KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, .sends = KEDGE_NCCL_MESSAGES({x, rank}));
  expect_refusal(invalid, "to its own rank");
  KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, .receives = KEDGE_NCCL_MESSAGES({x, !rank}, {kedge_slice(x, 11, 1), !rank}));
  expect_refusal(invalid, "receives overlap");
  KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, .sends = {NULL, 1});
  expect_refusal(invalid, "no items");
  KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, .receives = {&(kedge_nccl_message){x, 0}, 1025});
  expect_refusal(KEDGE_ERROR_LIMIT, "the most is 1024");
  KEDGE_BEGIN_LOOP(graph, .count = 2);
  KEDGE_NCCL_ADD_BROADCAST(graph, nccl, .view = x);
  kedge_end(graph);
  expect_refusal(invalid, "cannot be in a loop");

  /* This would make a node wait for a later one, which waits for its turn. */
  kedge_node first = KEDGE_NCCL_ADD_BROADCAST(graph, nccl, .view = kedge_slice(x, 0, 1));
  kedge_add_edge(graph, KEDGE_NCCL_ADD_BROADCAST(graph, nccl, .view = kedge_slice(x, 1, 1)), first);
  expect_refusal(KEDGE_ERROR_CYCLE, "broadcast");
  kedge_graph_destroy(graph);

  kedge_runtime *other = NULL;
  kedge_nccl *refused = NULL;
  MUST(kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .backend = KEDGE_BACKEND_CPU), &other, &error));
  CHECK(kedge_nccl_open(current_communicator(), other, NULL, &refused, &error) == KEDGE_ERROR_UNSUPPORTED && !refused);
  CHECK(kedge_nccl_open(NULL, runtime, NULL, &refused, &error) == invalid);
  MUST(kedge_runtime_close(other));
}

/* Aborts ----------------------------------------------------------------------------------------------------------- */

static kedge_plan *plan_sum(kedge_runtime *on) {
  static int cell;
  kedge_plan *plan = NULL;
  graph = kedge_graph_create();
  KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .name = "sum", add_ints(graph, "x", &cell, 1, 1), KEDGE_REDUCE_SUM);
  MUST(kedge_plan_create(on, graph, NULL, &plan, &error));
  kedge_graph_destroy(graph);
  return plan;
}

/* The run in flight fails by name, as does the one that is queued, and closing tells of the abort. */
static void expect_abort(kedge_plan *plan, const char *reason) {
  kedge_run *runs[] = {submit(plan), submit(plan)};
  for (int i = 0; i < 2; i++) {
    CHECK(end_run(runs[i]) == KEDGE_ERROR_CALLBACK);
    CHECK(error_mentions("\"sum\"") && error_mentions("has aborted") && error_mentions(reason));
  }
  kedge_plan_destroy(plan);
  CHECK(close_communicator() == KEDGE_ERROR_IO && error_mentions(reason));
}

/* Only the double has a second GPU for certain. */
void test_other_device(void) {
  if (!on_double) return;
  open_communicator(0);
  kedge_runtime *other = NULL;
  kedge_nccl *second = NULL;
  MUST(
      kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .ordinals = (int[]){1, 0}, .device_count = 2), &other, &error));
  MUST(kedge_nccl_open(current_communicator(), other, NULL, &second, &error));
  CHECK(kedge_nccl_device(second) == KEDGE_DEVICE(1));
  MUST(kedge_nccl_close(second, &error));
  MUST(kedge_runtime_close(other));

  MUST(kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .ordinals = (int[]){1}, .device_count = 1), &other, &error));
  CHECK(kedge_nccl_open(current_communicator(), other, NULL, &second, &error) == KEDGE_ERROR_INVALID);
  CHECK(error_mentions("is of GPU 0"));
  expect_abort(plan_sum(rank ? runtime : other), rank ? "asynchronous work" : "ran on another device");
  MUST(kedge_runtime_close(other));
}

/* Rank 0's live graph refuses the node's view after the node has drawn its ticket. */
void test_stopped_live_graph(void) {
  if (!on_double) return;
  static int cell;
  open_communicator(0);
  if (!rank) {
    kedge_graph *live = open_graph(true);
    KEDGE_NCCL_ADD_BROADCAST(live, nccl, .view = kedge_slice(add_ints(live, "x", &cell, 1, 1), 1, 1));
    CHECK(kedge_graph_finish(live, PATIENCE_MS, &error) == KEDGE_ERROR_INVALID);
    kedge_graph_destroy(live);
  }
  expect_abort(plan_sum(runtime), rank ? "asynchronous work" : "a live graph has stopped");
}

/* Rank 0 starts to count its collectives anew, so its vote is the one that it has cast before. */
void test_stale_bytes(void) {
  if (!on_double) return;
  open_communicator(0);
  kedge_plan *plan = plan_sum(runtime);
  MUST(end_run(submit(plan)));
  kedge_plan_destroy(plan);
  if (!rank) {
    MUST(kedge_nccl_close(nccl, &error));
    MUST(kedge_nccl_open(current_communicator(), runtime, NULL, &nccl, &error));
  }
  expect_abort(plan_sum(runtime), "stale bytes");
}

/* The first runs connect the ranks, and leave a CUDA Graph for the run that is aborted. */
static kedge_plan *warm_up(uint32_t timeout_ms) {
  open_communicator(0);
  kedge_plan *plan = plan_sum(runtime);
  MUST(end_run(submit(plan)));
  kedge_plan_destroy(plan);
  MUST(kedge_nccl_close(nccl, &error));
  MUST(kedge_nccl_open(current_communicator(), runtime, KEDGE_DESC(kedge_nccl_desc, .timeout_ms = timeout_ms), &nccl,
                       &error));
  plan = plan_sum(runtime);
  for (int i = 0; i < 2; i++) {
    meet_ranks();
    MUST(end_run(submit(plan)));
  }
  meet_ranks();
  return plan;
}

void test_timeout(void) {
  kedge_plan *plan = warm_up(rank ? 0 : 1000);
  if (!rank) expect_abort(plan, "within the `timeout_ms` of 1000");
  meet_ranks();
  if (!rank) return;
  kedge_plan_destroy(plan);
  MUST(kedge_nccl_close(nccl, &error));
  nccl = NULL;
  CHECK(!ncclCommAbort(current_communicator()));
}

/* The real NCCL may not notice on every rank, which is what the timeout is for. */
void test_lost_rank(void) {
  kedge_plan *plan = warm_up(on_double ? 0 : 3000);
  if (rank == ranks - 1) _exit(0);
  expect_abort(plan, on_double ? "asynchronous work gave NCCL's error 6" : "its communicator");
  if (!on_double) printf("[%s] ", error.message);
}
