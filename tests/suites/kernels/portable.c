/* Kernels with a CPU entry. This file compiles as C, and through gpu.cu as CUDA C++. */
#include "kernels.h"

#ifdef __cplusplus
extern "C" {
#endif
#include "../support/gate.h"
#ifdef __cplusplus
}
#endif

#ifdef __CUDACC__
#include <cooperative_groups.h>
#endif

#define THREAD ((size_t)blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS ((size_t)gridDim.x * blockDim.x)

KEDGE_DEVICE_FUNCTION void pass_in_kernel(gate_t *gate) {
#ifdef __CUDA_ARCH__
  const long long patience = PATIENCE_MS * 2000000LL; /* in cycles, at 2 GHz */
  gate->arrivals = gate->arrivals + 1;
  __threadfence_system();
  for (long long since = clock64(); gate->closed && !gate->gave_up;)
    if (clock64() - since > patience) gate->gave_up = 1;
  __threadfence_system();
#else
  gate_pass(gate);
#endif
}

KEDGE_DEFINE_KERNEL(take_step, (const int *, from), (size_t, from_stride), (int *, to), (size_t, to_stride),
                    (step_shape_t, shape), (int, digit), (gate_t *, gate)) {
  if (gate) pass_in_kernel(gate);
  if (gate && shape.reads) gate->seen = *from;
  for (size_t i = THREAD; i < shape.count * shape.rows; i += THREADS)
    step_element(from, from_stride, to, to_stride, shape, digit, i);
}

/* Sets `count` ints of each row to 7, from `first` on and but for `gap`, whatever it was told about them. */
KEDGE_DEFINE_KERNEL(scribble, (const int *, at), (size_t, stride), (scribbling_t, how)) {
  scribble_on((int *)at, stride, how);
}

KEDGE_DEFINE_KERNEL(fault, (int *, nowhere)) {
#ifdef KEDGE_TEST_DOUBLE
  if (!nowhere) double_raise_fault();
#else
  *nowhere = 1;
#endif
}

/* Parameters and grids ------------------------------------------------------------------------------------------- */

/* Writes the blocks in its cluster, whether it is cooperative, and `extra`. The CPU backend has nothing to tell. */
/* The CPU backend has no shared memory, and gives -1. */
KEDGE_DEFINE_KERNEL(measure_shared, (int *, bytes)) {
#if defined(__CUDA_ARCH__)
  asm volatile("mov.u32 %0, %%dynamic_smem_size;" : "=r"(*bytes));
#elif defined(KEDGE_TEST_DOUBLE)
  *bytes = (int)double_shared_bytes();
#else
  *bytes = -1;
#endif
}

KEDGE_DEFINE_KERNEL(describe_launch, (int *, facts), (int, extra)) {
  if (THREAD) return;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  facts[0] = (int)cooperative_groups::this_cluster().num_blocks();
  facts[1] = cooperative_groups::this_grid().is_valid();
#elif defined(KEDGE_TEST_DOUBLE)
  facts[0] = double_cluster_blocks() ? (int)double_cluster_blocks() : 1;
  facts[1] = double_is_cooperative();
#else
  facts[0] = facts[1] = 0;
#endif
  facts[2] = extra;
}

KEDGE_DEFINE_KERNEL(say_hello, (int *, done)) {
#ifdef KEDGE_TEST_DOUBLE
  double_print("hello\n");
#else
  printf("hello\n");
#endif
  *done = 1;
}

KEDGE_DEFINE_KERNEL(add_one, (const int *const, from), (int *, to)) { to[THREAD] = from[THREAD] + 1; }
KEDGE_DEFINE_KERNEL(add_one_restricted, (const int *__restrict__, from), (int *, to)) { to[THREAD] = from[THREAD] + 1; }

#ifdef __CUDACC__
static __device__ int gpu_ticks;
#endif

KEDGE_DEVICE_FUNCTION int *ticks(void) {
#ifdef __CUDA_ARCH__
  return &gpu_ticks;
#else
  static int cpu_ticks;
  return &cpu_ticks;
#endif
}

KEDGE_DEFINE_KERNEL(tick) { kedge_atomic_add(ticks(), 1); }

KEDGE_DEFINE_KERNEL(take_ticks, (int *, count)) {
  *count = *ticks();
  *ticks() = 0;
}

KEDGE_DEFINE_KERNEL(store_int, (int *, to), (int, value)) { to[THREAD] = value; }

KEDGE_DEFINE_KERNEL(add_int, (int *, to), (int, amount)) { to[THREAD] += amount; }

KEDGE_DEFINE_KERNEL(scale, (const int *, from), (int *, to), (float, factor), (int, count)) {
  if (THREAD < (size_t)count) to[THREAD] = (int)(from[THREAD] * factor);
}

/* The order leaves padding of every width between the parameters. */
KEDGE_DEFINE_KERNEL(list_sixteen, (int8_t, i8), (double, f64), (uint8_t, u8), (int16_t, i16), (odd_struct_t, odd),
                    (float, f32), (bool, flag), (wide_struct_t, wide), (uint16_t, u16), (int64_t, i64), (int32_t, i32),
                    (const int *__restrict__, from), (colour_t, tint), (uint64_t, u64), (const void *, none),
                    (double *__restrict__, to)) {
  const double values[] = {(double)i8,  f64,           (double)u8,      (double)i16, (double)odd.bytes[2],
                           (double)f32, (double)flag,  wide.numbers[8], (double)u16, (double)i64,
                           (double)i32, (double)*from, (double)tint,    (double)u64, (double)!none};
  FOR_RANGE (i, LENGTH(values)) to[i] = values[i];
}

