#include "inspect/dot.h"

#include "inspect/control_words.h"
#include "inspect/text.h"
#include "inspect/words.h"

#include <stdlib.h>

/* A plan with more operations or edges than this is drawn as a summary, since Graphviz would take long and no one
 * could read the result. The other two limit the summary of one scope, and a scope within both is drawn whole. */
enum { MOST_OPS = 200, MOST_EDGES = 600, MOST_NAMED_GROUPS = 48, MOST_ARROWS = 200 };
enum { MOST_OPENED = 32 };         /* loops and branches whose bodies a summary shows */
enum { MOST_NAMED_CONSTANTS = 3 }; /* in one box */
/* A site is a device or the host, and is drawn as a frame around its operations. */
enum { SITE_HOST = MAX_DEVICES, SITES, MOST_GROUPS = MOST_NAMED_GROUPS + SITES + MOST_OPENED };

static int site_of(const operation_t *op) { return memory_is_device(op->memory) ? op->memory : SITE_HOST; }

typedef struct {
  trap_t trap;
  arena_t arena;
  const reported_plan_t *plan;
  FILE *out;
  size_t op_count, edge_count; /* of all scopes */
  bool is_summary;
  uint32_t opened;       /* This many first loops and branches are drawn with their bodies, and the rest as boxes. */
  size_t edges_left_out; /* of the summaries that have been drawn */
} sheet_t;

/* The picture of one scope. A box is called "n", the scope's number, "_", and the index of its operation or group. An
 * opened loop or branch has a second box at its end, whose name begins with "e". */
typedef struct {
  sheet_t *sheet;
  uint32_t number; /* among the plan's scopes */
  const program_t *program;
  const replay_t *replay; /* NULL unless the plan is prepared */
  uint32_t *node_of;      /* for each launch: one more than the index of its node in the replay, or 0 */
  const char *frame;      /* for a body: the name of its loop's or branch's boxes, without the first letter */
  const char *arm;        /* for a body of a branch: "then" or "else" */
} picture_t;

static bool is_opened(const picture_t *picture, const operation_t *op) {
  return op->kind == OP_CONTROL && op_node(picture->program, op)->control < picture->sheet->opened;
}

/* A loop's test is an operation that reads the condition, and a join after it which would show nothing more. */
static bool is_hidden(const picture_t *picture, uint32_t index) {
  const operation_t *op = &picture->program->ops.items[index];
  return op->kind == OP_JOIN && op_is_loop_test(picture->program, op);
}

/* Returns NULL if no node of a replay has the operation. */
static const replay_node_t *replay_node_of(const picture_t *picture, const operation_t *op) {
  if (!picture->replay || op->launch == NONE || !picture->node_of[op->launch]) return NULL;
  return &picture->replay->nodes.items[picture->node_of[op->launch] - 1];
}

/* What both pictures share ----------------------------------------------------------------------------------------- */

static void open_site(FILE *out, const picture_t *picture, int site) {
  fprintf(out,
          "  subgraph cluster_%u_%d {\n    label=\"%s\"; style=\"rounded,filled\"; color=gray70; fillcolor=gray97;\n",
          picture->number, site, site == SITE_HOST ? "host" : memory_label((memory_id_t)site).text);
}

static const char *box_style(const operation_t *op) {
  if (op_is_transfer(op)) return "style=\"filled,dashed\", fillcolor=\"#fff2cc\"";
  if (op->dormant) return "style=\"filled,dashed\", fillcolor=gray90";
  if (op->kind == OP_JOIN) return "fillcolor=gray90";
  if (op->kind == OP_CONTROL || op->kind == OP_SIZES) return "fillcolor=\"#e4d7f5\"";
  return op->kind == OP_CALLBACK ? "fillcolor=\"#d9ead3\"" : "fillcolor=\"#cfe2f3\"";
}

/* The caller may add lines to the label, and must close it. */
static void open_box(FILE *out, const picture_t *picture, uint32_t id, const operation_t *op, label_t name) {
  fprintf(out, "    n%u_%u [%s, label=\"", picture->number, id, box_style(op));
  text_put_dot(out, name.text);
}

/* The name of the box at which arrows leave an operation or a group. */
static label_t exit_box(const picture_t *picture, uint32_t id, const operation_t *op) {
  return words_label("%c%u_%u", is_opened(picture, op) ? 'e' : 'n', picture->number, id);
}

