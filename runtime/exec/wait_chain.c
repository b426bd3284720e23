/* Steps go on while the runtime's lock is held, so this reads only what that lock guards, what a submit has fixed, and
 * atomics. The only record that the executor keeps for it is which callback submitted a run. */
#include "exec/wait_chain.h"

#include "exec/run_order.h"
#include "inspect/words.h"

#include <stdlib.h>

/* Where the chain goes on: a run, and one of its steps or NONE. */
typedef struct {
  kedge_run *run;
  uint32_t step;
} lead_t;

/* Of one step that has not ended, the steps that it follows and that have not either. */
typedef struct {
  uint32_t own, cross_run;
  bool open;
} step_view_t;

static const lead_t NO_LEAD = {NULL, NONE};

static const program_t *program_of(const kedge_run *run) { return &run->plan->program; }

static lead_t note_run(snapshot_t *found, const kedge_run *run, wait_reason_t kind, kedge_run *holder) {
  snapshot_extend(found, (wait_link_t){.sequence = run->sequence, .kind = kind});
  return (lead_t){holder, NONE};
}

static wait_link_t op_hold(const kedge_run *run, uint32_t op, wait_reason_t kind) {
  const program_t *program = program_of(run);
  const operation_t *operation = &program->ops.items[op];
  if (operation->segment == NONE) return (wait_link_t){run->sequence, op_title(program, op), kind};
  return (wait_link_t){run->sequence, words_label("%s on device %d", op_label(program, op).text, operation->memory),
                       kind};
}

/* Where a job is that is free to run. */
static wait_reason_t job_hold(const kedge_plan *plan, const job_t *ready) {
  const group_queue_t *queue = job_queued_in(ready);
  if (!queue) return WAIT_RUNNING;
  return queue == plan->loop_queue ? WAIT_LOOP : WAIT_WORKER;
}

/* Device work ------------------------------------------------------------------------------------------------------ */

/* The host sees device work end only at marks, so the chain names each launch back to the last mark that it saw. */
static void note_launches(snapshot_t *found, const kedge_run *run, uint32_t index, const bool *seen, bool goes_on) {
  const program_t *program = program_of(run);
  while (index != NONE) {
    const launch_t *launch = &program->launches.items[index];
    index = NONE;
    FOR_RANGE (i, launch->needs)
      if (!seen[program->links.items[i]]) index = program->links.items[i];
    wait_reason_t kind = index != NONE || goes_on ? WAIT_DEVICE_BEHIND : WAIT_DEVICE;
    snapshot_extend(found, op_hold(run, launch_member(program, launch, 0), kind));
  }
}

/* The live run that an issued one follows on the device, by a fence or by marks. */
static kedge_run *find_ridden(kedge_run *run) {
  kedge_run *ridden = order_find_issued(run);
  for (kedge_run *older = run->previous_slot ? run->older : NULL; older && !ridden; older = older->older)
    if (older->slot == run->previous_slot && atomic_load(&older->state) == RUN_ISSUED) ridden = older;
  return ridden;
}

/* Its slot may serve the next run by now. All its host work has ended, and so has what that waited for. */
static lead_t follow_issued(snapshot_t *found, kedge_run *run, bool *seen) {
  const program_t *program = program_of(run);
  FOR_EACH (each, program->steps)
    if (each->kind == STEP_MARK) seen[each->target] = true;
  uint32_t last = NONE;
  for (uint32_t i = 0; i < program->launches.count; i++)
    if (program->launches.items[i].sink && !seen[i]) last = i;
  if (last == NONE) return note_run(found, run, WAIT_MOVING, NULL);
  kedge_run *ridden = find_ridden(run);
  bool after_stream = !ridden && run->stream_count && !program->has_host_work;
  note_launches(found, run, last, seen, ridden || after_stream);
  if (after_stream)
    snapshot_extend(found,
                    (wait_link_t){run->sequence, words_label("work on the host's streams of `after`"), WAIT_UNSEEN});
  return (lead_t){ridden, NONE};
}

/* Steps ------------------------------------------------------------------------------------------------------------ */

static bool is_open(const kedge_run *run, uint32_t step) {
  return atomic_load(&run->slot->steps[step].ended_in) != run->sequence;
}

