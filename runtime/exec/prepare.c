/* Prepares a plan: has the planner choose variants, has the backend compile them, and builds the CUDA Graphs. */
#include "exec/prepare.h"

#include "exec/describe.h"
#include "exec/device_loop.h"
#include "exec/tuning.h"
#include "plan/plan.h"
#include "verify/verify.h"

#include <stdlib.h>

typedef struct {
  kedge_plan *plan;
  backend_t *backend;
  preparation_t *made;
  variant_facts_t *variants; /* for each kernel */
  uint8_t *compiled;         /* for each kernel: bit i says that variant i has been compiled for this plan */
} preparer_t;

static void must(const preparer_t *preparer, kedge_status status) {
  if (status) trap_spring(&preparer->made->trap);
}

/* Variants --------------------------------------------------------------------------------------------------------- */

static void describe_variants(preparer_t *preparer) {
  static const decline_t TURNED_OFF = {"Rewriting is turned off.", "Clear `no_rewrite` and KEDGE_REWRITE."};
  const plan_kernels_t *kernels = &preparer->plan->kernels;
  preparer->variants = ARENA_NEW(&preparer->made->arena, variant_facts_t, kernels->count);
  preparer->compiled = ARENA_NEW(&preparer->made->arena, uint8_t, kernels->count);
  for (uint32_t i = 0; i < kernels->count; i++) {
    variant_facts_t *variants = &preparer->variants[i];
    if (preparer->plan->runtime->no_rewrite)
      *variants = (variant_facts_t){.declined = {[VARIANT_EARLY] = TURNED_OFF, [VARIANT_INDIRECT] = TURNED_OFF}};
    else preparer->backend->ops->describe_variants(preparer->backend, &kernels->items[i], variants);
  }
}

/* Returns false if the compiler's output has made the backend decline one of them. */
static bool compile_chosen_variants(preparer_t *preparer) {
  const program_t *program = &preparer->plan->program;
  const replay_t *replay = &preparer->made->replay;
  bool all_accepted = true;
  FOR_EACH (node, replay->nodes) {
    if (node->variant == VARIANT_PLAIN) continue;
    uint32_t kernel = op_node(program, launch_op(program, replay_node_launch(program, replay, node, 0)))->kernel;
    variant_facts_t *variants = &preparer->variants[kernel];
    if (!(preparer->compiled[kernel] & bit(node->variant)))
      must(preparer, preparer->backend->ops->compile_variant(preparer->backend, &program->kernels[kernel],
                                                             node->variant, variants, &preparer->made->trap.error));
    preparer->compiled[kernel] |= bit(node->variant);
    if (variants->declined[node->variant].why) all_accepted = false;
  }
  return all_accepted;
}

/* The tables count towards the memory limit. Returns false if they are past it, after declining the variant that needs
 * them. */
static bool tables_fit(preparer_t *preparer) {
  static const decline_t NO_ROOM = {"The memory limit leaves no room for its arguments.", "Raise `memory_limit`."};
  const kedge_plan *plan = preparer->plan;
  size_t more[MAX_DEVICES];
  for (int device = 0; device < MAX_DEVICES; device++)
    more[device] = preparer->made->replay.table_sizes[device] * plan->slots.count;
  if (!plan->memory_limit || describe_device_memory(plan->root, more) <= plan->memory_limit) return true;
  for (uint32_t i = 0; i < plan->kernels.count; i++)
    if (!preparer->variants[i].declined[VARIANT_INDIRECT].why)
      preparer->variants[i].declined[VARIANT_INDIRECT] = NO_ROOM;
  return false;
}

/* Compiling is slow, so only the variants that the planner chooses are compiled. If one is then declined, the planner
 * chooses again. Each round declines a further variant, so the rounds end. */
static void choose_variants(preparer_t *preparer) {
  preparation_t *made = preparer->made;
  describe_variants(preparer);
  do {
    must(preparer, plan_replay(&made->replay, &made->arena, &preparer->plan->program, &preparer->backend->machine,
                               preparer->variants, MOST_RUNS_IN_SLOT, &made->trap.error));
  } while (!tables_fit(preparer) || !compile_chosen_variants(preparer));
}

/* Slots ------------------------------------------------------------------------------------------------------------ */

static void allocate_tables(const preparer_t *preparer) {
  kedge_plan *plan = preparer->plan;
  preparation_t *made = preparer->made;
  made->slots = ARENA_NEW(&made->arena, slot_replay_t, plan->slots.count);
  for (slot_replay_t *slot = made->slots; slot < made->slots + plan->slots.count; slot++) {
    slot->replay = &made->replay;
    for (int memory = 0; memory < MEMORY_COUNT; memory++) {
      size_t size = made->replay.table_sizes[memory];
      if (size)
        must(preparer,
             pool_take(&plan->runtime->pool, (memory_id_t)memory, size, &slot->tables[memory], &made->trap.error));
    }
  }
}

