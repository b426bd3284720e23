#include "exec/control.h"

#include "exec/device_loop.h"
#include "exec/late_sizes.h"
#include "exec/lifecycle.h"
#include "exec/outcomes.h"
#include "exec/steps.h"

static mutex_t *lock_of(const control_t *control) { return &control->bodies[0]->runtime->lock; }
static bool is_loop(const control_t *control) { return control->declared->count != NONE; }

static label_t control_label(const control_t *control) {
  return node_label(control->bodies[0]->declared, control->declared->node);
}

static control_t *control_of_job(job_t *job) {
  const step_state_t *step = CONTAINER_OF(job, step_state_t, watch.job);
  const kedge_run *run = step->slot->run;
  return control_of_op(run, run->plan->program.steps.items[step - step->slot->steps].target);
}

/* Failures --------------------------------------------------------------------------------------------------------- */

static void keep_error(control_t *control, const kedge_error *error, error_rank_t rank) {
  assert(mutex_is_held(lock_of(control)));
  control->is_over = true;
  if (rank <= control->error_rank) return;
  control->error = *error;
  control->error_rank = rank;
}

/* The loop or branch itself has failed, and the message names it. */
static void fail(control_t *control, kedge_error *error, thread_context_t *thread) {
  if (error->status == KEDGE_ERROR_DEVICE_LOST) run_fail_backend(control_run(control), error, thread);
  error->node = node_handle(control->bodies[0]->declared, control->declared->node);
  mutex_lock(lock_of(control));
  keep_error(control, error, RANK_NODE);
  mutex_unlock(lock_of(control));
}

static void fail_because(control_t *control, const kedge_error *cause, thread_context_t *thread) {
  kedge_error error;
  error_set(&error, cause->status, "%s: %s", control_label(control).text, cause->message);
  fail(control, &error, thread);
}

static void adopt_error(control_t *control, const kedge_run *iteration) {
  kedge_error error = iteration->error;
  size_t length = strlen(error.message);
  if (is_loop(control))
    (void)snprintf(error.message + length, sizeof error.message - length, " (in iteration %zu of %s)",
                   iteration->iteration, control_label(control).text);
  keep_error(control, &error, iteration->error_rank);
}

/* Conditions ------------------------------------------------------------------------------------------------------- */

/* The condition's reads are the operation's uses from `first_read` on. */
static void test(control_t *control, kedge_run *run, uint32_t op, uint32_t first_read, const thread_context_t *thread) {
  const late_reader_t reader = {run, op, first_read, thread};
  if (!late_test_condition(&reader, &control->declared->condition, &control->holds, &control->test))
    error_clear(&control->test);
}

static void test_from_outside(control_t *control, const thread_context_t *thread) {
  test(control, control_run(control), control->op, control->declared->late_count.reads.count, thread);
}

/* As in a `for` loop, nothing is tested at the bound, unless the loop must converge. */
static bool needs_test(const control_t *control) {
  return control->begun < control->count || control->declared->must_converge;
}

/* A test that cannot be made is no failure of the iteration. It counts only if the loop would otherwise go on. */
void control_test_in_body(kedge_run *iteration, uint32_t op, const thread_context_t *thread) {
  control_t *control = iteration->plan->control;
  if (needs_test(control)) test(control, iteration, op, 0, thread);
}

static bool wants_iteration(control_t *control, thread_context_t *thread) {
  const control_decl_t *declared = control->declared;
  if (!is_loop(control) || !declared->condition.is_given) return control->begun < control->count;
  if (declared->at_least_once && !control->begun) return true;
  if (!needs_test(control)) return false;
  if (!control->begun || !declared->condition.late.reads.count) test_from_outside(control, thread);
  if (control->test.status) fail(control, &control->test, thread);
  if (control->test.status || !control->holds) return false;
  if (control->begun < control->count) return true;
  kedge_error error;
  error_set(&error, KEDGE_ERROR_LIMIT, "%s has not converged: its condition still holds after %zu iterations",
            control_label(control).text, control->begun);
  fail(control, &error, thread);
  return false;
}

/* Iterations ------------------------------------------------------------------------------------------------------- */

static kedge_run *new_iteration(control_t *control) {
  kedge_run *run = control_run(control), *iteration = run_new(control->body);
  if (!iteration) return NULL;
  if (!run_reserve_fences(iteration, 0)) {
    run_free(iteration);
    return NULL;
  }
  run_inherit(iteration, run);
  iteration->resumed = control->resumed;
  iteration->iteration = control->resumed.launcher ? control->begun - 1 : control->begun;
  control->resumed = (resumption_t){0};
  iteration->references = 1;
  if (run->root->timeline)
    iteration->timeline = tracing_begin_iteration(&run->plan->runtime->tracer, run->root->timeline, run->timeline,
                                                  &control->body->program);
  return iteration;
}

