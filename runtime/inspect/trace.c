#include "inspect/trace.h"

#include "base/signals.h"
#include "base/table.h"
#include "inspect/text.h"

#include <inttypes.h>
#include <stdlib.h>

/* Tracks are numbered in the order that they are shown. */
enum { TRACK_OF_LOOP = 1, FIRST_WORKER_TRACK, FIRST_LANE_TRACK = 1 << 11, MOST_LANES_OF_A_KIND = 1 << 10 };

typedef struct {
  uint32_t slice;      /* the operation that is drawn for it: itself, one of its batch, or what a join waited for */
  uint32_t last_arrow; /* where the latest arrow from it went */
} drawing;

typedef struct {
  FILE *out;
  const timeline *run;
  const program *program;
  uint32_t group, seat;
  drawing *ops;
  uint32_t *lane_tracks;
  bool named[FIRST_LANE_TRACK];
} tracer;

/* Events ----------------------------------------------------------------------------------------------------------- */

/* In microseconds, and whatever the locale. */
static void put_time(FILE *out, const char *key, uint64_t ns) {
  fprintf(out, ",\"%s\":%" PRIu64 ".%03u", key, ns / 1000, (unsigned)(ns % 1000));
}

/* The caller adds the other fields, and the closing brace. */
static void open_event(const tracer *own, char phase, const char *category, const char *name, uint32_t track,
                       uint64_t time) {
  fprintf(own->out, ",\n{\"ph\":\"%c\",\"cat\":\"%s\",\"name\":\"", phase, category);
  text_put_json(own->out, name);
  fprintf(own->out, "\",\"pid\":%u,\"tid\":%u", own->group, track);
  put_time(own->out, "ts", time);
}

/* Ends one of two events that belong together. */
static void close_paired(const tracer *own, uint64_t key) {
  fprintf(own->out, ",\"id\":\"0x%" PRIx64 "\"}", hash_mix(hash_mix(own->group, own->run->sequence), key));
}

/* A time in which no thread or lane is held. The viewer finds a track for it. */
static void put_interval(const tracer *own, const char *category, const char *name, uint32_t key, uint64_t start,
                         uint64_t end) {
  open_event(own, 'b', category, name, TRACK_OF_LOOP, start);
  close_paired(own, key);
  open_event(own, 'e', category, name, TRACK_OF_LOOP, end);
  close_paired(own, key);
}

/* Tracks ----------------------------------------------------------------------------------------------------------- */

static FORMAT(3, 4) void name_track(const tracer *own, uint32_t track, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(own->out, ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%u,\"tid\":%u,\"args\":{\"name\":\"", own->group,
          track);
  (void)vfprintf(own->out, format, arguments);
  fputs("\"}}", own->out);
  va_end(arguments);
}

static uint32_t lane_track(tracer *own, uint32_t index) {
  static const char KINDS[][12] = {"compute", "copy in", "copy out", "library", "origin"};
  const lane *lanes = own->program->lanes.items, *self = &lanes[index];
  if (own->lane_tracks[index]) return own->lane_tracks[index];
  uint32_t rank = 0, family = (uint32_t)self->device * LANE_KINDS + self->kind;
  for (uint32_t i = 0; i < index; i++) rank += lanes[i].device == self->device && lanes[i].kind == self->kind;
  uint32_t track = FIRST_LANE_TRACK + (family * TRACE_SEATS + own->seat) * MOST_LANES_OF_A_KIND + rank;
  name_track(own, track, "device %d %s %u.%u", self->device, KINDS[self->kind], own->seat, rank);
  return own->lane_tracks[index] = track;
}

/* Names the track on its first use, so it is called between events. */
static uint32_t track_of(tracer *own, uint32_t op) {
  uint32_t launched = own->program->ops.items[op].launch;
  if (launched != NONE) return lane_track(own, own->program->launches.items[launched].lane);
  int worker = own->run->ops[op].worker;
  uint32_t track = worker == THREAD_OF_LOOP ? TRACK_OF_LOOP : FIRST_WORKER_TRACK + (uint32_t)worker;
  if (!own->named[track]) name_track(own, track, worker == THREAD_OF_LOOP ? "loop" : "worker %d", worker);
  own->named[track] = true;
  return track;
}

