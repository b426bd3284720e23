/* Launching on the CPU. Like CUDA it follows lanes and events on a first run and edges on replay, so a fault in either
 * shows here too. */
#include "backend/cpu/cpu.h"
#include "backend/host.h"

#include <stdlib.h>

typedef struct {
  cpu_backend_t *cpu;
  const program_t *program;
  work_ref_t *lanes, *launches; /* the latest work of each */
  cpu_event_t *events;
  work_ref_t sinks; /* follows every sink since the last fence */
} cpu_slot_t;

typedef struct {
  void (*entry)(const void *record, kedge_dim block_index, kedge_dim block);
  kedge_dim grid, block;
  _Alignas(RECORD_ALIGNMENT) char record[];
} kernel_call_t;

static cpu_slot_t *slot_of(backend_slot_t *slot) { return (cpu_slot_t *)slot; }

kedge_status cpu_create_slot(backend_t *base, const program_t *program, const slot_memory_t *memory,
                             backend_slot_t **result, kedge_error *error) {
  (void)memory;
  cpu_slot_t *slot = malloc(sizeof *slot);
  if (!slot) return error_no_memory(error);
  *slot = (cpu_slot_t){
      .cpu = cpu_of(base),
      .program = program,
      .lanes = calloc(program->lanes.count + 1, sizeof(work_ref_t)),
      .launches = calloc(program->launches.count + 1, sizeof(work_ref_t)),
      .events = calloc(program->events.count + 1, sizeof(cpu_event_t)),
  };
  if (!slot->lanes || !slot->launches || !slot->events) {
    cpu_destroy_slot((backend_slot_t *)slot);
    return error_no_memory(error);
  }
  *result = (backend_slot_t *)slot;
  return KEDGE_OK;
}

void cpu_destroy_slot(backend_slot_t *released) {
  cpu_slot_t *slot = slot_of(released);
  free(slot->lanes);
  free(slot->launches);
  free(slot->events);
  free(slot);
}

static void run_blocks(cpu_work_t *work, uint64_t first, uint64_t count) {
  const kernel_call_t *call = work->payload;
  for (uint64_t i = first; i < first + count; i++) {
    kedge_dim index = {(unsigned)(i % call->grid.x), (unsigned)(i / call->grid.x % call->grid.y),
                       (unsigned)(i / call->grid.x / call->grid.y)};
    call->entry(call->record, index, call->block);
  }
}

static void run_data(cpu_work_t *work, uint64_t first, uint64_t count) {
  (void)first, (void)count;
  host_do(work->payload);
}

/* The work takes its own copy of the arguments, as a launch on a GPU does. */
static bool describe(cpu_work_t *work, const program_t *program, const operation_t *op, const run_inputs_t *inputs) {
  if (op->kind == OP_JOIN) return true;
  if (op->kind != OP_KERNEL) {
    if (!engine_reserve_payload(work, sizeof(data_work_t))) return false;
    data_work_describe(work->payload, program, op, inputs);
    work->run = run_data;
    return true;
  }
  const node_decl_t *node = op_node(program, op);
  if (!engine_reserve_payload(work, sizeof(kernel_call_t) + node_record_size(program, node))) return false;
  kernel_call_t *call = work->payload;
  call->entry = ((const kedge_generated_ *)program->kernels[node->kernel].loaded)->cpu_entry;
  call->grid = node->grid;
  call->block = node->block;
  record_write(program, node, inputs, call->record);
  work->run = run_blocks;
  work->parts = dim_volume(node->grid);
  return true;
}

/* One segment on its way into the engine. After a failure it goes on harmlessly, and is reported at the end. */
typedef struct {
  cpu_slot_t *slot;
  cpu_engine_t *engine;
  const launch_request_t *request;
  bool failed;
} issuer_t;

static cpu_work_t *begin(issuer_t *state) {
  cpu_work_t *work = state->failed ? NULL : engine_begin(state->engine);
  state->failed = !work;
  return work;
}

static void follow(issuer_t *state, cpu_work_t *work, work_ref_t earlier) {
  state->failed |= !engine_follow(state->engine, work, earlier);
}

static work_ref_t after_both(issuer_t *state, work_ref_t a, work_ref_t b) {
  if (work_done(a) || work_done(b)) return work_done(a) ? b : a;
  cpu_work_t *work = begin(state);
  if (!work) return a;
  follow(state, work, a);
  follow(state, work, b);
  return engine_submit(state->engine, work);
}

static work_ref_t entry_of(issuer_t *state, const segment_t *segment) {
  const program_t *program = state->slot->program;
  const cpu_slot_t *previous = slot_of(state->request->previous);
  work_ref_t entry = {0};
  for (uint32_t i = 0; i < state->request->after_count; i++)
    entry = after_both(state, entry, ((cpu_event_t *)state->request->after[i])->reached);
  if (previous)
    FOR_RANGE (i, segment->cross_run)
      entry =
          after_both(state, entry, previous->events[program->launches.items[program->links.items[i]].event].reached);
  return entry;
}

