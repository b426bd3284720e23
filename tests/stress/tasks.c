/* What callbacks and enqueue nodes do. In a plan, a task's `user` is its node_recipe_t, and its `run_user` a
 * submitted_run_t. In a live graph, its `user` is a task_context_t. */
#include "trial.h"
#include "work.h"

static task_context_t context_of(const kedge_task *task) {
  if (!task->run_user) return *(const task_context_t *)task->user;
  trial_t *trial = ((submitted_run_t *)task->run_user)->trial;
  const int index = (int)((const node_recipe_t *)task->user - trial->recipe->nodes);
  return (task_context_t){trial, trial->recipe, index, &trial->recipe->runs[task->run_index],
                          &trial->record.runs[task->run_index].nodes[index]};
}

static trial_t *trial_of(const kedge_task *task) { return context_of(task).trial; }
static int index_of(const kedge_task *task) { return context_of(task).index; }
static const node_recipe_t *node_of(const kedge_task *task) { return &context_of(task).recipe->nodes[index_of(task)]; }
static const run_recipe_t *run_of(const kedge_task *task) { return context_of(task).run; }
static node_record_t *record_of(const kedge_task *task) { return context_of(task).record; }
static uint32_t salt_in(const kedge_task *task) { return *(const uint32_t *)task->args[0].data; }

/* Relaxed, so that it hides no race from ThreadSanitizer. */
static int tick(trial_t *trial) { return atomic_fetch_add_explicit(&trial->clock, 1, memory_order_relaxed); }

static operands_t operands_in(const kedge_task *task) {
  const recipe_t in_run = recipe_in_run(context_of(task).recipe, run_of(task)->shift), *recipe = &in_run;
  bool is_late = node_of(task)->late.source;
  int late_size = is_late ? (int)*(const size_t *)task->args[1].data : 0;
  const node_recipe_t actual = node_in_turn(recipe, index_of(task), is_late ? late_size : run_of(task)->shift);
  const node_recipe_t *node = &actual;
  const kedge_span *span = task->args + 1 + is_late;
  operands_t given = {.workspace_cells = node->workspace_cells, .late_size = late_size};
  if (node->workspace_cells) given.workspace = task->args[task->arg_count - 1].data;
  FOR_RANGE (position, OPERANDS) {
    use_t use = node->uses[position];
    if (!use.mode) continue;
    given.items[position] =
        (operand_t){.data = span->data,
                    .stride = (int)(span->pitch / sizeof(uint32_t)),
                    .columns = (int)span->count,
                    .size = (int)(span->count * span->rows),
                    .mode = use.mode,
                    .home_offset = offset_of(recipe, use, home_in(recipe, run_of(task), use.buffer)),
                    .home_stride = stride_of(&recipe->buffers[use.buffer]),
                    .from_origin = cells_from_origin(recipe, use)};
    if (reduces(use) && is_shaped(&recipe->buffers[use.buffer])) given.items[position].home_stride = 0;
    if (use.origin) given.items[position].stride = given.items[position].home_stride;
    span++;
  }
  set_halo(&given, recipe, node);
  return given;
}

/* A callback that fails leaves rubbish in its outputs, and one that skips leaves them alone. */
static int perform_callback(kedge_task *task) {
  const run_recipe_t *run = run_of(task);
  node_record_t *record = record_of(task);
  uint64_t self = is_fault_turn(node_of(task), run, record->calls - 1) ? BIT(index_of(task)) : 0;
  bool fails = run->failing & self, skips = run->skipping & self;
  operands_t given = operands_in(task);
  if (fails) do_work(&given, ~salt_in(task), 0, 1);
  else if (!skips) record->digest = blend(record->digest, do_work(&given, salt_in(task), 0, 1));
  if (self && run->cancel == index_of(task)) {
    kedge_run *handle = atomic_load(&((submitted_run_t *)task->run_user)->handle);
    kedge_run_cancel(handle);
    if (handle) record->cancelled_in_call = record->calls;
  }
  record->ended = tick(trial_of(task));
  if (fails) return kedge_task_fail(task, "as the recipe says");
  return skips ? KEDGE_SKIP : 0;
}

int task_call(kedge_task *task) {
  trial_t *trial = trial_of(task);
  node_record_t *record = record_of(task);
  record->began = tick(trial);
  if (!record->calls) record->first_began = record->began;
  record->calls++;
  if (!node_of(task)->pending) return perform_callback(task);
  uv_mutex_lock(&trial->lock);
  trial->pending[trial->pending_count++] = task;
  uv_mutex_unlock(&trial->lock);
  uv_sem_post(&trial->due);
  return KEDGE_PENDING;
}

/* Takes the latest task first, and ends when it is woken with none. */
void task_finisher(void *given) {
  for (trial_t *trial = given;;) {
    uv_sem_wait(&trial->due);
    uv_mutex_lock(&trial->lock);
    kedge_task *task = trial->pending_count ? trial->pending[--trial->pending_count] : NULL;
    uv_mutex_unlock(&trial->lock);
    if (!task) return;
    kedge_task_finish(task, perform_callback(task));
  }
}

int task_on_skip(kedge_task *task) {
  record_of(task)->on_skips++;
  return 0;
}

static int put_row(const kedge_task *task, uint32_t *to, const uint32_t *from, int count) {
  const rig_t *rig = trial_of(task)->rig;
  if (rig->backend == KEDGE_BACKEND_CUDA)
    return from ? rig->copy_bytes(to, from, count * sizeof *to, task->stream)
                : rig->set_words(to, salt_in(task), count, task->stream);
  FOR_RANGE (i, count) to[i] = from ? from[i] : salt_in(task);
  return 0;
}

int task_enqueue(kedge_task *task) {
  if (!node_of(task)->replayable) {
    int earlier_calls = record_of(task)->calls++;
    if ((run_of(task)->failing & BIT(index_of(task))) && is_fault_turn(node_of(task), run_of(task), earlier_calls))
      return kedge_task_fail(task, "as the recipe says");
  }
  operands_t given = operands_in(task);
  const operand_t *from = &given.items[INPUT], *to = &given.items[OUTPUT];
  int result = given.workspace ? put_row(task, given.workspace, NULL, given.workspace_cells) : 0;
  for (int i = 0; i < to->size && !result; i += to->columns)
    result = put_row(task, element_at(to, i), from->size ? element_at(from, i) : NULL, to->columns);
  return result;
}
