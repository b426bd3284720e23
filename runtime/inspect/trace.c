#include "inspect/trace.h"

#include "base/hash_table.h"
#include "base/signals.h"
#include "inspect/control_words.h"
#include "inspect/text.h"
#include "inspect/words.h"

#include <inttypes.h>
#include <stdlib.h>

/* Tracks are numbered in the order that they are shown. */
enum {
  TRACK_OF_EVENT_LOOP = 1,
  TRACK_OF_PASSING,
  FIRST_WORKER_TRACK,
  FIRST_LANE_TRACK = 1 << 11,
  MOST_LANES_OF_A_KIND = 1 << 10
};

typedef struct {
  uint32_t
      slice; /* the operation whose slice stands for it: itself, its batch's first, or what a join last waited for */
  uint32_t last_arrow; /* where the latest arrow from it went */
} drawing_t;

/* Remembers most of the tracks that have been named. Naming one again does no harm, but takes room. */
enum { REMEMBERED_TRACKS = 1021 };

/* It draws the timeline of a run, and then those of its iterations, one after another. */
typedef struct {
  FILE *out;
  const reported_plan_t *plan;
  trace_group_t *group;
  uint32_t named[REMEMBERED_TRACKS];
  uint64_t timelines_drawn;

  /* These are for the timeline at hand. The arrays are long enough for any. */
  const reported_scope_t *scope;
  const timeline_t *run;
  const program_t *program;
  uint32_t track_set;
  drawing_t *ops;
  uint32_t *lane_tracks;
} tracer_t;

/* Events ----------------------------------------------------------------------------------------------------------- */

/* In microseconds, and whatever the locale. */
static void put_time(FILE *out, const char *key, uint64_t ns) {
  fprintf(out, ",\"%s\":%" PRIu64 ".%03u", key, ns / 1000, (unsigned)(ns % 1000));
}

/* The caller adds the other fields, and the closing brace. */
static void open_event(const tracer_t *tracer, char phase, const char *category, const char *name, uint32_t track,
                       uint64_t time) {
  fprintf(tracer->out, ",\n{\"ph\":\"%c\",\"cat\":\"%s\",\"name\":\"", phase, category);
  text_put_json(tracer->out, name);
  fprintf(tracer->out, "\",\"pid\":%u,\"tid\":%u", tracer->group->id, track);
  put_time(tracer->out, "ts", time);
}

/* Closes an event that is one of a pair. Both events of a pair have the same key. */
static void close_paired(const tracer_t *tracer, uint64_t key) {
  uint64_t timeline = hash_mix(hash_mix(tracer->group->id, tracer->run->sequence), tracer->timelines_drawn);
  fprintf(tracer->out, ",\"id\":\"0x%" PRIx64 "\"}", hash_mix(timeline, key));
}

/* The caller may add arguments, and must close them. */
static void open_arguments(const tracer_t *tracer) {
  fprintf(tracer->out, ",\"args\":{\"run\":%" PRIu64, tracer->run->sequence);
  if (tracer->scope->control && control_is_loop(tracer->scope->control))
    fprintf(tracer->out, ",\"iteration\":%zu", tracer->run->iteration);
}

/* Draws a span of time that occupies no thread or lane. The viewer finds a track for it, by its name. */
static void put_interval(const tracer_t *tracer, const char *category, const char *name, uint32_t key, uint64_t start,
                         uint64_t end) {
  open_event(tracer, 'b', category, name, TRACK_OF_EVENT_LOOP, start);
  open_arguments(tracer);
  fputc('}', tracer->out);
  close_paired(tracer, key);
  open_event(tracer, 'e', category, name, TRACK_OF_EVENT_LOOP, end);
  close_paired(tracer, key);
}

/* Tracks ----------------------------------------------------------------------------------------------------------- */

static FORMAT(3, 4) void name_track(tracer_t *tracer, uint32_t track, const char *format, ...) {
  if (tracer->named[track % REMEMBERED_TRACKS] == track) return;
  tracer->named[track % REMEMBERED_TRACKS] = track;
  va_list arguments;
  va_start(arguments, format);
  fprintf(tracer->out, ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%u,\"tid\":%u,\"args\":{\"name\":\"",
          tracer->group->id, track);
  (void)vfprintf(tracer->out, format, arguments);
  fputs("\"}}", tracer->out);
  va_end(arguments);
}

