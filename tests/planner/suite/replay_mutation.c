/* The verifier objects to each kind of damage to a replay, and for the right reason. */
#include "replay_suite.h"

/*   pair (2 launches) -> varying (2) -> early -> declined -> waiting -> callback -> later
 *   wide -----------------------------------------------------------------------> later, in another segment */
static replay_scene_t *replays;
static replay_t *replay;
static program_t *program;
static replay_node_t *pair, *varying, *wide, *early, *declined, *waiting, *later;

static void begin(void) {
  replays = replay_scene_create(2);
  kedge_node pairs[2], varyings[2], wides[2];
  for (int i = 0; i < 2; i++) {
    pairs[i] = ADD_LAUNCH(replays, .grid = {3 + i});
    varyings[i] = after(replays, pairs[i], ADD_LAUNCH(replays, .varies = i == 1));
    wides[i] = ADD_LAUNCH(replays, .kernel = KERNEL_WIDE);
  }
  kedge_node middle = after(replays, varyings[0], after(replays, varyings[1], ADD_LAUNCH(replays, 0)));
  kedge_node plain = after(replays, middle, ADD_LAUNCH(replays, .kernel = KERNEL_DECLINED, .varies = true));
  kedge_node waits = after(replays, plain, ADD_LAUNCH(replays, .kernel = KERNEL_WAITING));
  kedge_node callback = after(replays, waits, scene_add_callback(replays->scene, NULL, 1, (kedge_args){0}));
  kedge_node last = after(replays, wides[0], after(replays, callback, ADD_LAUNCH(replays, 0)));
  plan_and_verify_replay(replays);
  replay = &replays->replay;
  program = &replays->scene->program;
  pair = replay_node_of(replays, pairs[0]);
  varying = replay_node_of(replays, varyings[0]);
  wide = replay_node_of(replays, wides[0]);
  early = replay_node_of(replays, middle);
  declined = replay_node_of(replays, plain);
  waiting = replay_node_of(replays, waits);
  later = replay_node_of(replays, last);
}

static void end(void) { replay_scene_destroy(replays); }

TestSuite(replay_mutation, .init = begin, .fini = end);

static void expect_objection(const char *words) {
  cr_expect_eq(replay_scene_verify(replays), KEDGE_ERROR_CHECK, "no objection that it %s", words);
  cr_expect(strstr(replays->scene->error.message, words), "'%s' is not in: %s", words, replays->scene->error.message);
}

/* Gives a field a wrong value, expects the objection, and puts the right value back. */
#define EXPECT_CAUGHT(field, wrong, words) \
  do {                                     \
    __typeof__(field) right = (field);     \
    (field) = (wrong);                     \
    expect_objection(words);               \
    (field) = right;                       \
  } while (0)

static uint32_t *launch_link(const replay_node_t *node, uint32_t i) {
  return &replay->links.items[node->launches.first + i];
}
static uint32_t *need_link(const replay_node_t *node) { return &replay->links.items[node->needs.first]; }
static launch_t *launch_in(const replay_node_t *node, uint32_t i) {
  return &program->launches.items[*launch_link(node, i)];
}
static node_decl_t *declared_in(const replay_node_t *node, uint32_t i) {
  return (node_decl_t *)op_node(program, launch_op(program, launch_in(node, i)));
}

Test(replay_mutation, launches) {
  EXPECT_CAUGHT(pair->launches.count, 1, "leaves out");
  EXPECT_CAUGHT(pair->launches.count, 0, "malformed");
  EXPECT_CAUGHT(*launch_link(pair, 1), *launch_link(pair, 0), "twice");
  EXPECT_CAUGHT(*launch_link(pair, 1), *launch_link(later, 0), "not in its segment");
  EXPECT_CAUGHT(replay->segments.count, 1, "other segments");
  EXPECT_CAUGHT(replay->segments.items[1].nodes.first, 0, "malformed");
}

Test(replay_mutation, merges) {
  EXPECT_CAUGHT(pair->variant, VARIANT_EARLY, "is not indirect");
  EXPECT_CAUGHT(declared_in(pair, 1)->block.x, 64, "of another kind");
  EXPECT_CAUGHT(declared_in(pair, 1)->shared_bytes, 64, "of another kind");
  EXPECT_CAUGHT(declared_in(pair, 1)->kernel, declared_in(wide, 0)->kernel, "of another kind");
  EXPECT_CAUGHT(launch_in(pair, 1)->device, 1, "of another kind");
  EXPECT_CAUGHT(declared_in(pair, 1)->cooperative, true, "not a simple kernel");
  EXPECT_CAUGHT(launch_in(pair, 1)->needs, launch_in(varying, 0)->needs, "does not follow");
}

/* Without its edge, one launch of the pair no longer has the callback after it. */
Test(replay_mutation, callbacks) {
  const operation_t *second = launch_op(program, launch_in(varying, 1));
  EXPECT_CAUGHT(program->edges.items[second->edges.first].from, launch_member(program, launch_in(pair, 0), 0),
                "other callbacks follow");
}

