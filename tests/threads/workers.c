/* Posted jobs all run, and none waits while a worker is free. */
#include "rig.h"
#include "threads/tuning.h"

TestSuite(workers, .timeout = 2 * PATIENCE_S);

enum { MANY = 1000, SPIN_NS = 50000 };

static probe_t probes[MANY];

static void block_worker(probe_t *blocker, int queue) {
  blocker->gate_closed = true;
  post_probe(blocker, 0, queue);
  AWAIT(blocker->runs);
}

static void chain_probes(int count) {
  for (int i = 0; i + 1 < count; i++) probes[i].successor = &probes[i + 1];
}

/* Every job blocks, and all go to one queue. So all can start only if each worker wakes the next. The rounds alternate
 * between workers that are asleep, and workers that are still searching or going to sleep. */
Test(workers, no_job_stays_queued_while_a_worker_sleeps) {
  enum { COUNT = 4 };
  rig_start((workers_config_t){.count = COUNT, .spin_ns = SPIN_NS});
  for (int round = 0; round < MANY / COUNT; round++) {
    probe_t *first = &probes[round * COUNT];
    if (round % 2) AWAIT(workers.sleeping == COUNT);
    for (int i = 0; i < COUNT; i++) first[i].gate_closed = true;
    for (int i = 0; i < COUNT; i++) post_probe(&first[i], 0, 0);
    AWAIT(probes_started == (round + 1) * COUNT);
    for (int i = 0; i < COUNT; i++) open_gate(&first[i]);
  }
  rig_stop();
}

/* The test counts itself as a searching worker, so that its first posts wake no one. */
Test(workers, a_worker_that_ends_its_search_wakes_the_next) {
  enum { COUNT = 3 };
  rig_start((workers_config_t){.count = COUNT});
  AWAIT(workers.sleeping == COUNT);
  for (int i = 0; i < COUNT; i++) probes[i].gate_closed = true;
  poller.searching_workers++;
  for (int i = 1; i < COUNT; i++) post_probe(&probes[i], 0, i);
  poller.searching_workers--;
  post_probe(&probes[0], 0, 0);
  AWAIT(probes_started == COUNT);
  for (int i = 0; i < COUNT; i++) open_gate(&probes[i]);
  rig_stop();
}

Test(workers, a_worker_keeps_a_successor_for_itself) {
  rig_start((workers_config_t){.count = 4});
  chain_probes(MANY);
  post_probe(&probes[0], 0, 0);
  AWAIT(probes[MANY - 1].runs);
  for (int i = 0; i < MANY; i++) {
    cr_assert_eq(probes[i].role, THREAD_WORKER);
    cr_assert_eq(probes[i].thread_index, probes[0].thread_index);
  }
  rig_stop();
}

static void keep_two_then_block(job_t *job, thread_context_t *thread) {
  workers_keep_or_post(&workers, groups[0], &probes[1].watch.job, run_probe, thread);
  workers_keep_or_post(&workers, groups[0], &probes[2].watch.job, run_probe, thread);
  run_probe(job, thread);
  workers_post_next_job(&workers, thread);
  run_probe(&probes[3].watch.job, thread);
}

Test(workers, only_one_job_is_kept_and_it_can_be_given_up) {
  rig_start((workers_config_t){.count = 2});
  probes[0].gate_closed = true;
  probes[3].gate_closed = true;
  const thread_context_t thread = workers_new_context(&workers, THREAD_SUBMITTER);
  workers_post(&workers, groups[0], &probes[0].watch.job, keep_two_then_block, &thread);
  AWAIT(probes[2].runs && workers.sleeping == 1);
  cr_expect_eq(probes[1].runs, 0);
  open_gate(&probes[0]);
  AWAIT(probes[1].runs);
  cr_expect_neq(probes[1].thread_index, probes[0].thread_index);
  open_gate(&probes[3]);
  rig_stop();
}

Test(workers, a_chain_does_not_starve_the_queue_of_a_blocked_worker) {
  static probe_t blocker, latecomer;
  rig_start((workers_config_t){.count = 2});
  block_worker(&blocker, 0);
  chain_probes(MANY);
  block_worker(&probes[0], 0);
  post_probe(&latecomer, 1, blocker.thread_index);
  open_gate(&probes[0]);
  AWAIT(latecomer.runs && probes[MANY - 1].runs);
  cr_expect_leq(latecomer.turn - probes[0].turn, JOBS_BETWEEN_ROTATIONS);
  open_gate(&blocker);
  rig_stop();
}

static bool accept_job(const job_t *job) { return job != &probes[2].watch.job; }

Test(workers, a_job_is_taken_back_only_while_it_is_queued_and_wanted) {
  rig_start((workers_config_t){.count = 1});
  block_worker(&probes[0], 0);
  for (int i = 1; i < 4; i++) post_probe(&probes[i], 0, 0);
  for (int i = 0; i < 3; i++)
    cr_expect_eq(workers_take_back(&workers, groups[0], &probes[i].watch.job, accept_job), i == 1);
  open_gate(&probes[0]);
  AWAIT(probes[3].runs && workers.sleeping == 1);
  cr_expect_eq(probes[1].runs, 0);
  cr_expect_eq(probes[2].runs, 1);
  rig_stop();
}

Test(workers, a_shuffle_changes_the_order_and_runs_each_job_once) {
  rig_start((workers_config_t){.count = 1, .shuffle_seed = 1});
  block_worker(&probes[0], 0);
  for (int i = 1; i < MANY; i++) post_probe(&probes[i], 0, 0);
  open_gate(&probes[0]);
  AWAIT(probes_started == MANY);
  rig_stop();
  int moved = 0;
  for (int i = 0; i < MANY; i++) {
    cr_assert_eq(probes[i].runs, 1);
    if (probes[i].turn != i) moved++;
  }
  cr_expect_gt(moved, MANY / 2);
}
