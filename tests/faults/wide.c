/* faults_wide: replaying a batch whose members follow many launches takes memory for their sum, not their product. */
#include "inject.h"
#include "report.h"

#include <kedge/kernel.h>

enum { NODES = 1000, MOST_BYTES_FOR_A_NODE = 4096 };

KEDGE_DEFINE_KERNEL(count_one, (int *, sum)) { ++*sum; }

int main(void) {
  begin_case("faults_wide");
  int total = 0;
  kedge_runtime *runtime;
  kedge_plan *plan;
  kedge_graph *graph = kedge_graph_create();
  /* The kernels form one batch, which follows a fill for each of them. */
  kedge_view sum = KEDGE_ADD_BUFFER(graph, .home = &total, .type = KEDGE_I32, .count = 1);
  for (int i = 0; i < NODES; i++)
    KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(count_one), .grid = {1}, .block = {1},
                     .args = KEDGE_ARGS(kedge_reduce(sum, KEDGE_REDUCE_SUM)));
  must(kedge_runtime_open(NULL, &runtime, &last_error));
  must(kedge_plan_create(runtime, graph, NULL, &plan, &last_error));
  must(kedge_plan_run(plan, &last_error));

  const resources_t before_replay = resources_in_use();
  must(kedge_plan_run(plan, &last_error));
  REQUIRE(total == 2 * NODES, "the sum is %d", total);
  require_no_growth(before_replay, (resources_t){.heap_bytes = (long)NODES * MOST_BYTES_FOR_A_NODE});
  kedge_plan_destroy(plan);
  kedge_runtime_close(runtime);
  kedge_graph_destroy(graph);
  return 0;
}
