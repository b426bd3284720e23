/* Calls callback and enqueue nodes, and keeps pending tasks until they finish. */
#include "exec/tracing.h"

#include <stdlib.h>

static task *task_of(const kedge_task *visible) { return CONTAINER_OF(visible, task, visible); }
static const operation *op_of(const task *self) { return &self->run->plan->program.ops.items[self->op]; }
static const node_decl *node_of(const task *self) { return op_node(&self->run->plan->program, op_of(self)); }
static step_state *step_of(const task *self) { return &self->run->slot->steps[op_of(self)->step]; }

static kedge_span span_of(const task *self, const argument *given, const run_inputs *inputs) {
  const program *program = &self->run->plan->program;
  if (given->kind != ARGUMENT_VIEW) return (kedge_span){self->record + given->offset, given->size, 1, given->size};
  const view_use *use = &program->declared.uses.items[given->source];
  if (self->skipped || program->declared.buffers.items[use->buffer].kind == BUFFER_TOKEN) return (kedge_span){0};
  region found = use_region(program, use, inputs);
  return (kedge_span){found.data, rect_width(use->area), found.rows, found.pitch};
}

static task *prepare(kedge_run *run, uint32_t index, bool skipped) {
  const program *program = &run->plan->program;
  const operation *op = &program->ops.items[index];
  const node_decl *node = op_node(program, op);
  task *self = &run->slot->tasks[run->plan->task_of[op->node]];
  run_inputs inputs = run_inputs_of(run);
  kedge_span *spans = (kedge_span *)self->visible.args;
  self->run = run;
  self->op = index;
  self->skipped = skipped;
  self->visible = (kedge_task){.args = spans,
                               .arg_count = node->arguments.count,
                               .user = node->user,
                               .run_user = run->user,
                               .run_index = run->index,
                               .place = node->kind == NODE_ENQUEUE ? KEDGE_DEVICE(op->memory) : KEDGE_HOST,
                               .ticket = node->ticket ? run->tickets[node->ticket - 1] : 0};
  if (self->settled && !skipped) return self;
  /* A callback may write to its values, so a record is made anew for each call. */
  self->settled = !skipped && !program->guarded && !node->record_size && !inputs_write(program, op, NULL, NULL);
  if (node->record_size) record_write(program, node, &inputs, self->record);
  FOR_RANGE (i, node->arguments) *spans++ = span_of(self, &program->declared.arguments.items[i], &inputs);
  return self;
}

/* Turns a result into an error, or KEDGE_OK, and forgets the task's message. */
static kedge_status judge(task *self, int result, kedge_error *error) {
  bool reserved = result == KEDGE_PENDING || result == KEDGE_SKIP;
  if (!result) error_clear(error);
  else if (reserved)
    error_set(error, KEDGE_ERROR_CALLBACK, "gave %s, which only a callback node's call can return",
              result == KEDGE_SKIP ? "KEDGE_SKIP" : "KEDGE_PENDING");
  else if (self->message) error_set(error, KEDGE_ERROR_CALLBACK, "%s", self->message);
  else error_set(error, KEDGE_ERROR_CALLBACK, "failed with code %d", result);
  error->code = result;
  free(self->message);
  self->message = NULL;
  return error->status;
}

static void complete(task *self, int result, actor *acting) {
  if (!result && !self->message) {
    step_end(step_of(self), acting);
    return;
  }
  bool skips = result == KEDGE_SKIP && op_of(self)->kind != OP_ENQUEUE;
  kedge_error error;
  if (skips) run_skip(self->run, self->op);
  if (judge(self, skips ? 0 : result, &error)) run_fail(self->run, self->op, &error);
  step_end(step_of(self), acting);
}

/* Pending tasks ---------------------------------------------------------------------------------------------------- */

static task *task_of_job(job *own) {
  const step_state *state = CONTAINER_OF(own, step_state, watch.job);
  const kedge_plan *plan = state->slot->run->plan;
  uint32_t op = plan->program.steps.items[state - state->slot->steps].target;
  return &state->slot->tasks[plan->task_of[plan->program.ops.items[op].node]];
}

static void unlist(task *self) {
  if (!self->link) return;
  *self->link = self->next;
  if (self->next) self->next->link = self->link;
  self->link = NULL;
}

static void count_rendezvous(const task *self, int change) {
  if (node_of(self)->rendezvous) atomic_fetch_add(&self->run->plan->runtime->workers.rendezvous, change);
}

static void complete_pending(job *own, actor *acting) {
  task *self = task_of_job(own);
  count_rendezvous(self, -1);
  if (node_of(self)->on_cancel) {
    uv_mutex_lock(&self->run->plan->runtime->lock);
    unlist(self);
    uv_mutex_unlock(&self->run->plan->runtime->lock);
  }
  if (self->run->timeline) tracing_end(self->run, self->op);
  complete(self, self->result, acting);
}

