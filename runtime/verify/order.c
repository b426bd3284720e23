/* The verifier's check of order. It goes through the nodes as they were added, and then through the operations on their
 * replicas. Any two that access an element, of which one writes, must be ordered by happens-before. So must the users
 * of replicas that share space. */
#include "verify/history.h"

typedef struct {
  verifier_t *verifier;
  arena_t *arena;
  const program_t *program;
  happens_before_t *order;
  history_t history;
  /* For each operation, where its work begins and ends: its guard and its inspection if it has them, or else itself. */
  uint32_t *beginning, *end;
  ARRAY(verdict_t) verdicts; /* for each use of the operation at hand */

  uint32_t *users_of; /* for each replica that is not a home, a list of its accesses in the history */
  list_cells_t cells;
  indices_t by_first_use; /* the replicas that have users */
} checker_t;

#define FAIL(...) VERIFY_FAIL(checker->arena, __VA_ARGS__)

/* The history has a plane for each buffer as the user sees it, for each replica, and for each memory's block. */
static uint32_t replica_plane(const program_t *program, uint32_t replica) { return program->buffers.count + replica; }
static uint32_t block_plane(const program_t *program, uint32_t memory) {
  return replica_plane(program, program->replicas.count) + memory;
}

/* An `id` is an operation's index, plus the count of operations if it belongs to the second run. */
static label_t name_of(const checker_t *checker, uint32_t id) {
  return op_label(checker->program, id % checker->program->ops.count);
}

static _Noreturn void fail_unordered(const checker_t *checker, uint32_t before, uint32_t after, const char *what) {
  uint32_t op_count = checker->program->ops.count;
  FAIL("%s, %s%s may run before %s, and both use %s", checker->order->mode, name_of(checker, after).text,
       after >= op_count && before < op_count ? " of the next run" : "", name_of(checker, before).text, what);
}

static void require(const checker_t *checker, uint32_t before, uint32_t after, const char *what) {
  happens_before_t *order = checker->order;
  if (before != after && !dag_reaches(&order->dag, order->op_points[before], order->op_points[after]))
    fail_unordered(checker, before, after, what);
}

/* Check mode's operations ------------------------------------------------------------------------------------------ */

/* In check mode, each operation that runs the user's code must lie between one guard and one inspection with its views.
 */
static void find_checks(checker_t *checker) {
  const program_t *program = checker->program;
  checker->beginning = ARENA_NEW(checker->arena, uint32_t, program->ops.count);
  checker->end = ARENA_NEW(checker->arena, uint32_t, program->ops.count);
  for (uint32_t index = 0; index < program->ops.count; index++) {
    checker->beginning[index] = index;
    checker->end[index] = index;
  }
  for (uint32_t index = 0; index < program->ops.count; index++) {
    const operation_t *op = &program->ops.items[index];
    if (!op_info(op)->is_check) continue;
    const operation_t *checked = &program->ops.items[op->whole];
    uint32_t *noted = op->kind == OP_GUARD ? &checker->beginning[op->whole] : &checker->end[op->whole];
    if (*noted != op->whole || op->uses.first != checked->uses.first || op->uses.count != checked->uses.count)
      FAIL("the checks of %s do not match it", name_of(checker, op->whole).text);
    *noted = index;
  }
  for (uint32_t index = 0; index < program->ops.count; index++) {
    bool needs_checks = program->guarded && op_info(&program->ops.items[index])->runs_user_code;
    if ((checker->beginning[index] != index) != needs_checks || (checker->end[index] != index) != needs_checks)
      FAIL("the checks of %s do not match it", name_of(checker, index).text);
    require(checker, checker->beginning[index], index, "its sandboxes");
    require(checker, index, checker->end[index], "its sandboxes");
  }
}

/* Hazards ---------------------------------------------------------------------------------------------------------- */

/* Returns the plane in which a use conflicts with others, or NONE if it takes no part. */
typedef uint32_t plane_chooser_t(const program_t *, const view_use_t *);

static uint32_t by_buffer(const program_t *program, const view_use_t *use) {
  (void)program;
  return use->mode == MODE_CLOBBER ? NONE : use->buffer;
}

static uint32_t by_replica(const program_t *program, const view_use_t *use) {
  return use->replica == NONE ? NONE : replica_plane(program, use->replica);
}

