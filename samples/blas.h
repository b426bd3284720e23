/* cuBLAS in enqueue nodes: a node with `.state = BLAS_STATE` finds a handle, already on its stream, in blas_of(task).
 * In a build without cuBLAS a node keeps only its cpu_call, so the CUDA backend refuses it by name. */
#ifndef BLAS_H
#define BLAS_H

#include <kedge.h>

/* BLAS is column-major, so each row of a view is a column to it. The pitch is the one where the node runs. */
template <class T> struct blas_matrix {
  T *cells;
  int rows, columns, stride;

  explicit blas_matrix(const kedge_span &span)
      : cells(static_cast<T *>(span.data)), rows(span.count), columns(span.rows),
        stride(span.rows > 1 ? span.pitch / sizeof(T) : span.count) {}
  T &operator()(int row, int column) const { return cells[(size_t)column * stride + row]; }
};

#ifdef HAVE_CUBLAS
#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#define WITH_CUBLAS(...) __VA_ARGS__

struct blas_state {
  cublasHandle_t handle;
  void *workspace;
};

inline void blas_close(void *state) {
  auto *blas = static_cast<blas_state *>(state);
  if (blas->handle) cublasDestroy(blas->handle);
  cudaFree(blas->workspace);
  delete blas;
}

/* Without a workspace of its own, cuBLAS may allocate while it is captured, and the node could not be replayed.
 * Setting the stream discards the workspace, so the stream comes first. */
inline int blas_open(void *stream, void *, void **state) {
  constexpr size_t WORKSPACE_BYTES = 32 << 20;
  auto *blas = new blas_state{};
  int code = cublasCreate(&blas->handle);
  if (!code) code = cublasSetStream(blas->handle, static_cast<cudaStream_t>(stream));
  if (!code) code = cudaMalloc(&blas->workspace, WORKSPACE_BYTES);
  if (!code) code = cublasSetWorkspace(blas->handle, blas->workspace, WORKSPACE_BYTES);
  if (code) blas_close(blas);
  else *state = blas;
  return code;
}

inline cublasHandle_t blas_of(const kedge_task *task) { return static_cast<blas_state *>(task->state)->handle; }

inline constexpr kedge_stream_state BLAS_HOOKS = {blas_open, blas_close};
#else
#define WITH_CUBLAS(...) nullptr
#endif

inline constexpr const kedge_stream_state *BLAS_STATE = WITH_CUBLAS(&BLAS_HOOKS);

#endif
