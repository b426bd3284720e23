/* A memory limit never orders one rendezvous behind another. */
#include "suite.h"

#include <stdlib.h>

enum { COUNT = 32, BYTES = COUNT * sizeof(double), MOST_CALLBACKS = 32, MOST_RUNS = 3 };

static int never_called(kedge_task *task) { return kedge_task_fail(task, "a scene cannot run"); }

static kedge_node add_callback(scene_t *scene, const char *name, bool rendezvous, kedge_arg view) {
  return KEDGE_ADD_CALLBACK(scene->graph, .name = name, .call = never_called, .args = KEDGE_ARGS(view),
                            .rendezvous = rendezvous);
}

/* The limit is for each run in flight. */
static kedge_status plan_within(scene_t *scene, size_t limit) {
  for (int i = 0; i < scene->machine.device_count; i++)
    scene->machine.devices[i].memory_limit = limit * scene->machine.max_in_flight;
  kedge_status status = scene_plan(scene, NULL);
  if (!status) cr_assert(!scene_verify(scene), "%s", scene->error.message);
  return status;
}

/* For each callback of the last run in flight, and for each run: a mask of the callbacks of that run that it follows. A
 * callback counts as following itself. Callbacks are numbered as they were added. */
typedef struct {
  uint32_t follows[MOST_CALLBACKS][MOST_RUNS];
} callback_order_t;

static callback_order_t order_of_callbacks(const scene_t *scene) {
  const program_t *program = &scene->program;
  int runs = scene->machine.max_in_flight;
  uint32_t(*follows)[MOST_RUNS][MOST_RUNS] = calloc(program->ops.count, sizeof *follows); /* op, its run, their run */
  cr_assert(follows);
  for (int run = 0; run < runs; run++) {
    for (uint32_t op = 0, count = 0; op < program->ops.count; op++)
      if (program->ops.items[op].kind == OP_CALLBACK) follows[op][run][run] = 1U << count++;
    for (int theirs = 0; theirs <= run; theirs++) {
      FOR_EACH (edge, program->cross_run)
        if (run) follows[edge->to][run][theirs] |= follows[edge->from][run - 1][theirs];
      FOR_EACH (op, program->order)
        FOR_RANGE (i, program->ops.items[*op].edges)
          follows[*op][run][theirs] |= follows[program->edges.items[i].from][run][theirs];
    }
  }
  callback_order_t found = {0};
  for (uint32_t op = 0, at = 0; op < program->ops.count; op++)
    if (program->ops.items[op].kind == OP_CALLBACK)
      memcpy(found.follows[at++], follows[op][runs - 1], sizeof *found.follows);
  free(follows);
  return found;
}

static scene_t *receive_then_unrelated_send(bool rendezvous) {
  scene_t *scene = nvlink_scene(1);
  kedge_view in = scene_add_scratch(scene, "in", COUNT), out = scene_add_scratch(scene, "out", COUNT);
  add_callback(scene, "receive", rendezvous, kedge_write(in));
  ADD_ON(scene, 0, "use", kedge_read(in));
  ADD_ON(scene, 0, "make", kedge_write(out));
  add_callback(scene, "send", rendezvous, kedge_read(out));
  return scene;
}

Test(rendezvous, a_send_hands_its_space_to_an_earlier_receive) {
  for (int rendezvous = 0; rendezvous < 2; rendezvous++) {
    scene_t *scene = receive_then_unrelated_send(rendezvous);
    cr_assert(!plan_within(scene, BYTES), "%s", scene->error.message);
    cr_expect_eq(scene->program.block_sizes[0], BYTES);
    cr_expect_eq(order_of_callbacks(scene).follows[1][0], rendezvous ? 2 : 3);
    scene_destroy(scene);
  }
}

/* Returns the indices of its receive and its send. */
static node_edge_t add_relay(scene_t *scene, const char *name) {
  kedge_view data = scene_add_scratch(scene, "data", COUNT);
  kedge_node receive = add_callback(scene, name, true, kedge_write(data));
  ADD_ON(scene, 0, "change", kedge_update(data));
  return (node_edge_t){receive.index, add_callback(scene, "send", true, kedge_read(data)).index};
}