/* A second run shares only tokens and fixed homes with the first. */
static uint32_t by_shared_home(const program_t *program, const view_use_t *use) {
  if (use->replica == NONE) return use_buffer(program, use)->kind == BUFFER_TOKEN ? use->buffer : NONE;
  return use_replica(program, use)->home ? replica_plane(program, use->replica) : NONE;
}

static access_t access_of(const checker_t *checker, uint32_t id, const view_use_t *use, plane_chooser_t *choose) {
  uint32_t plane = rect_empty(use->area) || !use->mode ? NONE : choose(checker->program, use);
  return (access_t){.area = use->area, .plane = plane, .op = id, .writes = use->mode & MODES_THAT_STORE};
}

static void add_user(checker_t *checker, uint32_t replica, uint32_t access) {
  uint32_t *list = &checker->users_of[replica];
  if (*list == NONE) ARRAY_PUSH(checker->arena, checker->by_first_use, replica);
  *list = list_push(checker->arena, &checker->cells, access, *list);
}

static void check_accesses(checker_t *checker, uint32_t id, plane_chooser_t *choose) {
  const program_t *program = checker->program;
  const operation_t *op = &program->ops.items[id % program->ops.count];
  checker->verdicts.count = 0;
  for (uint32_t i = 0; i < op->uses.count; i++) {
    const view_use_t *use = op_use(program, op, i);
    const access_t access = access_of(checker, id, use, choose);
    verdict_t verdict = access.plane == NONE ? (verdict_t){NONE} : history_check(&checker->history, &access);
    if (verdict.unordered != NONE)
      fail_unordered(checker, verdict.unordered, id, program_buffer_label(program, use->buffer).text);
    ARRAY_PUSH(checker->arena, checker->verdicts, verdict);
  }
  for (uint32_t i = 0; i < op->uses.count; i++) {
    const view_use_t *use = op_use(program, op, i);
    const access_t access = access_of(checker, id, use, choose);
    if (access.plane == NONE) continue;
    uint32_t added = history_add(&checker->history, &access, checker->verdicts.items[i]);
    if (access.plane == by_replica(program, use) && !use_replica(program, use)->is_home)
      add_user(checker, use->replica, added);
  }
}

/* Edges and ends --------------------------------------------------------------------------------------------------- */

/* An explicit edge ends at a node's own work, and starts at its last operation. The edges are grouped by their ends,
 * since questions in a row about one target are faster. */
static void check_explicit_edges(checker_t *checker) {
  const program_t *program = checker->program;
  const declaration_t *declared = checker->verifier->declared;
  uint32_t *last_op = arena_indices(checker->arena, declared->nodes.count);
  uint32_t *nodes_before = arena_indices(checker->arena, declared->nodes.count);
  for (uint32_t index = 0; index < program->lowered_count; index++) last_op[program->ops.items[index].node] = index;
  FOR_EACH (edge, declared->edges)
    nodes_before[edge->after] = list_push(checker->arena, &checker->cells, edge->before, nodes_before[edge->after]);
  for (uint32_t index = 0; index < program->lowered_count; index++) {
    const operation_t *op = &program->ops.items[index];
    if (op->kind == OP_SIZES || op->uses.first != op_node(program, op)->uses.first) continue;
    FOR_LIST (node, checker->cells, nodes_before[op->node])
      require(checker, checker->end[last_op[node]], checker->beginning[index], "an edge");
    nodes_before[op->node] = NONE;
  }
}

/* All of a node's other operations use its late sizes. They follow the one that computes those. */
static void check_late_sizes(const checker_t *checker) {
  const program_t *program = checker->program;
  uint32_t *sizes_of = arena_indices(checker->arena, program->declared->nodes.count);
  for (uint32_t index = 0; index < program->ops.count; index++) {
    const operation_t *op = &program->ops.items[index];
    if (op->node == NONE || !declared_late_sizes(program->declared, op->node)) continue;
    if (op->kind == OP_SIZES) sizes_of[op->node] = index;
    else if (sizes_of[op->node] == NONE) FAIL("nothing computes the sizes of %s", name_of(checker, index).text);
    else require(checker, sizes_of[op->node], index, "late sizes");
  }
}