Test(replay_mutation, edges) {
  EXPECT_CAUGHT(early->needs.count, 0, "does not follow");
  EXPECT_CAUGHT(later->needs.count, 0, "does not follow");
  EXPECT_CAUGHT(*need_link(early), *launch_link(pair, 0), "does not follow");
  EXPECT_CAUGHT(*need_link(early), *launch_link(waiting, 0), "not before it");
  EXPECT_CAUGHT(*need_link(early), *launch_link(varying, 1), "than its first");
  EXPECT_CAUGHT(*need_link(early), NONE, "does not exist");
  EXPECT_CAUGHT(*need_link(later), *launch_link(pair, 0), "cannot see");
  uint32_t needed = *need_link(early), first = ARRAY_PUSH(&replays->scene->arena, replay->links, needed);
  ARRAY_PUSH(&replays->scene->arena, replay->links, needed);
  EXPECT_CAUGHT(early->needs, ((range_t){first, 2}), "same edge twice");
}

Test(replay_mutation, variants) {
  EXPECT_CAUGHT(declined->starts_early, true, "does not wait");
  EXPECT_CAUGHT(declined->releases, true, "releases, but");
  EXPECT_CAUGHT(declined->variant, VARIANT_EARLY, "was declined");
  EXPECT_CAUGHT(replays->scene->machine.devices[0].has_early_starts, false, "releases, but");
  replays->kernels[declared_in(early, 0)->kernel].waits = true;
  EXPECT_CAUGHT(early->variant, VARIANT_PLAIN, "is released");
}

Test(replay_mutation, records) {
  replay_table_t *table = &replay->tables.items[pair->table];
  EXPECT_CAUGHT(pair->table, NONE, "in no table");
  EXPECT_CAUGHT(pair->record_count, 1, "wrong number of records");
  EXPECT_CAUGHT(pair->grid.x, 3, "too small");
  EXPECT_CAUGHT(pair->grid.z, 40000, "than a grid can stack");
  EXPECT_CAUGHT(pair->first_record, table->size, "do not fit");
  EXPECT_CAUGHT(table->device, 1, "on another device");
  EXPECT_CAUGHT(table->offset, table->offset + 4, "not aligned");
  table->size += 256;
  replay->table_sizes[0] += 256;
  replay->tables.items[varying->table].offset += 256;
  cr_assert_eq(replay_scene_verify(replays), KEDGE_OK, "%s", replays->scene->error.message);
  EXPECT_CAUGHT(replay->tables.items[varying->table].offset, table->offset, "tables of the replay overlap");
}

Test(replay_mutation, overlapping_records) {
  replay_scene_destroy(replays);
  replays = replay_scene_create(1);
  replay_scene_add_stencil(replays, (test_launch_t){0}, 2, 2, 1);
  replay_node_t *nodes = plan_and_verify_replay(replays)->nodes.items;
  EXPECT_CAUGHT(nodes[1].first_record, nodes[1].first_record - 8, "records of the replay overlap");
}

Test(replay_mutation, what_varies) {
  EXPECT_CAUGHT(replay->tables.items[varying->table].varies, false, "neither patched nor");
  EXPECT_CAUGHT(launch_in(declined, 0)->varies, false, "neither patched nor");
  EXPECT_CAUGHT(replay->staging_copies, 1, "too few staging copies");
  EXPECT_CAUGHT(replay->table_sizes[MEMORY_PINNED], replay->table_sizes[MEMORY_PINNED] - 1, "does not fit its block");
  EXPECT_CAUGHT(program->has_host_work, false, "too few staging copies");
}

/* Edges of random programs ----------------------------------------------------------------------------------------- */

/* A slow judge for at most 64 launches, which compares two transitive closures. */
static bool keeps_order_within_segments(void) {
  uint64_t needed[64] = {0}, followed[64] = {0}, with_node = 0;
  for (uint32_t launch = 0; launch < program->launches.count; launch++)
    FOR_RANGE (i, program->launches.items[launch].needs) {
      uint32_t earlier = program->links.items[i];
      if (program->launches.items[earlier].segment == program->launches.items[launch].segment)
        needed[launch] |= needed[earlier] | bit(earlier);
    }
  FOR_EACH (node, replay->nodes) {
    uint64_t members = 0, before = 0;
    FOR_RANGE (i, node->launches) members |= bit(replay->links.items[i]);
    FOR_RANGE (i, node->needs) before |= followed[replay->links.items[i]];
    FOR_RANGE (i, node->launches) {
      if (needed[replay->links.items[i]] & with_node & ~before) return false;
      followed[replay->links.items[i]] = before | members;
    }
    with_node |= members;
  }
  return true;
}

Test(replay_mutation, each_lost_edge_of_random_programs) {
  uint32_t caught = 0;
  for (uint64_t seed = 1; seed <= 100; seed++) {
    replay_scene_destroy(replays);
    replays = replay_scene_create(1);
    replay_scene_add_random(replays, seed, 60);
    plan_and_verify_replay(replays);
    replay = &replays->replay;
    program = &replays->scene->program;
    cr_assert(program->launches.count <= 64 && keeps_order_within_segments(), "seed %d", (int)seed);
    FOR_EACH (node, replay->nodes)
      FOR_RANGE (i, node->needs) {
        uint32_t *links = replay->links.items, lost = links[i];
        if (program->launches.items[lost].segment != launch_in(node, 0)->segment) continue;
        node->needs.count--;
        links[i] = links[node->needs.first + node->needs.count];
        if (!keeps_order_within_segments()) {
          expect_objection("does not follow");
          caught++;
        }
        links[i] = lost;
        node->needs.count++;
      }
  }
  cr_expect_gt(caught, 1000);
}
