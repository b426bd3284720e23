/* A wait chain answers "why has this run not ended?": the run waits for a step, which waits for another, and so on to
 * the cause, such as a pending task or a kernel.
 *
 *   callback "save" waits for
 *   callback "load" is pending: it returned KEDGE_PENDING, and no one has called kedge_task_finish
 *
 * Steps go on while the runtime's lock is held. So this reads only what that lock guards, what a submit has fixed, and
 * atomics. The executor keeps nothing just for this, except which callback submitted a run. */
#include "exec/wait_chain.h"

#include "exec/constants.h"
#include "exec/control.h"
#include "exec/run_order.h"
#include "inspect/control_words.h"
#include "inspect/words.h"
#include "observe/wait_links.h"

#include <stdlib.h>

/* Where the chain goes on: a run, and one of its steps or NONE. */
typedef struct {
  kedge_run *run;
  uint32_t step;
} position_t;

/* What one step still waits for. */
typedef struct {
  bool open;          /* the step has not ended */
  uint32_t same_run;  /* an open step of its own run that it follows, or NONE */
  uint32_t cross_run; /* an open step of the run before that it follows, or NONE */
} step_waits_t;

static const position_t END_OF_CHAIN = {NULL, NONE};

static const program_t *program_of(const kedge_run *run) { return &run->plan->program; }

/* Adds a link whose subject is the run itself. The chain goes on at `awaited`, or ends if that is NULL. */
static position_t add_run_link(snapshot_t *chain, const kedge_run *run, wait_reason_t kind, kedge_run *awaited) {
  snapshot_extend(chain, (wait_link_t){.sequence = run->root->sequence, .kind = kind});
  return (position_t){awaited, NONE};
}

static wait_link_t op_link(const kedge_run *run, uint32_t op, wait_reason_t kind) {
  return wait_link_of_op(program_of(run), run->root->sequence, op, kind);
}

/* Returns the link for a loop or a branch whose body is running. */
static wait_link_t body_link(const kedge_run *iteration, wait_reason_t kind) {
  const control_t *control = iteration->plan->control;
  return (wait_link_t){.sequence = iteration->root->sequence,
                       .subject = body_label(iteration->plan->declared, control->declared, control->which == 1),
                       .kind = kind,
                       .has_iteration = control_is_loop(control->declared),
                       .iteration = iteration->iteration};
}

/* Says where a job is that waits for no other. */
static wait_reason_t job_reason(const kedge_plan *plan, const job_t *ready) {
  const group_queue_t *queue = job_queued_in(ready);
  if (!queue) return WAIT_RUNNING;
  return queue == plan->loop_queue ? WAIT_LOOP : WAIT_WORKER;
}

/* Device work ------------------------------------------------------------------------------------------------------ */

/* Returns a live run that this issued one follows on the device, by a fence or by marks, or NULL. */
static kedge_run *find_followed_on_device(kedge_run *run) {
  kedge_run *followed = order_find_issued(run);
  for (kedge_run *older = run->previous_slot ? run->older : NULL; older && !followed; older = older->older)
    if (older->slot == run->previous_slot && run_state(older) == RUN_ISSUED) followed = older;
  return followed;
}

/* Follows an issued run. This must not read the run's slot, which may serve the next run by now. It need not, since all
 * the run's steps have ended. */
static position_t follow_issued(snapshot_t *chain, kedge_run *run, bool *seen) {
  const program_t *program = program_of(run);
  FOR_EACH (step, program->steps)
    if (step->kind == STEP_MARK) seen[step->target] = true;
  uint32_t last = NONE;
  for (uint32_t i = 0; i < program->launches.count; i++)
    if (program->launches.items[i].sink && !seen[i]) last = i;
  if (last == NONE) return add_run_link(chain, run, WAIT_MOVING, NULL);
  kedge_run *followed = find_followed_on_device(run);
  bool after_stream = !followed && run->stream_count && !program->has_host_work;
  wait_links_add_launches(chain, program, run->root->sequence, last, seen, followed || after_stream);
  if (after_stream)
    snapshot_extend(chain,
                    (wait_link_t){run->sequence, words_label("work on the host's streams of `after`"), WAIT_UNSEEN});
  return (position_t){followed, NONE};
}

/* Steps ------------------------------------------------------------------------------------------------------------ */

static bool is_open(const kedge_run *run, uint32_t step) {
  return atomic_load(&run->slot->steps[step].ended_in) != run->sequence;
}

/* Returns the plan's earlier run whose steps this run's steps still wait for, or NULL. */
static kedge_run *find_followed(const kedge_run *run) {
  kedge_run *older = run->older;
  while (older && older->follower != run->slot) older = older->older;
  return older && run_state(older) == RUN_STARTED ? older : NULL;
}

