/* Overlap: nothing waits for a callback unless it is ordered after it, and a callback waits for no device work that it
 * is not ordered after. */
#include "suite.h"

/* Streams that share one of the GPU's 8 default queues wait for each other, and so for a kernel at a gate. */
static void open_with_many_queues(void) {
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  fixture_open();
}

SUITE_OPENED_BY(overlap, open_with_many_queues);

static void expect_always_unordered(gate_t *held, gate_t *other) {
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) expect_unordered(plan, held, other);
}

/* Takes a new buffer to a device and back twice, with uploads and downloads of its own. */
static void add_round_trips(gate_t *end) {
  kedge_view y = INTS("y");
  STEP("out", side(1), .updates = y);
  STEP("back", KEDGE_HOST, .updates = y);
  STEP("out again", side(2), .updates = y);
  STEP("end", KEDGE_HOST, .reads = y, .gate = end);
}

static void add_held_chain(gate_t *held) {
  kedge_view x = INTS("x");
  STEP("before", KEDGE_DEVICE(0), .updates = x);
  STEP("held", KEDGE_HOST, .updates = x, .gate = held);
  STEP("after", KEDGE_DEVICE(0), .updates = x);
}

Test(overlap, nothing_waits_for_an_unrelated_callback) {
  gate_t *held = new_gate(), *end = new_gate();
  begin_case("the callback is added first");
  add_held_chain(held);
  add_round_trips(end);
  expect_always_unordered(held, end);

  begin_case("the callback is added last");
  add_round_trips(end);
  add_held_chain(held);
  expect_always_unordered(held, end);
}

Test(overlap, readers_do_not_wait_for_each_other) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    gate_t *callback = new_gate(), *other = new_gate();
    kedge_view x = INTS("x"), token = kedge_add_token(graph, "token");
    STEP("writer", .writes = x, .digit = 4);
    STEP("callback", KEDGE_HOST, .reads = x, .gate = callback, .also = KEDGE_ARGS(kedge_read(token)));
    STEP("other", on, .reads = x, .gate = other, .also = KEDGE_ARGS(kedge_read(token)));
    expect_always_unordered(callback, other);
    expect_always_unordered(other, callback);
    expect(callback->seen == 4 && other->seen == 4);
  }
}

Test(overlap, views_that_only_touch_are_not_ordered) {
  /* Each lies against columns 4 to 7 of rows 4 to 7; those beside it interleave with its rows in memory. */
  static const struct {
    const char *name;
    size_t first, count, first_row, rows;
  } NEIGHBOURS[] = {{"left", 0, 4, 0, 12}, {"right", 8, 4, 4, 4}, {"above", 0, 12, 0, 4}, {"below", 4, 4, 8, 1}};
  FOR_EACH (near, NEIGHBOURS)
    FOR_RANGE (i, 2) {
      begin_case("%s, side %d", near->name, i);
      gate_t *held = new_gate(), *end = new_gate();
      kedge_view x = INTS("x", .count = 12, .rows = 12), middle = area(x, 4, 4, 4, 4);
      kedge_view beside = area(x, near->first, near->count, near->first_row, near->rows);
      STEP("held", KEDGE_HOST, .updates = middle, .digit = 1, .gate = held);
      STEP("beside", side(i), .updates = beside, .digit = 2);
      STEP("end", KEDGE_HOST, .reads = beside, .gate = end);
      expect_always_unordered(held, end);
      expect_all(middle, 111);
      expect_all(beside, 222);
    }
}

Test(overlap, callback_does_not_wait_for_an_unrelated_kernel) {
  gate_t *held = new_gate(), *end = new_gate();
  kedge_view y = INTS("y");
  STEP("held", KEDGE_DEVICE(0), .updates = INTS("x"), .gate = held);
  STEP("producer", KEDGE_DEVICE(0), .writes = y, .digit = 5);
  STEP("end", KEDGE_HOST, .reads = y, .gate = end);
  expect_always_unordered(held, end);
  expect_eq(end->seen, 5);
}

Test(overlap, callback_does_not_wait_for_what_follows_its_producer) {
  FOR_RANGE (i, HOMES) {
    kedge_view x = INTS("x", begin_home(i));
    gate_t *held = new_gate(), *callback = new_gate();
    STEP("producer", KEDGE_DEVICE(0), .writes = x, .digit = 5);
    STEP("held", KEDGE_DEVICE(0), .reads = x, .writes = INTS("y"), .gate = held);
    STEP("callback", KEDGE_HOST, .reads = x, .gate = callback);
    expect_always_unordered(held, callback);
    expect_eq(callback->seen, 5);
  }
}

