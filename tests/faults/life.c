#include "life.h"

#include "report.h"

#include <kedge/kernel.h>

#ifdef KEDGE_HAVE_CUDA
#include <double.h>
#define KERNEL(name) double_compiled_kernel(KEDGE_KERNEL(name))
#else
#define KERNEL(name) KEDGE_KERNEL(name)
#endif

enum { COUNT = LIFE_COUNT, IN_FLIGHT = 2 };

typedef struct {
  int value;
} params_t;

KEDGE_DEFINE_KERNEL(add, (int *, x), (int, value)) { x[threadIdx.x] += value; }
KEDGE_DEFINE_KERNEL(total, (const int *, x), (int *, sum)) { kedge_atomic_add(sum, x[threadIdx.x]); }

static int double_all(kedge_task *task) {
  for (int i = 0; i < COUNT; i++) ((int *)task->args[0].data)[i] *= 2;
  return 0;
}

static int do_nothing(kedge_task *task) {
  (void)task;
  return 0;
}

/* Its message and its outcome are allocated, yet the run succeeds. */
static int skip_the_rest(kedge_task *task) {
  kedge_task_fail(task, "never mind");
  return KEDGE_SKIP;
}

static int open_state(void *stream, void *user, void **state) {
  (void)user;
  *state = stream;
  return 0;
}

static kedge_status open_runtime(life_t *life) {
  static const int ORDINALS[] = {0, 1};
  const kedge_runtime_desc desc = {.ordinals = ORDINALS, .device_count = 2, .workers = 2, .spin_us = -1};
  return kedge_runtime_open(&desc, &life->runtime, &last_error);
}

static kedge_status allocate_pinned(life_t *life) {
  return kedge_alloc(life->runtime, KEDGE_PINNED, COUNT * sizeof(int), (void **)&life->pinned, &last_error);
}

static kedge_status create_store(life_t *life) {
  const kedge_store_desc desc = {.name = "store", .type = KEDGE_I32, .count = COUNT};
  return kedge_store_create(life->runtime, &desc, &life->store, &last_error);
}

/* The calls that build on a NULL graph must do nothing. */
static kedge_graph *new_graph(life_t *life) {
  kedge_graph_destroy(life->graph);
  return life->graph = kedge_graph_create();
}

static kedge_status graph_status(const life_t *life) {
  kedge_status status = kedge_graph_status(life->graph, &last_error);
  return life->graph ? status : (last_error.status = KEDGE_ERROR_NO_MEMORY);
}

static kedge_status build_loader(life_t *life) {
  kedge_graph *graph = new_graph(life);
  KEDGE_ADD_FILL(graph, .to = kedge_add_store(graph, life->store), .value = KEDGE_PARAM(params_t, value));
  return graph_status(life);
}

static kedge_status plan_loader(life_t *life) {
  return kedge_plan_create(life->runtime, life->graph, NULL, &life->loader, &last_error);
}

static void add_addition(kedge_graph *graph, kedge_view to, kedge_arg value, int device) {
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add), .grid = {1}, .block = {(unsigned)to.count},
                   .place = KEDGE_DEVICE(device), .args = KEDGE_ARGS(kedge_update(to), value));
}

static kedge_status build_mixed(life_t *life) {
  static const kedge_stream_state STATE = {.open = open_state};
  kedge_graph *graph = new_graph(life);
  kedge_view x = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_I32, .count = COUNT, .place = KEDGE_DEVICE(0)),
             pinned = KEDGE_ADD_BUFFER(graph, .home = life->pinned, .type = KEDGE_I32, .count = COUNT),
             pageable = KEDGE_ADD_BUFFER(graph, .home = life->pageable, .type = KEDGE_I32, .count = COUNT),
             sum = KEDGE_ADD_BUFFER(graph, .home = &life->sum, .type = KEDGE_I32, .count = 1);
  life->external = KEDGE_ADD_BUFFER(graph, .external = true, .type = KEDGE_I32, .count = COUNT);
  KEDGE_ADD_COPY(graph, .from = kedge_add_store(graph, life->store), .to = x);
  for (size_t i = 0; i < COUNT; i++) add_addition(graph, kedge_slice(x, i, 1), KEDGE_VALUE(1), 0); /* a batch */
  add_addition(graph, x, KEDGE_PARAM(params_t, value), 0);
  KEDGE_ADD_CALLBACK(graph, .call = double_all, .args = KEDGE_ARGS(kedge_update(x)));
  KEDGE_ADD_ENQUEUE(graph, .state = &STATE, .call = do_nothing, .cpu_call = do_nothing, .replayable = true,
                    .args = KEDGE_ARGS(kedge_read(x)), .place = KEDGE_DEVICE(0));
  KEDGE_ADD_COPY(graph, .from = x, .to = pinned);
  KEDGE_ADD_COPY(graph, .from = x, .to = life->external);
  add_addition(graph, pageable, KEDGE_PARAM(params_t, value), 1);
  KEDGE_ADD_FILL(graph, .to = sum);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(total), .grid = {1}, .block = {COUNT}, .place = KEDGE_DEVICE(1),
                   .args = KEDGE_ARGS(kedge_read(x), kedge_reduce(sum, KEDGE_REDUCE_SUM)));
  kedge_node skipper = KEDGE_ADD_CALLBACK(graph, .call = skip_the_rest, .on_loop = true);
  KEDGE_ADD_CALLBACK(graph, .on_skip = do_nothing, .after = KEDGE_NODES(skipper));
  return graph_status(life);
}

