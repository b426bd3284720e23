/* lower: turns nodes into operations, and homes into replicas. A reduction becomes a fill, the node, and a fold. */
#include "plan/planner.h"

static void add_home(planner *planner, uint32_t buffer, rect area, memory_id memory, char *base, size_t pitch) {
  replica home = {.area = area, .pitch = pitch, .home = base, .buffer = buffer, .memory = memory, .is_home = true};
  ARRAY_PUSH(planner->keep, planner->program->replicas, home);
  planner_buffer(planner, buffer)->homes.count++;
}

static void lower_buffer(planner *planner, uint32_t index) {
  buffer_decl *buffer = planner_buffer(planner, index);
  int device_count = planner->machine->device_count;
  if (place_check(buffer->place, device_count, "", NULL)) {
    place_check(buffer->place, device_count, buffer_label(planner->declared, index).text, &planner->trap.error);
    trap_spring(&planner->trap);
  }
  buffer->homes = (range){planner->program->replicas.count, 0};
  if (buffer->kind == BUFFER_HOME && buffer->count)
    add_home(planner, index, buffer_area(buffer), planner->machine->homes[index], buffer->home, buffer->pitch);
  if (buffer->kind == BUFFER_EXTERNAL && buffer->count)
    add_home(planner, index, buffer_area(buffer), memory_of_place(buffer->place ? buffer->place : KEDGE_HOST), NULL,
             buffer->pitch);
  for (uint32_t i = 0; buffer->kind == BUFFER_STORE && i < buffer->store->shard_count; i++) {
    const shard *part = &buffer->store->shards[i];
    add_home(planner, index, part->held, part->device, part->base, rect_width(part->held) * buffer->element_size);
  }
}

/* A node with nothing to do becomes a join, and so keeps its edges. */
static op_kind kind_of(const planner *planner, const node_decl *node) {
  switch (node->kind) {
  case NODE_KERNEL: return node->grid.x && node->block.x ? OP_KERNEL : OP_JOIN;
  case NODE_COPY: return rect_empty(planner_use(planner, node->uses.first)->area) ? OP_JOIN : OP_COPY;
  case NODE_FILL: return rect_empty(planner_use(planner, node->uses.first)->area) ? OP_JOIN : OP_FILL;
  case NODE_CALLBACK: return node->call ? OP_CALLBACK : OP_JOIN;
  default: return OP_ENQUEUE;
  }
}

static uint32_t add_op(planner *planner, op_kind kind, uint32_t node, range uses) {
  return planner_add_op(planner,
                        (operation){.kind = kind, .node = node, .whole = NONE, .uses = uses, .memory = MEMORY_NONE});
}

static void add_feed(planner *planner, uint32_t from, uint32_t to, edge_reason reason) {
  planner_add_edge(planner, &planner->program->edges, (edge){.from = from, .to = to, .reason = reason, .feeds = true});
}

/* Gives the node a private buffer in place of the view, and fills it. Leaves the fold's two uses after the fill's. */
static void privatize(planner *planner, uint32_t node, uint32_t use) {
  declaration *declared = planner->declared;
  view_use target = *planner_use(planner, use);
  buffer_decl partial = *planner_buffer(planner, target.buffer);
  partial = (buffer_decl){.name = partial.name,
                          .kind = BUFFER_SCRATCH,
                          .type = partial.type,
                          .element_size = partial.element_size,
                          .count = rect_width(target.area),
                          .rows = rect_height(target.area),
                          .pitch = rect_width(target.area) * partial.element_size};
  view_use own = {.area = buffer_area(&partial),
                  .buffer = ARRAY_PUSH(planner->keep, declared->buffers, partial),
                  .replica = NONE,
                  .mode = MODE_UPDATE};
  *planner_use(planner, use) = own;
  own.reduction = target.reduction;
  own.mode = MODE_WRITE;
  add_op(planner, OP_FILL, node, (range){ARRAY_PUSH(planner->keep, declared->uses, own), 1});
  own.mode = MODE_READ;
  ARRAY_PUSH(planner->keep, declared->uses, own);
  ARRAY_PUSH(planner->keep, declared->uses, target);
}

/* Explicit edges end at a node's own operation, and start at its last. */
typedef struct {
  uint32_t own, last;
} node_ops;

static node_ops lower_node(planner *planner, uint32_t index) {
  const node_decl *node = &planner->declared->nodes.items[index];
  if (node->place && memory_of_place(node->place) >= planner->machine->device_count)
    PLANNER_REFUSE(planner, index, KEDGE_ERROR_INVALID, " is placed on device %d, but the runtime has only %d",
                   memory_of_place(node->place), planner->machine->device_count);
  signature_bind(planner, index);

  op_kind kind = kind_of(planner, node);
  uint32_t first_fill = planner->program->ops.count;
  FOR_RANGE (i, node->uses) {
    view_use *use = planner_use(planner, i);
    if (kind == OP_JOIN && use_has_bytes(planner->declared, use))
      use->mode |= MODE_READ; /* it leaves the old contents */
    else if (use->reduction && !rect_empty(use->area)) privatize(planner, index, i);
  }
  node_ops made;
  made.own = made.last = add_op(planner, kind, index, node->uses);
  planner_op(planner, made.own)->cancellable = true;
  for (uint32_t fill = first_fill; fill < made.own; fill++) {
    uint32_t fold = add_op(planner, OP_FOLD, index, (range){planner_op(planner, fill)->uses.first + 1, 2});
    add_feed(planner, made.last, fold, REASON_PART);
    made.last = fold;
  }
  return made;
}

void pass_lower(planner *planner) {
  declaration *declared = planner->declared;
  declaration_copy(declared, planner->keep, &planner->graph->declared);
  for (uint32_t i = 0; i < declared->buffers.count; i++) lower_buffer(planner, i);

  node_ops *ops = SCRATCH(planner, node_ops, declared->nodes.count);
  ARRAY_RESERVE(planner->keep, planner->program->ops, declared->nodes.count);
  for (uint32_t i = 0; i < declared->nodes.count; i++) ops[i] = lower_node(planner, i);
  planner->program->lowered_count = planner->program->ops.count;
  FOR_EACH (given, planner->graph->edges)
    add_feed(planner, ops[given->before].last, ops[given->after].own, REASON_EXPLICIT);
}
