/* Nothing is tracked while the operations run. A question about a transfer first applies the effects of those of its
 * ancestors that no earlier question has reached, so a run applies each operation at most once. Operations that
 * conflict have a path between them, and so are applied in their order. */
#include "exec/actual_copies.h"

void actual_copies_init(actual_copies_t *copies, arena_t *arena, const program_t *program, const uint8_t *outcomes) {
  *copies = (actual_copies_t){.program = program, .outcomes = outcomes};
  rect_maps_init(&copies->maps, arena);
  copies->applied = ARENA_NEW(arena, bool, program->ops.count);
}

static uint32_t map_of_replica(const actual_copies_t *copies, uint32_t replica) {
  return copies->program->buffers.count + replica;
}

static void set_version(actual_copies_t *copies, uint32_t map, rect_t area, uint32_t version) {
  rect_map_assign(&copies->maps, map, area, (piece_value_t){version, NONE});
}

static bool has_home(const program_t *program, const view_use_t *use) {
  return use->replica != NONE && program->homes[use->buffer].count;
}

/* Comparing replicas ----------------------------------------------------------------------------------------------- */

/* Narrows `found` to the parts in which the replica is up to date, or to those in which it is not. */
static void keep_parts(actual_copies_t *copies, uint32_t replica, bool up_to_date) {
  const versioned_areas_t candidates = copies->found;
  copies->found = copies->candidates;
  copies->found.count = 0;
  copies->candidates = candidates;
  FOR_EACH (candidate, candidates) {
    rect_map_find(&copies->maps, map_of_replica(copies, replica), candidate->area);
    for (uint32_t i = 0; i < copies->maps.found.count; i++) {
      const piece_t *piece = rect_map_found(&copies->maps, i);
      if ((piece->value.owner == candidate->version) != up_to_date) continue;
      versioned_area_t part = {rect_common(piece->area, candidate->area), candidate->version};
      ARRAY_PUSH(copies->maps.arena, copies->found, part);
    }
  }
}

/* Lists in `found` the parts that the transfer can bring up to date. */
static void find_news(actual_copies_t *copies, const operation_t *transfer) {
  const view_use_t *from = op_use(copies->program, transfer, 0), *to = op_use(copies->program, transfer, 1);
  copies->found.count = 0;
  if (!has_home(copies->program, from)) return;
  rect_map_find(&copies->maps, from->buffer, from->area);
  for (uint32_t i = 0; i < copies->maps.found.count; i++) {
    const piece_t *piece = rect_map_found(&copies->maps, i);
    if (piece->value.owner == NONE) continue;
    versioned_area_t written = {rect_common(piece->area, from->area), piece->value.owner};
    ARRAY_PUSH(copies->maps.arena, copies->found, written);
  }
  keep_parts(copies, to->replica, false);
  keep_parts(copies, from->replica, true);
}

/* Applying operations ---------------------------------------------------------------------------------------------- */

/* A transfer that was skipped has still copied these parts, so its effect is the same. */
static void apply_transfer(actual_copies_t *copies, const operation_t *transfer) {
  uint32_t target = map_of_replica(copies, op_use(copies->program, transfer, 1)->replica);
  find_news(copies, transfer);
  FOR_EACH (part, copies->found) set_version(copies, target, part->area, part->version);
}

/* In check mode a node works on sandboxes, and it is the inspection that writes the replicas. */
static bool writes_replicas(const program_t *program, const operation_t *op) {
  return op->kind != OP_GUARD && op->kind != OP_JOIN && !(program->guarded && op_info(op)->runs_user_code);
}

/* What a failed node was to write is unspecified, so it counts as skipped. The earlier value is then kept wherever the
 * node has not touched it. But a loop or a branch that has begun leaves the results of its body in all that it lent. */
static void apply(actual_copies_t *copies, uint32_t index) {
  const program_t *program = copies->program;
  const operation_t *op = &program->ops.items[index];
  uint8_t outcome = copies->outcomes[index];
  if (outcome == OUTCOME_CUT_SHORT || (outcome == OUTCOME_FAILED && op->kind == OP_CONTROL)) outcome = OUTCOME_FINE;
  if (op_can_rescue(op)) {
    if (outcome != OUTCOME_FAILED) apply_transfer(copies, op);
    return;
  }
  if (outcome > OUTCOME_FAILED || !writes_replicas(program, op)) return;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &program->uses.items[i];
    if (use->mode == MODE_CLOBBER && has_home(program, use))
      set_version(copies, map_of_replica(copies, use->replica), use->area, NONE);
  }
  if (outcome == OUTCOME_FAILED) return;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &program->uses.items[i];
    if (!(use->mode & MODE_WRITE) || !has_home(program, use)) continue;
    set_version(copies, use->buffer, use->area, index);
    set_version(copies, map_of_replica(copies, use->replica), use->area, index);
  }
}

static void push_frame(actual_copies_t *copies, uint32_t op) {
  ARRAY_PUSH(copies->maps.arena, copies->stack, (ancestor_frame_t){op, copies->program->ops.items[op].edges});
}

/* The operation itself has not had its turn, so it is left for a later search. */
static void apply_ancestors(actual_copies_t *copies, uint32_t op) {
  push_frame(copies, op);
  while (copies->stack.count) {
    ancestor_frame_t *top = &copies->stack.items[copies->stack.count - 1];
    if (!top->edges_left.count) {
      copies->stack.count--;
      if (top->op != op) apply(copies, top->op);
      continue;
    }
    uint32_t from = copies->program->edges.items[top->edges_left.first].from;
    top->edges_left.first++;
    top->edges_left.count--;
    if (copies->applied[from]) continue;
    copies->applied[from] = true;
    push_frame(copies, from);
  }
}

versioned_areas_t actual_copies_find_stranded(actual_copies_t *copies, uint32_t transfer) {
  apply_ancestors(copies, transfer);
  find_news(copies, &copies->program->ops.items[transfer]);
  return copies->found;
}
