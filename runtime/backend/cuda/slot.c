/* Makes and frees a slot's streams and events, and answers the executor's questions about them. */
#include "backend/cuda/slot.h"

#include <stdlib.h>

static cuda_slot_t *slot_of(backend_slot_t *slot) { return (cuda_slot_t *)slot; }

static void prepare_flag(cuda_scope_t *scope, const cuda_slot_t *slot, const segment_t *planned,
                         const launch_t *marked) {
  slot->events[marked->event]->done_flag = slot_word(slot, marked->done_flag);
  slot->events[marked->event]->flag_stream = slot->lanes[planned->origin].stream->handle;
  builtin_prepare_flag(scope, marked->device);
}

static bool may_print(const program_t *program, const operation_t *op) {
  if (op->kind != OP_KERNEL) return op->kind == OP_ENQUEUE;
  const ptx_facts_t *code = &cuda_kernel_of(program, op_node(program, op))->code;
  return !code->has_ptx || code->calls_system || code->early.reason != PTX_ACCEPTED;
}

static bool may_stay_out_of_graph(const program_t *program, const segment_t *planned, const launch_t *launch) {
  FOR_RANGE (i, launch->needs)
    if (linked_launch(program, i)->segment != launch->segment) return false;
  return launch_op(program, launch)->kind == OP_COPY && launch->varies && launch->progress == NONE &&
         launch->device == program->lanes.items[planned->origin].device;
}

/* Launches are in an order that their needs allow, so an only source is the first, and an only sink the last. */
static void find_outer_copies(cuda_scope_t *scope, const program_t *program, const segment_t *planned,
                              cuda_segment_t *segment) {
  enum { FEWEST_LAUNCHES = 3 }; /* so that the graph keeps one */
  const uint32_t count = planned->launches.count;
  const launch_t *first = &program->launches.items[planned->launches.first], *last = first + count - 1;
  bool first_may = may_stay_out_of_graph(program, planned, first),
       last_may = may_stay_out_of_graph(program, planned, last);
  bool *is_needed =
      count >= FEWEST_LAUNCHES && (first_may || last_may) ? cuda_calloc(scope, count, sizeof(bool)) : NULL;
  if (!is_needed) return;
  uint32_t sources = 0, sinks = 0;
  for (const launch_t *launch = last + 1; launch-- != first;) {
    bool has_need = false;
    FOR_RANGE (i, launch->needs) {
      if (linked_launch(program, i)->segment != launch->segment) continue;
      is_needed[linked_launch(program, i) - first] = true;
      has_need = true;
    }
    sources += !has_need;
    sinks += !is_needed[launch - first];
  }
  free(is_needed);
  if (first_may && sources == 1) segment->copy_before = first;
  if (last_may && sinks == 1) segment->copy_after = last;
}

static void prepare_segment(cuda_scope_t *scope, cuda_slot_t *slot, const segment_t *planned, cuda_segment_t *segment) {
  const program_t *program = slot->program;
  size_t record_size = 0, parameter_count = 0;
  FOR_RANGE (index, planned->launches) {
    const launch_t *launch = &program->launches.items[index];
    const operation_t *op = launch_op(program, launch);
    segment->has_sink |= launch->sink;
    if (launch->done_flag != NONE) prepare_flag(scope, slot, planned, launch);
    if (launch->progress != NONE) atomic_store(slot_word(slot, launch->progress), 0);
    if (may_print(program, op)) slot->printing |= bit(launch->device);
    if (launch->varies) record_size = MAX(record_size, inputs_write(program, op, NULL, NULL));
    if (op_info(op)->is_builtin_kernel) builtin_prepare(scope, program, op);
    if (op->kind != OP_KERNEL) continue;
    record_size = MAX(record_size, program->record_sizes[op->node]);
    parameter_count = MAX(parameter_count, op_node(program, op)->arguments.count);
  }
  find_outer_copies(scope, program, planned, segment);
  if (segment->copy_after) builtin_prepare_copy(scope, program->lanes.items[planned->origin].device);
  segment->record = cuda_calloc(scope, record_size, 1);
  segment->parameters = cuda_calloc(scope, parameter_count + 1, sizeof(void *));
}

