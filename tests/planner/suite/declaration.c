/* Planning only reads a declaration, and a graph that grows leaves the declaration of its plans alone. */
#include "inspect/dump.h"
#include "suite.h"

#include <stdlib.h>

typedef struct {
  char *bytes;
  size_t size;
} text_t;

#define PUT_ARRAY(out, array) \
  if ((array).count) cr_assert_eq(fwrite((array).items, ARRAY_ITEM_SIZE(array), (array).count, out), (array).count)

/* Every byte of the declaration and of its arrays. */
static text_t bytes_of(const declaration_t *declared) {
  text_t text;
  FILE *out = open_memstream(&text.bytes, &text.size);
  cr_assert_eq(fwrite(declared, offsetof(declaration_t, references), 1, out), 1);
  PUT_ARRAY(out, declared->names);
  PUT_ARRAY(out, declared->values);
  PUT_ARRAY(out, declared->buffers);
  PUT_ARRAY(out, declared->nodes);
  PUT_ARRAY(out, declared->uses);
  PUT_ARRAY(out, declared->arguments);
  PUT_ARRAY(out, declared->edges);
  PUT_ARRAY(out, declared->kernels);
  PUT_ARRAY(out, declared->image_of);
  PUT_ARRAY(out, declared->images);
  cr_assert_eq(fclose(out), 0);
  return text;
}

/* The dump, and the layout of the records, which the dump leaves out. */
static text_t plan_to_text(scene_t *scene) {
  plan_and_verify(scene);
  const program_t *program = &scene->program;
  text_t text;
  FILE *out = open_memstream(&text.bytes, &text.size);
  program_dump(program, out);
  for (uint32_t i = 0; i < program->declared->arguments.count; i++)
    fprintf(out, "%u %u\n", program->arguments[i].offset, program->arguments[i].size);
  for (uint32_t i = 0; i < program->declared->nodes.count; i++) fprintf(out, "%u\n", program->record_sizes[i]);
  cr_assert_eq(fclose(out), 0);
  return text;
}

static void expect_equal_and_free(text_t first, text_t second) {
  cr_expect(first.size == second.size && memcmp(first.bytes, second.bytes, first.size) == 0);
  free(first.bytes);
  free(second.bytes);
}

/* Has all that the passes rewrite: a reduction, a field, a node with nothing to do, a split fill, and transfers. */
static scene_t *varied_scene(void) {
  scene_t *scene = nvlink_scene(2);
  add_heat(scene, 16, 2);
  kedge_view x = scene_add_home(scene, "x", MEMORY_PINNED, 8, 1);
  struct pair {
    double scale, shift;
  } pair = {0};
  kedge_arg shift = kedge_field(kedge_param(0, sizeof(double)), offsetof(struct pair, shift), sizeof(double));
  kedge_node sum = ADD_ON(scene, 1, "sum", kedge_reduce(x, KEDGE_REDUCE_SUM), KEDGE_VALUE(1), KEDGE_VALUE(pair), shift);
  KEDGE_ADD_CALLBACK(scene->graph, .name = "nothing", .args = KEDGE_ARGS(kedge_write(x)));
  kedge_add_edge(scene->graph, sum, KEDGE_ADD_FILL(scene->graph, .to = scene_add_store(scene, "cleared", 8)));
  return scene;
}

Test(declaration, planning_changes_none_of_its_bytes) {
  scene_t *scene = varied_scene();
  const declaration_t *declared = scene->graph->declared;
  text_t before = bytes_of(declared);
  plan_and_verify(scene);
  cr_expect_gt(scene->program.buffers.count, declared->buffers.count);
  cr_expect_gt(scene->program.uses.count, declared->uses.count);
  expect_equal_and_free(before, bytes_of(declared));
  scene_destroy(scene);
}

Test(declaration, planned_twice_gives_the_same_program) {
  scene_t *scene = varied_scene();
  text_t first = plan_to_text(scene);
  expect_equal_and_free(first, plan_to_text(scene));
  scene_destroy(scene);
}

static void count_call(void *calls) { ++*(int *)calls; }

Test(declaration, that_is_shared_stays_as_it_is_when_its_graph_grows) {
  scene_t *scene = varied_scene();
  int early_calls = 0, late_calls = 0;
  kedge_graph_keep(scene->graph, count_call, &early_calls);
  const declaration_t *shared = scene->graph->declared;
  declaration_retain(shared);
  text_t before = bytes_of(shared);
  text_t first_program = plan_to_text(scene);

  kedge_graph_keep(scene->graph, count_call, &late_calls);
  expect_equal_and_free(first_program, plan_to_text(scene));
  add_heat(scene, 16, 1);
  const declaration_t *grown = scene->graph->declared;
  cr_expect_gt(grown->nodes.count, shared->nodes.count);
  cr_expect_eq(grown->kernels.count, 1, "the copy's kernel is still found");
  cr_expect_eq(grown->kernels.items[0].image, grown->images.items[0].bytes);
  cr_expect_neq(grown->kernels.items[0].image, shared->kernels.items[0].image);
  cr_expect_neq(grown->kernels.items[0].name, shared->kernels.items[0].name);

  kedge_graph_destroy(scene->graph);
  scene->graph = NULL;
  expect_equal_and_free(before, bytes_of(shared));
  cr_expect(late_calls == 1 && early_calls == 0);
  declaration_release(shared);
  cr_expect_eq(early_calls, 1);
  scene_destroy(scene);
}
