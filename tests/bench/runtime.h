/* The runtime of a program that drives kedge, and its device. KEDGE_BACKEND=cpu simulates that. */
#ifndef BENCH_RUNTIME_H
#define BENCH_RUNTIME_H

#include "handles.h"
#include "platform.h"

inline bool is_simulated() {
  const char *backend = getenv("KEDGE_BACKEND");
  return backend && strcasecmp(backend, "cpu") == 0;
}

/* One runtime serves all the rows, so it is warm. main closes it. */
inline owned_runtime shared_runtime;

inline const owned_runtime &runtime() {
  if (!shared_runtime)
    shared_runtime = open_runtime(is_simulated() || !has_gpu() ? KEDGE_BACKEND_CPU : KEDGE_BACKEND_CUDA);
  return shared_runtime;
}

struct cpu_backend_platform : platform {
  std::shared_ptr<void> allocate(memory kind, size_t bytes) const override {
    if (kind == memory::pageable) return platform::allocate(kind, bytes);
    return allocate_at(runtime(), kind == memory::pinned ? KEDGE_PINNED : KEDGE_DEVICE(0), bytes);
  }
};

inline const platform &device() {
  static const cpu_backend_platform simulated;
  return is_simulated() ? simulated : gpu();
}

#endif
