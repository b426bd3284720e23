/* Writes a device loop's decisions, which follow what exec/control.c does on the host.
 *
 * The decision for a body's first stage is part of the one that enters the body: the entry, the test of the iteration
 * before, or the decision of the stage around it. So a loop whose sizes are known when an iteration begins has one
 * decision for each iteration. */
#include "plan/device_loop/loop_planner.h"

#include "plan/tuning.h"

typedef struct {
  loop_planner_t *planner;
  bool *may_stop;  /* for each body: it, or one within it, may hand back */
  value_t *enters; /* for each body of the stage that is being decided: whether it is to run */
} writer_t;

static device_body_t *body_at(const writer_t *writer, uint32_t index) {
  return &writer->planner->loop->bodies.items[index];
}

static stage_t *stage_at(const writer_t *writer, uint32_t body, uint32_t stage) {
  return &writer->planner->loop->stages.items[body_at(writer, body)->stages.first + stage];
}

static uint32_t control_of(const device_body_t *body) {
  return body->program->declared->bodies.items[body->index].control;
}

/* Once one body has handed back, each later decision of those around it does so too. The first stage is what counts. */
static void stop_if(writer_t *writer, uint32_t index, uint32_t stage, value_t stops) {
  loop_planner_t *planner = writer->planner;
  if (value_is(planner, stops, false)) return;
  writer->may_stop[index] = true;
  uint32_t cell = body_at(writer, index)->stopped_at;
  value_t is_first = both(planner, stops, is_zero(planner, value_load(planner, cell)));
  emit_store(planner, cell, value_constant(planner, stage + 1), is_first);
  emit_store(planner, planner->loop->has_stopped, value_constant(planner, true), stops);
}

/* Returns whether the first iteration of a loop within the evaluation's body is to run. */
static value_t enter_loop(evaluation_t *evaluation, const device_body_t *body) {
  loop_planner_t *planner = evaluation->planner;
  const control_decl_t *loop = device_body_control(body);
  value_t count = evaluate_size(evaluation, &loop->late_count, loop->count, body->control_op);
  value_t has_none = is_zero(planner, count);
  if (loop->at_least_once) count = value_of(planner, count, DO_ADD, has_none);
  emit_store(planner, body->count, count, both(planner, evaluation->is_wanted, is_zero(planner, evaluation->is_bad)));
  if (loop->at_least_once) return value_constant(planner, true);
  value_t holds = evaluate_condition(evaluation, control_of(body), body->control_op, loop->late_count.reads.count);
  if (loop->must_converge) evaluation->is_bad = either(planner, evaluation->is_bad, both(planner, holds, has_none));
  return both(planner, holds, is_zero(planner, has_none));
}

static value_t enter_branch(evaluation_t *evaluation, const device_body_t *body) {
  value_t holds = evaluate_condition(evaluation, control_of(body), body->control_op, 0);
  return body->index == device_body_control(body)->bodies[0] ? holds : is_zero(evaluation->planner, holds);
}

static void begin_iteration(writer_t *, uint32_t index, value_t iteration, value_t begins);