/* Fills in `waits` for each step, and `seen` for each marked launch. Host work is likelier to be stuck than device
 * work, so a step that waits for both names the host work. */
static void find_step_waits(const kedge_run *run, const kedge_run *followed, step_waits_t *waits, bool *seen) {
  const program_t *program = program_of(run);
  for (uint32_t i = 0; i < program->steps.count; i++) waits[i] = (step_waits_t){is_open(run, i), NONE, NONE};
  for (uint32_t i = 0; i < program->steps.count; i++) {
    const step_t *step = &program->steps.items[i];
    if (step->kind == STEP_MARK) seen[step->target] = !waits[i].open;
    if (followed && is_open(followed, i))
      FOR_RANGE (j, step->cross_run) waits[program->links.items[j]].cross_run = i;
    if (!waits[i].open) continue;
    FOR_RANGE (j, step->next) {
      step_waits_t *next = &waits[program->links.items[j]];
      if (next->same_run == NONE || step->kind == STEP_HOST) next->same_run = i;
    }
  }
}

/* Only a task that has returned KEDGE_PENDING and is not finished is down to one reference. */
static bool is_pending(const kedge_run *run, const operation_t *op) {
  if (op->node == NONE || run->plan->task_of[op->node] == NONE) return false;
  task_t *task = &run->slot->tasks[run->plan->task_of[op->node]];
  return atomic_load(&task->references) == 1 && !atomic_load(&task->finished);
}

/* Returns the link for an open step that waits for no other. */
static wait_link_t ready_link(const kedge_run *run, uint32_t index) {
  const program_t *program = program_of(run);
  uint32_t op = wait_op_of_step(program, index, NONE);
  step_kind_t kind = program->steps.items[index].kind;
  if (kind == STEP_MARK) return op_link(run, op, WAIT_DEVICE);
  const kedge_run *iteration = control_live_iteration(run, op);
  if (iteration) return body_link(iteration, WAIT_RUNNING);
  wait_reason_t state = job_reason(run->plan, &run->slot->steps[index].watch.job);
  if (state != WAIT_RUNNING) return op_link(run, op, state);
  if (kind == STEP_SEGMENT) return op_link(run, op, WAIT_LAUNCHING);
  return op_link(run, op, is_pending(run, &program->ops.items[op]) ? WAIT_PENDING : WAIT_RUNNING);
}

/* Chooses the step at which a run's chain begins. It prefers one that waits for another, which tells more. */
static uint32_t last_open_sink(const program_t *program, const step_waits_t *waits) {
  uint32_t chain = NONE;
  for (uint32_t i = 0; i < program->steps.count; i++)
    if (waits[i].open && !program->steps.items[i].next.count && (chain == NONE || waits[i].same_run != NONE)) chain = i;
  return chain;
}

static position_t follow_steps(snapshot_t *chain, position_t at, step_waits_t *waits, bool *seen) {
  kedge_run *run = at.run, *followed = find_followed(run);
  const program_t *program = program_of(run);
  bool begun = atomic_load(&run->sinks_left);
  find_step_waits(run, followed, waits, seen);
  uint32_t index = at.step != NONE && waits[at.step].open ? at.step : last_open_sink(program, waits);
  bool loads = run->awaits_load || (run->plan->constants && run->plan->constants->loading_run == run);
  if (loads) return add_run_link(chain, run, WAIT_CONSTANTS, NULL);
  if (!begun) return add_run_link(chain, run, run->stream_count ? WAIT_STREAM : WAIT_MOVING, NULL);
  if (index == NONE) return add_run_link(chain, run, WAIT_MOVING, NULL);

  for (uint32_t named = NONE; waits[index].same_run != NONE; index = waits[index].same_run) {
    uint32_t op = wait_op_of_step(program, index, waits[index].same_run);
    if (op != named) snapshot_extend(chain, op_link(run, op, WAIT_FOLLOWS));
    named = op;
  }
  if (waits[index].cross_run != NONE) {
    snapshot_extend(chain, op_link(run, wait_op_of_step(program, index, NONE), WAIT_CROSS_RUN));
    return (position_t){followed, waits[index].cross_run};
  }
  const step_t *root = &program->steps.items[index];
  kedge_run *iteration = root->kind == STEP_HOST ? control_live_iteration(run, root->target) : NULL;
  if (iteration) snapshot_extend(chain, body_link(iteration, WAIT_FOLLOWS));
  else if (root->kind == STEP_MARK)
    wait_links_add_launches(chain, program, run->root->sequence, root->target, seen, false);
  else snapshot_extend(chain, ready_link(run, index));

  /* The run's other ready steps are causes too. Past the first few they are only counted, and need no label. */
  for (uint32_t i = 0; i < program->steps.count; i++) {
    bool is_ready = waits[i].open && waits[i].same_run == NONE && waits[i].cross_run == NONE;
    if (i == index || !is_ready) continue;
    snapshot_add_other(chain, chain->other_count < MOST_OTHER_LINKS ? ready_link(run, i) : (wait_link_t){0});
  }
  return (position_t){iteration, NONE};
}