static void make_preparation(void *context) {
  preparer_t *preparer = context;
  kedge_plan *plan = preparer->plan;
  const program_t *program = &plan->program;
  preparation_t *made = preparer->made;
  FOR_EACH (slot, plan->slots) must(preparer, slot_ensure_backend(plan, slot, &made->trap.error));
  if (!plan->replays || !preparer->backend->ops->compile_variant) return;
  choose_variants(preparer);
  env_files_add_replay(&plan->runtime->env_files, plan->dump_number, program, &made->replay);
  if (plan->runtime->verify)
    must(preparer,
         verify_replay(&made->replay, program, &preparer->backend->machine, MOST_RUNS_IN_SLOT, &made->trap.error));
  allocate_tables(preparer);
  FOR_EACH (node, made->replay.nodes)
    made->launch_count +=
        op_info(launch_op(program, replay_node_launch(program, &made->replay, node, 0)))->counts_as_launch;
}

static kedge_status publish_preparation(kedge_plan *plan, kedge_error *error) {
  preparation_t *made = calloc(1, sizeof *made);
  if (!made) return error_no_memory(error);
  made->arena.trap = &made->trap;
  preparer_t preparer = {plan, plan->runtime->backend, made};
  kedge_status status = trap_call(&made->trap, make_preparation, &preparer);
  if (preparer.backend->ops->trim_code) preparer.backend->ops->trim_code(preparer.backend);
  if (status) {
    error_copy(error, &made->trap.error);
    preparation_free(made, plan);
    return status;
  }
  plan->preparation = made;
  return KEDGE_OK;
}

/* The graphs are built for params of zero and no bindings, and the first run patches them as any run would. Runs may be
 * changing a slot's own addresses meanwhile, so this works on a copy. */
static kedge_status build_graphs(kedge_plan *plan, kedge_error *error) {
  const program_t *program = &plan->program;
  launch_request_t request = {0};
  char **bases = calloc(program->replicas.count + 1, sizeof *bases);
  uint64_t *allocations = calloc(program->replicas.count + 1, sizeof *allocations);
  char *params = calloc(plan->declared->params_size + 1, 1);
  request.inputs = (run_inputs_t){.bases = bases, .params = params, .allocations = allocations};
  kedge_status status = bases && allocations && params
                            ? homes_check_again(plan->runtime, plan->declared, plan->root->usages, plan->root->homes,
                                                &request.fixed_allocations, error)
                            : error_no_memory(error);
  for (uint32_t i = 0; i < plan->slots.count && !status; i++) {
    const run_slot_t *slot = &plan->slots.items[i];
    slot_planned_bases(program, slot, bases);
    request.prepared = preparation_for_slot(plan, slot);
    for (request.segment = 0; request.segment < program->segments.count && !status; request.segment++)
      status = plan->runtime->backend->ops->build_replay(slot->backend_slot, &request, error);
  }
  free(bases);
  free(allocations);
  free(params);
  return status;
}

/* The lock of the user's plan serves for its bodies too. */
static kedge_status prepare(kedge_plan *plan, kedge_error *error) { /* NOLINT(misc-no-recursion): MAX_NESTING deep */
  kedge_status status = plan->preparation ? KEDGE_OK : publish_preparation(plan, error);
  if (!status && preparation_replay(plan)) status = build_graphs(plan, error);
  FOR_EACH (slot, plan->slots)
    FOR_EACH (body, slot->bodies)
      if (!status) status = prepare(*body, error);
  return !status && plan->control ? device_loop_create(plan->control, error) : status;
}

kedge_status preparation_make(kedge_plan *plan, kedge_error *error) {
  kedge_status status = runtime_refusal(plan->runtime, error);
  if (status) return status;
  mutex_lock(&plan->preparing);
  status = prepare(plan, error);
  /* A CUDA Graph that finds no memory is left unbuilt, with no error. */
  bool ran_out = status == KEDGE_ERROR_NO_MEMORY || atomic_load(&plan->runtime->backend->ran_out_of_memory);
  if (ran_out && pool_empty(&plan->runtime->pool)) status = prepare(plan, error);
  mutex_unlock(&plan->preparing);
  return status;
}

void preparation_free(preparation_t *optional, const kedge_plan *plan) {
  if (!optional) return;
  for (uint32_t i = 0; optional->slots && i < plan->slots.count; i++)
    for (int memory = 0; memory < MEMORY_COUNT; memory++)
      pool_give_back(&plan->runtime->pool, optional->slots[i].tables[memory]);
  arena_clear(&optional->arena);
  free(optional);
}
