/* Makes and frees plans. Making one gathers the facts about the machine, calls the planner, and allocates the slots. */
#include "exec/plan.h"

#include "base/desc.h"
#include "exec/constants.h"
#include "exec/prepare.h"
#include "exec/run_order.h"
#include "exec/tuning.h"
#include "graph/graph.h"
#include "plan/plan.h"
#include "verify/verify.h"

#include <stdlib.h>

typedef struct {
  kedge_plan *plan;
  const kedge_graph *graph;
  kedge_plan_desc desc;
  machine_t machine;
  arena_t unguarded;                  /* in check mode, for the program that is only verified and described */
  bool over_limit;                    /* The planner found that the plan does not fit. */
  bool has_new_copies, no_new_copies; /* of constants: the last try planned some, and the next must not */
} builder_t;

static void must(kedge_plan *plan, kedge_status status) {
  if (status) trap_spring(&plan->trap);
}

static void locate_homes(builder_t *state) {
  kedge_plan *plan = state->plan;
  const declaration_t *declared = state->graph->declared;
  memory_id_t *memories = ARENA_NEW(&plan->arena, memory_id_t, declared->buffers.count);
  for (uint32_t i = 0; i < declared->buffers.count; i++) {
    const buffer_decl_t *buffer = &declared->buffers.items[i];
    if (buffer->kind == BUFFER_STORE && buffer->store->runtime != plan->runtime)
      trap_fail(&plan->trap, KEDGE_ERROR_INVALID, "%s belongs to another runtime: plan the graph on that one",
                buffer_label(declared, i).text);
    if (!buffer->count) continue;
    if (buffer->kind == BUFFER_EXTERNAL) ARRAY_PUSH(&plan->arena, plan->externals, i);
    if (buffer->kind == BUFFER_STORE) { /* No other home can overlap a store, so one byte stands for all of it. */
      uintptr_t base = (uintptr_t)buffer->store->shards[0].base;
      ARRAY_PUSH(&plan->arena, plan->homes,
                 (home_span_t){base, base + 1, 1, 1, .buffer = i, .written = plan->usages[i].written.end});
    }
    if (buffer->kind != BUFFER_HOME) continue;
    home_span_t home = home_span_of(declared, i, buffer->home, plan->usages[i].written.end);
    must(plan, home_locate(plan->runtime, declared, plan->usages, &home, &plan->trap.error));
    memories[i] = home.memory;
    ARRAY_PUSH(&plan->arena, plan->homes, home);
  }
  homes_sort(plan->homes);
  must(plan, homes_refuse_conflict(declared, plan->homes, plan->homes, &plan->trap.error));
  state->machine.homes = memories;
}

/* Runs overlap by the rectangles that they use of a fixed home. But where the pitch varies, the rows of two runs do not
 * match, so such runs take turns. */
static bool runs_may_overlap(const kedge_plan *plan, const declaration_t *declared) {
  FOR_EACH (index, declared->shaped_buffers) {
    const buffer_decl_t *buffer = &declared->buffers.items[*index];
    if (buffer->kind == BUFFER_HOME && plan->usages[*index].written.end && buffer_pitch_varies(declared, buffer))
      return false;
  }
  return true;
}

static void find_limits(builder_t *state) {
  kedge_plan *plan = state->plan;
  if (!runs_may_overlap(plan, state->graph->declared)) state->desc.max_in_flight = 1;
  state->machine.max_in_flight = state->desc.max_in_flight;
  state->machine.workers = plan->runtime->workers.count;
  state->machine.host_memory_limit = state->desc.host_memory_limit;
  for (int device = 0; device < state->machine.device_count; device++) {
    kedge_device_info info = {.struct_size = sizeof info};
    must(plan, kedge_device_describe(plan->runtime, KEDGE_DEVICE(device), &info, &plan->trap.error));
    size_t asked = state->desc.memory_limit;
    device_facts_t *facts = &state->machine.devices[device];
    facts->memory_limit = asked ? MIN(asked, info.free_memory) : info.free_memory;
    size_t modest = info.free_memory - info.free_memory / FREE_MEMORY_PART_LEFT;
    facts->headroom = facts->memory_limit - MIN(modest, facts->memory_limit);
  }
}

static void count_copy(kedge_plan_info *info, const program_t *program, const operation_t *op) {
  memory_id_t from = use_replica(program, op_use(program, op, 0))->memory,
              to = use_replica(program, op_use(program, op, 1))->memory;
  size_t bytes = use_bytes(program, op_use(program, op, 0));
  if (op_is_transfer(op)) info->transfers++;
  if (!memory_is_device(from) && memory_is_device(to)) info->bytes_to_device += bytes;
  else if (memory_is_device(from) && !memory_is_device(to)) info->bytes_to_host += bytes;
  else if (memory_is_device(from) && from != to) info->bytes_between_devices += bytes;
}

