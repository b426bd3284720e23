#include "fixture.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

kedge_runtime *runtime;
kedge_graph *graph;

/* Criterion passes a test that leaks unless it aborts, and some tests ask for more memory than there is. */
const char *__asan_default_options(void) { return "abort_on_error=1:allocator_may_return_null=1"; }

typedef struct {
  void (*undo)(void *);
  void *object;
  kedge_runtime *runtime;
} cleanup_t;

static cleanup_t cleanups[4096];
static size_t cleanup_count, cleanups_before_cases = SIZE_MAX;

void defer(void (*undo)(void *), void *object) {
  if (cleanup_count == LENGTH(cleanups)) give_up("too many things to free: begin a case in the loop");
  cleanups[cleanup_count++] = (cleanup_t){undo, object, runtime};
}

void forget(const void *object) {
  FOR_RANGE (i, cleanup_count)
    if (cleanups[i].object == object) cleanups[i].undo = NULL;
}

static void run_cleanups_down_to(size_t count) {
  while (cleanup_count > count) {
    cleanup_t top = cleanups[--cleanup_count];
    if (top.undo) top.undo(top.object);
    runtime = cleanup_count ? cleanups[cleanup_count - 1].runtime : NULL;
  }
}

static void destroy_graph(void *object) { kedge_graph_destroy(object); }
static void destroy_plan(void *object) { kedge_plan_destroy(object); }

/* So any test shows a false alarm of check mode that no run has reported. */
static void close_runtime(void *object) {
  kedge_error finding;
  if (kedge_runtime_take_finding(object, &finding) == KEDGE_ERROR_CHECK) expect_that(false, "%s", finding.message);
  kedge_runtime_close(object);
}

/* Only a test that failed leaves a run going, and its homes are about to be freed. */
static void end_run(void *run) {
  kedge_run_cancel(run);
  kedge_run_wait(run, PATIENCE_MS, NULL);
  kedge_run_release(run);
}

void new_graph(void) {
  graph = kedge_graph_create();
  defer(destroy_graph, graph);
}

void use_runtime(const kedge_runtime_desc *desc) {
  must(kedge_runtime_open(desc, &runtime, &last_error));
  defer(close_runtime, runtime);
}

void use_devices(int count) {
  if (kedge_device_count(runtime) >= count) return;
  int ordinals[64], first = describe_device(0).ordinal;
  FOR_RANGE (i, count) ordinals[i] = first;
  use_runtime(KEDGE_DESC(kedge_runtime_desc, .ordinals = ordinals, .device_count = count, .workers = WORKERS));
}

void fixture_open(void) {
  use_runtime(KEDGE_DESC(kedge_runtime_desc, .workers = WORKERS));
  new_graph();
}

void fixture_open_devices(void) {
  fixture_open();
  use_devices(DEVICES);
}

void fixture_close(void) { run_cleanups_down_to(0); }

kedge_device_info describe_device(int index) {
  kedge_device_info info = {.struct_size = sizeof info};
  must(kedge_device_describe(runtime, KEDGE_DEVICE(index), &info, &last_error));
  return info;
}

bool on_cuda(void) { return describe_device(0).backend == KEDGE_BACKEND_CUDA; }

bool plans_are_prepared(void) {
  const char *setting = getenv("KEDGE_REWRITE");
  return setting && strcmp(setting, "1") == 0;
}

bool check_mode_is_on(void) {
  const char *setting = getenv("KEDGE_CHECK");
  return setting && strcmp(setting, "1") == 0;
}

void begin_case(const char *format, ...) {
  if (cleanups_before_cases == SIZE_MAX) cleanups_before_cases = cleanup_count;
  run_cleanups_down_to(cleanups_before_cases);
  new_graph();
  va_list values;
  va_start(values, format);
  vsnprintf(position.name, sizeof position.name, format, values);
  va_end(values);
}

static const char *const SIDE_NAMES[SIDES] = {"callback", "kernel", "other kernel"};
static const char *const HOME_NAMES[HOMES] = {"pageable", "pinned", "device"};

kedge_place side(int index) {
  int last = kedge_device_count(runtime) - 1;
  return (kedge_place[SIDES]){KEDGE_HOST, KEDGE_DEVICE(0), last ? KEDGE_DEVICE(last) : 0}[index];
}

kedge_place home_place(int index) {
  return (kedge_place[HOMES]){KEDGE_HOST, KEDGE_PINNED, KEDGE_DEVICE(kedge_device_count(runtime) - 1)}[index];
}

kedge_place begin_side(int index) {
  begin_case("%s", SIDE_NAMES[index]);
  return side(index);
}

kedge_place begin_home(int index) {
  begin_case("%s home", HOME_NAMES[index]);
  return home_place(index);
}

place_pair_t begin_sides(int index) {
  begin_case("%s, then %s", SIDE_NAMES[index / SIDES], SIDE_NAMES[index % SIDES]);
  return (place_pair_t){side(index / SIDES), side(index % SIDES)};
}

place_pair_t begin_homes(int index) {
  begin_case("%s home and %s home", HOME_NAMES[index / HOMES], HOME_NAMES[index % HOMES]);
  return (place_pair_t){home_place(index / HOMES), home_place(index % HOMES)};
}

kedge_plan *make_plan(const kedge_plan_desc *desc) {
  kedge_plan *plan = NULL;
  position.runs = 0;
  must(kedge_plan_create(runtime, graph, desc, &plan, &last_error));
  defer(destroy_plan, plan);
  return plan;
}

kedge_plan_info describe(const kedge_plan *plan) {
  kedge_plan_info info = {.struct_size = sizeof info};
  kedge_plan_describe(plan, &info);
  return info;
}

kedge_run *submit_with(kedge_plan *plan, const kedge_run_desc *desc) {
  kedge_run *run = NULL;
  position.runs++;
  must(kedge_plan_submit(plan, desc, &run, &last_error));
  defer(end_run, run);
  return run;
}

kedge_run *submit(kedge_plan *plan) { return submit_with(plan, NULL); }

void expect_end(kedge_run *run, kedge_status expected) {
  kedge_status status = kedge_run_wait(run, PATIENCE_MS, &last_error);
  if (status == KEDGE_ERROR_TIMEOUT) give_up("the run did not end");
  expect_status(status, expected);
}

void expect_unfinished(kedge_run *run) {
  expect_status(kedge_run_wait(run, GRACE_MS, &last_error), KEDGE_ERROR_TIMEOUT);
}

void finish(kedge_run *run) { expect_end(run, KEDGE_OK); }

void run_once(kedge_plan *plan) {
  position.runs++;
  must(kedge_plan_run(plan, &last_error));
}

void expect_refusal(kedge_status expected, const char *node, const char *buffer) {
  kedge_plan *plan = NULL;
  last_error = (kedge_error){0};
  expect_status(kedge_plan_create(runtime, graph, NULL, &plan, &last_error), expected);
  expect_equal(last_error.status, expected, "the error's status");
  expect_that(!plan, "there is a plan");
  if (node) expect_named(node);
  if (buffer) expect_named(buffer);
  kedge_plan_destroy(plan);
  new_graph();
}

static void destroy_store(void *store) { kedge_store_destroy(store); }

kedge_store *make_store(const kedge_store_desc *desc) {
  kedge_store *store = NULL;
  must(kedge_store_create(runtime, desc, &store, &last_error));
  defer(destroy_store, store);
  return store;
}
