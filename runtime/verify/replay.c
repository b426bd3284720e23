/* Checks a replay against the program that it was planned for. The program has been verified, so it is enough to show
 * that the replay does the same launches, in an order that is at least as strict, with variants that are safe. */
#include "verify/dag.h"
#include "verify/tuning.h"
#include "verify/verify.h"

#include <stdlib.h>

/* Bytes that a table, a table's staging copies, or a node's records take. */
typedef struct {
  uint32_t space; /* a memory for a table, and a table for records */
  size_t begin, end;
} extent_t;
typedef ARRAY(extent_t) extents_t;

typedef struct {
  verifier_t *verifier;
  arena_t *arena;
  const program_t *program;
  const replay_t *replay;
  const machine_t *machine;
  uint32_t most_queued;
  uint32_t *node_of; /* for each launch, or NONE for a join that was left out */
  extents_t table_extents, record_extents;

  dag_t order;           /* of the nodes, within each segment */
  uint32_t *listed_by;   /* for each launch, the last node that was seen to list it among its needs */
  uint32_t *follower_of; /* for each join that was left out, the last node that follows all that the join needs */
  indices_t unproved;    /* the launches that the node at hand must still be shown to follow */
} checker_t;

#define FAIL(...) VERIFY_FAIL(checker->arena, __VA_ARGS__)

static const launch_t *launch_at(const checker_t *checker, uint32_t index) {
  return &checker->program->launches.items[index];
}

static const launch_t *first_launch(const checker_t *checker, const replay_node_t *node) {
  return replay_node_launch(checker->program, checker->replay, node, 0);
}

static const node_decl_t *declared_node(const checker_t *checker, const launch_t *launch) {
  return op_node(checker->program, launch_op(checker->program, launch));
}

static label_t launch_label(const checker_t *checker, const launch_t *launch) {
  return op_label(checker->program, launch_member(checker->program, launch, 0));
}

/* Fails unless `holds`, with a message about the node. */
static void require(checker_t *checker, const replay_node_t *node, bool holds, const char *complaint) {
  if (!holds) FAIL("in the replay, %s %s", launch_label(checker, first_launch(checker, node)).text, complaint);
}

static bool lies_within(range_t range, uint32_t count) { return (uint64_t)range.first + range.count <= count; }

/* Launches --------------------------------------------------------------------------------------------------------- */

static void note_launches(checker_t *checker, uint32_t segment, uint32_t index) {
  const replay_t *replay = checker->replay;
  const replay_node_t *node = &replay->nodes.items[index];
  if (!node->launches.count || !lies_within(node->launches, replay->links.count) ||
      !lies_within(node->needs, replay->links.count) || node->variant >= VARIANT_COUNT)
    FAIL("node %u of the replay is malformed", index);
  FOR_RANGE (i, node->launches) {
    uint32_t launch = replay->links.items[i];
    if (launch >= checker->program->launches.count || launch_at(checker, launch)->segment != segment)
      FAIL("node %u of the replay has a launch that is not in its segment", index);
    if (checker->node_of[launch] != NONE)
      FAIL("the replay launches %s twice", launch_label(checker, launch_at(checker, launch)).text);
    checker->node_of[launch] = index;
  }
}

static void check_each_launch_once(checker_t *checker) {
  const program_t *program = checker->program;
  const replay_t *replay = checker->replay;
  if (replay->segments.count != program->segments.count) FAIL("the replay has other segments than the program");
  range_t next = {0};
  uint32_t next_table = 0;
  for (uint32_t i = 0; i < replay->segments.count; i++) {
    const replay_segment_t *segment = &replay->segments.items[i];
    next.count = segment->nodes.count;
    if (segment->nodes.first != next.first || segment->tables.first != next_table ||
        !lies_within(next, replay->nodes.count) || !lies_within(segment->tables, replay->tables.count))
      FAIL("segment %u of the replay is malformed", i);
    FOR_RANGE (index, next) note_launches(checker, i, index);
    next.first += next.count;
    next_table += segment->tables.count;
  }
  for (uint32_t i = 0; i < program->launches.count; i++) {
    const launch_t *launch = launch_at(checker, i);
    bool matters = launch_op(program, launch)->kind != OP_JOIN || launch->marked || launch->sink;
    if (matters && checker->node_of[i] == NONE) FAIL("the replay leaves out %s", launch_label(checker, launch).text);
  }
  if (next.first != replay->nodes.count) FAIL("the replay has nodes that are in no segment");
}

