/* Checks for tests. A failure names the test's line, the current case, and the number of runs submitted so far. Call
 * these on the test's own thread. */
#ifndef EXPECT_H
#define EXPECT_H

#include <kedge.h>

/* Tests pass this to every call that takes an error. */
extern kedge_error last_error;

/* Where the test is, for the message of a failed check. */
typedef struct {
  const char *file;
  int line, runs;
  char name[128]; /* of the current case */
} test_position_t;
extern test_position_t position;

/* If one of these fails, the test fails but goes on. */
void expect_that(bool holds, const char *format, ...) __attribute__((format(printf, 2, 3)));
void expect_equal(long long actual, long long expected, const char *what);
void expect_status(kedge_status actual, kedge_status expected);
void expect_mention(const char *text); /* last_error's message contains the text */
void expect_named(const char *name);   /* last_error's message contains the name in quotes */

/* give_up fails the test and ends it. `must` does so unless the status is KEDGE_OK. */
void give_up(const char *why) __attribute__((noreturn));
void must(kedge_status);

/* The test runner defines these: runner.c for Criterion, and tests/mpi for its own runner. */
void runner_fail(const char *complaint);
void runner_end_test(void) __attribute__((noreturn));

#endif
