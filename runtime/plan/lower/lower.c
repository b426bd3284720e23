/* The lower pass turns nodes into operations, and homes into replicas.
 *
 * Most nodes become one operation. A node that reduces into a view gets a scratch buffer for its partial result
 * instead, and so becomes three: a fill of that buffer with the identity, the node's own work, and a fold of the
 * buffer into the view. A node with late sizes gets one more before all of those, which computes the sizes. */
#include "plan/lower/lower.h"

/* Buffers and uses ------------------------------------------------------------------------------------------------- */

/* Leaves room among the buffers for the one that each reduction adds. */
static void copy_buffers_and_uses(planner_t *planner) {
  const declaration_t *declared = planner->declared;
  program_t *program = planner->program;
  size_t reductions = 0;
  ARRAY_RESERVE(planner->keep, program->uses, declared->uses.count);
  FOR_EACH (use, declared->uses) {
    bool writes_window = use->window && use->mode == MODE_WRITE;
    program->uses.items[program->uses.count++] = (view_use_t){.area = use->area,
                                                              .buffer = use->buffer,
                                                              .replica = NONE,
                                                              .window = use->window,
                                                              .mode = writes_window ? MODE_UPDATE : use->mode,
                                                              .reduction = use->reduction,
                                                              .memory = use->memory,
                                                              .implicit = use->implicit,
                                                              .may_be_unwritten = writes_window};
    if (use->reduction) reductions++;
  }
  ARRAY_RESERVE(planner->keep, program->buffers, declared->buffers.count + reductions);
  FOR_EACH (buffer, declared->buffers) program->buffers.items[program->buffers.count++] = *buffer;
  program->homes = ARENA_NEW(planner->keep, range_t, declared->buffers.count + reductions);
}

static void add_home(planner_t *planner, uint32_t buffer, rect_t area, memory_id_t memory, char *base, size_t pitch) {
  replica_t home = {.area = area, .pitch = pitch, .home = base, .buffer = buffer, .memory = memory, .is_home = true};
  home.pitch_varies = buffer_pitch_varies(planner->declared, planner_buffer(planner, buffer));
  ARRAY_PUSH(planner->keep, planner->program->replicas, home);
  planner->program->homes[buffer].count++;
}

/* A body's homes are what it borrows. */
static void lower_loans(planner_t *planner, uint32_t buffer, uint32_t *next_loan) {
  const declaration_t *declared = planner->declared;
  for (; *next_loan < declared->loans.count && declared->loans.items[*next_loan].buffer == buffer; ++*next_loan) {
    const loan_facts_t *lent = &planner->machine->loans[*next_loan];
    add_home(planner, buffer, declared->loans.items[*next_loan].area, lent->memory, lent->base, lent->pitch);
  }
}

static void lower_buffer(planner_t *planner, uint32_t index, uint32_t *next_loan) {
  const buffer_decl_t *buffer = planner_buffer(planner, index);
  int device_count = planner->machine->device_count;
  if (place_check(buffer->place, device_count, "", NULL)) { /* Making a label is slow, so only a refusal does it. */
    place_check(buffer->place, device_count, buffer_label(planner->declared, index).text, &planner->trap.error);
    trap_spring(&planner->trap);
  }
  planner->program->homes[index].first = planner->program->replicas.count;
  if (planner->declared->is_body && buffer->kind != BUFFER_STORE) {
    lower_loans(planner, index, next_loan);
  } else if (buffer->kind == BUFFER_HOME && buffer->count) {
    add_home(planner, index, buffer_area(buffer), planner->machine->homes[index], buffer->home, buffer->pitch);
  } else if (buffer->kind == BUFFER_EXTERNAL && buffer->count) {
    memory_id_t memory = memory_of_place(buffer->place ? buffer->place : KEDGE_HOST);
    add_home(planner, index, buffer_area(buffer), memory, NULL, buffer->pitch);
  } else if (buffer->kind == BUFFER_STORE) {
    for (uint32_t i = 0; i < buffer->store->shard_count; i++) {
      const shard_t *shard = &buffer->store->shards[i];
      add_home(planner, index, shard->stored, shard->device, shard->base,
               rect_width(shard->stored) * buffer->element_size);
    }
  }
}

/* Nodes ------------------------------------------------------------------------------------------------------------ */

/* A node with nothing to do becomes a join, so that it keeps its edges. */
static op_kind_t op_kind_of(const planner_t *planner, const node_decl_t *node) {
  switch (node->kind) {
  case NODE_KERNEL: return node->grid.x && node->block.x ? OP_KERNEL : OP_JOIN;
  case NODE_COPY:
    FOR_RANGE (i, node->uses)
      if (rect_empty(planner_use(planner, i)->area)) return OP_JOIN;
    return OP_COPY;
  case NODE_FILL: return rect_empty(planner_use(planner, node->uses.first)->area) ? OP_JOIN : OP_FILL;
  case NODE_CALLBACK: return node->call ? OP_CALLBACK : OP_JOIN;
  case NODE_ENQUEUE: return OP_ENQUEUE;
  default: return OP_CONTROL;
  }
}

