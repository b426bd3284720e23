/* A part of kedge/cuda_on_cpu.h: barriers and warp operations. At each of these *meetings*, a thread hands the library
 * a value and waits for the others. It then works out its own result from what they all brought. */
#ifndef KEDGE_CUDA_ON_CPU_MEETINGS_H
#define KEDGE_CUDA_ON_CPU_MEETINGS_H

#include <assert.h>
#include <kedge/cuda_on_cpu/entries.cuh>

namespace kedge_on_cpu_ {

/* The place of a call in the source. It tells one barrier from another, and messages give it. */
struct call_site {
  const char *file;
  uint32_t line;
};

inline call_site caller(const char *file = __builtin_FILE(), uint32_t line = __builtin_LINE()) { return {file, line}; }
#define KEDGE_SITE_ kedge_on_cpu_::call_site site = kedge_on_cpu_::caller()

inline uint32_t thread_number() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
inline uint32_t own_lane() { return thread_number() % warpSize; }

inline kedge_meeting_ describe_call(const char *function, call_site site) {
  assert(running_block && "only a kernel that kedge runs may call a barrier, a warp operation or __trap");
  return {function, site.file, site.line, thread_number(), 0, 0, 0, 0};
}

[[noreturn]] inline void fail(const char *function, call_site site, const char *reason) {
  const kedge_meeting_ call = describe_call(function, site);
  running_block->fail(running_block, &call, reason);
  __builtin_unreachable();
}

/* Returns the lanes that took part in a meeting of a warp. */
inline uint32_t meet(const char *function, call_site site, uint32_t scope, uint32_t lanes, uint64_t value) {
  kedge_meeting_ meeting = describe_call(function, site);
  meeting.scope = scope;
  meeting.lanes = lanes;
  meeting.value = value;
  const uint3 own_index = threadIdx;
  running_block->meet(running_block, &meeting);
  threadIdx = own_index;
  return meeting.present;
}

/* Returns how many threads voted for it. */
inline uint32_t barrier(const char *function, call_site site, bool vote) {
  meet(function, site, KEDGE_WHOLE_BLOCK_, 0, vote);
  return running_block->votes;
}

/* The type in which warp operations carry a T. As in CUDA, small integers become an int, and structs do not fit. */
template <class T, class Promoted = decltype(+std::declval<T>())>
using carried = std::enable_if_t<std::is_arithmetic_v<Promoted> && sizeof(Promoted) <= sizeof(uint64_t), Promoted>;

template <class T> uint64_t bits_of(T value) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T> T from_bits(uint64_t bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Each shuffle works within sections of `width` lanes. `source` gives a lane from the caller's own lane and the first
 * of its section. CUDA leaves the value of an absent lane undefined. Here it is a NaN or -1, so that a use shows. */
template <class T, class Source>
T shuffle(const char *function, call_site site, uint32_t mask, T value, int width, Source source) {
  if (width < 1 || width > warpSize || (width & (width - 1)))
    fail(function, site, "gives a width that is not 1, 2, 4, 8, 16 or 32");
  const uint32_t present = meet(function, site, KEDGE_MASKED_LANES_, mask, bits_of(value));
  const int lane = static_cast<int>(own_lane()), from = source(lane, lane & -width);
  return from_bits<T>(present >> from & 1 ? running_block->values[from] : ~UINT64_C(0));
}

struct poll {
  uint32_t present, alike; /* the lanes that came, and those among them that brought the value that was sought */
};

inline poll seek(const char *function, call_site site, uint32_t mask, uint64_t value, uint64_t sought) {
  poll result = {meet(function, site, KEDGE_MASKED_LANES_, mask, value), 0};
  for (int lane = 0; lane < warpSize; lane++)
    if (running_block->values[lane] == sought) result.alike |= UINT32_C(1) << lane & result.present;
  return result;
}

template <class T, class Combine>
T reduce(const char *function, call_site site, uint32_t mask, T value, Combine combine) {
  const uint32_t others = meet(function, site, KEDGE_MASKED_LANES_, mask, bits_of(value)) & ~(1U << own_lane());
  for (int lane = 0; lane < warpSize; lane++)
    if (others >> lane & 1) value = combine(value, from_bits<T>(running_block->values[lane]));
  return value;
}

} // namespace kedge_on_cpu_

[[noreturn]] inline void __trap(KEDGE_SITE_) { kedge_on_cpu_::fail(__func__, site, "has stopped the kernel"); }

/* Barriers --------------------------------------------------------------------------------------------------------- */

inline void __syncthreads(KEDGE_SITE_) { kedge_on_cpu_::barrier(__func__, site, false); }

inline int __syncthreads_count(int predicate, KEDGE_SITE_) {
  return static_cast<int>(kedge_on_cpu_::barrier(__func__, site, predicate));
}

inline int __syncthreads_or(int predicate, KEDGE_SITE_) {
  return kedge_on_cpu_::barrier(__func__, site, predicate) != 0;
}
inline int __syncthreads_and(int predicate, KEDGE_SITE_) {
  return kedge_on_cpu_::barrier(__func__, site, !predicate) == 0;
}

inline void __syncwarp(unsigned mask = ~0U, KEDGE_SITE_) {
  kedge_on_cpu_::meet(__func__, site, KEDGE_MASKED_LANES_, mask, 0);
}

inline unsigned __activemask(KEDGE_SITE_) { return kedge_on_cpu_::meet(__func__, site, KEDGE_ACTIVE_LANES_, 0, 0); }

/* Shuffles. A GPU looks at only the low five bits of a distance. ------------------------------------------------- */

template <class T, class Carried = kedge_on_cpu_::carried<T>>
Carried __shfl_sync(unsigned mask, T value, int source, int width = warpSize, KEDGE_SITE_) {
  return kedge_on_cpu_::shuffle<Carried>(__func__, site, mask, value, width,
                                         [=](int, int first) { return first + (source & (width - 1)); });
}

template <class T, class Carried = kedge_on_cpu_::carried<T>>
Carried __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = warpSize, KEDGE_SITE_) {
  return kedge_on_cpu_::shuffle<Carried>(__func__, site, mask, value, width, [=](int lane, int first) {
    const int from = lane - static_cast<int>(distance % warpSize);
    return from >= first ? from : lane;
  });
}