static bool let_go(task *self) { return atomic_fetch_sub(&self->holds, 1) == 1; }

static void tell_cancel(job *own, actor *acting) {
  task *self = task_of_job(own);
  if (!atomic_load(&self->finished)) node_of(self)->on_cancel(&self->visible);
  if (let_go(self)) complete_pending(own, acting);
}

void tasks_tell_cancel(kedge_run *run, actor *acting) {
  for (task *self; (self = run->to_tell);) {
    unlist(self);
    int holds = atomic_load(&self->holds);
    while (holds && !atomic_compare_exchange_weak(&self->holds, &holds, holds + 1)) {
    }
    if (!holds) continue;
    kedge_plan *plan = run->plan;
    job *step_job = &step_of(self)->watch.job;
    if (node_of(self)->on_loop) mailbox_post(plan->runtime, plan->loop_queue, step_job, tell_cancel);
    else workers_post(&plan->runtime->workers, plan->worker_queues, step_job, tell_cancel, acting);
  }
}

static void leave_pending(task *self, actor *acting) {
  kedge_run *run = self->run;
  count_rendezvous(self, 1);
  if (node_of(self)->on_cancel) {
    uv_mutex_lock(&run->plan->runtime->lock);
    self->next = run->to_tell;
    self->link = &run->to_tell;
    if (run->to_tell) run->to_tell->link = &self->next;
    run->to_tell = self;
    if (atomic_load(&run->cancelled)) tasks_tell_cancel(run, acting);
    uv_mutex_unlock(&run->plan->runtime->lock);
  }
  if (let_go(self)) complete_pending(&step_of(self)->watch.job, acting);
}

/* The caller may be any thread, even one that must not call CUDA, so a worker does the rest. */
void kedge_task_finish(kedge_task *visible, int result) {
  if (!visible || runtime_check(task_of(visible)->run->plan->runtime, NULL) ||
      atomic_exchange(&task_of(visible)->finished, true))
    return;
  task *self = task_of(visible);
  kedge_runtime *runtime = self->run->plan->runtime;
  self->result = result;
  if (!let_go(self)) return;
  runtime_retain(runtime); /* the run may end, and the runtime be closed, before the post returns */
  actor acting = workers_guest(&runtime->workers, ACTOR_POLLER);
  workers_post(&runtime->workers, self->run->plan->worker_queues, &step_of(self)->watch.job, complete_pending, &acting);
  runtime_release(runtime);
}

/* Calls ------------------------------------------------------------------------------------------------------------ */

void task_call(kedge_run *run, uint32_t op, bool skipped, actor *acting) {
  task *self = prepare(run, op, skipped);
  const node_decl *node = node_of(self);
  atomic_store_explicit(&self->holds, 2, memory_order_relaxed);
  atomic_store_explicit(&self->finished, false, memory_order_relaxed);
  if (run->timeline) tracing_enter(run, op, acting);
  acting->calling = self;
  int result = (node->kind == NODE_ENQUEUE ? node->cpu_call : skipped ? node->on_skip : node->call)(&self->visible);
  acting->calling = NULL;
  bool pending = result == KEDGE_PENDING && node->kind == NODE_CALLBACK;
  tracing_note_freed(run->plan->runtime, acting);
  if (run->timeline) tracing_leave(run, op, pending);
  if (pending) leave_pending(self, acting);
  else complete(self, result, acting);
}

kedge_status task_enqueue(void *context, uint32_t op, void *stream, void *state, kedge_error *error) {
  kedge_run *run = context;
  task *self = prepare(run, op, false);
  self->visible.stream = stream;
  self->visible.state = state;
  atomic_store(&self->finished, true);
  void *before = workers_enter_callback(&run->plan->runtime->workers, &(actor){.kind = ACTOR_SUBMITTER});
  int result = node_of(self)->call(&self->visible);
  workers_leave_callback(&run->plan->runtime->workers, before);
  return judge(self, result, error);
}

int kedge_task_fail(kedge_task *visible, const char *message) {
  if (!visible) return 1;
  task *self = task_of(visible);
  free(self->message);
  self->message = message ? strndup(message, sizeof((kedge_error *)0)->message) : NULL;
  return 1;
}

bool kedge_task_cancelled(const kedge_task *visible) {
  return visible && atomic_load(&task_of(visible)->run->cancelled);
}

kedge_status kedge_task_cause(const kedge_task *visible, kedge_error *error) {
  if (!visible) return error_set(error, KEDGE_ERROR_INVALID, "the task is NULL");
  const task *self = task_of(visible);
  return self->skipped ? run_skip_cause(self->run, self->op, error) : error_clear(error);
}
