/* Launching on the CPU. Like CUDA it follows lanes and events on a first run and edges on replay, so a fault in either
 * shows here too. */
#include "backend/cpu/cpu.h"
#include "backend/host.h"

#include <stdlib.h>

typedef struct {
  cpu_backend *cpu;
  const program *program;
  work_ref *lanes, *launches; /* the latest work of each */
  cpu_event *events;
  work_ref sinks; /* follows every sink since the last fence */
} cpu_slot;

typedef struct {
  void (*entry)(const void *record, kedge_dim block_index, kedge_dim block);
  kedge_dim grid, block;
  _Alignas(RECORD_ALIGNMENT) char record[];
} kernel_call;

static cpu_slot *slot_of(backend_slot *slot) { return (cpu_slot *)slot; }

kedge_status cpu_prepare(backend *base, const program *program, const slot_memory *memory, backend_slot **result,
                         kedge_error *error) {
  (void)memory;
  cpu_slot *slot = malloc(sizeof *slot);
  if (!slot) return error_no_memory(error);
  *slot = (cpu_slot){
      .cpu = cpu_of(base),
      .program = program,
      .lanes = calloc(program->lanes.count + 1, sizeof(work_ref)),
      .launches = calloc(program->launches.count + 1, sizeof(work_ref)),
      .events = calloc(program->events.count + 1, sizeof(cpu_event)),
  };
  if (!slot->lanes || !slot->launches || !slot->events) {
    cpu_release((backend_slot *)slot);
    return error_no_memory(error);
  }
  *result = (backend_slot *)slot;
  return KEDGE_OK;
}

void cpu_release(backend_slot *released) {
  cpu_slot *slot = slot_of(released);
  free(slot->lanes);
  free(slot->launches);
  free(slot->events);
  free(slot);
}

static void run_blocks(cpu_work *work, uint64_t first, uint64_t count) {
  const kernel_call *call = work->payload;
  for (uint64_t i = first; i < first + count; i++) {
    kedge_dim index = {(unsigned)(i % call->grid.x), (unsigned)(i / call->grid.x % call->grid.y),
                       (unsigned)(i / call->grid.x / call->grid.y)};
    call->entry(call->record, index, call->block);
  }
}

static void run_data(cpu_work *work, uint64_t first, uint64_t count) {
  (void)first, (void)count;
  host_do(work->payload);
}

/* The work takes its own copy of the arguments, as a launch on a GPU does. */
static bool describe(cpu_work *work, const program *program, const operation *op, const run_inputs *inputs) {
  if (op->kind == OP_JOIN) return true;
  if (op->kind != OP_KERNEL) {
    if (!engine_reserve_payload(work, sizeof(data_work))) return false;
    data_work_describe(work->payload, program, op, inputs);
    work->run = run_data;
    return true;
  }
  const node_decl *node = op_node(program, op);
  if (!engine_reserve_payload(work, sizeof(kernel_call) + node->record_size)) return false;
  kernel_call *call = work->payload;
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
  cpu_slot *slot;
  cpu_engine *engine;
  const launch_request *request;
  bool failed;
} issuer;

static cpu_work *begin(issuer *state) {
  cpu_work *work = state->failed ? NULL : engine_begin(state->engine);
  state->failed = !work;
  return work;
}

static void follow(issuer *state, cpu_work *work, work_ref earlier) {
  state->failed |= !engine_follow(state->engine, work, earlier);
}

static work_ref after_both(issuer *state, work_ref a, work_ref b) {
  if (work_done(a) || work_done(b)) return work_done(a) ? b : a;
  cpu_work *work = begin(state);
  if (!work) return a;
  follow(state, work, a);
  follow(state, work, b);
  return engine_submit(state->engine, work);
}

static work_ref entry_of(issuer *state, const segment *self) {
  const program *program = state->slot->program;
  const cpu_slot *previous = slot_of(state->request->previous);
  work_ref entry = {0};
  for (uint32_t i = 0; i < state->request->after_count; i++)
    entry = after_both(state, entry, ((cpu_event *)state->request->after[i])->reached);
  if (previous)
    FOR_RANGE (i, self->carried)
      entry =
          after_both(state, entry, previous->events[program->launches.items[program->links.items[i]].event].reached);
  return entry;
}

