/* Live graphs when nodes fail, when the user errs, and when the runtime closes. */
#include "suite.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

SUITE_OPENED_BY(live_failure, fixture_open_devices);

/* Failure follows the data ----------------------------------------------------------------------------------------- */

Test(live_failure, failed_or_skipped_bytes_are_never_handed_out_until_they_are_overwritten) {
  FOR_RANGE (i, 2 * SIDES) {
    const kedge_place on = begin_side(i / 2);
    const bool fails = i % 2;
    gate_t *gate = gate_returning(fails ? 7 : KEDGE_SKIP), *reader = new_gate();
    OPEN_LIVE();
    kedge_view x = INTS("x"), y = INTS("y", .value = 1), z = INTS("z"), apart = INTS("apart");
    STEP("last good", on, .updates = y, .digit = 2);
    kedge_node source = STEP("source", KEDGE_HOST, .writes = x, .gate = gate);
    STEP("reader", on, .reads = x, .writes = y, .digit = 3, .gate = reader);
    STEP("by edge", on, .writes = z, .digit = 4, .after = KEDGE_NODES(source));
    STEP("apart", on, .updates = apart, .digit = 5);

    expect_status(await_access(kedge_read(x)), fails ? KEDGE_ERROR_CALLBACK : KEDGE_ERROR_CANCELLED);
    if (fails) expect(last_error.code == 7 && last_error.node.index == source.index);
    expect_status(await_access(kedge_update(y)), KEDGE_ERROR_CANCELLED);
    expect_named("y");
    if (fails) expect_named("source");
    expect_eq(last_error.code, fails ? 7 : 0);
    expect_status(await_access(kedge_read(z)), KEDGE_ERROR_CANCELLED);
    expect_acquired(apart, 5);
    expect_eq(reader->arrivals, 0);
    expect_eq(reader->skips, on == KEDGE_HOST);

    STEP("overwrite", on, .writes = kedge_slice(x, 0, 1), .digit = 6);
    expect_acquired(kedge_slice(x, 0, 1), 6);
    must(await_access(kedge_write(z)));
    set_all(z, 8);
    STEP("after the host", on, .updates = z, .digit = 9);
    expect_acquired(z, 89);
    expect_status(kedge_graph_finish(graph, PATIENCE_MS, &last_error), fails ? KEDGE_ERROR_CALLBACK : KEDGE_OK);
    expect_all(y, 12);
    STEP("cleared", on, .updates = y, .digit = 3, .after = KEDGE_NODES(source));
    end_live(KEDGE_OK);
    expect_all(y, 123);
  }
}

static int give_result(kedge_task *task) { return *(const int *)task->args[0].data; }

Test(live_failure, finish_gives_the_earliest_failure_and_names_a_node_by_its_number) {
  gate_t *late = gate_closed();
  late->result = 1;
  OPEN_LIVE();
  STEP("fine", .writes = INTS("x"));
  kedge_node first = STEP(NULL, KEDGE_HOST, .writes = INTS("y"), .gate = late);
  kedge_view z = INTS("z");
  KEDGE_ADD_CALLBACK(graph, .call = give_result, .args = KEDGE_ARGS(KEDGE_VALUE(2), kedge_write(z)));
  expect_status(await_access(kedge_read(z)), KEDGE_ERROR_CALLBACK);
  expect_mention("callback #2:");
  gate_open(late);
  end_live(KEDGE_ERROR_CALLBACK);
  expect_mention("callback #1:");
  expect(last_error.node.graph == first.graph && last_error.node.index == first.index);
}

/* The callback holds them back, so on CUDA the library calls and the kernels share one chunk. */
Test(live_failure, library_call_that_fails_skips_just_its_readers_in_its_chunk_and_after) {
  gate_t *gate = gate_closed();
  OPEN_LIVE();
  kedge_view x = INTS("x"), y = INTS("y", .value = 1), z = INTS("z", .value = 2), token = kedge_add_token(graph, NULL);
  const kedge_arg held = kedge_read(token);
  STEP("on the device", KEDGE_DEVICE(0), .updates = y, .digit = 3);
  STEP("hold", KEDGE_HOST, .gate = gate, .also = KEDGE_ARGS(kedge_write(token)));
  FOR_RANGE (i, 2)
    KEDGE_ADD_ENQUEUE(graph, .name = i ? "fails" : "works", .call = give_result, .cpu_call = give_result,
                      .place = KEDGE_DEVICE(0), .args = KEDGE_ARGS(KEDGE_VALUE(i), kedge_update(i ? x : z), held));
  STEP("skipped", KEDGE_DEVICE(0), .reads = x, .writes = y, .digit = 4);
  STEP("runs", KEDGE_DEVICE(0), .updates = z, .digit = 5);
  STEP("skipped elsewhere", KEDGE_DEVICE(1), .reads = y, .writes = kedge_slice(z, 0, COUNT), .digit = 6);
  STEP("clears", KEDGE_DEVICE(0), .writes = x, .digit = 7);
  gate_open(gate);
  expect_status(await_access(kedge_read(y)), KEDGE_ERROR_CANCELLED);
  expect_named("fails");
  expect_status(await_access(kedge_read(z)), KEDGE_ERROR_CANCELLED);
  expect_acquired(x, 7);
  end_live(KEDGE_ERROR_CALLBACK);
  expect_named("fails");
  expect_all(y, 13);
  expect_all(z, 25);
}