/* Order ------------------------------------------------------------------------------------------------------------ */

static void add_needs(checker_t *checker, uint32_t index) {
  const replay_node_t *node = &checker->replay->nodes.items[index];
  uint32_t segment = first_launch(checker, node)->segment;
  FOR_RANGE (i, node->needs) {
    uint32_t needed = checker->replay->links.items[i];
    require(checker, node, needed < checker->program->launches.count, "follows a launch that does not exist");
    require(checker, node, checker->listed_by[needed] != index, "has the same edge twice");
    checker->listed_by[needed] = index;
    const launch_t *launch = launch_at(checker, needed);
    if (launch->segment != segment) {
      require(checker, node, launch->segment < segment && launch->marked && launch->event != NONE,
              "follows a launch of another segment whose end it cannot see");
      continue;
    }
    require(checker, node, checker->node_of[needed] < index, "follows a launch that is not before it");
    require(checker, node, first_launch(checker, &checker->replay->nodes.items[checker->node_of[needed]]) == launch,
            "names a node by another launch than its first");
    dag_add_edge(&checker->order, checker->node_of[needed], index);
  }
}

static void build_order(checker_t *checker) {
  dag_init(&checker->order, checker->verifier, checker->replay->nodes.count);
  for (uint32_t index = 0; index < checker->replay->nodes.count; index++) add_needs(checker, index);
  (void)dag_finish(&checker->order); /* Each edge leads to a later node, so there is no cycle. */
}

static void add_unproved_needs(checker_t *checker, const launch_t *launch) {
  FOR_RANGE (i, launch->needs) ARRAY_PUSH(checker->arena, checker->unproved, checker->program->links.items[i]);
}

/* A join that was left out is followed by following all that it needs, or a node that is known to do so. */
static void look_through_join(checker_t *checker, uint32_t join, uint32_t index) {
  uint32_t follower = checker->follower_of[join];
  checker->follower_of[join] = index;
  if (follower == index) return;
  if (follower == NONE || !dag_reaches_soon(&checker->order, follower, index, STEPS_TO_FOLLOWER))
    add_unproved_needs(checker, launch_at(checker, join));
}

/* No node is its own ancestor, so this also shows that a node's launches are independent. */
static void check_order(checker_t *checker, uint32_t index) {
  const replay_node_t *node = &checker->replay->nodes.items[index];
  FOR_RANGE (i, node->needs) checker->listed_by[checker->replay->links.items[i]] = index;
  FOR_RANGE (i, node->launches) add_unproved_needs(checker, launch_at(checker, checker->replay->links.items[i]));
  while (checker->unproved.count) {
    checker->verifier->work++;
    checker->unproved.count--;
    uint32_t needed = checker->unproved.items[checker->unproved.count];
    bool follows = true;
    if (launch_at(checker, needed)->segment != first_launch(checker, node)->segment)
      follows = checker->listed_by[needed] == index;
    else if (checker->node_of[needed] != NONE) follows = dag_reaches(&checker->order, checker->node_of[needed], index);
    else look_through_join(checker, needed, index);
    if (!follows)
      FAIL("in the replay, %s does not follow %s", launch_label(checker, first_launch(checker, node)).text,
           launch_label(checker, launch_at(checker, needed)).text);
  }
}

/* Variants --------------------------------------------------------------------------------------------------------- */

static bool are_alike(const checker_t *checker, const launch_t *a, const launch_t *b) {
  const node_decl_t *x = declared_node(checker, a), *y = declared_node(checker, b);
  return a->device == b->device && x->kernel == y->kernel && x->shared_bytes == y->shared_bytes &&
         memcmp(&x->block, &y->block, sizeof x->block) == 0;
}

