/* The mistake this makes impossible: timing a launch instead of the work, or checking a result that has not been copied
 * back. A run ends only when z is home. The kernel is plain CUDA. */
#include "sample.h"

#include <kedge/cuda_on_cpu.h>

__device__ float twice(float value) { return 2 * value; }

__device__ float twice_plus_one(float value) { return twice(value) + 1; }

__global__ void vector_add(const float *x, const float *y, float *z, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) z[i] = twice_plus_one(x[i] + y[i]);
}

constexpr int N = 1 << 20, BLOCK = 256, RUNS = 5;

static kedge_plan *plan_sum(kedge_runtime *runtime, const float *xs, const float *ys, float *zs) {
  kedge_graph *graph = kedge_graph_create();
  kedge_view x = KEDGE_ADD_BUFFER(graph, .name = "x", .home = xs, .type = KEDGE_F32, .count = N);
  kedge_view y = KEDGE_ADD_BUFFER(graph, .name = "y", .home = ys, .type = KEDGE_F32, .count = N);
  kedge_view z = KEDGE_ADD_BUFFER(graph, .name = "z", .home = zs, .type = KEDGE_F32, .count = N);
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_GLOBAL(vector_add), .grid = {blocks_for(N, BLOCK)}, .block = {BLOCK},
                   .args = KEDGE_ARGS(kedge_read(x), kedge_read(y), kedge_write(z), KEDGE_VALUE(N)));
  kedge_plan *plan = NULL;
  kedge_error error;
  require(kedge_plan_create(runtime, graph, NULL, &plan, &error), &error);
  kedge_graph_destroy(graph);
  return plan;
}

int main() {
  kedge_runtime *runtime = open_for_plain_kernels("vector_add");
  float *xs = (float *)allocate(runtime, KEDGE_PINNED, 3 * sizeof(float) * N), *ys = xs + N, *zs = ys + N;
  kedge_plan *plan = plan_sum(runtime, xs, ys, zs);

  int wrong = 0;
  for (int run = 0; run < RUNS; run++) {
    for (int i = 0; i < N; i++) xs[i] = i, ys[i] = run;
    kedge_error error;
    double start = seconds_now();
    require(kedge_plan_run(plan, &error), &error);
    printf("run %d: %.3f ms, with the copies in and out\n", run + 1, (seconds_now() - start) * 1e3);
    for (int i = 0; i < N; i++) wrong += zs[i] != 2 * (i + run) + 1;
  }
  printf("z = 2(x + y) + 1 over %d elements: %d wrong\n", N, wrong);

  kedge_plan_destroy(plan);
  kedge_free(runtime, xs);
  kedge_runtime_close(runtime);
  return wrong != 0;
}
