#include "exec/pending.h"

#include "exec/checked_handles.h"
#include "exec/steps.h"
#include "exec/task.h"

static step_state_t *step_of(const task_t *task) { return &task->run->slot->steps[task_op(task)->step]; }

/* A pending task has no other use for its step's job, so that job serves for its finish and for its on_cancel. */
static task_t *task_of_job(job_t *job) {
  const step_state_t *state = CONTAINER_OF(job, step_state_t, watch.job);
  const kedge_plan *plan = state->slot->run->plan;
  uint32_t op = plan->program.steps.items[state - state->slot->steps].target;
  return &state->slot->tasks[plan->task_of[plan->program.ops.items[op].node]];
}

static void remove_cancellable(task_t *task) {
  assert(mutex_is_held(&task->run->plan->runtime->lock));
  if (!task->link) return;
  *task->link = task->next;
  if (task->next) task->next->link = task->link;
  task->link = NULL;
}

/* A rendezvous waits for another process, and idle threads spin for longer while there is one. */
static void count_awaited_peer(const task_t *task, int change) {
  if (task_node(task)->rendezvous) atomic_fetch_add(&task->run->plan->runtime->workers.awaited_peers, change);
}

static void complete_task(job_t *job, thread_context_t *thread) {
  task_t *task = task_of_job(job);
  count_awaited_peer(task, -1);
  if (task_node(task)->on_cancel) {
    mutex_lock(&task->run->plan->runtime->lock);
    remove_cancellable(task);
    mutex_unlock(&task->run->plan->runtime->lock);
  }
  if (task->run->timeline) tracing_end_pending(task->run->timeline, task->op);
  task_note_result(task, task->result);
  step_end(step_of(task), thread);
}

/* Returns true if that was the last reference, and then the caller must complete the task. */
static bool drop_reference(task_t *task) {
  int before = atomic_fetch_sub(&task->references, 1);
  assert(before > 0);
  return before == 1;
}

/* Returns false if the task has no references, since it is then being completed and its job is in use. */
static bool try_add_reference(task_t *task) {
  int count = atomic_load(&task->references);
  while (count)
    if (atomic_compare_exchange_weak(&task->references, &count, count + 1)) return true;
  return false;
}

static void call_on_cancel(job_t *job, thread_context_t *thread) {
  task_t *task = task_of_job(job);
  if (!atomic_load(&task->finished)) task_node(task)->on_cancel(&task->handle->visible);
  if (drop_reference(task)) complete_task(job, thread);
}

void pending_notify_cancel(kedge_run *run, thread_context_t *thread) {
  assert(mutex_is_held(&run->plan->runtime->lock));
  while (run->cancellable_tasks) {
    task_t *task = run->cancellable_tasks;
    remove_cancellable(task);
    if (!try_add_reference(task)) continue;
    kedge_plan *plan = run->plan;
    job_t *step_job = &step_of(task)->watch.job;
    if (task_node(task)->on_loop) mailbox_post(&plan->runtime->mailbox, plan->loop_queue, step_job, call_on_cancel);
    else workers_post(&plan->runtime->workers, plan->worker_queues, step_job, call_on_cancel, thread);
  }
}

void pending_begin(task_t *task, thread_context_t *thread) {
  kedge_run *run = task->run;
  count_awaited_peer(task, 1);
  if (task_node(task)->on_cancel) {
    mutex_lock(&run->plan->runtime->lock);
    task->next = run->cancellable_tasks;
    task->link = &run->cancellable_tasks;
    if (run->cancellable_tasks) run->cancellable_tasks->link = &task->next;
    run->cancellable_tasks = task;
    /* A cancel that came during the call did not find the task in the list. */
    if (atomic_load(&run->cancelled)) pending_notify_cancel(run, thread);
    mutex_unlock(&run->plan->runtime->lock);
  }
  if (drop_reference(task)) complete_task(&step_of(task)->watch.job, thread);
}

/* The caller may be any thread, even one that must not call CUDA, so a worker does the rest. */
void kedge_task_finish(kedge_task *public_task, int result) {
  if (!public_task) return;
  task_handle_t *handle = handle_of(public_task);
  task_t *task = handle->is_checked ? checked_handle_finish(handle) : task_of_handle(public_task);
  if (!task) return;
  kedge_runtime *runtime = task->run->plan->runtime;
  if (runtime_check(runtime, NULL)) return;
  if (atomic_exchange(&task->finished, true)) return;
  task->result = result;
  if (!drop_reference(task)) return;
  runtime_retain(runtime); /* The run may end, and the runtime be closed, before the post returns. */
  thread_context_t thread = workers_new_context(&runtime->workers, THREAD_POLLER);
  workers_post(&runtime->workers, task->run->plan->worker_queues, &step_of(task)->watch.job, complete_task, &thread);
  runtime_release(runtime);
}