/* Runs ------------------------------------------------------------------------------------------------------------- */

/* Follows a run that is queued or drained. */
static position_t follow_idle(snapshot_t *chain, kedge_run *run) {
  kedge_plan *plan = run->plan;
  if (run->blocker) return add_run_link(chain, run, WAIT_HOMES, run->blocker);
  if (run_state(run) == RUN_QUEUED) {
    if (plan->next_to_start != run) return add_run_link(chain, run, WAIT_TURN, plan->next_to_start);
    return plan->oldest == run ? add_run_link(chain, run, WAIT_MOVING, NULL)
                               : add_run_link(chain, run, WAIT_SLOT, plan->oldest);
  }
  wait_reason_t state = job_reason(plan, &run->watch.job);
  if (!chain->length && state == WAIT_RUNNING) return END_OF_CHAIN; /* Most likely, on_done itself is asking. */
  if (!run->on_done) return add_run_link(chain, run, WAIT_MOVING, NULL);
  snapshot_extend(chain, (wait_link_t){run->sequence, words_label("on_done"), state});
  return END_OF_CHAIN;
}

/* Follows the chain from a run to its end, or until it comes to `goal`. Returns the last run that it came to, or NULL
 * if memory ran out. Each turn goes to an earlier run or into a body, so this ends. */
static kedge_run *follow_chain(snapshot_t *chain, kedge_run *run, const kedge_run *goal) {
  for (position_t at = {run, NONE}; at.run;) {
    run = at.run;
    if (run == goal) break;
    run_state_t state = run_state(at.run);
    if (state != RUN_STARTED && state != RUN_ISSUED) {
      at = follow_idle(chain, at.run);
      continue;
    }
    const program_t *program = program_of(at.run);
    step_waits_t *waits = calloc(1, program->steps.count * sizeof *waits + program->launches.count + 1);
    if (!waits) return NULL;
    bool *seen = (bool *)(waits + program->steps.count); /* for each launch: the host has seen it end */
    at = state == RUN_STARTED ? follow_steps(chain, at, waits, seen) : follow_issued(chain, at.run, seen);
    free(waits);
  }
  return run;
}

/* Runs that callbacks submit --------------------------------------------------------------------------------------- */

void wait_chain_note_parent(kedge_run *run) {
  assert(mutex_is_held(&run->plan->runtime->lock));
  const thread_context_t *submitter = workers_callback_context(&run->plan->runtime->workers);
  if (!submitter || !submitter->calling) return;
  const task_t *task = submitter->calling;
  run->parent = task->run;
  run->parent_op = task->op;
  LIST_INSERT_HEAD(&run->parent->children, run, among_children);
}

static void leave_parent(kedge_run *child) {
  LIST_REMOVE(child, among_children);
  child->parent = NULL;
}

void wait_chain_forget_run(kedge_run *run) {
  assert(mutex_is_held(&run->plan->runtime->lock));
  if (run->parent) leave_parent(run);
  while (!LIST_EMPTY(&run->children)) leave_parent(LIST_FIRST(&run->children));
}

/* Looks for a run that a pending task of `parent` or of its live iterations submitted, and that waits for the user's
 * run in turn. Only the latest few of each are tried. Returns false if memory ran out. */
static bool find_deadlock(snapshot_t *chain, kedge_run *parent) { /* NOLINT(misc-no-recursion): MAX_NESTING deep */
  if (run_state(parent) != RUN_STARTED) return true;
  int tried = 0;
  for (kedge_run *child = LIST_FIRST(&parent->children); child && tried < MOST_CHILDREN_TRIED;
       child = LIST_NEXT(child, among_children)) {
    if (!is_pending(parent, &program_of(parent)->ops.items[child->parent_op])) continue;
    tried++;
    const kedge_run *last = follow_chain(&(snapshot_t){0}, child, parent->root);
    if (!last) return false;
    if (last != parent->root) continue;
    chain->submitter = op_link(parent, child->parent_op, WAIT_PENDING);
    chain->submitted = child->sequence;
    return true;
  }
  /* An iteration with host work is the only live one of its body. */
  FOR_EACH (body, parent->slot->bodies)
    if ((*body)->oldest && !chain->submitted && !find_deadlock(chain, (*body)->oldest)) return false;
  return true;
}

bool wait_chain_find(kedge_run *run, snapshot_t *chain) {
  assert(mutex_is_held(&run->plan->runtime->lock));
  kedge_run *last = follow_chain(chain, run, NULL);
  return last && find_deadlock(chain, last->root);
}
