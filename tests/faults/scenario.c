#include "scenario.h"

#include "report.h"

#include <kedge/kernel.h>

#ifdef KEDGE_HAVE_CUDA
#include <double.h>
#define KERNEL(name) double_compiled_kernel(KEDGE_KERNEL(name))
#else
#define KERNEL(name) KEDGE_KERNEL(name)
#endif

enum { COUNT = SCENARIO_COUNT, IN_FLIGHT = 2, ON_DEVICE = 3, ON_HOST = 2 /* iterations */ };

static const int CONSTANT[COUNT] = {7, 7, 7, 7};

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

/* This makes the library allocate a message and the outcomes, in a run that still succeeds. */
static int skip_the_rest(kedge_task *task) {
  kedge_task_fail(task, "never mind");
  return KEDGE_SKIP;
}

int scenario_open_state(void *stream, void *user, void **state) {
  (void)user;
  *state = stream;
  return 0;
}

kedge_status scenario_open(scenario_t *scenario) {
  static const int ORDINALS[] = {0, 1};
#ifdef KEDGE_HAVE_CUDA
  double_embed_ptx((const kedge_kernel *[]){KEDGE_KERNEL(add), KEDGE_KERNEL(total)}, 2);
#endif
  const kedge_runtime_desc desc = {.ordinals = ORDINALS, .device_count = 2, .workers = 2, .spin_us = -1};
  return kedge_runtime_open(&desc, &scenario->runtime, &last_error);
}

static kedge_status allocate_pinned(scenario_t *scenario) {
  return kedge_alloc(scenario->runtime, KEDGE_PINNED, COUNT * sizeof(int), (void **)&scenario->pinned, &last_error);
}

static kedge_status create_store(scenario_t *scenario) {
  const kedge_store_desc desc = {.name = "store", .type = KEDGE_I32, .count = COUNT};
  return kedge_store_create(scenario->runtime, &desc, &scenario->store, &last_error);
}

/* Reading a store differs only in the direction of the copy, and each stage makes the sweep longer. */
static kedge_status write_store(scenario_t *scenario) {
  return kedge_store_write(scenario->store, scenario->pageable, &last_error);
}

/* The result is NULL if memory ran out. The calls that then add to it must do nothing. */
static kedge_graph *new_graph(scenario_t *scenario) {
  kedge_graph_destroy(scenario->graph);
  scenario->graph = kedge_graph_create();
  return scenario->graph;
}

static kedge_status graph_status(const scenario_t *scenario) {
  kedge_status status = kedge_graph_status(scenario->graph, &last_error);
  if (scenario->graph) return status;
  last_error.status = KEDGE_ERROR_NO_MEMORY;
  return KEDGE_ERROR_NO_MEMORY;
}

static kedge_status build_loader(scenario_t *scenario) {
  kedge_graph *graph = new_graph(scenario);
  KEDGE_ADD_FILL(graph, .to = kedge_add_store(graph, scenario->store), .value = KEDGE_PARAM(params_t, value));
  return graph_status(scenario);
}

static kedge_status plan_loader(scenario_t *scenario) {
  return kedge_plan_create(scenario->runtime, scenario->graph, NULL, &scenario->loader, &last_error);
}

kedge_node scenario_add_addition(kedge_graph *graph, kedge_view to, kedge_arg value, int device) {
  return KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(add), .grid = {1}, .block = {(unsigned)to.count},
                          .place = KEDGE_DEVICE(device), .args = KEDGE_ARGS(kedge_update(to), value));
}

