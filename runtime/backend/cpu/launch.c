/* Launches segments on the CPU. As on CUDA, a first run follows the lanes and events, and a replay follows the
 * launches' needs. So a fault in the planning of either shows on this backend too. */
#include "backend/cpu/cpu.h"
#include "backend/host.h"

#include <stdlib.h>

/* The engine's lock guards the work_ref_t in a slot. */
typedef struct {
  cpu_backend_t *cpu;
  const program_t *program;
  work_ref_t *lanes, *launches; /* the latest work of each lane, and of each launch */
  cpu_event_t *events;
  work_ref_t sinks; /* follows every sink since the last fence */
} cpu_slot_t;

typedef struct {
  block_launch_t launch;
  const declaration_t *declared;
  uint32_t node;
  _Alignas(RECORD_ALIGNMENT) char record[];
} kernel_call_t;

typedef struct {
  uint32_t count;
  region_copy_t copies[];
} rescue_work_t;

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

static void run_cpu_entry(cpu_work_t *work, uint64_t first, uint64_t count, engine_thread_t *thread) {
  (void)thread;
  const block_launch_t *launch = &((const kernel_call_t *)work->payload)->launch;
  for (uint64_t i = first; i < first + count; i++)
    launch->code->cpu_entry(launch->record, dim_at(launch->grid, i), launch->block);
}

/* A fault ends every run of the runtime, whatever its graph. So the message names the node, but `node` is not set. */
static void run_block_entry(cpu_work_t *work, uint64_t first, uint64_t count, engine_thread_t *thread) {
  const kernel_call_t *call = work->payload;
  kedge_error cause;
  if (block_runner_run(&thread->blocks, &call->launch, first, count, &cause))
    error_set(&thread->fault, cause.status, "%s: %s", node_label(call->declared, call->node).text, cause.message);
}

static void run_data(cpu_work_t *work, uint64_t first, uint64_t count, engine_thread_t *thread) {
  (void)first;
  (void)count;
  (void)thread;
  host_do(work->payload);
}

/* The work takes its own copy of the arguments, as a launch on a GPU does. */
static bool describe_work(cpu_work_t *work, const program_t *program, const operation_t *op,
                          const run_inputs_t *inputs) {
  if (op->kind == OP_JOIN || op_is_empty(program, op, inputs)) return true;
  if (op->kind != OP_KERNEL) {
    if (!engine_reserve_payload(work, sizeof(data_work_t))) return false;
    data_work_describe(work->payload, program, op, inputs);
    work->run = run_data;
    return true;
  }
  const node_decl_t *node = op_node(program, op);
  if (!engine_reserve_payload(work, sizeof(kernel_call_t) + node_record_size(program, node))) return false;
  kernel_call_t *call = work->payload;
  const kedge_generated_ *code = program->kernels[node->kernel].loaded;
  launch_shape_t shape = node_launch_shape(program->declared, node, inputs->sizes);
  call->launch = (block_launch_t){code, call->record, shape.grid, node->block, shape.shared_bytes};
  call->declared = program->declared;
  call->node = op->node;
  record_write(program, node, inputs, call->record);
  work->run = code->block_entry ? run_block_entry : run_cpu_entry;
  work->parts = dim_volume(shape.grid);
  return true;
}

static void run_rescue_work(cpu_work_t *work, uint64_t first, uint64_t count, engine_thread_t *thread) {
  (void)first;
  (void)count;
  (void)thread;
  const rescue_work_t *rescue = work->payload;
  for (uint32_t i = 0; i < rescue->count; i++) host_copy(rescue->copies[i].to, rescue->copies[i].from);
}

static bool describe_rescue(cpu_work_t *work, rescue_t rescue) {
  if (!rescue.count) return true;
  size_t bytes = rescue.count * sizeof(region_copy_t);
  if (!engine_reserve_payload(work, sizeof(rescue_work_t) + bytes)) return false;
  rescue_work_t *payload = work->payload;
  payload->count = rescue.count;
  memcpy(payload->copies, rescue.copies, bytes);
  work->run = run_rescue_work;
  return true;
}

/* Gives the work what the operation does in this run. Returns false if memory runs out. */
static bool describe_turn(cpu_work_t *work, const program_t *program, uint32_t op, const launch_request_t *request) {
  if (!request->admit(request->run, op)) return describe_rescue(work, request->rescue(request->run, op));
  return describe_work(work, program, &program->ops.items[op], &request->inputs);
}

/* The state of one call of cpu_launch. Once memory has run out it adds no more work, and the call returns the error. */
typedef struct {
  cpu_slot_t *slot;
  cpu_engine_t *engine;
  const launch_request_t *request;
  bool failed;
} issuer_t;

static cpu_work_t *begin_work(issuer_t *issuer) {
  cpu_work_t *work = issuer->failed ? NULL : engine_begin(issuer->engine);
  issuer->failed = !work;
  return work;
}

static void follow(issuer_t *issuer, cpu_work_t *work, work_ref_t earlier) {
  if (!engine_follow(issuer->engine, work, earlier)) issuer->failed = true;
}

/* Returns work that ends when both of these have. */
static work_ref_t after_both(issuer_t *issuer, work_ref_t a, work_ref_t b) {
  if (work_done(a) || work_done(b)) return work_done(a) ? b : a;
  cpu_work_t *work = begin_work(issuer);
  if (!work) return a;
  follow(issuer, work, a);
  follow(issuer, work, b);
  return engine_submit(issuer->engine, work);
}

