/* The kernels of this folder, for the tests in C. */
#ifndef CUDA_ON_CPU_KERNELS_H
#define CUDA_ON_CPU_KERNELS_H

#include <kedge/kernel.h>

enum { TILE = 8, BINS = 19 };

typedef struct __attribute__((aligned(16))) {
  char sign;
  double factor;
  int addends[3];
} formula_t;

/* kernels.cu */
KEDGE_DECLARE_KERNEL(sum_blocks);
KEDGE_DECLARE_KERNEL(sum_grid);
KEDGE_DECLARE_KERNEL(multiply_tiles);
KEDGE_DECLARE_KERNEL(scan_block);
KEDGE_DECLARE_KERNEL(count_in_bins);
KEDGE_DECLARE_KERNEL(rotate_survivors);
KEDGE_DECLARE_KERNEL(reverse_by_macro);
KEDGE_DECLARE_KERNEL(apply_formula);
KEDGE_DECLARE_KERNEL(set_bias);
KEDGE_DECLARE_KERNEL(check_barriers);
KEDGE_DECLARE_KERNEL(check_warps);
KEDGE_DECLARE_KERNEL(check_atomics);
KEDGE_DECLARE_KERNEL(check_intrinsics);

/* host_kernels.cpp. The first takes a mistake_t, and makes that mistake in block 2. */
typedef enum {
  NO_MISTAKE,
  BARRIER_IN_CONDITION,
  BARRIER_IN_UNEVEN_LOOP,
  SHUFFLE_IN_CONDITION,
  UNEQUAL_MASKS,
  LANE_OUTSIDE_MASK,
  BAD_WIDTH,
  TRAP_AT_ONCE,
  TRAP_ON_FIBER,
  PAST_SHARED_MEMORY
} mistake_t;

KEDGE_DECLARE_KERNEL(make_mistake);
KEDGE_DECLARE_KERNEL(read_undefined);
KEDGE_DECLARE_KERNEL(count_stacks);
KEDGE_DECLARE_KERNEL(read_restricted);

#endif
