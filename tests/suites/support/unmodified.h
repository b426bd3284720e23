/* Lets a macro-defined kernel stand for a user's plain __global__ function, on every backend. */
#ifndef UNMODIFIED_H
#define UNMODIFIED_H

#include <kedge/kernel.h>

/* The result has no batched entry, and is not known to wait for the kernel before it. So on CUDA only its variants can
 * share a launch or start early. One kernel always gives the same result. */
const kedge_kernel *as_unmodified(const kedge_kernel *);
#define UNMODIFIED(name) as_unmodified(KEDGE_KERNEL(name))

#endif
