/* Check mode finds what the host does wrong around its nodes: with tasks, memory, constants and element types. */
#include "suite.h"

static void open_checking(void) {
  USE_RUNTIME(.workers = WORKERS, .check = true);
  new_graph();
}

SUITE_OPENED_BY(check_host, open_checking);

static kedge_status take_finding(void) { return kedge_runtime_take_finding(runtime, &last_error); }

/* Finishing twice -------------------------------------------------------------------------------------------------- */

static void expect_second_finish_named(void) {
  expect_named("producer");
  expect_mention("kedge_task_finish");
  expect_mention("exactly once");
}

/* Returns the task of a run that has ended, and whose plan is gone. */
static kedge_task *make_ended_task(void) {
  gate_t *pending = gate_returning(KEDGE_PENDING);
  new_graph();
  STEP("producer", KEDGE_HOST, .gate = pending);
  kedge_plan *plan = PLAN();
  kedge_run *run = submit(plan);
  kedge_task *task = await_task(pending, 0);
  kedge_task_finish(task, 0);
  finish(run);
  forget(run);
  forget(plan);
  kedge_run_release(run);
  kedge_plan_destroy(plan);
  new_graph();
  return task;
}

Test(check_host, late_second_finish_does_not_end_or_fail_the_task_of_the_next_run) {
  gate_t *pending = gate_returning(KEDGE_PENDING), *consumer = new_gate();
  kedge_view x = SCRATCH("x"), y = INTS("y");
  kedge_node producer = STEP("producer", KEDGE_HOST, .writes = x, .digit_of_run = true, .gate = pending);
  STEP("consumer", .reads = x, .writes = y, .digit = 5, .gate = consumer);
  kedge_plan *plan = PLAN();
  kedge_run *run = submit_digit(plan, 1);
  kedge_task *first = await_task(pending, 0);
  kedge_task_finish(first, 0);
  finish(run);

  run = submit_digit(plan, 2);
  kedge_task *second = await_task(pending, 1);
  kedge_task_finish(first, kedge_task_fail(first, "timed out"));
  expect_unfinished(run);
  expect_eq(consumer->arrivals, 1);
  kedge_task_finish(second, 0);
  expect_end(run, KEDGE_ERROR_CHECK);
  expect_second_finish_named();
  expect_eq(last_error.node.index, producer.index);
  expect_eq(kedge_run_outcome(run, producer), KEDGE_NODE_DONE);
  expect_all(y, 25);
}

Test(check_host, second_finish_in_a_live_run_is_the_result_of_that_run_and_no_other) {
  gate_t *pending = gate_returning(KEDGE_PENDING), *held = gate_closed();
  kedge_plan *other = PLAN();
  STEP("producer", KEDGE_HOST, .gate = pending);
  STEP("held", KEDGE_HOST, .gate = held);
  kedge_run *run = submit(PLAN());
  kedge_task *task = await_task(pending, 0);
  FOR_RANGE (i, 2) kedge_task_finish(task, 0);
  run_once(other);
  gate_open(held);
  expect_end(run, KEDGE_ERROR_CHECK);
  expect_second_finish_named();
}

static int keep_task(kedge_task *task) {
  *(kedge_task **)task->user = task;
  return 0;
}

Test(check_host, finish_of_a_task_that_was_never_pending_is_found_in_a_body_and_in_a_live_graph) {
  kedge_task *task = NULL;
  KEDGE_BEGIN_LOOP(graph, .count = 2);
  KEDGE_ADD_CALLBACK(graph, .name = "producer", .call = keep_task, .user = &task);
  kedge_end(graph);
  run_once(PLAN());
  kedge_task_finish(task, 0);
  expect_status(take_finding(), KEDGE_ERROR_CHECK);
  expect_second_finish_named();

  OPEN_LIVE();
  KEDGE_ADD_CALLBACK(graph, .name = "producer", .call = keep_task, .user = &task);
  must(kedge_graph_finish(graph, PATIENCE_MS, &last_error));
  kedge_task_finish(task, 0);
  end_live(KEDGE_ERROR_CHECK);
  expect_second_finish_named();
}