/* `from` and `to` are the boxes of the edge's ends. If `is_reversed`, the arrow is given from its head to its tail. */
static void open_arrow(FILE *out, const picture_t *picture, uint32_t from, uint32_t to, const edge_t *edge,
                       bool is_reversed) {
  static const struct {
    char words[24], look[32];
  } REASONS[] = {
      [REASON_RAW] = {"read after write", "color=black"},
      [REASON_WAR] = {"write after read", "style=dashed"},
      [REASON_WAW] = {"write after write", "style=dashed"},
      [REASON_EXPLICIT] = {"explicit edge", "color=blue"},
      [REASON_PART] = {"part of one node", "style=dotted"},
      [REASON_MEMORY] = {"memory limit", "color=red, fontcolor=red"},
  };
  const program_t *program = picture->program;
  label_t tail = exit_box(picture, from, &program->ops.items[edge->from]);
  label_t head = words_label("n%u_%u", picture->number, to);
  fprintf(out, "  %s -> %s [%s%s, label=\" ", is_reversed ? head.text : tail.text, is_reversed ? tail.text : head.text,
          is_reversed ? "dir=back, " : "", REASONS[edge->reason].look);
  if (edge->reason != REASON_EXPLICIT && edge->reason != REASON_PART) {
    text_put_dot(out, program_buffer_label(program, edge->buffer).text);
    fputs("\\n ", out);
  }
  bool wakes = edge->reason == REASON_PART && program->ops.items[edge->to].dormant;
  fputs(wakes ? "copies if skipped" : REASONS[edge->reason].words, out);
}

/* Loops and branches ----------------------------------------------------------------------------------------------- */

static void put_scope(sheet_t *, const reported_scope_t *, const char *frame);

/* Each body of a branch has a frame of its own. Graphviz puts both ends of an edge into the frame in which the edge is
 * given, so this frame must be closed before keep_in_frame is called. */
static void open_arm(FILE *out, const picture_t *picture) {
  if (picture->arm)
    fprintf(out, "  subgraph cluster_%u {\n    label=\"%s\"; style=dashed;\n", picture->number, picture->arm);
}

static void close_arm(FILE *out, const picture_t *picture) {
  if (picture->arm) fputs("  }\n", out);
}

/* Unseen edges keep a box of a body below the start of its loop or branch, or above the end. */
static void keep_in_frame(FILE *out, const picture_t *picture, uint32_t id, const operation_t *op, bool is_first,
                          bool is_last) {
  if (!picture->frame) return;
  if (is_first) fprintf(out, "  n%s -> n%u_%u [style=invis];\n", picture->frame, picture->number, id);
  if (is_last) fprintf(out, "  %s -> e%s [style=invis];\n", exit_box(picture, id, op).text, picture->frame);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING deep */
static void put_opened(FILE *out, const picture_t *picture, uint32_t id, const operation_t *op) {
  const reported_plan_t *plan = picture->sheet->plan;
  const control_decl_t *control = op_declared_control(picture->program, op);
  const label_t frame = words_label("%u_%u", picture->number, id),
                name = node_label(reported_graph(plan), control->node);
  fprintf(out, "  subgraph cluster_of_%s {\n    label=\"\"; style=filled; color=\"#8e7cc3\"; fillcolor=\"#faf7ff\";\n",
          frame.text);
  open_box(out, picture, id, op, name);
  control_put_terms_in_dot(out, reported_graph(plan), control);
  fprintf(out, "\"];\n    e%s [%s, label=\"end of ", frame.text, box_style(op));
  text_put_dot(out, name.text);
  fprintf(out, "\"];\n  n%s -> e%s [style=invis];\n", frame.text, frame.text);
  for (size_t which = 0; which < COUNT_OF(control->bodies) && control->bodies[which] != NONE; which++)
    put_scope(picture->sheet, reported_body(plan, control, which), frame.text);
  fputs("  }\n", out);
}

/* Every operation -------------------------------------------------------------------------------------------------- */

static void put_replay_node(FILE *out, const replay_t *replay, const replay_node_t *node) {
  if (node->variant != VARIANT_PLAIN) fprintf(out, "\\n%s variant", variant_name(node->variant));
  if (node->variant == VARIANT_INDIRECT && node->record_count > 1)
    fprintf(out, ", one of %u in replay node %td", node->record_count, node - replay->nodes.items);
  if (node->starts_early) fputs("\\nstarts early", out);
}

/* No transfer leads to an operation that reads a copy of a constant, so its box names the first few. */
static void put_constants_read(FILE *out, const program_t *program, const operation_t *op) {
  uint32_t count = 0;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &program->uses.items[i];
    if (use->replica == NONE || !replica_is_constant_copy(program, use_replica(program, use))) continue;
    count++;
    if (count > MOST_NAMED_CONSTANTS) continue;
    fputs("\\nreads constant ", out);
    text_put_dot(out, program_buffer_label(program, use->buffer).text);
  }
  if (count > MOST_NAMED_CONSTANTS) fprintf(out, "\\nand %u more", count - MOST_NAMED_CONSTANTS);
}

