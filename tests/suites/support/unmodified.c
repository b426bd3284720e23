#include "unmodified.h"

#include "../kernels/kernels.h"
#include "fixture.h"

#ifdef KEDGE_TEST_DOUBLE
const kedge_kernel *as_compiled(const kedge_kernel *original) { return double_compiled_kernel(original); }

const kedge_kernel *as_unmodified(const kedge_kernel *original) { return double_global_kernel(original); }
#else
const kedge_kernel *as_compiled(const kedge_kernel *original) { return original; }

const kedge_kernel *as_unmodified(const kedge_kernel *original) {
  static struct {
    const kedge_kernel *original;
    kedge_kernel kernel;
    kedge_generated_ entries;
  } copies[16];
  FOR_EACH (copy, copies) {
    if (copy->original == original) return &copy->kernel;
    if (copy->original) continue;
    copy->original = original;
    copy->entries = *(const kedge_generated_ *)original->generated;
    copy->entries.batched_entry = NULL;
    copy->entries.may_start_early = false;
    copy->kernel = *original;
    copy->kernel.generated = &copy->entries;
    return &copy->kernel;
  }
  give_up("too many unmodified kernels");
}
#endif
