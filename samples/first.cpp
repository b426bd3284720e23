/* first.c in C++, with a plain __global__ kernel. Its parameters say that it reads x and y and writes z, and the
 * lambda's says that it reads z. nvcc builds it for a GPU, and g++ or clang++ for the CPU. */
#include <kedge.hpp>
#include <kedge/cuda_on_cpu.h>

__global__ void add(const float *x, const float *y, float *z, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) z[i] = x[i] + y[i];
}

int main() try {
  const int n = 1000;
  std::vector<float> xs(n), ys(n);
  for (int i = 0; i < n; i++) xs[i] = i, ys[i] = 2 * i;

  kedge::graph graph;
  auto x = graph.buffer(xs), y = graph.buffer(ys), z = graph.scratch<float>(n);
  graph.launch(add, 4, 256, x, y, z, n);
  graph.host([](const float *sums) { printf("z[%d] = %g\n", n - 1, sums[n - 1]); }, z);
  graph.run(kedge::runtime());
} catch (const std::exception &error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