Test(live_failure, read_of_unwritten_scratch_fails_the_node) {
  OPEN_LIVE();
  kedge_view scratch = SCRATCH("scratch"), x = INTS("x");
  STEP("half", .writes = kedge_slice(scratch, 0, COUNT / 2));
  STEP("reader", .reads = scratch, .writes = x);
  end_live(KEDGE_ERROR_INVALID);
  expect_named("reader");
  expect_named("scratch");
  expect_mention("[50, 100)");
}

/* Misuse ----------------------------------------------------------------------------------------------------------- */

static void use_dropped(kedge_view x) {
  KEDGE_DROP_BUFFER(graph, .buffer = x);
  SCRATCH("takes its place");
  STEP("late", .updates = x);
}

static void drop_twice(kedge_view x) {
  FOR_RANGE (i, 2) KEDGE_DROP_BUFFER(graph, .buffer = x);
}

static void drop_part(kedge_view x) { KEDGE_DROP_BUFFER(graph, .buffer = kedge_slice(x, 0, 1)); }

static void drop_in_loop(kedge_view x) {
  KEDGE_BEGIN_LOOP(graph, .name = "open", .count = 2);
  KEDGE_DROP_BUFFER(graph, .buffer = x);
}

static void use_foreign(kedge_view x) {
  (void)x;
  kedge_graph *other = kedge_graph_create();
  STEP("foreign", .updates = KEDGE_ADD_BUFFER(other, .scratch = true, .type = KEDGE_I32, .count = COUNT));
  kedge_graph_destroy(other);
}

static void use_param(kedge_view x) { STEP("by run", .updates = x, .digit_of_run = true); }
static void add_same_home(kedge_view x) { add_again(x); }

static void use_external(kedge_view x) {
  (void)x;
  EXTERNAL("external");
}

static void add_late_edge(kedge_view x) {
  kedge_node first = STEP("first", .reads = x), second = STEP("second", .reads = x);
  kedge_add_edge(graph, second, first);
}

static void write_through_read(kedge_view x) {
  KEDGE_ADD_KERNEL(graph, .name = "wrong", .kernel = KERNEL(add_int), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_read(x), KEDGE_VALUE(1)));
}

static void pass_pointer(kedge_view x) {
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_int), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(KEDGE_VALUE(address_of(x)), KEDGE_VALUE(1)));
}

static void place_nowhere(kedge_view x) { STEP("far", KEDGE_DEVICE(63), .updates = x); }

static void write_read_only(kedge_view x) {
  (void)x;
  void *page = map_pages(COUNT * sizeof(int));
  expect_eq(mprotect(page, COUNT * sizeof(int), PROT_READ), 0);
  kedge_view table = INTS("table", .home = page);
  STEP("may read", .reads = table, .writes = SCRATCH("copy"));
  must(kedge_graph_status(graph, &last_error));
  STEP("may not write", .updates = table);
}

Test(live_failure, misuse_is_refused_at_once_and_earlier_results_still_go_home) {
  static const struct {
    void (*misuse)(kedge_view);
    const char *mention;
  } CASES[] = {{use_dropped, "was dropped"},
               {drop_twice, "was dropped"},
               {drop_part, "a part of buffer \"x\""},
               {drop_in_loop, "loop \"open\" is still open"},
               {use_foreign, "another graph"},
               {use_param, "run parameter"},
               {use_external, "is external"},
               {add_same_home, "overlap"},
               {add_late_edge, "`after`"},
               {write_through_read, "kernel \"wrong\": argument 1 only reads buffer \"x\""},
               {pass_pointer, "argument 1 is a raw pointer"},
               {place_nowhere, "device 63"},
               {write_read_only, "read-only"}};
  FOR_EACH (entry, CASES) {
    begin_case("%s", entry->mention);
    OPEN_LIVE();
    kedge_view x = INTS("x", .value = 1), other = INTS("other");
    STEP("earlier", .updates = x, .digit = 2);
    entry->misuse(x);
    expect_status(kedge_graph_status(graph, &last_error), KEDGE_ERROR_INVALID);
    expect_mention(entry->mention);
    expect_status(await_access(kedge_read(other)), KEDGE_ERROR_INVALID);
    expect_mention(entry->mention);
    end_live(KEDGE_ERROR_INVALID);
    expect_all(x, 12);
  }
}