static uint32_t lane_track(tracer_t *tracer, uint32_t index) {
  const lane_t *lanes = tracer->program->lanes.items, *lane = &lanes[index];
  if (tracer->lane_tracks[index]) return tracer->lane_tracks[index];
  uint32_t rank = 0, family = (uint32_t)lane->device * LANE_KINDS + lane->kind;
  for (uint32_t i = 0; i < index; i++)
    if (lanes[i].device == lane->device && lanes[i].kind == lane->kind) rank++;
  uint32_t track = FIRST_LANE_TRACK + (family * TRACE_TRACK_SETS + tracer->track_set) * MOST_LANES_OF_A_KIND + rank;
  name_track(tracer, track, "device %d %s %u.%u", lane->device, lane_kind_name(lane->kind), tracer->track_set, rank);
  tracer->lane_tracks[index] = track;
  return track;
}

/* The first use of a track writes an event that names it, so this must not be called while another event is open. */
static uint32_t track_of(tracer_t *tracer, uint32_t op) {
  uint32_t launched = tracer->program->ops.items[op].launch;
  if (launched != NONE) return lane_track(tracer, tracer->program->launches.items[launched].lane);
  int worker = tracer->run->ops[op].worker;
  uint32_t track = worker == THREAD_OF_EVENT_LOOP ? TRACK_OF_EVENT_LOOP : TRACK_OF_PASSING;
  if (worker >= 0) track = FIRST_WORKER_TRACK + (uint32_t)worker;
  if (worker >= 0) name_track(tracer, track, "worker %d", worker);
  else name_track(tracer, track, "%s", worker == THREAD_OF_EVENT_LOOP ? "event loop" : "other threads");
  return track;
}

/* Takes the first set of tracks that is free when the run's device work starts, or else the last set. */
static uint32_t take_track_set(trace_group_t *group, const timeline_t *run) {
  uint64_t start = UINT64_MAX, end = 0;
  for (uint32_t i = 0; i < run->program->ops.count; i++) {
    if (run->program->ops.items[i].launch == NONE || !run->ops[i].start) continue;
    start = MIN(start, run->ops[i].start);
    end = MAX(end, run->ops[i].end);
  }
  uint32_t track_set = 0;
  while (track_set < TRACE_TRACK_SETS - 1 && group->taken_until[track_set] > start) track_set++;
  group->taken_until[track_set] = MAX(group->taken_until[track_set], end);
  return track_set;
}

/* Slices and arrows ------------------------------------------------------------------------------------------------ */

static memory_id_t copy_side(const program_t *program, const operation_t *op, uint32_t side) {
  const view_use_t *use = op_use(program, op, side);
  return use->replica == NONE ? MEMORY_NONE : use_replica(program, use)->memory;
}

static const char *category_of(const program_t *program, const operation_t *op) {
  if (op_info(op)->is_check) return "check";
  if (op_is_loop_test(program, op)) return "test";
  if (op->kind == OP_CONTROL) return control_is_loop(op_declared_control(program, op)) ? "loop" : "branch";
  if (op->kind != OP_COPY) return op_info(op)->name;
  bool from_device = memory_is_device(copy_side(program, op, 0));
  bool to_device = memory_is_device(copy_side(program, op, 1));
  if (from_device == to_device) return "copy";
  return to_device ? "upload" : "download";
}

static void put_details(const tracer_t *tracer, uint32_t index) {
  const program_t *program = tracer->program;
  const operation_t *op = &program->ops.items[index];
  uint8_t outcome = tracer->run->ops[index].outcome;
  open_arguments(tracer);
  if (op->kind == OP_COPY)
    fprintf(tracer->out, ",\"bytes\":%zu,\"from\":\"%s\",\"to\":\"%s\"", copied_bytes(program, op),
            memory_label(copy_side(program, op, 0)).text, memory_label(copy_side(program, op, 1)).text);
  if (op->launch != NONE && program->launches.items[op->launch].members.count > 1)
    fprintf(tracer->out, ",\"batch\":%u", program->launches.items[op->launch].members.count);
  if (outcome) fprintf(tracer->out, ",\"outcome\":\"%s\"", outcome == OUTCOME_FAILED ? "failed" : "skipped");
  fputs("}}", tracer->out);
}