static void put_op(FILE *out, const picture_t *picture, uint32_t index) {
  const program_t *program = picture->program;
  const operation_t *op = &program->ops.items[index];
  open_box(out, picture, index, op, op_title(program, index));
  if (op->kind == OP_COPY || op->dormant) {
    route_t route = copy_route(program, op);
    fprintf(out, "\\n%s, %s to %s", bytes_label(route.bytes).text, memory_label(route.from).text,
            memory_label(route.to).text);
  }
  put_constants_read(out, program, op);
  const replay_node_t *node = replay_node_of(picture, op);
  if (node) put_replay_node(out, picture->replay, node);
  fputs("\"];\n", out);
}

static void put_whole(FILE *out, const picture_t *picture) { /* NOLINT(misc-no-recursion): likewise */
  const program_t *program = picture->program;
  open_arm(out, picture);
  for (int site = 0; site < SITES; site++) {
    bool is_open = false;
    for (uint32_t i = 0; i < program->ops.count; i++) {
      const operation_t *op = &program->ops.items[i];
      if (site_of(op) != site || is_opened(picture, op) || is_hidden(picture, i)) continue;
      if (!is_open) open_site(out, picture, site);
      is_open = true;
      put_op(out, picture, i);
    }
    if (is_open) fputs("  }\n", out);
  }
  for (uint32_t i = 0; i < program->ops.count; i++)
    if (is_opened(picture, &program->ops.items[i])) put_opened(out, picture, i, &program->ops.items[i]);
  close_arm(out, picture);
  bool *is_followed = ARENA_NEW(&picture->sheet->arena, bool, program->ops.count);
  FOR_EACH (edge, program->edges) {
    if (is_hidden(picture, edge->from) || is_hidden(picture, edge->to)) continue;
    is_followed[edge->from] = true;
    open_arrow(out, picture, edge->from, edge->to, edge, false);
    fputs("\"];\n", out);
  }
  for (uint32_t i = 0; i < program->ops.count; i++) {
    const operation_t *op = &program->ops.items[i];
    if (!is_hidden(picture, i)) keep_in_frame(out, picture, i, op, !op->edges.count, !is_followed[i]);
  }
}

/* The summary ------------------------------------------------------------------------------------------------------ */

/* The operations of one site whose names differ only in their numbers, or one loop or branch that is opened. */
typedef struct {
  label_t name;
  const operation_t *first;
  bool is_opened;
  size_t count, bytes;
  size_t with_variant, variant_launches; /* A launch counts for the group of its first operation. */
} group_t;

typedef struct {
  const edge_t *shown; /* gives the arrow its label */
  size_t count;
} arrow_t;

typedef struct {
  group_t groups[MOST_GROUPS];
  uint32_t group_count;
  arrow_t arrows[MOST_GROUPS][MOST_GROUPS];
  uint8_t group_of[]; /* for each operation */
} summary_t;

static label_t without_numbers(label_t name) {
  char *to = name.text;
  for (const char *from = name.text; *from; from++) {
    bool digit = *from >= '0' && *from <= '9';
    if (!digit) *to++ = *from;
    else if (to == name.text || to[-1] != '#') *to++ = '#';
  }
  *to = '\0';
  return name;
}

/* Returns the count of groups if there is no such group. */
static uint32_t find_group(const summary_t *summary, const operation_t *op, const label_t *name) {
  const group_t *group = summary->groups, *end = group + summary->group_count;
  while (group < end &&
         (group->is_opened || site_of(group->first) != site_of(op) || strcmp(group->name.text, name->text) != 0))
    group++;
  return (uint32_t)(group - summary->groups);
}

