#include "exec/bindings.h"

#include "exec/sizes.h"

#define REFUSE(...) error_set(error, KEDGE_ERROR_INVALID, __VA_ARGS__)

static bool refuse_param(const declaration_t *declared, uint32_t node, const argument_t *argument, size_t size,
                         kedge_error *error) {
  if (argument->kind != ARGUMENT_PARAM || argument->source + argument->size <= size) return false;
  REFUSE("%s reads bytes [%u, %u) of the run's params, which has %zu: set `params` and `params_size`",
         node_label(declared, node).text, argument->source, argument->source + argument->size, size);
  if (error) error->node = node_handle(declared, node);
  return true;
}

/* Names a node or a size that reads past the `size` bytes of params that the submit gave. */
static kedge_status refuse_params(const declaration_t *declared, size_t size, kedge_error *error) {
  for (uint32_t node = 0; node < declared->nodes.count; node++)
    FOR_RANGE (i, declared->nodes.items[node].arguments)
      if (refuse_param(declared, node, &declared->arguments.items[i], size, error)) return KEDGE_ERROR_INVALID;
  FOR_EACH (control, declared->controls)
    if (refuse_param(declared, control->node, &control->condition.than, size, error)) return KEDGE_ERROR_INVALID;
  for (uint32_t i = 0; i < declared->sizes.count; i++) {
    const size_decl_t *wanted = &declared->sizes.items[i];
    if (wanted->kind == SIZE_PARAM && wanted->offset + wanted->bytes > size)
      return REFUSE("%s reads bytes [%u, %u) of the run's params, which has %zu: set `params` and `params_size`",
                    size_label(declared, i).text, wanted->offset, wanted->offset + wanted->bytes, size);
  }
  return KEDGE_ERROR_INVALID;
}

/* Returns the buffer's position among the plan's externals, or NONE. */
static uint32_t find_external(const kedge_plan *plan, uint32_t buffer) {
  uint32_t rank = indices_rank(plan->externals.items, plan->externals.count, buffer);
  return rank < plan->externals.count && plan->externals.items[rank] == buffer ? rank : NONE;
}

static kedge_status take_binding(kedge_run *run, const kedge_binding *binding, size_t number, kedge_error *error) {
  const kedge_plan *plan = run->plan;
  const declaration_t *declared = plan->declared;
  uint32_t index = binding->buffer.buffer;
  if (binding->buffer.graph != declared->id || index >= declared->buffers.count)
    return REFUSE("binding %zu is for no buffer of the plan's graph: it is from another graph, or no view", number);
  const buffer_decl_t *buffer = &declared->buffers.items[index];
  if (buffer->kind != BUFFER_EXTERNAL)
    return REFUSE("binding %zu is for %s, which is not external", number, buffer_label(declared, index).text);
  if (!buffer->count) return KEDGE_OK;

  home_span_t *home = &run->bound.items[find_external(plan, index)];
  if (home->begin) return REFUSE("%s is bound twice", buffer_label(declared, index).text);
  if (binding->buffer.count != buffer->count || binding->buffer.rows != buffer->rows)
    return REFUSE("%s is bound by a part of it: give the whole view", buffer_label(declared, index).text);
  const buffer_decl_t shape = buffer_in_run(declared, buffer, run->sizes);
  if (!buffer_extent(&shape)) { /* Nothing touches an empty home, so any address will do that no other home has. */
    *home = (home_span_t){.begin = REPLICA_ALIGNMENT, .end = REPLICA_ALIGNMENT, .buffer = index};
    return KEDGE_OK;
  }
  if (!binding->home) return REFUSE("%s is bound to a NULL home", buffer_label(declared, index).text);
  if (binding->bytes < buffer_extent(&shape))
    return REFUSE("%s needs %zu bytes, but its binding has %zu", buffer_label(declared, index).text,
                  buffer_extent(&shape), binding->bytes);
  if (buffer->type && (uintptr_t)binding->home % buffer->element_size)
    return REFUSE("%s: its binding is not aligned to its elements of %zu bytes", buffer_label(declared, index).text,
                  buffer->element_size);

  *home = home_span_of_shape(&shape, index, (uintptr_t)binding->home, plan->usages[index].written.end);
  kedge_status status = buffer->run_shape ? home_locate_shape(plan->runtime, declared, &shape, home, error)
                                          : home_locate(plan->runtime, declared, plan->usages, home, error);
  memory_id_t wanted = plan->program.replicas.items[plan->program.homes[index].first].memory;
  if (status || memory_serves(home->memory, wanted)) return status;
  return REFUSE("%s has its place in %s, but its binding lies in %s: bind a home there, or change its `place`",
                buffer_label(declared, index).text, memory_label(wanted).text, memory_label(home->memory).text);
}