static void describe_program(kedge_plan_info *info, const program_t *program) {
  info->nodes = program->declared->nodes.count;
  info->segments = program->segments.count;
  FOR_EACH (op, program->ops)
    if (op->kind == OP_COPY) count_copy(info, program, op);
  FOR_EACH (launch, program->launches)
    if (op_info(launch_op(program, launch))->counts_as_launch) info->launches++;
  FOR_EACH (edge, program->edges)
    if (edge->reason == REASON_MEMORY) info->memory_edges++;
}

static bool dump_main_pass(void *context, const pass_info_t *pass, const program_t *program) {
  const kedge_plan *plan = context;
  if (pass->is_main) env_files_add_pass(&plan->runtime->env_files, plan->dump_number, pass->name, program);
  return true;
}

/* The planner blames a node for a memory that is full, but not for an allocation of its own that failed. */
static bool is_over_limit(const kedge_error *refusal) {
  return refusal->status == KEDGE_ERROR_NO_MEMORY && refusal->node.graph;
}

static bool adds_copies(const program_t *program) {
  FOR_EACH (copy, program->constant_copies)
    if (copy->new_bytes) return true;
  return false;
}

/* New copies of constants may be what left no room for the rest. Returns whether to plan again without them. */
static bool let_constants_stream(builder_t *state, const program_t *refused, const kedge_error *refusal) {
  if (!is_over_limit(refusal) || !adds_copies(refused)) return false;
  state->machine.no_new_copies = true;
  return true;
}

/* Kernels that use a variable go to the first device. If their data does not fit there, they may go where any other
 * kernel would, since the program may well have set the variable on every device. Returns whether to plan again. */
static bool let_kernels_leave_first_device(const builder_t *state, const kedge_error *refusal) {
  if (!is_over_limit(refusal) || state->machine.device_count == 1) return false;
  bool found = false;
  FOR_EACH (kernel, state->plan->kernels) {
    if (kernel->variable) found = true;
    kernel->variable = NULL;
  }
  return found;
}

/* Check mode plans twice, and KEDGE_DUMP shows only the program that will run. */
static void make_program(builder_t *state, program_t *program) {
  kedge_plan *plan = state->plan;
  bool will_run = state->machine.guards == plan->runtime->check;
  if (will_run) plan->dump_number = env_files_begin_dump(&plan->runtime->env_files);
  const pass_observer_t observer = {dump_main_pass, plan};
  kedge_status status;
  do {
    status = plan_program(program, will_run ? &plan->arena : &state->unguarded, state->graph->declared, &state->machine,
                          plan->dump_number ? &observer : NULL, &plan->trap.error);
  } while (status && (let_constants_stream(state, program, &plan->trap.error) ||
                      let_kernels_leave_first_device(state, &plan->trap.error)));
  state->over_limit = status && is_over_limit(&plan->trap.error);
  must(plan, status);
}

static void build(void *context) {
  builder_t *state = context;
  kedge_plan *plan = state->plan;
  plan->usages = home_usage_find(state->graph->declared, &plan->arena);
  locate_homes(state);
  constants_name(plan, state->graph->declared, &state->machine);
  must(plan, kernels_acquire(&plan->kernels, plan->runtime->backend, state->graph->declared, &plan->arena,
                             &plan->trap.error));
  state->machine.kernels = plan->kernels.items;
  find_limits(state);

  program_t made;
  make_program(state, &made);
  if (plan->runtime->verify)
    must(plan, verify_program(&made, state->graph->declared, &state->machine, &plan->trap.error));
  describe_program(&plan->info, &made);
  /* What is verified and described is the program that runs when check mode is off. */
  arena_clear(&state->unguarded);
  state->machine.guards = plan->runtime->check;
  if (state->machine.guards) make_program(state, &made);
  must(plan, kernels_allow_launches(plan->runtime->backend, &made, &plan->trap.error));
  state->has_new_copies = adds_copies(&made);
  constants_attach(plan, &made);
  plan->program = made;
  declaration_retain(plan->program.declared);
  order_prepare_plan(plan);
  slots_create(plan, state->desc.max_in_flight);
}

static kedge_status read_desc(kedge_plan_desc *desc, const kedge_plan_desc *given, kedge_error *error) {
  kedge_status status = desc_read(desc, given, DESC_TYPE(kedge_plan_desc), error);
  if (status) return status;
  if (desc->max_in_flight < 0)
    return error_set(error, KEDGE_ERROR_INVALID, "`max_in_flight` is %d: give a count, or 0 for one",
                     desc->max_in_flight);
  if (desc->max_in_flight > MAX_IN_FLIGHT)
    return error_set(error, KEDGE_ERROR_LIMIT, "`max_in_flight` is %d, and the limit is %d runs", desc->max_in_flight,
                     MAX_IN_FLIGHT);
  desc->max_in_flight = MAX(desc->max_in_flight, 1);
  return KEDGE_OK;
}

