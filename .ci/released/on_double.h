/* Included before a sample's source, this gives each of its kernels entries that the driver's test double can launch.
 */
#include "../../tests/double/double.h"

#include <kedge/kernel.h>

#undef KEDGE_KERNEL
#define KEDGE_KERNEL(name) double_compiled_kernel(name##_kedge_kernel())