static kedge_status build_mixed(scenario_t *scenario) {
  static const kedge_stream_state STATE = {.open = scenario_open_state};
  kedge_graph *graph = new_graph(scenario);
  kedge_view x = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_I32, .count = COUNT, .place = KEDGE_DEVICE(0)),
             pinned = KEDGE_ADD_BUFFER(graph, .home = scenario->pinned, .type = KEDGE_I32, .count = COUNT),
             pageable = KEDGE_ADD_BUFFER(graph, .home = scenario->pageable, .type = KEDGE_I32, .count = COUNT),
             sum = KEDGE_ADD_BUFFER(graph, .home = &scenario->sum, .type = KEDGE_I32, .count = 1);
  scenario->external = KEDGE_ADD_BUFFER(graph, .external = true, .type = KEDGE_I32, .count = COUNT);
  KEDGE_ADD_COPY(graph, .from = kedge_add_store(graph, scenario->store), .to = x);
  for (size_t i = 0; i < COUNT; i++)
    scenario_add_addition(graph, kedge_slice(x, i, 1), KEDGE_VALUE(1), 0); /* a batch */
  /* Once the plan is prepared these share a launch, whose table each run uploads. The next two start early. */
  for (size_t i = 0; i < COUNT; i++)
    scenario_add_addition(graph, kedge_slice(x, i, 1), KEDGE_PARAM(params_t, value), 0);
  scenario_add_addition(graph, x, KEDGE_VALUE(1), 0);
  scenario_add_addition(graph, x, KEDGE_VALUE(-1), 0);
  KEDGE_ADD_CALLBACK(graph, .call = double_all, .args = KEDGE_ARGS(kedge_update(x)));
  KEDGE_ADD_ENQUEUE(graph, .state = &STATE, .call = do_nothing, .cpu_call = do_nothing, .replayable = true,
                    .args = KEDGE_ARGS(kedge_read(x)), .place = KEDGE_DEVICE(0));
  KEDGE_ADD_ENQUEUE(graph, .state = &STATE, .call = do_nothing, .cpu_call = do_nothing, .shares_state = true,
                    .args = KEDGE_ARGS(kedge_read(x)), .place = KEDGE_DEVICE(0));
  KEDGE_ADD_COPY(graph, .from = x, .to = pinned);
  KEDGE_ADD_COPY(graph, .from = x, .to = scenario->external);
  scenario_add_addition(graph, pageable, KEDGE_PARAM(params_t, value), 1);
  KEDGE_ADD_FILL(graph, .to = sum);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(total), .grid = {1}, .block = {COUNT}, .place = KEDGE_DEVICE(1),
                   .args = KEDGE_ARGS(kedge_read(x), kedge_reduce(sum, KEDGE_REDUCE_SUM)));
  kedge_view constant = KEDGE_ADD_BUFFER(graph, .home = CONSTANT, .type = KEDGE_I32, .count = COUNT, .constant = true),
             copied = KEDGE_ADD_BUFFER(graph, .home = scenario->copied, .type = KEDGE_I32, .count = COUNT),
             y = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_I32, .count = COUNT, .place = KEDGE_DEVICE(1));
  KEDGE_ADD_COPY(graph, .from = constant, .to = y);
  KEDGE_ADD_COPY(graph, .from = y, .to = copied);
  kedge_node skipper = KEDGE_ADD_CALLBACK(graph, .call = skip_the_rest, .on_loop = true);
  KEDGE_ADD_CALLBACK(graph, .on_skip = do_nothing, .after = KEDGE_NODES(skipper));
  /* These are skipped, so the earlier results must be rescued, both by a device and by a worker. */
  KEDGE_ADD_FILL(graph, .to = pinned, .after = KEDGE_NODES(skipper));
  kedge_add_edge(graph, skipper, scenario_add_addition(graph, pinned, KEDGE_VALUE(1), 1));
  kedge_add_edge(graph, skipper, scenario_add_addition(graph, pageable, KEDGE_VALUE(1), 1));
  return graph_status(scenario);
}

static kedge_status plan_mixed(scenario_t *scenario) {
  const kedge_plan_desc desc = {.max_in_flight = IN_FLIGHT};
  return kedge_plan_create(scenario->runtime, scenario->graph, &desc, &scenario->mixed, &last_error);
}

static int add_size(kedge_task *task) {
  *(int *)task->args[0].data += (int)*(const size_t *)task->args[1].data;
  return 0;
}

/* The first loop counts up to ON_DEVICE. The second adds that to the other count, in each iteration but its first. */
static kedge_status build_looping(scenario_t *scenario) {
  kedge_graph *graph = new_graph(scenario);
  kedge_view counts = KEDGE_ADD_BUFFER(graph, .home = scenario->counts, .type = KEDGE_I32, .count = 2);
  kedge_view first = kedge_slice(counts, 0, 1), second = kedge_slice(counts, 1, 1);
  KEDGE_BEGIN_LOOP(graph, .count = 100,
                   .condition = {.view = first, .is = KEDGE_LESS, .than = KEDGE_VALUE((int)ON_DEVICE)});
  scenario_add_addition(graph, first, KEDGE_VALUE(1), 0);
  kedge_end(graph);
  kedge_size reached = KEDGE_ADD_SIZE(graph, .from = kedge_read(first), .most = ON_DEVICE);
  kedge_size iteration = KEDGE_BEGIN_LOOP(graph, .count = ON_HOST);
  KEDGE_BEGIN_IF(graph, .condition = {.size = iteration});
  KEDGE_ADD_CALLBACK(graph, .call = add_size, .args = KEDGE_ARGS(kedge_update(second), kedge_size_value(reached)));
  kedge_end(graph);
  kedge_end(graph);
  return graph_status(scenario);
}