static uint32_t add_op(planner_t *planner, op_kind_t kind, uint32_t node, range_t uses) {
  return planner_add_op(planner,
                        (operation_t){.kind = kind, .node = node, .whole = NONE, .uses = uses, .memory = MEMORY_NONE});
}

/* Points a reducing use at a new buffer for the partial result, and adds the fill of that buffer. The two uses that the
 * fold will need are put right after the fill's use. */
static void add_partial_result(planner_t *planner, uint32_t node, uint32_t use_index) {
  program_t *program = planner->program;
  const view_use_t target = *planner_use(planner, use_index);
  const buffer_decl_t *reduced = use_buffer(program, &target);
  const buffer_decl_t partial = {.name = reduced->name,
                                 .kind = BUFFER_SCRATCH,
                                 .type = reduced->type,
                                 .run_shape = reduced->run_shape,
                                 .reduced_use = program->uses.count + 2,
                                 .element_size = reduced->element_size,
                                 .count = rect_width(target.area),
                                 .rows = rect_height(target.area),
                                 .pitch = rect_width(target.area) * reduced->element_size};
  uint32_t partial_index = ARRAY_PUSH(planner->keep, program->buffers, partial);
  view_use_t use = {.area = buffer_area(&partial),
                    .buffer = partial_index,
                    .replica = NONE,
                    .window = target.window,
                    .mode = MODE_UPDATE};
  *planner_use(planner, use_index) = use;

  use.reduction = target.reduction;
  use.mode = MODE_WRITE;
  uint32_t fill_use = ARRAY_PUSH(planner->keep, program->uses, use);
  add_op(planner, OP_FILL, node, (range_t){fill_use, 1});
  use.mode = MODE_READ;
  ARRAY_PUSH(planner->keep, program->uses, use);
  ARRAY_PUSH(planner->keep, program->uses, target);
}

/* An explicit edge ends at a node's `work`, and starts at its `last` operation, which is its last fold if it has any.
 */
typedef struct {
  uint32_t work, last;
} node_ops_t;

static node_ops_t lower_node(planner_t *planner, uint32_t index) {
  const node_decl_t *node = &planner->declared->nodes.items[index];
  if (node->place && memory_of_place(node->place) >= planner->machine->device_count)
    PLANNER_REFUSE(planner, index, KEDGE_ERROR_INVALID, " is placed on device %d, but the runtime has only %d",
                   memory_of_place(node->place), planner->machine->device_count);
  signature_bind(planner, index);

  op_kind_t kind = op_kind_of(planner, node);
  const late_sizes_t *late = declared_late_sizes(planner->declared, index);
  uint32_t sizes = late ? add_op(planner, OP_SIZES, index, late->reads) : NONE;
  uint32_t first_fill = planner->program->ops.count;
  FOR_RANGE (i, node->uses) {
    view_use_t *use = planner_use(planner, i);
    if (kind == OP_CONTROL) use->may_be_unwritten = true; /* plan/scopes/ has checked what its bodies really read. */
    if (kind == OP_JOIN && use_buffer(planner->program, use)->is_workspace) use->area = (rect_t){0};
    /* A join leaves the old contents in place, so its write is really an update. */
    if (kind == OP_JOIN && (use->mode & MODE_WRITE) && use_has_bytes(planner->program, use)) use->mode |= MODE_READ;
    else if (use->reduction && !rect_empty(use->area)) add_partial_result(planner, index, i);
  }
  uint32_t work = add_op(planner, kind, index, node->uses);
  planner_op(planner, work)->cancellable = true;
  if (late) {
    planner_op(planner, sizes)->cancellable = true;
    for (uint32_t user = first_fill; user <= work; user++) planner_add_part_edge(planner, sizes, user);
  }

  uint32_t last = work;
  for (uint32_t fill = first_fill; fill < work; fill++) {
    uint32_t fold = add_op(planner, OP_FOLD, index, (range_t){planner_op(planner, fill)->uses.first + 1, 2});
    planner_add_part_edge(planner, last, fold);
    last = fold;
  }
  return (node_ops_t){work, last};
}

void pass_lower(planner_t *planner) {
  const declaration_t *declared = planner->declared;
  program_t *program = planner->program;
  copy_buffers_and_uses(planner);
  uint32_t next_loan = 0;
  for (uint32_t i = 0; i < declared->buffers.count; i++) lower_buffer(planner, i, &next_loan);

  program->arguments = ARENA_NEW(planner->keep, argument_layout_t, declared->arguments.count);
  program->record_sizes = ARENA_NEW(planner->keep, uint32_t, declared->nodes.count);
  node_ops_t *ops_of = SCRATCH(planner, node_ops_t, declared->nodes.count);
  ARRAY_RESERVE(planner->keep, program->ops, declared->nodes.count);
  for (uint32_t i = 0; i < declared->nodes.count; i++) ops_of[i] = lower_node(planner, i);
  program->lowered_count = program->ops.count;

  FOR_EACH (edge, declared->edges)
    planner_add_edge(planner, &program->edges,
                     (edge_t){.from = ops_of[edge->before].last,
                              .to = ops_of[edge->after].work,
                              .reason = REASON_EXPLICIT,
                              .propagates_skip = !edge->only_orders});
}
