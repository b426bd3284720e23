#include "exec/checked_handles.h"

#include "exec/misuse.h"

#include <stdlib.h>

typedef struct {
  struct ended_handle link; /* This comes first, since the runtime frees the handle by it. */
  task_handle_t handle;
  kedge_runtime *runtime;
  uint64_t sequence; /* for misuse_note */
  kedge_node node;
  label_t label;
} checked_handle_t;

static checked_handle_t *checked_of(task_handle_t *handle) { return CONTAINER_OF(handle, checked_handle_t, handle); }

static checked_handle_t *reuse_oldest(kedge_runtime *runtime) {
  ended_handles_t *ended = &runtime->ended_handles;
  mutex_lock(&runtime->lock);
  struct ended_handle *oldest = ended->count > ENDED_HANDLES_KEPT ? ended->oldest : NULL;
  if (oldest) {
    ended->oldest = oldest->next;
    ended->count--;
  }
  mutex_unlock(&runtime->lock);
  return (checked_handle_t *)oldest;
}

void checked_handle_issue(task_t *task) {
  const kedge_run *run = task->run;
  const program_t *program = &run->plan->program;
  uint32_t node = program->ops.items[task->op].node;
  checked_handle_t *checked = reuse_oldest(run->plan->runtime);
  if (!checked) checked = malloc(sizeof *checked);
  if (!checked) return;
  *checked = (checked_handle_t){.handle = {task->own_handle.visible, task, .is_checked = true},
                                .runtime = run->plan->runtime,
                                .sequence = misuse_sequence_of(run),
                                .label = node_label(program->declared, node)};
  /* A chunk numbers its nodes otherwise than its live graph does. */
  if (checked->sequence) checked->node = node_handle(program->declared, node);
  task->handle = &checked->handle;
}

void checked_handle_retire(task_t *task) {
  checked_handle_t *checked = checked_of(task->handle);
  ended_handles_t *ended = &checked->runtime->ended_handles;
  atomic_store(&checked->handle.task, NULL);
  task->handle = &task->own_handle;
  mutex_lock(&task->run->plan->runtime->lock);
  if (ended->newest) ended->newest->next = &checked->link;
  else ended->oldest = &checked->link;
  ended->newest = &checked->link;
  ended->count++;
  mutex_unlock(&task->run->plan->runtime->lock);
}

task_t *checked_handle_finish(task_handle_t *handle) {
  const checked_handle_t *checked = checked_of(handle);
  if (runtime_check(checked->runtime, NULL)) return NULL;
  task_t *task = atomic_exchange(&handle->task, NULL);
  if (task) return task;
  kedge_error finding;
  error_set(&finding, KEDGE_ERROR_CHECK,
            "%s: kedge_task_finish was given a task that had ended, and did nothing: call it exactly once for each "
            "KEDGE_PENDING, so where two events can finish a task, let only the first",
            checked->label.text);
  finding.node = checked->node;
  misuse_note(checked->runtime, checked->sequence, &finding);
  return NULL;
}
