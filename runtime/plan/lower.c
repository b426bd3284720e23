/* lower: turns nodes into operations, and homes into replicas. A reduction becomes a fill, the node, and a fold. */
#include "plan/planner.h"

static void add_home(planner_t *planner, uint32_t buffer, rect_t area, memory_id_t memory, char *base, size_t pitch) {
  replica_t home = {.area = area, .pitch = pitch, .home = base, .buffer = buffer, .memory = memory, .is_home = true};
  ARRAY_PUSH(planner->keep, planner->program->replicas, home);
  planner_buffer(planner, buffer)->homes.count++;
}

static void lower_buffer(planner_t *planner, uint32_t index) {
  buffer_decl_t *buffer = planner_buffer(planner, index);
  int device_count = planner->machine->device_count;
  if (place_check(buffer->place, device_count, "", NULL)) {
    place_check(buffer->place, device_count, buffer_label(planner->declared, index).text, &planner->trap.error);
    trap_spring(&planner->trap);
  }
  buffer->homes = (range_t){planner->program->replicas.count, 0};
  if (buffer->kind == BUFFER_HOME && buffer->count)
    add_home(planner, index, buffer_area(buffer), planner->machine->homes[index], buffer->home, buffer->pitch);
  if (buffer->kind == BUFFER_EXTERNAL && buffer->count)
    add_home(planner, index, buffer_area(buffer), memory_of_place(buffer->place ? buffer->place : KEDGE_HOST), NULL,
             buffer->pitch);
  for (uint32_t i = 0; buffer->kind == BUFFER_STORE && i < buffer->store->shard_count; i++) {
    const shard_t *part = &buffer->store->shards[i];
    add_home(planner, index, part->held, part->device, part->base, rect_width(part->held) * buffer->element_size);
  }
}

/* A node with nothing to do becomes a join, and so keeps its edges. */
static op_kind_t kind_of(const planner_t *planner, const node_decl_t *node) {
  switch (node->kind) {
  case NODE_KERNEL: return node->grid.x && node->block.x ? OP_KERNEL : OP_JOIN;
  case NODE_COPY: return rect_empty(planner_use(planner, node->uses.first)->area) ? OP_JOIN : OP_COPY;
  case NODE_FILL: return rect_empty(planner_use(planner, node->uses.first)->area) ? OP_JOIN : OP_FILL;
  case NODE_CALLBACK: return node->call ? OP_CALLBACK : OP_JOIN;
  default: return OP_ENQUEUE;
  }
}

static uint32_t add_op(planner_t *planner, op_kind_t kind, uint32_t node, range_t uses) {
  return planner_add_op(planner,
                        (operation_t){.kind = kind, .node = node, .whole = NONE, .uses = uses, .memory = MEMORY_NONE});
}

static void add_feed(planner_t *planner, uint32_t from, uint32_t to, edge_reason_t reason) {
  planner_add_edge(planner, &planner->program->edges,
                   (edge_t){.from = from, .to = to, .reason = reason, .propagates_skip = true});
}

/* Gives the node a private buffer in place of the view, and fills it. Leaves the fold's two uses after the fill's. */
static void privatize(planner_t *planner, uint32_t node, uint32_t use) {
  declaration_t *declared = planner->declared;
  view_use_t target = *planner_use(planner, use);
  buffer_decl_t partial = *planner_buffer(planner, target.buffer);
  partial = (buffer_decl_t){.name = partial.name,
                            .kind = BUFFER_SCRATCH,
                            .type = partial.type,
                            .element_size = partial.element_size,
                            .count = rect_width(target.area),
                            .rows = rect_height(target.area),
                            .pitch = rect_width(target.area) * partial.element_size};
  view_use_t view_use = {.area = buffer_area(&partial),
                         .buffer = ARRAY_PUSH(planner->keep, declared->buffers, partial),
                         .replica = NONE,
                         .mode = MODE_UPDATE};
  *planner_use(planner, use) = view_use;
  view_use.reduction = target.reduction;
  view_use.mode = MODE_WRITE;
  add_op(planner, OP_FILL, node, (range_t){ARRAY_PUSH(planner->keep, declared->uses, view_use), 1});
  view_use.mode = MODE_READ;
  ARRAY_PUSH(planner->keep, declared->uses, view_use);
  ARRAY_PUSH(planner->keep, declared->uses, target);
}

/* Explicit edges end at a node's own operation, and start at its last. */
typedef struct {
  uint32_t own, last;
} node_ops_t;

static node_ops_t lower_node(planner_t *planner, uint32_t index) {
  const node_decl_t *node = &planner->declared->nodes.items[index];
  if (node->place && memory_of_place(node->place) >= planner->machine->device_count)
    PLANNER_REFUSE(planner, index, KEDGE_ERROR_INVALID, " is placed on device %d, but the runtime has only %d",
                   memory_of_place(node->place), planner->machine->device_count);
  signature_bind(planner, index);

  op_kind_t kind = kind_of(planner, node);
  uint32_t first_fill = planner->program->ops.count;
  FOR_RANGE (i, node->uses) {
    view_use_t *use = planner_use(planner, i);
    if (kind == OP_JOIN && use_has_bytes(planner->declared, use))
      use->mode |= MODE_READ; /* it leaves the old contents */
    else if (use->reduction && !rect_empty(use->area)) privatize(planner, index, i);
  }
  node_ops_t made;
  made.own = made.last = add_op(planner, kind, index, node->uses);
  planner_op(planner, made.own)->cancellable = true;
  for (uint32_t fill = first_fill; fill < made.own; fill++) {
    uint32_t fold = add_op(planner, OP_FOLD, index, (range_t){planner_op(planner, fill)->uses.first + 1, 2});
    add_feed(planner, made.last, fold, REASON_PART);
    made.last = fold;
  }
  return made;
}

void pass_lower(planner_t *planner) {
  declaration_t *declared = planner->declared;
  declaration_copy(declared, planner->keep, &planner->graph->declared);
  for (uint32_t i = 0; i < declared->buffers.count; i++) lower_buffer(planner, i);

  node_ops_t *ops = SCRATCH(planner, node_ops_t, declared->nodes.count);
  ARRAY_RESERVE(planner->keep, planner->program->ops, declared->nodes.count);
  for (uint32_t i = 0; i < declared->nodes.count; i++) ops[i] = lower_node(planner, i);
  planner->program->lowered_count = planner->program->ops.count;
  FOR_EACH (given, planner->graph->edges)
    add_feed(planner, ops[given->before].last, ops[given->after].own, REASON_EXPLICIT);
}
