/* A watch's job runs once its event is reached, on whichever thread polls. */
#include "rig.h"
#include "threads/tuning.h"

TestSuite(poller, .timeout = 2 * PATIENCE_S);

enum { MANY = 1000 };

static probe_t probes[MANY];
static thread_context_t caller = {.role = THREAD_POLLER};

/* Leaves the test as the only thread that polls. */
static void start_as_only_poller(int list_count) {
  rig_start_poller(list_count);
  AWAIT(poller.parked);
  poller.spinning_callers++;
}

Test(poller, the_progress_thread_wakes_for_a_watch_and_parks_after_it) {
  rig_start_poller(2);
  for (int i = 0; i < 20; i++) {
    AWAIT(poller.parked);
    int polls_before = polls;
    watch_probe(&probes[i], i % 2);
    AWAIT(polls > polls_before + 1);
    cr_assert_eq(probes[i].runs, 0);
    probes[i].reached = true;
    AWAIT(probes[i].runs);
    cr_assert_eq(probes[i].role, THREAD_POLLER);
  }
  rig_stop();
}

Test(poller, the_progress_thread_takes_over_from_a_caller_that_stops_polling) {
  start_as_only_poller(1);
  watch_probe(&probes[0], 0);
  cr_expect_not(poller_poll(&poller, &caller));
  probes[0].reached = true;
  poller.spinning_callers--;
  AWAIT(probes[0].runs);
  rig_stop();
}

Test(poller, a_poll_that_fails_twice_is_a_fault_and_comes_before_the_job) {
  start_as_only_poller(1);
  for (int failures = 1; failures <= 2; failures++) {
    probe_t *probe = &probes[failures];
    probe->reached = true;
    probe->failing_polls = failures;
    watch_probe(probe, 0);
    cr_assert(poller_poll(&poller, &caller));
    cr_expect_eq(probe->watch.failed, failures == 2);
    cr_expect_eq(probe->faults_before, failures - 1);
  }
  rig_stop();
}

Test(poller, a_backlog_neither_hides_a_new_event_nor_starves) {
  start_as_only_poller(1);
  for (int i = 0; i < MANY; i++) watch_probe(&probes[i], 0);
  probes[MANY - 1].reached = true;
  while (!probes[MANY - 1].runs && polls < MANY) poller_poll(&poller, &caller);
  cr_expect_leq(polls, 2 * MOST_RECENT_WATCHES);

  for (int i = 0; i < MANY - 1; i++) probes[i].reached = true;
  for (int i = 0; i < MANY - 1; i++) cr_assert(poller_poll(&poller, &caller));
  for (int i = 0; i < MANY; i++) cr_assert_eq(probes[i].runs, 1);
  cr_expect_not(poller_has_watches(&poller));
  rig_stop();
}

Test(poller, a_full_list_does_not_starve_another) {
  start_as_only_poller(2);
  for (int i = 0; i < MANY; i++) {
    probes[i].reached = true;
    watch_probe(&probes[i], i == 0 ? 1 : 0);
  }
  for (int i = 0; i <= EVENTS_BETWEEN_ROTATIONS; i++) cr_assert(poller_poll(&poller, &caller));
  cr_expect_eq(probes[0].runs, 1);
  rig_stop();
}

Test(poller, a_reserved_list_is_left_to_its_worker_and_to_sweeps) {
  thread_context_t worker = {.role = THREAD_WORKER};
  start_as_only_poller(1);
  poller_reserve_list(&poller, &worker, true);
  for (int i = 0; i < 2; i++) {
    probes[i].reached = true;
    watch_probe(&probes[i], 0);
  }
  cr_expect_not(poller_poll(&poller, &caller));
  cr_expect(poller_poll(&poller, &worker));
  cr_expect(poller_sweep(&poller, &caller));
  cr_expect_eq(probes_started, 2);
  rig_stop();
}

static void watch_own_probe(job_t *job, thread_context_t *thread) {
  probe_t *probe = CONTAINER_OF(job, probe_t, watch.job);
  probe->reached = true;
  poller_add(&poller, &probe->watch, probe, run_probe, thread);
}

Test(poller, watches_that_many_threads_add_and_poll_each_run_once) {
  rig_start((workers_config_t){.count = 4, .spin_ns = 50000});
  for (int i = 0; i < MANY; i++) {
    const thread_context_t thread = workers_new_context(&workers, THREAD_SUBMITTER);
    workers_post(&workers, groups[0], &probes[i].watch.job, watch_own_probe, &thread);
    poller_poll(&poller, &caller);
  }
  AWAIT(probes_started >= MANY);
  rig_stop();
  for (int i = 0; i < MANY; i++) cr_assert_eq(probes[i].runs, 1);
}
