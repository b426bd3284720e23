/* Measures what a thread, a barrier and a shuffle cost on the CPU backend. It gives the process's CPU time, as the
 * least of several runs, so other work on the machine matters little. */
#include "planned.h"

#include <kedge/cuda_on_cpu.h>

enum meeting_t { BARRIER, SHUFFLE };
constexpr int RUNS = 7, EVENTS = 1 << 21;

template <meeting_t meeting> __global__ void meet_often(int *result, int count) {
  int value = threadIdx.x;
  for (int i = 0; i < count; i++)
    if (meeting == BARRIER) __syncthreads();
    else value = __shfl_xor_sync(~0U, value, 1);
  if (value == *result) atomicExch(result, -1);
}

static double cpu_seconds() {
  timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

/* Returns the nanoseconds for each thread's meeting, or for each thread if there are no meetings. */
static double measure(kedge_runtime *runtime, const kedge_kernel *kernel, unsigned threads, int meetings) {
  int result = -1;
  kedge_graph *graph = kedge_graph_create();
  KEDGE_ADD_KERNEL(graph, .kernel = kernel, .grid = {EVENTS / threads / max(meetings, 1)}, .block = {threads},
                   .args = KEDGE_ARGS(kedge_update(add_ints(graph, "result", &result, 1)), KEDGE_VALUE(meetings)));
  kedge_plan *plan = plan_graph(graph, runtime);
  double least = INFINITY;
  for (int run = 0; run < RUNS; run++) {
    const double start = cpu_seconds();
    run_plan(plan);
    least = min(least, cpu_seconds() - start);
  }
  kedge_plan_destroy(plan);
  return least * 1e9 / EVENTS;
}

int main() {
  kedge_runtime *runtime = NULL;
  kedge_error error;
  require(kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .backend = KEDGE_BACKEND_CPU), &runtime, &error), &error);
  const kedge_kernel *waits = KEDGE_GLOBAL(meet_often<BARRIER>), *shuffles = KEDGE_GLOBAL(meet_often<SHUFFLE>);
  puts("threads in a block; then ns for a thread with no meeting, one with one barrier, a barrier, and a shuffle");
  for (const unsigned threads : {32, 256, 1024})
    printf("%4u %6.1f %6.1f %6.1f %6.1f\n", threads, measure(runtime, waits, threads, 0),
           measure(runtime, waits, threads, 1), measure(runtime, waits, threads, 64),
           measure(runtime, shuffles, threads, 64));
  kedge_runtime_close(runtime);
}
