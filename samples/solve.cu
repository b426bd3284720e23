/* The mistake this makes impossible: testing a residual that has not come back yet, or avoiding that with a trip to the
 * host in every iteration. The loop and its test are in the graph, so one run solves Poisson's equation by conjugate
 * gradients, and a solve that does not converge is an error. */
#include "planned.h"

#include <kedge/cuda_on_cpu.h>

constexpr int SIDE = 64, CELLS = SIDE * SIDE, BLOCK = 256;
constexpr float TOLERANCE = 1e-4F; /* of the residual's length, as a share of the first one's */

__host__ __device__ float laplacian(const float *field, int i) {
  float across = (i % SIDE > 0 ? field[i - 1] : 0) + (i % SIDE < SIDE - 1 ? field[i + 1] : 0);
  return 4 * field[i] - across - (i >= SIDE ? field[i - SIDE] : 0) - (i < CELLS - SIDE ? field[i + SIDE] : 0);
}

__global__ void curve(const float *direction, float *curvature) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(curvature, direction[i] * laplacian(direction, i));
}

/* A norm is the square of a residual's length. */
__global__ void advance(float *x, float *residual, const float *direction, const float *curvature, const float *norm,
                        float *new_norm) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  x[i] += *norm / *curvature * direction[i];
  residual[i] -= *norm / *curvature * laplacian(direction, i);
  atomicAdd(new_norm, residual[i] * residual[i]);
}

__global__ void turn(float *direction, const float *residual, const float *norm, const float *new_norm) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  direction[i] = residual[i] + *new_norm / *norm * direction[i];
}

int main() {
  static float sources[CELLS], xs[CELLS], residuals[CELLS], directions[CELLS], last_norm;
  for (int i = 0; i < CELLS; i++) sources[i] = residuals[i] = directions[i] = drand48() - 0.5;
  for (float source : sources) last_norm += source * source;
  const float small_norm = TOLERANCE * TOLERANCE * last_norm;

  kedge_runtime *runtime = open_for_plain_kernels("solve");
  kedge_graph *graph = kedge_graph_create();
  kedge_view x = add_floats(graph, "x", xs, CELLS), residual = add_floats(graph, "residual", residuals, CELLS);
  kedge_view direction = add_floats(graph, "direction", directions, CELLS);
  kedge_view norm = add_floats(graph, "norm", &last_norm, 1), sums = add_floats(graph, "sums", NULL, 2);
  kedge_view curvature = kedge_slice(sums, 0, 1), new_norm = kedge_slice(sums, 1, 1);
  KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = CELLS,
                   .condition = {.view = norm, .is = KEDGE_GREATER, .than = KEDGE_VALUE(small_norm)},
                   .must_converge = true);
  KEDGE_ADD_FILL(graph, .to = sums);
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_GLOBAL(curve), .grid = {CELLS / BLOCK}, .block = {BLOCK},
                   .args = KEDGE_ARGS(kedge_read(direction), kedge_update(curvature)));
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_GLOBAL(advance), .grid = {CELLS / BLOCK}, .block = {BLOCK},
                   .args = KEDGE_ARGS(kedge_update(x), kedge_update(residual), kedge_read(direction),
                                      kedge_read(curvature), kedge_read(norm), kedge_update(new_norm)));
  KEDGE_ADD_KERNEL(
      graph, .kernel = KEDGE_GLOBAL(turn), .grid = {CELLS / BLOCK}, .block = {BLOCK},
      .args = KEDGE_ARGS(kedge_update(direction), kedge_read(residual), kedge_read(norm), kedge_read(new_norm)));
  KEDGE_ADD_COPY(graph, .from = new_norm, .to = norm);
  size_t iterations = run_loop(graph, kedge_end(graph), runtime);
  kedge_runtime_close(runtime);

  float true_norm = 0;
  for (int i = 0; i < CELLS; i++) true_norm += (sources[i] - laplacian(xs, i)) * (sources[i] - laplacian(xs, i));
  const bool right = true_norm <= 2 * small_norm; /* Rounding parts the solver's residual from the true one. */
  printf("%d x %d cells, solved in %zu iterations of one run: %s\n", SIDE, SIDE, iterations, right ? "right" : "WRONG");
  return !right;
}