/* A cancel keeps a loop from going on. But an iteration that has begun must finish, with its branches. */
static void start_iteration(control_t *control, kedge_run *iteration, thread_context_t *thread) {
  assert(mutex_is_held(lock_of(control)));
  kedge_run *run = control_run(control);
  bool is_cancelled = atomic_load(&run->cancelled);
  if (atomic_load(&run->backend_failed) || (is_cancelled && is_loop(control) && !iteration->resumed.launcher)) {
    control->is_cut_short = true;
    control->is_over = true;
  }
  if (control->is_over) {
    run_free(iteration);
    return;
  }
  if (is_loop(control)) run->sizes[control->declared->iteration] = iteration->iteration;
  if (!iteration->resumed.launcher) run->root->iterations[control->declared->bodies[control->which]]++;
  control->begun = iteration->iteration + 1;
  control->awaits_end = device_loop_choose(control, control->begun) != NULL;
  run_accept_iteration(iteration, thread);
  if (!is_cancelled) return;
  kedge_error reason;
  error_set(&reason, KEDGE_ERROR_CANCELLED, "the run was cancelled");
  run_cancel(iteration, &reason, thread);
}

static void end_control(control_t *control, thread_context_t *thread) {
  kedge_run *run = control_run(control);
  if (control->error_rank) run_fail_as(run, control->op, &control->error, control->error_rank);
  else if (control->is_cut_short && control->begun) run_cut_short(run, control->op);
  else if (control->is_cut_short) run_skip(run, control->op);
  if (run->timeline) tracing_end_pending(run->timeline, control->op);
  step_end(control->step, thread);
}

static void go_on(job_t *, thread_context_t *);

static void take_over_from_device(job_t *job, thread_context_t *thread) {
  control_t *control = control_of_job(job);
  kedge_run *run = control_run(control);
  backend_t *backend = run->plan->runtime->backend;
  backend_event_t *fence = control->step->watch.event;
  kedge_error error;
  bool is_lost =
      fence && control->step->watch.failed &&
      backend->ops->synchronize(backend, NULL, &(launch_request_t){.after = &fence, .after_count = 1}, &error);
  fence_release(backend, fence);
  if (is_lost) run_fail_backend(run, &error, thread);
  else device_loop_collect(control, control->launched);
  mutex_lock(lock_of(control));
  control->is_over = !control->resumed.launcher;
  control->is_cut_short = is_lost;
  mutex_unlock(lock_of(control));
  job_defer(thread, job, go_on);
}

/* Returns whether the job will go on from elsewhere. A body's first iteration goes on streams, as a plan's first run
 * does. */
static bool hand_to_device(control_t *control, job_t *job, thread_context_t *thread) {
  kedge_run *run = control_run(control);
  kedge_runtime *runtime = run->plan->runtime;
  loop_launcher_t *launcher = control->resumed.launcher ? NULL : device_loop_choose(control, control->begun);
  if (!launcher || !(control->body->started || control->body->preparation) || atomic_load(&run->cancelled))
    return false;
  if (thread->role == THREAD_POLLER) {
    workers_post(&runtime->workers, run->plan->worker_queues, job, go_on, thread);
    return true;
  }
  workers_post_next_job(&runtime->workers, thread);
  backend_event_t *fence = NULL;
  kedge_error error;
  kedge_status status = device_loop_launch(control, launcher, &fence, &error);
  if (status && status != KEDGE_ERROR_UNSUPPORTED) run_fail_backend(run, &error, thread);
  if (status) return false;
  control->launched = launcher;
  control->step->watch.event = fence;
  if (fence) poller_add(&runtime->poller, &control->step->watch, fence, take_over_from_device, thread);
  else job_defer(thread, job, take_over_from_device);
  return true;
}

static void go_on(job_t *job, thread_context_t *thread) {
  control_t *control = control_of_job(job);
  mutex_lock(lock_of(control));
  bool was_over = control->is_over, is_idle = control->body && !control->body->oldest;
  mutex_unlock(lock_of(control));
  bool wants_more = !was_over && (control->resumed.launcher || wants_iteration(control, thread));
  if (wants_more && is_idle && hand_to_device(control, job, thread)) return;
  kedge_run *iteration = wants_more ? new_iteration(control) : NULL;
  if (wants_more && !iteration) {
    kedge_error cause;
    error_no_memory(&cause);
    fail_because(control, &cause, thread);
  }

  mutex_lock(lock_of(control));
  if (iteration) start_iteration(control, iteration, thread);
  else control->is_over = true;
  bool has_ended = !control->body || !control->body->oldest;
  control->is_busy = false;
  if (has_ended) control->body = NULL;
  mutex_unlock(lock_of(control));
  if (has_ended) end_control(control, thread);
}

