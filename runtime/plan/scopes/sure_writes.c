/* Follows which parts of scratch are sure to have been written, whichever bodies run.
 *
 * The writes of a body count within it. They go on counting after a loop that is sure to run, and after a branch where
 * both of its bodies make them. Otherwise they are undone at the body's end. */
#include "plan/scopes/scopes.h"

enum { WRITTEN = 0 };

typedef struct {
  uint32_t buffer;
  rect_t area;
} written_t;
typedef ARRAY(written_t) written_list_t;

typedef struct {
  planner_t *planner;
  rect_maps_t maps;   /* for each buffer; a piece's `owner` is WRITTEN or NONE */
  written_list_t log; /* the parts that became written, in that order */
} walk_t;

static bool matters(const declaration_t *declared, const use_decl_t *use) {
  return declared->buffers.items[use->buffer].kind == BUFFER_SCRATCH && !rect_empty(use->area);
}

/* Appends the parts of `where` that have this owner. */
static void list_parts(walk_t *walk, written_t where, uint32_t owner, written_list_t *parts) {
  rect_map_find(&walk->maps, where.buffer, where.area);
  for (uint32_t i = 0; i < walk->maps.found.count; i++) {
    const piece_t *piece = rect_map_found(&walk->maps, i);
    if (piece->value.owner == owner)
      ARRAY_PUSH(&walk->planner->scratch, *parts, (written_t){where.buffer, rect_common(piece->area, where.area)});
  }
}

static void note_write(walk_t *walk, written_t where) {
  list_parts(walk, where, NONE, &walk->log);
  rect_map_assign(&walk->maps, where.buffer, where.area, (piece_value_t){WRITTEN, NONE});
}

static void undo_from(walk_t *walk, uint32_t position) {
  for (; walk->log.count > position; walk->log.count--) {
    const written_t *part = &walk->log.items[walk->log.count - 1];
    rect_map_assign(&walk->maps, part->buffer, part->area, (piece_value_t){NONE, NONE});
  }
}

/* A read is taken as a write that must change nothing. That also merges its pieces, so a wide read is slow only once.
 */
static void check_reads(walk_t *walk, uint32_t node, range_t uses) {
  const declaration_t *declared = walk->planner->declared;
  FOR_RANGE (i, uses) {
    const use_decl_t *use = &declared->uses.items[i];
    if (!(use->mode & MODE_READ) || !matters(declared, use)) continue;
    uint32_t position = walk->log.count;
    note_write(walk, (written_t){use->buffer, use->area});
    if (walk->log.count > position)
      PLANNER_REFUSE(walk->planner, node, KEDGE_ERROR_INVALID,
                     " reads %s %s, which no earlier node is sure to write, since a loop or a branch may not run: "
                     "fill it first",
                     buffer_label(declared, use->buffer).text, rect_label(walk->log.items[position].area).text);
  }
}

static void walk_nodes(walk_t *, range_t nodes);

static void walk_loop(walk_t *walk, const control_decl_t *loop) { /* NOLINT(misc-no-recursion): MAX_NESTING deep */
  const declaration_t *declared = walk->planner->declared;
  const size_decl_t *count = &declared->sizes.items[loop->count];
  check_reads(walk, loop->node, loop->late_count.reads);
  if (!loop->at_least_once) check_reads(walk, loop->node, loop->condition.late.reads);
  uint32_t position = walk->log.count;
  walk_nodes(walk, declared->bodies.items[loop->bodies[0]].nodes);
  check_reads(walk, loop->node, loop->condition.late.reads);
  bool always_runs = !loop->condition.is_given && count->kind == SIZE_CONSTANT && count->most;
  if (!loop->at_least_once && !always_runs) undo_from(walk, position);
}

static void walk_branch(walk_t *walk, const control_decl_t *branch) { /* NOLINT(misc-no-recursion): likewise */
  const declaration_t *declared = walk->planner->declared;
  check_reads(walk, branch->node, branch->condition.late.reads);
  uint32_t position = walk->log.count;
  walk_nodes(walk, declared->bodies.items[branch->bodies[0]].nodes);
  written_list_t by_first = {0}, by_both = {0};
  for (uint32_t i = position; i < walk->log.count; i++)
    ARRAY_PUSH(&walk->planner->scratch, by_first, walk->log.items[i]);
  undo_from(walk, position);
  if (branch->bodies[1] == NONE) return;

  walk_nodes(walk, declared->bodies.items[branch->bodies[1]].nodes);
  FOR_EACH (part, by_first) list_parts(walk, *part, WRITTEN, &by_both);
  undo_from(walk, position);
  FOR_EACH (part, by_both) note_write(walk, *part);
}

static void walk_nodes(walk_t *walk, range_t nodes) { /* NOLINT(misc-no-recursion): likewise */
  const declaration_t *declared = walk->planner->declared;
  for (uint32_t index = nodes.first; index < nodes.first + nodes.count; index = node_after(declared, index)) {
    const node_decl_t *node = &declared->nodes.items[index];
    if (node_is_control(node)) {
      (node->kind == NODE_LOOP ? walk_loop : walk_branch)(walk, &declared->controls.items[node->control]);
      continue;
    }
    const late_sizes_t *late = declared_late_sizes(declared, index);
    if (late) check_reads(walk, index, late->reads);
    check_reads(walk, index, node->uses);
    FOR_RANGE (i, node->uses) {
      const use_decl_t *use = &declared->uses.items[i];
      if (use->mode == MODE_WRITE && matters(declared, use)) note_write(walk, (written_t){use->buffer, use->area});
    }
  }
}

void check_sure_writes(planner_t *planner) {
  walk_t walk = {.planner = planner};
  rect_maps_init(&walk.maps, &planner->scratch);
  walk_nodes(&walk, (range_t){0, planner->declared->nodes.count});
}
