/* Criterion runs these suites. */
#include "support/expect.h"

#include <criterion/criterion.h>
#include <stdlib.h>

void runner_fail(const char *complaint) { cr_expect_fail("%s", complaint); }

void runner_end_test(void) {
  criterion_abort_test();
  abort();
}
