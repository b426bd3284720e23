/* What every file of tests includes. The environment chooses the backend, the devices and the shuffle seed. */
#ifndef SUITE_H
#define SUITE_H

#include "support/all.h"

#include <criterion/criterion.h>

enum { TIMEOUT_S = 120 };
#define SUITE_OPENED_BY(name, open) TestSuite(name, .init = (open), .fini = fixture_close, .timeout = TIMEOUT_S)
#define SUITE(name) SUITE_OPENED_BY(name, fixture_open)
#define NEED_CUDA() \
  if (!on_cuda()) cr_skip("only CUDA is shared with the host")

/* KEDGE_CHECK=1 changes how a graph runs. A test that depends on that names one of these reasons, and is then skipped.
 */
#define NOT_IN_CHECK_MODE(reason) \
  if (check_mode_is_on()) cr_skip("check mode " reason)
#define NEVER_REPLAYS "neither replays nor batches"
#define DRIVES_LOOPS "has the host drive every loop"
#define NEEDS_WORKERS "needs a worker before and after each node"
#define ADDS_OPERATIONS "adds operations to reports and traces, and calls to the driver"
#define MOVES_VIEWS "gives each node copies of its views"
#define FINDS_THIS_FAULT "finds the fault that this test commits on purpose"
#define DUMPS_SECOND_PROGRAM "dumps only its second program"

/* For a test that launches the kernel `fault`. On a GPU that stores to NULL, which check mode catches before the device
 * does. The double raises the fault by itself. */
#define NEED_DEVICE_FAULTS()                                \
  do {                                                      \
    if (!on_cuda()) cr_skip("only CUDA has device faults"); \
    if (!ON_DOUBLE) NOT_IN_CHECK_MODE(FINDS_THIS_FAULT);    \
  } while (0)

#endif
