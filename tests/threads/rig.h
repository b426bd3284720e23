/* Workers and a poller with no runtime around them, and jobs that note what happens to them. Criterion runs each test
 * in a process of its own, so all of this starts as zero. */
#ifndef THREADS_RIG_H
#define THREADS_RIG_H

#include "threads/mailbox.h"

#include <criterion/criterion.h>

enum { MOST_WORKERS = 8, PATIENCE_S = 60 };

extern poller_t poller;
extern workers_t workers;
extern group_queue_t groups[2][MOST_WORKERS];
extern atomic_int probes_started, polls, faults;

/* A job for a test. While it runs, it blocks until its gate is open. It also serves as an event. */
typedef struct probe {
  watch_t watch;
  atomic_bool gate_closed;
  struct probe *successor; /* is passed to workers_keep_or_post, in the first group, before this job ends */

  atomic_bool reached;
  atomic_int failing_polls; /* how many of its next polls fail */

  /* These are set before `runs` is raised. */
  int turn; /* how many probes had started before it */
  int thread_index, faults_before;
  thread_role_t role;
  atomic_int runs;
} probe_t;

void rig_start(workers_config_t);
/* With no workers, a test's own polls compete only with the progress thread. */
void rig_start_poller(int list_count);
void rig_stop(void);

void run_probe(job_t *, thread_context_t *);
void post_probe(probe_t *, int group, int queue);
void watch_probe(probe_t *, int list);
void open_gate(probe_t *);

/* Waits for something that must happen, and fails the test if it does not. */
#define AWAIT(condition) \
  for (uint64_t began_ = uv_hrtime(); !(condition);) pause_or_fail(began_, #condition)
void pause_or_fail(uint64_t began, const char *condition);

#endif
