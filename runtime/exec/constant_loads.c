/* Loads the copies of constants.
 *
 * The first run that needs a copy loads it, after it has got its slot and before its first step. By then the earlier
 * runs that write the home have ended, and the run cannot end before the load does. The load is no part of the program,
 * so later runs pay nothing for it.
 *
 * A load claims all the copies that its plan lacks at once. If another load has one of them, the run waits for that
 * load and tries again. A load waits for nothing but workers, so this cannot deadlock. A chunk counts as loaded only if
 * it has arrived, so after a cancel or a failure the next run loads the rest.
 *
 * In check mode every run goes through all the chunks, and compares those that are loaded with the home. */
#include "backend/copy.h"
#include "check/constant.h"
#include "exec/constants.h"
#include "exec/lifecycle.h"
#include "exec/peer_paths.h"
#include "exec/steps.h"

#include <stdlib.h>

typedef struct {
  uint32_t copy; /* among the plan's */
  region_t from, to;
  bool is_loaded;
} chunk_t;

static size_t chunk_count(const constant_copy_t *copy) { return region_part_count(copy->to, CONSTANT_CHUNK_BYTES); }

/* One chunk -------------------------------------------------------------------------------------------------------- */

static kedge_status load_through_host(backend_t *backend, int worker, const chunk_t *chunk, kedge_error *error) {
  const region_t between = region_packed_like(chunk->from, malloc(region_bytes(chunk->from)));
  if (!between.data) return error_no_memory(error);
  kedge_status status = backend_copy(backend, worker, between, chunk->from, error);
  if (!status) status = backend_copy(backend, worker, chunk->to, between, error);
  free(between.data);
  return status;
}

static kedge_status work_on_chunk(const kedge_plan *plan, int worker, const chunk_t *chunk, kedge_error *error) {
  backend_t *backend = plan->runtime->backend;
  const declaration_t *declared = plan->declared;
  uint32_t buffer = plan->constants->copied_buffers.items[chunk->copy];
  memory_id_t from = chunk->from.memory, device = chunk->to.memory;
  kedge_error cause;
  kedge_status status;
  if (chunk->is_loaded)
    status = constant_compare(backend, worker, &declared->buffers.items[buffer], chunk->from, chunk->to, &cause);
  else if (peer_path_is_open(plan->runtime, device, from))
    status = backend_copy(backend, worker, chunk->to, chunk->from, &cause);
  else status = load_through_host(backend, worker, chunk, &cause);
  if (!status) return KEDGE_OK;
  const label_t label = buffer_label(declared, buffer);
  if (status == KEDGE_ERROR_CHECK || !memory_is_device(device))
    error_set(error, status, "constant %s: %s", label.text, cause.message);
  else error_set(error, status, "the copy of constant %s on device %d: %s", label.text, device, cause.message);
  error->code = cause.code;
  return status;
}

/* Claiming copies, under the runtime's lock ------------------------------------------------------------------------ */

static size_t first_chunk_to_visit(const kedge_plan *plan, const constant_copy_t *copy) {
  return plan->runtime->check ? 0 : copy->chunks_loaded;
}

static bool has_work(const kedge_plan *plan, const constant_copy_t *copy) {
  return first_chunk_to_visit(plan, copy) < chunk_count(copy);
}

/* Returns the load that has claimed one of the plan's copies, or NULL. */
static plan_constants_t *find_other_load(const kedge_plan *plan) {
  FOR_EACH (copy, plan->constants->copies)
    if ((*copy)->loader) return (*copy)->loader;
  return NULL;
}

/* Returns how many chunks it has claimed. If there are none, no load has begun. */
static size_t begin_load(kedge_plan *plan, kedge_run *run) {
  plan_constants_t *constants = plan->constants;
  size_t chunks = 0;
  FOR_EACH (item, constants->copies) {
    constant_copy_t *copy = *item;
    if (copy->loader || !has_work(plan, copy)) continue; /* A plan may have one copy twice. */
    copy->loader = constants;
    copy->next_chunk = first_chunk_to_visit(plan, copy);
    chunks += chunk_count(copy) - copy->next_chunk;
  }
  if (!chunks) {
    atomic_store(&constants->all_loaded, true);
    return 0;
  }
  constants->loading_run = run;
  constants->next_copy = 0;
  constants->failed = false;
  return chunks;
}

/* Returns false if no chunk is left. */
static bool take_chunk(plan_constants_t *constants, chunk_t *chunk) {
  for (; constants->next_copy < constants->copies.count; constants->next_copy++) {
    constant_copy_t *copy = constants->copies.items[constants->next_copy];
    if (copy->loader != constants || copy->next_chunk == chunk_count(copy)) continue;
    *chunk = (chunk_t){.copy = constants->next_copy,
                       .from = region_part(copy->from, CONSTANT_CHUNK_BYTES, copy->next_chunk),
                       .to = region_part(copy->to, CONSTANT_CHUNK_BYTES, copy->next_chunk),
                       .is_loaded = copy->next_chunk < copy->chunks_loaded};
    copy->next_chunk++;
    return true;
  }
  return false;
}

static void try_again(job_t *job, thread_context_t *thread) {
  constants_load_and_start(CONTAINER_OF(job, kedge_run, watch.job), thread);
}

static void stop_waiting(kedge_run *run, thread_context_t *thread) {
  LIST_REMOVE(run, among_awaiting_load);
  run->awaits_load = false;
  job_defer(thread, &run->watch.job, try_again);
}

