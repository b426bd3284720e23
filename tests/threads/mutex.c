/* The assertions about locks, which this file turns on in any build. It shares no mutex with the library. */
#undef NDEBUG
#include "base/mutex.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <signal.h>

static mutex_t first, second, third;

static void order_mutexes(void) {
  cr_redirect_stderr();
  mutex_init(&first);
  mutex_init(&second);
  mutex_init(&third);
  mutex_order_after(&third, &first);
  mutex_order_after(&second, &first);
}

TestSuite(mutex, .init = order_mutexes);

static void ask_if_first_is_held(void *answer) { *(bool *)answer = mutex_is_held(&first); }

Test(mutex, only_the_thread_that_locked_it_holds_it) {
  mutex_lock(&first);
  mutex_lock(&second);
  mutex_lock(&third);
  bool held_by_other = true;
  uv_thread_t other;
  cr_assert_eq(uv_thread_create(&other, ask_if_first_is_held, &held_by_other), 0);
  uv_thread_join(&other);
  cr_expect_not(held_by_other);
  cr_expect(mutex_is_held(&first));
  mutex_unlock(&first);
  cr_expect_not(mutex_is_held(&first));
}

Test(mutex, locking_against_the_order_aborts, .signal = SIGABRT) {
  mutex_lock(&third);
  mutex_lock(&first);
}

Test(mutex, unlocking_what_is_not_held_aborts, .signal = SIGABRT) { mutex_unlock(&second); }