/* The first seat that is free when the run's device work starts, or else the last. */
static uint32_t take_seat(trace_group *group, const timeline *run) {
  uint64_t start = UINT64_MAX, end = 0;
  for (uint32_t i = 0; i < run->program->ops.count; i++)
    if (run->program->ops.items[i].launch != NONE && run->ops[i].start)
      start = MIN(start, run->ops[i].start), end = MAX(end, run->ops[i].end);
  uint32_t seat = 0;
  while (seat < TRACE_SEATS - 1 && group->taken_until[seat] > start) seat++;
  group->taken_until[seat] = MAX(group->taken_until[seat], end);
  return seat;
}

/* Slices and arrows ------------------------------------------------------------------------------------------------ */

static memory_id copy_side(const program *program, const operation *op, uint32_t side) {
  const view_use *use = op_use(program, op, side);
  return use->replica == NONE ? MEMORY_NONE : use_replica(program, use)->memory;
}

static const char *category_of(const program *program, const operation *op) {
  static const char KINDS[][12] = {"kernel", "copy", "fill", "fold", "callback", "enqueue", "join", "check", "check"};
  if (op->kind != OP_COPY) return KINDS[op->kind];
  bool from_device = memory_is_device(copy_side(program, op, 0));
  bool to_device = memory_is_device(copy_side(program, op, 1));
  return from_device == to_device ? "copy" : to_device ? "upload" : "download";
}

static void put_details(const tracer *own, uint32_t index) {
  const program *program = own->program;
  const operation *op = &program->ops.items[index];
  uint8_t outcome = own->run->ops[index].outcome;
  fprintf(own->out, ",\"args\":{\"run\":%" PRIu64, own->run->sequence);
  if (op->kind == OP_COPY)
    fprintf(own->out, ",\"bytes\":%zu,\"from\":\"%s\",\"to\":\"%s\"",
            use_bytes(&program->declared, op_use(program, op, 0)), memory_label(copy_side(program, op, 0)).text,
            memory_label(copy_side(program, op, 1)).text);
  if (op->launch != NONE && program->launches.items[op->launch].members.count > 1)
    fprintf(own->out, ",\"batch\":%u", program->launches.items[op->launch].members.count);
  if (outcome) fprintf(own->out, ",\"outcome\":\"%s\"", outcome == OUTCOME_FAILED ? "failed" : "skipped");
  fputs("}}", own->out);
}

static void put_slice(tracer *own, uint32_t index) {
  const program *program = own->program;
  const operation *op = &program->ops.items[index];
  const op_time *time = &own->run->ops[index];
  label described = op_label(program, index);
  const char *name = op->node == NONE ? "" : program->declared.names.items + op_node(program, op)->name;
  if (!*name) name = described.text;
  open_event(own, 'X', category_of(program, op), name, track_of(own, index), time->start);
  put_time(own->out, "dur", (time->returned ? time->returned : time->end) - time->start);
  put_details(own, index);
  if (time->returned) put_interval(own, "pending", name, index, time->returned, time->end);
}

/* Each end names its slice by the track and the start. */
static void put_arrow(tracer *own, uint32_t from, uint32_t to) {
  if (from == NONE || from == to || own->ops[from].last_arrow == to) return;
  own->ops[from].last_arrow = to;
  open_event(own, 's', "dependency", "needs", track_of(own, from), own->run->ops[from].start);
  close_paired(own, (uint64_t)from << 32 | to);
  open_event(own, 'f', "dependency", "needs", track_of(own, to), own->run->ops[to].start);
  fputs(",\"bp\":\"e\"", own->out);
  close_paired(own, (uint64_t)from << 32 | to);
}