Test(rendezvous, relays_that_cannot_fit_apart_are_refused_until_an_edge_relates_them) {
  scene_t *scene = nvlink_scene(1);
  node_edge_t first = add_relay(scene, "first"), second = add_relay(scene, "second");
  cr_assert_eq(plan_within(scene, BYTES), KEDGE_ERROR_NO_MEMORY);
  cr_expect_str_eq(scene->error.message,
                   "enqueue \"change\" needs 512 bytes on device 0, with scratch \"data\" and what waits for callback "
                   "\"first\", for 1 run in flight, but may have 256: add an edge from that node if waiting for it "
                   "cannot deadlock, or raise memory_limit");
  uint32_t id = scene->graph->declared->id;
  kedge_add_edge(scene->graph, (kedge_node){id, first.before}, (kedge_node){id, second.before});
  cr_expect(!plan_within(scene, BYTES), "%s", scene->error.message);
  scene_destroy(scene);
}

/* The state that one run makes is what the next sends. */
Test(rendezvous, what_leads_to_the_next_runs_send_goes_before_an_unrelated_receive) {
  scene_t *scene = nvlink_scene(1);
  scene->machine.max_in_flight = 2;
  kedge_view state = scene_add_home(scene, "state", MEMORY_PINNED, COUNT, 1),
             in = scene_add_scratch(scene, "in", COUNT);
  add_callback(scene, "send", true, kedge_read(state));
  add_callback(scene, "receive", true, kedge_write(in));
  ADD_ON(scene, 0, "use", kedge_read(in));
  ADD_ON(scene, 0, "next state", kedge_write(state));
  cr_assert(!plan_within(scene, BYTES), "%s", scene->error.message);
  cr_expect_eq(order_of_callbacks(scene).follows[0][0], 1, "only the send before");
  scene_destroy(scene);
}

Test(rendezvous, what_follows_the_previous_run_keeps_its_space_from_an_unrelated_send) {
  scene_t *scene = nvlink_scene(1);
  for (int i = 0; i < 2; i++) {
    kedge_view state = scene_add_home(scene, "state", MEMORY_PINNED, COUNT, 1);
    ADD_ON(scene, 0, "step", kedge_update(state));
    add_callback(scene, "send", true, kedge_read(state));
  }
  cr_expect(!plan_within(scene, BYTES), "%s", scene->error.message);
  scene->machine.max_in_flight = 2;
  cr_expect_eq(plan_within(scene, BYTES), KEDGE_ERROR_NO_MEMORY);
  cr_expect(strstr(scene->error.message, "set max_in_flight to 1"), "%s", scene->error.message);
  scene_destroy(scene);
}

Test(rendezvous, receives_that_no_send_follows_stream_through_one_tile) {
  scene_t *scene = nvlink_scene(1);
  for (int i = 0; i < 200; i++) {
    kedge_view tile = scene_add_scratch(scene, "tile", COUNT), weights = scene_add_scratch(scene, "weights", COUNT);
    ADD_ON(scene, 0, "weigh", kedge_write(weights));
    ADD_ON(scene, 0, "look", kedge_read(weights));
    add_callback(scene, "receive", true, kedge_write(tile));
    ADD_ON(scene, 0, "use", kedge_read(tile), kedge_read(weights));
  }
  cr_expect(!plan_within(scene, (size_t)2 * BYTES), "%s", scene->error.message);
  scene_destroy(scene);
}

Test(rendezvous, too_many_under_a_limit_are_refused) {
  scene_t *scene = nvlink_scene(1);
  for (int i = 0; i < 25000; i++) add_relay(scene, "receive");
  cr_expect_eq(plan_within(scene, BYTES), KEDGE_ERROR_LIMIT);
  cr_expect(strstr(scene->error.message, "50000 rendezvous"), "%s", scene->error.message);
  scene_destroy(scene);
}

/* Each node makes a buffer, by a receive or from up to two earlier ones, or sends one. Where runs overlap, some
 * nodes use homes instead. */
