/* The public calls that add nodes. Each checks its descriptor, and turns it into an operation. */
#include "base/cancellation.h"
#include "base/desc.h"
#include "nccl/nodes.h"
#include "nccl/tuning.h"

#include <stdlib.h>

/* What any of the descriptors asks for. The views of a collective are in `sends` and `receives` too. */
typedef struct {
  operation_kind_t kind;
  const char *name;
  kedge_nccl_messages sends, receives;
  bool is_update; /* The one view in `sends` is also written. */
  kedge_reduction reduction;
  int root;
  kedge_nodes after;
} request_t;

#define INVALID(...) error_set(error, KEDGE_ERROR_INVALID, __VA_ARGS__)

/* Checks ----------------------------------------------------------------------------------------------------------- */

static kedge_status check_rank(const kedge_nccl *group, const char *role, int rank, kedge_error *error) {
  if (rank >= 0 && rank < group->ranks) return KEDGE_OK;
  return INVALID("its %s is %d: give a rank from 0 to %d", role, rank, group->ranks - 1);
}

static kedge_status check_list(const void *items, size_t count, size_t most, const char *field, kedge_error *error) {
  if (count && !items) return INVALID("its `%s` has a count of %zu, and no items", field, count);
  if (count <= most) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_LIMIT, "its `%s` has %zu items, and the most is %zu", field, count, most);
}

static kedge_status check_request(const kedge_nccl *group, const request_t *request, kedge_error *error) {
  if (check_list(request->sends.items, request->sends.count, MOST_MESSAGES, "sends", error) ||
      check_list(request->receives.items, request->receives.count, MOST_MESSAGES, "receives", error) ||
      check_list(request->after.items, request->after.count, INT32_MAX, "after", error))
    return error->status;
  return check_rank(group, "root", request->root, error);
}

static kedge_status describe_buffer(const kedge_graph *graph, kedge_view view, kedge_buffer_info *buffer,
                                    kedge_error *error) {
  *buffer = (kedge_buffer_info){.struct_size = sizeof *buffer};
  if (!view.graph && !kedge_graph_status(graph, NULL)) return INVALID("one of its views is missing");
  if (kedge_buffer_describe(graph, view, buffer, error)) return error->status;
  if (!buffer->varies) return KEDGE_OK;
  return INVALID("its view of %s follows a size, but a message is the same in every run: give a fixed view",
                 buffer->label);
}

static kedge_status choose_reduction(const kedge_buffer_info *buffer, kedge_reduction reduction, operation_t *operation,
                                     kedge_error *error) {
  static const ncclRedOp_t REDUCTIONS[] = {
      [KEDGE_REDUCE_SUM] = ncclSum, [KEDGE_REDUCE_MIN] = ncclMin, [KEDGE_REDUCE_MAX] = ncclMax};
  static const ncclDataType_t TYPES[] = {
      [KEDGE_U8] = ncclUint8,    [KEDGE_I8] = ncclInt8,      [KEDGE_U32] = ncclUint32,  [KEDGE_I32] = ncclInt32,
      [KEDGE_U64] = ncclUint64,  [KEDGE_I64] = ncclInt64,    [KEDGE_F32] = ncclFloat32, [KEDGE_F64] = ncclFloat64,
      [KEDGE_F16] = ncclFloat16, [KEDGE_BF16] = ncclBfloat16};
  if (reduction < KEDGE_REDUCE_SUM || reduction > KEDGE_REDUCE_MAX)
    return INVALID("its `reduction` is %d, which is no kedge_reduction", (int)reduction);
  if (!buffer->type) return INVALID("%s has no element type: give it a `type`", buffer->label);
  if (buffer->type == KEDGE_U16 || buffer->type == KEDGE_I16 || buffer->type > KEDGE_BF16)
    return error_set(error, KEDGE_ERROR_UNSUPPORTED, "NCCL cannot reduce the type of %s: use integers of 32 bits",
                     buffer->label);
  operation->type = TYPES[buffer->type];
  operation->reduction = REDUCTIONS[reduction];
  return KEDGE_OK;
}

