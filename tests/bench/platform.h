/* Where a workload keeps its data, so that one definition serves a GPU, the host alone, and kedge's CPU backend. */
#ifndef BENCH_PLATFORM_H
#define BENCH_PLATFORM_H

#include "harness.h"

#include <cstring>
#include <cuda_runtime.h>
#include <memory>

#define CHECK_CUDA(...) check_code(static_cast<int>(__VA_ARGS__), #__VA_ARGS__)

inline void check_code(int code, const char *call) {
  if (code) throw std::runtime_error("error " + std::to_string(code) + " from " + call);
}

enum class memory { pageable, pinned, device };

struct platform {
  virtual ~platform() = default;
  virtual std::shared_ptr<void> allocate(memory, size_t bytes) const {
    constexpr size_t PAGE = 4096;
    std::shared_ptr<void> block(aligned_alloc(PAGE, (bytes + PAGE - 1) / PAGE * PAGE),
                                [](void *freed) { free(freed); });
    expect(block != nullptr, "out of memory");
    return block;
  }
  /* These two return when they are done. */
  virtual void copy(void *to, const void *from, size_t bytes) const { memcpy(to, from, bytes); }
  virtual void clear(void *on_device, size_t bytes) const { memset(on_device, 0, bytes); }
  virtual double ticks_in_us() const { return 1000; }

  template <class T> std::shared_ptr<T> array(memory kind, size_t count) const {
    return std::static_pointer_cast<T>(allocate(kind, count * sizeof(T)));
  }
};

struct cuda_platform : platform {
  std::shared_ptr<void> allocate(memory kind, size_t bytes) const override {
    if (kind == memory::pageable) return platform::allocate(kind, bytes);
    void *block = nullptr;
    CHECK_CUDA(kind == memory::pinned ? cudaMallocHost(&block, bytes) : cudaMalloc(&block, bytes));
    return {block, [kind](void *freed) { kind == memory::pinned ? cudaFreeHost(freed) : cudaFree(freed); }};
  }
  void copy(void *to, const void *from, size_t bytes) const override {
    CHECK_CUDA(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    CHECK_CUDA(cudaStreamSynchronize(nullptr));
  }
  void clear(void *on_device, size_t bytes) const override {
    CHECK_CUDA(cudaMemset(on_device, 0, bytes));
    CHECK_CUDA(cudaStreamSynchronize(nullptr));
  }
  /* At the peak clock. A GPU that runs slower stretches every system's tasks alike. */
  double ticks_in_us() const override {
    int kilohertz = 0;
    CHECK_CUDA(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, 0));
    return kilohertz / 1000.0;
  }
};

inline const platform &host() {
  static const platform only;
  return only;
}

inline bool has_gpu() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
}

inline const platform &gpu() {
  static const cuda_platform only;
  if (!has_gpu()) throw absent("no GPU");
  return only;
}

using owned_stream = std::shared_ptr<CUstream_st>;

inline owned_stream create_stream() {
  cudaStream_t stream = nullptr;
  CHECK_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, [](cudaStream_t ended) { cudaStreamDestroy(ended); }};
}

/* An empty task reads no clock. */
__host__ __device__ inline void spin_ticks(long ticks) {
  if (!ticks) return;
#ifdef __CUDA_ARCH__
  for (const long end = clock64() + ticks; clock64() < end;) continue;
#else
  spin_us(static_cast<double>(ticks) / 1000);
#endif
}

#endif