static scene_t *draw_scene(unsigned seed, int runs, bool rendezvous) {
  enum { NODES = 24, HOMES = 4 };
  scene_t *scene = nvlink_scene(1 + rand_r(&seed) % 2);
  kedge_view made[NODES] = {0}, homes[HOMES];
  scene->machine.max_in_flight = runs;
  for (int i = 0; i < HOMES; i++) homes[i] = scene_add_home(scene, NULL, i % 2 ? MEMORY_PINNED : 0, COUNT, 1);
  for (int node = 0, count = 0; node < NODES; node++) {
    int kind = rand_r(&seed) % (count ? 8 : 2), device = rand_r(&seed) % scene->machine.device_count;
    kedge_view from[2] = {0};
    for (int i = 0; count && i < 2; i++) {
      int back = rand_r(&seed) % 3;
      from[i] = made[MAX(count - 1 - back, 0)];
    }
    if (runs > 1 && rand_r(&seed) % 6 == 0) from[0] = homes[rand_r(&seed) % HOMES];
    if (kind == 2) {
      add_callback(scene, "send", rendezvous, kedge_read(from[0]));
      continue;
    }
    if (runs > 1 && rand_r(&seed) % 6 == 0) made[count] = homes[rand_r(&seed) % HOMES];
    else made[count] = scene_add_scratch(scene, NULL, COUNT * (1 + rand_r(&seed) % 3));
    kedge_arg to = kedge_write(made[count++]);
    if (kind == 0) add_callback(scene, "receive", rendezvous, to);
    else if (kind == 1 || kind == 3) ADD_ON(scene, device, NULL, to);
    else if (kind == 4) ADD_ON(scene, device, NULL, to, kedge_read(from[0]), kedge_read(from[1]));
    else ADD_ON(scene, device, NULL, to, kedge_read(from[0]));
  }
  return scene;
}

typedef struct {
  int fitted, reordered;
} tally_t;

static void try_falling_limits(scene_t *scene, tally_t *counts) {
  cr_assert(!plan_within(scene, SIZE_MAX / MOST_RUNS));
  const callback_order_t declared = order_of_callbacks(scene);
  for (size_t limit = MAX(scene->program.block_sizes[0], scene->program.block_sizes[1]); limit > BYTES;) {
    limit -= BYTES;
    kedge_status status = plan_within(scene, limit);
    cr_assert(!status || status == KEDGE_ERROR_NO_MEMORY, "%s", scene->error.message);
    if (status) continue;
    cr_assert_leq(MAX(scene->program.block_sizes[0], scene->program.block_sizes[1]), limit);
    const callback_order_t limited = order_of_callbacks(scene);
    counts->fitted++;
    counts->reordered += memcmp(&declared, &limited, sizeof declared) != 0;
  }
  scene_destroy(scene);
}

Test(rendezvous, random_graphs_keep_their_order_under_any_limit_that_they_fit) {
  for (int runs = 1; runs <= MOST_RUNS; runs++) {
    tally_t plain = {0}, marked = {0};
    for (unsigned seed = 1; seed <= 150; seed++) {
      try_falling_limits(draw_scene(seed, runs, false), &plain);
      try_falling_limits(draw_scene(seed, runs, true), &marked);
      cr_assert_eq(marked.reordered, 0, "with seed %u and %d runs in flight", seed, runs);
    }
    printf("%d in flight: of %d plans under a limit, %d order their callbacks anew; as rendezvous %d fit\n", runs,
           plain.fitted, plain.reordered, marked.fitted);
    cr_expect_gt(plain.reordered, plain.fitted / 4);
    cr_expect_gt(marked.fitted, plain.fitted - plain.reordered);
  }
}

static void add_enqueue(scene_t *scene, bool rendezvous, bool replayable, kedge_arg view) {
  KEDGE_ADD_ENQUEUE(scene->graph, .call = never_called, .args = KEDGE_ARGS(view), .replayable = replayable,
                    .rendezvous = rendezvous);
}

Test(rendezvous, enqueue_nodes_are_kept_apart_as_callbacks_are) {
  for (int rendezvous = 0; rendezvous < 2; rendezvous++) {
    scene_t *scene = nvlink_scene(1);
    for (int i = 0; i < 2; i++) add_enqueue(scene, rendezvous, true, kedge_write(scene_add_scratch(scene, "x", COUNT)));
    cr_expect_eq(plan_within(scene, BYTES), rendezvous ? KEDGE_ERROR_NO_MEMORY : KEDGE_OK);
    scene_destroy(scene);
  }
}

/* There are more nodes than lanes, and each is a segment. */
Test(rendezvous, enqueue_node_holds_up_no_stream_of_other_work) {
  scene_t *scene = nvlink_scene(1);
  for (int i = 0; i < 100; i++) add_enqueue(scene, !i, false, kedge_write(scene_add_scratch(scene, "x", COUNT)));
  cr_assert(!plan_within(scene, 100 * BYTES));
  const program_t *program = &scene->program;
  const launch_t *waiting = &program->launches.items[program->ops.items[0].launch];
  FOR_EACH (launch, program->launches) {
    cr_expect_eq(launch->lane == waiting->lane, launch == waiting);
    cr_expect_eq(program->segments.items[launch->segment].origin == program->segments.items[waiting->segment].origin,
                 launch == waiting);
  }
  scene_destroy(scene);
}
