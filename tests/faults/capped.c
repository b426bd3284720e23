/* Under a cap on memory, nonsense is refused for what it is: before kedge allocates for it, or reads what it claims. */
#include "inject.h"
#include "report.h"
#include "scenario.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { CAP = 256 << 20 };

static scenario_t scenario;
static kedge_graph *graph;

static void require_refusal(kedge_status status, kedge_status wanted, const char *word) {
  REQUIRE(status == wanted && strstr(last_error.message, word), "wanted %s about \"%s\", but got %s: %s",
          kedge_status_name(wanted), word, kedge_status_name(status), status ? last_error.message : "");
}

#define REFUSED(call, status, word) (begin_case("line %d", __LINE__), require_refusal(call, KEDGE_ERROR_##status, word))
#define GRAPH_REFUSED(add, status, word) REFUSED(((void)(add), plan_and_renew(1)), status, word)

static kedge_status plan_and_renew(int max_in_flight) {
  kedge_plan *plan;
  kedge_status status = kedge_plan_create(scenario.runtime, graph, &(kedge_plan_desc){.max_in_flight = max_in_flight},
                                          &plan, &last_error);
  kedge_plan_destroy(plan);
  kedge_graph_destroy(graph);
  graph = kedge_graph_create();
  return status;
}

static kedge_status open_with(kedge_runtime_desc desc) {
  kedge_runtime *runtime;
  kedge_status status = kedge_runtime_open(&desc, &runtime, &last_error);
  kedge_runtime_close(runtime);
  return status;
}

static kedge_status open_under(const char *variable, const char *value) {
  setenv(variable, value, 1);
  kedge_status status = open_with((kedge_runtime_desc){0});
  unsetenv(variable);
  return status;
}

static void refuse_runtimes(void) {
  static char zeros[100000];
  for (size_t i = 0; i < sizeof zeros - 1; i++) zeros[i] = i % 2 ? ',' : '0';
  REFUSED(open_with((kedge_runtime_desc){.workers = INT_MAX}), LIMIT, "1024");
  REFUSED(open_with((kedge_runtime_desc){.ordinals = (int[]){0}, .device_count = INT_MAX}), LIMIT, "64");
  REFUSED(open_with((kedge_runtime_desc){.struct_size = UINT32_MAX}), INVALID, "struct_size");
  REFUSED(open_under("KEDGE_DEVICES", zeros), LIMIT, "64");
  REFUSED(open_under("KEDGE_DEVICES", "4294967296"), INVALID, "KEDGE_DEVICES");
  REFUSED(open_under("KEDGE_WORKERS", zeros), INVALID, "KEDGE_WORKERS");
  REFUSED(open_under("KEDGE_SHUFFLE", "99999999999999999999"), INVALID, "KEDGE_SHUFFLE");
  /* This is allowed, but the stacks do not fit. */
  REFUSED(open_with((kedge_runtime_desc){.workers = 1024}), NO_MEMORY, "");
}

static void refuse_graphs(void) {
  const kedge_arg one = KEDGE_VALUE(1);
  const kedge_node none = {0};
  GRAPH_REFUSED(KEDGE_ADD_CALLBACK(graph, .args = {&one, SIZE_MAX}), LIMIT, "65536");
  GRAPH_REFUSED(KEDGE_ADD_CALLBACK(graph, .after = {&none, SIZE_MAX}), LIMIT, "134217728");
  GRAPH_REFUSED(KEDGE_ADD_CALLBACK(graph, .args = KEDGE_ARGS(kedge_value(&one, SIZE_MAX))), LIMIT, "argument 1");
  GRAPH_REFUSED(KEDGE_ADD_CALLBACK(graph, .args = KEDGE_ARGS(kedge_param(SIZE_MAX, 4))), LIMIT, "argument 1");
  GRAPH_REFUSED(KEDGE_ADD_BUFFER(graph, .name = "x", .scratch = true, .type = KEDGE_F64, .count = SIZE_MAX), INVALID,
                "\"x\"");
  GRAPH_REFUSED(kedge_add_copy(graph, NULL), INVALID, "NULL");
  GRAPH_REFUSED(kedge_add_fill(graph, NULL), INVALID, "NULL");
  GRAPH_REFUSED(kedge_add_callback(graph, NULL), INVALID, "NULL");
  GRAPH_REFUSED(kedge_add_enqueue(graph, NULL), INVALID, "NULL");
  REFUSED(plan_and_renew(INT_MAX), LIMIT, "1024");
}