/* Reaches the second row in four ways. */
KEDGE_DEFINE_KERNEL(locate, (const void *, view), (size_t, pitch), (uint64_t *, address_and_pitch)) {
  address_and_pitch[0] = (uintptr_t)view;
  address_and_pitch[1] = pitch;
}

KEDGE_DEFINE_KERNEL(list_pitches, (const int *, from), (uint16_t, short_pitch), (int64_t, long_pitch),
                    (int, int_stride), (size_t, long_stride), (int *, to)) {
  to[0] = from[short_pitch / sizeof(int)];
  to[1] = from[long_pitch / (int)sizeof(int)];
  to[2] = from[int_stride];
  to[3] = from[long_stride];
}

KEDGE_DEFINE_KERNEL(count_visits, (int *, visits), (int *, dimensions)) {
  unsigned x = blockIdx.x * blockDim.x + threadIdx.x, width = gridDim.x * blockDim.x;
  unsigned y = blockIdx.y * blockDim.y + threadIdx.y, height = gridDim.y * blockDim.y;
  unsigned z = blockIdx.z * blockDim.z + threadIdx.z;
  kedge_atomic_add(&visits[(z * height + y) * width + x], 1);
  if (x || y || z) return;
  const unsigned sizes[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
  FOR_RANGE (i, LENGTH(sizes)) dimensions[i] = (int)sizes[i];
}

KEDGE_DEFINE_KERNEL(add_to_matrix, (matrix_t, from), (int, extra), (matrix_t, to)) {
  FOR_RANGE (row, to.rows)
    FOR_RANGE (column, to.columns) to.data[row * to.stride + column] += from.data[row * from.stride + column] + extra;
}

/* Each element becomes the sum of itself and those above and below. `from` has `above` rows before those of `to`. */
KEDGE_DEFINE_KERNEL(sum_neighbours, (const int *, from), (int, from_stride), (int, from_rows), (int, above),
                    (int *, to), (int, to_stride)) {
  int row = (int)blockIdx.x + above, column = (int)threadIdx.x, sum = 0;
  for (int near = row - 1; near <= row + 1; near++)
    if (near >= 0 && near < from_rows) sum += from[near * from_stride + column];
  to[(row - above) * to_stride + column] = sum % STENCIL_MODULUS;
}

/* Reductions and atomics ----------------------------------------------------------------------------------------- */

KEDGE_DEFINE_KERNEL(exchange_bytes, (char *, partial), (const char *, next), (char *, found)) {
  found[THREAD] = partial[THREAD];
  partial[THREAD] = next[THREAD];
}

#define TALLY(atomic, into, share)                                                                      \
  atomic(&(into).i32, (share).i32), atomic(&(into).u32, (share).u32), atomic(&(into).i64, (share).i64), \
      atomic(&(into).u64, (share).u64), atomic(&(into).f32, (share).f32), atomic(&(into).f64, (share).f64)

KEDGE_DEFINE_KERNEL(tally_threads, (tally_t *, sum_min_max)) {
  tally_t share = tally_of((int)THREAD);
  TALLY(kedge_atomic_add, sum_min_max[0], share);
  TALLY(kedge_atomic_min, sum_min_max[1], share);
  TALLY(kedge_atomic_max, sum_min_max[2], share);
}

/* Each block has a minimum and a maximum, to which each of its threads offers one tally. */
KEDGE_DEFINE_KERNEL(offer_tallies, (const tally_t *, offers), (tally_t *, least), (tally_t *, greatest)) {
  TALLY(kedge_atomic_min, least[blockIdx.x], offers[THREAD]);
  TALLY(kedge_atomic_max, greatest[blockIdx.x], offers[THREAD]);
}

KEDGE_DEFINE_KERNEL(take_tickets, (int *, counter), (int *, taken)) {
  int ticket = kedge_atomic_add(counter, 1);
  taken[ticket] = ticket;
}

KEDGE_DEFINE_KERNEL(sum_columns, (const int *, rows), (int, stride), (int *, sums)) {
  kedge_atomic_add(&sums[threadIdx.x], rows[blockIdx.x * stride + threadIdx.x]);
}

#ifdef KEDGE_TEST_DOUBLE
/* Stub PTX would misdescribe those that are left out, which print, use a variable or ask about their grid. */
__attribute__((constructor)) static void embed_ptx(void) {
  const kedge_kernel *const kernels[] = {
      KEDGE_KERNEL(take_step),      KEDGE_KERNEL(scribble),           KEDGE_KERNEL(fault),
      KEDGE_KERNEL(add_one),        KEDGE_KERNEL(add_one_restricted), KEDGE_KERNEL(store_int),
      KEDGE_KERNEL(scale),          KEDGE_KERNEL(list_sixteen),       KEDGE_KERNEL(locate),
      KEDGE_KERNEL(list_pitches),   KEDGE_KERNEL(count_visits),       KEDGE_KERNEL(add_to_matrix),
      KEDGE_KERNEL(sum_neighbours), KEDGE_KERNEL(exchange_bytes),     KEDGE_KERNEL(tally_threads),
      KEDGE_KERNEL(offer_tallies),  KEDGE_KERNEL(take_tickets),       KEDGE_KERNEL(sum_columns),
      KEDGE_KERNEL(add_int)};
  double_embed_ptx(kernels, LENGTH(kernels));
}
#endif
