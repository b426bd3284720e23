#include "tiles.h"

#include "blas.h"

#include <cmath>

using tile = blas_matrix<double>;

/* On a GPU ------------------------------------------------------------------------------------------------------- */

#ifdef HAVE_CUBLAS
#include <cusolverDn.h>

constexpr cublasFillMode_t LOWER = CUBLAS_FILL_MODE_LOWER;
constexpr double ONE = 1, MINUS_ONE = -1;
constexpr int SOLVER_WORKSPACE = 8 << 20; /* doubles */

struct solver_state {
  cusolverDnHandle_t handle;
  double *workspace;
};

static void solver_close(void *state) {
  auto *solver = static_cast<solver_state *>(state);
  if (solver->handle) cusolverDnDestroy(solver->handle);
  cudaFree(solver->workspace);
  delete solver;
}

/* A captured call keeps the workspace's address, so the workspace is made once and never grows. */
static int solver_open(void *stream, void *, void **state) {
  auto *solver = new solver_state{};
  int code = cusolverDnCreate(&solver->handle);
  if (!code) code = cusolverDnSetStream(solver->handle, static_cast<cudaStream_t>(stream));
  if (!code) code = cudaMalloc(reinterpret_cast<void **>(&solver->workspace), SOLVER_WORKSPACE * sizeof(double));
  if (code) solver_close(solver);
  else *state = solver;
  return code;
}

constexpr kedge_stream_state SOLVER_HOOKS = {solver_open, solver_close};

static int potrf(kedge_task *task) {
  const auto *solver = static_cast<solver_state *>(task->state);
  const tile a(task->args[0]);
  int needed = 0;
  if (int code = cusolverDnDpotrf_bufferSize(solver->handle, LOWER, a.rows, a.cells, a.stride, &needed)) return code;
  if (needed > SOLVER_WORKSPACE) return kedge_task_fail(task, "cuSOLVER needs more workspace: use smaller tiles");
  return cusolverDnDpotrf(solver->handle, LOWER, a.rows, a.cells, a.stride, solver->workspace, SOLVER_WORKSPACE,
                          static_cast<int *>(task->args[1].data));
}

static int trsm(kedge_task *task) {
  const tile l(task->args[0]), b(task->args[1]);
  return cublasDtrsm(blas_of(task), CUBLAS_SIDE_RIGHT, LOWER, CUBLAS_OP_T, CUBLAS_DIAG_NON_UNIT, b.rows, b.columns,
                     &ONE, l.cells, l.stride, b.cells, b.stride);
}

static int syrk(kedge_task *task) {
  const tile a(task->args[0]), c(task->args[1]);
  return cublasDsyrk(blas_of(task), LOWER, CUBLAS_OP_N, c.rows, a.columns, &MINUS_ONE, a.cells, a.stride, &ONE, c.cells,
                     c.stride);
}

static int gemm(kedge_task *task) {
  const tile a(task->args[0]), b(task->args[1]), c(task->args[2]);
  return cublasDgemm(blas_of(task), CUBLAS_OP_N, CUBLAS_OP_T, c.rows, c.columns, a.columns, &MINUS_ONE, a.cells,
                     a.stride, b.cells, b.stride, &ONE, c.cells, c.stride);
}
#endif

/* On the CPU backend --------------------------------------------------------------------------------------------- */

/* Takes column j of a b' from that of c, from row `top` down, using the first `depth` columns of a and b. */
static void subtract_column(const tile &a, const tile &b, const tile &c, int j, int top, int depth) {
  for (int k = 0; k < depth; k++) {
    const double factor = b(j, k);
    for (int i = top; i < c.rows; i++) c(i, j) -= a(i, k) * factor;
  }
}

static void divide_column(const tile &a, int j, int top, double divisor) {
  for (int i = top; i < a.rows; i++) a(i, j) /= divisor;
}

static int potrf_on_cpu(kedge_task *task) {
  const tile a(task->args[0]);
  int &info = *static_cast<int *>(task->args[1].data);
  info = 0;
  for (int j = 0; j < a.columns && !info; j++) {
    subtract_column(a, a, a, j, j, j);
    if (a(j, j) > 0) divide_column(a, j, j, std::sqrt(a(j, j)));
    else info = j + 1;
  }
  return 0;
}

static int trsm_on_cpu(kedge_task *task) {
  const tile l(task->args[0]), b(task->args[1]);
  for (int j = 0; j < b.columns; j++) {
    subtract_column(b, l, b, j, 0, j);
    divide_column(b, j, 0, l(j, j));
  }
  return 0;
}

static int syrk_on_cpu(kedge_task *task) {
  const tile a(task->args[0]), c(task->args[1]);
  for (int j = 0; j < c.columns; j++) subtract_column(a, a, c, j, j, a.columns);
  return 0;
}

static int gemm_on_cpu(kedge_task *task) {
  const tile a(task->args[0]), b(task->args[1]), c(task->args[2]);
  for (int j = 0; j < c.columns; j++) subtract_column(a, b, c, j, 0, a.columns);
  return 0;
}

/* Nodes ---------------------------------------------------------------------------------------------------------- */

/* The planner weighs this against the time to move a tile, so a rough rate does: 20 TFLOP/s, and a launch. */
static double cost_of(kedge_view written, double flops_for_each_cell) {
  return 10 + flops_for_each_cell * written.count * written.rows / 20e6;
}

void add_potrf(kedge_graph *graph, kedge_view a, kedge_view info) {
  KEDGE_ADD_ENQUEUE(graph, .name = "potrf", .state = WITH_CUBLAS(&SOLVER_HOOKS), .call = WITH_CUBLAS(potrf),
                    .cpu_call = potrf_on_cpu, .args = KEDGE_ARGS(kedge_update(a), kedge_write(info)),
                    .replayable = true, .cost_us = cost_of(a, a.rows / 3.0));
}

void add_trsm(kedge_graph *graph, kedge_view l, kedge_view b) {
  KEDGE_ADD_ENQUEUE(graph, .name = "trsm", .state = BLAS_STATE, .call = WITH_CUBLAS(trsm), .cpu_call = trsm_on_cpu,
                    .args = KEDGE_ARGS(kedge_read(l), kedge_update(b)), .replayable = true,
                    .cost_us = cost_of(b, l.rows));
}

void add_syrk(kedge_graph *graph, kedge_view a, kedge_view c) {
  KEDGE_ADD_ENQUEUE(graph, .name = "syrk", .state = BLAS_STATE, .call = WITH_CUBLAS(syrk), .cpu_call = syrk_on_cpu,
                    .args = KEDGE_ARGS(kedge_read(a), kedge_update(c)), .replayable = true,
                    .cost_us = cost_of(c, a.rows));
}

void add_gemm(kedge_graph *graph, kedge_view a, kedge_view b, kedge_view c) {
  KEDGE_ADD_ENQUEUE(graph, .name = "gemm", .state = BLAS_STATE, .call = WITH_CUBLAS(gemm), .cpu_call = gemm_on_cpu,
                    .args = KEDGE_ARGS(kedge_read(a), kedge_read(b), kedge_update(c)), .replayable = true,
                    .cost_us = cost_of(c, 2.0 * a.rows));
}