/* Whether `go_on` has something to do. An iteration can be queued behind an issued one as any run with no host work. */
static bool can_go_on(const control_t *control) {
  const kedge_plan *body = control->body;
  if (!body->oldest) return true;
  return !control->is_over && !control->awaits_end && !body->program.has_host_work &&
         run_state(body->newest) >= RUN_ISSUED && body->slots.items[0].live_runs < MOST_RUNS_IN_SLOT;
}

void control_note_iteration(kedge_run *iteration, thread_context_t *thread) {
  control_t *control = iteration->plan->control;
  kedge_run *run = control_run(control);
  assert(mutex_is_held(lock_of(control)));
  if (iteration->error_rank > RANK_CANCEL) adopt_error(control, iteration);
  if (atomic_load(&iteration->backend_failed)) run_cancel(run, &iteration->error, thread);
  if (iteration->is_incomplete) {
    control->is_cut_short = true;
    control->is_over = true;
  }
  if (iteration->timeline && run_state(iteration) == RUN_ENDED) {
    iteration->timeline->control = control->op;
    iteration->timeline->iteration = iteration->iteration;
    tracing_add_iteration(run->timeline, iteration->timeline);
    iteration->timeline = NULL;
  }
  if (control->is_busy || !can_go_on(control)) return;
  control->is_busy = true;
  /* The iterations of a body with no device work may never wait for anything, and would then keep this thread. */
  job_t *job = &control->step->watch.job;
  if (control->body->program.segments.count) job_defer(thread, job, go_on);
  else workers_keep_or_post(&run->plan->runtime->workers, run->plan->worker_queues, job, go_on, thread);
}

/* Beginning -------------------------------------------------------------------------------------------------------- */

/* Sets the count, and returns which body is to run. */
static uint32_t choose_body(control_t *control, thread_context_t *thread) {
  const control_decl_t *declared = control->declared;
  kedge_run *run = control_run(control);
  error_clear(&control->test);
  uint32_t which = device_loop_resume_control(run, control);
  if (which != NONE) return which;
  which = 0;
  if (is_loop(control)) {
    device_loop_begin_turn(control);
    late_compute_sizes(&(late_reader_t){run, control->op, 0, thread}, &declared->late_count, &control->test);
    control->count = MAX(run->sizes[declared->count], declared->at_least_once ? 1 : 0);
  } else {
    test_from_outside(control, thread);
    which = control->holds ? 0 : 1;
    control->count = control->bodies[which] ? 1 : 0;
  }
  if (control->test.status) fail(control, &control->test, thread);
  return which;
}

bool control_needs_no_worker(const control_t *control) {
  const control_decl_t *declared = control->declared;
  return is_loop(control) && device_loop_is_possible(control) && !declared->late_count.reads.count &&
         (declared->at_least_once || !declared->condition.late.reads.count);
}

void control_begin(kedge_run *run, uint32_t op, thread_context_t *thread) {
  control_t *control = control_of_op(run, op);
  tracer_t *tracer = &run->plan->runtime->tracer;
  if (run->timeline) tracing_enter(tracer, run->timeline, op, thread);
  /* No other thread looks at these while there is no `body`. */
  control->begun = 0;
  control->resumed = (resumption_t){0};
  control->is_over = false;
  control->is_cut_short = false;
  control->error_rank = RANK_NO_ERROR;
  uint32_t which = choose_body(control, thread);
  kedge_error cause;
  if (control->count && !control->is_over && control_lend(control, control->bodies[which], run, &cause))
    fail_because(control, &cause, thread);
  tracing_note_thread_free(tracer, thread);
  if (run->timeline) tracing_leave(tracer, run->timeline, op, true);

  mutex_lock(lock_of(control));
  control->which = which;
  control->body = control->bodies[which];
  control->is_busy = true;
  mutex_unlock(lock_of(control));
  go_on(&control->step->watch.job, thread);
}

/* Cancelling ------------------------------------------------------------------------------------------------------- */

void control_pass_on_cancel(kedge_run *run, const kedge_error *reason, thread_context_t *thread) {
  FOR_EACH (body, run->slot->bodies)
    for (kedge_run *iteration = (*body)->oldest; iteration; iteration = iteration->newer)
      run_cancel(iteration, reason, thread);
}
