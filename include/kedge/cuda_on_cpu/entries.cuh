/* A part of kedge/cuda_on_cpu.h: the index variables, and the block entries that set them and call a kernel. */
#ifndef KEDGE_CUDA_ON_CPU_ENTRIES_H
#define KEDGE_CUDA_ON_CPU_ENTRIES_H

#include <kedge/cuda_on_cpu/vectors.cuh>
#include <kedge/kernel.h>
#include <utility>

/* Since these have a namespace of their own, g++ lets a parameter take one of their names without a warning. */
namespace kedge_indices_ {
inline thread_local uint3 threadIdx, blockIdx;
inline thread_local dim3 blockDim, gridDim;
constexpr int warpSize = 32;
} // namespace kedge_indices_
using namespace kedge_indices_;

namespace kedge_on_cpu_ {

inline thread_local kedge_block_ *running_block;

/* Every thread of the process gets a copy of the array, so it exists only in a program that has a
 * KEDGE_EXTERN_SHARED. Nothing else names it. */
alignas(
    1024) inline thread_local unsigned char shared_memory[KEDGE_MOST_SHARED_BYTES_ +
                                                          KEDGE_SHARED_GUARD_BYTES_] __asm__("kedge_shared_memory_");
inline void *(*shared_memory_finder)();

inline bool use_shared_memory() noexcept {
  shared_memory_finder = []() -> void * { return shared_memory; };
  return true;
}

inline void *find_shared_memory() { return shared_memory_finder ? shared_memory_finder() : nullptr; }

/* Steps to the block's next thread. Returns false after the last. */
inline bool advance(kedge_dim &thread, kedge_dim size) {
  if (++thread.x < size.x) return true;
  thread.x = 0;
  if (++thread.y < size.y) return true;
  thread.y = 0;
  return ++thread.z < size.z;
}

template <class Body> void run_threads(kedge_block_ *block, Body body) noexcept {
  const kedge_dim grid = static_cast<const kedge_record_head_ *>(block->record)->grid, size = block->size;
  running_block = block;
  gridDim = {grid.x, grid.y, grid.z};
  blockDim = {size.x, size.y, size.z};
  blockIdx = {block->index.x, block->index.y, block->index.z};
  kedge_dim thread = block->first_thread;
  do {
    threadIdx = {thread.x, thread.y, thread.z};
    body(thread);
  } while (!block->has_met && advance(thread, size));
}

/* A record is laid out as a struct of its head and the kernel's parameters. */
template <class... T> struct record_layout {
  size_t offsets[sizeof...(T) + 1] = {};

  constexpr record_layout() {
    const size_t sizes[] = {sizeof(T)..., 0}, alignments[] = {alignof(T)..., 1};
    size_t end = sizeof(kedge_record_head_);
    for (size_t i = 0; i != sizeof...(T); i++) {
      offsets[i] = (end + alignments[i] - 1) / alignments[i] * alignments[i];
      end = offsets[i] + sizes[i];
    }
  }
};

template <class... T, class Kernel, size_t... I>
void run_global(kedge_block_ *block, Kernel kernel, std::index_sequence<I...>) {
  KEDGE_UNUSED_ static constexpr record_layout<T...> layout;
  KEDGE_UNUSED_ const char *record = static_cast<const char *>(block->record);
  run_threads(block, [&](kedge_dim) { kernel(*reinterpret_cast<const T *>(record + layout.offsets[I])...); });
}

template <auto kernel, class... T> kedge_generated_ generate(void (*function)(T...)) {
  kedge_generated_ generated = kedge_signature_(function);
  generated.block_entry = [](kedge_block_ *block) {
    run_global<T...>(
        block, [](const T &...arguments) { kernel(arguments...); }, std::index_sequence_for<T...>());
  };
  generated.find_shared_memory = find_shared_memory;
  return generated;
}

} // namespace kedge_on_cpu_

/* kedge.hpp knows a kernel only by its address, so all kernels with the same parameters share this entry. */
template <class... T> kedge_generated_ kedge_generate_on_cpu_(const kedge_on_cpu_tag_ &, void (*function)(T...)) {
  kedge_generated_ generated = kedge_signature_(function);
  generated.block_entry = [](kedge_block_ *block) {
    kedge_on_cpu_::run_global<T...>(block, reinterpret_cast<void (*)(T...)>(block->function),
                                    std::index_sequence_for<T...>());
  };
  generated.find_shared_memory = kedge_on_cpu_::find_shared_memory;
  generated.function = reinterpret_cast<void (*)()>(function);
  return generated;
}

/* Macro-defined kernels get a block entry too. */
#undef KEDGE_BLOCK_ENTRY_
#define KEDGE_BLOCK_ENTRY_(name, ...)                                                                  \
  static void name##_kedge_block(kedge_block_ *kedge_running_) {                                       \
    const auto *kedge_record_ = static_cast<const name##_kedge_record *>(kedge_running_->record);      \
    kedge_on_cpu_::run_threads(kedge_running_, [&](kedge_dim kedge_thread_) {                          \
      name##_kedge_body(kedge_running_->index, kedge_thread_, kedge_running_->size,                    \
                        kedge_record_->kedge_head_.grid KEDGE_EACH_(KEDGE_FROM_RECORD_, __VA_ARGS__)); \
    });                                                                                                \
  }
#undef KEDGE_BLOCK_FIELDS_
#define KEDGE_BLOCK_FIELDS_(name) name##_kedge_block, kedge_on_cpu_::find_shared_memory

/* Their bodies shadow the index variables on purpose. */
#ifdef __clang__
#undef KEDGE_INDEX_
#define KEDGE_INDEX_(name)                                                          \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wshadow\"") \
      KEDGE_UNUSED_ kedge_dim name _Pragma("clang diagnostic pop")
#endif

#endif
