#include "exec/pending.h"

#include "exec/steps.h"
#include "exec/task.h"

static step_state_t *step_of(const task_t *task) { return &task->run->slot->steps[task_op(task)->step]; }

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
  if (task_node(task)->rendezvous) atomic_fetch_add(&task->run->plan->runtime->workers.awaited_peers, change);
}

static void complete_pending(job_t *job, thread_context_t *thread) {
  task_t *task = task_of_job(job);
  count_rendezvous(task, -1);
  if (task_node(task)->on_cancel) {
    mutex_lock(&task->run->plan->runtime->lock);
    unlist(task);
    mutex_unlock(&task->run->plan->runtime->lock);
  }
  if (task->run->timeline) tracing_end_pending(task->run->timeline, task->op);
  task_note_result(task, task->result);
  step_end(step_of(task), thread);
}

static bool let_go(task_t *task) { return atomic_fetch_sub(&task->references, 1) == 1; }

static void tell_cancel(job_t *job, thread_context_t *thread) {
  task_t *task = task_of_job(job);
  if (!atomic_load(&task->finished)) task_node(task)->on_cancel(&task->handle);
  if (let_go(task)) complete_pending(job, thread);
}

void pending_notify_cancel(kedge_run *run, thread_context_t *thread) {
  for (task_t *task; (task = run->cancellable_tasks);) {
    unlist(task);
    int references = atomic_load(&task->references);
    while (references && !atomic_compare_exchange_weak(&task->references, &references, references + 1)) {
    }
    if (!references) continue;
    kedge_plan *plan = run->plan;
    job_t *step_job = &step_of(task)->watch.job;
    if (task_node(task)->on_loop) mailbox_post(&plan->runtime->mailbox, plan->loop_queue, step_job, tell_cancel);
    else workers_post(&plan->runtime->workers, plan->worker_queues, step_job, tell_cancel, thread);
  }
}

void pending_begin(task_t *task, thread_context_t *thread) {
  kedge_run *run = task->run;
  count_rendezvous(task, 1);
  if (task_node(task)->on_cancel) {
    mutex_lock(&run->plan->runtime->lock);
    task->next = run->cancellable_tasks;
    task->link = &run->cancellable_tasks;
    if (run->cancellable_tasks) run->cancellable_tasks->link = &task->next;
    run->cancellable_tasks = task;
    if (atomic_load(&run->cancelled)) pending_notify_cancel(run, thread);
    mutex_unlock(&run->plan->runtime->lock);
  }
  if (let_go(task)) complete_pending(&step_of(task)->watch.job, thread);
}

/* The caller may be any thread, even one that must not call CUDA, so a worker does the rest. */
void kedge_task_finish(kedge_task *handle, int result) {
  if (!handle || runtime_check(task_of_handle(handle)->run->plan->runtime, NULL) ||
      atomic_exchange(&task_of_handle(handle)->finished, true))
    return;
  task_t *task = task_of_handle(handle);
  kedge_runtime *runtime = task->run->plan->runtime;
  task->result = result;
  if (!let_go(task)) return;
  runtime_retain(runtime); /* the run may end, and the runtime be closed, before the post returns */
  thread_context_t thread = workers_new_context(&runtime->workers, THREAD_POLLER);
  workers_post(&runtime->workers, task->run->plan->worker_queues, &step_of(task)->watch.job, complete_pending, &thread);
  runtime_release(runtime);
}
