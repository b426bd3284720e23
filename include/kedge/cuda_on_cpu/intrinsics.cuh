/* A part of kedge/cuda_on_cpu.h: the functions that CUDA adds to those of <math.h>. The fast forms, such as __expf, are
 * as exact here as the plain ones. */
#ifndef KEDGE_CUDA_ON_CPU_INTRINSICS_H
#define KEDGE_CUDA_ON_CPU_INTRINSICS_H

#include <limits>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <type_traits>

/* Minima and maxima. As in CUDA, a signed and an unsigned argument are compared as unsigned. --------------------- */

#define KEDGE_EXTREMES_(least, most, Result, A, B)                                                            \
  constexpr Result least(A a, B b) {                                                                          \
    return static_cast<Result>(b) < static_cast<Result>(a) ? static_cast<Result>(b) : static_cast<Result>(a); \
  }                                                                                                           \
  constexpr Result most(A a, B b) {                                                                           \
    return static_cast<Result>(b) > static_cast<Result>(a) ? static_cast<Result>(b) : static_cast<Result>(a); \
  }
/* NOLINTBEGIN(bugprone-macro-parentheses): `T` is a type. */
#define KEDGE_INTEGER_EXTREMES_(T)                              \
  KEDGE_EXTREMES_(min, max, T, T, T)                            \
  KEDGE_EXTREMES_(min, max, unsigned T, unsigned T, unsigned T) \
  KEDGE_EXTREMES_(min, max, unsigned T, T, unsigned T)          \
  KEDGE_EXTREMES_(min, max, unsigned T, unsigned T, T)
/* NOLINTEND(bugprone-macro-parentheses) */
KEDGE_INTEGER_EXTREMES_(int)
KEDGE_INTEGER_EXTREMES_(long)
KEDGE_INTEGER_EXTREMES_(long long)
KEDGE_EXTREMES_(umin, umax, unsigned, unsigned, unsigned)
KEDGE_EXTREMES_(llmin, llmax, long long, long long, long long)
KEDGE_EXTREMES_(ullmin, ullmax, unsigned long long, unsigned long long, unsigned long long)

#define KEDGE_FLOAT_EXTREMES_(Result, A, B)          \
  inline Result min(A a, B b) { return fmin(a, b); } \
  inline Result max(A a, B b) { return fmax(a, b); }
KEDGE_FLOAT_EXTREMES_(float, float, float)
KEDGE_FLOAT_EXTREMES_(double, double, double)
KEDGE_FLOAT_EXTREMES_(double, float, double)
KEDGE_FLOAT_EXTREMES_(double, double, float)

/* Floats ----------------------------------------------------------------------------------------------------------- */

/* Newer C libraries have some of these names. A template can stand beside such a function, which is then chosen. */
template <class = void> double rsqrt(double x) { return 1 / sqrt(x); }
template <class = void> float rsqrtf(float x) { return static_cast<float>(1 / sqrt(static_cast<double>(x))); }
template <class T> std::enable_if_t<std::is_same_v<T, float>, T> rsqrt(T x) { return rsqrtf(x); }
template <class = void> double rcbrt(double x) { return 1 / cbrt(x); }
template <class = void> float rcbrtf(float x) { return static_cast<float>(rcbrt(x)); }
template <class = void> double normcdf(double x) { return erfc(-x * M_SQRT1_2) / 2; }
template <class = void> float normcdff(float x) { return static_cast<float>(normcdf(x)); }

/* The angle is first brought into [-1/2, 1/2], which is exact, so that whole and half turns give exact results. */
template <class = void> double sinpi(double x) {
  const double turned = remainder(x, 2);
  return sin(M_PI * (fabs(turned) > 0.5 ? copysign(1, turned) - turned : turned));
}
template <class = void> double cospi(double x) { return sinpi(0.5 - fabs(remainder(x, 2))); }
template <class = void> float sinpif(float x) { return static_cast<float>(sinpi(x)); }
template <class = void> float cospif(float x) { return static_cast<float>(cospi(x)); }

inline void sincospi(double x, double *sine, double *cosine) {
  *sine = sinpi(x);
  *cosine = cospi(x);
}

inline void sincospif(float x, float *sine, float *cosine) {
  *sine = sinpif(x);
  *cosine = cospif(x);
}

/* The C library declares these names but does not export them, so they cannot be functions. */
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf

