/* What the nodes give, in which order they run, and what they overlap. */
#include "ranks.h"

#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 3 }; /* on streams, captured, and replayed */

static void expect_planned_results(sheet_t *sheet) {
  kedge_graph *graph = open_graph(false);
  sheet_declare(sheet, graph);
  sheet_add_operation(sheet, graph, (kedge_node){0});
  kedge_plan *plan = plan_graph(graph, NULL);
  kedge_graph_destroy(graph);
  kedge_plan_info before = {sizeof before}, after = {sizeof after};
  for (int round = 0; round < ROUNDS; round++) {
    kedge_plan_describe(plan, &before);
    sheet_fill(sheet, round);
    kedge_run *run = submit(plan);
    MUST(kedge_run_wait(run, PATIENCE_MS, &error));
    CHECK(sheet_is(sheet, round, true));
    kedge_plan_describe(plan, &after);
    const bool replays = !round || getenv("KEDGE_CHECK") || after.segments_streamed == before.segments_streamed;
    if (!replays) (void)kedge_run_write_report(run, stderr, NULL);
    CHECK(replays);
    kedge_run_release(run);
  }
  kedge_plan_destroy(plan);
}

/* The second buffer has the first's shape and another address, so a capture must be patched. */
static void expect_live_results(const sheet_t *model) {
  sheet_t sheets[] = {*model, *model};
  kedge_graph *graph = open_graph(true);
  for (int i = 0; i < 2; i++) sheet_declare(&sheets[i], graph);
  for (int round = 0; round < ROUNDS; round++) {
    sheet_t *sheet = &sheets[round == ROUNDS - 1];
    MUST(kedge_acquire(graph, kedge_write(sheet->whole), PATIENCE_MS, &error));
    sheet_fill(sheet, round);
    sheet_add_operation(sheet, graph, (kedge_node){0});
    MUST(kedge_acquire(graph, kedge_read(sheet->whole), PATIENCE_MS, &error));
    CHECK(sheet_is(sheet, round, true));
  }
  MUST(kedge_graph_finish(graph, PATIENCE_MS, &error));
  kedge_graph_destroy(graph);
}

void test_results(void) {
  for (kind_t kind = 0; kind < KINDS; kind++)
    for (layout_t layout = 0; layout < LAYOUTS; layout++) {
      sheet_t sheet = {kind, layout};
      begin_case("kind %d, layout %d", kind, layout);
      expect_planned_results(&sheet);
      begin_case("kind %d, layout %d, live", kind, layout);
      expect_live_results(&sheet);
    }
}

static int count_arrival(kedge_task *task) {
  (void)task;
  (*shared_word)++;
  return 0;
}

static int expect_all_arrived(kedge_task *task) { return *shared_word == ranks ? 0 : kedge_task_fail(task, "early"); }

/* The second node also sends two messages to its own rank, one of them with no bytes. */
void test_barrier(void) {
  int cells[2] = {rank + 1, 0};
  kedge_graph *graph = open_graph(false);
  kedge_view token = kedge_add_token(graph, "token"), signal = kedge_add_token(graph, "signal");
  kedge_view x = add_ints(graph, "x", cells, 2, 1);
  KEDGE_ADD_CALLBACK(graph, .call = count_arrival, .args = KEDGE_ARGS(kedge_write(token)));
  KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .view = token);
  KEDGE_ADD_CALLBACK(graph, .call = expect_all_arrived, .args = KEDGE_ARGS(kedge_read(token)));
  KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, .sends = KEDGE_NCCL_MESSAGES({token, rank}, {kedge_slice(x, 0, 1), rank}),
                          .receives = KEDGE_NCCL_MESSAGES({signal, rank}, {kedge_slice(x, 1, 1), rank}));
  if (!rank) KEDGE_NCCL_ADD_EXCHANGE(graph, nccl, .name = "no messages");
  MUST(kedge_graph_run(graph, runtime, &error));
  CHECK(cells[1] == rank + 1);
  kedge_graph_destroy(graph);
}

/* Order ------------------------------------------------------------------------------------------------------------ */

/* In the serial order: two nodes of a run, one of a live graph, and two of another run. */
enum { SUMS = 5, LIVE_SUM = 2 };
static atomic_int produced;
static int sums[SUMS];

static int position_of(const kedge_task *task) {
  return *(const int *)task->args[1].data + (int)task->run_index * (LIVE_SUM + 1);
}

/* On odd ranks the inputs become ready last first. */
static int produce(kedge_task *task) {
  if (rank % 2) await_value(&produced, SUMS - 1 - position_of(task));
  *(int *)task->args[0].data = (rank + 1) << (4 * position_of(task));
  produced++;
  return 0;
}

static int keep_sum(kedge_task *task) {
  sums[position_of(task)] = *(const int *)task->args[0].data;
  return 0;
}