static kedge_status try_to_build(kedge_runtime *runtime, builder_t *state, kedge_error *error) {
  kedge_plan *plan = calloc(1, sizeof *plan);
  if (!plan) return error_no_memory(error);
  state->plan = plan;
  runtime_retain(runtime);
  plan->runtime = runtime;
  plan->arena.trap = &plan->trap;
  plan->references = 1;
  mutex_init(&plan->preparing);
  mutex_init(&plan->creating_slot);
  mutex_order_after(&plan->creating_slot, &plan->preparing);
  plan->memory_limit = state->desc.memory_limit;
  plan->host_memory_limit = state->desc.host_memory_limit;
  plan->replays = !state->desc.no_replay && !runtime->check; /* a sandbox lies elsewhere in each run */
  state->machine = runtime->backend->machine;
  state->machine.no_new_copies = state->no_new_copies;

  if (!trap_call(&plan->trap, build, state)) return KEDGE_OK;
  kedge_status status = error_copy(error, &plan->trap.error);
  arena_clear(&state->unguarded);
  plan_free(plan);
  return status;
}

kedge_status kedge_plan_create(kedge_runtime *runtime, const kedge_graph *graph, const kedge_plan_desc *desc,
                               kedge_plan **plan_out, kedge_error *error) {
  DEFER_CANCELLATION();
  if (!plan_out)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "kedge_plan_create has nowhere to put the plan: its fourth argument is NULL");
  *plan_out = NULL;
  builder_t state = {.graph = graph};
  kedge_status status = runtime_refusal(runtime, error);
  if (!status) status = kedge_graph_status(graph, error);
  if (!status) status = read_desc(&state.desc, desc, error);
  if (status) return status;
  bool had_spares = pool_has_spares(&runtime->pool);
  status = try_to_build(runtime, &state, error);
  /* The limit counts spares as free. But the driver cannot use them, and the plan may have got some that were too
   * large. */
  if (status == KEDGE_ERROR_NO_MEMORY && !state.over_limit && had_spares) {
    pool_empty(&runtime->pool);
    status = try_to_build(runtime, &state, error);
  }
  /* The device may have had less room than it said, or a copy may have spanned bytes that cannot be read. */
  if ((status == KEDGE_ERROR_NO_MEMORY || status == KEDGE_ERROR_INVALID) && state.has_new_copies) {
    state.no_new_copies = true;
    status = try_to_build(runtime, &state, error);
  }
  if (status) return status;
  kedge_plan *plan = state.plan;
  run_reserve(plan);
  env_files_add_plan(&runtime->env_files, &plan->program);
  status = runtime->prepares_plans ? preparation_make(plan, error) : KEDGE_OK;
  if (status) {
    plan_free(plan);
    return status;
  }
  *plan_out = plan;
  return error_clear(error);
}

void plan_free(kedge_plan *plan) {
  if (!plan) return;
  kedge_runtime *runtime = plan->runtime;
  assert(!plan->oldest && mutex_none_held_from(&runtime->lock));
  while (plan->spare_runs) {
    kedge_run *run = plan->spare_runs;
    plan->spare_runs = run->older;
    run_free(run);
  }
  order_forget_plan(plan);
  slots_destroy(plan);
  constants_release(plan);
  preparation_free(plan->preparation, plan);
  kernels_release(&plan->kernels, runtime->backend);
  mutex_destroy(&plan->preparing);
  mutex_destroy(&plan->creating_slot);
  declaration_release(plan->program.declared);
  arena_clear(&plan->arena);
  free(plan);
  runtime_trim_pool(runtime);
  runtime_release(runtime);
}

void kedge_plan_destroy(kedge_plan *plan) {
  DEFER_CANCELLATION();
  if (!plan || runtime_check(plan->runtime, NULL)) return;
  kedge_runtime *runtime = plan->runtime;
  constants_forget(plan);
  mutex_lock(&runtime->lock);
  plan->references--;
  bool last = !plan->references;
  mutex_unlock(&runtime->lock);
  if (last) plan_free(plan);
}

void kedge_plan_describe(const kedge_plan *plan, kedge_plan_info *info_out) {
  kedge_plan_info info = {0};
  if (plan) {
    const preparation_t *preparation = plan->preparation;
    info = plan->info;
    bool has_replay = preparation && preparation->slots;
    if (has_replay) info.launches = preparation->launch_count;
    info.device_memory =
        program_device_memory(&plan->program, has_replay ? preparation->replay.table_sizes : NULL, plan->slots.count);
    info.host_memory =
        (plan->program.block_sizes[MEMORY_PINNED] + plan->program.block_sizes[MEMORY_PAGEABLE]) * plan->slots.count;
    info.segments_streamed = atomic_load(&((kedge_plan *)plan)->segments_streamed);
    info.segments_replayed = atomic_load(&((kedge_plan *)plan)->segments_replayed);
  }
  desc_write(info_out, &info, DESC_TYPE(kedge_plan_info), NULL);
}
