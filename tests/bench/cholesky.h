/* The Cholesky factorization of a column-major matrix of doubles, in place. The unit of work is the whole of it. */
#ifndef BENCH_CHOLESKY_H
#define BENCH_CHOLESKY_H

#include "blas.h"
#include "platform.h"

#include <cmath>
#include <cusolverDn.h>

constexpr cublasFillMode_t LOWER = CUBLAS_FILL_MODE_LOWER;
constexpr double ONE = 1, ZERO = 0, MINUS_ONE = -1;

struct cholesky_spec {
  std::string name;
  int n, tile;
  memory home = memory::device; /* where the matrix starts and ends */
  size_t memory_limit = 0;      /* for tiles on the device; 0 if there is none */
};

inline std::vector<cholesky_spec> cholesky_specs() {
  return {{"cholesky-16384-512", 16384, 512},
          {"cholesky-32768-2048", 32768, 2048},
          {"cholesky-8192-1024-pageable", 8192, 1024, memory::pageable}};
}

/* Only the lower triangle is used, and a little under half of that fits. */
inline cholesky_spec quarter_spec() {
  constexpr size_t N = 32768;
  return {"cholesky-32768-quarter", N, 2048, memory::pinned, N * N * sizeof(double) / 4};
}

/* Only the lower triangle counts. Its cells lie in [0, 1), but for a diagonal that makes it positive definite. */
static __global__ void fill_matrix(double *cells, unsigned n) {
  const unsigned column = blockIdx.x;
  for (unsigned i = threadIdx.x; i < n; i += blockDim.x) {
    const unsigned noise = (i * 0x9e3779b1U ^ column * 0x85ebca6bU) * 0xc2b2ae35U;
    cells[static_cast<size_t>(column) * n + i] = noise * 0x1p-32 + (i == column ? n : 0);
  }
}

/* The libraries' handles and workspaces for one stream. */
class library_state {
public:
  explicit library_state(cudaStream_t stream) {
    void *state = nullptr;
    CHECK_CUDA(blas_open(stream, nullptr, &state));
    blas_owner.reset(state, blas_close);
    cusolverDnHandle_t handle = nullptr;
    CHECK_CUDA(cusolverDnCreate(&handle));
    solver.reset(handle, cusolverDnDestroy);
    CHECK_CUDA(cusolverDnSetStream(handle, stream));
  }

  cublasHandle_t blas() const { return static_cast<blas_state *>(blas_owner.get())->handle; }

  /* Only the first call of a size allocates, which a warm-up takes care of. */
  void potrf(int n, double *cells, int stride) {
    int needed = 0;
    CHECK_CUDA(cusolverDnDpotrf_bufferSize(solver.get(), LOWER, n, cells, stride, &needed));
    if (needed >= workspace_size) workspace = gpu().array<double>(memory::device, workspace_size = needed + 1);
    CHECK_CUDA(cusolverDnDpotrf(solver.get(), LOWER, n, cells, stride, workspace.get(), workspace_size, info.get()));
  }

private:
  std::shared_ptr<void> blas_owner;
  std::shared_ptr<cusolverDnContext> solver;
  std::shared_ptr<int> info = gpu().array<int>(memory::device, 1);
  std::shared_ptr<double> workspace;
  int workspace_size = 0;
};

/* A factor L is right if L L' x = A x. The vector x meets every cell, in n^2 steps where L L' would take n^3. */
class cholesky_problem {
public:
  const int n;
  const size_t count, bytes;
  const std::shared_ptr<double> on_device, on_host; /* on_host: only where the matrix has its home there */

  explicit cholesky_problem(const cholesky_spec &spec)
      : n(spec.n), count(static_cast<size_t>(n) * n), bytes(count * sizeof(double)),
        on_device(gpu().array<double>(memory::device, count)),
        on_host(spec.home == memory::device ? nullptr : gpu().array<double>(spec.home, count)), x(n),
        vectors(gpu().array<double>(memory::device, 2 * x.size())) {
    cublasHandle_t handle = nullptr;
    CHECK_CUDA(cublasCreate(&handle));
    blas.reset(handle, cublasDestroy);
    for (int i = 0; i < n; i++) x[i] = 1 + std::sin(i) / 2;
    fill();
    double *given = upload_x(), *made = given + n;
    CHECK_CUDA(cublasDsymv(handle, LOWER, n, &ONE, on_device.get(), n, given, 1, &ZERO, made, 1));
    product = download(made);
  }

  static double units() { return 1; }

  void reset() const {
    fill();
    if (!on_host) return;
    gpu().copy(on_host.get(), on_device.get(), bytes);
    gpu().clear(on_device.get(), bytes);
  }

  /* The bound is far above rounding, and far below the effect of one tile that misses an update. */
  bool is_right() const {
    if (on_host) gpu().copy(on_device.get(), on_host.get(), bytes);
    double *vector = upload_x();
    for (const cublasOperation_t side : {CUBLAS_OP_T, CUBLAS_OP_N})
      CHECK_CUDA(cublasDtrmv(blas.get(), LOWER, side, CUBLAS_DIAG_NON_UNIT, n, on_device.get(), n, vector, 1));
    const std::vector<double> seen = download(vector);
    return std::equal(seen.begin(), seen.end(), product.begin(),
                      [](double got, double wanted) { return std::abs(got - wanted) < 1e-11 * wanted; });
  }

private:
  std::vector<double> x, product;
  std::shared_ptr<double> vectors;
  std::shared_ptr<cublasContext> blas;

  void fill() const {
    fill_matrix<<<n, 256>>>(on_device.get(), n);
    CHECK_CUDA(cudaGetLastError());
    CHECK_CUDA(cudaDeviceSynchronize());
  }
  double *upload_x() const {
    gpu().copy(vectors.get(), x.data(), n * sizeof(double));
    return vectors.get();
  }
  std::vector<double> download(const double *vector) const {
    std::vector<double> copied(n);
    gpu().copy(copied.data(), vector, n * sizeof(double));
    return copied;
  }
};

/* Pins a pageable matrix while it lives. For the peers that costs less than the driver's copies of pageable memory. */
inline std::shared_ptr<void> pin_matrix(const cholesky_problem &problem) {
  if (!problem.on_host) return nullptr;
  CHECK_CUDA(cudaHostRegister(problem.on_host.get(), problem.bytes, cudaHostRegisterDefault));
  return {problem.on_host.get(), cudaHostUnregister};
}

#endif