static void add_sum(kedge_graph *graph, int position) {
  kedge_view x = add_ints(graph, "x", NULL, 1, 1);
  KEDGE_ADD_CALLBACK(graph, .call = produce, .args = KEDGE_ARGS(kedge_write(x), KEDGE_VALUE(position)));
  KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .view = x, .reduction = KEDGE_REDUCE_SUM);
  KEDGE_ADD_CALLBACK(graph, .call = keep_sum, .args = KEDGE_ARGS(kedge_read(x), KEDGE_VALUE(position)));
}

static void expect_order(kedge_plan *first, kedge_plan *last) {
  produced = 0;
  kedge_graph *live = open_graph(true);
  kedge_run *first_run = submit(first);
  add_sum(live, LIVE_SUM);
  kedge_run *last_run = submit(last);
  MUST(end_run(first_run));
  MUST(end_run(last_run));
  MUST(kedge_graph_finish(live, PATIENCE_MS, &error));
  kedge_graph_destroy(live);
  for (int i = 0; i < SUMS; i++) CHECK(sums[i] == (ranks * (ranks + 1) / 2) << (4 * i));
  memset(sums, 0, sizeof sums);
}

static kedge_plan *plan_sums(int first_position) {
  kedge_graph *graph = open_graph(false);
  for (int i = 0; i < LIVE_SUM; i++) add_sum(graph, first_position + i);
  kedge_plan *plan = plan_graph(graph, KEDGE_DESC(kedge_plan_desc, .max_in_flight = 2));
  kedge_graph_destroy(graph);
  return plan;
}

void test_order(void) {
  kedge_plan *plans[] = {plan_sums(0), plan_sums(LIVE_SUM + 1), plan_sums(0)};
  begin_case("two plans");
  expect_order(plans[0], plans[1]);
  begin_case("two runs of one plan");
  expect_order(plans[2], plans[2]);
  for (int i = 0; i < 3; i++) kedge_plan_destroy(plans[i]);
}

/* Each rank has another limit, and the buffers take several times any of those. */
void test_memory_limit(void) {
  enum { BUFFERS = 6, COUNT = 4096, RUNS = 3 };
  static int cells[BUFFERS][COUNT];
  const size_t limit = sizeof *cells * (size_t)(rank + 3) / 2;
  for (int is_live = 0; is_live < 2; is_live++) {
    begin_case(is_live ? "live" : "planned");
    const kedge_live_desc live = {sizeof live, .memory_limit = limit, .max_pending = 8};
    kedge_graph *graph = is_live ? NULL : kedge_graph_create();
    if (is_live) MUST(kedge_graph_open(runtime, &live, &graph, &error));
    kedge_view views[BUFFERS];
    for (int i = 0; i < BUFFERS; i++) {
      cells[i][COUNT - 1] = i + 1;
      views[i] = add_ints(graph, "x", cells[i], COUNT, 1);
    }
    for (int i = 0; i < BUFFERS * (is_live ? RUNS : 1); i++)
      KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .view = views[i % BUFFERS], .reduction = KEDGE_REDUCE_SUM);
    if (is_live) {
      MUST(kedge_graph_finish(graph, PATIENCE_MS, &error));
    } else {
      kedge_plan *plan = plan_graph(graph, KEDGE_DESC(kedge_plan_desc, .memory_limit = limit));
      kedge_run *runs[RUNS];
      for (int i = 0; i < RUNS; i++) runs[i] = submit(plan);
      for (int i = 0; i < RUNS; i++) MUST(end_run(runs[i]));
      kedge_plan_destroy(plan);
    }
    kedge_graph_destroy(graph);
    for (int i = 0; i < BUFFERS; i++) CHECK(cells[i][COUNT - 1] == (i + 1) * ranks * ranks * ranks);
  }
}

/* The other ranks join in only once rank 0 has done other device work, and closing is refused meanwhile. */
void test_overlap(void) {
  int cell = 1;
  kedge_graph *graph = open_graph(false);
  KEDGE_NCCL_ADD_ALLREDUCE(graph, nccl, .view = add_ints(graph, "x", &cell, 1, 1), .reduction = KEDGE_REDUCE_MIN);
  kedge_view other = add_ints(graph, "other", NULL, 1000, 1);
  KEDGE_ADD_FILL(graph, .to = other);
  KEDGE_ADD_ENQUEUE(graph, .call = do_nothing, .args = KEDGE_ARGS(kedge_update(other)), .replayable = true);
  if (!rank) KEDGE_ADD_CALLBACK(graph, .call = count_arrival, .args = KEDGE_ARGS(kedge_read(other)));
  kedge_plan *plan = plan_graph(graph, NULL);
  for (int round = 0; round < ROUNDS; round++) {
    kedge_run *run = rank ? NULL : submit(plan);
    await_value(shared_word, round + 1);
    if (run) CHECK(kedge_nccl_close(nccl, &error) == KEDGE_ERROR_INVALID && error_mentions("1 pending"));
    meet_ranks();
    MUST(end_run(run ? run : submit(plan)));
  }
  kedge_plan_destroy(plan);
  kedge_graph_destroy(graph);
}
