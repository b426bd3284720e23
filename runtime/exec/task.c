/* Calls callback and enqueue nodes, and keeps pending tasks until they finish. */
#include "exec/tracing.h"

#include <stdlib.h>

static task_t *task_of(const kedge_task *visible) { return CONTAINER_OF(visible, task_t, visible); }
static const operation_t *op_of(const task_t *task) { return &task->run->plan->program.ops.items[task->op]; }
static const node_decl_t *node_of(const task_t *task) { return op_node(&task->run->plan->program, op_of(task)); }
static step_state_t *step_of(const task_t *task) { return &task->run->slot->steps[op_of(task)->step]; }

static kedge_span span_of(const task_t *task, const argument_t *given, const run_inputs_t *inputs) {
  const program_t *program = &task->run->plan->program;
  if (given->kind != ARGUMENT_VIEW) return (kedge_span){task->record + given->offset, given->size, 1, given->size};
  const view_use_t *use = &program->declared.uses.items[given->source];
  if (task->skipped || program->declared.buffers.items[use->buffer].kind == BUFFER_TOKEN) return (kedge_span){0};
  region_t found = use_region(program, use, inputs);
  return (kedge_span){found.data, rect_width(use->area), found.rows, found.pitch};
}

static task_t *prepare(kedge_run *run, uint32_t index, bool skipped) {
  const program_t *program = &run->plan->program;
  const operation_t *op = &program->ops.items[index];
  const node_decl_t *node = op_node(program, op);
  task_t *task = &run->slot->tasks[run->plan->task_of[op->node]];
  run_inputs_t inputs = run_inputs_of(run);
  kedge_span *spans = (kedge_span *)task->visible.args;
  task->run = run;
  task->op = index;
  task->skipped = skipped;
  task->visible = (kedge_task){.args = spans,
                               .arg_count = node->arguments.count,
                               .user = node->user,
                               .run_user = run->user,
                               .run_index = run->index,
                               .place = node->kind == NODE_ENQUEUE ? KEDGE_DEVICE(op->memory) : KEDGE_HOST,
                               .ticket = node->ticket ? run->tickets[node->ticket - 1] : 0};
  if (task->settled && !skipped) return task;
  /* A callback may write to its values, so a record is made anew for each call. */
  task->settled = !skipped && !program->guarded && !node->record_size && !inputs_write(program, op, NULL, NULL);
  if (node->record_size) record_write(program, node, &inputs, task->record);
  FOR_RANGE (i, node->arguments) *spans++ = span_of(task, &program->declared.arguments.items[i], &inputs);
  return task;
}

/* Turns a result into an error, or KEDGE_OK, and forgets the task's message. */
static kedge_status judge(task_t *task, int result, kedge_error *error) {
  bool reserved = result == KEDGE_PENDING || result == KEDGE_SKIP;
  if (!result) error_clear(error);
  else if (reserved)
    error_set(error, KEDGE_ERROR_CALLBACK, "gave %s, which only a callback node's call can return",
              result == KEDGE_SKIP ? "KEDGE_SKIP" : "KEDGE_PENDING");
  else if (task->message) error_set(error, KEDGE_ERROR_CALLBACK, "%s", task->message);
  else error_set(error, KEDGE_ERROR_CALLBACK, "failed with code %d", result);
  error->code = result;
  free(task->message);
  task->message = NULL;
  return error->status;
}

static void complete(task_t *task, int result, actor_t *acting) {
  if (!result && !task->message) {
    step_end(step_of(task), acting);
    return;
  }
  bool skips = result == KEDGE_SKIP && op_of(task)->kind != OP_ENQUEUE;
  kedge_error error;
  if (skips) run_skip(task->run, task->op);
  if (judge(task, skips ? 0 : result, &error)) run_fail(task->run, task->op, &error);
  step_end(step_of(task), acting);
}

/* Pending tasks ---------------------------------------------------------------------------------------------------- */

static task_t *task_of_job(job_t *job) {
  const step_state_t *state = CONTAINER_OF(job, step_state_t, watch.job);
  const kedge_plan *plan = state->slot->run->plan;
  uint32_t op = plan->program.steps.items[state - state->slot->steps].target;
  return &state->slot->tasks[plan->task_of[plan->program.ops.items[op].node]];
}

static void unlist(task_t *task) {
  if (!task->link) return;
  *task->link = task->next;
  if (task->next) task->next->link = task->link;
  task->link = NULL;
}

static void count_rendezvous(const task_t *task, int change) {
  if (node_of(task)->rendezvous) atomic_fetch_add(&task->run->plan->runtime->workers.rendezvous, change);
}

static void complete_pending(job_t *job, actor_t *acting) {
  task_t *task = task_of_job(job);
  count_rendezvous(task, -1);
  if (node_of(task)->on_cancel) {
    uv_mutex_lock(&task->run->plan->runtime->lock);
    unlist(task);
    uv_mutex_unlock(&task->run->plan->runtime->lock);
  }
  if (task->run->timeline) tracing_end(task->run, task->op);
  complete(task, task->result, acting);
}