Test(check_host, finding_outlasts_its_plan_waits_behind_another_error_and_is_reported_once) {
  kedge_task *task = make_ended_task();
  FOR_RANGE (i, 3) kedge_task_finish(task, 0);
  expect(!kedge_task_cancelled(task));
  expect_status(kedge_task_cause(task, &last_error), KEDGE_ERROR_INVALID);
  kedge_plan *sound = PLAN();
  STEP("failing", KEDGE_HOST, .gate = gate_returning(3));
  expect_end(submit(PLAN()), KEDGE_ERROR_CALLBACK);
  expect_end(submit(sound), KEDGE_ERROR_CHECK);
  expect_second_finish_named();
  run_once(sound);
}

Test(check_host, closing_tells_of_a_finding_that_nothing_else_has_reported) {
  kedge_task *task = NULL;
  KEDGE_ADD_CALLBACK(graph, .call = keep_task, .user = &task);
  run_once(PLAN());
  kedge_task_finish(task, 0);
  forget(runtime);
  expect_status(kedge_runtime_close(runtime), KEDGE_ERROR_CHECK);
}

Test(check_host, handles_are_used_again_so_that_a_long_run_stays_small) {
  enum { KEPT = 16384 };
  kedge_task *first = make_ended_task(), *latest = NULL;
  KEDGE_BEGIN_LOOP(graph, .count = KEPT);
  KEDGE_ADD_CALLBACK(graph, .call = keep_task, .user = &latest);
  kedge_end(graph);
  run_once(PLAN());
  kedge_task_finish(first, 0);
  expect_status(take_finding(), KEDGE_ERROR_CHECK);
  expect_second_finish_named();

  new_graph();
  KEDGE_ADD_CALLBACK(graph, .call = keep_task, .user = &latest);
  run_once(PLAN());
  expect(latest == first);
}

/* Freeing ---------------------------------------------------------------------------------------------------------- */

enum { BYTES = COUNT * sizeof(int) };

/* The pool would give a block that had been freed to the next request of its size. */
static bool is_freed(kedge_place at, const void *block) { return allocate(at, BYTES) == block; }

Test(check_host, free_of_a_home_that_a_run_uses_is_found_and_not_done) {
  FOR_RANGE (i, 4) {
    const kedge_place at = i % 2 ? KEDGE_DEVICE(0) : KEDGE_PINNED;
    const bool is_bound = i / 2;
    begin_case("place %d, %s", at, is_bound ? "bound" : "fixed");
    gate_t *held = gate_closed();
    kedge_view home = is_bound ? SPARE(.at = at, .value = 1) : INTS("x", at, .value = 1);
    kedge_view x = is_bound ? EXTERNAL("x", at) : home;
    STEP("later", .updates = x, .digit = 2, .after = KEDGE_NODES(STEP("held", KEDGE_HOST, .gate = held)));
    const kedge_binding bound = is_bound ? binding(x, home) : (kedge_binding){0};
    kedge_run *run = SUBMIT(PLAN(), .bindings = &bound, .binding_count = is_bound);
    await_arrival(held);
    kedge_free(runtime, address_of(home));
    expect(!is_freed(at, address_of(home)));
    gate_open(held);
    expect_end(run, KEDGE_ERROR_CHECK);
    expect_named("x");
    expect_mention("kedge_free");
    expect_mention("wait for the run");
    expect_all(home, 12);
  }
}