Test(overlap, kernel_waits_only_for_its_own_callback) {
  gate_t *held = new_gate(), *kernel = new_gate();
  kedge_view x = INTS("x"), y = INTS("y");
  STEP("held", KEDGE_HOST, .writes = x, .gate = held);
  STEP("quick", KEDGE_HOST, .writes = y, .digit = 3);
  STEP("after held", KEDGE_DEVICE(0), .updates = x);
  STEP("after quick", KEDGE_DEVICE(0), .reads = y, .gate = kernel);
  STEP("after both", KEDGE_DEVICE(0), .reads = y, .writes = x);
  expect_always_unordered(held, kernel);
  expect_eq(kernel->seen, 3);
}

Test(overlap, result_goes_home_once_it_is_final) {
  gate_t *held = new_gate();
  kedge_view x = INTS("x", KEDGE_PINNED), y = INTS("y");
  STEP("writer", .writes = x, .digit = 8);
  STEP("reader", .reads = x, .writes = y);
  STEP("held", KEDGE_HOST, .updates = y, .gate = held);
  kedge_plan *plan = PLAN();
  FOR_RANGE (i, RUNS) {
    set_all(x, 0);
    gate_close(held);
    kedge_run *run = submit(plan);
    await_count(address_of(x), 8);
    expect_unfinished(run);
    gate_open(held);
    finish(run);
  }
}

Test(overlap, every_worker_runs_a_callback_at_once) {
  gate_t *all = new_gate();
  kedge_view x = INTS("x");
  STEP("producer", .writes = x);
  FOR_RANGE (i, WORKERS) STEP("reader", KEDGE_HOST, .reads = x, .gate = all);
  kedge_plan *plan = PLAN();
  FOR_RANGE (i, RUNS) {
    gate_close(all);
    kedge_run *run = submit(plan);
    await_count(&all->arrivals, WORKERS);
    gate_open(all);
    finish(run);
  }
}

Test(overlap, pending_callback_holds_no_worker) {
  USE_RUNTIME(.workers = 1);
  gate_t *pending = gate_returning(KEDGE_PENDING), *end = new_gate();
  add_held_chain(pending);
  add_round_trips(end);
  kedge_plan *plan = PLAN();
  FOR_RANGE (i, RUNS) {
    kedge_run *run = submit(plan);
    kedge_task *task = await_task(pending, i);
    await_count(&end->arrivals, i + 1);
    kedge_task_finish(task, 0);
    finish(run);
  }
}

Test(overlap, device_work_goes_on_while_every_worker_is_busy) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  USE_RUNTIME(.workers = 1);
  gate_t *busy = gate_closed(), *end = new_gate();
  STEP("busy", KEDGE_HOST, .gate = busy);
  kedge_plan *host_work = PLAN();

  new_graph();
  kedge_view x = INTS("x", KEDGE_PINNED);
  STEP("first", side(1), .updates = x, .digit = 1);
  STEP("second", side(2), .updates = x, .digit = 2, .gate = end);
  kedge_plan *device_work = PLAN();

  kedge_run *held = submit(host_work);
  await_arrival(busy);
  FOR_RANGE (i, RUNS) finish(submit(device_work));
  expect_all(x, 121212);
  gate_open(busy);
  finish(held);
}

Test(overlap, two_devices_read_one_buffer_at_once) {
  use_devices(2);
  gate_t *first = new_gate(), *second = new_gate();
  kedge_view x = INTS("x", .value = 6);
  STEP("first", KEDGE_DEVICE(0), .reads = x, .gate = first);
  STEP("second", KEDGE_DEVICE(1), .reads = x, .gate = second);
  expect_always_unordered(first, second);
  expect_always_unordered(second, first);
  expect(first->seen == 6 && second->seen == 6);
}

Test(overlap, plans_with_no_home_in_common_do_not_wait) {
  gate_t *held = gate_closed(), *end = new_gate();
  add_held_chain(held);
  kedge_plan *slow = PLAN();
  new_graph();
  add_round_trips(end);
  kedge_plan *quick = PLAN();

  kedge_run *run = submit(slow);
  await_arrival(held);
  FOR_RANGE (i, RUNS) finish(submit(quick));
  expect_eq(end->arrivals, RUNS);
  gate_open(held);
  finish(run);
}
