/* Keeps a program sorted: edges by where they end, and operations in a topological order. */
#include "plan/order/order.h"

/* A counting sort. Edges from data alone come sorted. */
static void sort_edges(planner_t *planner) {
  edge_list_t edges = planner->program->edges;
  uint32_t op_count = planner->program->ops.count, sorted = 1;
  while (sorted < edges.count && edges.items[sorted - 1].to <= edges.items[sorted].to) sorted++;
  if (sorted >= edges.count) return;
  const edge_t *given = arena_copy(&planner->scratch, edges.items, edges.count, sizeof(edge_t));
  uint32_t *starts = SCRATCH(planner, uint32_t, op_count + 1);
  FOR_EACH (each, edges) starts[each->to + 1]++;
  for (uint32_t op = 0; op < op_count; op++) starts[op + 1] += starts[op];
  for (uint32_t i = 0; i < edges.count; i++) edges.items[starts[given[i].to]++] = given[i];
}

/* An edge that repeats is kept once. */
static void group_edges(planner_t *planner) {
  program_t *program = planner->program;
  sort_edges(planner);

  uint32_t *latest = arena_indices(&planner->scratch, program->ops.count), kept = 0; /* of the edges from each */
  for (uint32_t op = 0, i = 0; op < program->ops.count; op++) {
    uint32_t first = kept;
    for (; i < program->edges.count && program->edges.items[i].to == op; i++) {
      edge_t edge = program->edges.items[i];
      uint32_t twin = latest[edge.from];
      if (twin == NONE || twin < first) program->edges.items[latest[edge.from] = kept++] = edge;
      else if (edge.propagates_skip && !program->edges.items[twin].propagates_skip) program->edges.items[twin] = edge;
    }
    planner_op(planner, op)->edges = (range_t){first, kept - first};
  }
  program->edges.count = kept;
}

typedef struct {
  uint32_t op, edges_taken;
} frame_t;
typedef ARRAY(frame_t) frames_t;

static label_t name_of(const planner_t *planner, uint32_t op) {
  uint32_t node = planner_op(planner, op)->node;
  return label_of("", planner->declared->names.items + planner->declared->nodes.items[node].name, node);
}

static FORMAT(2, 3) void append(kedge_error *error, const char *format, ...) {
  size_t length = strlen(error->message);
  va_list arguments;
  va_start(arguments, format);
  int wanted = vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
  va_end(arguments);
  if (length + (size_t)wanted >= sizeof error->message) memcpy(error->message + sizeof error->message - 4, "...", 4);
}

static void append_hop(planner_t *planner, uint32_t from, const edge_t *by) {
  kedge_error *error = &planner->trap.error;
  append(error, " -> %s ", name_of(planner, by->to).text);
  if (by->reason == REASON_EXPLICIT) {
    append(error, "(edge)");
    return;
  }
  label_t buffer = label_of("", planner->declared->names.items + planner_buffer(planner, by->buffer)->name, by->buffer);
  append(error, "(%s %s, which %s %s)", by->reason == REASON_RAW ? "reads" : "writes", buffer.text,
         name_of(planner, from).text, by->reason == REASON_WAR ? "reads" : "writes");
}

/* The search goes against the edges, so the cycle reads from the top of the stack down to `start`. */
static _Noreturn void refuse_cycle(planner_t *planner, frames_t stack, uint32_t start) {
  uint32_t bottom = stack.count - 1, first = bottom;
  for (;; bottom--) { /* spell it from its earliest operation, which is a node's */
    if (stack.items[bottom].op < stack.items[first].op) first = bottom;
    if (stack.items[bottom].op == start) break;
  }
  uint32_t from = stack.items[first].op, at = first;
  error_set(&planner->trap.error, KEDGE_ERROR_CYCLE, "cycle: %s", name_of(planner, from).text);
  planner->trap.error.node = node_handle(planner->declared, planner_op(planner, from)->node);
  do {
    at = at == bottom ? stack.count - 1 : at - 1;
    const operation_t *op = planner_op(planner, stack.items[at].op);
    const edge_t *by = planner_edge(planner, op->edges.first + stack.items[at].edges_taken - 1);
    if (op->node == NONE || (op->node == planner_op(planner, from)->node && by->reason != REASON_EXPLICIT)) continue;
    append_hop(planner, from, by);
    from = by->to;
  } while (at != first);
  trap_spring(&planner->trap);
}

enum { UNSEEN, ON_STACK, SORTED };

void sort_program(planner_t *planner, indices_t preferred) {
  program_t *program = planner->program;
  group_edges(planner);
  uint8_t *state = SCRATCH(planner, uint8_t, program->ops.count);
  frames_t stack = {0};
  program->order.count = 0;
  ARRAY_RESERVE(planner->keep, program->order, program->ops.count);

  FOR_EACH (root, preferred) {
    if (state[*root] == UNSEEN) ARRAY_PUSH(&planner->scratch, stack, (frame_t){*root, 0});
    while (stack.count) {
      frame_t *top = &stack.items[stack.count - 1];
      range_t edges = planner_op(planner, top->op)->edges;
      state[top->op] = ON_STACK;
      if (top->edges_taken == edges.count) {
        state[top->op] = SORTED;
        program->order.items[program->order.count++] = stack.items[--stack.count].op;
        continue;
      }
      uint32_t from = planner_edge(planner, edges.first + top->edges_taken++)->from;
      if (state[from] == ON_STACK) refuse_cycle(planner, stack, from);
      if (state[from] == UNSEEN) ARRAY_PUSH(&planner->scratch, stack, (frame_t){from, 0});
    }
  }
}

void sort_by(planner_t *planner, indices_t *ops, uint32_t (*key)(const void *, uint32_t), const void *context) {
  uint32_t most = 0, last = 0;
  bool sorted = true;
  FOR_EACH (index, *ops) sorted &= key(context, *index) >= last, last = key(context, *index), most = MAX(most, last);
  if (sorted) return;
  uint32_t *starts = SCRATCH(planner, uint32_t, (size_t)most + 2), *result = SCRATCH(planner, uint32_t, ops->count);
  FOR_EACH (index, *ops) starts[key(context, *index) + 1]++;
  for (uint32_t i = 0; i < most; i++) starts[i + 1] += starts[i];
  FOR_EACH (index, *ops) result[starts[key(context, *index)]++] = *index;
  ops->items = result;
}