static void expect_invalid(kedge_status status, const char *mention) {
  expect_status(status, KEDGE_ERROR_INVALID);
  expect_mention(mention);
}

Test(live_failure, acquire_that_is_refused_leaves_the_graph_as_it_was) {
  kedge_view foreign = INTS("foreign");
  expect_invalid(await_access(kedge_read(foreign)), "takes a live graph");
  expect_invalid(kedge_graph_finish(graph, 0, &last_error), "takes a live graph");
  expect_invalid(kedge_acquire(NULL, kedge_read(foreign), 0, &last_error), "NULL");
  OPEN_LIVE();
  kedge_view x = INTS("x"), dropped = INTS("dropped");
  KEDGE_DROP_BUFFER(graph, .buffer = dropped);
  expect_invalid(await_access(kedge_read(foreign)), "another graph");
  expect_invalid(await_access(kedge_read(dropped)), "was dropped");
  expect_invalid(await_access(kedge_read(kedge_slice(x, COUNT, 1))), "outside");
  expect_invalid(await_access(kedge_reduce(x, KEDGE_REDUCE_SUM)), "plain");
  expect_invalid(await_access(kedge_read(SCRATCH("scratch"))), "no home");
  expect_invalid(await_access(kedge_update(INTS("fixed", .constant = true))), "constant");
  expect_invalid(kedge_acquire_on(graph, kedge_read(x), (kedge_stream){0}, &last_error), "use kedge_acquire");
  expect_invalid(kedge_graph_run(graph, runtime, &last_error), "is live");
  KEDGE_BEGIN_LOOP(graph, .name = "open", .count = 2);
  STEP("step", .updates = x, .digit = 1);
  expect_invalid(await_access(kedge_read(x)), "still open");
  expect_invalid(kedge_graph_finish(graph, 0, &last_error), "still open");
  kedge_end(graph);
  expect_acquired(x, 11);
  end_live(KEDGE_OK);
}

typedef struct {
  kedge_view view;
  gate_t *gate;
  kedge_status acquired, finished;
} waiting_t;

static int try_to_wait(kedge_task *task) {
  waiting_t *waiting = task->user;
  waiting->acquired = kedge_acquire(graph, kedge_read(waiting->view), -1, NULL);
  waiting->finished = kedge_graph_finish(graph, -1, NULL);
  gate_pass(waiting->gate);
  return 0;
}

Test(live_failure, callback_and_enqueue_node_cannot_wait_for_their_graph) {
  FOR_RANGE (is_enqueue, 2) {
    begin_case("enqueue node: %d", is_enqueue);
    OPEN_LIVE();
    waiting_t waiting = {INTS("x"), new_gate()};
    if (is_enqueue) KEDGE_ADD_ENQUEUE(graph, .call = try_to_wait, .cpu_call = try_to_wait, .user = &waiting);
    else KEDGE_ADD_CALLBACK(graph, .call = try_to_wait, .user = &waiting);
    await_arrival(waiting.gate);
    end_live(KEDGE_OK);
    expect_status(waiting.acquired, KEDGE_ERROR_DEADLOCK);
    expect_status(waiting.finished, KEDGE_ERROR_DEADLOCK);
  }
}

Test(live_failure, plan_and_live_graph_cannot_have_one_home_at_once) {
  gate_t *gate = gate_closed();
  kedge_view x = INTS("x");
  kedge_graph *planned = graph;
  STEP("planned", KEDGE_HOST, .updates = x, .digit = 1, .gate = gate);
  kedge_plan *plan = PLAN();
  kedge_run *run = submit(plan);
  OPEN_LIVE();
  add_again(x);
  end_live(KEDGE_ERROR_INVALID);
  expect_mention("in use by a run");
  gate_open(gate);
  finish(run);

  OPEN_LIVE();
  kedge_view again = add_again(x);
  STEP("live", .updates = again, .digit = 2);
  expect_invalid(kedge_plan_run(plan, &last_error), "in use by a live graph");
  expect_invalid(kedge_graph_run(planned, runtime, &last_error), "in use by a live graph");
  KEDGE_DROP_BUFFER(graph, .buffer = again);
  run_once(plan);
  end_live(KEDGE_OK);
  expect_all(x, 121);
}