static kedge_status plan_mixed(life_t *life) {
  const kedge_plan_desc desc = {.max_in_flight = IN_FLIGHT};
  return kedge_plan_create(life->runtime, life->graph, &desc, &life->mixed, &last_error);
}

const life_stage_t LIFE_SETUP[] = {{"open", open_runtime},       {"allocate", allocate_pinned},
                                   {"store", create_store},      {"build loader", build_loader},
                                   {"plan loader", plan_loader}, {"build mixed", build_mixed},
                                   {"plan mixed", plan_mixed},   {NULL, NULL}};

/* Waits for the run, if it was accepted, and keeps the first error. */
static kedge_status finish(kedge_run *run, kedge_status so_far) {
  kedge_status status = run ? kedge_run_wait(run, -1, so_far ? NULL : &last_error) : KEDGE_OK;
  kedge_run_release(run);
  return so_far ? so_far : status;
}

static void require_all(const int *values, int expected, const char *name) {
  for (int i = 0; i < COUNT; i++)
    REQUIRE(values[i] == expected, "the runs succeeded, but %s[%d] is %d and not %d", name, i, values[i], expected);
}

static kedge_status load(life_t *life, int value) {
  const kedge_stream stream = {0};
  const kedge_run_desc desc = {
      .params = &(params_t){value}, .params_size = sizeof(params_t), .after = &stream, .after_count = 1};
  kedge_run *run;
  kedge_status status = kedge_plan_submit(life->loader, &desc, &run, &last_error);
  return finish(run, status ? status : kedge_run_join(run, stream, &last_error));
}

kedge_status life_run(life_t *life) {
  int stored = 100 * ++life->round, bound[IN_FLIGHT][COUNT] = {{0}};
  kedge_run *runs[IN_FLIGHT] = {0};
  for (int i = 0; i < COUNT; i++) life->pageable[i] = stored;
  kedge_status status = load(life, stored);
  for (int i = 0; i < IN_FLIGHT && !status; i++) {
    const kedge_binding binding = {life->external, bound[i], sizeof bound[i]};
    const kedge_run_desc desc = {
        .params = &(params_t){i + 1}, .params_size = sizeof(params_t), .bindings = &binding, .binding_count = 1};
    status = kedge_plan_submit(life->mixed, &desc, &runs[i], &last_error);
  }
  for (int i = 0; i < IN_FLIGHT; i++) status = finish(runs[i], status);
  if (status) return status;

  for (int i = 0; i < IN_FLIGHT; i++) require_all(bound[i], 2 * (stored + 1 + (i + 1)), "bound");
  require_all(life->pinned, 2 * (stored + 1 + IN_FLIGHT), "pinned");
  require_all(life->pageable, stored + IN_FLIGHT * (IN_FLIGHT + 1) / 2, "pageable");
  REQUIRE(life->sum == COUNT * life->pinned[0], "the runs succeeded, but the sum is %d", life->sum);
  return KEDGE_OK;
}

void life_end(life_t *life) {
  kedge_graph_destroy(life->graph);
  kedge_plan_destroy(life->loader);
  kedge_plan_destroy(life->mixed);
  kedge_store_destroy(life->store);
  kedge_free(life->runtime, life->pinned);
  must(kedge_runtime_close(life->runtime));
}
