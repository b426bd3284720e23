/* Times three kernels as graphs of one node, for the cost of check mode. It is run as it is, with KEDGE_CHECK=1, with
 * KEDGE_REWRITE=0 too, and under compute-sanitizer. Each line has the milliseconds of a plan's creation, and the median
 * of its runs. */
#include <kedge/kernel.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

constexpr int SIDE = 2048, TILE = 16, BINS = 256, RUNS = 5;

static __global__ void add(const float *a, const float *b, float *sum) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  sum[i] = a[i] + b[i];
}

static __global__ void multiply(const float *a, const float *b, float *product) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
  float sum = 0;
  for (int start = 0; start < SIDE; start += TILE) {
    left[y][x] = a[row * SIDE + start + x];
    right[y][x] = b[(start + y) * SIDE + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  product[row * SIDE + column] = sum;
}

static __global__ void count(const float *a, const float *b, float *bins) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&bins[(i + (int)a[i]) % BINS], b[i] + 1);
}

static kedge_error error;

template <class F> static double milliseconds_of(F call) {
  auto start = std::chrono::steady_clock::now();
  if (call()) {
    fprintf(stderr, "%s\n", error.message);
    exit(1);
  }
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

static kedge_view add_zeros(kedge_graph *graph, size_t count) {
  void *home = nullptr;
  if (cudaMalloc(&home, count * sizeof(float)) || cudaMemset(home, 0, count * sizeof(float)) || cudaDeviceSynchronize())
    exit(1);
  return KEDGE_ADD_BUFFER(graph, .home = home, .type = KEDGE_F32, .count = count);
}

static void measure(kedge_runtime *runtime, const kedge_kernel *kernel, kedge_dim grid, kedge_dim block, size_t outputs,
                    kedge_arg (*output_as)(kedge_view)) {
  kedge_graph *graph = kedge_graph_create();
  KEDGE_ADD_KERNEL(graph, .kernel = kernel, .grid = grid, .block = block,
                   .args = KEDGE_ARGS(kedge_read(add_zeros(graph, SIDE * SIDE)),
                                      kedge_read(add_zeros(graph, SIDE * SIDE)), output_as(add_zeros(graph, outputs))));
  kedge_plan *plan = nullptr;
  double planning = milliseconds_of([&] { return kedge_plan_create(runtime, graph, nullptr, &plan, &error); });
  double runs[RUNS];
  for (double &run : runs) run = milliseconds_of([&] { return kedge_plan_run(plan, &error); });
  std::sort(runs, runs + RUNS);
  printf("%-8s plan %8.2f ms, run %9.3f ms\n", kernel->name, planning, runs[RUNS / 2]);
  kedge_plan_destroy(plan);
  kedge_graph_destroy(graph);
}

int main() {
  kedge_runtime *runtime = nullptr;
  milliseconds_of([&] { return kedge_runtime_open(nullptr, &runtime, &error); });
  measure(runtime, KEDGE_GLOBAL(add), {SIDE * SIDE / 256}, {256}, SIDE * SIDE, kedge_write);
  measure(runtime, KEDGE_GLOBAL(multiply), {SIDE / TILE, SIDE / TILE}, {TILE, TILE}, SIDE * SIDE, kedge_write);
  measure(runtime, KEDGE_GLOBAL(count), {SIDE * SIDE / 256}, {256}, BINS, kedge_update);
  kedge_runtime_close(runtime);
}