static uint32_t latest_need(const tracer *own, const operation *op) {
  uint32_t latest = NONE;
  FOR_RANGE (i, op->edges) {
    uint32_t slice = own->ops[own->program->edges.items[i].from].slice;
    if (slice != NONE && (latest == NONE || own->run->ops[slice].end > own->run->ops[latest].end)) latest = slice;
  }
  return latest;
}

static bool is_drawn(const tracer *own, uint32_t op) {
  return own->run->ops[op].start && own->program->ops.items[op].kind != OP_JOIN;
}

/* A batch's members come together, so that it gets each arrow once. */
static void put_arrows_into(tracer *own, const uint32_t *members, uint32_t count) {
  for (const uint32_t *member = members; member < members + count; member++) {
    if (!is_drawn(own, *member)) continue;
    FOR_RANGE (i, own->program->ops.items[*member].edges)
      put_arrow(own, own->ops[own->program->edges.items[i].from].slice, own->ops[*member].slice);
  }
}

static void choose_slices(tracer *own) {
  const program *program = own->program;
  for (uint32_t i = 0; i < program->ops.count; i++) own->ops[i] = (drawing){is_drawn(own, i) ? i : NONE, NONE};
  FOR_EACH (each, program->launches) {
    uint32_t first = NONE;
    FOR_RANGE (i, each->members) {
      uint32_t *slice = &own->ops[program->links.items[i]].slice;
      if (first == NONE) first = *slice;
      else if (*slice != NONE) *slice = first;
    }
  }
  FOR_EACH (index, program->order)
    if (!is_drawn(own, *index)) own->ops[*index].slice = latest_need(own, &program->ops.items[*index]);
}

static void put_run(tracer *own) {
  const program *program = own->program;
  const timeline *run = own->run;
  if (run->started) put_interval(own, "run", "run", NONE, run->started, run->ended);
  choose_slices(own);
  /* Perfetto would tie an arrow that came before its slice to the slice before that. */
  for (uint32_t i = 0; i < program->ops.count; i++)
    if (own->ops[i].slice == i) put_slice(own, i);
  for (uint32_t i = 0; i < program->ops.count; i++)
    if (program->ops.items[i].launch == NONE) put_arrows_into(own, &i, 1);
  FOR_EACH (each, program->launches)
    put_arrows_into(own, program->links.items + each->members.first, each->members.count);
}

/* Traces ----------------------------------------------------------------------------------------------------------- */

label trace_opening(int process) {
  label result;
  (void)snprintf(result.text, sizeof result.text,
                 "[{\"ph\":\"M\",\"name\":\"process_labels\",\"pid\":1,\"args\":{\"labels\":\"process %d\"}}", process);
  return result;
}

void trace_put_group(const trace_group *group, FILE *out) {
  fprintf(out, ",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%u,\"args\":{\"name\":\"kedge\"}}", group->id);
}

kedge_status trace_put_run(trace_group *group, const timeline *run, FILE *out, kedge_error *error) {
  tracer own = {.out = out,
                .run = run,
                .program = run->program,
                .group = group->id,
                .seat = take_seat(group, run),
                .ops = calloc(run->program->ops.count + 1, sizeof(drawing)),
                .lane_tracks = calloc(run->program->lanes.count + 1, sizeof(uint32_t))};
  bool fits = own.ops && own.lane_tracks;
  if (fits) put_run(&own);
  free(own.ops);
  free(own.lane_tracks);
  return fits ? KEDGE_OK : error_no_memory(error);
}

kedge_status trace_write(const timeline *run, int process, FILE *out, kedge_error *error) {
  trace_group group = {.id = 1};
  signals_held held = signals_hold();
  fputs(trace_opening(process).text, out);
  trace_put_group(&group, out);
  kedge_status status = trace_put_run(&group, run, out, error);
  fputs(TRACE_ENDING, out);
  if (!status) status = text_finish(out, "the trace", error);
  signals_release(&held, ferror(out));
  return status;
}
