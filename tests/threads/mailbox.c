/* The descriptor is readable just while there is mail, and only a delivery runs that mail. */
#include "rig.h"

#include <poll.h>

static mutex_t lock;
static mailbox_t mailbox;
static probe_t probes[3];

static void open_mailbox(void) {
  rig_start((workers_config_t){.count = 1});
  mutex_init(&lock);
  mailbox_init(&mailbox, &lock, &workers);
  cr_assert_eq(mailbox_open(&mailbox, NULL), KEDGE_OK);
}

static void close_mailbox(void) {
  rig_stop();
  mailbox_close(&mailbox);
  mailbox_destroy(&mailbox);
  mutex_destroy(&lock);
}

TestSuite(mailbox, .init = open_mailbox, .fini = close_mailbox, .timeout = 2 * PATIENCE_S);

static bool is_readable(void) { return poll(&(struct pollfd){.fd = mailbox.fd, .events = POLLIN}, 1, 0) == 1; }

static void post_mail(probe_t *probe, job_function_t *run) {
  mutex_lock(&lock);
  mailbox_post(&mailbox, groups[1], &probe->watch.job, run);
  mutex_unlock(&lock);
}

static void set_busy(bool busy) {
  mutex_lock(&lock);
  mailbox_set_busy(&mailbox, busy);
  mutex_unlock(&lock);
}

static void post_more_mail(job_t *job, thread_context_t *thread) {
  cr_expect(workers_in_callback(&workers));
  post_mail(&probes[1], run_probe);
  run_probe(job, thread);
}

Test(mailbox, mail_that_a_delivery_posts_rings_for_the_next) {
  cr_expect_not(is_readable());
  post_mail(&probes[0], post_more_mail);
  for (int i = 0; i < 2; i++) {
    cr_expect(is_readable());
    cr_expect_eq(probes_started, i);
    mailbox_deliver(&mailbox, NULL, NULL);
  }
  cr_expect_eq(probes_started, 2);
  cr_expect_not(is_readable());
  cr_expect_not(workers_in_callback(&workers));
}

static bool has_run(const void *probe) { return ((probe_t *)probe)->runs > 0; }

Test(mailbox, a_delivery_that_stops_early_leaves_it_ringing) {
  for (int i = 0; i < 3; i++) post_mail(&probes[i], run_probe);
  mailbox_deliver(&mailbox, has_run, &probes[1]);
  cr_expect_eq(probes_started, 2);
  cr_expect(is_readable());
}

static bool is_first(const job_t *job) { return job == &probes[0].watch.job; }

Test(mailbox, mail_that_is_taken_back_does_not_run) {
  for (int i = 0; i < 2; i++) post_mail(&probes[i], run_probe);
  mutex_lock(&lock);
  cr_expect(mailbox_take_back(&mailbox, &probes[0].watch.job, is_first));
  cr_expect_not(mailbox_take_back(&mailbox, &probes[1].watch.job, is_first));
  mutex_unlock(&lock);
  mailbox_deliver(&mailbox, NULL, NULL);
  cr_expect_eq(probes[0].runs, 0);
  cr_expect_eq(probes[1].runs, 1);
}

static void append_state(bool busy, void *text) { ((char *)text)[strlen(text)] = busy ? 'B' : 'i'; }

static void post_mail_then_go_idle(job_t *job, thread_context_t *thread) {
  (void)job;
  (void)thread;
  mailbox_report_busy(&mailbox); /* This must do nothing, since a worker is not the owner. */
  post_mail(&probes[1], run_probe);
  AWAIT(probes[1].runs);
  set_busy(false);
}

Test(mailbox, the_owner_hears_of_each_change_and_can_deliver_until_idle) {
  char states[8] = "";
  mailbox_set_busy_handler(&mailbox, append_state, states);
  cr_expect_str_eq(states, "i");
  set_busy(true);
  cr_expect(is_readable());
  const thread_context_t thread = workers_new_context(&workers, THREAD_SUBMITTER);
  workers_post(&workers, groups[0], &probes[0].watch.job, post_mail_then_go_idle, &thread);
  AWAIT(mailbox_is_ringing(&mailbox) && job_queued_in(&probes[1].watch.job));
  cr_expect_str_eq(states, "i");
  mailbox_report_busy(&mailbox);
  mailbox_deliver_until_idle(&mailbox);
  cr_expect_str_eq(states, "iBi");
  cr_expect_not(is_readable());
}
