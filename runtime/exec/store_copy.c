/* Copies a whole store from or to the user's memory. Each call runs a graph of one copy node, and so gets the order of
 * runs, the halos and the checks of a home from the same code as any other graph. */
#include "exec/runtime.h"

typedef enum { INTO_STORE, OUT_OF_STORE } direction_t;

/* The buffer has no `type`, so the user's memory may have any alignment, as for memcpy. */
static kedge_status run_copy(kedge_store *store, const void *memory, direction_t direction, kedge_error *error) {
  kedge_graph *graph = kedge_graph_create();
  if (!graph) return error_no_memory(error);
  bool into_store = direction == INTO_STORE;
  kedge_view stored = kedge_add_store(graph, store);
  kedge_view packed = KEDGE_ADD_BUFFER(graph, .name = into_store ? "from" : "to", .home = memory,
                                       .element_size = store->element_size, .count = store->count, .rows = store->rows);
  KEDGE_ADD_COPY(graph, .name = store->name, .from = into_store ? packed : stored, .to = into_store ? stored : packed);
  kedge_status status = kedge_graph_run(graph, store->runtime, error);
  kedge_graph_destroy(graph);
  return status;
}

static kedge_status try_copy(kedge_store *store, const void *memory, direction_t direction, kedge_error *error) {
  kedge_status status = runtime_check(store->runtime, error);
  if (status) return status;
  if (!memory && store->count)
    return error_set(error, KEDGE_ERROR_INVALID, "`%s` is NULL", direction == INTO_STORE ? "from" : "to");
  if (workers_in_callback(&store->runtime->workers))
    return error_set(error, KEDGE_ERROR_DEADLOCK,
                     "a callback cannot wait for the copy, which may need its thread or follow its run: give the "
                     "callback a view of the store, or add a copy node");
  return run_copy(store, memory, direction, error);
}

static kedge_status copy_store(kedge_store *store, const void *memory, direction_t direction, kedge_error *error) {
  DEFER_CANCELLATION();
  const char *function = direction == INTO_STORE ? "kedge_store_write" : "kedge_store_read";
  if (!store) return error_set(error, KEDGE_ERROR_INVALID, "%s: the store is NULL", function);
  kedge_error cause;
  if (!try_copy(store, memory, direction, &cause)) return error_clear(error);
  error_set(error, cause.status, "%s of %s: %s", function, label_of("store", store->name, 0).text, cause.message);
  if (error) error->code = cause.code;
  return cause.status;
}

kedge_status kedge_store_write(kedge_store *store, const void *from, kedge_error *error) {
  return copy_store(store, from, INTO_STORE, error);
}

kedge_status kedge_store_read(kedge_store *store, void *to, kedge_error *error) {
  return copy_store(store, to, OUT_OF_STORE, error);
}