static void refuse_what_does_not_fit(void) {
  void *block;
  kedge_store *store;
  REFUSED(kedge_alloc(scenario.runtime, KEDGE_DEVICE(0), CAP, &block, &last_error), NO_MEMORY, "");
  REFUSED(kedge_store_create(scenario.runtime, &(kedge_store_desc){.name = "vast", .type = KEDGE_I32, .count = CAP},
                             &store, &last_error),
          NO_MEMORY, "\"vast\"");
  kedge_view part = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = KEDGE_U8, .count = CAP / 8);
  KEDGE_ADD_FILL(graph, .name = "fill", .to = part);
  REFUSED(plan_and_renew(8), NO_MEMORY, "\"fill\"");
  while (!kedge_graph_status(graph, NULL)) KEDGE_ADD_CALLBACK(graph, .name = "one of too many");
  REFUSED(plan_and_renew(1), NO_MEMORY, "");
}

static void refuse_runs(void) {
  const kedge_stream stream = {0};
  const int value = 0;
  kedge_run_desc desc = {.params = &value, .params_size = sizeof value, .after = &stream, .after_count = SIZE_MAX};
  REFUSED(kedge_plan_submit(scenario.loader, &desc, NULL, &last_error), LIMIT, "streams");
  desc = (kedge_run_desc){.params = &value, .params_size = sizeof value, .binding_count = SIZE_MAX};
  REFUSED(kedge_plan_submit(scenario.loader, &desc, NULL, &last_error), INVALID, "NULL");
}

static void refuse_null_handles(void) {
  void *block;
  kedge_store *store;
  kedge_device_info info = {0};
  REFUSED(kedge_alloc(NULL, 0, 1, &block, &last_error), INVALID, "NULL");
  REFUSED(kedge_alloc(scenario.runtime, 0, 1, NULL, &last_error), INVALID, "NULL");
  REFUSED(kedge_device_describe(NULL, KEDGE_DEVICE(0), &info, &last_error), INVALID, "NULL");
  REFUSED(kedge_device_describe(scenario.runtime, KEDGE_DEVICE(0), NULL, &last_error), INVALID, "NULL");
  REFUSED(kedge_store_create(NULL, &(kedge_store_desc){0}, &store, &last_error), INVALID, "NULL");
  REFUSED(kedge_store_create(scenario.runtime, NULL, &store, &last_error), INVALID, "NULL");
  REFUSED(kedge_plan_run(NULL, &last_error), INVALID, "NULL");
  REFUSED(kedge_graph_run(NULL, scenario.runtime, &last_error), INVALID, "NULL");
  REFUSED(kedge_graph_run(graph, NULL, &last_error), INVALID, "NULL");
  REFUSED(kedge_run_join(NULL, (kedge_stream){0}, &last_error), INVALID, "NULL");

  begin_case("calls that give no status");
  size_t count = 1;
  kedge_plan_info described = {.nodes = 1};
  kedge_store_shard(NULL, KEDGE_DEVICE(0), NULL, &count);
  kedge_plan_describe(NULL, &described);
  kedge_run_cancel(NULL);
  kedge_runtime_dispatch(NULL);
  kedge_runtime_on_busy(NULL, NULL, NULL);
  REQUIRE(!count && !described.nodes && !kedge_device_count(NULL) && kedge_runtime_fd(NULL) < 0 &&
              kedge_run_outcome(NULL, (kedge_node){0}) == KEDGE_NODE_UNKNOWN,
          "a NULL handle gave an answer");
}

static void refuse_foreign_handles(void) {
  kedge_runtime *other;
  must(kedge_runtime_open(&(kedge_runtime_desc){.workers = 1}, &other, &last_error));
  REFUSED(kedge_graph_run(scenario.graph, other, &last_error), INVALID, "another runtime");
  kedge_free(other, scenario.pinned); /* does nothing, as the runs at the end show */
  must(kedge_runtime_close(other));

  int home[SCENARIO_COUNT] = {0};
  const kedge_binding binding = {scenario.external, home, sizeof home};
  const kedge_run_desc desc = {.params = home, .params_size = sizeof home, .bindings = &binding, .binding_count = 1};
  REFUSED(kedge_plan_submit(scenario.loader, &desc, NULL, &last_error), INVALID, "another graph");
}

int main(void) {
  begin_case("setting up");
  REQUIRE(!setrlimit(RLIMIT_DATA, &(struct rlimit){CAP, CAP}), "cannot cap the memory");
  const resources_t before = resources_in_use();
  for (const scenario_stage_t *stage = SCENARIO_SETUP; stage->name; stage++) must(stage->call(&scenario));
  graph = kedge_graph_create();
  refuse_runtimes();
  refuse_graphs();
  refuse_what_does_not_fit();
  refuse_runs();
  refuse_null_handles();
  refuse_foreign_handles();

  begin_case("after the refusals");
  must(scenario_run(&scenario));
  kedge_graph_destroy(graph);
  scenario_end(&scenario);
  require_no_growth(before, (resources_t){0});
  return 0;
}
