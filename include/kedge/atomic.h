/* Atomics that work alike in a kernel's CPU and GPU entries. kedge/kernel.h includes this file.
 *
 *   kedge_atomic_add(address, value)  adds `value` to `*address`
 *   kedge_atomic_min(address, value)  stores `value` if it is less than `*address`
 *   kedge_atomic_max(address, value)  stores `value` if it is greater than `*address`
 *
 * Each returns the old value of `*address`, which must be an integer of 32 or 64 bits, a float or a double. Any host or
 * device thread may call them, also inside a callback. Their memory order is relaxed, and on a GPU they are atomic only
 * among the threads of that device. The minimum and the maximum ignore a NaN, as fmin and fmax do, and take -0 to be
 * less than +0. The rest of this file is private. */
#ifndef KEDGE_ATOMIC_H
#define KEDGE_ATOMIC_H

#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define KEDGE_ATOMIC_FUNCTION_ static __host__ __device__ inline
#else
#define KEDGE_ATOMIC_FUNCTION_ static inline
#endif

/* Returns whether `value` replaces `old`: in a minimum if `least` is set, or else in a maximum. A NaN replaces nothing,
 * and any number replaces a NaN. This compares the bits of the floats, with the sign in the top bit, so that the answer
 * is the same in code that is built with -ffast-math or that flushes small numbers to zero. */
KEDGE_ATOMIC_FUNCTION_ int kedge_bits_replace_(uint64_t old, uint64_t value, uint64_t infinity, int least) {
  const uint64_t sign = UINT64_C(1) << 63;
  if ((value & ~sign) > infinity) return 0;
  if ((old & ~sign) > infinity) return 1;
  uint64_t old_rank = old & sign ? ~old : old | sign;
  uint64_t value_rank = value & sign ? ~value : value | sign;
  return least ? value_rank < old_rank : value_rank > old_rank;
}

KEDGE_ATOMIC_FUNCTION_ int kedge_float_replaces_(float old, float value, int least) {
  uint32_t old_bits, value_bits;
  memcpy(&old_bits, &old, sizeof old);
  memcpy(&value_bits, &value, sizeof value);
  return kedge_bits_replace_((uint64_t)old_bits << 32, (uint64_t)value_bits << 32, UINT64_C(0x7f800000) << 32, least);
}

KEDGE_ATOMIC_FUNCTION_ int kedge_double_replaces_(double old, double value, int least) {
  uint64_t old_bits, value_bits;
  memcpy(&old_bits, &old, sizeof old);
  memcpy(&value_bits, &value, sizeof value);
  return kedge_bits_replace_(old_bits, value_bits, UINT64_C(0x7ff00000) << 32, least);
}

/* kedge_replaces_ answers that question for two values of any one type. */
#ifdef __cplusplus
template <class T> KEDGE_ATOMIC_FUNCTION_ int kedge_replaces_(T old, T value, int least) {
  return least ? value < old : value > old;
}
KEDGE_ATOMIC_FUNCTION_ int kedge_replaces_(float old, float value, int least) {
  return kedge_float_replaces_(old, value, least);
}
KEDGE_ATOMIC_FUNCTION_ int kedge_replaces_(double old, double value, int least) {
  return kedge_double_replaces_(old, value, least);
}
#else
/* clang-format off */
#define kedge_replaces_(old, value, least)                                                                            \
  _Generic((old), float: kedge_float_replaces_((float)(old), (float)(value), least),                                  \
           double: kedge_double_replaces_((double)(old), (double)(value), least),                                     \
           default: (least) ? (value) < (old) : (value) > (old))
/* clang-format on */
#endif

/* The library's own folds use KEDGE_MIN_ and KEDGE_MAX_ too, so that they agree with the atomics. */
#define KEDGE_ADD_(old, value) ((old) + (value))
#define KEDGE_MIN_(old, value) (kedge_replaces_(old, value, 1) ? (value) : (old))
#define KEDGE_MAX_(old, value) (kedge_replaces_(old, value, 0) ? (value) : (old))