static kedge_status plan_looping(scenario_t *scenario) {
  return kedge_plan_create(scenario->runtime, scenario->graph, NULL, &scenario->looping, &last_error);
}

kedge_status scenario_prepare(scenario_t *scenario) { return kedge_plan_prepare(scenario->mixed, &last_error); }
kedge_status scenario_prepare_loops(scenario_t *scenario) { return kedge_plan_prepare(scenario->looping, &last_error); }

const scenario_stage_t SCENARIO_SETUP[] = {
    {"open", scenario_open},      {"allocate", allocate_pinned},  {"store", create_store},
    {"write store", write_store}, {"build loader", build_loader}, {"plan loader", plan_loader},
    {"build mixed", build_mixed}, {"plan mixed", plan_mixed},     {NULL, NULL}};
const scenario_stage_t SCENARIO_LIVE_SETUP[] = {{"allocate", allocate_pinned}, {"store", create_store}, {NULL, NULL}};
const scenario_stage_t SCENARIO_LOOPS_SETUP[] = {
    {"build loops", build_looping}, {"plan loops", plan_looping}, {NULL, NULL}};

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

static kedge_status load(scenario_t *scenario, int value) {
  const kedge_stream stream = {0};
  const kedge_run_desc desc = {
      .params = &(params_t){value}, .params_size = sizeof(params_t), .after = &stream, .after_count = 1};
  kedge_run *run;
  kedge_status status = kedge_plan_submit(scenario->loader, &desc, &run, &last_error);
  return finish(run, status ? status : kedge_run_join(run, stream, &last_error));
}

kedge_status scenario_run_loops(scenario_t *scenario) {
  scenario->round++;
  scenario->counts[0] = 0;
  scenario->counts[1] = scenario->round;
  kedge_status status = kedge_plan_run(scenario->looping, &last_error);
  REQUIRE(status ||
              (scenario->counts[0] == ON_DEVICE && scenario->counts[1] == scenario->round + ON_DEVICE * (ON_HOST - 1)),
          "the loops succeeded, but counted %d and %d", scenario->counts[0], scenario->counts[1] - scenario->round);
  return status;
}

kedge_status scenario_run(scenario_t *scenario) {
  scenario->round++;
  int stored = 100 * scenario->round;
  int bound[IN_FLIGHT][COUNT] = {{0}};
  kedge_run *runs[IN_FLIGHT] = {0};
  for (int i = 0; i < COUNT; i++) scenario->pageable[i] = stored;
  for (int i = 0; i < COUNT; i++) scenario->copied[i] = 0;
  kedge_status status = load(scenario, stored);
  for (int i = 0; i < IN_FLIGHT && !status; i++) {
    const kedge_binding binding = {scenario->external, bound[i], sizeof bound[i]};
    const kedge_run_desc desc = {
        .params = &(params_t){i + 1}, .params_size = sizeof(params_t), .bindings = &binding, .binding_count = 1};
    status = kedge_plan_submit(scenario->mixed, &desc, &runs[i], &last_error);
  }
  for (int i = 0; i < IN_FLIGHT; i++) status = finish(runs[i], status);
  if (status) return status;

  for (int i = 0; i < IN_FLIGHT; i++) require_all(bound[i], 2 * (stored + 1 + (i + 1)), "bound");
  require_all(scenario->copied, CONSTANT[0], "copied");
  require_all(scenario->pinned, 2 * (stored + 1 + IN_FLIGHT), "pinned");
  require_all(scenario->pageable, stored + IN_FLIGHT * (IN_FLIGHT + 1) / 2, "pageable");
  REQUIRE(scenario->sum == COUNT * scenario->pinned[0], "the runs succeeded, but the sum is %d", scenario->sum);
  return KEDGE_OK;
}

void scenario_end(scenario_t *scenario) {
  kedge_graph_destroy(scenario->graph);
  kedge_plan_destroy(scenario->loader);
  kedge_plan_destroy(scenario->mixed);
  kedge_plan_destroy(scenario->looping);
  kedge_store_destroy(scenario->store);
  kedge_free(scenario->runtime, scenario->pinned);
  must(kedge_runtime_close(scenario->runtime));
}
