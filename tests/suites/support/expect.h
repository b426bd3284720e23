/* Checks whose failure names the test's line, the case of its table and the run. Call them on the test's thread. */
#ifndef EXPECT_H
#define EXPECT_H

#include <kedge.h>

/* Tests pass this to every call that takes an error. */
extern kedge_error last_error;

typedef struct {
  const char *file;
  int line, runs;
  char name[128];
} test_position_t;
extern test_position_t position;

void expect_that(bool holds, const char *format, ...) __attribute__((format(printf, 2, 3)));
void expect_equal(long long actual, long long expected, const char *what);
void expect_status(kedge_status actual, kedge_status expected);
void expect_mention(const char *text); /* in last_error's message */
void expect_named(const char *name);   /* likewise, in quotes */

/* These end the test. */
void give_up(const char *why) __attribute__((noreturn));
void must(kedge_status);

/* Whatever runs the tests defines these. */
void runner_fail(const char *complaint);
void runner_end_test(void) __attribute__((noreturn));

#endif
