#include "inspect/dot.h"

#include "inspect/text.h"
#include "inspect/words.h"

#include <stdlib.h>

/* Past the first two, Graphviz takes long and no one can read the result. */
enum { MOST_OPS = 200, MOST_EDGES = 600, MOST_NAMED_GROUPS = 48, MOST_ARROWS = 200 };
enum { SITE_HOST = MAX_DEVICES, SITES, MOST_GROUPS = MOST_NAMED_GROUPS + SITES };

static int site_of(const operation_t *op) { return memory_is_device(op->memory) ? op->memory : SITE_HOST; }

/* What both pictures share ----------------------------------------------------------------------------------------- */

static void open_site(FILE *out, int site) {
  fprintf(out, "  subgraph cluster_%d {\n    label=\"%s\"; style=\"rounded,filled\"; color=gray70; fillcolor=gray97;\n",
          site, site == SITE_HOST ? "host" : memory_label((memory_id_t)site).text);
}

/* The caller may add lines to the label. */
static void open_box(FILE *out, uint32_t id, const operation_t *op, label_t name) {
  const char *look = op_is_transfer(op)        ? "style=\"filled,dashed\", fillcolor=\"#fff2cc\""
                     : op->kind == OP_JOIN     ? "fillcolor=gray90"
                     : op->kind == OP_CALLBACK ? "fillcolor=\"#d9ead3\""
                                               : "fillcolor=\"#cfe2f3\"";
  fprintf(out, "    n%u [%s, label=\"", id, look);
  text_put_dot(out, name.text);
}

static void open_arrow(FILE *out, const program_t *program, uint32_t from, uint32_t to, const edge_t *why) {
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
  fprintf(out, "  n%u -> n%u [%s, label=\" ", from, to, REASONS[why->reason].look);
  if (why->reason != REASON_EXPLICIT && why->reason != REASON_PART) {
    text_put_dot(out, program_buffer_label(program, why->buffer).text);
    fputs("\\n ", out);
  }
  fputs(REASONS[why->reason].words, out);
}

/* Every operation -------------------------------------------------------------------------------------------------- */

static void put_op(FILE *out, const program_t *program, uint32_t index) {
  const operation_t *op = &program->ops.items[index];
  open_box(out, index, op, op_title(program, index));
  if (op->kind == OP_COPY) {
    route_t way = copy_route(program, op);
    fprintf(out, "\\n%s, %s to %s", bytes_label(way.bytes).text, memory_label(way.from).text,
            memory_label(way.to).text);
  }
  fputs("\"];\n", out);
}

static void put_whole(FILE *out, const program_t *program) {
  for (int site = 0; site < SITES; site++) {
    uint32_t members = 0;
    for (uint32_t i = 0; i < program->ops.count; i++) {
      if (site_of(&program->ops.items[i]) != site) continue;
      if (!members++) open_site(out, site);
      put_op(out, program, i);
    }
    if (members) fputs("  }\n", out);
  }
  FOR_EACH (each, program->edges) {
    open_arrow(out, program, each->from, each->to, each);
    fputs("\"];\n", out);
  }
}

/* The summary ------------------------------------------------------------------------------------------------------ */

/* The operations of one site whose names differ only in their numbers. */
typedef struct {
  label_t name;
  const operation_t *first;
  size_t count, bytes;
} group_t;

typedef struct {
  const edge_t *first;
  size_t count;
} arrow_t;