/* The body of an atomic on the host. The exchange compares bits, so the loop also ends when the value is a NaN. */
#define KEDGE_HOST_ATOMIC_(type, combine)                                                          \
  type old, next;                                                                                  \
  __atomic_load(address, &old, __ATOMIC_RELAXED);                                                  \
  do next = combine(old, value);                                                                   \
  while (!__atomic_compare_exchange(address, &old, &next, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
  return old

#ifdef __cplusplus
#include <type_traits>

#ifdef __CUDACC__
/* The type that CUDA's own atomics take for T. */
template <class T, bool wide = sizeof(T) == 8>
using kedge_native_ = typename std::conditional<
    std::is_floating_point<T>::value, T,
    typename std::conditional<std::is_signed<T>::value, typename std::conditional<wide, long long, int>::type,
                              typename std::conditional<wide, unsigned long long, unsigned>::type>::type>::type;

template <class T> __device__ inline T kedge_gpu_add_(T *address, T value) { return atomicAdd(address, value); }
__device__ inline long long kedge_gpu_add_(long long *address, long long value) {
  return (long long)atomicAdd((unsigned long long *)address, (unsigned long long)value);
}

/* CUDA has no atomic minimum or maximum of floats, so this makes them from a compare-and-swap loop. */
template <class Bits, class T> __device__ inline T kedge_gpu_extreme_(T *address, T value, bool least) {
  Bits seen = *(volatile Bits *)address, wanted;
  memcpy(&wanted, &value, sizeof value);
  for (;;) {
    T old;
    memcpy(&old, &seen, sizeof old);
    if (!kedge_replaces_(old, value, least)) return old;
    Bits found = atomicCAS((Bits *)address, seen, wanted);
    if (found == seen) return old;
    seen = found;
  }
}
#define KEDGE_GPU_EXTREME_(name, native, least)                                                       \
  template <class T> __device__ inline T name(T *address, T value) { return native(address, value); } \
  __device__ inline float name(float *address, float value) {                                         \
    return kedge_gpu_extreme_<unsigned>(address, value, least);                                       \
  }                                                                                                   \
  __device__ inline double name(double *address, double value) {                                      \
    return kedge_gpu_extreme_<unsigned long long>(address, value, least);                             \
  }
KEDGE_GPU_EXTREME_(kedge_gpu_min_, atomicMin, true)
KEDGE_GPU_EXTREME_(kedge_gpu_max_, atomicMax, false)
#endif

#ifdef __CUDA_ARCH__
#define KEDGE_ATOMIC_BODY_(name, combine) \
  return (T)kedge_gpu_##name##_((kedge_native_<T> *)address, (kedge_native_<T>)value)
#else
#define KEDGE_ATOMIC_BODY_(name, combine) KEDGE_HOST_ATOMIC_(T, combine)
#endif
#define KEDGE_ATOMIC_(name, combine)                                                                   \
  template <class T>                                                                                   \
  KEDGE_ATOMIC_FUNCTION_ T kedge_atomic_##name(T *address, typename std::common_type<T>::type value) { \
    static_assert(sizeof(T) == 4 || sizeof(T) == 8, "atomics take 32 or 64 bits");                     \
    KEDGE_ATOMIC_BODY_(name, combine);                                                                 \
  }
KEDGE_ATOMIC_(add, KEDGE_ADD_)
KEDGE_ATOMIC_(min, KEDGE_MIN_)
KEDGE_ATOMIC_(max, KEDGE_MAX_)

#else
/* NOLINTBEGIN(bugprone-macro-parentheses,readability-non-const-parameter): `type` is a type, and atomics write. */
#define KEDGE_ATOMICS_(suffix, type)                                                                         \
  static inline type kedge_add_##suffix(type *address, type value) { KEDGE_HOST_ATOMIC_(type, KEDGE_ADD_); } \
  static inline type kedge_min_##suffix(type *address, type value) { KEDGE_HOST_ATOMIC_(type, KEDGE_MIN_); } \
  static inline type kedge_max_##suffix(type *address, type value) { KEDGE_HOST_ATOMIC_(type, KEDGE_MAX_); }
KEDGE_ATOMICS_(i_, int)
KEDGE_ATOMICS_(u_, unsigned)
KEDGE_ATOMICS_(l_, long)
KEDGE_ATOMICS_(ul_, unsigned long)
KEDGE_ATOMICS_(ll_, long long)
KEDGE_ATOMICS_(ull_, unsigned long long)
KEDGE_ATOMICS_(f_, float)
KEDGE_ATOMICS_(d_, double)
/* NOLINTEND(bugprone-macro-parentheses,readability-non-const-parameter) */

/* clang-format off */
#define KEDGE_ATOMIC_(name, address)                                                                                  \
  _Generic(*(address), int: name##_i_, unsigned: name##_u_, long: name##_l_, unsigned long: name##_ul_,               \
           long long: name##_ll_, unsigned long long: name##_ull_, float: name##_f_, double: name##_d_)
/* clang-format on */
#define kedge_atomic_add(address, value) KEDGE_ATOMIC_(kedge_add, address)(address, value)
#define kedge_atomic_min(address, value) KEDGE_ATOMIC_(kedge_min, address)(address, value)
#define kedge_atomic_max(address, value) KEDGE_ATOMIC_(kedge_max, address)(address, value)
#endif

#endif
