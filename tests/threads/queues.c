/* Deferred jobs and the fair queue, on one thread. */
#include "rig.h"

static probe_t probes[5];

static job_t *job_at(int index) { return &probes[index].watch.job; }

static void defer_two_more(job_t *job, thread_context_t *thread) {
  job_defer(thread, job_at(2), run_probe);
  job_defer(thread, job_at(3), run_probe);
  run_probe(job, thread);
}

Test(deferred, jobs_run_in_order_and_never_inside_each_other) {
  thread_context_t thread = {.role = THREAD_POLLER};
  job_defer(&thread, job_at(0), defer_two_more);
  job_defer(&thread, job_at(1), run_probe);
  cr_expect_eq(probes_started, 0);
  thread_run_deferred(&thread);
  cr_expect_eq(probes_started, 4);
  for (int i = 0; i < 4; i++) cr_expect_eq(probes[i].turn, i);
}

static void expect_order(fair_queue_t *queue, const char *indices) {
  for (const char *digit = indices; *digit; digit++) {
    job_t *job = fair_queue_pop(queue);
    cr_assert_eq(job, job_at(*digit - '0'), "job %c is not next in %s", *digit, indices);
    cr_expect_null(job_queued_in(job));
  }
  cr_expect_null(fair_queue_pop(queue));
}

Test(fair_queue, groups_take_turns) {
  fair_queue_t queue = TAILQ_HEAD_INITIALIZER(queue);
  for (int i = 0; i < 5; i++) fair_queue_push(&queue, groups[i < 3 ? 0 : 1], job_at(i), false);
  cr_expect_eq(job_queued_in(job_at(4)), groups[1]);
  expect_order(&queue, "03142");
}

Test(fair_queue, a_job_can_go_ahead_of_its_own_group_only) {
  fair_queue_t queue = TAILQ_HEAD_INITIALIZER(queue);
  fair_queue_push(&queue, groups[0], job_at(0), false);
  fair_queue_push(&queue, groups[1], job_at(1), true);
  fair_queue_push(&queue, groups[1], job_at(2), true);
  expect_order(&queue, "021");
}

Test(fair_queue, any_job_can_be_removed) {
  static const char *const LEFT[] = {"132", "032", "031", "012"};
  fair_queue_t queue = TAILQ_HEAD_INITIALIZER(queue);
  for (int removed = 0; removed < 4; removed++) {
    for (int i = 0; i < 4; i++) fair_queue_push(&queue, groups[i < 3 ? 0 : 1], job_at(i), false);
    fair_queue_remove(&queue, job_at(removed));
    expect_order(&queue, LEFT[removed]);
  }
}
