/* A part of kedge/cuda_on_cpu.h: CUDA's vector types, with the sizes and alignments that they have there. */
#ifndef KEDGE_CUDA_ON_CPU_VECTORS_H
#define KEDGE_CUDA_ON_CPU_VECTORS_H

/* Kernels read arrays of any type through these, so they may alias anything.
 * NOLINTBEGIN(bugprone-macro-parentheses): `T` is a type. */
#define KEDGE_VECTORS_(name, T)                                                            \
  struct __attribute__((may_alias)) name##1 {                                              \
    T x;                                                                                   \
  };                                                                                       \
  struct __attribute__((may_alias, aligned(2 * sizeof(T)))) name##2 {                      \
    T x, y;                                                                                \
  };                                                                                       \
  struct __attribute__((may_alias)) name##3 {                                              \
    T x, y, z;                                                                             \
  };                                                                                       \
  struct __attribute__((may_alias, aligned(sizeof(T) < 4 ? 4 * sizeof(T) : 16))) name##4 { \
    T x, y, z, w;                                                                          \
  };                                                                                       \
  constexpr name##1 make_##name##1(T x) { return {x}; }                                    \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                            \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                    \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
/* NOLINTEND(bugprone-macro-parentheses) */

KEDGE_VECTORS_(char, signed char)
KEDGE_VECTORS_(uchar, unsigned char)
KEDGE_VECTORS_(short, short)
KEDGE_VECTORS_(ushort, unsigned short)
KEDGE_VECTORS_(int, int)
KEDGE_VECTORS_(uint, unsigned)
KEDGE_VECTORS_(long, long)
KEDGE_VECTORS_(ulong, unsigned long)
KEDGE_VECTORS_(longlong, long long)
KEDGE_VECTORS_(ulonglong, unsigned long long)
KEDGE_VECTORS_(float, float)
KEDGE_VECTORS_(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1) noexcept
      : x(width), y(height), z(depth) {}
  constexpr dim3(uint3 from) : x(from.x), y(from.y), z(from.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

#endif
