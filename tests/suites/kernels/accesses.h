/* Kernels for the tests of check mode on a GPU, with and without a planted fault. Each takes (int *x, int *y, int n).
 */
#ifndef ACCESSES_H
#define ACCESSES_H

#include <kedge/kernel.h>

/* Where one thread is enough for a fault, it is this one of the grid. */
enum { CULPRIT = 37 };

/* clang-format off */
#define ACCESS_KERNELS(X) \
  X(read_at) \
  X(write_at) \
  X(add_at) \
  X(read_vector_at) \
  X(write_vector_at) \
  X(read_in_callee) \
  X(copy_async_at) \
  X(follow_pointer) \
  X(follow_field) \
  X(wait_for_element) \
  X(write_then_read) \
  X(add_plainly) \
  X(add_atomically) \
  X(add_by_swapping) \
  X(add_both_ways) \
  X(add_under_lock) \
  X(store_block_number) \
  X(store_flag) \
  X(store_own_byte) \
  X(read_next_block) \
  X(sum_in_last_block) \
  X(sum_without_fence) \
  X(pass_across_grid) \
  X(pass_within_cluster) \
  X(use_the_system) \
  X(use_every_space) \
  X(write_with_variable)
/* clang-format on */

#define DECLARE_ACCESS_KERNEL(name) KEDGE_DECLARE_KERNEL(name);
ACCESS_KERNELS(DECLARE_ACCESS_KERNEL)

/* follow_field takes this in place of its `x`. */
typedef struct {
  int unused;
  int *pointer;
} holder_t;

#endif