Test(live_failure, check_mode_catches_a_host_write_that_was_not_acquired) {
  enum { BY_NODE, BY_ACQUIRE, BY_FINISH, BY_DROP, WAYS };
  FOR_RANGE (way, WAYS) {
    begin_case("way %d", way);
    USE_RUNTIME(.check = true, .workers = WORKERS);
    OPEN_LIVE();
    kedge_view x = INTS("x"), y = INTS("y");
    set_all(x, 1); /* No node has used it yet. */
    STEP("first", .reads = x, .writes = y, .digit = 1);
    must(await_access(kedge_update(x)));
    set_all(x, 2);
    STEP("second", .reads = x, .writes = y, .digit = 1);
    expect_acquired(y, 21);
    expect_acquired(x, 2);
    address_of(x)[7] = 3;
    if (way == BY_NODE) STEP("third", .reads = x, .writes = y, .digit = 1);
    if (way == BY_ACQUIRE) expect_status(await_access(kedge_read(x)), KEDGE_ERROR_CHECK);
    if (way == BY_DROP) KEDGE_DROP_BUFFER(graph, .buffer = x);
    end_live(KEDGE_ERROR_CHECK);
    expect_mention("buffer \"x\" [7, 8) without acquiring");
  }
}

/* Leaving early ---------------------------------------------------------------------------------------------------- */

static int stay_pending(kedge_task *task) { return gate_pass(task->user), KEDGE_PENDING; }
static void give_in(kedge_task *task) { kedge_task_finish(task, KEDGE_SKIP); }

Test(live_failure, closing_the_runtime_cancels_what_waits_and_brings_results_home) {
  int x[COUNT] = {0}, y[COUNT] = {0};
  gate_t gate = {0};
  kedge_runtime *own;
  must(kedge_runtime_open(NULL, &own, &last_error));
  must(kedge_graph_open(own, NULL, &graph, &last_error));
  kedge_view done = INTS("x", .home = x), held = INTS("y", .home = y);
  kedge_node runs = STEP("runs", .updates = done, .digit = 2);
  KEDGE_ADD_CALLBACK(graph, .call = stay_pending, .on_cancel = give_in, .user = &gate, .after = KEDGE_NODES(runs),
                     .args = KEDGE_ARGS(kedge_update(held)));
  await_arrival(&gate);
  STEP("waits", .updates = held, .digit = 1);
  must(kedge_runtime_close(own));
  expect(x[0] == 2 && y[0] == 0);
  expect_status(await_access(kedge_read(done)), KEDGE_ERROR_CANCELLED);
  expect(!STEP("too late", .updates = done).graph);
  KEDGE_DROP_BUFFER(graph, .buffer = done);
  end_live(KEDGE_ERROR_CANCELLED);
}

static int destroy_own_graph(kedge_task *task) {
  gate_pass(task->user);
  kedge_graph_destroy(graph);
  gate_pass(task->user);
  return 0;
}

Test(live_failure, graph_that_a_callback_destroys_lasts_until_the_runtime_closes) {
  int x[COUNT] = {0};
  gate_t gate = {.closed = 1};
  kedge_runtime *own;
  must(kedge_runtime_open(NULL, &own, &last_error));
  must(kedge_graph_open(own, NULL, &graph, &last_error));
  kedge_node step = STEP("step", .updates = INTS("x", .home = x), .digit = 1);
  KEDGE_ADD_CALLBACK(graph, .call = destroy_own_graph, .user = &gate, .after = KEDGE_NODES(step));
  gate_open(&gate);
  await_count(&gate.arrivals, 2);
  must(kedge_runtime_close(own));
  expect_eq(x[0], 1);
  new_graph();
}

Test(live_failure, process_may_exit_with_nodes_pending, .exit_code = 42) {
  gate_t *gate = gate_closed();
  OPEN_LIVE();
  kedge_view held = INTS("held"), x = INTS("x");
  STEP("held", KEDGE_HOST, .updates = held, .gate = gate);
  STEP("waits", .updates = held);
  await_arrival(gate);
  FOR_RANGE (i, 1000) STEP("step", .updates = x, .digit = 1);
  exit(42);
}

Test(live_failure, forked_child_is_refused_and_does_not_hang) {
  OPEN_LIVE();
  kedge_view x = INTS("x");
  STEP("step", .updates = x, .digit = 1);
  expect_acquired(x, 1); /* Another thread may hold a lock of the allocator until then. */
  pid_t child = fork();
  if (!child) {
    alarm(PATIENCE_MS / 1000);
    FOR_RANGE (i, 1000) KEDGE_ADD_FILL(graph, .to = x);
    bool is_refused = kedge_graph_status(graph, NULL) == KEDGE_ERROR_UNSUPPORTED &&
                      await_access(kedge_read(x)) == KEDGE_ERROR_UNSUPPORTED;
    KEDGE_DROP_BUFFER(graph, .buffer = x);
    kedge_graph_destroy(graph);
    _exit(!is_refused);
  }
  int status;
  expect(waitpid(child, &status, 0) == child && status == 0);
  end_live(KEDGE_OK);
  expect_all(x, 1);
}
