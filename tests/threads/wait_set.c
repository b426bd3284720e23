/* What the workers and the CPU backend's threads sleep on. */
#include "base/wait_set.h"
#include "rig.h"

enum { THREADS = 4 };

static mutex_t lock;
static wait_set_t set;
static uv_thread_t threads[THREADS];
static atomic_int woken;

static void wait_once(void *unused) {
  (void)unused;
  mutex_lock(&lock);
  wait_set_wait(&set, &lock);
  atomic_fetch_add(&woken, 1);
  mutex_unlock(&lock);
}

static void init_set(void) {
  mutex_init(&lock);
  wait_set_init(&set);
}

static void start_waiters(void) {
  for (int i = 0; i < THREADS; i++) cr_assert_eq(uv_thread_create(&threads[i], wait_once, NULL), 0);
  AWAIT(atomic_load(&set.waiting) == THREADS);
}

/* A wake-up that was left over would end some later wait for no reason. */
static void join_waiters(void) {
  for (int i = 0; i < THREADS; i++) uv_thread_join(&threads[i]);
  cr_expect_not(wait_set_wake_one(&set));
  cr_expect_eq(uv_sem_trywait(&set.wake_ups), UV_EAGAIN);
  wait_set_destroy(&set);
}

TestSuite(wait_set, .init = init_set, .timeout = 2 * PATIENCE_S);

Test(wait_set, each_call_wakes_one_thread_and_none_is_kept_for_later) {
  cr_expect_not(wait_set_wake_one(&set));
  start_waiters();
  for (int i = 1; i <= THREADS; i++) {
    cr_assert(wait_set_wake_one(&set));
    AWAIT(atomic_load(&woken) == i);
  }
  join_waiters();
}

Test(wait_set, dismissal_wakes_the_rest) {
  start_waiters();
  cr_assert(wait_set_wake_one(&set));
  wait_set_dismiss(&set);
  AWAIT(atomic_load(&woken) == THREADS);
  join_waiters();
}