/* Every chunk that was taken has been dealt with by now. After a failure it is not known which of them arrived. */
static void end_load(kedge_plan *plan, thread_context_t *thread) {
  plan_constants_t *constants = plan->constants;
  bool all_loaded = true;
  FOR_EACH (item, constants->copies) {
    constant_copy_t *copy = *item;
    if (copy->loader == constants) {
      if (!constants->failed) copy->chunks_loaded = MAX(copy->chunks_loaded, copy->next_chunk);
      copy->loader = NULL;
    }
    if (has_work(plan, copy)) all_loaded = false;
  }
  atomic_store(&constants->all_loaded, all_loaded);
  constants->loading_run = NULL;
  while (!LIST_EMPTY(&constants->waiting)) stop_waiting(LIST_FIRST(&constants->waiting), thread);
}

/* Loading for a run ------------------------------------------------------------------------------------------------ */

/* Deals with one chunk, and then queues itself again, so that other plans get their turns. The last job to find nothing
 * left starts the run. Any thread may run the job of a cancelled run, since that takes no chunk. */
static void run_load_job(job_t *job, thread_context_t *thread) {
  kedge_plan *plan = CONTAINER_OF(job, load_job_t, job)->plan;
  plan_constants_t *constants = plan->constants;
  kedge_runtime *runtime = plan->runtime;
  chunk_t chunk;
  mutex_lock(&runtime->lock);
  kedge_run *run = constants->loading_run;
  if (!atomic_load(&run->cancelled) && take_chunk(constants, &chunk)) {
    mutex_unlock(&runtime->lock);
    kedge_error error;
    kedge_status status = work_on_chunk(plan, thread->index, &chunk, &error);
    if (status) run_fail_backend(run, &error, thread);
    tracing_note_thread_free(&runtime->tracer, thread);
    mutex_lock(&runtime->lock);
    if (status) constants->failed = true;
    if (run->timeline && !status && !chunk.is_loaded && memory_is_device(chunk.to.memory))
      run->timeline->loaded_bytes += region_bytes(chunk.to);
    if (!atomic_load(&run->cancelled)) {
      workers_post(&runtime->workers, plan->worker_queues, job, run_load_job, thread);
      mutex_unlock(&runtime->lock);
      return;
    }
  }
  constants->jobs_left--;
  bool is_last = !constants->jobs_left;
  if (is_last) end_load(plan, thread);
  mutex_unlock(&runtime->lock);
  if (is_last) steps_start(run, thread);
}

/* Returns false if the run has nothing to wait for. */
static bool load_or_wait(kedge_run *run, thread_context_t *thread) {
  kedge_plan *plan = run->plan;
  plan_constants_t *constants = plan->constants;
  plan_constants_t *other_load = find_other_load(plan);
  if (other_load) {
    run->awaits_load = true;
    LIST_INSERT_HEAD(&other_load->waiting, run, among_awaiting_load);
    return true;
  }
  size_t chunks = begin_load(plan, run);
  if (!chunks) return false;
  workers_t *workers = &plan->runtime->workers;
  constants->jobs_left = (int)MIN(chunks, (size_t)workers->count);
  for (int i = 0; i < constants->jobs_left; i++) {
    constants->jobs[i].plan = plan;
    workers_post(workers, plan->worker_queues, &constants->jobs[i].job, run_load_job, thread);
  }
  return true;
}

/* A run that is cancelled before its first step skips every node, and so needs no copy. */
void constants_load_and_start(kedge_run *run, thread_context_t *thread) {
  kedge_runtime *runtime = run->plan->runtime;
  mutex_lock(&runtime->lock);
  bool waits = !atomic_load(&run->cancelled) && load_or_wait(run, thread);
  if (waits && run->timeline && !run->timeline->load_began) run->timeline->load_began = uv_hrtime();
  mutex_unlock(&runtime->lock);
  if (!waits) steps_start(run, thread);
}

static bool is_load_job(const job_t *queued) { return queued->run == run_load_job; }

void constants_reclaim_cancelled(kedge_run *run, thread_context_t *thread) {
  kedge_plan *plan = run->plan;
  workers_t *workers = &plan->runtime->workers;
  assert(mutex_is_held(&plan->runtime->lock));
  if (run->awaits_load) stop_waiting(run, thread);
  if (!plan->constants || plan->constants->loading_run != run) return;
  for (int i = 0; i < workers->count; i++) {
    job_t *job = &plan->constants->jobs[i].job;
    if (workers_take_back(workers, plan->worker_queues, job, is_load_job)) job_defer(thread, job, run_load_job);
  }
}

/* Loading ahead of any run ----------------------------------------------------------------------------------------- */

static bool writers_may_be_live(const kedge_plan *plan) {
  for (const kedge_plan *active = plan->runtime->active; active; active = active->next_active)
    if (active->oldest->sequence <= plan->constants->named_after) return true;
  return false;
}

kedge_status constants_load_ahead(kedge_plan *plan, kedge_error *error) {
  kedge_runtime *runtime = plan->runtime;
  if (!constants_need_loading(plan)) return KEDGE_OK;
  uint64_t allocations;
  kedge_error cause;
  kedge_status status = homes_check_again(runtime, plan->declared, plan->usages, plan->homes, &allocations, &cause);
  thread_context_t thread = workers_new_context(&runtime->workers, THREAD_POLLER);
  mutex_lock(&runtime->lock);
  if (!status && !writers_may_be_live(plan) && !find_other_load(plan) && begin_load(plan, NULL)) {
    chunk_t chunk;
    while (!status && take_chunk(plan->constants, &chunk)) {
      mutex_unlock(&runtime->lock);
      status = work_on_chunk(plan, NO_WORKER, &chunk, &cause);
      mutex_lock(&runtime->lock);
    }
    plan->constants->failed = status != KEDGE_OK;
    end_load(plan, &thread);
  }
  mutex_unlock(&runtime->lock);
  thread_run_deferred(&thread);
  return status ? error_copy(error, &cause) : KEDGE_OK;
}