/* Whether workers copy between pageable memory and a device, as they do for sandboxes, constants and the elements
 * of sizes too. */
static bool needs_staging(const program_t *program) {
  if (program->guarded || program->constant_copies.count || program->declared->may_run_on_device) return true;
  FOR_EACH (op, program->ops) {
    if ((op->kind != OP_COPY && !op->dormant) || op->segment != NONE) continue;
    FOR_RANGE (i, op->uses)
      if (memory_is_device(use_replica(program, &program->uses.items[i])->memory)) return true;
  }
  return false;
}

/* Gives each lane that has a node with a shared state a stream on which that state is open, if one is spare. */
static void take_streams_with_states(cuda_scope_t *scope, cuda_slot_t *slot) {
  const program_t *program = slot->program;
  if (!program->declared->states.count) return;
  FOR_EACH (launch, program->launches) {
    const operation_t *op = launch_op(program, launch);
    cuda_lane_t *lane = &slot->lanes[launch->lane];
    if (op->kind != OP_ENQUEUE || !op_node(program, op)->shares_state || lane->stream) continue;
    lane->stream = shared_states_take_stream(scope, &program->lanes.items[launch->lane],
                                             &program->declared->states.items[op_node(program, op)->state]);
  }
}

static void fill_slot(cuda_scope_t *scope, cuda_slot_t *slot, const slot_memory_t *memory) {
  const program_t *program = slot->program;
  slot->lanes = cuda_calloc(scope, program->lanes.count, sizeof(cuda_lane_t));
  slot->events = cuda_calloc(scope, program->events.count, sizeof(void *));
  slot->segments = cuda_calloc(scope, program->segments.count, sizeof(cuda_segment_t));
  if (!slot->segments) return;
  for (uint32_t i = 0; i < program->segments.count; i++) mutex_init(&slot->segments[i].lock);
  take_streams_with_states(scope, slot);
  for (uint32_t i = 0; i < program->lanes.count && !scope->result; i++) {
    const lane_t *planned = &program->lanes.items[i];
    if (!slot->lanes[i].stream)
      slot->lanes[i].stream = cuda_take_stream(scope, planned->device, planned->high_priority);
    if (planned->kind == LANE_LIBRARY)
      slot->lanes[i].states = cuda_calloc(scope, program->declared->states.count, sizeof(stream_state_t));
  }
  for (uint32_t i = 0; i < program->events.count && !scope->result; i++)
    slot->events[i] = cuda_take_event(scope, program->events.items[i]);
  for (uint32_t i = 0; i < program->segments.count && !scope->result; i++)
    prepare_segment(scope, slot, &program->segments.items[i], &slot->segments[i]);
  if (program->halt != NONE) atomic_store(slot_word(slot, program->halt), 0);
  if (needs_staging(program)) cuda_prepare_staging(scope);
  for (int device = 0; device < MAX_DEVICES; device++)
    if (program->table_sizes[device])
      tables_upload_batches(scope, slot, &(run_inputs_t){.bases = memory->bases}, (memory_id_t)device);
}

kedge_status cuda_create_slot(backend_t *base, const program_t *program, const slot_memory_t *memory,
                              backend_slot_t **result, kedge_error *error) {
  cuda_slot_t *slot = malloc(sizeof *slot);
  if (!slot) return error_no_memory(error);
  *slot = (cuda_slot_t){.cuda = cuda_of(base), .program = program, .tables = memory->tables};
  mutex_init(&slot->library_lanes);
  mutex_init(&slot->stopping);
  cuda_scope_t scope = cuda_enter(slot->cuda, 0);
  fill_slot(&scope, slot, memory);
  kedge_status status = cuda_leave(&scope, error);
  if (status) cuda_destroy_slot((backend_slot_t *)slot);
  else *result = (backend_slot_t *)slot;
  return status;
}

