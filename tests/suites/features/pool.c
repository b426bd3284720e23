/* The pool stays near what is in use, and keeps at most 1 GiB of spare memory, whichever handle lets go of it last. The
 * tests use the CPU backend and never touch the large blocks, which therefore show only in the size of the address
 * space. */
#include "suite.h"

#include <unistd.h>

static void open_on_cpu(void) {
  begin_case("the pool");
  USE_RUNTIME(.backend = KEDGE_BACKEND_CPU);
}

SUITE_OPENED_BY(pool, open_on_cpu);

static const size_t LARGE = (size_t)1100 << 20;

static size_t address_space(void) {
  char line[128] = "";
  FILE *sizes = fopen("/proc/self/statm", "r");
  if (!sizes || !fgets(line, sizeof line, sizes)) give_up("cannot read /proc/self/statm");
  fclose(sizes);
  return strtoull(line, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

/* The last reference may go on a worker, just after a wait has returned. */
static void await_return_of_memory(size_t while_held) {
  for (int waited = 0; address_space() > while_held - LARGE / 2; waited++) {
    if (waited == PATIENCE_MS) give_up("the pool kept the memory");
    uv_sleep(1);
  }
}

static int stay_pending(kedge_task *task) {
  __atomic_store_n(&((gate_t *)task->user)->tasks[0], task, __ATOMIC_SEQ_CST);
  return KEDGE_PENDING;
}

static kedge_plan *plan_with_large_scratch(gate_t *held) {
  kedge_view scratch = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_U8, .count = LARGE);
  KEDGE_ADD_CALLBACK(graph, .call = stay_pending, .user = held, .args = KEDGE_ARGS(kedge_write(scratch)));
  kedge_plan *plan = PLAN();
  forget(plan);
  return plan;
}

static void release_own_run(const kedge_error *result, void *run) {
  (void)result;
  kedge_run_release(*(kedge_run **)run);
}

Test(pool, a_plans_memory_goes_back_whichever_reference_is_last) {
  NOT_IN_CHECK_MODE(FINDS_THIS_FAULT);
  enum { THE_PLAN, THE_RUN, THE_RUNS_END, ON_DONE, LAST_ONES };
  FOR_RANGE (last, LAST_ONES) {
    new_graph();
    gate_t *held = new_gate();
    kedge_plan *plan = plan_with_large_scratch(held);
    kedge_run *run = NULL;
    must(kedge_plan_submit(
        plan, KEDGE_DESC(kedge_run_desc, .on_done = last == ON_DONE ? release_own_run : NULL, .user = &run),
        last == THE_RUNS_END ? NULL : &run, &last_error));
    kedge_task *task = await_task(held, 0);
    size_t while_held = address_space();
    if (last != THE_PLAN) kedge_plan_destroy(plan);
    kedge_task_finish(task, 0);
    if (last == THE_PLAN || last == THE_RUN) {
      must(kedge_run_wait(run, PATIENCE_MS, &last_error));
      kedge_run_release(run);
    }
    if (last == THE_PLAN) kedge_plan_destroy(plan);
    await_return_of_memory(while_held);
  }
}

/* A free may wait for the device, so it waits for the end of a run with device work, but not for one without. */
Test(pool, memory_that_is_freed_during_another_run_goes_back_once_the_devices_are_idle) {
  FOR_RANGE (on_device, 2) {
    new_graph();
    void *block = NULL;
    gate_t *held = gate_closed();
    STEP("held", on_device ? KEDGE_DEVICE(0) : KEDGE_HOST, .writes = INTS("x", KEDGE_PINNED), .gate = held);
    kedge_run *run = submit(PLAN());
    await_arrival(held);
    must(kedge_alloc(runtime, KEDGE_DEVICE(0), LARGE, &block, &last_error));
    size_t while_held = address_space();
    kedge_free(runtime, block);
    if (on_device) expect(address_space() > while_held - LARGE / 2);
    else await_return_of_memory(while_held);
    gate_open(held);
    finish(run);
    await_return_of_memory(while_held);
  }
}

/* The store is small, since it is cleared, but it takes the pool past its cap. */
Test(pool, a_store_that_outlives_its_handle_in_a_graph_counts_too) {
  const size_t cap = (size_t)1 << 30;
  void *block = NULL;
  kedge_store *store = NULL;
  must(kedge_store_create(runtime, KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = COUNT), &store,
                          &last_error));
  kedge_graph *naming = kedge_graph_create();
  kedge_add_store(naming, store);
  must(kedge_graph_status(naming, &last_error));
  must(kedge_alloc(runtime, KEDGE_DEVICE(0), cap, &block, &last_error));
  size_t while_held = address_space();
  kedge_free(runtime, block);
  kedge_store_destroy(store);
  expect(address_space() > while_held - LARGE / 2);
  kedge_graph_destroy(naming);
  await_return_of_memory(while_held);
}

