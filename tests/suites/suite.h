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

#endif
