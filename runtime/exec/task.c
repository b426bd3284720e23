#include "exec/task.h"

#include "exec/checked_handles.h"
#include "exec/outcomes.h"

#include <stdlib.h>

/* What the user's function sees of one argument. A token, and any view of a skipped node, has no bytes. */
static kedge_span span_of(const task_t *task, uint32_t argument, const run_inputs_t *inputs) {
  const program_t *program = &task->run->plan->program;
  const argument_t *declared_argument = &program->declared->arguments.items[argument];
  argument_layout_t layout = program->arguments[argument];
  if (declared_argument->kind != ARGUMENT_VIEW)
    return (kedge_span){task->record + layout.offset, layout.size, 1, layout.size};
  const view_use_t *use = &program->uses.items[declared_argument->source];
  if (task->skipped || program->buffers.items[use->buffer].kind == BUFFER_TOKEN) return (kedge_span){0};
  region_t region = use_region(program, use, inputs);
  void *data = argument_address(program, declared_argument, region);
  return (kedge_span){data, rect_width(use_area(program, use, inputs->sizes)), region.rows, region.pitch};
}

static void *user_of(const kedge_run *run, const operation_t *op) {
  const program_t *program = &run->plan->program;
  void *declared_user = op_node(program, op)->user, *const *users = run->root->node_users;
  return declared_user || !users ? declared_user : users[node_number(program->declared, op->node)];
}

static task_t *prepare_task(kedge_run *run, uint32_t index, bool skipped) {
  const program_t *program = &run->plan->program;
  const operation_t *op = &program->ops.items[index];
  const node_decl_t *node = op_node(program, op);
  task_t *task = &run->slot->tasks[run->plan->task_of[op->node]];
  run_inputs_t inputs = run_inputs_of(run);
  kedge_span *spans = (kedge_span *)task->own_handle.visible.args;
  task->run = run;
  task->op = index;
  task->skipped = skipped;
  task->own_handle.visible = (kedge_task){.args = spans,
                                          .arg_count = node->arguments.count,
                                          .user = user_of(run, op),
                                          .run_user = run->root->node_users ? NULL : run->user,
                                          .run_index = run->root->node_users ? 0 : run->index,
                                          .place = node->kind == NODE_ENQUEUE ? KEDGE_DEVICE(op->memory) : KEDGE_HOST,
                                          .ticket = node->ticket ? run->tickets[node->ticket - 1] : 0};
  if (task->spans_are_constant && !skipped) return task;
  /* A callback may write to its values, so a node that has any gets them anew for each call. */
  task->spans_are_constant =
      !skipped && !program->guarded && !node_record_size(program, node) && !inputs_write(program, op, NULL, NULL);
  if (node_record_size(program, node)) record_write(program, node, &inputs, task->record);
  for (uint32_t i = 0; i < node->arguments.count; i++) spans[i] = span_of(task, node->arguments.first + i, &inputs);
  return task;
}

/* Turns a result into an error, or KEDGE_OK, and forgets the task's message. */
static kedge_status error_of_result(task_t *task, int result, kedge_error *error) {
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

void task_note_result(task_t *task, int result) {
  if (task->handle->is_checked) checked_handle_retire(task);
  if (!result && !task->message) return;
  bool skips = result == KEDGE_SKIP && task_op(task)->kind != OP_ENQUEUE;
  kedge_error error;
  if (skips) run_skip(task->run, task->op);
  if (error_of_result(task, skips ? 0 : result, &error)) run_fail(task->run, task->op, &error);
}

/* An enqueue node is host work only on the CPU backend. */
static kedge_function host_function(const node_decl_t *node, bool skipped) {
  if (skipped) return node->on_skip;
  return node->kind == NODE_ENQUEUE ? node->cpu_call : node->call;
}

task_t *task_call(kedge_run *run, uint32_t op, bool skipped, thread_context_t *thread) {
  assert(mutex_none_held_from(&run->plan->runtime->lock) && thread->role != THREAD_POLLER);
  task_t *task = prepare_task(run, op, skipped);
  const node_decl_t *node = task_node(task);
  tracer_t *tracer = &run->plan->runtime->tracer;
  atomic_store_explicit(&task->references, 2, memory_order_relaxed);
  atomic_store_explicit(&task->finished, false, memory_order_relaxed);
  if (run->timeline) tracing_enter(tracer, run->timeline, op, thread);
  if (run->plan->program.guarded && node->kind == NODE_CALLBACK) checked_handle_issue(task);
  thread->calling = task;
  int result = host_function(node, skipped)(&task->handle->visible);
  thread->calling = NULL;
  bool pending = result == KEDGE_PENDING && node->kind == NODE_CALLBACK;
  tracing_note_thread_free(tracer, thread);
  if (run->timeline) tracing_leave(tracer, run->timeline, op, pending);
  if (pending) return task;
  task_note_result(task, result);
  return NULL;
}

kedge_status task_enqueue(void *run_context, uint32_t op, void *stream, void *state, bool is_captured,
                          kedge_error *error) {
  kedge_run *run = run_context;
  const uint8_t outcome = run->slot->outcomes[op];
  if (outcome == OUTCOME_FAILED) return KEDGE_OK; /* Its call has failed under a capture, which is no skip. */
  task_t *task = prepare_task(run, op, outcome != OUTCOME_FINE);
  task->handle->visible.stream = stream;
  task->handle->visible.state = state;
  task->is_captured = is_captured;
  task->abandons_capture = false;
  atomic_store(&task->finished, true); /* An enqueue node cannot be pending, so kedge_task_finish must do nothing. */
  thread_context_t *outer =
      workers_enter_callback(&run->plan->runtime->workers, &(thread_context_t){.role = THREAD_SUBMITTER});
  int result = (task->skipped ? task_node(task)->on_skip : task_node(task)->call)(&task->handle->visible);
  workers_leave_callback(&run->plan->runtime->workers, outer);
  kedge_status status = error_of_result(task, result, error);
  return task->abandons_capture ? error_set(error, KEDGE_ERROR_UNSUPPORTED, "abandoned its capture") : status;
}

int kedge_task_fail(kedge_task *public_task, const char *message) {
  task_t *task = task_of_handle(public_task);
  if (!task) return 1;
  free(task->message);
  task->message = message ? strndup(message, sizeof((kedge_error *)0)->message) : NULL;
  return 1;
}

bool kedge_task_abandon_capture(kedge_task *public_task) {
  task_t *task = task_of_handle(public_task);
  if (!task || !task->is_captured) return false;
  task->abandons_capture = true;
  return true;
}

bool kedge_task_cancelled(const kedge_task *public_task) {
  const task_t *task = task_of_handle(public_task);
  return task && atomic_load(&task->run->cancelled);
}

kedge_status kedge_task_cause(const kedge_task *public_task, kedge_error *error) {
  const task_t *task = task_of_handle(public_task);
  if (!task) return error_set(error, KEDGE_ERROR_INVALID, "the task %s", public_task ? "has ended" : "is NULL");
  return task->skipped ? run_skip_cause(task->run, task->op, error) : error_clear(error);
}