/* Sizes ------------------------------------------------------------------------------------------------------------ */

static const size_t MIB = (size_t)1 << 20;

/* Returns where the block was. */
static uintptr_t use_briefly(kedge_place place, size_t bytes) {
  void *block = NULL;
  must(kedge_alloc(runtime, place, bytes, &block, &last_error));
  uintptr_t address = (uintptr_t)block;
  kedge_free(runtime, block);
  return address;
}

Test(pool, spares_stay_near_the_largest_size_whether_sizes_grow_or_jump) {
  enum { STEPS = 1500 };
  const size_t largest = 48 * MIB;
  FOR_RANGE (i, 2 * HOMES) {
    bool jumps = i / HOMES;
    unsigned seed = 1;
    FOR_RANGE (step, STEPS)
      use_briefly(home_place(i % HOMES), largest / STEPS * (size_t)(1 + (jumps ? rand_r(&seed) % STEPS : step)));
    size_t kept = kedge_runtime_trim(runtime);
    expect_that(kept >= largest / 2 && kept <= 4 * largest, "case %d kept %zu bytes", i, kept);
  }
}

Test(pool, a_plan_with_a_limit_gets_no_room_to_grow) {
  FOR_RANGE (limited, 2) {
    new_graph();
    use_briefly(KEDGE_DEVICE(0), 3 * MIB);
    KEDGE_ADD_FILL(graph, .to = SCRATCH("scratch", KEDGE_DEVICE(0), 4 * MIB / sizeof(int)));
    kedge_plan *plan = PLAN(.memory_limit = limited ? 4 * MIB : 0);
    kedge_runtime_trim(runtime);
    forget(plan);
    kedge_plan_destroy(plan);
    expect_eq(kedge_runtime_trim(runtime) / MIB, limited ? 4 : 6);
  }
}

Test(pool, spares_stay_few_while_the_devices_are_too_busy_for_a_free) {
  gate_t *held = gate_closed();
  STEP("held", KEDGE_DEVICE(0), .writes = INTS("x", KEDGE_DEVICE(0)), .gate = held);
  kedge_run *run = submit(PLAN());
  await_arrival(held);
  FOR_RANGE (step, 1000) use_briefly(KEDGE_DEVICE(0), (size_t)(step + 1) * MIB / 50);
  expect(kedge_runtime_trim(runtime) < MIB * 20 * 4);
  gate_open(held);
  finish(run);
}

Test(pool, a_large_block_goes_once_many_small_requests_have_passed_it_over) {
  FOR_RANGE (i, HOMES) {
    use_briefly(home_place(i), 500 * MIB);
    FOR_RANGE (step, 300) use_briefly(home_place(i), MIB);
    expect_eq(kedge_runtime_trim(runtime), MIB);
  }
}

Test(pool, trim_frees_every_memory_but_nothing_in_use) {
  kedge_view x = INTS("x"), between = SCRATCH("between");
  STEP("out", KEDGE_DEVICE(0), .reads = x, .writes = between, .digit = 1);
  STEP("back", KEDGE_HOST, .reads = between, .writes = x, .digit = 2);
  kedge_plan *plan = PLAN();
  FOR_RANGE (i, HOMES) use_briefly(home_place(i), MIB << i);
  expect_eq(kedge_runtime_trim(runtime), 7 * MIB);
  expect_eq(kedge_runtime_trim(runtime), 0);
  expect_eq(kedge_runtime_trim(NULL), 0);
  run_once(plan);
  expect_all(x, 12);
}
