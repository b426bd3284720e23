#include "exec/chunk.h"

#include "exec/bindings.h"
#include "exec/sizes.h"
#include "exec/submit.h"
#include "plan/plan.h"

#include <stdlib.h>

/* Checking --------------------------------------------------------------------------------------------------------- */

/* The later passes can fail only for lack of memory. A graph with bodies must be cut into scopes before it gets
 * replicas. */
static bool goes_on(void *context, const pass_info_t *pass, const program_t *program) {
  (void)context;
  return strcmp(pass->name, program->declared->controls.count ? "place" : "allocate") != 0;
}

kedge_status chunk_check(kedge_runtime *runtime, const declaration_t *declared, const plan_kernels_t *kernels,
                         const char *params, kedge_error *error) {
  size_t *sizes = calloc(declared->sizes.count + 1, sizeof *sizes);
  if (!sizes) return error_no_memory(error);
  machine_t machine = runtime->backend->machine;
  machine.kernels = kernels->items;
  machine.max_in_flight = 1;
  machine.guards = runtime->check;
  machine.workers = runtime->workers.count;
  for (int device = 0; device < machine.device_count; device++) machine.devices[device].memory_limit = PTRDIFF_MAX;
  arena_t arena = {0};
  program_t program;
  kedge_status status = plan_program(&program, &arena, declared, &machine, &(pass_observer_t){goes_on}, error);
  if (!status) status = kernels_allow_launches(runtime->backend, &program, error);
  if (!status) status = sizes_evaluate(declared, params, sizes, error);
  arena_clear(&arena);
  free(sizes);
  return status;
}

/* Submitting ------------------------------------------------------------------------------------------------------- */

uint64_t chunk_new_name(kedge_runtime *runtime) { return atomic_fetch_add(&runtime->chunks_named, 1) + 1; }

void run_retain(kedge_run *run) {
  mutex_lock(&run->plan->runtime->lock);
  run->references++;
  mutex_unlock(&run->plan->runtime->lock);
}

/* Runs are ordered by the bytes that they claim. So a name stands for one byte in the half of the address space that no
 * process has. A run writes its own, and reads those of the runs that it follows. */
static home_span_t byte_of_name(uint64_t name, bool written) {
  const uintptr_t address = ((uintptr_t)1 << 63) + name;
  return (home_span_t){address, address + 1, 1, 1, .written = written};
}

static bool claim_names(kedge_run *run, const chunk_run_t *chunk) {
  uint32_t count = chunk->follows_count + 1;
  if (run->named_capacity < count) {
    free(run->named);
    run->named = malloc(count * (sizeof(home_span_t) + sizeof(home_claim_t)));
    run->named_capacity = run->named ? count : 0;
    if (!run->named) return false;
  }
  run->claimed = (home_set_t){run->named, count, count};
  run->claims = (home_claim_t *)(run->named + count);
  for (uint32_t i = 0; i < chunk->follows_count; i++) run->named[i] = byte_of_name(chunk->follows[i], false);
  run->named[chunk->follows_count] = byte_of_name(chunk->name, true);
  return true;
}

static kedge_status fill_run(kedge_run *run, const chunk_run_t *chunk, kedge_error *error) {
  const kedge_plan *plan = run->plan;
  const declaration_t *declared = plan->declared;
  run->on_done = chunk->on_done;
  run->user = chunk->user;
  run->node_users = chunk->users;
  run->client = chunk->client;
  run->prefers_worker = chunk->prefers_worker;
  if (declared->tickets.count) run->tickets[0] = chunk->ticket;
  if (declared->params_size) memcpy(run->params, chunk->params, declared->params_size);
  for (uint32_t i = 0; i < plan->externals.count; i++) {
    const uint32_t buffer = plan->externals.items[i];
    const chunk_binding_t *binding = &chunk->bindings[buffer];
    run->bound.items[i] =
        (home_span_t){.begin = (uintptr_t)binding->address, .allocation = binding->allocation, .buffer = buffer};
  }
  if (chunk->skip_cause) {
    run->starts_skipped = true;
    atomic_store(&run->has_skips, true);
    run->error = *chunk->skip_cause;
  }
  if (!claim_names(run, chunk) || !run_start_timeline(run, false)) return error_no_memory(error);
  kedge_status status = sizes_evaluate(declared, run->params, run->sizes, error);
  const kedge_run_desc streams = {.after = chunk->stream, .after_count = chunk->stream ? 1 : 0};
  return status ? status : run_follow_streams(run, &streams, error);
}

kedge_status chunk_submit(kedge_plan *plan, const chunk_run_t *chunk, kedge_run **run_out, kedge_error *error) {
  kedge_run *run = run_new(plan);
  if (!run) return error_no_memory(error);
  kedge_status status = fill_run(run, chunk, error);
  return run_queue_or_free(run, status, run_out, error);
}

/* Asking ----------------------------------------------------------------------------------------------------------- */

error_rank_t chunk_error(kedge_run *run, kedge_error *error) {
  mutex_lock(&run->plan->runtime->lock);
  error_copy(error, &run->error);
  error_rank_t rank = run->error_rank;
  mutex_unlock(&run->plan->runtime->lock);
  return rank;
}

kedge_status chunk_join(kedge_run *run, kedge_stream stream, kedge_error *error) {
  kedge_error result;
  return kedge_run_join(run, stream, &result) && !result.node.graph ? error_copy(error, &result) : KEDGE_OK;
}
