/* A kernel for the driver's double, with which test_driver.py holds up a stream. */
#include "double.h"

#include <kedge/kernel.h>
#include <sched.h>

KEDGE_DEFINE_KERNEL(wait_for_flag, (const int *, flag)) {
  while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE)) sched_yield();
}

void *gate_kernel(void);
void *gate_kernel(void) { return double_kernel(KEDGE_KERNEL(wait_for_flag))->handle; }
