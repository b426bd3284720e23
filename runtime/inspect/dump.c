#include "inspect/dump.h"

#include "inspect/text.h"
#include "inspect/words.h"

static void put_flag(FILE *out, bool set, const char *name) {
  if (set) fprintf(out, ", %s", name);
}

static void put_index(FILE *out, const char *name, uint32_t index) {
  if (index != NONE) fprintf(out, ", %s %u", name, index);
}

static void put_links(FILE *out, const program_t *program, const char *name, range_t links) {
  put_flag(out, links.count, name);
  FOR_RANGE (i, links) fprintf(out, " %u", program->links.items[i]);
}

static void put_view(FILE *out, const program_t *program, uint32_t buffer, rect_t area) {
  text_put_plain(out, program_buffer_label(program, buffer).text);
  fprintf(out, " %s", rect_label(area).text);
}

static const char *home_noun(const program_t *program, const replica_t *home) {
  if (replica_is_constant_copy(program, home)) return "constant copy";
  return program->declared->is_body && program->buffers.items[home->buffer].kind != BUFFER_STORE ? "loan" : "home";
}

static void dump_replica(FILE *out, const program_t *program, uint32_t index) {
  const replica_t *replica = &program->replicas.items[index];
  put_view(out, program, replica->buffer, replica->area);
  fprintf(out, ", %s, pitch %zu", memory_label(replica->memory).text, replica->pitch);
  put_flag(out, replica->is_home, home_noun(program, replica));
  if (!replica->is_home && program->block_sizes[replica->memory]) fprintf(out, ", offset %zu", replica->offset);
  if (replica->lead) fprintf(out, ", lead %d", replica->lead);
  put_flag(out, replica->shifts, "shifts");
  put_flag(out, replica->is_tile, "tile");
}

static void dump_op(FILE *out, const program_t *program, uint32_t index) {
  static const char MODES[][12] = {[0] = "lends",
                                   [MODE_READ] = "reads",
                                   [MODE_WRITE] = "writes",
                                   [MODE_UPDATE] = "updates",
                                   [MODE_CLOBBER] = "clobbers"};
  const operation_t *op = &program->ops.items[index];
  text_put_plain(out, op_title(program, index).text);
  if (op->node != NONE && (op->kind == OP_JOIN || op_info(op)->is_check)) put_flag(out, true, op_info(op)->name);
  put_flag(out, op->memory != MEMORY_NONE, memory_label(op->memory).text);
  put_flag(out, op->cancellable, "cancellable");
  put_index(out, "part of", op->whole);
  put_index(out, "segment", op->segment);
  put_index(out, "launch", op->launch);
  put_index(out, "step", op->step);
  for (uint32_t i = 0; i < op->uses.count; i++) {
    const view_use_t *use = op_use(program, op, i);
    fprintf(out, "\n      %s ", MODES[use->mode]);
    put_view(out, program, use->buffer, use->area);
    memory_id_t memory = use->replica == NONE ? use->memory : use_replica(program, use)->memory;
    put_flag(out, op_info(op)->uses_lie_apart && use_has_bytes(program, use), memory_label(memory).text);
    put_index(out, "replica", use->replica);
    put_flag(out, use->window, "in a window");
    put_flag(out, use->implicit, "implicit");
  }
}

static void put_edge(FILE *out, const program_t *program, const edge_t *edge) {
  static const char REASONS[][12] = {
      [REASON_RAW] = "RAW",           [REASON_WAR] = "WAR",   [REASON_WAW] = "WAW",
      [REASON_EXPLICIT] = "explicit", [REASON_PART] = "part", [REASON_MEMORY] = "memory"};
  fprintf(out, "%u -> %u, %s", edge->from, edge->to, REASONS[edge->reason]);
  if (edge->reason <= REASON_WAW) {
    fputs(", ", out);
    text_put_plain(out, program_buffer_label(program, edge->buffer).text);
  }
  put_flag(out, edge->propagates_skip, "propagates skip");
}

static void dump_edge(FILE *out, const program_t *program, uint32_t index) {
  put_edge(out, program, &program->edges.items[index]);
}

static void dump_cross_run_edge(FILE *out, const program_t *program, uint32_t index) {
  put_edge(out, program, &program->cross_run.items[index]);
}

static void dump_segment(FILE *out, const program_t *program, uint32_t index) {
  const segment_t *segment = &program->segments.items[index];
  fputs(segment->alone ? "alone" : "replayable", out);
  put_flag(out, segment->calls_user, "calls the user");
  if (segment->launches.count)
    fprintf(out, ", launches [%u, %u)", segment->launches.first, segment->launches.first + segment->launches.count);
  if (program->lanes.count) put_index(out, "replayed on lane", segment->origin);
  put_links(out, program, "waits for the previous run's launches", segment->cross_run);
}