/* A plan that only just fits its memory limit has no room to align its replicas like every binding. */
static kedge_status check_room_to_shift(const kedge_run *run, kedge_error *error) {
  const program_t *program = &run->plan->program;
  FOR_EACH (shifting, program->shifting) {
    uint32_t buffer = program->replicas.items[shifting->home].buffer;
    uintptr_t home = run->bound.items[find_external(run->plan, buffer)].begin;
    kedge_status status = shifting_check_room(program, shifting, (const char *)home, error);
    if (status) return status;
  }
  return KEDGE_OK;
}

/* Sorts the run's bindings, and compares them with each other and with the plan's fixed homes. */
static kedge_status refuse_overlaps(kedge_run *run, kedge_error *error) {
  const declaration_t *declared = run->plan->declared;
  homes_sort(run->bound);
  kedge_status status = homes_refuse_conflict(declared, run->bound, run->bound, error);
  return status ? status : homes_refuse_conflict(declared, run->bound, run->plan->homes, error);
}

kedge_status run_bind(kedge_run *run, const kedge_run_desc *desc, kedge_error *error) {
  const kedge_plan *plan = run->plan;
  const declaration_t *declared = plan->declared;
  size_t params_size = desc->params ? desc->params_size : 0;
  if (params_size < declared->params_size) return refuse_params(declared, params_size, error);
  if (desc->params) memcpy(run->params, desc->params, declared->params_size);
  bool has_sizes = declared->sizes.count || declared->sized_nodes.count;
  if (has_sizes && sizes_evaluate(declared, run->params, run->sizes, error)) return KEDGE_ERROR_INVALID;

  if (desc->binding_count && !desc->bindings) return REFUSE("the %zu bindings are at NULL", desc->binding_count);
  FOR_EACH (home, run->bound) home->begin = 0; /* This marks a buffer as not yet bound. */
  kedge_status status = KEDGE_OK;
  for (size_t i = 0; i < desc->binding_count && !status; i++)
    status = take_binding(run, &desc->bindings[i], i + 1, error);
  for (uint32_t i = 0; i < run->bound.count && !status; i++)
    if (!run->bound.items[i].begin)
      status = REFUSE("%s has no binding: give each external buffer a home in `bindings`",
                      buffer_label(declared, plan->externals.items[i]).text);
  if (!status && plan->program.cramped) status = check_room_to_shift(run, error);
  if (!status && run->bound.count) status = refuse_overlaps(run, error);
  if (status) return status;
  return homes_check_again(plan->runtime, declared, plan->usages, plan->homes, &run->fixed_allocations, error);
}

kedge_status run_follow_streams(kedge_run *run, const kedge_run_desc *desc, kedge_error *error) {
  enum { MOST_STREAMS = 1 << 16 };
  kedge_runtime *runtime = run->plan->runtime;
  if (desc->after_count > MOST_STREAMS)
    return error_set(error, KEDGE_ERROR_LIMIT, "a run comes after at most %d streams, not %zu", MOST_STREAMS,
                     desc->after_count);
  if (desc->after_count && !desc->after) return REFUSE("the %zu streams of `after` are at NULL", desc->after_count);
  if (!run_reserve_fences(run, desc->after_count)) return error_no_memory(error);
  for (size_t i = 0; i < desc->after_count; i++) {
    kedge_stream stream = desc->after[i];
    backend_event_t *fence;
    kedge_status status = runtime_check_stream(runtime, &stream, error);
    if (!status) status = runtime->backend->ops->fence_stream(runtime->backend, stream, &fence, error);
    if (status) return status;
    if (fence) run_add_fence(run, fence);
  }
  run->stream_count = run->after_count;
  return KEDGE_OK;
}