Test(check_host, free_of_a_block_with_the_home_of_a_queued_run_inside_is_found) {
  gate_t *held = gate_closed();
  int *block = allocate(KEDGE_PINNED, 2 * BYTES);
  kedge_view x = EXTERNAL("x"), first = SPARE(), second = SPARE(.home = block + COUNT);
  STEP("held", KEDGE_HOST, .writes = x, .gate = held);
  kedge_plan *plan = PLAN();
  const kedge_binding bound[] = {binding(x, first), binding(x, second)};
  kedge_run *running = SUBMIT(plan, .bindings = &bound[0], .binding_count = 1);
  kedge_run *queued = SUBMIT(plan, .bindings = &bound[1], .binding_count = 1);
  kedge_free(runtime, block);
  gate_open(held);
  finish(running);
  expect_end(queued, KEDGE_ERROR_CHECK);
  expect_named("x");
}

static void free_when_done(const kedge_error *result, void *block) {
  (void)result;
  kedge_free(runtime, block);
}

Test(check_host, on_done_may_free_a_home) {
  kedge_view x = INTS("x", KEDGE_PINNED);
  STEP("step", .writes = x);
  forget(address_of(x));
  finish(SUBMIT(PLAN(), .on_done = free_when_done, .user = address_of(x)));
  expect(is_freed(KEDGE_PINNED, address_of(x)));
}

Test(check_host, home_in_a_live_graph_may_be_freed_only_once_the_host_has_it_back) {
  enum { IN_USE, DROPPED, FINISHED, ACQUIRED, WAYS };
  FOR_RANGE (way, WAYS) {
    begin_case("way %d", way);
    OPEN_LIVE();
    kedge_view x = INTS("x", KEDGE_PINNED, .value = 1);
    STEP("step", .updates = x, .digit = 2);
    if (way == DROPPED) KEDGE_DROP_BUFFER(graph, .buffer = x);
    if (way == FINISHED) must(kedge_graph_finish(graph, PATIENCE_MS, &last_error));
    if (way == ACQUIRED) must(await_access(kedge_update(x)));
    if (way != IN_USE) forget(address_of(x));
    kedge_free(runtime, address_of(x));
    end_live(way == IN_USE ? KEDGE_ERROR_CHECK : KEDGE_OK);
    if (way != IN_USE) continue;
    expect_named("x");
    expect_mention("drop the buffer");
    expect_all(x, 12);
  }
}

/* Constants -------------------------------------------------------------------------------------------------------- */

static void expect_change_found(kedge_plan *plan, kedge_view weights) {
  set_all(kedge_slice(weights, 17, 1), 2);
  expect_end(submit(plan), KEDGE_ERROR_CHECK);
  expect_named("weights");
  expect_mention("offset 17");
  expect_mention("clear `constant`");
  set_all(kedge_slice(weights, 17, 1), 1);
  run_once(plan);
}

Test(check_host, changed_constant_is_found_whether_or_not_a_device_has_a_copy) {
  FOR_RANGE (i, SIDES * 2) {
    kedge_place on = begin_side(i / 2);
    kedge_view weights = INTS("weights", KEDGE_PINNED, .value = 1, .constant = true);
    STEP("reader", on, .reads = kedge_slice(weights, 10, 50), .writes = kedge_slice(INTS("y"), 0, 50));
    kedge_plan *plan = PLAN();
    if (i % 2) must(kedge_plan_prepare(plan, &last_error));
    else run_once(plan);
    expect_change_found(plan, weights);
  }
}

Test(check_host, changed_constant_is_found_where_a_kernel_reads_it_in_place) {
  kedge_view weights = INTS("weights", KEDGE_DEVICE(0), .value = 1, .constant = true);
  STEP("reader", KEDGE_DEVICE(0), .reads = weights, .writes = INTS("y"));
  kedge_plan *plan = PLAN();
  run_once(plan);
  if (on_cuda()) {
    driver_enter(0);
    expect_eq(driver.set_ints(address_of(weights) + 17, 2, 1, NULL) || driver.synchronize_stream(NULL), 0);
  } else {
    address_of(weights)[17] = 2;
  }
  expect_end(submit(plan), KEDGE_ERROR_CHECK);
  expect_named("weights");
  expect_mention("offset 17");
}

