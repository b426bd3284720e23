/* The worked examples in the planner's comments are true. */
#include "suite.h"

enum { MIB = 1 << 20, DOUBLES_IN_MIB = MIB / sizeof(double) };

/* In these graphs each node becomes one operation, which has the node's index. */
static const edge_t *find_edge(const scene_t *scene, uint32_t from, uint32_t to) {
  FOR_EACH (edge, scene->program.edges)
    if (edge->from == from && edge->to == to) return edge;
  return NULL;
}

static void expect_edge(const scene_t *scene, kedge_node from, kedge_node to, edge_reason_t reason) {
  const edge_t *edge = find_edge(scene, from.index, to.index);
  cr_expect(edge && edge->reason == reason, "from %u to %u", from.index, to.index);
}

static size_t offset_on_device(const scene_t *scene, kedge_view view) {
  FOR_EACH (replica, scene->program.replicas)
    if (replica->buffer == view.buffer && memory_is_device(replica->memory)) return replica->offset;
  cr_assert_fail("buffer %u has no replica on a device", view.buffer);
  return 0;
}

Test(examples, hazards) {
  scene_t *scene = nvlink_scene(1);
  kedge_view x = scene_add_scratch(scene, "x", 8);
  kedge_node a = ADD_ON(scene, 0, "A", kedge_write(x));
  kedge_node b = ADD_ON(scene, 0, "B", kedge_read(kedge_slice(x, 0, 4)));
  kedge_node c = ADD_ON(scene, 0, "C", kedge_write(kedge_slice(x, 2, 4)));
  kedge_node d = ADD_ON(scene, 0, "D", kedge_read(kedge_slice(x, 4, 4)));
  plan_and_verify(scene);
  cr_expect_eq(scene->program.edges.count, 5);
  expect_edge(scene, a, b, REASON_RAW);
  expect_edge(scene, b, c, REASON_WAR);
  expect_edge(scene, a, c, REASON_WAW);
  expect_edge(scene, c, d, REASON_RAW);
  expect_edge(scene, a, d, REASON_RAW);
  scene_destroy(scene);
}

Test(examples, segments) {
  scene_t *scene = nvlink_scene(1);
  kedge_node kernels[5];
  for (int i = 0; i < 5; i++) kernels[i] = scene_add_enqueue(scene, "K", KEDGE_DEVICE(0), 100, (kedge_args){0});
  kedge_node f = scene_add_callback(scene, "f", 0, (kedge_args){0});
  kedge_node g = scene_add_callback(scene, "g", 0, (kedge_args){0});
  const kedge_node edges[][2] = {{kernels[0], f},          {f, kernels[2]},          {kernels[2], kernels[3]},
                                 {kernels[0], kernels[1]}, {kernels[1], kernels[3]}, {kernels[3], kernels[4]},
                                 {g, kernels[4]}};
  for (size_t i = 0; i < COUNT_OF(edges); i++) kedge_add_edge(scene->graph, edges[i][0], edges[i][1]);
  plan_and_verify(scene);
  const uint32_t segments[] = {0, 0, 1, 1, 2};
  for (int i = 0; i < 5; i++) cr_expect_eq(scene->program.ops.items[kernels[i].index].segment, segments[i]);
  scene_destroy(scene);
}

Test(examples, packing) {
  scene_t *scene = nvlink_scene(1);
  kedge_view a = scene_add_scratch(scene, "a", DOUBLES_IN_MIB), b = scene_add_scratch(scene, "b", DOUBLES_IN_MIB);
  kedge_view c = scene_add_scratch(scene, "c", DOUBLES_IN_MIB), x = scene_add_scratch(scene, "x", DOUBLES_IN_MIB);
  ADD_ON(scene, 0, "A", kedge_write(a));
  ADD_ON(scene, 0, "B", kedge_read(a), kedge_write(b));
  kedge_node writes_c = ADD_ON(scene, 0, "C", kedge_read(b), kedge_write(c));
  kedge_node writes_x = ADD_ON(scene, 0, "X", kedge_write(x));
  ADD_ON(scene, 0, "Y", kedge_read(x));
  plan_and_verify(scene);
  cr_expect_eq(scene->program.block_sizes[0], (size_t)3 * MIB);
  cr_expect_eq(offset_on_device(scene, c), offset_on_device(scene, a));
  cr_expect_null(find_edge(scene, writes_c.index, writes_x.index));

  scene->machine.devices[0].memory_limit = (size_t)2 * MIB;
  plan_and_verify(scene);
  cr_expect_eq(offset_on_device(scene, x), offset_on_device(scene, b));
  expect_edge(scene, writes_c, writes_x, REASON_MEMORY);
  scene_destroy(scene);
}

static int wait_for_peer(kedge_task *task) { return kedge_task_fail(task, "a scene cannot run"); }

Test(examples, rendezvous) {
  scene_t *scene = nvlink_scene(1);
  scene->machine.devices[0].memory_limit = MIB;
  kedge_view x = scene_add_scratch(scene, "x", DOUBLES_IN_MIB), y = scene_add_scratch(scene, "y", DOUBLES_IN_MIB);
  KEDGE_ADD_CALLBACK(scene->graph, .call = wait_for_peer, .rendezvous = true, .args = KEDGE_ARGS(kedge_write(x)));
  ADD_ON(scene, 0, "A", kedge_read(x));
  ADD_ON(scene, 0, "B", kedge_write(y));
  KEDGE_ADD_CALLBACK(scene->graph, .call = wait_for_peer, .rendezvous = true, .args = KEDGE_ARGS(kedge_read(y)));
  plan_and_verify(scene);
  const program_t *program = &scene->program;
  int memory_edges = 0;
  FOR_EACH (edge, program->edges) {
    if (edge->reason != REASON_MEMORY) continue;
    memory_edges++;
    cr_expect_str_eq(op_label(program, edge->from).text, "transfer of \"y\"");
    cr_expect_str_eq(op_label(program, edge->to).text, "transfer of \"x\"");
  }
  cr_expect_eq(memory_edges, 1);
  scene_destroy(scene);
}
