#include "inspect/dot.h"

#include "inspect/text.h"
#include "inspect/words.h"

#include <stdlib.h>

/* A program with more operations or edges than this is drawn as a summary, since Graphviz would take long and no one
 * could read the result. The other two limit the summary. */
enum { MOST_OPS = 200, MOST_EDGES = 600, MOST_NAMED_GROUPS = 48, MOST_ARROWS = 200 };
enum { MOST_NAMED_CONSTANTS = 3 }; /* in one box */
/* A site is a device or the host, and is drawn as a frame around its operations. */
enum { SITE_HOST = MAX_DEVICES, SITES, MOST_GROUPS = MOST_NAMED_GROUPS + SITES };

static int site_of(const operation_t *op) { return memory_is_device(op->memory) ? op->memory : SITE_HOST; }

typedef struct {
  const program_t *program;
  const replay_t *replay; /* NULL unless the plan is prepared */
  uint32_t *node_of;      /* for each launch: one more than the index of its node in the replay, or 0 */
} picture_t;

/* Returns NULL if no node of a replay has the operation. */
static const replay_node_t *replay_node_of(const picture_t *picture, const operation_t *op) {
  if (!picture->replay || op->launch == NONE || !picture->node_of[op->launch]) return NULL;
  return &picture->replay->nodes.items[picture->node_of[op->launch] - 1];
}

/* What both pictures share ----------------------------------------------------------------------------------------- */

static void open_site(FILE *out, int site) {
  fprintf(out, "  subgraph cluster_%d {\n    label=\"%s\"; style=\"rounded,filled\"; color=gray70; fillcolor=gray97;\n",
          site, site == SITE_HOST ? "host" : memory_label((memory_id_t)site).text);
}

static const char *box_style(const operation_t *op) {
  if (op_is_transfer(op)) return "style=\"filled,dashed\", fillcolor=\"#fff2cc\"";
  if (op->dormant) return "style=\"filled,dashed\", fillcolor=gray90";
  if (op->kind == OP_JOIN) return "fillcolor=gray90";
  return op->kind == OP_CALLBACK ? "fillcolor=\"#d9ead3\"" : "fillcolor=\"#cfe2f3\"";
}

/* The caller may add lines to the label, and must close it. */
static void open_box(FILE *out, uint32_t id, const operation_t *op, label_t name) {
  fprintf(out, "    n%u [%s, label=\"", id, box_style(op));
  text_put_dot(out, name.text);
}

static void open_arrow(FILE *out, const program_t *program, uint32_t from, uint32_t to, const edge_t *edge) {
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
  fprintf(out, "  n%u -> n%u [%s, label=\" ", from, to, REASONS[edge->reason].look);
  if (edge->reason != REASON_EXPLICIT && edge->reason != REASON_PART) {
    text_put_dot(out, program_buffer_label(program, edge->buffer).text);
    fputs("\\n ", out);
  }
  bool wakes = edge->reason == REASON_PART && program->ops.items[edge->to].dormant;
  fputs(wakes ? "copies if skipped" : REASONS[edge->reason].words, out);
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
  open_box(out, index, op, op_title(program, index));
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

static void put_whole(FILE *out, const picture_t *picture) {
  const program_t *program = picture->program;
  for (int site = 0; site < SITES; site++) {
    bool is_open = false;
    for (uint32_t i = 0; i < program->ops.count; i++) {
      if (site_of(&program->ops.items[i]) != site) continue;
      if (!is_open) open_site(out, site);
      is_open = true;
      put_op(out, picture, i);
    }
    if (is_open) fputs("  }\n", out);
  }
  FOR_EACH (edge, program->edges) {
    open_arrow(out, program, edge->from, edge->to, edge);
    fputs("\"];\n", out);
  }
}

/* The summary ------------------------------------------------------------------------------------------------------ */

/* The operations of one site whose names differ only in their numbers. */
typedef struct {
  label_t name;
  const operation_t *first;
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
  while (group < end && (site_of(group->first) != site_of(op) || strcmp(group->name.text, name->text) != 0)) group++;
  return (uint32_t)(group - summary->groups);
}

static void add_to_group(summary_t *summary, const picture_t *picture, uint32_t index) {
  const program_t *program = picture->program;
  const operation_t *op = &program->ops.items[index];
  label_t name = without_numbers(op_label(program, index));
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

static void put_groups(FILE *out, const summary_t *summary, int site) {
  bool is_open = false;
  for (uint32_t i = 0; i < summary->group_count; i++) {
    const group_t *group = &summary->groups[i];
    if (site_of(group->first) != site) continue;
    if (!is_open) open_site(out, site);
    is_open = true;
    open_box(out, i, group->first, group->name);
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
static size_t put_arrows(FILE *out, const program_t *program, const summary_t *summary) {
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
      open_arrow(out, program, back ? to : from, back ? from : to, arrow->shown);
      if (arrow->count > 1) fprintf(out, "\\n and %zu more", arrow->count - 1);
      fputs(back ? "\", dir=back];\n" : "\"];\n", out);
    }
  return left_out;
}

static void put_summary(FILE *out, const picture_t *picture, summary_t *summary) {
  const program_t *program = picture->program;
  for (uint32_t i = 0; i < program->ops.count; i++) add_to_group(summary, picture, i);
  FOR_EACH (edge, program->edges) {
    arrow_t *arrow = &summary->arrows[summary->group_of[edge->from]][summary->group_of[edge->to]];
    /* An edge that the memory limit added is the one that a reader most needs to see. */
    if (!arrow->count || edge->reason == REASON_MEMORY) arrow->shown = edge;
    arrow->count++;
  }
  for (int site = 0; site < SITES; site++) put_groups(out, summary, site);
  size_t left_out = put_arrows(out, program, summary);
  fprintf(out, "  labelloc=t; label=\"A summary of %u operations and %u edges, grouped by name; # is any number",
          program->ops.count, program->edges.count);
  if (left_out) fprintf(out, "\\n%zu edges are not drawn", left_out);
  fputs("\";\n", out);
}

/* Returns NULL if there is no memory. */
static uint32_t *find_replay_nodes(const program_t *program, const replay_t *replay) {
  uint32_t *node_of = calloc(program->launches.count + 1, sizeof *node_of);
  for (uint32_t index = 0; node_of && index < replay->nodes.count; index++)
    FOR_RANGE (i, replay->nodes.items[index].launches) node_of[replay->links.items[i]] = index + 1;
  return node_of;
}

kedge_status dot_write(const program_t *program, const replay_t *optional, FILE *out, kedge_error *error) {
  bool too_large = program->ops.count > MOST_OPS || program->edges.count > MOST_EDGES;
  summary_t *summary = too_large ? calloc(1, sizeof *summary + program->ops.count) : NULL;
  const picture_t picture = {program, optional, optional ? find_replay_nodes(program, optional) : NULL};
  if ((too_large && !summary) || (optional && !picture.node_of)) {
    free(summary);
    free(picture.node_of);
    return error_no_memory(error);
  }
  fputs("digraph kedge {\n"
        "  newrank=true; fontname=Helvetica; labeljust=l;\n"
        "  node [shape=box, style=filled, fontname=Helvetica, fontsize=12];\n"
        "  edge [fontname=Helvetica, fontsize=10];\n",
        out);
  if (too_large) put_summary(out, &picture, summary);
  else put_whole(out, &picture);
  fputs("}\n", out);
  free(summary);
  free(picture.node_of);
  return text_finish(out, "the picture", error);
}