static void release_lane(cuda_scope_t *scope, const program_t *program, cuda_lane_t *lane) {
  for (uint32_t i = 0; lane->states && i < program->declared->states.count; i++)
    stream_state_close(scope, lane->stream, &program->declared->states.items[i], &lane->states[i]);
  free(lane->states);
  shared_states_give_stream(scope, lane->stream);
}

void cuda_destroy_slot(backend_slot_t *released) {
  cuda_slot_t *slot = slot_of(released);
  const program_t *program = slot->program;
  cuda_scope_t scope = cuda_enter(slot->cuda, 0);
  for (uint32_t i = 0; slot->segments && i < program->segments.count; i++) {
    replay_discard(&scope, &slot->segments[i]);
    free(slot->segments[i].record);
    free(slot->segments[i].parameters);
    free(slot->segments[i].tables);
    mutex_destroy(&slot->segments[i].lock);
  }
  /* The lanes go back in reverse, so that the pool gives the next plan the same streams in the same order. */
  for (uint32_t i = program->lanes.count; slot->lanes && i--;) release_lane(&scope, program, &slot->lanes[i]);
  for (uint32_t i = 0; slot->events && i < program->events.count; i++) cuda_give_event(slot->cuda, slot->events[i]);
  cuda_leave(&scope, NULL);
  mutex_destroy(&slot->library_lanes);
  mutex_destroy(&slot->stopping);
  free(slot->segments);
  free(slot->events);
  free(slot->lanes);
  free(slot);
}

/* The first lane with a sink waits for the others that have one, and the fence is recorded on that lane. Each
 * `unfenced` is cleared before its lane is followed, so a sink that is issued meanwhile is left for the next fence. */
kedge_status cuda_fence(backend_slot_t *fenced, bool is_timed, backend_event_t **result, kedge_error *error) {
  cuda_slot_t *slot = slot_of(fenced);
  uint32_t lane_count = slot->program->lanes.count, first = 0;
  *result = NULL;
  while (first < lane_count && !atomic_exchange(&slot->lanes[first].unfenced, false)) first++;
  if (first == lane_count) return KEDGE_OK;

  const cuda_stream_t *gathering = slot->lanes[first].stream;
  cuda_scope_t scope = cuda_enter(slot->cuda, gathering->device);
  for (uint32_t i = first + 1; i < lane_count; i++)
    if (atomic_exchange(&slot->lanes[i].unfenced, false)) cuda_follow(&scope, gathering, slot->lanes[i].stream);
  /* Two kinds of fence get no flag. One is a timed run's: with a flag, a traced run of empty kernels takes about twice
   * as long, probably because the driver reads timed events slowly if the fence's event was never queried. The other is
   * on a lane for enqueue nodes: polling a flag may query its stream, and the slot's next run may be capturing that. */
  const bool has_flag = !is_timed && slot->program->lanes.items[first].kind != LANE_LIBRARY;
  *result = (backend_event_t *)(has_flag ? cuda_new_flagged_fence(&scope, gathering)
                                         : cuda_new_fence(&scope, gathering, false));
  return cuda_leave(&scope, error);
}

backend_event_t *cuda_mark(backend_slot_t *slot, uint32_t event) { return &slot_of(slot)->events[event]->base; }

/* The driver writes out what kernels have printed when a thread synchronizes with anything in their context, and never
 * when it polls. Synchronizing with an event that was never recorded does that without waiting. */
void cuda_flush_output(backend_slot_t *flushed) {
  const cuda_slot_t *slot = slot_of(flushed);
  FOR_DEVICES (device, slot->printing) {
    cuda_scope_t scope = cuda_enter(slot->cuda, (int)device);
    (void)CUDA(&scope, cuEventSynchronize, slot->cuda->devices[scope.device].never_recorded->handle);
    cuda_leave(&scope, NULL); /* The run's work has ended, and the scope keeps a fault for the next call. */
  }
}
