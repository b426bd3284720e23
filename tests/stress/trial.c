/* One recipe from start to end: load its homes, plan it, submit its runs, and record what came of them. */
#include "trial.h"

#include <stdlib.h>
#include <string.h>

trial_t *trial_open(const rig_t *rig) {
  trial_t *opened = calloc(1, sizeof *opened);
  if (!opened || uv_mutex_init(&opened->lock) || uv_sem_init(&opened->due, 0) ||
      uv_thread_create(&opened->finisher, task_finisher, opened))
    abort();
  opened->rig = rig;
  return opened;
}

void trial_close(trial_t *trial) {
  uv_sem_post(&trial->due);
  uv_thread_join(&trial->finisher);
  uv_sem_destroy(&trial->due);
  uv_mutex_destroy(&trial->lock);
  free(trial);
}

/* Homes ------------------------------------------------------------------------------------------------------------ */

static uint32_t *home_in_set(const trial_t *trial, home_set_t set, int buffer, int home) {
  uint32_t *room = set[buffer][home];
  size_t to_aligned = -((uintptr_t)room / sizeof *room) % ALIGNED_CELLS;
  return room + to_aligned + trial->recipe->buffers[buffer].offsets[home];
}

/* The home itself, or for one on the devices the pinned memory that it is loaded from and saved to. */
static uint32_t *host_side(trial_t *trial, int buffer, int home) {
  bool pageable = trial->recipe->buffers[buffer].kind == PAGEABLE;
  return home_in_set(trial, pageable ? trial->pageable : *trial->memory->pinned, buffer, home);
}

uint32_t *trial_home(trial_t *trial, int index, int home) {
  const buffer_recipe_t *buffer = &trial->recipe->buffers[index];
  return buffer->kind == ON_DEVICE ? home_in_set(trial, *trial->memory->on_device[buffer->device], index, home)
                                   : host_side(trial, index, home);
}

static void create_store(trial_t *trial, int index) {
  const buffer_recipe_t *buffer = &trial->recipe->buffers[index];
  kedge_error error;
  char name[16];
  snprintf(name, sizeof name, "b%d", index);
  must(kedge_store_create(trial->memory->runtime,
                          KEDGE_DESC(kedge_store_desc, .name = name, .type = KEDGE_U32, .count = buffer->columns,
                                     .rows = buffer->rows, .devices = buffer->devices, .halo = buffer->halo,
                                     .replicated = buffer->kind == REPLICATED),
                          &trial->stores[index], &error),
       &error);
}

static kedge_view add_with_gaps(kedge_graph *graph, const buffer_recipe_t *buffer, const uint32_t *home) {
  return KEDGE_ADD_BUFFER(graph, .home = home, .type = KEDGE_U32, .count = stride_of(buffer), .rows = buffer->rows);
}

/* Submits one run that loads or saves all that lies on the devices; NULL if nothing does. Nothing waits between it and
 * the recipe's runs, so this also tests the order of runs across plans. `homes` has a bit for each home to include. */
static kedge_run *submit_staging(trial_t *trial, bool loading, uint64_t homes) {
  kedge_graph *graph = NULL;
  FOR_RANGE (i, trial->recipe->buffer_count) {
    const buffer_recipe_t *buffer = &trial->recipe->buffers[i];
    FOR_RANGE (home, buffer->kind > PINNED ? homes_of(buffer) : 0) {
      if (!(homes & BIT(i * HOMES + home))) continue;
      if (!graph) graph = kedge_graph_create();
      kedge_view near = add_with_gaps(graph, buffer, host_side(trial, i, home));
      kedge_view far = is_store(buffer) ? kedge_add_store(graph, trial->stores[i])
                                        : add_with_gaps(graph, buffer, trial_home(trial, i, home));
      KEDGE_ADD_COPY(graph, .from = loading ? near : far, .to = loading ? far : near);
    }
  }
  if (!graph) return NULL;
  kedge_plan *plan;
  kedge_run *run;
  kedge_error error;
  must(kedge_plan_create(trial->memory->runtime, graph, NULL, &plan, &error), &error);
  must(kedge_plan_submit(plan, NULL, &run, &error), &error);
  kedge_plan_destroy(plan);
  kedge_graph_destroy(graph);
  return run;
}

/* Runs ------------------------------------------------------------------------------------------------------------- */

static kedge_error await(const trial_t *trial, kedge_run *run) {
  kedge_error error = {0};
  if (kedge_run_wait(run, PATIENCE_MS, &error) != KEDGE_ERROR_TIMEOUT) return error;
  fputs("stress: a run of this graph hangs\n", stderr);
  recipe_print(trial->recipe, stderr);
  abort();
}

static void await_staging(const trial_t *trial, kedge_run *run) {
  if (!run) return;
  kedge_error error = await(trial, run);
  must(error.status, &error);
  kedge_run_release(run);
}

static void on_done(const kedge_error *result, void *user) {
  submitted_run_t *run = user;
  run_record_t *record = &run->trial->record.runs[run - run->trial->runs];
  record->on_dones++;
  record->status_on_done = result->status;
}