static kedge_run *find_followed(const kedge_run *run) {
  kedge_run *each = run->older;
  while (each && each->follower != run->slot) each = each->older;
  return each && atomic_load(&each->state) == RUN_STARTED ? each : NULL;
}

/* Host work is likelier to be stuck than device work, so a step that waits for both names the former. */
static void view_steps(const kedge_run *run, const kedge_run *followed, step_view_t *views, bool *seen) {
  const program_t *program = program_of(run);
  for (uint32_t i = 0; i < program->steps.count; i++) views[i] = (step_view_t){NONE, NONE, is_open(run, i)};
  for (uint32_t i = 0; i < program->steps.count; i++) {
    const step_t *step = &program->steps.items[i];
    if (step->kind == STEP_MARK) seen[step->target] = !views[i].open;
    if (followed && is_open(followed, i))
      FOR_RANGE (j, step->cross_run) views[program->links.items[j]].cross_run = i;
    if (!views[i].open) continue;
    FOR_RANGE (j, step->next) {
      step_view_t *next = &views[program->links.items[j]];
      if (next->own == NONE || step->kind == STEP_HOST) next->own = i;
    }
  }
}

/* A segment goes by its operation that waits for `awaited`, or else by its first. */
static uint32_t op_of_step(const program_t *program, uint32_t index, uint32_t awaited) {
  const step_t *step = &program->steps.items[index];
  if (step->kind == STEP_HOST) return step->target;
  if (step->kind == STEP_MARK) return launch_member(program, &program->launches.items[step->target], 0);
  range_t launches = program->segments.items[step->target].launches;
  FOR_RANGE (i, launches)
    FOR_RANGE (j, program->launches.items[i].members)
      FOR_RANGE (k, program->ops.items[program->links.items[j]].edges)
        if (awaited != NONE && program->ops.items[program->edges.items[k].from].step == awaited)
          return program->links.items[j];
  return launch_member(program, &program->launches.items[launches.first], 0);
}

/* A task has two holds during its call, and keeps them after one that was not pending. */
static bool is_pending(const kedge_run *run, const operation_t *op) {
  if (op->node == NONE || run->plan->task_of[op->node] == NONE) return false;
  task_t *task = &run->slot->tasks[run->plan->task_of[op->node]];
  return atomic_load(&task->references) == 1 && !atomic_load(&task->finished);
}

/* Of a step that waits for no other. */
static wait_link_t ready_hold(const kedge_run *run, uint32_t index) {
  const program_t *program = program_of(run);
  uint32_t op = op_of_step(program, index, NONE);
  step_kind_t kind = program->steps.items[index].kind;
  if (kind == STEP_MARK) return op_hold(run, op, WAIT_DEVICE);
  wait_reason_t state = job_hold(run->plan, &run->slot->steps[index].watch.job);
  if (state != WAIT_RUNNING) return op_hold(run, op, state);
  if (kind == STEP_SEGMENT) return op_hold(run, op, WAIT_LAUNCHING);
  return op_hold(run, op, is_pending(run, &program->ops.items[op]) ? WAIT_PENDING : WAIT_RUNNING);
}

static uint32_t last_open_sink(const program_t *program, const step_view_t *views) {
  uint32_t found = NONE;
  for (uint32_t i = 0; i < program->steps.count; i++)
    if (views[i].open && !program->steps.items[i].next.count && (found == NONE || views[i].own != NONE)) found = i;
  return found;
}

static lead_t follow_steps(snapshot_t *found, lead_t at, step_view_t *views, bool *seen) {
  kedge_run *run = at.run, *followed = find_followed(run);
  const program_t *program = program_of(run);
  bool begun = atomic_load(&run->sinks_left);
  view_steps(run, followed, views, seen);
  uint32_t index = at.step != NONE && views[at.step].open ? at.step : last_open_sink(program, views);
  if (!begun) return note_run(found, run, run->stream_count ? WAIT_STREAM : WAIT_MOVING, NULL);
  if (index == NONE) return note_run(found, run, WAIT_MOVING, NULL);

  for (uint32_t named = NONE; views[index].own != NONE; index = views[index].own) {
    uint32_t op = op_of_step(program, index, views[index].own);
    if (op != named) snapshot_extend(found, op_hold(run, op, WAIT_FOLLOWS));
    named = op;
  }
  if (views[index].cross_run != NONE) {
    snapshot_extend(found, op_hold(run, op_of_step(program, index, NONE), WAIT_CROSS_RUN));
    return (lead_t){followed, views[index].cross_run};
  }
  const step_t *root = &program->steps.items[index];
  if (root->kind == STEP_MARK) note_launches(found, run, root->target, seen, false);
  else snapshot_extend(found, ready_hold(run, index));

  for (uint32_t i = 0; i < program->steps.count; i++)
    if (i != index && views[i].open && views[i].own == NONE && views[i].cross_run == NONE)
      snapshot_add_other(found, found->other_count < MOST_OTHER_LINKS ? ready_hold(run, i)
                                                                      : (wait_link_t){0} /* only counted */);
  return NO_LEAD;
}

