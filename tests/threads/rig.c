#include "rig.h"

#include <time.h>

poller_t poller;
workers_t workers;
group_queue_t groups[2][MOST_WORKERS];
atomic_int probes_started, polls, faults;

static void pause_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL); }

void pause_or_fail(uint64_t began, const char *condition) {
  if (uv_hrtime() - began > PATIENCE_S * UINT64_C(1000000000)) cr_assert_fail("never true: %s", condition);
  pause_briefly();
}

static kedge_status poll_probe(void *context, void *event, kedge_error *error) {
  (void)context;
  probe_t *probe = event;
  polls++;
  if (probe->failing_polls > 0) {
    probe->failing_polls--;
    return error_set(error, KEDGE_ERROR_DRIVER, "the poll failed");
  }
  return probe->reached ? KEDGE_OK : KEDGE_ERROR_TIMEOUT;
}

static void count_fault(void *context, const kedge_error *error, thread_context_t *thread) {
  (void)context;
  (void)thread;
  if (error->status == KEDGE_ERROR_DRIVER) faults++;
}

void rig_start_poller(int list_count) {
  poller_init(&poller, (event_source_t){.poll = poll_probe, .on_fault = count_fault});
  workers_init(&workers, &poller);
  cr_assert_eq(poller_start(&poller, list_count, NULL), KEDGE_OK);
}

void rig_start(workers_config_t config) {
  rig_start_poller(config.count);
  cr_assert_eq(workers_start(&workers, config, NULL), KEDGE_OK);
}

void rig_stop(void) {
  poller_stop(&poller);
  workers_stop(&workers);
  workers_destroy(&workers);
  poller_destroy(&poller);
}

void run_probe(job_t *job, thread_context_t *thread) {
  probe_t *probe = CONTAINER_OF(job, probe_t, watch.job);
  probe->turn = probes_started++;
  probe->thread_index = thread->index;
  probe->role = thread->role;
  probe->faults_before = faults;
  probe->runs++;
  while (probe->gate_closed) pause_briefly();
  if (probe->successor) workers_keep_or_post(&workers, groups[0], &probe->successor->watch.job, run_probe, thread);
}

void post_probe(probe_t *probe, int group, int queue) {
  const thread_context_t thread = {.role = THREAD_SUBMITTER, .index = queue};
  workers_post(&workers, groups[group], &probe->watch.job, run_probe, &thread);
}

void watch_probe(probe_t *probe, int list) {
  const thread_context_t thread = {.role = THREAD_SUBMITTER, .index = list};
  poller_add(&poller, &probe->watch, probe, run_probe, &thread);
}

void open_gate(probe_t *probe) { probe->gate_closed = false; }