static void check_variant(checker_t *checker, const replay_node_t *node) {
  const launch_t *first = first_launch(checker, node);
  require(checker, node, node->launches.count == 1 || node->variant == VARIANT_INDIRECT,
          "is merged with another launch, but is not indirect");
  if (node->variant == VARIANT_PLAIN) return;
  for (uint32_t i = 0; i < node->launches.count; i++) {
    const launch_t *launch = replay_node_launch(checker->program, checker->replay, node, i);
    require(checker, node, launch_is_simple_kernel(checker->program, launch),
            "has a variant, but is not a simple kernel");
    require(checker, node, are_alike(checker, first, launch), "is merged with a launch of another kind");
  }
  const variant_facts_t *variants = &checker->replay->variants[declared_node(checker, first)->kernel];
  require(checker, node, !variants->declined[node->variant].why, "uses a variant that was declined");
  require(checker, node, node->variant == VARIANT_INDIRECT || first->members.count == 1,
          "is a batch, which the early variant cannot run");
}

/* A plain kernel may have loads that move above its wait, so it must not start while the kernel before it runs. */
static void check_early_start(checker_t *checker, const replay_node_t *node) {
  const program_t *program = checker->program;
  const launch_t *launch = first_launch(checker, node);
  bool variant_waits = node->variant != VARIANT_PLAIN && checker->machine->devices[launch->device].has_early_starts;
  require(checker, node, variant_waits || !node->releases, "releases, but is no variant that waits");
  if (!node->starts_early || variant_waits) return;
  require(checker, node,
          node->variant == VARIANT_PLAIN && launch_is_simple_kernel(program, launch) &&
              program->kernels[declared_node(checker, launch)->kernel].waits,
          "starts early, but does not wait");
  FOR_RANGE (i, node->needs) {
    uint32_t needed = checker->replay->links.items[i];
    if (!replay_edge_may_be_early(program, launch_at(checker, needed), launch)) continue;
    require(checker, node, !checker->replay->nodes.items[checker->node_of[needed]].releases,
            "is released, but is no variant");
  }
}

/* Records ---------------------------------------------------------------------------------------------------------- */

/* A run that shifts a replica of a batch does not replay its segment, so such addresses count as fixed. */
static bool op_varies(const program_t *program, const launch_t *launch, const operation_t *op) {
  bool streams_if_shifted = launch->shifts && program->segments.items[launch->segment].shifts;
  return op_takes_params_or_bindings(program, op) || (op_uses_shifting_replica(program, op) && !streams_if_shifted);
}

static void check_members(checker_t *checker, const replay_node_t *node) {
  const program_t *program = checker->program;
  bool is_indirect = node->variant == VARIANT_INDIRECT;
  uint32_t member_count = 0;
  FOR_RANGE (link, node->launches) {
    const launch_t *launch = launch_at(checker, checker->replay->links.items[link]);
    bool is_updated = is_indirect ? checker->replay->tables.items[node->table].varies : launch->varies;
    member_count += launch->members.count;
    FOR_RANGE (i, launch->members) {
      const operation_t *op = &program->ops.items[program->links.items[i]];
      require(checker, node, is_updated || !op_varies(program, launch, op),
              "has arguments that vary, but is neither patched nor in a varying table");
      if (!is_indirect) continue;
      kedge_dim grid = op_node(program, op)->grid;
      require(checker, node, grid.x <= node->grid.x && grid.y <= node->grid.y && grid.z <= node->grid.z,
              "has a grid that is too small for one of its records");
    }
  }
  require(checker, node, !is_indirect || node->record_count == member_count, "has the wrong number of records");
}

static void check_records(checker_t *checker, const replay_node_t *node) {
  const replay_t *replay = checker->replay;
  const launch_t *launch = first_launch(checker, node);
  range_t tables = replay->segments.items[launch->segment].tables;
  require(checker, node, node->table - tables.first < tables.count, "has its records in no table of its segment");
  const replay_table_t *table = &replay->tables.items[node->table];
  const variant_facts_t *variants = &replay->variants[declared_node(checker, launch)->kernel];
  size_t size = (size_t)node->record_count * variants->record_size;
  require(checker, node, table->device == launch->device, "has its records on another device");
  require(checker, node, size <= table->size && node->first_record <= table->size - size,
          "has records that do not fit their table");
  require(checker, node, (table->offset + node->first_record) % variants->record_alignment == 0,
          "has records that are not aligned");
  require(checker, node,
          (uint64_t)node->grid.z * node->record_count <= checker->machine->devices[launch->device].max_grid.z,
          "has more records than a grid can stack");
  ARRAY_PUSH(checker->arena, checker->record_extents,
             (extent_t){node->table, node->first_record, node->first_record + size});
}