static void put_slice(tracer_t *tracer, uint32_t index) {
  const program_t *program = tracer->program;
  const operation_t *op = &program->ops.items[index];
  const op_time_t *time = &tracer->run->ops[index];
  label_t described = op_label(program, index);
  const char *name = op->node == NONE ? "" : program->declared->names.items + op_node(program, op)->name;
  if (!*name) name = described.text;
  open_event(tracer, 'X', category_of(program, op), name, track_of(tracer, index), time->start);
  /* Several passing threads share a track, on which slices must not overlap. */
  uint64_t end = time->returned ? time->returned : time->end;
  put_time(tracer->out, "dur", time->worker == THREAD_PASSING ? 0 : end - time->start);
  put_details(tracer, index);
  if (op->kind == OP_CONTROL)
    put_interval(tracer, category_of(program, op), described.text, index, time->start, time->end);
  else if (time->returned) put_interval(tracer, "pending", name, index, time->returned, time->end);
}

/* Each end of an arrow names its slice by the slice's track and start time. */
static void put_arrow(tracer_t *tracer, uint32_t from, uint32_t to) {
  if (from == NONE || from == to || tracer->ops[from].last_arrow == to) return;
  tracer->ops[from].last_arrow = to;
  open_event(tracer, 's', "dependency", "needs", track_of(tracer, from), tracer->run->ops[from].start);
  close_paired(tracer, (uint64_t)from << 32 | to);
  open_event(tracer, 'f', "dependency", "needs", track_of(tracer, to), tracer->run->ops[to].start);
  fputs(",\"bp\":\"e\"", tracer->out);
  close_paired(tracer, (uint64_t)from << 32 | to);
}

static uint32_t latest_need(const tracer_t *tracer, const operation_t *op) {
  uint32_t latest = NONE;
  FOR_RANGE (i, op->edges) {
    uint32_t slice = tracer->ops[tracer->program->edges.items[i].from].slice;
    if (slice != NONE && (latest == NONE || tracer->run->ops[slice].end > tracer->run->ops[latest].end)) latest = slice;
  }
  return latest;
}

static bool is_drawn(const tracer_t *tracer, uint32_t op) {
  return tracer->run->ops[op].start && tracer->program->ops.items[op].kind != OP_JOIN;
}

/* The members of a batch are handled together, so that their one slice gets each arrow only once. */
static void put_arrows_into(tracer_t *tracer, const uint32_t *members, uint32_t count) {
  for (const uint32_t *member = members; member < members + count; member++) {
    if (!is_drawn(tracer, *member)) continue;
    FOR_RANGE (i, tracer->program->ops.items[*member].edges)
      put_arrow(tracer, tracer->ops[tracer->program->edges.items[i].from].slice, tracer->ops[*member].slice);
  }
}

static void choose_slices(tracer_t *tracer) {
  const program_t *program = tracer->program;
  for (uint32_t i = 0; i < program->ops.count; i++) tracer->ops[i] = (drawing_t){is_drawn(tracer, i) ? i : NONE, NONE};
  FOR_EACH (launch, program->launches) {
    uint32_t first = NONE;
    FOR_RANGE (i, launch->members) {
      uint32_t *slice = &tracer->ops[program->links.items[i]].slice;
      if (first == NONE) first = *slice;
      else if (*slice != NONE) *slice = first;
    }
  }
  FOR_EACH (index, program->order)
    if (!is_drawn(tracer, *index)) tracer->ops[*index].slice = latest_need(tracer, &program->ops.items[*index]);
}

/* Timelines -------------------------------------------------------------------------------------------------------- */

