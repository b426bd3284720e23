/* Makes a plan: gathers the facts about the machine, calls the planner, and allocates the slots. */
#include "base/desc.h"
#include "exec/bodies.h"
#include "exec/chunk.h"
#include "exec/constants.h"
#include "exec/explain.h"
#include "exec/live_homes.h"
#include "exec/peer_paths.h"
#include "exec/prepare.h"
#include "exec/run_order.h"
#include "exec/tuning.h"
#include "graph/graph.h"

typedef struct {
  kedge_plan *plan;
  const declaration_t *declared;
  const plan_kernels_t *borrowed_kernels; /* NULL unless it is a chunk */
  kedge_plan_desc desc;
  scope_request_t request;
  lending_t lending;
  bool has_new_copies, no_new_copies; /* of constants: the last try planned some, and the next must not */
} builder_t;

static void must(kedge_plan *plan, kedge_status status) {
  if (status) trap_spring(&plan->trap);
}

static void locate_homes(builder_t *state) {
  kedge_plan *plan = state->plan;
  const declaration_t *declared = state->declared;
  memory_id_t *memories = ARENA_NEW(&plan->arena, memory_id_t, declared->buffers.count);
  for (uint32_t i = 0; i < declared->buffers.count; i++) {
    const buffer_decl_t *buffer = &declared->buffers.items[i];
    if (buffer->kind == BUFFER_STORE && buffer->store->runtime != plan->runtime)
      trap_fail(&plan->trap, KEDGE_ERROR_INVALID, "%s belongs to another runtime: plan the graph on that one",
                buffer_label(declared, i).text);
    if (!buffer->count) continue;
    if (buffer->kind == BUFFER_EXTERNAL) ARRAY_PUSH(&plan->arena, plan->externals, i);
    /* No other home can overlap a store, so one byte stands for all of it. A live graph orders its chunks by itself. */
    if (buffer->kind == BUFFER_STORE && !declared->is_chunk) {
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
  state->request.machine.homes = memories;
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

/* Asking takes as long as planning tens of nodes. A chunk of several members needs little memory and cannot evict, so
 * it does without. */
static size_t find_free_memory(const builder_t *state, int device) {
  const declaration_t *declared = state->declared;
  if (declared->is_chunk && declared->nodes.count > 1 && !declared->controls.count) return PTRDIFF_MAX;
  kedge_device_info info = {.struct_size = sizeof info};
  must(state->plan, kedge_device_describe(state->plan->runtime, KEDGE_DEVICE(device), &info, &state->plan->trap.error));
  return info.free_memory;
}

static void find_limits(builder_t *state) {
  kedge_plan *plan = state->plan;
  if (!runs_may_overlap(plan, state->declared)) state->desc.max_in_flight = 1;
  state->request.machine.max_in_flight = state->desc.max_in_flight;
  state->request.machine.workers = plan->runtime->workers.count;
  state->request.machine.host_memory_limit = state->desc.host_memory_limit;
  for (int device = 0; device < state->request.machine.device_count; device++) {
    size_t asked = state->desc.memory_limit, free_memory = find_free_memory(state, device);
    device_facts_t *facts = &state->request.machine.devices[device];
    facts->memory_limit = asked ? MIN(asked, free_memory) : free_memory;
    size_t modest = free_memory - free_memory / FREE_MEMORY_PART_LEFT;
    facts->headroom = facts->memory_limit - MIN(modest, facts->memory_limit);
  }
}

static void find_kernels(const builder_t *state) {
  kedge_plan *plan = state->plan;
  plan->borrows_kernels = state->borrowed_kernels != NULL;
  if (!plan->borrows_kernels) {
    must(plan,
         kernels_acquire(&plan->kernels, plan->runtime->backend, plan->declared, &plan->arena, &plan->trap.error));
    return;
  }
  plan->kernels = *state->borrowed_kernels;
  ARRAY_COPY(&plan->arena, plan->kernels);
}

static void build(void *context) {
  builder_t *state = context;
  kedge_plan *plan = state->plan;
  machine_t *machine = &state->request.machine;
  plan->usages = home_usage_find(plan->declared, &plan->arena);
  locate_homes(state);
  constants_name(plan, plan->declared, machine);
  must(plan, live_homes_refuse_plan(plan, &plan->trap.error));
  find_kernels(state);
  machine->kernels = plan->kernels.items;
  find_limits(state);

  scopes_t scopes = {.root = plan->declared};
  if (plan->declared->controls.count)
    must(plan, plan_scopes(&scopes, &plan->arena, plan->declared, machine, state->lending, &plan->trap.error));
  state->request.scope = scopes.root;
  program_t made = plan_compile(plan, &state->request);
  state->has_new_copies = program_adds_copies(&made);
  constants_attach(plan, &made);
  plan->program = made;
  order_prepare_plan(plan);
  slots_create(plan, state->desc.max_in_flight, NULL);
  if (plan->declared->controls.count) bodies_create(plan, &scopes, state->lending, &state->request);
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

static kedge_status try_once(kedge_runtime *runtime, builder_t *state, kedge_error *error) {
  state->request.over_limit = false;
  kedge_plan *plan = plan_new(runtime);
  if (!plan) return error_no_memory(error);
  state->plan = plan;
  plan->declared = state->declared;
  declaration_retain(plan->declared);
  plan->memory_limit = state->desc.memory_limit;
  plan->host_memory_limit = state->desc.host_memory_limit;
  plan->replays = !state->desc.no_replay && !runtime->check; /* a sandbox lies elsewhere in each run */
  state->request.machine = runtime->backend->machine;
  peer_paths_update(runtime, &state->request.machine);
  state->request.machine.has_conditionals &= plan->replays;
  state->request.machine.no_new_copies = state->no_new_copies;

  if (!trap_call(&plan->trap, build, state)) return KEDGE_OK;
  kedge_status status = error_copy(error, &plan->trap.error);
  arena_clear(&state->request.unguarded);
  plan_free(plan);
  return status;
}

/* If a graph with bodies does not fit, they get less to keep on the devices. */
static kedge_status try_to_build(kedge_runtime *runtime, builder_t *state, kedge_error *error) {
  for (state->lending = LENDING_ALL;; state->lending++) {
    kedge_status status = try_once(runtime, state, error);
    if (!state->request.over_limit || !state->declared->controls.count || state->lending == LENDING_NONE) return status;
  }
}

static kedge_status create(kedge_runtime *runtime, builder_t *state, kedge_plan **plan_out, kedge_error *error) {
  bool had_spares = pool_has_spares(&runtime->pool);
  kedge_status status = try_to_build(runtime, state, error);
  /* The limit counts spares as free. But the driver cannot use them, and the plan may have got some that were too
   * large. */
  if (status == KEDGE_ERROR_NO_MEMORY && !state->request.over_limit && had_spares) {
    pool_empty(&runtime->pool);
    status = try_to_build(runtime, state, error);
  }
  /* The device may have had less room than it said, or a copy may have spanned bytes that cannot be read. */
  if ((status == KEDGE_ERROR_NO_MEMORY || status == KEDGE_ERROR_INVALID) && state->has_new_copies) {
    state->no_new_copies = true;
    status = try_to_build(runtime, state, error);
  }
  if (status) return status;
  kedge_plan *plan = state->plan;
  run_reserve(plan);
  explain_plan_in_env_files(plan);
  status = runtime->prepares_plans ? preparation_make(plan, error) : KEDGE_OK;
  if (status) {
    plan_free(plan);
    return status;
  }
  *plan_out = plan;
  return error_clear(error);
}

kedge_status kedge_plan_create(kedge_runtime *runtime, const kedge_graph *graph, const kedge_plan_desc *desc,
                               kedge_plan **plan_out, kedge_error *error) {
  DEFER_CANCELLATION();
  if (!plan_out)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "kedge_plan_create has nowhere to put the plan: its fourth argument is NULL");
  *plan_out = NULL;
  builder_t state = {.request.is_dumped = true};
  kedge_status status = runtime_refusal(runtime, error);
  if (!status) status = kedge_graph_status(graph, error);
  if (!status && graph->live)
    status =
        error_set(error, KEDGE_ERROR_INVALID, "the graph is live, and runs by itself: wait with kedge_graph_finish");
  if (!status) status = graph_check_closed(graph, error);
  if (!status) status = read_desc(&state.desc, desc, error);
  if (status) return status;
  state.declared = graph->declared;
  return create(runtime, &state, plan_out, error);
}

kedge_status chunk_plan_create(kedge_runtime *runtime, const declaration_t *declared, plan_kernels_t kernels,
                               size_t memory_limit, kedge_plan **plan_out, kedge_error *error) {
  builder_t state = {.declared = declared,
                     .borrowed_kernels = &kernels,
                     .desc = {.max_in_flight = 1, .memory_limit = memory_limit},
                     .request.is_dumped = true};
  return create(runtime, &state, plan_out, error);
}
