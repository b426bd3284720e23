/* The verifier's check of data. It walks the program, and follows which parts of each replica are stale: they differ
 * from what the buffer would have if the nodes ran one at a time. A write makes its area stale in all other replicas,
 * and a transfer copies staleness with the bytes. No node may read anything stale, and no home may end with it.
 *
 * It has been checked that the program keeps the order of conflicting nodes, so walking it in its own order is as good
 * as walking the nodes as they were added. */
#include "verify/patch_map.h"

/* The state of some bytes of a replica is one of these two, or the index of a split node's operation. That index means
 * that a part of the node has written the bytes, which become current when the node ends. */
static const uint32_t CURRENT = NONE, STALE = NONE - 1;

typedef struct {
  uint32_t box;      /* its box in its buffer's tree of live replicas, or NONE */
  uint32_t last_use; /* a position in the program's order */
} replica_state_t;

typedef struct {
  verifier_t *verifier;
  const program_t *program;
  box_trees_t trees;
  replica_state_t *replicas;
  uint32_t *live; /* for each buffer, a tree of its homes and of its replicas between their first and last use */
  indices_t found_replicas;
  patch_maps_t states; /* a map for each replica */
  patch_maps_t passed; /* for each buffer, the replicas of the views that one node is passed */
  /* For each scratch buffer that some use may find unwritten, the parts that nodes have written. */
  bool *may_be_unwritten;
  patch_maps_t written;
} checker_t;

#define FAIL(...) VERIFY_FAIL(&checker->verifier->arena, __VA_ARGS__)

/* Live replicas ---------------------------------------------------------------------------------------------------- */

/* A home begins with the buffer's contents, and any other replica with garbage. */
static void open_replica(checker_t *checker, uint32_t index) {
  const replica_t *replica = &checker->program->replicas.items[index];
  if (checker->replicas[index].box != NONE || rect_empty(replica->area)) return;
  checker->replicas[index].box = box_add(&checker->trees, &checker->live[replica->buffer], replica->area, index);
  if (!replica->is_home) patch_map_set(&checker->states, index, replica->area, STALE);
}

/* Later writes need not visit a replica that nothing will use again. */
static void close_replica(checker_t *checker, uint32_t index) {
  const replica_t *replica = &checker->program->replicas.items[index];
  if (checker->replicas[index].box == NONE || replica->is_home) return;
  box_remove(&checker->trees, &checker->live[replica->buffer], checker->replicas[index].box);
  checker->replicas[index].box = NONE;
  patch_map_clear(&checker->states, index);
}

/* The operation gives the buffer a new value in the use's area. That makes the area stale in all replicas but the use's
 * own, except where the operation's parts have written the value. */
static void outdate_other_replicas(checker_t *checker, uint32_t index, const view_use_t *use, bool is_split) {
  box_find(&checker->trees, checker->live[use->buffer], use->area, &checker->found_replicas);
  FOR_EACH (box, checker->found_replicas) {
    uint32_t replica = box_at(&checker->trees, *box)->value;
    if (replica == use->replica && !is_split) continue;
    rect_t area = rect_common(use->area, checker->program->replicas.items[replica].area);
    checker->states.found.count = 0;
    if (is_split) patch_map_find(&checker->states, replica, area);
    patch_map_set(&checker->states, replica, area, STALE);
    FOR_EACH (patch, checker->states.found)
      if (patch->value == index) patch_map_set(&checker->states, replica, patch->area, CURRENT);
  }
}

/* Operations ------------------------------------------------------------------------------------------------------- */

static bool can_reach(const machine_t *machine, const operation_t *op, const view_use_t *use, memory_id_t memory) {
  if (op->kind == OP_COPY || op->dormant) {
    if (op->segment == NONE) return true; /* A worker can copy from and to any memory. */
    if (!memory_is_device(memory)) return memory != MEMORY_PAGEABLE;
    return memory == op->memory || (machine->devices[op->memory].peers & bit(memory));
  }
  if (!memory_is_device(use_memory(op, use))) return !memory_is_device(memory);
  return memory == use_memory(op, use) || (use->implicit && memory == MEMORY_PINNED);
}

static void check_reachable(const checker_t *checker, uint32_t index, const view_use_t *use) {
  const operation_t *op = &checker->program->ops.items[index];
  if (use->replica == NONE)
    FAIL("%s has no replica of %s", op_label(checker->program, index).text,
         program_buffer_label(checker->program, use->buffer).text);
  const replica_t *replica = use_replica(checker->program, use);
  if (!can_reach(checker->verifier->machine, op, use, replica->memory) || replica->buffer != use->buffer ||
      !rect_contains(replica->area, use->area) || (use->implicit && !replica->is_home))
    FAIL("%s cannot reach its replica of %s", op_label(checker->program, index).text,
         program_buffer_label(checker->program, use->buffer).text);
}

