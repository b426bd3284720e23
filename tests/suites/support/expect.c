#include "expect.h"

#include <stdarg.h>
#include <string.h>

kedge_error last_error;
test_position_t position = {.file = "set-up"};

void expect_that(bool holds, const char *format, ...) {
  if (holds) return;
  char message[1024], located_message[sizeof message + 256];
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  snprintf(located_message, sizeof located_message, "%s:%d: %s (%s%safter %d submits)", position.file, position.line,
           message, position.name, *position.name ? "; " : "", position.runs);
  runner_fail(located_message);
}

void expect_equal(long long actual, long long expected, const char *what) {
  expect_that(actual == expected, "%s is %lld, not %lld", what, actual, expected);
}

void expect_status(kedge_status actual, kedge_status expected) {
  expect_that(actual == expected, "got %s, not %s: %s", kedge_status_name(actual), kedge_status_name(expected),
              actual ? last_error.message : "no message");
}

void expect_mention(const char *text) {
  expect_that(strstr(last_error.message, text), "the message lacks '%s': %s", text, last_error.message);
}

void expect_named(const char *name) {
  char quoted[128];
  snprintf(quoted, sizeof quoted, "\"%s\"", name);
  expect_mention(quoted);
}

void give_up(const char *why) {
  expect_that(false, "%s", why);
  runner_end_test();
}

void must(kedge_status status) {
  expect_status(status, KEDGE_OK);
  if (status) give_up("the test cannot go on");
}
