#include "inspect/report_homes.h"

#include "inspect/text.h"
#include "inspect/words.h"

/* What a run does with one fixed home in host memory. */
typedef struct {
  size_t up, down; /* the bytes of the transfers from it to devices, and from devices to it */
  bool written;
  bool needed_on_host; /* A callback, a copy or a fill uses it there, or a node reaches it by its own pointer. */
} home_traffic_t;

typedef enum { HINT_NONE, HINT_STORE, HINT_CONSTANT, HINT_NO_ROOM, HINTS } hint_t;

/* kedge cannot see what the host does between runs, so the first two cures come with that condition. */
static const struct {
  char does[48], cure[128];
} ADVICE[HINTS] = {
    [HINT_STORE] = {"goes to a device and back",
                    "no callback uses it, so unless the host needs it between runs, keep it in a store"},
    [HINT_CONSTANT] = {"is uploaded", "no node writes it, so unless the host changes it between runs, set `constant`"},
    [HINT_NO_ROOM] =
        {"is constant, but is uploaded",
         "no copy could be kept, most likely for lack of room, so raise memory_limit or free device memory"},
};

static bool is_fixed_host_home(const program_t *program, const view_use_t *use) {
  if (use->replica == NONE || use_buffer(program, use)->kind != BUFFER_HOME) return false;
  return use_replica(program, use)->is_home && !memory_is_device(use_replica(program, use)->memory);
}

static void note_transfer(const reported_scope_t *scope, const operation_t *op, home_traffic_t *traffic) {
  const program_t *program = scope->program;
  const view_use_t *from = op_use(program, op, 0), *to = op_use(program, op, 1);
  route_t route = copy_route(program, op);
  if (is_fixed_host_home(program, from) && memory_is_device(route.to))
    traffic[buffer_number(program->declared, from->buffer)].up += route.bytes * scope_runs(scope);
  if (is_fixed_host_home(program, to) && memory_is_device(route.from))
    traffic[buffer_number(program->declared, to->buffer)].down += route.bytes * scope_runs(scope);
}

/* A body may borrow a home only on a device, and so its callbacks may use a replica on the host instead. */
static void note_uses(const program_t *program, const operation_t *op, home_traffic_t *traffic) {
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &program->uses.items[i];
    if (use->buffer >= program->declared->buffers.count) continue;
    home_traffic_t *home = &traffic[buffer_number(program->declared, use->buffer)];
    if (use->mode & MODE_WRITE) home->written = true;
    bool is_on_host = use->replica != NONE && !memory_is_device(use_replica(program, use)->memory);
    if (is_fixed_host_home(program, use) || (is_on_host && program->declared->is_body)) home->needed_on_host = true;
  }
}

/* Returns an entry for each buffer of the root. A loop or a branch uses what its bodies do, and they tell more. */
static const home_traffic_t *find_traffic(const reported_plan_t *plan, arena_t *arena) {
  home_traffic_t *traffic = ARENA_NEW(arena, home_traffic_t, reported_root(plan)->program->buffers.count);
  FOR_EACH (scope, plan->scopes)
    FOR_EACH (op, scope->program->ops) {
      if (op_is_transfer(op)) note_transfer(scope, op, traffic);
      else if (op->kind != OP_CONTROL) note_uses(scope->program, op, traffic);
    }
  return traffic;
}

static hint_t hint_for(const buffer_decl_t *buffer, const home_traffic_t *traffic) {
  if (!traffic->up) return HINT_NONE;
  if (buffer->constant) return HINT_NO_ROOM;
  if (traffic->needed_on_host) return HINT_NONE;
  return traffic->written ? HINT_STORE : HINT_CONSTANT;
}

/* Names the home that moves the most bytes, and counts the others that have the same hint. */
static void put_hint(const program_t *program, const home_traffic_t *traffic, hint_t hint, FILE *out) {
  uint32_t largest = NONE, count = 0;
  size_t largest_bytes = 0, all_bytes = 0;
  for (uint32_t i = 0; i < program->declared->buffers.count; i++) {
    if (hint_for(&program->buffers.items[i], &traffic[i]) != hint) continue;
    size_t bytes = traffic[i].up + traffic[i].down;
    count++;
    all_bytes += bytes;
    if (bytes <= largest_bytes) continue;
    largest = i;
    largest_bytes = bytes;
  }
  if (!count) return;
  fputs("Hint: ", out);
  text_put_plain(out, program_buffer_label(program, largest).text);
  fprintf(out, " %s in every run, which moves %s: %s", ADVICE[hint].does, bytes_label(largest_bytes).text,
          ADVICE[hint].cure);
  if (count > 1)
    fprintf(out, "; likewise %u other%s, with %s", count - 1, plural(count - 1),
            bytes_label(all_bytes - largest_bytes).text);
  fputc('\n', out);
}

static void put_constants(const program_t *program, const timeline_t *times, FILE *out) {
  if (!program->constant_copies.count) return;
  size_t bytes = 0;
  FOR_EACH (copy, program->constant_copies) bytes += constant_copy_bytes(program, copy);
  fprintf(out, "Constants: %s kept on devices", bytes_label(bytes).text);
  if (times && times->loaded_bytes) fprintf(out, "; this run loaded %s", bytes_label(times->loaded_bytes).text);
  fputc('\n', out);
}

void report_put_homes(const reported_plan_t *plan, const timeline_t *times, arena_t *arena, FILE *out) {
  const program_t *program = reported_root(plan)->program;
  put_constants(program, times, out);
  const home_traffic_t *traffic = find_traffic(plan, arena);
  for (hint_t hint = HINT_STORE; hint < HINTS; hint++) put_hint(program, traffic, hint, out);
}

const bool *report_homes_could_stay(const reported_plan_t *plan, arena_t *arena) {
  const program_t *program = reported_root(plan)->program;
  const home_traffic_t *traffic = find_traffic(plan, arena);
  bool *could_stay = ARENA_NEW(arena, bool, program->buffers.count);
  for (uint32_t i = 0; i < program->buffers.count; i++) {
    hint_t hint = hint_for(&program->buffers.items[i], &traffic[i]);
    could_stay[i] = hint == HINT_STORE || hint == HINT_CONSTANT;
  }
  return could_stay;
}
