#include "inspect/dump.h"

/* A name may hold anything, and must not break a line. */
static void put_label(FILE *out, label shown) {
  for (const char *c = shown.text; *c; c++) fputc((unsigned char)*c < ' ' ? '?' : *c, out);
}

static void put_flag(FILE *out, bool set, const char *name) {
  if (set) fprintf(out, ", %s", name);
}

static void put_index(FILE *out, const char *name, uint32_t index) {
  if (index != NONE) fprintf(out, ", %s %u", name, index);
}

static void put_links(FILE *out, const program *program, const char *name, range links) {
  put_flag(out, links.count, name);
  FOR_RANGE (i, links) fprintf(out, " %u", program->links.items[i]);
}

static void put_view(FILE *out, const program *program, uint32_t buffer, rect area) {
  put_label(out, buffer_label(&program->declared, buffer));
  fprintf(out, " %s", rect_label(area).text);
}

static void dump_replica(FILE *out, const program *program, uint32_t index) {
  const replica *own = &program->replicas.items[index];
  put_view(out, program, own->buffer, own->area);
  fprintf(out, ", %s, pitch %zu", memory_label(own->memory).text, own->pitch);
  put_flag(out, own->is_home, "home");
  if (!own->is_home && program->block_sizes[own->memory]) fprintf(out, ", offset %zu", own->offset);
  if (own->lead) fprintf(out, ", lead %d", own->lead);
  put_flag(out, own->shifts, "shifts");
}

static void dump_op(FILE *out, const program *program, uint32_t index) {
  static const char KINDS[][12] = {"kernel", "copy", "fill", "fold", "callback", "enqueue", "join", "guard", "inspect"};
  static const char MODES[][8] = {[MODE_READ] = "reads", [MODE_WRITE] = "writes", [MODE_UPDATE] = "updates"};
  const operation *op = &program->ops.items[index];
  fprintf(out, "%s, for ", KINDS[op->kind]);
  put_label(out, op_label(program, index));
  put_flag(out, op->memory != MEMORY_NONE, memory_label(op->memory).text);
  put_flag(out, op->cancellable, "cancellable");
  put_index(out, "part of", op->whole);
  put_index(out, "segment", op->segment);
  put_index(out, "launch", op->launch);
  put_index(out, "step", op->step);
  for (uint32_t i = 0; i < op->uses.count; i++) {
    const view_use *use = op_use(program, op, i);
    fprintf(out, "\n      %s ", MODES[use->mode]);
    put_view(out, program, use->buffer, use->area);
    put_index(out, "replica", use->replica);
    put_flag(out, use->implicit, "implicit");
  }
}

static void put_edge(FILE *out, const program *program, const edge *own) {
  static const char REASONS[][20] = {"reads", "overwrites a read", "overwrites", "explicit", "part", "memory"};
  fprintf(out, "%u -> %u, %s", own->from, own->to, REASONS[own->reason]);
  if (own->reason <= REASON_OVERWRITES) {
    fputs(", ", out);
    put_label(out, buffer_label(&program->declared, own->buffer));
  }
  put_flag(out, own->feeds, "feeds");
}

static void dump_edge(FILE *out, const program *program, uint32_t index) {
  put_edge(out, program, &program->edges.items[index]);
}

static void dump_carried(FILE *out, const program *program, uint32_t index) {
  put_edge(out, program, &program->carried.items[index]);
}

static void dump_segment(FILE *out, const program *program, uint32_t index) {
  const segment *own = &program->segments.items[index];
  fputs(own->alone ? "alone" : "replayable", out);
  put_flag(out, own->calls_user, "calls the user");
  if (own->launches.count)
    fprintf(out, ", launches [%u, %u)", own->launches.first, own->launches.first + own->launches.count);
  if (program->lanes.count) put_index(out, "replayed on lane", own->origin);
  put_links(out, program, "waits for the last run's launches", own->carried);
}

static void dump_launch(FILE *out, const program *program, uint32_t index) {
  const launch *own = &program->launches.items[index];
  fputs(memory_label(own->device).text, out);
  put_links(out, program, "operations", own->members);
  put_links(out, program, "needs", own->needs);
  if (program->lanes.count) put_index(out, own->opens_lane ? "opens lane" : "lane", own->lane);
  put_links(out, program, "waits for", own->waits);
  put_index(out, "event", own->event);
  put_flag(out, own->marked, "marked");
  put_flag(out, own->sink, "sink");
  put_flag(out, own->varies, "varies");
}

static void dump_lane(FILE *out, const program *program, uint32_t index) {
  static const char KINDS[LANE_KINDS][12] = {"compute", "copy in", "copy out", "library", "origin"};
  const lane *own = &program->lanes.items[index];
  fprintf(out, "%s, %s", memory_label(own->device).text, KINDS[own->kind]);
}

static void dump_step(FILE *out, const program *program, uint32_t index) {
  static const char KINDS[][16] = {"operation", "segment", "mark of launch"};
  const step *own = &program->steps.items[index];
  fprintf(out, "%s %u, needs %u", KINDS[own->kind], own->target, own->needs);
  put_links(out, program, "then", own->next);
  put_links(out, program, "then in the next run", own->carried);
}

typedef void item_dumper(FILE *, const program *, uint32_t index);

static void dump_section(FILE *out, const program *program, const char *title, uint32_t count, item_dumper *dump_item) {
  if (count) fprintf(out, "%s:\n", title);
  for (uint32_t index = 0; index < count; index++) {
    fprintf(out, "  %u: ", index);
    dump_item(out, program, index);
    fputc('\n', out);
  }
}

static void dump_order(FILE *out, const program *program) {
  if (!program->order.count) return;
  fputs("order:", out);
  FOR_EACH (index, program->order) fprintf(out, " %u", *index);
  fputc('\n', out);
}

static void dump_blocks(FILE *out, const program *program) {
  for (int memory = 0; memory < MEMORY_COUNT; memory++)
    if (program->block_sizes[memory])
      fprintf(out, "block: %s, %zu bytes\n", memory_label((memory_id)memory).text, program->block_sizes[memory]);
}

void program_dump(const program *program, FILE *out) {
  dump_section(out, program, "replicas", program->replicas.count, dump_replica);
  dump_blocks(out, program);
  dump_section(out, program, "operations", program->ops.count, dump_op);
  dump_section(out, program, "edges", program->edges.count, dump_edge);
  dump_order(out, program);
  dump_section(out, program, "carried", program->carried.count, dump_carried);
  dump_section(out, program, "segments", program->segments.count, dump_segment);
  dump_section(out, program, "launches", program->launches.count, dump_launch);
  dump_section(out, program, "lanes", program->lanes.count, dump_lane);
  dump_section(out, program, "steps", program->steps.count, dump_step);
}
