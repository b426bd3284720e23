/* The nodes: callbacks that hand their task to the serving thread, and stay pending. */
#include "mpi/group.h"

#include <search.h>

/* Tasks ------------------------------------------------------------------------------------------------------------ */

enum { ARG_VIEW, ARG_DUTY };

static errand *create_errand(kedge_task *task) {
  errand *made = calloc(1, sizeof *made);
  if (!made) return NULL;
  memcpy(&made->duty, task->args[ARG_DUTY].data, sizeof made->duty);
  kedge_span view = task->args[ARG_VIEW].data ? task->args[ARG_VIEW] : (kedge_span){0};
  made->view = (region){view.data, view.count * made->duty.element_size, view.rows, view.pitch};
  made->task = task;
  return made;
}

/* A peer cannot be told of a task that has no errand, so the group closes, which tells it as well. */
static kedge_status post(kedge_mpi *group, errand *posted, kedge_error *error) {
  if (!posted) complain_of_memory(error), server_close(group, error);
  else if (server_post(group, posted, error)) free(posted);
  else return KEDGE_OK;
  return error->status;
}

static int call(kedge_task *task) {
  kedge_error error;
  return post(task->user, create_errand(task), &error) ? kedge_task_fail(task, error.message) : KEDGE_PENDING;
}

static void give_verdict(const kedge_mpi *group, errand *skipped) {
  kedge_error cause;
  skipped->skipped = true;
  if (!kedge_task_cause(skipped->task, &cause)) skipped->verdict = NOTICE_SKIPPED;
  else errand_fail(skipped, "rank %d gave nothing, and its run reports: %s", group->rank, cause.message);
}

static int on_skip(kedge_task *task) {
  kedge_error error;
  errand *made = create_errand(task);
  if (made) give_verdict(task->user, made);
  return post(task->user, made, &error) ? 0 : KEDGE_PENDING;
}

static void on_cancel(kedge_task *task) { server_note_cancel(task->user); }

/* Counters --------------------------------------------------------------------------------------------------------- */

typedef struct {
  struct {
    series series;
    int32_t peer;
    uint32_t role;
  } key;
  uint64_t tickets;
} counter;

static int compare_counters(const void *a, const void *b) { return memcmp(a, b, sizeof((counter *)0)->key); }

static uint64_t *find_tickets(kedge_mpi *group, const duty *of) {
  counter *made = malloc(sizeof *made);
  if (!made) return NULL;
  *made = (counter){{of->series, of->peer, of->role}};
  uv_mutex_lock(&group->lock);
  counter **entry = tsearch(made, &group->counters, compare_counters), *found = entry ? *entry : NULL;
  uv_mutex_unlock(&group->lock);
  if (found != made) free(made);
  return found ? &found->tickets : NULL;
}

void nodes_free_counters(kedge_mpi *group) { tdestroy(group->counters, free); }

/* Adding ----------------------------------------------------------------------------------------------------------- */

typedef struct {
  duty duty;
  const char *name;
  kedge_view view;
  kedge_nodes after;
} request;

static kedge_status check_address(const kedge_mpi *group, const duty *asked, kedge_error *error) {
  const kedge_status invalid = KEDGE_ERROR_INVALID;
  if (!group) return complain(error, invalid, "its kedge_mpi is NULL");
  if (asked->series.tag < 0)
    return complain(error, invalid, "its tag is %d: give 0 or more, and no MPI_ANY_TAG", asked->series.tag);
  if (asked->peer != MPI_PROC_NULL && (asked->peer < 0 || asked->peer >= group->size))
    return complain(error, invalid, "its peer is %d: give a rank from 0 to %d, or MPI_PROC_NULL, and no MPI_ANY_SOURCE",
                    asked->peer, group->size - 1);
  return KEDGE_OK;
}

static kedge_status describe_cargo(const kedge_graph *graph, request *asked, kedge_error *error) {
  kedge_buffer_info buffer = {sizeof buffer};
  if (!asked->view.graph && !kedge_graph_status(graph, NULL))
    return complain(error, KEDGE_ERROR_INVALID, "it has no `view`: give one, or a token");
  if (kedge_buffer_describe(graph, asked->view, &buffer, error)) return error->status;
  cargo *held = &asked->duty.cargo;
  asked->duty.element_size = buffer.element_size;
  held->bytes = asked->view.count * asked->view.rows * buffer.element_size;
  held->type = buffer.type;
  memcpy(held->label, buffer.label, sizeof held->label);
  if (asked->duty.role != ROLE_ALLREDUCE || !buffer.element_size) return KEDGE_OK; /* a token has nothing to reduce */
  if (held->reduction < KEDGE_REDUCE_SUM || held->reduction > KEDGE_REDUCE_MAX)
    return complain(error, KEDGE_ERROR_INVALID, "its `reduction` is %d, which is no kedge_reduction",
                    (int)held->reduction);
  if (!buffer.type)
    return complain(error, KEDGE_ERROR_INVALID, "%s has no element type: give it a `type`", buffer.label);
  return KEDGE_OK;
}