static bool let_go(task_t *task) { return atomic_fetch_sub(&task->holds, 1) == 1; }

static void tell_cancel(job_t *job, actor_t *acting) {
  task_t *task = task_of_job(job);
  if (!atomic_load(&task->finished)) node_of(task)->on_cancel(&task->visible);
  if (let_go(task)) complete_pending(job, acting);
}

void tasks_tell_cancel(kedge_run *run, actor_t *acting) {
  for (task_t *task; (task = run->to_tell);) {
    unlist(task);
    int holds = atomic_load(&task->holds);
    while (holds && !atomic_compare_exchange_weak(&task->holds, &holds, holds + 1)) {
    }
    if (!holds) continue;
    kedge_plan *plan = run->plan;
    job_t *step_job = &step_of(task)->watch.job;
    if (node_of(task)->on_loop) mailbox_post(plan->runtime, plan->loop_queue, step_job, tell_cancel);
    else workers_post(&plan->runtime->workers, plan->worker_queues, step_job, tell_cancel, acting);
  }
}

static void leave_pending(task_t *task, actor_t *acting) {
  kedge_run *run = task->run;
  count_rendezvous(task, 1);
  if (node_of(task)->on_cancel) {
    uv_mutex_lock(&run->plan->runtime->lock);
    task->next = run->to_tell;
    task->link = &run->to_tell;
    if (run->to_tell) run->to_tell->link = &task->next;
    run->to_tell = task;
    if (atomic_load(&run->cancelled)) tasks_tell_cancel(run, acting);
    uv_mutex_unlock(&run->plan->runtime->lock);
  }
  if (let_go(task)) complete_pending(&step_of(task)->watch.job, acting);
}

/* The caller may be any thread, even one that must not call CUDA, so a worker does the rest. */
void kedge_task_finish(kedge_task *visible, int result) {
  if (!visible || runtime_check(task_of(visible)->run->plan->runtime, NULL) ||
      atomic_exchange(&task_of(visible)->finished, true))
    return;
  task_t *task = task_of(visible);
  kedge_runtime *runtime = task->run->plan->runtime;
  task->result = result;
  if (!let_go(task)) return;
  runtime_retain(runtime); /* the run may end, and the runtime be closed, before the post returns */
  actor_t acting = workers_guest(&runtime->workers, ACTOR_POLLER);
  workers_post(&runtime->workers, task->run->plan->worker_queues, &step_of(task)->watch.job, complete_pending, &acting);
  runtime_release(runtime);
}

/* Calls ------------------------------------------------------------------------------------------------------------ */

void task_call(kedge_run *run, uint32_t op, bool skipped, actor_t *acting) {
  task_t *task = prepare(run, op, skipped);
  const node_decl_t *node = node_of(task);
  atomic_store_explicit(&task->holds, 2, memory_order_relaxed);
  atomic_store_explicit(&task->finished, false, memory_order_relaxed);
  if (run->timeline) tracing_enter(run, op, acting);
  acting->calling = task;
  int result = (node->kind == NODE_ENQUEUE ? node->cpu_call : skipped ? node->on_skip : node->call)(&task->visible);
  acting->calling = NULL;
  bool pending = result == KEDGE_PENDING && node->kind == NODE_CALLBACK;
  tracing_note_freed(run->plan->runtime, acting);
  if (run->timeline) tracing_leave(run, op, pending);
  if (pending) leave_pending(task, acting);
  else complete(task, result, acting);
}

kedge_status task_enqueue(void *context, uint32_t op, void *stream, void *state, kedge_error *error) {
  kedge_run *run = context;
  task_t *task = prepare(run, op, false);
  task->visible.stream = stream;
  task->visible.state = state;
  atomic_store(&task->finished, true);
  void *before = workers_enter_callback(&run->plan->runtime->workers, &(actor_t){.kind = ACTOR_SUBMITTER});
  int result = node_of(task)->call(&task->visible);
  workers_leave_callback(&run->plan->runtime->workers, before);
  return judge(task, result, error);
}

int kedge_task_fail(kedge_task *visible, const char *message) {
  if (!visible) return 1;
  task_t *task = task_of(visible);
  free(task->message);
  task->message = message ? strndup(message, sizeof((kedge_error *)0)->message) : NULL;
  return 1;
}

bool kedge_task_cancelled(const kedge_task *visible) {
  return visible && atomic_load(&task_of(visible)->run->cancelled);
}

kedge_status kedge_task_cause(const kedge_task *visible, kedge_error *error) {
  if (!visible) return error_set(error, KEDGE_ERROR_INVALID, "the task is NULL");
  const task_t *task = task_of(visible);
  return task->skipped ? run_skip_cause(task->run, task->op, error) : error_clear(error);
}