/* A viewer gives each name a track of its own, so the number of an iteration is only among its arguments. */
static void put_span_of_timeline(const tracer_t *tracer) {
  const timeline_t *run = tracer->run;
  const reported_scope_t *scope = tracer->scope;
  if (!run->started) return;
  label_t name = words_label("run");
  if (scope->control && control_is_loop(scope->control))
    name = words_label("iteration of %s", reported_body_label(scope).text);
  else if (scope->control) name = words_label("body of %s", reported_body_label(scope).text);
  put_interval(tracer, scope->control ? "iteration" : "run", name.text, NONE, run->started, run->ended);
}

/* The span goes from the first iteration that was left out to the end of the run. */
static void put_left_out(const tracer_t *tracer) {
  size_t count = timeline_left_out(tracer->run);
  if (!count) return;
  label_t name = words_label("%zu iteration%s left out, since the trace is full", count, plural(count));
  put_interval(tracer, "left out", name.text, NONE - 1, tracer->run->untraced_from, tracer->run->ended);
}

static void put_operations(tracer_t *tracer) {
  const program_t *program = tracer->program;
  choose_slices(tracer);
  /* Perfetto would tie an arrow that came before its slice to the slice before that. */
  for (uint32_t i = 0; i < program->ops.count; i++)
    if (tracer->ops[i].slice == i) put_slice(tracer, i);
  for (uint32_t i = 0; i < program->ops.count; i++)
    if (program->ops.items[i].launch == NONE) put_arrows_into(tracer, &i, 1);
  FOR_EACH (launch, program->launches)
    put_arrows_into(tracer, program->links.items + launch->members.first, launch->members.count);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING deep */
static void put_timeline(tracer_t *tracer, const reported_scope_t *scope, const timeline_t *run) {
  tracer->scope = scope;
  tracer->run = run;
  tracer->program = run->program;
  tracer->track_set = take_track_set(tracer->group, run);
  memset(tracer->lane_tracks, 0, run->program->lanes.count * sizeof *tracer->lane_tracks);
  put_span_of_timeline(tracer);
  put_left_out(tracer);
  put_operations(tracer);
  tracer->timelines_drawn++;
  for (const timeline_t *inner = run->first_inner; inner; inner = inner->next)
    put_timeline(tracer, reported_body_of_iteration(tracer->plan, run, inner), inner);
}

/* Traces ----------------------------------------------------------------------------------------------------------- */

label_t trace_opening(int process) {
  label_t result;
  (void)snprintf(result.text, sizeof result.text,
                 "[{\"ph\":\"M\",\"name\":\"process_labels\",\"pid\":1,\"args\":{\"labels\":\"process %d\"}}", process);
  return result;
}

void trace_put_group(const trace_group_t *group, FILE *out) {
  fprintf(out, ",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%u,\"args\":{\"name\":\"kedge\"}}", group->id);
}

kedge_status trace_put_run(trace_group_t *group, const reported_plan_t *plan, const timeline_t *run, FILE *out,
                           kedge_error *error) {
  uint32_t most_ops = 0, most_lanes = 0;
  FOR_EACH (scope, plan->scopes) {
    most_ops = MAX(most_ops, scope->program->ops.count);
    most_lanes = MAX(most_lanes, scope->program->lanes.count);
  }
  tracer_t tracer = {.out = out,
                     .plan = plan,
                     .group = group,
                     .ops = calloc(most_ops + 1, sizeof(drawing_t)),
                     .lane_tracks = calloc(most_lanes + 1, sizeof(uint32_t))};
  bool fits = tracer.ops && tracer.lane_tracks;
  if (fits) put_timeline(&tracer, reported_root(plan), run);
  free(tracer.ops);
  free(tracer.lane_tracks);
  return fits ? KEDGE_OK : error_no_memory(error);
}

kedge_status trace_write(const reported_plan_t *plan, const timeline_t *run, int process, FILE *out,
                         kedge_error *error) {
  trace_group_t group = {.id = 1};
  blocked_signals_t blocked = write_signals_block();
  fputs(trace_opening(process).text, out);
  trace_put_group(&group, out);
  kedge_status status = trace_put_run(&group, plan, run, out, error);
  fputs(TRACE_ENDING, out);
  if (!status) status = text_finish(out, "the trace", error);
  write_signals_restore(&blocked, ferror(out));
  return status;
}
