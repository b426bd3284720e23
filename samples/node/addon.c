/* The mistake this makes impossible: waiting for the GPU on Node's thread, or settling a Promise from any other. A
 * run's on_done comes on Node's own loop, and Node stays alive for just as long as a run does.
 *
 * It exports roots(Float64Array), a Promise of the square roots; main.js uses it.
 * Node has its own libuv, which need not be the one that kedge was built with. So no libuv object passes between them:
 * kedge/uv.h is compiled here, with Node's headers, and polls a plain descriptor. */
#define NAPI_VERSION 8

#include "sample.h"

#include <kedge/kernel.h>
#include <kedge/uv.h>
#include <node_api.h>
#include <string.h>

KEDGE_DECLARE_KERNEL(take_roots);
enum { BLOCK = 256 };

/* One for each thread that loads the addon, since each has its own loop. */
typedef struct {
  kedge_runtime *runtime;
  kedge_uv link;
  napi_async_cleanup_hook_handle cleanup;
} addon;

typedef struct {
  napi_env env;
  napi_deferred promise;
  napi_async_context context;
  napi_ref result; /* keeps the run's home from the garbage collector */
} request;

static napi_value string(napi_env env, const char *text) {
  napi_value value = NULL;
  napi_create_string_utf8(env, text, NAPI_AUTO_LENGTH, &value);
  return value;
}

static napi_value make_error(napi_env env, const kedge_error *error) {
  napi_value value = NULL;
  napi_create_error(env, string(env, kedge_status_name(error->status)), string(env, error->message), &value);
  return value;
}

static void settle(request *call, const kedge_error *outcome) {
  napi_value result = NULL;
  napi_get_reference_value(call->env, call->result, &result);
  if (outcome->status) napi_reject_deferred(call->env, call->promise, make_error(call->env, outcome));
  else napi_resolve_deferred(call->env, call->promise, result);
  napi_delete_reference(call->env, call->result);
}

/* Closing a callback scope is what lets the code that awaits the Promise go on. */
static void on_done(const kedge_error *outcome, void *user) {
  request *call = user;
  napi_handle_scope handles;
  napi_callback_scope callback;
  napi_open_handle_scope(call->env, &handles);
  napi_open_callback_scope(call->env, NULL, call->context, &callback);
  settle(call, outcome);
  napi_close_callback_scope(call->env, callback);
  napi_async_destroy(call->env, call->context);
  napi_close_handle_scope(call->env, handles);
  free(call);
}

/* On a worker, so a long array holds up nothing. Its failure skips the kernel. */
static int check(kedge_task *task) {
  const double *values = task->args[0].data;
  for (size_t i = 0; i < task->args[0].count; i++) {
    if (values[i] >= 0) continue;
    char message[80];
    snprintf(message, sizeof message, "element %zu is %g, which has no root", i, values[i]);
    return kedge_task_fail(task, message);
  }
  return 0;
}

static kedge_status submit(kedge_runtime *runtime, const double *home, size_t count, request *call,
                           kedge_error *error) {
  kedge_graph *graph = kedge_graph_create();
  if (count) { /* an empty array has no memory to be a home */
    kedge_view values = KEDGE_ADD_BUFFER(graph, .name = "values", .home = home, .type = KEDGE_F64, .count = count);
    kedge_node checked =
        KEDGE_ADD_CALLBACK(graph, .name = "check", .call = check, .args = KEDGE_ARGS(kedge_read(values)));
    KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(take_roots), .grid = {blocks_for(count, BLOCK)}, .block = {BLOCK},
                     .args = KEDGE_ARGS(kedge_update(values), KEDGE_VALUE(count)), .after = KEDGE_NODES(checked));
  }
  kedge_plan *plan = NULL;
  const kedge_run_desc *run = KEDGE_DESC(kedge_run_desc, .on_done = on_done, .user = call, .on_loop = true);
  kedge_status status = kedge_plan_create(runtime, graph, NULL, &plan, error);
  if (status == KEDGE_OK) status = kedge_plan_submit(plan, run, NULL, error);
  kedge_plan_destroy(plan); /* the run still finishes */
  kedge_graph_destroy(graph);
  return status;
}

static napi_value reject_argument(napi_env env) {
  napi_deferred deferred;
  napi_value promise = NULL, error = NULL;
  if (napi_create_promise(env, &deferred, &promise)) return NULL;
  napi_create_type_error(env, NULL, string(env, "roots takes a Float64Array"), &error);
  napi_reject_deferred(env, deferred, error);
  return promise;
}

/* The home is a copy that JavaScript cannot yet reach, so nothing can change or detach it during the run. */
static napi_value roots(napi_env env, napi_callback_info info) {
  napi_value argument, buffer, result, promise;
  napi_typedarray_type type;
  size_t argument_count = 1, count;
  void *self, *input, *home;
  if (napi_get_cb_info(env, info, &argument_count, &argument, NULL, &self) ||
      napi_get_typedarray_info(env, argument, &type, &count, &input, NULL, NULL) || type != napi_float64_array)
    return reject_argument(env);

  request *call = calloc(1, sizeof *call);
  if (!call || napi_create_arraybuffer(env, count * sizeof(double), &home, &buffer) ||
      napi_create_typedarray(env, type, count, buffer, 0, &result) ||
      napi_create_promise(env, &call->promise, &promise)) {
    free(call);
    napi_throw_error(env, NULL, "there is no memory for the result");
    return NULL;
  }
  if (count) memcpy(home, input, count * sizeof(double));
  call->env = env;
  napi_create_reference(env, result, 1, &call->result);
  napi_async_init(env, promise, string(env, "kedge.run"), &call->context);

  kedge_error error;
  if (submit(((addon *)self)->runtime, home, count, call, &error)) on_done(&error, call); /* kedge will not call it */
  return promise;
}

static void on_closed(uv_handle_t *handle) {
  addon *self = handle->data;
  napi_remove_async_cleanup_hook(self->cleanup);
  free(self);
}

/* When a thread ends, and before Node frees its arrays. A Worker that is terminated may still have runs. */
static void close_addon(napi_async_cleanup_hook_handle cleanup, void *user) {
  addon *self = user;
  (void)cleanup;
  self->link.handle.data = self;
  kedge_uv_close(&self->link, on_closed);
  kedge_runtime_close(self->runtime);
}

static bool open_addon(napi_env env, addon *self, kedge_error *error) {
  uv_loop_t *loop;
  if (napi_get_uv_event_loop(env, &loop) || kedge_runtime_open(NULL, &self->runtime, error)) return false;
  if (kedge_uv_start(&self->link, loop, self->runtime)) {
    kedge_runtime_close(self->runtime);
    return false;
  }
  napi_add_async_cleanup_hook(env, close_addon, self, &self->cleanup);
  return true;
}

NAPI_MODULE_INIT() {
  addon *self = calloc(1, sizeof *self);
  kedge_error error = {0};
  if (!self || !open_addon(env, self, &error)) {
    free(self);
    if (error.status) napi_throw(env, make_error(env, &error));
    else napi_throw_error(env, NULL, "cannot put a runtime on Node's loop");
    return NULL;
  }
  napi_value function = NULL;
  napi_create_function(env, "roots", NAPI_AUTO_LENGTH, roots, self, &function);
  napi_set_named_property(env, exports, "roots", function);
  return exports;
}
