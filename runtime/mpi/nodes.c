/* The MPI nodes. Each is a callback node that hands its task to the server and stays pending. */
#include "base/desc.h"
#include "mpi/server.h"

#include <search.h>

/* Callbacks -------------------------------------------------------------------------------------------------------- */

enum { ARG_VIEW, ARG_NODE };

/* Returns NULL if memory runs out. */
static mpi_task_t *create_task(kedge_task *core_task) {
  mpi_task_t *task = calloc(1, sizeof *task);
  if (!task) return NULL;
  list_init(&task->link);
  list_init(&task->cancel_link);
  task->core_task = core_task;
  memcpy(&task->node, core_task->args[ARG_NODE].data, sizeof task->node);
  const kedge_span *view = &core_task->args[ARG_VIEW];
  if (view->data) task->view = (region_t){view->data, view->count * task->node.element_size, view->rows, view->pitch};
  return task;
}

/* Hands over a task, which is NULL if it could not be made. If memory runs out, the peer cannot be told what became of
 * this one message. So the whole group closes, which releases the peer too. */
static kedge_status post_task(kedge_mpi *group, mpi_task_t *task, kedge_error *error) {
  kedge_status status = task ? server_post(group, task, error) : error_no_memory(error);
  if (status == KEDGE_ERROR_NO_MEMORY) server_request_close(group, error);
  if (status) free(task);
  return status;
}

static int on_call(kedge_task *core_task) {
  kedge_error error;
  if (post_task(core_task->user, create_task(core_task), &error)) return kedge_task_fail(core_task, error.message);
  return KEDGE_PENDING;
}

/* A node that the core skips must still tell its peers, and tells them why. */
static int on_skip(kedge_task *core_task) {
  kedge_mpi *group = core_task->user;
  mpi_task_t *task = create_task(core_task);
  if (task) {
    kedge_error cause;
    task->from_on_skip = true;
    if (kedge_task_cause(core_task, &cause) == KEDGE_OK) task->health = TASK_SKIPPED;
    else mpi_task_fail(task, "rank %d gave nothing, and its run reports: %s", group->rank, cause.message);
  }
  kedge_error error;
  return post_task(group, task, &error) ? 0 : KEDGE_PENDING;
}

static void on_cancel(kedge_task *core_task) { server_cancel(core_task->user, core_task); }

/* Ticket counters -------------------------------------------------------------------------------------------------- */

/* All nodes of a group that have the same key draw their tickets from one counter, whichever graphs they are in. */
typedef struct {
  struct {
    series_t series;
    int32_t peer;
    uint32_t kind;
  } key; /* compared as bytes, so it has no padding */
  uint64_t tickets;
} counter_t;

static int compare_counters(const void *a, const void *b) { return memcmp(a, b, sizeof((counter_t *)0)->key); }

/* Finds or adds the node's counter. Returns NULL if memory runs out. */
static uint64_t *find_tickets(kedge_mpi *group, const mpi_node_t *node) {
  counter_t *candidate = malloc(sizeof *candidate);
  if (!candidate) return NULL;
  *candidate = (counter_t){.key = {node->series, node->peer, node->kind}};
  uv_mutex_lock(&group->lock);
  counter_t **entry = tsearch(candidate, &group->counter_tree, compare_counters);
  counter_t *counter = entry ? *entry : NULL;
  uv_mutex_unlock(&group->lock);
  if (counter != candidate) free(candidate);
  return counter ? &counter->tickets : NULL;
}

void nodes_free_counters(kedge_mpi *group) { tdestroy(group->counter_tree, free); }

/* Adding nodes ----------------------------------------------------------------------------------------------------- */

/* What either kind of descriptor asks for. */
typedef struct {
  mpi_node_t node;
  const char *name;
  kedge_view view;
  kedge_nodes after;
} node_desc_t;

static kedge_status check_address(const kedge_mpi *group, const mpi_node_t *node, kedge_error *error) {
  if (!group) return error_set(error, KEDGE_ERROR_INVALID, "its kedge_mpi is NULL");
  if (node->series.tag < 0)
    return error_set(error, KEDGE_ERROR_INVALID, "its tag is %d: give 0 or more, and no MPI_ANY_TAG", node->series.tag);
  if (node->peer != MPI_PROC_NULL && (node->peer < 0 || node->peer >= group->size))
    return error_set(error, KEDGE_ERROR_INVALID,
                     "its peer is %d: give a rank from 0 to %d, or MPI_PROC_NULL, and no MPI_ANY_SOURCE", node->peer,
                     group->size - 1);
  return KEDGE_OK;
}