template <class T, class Carried = kedge_on_cpu_::carried<T>>
Carried __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = warpSize, KEDGE_SITE_) {
  return kedge_on_cpu_::shuffle<Carried>(__func__, site, mask, value, width, [=](int lane, int first) {
    const int from = lane + static_cast<int>(distance % warpSize);
    return from < first + width ? from : lane;
  });
}

template <class T, class Carried = kedge_on_cpu_::carried<T>>
Carried __shfl_xor_sync(unsigned mask, T value, int flipped, int width = warpSize, KEDGE_SITE_) {
  return kedge_on_cpu_::shuffle<Carried>(__func__, site, mask, value, width, [=](int lane, int first) {
    const int from = lane ^ (flipped & (warpSize - 1));
    return from < first + width ? from : lane;
  });
}

/* Votes and matches ------------------------------------------------------------------------------------------------ */

inline unsigned __ballot_sync(unsigned mask, int predicate, KEDGE_SITE_) {
  return kedge_on_cpu_::seek(__func__, site, mask, predicate != 0, true).alike;
}

inline int __any_sync(unsigned mask, int predicate, KEDGE_SITE_) {
  return kedge_on_cpu_::seek(__func__, site, mask, predicate != 0, true).alike != 0;
}

inline int __all_sync(unsigned mask, int predicate, KEDGE_SITE_) {
  return kedge_on_cpu_::seek(__func__, site, mask, predicate != 0, false).alike == 0;
}

inline int __uni_sync(unsigned mask, int predicate, KEDGE_SITE_) {
  const kedge_on_cpu_::poll lanes = kedge_on_cpu_::seek(__func__, site, mask, predicate != 0, predicate != 0);
  return lanes.alike == lanes.present;
}

template <class T, class Carried = kedge_on_cpu_::carried<T>>
unsigned __match_any_sync(unsigned mask, T value, KEDGE_SITE_) {
  const uint64_t bits = kedge_on_cpu_::bits_of<Carried>(value);
  return kedge_on_cpu_::seek(__func__, site, mask, bits, bits).alike;
}

template <class T, class Carried = kedge_on_cpu_::carried<T>>
unsigned __match_all_sync(unsigned mask, T value, int *are_alike, KEDGE_SITE_) {
  const uint64_t bits = kedge_on_cpu_::bits_of<Carried>(value);
  const kedge_on_cpu_::poll lanes = kedge_on_cpu_::seek(__func__, site, mask, bits, bits);
  *are_alike = lanes.alike == lanes.present;
  return *are_alike ? lanes.present : 0;
}

/* Reductions ------------------------------------------------------------------------------------------------------- */

#define KEDGE_WARP_REDUCTION_(name, T, combined)                                                                  \
  inline T __reduce_##name##_sync(unsigned mask, T value, KEDGE_SITE_) {                                          \
    return kedge_on_cpu_::reduce(__func__, site, mask, value, [](T a, T b) { return static_cast<T>(combined); }); \
  }
KEDGE_WARP_REDUCTION_(add, unsigned, a + b)
KEDGE_WARP_REDUCTION_(add, int, static_cast<unsigned>(a) + static_cast<unsigned>(b))
KEDGE_WARP_REDUCTION_(min, unsigned, b < a ? b : a)
KEDGE_WARP_REDUCTION_(min, int, b < a ? b : a)
KEDGE_WARP_REDUCTION_(max, unsigned, b > a ? b : a)
KEDGE_WARP_REDUCTION_(max, int, b > a ? b : a)
KEDGE_WARP_REDUCTION_(and, unsigned, (a & b))
KEDGE_WARP_REDUCTION_(or, unsigned, a | b)
KEDGE_WARP_REDUCTION_(xor, unsigned, a ^ b)

#endif