typedef struct {
  char text[64];
} title;

static title default_name(const duty *of) {
  title made;
  const char *what = of->role == ROLE_SEND ? "send to" : "receive from";
  int length = of->role == ROLE_ALLREDUCE  ? snprintf(made.text, sizeof made.text, "all-reduce")
               : of->peer == MPI_PROC_NULL ? snprintf(made.text, sizeof made.text, "%s no rank", what)
                                           : snprintf(made.text, sizeof made.text, "%s rank %d", what, of->peer);
  if (of->series.tag) (void)snprintf(made.text + length, sizeof made.text - (size_t)length, ", tag %d", of->series.tag);
  return made;
}

static kedge_node refuse(kedge_graph *graph, const kedge_error *why) {
  kedge_graph_fail(graph, why->status, why->message);
  return (kedge_node){0};
}

static kedge_node add(kedge_graph *graph, kedge_mpi *group, request asked) {
  const title fallback = default_name(&asked.duty);
  const char *name = asked.name && *asked.name ? asked.name : fallback.text;
  kedge_error error;
  if (check_address(group, &asked.duty, &error) || describe_cargo(graph, &asked, &error)) {
    complain(&error, error.status, "callback \"%.80s\": %s", name, error.message);
    return refuse(graph, &error);
  }
  if (asked.duty.peer == MPI_PROC_NULL) return KEDGE_ADD_CALLBACK(graph, .name = name, .after = asked.after);

  uint64_t *tickets = find_tickets(group, &asked.duty);
  if (!tickets) return complain_of_memory(&error), refuse(graph, &error);
  atomic_fetch_add(&group->references, 1);
  kedge_graph_keep(graph, group_release, group);
  kedge_arg (*access)(kedge_view) = asked.duty.role == ROLE_SEND      ? kedge_read
                                    : asked.duty.role == ROLE_RECEIVE ? kedge_write
                                                                      : kedge_update;
  return KEDGE_ADD_CALLBACK(graph, .name = name, .call = call, .on_skip = on_skip, .on_cancel = on_cancel,
                            .user = group,
                            .args = KEDGE_ARGS(access(asked.view), kedge_value(&asked.duty, sizeof(duty))),
                            .after = asked.after, .rendezvous = true, .tickets = tickets);
}

static kedge_status read_node_desc(void *ours, const void *theirs, desc_type type, kedge_error *error) {
  if (read_desc(ours, theirs, type, error)) return error->status;
  return theirs ? KEDGE_OK : complain(error, KEDGE_ERROR_INVALID, "the %s is NULL", type.name);
}

static kedge_node add_message(kedge_graph *graph, kedge_mpi *group, const kedge_mpi_message_desc *given, role role) {
  kedge_mpi_message_desc desc;
  kedge_error error;
  if (read_node_desc(&desc, given, DESC_TYPE(kedge_mpi_message_desc), &error)) return refuse(graph, &error);
  return add(graph, group, (request){{role, desc.peer, {desc.tag}}, desc.name, desc.view, desc.after});
}

kedge_node kedge_mpi_add_send(kedge_graph *graph, kedge_mpi *group, const kedge_mpi_message_desc *desc) {
  return add_message(graph, group, desc, ROLE_SEND);
}

kedge_node kedge_mpi_add_receive(kedge_graph *graph, kedge_mpi *group, const kedge_mpi_message_desc *desc) {
  return add_message(graph, group, desc, ROLE_RECEIVE);
}

kedge_node kedge_mpi_add_allreduce(kedge_graph *graph, kedge_mpi *group, const kedge_mpi_allreduce_desc *given) {
  kedge_mpi_allreduce_desc desc;
  kedge_error error;
  if (read_node_desc(&desc, given, DESC_TYPE(kedge_mpi_allreduce_desc), &error)) return refuse(graph, &error);
  const duty asked = {ROLE_ALLREDUCE, .series = {desc.tag, true}, .cargo.reduction = desc.reduction};
  return add(graph, group, (request){asked, desc.name, desc.view, desc.after});
}
