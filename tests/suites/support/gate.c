#include "gate.h"

#include "homes.h"

#include <time.h>
#include <uv.h>

gate_t *new_gate(void) {
  gate_t *gate = allocate(KEDGE_PINNED, sizeof(gate_t));
  *gate = (gate_t){0};
  return gate;
}

gate_t *gate_closed(void) {
  gate_t *gate = new_gate();
  gate_close(gate);
  return gate;
}

gate_t *gate_returning(int result) {
  gate_t *gate = new_gate();
  gate->result = result;
  return gate;
}

void gate_close(gate_t *gate) {
  gate->arrivals = 0;
  __atomic_store_n(&gate->closed, 1, __ATOMIC_SEQ_CST);
}

void gate_open(gate_t *gate) {
  expect_that(!gate->gave_up, "a node gave up waiting at its gate");
  __atomic_store_n(&gate->closed, 0, __ATOMIC_SEQ_CST);
}

/* A kernel cannot signal a condition variable, so both sides of a gate poll. */
static bool nap_unless_timed_out(uint64_t since) {
  nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
  return uv_hrtime() - since < PATIENCE_MS * UINT64_C(1000000);
}

void gate_pass(gate_t *gate) {
  uint64_t since = uv_hrtime();
  __atomic_fetch_add(&gate->arrivals, 1, __ATOMIC_SEQ_CST);
  while (__atomic_load_n(&gate->closed, __ATOMIC_SEQ_CST) && !gate->gave_up)
    if (!nap_unless_timed_out(since)) gate->gave_up = 1;
}

void await_count(const volatile int *counter, int count) {
  uint64_t since = uv_hrtime();
  while (__atomic_load_n(counter, __ATOMIC_SEQ_CST) < count)
    if (!nap_unless_timed_out(since)) give_up("what the test waits for did not happen");
}

void await_arrival(const gate_t *gate) { await_count(&gate->arrivals, 1); }

kedge_task *await_task(gate_t *gate, int run_index) {
  uint64_t since = uv_hrtime();
  for (;;) {
    kedge_task *task = __atomic_exchange_n(&gate->tasks[run_index % LENGTH(gate->tasks)], NULL, __ATOMIC_SEQ_CST);
    if (task) return task;
    if (!nap_unless_timed_out(since)) give_up("the callback was not called");
  }
}

static kedge_run *submit_and_hold(kedge_plan *plan, gate_t *held, gate_t *watched) {
  gate_close(held);
  watched->arrivals = 0;
  kedge_run *run = submit(plan);
  await_arrival(held);
  return run;
}

void expect_ordered(kedge_plan *plan, gate_t *first, gate_t *second) {
  kedge_run *run = submit_and_hold(plan, first, second);
  expect_unfinished(run);
  expect_that(!second->arrivals, "the second node did not wait for the first");
  gate_open(first);
  finish(run);
  expect_equal(second->arrivals, 1, "the count of the second node's calls");
}

void expect_unordered(kedge_plan *plan, gate_t *first, gate_t *second) {
  kedge_run *run = submit_and_hold(plan, first, second);
  await_arrival(second);
  gate_open(first);
  finish(run);
}