/* Fills in what the node's view holds, and checks that an all-reduce can fold it. */
static kedge_status describe_payload(const kedge_graph *graph, kedge_view view, mpi_node_t *node, kedge_error *error) {
  kedge_buffer_info buffer = {.struct_size = sizeof buffer};
  if (!view.graph && !kedge_graph_status(graph, NULL))
    return error_set(error, KEDGE_ERROR_INVALID, "it has no `view`: give one, or a token");
  if (kedge_buffer_describe(graph, view, &buffer, error)) return error->status;
  if (buffer.varies)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "its `view` follows a size, but a message is the same in every run: give a fixed view");
  payload_info_t *payload = &node->payload;
  node->element_size = buffer.element_size;
  payload->bytes = view.count * view.rows * buffer.element_size;
  payload->type = buffer.type;
  memcpy(payload->label, buffer.label, sizeof payload->label);

  bool is_token = buffer.element_size == 0;
  if (node->kind != KIND_ALLREDUCE || is_token) return KEDGE_OK;
  if (payload->reduction < KEDGE_REDUCE_SUM || payload->reduction > KEDGE_REDUCE_MAX)
    return error_set(error, KEDGE_ERROR_INVALID, "its `reduction` is %d, which is no kedge_reduction",
                     (int)payload->reduction);
  if (!buffer.type)
    return error_set(error, KEDGE_ERROR_INVALID, "%s has no element type: give it a `type`", buffer.label);
  return KEDGE_OK;
}

static void write_default_name(const mpi_node_t *node, char *name, size_t size) {
  const char *action = node->kind == KIND_SEND ? "send to" : "receive from";
  int length;
  if (node->kind == KIND_ALLREDUCE) length = snprintf(name, size, "all-reduce");
  else if (node->peer == MPI_PROC_NULL) length = snprintf(name, size, "%s no rank", action);
  else length = snprintf(name, size, "%s rank %d", action, node->peer);
  if (node->series.tag) (void)snprintf(name + length, size - (size_t)length, ", tag %d", node->series.tag);
}

static kedge_arg declare_access(mpi_node_kind_t kind, kedge_view view) {
  if (kind == KIND_SEND) return kedge_read(view);
  return kind == KIND_RECEIVE ? kedge_write(view) : kedge_update(view);
}

/* Gives the graph this error, and returns no node. */
static kedge_node refuse(kedge_graph *graph, const kedge_error *error) {
  kedge_graph_fail(graph, error->status, error->message);
  return (kedge_node){0};
}

static kedge_node add_node(kedge_graph *graph, kedge_mpi *group, node_desc_t desc) {
  char default_name[64];
  write_default_name(&desc.node, default_name, sizeof default_name);
  const char *name = desc.name && *desc.name ? desc.name : default_name;
  kedge_error cause, error;
  if (check_address(group, &desc.node, &cause) || describe_payload(graph, desc.view, &desc.node, &cause)) {
    error_set(&error, cause.status, "%s: %s", label_of("callback", name, 0).text, cause.message);
    return refuse(graph, &error);
  }
  if (desc.node.peer == MPI_PROC_NULL) return KEDGE_ADD_CALLBACK(graph, .name = name, .after = desc.after);

  uint64_t *tickets = find_tickets(group, &desc.node);
  if (!tickets) {
    error_no_memory(&error);
    return refuse(graph, &error);
  }
  atomic_fetch_add(&group->references, 1);
  kedge_graph_keep(graph, group_release, group);
  const kedge_arg args[] = {
      [ARG_VIEW] = declare_access(desc.node.kind, desc.view), [ARG_NODE] = kedge_value(&desc.node, sizeof desc.node)};
  return KEDGE_ADD_CALLBACK(graph, .name = name, .call = on_call, .on_skip = on_skip, .on_cancel = on_cancel,
                            .user = group, .args = {args, COUNT_OF(args)}, .after = desc.after, .rendezvous = true,
                            .tickets = tickets);
}

static kedge_status read_required_desc(void *ours, const void *theirs, desc_type_t type, kedge_error *error) {
  if (desc_read(ours, theirs, type, error)) return error->status;
  return theirs ? KEDGE_OK : error_set(error, KEDGE_ERROR_INVALID, "the %s is NULL", type.name);
}

static kedge_node add_message(kedge_graph *graph, kedge_mpi *group, const kedge_mpi_message_desc *given,
                              mpi_node_kind_t kind) {
  kedge_mpi_message_desc desc;
  kedge_error error;
  if (read_required_desc(&desc, given, DESC_TYPE(kedge_mpi_message_desc), &error)) return refuse(graph, &error);
  const mpi_node_t node = {.kind = kind, .peer = desc.peer, .series.tag = desc.tag};
  return add_node(graph, group, (node_desc_t){node, desc.name, desc.view, desc.after});
}

kedge_node kedge_mpi_add_send(kedge_graph *graph, kedge_mpi *group, const kedge_mpi_message_desc *desc) {
  return add_message(graph, group, desc, KIND_SEND);
}

kedge_node kedge_mpi_add_receive(kedge_graph *graph, kedge_mpi *group, const kedge_mpi_message_desc *desc) {
  return add_message(graph, group, desc, KIND_RECEIVE);
}

kedge_node kedge_mpi_add_allreduce(kedge_graph *graph, kedge_mpi *group, const kedge_mpi_allreduce_desc *given) {
  kedge_mpi_allreduce_desc desc;
  kedge_error error;
  if (read_required_desc(&desc, given, DESC_TYPE(kedge_mpi_allreduce_desc), &error)) return refuse(graph, &error);
  const mpi_node_t node = {
      .kind = KIND_ALLREDUCE, .series = {.tag = desc.tag, .is_allreduce = true}, .payload.reduction = desc.reduction};
  return add_node(graph, group, (node_desc_t){node, desc.name, desc.view, desc.after});
}
