/* Keeps a program sorted: its edges by the operation at which they end, and its operations topologically. */
#include "plan/order/order.h"

/* Edges ------------------------------------------------------------------------------------------------------------ */

static bool edges_are_sorted(edge_list_t edges) {
  for (uint32_t i = 1; i < edges.count; i++)
    if (edges.items[i - 1].to > edges.items[i].to) return false;
  return true;
}

/* A counting sort. It is often not needed, since hazards alone give their edges in order. */
static void sort_edges(planner_t *planner) {
  edge_list_t edges = planner->program->edges;
  if (edges_are_sorted(edges)) return;
  uint32_t op_count = planner->program->ops.count;
  const edge_t *unsorted = arena_copy(&planner->scratch, edges.items, edges.count, sizeof(edge_t));
  uint32_t *starts = SCRATCH(planner, uint32_t, op_count + 1);
  FOR_EACH (edge, edges) starts[edge->to + 1]++;
  for (uint32_t op = 0; op < op_count; op++) starts[op + 1] += starts[op];
  for (uint32_t i = 0; i < edges.count; i++) edges.items[starts[unsorted[i].to]++] = unsorted[i];
}

/* Gives each operation its range of edges. Of several edges between the same two operations it keeps one, and prefers
 * one that propagates a skip. */
static void group_edges(planner_t *planner) {
  program_t *program = planner->program;
  sort_edges(planner);

  edge_t *edges = program->edges.items;
  uint32_t *last_kept_from = arena_indices(&planner->scratch, program->ops.count);
  uint32_t kept = 0, next = 0;
  for (uint32_t op = 0; op < program->ops.count; op++) {
    uint32_t first = kept;
    for (; next < program->edges.count && edges[next].to == op; next++) {
      edge_t edge = edges[next];
      uint32_t twin = last_kept_from[edge.from];
      if (twin == NONE || twin < first) {
        last_kept_from[edge.from] = kept;
        edges[kept++] = edge;
      } else if (edge.propagates_skip && !edges[twin].propagates_skip) {
        edges[twin] = edge;
      }
    }
    planner_op(planner, op)->edges = (range_t){first, kept - first};
  }
  program->edges.count = kept;
}

/* Cycles ----------------------------------------------------------------------------------------------------------- */

/* An entry in the stack of a depth-first search, which goes against the edges. */
typedef struct {
  uint32_t op, edges_taken;
} frame_t;
typedef ARRAY(frame_t) frames_t;

static label_t name_of(const planner_t *planner, uint32_t op) {
  uint32_t node = planner_op(planner, op)->node;
  return label_of("", planner->declared->names.items + planner->declared->nodes.items[node].name, node);
}

/* A message that does not fit ends with "...". */
static FORMAT(2, 3) void append(kedge_error *error, const char *format, ...) {
  size_t length = strlen(error->message);
  va_list arguments;
  va_start(arguments, format);
  int wanted = vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
  va_end(arguments);
  if (length + (size_t)wanted >= sizeof error->message) memcpy(error->message + sizeof error->message - 4, "...", 4);
}

static void append_hop(planner_t *planner, uint32_t from, const edge_t *edge) {
  kedge_error *error = &planner->trap.error;
  append(error, " -> %s ", name_of(planner, edge->to).text);
  if (edge->reason == REASON_EXPLICIT) {
    append(error, "(edge)");
    return;
  }
  label_t buffer =
      label_of("", planner->declared->names.items + planner_buffer(planner, edge->buffer)->name, edge->buffer);
  append(error, "(%s %s, which %s %s)", edge->reason == REASON_RAW ? "reads" : "writes", buffer.text,
         name_of(planner, from).text, edge->reason == REASON_WAR ? "reads" : "writes");
}

/* The cycle is the frames from the top of the stack down to the frame of `repeated`. The message spells it from its
 * earliest operation, which always belongs to a node. It leaves out joins, and hops within one node. */
static _Noreturn void refuse_cycle(planner_t *planner, frames_t stack, uint32_t repeated) {
  uint32_t bottom = stack.count - 1, first = bottom;
  while (stack.items[bottom].op != repeated) {
    bottom--;
    if (stack.items[bottom].op < stack.items[first].op) first = bottom;
  }
  uint32_t from = stack.items[first].op, at = first;
  error_set(&planner->trap.error, KEDGE_ERROR_CYCLE, "cycle: %s", name_of(planner, from).text);
  planner->trap.error.node = node_handle(planner->declared, planner_op(planner, from)->node);
  do {
    at = at == bottom ? stack.count - 1 : at - 1;
    const operation_t *op = planner_op(planner, stack.items[at].op);
    const edge_t *edge = planner_edge(planner, op->edges.first + stack.items[at].edges_taken - 1);
    if (op->node == NONE || (op->node == planner_op(planner, from)->node && edge->reason != REASON_EXPLICIT)) continue;
    append_hop(planner, from, edge);
    from = edge->to;
  } while (at != first);
  trap_spring(&planner->trap);
}

/* Operations ------------------------------------------------------------------------------------------------------- */

enum { UNSEEN, ON_STACK, SORTED };

/* A depth-first search, which lists an operation once all its predecessors are listed. */
static void list_with_predecessors(planner_t *planner, uint32_t root, uint8_t *state, frames_t *stack) {
  program_t *program = planner->program;
  if (state[root] == UNSEEN) ARRAY_PUSH(&planner->scratch, *stack, (frame_t){root, 0});
  while (stack->count) {
    frame_t *top = &stack->items[stack->count - 1];
    range_t edges = planner_op(planner, top->op)->edges;
    state[top->op] = ON_STACK;
    if (top->edges_taken == edges.count) {
      state[top->op] = SORTED;
      program->order.items[program->order.count++] = top->op;
      stack->count--;
      continue;
    }
    uint32_t from = planner_edge(planner, edges.first + top->edges_taken)->from;
    top->edges_taken++;
    if (state[from] == ON_STACK) refuse_cycle(planner, *stack, from);
    if (state[from] == UNSEEN) ARRAY_PUSH(&planner->scratch, *stack, (frame_t){from, 0});
  }
}

void sort_program(planner_t *planner, indices_t preferred) {
  program_t *program = planner->program;
  group_edges(planner);
  uint8_t *state = SCRATCH(planner, uint8_t, program->ops.count);
  frames_t stack = {0};
  program->order.count = 0;
  ARRAY_RESERVE(planner->keep, program->order, program->ops.count);
  for (uint32_t i = 0; program->order.count < program->ops.count; i++)
    list_with_predecessors(planner, i < preferred.count ? preferred.items[i] : i - preferred.count, state, &stack);
}

void sort_by(planner_t *planner, indices_t *ops, uint32_t (*key)(const void *, uint32_t), const void *context) {
  uint32_t greatest = 0;
  bool sorted = true;
  FOR_EACH (index, *ops) {
    uint32_t value = key(context, *index);
    if (value < greatest) sorted = false;
    else greatest = value;
  }
  if (sorted) return;
  uint32_t *starts = SCRATCH(planner, uint32_t, (size_t)greatest + 2);
  uint32_t *result = SCRATCH(planner, uint32_t, ops->count);
  FOR_EACH (index, *ops) starts[key(context, *index) + 1]++;
  for (uint32_t i = 0; i < greatest; i++) starts[i + 1] += starts[i];
  FOR_EACH (index, *ops) result[starts[key(context, *index)]++] = *index;
  ops->items = result;
}
