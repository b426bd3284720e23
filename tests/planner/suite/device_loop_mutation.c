/* The verifier objects when the stages of a device loop are damaged. */
#include "body_scene.h"

KEDGE_DEFINE_KERNEL(never_launched, (int *, x)) { *x = 0; }

static body_scene_t *scene;
static device_loop_t loop;
static device_body_t *outer;

static void add_kernel(kedge_view view) {
  KEDGE_ADD_KERNEL(scene->graph, .kernel = KEDGE_KERNEL(never_launched), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_update(view)));
}

static void list_body(const kedge_plan *plan, uint32_t around) {
  const uint32_t index = loop.bodies.count;
  ARRAY_PUSH(
      &scene->arena, loop.bodies,
      (device_body_t){&plan->program, .index = index, .around = around, .control_op = plan->control->op, .end = 2});
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it has the type of `create_loop` */
static kedge_status decline_loop(backend_t *backend, const device_loop_t *planned, uint64_t *cells, void *device_cells,
                                 backend_loop_t **made, kedge_error *error) {
  (void)backend, (void)planned, (void)cells, (void)device_cells, (void)made;
  return error_set(error, KEDGE_ERROR_UNSUPPORTED, "a scene cannot run");
}

/* The loop has a kernel, a branch on what that wrote, and another kernel. The CPU backend runs no such loop, so the
 * scene only claims that it could. */
static void plan_loop(void) {
  scene = body_scene_create(1);
  static backend_ops_t ops;
  ops = *scene->runtime->backend->ops;
  ops.create_loop = decline_loop;
  scene->runtime->backend->ops = &ops;
  scene->runtime->backend->machine.has_conditionals = true;
  kedge_view x = body_scene_add_home(scene, "x", 1, 1, false);
  KEDGE_BEGIN_LOOP(scene->graph, .name = "outer", .count = 3);
  add_kernel(x);
  KEDGE_BEGIN_IF(scene->graph, .condition = {.view = x});
  add_kernel(x);
  kedge_end(scene->graph);
  add_kernel(x);
  kedge_end(scene->graph);
  body_scene_plan(scene);
  list_body(first_body(scene->plan), NONE);
  list_body(first_body(first_body(scene->plan)), 0);
  kedge_error error;
  cr_assert(!plan_device_loop(&loop, &scene->arena, &error) && !verify_device_loop(&loop, &error), "%s", error.message);
  outer = loop.bodies.items;
  cr_assert_geq(outer->stages.count, 3);
}

static void destroy_scene(void) { body_scene_destroy(scene); }

TestSuite(device_loop_mutation, .init = plan_loop, .fini = destroy_scene);

static void expect_objection(const char *words) {
  kedge_error error;
  kedge_status status = verify_device_loop(&loop, &error);
  cr_expect(status == KEDGE_ERROR_CHECK && strstr(error.message, words), "wanted \"%s\", and got: %s", words,
            status ? error.message : "no objection");
}

Test(device_loop_mutation, segment_or_branch_that_is_left_out_is_missed) {
  int mutants = 0;
  FOR_EACH (stage, loop.stages) {
    range_t *lists[] = {&stage->segments, &stage->inner};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
      if (!lists[i]->count) continue;
      lists[i]->count--;
      expect_objection("does not do step");
      lists[i]->count++;
      mutants++;
    }
  }
  cr_expect_eq(mutants, 4);
}

/* The last kernel moves up into the stage of the branch, and so would run beside it. */
Test(device_loop_mutation, segment_in_too_early_a_stage_is_found) {
  stage_t *last = &loop.stages.items[outer->stages.first + outer->stages.count - 1];
  cr_assert(last->segments.count == 1 && last[-1].inner.count == 1 && !last[-1].segments.count);
  outer->stage_of_step[loop.links.items[last->segments.first]]--;
  expect_objection("a stage that is not its own");
  last[-1].segments = last->segments;
  last->segments.count = 0;
  expect_objection("does not follow step");
}

Test(device_loop_mutation, stage_with_no_decision_is_found) {
  loop.stages.items[outer->stages.first + 1].decision = NONE;
  expect_objection("has no decision");
}

Test(device_loop_mutation, unrolled_body_with_work_that_always_runs_is_found) {
  for (device_body_t *body = outer; body < outer + loop.bodies.count; body++) {
    body->copies = 2;
    expect_objection("cannot turn off");
    body->copies = 1;
  }
}

Test(device_loop_mutation, work_on_another_device_is_found) {
  loop.device = 1;
  expect_objection("another device");
}