typedef struct {
  group_t groups[MOST_GROUPS];
  uint32_t group_count;
  arrow_t arrows[MOST_GROUPS][MOST_GROUPS];
  uint8_t group_of[]; /* each operation */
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

static uint32_t find_group(const summary_t *all, const operation_t *op, const label_t *name) {
  const group_t *group = all->groups, *end = group + all->group_count;
  while (group < end && (site_of(group->first) != site_of(op) || strcmp(group->name.text, name->text) != 0)) group++;
  return (uint32_t)(group - all->groups);
}

static void join_group(summary_t *all, const program_t *program, uint32_t index) {
  const operation_t *op = &program->ops.items[index];
  label_t name = without_numbers(op_label(program, index));
  if (op_is_transfer(op)) name = words_label("%s to %s", name.text, site_label(copy_route(program, op).to).text);
  uint32_t found = find_group(all, op, &name);
  if (found == all->group_count && found >= MOST_NAMED_GROUPS) {
    name = words_label("others");
    found = find_group(all, op, &name);
  }
  if (found == all->group_count) all->groups[all->group_count++] = (group_t){.name = name, .first = op};
  all->groups[found].count++;
  if (op->kind == OP_COPY) all->groups[found].bytes += copy_route(program, op).bytes;
  all->group_of[index] = (uint8_t)found;
}

static void put_groups(FILE *out, const summary_t *all, int site) {
  uint32_t members = 0;
  for (uint32_t i = 0; i < all->group_count; i++) {
    const group_t *group = &all->groups[i];
    if (site_of(group->first) != site) continue;
    if (!members++) open_site(out, site);
    open_box(out, i, group->first, group->name);
    fprintf(out, "\\n%zu operation%s", group->count, plural(group->count));
    if (group->bytes) fprintf(out, ", %s", bytes_label(group->bytes).text);
    fputs("\"];\n", out);
  }
  if (members) fputs("  }\n", out);
}

/* Returns how many edges it left out. */
static size_t put_arrows(FILE *out, const program_t *program, const summary_t *all) {
  size_t drawn = 0, left_out = 0;
  for (uint32_t from = 0; from < all->group_count; from++)
    for (uint32_t to = 0; to < all->group_count; to++) {
      const arrow_t *arrow = &all->arrows[from][to];
      if (!arrow->count) continue;
      if (drawn++ >= MOST_ARROWS) {
        left_out += arrow->count;
        continue;
      }
      /* Graphviz lays the labels of two opposite arrows on top of each other, unless both are given the same way. */
      bool back = from > to && all->arrows[to][from].count;
      open_arrow(out, program, back ? to : from, back ? from : to, arrow->first);
      if (arrow->count > 1) fprintf(out, "\\n and %zu more", arrow->count - 1);
      fputs(back ? "\", dir=back];\n" : "\"];\n", out);
    }
  return left_out;
}

static void put_summary(FILE *out, const program_t *program, summary_t *all) {
  for (uint32_t i = 0; i < program->ops.count; i++) join_group(all, program, i);
  FOR_EACH (each, program->edges) {
    arrow_t *arrow = &all->arrows[all->group_of[each->from]][all->group_of[each->to]];
    if (!arrow->count++ || each->reason == REASON_MEMORY) arrow->first = each;
  }
  for (int site = 0; site < SITES; site++) put_groups(out, all, site);
  size_t left_out = put_arrows(out, program, all);
  fprintf(out, "  labelloc=t; label=\"A summary of %u operations and %u edges, grouped by name; # is any number",
          program->ops.count, program->edges.count);
  if (left_out) fprintf(out, "\\n%zu edges are not drawn", left_out);
  fputs("\";\n", out);
}

kedge_status dot_write(const program_t *program, FILE *out, kedge_error *error) {
  bool huge = program->ops.count > MOST_OPS || program->edges.count > MOST_EDGES;
  summary_t *all = huge ? calloc(1, sizeof *all + program->ops.count) : NULL;
  if (huge && !all) return error_no_memory(error);
  fputs("digraph kedge {\n"
        "  newrank=true; fontname=Helvetica; labeljust=l;\n"
        "  node [shape=box, style=filled, fontname=Helvetica, fontsize=12];\n"
        "  edge [fontname=Helvetica, fontsize=10];\n",
        out);
  if (huge) put_summary(out, program, all);
  else put_whole(out, program);
  fputs("}\n", out);
  free(all);
  return text_finish(out, "the picture", error);
}
