/* A part of kedge/cuda_on_cpu.h: CUDA's atomics and fences, for the types that CUDA has them for. */
#ifndef KEDGE_CUDA_ON_CPU_ATOMICS_H
#define KEDGE_CUDA_ON_CPU_ATOMICS_H

#include <type_traits>

namespace kedge_on_cpu_ {

template <class T, class... Allowed> using one_of = std::enable_if_t<(std::is_same_v<T, Allowed> || ...), T>;

/* The exchange compares bits, so the loop also ends when the value is a NaN. Its order is stronger than CUDA's, since
 * ThreadSanitizer does not see what a fence orders. */
template <class T, class Combine> T update(T *address, Combine combine) {
  T old, next;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do next = combine(old);
  while (!__atomic_compare_exchange(address, &old, &next, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED));
  return old;
}

/* A sum of signed integers wraps around, as on a GPU. */
template <class T> T wrapping_sum(T a, T b) { return a + b; }
inline int wrapping_sum(int a, int b) { return static_cast<int>(static_cast<unsigned>(a) + static_cast<unsigned>(b)); }

} // namespace kedge_on_cpu_

/* These are templates, so a program may define its own for more types, or for the same ones as old GPUs needed.
 * NOLINTBEGIN(bugprone-macro-parentheses): `next` is a whole expression. */
#define KEDGE_CUDA_ATOMIC_(name, next, ...)                                                   \
  template <class T> T name(T *address, kedge_on_cpu_::one_of<T, __VA_ARGS__> value) {        \
    return kedge_on_cpu_::update(address, [=]([[maybe_unused]] T old) -> T { return next; }); \
  }
/* NOLINTEND(bugprone-macro-parentheses) */
#define KEDGE_CUDA_COMPARE_AND_SWAP_(name)                                                                 \
  template <class T>                                                                                       \
  T name(T *address, kedge_on_cpu_::one_of<T, int, unsigned, unsigned short, unsigned long long> expected, \
         std::remove_cv_t<T> value) {                                                                      \
    return kedge_on_cpu_::update(address, [=](T old) { return old == expected ? value : old; });           \
  }
#define KEDGE_CUDA_ATOMICS_(name, ...)  \
  KEDGE_CUDA_ATOMIC_(name, __VA_ARGS__) \
  KEDGE_CUDA_ATOMIC_(name##_block, __VA_ARGS__) KEDGE_CUDA_ATOMIC_(name##_system, __VA_ARGS__)
#define KEDGE_WORDS_ int, unsigned, long long, unsigned long long

KEDGE_CUDA_ATOMICS_(atomicAdd, kedge_on_cpu_::wrapping_sum(old, value), int, unsigned, unsigned long long, float,
                    double)
KEDGE_CUDA_ATOMICS_(atomicSub, static_cast<T>(static_cast<unsigned>(old) - static_cast<unsigned>(value)), int, unsigned)
KEDGE_CUDA_ATOMICS_(atomicExch, value, int, unsigned, unsigned long long, float)
KEDGE_CUDA_ATOMICS_(atomicMin, value < old ? value : old, KEDGE_WORDS_)
KEDGE_CUDA_ATOMICS_(atomicMax, value > old ? value : old, KEDGE_WORDS_)
KEDGE_CUDA_ATOMICS_(atomicInc, old >= value ? 0 : old + 1, unsigned)
KEDGE_CUDA_ATOMICS_(atomicDec, old == 0 || old > value ? value : old - 1, unsigned)
KEDGE_CUDA_ATOMICS_(atomicAnd, (old & value), KEDGE_WORDS_)
KEDGE_CUDA_ATOMICS_(atomicOr, old | value, KEDGE_WORDS_)
KEDGE_CUDA_ATOMICS_(atomicXor, old ^ value, KEDGE_WORDS_)
KEDGE_CUDA_COMPARE_AND_SWAP_(atomicCAS)
KEDGE_CUDA_COMPARE_AND_SWAP_(atomicCAS_block)
KEDGE_CUDA_COMPARE_AND_SWAP_(atomicCAS_system)

/* g++ warns of a fence under ThreadSanitizer, and the atomics above need none. */
inline void __threadfence() {
#ifndef __SANITIZE_THREAD__
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}
inline void __threadfence_system() { __threadfence(); }
inline void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); } /* A block has one host thread. */

#endif