static void dump_launch(FILE *out, const program_t *program, uint32_t index) {
  const launch_t *launch = &program->launches.items[index];
  fputs(memory_label(launch->device).text, out);
  put_links(out, program, "operations", launch->members);
  put_links(out, program, "needs", launch->needs);
  if (program->lanes.count) put_index(out, launch->opens_lane ? "opens lane" : "lane", launch->lane);
  put_links(out, program, "waits for", launch->waits);
  put_index(out, "event", launch->event);
  put_flag(out, launch->marked, "marked");
  put_index(out, "done flag", launch->done_flag);
  put_flag(out, launch->high_priority, "high priority");
  put_flag(out, launch->sink, "sink");
  put_flag(out, launch->varies, "varies");
}

static void dump_lane(FILE *out, const program_t *program, uint32_t index) {
  const lane_t *lane = &program->lanes.items[index];
  fprintf(out, "%s, %s", memory_label(lane->device).text, lane_kind_name(lane->kind));
}

static void dump_step(FILE *out, const program_t *program, uint32_t index) {
  static const char KINDS[][16] = {"operation", "segment", "mark of launch"};
  const step_t *step = &program->steps.items[index];
  fprintf(out, "%s %u, needs %u", KINDS[step->kind], step->target, step->needs);
  put_links(out, program, "then", step->next);
  put_links(out, program, "then in the next run", step->cross_run);
}

typedef void item_dumper_t(FILE *, const program_t *, uint32_t index);

static void dump_section(FILE *out, const program_t *program, const char *title, uint32_t count,
                         item_dumper_t *dump_item) {
  if (count) fprintf(out, "%s:\n", title);
  for (uint32_t index = 0; index < count; index++) {
    fprintf(out, "  %u: ", index);
    dump_item(out, program, index);
    fputc('\n', out);
  }
}

static void dump_order(FILE *out, const program_t *program) {
  if (!program->order.count) return;
  fputs("order:", out);
  FOR_EACH (index, program->order) fprintf(out, " %u", *index);
  fputc('\n', out);
}

static void dump_blocks(FILE *out, const program_t *program) {
  for (int memory = 0; memory < MEMORY_COUNT; memory++)
    if (program->block_sizes[memory])
      fprintf(out, "block: %s, %zu bytes\n", memory_label((memory_id_t)memory).text, program->block_sizes[memory]);
}

void program_dump(const program_t *program, FILE *out) {
  dump_section(out, program, "replicas", program->replicas.count, dump_replica);
  dump_blocks(out, program);
  dump_section(out, program, "operations", program->ops.count, dump_op);
  dump_section(out, program, "edges", program->edges.count, dump_edge);
  dump_order(out, program);
  dump_section(out, program, "cross-run edges", program->cross_run.count, dump_cross_run_edge);
  dump_section(out, program, "segments", program->segments.count, dump_segment);
  dump_section(out, program, "launches", program->launches.count, dump_launch);
  dump_section(out, program, "lanes", program->lanes.count, dump_lane);
  dump_section(out, program, "steps", program->steps.count, dump_step);
}

/* Replays ---------------------------------------------------------------------------------------------------------- */

static void put_replay_needs(FILE *out, const program_t *program, const replay_t *replay, const replay_node_t *node,
                             bool programmatic) {
  const launch_t *first = replay_node_launch(program, replay, node, 0);
  bool named = false;
  FOR_RANGE (i, node->needs) {
    const launch_t *needed = &program->launches.items[replay->links.items[i]];
    if ((node->starts_early && replay_edge_may_be_early(program, needed, first)) != programmatic) continue;
    put_flag(out, !named, programmatic ? "programmatic edges from" : "full edges from");
    named = true;
    fprintf(out, " %u", replay->links.items[i]);
  }
}

static void dump_replay_node(FILE *out, const program_t *program, const replay_t *replay, uint32_t index) {
  const replay_node_t *node = &replay->nodes.items[index];
  const launch_t *first = replay_node_launch(program, replay, node, 0);
  fprintf(out, "  %u: ", index);
  text_put_plain(out, op_title(program, launch_member(program, first, 0)).text);
  fprintf(out, ", segment %u, %s, launches", first->segment, variant_name(node->variant));
  FOR_RANGE (i, node->launches) fprintf(out, " %u", replay->links.items[i]);
  put_replay_needs(out, program, replay, node, false);
  put_replay_needs(out, program, replay, node, true);
  put_flag(out, node->releases, "releases");
  if (node->variant == VARIANT_INDIRECT)
    fprintf(out, ", %u record%s at %zu in table %u, grid %ux%ux%u", node->record_count, plural(node->record_count),
            node->first_record, node->table, node->grid.x, node->grid.y, node->grid.z);
  else put_flag(out, first->varies, "patched");
  fputc('\n', out);
}

void replay_dump(const program_t *program, const replay_t *replay, FILE *out) {
  if (replay->nodes.count) fputs("nodes:\n", out);
  for (uint32_t index = 0; index < replay->nodes.count; index++) dump_replay_node(out, program, replay, index);
  if (replay->tables.count) fputs("tables:\n", out);
  for (uint32_t index = 0; index < replay->tables.count; index++) {
    const replay_table_t *table = &replay->tables.items[index];
    fprintf(out, "  %u: %s, offset %zu, %zu bytes", index, memory_label(table->device).text, table->offset,
            table->size);
    if (table->varies) fprintf(out, ", varies, %u staging copies at %zu", replay->staging_copies, table->staging);
    fputc('\n', out);
  }
}