static void add_to_group(summary_t *summary, const picture_t *picture, uint32_t index) {
  const program_t *program = picture->program;
  const operation_t *op = &program->ops.items[index];
  if (is_opened(picture, op)) {
    summary->group_of[index] = (uint8_t)summary->group_count;
    summary->groups[summary->group_count++] = (group_t){.first = op, .is_opened = true};
    return;
  }
  label_t name = without_numbers(op_is_loop_test(program, op) ? op_title(program, index) : op_label(program, index));
  if (op_is_transfer(op)) name = words_label("%s to %s", name.text, site_label(copy_route(program, op).to).text);
  uint32_t found = find_group(summary, op, &name);
  if (found == summary->group_count && found >= MOST_NAMED_GROUPS) {
    name = words_label("others");
    found = find_group(summary, op, &name);
  }
  if (found == summary->group_count) summary->groups[summary->group_count++] = (group_t){.name = name, .first = op};
  summary->groups[found].count++;
  if (op->kind == OP_COPY) summary->groups[found].bytes += copy_route(program, op).bytes;
  summary->group_of[index] = (uint8_t)found;
  const replay_node_t *node = replay_node_of(picture, op);
  if (!node || node->variant == VARIANT_PLAIN) return;
  summary->groups[found].with_variant++;
  if (launch_op(program, replay_node_launch(program, picture->replay, node, 0)) == op)
    summary->groups[found].variant_launches++;
}

static void put_groups(FILE *out, const picture_t *picture, const summary_t *summary, int site) {
  bool is_open = false;
  for (uint32_t i = 0; i < summary->group_count; i++) {
    const group_t *group = &summary->groups[i];
    if (group->is_opened || site_of(group->first) != site) continue;
    if (!is_open) open_site(out, picture, site);
    is_open = true;
    open_box(out, picture, i, group->first, group->name);
    fprintf(out, "\\n%zu operation%s", group->count, plural(group->count));
    if (group->bytes) fprintf(out, ", %s", bytes_label(group->bytes).text);
    if (group->with_variant) fprintf(out, "\\n%zu with a variant", group->with_variant);
    if (group->variant_launches)
      fprintf(out, ", in %zu launch%s", group->variant_launches, group->variant_launches == 1 ? "" : "es");
    fputs("\"];\n", out);
  }
  if (is_open) fputs("  }\n", out);
}

/* Returns how many edges it left out. */
static size_t put_arrows(FILE *out, const picture_t *picture, const summary_t *summary) {
  size_t drawn = 0, left_out = 0;
  for (uint32_t from = 0; from < summary->group_count; from++)
    for (uint32_t to = 0; to < summary->group_count; to++) {
      const arrow_t *arrow = &summary->arrows[from][to];
      if (!arrow->count) continue;
      if (drawn == MOST_ARROWS) {
        left_out += arrow->count;
        continue;
      }
      drawn++;
      /* Graphviz lays the labels of two opposite arrows on top of each other, unless both are given the same way. */
      bool back = from > to && summary->arrows[to][from].count;
      open_arrow(out, picture, from, to, arrow->shown, back);
      if (arrow->count > 1) fprintf(out, "\\n and %zu more", arrow->count - 1);
      fputs("\"];\n", out);
    }
  return left_out;
}

static void put_summary(FILE *out, const picture_t *picture) { /* NOLINT(misc-no-recursion): likewise */
  const program_t *program = picture->program;
  summary_t *summary = arena_alloc(&picture->sheet->arena, 1, sizeof *summary + program->ops.count);
  for (uint32_t i = 0; i < program->ops.count; i++) add_to_group(summary, picture, i);
  FOR_EACH (edge, program->edges) {
    arrow_t *arrow = &summary->arrows[summary->group_of[edge->from]][summary->group_of[edge->to]];
    /* An edge that the memory limit added is the one that a reader most needs to see. */
    if (!arrow->count || edge->reason == REASON_MEMORY) arrow->shown = edge;
    arrow->count++;
  }
  open_arm(out, picture);
  for (int site = 0; site < SITES; site++) put_groups(out, picture, summary, site);
  for (uint32_t i = 0; i < summary->group_count; i++)
    if (summary->groups[i].is_opened) put_opened(out, picture, i, summary->groups[i].first);
  close_arm(out, picture);
  picture->sheet->edges_left_out += put_arrows(out, picture, summary);
  for (uint32_t i = 0; i < summary->group_count; i++)
    keep_in_frame(out, picture, i, summary->groups[i].first, true, true);
}