/* Checks a collective's source against its target, which may be the same operand. */
static kedge_status check_collective(const kedge_graph *graph, const kedge_nccl *group, const request_t *request,
                                     operation_t *operation, const kedge_view *views, kedge_error *error) {
  const size_t last = operation->operand_count - 1;
  kedge_buffer_info from, to;
  if (describe_buffer(graph, views[0], &from, error) || describe_buffer(graph, views[last], &to, error))
    return error->status;
  const bool gathers = request->kind == KIND_ALLGATHER;
  const size_t part = operand_bytes(&operation->operands[gathers ? 0 : last]);
  const size_t whole = operand_bytes(&operation->operands[gathers ? last : 0]);
  if (last && (whole % (size_t)group->ranks || whole / (size_t)group->ranks != part))
    return INVALID("its view of %s has %zu bytes, but %d ranks need that many times the %zu of %s",
                   (gathers ? &to : &from)->label, whole, group->ranks, part, (gathers ? &from : &to)->label);
  if (from.type && to.type ? from.type != to.type : request->kind == KIND_REDUCE_SCATTER && from.type != to.type)
    return INVALID("%s and %s differ in their `type`", from.label, to.label);
  const bool reduces = request->kind == KIND_REDUCE_SCATTER || (request->kind == KIND_ALLREDUCE && from.element_size);
  return reduces ? choose_reduction(&from, request->reduction, operation, error) : KEDGE_OK;
}

static bool ranges_overlap(size_t first, size_t count, size_t other_first, size_t other_count) {
  return first < other_first + other_count && other_first < first + count;
}

static bool views_overlap(kedge_view a, kedge_view b) {
  return a.buffer == b.buffer && ranges_overlap(a.first, a.count, b.first, b.count) &&
         ranges_overlap(a.first_row, a.rows, b.first_row, b.rows);
}

/* The operands that are written come last. */
static kedge_status mark_overlaps(const kedge_graph *graph, operation_t *operation, const kedge_view *views,
                                  kedge_error *error) {
  for (size_t i = 0; i < operation->operand_count; i++)
    for (size_t j = 0; j < i && operation->operands[i].is_written; j++) {
      operand_t *written = &operation->operands[i], *other = &operation->operands[j];
      if (!operand_bytes(written) || !operand_bytes(other) || !views_overlap(views[i], views[j])) continue;
      (operand_bytes(written) < operand_bytes(other) ? written : other)->overlaps = true;
      if (!other->is_written) continue;
      kedge_buffer_info buffer;
      if (describe_buffer(graph, views[i], &buffer, error)) return error->status;
      return INVALID("two of its receives overlap in %s: give each a view of its own", buffer.label);
    }
  return KEDGE_OK;
}

/* Fills in the operation, which starts as zeros, and its views. */
static kedge_status describe_operation(const kedge_graph *graph, const kedge_nccl *group, const request_t *request,
                                       operation_t *operation, kedge_view *views, kedge_error *error) {
  operation->kind = request->kind;
  operation->root = request->root;
  operation->operand_count = request->sends.count + request->receives.count;
  size_t sends_to_self = 0, receives_from_self = 0;
  for (size_t i = 0; i < operation->operand_count; i++) {
    const bool is_send = i < request->sends.count;
    const kedge_nccl_message *message =
        is_send ? &request->sends.items[i] : &request->receives.items[i - request->sends.count];
    kedge_buffer_info buffer;
    if (check_rank(group, "peer", message->peer, error) || describe_buffer(graph, message->view, &buffer, error))
      return error->status;
    views[i] = message->view;
    operand_t *operand = &operation->operands[i];
    operand->row_bytes = message->view.count * buffer.element_size;
    operand->rows = message->view.rows;
    operand->element_size = buffer.element_size;
    operand->peer = message->peer;
    operand->is_read = is_send;
    operand->is_written = !is_send || request->is_update;
    *(is_send ? &sends_to_self : &receives_from_self) += message->peer == group->rank;
  }
  if (request->kind != KIND_EXCHANGE) {
    if (check_collective(graph, group, request, operation, views, error)) return error->status;
  } else if (sends_to_self != receives_from_self) {
    return INVALID("it has %zu sends to its own rank, and %zu receives from it: those must meet in one exchange",
                   sends_to_self, receives_from_self);
  }
  return mark_overlaps(graph, operation, views, error);
}

/* Adding ----------------------------------------------------------------------------------------------------------- */

static kedge_node refuse(kedge_graph *graph, const kedge_error *error) {
  kedge_graph_fail(graph, error->status, error->message);
  return (kedge_node){0};
}

static kedge_node refuse_node(kedge_graph *graph, const char *name, const kedge_error *cause) {
  kedge_error error;
  error_set(&error, cause->status, "%s: %s", label_of("NCCL node", name, 0).text, cause->message);
  return refuse(graph, &error);
}