static void follow_order(issuer *state, cpu_work *work, const launch *self, work_ref entry) {
  const cpu_slot *slot = state->slot;
  const program *program = slot->program;
  bool replay = state->request->replay;
  if (!replay) follow(state, work, slot->lanes[self->lane]);
  if (replay || self->opens_lane) follow(state, work, entry);
  FOR_RANGE (i, replay ? self->needs : self->waits) {
    const launch *needed = &program->launches.items[program->links.items[i]];
    bool by_edge = replay && needed->segment == self->segment;
    follow(state, work, by_edge ? slot->launches[program->links.items[i]] : slot->events[needed->event].reached);
  }
}

/* A batch waits once for all that it needs. If each member waited for each need, the cost would be their product. */
static work_ref begin_batch(issuer *state, const launch *batch, work_ref entry) {
  cpu_work *start = begin(state);
  if (!start) return (work_ref){0};
  follow_order(state, start, batch, entry);
  return engine_submit(state->engine, start);
}

static void issue(issuer *state, uint32_t index, work_ref entry) {
  cpu_slot *slot = state->slot;
  const launch_request *request = state->request;
  const launch *self = &slot->program->launches.items[index];
  bool is_batch = self->members.count > 1;
  work_ref start = is_batch ? begin_batch(state, self, entry) : (work_ref){0};
  work_ref all = {0};
  for (uint32_t i = 0; i < self->members.count; i++) {
    uint32_t op = launch_member(slot->program, self, i);
    cpu_work *work = begin(state);
    if (!work) return;
    if (request->timer) work->time = (op_time *)request->timer + launch_member(slot->program, self, 0);
    if (is_batch) follow(state, work, start);
    else follow_order(state, work, self, entry);
    if (!state->failed && request->admit(request->run, op))
      state->failed = !describe(work, slot->program, &slot->program->ops.items[op], &request->inputs);
    all = after_both(state, all, engine_submit(state->engine, work));
  }
  slot->launches[index] = all;
  if (!request->replay) slot->lanes[self->lane] = all;
  if (self->event != NONE) slot->events[self->event].reached = all;
  if (self->marked && !work_done(all)) all.work->watched = true;
  if (self->sink) slot->sinks = after_both(state, slot->sinks, all);
}

kedge_status cpu_launch(backend_slot *given, const launch_request *request, bool *replayed, kedge_error *error) {
  cpu_slot *slot = slot_of(given);
  const segment *self = &slot->program->segments.items[request->segment];
  issuer state = {slot, &slot->cpu->engine, request, false};
  uv_mutex_lock(&state.engine->lock);
  work_ref entry = entry_of(&state, self);
  FOR_RANGE (index, self->launches) issue(&state, index, entry);
  uv_mutex_unlock(&state.engine->lock);
  *replayed = request->replay;
  return state.failed ? error_no_memory(error) : KEDGE_OK;
}

kedge_status cpu_fence(backend_slot *given, backend_event **result, kedge_error *error) {
  cpu_slot *slot = slot_of(given);
  cpu_backend *cpu = slot->cpu;
  kedge_status status = KEDGE_OK;
  *result = NULL;
  uv_mutex_lock(&cpu->engine.lock);
  if (!work_done(slot->sinks)) {
    cpu_event *fence = cpu->spare_fences ? cpu->spare_fences : calloc(1, sizeof *fence);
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

backend_event *cpu_mark(backend_slot *slot, uint32_t event) { return &slot_of(slot)->events[event].base; }

kedge_status cpu_poll(backend *base, backend_event *event, kedge_error *error) {
  (void)error;
  cpu_engine *engine = &cpu_of(base)->engine;
  uv_mutex_lock(&engine->lock);
  bool reached = work_done(((cpu_event *)event)->reached);
  uv_mutex_unlock(&engine->lock);
  return reached ? KEDGE_OK : KEDGE_ERROR_TIMEOUT;
}

void cpu_recycle(backend *base, backend_event *event) {
  cpu_backend *cpu = cpu_of(base);
  cpu_event *fence = (cpu_event *)event;
  uv_mutex_lock(&cpu->engine.lock);
  fence->next = cpu->spare_fences;
  cpu->spare_fences = fence;
  uv_mutex_unlock(&cpu->engine.lock);
}
