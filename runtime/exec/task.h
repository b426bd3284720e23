/* Calls the functions of callback and enqueue nodes. pending.c takes over a task that returns KEDGE_PENDING. */
#ifndef KEDGE_EXEC_TASK_H
#define KEDGE_EXEC_TASK_H

#include "exec/run.h"

/* Calls a node's function on the host, or its on_skip if it is `skipped`. Returns the task if it is now pending.
 * Otherwise it notes the outcome and returns NULL, and the caller ends the step. */
task_t *task_call(kedge_run *, uint32_t op, bool skipped, thread_context_t *);
/* Notes the outcome that a function's result, or that of kedge_task_finish, stands for. */
void task_note_result(task_t *, int result);
/* Calls an enqueue node with its stream. The backend calls this while it launches a segment. */
kedge_status task_enqueue(void *run, uint32_t op, void *stream, void *state, bool is_captured, kedge_error *);

static inline task_handle_t *handle_of(const kedge_task *visible) {
  return CONTAINER_OF(visible, task_handle_t, visible);
}
/* Returns NULL for NULL, and for a checked handle that has ended. */
static inline task_t *task_of_handle(const kedge_task *visible) {
  return visible ? atomic_load_explicit(&handle_of(visible)->task, memory_order_relaxed) : NULL;
}
static inline const operation_t *task_op(const task_t *task) { return &task->run->plan->program.ops.items[task->op]; }
static inline const node_decl_t *task_node(const task_t *task) {
  return op_node(&task->run->plan->program, task_op(task));
}

#endif
