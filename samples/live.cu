/* The mistake this makes impossible: a cudaMemcpy or a synchronization that is missing, early or not needed. In a live
 * graph each kernel starts as it is added, and the one call that waits is the one that asks for the result. */
#include "sample.h"

#include <kedge/kernel.h>

constexpr int N = 256;

KEDGE_DEFINE_KERNEL(square, (int *, squares)) { squares[threadIdx.x] = threadIdx.x * threadIdx.x; }
KEDGE_DEFINE_KERNEL(add, (const int *, terms), (int *, sums)) { sums[threadIdx.x] += terms[threadIdx.x]; }

int main() {
  static int odds[N], sums[N];
  kedge_runtime *runtime = open_runtime();
  kedge_graph *graph = open_graph(runtime);

  kedge_view squares = add_ints(graph, "squares", NULL, N), result = add_ints(graph, "sums", sums, N);
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(square), .grid = {1}, .block = {N},
                   .args = KEDGE_ARGS(kedge_write(squares)));

  for (int i = 0; i < N; i++) odds[i] = 2 * i + 1; /* The CPU does this while the kernel is on its way. */

  /* Both kernels write the result, so they take turns. */
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(add), .grid = {1}, .block = {N},
                   .args = KEDGE_ARGS(kedge_read(squares), kedge_update(result)));
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(add), .grid = {1}, .block = {N},
                   .args = KEDGE_ARGS(kedge_read(add_ints(graph, "odds", odds, N)), kedge_update(result)));

  acquire(graph, kedge_read(result));
  int wrong = 0;
  for (int i = 0; i < N; i++) wrong += sums[i] != (i + 1) * (i + 1);
  printf("i * i + (2i + 1) is the next square for %d numbers, up to %d: %d wrong\n", N, sums[N - 1], wrong);

  kedge_graph_destroy(graph);
  kedge_runtime_close(runtime);
  return wrong != 0;
}