/* A node ends after its parts, and a run ends after all its operations. */
static void check_ends(const checker_t *checker) {
  const program_t *program = checker->program;
  for (uint32_t index = program->lowered_count; index < program->ops.count; index++) {
    const operation_t *op = &program->ops.items[index];
    if (op->whole != NONE && !op_info(op)->is_check) require(checker, index, op->whole, "one node");
  }
  const bool *ends_in_time = dag_ancestors(&checker->order->dag, checker->order->first_end);
  for (uint32_t index = 0; index < program->ops.count; index++)
    if (!ends_in_time[checker->order->op_points[index]])
      FAIL("%s, a run may end before %s", checker->order->mode, name_of(checker, index).text);
}

/* Shared space ----------------------------------------------------------------------------------------------------- */

/* If two replicas share bytes of a block, all users of the earlier one must come before all users of the later one. It
 * is enough to check the first users, which follow no other user, against the last users, which no other user follows.
 * So the last users count as writers of the replica's space, and the first users must be able to read it. */
static void check_space(checker_t *checker, uint32_t index) {
  const program_t *program = checker->program;
  history_t *history = &checker->history;
  const replica_t *replica = &program->replicas.items[index];
  access_t access = {.area = {replica->offset, replica->offset + replica_space(program, replica), 0, 1},
                     .plane = block_plane(program, replica->memory)};
  if (access.area.x1 > program->block_sizes[replica->memory])
    FAIL("a replica of %s lies outside its block", program_buffer_label(program, replica->buffer).text);

  /* The list ends with the earliest user, which is a first user. It writes, so that the history can forget the replicas
   * that had the space before. */
  for (uint32_t cell = checker->users_of[index]; cell != NONE; cell = checker->cells.items[cell].tail) {
    const past_access_t *user = &history->past.items[checker->cells.items[cell].head];
    if (user->follows_any) continue;
    access.op = user->op;
    access.writes = checker->cells.items[cell].tail == NONE;
    uint32_t unordered = history_check(history, &access).unordered;
    if (unordered == access.op) FAIL("two replicas of %s share space", name_of(checker, unordered).text);
    if (unordered != NONE) fail_unordered(checker, unordered, access.op, "the same space");
  }
  access.writes = true;
  FOR_LIST (user, checker->cells, checker->users_of[index]) {
    const past_access_t past = history->past.items[user];
    access.op = past.op;
    if (!past.is_followed) history_add(history, &access, (verdict_t){NONE});
  }
}

/* The whole -------------------------------------------------------------------------------------------------------- */

static void check_order(verifier_t *verifier, happens_before_t *order, uint32_t runs) {
  const program_t *program = verifier->program;
  checker_t checker = {.verifier = verifier,
                       .arena = &verifier->arena,
                       .program = program,
                       .order = order,
                       .users_of = arena_indices(&verifier->arena, program->replicas.count)};
  history_init(&checker.history, order, block_plane(program, MEMORY_COUNT));
  find_checks(&checker);
  for (uint32_t index = 0; index < program->lowered_count; index++) {
    if (checker.beginning[index] != index) check_accesses(&checker, checker.beginning[index], by_buffer);
    check_accesses(&checker, checker.end[index], by_buffer);
  }
  check_explicit_edges(&checker);
  if (program->declared->late_nodes.count) check_late_sizes(&checker);
  check_ends(&checker);
  FOR_EACH (index, program->order) check_accesses(&checker, *index, by_replica);
  if (runs > 1)
    FOR_EACH (index, program->order) check_accesses(&checker, program->ops.count + *index, by_shared_home);
  FOR_EACH (replica, checker.by_first_use) check_space(&checker, *replica);
}

/* Streams order more than a replay does, as a rule. If they keep each edge of the replay, whatever is ordered on replay
 * is ordered on streams too. */
void verify_order(verifier_t *verifier) {
  uint32_t runs = verifier->machine->max_in_flight > 1 ? 2 : 1;
  happens_before_t on_streams, on_replay;
  happens_before_build(&on_streams, verifier, false, runs);
  if (!verifier->program->launches.count) {
    check_order(verifier, &on_streams, runs);
    return;
  }
  happens_before_build(&on_replay, verifier, true, runs);
  if (!dag_implies(&on_streams.dag, &on_replay.dag)) check_order(verifier, &on_streams, runs);
  check_order(verifier, &on_replay, runs);
}
