/* The pool keeps at most 1 GiB of spare memory, whichever handle lets go of it last. The tests use the CPU backend
 * and never touch the large blocks, which therefore show only in the size of the address space. */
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
