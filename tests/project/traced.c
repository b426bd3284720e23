/* For test_trace.py: two runtimes run a graph at once, and neither is closed. The first argument chooses the graph, and
 * the others are names for what is in it. */
#include <kedge.h>
#include <kedge/kernel.h>
#include <stdlib.h>
#include <string.h>

enum { RUNTIMES = 2, CHAIN_RUNS = 20, ITERATIONS = 4, DEEPEST = 32, MANY = 300 };

KEDGE_DEFINE_KERNEL(increment, (int *, x)) { *x += 1; }

static int do_nothing(kedge_task *task) { return task == NULL; }

static void add_call(kedge_graph *graph, const char *name, kedge_arg arg) {
  KEDGE_ADD_CALLBACK(graph, .name = name, .call = do_nothing, .args = KEDGE_ARGS(arg));
}

static void add_increment(kedge_graph *graph, const char *name, kedge_view x) {
  KEDGE_ADD_KERNEL(graph, .name = name, .kernel = KEDGE_KERNEL(increment), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_update(x)));
}

/* Each run leaves `x` at ITERATIONS. The branch is taken in odd iterations. */
static void add_loop(kedge_graph *graph, const char *name, kedge_view x) {
  KEDGE_ADD_FILL(graph, .name = "clear", .to = x);
  kedge_size i = KEDGE_BEGIN_LOOP(graph, .name = name, .count = 100, .must_converge = true,
                                  .condition = {.view = x, .is = KEDGE_LESS, .than = KEDGE_VALUE((int)ITERATIONS)});
  add_increment(graph, "step", x);
  KEDGE_BEGIN_IF(
      graph, .name = name,
      .condition = {.size = kedge_combine_sizes(graph, i, KEDGE_SIZE_MODULO, kedge_constant_size(graph, 2))});
  add_call(graph, "odd", kedge_read(x));
  kedge_begin_else(graph);
  add_call(graph, "even", kedge_read(x));
  kedge_end(graph);
  kedge_end(graph);
  add_call(graph, "after", kedge_read(x));
}

static void add_nest(kedge_graph *graph, const char *name, kedge_view x) {
  for (int depth = 0; depth < DEEPEST; depth++) KEDGE_BEGIN_LOOP(graph, .name = name, .count = 1);
  add_increment(graph, "step", x);
  for (int depth = 0; depth < DEEPEST; depth++) kedge_end(graph);
}

/* One large body, and then many small ones. */
static void add_many(kedge_graph *graph, const char *name, kedge_view x) {
  for (int loop = 0; loop < MANY; loop++) {
    KEDGE_BEGIN_LOOP(graph, .name = name, .count = 1);
    for (int node = 0; node < (loop ? 1 : MANY); node++) add_increment(graph, "step", x);
    kedge_end(graph);
  }
}

/* A chain has all its nodes on one buffer. The other graphs have a buffer for each name. */
static kedge_graph *make_graph(const char *shape, char **names, int *homes) {
  kedge_graph *graph = kedge_graph_create();
  kedge_view x = {0};
  for (int i = 0; names[i]; i++) {
    if (!i || strcmp(shape, "chain") != 0)
      x = KEDGE_ADD_BUFFER(graph, .name = names[i], .home = &homes[i], .type = KEDGE_I32, .count = 1);
    if (!strcmp(shape, "chain")) add_call(graph, names[i], kedge_update(x));
    if (!strcmp(shape, "loops")) add_loop(graph, names[i], x);
    if (!strcmp(shape, "nest")) add_nest(graph, names[i], x);
    if (!strcmp(shape, "many")) add_many(graph, names[i], x);
  }
  return graph;
}

int main(int argc, char **argv) {
  static int homes[RUNTIMES][64];
  kedge_run *last[RUNTIMES];
  kedge_plan *plans[RUNTIMES];
  if (argc < 3 || argc > 64) return 1;
  for (int i = 0; i < RUNTIMES; i++) {
    kedge_runtime *runtime;
    kedge_graph *graph = make_graph(argv[1], argv + 2, homes[i]);
    if (kedge_runtime_open(NULL, &runtime, NULL) || kedge_plan_create(runtime, graph, NULL, &plans[i], NULL)) return 1;
  }
  int runs = strcmp(argv[1], "chain") != 0 ? 1 : CHAIN_RUNS;
  for (int run = 0; run < RUNTIMES * runs; run++)
    if (kedge_plan_submit(plans[run % RUNTIMES], NULL, &last[run % RUNTIMES], NULL)) return 1;
  for (int i = 0; i < RUNTIMES; i++)
    if (kedge_run_wait(last[i], -1, NULL)) return 1;
  _Exit(0);
}
