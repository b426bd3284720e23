/* The suites' kernels, and the types that they share with the tests. */
#ifndef KERNELS_H
#define KERNELS_H

#include <kedge/kernel.h>

#ifdef KEDGE_TEST_DOUBLE
#include <double.h>
#endif

/* In the program for the driver's double, this gives a macro-defined kernel the GPU entries that nvcc would. */
const kedge_kernel *as_compiled(const kedge_kernel *);
#define KERNEL(name) as_compiled(KEDGE_KERNEL(name))

/* Steps: see support/step.h. ------------------------------------------------------------------------------------- */

typedef struct {
  size_t count, rows; /* of what is written */
  bool reads, keeps;  /* the digit goes after the value read, or else the target's old value, or else 0 */
} step_shape_t;

/* A prime modulus lets no digit of a long chain drop out of the result. */
KEDGE_DEVICE_FUNCTION int append_digit(int value, int digit) { return (int)((10LL * value + digit) % 1000000007); }

KEDGE_DEVICE_FUNCTION void step_element(const int *from, size_t from_stride, int *to, size_t to_stride,
                                        step_shape_t shape, int digit, size_t index) {
  size_t row = index / shape.count, column = index % shape.count;
  int *target = &to[row * to_stride + column];
  *target = append_digit(shape.reads ? from[row * from_stride + column] : shape.keeps ? *target : 0, digit);
}

typedef struct {
  int first, count, rows, gap;
} scribbling_t;

KEDGE_DEVICE_FUNCTION void scribble_on(int *at, size_t stride, scribbling_t how) {
  for (int y = 0; y < how.rows; y++)
    for (int x = how.first; x < how.first + how.count; x++)
      if (!how.gap || x != how.gap) (at + (size_t)y * stride)[x] = 7;
}

KEDGE_DECLARE_KERNEL(take_step);
KEDGE_DECLARE_KERNEL(fault);
KEDGE_DECLARE_KERNEL(scribble);

/* Parameters and grids ------------------------------------------------------------------------------------------- */

typedef struct {
  char bytes[3];
} odd_struct_t;

typedef struct __attribute__((aligned(16))) {
  double numbers[9];
} wide_struct_t;

typedef enum { RED = 1, GREEN } colour_t;

enum { STENCIL_MODULUS = 1000003 };

/* A rectangle of ints, as libraries pass one. */
typedef struct {
  short columns, rows;
  int *data;
  int stride;
  float unused;
} matrix_t;

KEDGE_DECLARE_KERNEL(describe_launch);
KEDGE_DECLARE_KERNEL(measure_shared);
KEDGE_DECLARE_KERNEL(say_hello);
KEDGE_DECLARE_KERNEL(add_one);
KEDGE_DECLARE_KERNEL(add_one_restricted);
KEDGE_DECLARE_KERNEL(tick);
KEDGE_DECLARE_KERNEL(take_ticks);
KEDGE_DECLARE_KERNEL(store_int);
KEDGE_DECLARE_KERNEL(add_int);
KEDGE_DECLARE_KERNEL(scale);
KEDGE_DECLARE_KERNEL(list_sixteen);
KEDGE_DECLARE_KERNEL(list_pitches);
KEDGE_DECLARE_KERNEL(locate);
KEDGE_DECLARE_KERNEL(count_visits);
KEDGE_DECLARE_KERNEL(add_to_matrix);
KEDGE_DECLARE_KERNEL(sum_neighbours);

/* Reductions and atomics ----------------------------------------------------------------------------------------- */

typedef struct {
  int32_t i32;
  uint32_t u32;
  int64_t i64;
  uint64_t u64;
  float f32;
  double f64;
} tally_t;

/* Thread i's share: negative in the signed types for the first 100, and with the top bit of the unsigned ones set. */
KEDGE_DEVICE_FUNCTION tally_t tally_of(int i) {
  tally_t share = {i - 100,
                   (uint32_t)(i - 100),
                   (i - 100) * INT64_C(0x100000001),
                   (uint64_t)(i - 100) << 32,
                   (float)(i - 100) / 2,
                   (double)(i - 100) / 4};
  return share;
}

KEDGE_DECLARE_KERNEL(exchange_bytes);
KEDGE_DECLARE_KERNEL(tally_threads);
KEDGE_DECLARE_KERNEL(offer_tallies);
KEDGE_DECLARE_KERNEL(take_tickets);
KEDGE_DECLARE_KERNEL(sum_columns);

/* Only where there is nvcc --------------------------------------------------------------------------------------- */

KEDGE_DECLARE_KERNEL(reverse_in_block);
KEDGE_DECLARE_KERNEL(reverse_in_shared);
KEDGE_DECLARE_KERNEL(plain_double_plus);
KEDGE_DECLARE_KERNEL(multiply_ints_by_3);
KEDGE_DECLARE_KERNEL(multiply_ints_by_5);
KEDGE_DECLARE_KERNEL(small_blocks_only);
KEDGE_DECLARE_KERNEL(take_five_pointers);
KEDGE_DECLARE_KERNEL(reverse_across_grid);
KEDGE_DECLARE_KERNEL(compiled_for_pairs);
KEDGE_DECLARE_KERNEL(increment_late);
KEDGE_DECLARE_KERNEL(copy_read_only);
KEDGE_DECLARE_KERNEL(add_constant_variable);
KEDGE_DECLARE_KERNEL(add_device_variable);

/* Sets what the last two add, on one GPU, as a program would. Returns a cudaError_t. */
#ifdef __cplusplus
extern "C"
#endif
    int
    set_gpu_variables(int ordinal, int constant, int global);

#endif
