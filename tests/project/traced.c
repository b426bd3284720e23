/* For test_trace.py: two runtimes run nodes that are named by the arguments, at once, and neither is closed. */
#include <kedge.h>
#include <stdlib.h>

enum { RUNTIMES = 2, RUNS = 20 };

static int do_nothing(kedge_task *task) { return task == NULL; }

int main(int argc, char **argv) {
  static int homes[RUNTIMES];
  kedge_run *last[RUNTIMES];
  kedge_plan *plans[RUNTIMES];
  for (int i = 0; i < RUNTIMES; i++) {
    kedge_runtime *runtime;
    kedge_graph *graph = kedge_graph_create();
    kedge_view x = KEDGE_ADD_BUFFER(graph, .name = argv[1], .home = &homes[i], .type = KEDGE_I32, .count = 1);
    for (int name = 1; name < argc; name++)
      KEDGE_ADD_CALLBACK(graph, .name = argv[name], .call = do_nothing, .args = KEDGE_ARGS(kedge_update(x)));
    if (kedge_runtime_open(NULL, &runtime, NULL) || kedge_plan_create(runtime, graph, NULL, &plans[i], NULL)) return 1;
  }
  for (int run = 0; run < RUNTIMES * RUNS; run++)
    if (kedge_plan_submit(plans[run % RUNTIMES], NULL, &last[run % RUNTIMES], NULL)) return 1;
  for (int i = 0; i < RUNTIMES; i++)
    if (kedge_run_wait(last[i], -1, NULL)) return 1;
  _Exit(0);
}
