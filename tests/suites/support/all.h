/* Everything that tests are written with. It does not depend on Criterion, so the MPI tests use it too. */
#ifndef SUPPORT_ALL_H
#define SUPPORT_ALL_H

#include "../kernels/kernels.h"
#include "counting.h"
#include "driver.h"
#include "homes.h"
#include "host.h"
#include "live.h"
#include "stencil.h"
#include "step.h"
#include "thread_call.h"
#include "unmodified.h"

#include <stdlib.h>
#include <string.h>

/* Notes the test's line, for the report of any check that fails inside the call. */
static inline void note_line(const char *file, int line) {
  position.file = strrchr(file, '/') ? strrchr(file, '/') + 1 : file;
  position.line = line;
}
#define HERE(call) (note_line(__FILE__, __LINE__), call)

#define USE_RUNTIME(...) HERE(use_runtime(KEDGE_DESC(kedge_runtime_desc, __VA_ARGS__)))
#define PLAN(...) HERE(make_plan(KEDGE_DESC(kedge_plan_desc, __VA_ARGS__)))
#define SUBMIT(plan, ...) HERE(submit_with(plan, KEDGE_DESC(kedge_run_desc, __VA_ARGS__)))

/* Each of these wraps the function of the same name, so that a failure names the line of the test that called it. */
#define expect(condition) HERE(expect_that(condition, "expected %s", #condition))
#define expect_eq(actual, expected) HERE(expect_equal(actual, expected, #actual))
#define await_arrival(...) HERE(await_arrival(__VA_ARGS__))
#define await_count(...) HERE(await_count(__VA_ARGS__))
#define await_task(...) HERE(await_task(__VA_ARGS__))
#define end_live(...) HERE(end_live(__VA_ARGS__))
#define expect_acquired(...) HERE(expect_acquired(__VA_ARGS__))
#define expect_all(...) HERE(expect_all(__VA_ARGS__))
#define expect_end(...) HERE(expect_end(__VA_ARGS__))
#define expect_ints(...) HERE(expect_ints(__VA_ARGS__))
#define expect_iterations(...) HERE(expect_iterations(__VA_ARGS__))
#define expect_mention(...) HERE(expect_mention(__VA_ARGS__))
#define expect_moved_between_devices(...) HERE(expect_moved_between_devices(__VA_ARGS__))
#define expect_named(...) HERE(expect_named(__VA_ARGS__))
#define expect_not_ready(...) HERE(expect_not_ready(__VA_ARGS__))
#define expect_ordered(...) HERE(expect_ordered(__VA_ARGS__))
#define expect_refusal(...) HERE(expect_refusal(__VA_ARGS__))
#define expect_status(...) HERE(expect_status(__VA_ARGS__))
#define expect_that(...) HERE(expect_that(__VA_ARGS__))
#define expect_unfinished(...) HERE(expect_unfinished(__VA_ARGS__))
#define expect_unordered(...) HERE(expect_unordered(__VA_ARGS__))
#define finish(...) HERE(finish(__VA_ARGS__))
#define must(...) HERE(must(__VA_ARGS__))
#define run_once(...) HERE(run_once(__VA_ARGS__))

/* Checks the size of a public struct and the offsets of its fields: PIN(type, size, AT(field, offset)...). */
#define AT(field, offset) expect_eq(offsetof(pinned_t, field), offset)
#define PIN(type, size, ...)           \
  {                                    \
    typedef type pinned_t;             \
    expect_eq(sizeof(pinned_t), size); \
    __VA_ARGS__;                       \
  }

#endif