static void add_table_extent(checker_t *checker, memory_id_t memory, size_t offset, size_t size) {
  size_t room = memory < MEMORY_COUNT ? checker->replay->table_sizes[memory] : 0;
  if (size > room || offset > room - size) FAIL("a table of the replay does not fit its block");
  ARRAY_PUSH(checker->arena, checker->table_extents, (extent_t){memory, offset, offset + size});
}

static int compare_extents(const void *left, const void *right) {
  const extent_t *a = left, *b = right;
  if (a->space != b->space) return a->space < b->space ? -1 : 1;
  return (a->begin > b->begin) - (a->begin < b->begin);
}

static void check_disjoint(checker_t *checker, extents_t extents, const char *noun) {
  if (!extents.count) return;
  qsort(extents.items, extents.count, sizeof(extent_t), compare_extents);
  for (const extent_t *extent = extents.items + 1; extent < extents.items + extents.count; extent++)
    if (extent[-1].space == extent->space && extent[-1].end > extent->begin) FAIL("%s of the replay overlap", noun);
}

static void check_tables(checker_t *checker) {
  const replay_t *replay = checker->replay;
  uint32_t queued = checker->program->has_host_work ? 1 : checker->most_queued;
  if (replay->staging_copies < MAX(queued, 2)) FAIL("the replay has too few staging copies for its queued runs");
  FOR_EACH (table, replay->tables) {
    add_table_extent(checker, table->device, table->offset, table->size);
    if (table->varies) add_table_extent(checker, MEMORY_PINNED, table->staging, replay->staging_copies * table->size);
  }
  check_disjoint(checker, checker->table_extents, "tables");
  check_disjoint(checker, checker->record_extents, "records");
}

/* The whole -------------------------------------------------------------------------------------------------------- */

static void check_replay(void *context) {
  checker_t *checker = context;
  uint32_t launch_count = checker->program->launches.count;
  checker->node_of = arena_indices(checker->arena, launch_count);
  checker->listed_by = arena_indices(checker->arena, launch_count);
  checker->follower_of = arena_indices(checker->arena, launch_count);
  check_each_launch_once(checker);
  build_order(checker);
  for (uint32_t index = 0; index < checker->replay->nodes.count; index++) {
    const replay_node_t *node = &checker->replay->nodes.items[index];
    check_order(checker, index);
    check_variant(checker, node);
    check_early_start(checker, node);
    if (node->variant == VARIANT_INDIRECT) check_records(checker, node);
    check_members(checker, node);
  }
  check_tables(checker);
  const replay_node_t *delaying = find_node_that_delays_callback(checker->verifier, checker->replay);
  require(checker, delaying, !delaying, "is merged with a launch that other callbacks follow");
}

kedge_status verify_replay_counted(const replay_t *replay, const program_t *program, const machine_t *machine,
                                   uint32_t most_queued, uint64_t *work, kedge_error *error) {
  trap_t trap = {0};
  verifier_t verifier = {
      .arena = {.trap = &trap}, .program = program, .declared = program->declared, .machine = machine};
  checker_t checker = {&verifier, &verifier.arena, program, replay, machine, most_queued};
  trap_call(&trap, check_replay, &checker);
  arena_clear(&verifier.arena);
  *work = verifier.work;
  return error_copy(error, &trap.error);
}

kedge_status verify_replay(const replay_t *replay, const program_t *program, const machine_t *machine,
                           uint32_t most_queued, kedge_error *error) {
  uint64_t work;
  return verify_replay_counted(replay, program, machine, most_queued, &work, error);
}