static void follow_order(issuer_t *state, cpu_work_t *work, const launch_t *launch, work_ref_t entry) {
  const cpu_slot_t *slot = state->slot;
  const program_t *program = slot->program;
  bool replay = state->request->replay;
  if (!replay) follow(state, work, slot->lanes[launch->lane]);
  if (replay || launch->opens_lane) follow(state, work, entry);
  FOR_RANGE (i, replay ? launch->needs : launch->waits) {
    const launch_t *needed = &program->launches.items[program->links.items[i]];
    bool by_edge = replay && needed->segment == launch->segment;
    follow(state, work, by_edge ? slot->launches[program->links.items[i]] : slot->events[needed->event].reached);
  }
}

/* A batch waits once for all that it needs. If each member waited for each need, the cost would be their product. */
static work_ref_t begin_batch(issuer_t *state, const launch_t *batch, work_ref_t entry) {
  cpu_work_t *start = begin(state);
  if (!start) return (work_ref_t){0};
  follow_order(state, start, batch, entry);
  return engine_submit(state->engine, start);
}

static void issue(issuer_t *state, uint32_t index, work_ref_t entry) {
  cpu_slot_t *slot = state->slot;
  const launch_request_t *request = state->request;
  const launch_t *launch = &slot->program->launches.items[index];
  bool is_batch = launch->members.count > 1;
  work_ref_t start = is_batch ? begin_batch(state, launch, entry) : (work_ref_t){0};
  work_ref_t all = {0};
  for (uint32_t i = 0; i < launch->members.count; i++) {
    uint32_t op = launch_member(slot->program, launch, i);
    cpu_work_t *work = begin(state);
    if (!work) return;
    if (request->timer) work->time = (op_time_t *)request->timer + launch_member(slot->program, launch, 0);
    if (is_batch) follow(state, work, start);
    else follow_order(state, work, launch, entry);
    if (!state->failed && request->admit(request->run, op))
      state->failed = !describe(work, slot->program, &slot->program->ops.items[op], &request->inputs);
    all = after_both(state, all, engine_submit(state->engine, work));
  }
  slot->launches[index] = all;
  if (!request->replay) slot->lanes[launch->lane] = all;
  if (launch->event != NONE) slot->events[launch->event].reached = all;
  if (launch->marked && !work_done(all)) all.work->watched = true;
  if (launch->sink) slot->sinks = after_both(state, slot->sinks, all);
}

kedge_status cpu_launch(backend_slot_t *given, const launch_request_t *request, bool *replayed, kedge_error *error) {
  cpu_slot_t *slot = slot_of(given);
  const segment_t *segment = &slot->program->segments.items[request->segment];
  issuer_t state = {slot, &slot->cpu->engine, request, false};
  uv_mutex_lock(&state.engine->lock);
  work_ref_t entry = entry_of(&state, segment);
  FOR_RANGE (index, segment->launches) issue(&state, index, entry);
  uv_mutex_unlock(&state.engine->lock);
  *replayed = request->replay;
  return state.failed ? error_no_memory(error) : KEDGE_OK;
}

kedge_status cpu_fence(backend_slot_t *given, backend_event_t **result, kedge_error *error) {
  cpu_slot_t *slot = slot_of(given);
  cpu_backend_t *cpu = slot->cpu;
  kedge_status status = KEDGE_OK;
  *result = NULL;
  uv_mutex_lock(&cpu->engine.lock);
  if (!work_done(slot->sinks)) {
    cpu_event_t *fence = cpu->spare_fences ? cpu->spare_fences : calloc(1, sizeof *fence);
    if (fence) {
      cpu->spare_fences = fence->next;
      fence->reached = slot->sinks;
      fence->reached.work->watched = true;
      atomic_store(&fence->base.references, 1);
      *result = &fence->base;
    } else {
      status = error_no_memory(error);
    }
  }
  uv_mutex_unlock(&cpu->engine.lock);
  return status;
}

backend_event_t *cpu_mark(backend_slot_t *slot, uint32_t event) { return &slot_of(slot)->events[event].base; }

kedge_status cpu_poll(backend_t *base, backend_event_t *event, kedge_error *error) {
  (void)error;
  cpu_engine_t *engine = &cpu_of(base)->engine;
  uv_mutex_lock(&engine->lock);
  bool reached = work_done(((cpu_event_t *)event)->reached);
  uv_mutex_unlock(&engine->lock);
  return reached ? KEDGE_OK : KEDGE_ERROR_TIMEOUT;
}

void cpu_recycle(backend_t *base, backend_event_t *event) {
  cpu_backend_t *cpu = cpu_of(base);
  cpu_event_t *fence = (cpu_event_t *)event;
  uv_mutex_lock(&cpu->engine.lock);
  fence->next = cpu->spare_fences;
  cpu->spare_fences = fence;
  uv_mutex_unlock(&cpu->engine.lock);
}