inline float fdividef(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

namespace kedge_on_cpu_ {

/* Keeps the compiler from fusing a multiplication and an addition across this value. */
template <class T> T rounded(T value) {
  volatile T stored = value;
  return stored;
}

/* A number that is out of range gives the nearest integer that is not. */
template <class Integer> Integer saturated(double whole) {
  using limits = std::numeric_limits<Integer>;
  if (isnan(whole)) return 0;
  if (whole <= static_cast<double>(limits::min())) return limits::min();
  return whole >= static_cast<double>(limits::max()) ? limits::max() : static_cast<Integer>(whole);
}

} // namespace kedge_on_cpu_

#define KEDGE_ROUNDED_(prefix, T)                                                                     \
  inline T prefix##add_rn(T a, T b) { return kedge_on_cpu_::rounded(a) + kedge_on_cpu_::rounded(b); } \
  inline T prefix##sub_rn(T a, T b) { return kedge_on_cpu_::rounded(a) - kedge_on_cpu_::rounded(b); } \
  inline T prefix##mul_rn(T a, T b) { return kedge_on_cpu_::rounded(a * b); }                         \
  inline T prefix##div_rn(T a, T b) { return a / b; }                                                 \
  inline T prefix##rcp_rn(T x) { return 1 / x; }                                                      \
  inline T prefix##sqrt_rn(T x) { return sqrt(x); }
KEDGE_ROUNDED_(__f, float)
KEDGE_ROUNDED_(__d, double)

/* Conversions ------------------------------------------------------------------------------------------------------ */

#define KEDGE_REINTERPRET_(name, To, From) \
  inline To name(From value) { return __builtin_bit_cast(To, value); }
KEDGE_REINTERPRET_(__float_as_int, int, float)
KEDGE_REINTERPRET_(__float_as_uint, unsigned, float)
KEDGE_REINTERPRET_(__int_as_float, float, int)
KEDGE_REINTERPRET_(__uint_as_float, float, unsigned)
KEDGE_REINTERPRET_(__double_as_longlong, long long, double)
KEDGE_REINTERPRET_(__longlong_as_double, double, long long)

inline int __double2hiint(double value) { return static_cast<int>(__double_as_longlong(value) >> 32); }
inline int __double2loint(double value) { return static_cast<int>(__double_as_longlong(value)); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double(static_cast<long long>(high) << 32 | static_cast<unsigned>(low));
}
inline float __double2float_rn(double value) { return static_cast<float>(value); }

#define KEDGE_CONVERSIONS_(Float, name, Integer)                                                              \
  inline Integer __##Float##2##name##_rn(Float x) { return kedge_on_cpu_::saturated<Integer>(nearbyint(x)); } \
  inline Integer __##Float##2##name##_rz(Float x) { return kedge_on_cpu_::saturated<Integer>(trunc(x)); }     \
  inline Integer __##Float##2##name##_ru(Float x) { return kedge_on_cpu_::saturated<Integer>(ceil(x)); }      \
  inline Integer __##Float##2##name##_rd(Float x) { return kedge_on_cpu_::saturated<Integer>(floor(x)); }     \
  inline Float __##name##2##Float##_rn(Integer x) { return static_cast<Float>(x); }
#define KEDGE_ALL_CONVERSIONS_(Float)       \
  KEDGE_CONVERSIONS_(Float, int, int)       \
  KEDGE_CONVERSIONS_(Float, uint, unsigned) \
  KEDGE_CONVERSIONS_(Float, ll, long long)  \
  KEDGE_CONVERSIONS_(Float, ull, unsigned long long)
KEDGE_ALL_CONVERSIONS_(float)
KEDGE_ALL_CONVERSIONS_(double)

/* Integers --------------------------------------------------------------------------------------------------------- */

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(static_cast<unsigned>(x)) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(static_cast<unsigned long long>(x)) : 64; }

inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; bit++) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
inline unsigned __brev(unsigned x) { return static_cast<unsigned>(__brevll(x) >> 32); }

inline int __mulhi(int a, int b) { return static_cast<int>(static_cast<int64_t>(a) * b >> 32); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>(static_cast<uint64_t>(a) * b >> 32); }
inline long long __mul64hi(long long a, long long b) {
  return static_cast<long long>(static_cast<__int128_t>(a) * b >> 64);
}
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>(static_cast<__uint128_t>(a) * b >> 64);
}
inline int __mul24(int a, int b) { return static_cast<int>(static_cast<int64_t>(a << 8 >> 8) * (b << 8 >> 8)); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }

inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return max(a, b) - min(a, b) + sum; }
inline unsigned __sad(int a, int b, unsigned sum) {
  return static_cast<unsigned>(max(a, b)) - static_cast<unsigned>(min(a, b)) + sum;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((static_cast<uint64_t>(high) << 32 | low) << shift % 32 >> 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((static_cast<uint64_t>(high) << 32 | low) >> shift % 32);
}

/* Each hexadecimal digit of the selector chooses one of the eight bytes. */
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = static_cast<uint64_t>(high) << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; i++) result |= static_cast<unsigned>(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

/* Loads and stores with a hint for the cache, and the clock -------------------------------------------------------- */

#define KEDGE_HINTED_LOAD_(name) \
  template <class T> T name(const T *address) { return *address; }
#define KEDGE_HINTED_STORE_(name) \
  template <class T> void name(T *address, std::remove_cv_t<T> value) { *address = value; }
KEDGE_HINTED_LOAD_(__ldg)
KEDGE_HINTED_LOAD_(__ldca)
KEDGE_HINTED_LOAD_(__ldcg)
KEDGE_HINTED_LOAD_(__ldcs)
KEDGE_HINTED_LOAD_(__ldlu)
KEDGE_HINTED_STORE_(__stwb)
KEDGE_HINTED_STORE_(__stcg)
KEDGE_HINTED_STORE_(__stcs)
KEDGE_HINTED_STORE_(__stwt)

/* It counts nanoseconds. */
inline long long clock64() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#endif