static void check_current(checker_t *checker, uint32_t reader, uint32_t replica, rect_t area) {
  const program_t *program = checker->program;
  patch_map_find(&checker->states, replica, area);
  /* The parts of a node with a window share their bounds, so each may find what another has written. */
  uint32_t whole = reader == NONE ? NONE : program->ops.items[reader].whole;
  FOR_EACH (patch, checker->states.found)
    if (patch->value != whole || !op_moves_window(program, &program->ops.items[reader]))
      FAIL("%s finds stale bytes in %s %s", reader == NONE ? "the end of the run" : op_label(program, reader).text,
           program_buffer_label(program, program->replicas.items[replica].buffer).text, rect_label(area).text);
}

/* Unwritten scratch is stale everywhere, so only the written parts of such a use must be current. */
static void check_read(checker_t *checker, uint32_t reader, const view_use_t *use) {
  if (!use->may_be_unwritten || !checker->may_be_unwritten[use->buffer]) {
    check_current(checker, reader, use->replica, use->area);
    return;
  }
  patch_map_find(&checker->written, use->buffer, use->area);
  FOR_EACH (patch, checker->written.found) check_current(checker, reader, use->replica, patch->area);
}

static void check_same_place(const checker_t *checker, uint32_t index, const view_use_t *from, const view_use_t *to) {
  if (from->buffer != to->buffer || !rect_equal(from->area, to->area))
    FAIL("%s moves bytes to another place", op_label(checker->program, index).text);
}

/* It changes nothing in a run without skips, which is the run that this walk follows. But it must be able to copy. */
static void check_dormant(const checker_t *checker, uint32_t index) {
  const operation_t *op = &checker->program->ops.items[index];
  FOR_RANGE (i, op->uses) check_reachable(checker, index, &checker->program->uses.items[i]);
  check_same_place(checker, index, op_use(checker->program, op, 0), op_use(checker->program, op, 1));
}

static void simulate_transfer(checker_t *checker, uint32_t index, const view_use_t *from, const view_use_t *to) {
  check_same_place(checker, index, from, to);
  if (!use_has_bytes(checker->program, to)) return;
  patch_map_find(&checker->states, from->replica, from->area);
  patch_map_set(&checker->states, to->replica, to->area, CURRENT);
  FOR_EACH (patch, checker->states.found) patch_map_set(&checker->states, to->replica, patch->area, patch->value);
}

/* A part of a copy must move its bytes by the same distance as the whole. */
static void check_part(const checker_t *checker, uint32_t index) {
  const program_t *program = checker->program;
  const operation_t *part = &program->ops.items[index], *whole = &program->ops.items[part->whole];
  rect_t target = op_use(program, whole, whole->uses.count - 1)->area,
         to = op_use(program, part, part->uses.count - 1)->area;
  if (!rect_contains(target, to) ||
      !rect_equal(op_use(program, part, 0)->area, rect_translate(to, target, op_use(program, whole, 0)->area)))
    FAIL("a part of %s lies in the wrong place", op_label(checker->program, index).text);
}

static bool writes_bytes(const program_t *program, const view_use_t *use) {
  return (use->mode & MODE_WRITE) && use_has_bytes(program, use);
}

/* A node's views that overlap must alias, whichever replicas the other nodes use. */
static void check_aliases(checker_t *checker, uint32_t index) {
  const program_t *program = checker->program;
  const operation_t *op = &program->ops.items[index];
  if (!op_info(op)->runs_user_code || op->uses.count < 2) return;
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &program->uses.items[i];
    if (use->implicit || !use_has_bytes(program, use)) continue;
    patch_map_find(&checker->passed, use->buffer, use->area);
    FOR_EACH (patch, checker->passed.found)
      if (patch->value != use->replica)
        FAIL("%s has views of %s that overlap in different replicas", op_label(program, index).text,
             program_buffer_label(program, use->buffer).text);
    patch_map_set(&checker->passed, use->buffer, use->area, use->replica);
  }
  FOR_RANGE (i, op->uses) patch_map_clear(&checker->passed, program->uses.items[i].buffer);
}

/* The parts of a split node write the replicas, and the join that ends it writes the buffer as the user sees it. */
static bool is_split_node(const program_t *program, const operation_t *op) {
  return op->kind == OP_JOIN && op->node != NONE &&
         (op_node(program, op)->kind == NODE_COPY || op_node(program, op)->kind == NODE_FILL);
}