static kedge_node add_request(kedge_graph *graph, kedge_nccl *group, const request_t *request) {
  static const char NAMES[][16] = {[KIND_ALLREDUCE] = "all-reduce",
                                   [KIND_ALLGATHER] = "all-gather",
                                   [KIND_REDUCE_SCATTER] = "reduce-scatter",
                                   [KIND_BROADCAST] = "broadcast",
                                   [KIND_EXCHANGE] = "exchange"};
  DEFER_CANCELLATION();
  const char *name = request->name && *request->name ? request->name : NAMES[request->kind];
  kedge_error cause;
  if (!group) error_set(&cause, KEDGE_ERROR_INVALID, "its kedge_nccl is NULL");
  if (!group || check_request(group, request, &cause)) return refuse_node(graph, name, &cause);
  const size_t count = request->sends.count + request->receives.count;
  if (!count) return KEDGE_ADD_CALLBACK(graph, .name = name, .after = request->after);

  operation_t *operation = calloc(1, sizeof *operation + count * sizeof(operand_t));
  kedge_view *views = calloc(count, sizeof *views);
  kedge_node node;
  if (!operation || !views) node = nodes_refuse_for_memory(graph);
  else if (describe_operation(graph, group, request, operation, views, &cause)) node = refuse_node(graph, name, &cause);
  else node = nodes_add(graph, group, name, operation, views, request->after);
  free(operation);
  free(views);
  return node;
}

/* Returns false after making the graph fail. */
static bool read_desc(kedge_graph *graph, void *ours, const void *theirs, desc_type_t type) {
  kedge_error error;
  kedge_status status = desc_read(ours, theirs, type, &error);
  if (!status && !theirs) status = error_set(&error, KEDGE_ERROR_INVALID, "the %s is NULL", type.name);
  if (status) refuse(graph, &error);
  return !status;
}

kedge_node kedge_nccl_add_allreduce(kedge_graph *graph, kedge_nccl *group, const kedge_nccl_allreduce_desc *given) {
  kedge_nccl_allreduce_desc desc;
  if (!read_desc(graph, &desc, given, DESC_TYPE(kedge_nccl_allreduce_desc))) return (kedge_node){0};
  return add_request(graph, group,
                     &(request_t){KIND_ALLREDUCE, desc.name, KEDGE_NCCL_MESSAGES({desc.view}), .is_update = true,
                                  .reduction = desc.reduction, .after = desc.after});
}

kedge_node kedge_nccl_add_allgather(kedge_graph *graph, kedge_nccl *group, const kedge_nccl_allgather_desc *given) {
  kedge_nccl_allgather_desc desc;
  if (!read_desc(graph, &desc, given, DESC_TYPE(kedge_nccl_allgather_desc))) return (kedge_node){0};
  return add_request(graph, group,
                     &(request_t){KIND_ALLGATHER, desc.name, KEDGE_NCCL_MESSAGES({desc.from}),
                                  KEDGE_NCCL_MESSAGES({desc.to}), .after = desc.after});
}

kedge_node kedge_nccl_add_reduce_scatter(kedge_graph *graph, kedge_nccl *group,
                                         const kedge_nccl_reduce_scatter_desc *given) {
  kedge_nccl_reduce_scatter_desc desc;
  if (!read_desc(graph, &desc, given, DESC_TYPE(kedge_nccl_reduce_scatter_desc))) return (kedge_node){0};
  return add_request(graph, group,
                     &(request_t){KIND_REDUCE_SCATTER, desc.name, KEDGE_NCCL_MESSAGES({desc.from}),
                                  KEDGE_NCCL_MESSAGES({desc.to}), .reduction = desc.reduction, .after = desc.after});
}

kedge_node kedge_nccl_add_broadcast(kedge_graph *graph, kedge_nccl *group, const kedge_nccl_broadcast_desc *given) {
  kedge_nccl_broadcast_desc desc;
  if (!read_desc(graph, &desc, given, DESC_TYPE(kedge_nccl_broadcast_desc))) return (kedge_node){0};
  request_t request = {KIND_BROADCAST, desc.name, .root = desc.root, .after = desc.after};
  *(group && group->rank == desc.root ? &request.sends : &request.receives) = KEDGE_NCCL_MESSAGES({desc.view});
  return add_request(graph, group, &request);
}

kedge_node kedge_nccl_add_exchange(kedge_graph *graph, kedge_nccl *group, const kedge_nccl_exchange_desc *given) {
  kedge_nccl_exchange_desc desc;
  if (!read_desc(graph, &desc, given, DESC_TYPE(kedge_nccl_exchange_desc))) return (kedge_node){0};
  return add_request(graph, group,
                     &(request_t){KIND_EXCHANGE, desc.name, desc.sends, desc.receives, .after = desc.after});
}
