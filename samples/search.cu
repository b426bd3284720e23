/* The mistake this makes impossible: launching a level of a breadth-first search with the size of the level before, or
 * avoiding that by waiting for the device after each. One launch computes where the queue ends, and the grid of the
 * next follows from that. */
#include "planned.h"

#include <kedge/cuda_on_cpu.h>

constexpr int VERTICES = 1 << 16, DEGREE = 2, BLOCK = 256, UNSEEN = 0 /* the start has level 1 */;

/* The frontier is the queue from `head` to `tail`. Its unseen neighbours join the queue, and are the next frontier. */
__global__ void expand(const int *edges, int *levels, int *queue, int *ends, int head, int tail, int level) {
  int i = head + blockIdx.x * blockDim.x + threadIdx.x;
  if (i == head) ends[0] = tail;
  for (int edge = 0; i < tail && edge < DEGREE; edge++) {
    int neighbour = edges[queue[i] * DEGREE + edge];
    if (atomicCAS(&levels[neighbour], UNSEEN, level + 2) == UNSEEN) queue[atomicAdd(&ends[1], 1)] = neighbour;
  }
}

static int count_wrong(const int *edges, const int *levels) {
  static int expected[VERTICES] = {1}, queue[VERTICES];
  for (int head = 0, tail = 1; head < tail; head++)
    for (int edge = 0; edge < DEGREE; edge++) {
      int neighbour = edges[queue[head] * DEGREE + edge];
      if (expected[neighbour] == UNSEEN) expected[queue[tail++] = neighbour] = expected[queue[head]] + 1;
    }
  int wrong = 0;
  for (int i = 0; i < VERTICES; i++) wrong += levels[i] != expected[i];
  return wrong;
}

int main() {
  static int edges[VERTICES * DEGREE], levels[VERTICES] = {1}, queue[VERTICES], ends[] = {0, 1};
  for (int &edge : edges) edge = lrand48() % VERTICES;

  kedge_runtime *runtime = open_for_plain_kernels("search");
  kedge_graph *graph = kedge_graph_create();
  kedge_view both = add_ints(graph, "ends", ends, 2);
  kedge_size head = KEDGE_ADD_SIZE(graph, .from = kedge_read(kedge_slice(both, 0, 1)), .most = VERTICES);
  kedge_size tail = KEDGE_ADD_SIZE(graph, .from = kedge_read(kedge_slice(both, 1, 1)), .most = VERTICES);
  kedge_size frontier = kedge_combine_sizes(graph, tail, KEDGE_SIZE_MINUS, head);
  kedge_size blocks = kedge_combine_sizes(graph, frontier, KEDGE_SIZE_DIVIDE_UP, kedge_constant_size(graph, BLOCK));
  kedge_size level = KEDGE_BEGIN_LOOP(graph, .count = VERTICES, .condition = {.size = frontier, .is = KEDGE_GREATER});
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_GLOBAL(expand), .block = {BLOCK},
                   .args = KEDGE_ARGS(kedge_read(add_ints(graph, "edges", edges, VERTICES * DEGREE)),
                                      kedge_update(add_ints(graph, "levels", levels, VERTICES)),
                                      kedge_update(add_ints(graph, "queue", queue, VERTICES)), kedge_update(both),
                                      kedge_size_value(head), kedge_size_value(tail), kedge_size_value(level)),
                   .run_grid = {.x = blocks});
  size_t depth = run_loop(graph, kedge_end(graph), runtime);
  kedge_runtime_close(runtime);

  const int wrong = count_wrong(edges, levels);
  printf("reached %d of %d vertices in %zu levels of one run: %d wrong\n", ends[1], VERTICES, depth, wrong);
  return wrong != 0;
}
