/* The parts of the self-test. Each prints what it finds, and returns whether all was right. */
#ifndef SELFTEST_H
#define SELFTEST_H

#include <kedge.h>

/* With `is_short`, sizes are so small that the times mean nothing. */
bool check_copies(kedge_runtime *, bool is_short);
bool check_order(kedge_runtime *, bool is_short);
bool check_random_graphs(kedge_runtime *, bool is_short);
bool check_scaling(kedge_runtime *, bool is_short);

#endif