Test(check_host, changed_constant_of_a_live_graph_is_found_even_after_a_finish) {
  OPEN_LIVE();
  kedge_view weights = INTS("weights", .value = 1, .constant = true), y = INTS("y");
  STEP("first", .reads = weights, .writes = y);
  must(kedge_graph_finish(graph, PATIENCE_MS, &last_error));
  address_of(weights)[7] = 2;
  STEP("second", .reads = weights, .writes = y);
  end_live(KEDGE_ERROR_CHECK);
  expect_mention("\"weights\" [7, 8) though it is `constant`: drop the buffer");
}

/* Element types ---------------------------------------------------------------------------------------------------- */

static kedge_view add_typed(kedge_type type) {
  return KEDGE_ADD_BUFFER(graph, .name = "x", .home = allocate(KEDGE_HOST, 1024), .type = type,
                          .element_size = type ? 0 : sizeof(float), .count = 64);
}

/* Its parameter is an `int *`. */
static void add_store_int(kedge_view view) {
  KEDGE_ADD_KERNEL(graph, .name = "culprit", .kernel = KERNEL(store_int), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_update(view), KEDGE_VALUE(1)));
}

Test(check_host, buffer_is_refused_for_a_pointer_to_another_type) {
  static const struct {
    kedge_type type;
    const char *name;
  } WRONG[] = {{KEDGE_F32, "KEDGE_F32"}, {KEDGE_I64, "KEDGE_I64"}, {KEDGE_I16, "KEDGE_I16"}, {KEDGE_F16, "KEDGE_F16"}};
  FOR_EACH (wrong, WRONG) {
    begin_case("%s", wrong->name);
    add_store_int(add_typed(wrong->type));
    expect_refusal(KEDGE_ERROR_CHECK, "culprit", "x");
    expect_mention("argument 1");
    expect_mention(wrong->name);
    expect_mention("pointer is to KEDGE_I32: mend the type");
  }

  begin_case("a const and restricted pointer, in a branch");
  KEDGE_BEGIN_IF(graph, .condition = {.view = kedge_slice(INTS("never"), 0, 1)});
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add_one_restricted), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_read(add_typed(KEDGE_F32)), kedge_update(INTS("y"))));
  kedge_end(graph);
  expect_refusal(KEDGE_ERROR_CHECK, "add_one_restricted", "x");

  begin_case("a live graph");
  OPEN_LIVE();
  add_store_int(add_typed(KEDGE_F32));
  end_live(KEDGE_ERROR_CHECK);
  expect_named("culprit");
  expect_named("x");
}

Test(check_host, bytes_void_structs_signs_and_untyped_buffers_are_no_finding) {
  add_store_int(add_typed(KEDGE_U32));
  add_store_int(add_typed(KEDGE_U8));
  add_store_int(add_typed(0));
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(store_int), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_workspace(sizeof(int)), KEDGE_VALUE(1)));
  kedge_view floats = add_typed(KEDGE_F32);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(exchange_bytes), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_update(floats), kedge_read(floats), kedge_update(add_typed(KEDGE_F64))));
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(locate), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_read(floats), kedge_pitch(floats), kedge_update(add_typed(KEDGE_I64))));
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(tally_threads), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_update(add_typed(KEDGE_F64))));
  run_once(PLAN());
}

Test(check_host, types_are_not_compared_for_a_released_kernel_or_without_check_mode) {
  kedge_kernel released = *KERNEL(store_int);
  kedge_generated_ entries = *(const kedge_generated_ *)released.generated;
  entries.struct_size = offsetof(kedge_generated_, may_start_early);
  released.generated = &entries;
  KEDGE_ADD_KERNEL(graph, .kernel = &released, .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_update(add_typed(KEDGE_F32)), KEDGE_VALUE(1)));
  run_once(PLAN());

  unsetenv("KEDGE_CHECK");
  fixture_open();
  add_store_int(add_typed(KEDGE_F32));
  run_once(PLAN());
}