/* Runs ------------------------------------------------------------------------------------------------------------- */

/* Of a run that is queued or drained. */
static lead_t follow_idle(snapshot_t *found, kedge_run *run) {
  kedge_plan *plan = run->plan;
  if (run->blocker) return note_run(found, run, WAIT_HOMES, run->blocker);
  if (atomic_load(&run->state) == RUN_QUEUED) {
    if (plan->next_to_start != run) return note_run(found, run, WAIT_TURN, plan->next_to_start);
    return plan->oldest == run ? note_run(found, run, WAIT_MOVING, NULL)
                               : note_run(found, run, WAIT_SLOT, plan->oldest);
  }
  wait_reason_t state = job_hold(plan, &run->watch.job);
  if (!found->length && state == WAIT_RUNNING) return NO_LEAD; /* most likely it is on_done that asks */
  if (!run->on_done) return note_run(found, run, WAIT_MOVING, NULL);
  snapshot_extend(found, (wait_link_t){run->sequence, words_label("on_done"), state});
  return NO_LEAD;
}

/* Follows the chain from a run to its end, or until it comes to `goal`. Returns the last run that it came to, or NULL
 * if memory ran out. Each lead goes to an earlier run, so this ends. */
static kedge_run *follow_chain(snapshot_t *found, kedge_run *run, const kedge_run *goal) {
  for (lead_t at = {run, NONE}; at.run;) {
    run = at.run;
    if (run == goal) break;
    run_state_t state = atomic_load(&at.run->state);
    if (state != RUN_STARTED && state != RUN_ISSUED) {
      at = follow_idle(found, at.run);
      continue;
    }
    const program_t *program = program_of(at.run);
    step_view_t *views = calloc(1, program->steps.count * sizeof *views + program->launches.count + 1);
    if (!views) return NULL;
    bool *seen = (bool *)(views + program->steps.count); /* each launch: the host has seen it end */
    at = state == RUN_STARTED ? follow_steps(found, at, views, seen) : follow_issued(found, at.run, seen);
    free(views);
  }
  return run;
}

/* Runs that callbacks submit --------------------------------------------------------------------------------------- */

void wait_chain_note_parent(kedge_run *run) {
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
  if (run->parent) leave_parent(run);
  while (!LIST_EMPTY(&run->children)) leave_parent(LIST_FIRST(&run->children));
}

/* Looks for a run that a pending task of `parent` submitted, and that waits for `parent` in turn. Each costs a chain,
 * so only the latest few are tried. Returns false if memory ran out. */
static bool find_circle(snapshot_t *found, kedge_run *parent) {

  if (atomic_load(&parent->state) != RUN_STARTED) return true;
  int tried = 0;
  for (kedge_run *child = LIST_FIRST(&parent->children); child && tried < MOST_CHILDREN_TRIED;
       child = LIST_NEXT(child, among_children)) {
    if (!is_pending(parent, &program_of(parent)->ops.items[child->parent_op])) continue;
    tried++;
    const kedge_run *last = follow_chain(&(snapshot_t){0}, child, parent);
    if (!last) return false;
    if (last != parent) continue;
    found->submitter = op_hold(parent, child->parent_op, WAIT_PENDING);
    found->submitted = child->sequence;
    break;
  }
  return true;
}

bool wait_chain_find(kedge_run *run, snapshot_t *found) {
  kedge_run *last = follow_chain(found, run, NULL);
  return last && find_circle(found, last);
}