static void simulate_reads(checker_t *checker, uint32_t index) {
  const program_t *program = checker->program;
  const operation_t *op = &program->ops.items[index];
  FOR_RANGE (i, op->uses) {
    const view_use_t *use = &program->uses.items[i];
    if (!use_has_bytes(program, use)) continue;
    check_reachable(checker, index, use);
    open_replica(checker, use->replica);
    if ((use->mode & MODE_READ) && op->node != NONE) check_read(checker, index, use);
  }
}

static void simulate_writes(checker_t *checker, uint32_t index) {
  const program_t *program = checker->program;
  const operation_t *op = &program->ops.items[index];
  const view_use_t *uses = program->uses.items;
  bool is_split = is_split_node(program, op);
  FOR_RANGE (i, op->uses)
    if (uses[i].mode == MODE_CLOBBER && use_has_bytes(program, &uses[i]))
      patch_map_set(&checker->states, uses[i].replica, uses[i].area, STALE);
  FOR_RANGE (i, op->uses) {
    if (!writes_bytes(program, &uses[i]) || op->whole != NONE) continue;
    outdate_other_replicas(checker, index, &uses[i], is_split);
    if (checker->may_be_unwritten[uses[i].buffer]) patch_map_set(&checker->written, uses[i].buffer, uses[i].area, 0);
  }
  FOR_RANGE (i, op->uses)
    if (writes_bytes(program, &uses[i]) && !is_split)
      patch_map_set(&checker->states, uses[i].replica, uses[i].area, op->whole == NONE ? CURRENT : op->whole);
}

/* In check mode, a node's inputs must be current both at its guard and at the node, which finds an implicit view where
 * it lies. Its results count as written only at its inspection. */
static void simulate_op(checker_t *checker, uint32_t index) {
  const program_t *program = checker->program;
  const operation_t *op = &program->ops.items[index];
  if (op_info(op)->is_check) {
    if (op->kind == OP_GUARD) simulate_reads(checker, op->whole);
    else simulate_writes(checker, op->whole);
    return;
  }
  if (op->dormant) check_dormant(checker, index);
  if (op->kind == OP_JOIN && !is_split_node(program, op)) return;
  if (op->whole != NONE && !op_moves_window(program, op)) check_part(checker, index);
  check_aliases(checker, index);
  if (op->kind != OP_JOIN) simulate_reads(checker, index);
  if (op_is_transfer(op)) simulate_transfer(checker, index, op_use(program, op, 0), op_use(program, op, 1));
  else if (!program->guarded || !op_info(op)->runs_user_code) simulate_writes(checker, index);
}

/* The whole -------------------------------------------------------------------------------------------------------- */

void verify_data(verifier_t *verifier) {
  const program_t *program = verifier->program;
  const view_use_t *uses = program->uses.items;
  checker_t checker = {.verifier = verifier,
                       .program = program,
                       .trees = {.verifier = verifier},
                       .replicas = ARENA_NEW(&verifier->arena, replica_state_t, program->replicas.count),
                       .live = arena_indices(&verifier->arena, program->buffers.count)};
  patch_maps_init(&checker.states, verifier, program->replicas.count);
  patch_maps_init(&checker.passed, verifier, program->buffers.count);
  patch_maps_init(&checker.written, verifier, program->buffers.count);
  checker.may_be_unwritten = ARENA_NEW(&verifier->arena, bool, program->buffers.count);
  FOR_EACH (use, program->uses)
    if (use->may_be_unwritten && !program->homes[use->buffer].count) checker.may_be_unwritten[use->buffer] = true;
  for (uint32_t replica = 0; replica < program->replicas.count; replica++) {
    checker.replicas[replica] = (replica_state_t){NONE, NONE};
    if (program->replicas.items[replica].is_home) open_replica(&checker, replica);
  }
  for (uint32_t position = 0; position < program->order.count; position++)
    FOR_RANGE (i, program->ops.items[program->order.items[position]].uses)
      if (uses[i].replica != NONE) checker.replicas[uses[i].replica].last_use = position;

  for (uint32_t position = 0; position < program->order.count; position++) {
    simulate_op(&checker, program->order.items[position]);
    FOR_RANGE (i, program->ops.items[program->order.items[position]].uses)
      if (uses[i].replica != NONE && checker.replicas[uses[i].replica].last_use == position)
        close_replica(&checker, uses[i].replica);
  }
  for (uint32_t replica = 0; replica < program->replicas.count; replica++)
    if (program->replicas.items[replica].is_home)
      check_current(&checker, NONE, replica, program->replicas.items[replica].area);
}