/* Returns whether the stage's work is to run. None of its bodies is entered unless all of its checks pass. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING deep */
static value_t decide_stage(writer_t *writer, evaluation_t evaluation, uint32_t number) {
  loop_planner_t *planner = writer->planner;
  const uint32_t *links = planner->loop->links.items;
  const stage_t *stage = stage_at(writer, evaluation.body, number);
  FOR_RANGE (i, stage->sizes) evaluate_node(&evaluation, links[i]);
  FOR_RANGE (i, stage->inner) {
    const device_body_t *inner = body_at(writer, links[i]);
    writer->enters[links[i]] =
        device_body_is_loop(inner) ? enter_loop(&evaluation, inner) : enter_branch(&evaluation, inner);
  }
  stop_if(writer, evaluation.body, number, both(planner, evaluation.is_wanted, evaluation.is_bad));
  value_t runs = both(planner, evaluation.is_wanted, is_zero(planner, evaluation.is_bad));
  FOR_RANGE (i, stage->inner)
    begin_iteration(writer, links[i], value_constant(planner, 0), both(planner, runs, writer->enters[links[i]]));
  return runs;
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static void begin_iteration(writer_t *writer, uint32_t index, value_t iteration, value_t begins) {
  loop_planner_t *planner = writer->planner;
  const device_body_t *body = body_at(writer, index);
  planner->iterations[index] = iteration;
  if (device_body_is_loop(body)) emit_store(planner, body->iteration, iteration, begins);
  value_t begun = value_load(planner, body->begun);
  emit_store(planner, body->begun, value_of(planner, begun, DO_ADD, value_constant(planner, 1)), begins);
  evaluation_t evaluation = {planner, index, begins, value_constant(planner, false)};
  value_t runs = decide_stage(writer, evaluation, 0);
  emit_set(planner, body->handle, runs);
  if (body->copies == 1) return;
  emit_store(planner, body->is_running, runs, value_constant(planner, true));
  switch_kernels(&evaluation, runs);
}

static evaluation_t begin_evaluation(const writer_t *writer, uint32_t body, bool may_have_stopped) {
  loop_planner_t *planner = writer->planner;
  value_t is_bad = may_have_stopped ? value_load(planner, planner->loop->has_stopped) : value_constant(planner, false);
  return (evaluation_t){planner, body, value_constant(planner, true), is_bad};
}

static uint32_t find_test_op(const program_t *program) {
  for (uint32_t op = program->lowered_count; op--;)
    if (program->ops.items[op].kind == OP_SIZES) return op_is_loop_test(program, &program->ops.items[op]) ? op : NONE;
  return NONE;
}

static void write_test(writer_t *writer, uint32_t index, bool may_have_stopped) {
  loop_planner_t *planner = writer->planner;
  device_body_t *body = body_at(writer, index);
  body->test = decision_begin(planner);
  evaluation_t evaluation = begin_evaluation(writer, index, may_have_stopped);
  if (body->copies > 1) evaluation.is_wanted = value_load(planner, body->is_running);
  value_t holds = evaluate_condition(&evaluation, control_of(body), find_test_op(body->program), 0);
  value_t iteration = value_load(planner, body->iteration);
  value_t next = value_of(planner, iteration, DO_ADD, value_constant(planner, 1));
  value_t is_below_count = is_less(planner, next, value_load(planner, body->count));
  value_t goes_on = both(planner, holds, is_below_count), stops = evaluation.is_bad;
  if (device_body_control(body)->must_converge)
    stops = either(planner, stops, both(planner, holds, is_zero(planner, is_below_count)));

  value_t started_at = value_load(planner, planner->loop->started_at);
  value_t elapsed = value_of(planner, value_clock(planner), DO_SUBTRACT, started_at);
  value_t slice = value_constant(planner, (uint64_t)DEVICE_LOOP_SLICE_NS * (index ? 2 : 1));
  stops = either(planner, stops, both(planner, goes_on, is_less(planner, slice, elapsed)));
  stop_if(writer, index, body->stages.count, both(planner, evaluation.is_wanted, stops));
  value_t begins = both(planner, goes_on, is_zero(planner, stops));
  begin_iteration(writer, index, next, both(planner, evaluation.is_wanted, begins));
  decision_end(planner);
}

/* Returns whether it may hand back. */
static bool write_stage(writer_t *writer, uint32_t index, uint32_t number, bool may_have_stopped) {
  loop_planner_t *planner = writer->planner;
  stage_t *stage = stage_at(writer, index, number);
  if (!stage->sizes.count && !stage->segments.count && !stage->inner.count) return may_have_stopped;
  stage->decision = decision_begin(planner);
  value_t runs = decide_stage(writer, begin_evaluation(writer, index, may_have_stopped), number);
  if (!value_is(planner, runs, true)) {
    stage->handle = cell_new(planner, CELL_HANDLE);
    emit_set(planner, stage->handle, runs);
  }
  decision_end(planner);
  return stage->handle != NONE;
}

static void write_body(writer_t *writer, uint32_t index) { /* NOLINT(misc-no-recursion): likewise */
  bool may_have_stopped = false;
  for (uint32_t number = 0; number < body_at(writer, index)->stages.count; number++) {
    if (number) may_have_stopped = write_stage(writer, index, number, may_have_stopped);
    FOR_RANGE (i, stage_at(writer, index, number)->inner) {
      uint32_t inner = writer->planner->loop->links.items[i];
      write_body(writer, inner);
      may_have_stopped |= writer->may_stop[inner];
    }
  }
  writer->may_stop[index] |= may_have_stopped;
  if (device_body_is_loop(body_at(writer, index))) write_test(writer, index, may_have_stopped);
}

void write_decisions(loop_planner_t *planner) {
  device_loop_t *loop = planner->loop;
  writer_t writer = {planner, ARENA_NEW(&planner->scratch, bool, loop->bodies.count)};
  writer.enters = arena_indices(&planner->scratch, loop->bodies.count);
  planner->iterations = arena_indices(&planner->scratch, loop->bodies.count);
  loop->has_stopped = cell_new(planner, CELL_STATE);
  loop->started_at = cell_new(planner, CELL_STATE);
  FOR_EACH (body, loop->bodies) {
    uint32_t *states[] = {&body->stopped_at, &body->begun, &body->count, &body->iteration};
    for (size_t i = 0; i < COUNT_OF(states); i++) *states[i] = cell_new(planner, CELL_STATE);
    body->is_running = body->copies > 1 ? cell_new(planner, CELL_STATE) : NONE;
    body->handle = cell_new(planner, CELL_HANDLE);
    body->test = NONE;
  }

  /* The host has decided that an iteration begins, and has put its number and the count into their cells. */
  decision_begin(planner);
  value_t always = value_constant(planner, true);
  emit_store(planner, loop->started_at, value_clock(planner), always);
  begin_iteration(&writer, 0, value_load(planner, loop->bodies.items[0].iteration), always);
  decision_end(planner);
  write_body(&writer, 0);
}