/* The whole -------------------------------------------------------------------------------------------------------- */

static uint32_t *find_replay_nodes(const program_t *program, const replay_t *replay, arena_t *arena) {
  uint32_t *node_of = ARENA_NEW(arena, uint32_t, program->launches.count);
  for (uint32_t index = 0; index < replay->nodes.count; index++)
    FOR_RANGE (i, replay->nodes.items[index].launches) node_of[replay->links.items[i]] = index + 1;
  return node_of;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING deep */
static void put_scope(sheet_t *sheet, const reported_scope_t *scope, const char *frame) {
  const program_t *program = scope->program;
  picture_t picture = {sheet, (uint32_t)(scope - sheet->plan->scopes.items), program, scope->replay, .frame = frame};
  if (scope->control && !control_is_loop(scope->control)) picture.arm = scope->is_else ? "else" : "then";
  if (scope->replay) picture.node_of = find_replay_nodes(program, scope->replay, &sheet->arena);
  bool is_small = program->ops.count <= MOST_NAMED_GROUPS && program->edges.count <= MOST_ARROWS;
  if (sheet->is_summary && !is_small) put_summary(sheet->out, &picture);
  else put_whole(sheet->out, &picture);
}

/* A summary opens the first loop or branch, and further ones until their bodies have about MOST_OPS boxes. Each is
 * declared after the one around it, so that is opened too. */
static uint32_t count_opened(const sheet_t *sheet) {
  const declaration_t *whole = reported_graph(sheet->plan);
  if (!sheet->is_summary) return whole->controls.count;
  uint32_t count = 0, boxes = 0;
  for (; count < MIN(whole->controls.count, MOST_OPENED) && boxes < MOST_OPS; count++)
    for (size_t which = 0; which < COUNT_OF(whole->controls.items[count].bodies); which++) {
      const reported_scope_t *body = reported_body(sheet->plan, &whole->controls.items[count], which);
      if (body) boxes += MIN(body->program->ops.count, MOST_NAMED_GROUPS);
    }
  return count;
}

static void put_title_of_summary(const sheet_t *sheet) {
  FILE *out = sheet->out;
  fprintf(out, "  labelloc=t; label=\"A summary of %zu operations and %zu edges, grouped by name; # is any number",
          sheet->op_count, sheet->edge_count);
  if (sheet->edges_left_out) fprintf(out, "\\n%zu edges are not drawn", sheet->edges_left_out);
  uint32_t closed = reported_graph(sheet->plan)->controls.count - sheet->opened;
  if (closed) fprintf(out, "\\nLoops and branches whose bodies are not drawn: %u", closed);
  fputs("\";\n", out);
}

static void put_sheet(void *context) {
  sheet_t *sheet = context;
  FOR_EACH (scope, sheet->plan->scopes) {
    sheet->op_count += scope->program->ops.count;
    sheet->edge_count += scope->program->edges.count;
  }
  sheet->is_summary = sheet->op_count > MOST_OPS || sheet->edge_count > MOST_EDGES;
  sheet->opened = count_opened(sheet);
  fputs("digraph kedge {\n"
        "  newrank=true; fontname=Helvetica; labeljust=l;\n"
        "  node [shape=box, style=filled, fontname=Helvetica, fontsize=12];\n"
        "  edge [fontname=Helvetica, fontsize=10];\n",
        sheet->out);
  put_scope(sheet, reported_root(sheet->plan), NULL);
  if (sheet->is_summary) put_title_of_summary(sheet);
  fputs("}\n", sheet->out);
}

kedge_status dot_write(const reported_plan_t *plan, FILE *out, kedge_error *error) {
  sheet_t sheet = {.plan = plan, .out = out};
  sheet.arena.trap = &sheet.trap;
  kedge_status status = trap_call(&sheet.trap, put_sheet, &sheet);
  arena_clear(&sheet.arena);
  return status ? error_copy(error, &sheet.trap.error) : text_finish(out, "the picture", error);
}