static void submit(trial_t *trial, kedge_plan *plan, int index) {
  const recipe_t *recipe = trial->recipe;
  const run_recipe_t *wanted = &recipe->runs[index];
  submitted_run_t *submitted = &trial->runs[index];
  submitted->trial = trial;
  atomic_store(&submitted->handle, NULL);
  kedge_binding bindings[MOST_BUFFERS];
  kedge_run_desc desc = {sizeof desc, wanted, sizeof *wanted, bindings, .on_done = on_done, .user = submitted};
  FOR_RANGE (i, recipe->buffer_count)
    if (recipe->buffers[i].external)
      bindings[desc.binding_count++] =
          (kedge_binding){trial->views[i], trial_home(trial, i, home_in(recipe, wanted, i)),
                          cells_of(&recipe->buffers[i]) * sizeof(uint32_t)};
  kedge_run *run;
  kedge_error error;
  if (wanted->prepares) must(kedge_plan_prepare(plan, &error), &error);
  must(kedge_plan_submit(plan, &desc, &run, &error), &error);
  atomic_store(&submitted->handle, run);
  if (wanted->cancel == AT_ONCE) kedge_run_cancel(run);
  if (wanted->awaited) await(trial, run);
}

static void end_run(trial_t *trial, int index) {
  kedge_run *run = atomic_load(&trial->runs[index].handle);
  run_record_t *record = &trial->record.runs[index];
  record->error = await(trial, run);
  record->blamed = NEVER;
  FOR_RANGE (i, trial->recipe->node_count) {
    if (!trial->recipe->nodes[i].kind) continue;
    record->nodes[i].outcome = kedge_run_outcome(run, trial->nodes[i]);
    record->nodes[i].iterations = (int)kedge_run_iterations(run, trial->nodes[i]);
    if (memcmp(&record->error.node, &trial->nodes[i], sizeof(kedge_node)) == 0) record->blamed = i;
  }
  kedge_run_release(run);
}

/* This comes before planning, since no run that writes a constant is accepted afterwards. */
static kedge_run *begin_loading(trial_t *trial) {
  const recipe_t *recipe = trial->recipe;
  FOR_RANGE (i, recipe->buffer_count)
    FOR_RANGE (home, homes_of(&recipe->buffers[i]))
      FOR_RANGE (cell, cells_of(&recipe->buffers[i])) host_side(trial, i, home)[cell] = first_value(i, home, cell);
  return submit_staging(trial, true, UINT64_MAX);
}

static void run_plan(trial_t *trial, kedge_plan *plan) {
  const recipe_t *recipe = trial->recipe;
  FOR_RANGE (i, recipe->run_count) submit(trial, plan, i);
  await_staging(trial, submit_staging(trial, false, UINT64_MAX));
  FOR_RANGE (i, recipe->run_count) end_run(trial, i);
  FOR_RANGE (i, recipe->buffer_count)
    FOR_RANGE (home, homes_of(&recipe->buffers[i]))
      memcpy(trial->record.homes[i][home], host_side(trial, i, home), sizeof trial->record.homes[i][home]);
  kedge_plan_describe(plan, &trial->record.info);
}

static bool moves_more_than_unlimited(const trial_t *trial, const kedge_graph *graph) {
  kedge_plan *plan;
  kedge_error error;
  must(kedge_plan_create(trial->memory->runtime, graph, NULL, &plan, &error), &error);
  kedge_plan_info unlimited = {sizeof unlimited};
  kedge_plan_describe(plan, &unlimited);
  kedge_plan_destroy(plan);
  return trial->record.info.bytes_to_device > unlimited.bytes_to_device;
}

static void begin(trial_t *trial, const recipe_t *recipe) {
  trial->recipe = recipe;
  trial->memory = rig_memory(trial->rig, trial->memories, recipe);
  trial->shared_sizes = 0;
  atomic_store(&trial->clock, 0);
  FOR_RANGE (i, recipe->buffer_count)
    if (is_store(&recipe->buffers[i])) create_store(trial, i);
}

void trial_load(trial_t *trial, const recipe_t *recipe) {
  begin(trial, recipe);
  await_staging(trial, begin_loading(trial));
}

void trial_unload(trial_t *trial) {
  FOR_RANGE (i, trial->recipe->buffer_count)
    if (is_store(&trial->recipe->buffers[i])) kedge_store_destroy(trial->stores[i]);
}

const uint32_t *trial_fetch(trial_t *trial, int index, int home) {
  await_staging(trial, submit_staging(trial, false, BIT(index * HOMES + home)));
  return host_side(trial, index, home);
}

void trial_perform(trial_t *trial, const recipe_t *recipe) {
  begin(trial, recipe);
  trial->record = (record_t){.info = {sizeof(kedge_plan_info)}};
  kedge_graph *graph = trial_declare(trial);
  kedge_run *load = begin_loading(trial);
  kedge_plan *plan = NULL;
  if (!kedge_plan_create(trial->memory->runtime, graph,
                         KEDGE_DESC(kedge_plan_desc, .max_in_flight = recipe->max_in_flight,
                                    .memory_limit = recipe->memory_limit,
                                    .host_memory_limit = recipe->host_memory_limit, .no_replay = recipe->no_replay),
                         &plan, &trial->record.planning))
    run_plan(trial, plan);
  await_staging(trial, load);
  if (plan && recipe->memory_limit) trial->record.evicts = moves_more_than_unlimited(trial, graph);
  kedge_plan_destroy(plan);
  kedge_graph_destroy(graph);
  trial_unload(trial);
}