/* Returns work that ends when the segment may start: after the request's fences, and its marks of the previous run. */
static work_ref_t wait_to_enter(issuer_t *issuer, const segment_t *segment) {
  const program_t *program = issuer->slot->program;
  const cpu_slot_t *previous = slot_of(issuer->request->previous);
  work_ref_t entry = {0};
  for (uint32_t i = 0; i < issuer->request->after_count; i++)
    entry = after_both(issuer, entry, ((cpu_event_t *)issuer->request->after[i])->reached);
  if (previous)
    FOR_RANGE (i, segment->cross_run)
      entry =
          after_both(issuer, entry, previous->events[program->launches.items[program->links.items[i]].event].reached);
  return entry;
}

static void follow_order(issuer_t *issuer, cpu_work_t *work, const launch_t *launch, work_ref_t entry) {
  const cpu_slot_t *slot = issuer->slot;
  const program_t *program = slot->program;
  bool replay = issuer->request->replay;
  if (!replay) follow(issuer, work, slot->lanes[launch->lane]);
  if (replay || launch->opens_lane) follow(issuer, work, entry);
  FOR_RANGE (i, replay ? launch->needs : launch->waits) {
    const launch_t *needed = &program->launches.items[program->links.items[i]];
    bool by_edge = replay && needed->segment == launch->segment;
    follow(issuer, work, by_edge ? slot->launches[program->links.items[i]] : slot->events[needed->event].reached);
  }
}

/* A batch waits once for all that it needs. If each member waited for each need, the cost would be their product. */
static work_ref_t begin_batch(issuer_t *issuer, const launch_t *batch, work_ref_t entry) {
  cpu_work_t *start = begin_work(issuer);
  if (!start) return (work_ref_t){0};
  follow_order(issuer, start, batch, entry);
  return engine_submit(issuer->engine, start);
}

static void issue_launch(issuer_t *issuer, uint32_t index, work_ref_t entry) {
  cpu_slot_t *slot = issuer->slot;
  const launch_request_t *request = issuer->request;
  const launch_t *launch = &slot->program->launches.items[index];
  bool is_batch = launch->members.count > 1;
  work_ref_t start = is_batch ? begin_batch(issuer, launch, entry) : (work_ref_t){0};
  work_ref_t end = {0};
  for (uint32_t i = 0; i < launch->members.count; i++) {
    uint32_t op = launch_member(slot->program, launch, i);
    cpu_work_t *work = begin_work(issuer);
    if (!work) return;
    if (request->timer) work->time = (op_time_t *)request->timer + launch_member(slot->program, launch, 0);
    if (is_batch) follow(issuer, work, start);
    else follow_order(issuer, work, launch, entry);
    if (!issuer->failed) issuer->failed = !describe_turn(work, slot->program, op, request);
    end = after_both(issuer, end, engine_submit(issuer->engine, work));
  }
  slot->launches[index] = end;
  if (!request->replay) slot->lanes[launch->lane] = end;
  if (launch->event != NONE) slot->events[launch->event].reached = end;
  if (launch->marked && !work_done(end)) end.work->watched = true;
  if (launch->sink) slot->sinks = after_both(issuer, slot->sinks, end);
}

kedge_status cpu_launch(backend_slot_t *given, const launch_request_t *request, bool *replayed, kedge_error *error) {
  cpu_slot_t *slot = slot_of(given);
  const segment_t *segment = &slot->program->segments.items[request->segment];
  issuer_t issuer = {slot, &slot->cpu->engine, request, false};
  mutex_lock(&issuer.engine->lock);
  work_ref_t entry = wait_to_enter(&issuer, segment);
  FOR_RANGE (index, segment->launches) issue_launch(&issuer, index, entry);
  mutex_unlock(&issuer.engine->lock);
  *replayed = request->replay;
  return issuer.failed ? error_no_memory(error) : KEDGE_OK;
}

kedge_status cpu_fence(backend_slot_t *given, bool is_timed, backend_event_t **result, kedge_error *error) {
  (void)is_timed;
  cpu_slot_t *slot = slot_of(given);
  cpu_backend_t *cpu = slot->cpu;
  kedge_status status = KEDGE_OK;
  *result = NULL;
  mutex_lock(&cpu->engine.lock);
  if (cpu->engine.fault.status) {
    status = error_copy(error, &cpu->engine.fault);
  } else if (!work_done(slot->sinks)) {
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
  mutex_unlock(&cpu->engine.lock);
  return status;
}

backend_event_t *cpu_mark(backend_slot_t *slot, uint32_t event) { return &slot_of(slot)->events[event].base; }

kedge_status cpu_poll(backend_t *base, backend_event_t *event, kedge_error *error) {
  cpu_engine_t *engine = &cpu_of(base)->engine;
  mutex_lock(&engine->lock);
  kedge_status status = work_done(((cpu_event_t *)event)->reached) ? KEDGE_OK : KEDGE_ERROR_TIMEOUT;
  if (engine->fault.status) status = error_copy(error, &engine->fault);
  mutex_unlock(&engine->lock);
  return status;
}

void cpu_recycle(backend_t *base, backend_event_t *event) {
  cpu_backend_t *cpu = cpu_of(base);
  cpu_event_t *fence = (cpu_event_t *)event;
  mutex_lock(&cpu->engine.lock);
  fence->next = cpu->spare_fences;
  cpu->spare_fences = fence;
  mutex_unlock(&cpu->engine.lock);
}
