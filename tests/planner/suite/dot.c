/* Pictures, as Graphviz renders them. */
#include "inspect/dot.h"
#include "suite.h"

#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char svg[1 << 20];

/* Destroys the scene. A warning would come before the picture, and so fails the test. */
static void render(scene_t *scene) {
  plan_and_verify(scene);
  FILE *source = tmpfile(), *picture = tmpfile();
  cr_assert(source && picture);
  cr_assert_eq(dot_write(&REPORTED(&scene->program), source, NULL), KEDGE_OK);
  scene_destroy(scene);
  rewind(source);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, fileno(source), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, fileno(picture), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, fileno(picture), STDERR_FILENO);
  pid_t child;
  int status;
  cr_assert_eq(posix_spawnp(&child, "dot", &files, NULL, (char *[]){"dot", "-Tsvg", NULL}, environ), 0,
               "install Graphviz");
  posix_spawn_file_actions_destroy(&files);
  cr_assert_eq(waitpid(child, &status, 0), child);
  rewind(picture);
  svg[fread(svg, 1, sizeof svg - 1, picture)] = '\0';
  fclose(source);
  fclose(picture);
  cr_assert(!status && strncmp(svg, "<?xml", 5) == 0 && strstr(svg, "</svg>"), "%.2000s", svg);
}

static int count_of(const char *text) {
  int count = 0;
  for (const char *at = svg; (at = strstr(at, text)); at++) count++;
  return count;
}

#define expect_shown(text) cr_expect(count_of(text), "no '%s' in the picture", text)

Test(dot, shows_devices_transfers_and_reasons) {
  scene_t *scene = nvlink_scene(2);
  kedge_view x = scene_add_home(scene, "x", MEMORY_PINNED, 256, 1), y = scene_add_scratch(scene, "y", 4);
  kedge_node load = scene_add_callback(scene, "load", 0, KEDGE_ARGS(kedge_write(x)));
  ADD_ON(scene, 0, "clear", kedge_write(y));
  ADD_ON(scene, 0, "sum", kedge_read(x), kedge_write(y));
  ADD_ON(scene, 1, "use", kedge_read(y));
  scene_add_callback(scene, "reload", 0, KEDGE_ARGS(kedge_write(x)));
  kedge_add_edge(scene->graph, load, scene_add_callback(scene, "log", 0, (kedge_args){0}));
  render(scene);
  cr_expect_eq(count_of("class=\"cluster\""), 3);
  cr_expect_eq(count_of("class=\"node\""), 8);
  expect_shown(">device 1<");
  expect_shown("transfer of &quot;x&quot;");
  expect_shown("2.0 KiB, pinned memory to device 0");
  expect_shown("32 bytes, device 0 to device 1");
  expect_shown("scratch &quot;y&quot;");
  expect_shown("read after write");
  expect_shown("write after read");
  expect_shown("write after write");
  expect_shown("explicit edge");
}

Test(dot, shows_edges_that_the_memory_limit_added) {
  scene_t *scene = nvlink_scene(1);
  scene->machine.devices[0].memory_limit = 10000;
  for (int i = 0; i < 2; i++) ADD_ON(scene, 0, "make", kedge_write(scene_add_scratch(scene, "x", 1000)));
  render(scene);
  cr_expect_eq(count_of("memory limit"), 1);
}

Test(dot, names_stay_text) {
  static const char *const NAMES[][2] = {
      {"\"]; x [label=\"y", "&quot;]; x [label=&quot;y"},
      {"ends in \\", "ends in \\&quot;"},
      {"\\N\\G\\l", "\\N\\G\\l"},
      {"two\nlines", "two\\nlines"},
      {"<b>&lt;</b>", "&lt;b&gt;&amp;lt;&lt;/b&gt;"},
      {"\xff\x01 caf\xc3\xa9", "\xef\xbf\xbd\\x01 caf\xc3\xa9"},
  };
  scene_t *scene = nvlink_scene(1);
  for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
    kedge_view token = kedge_add_token(scene->graph, NAMES[i][0]);
    ADD_ON(scene, 0, NAMES[i][0], kedge_write(token));
    ADD_ON(scene, 0, "reader", kedge_read(token));
  }
  render(scene);
  cr_expect_eq(count_of("class=\"node\""), 2 * COUNT_OF(NAMES));
  for (size_t i = 0; i < COUNT_OF(NAMES); i++) cr_expect_eq(count_of(NAMES[i][1]), 2, "%s", NAMES[i][1]);
}

Test(dot, a_huge_graph_is_summarized) {
  scene_t *scene = nvlink_scene(3);
  add_heat(scene, 300, 1000);
  render(scene);
  expect_shown("A summary of");
  cr_expect_eq(count_of("kernel &quot;stencil&quot;"), 3);
  cr_expect_eq(count_of(">1000 operations<"), 3);
  cr_expect_lt(count_of("class=\"node\""), 20);
}

Test(dot, a_summary_stays_small_though_all_names_differ) {
  scene_t *scene = nvlink_scene(1);
  kedge_view token = kedge_add_token(scene->graph, "order");
  for (int i = 0; i < 26 * 26; i++)
    ADD_ON(scene, 0, ((char[]){(char)('a' + i / 26), (char)('a' + i % 26), 0}), kedge_update(token));
  render(scene);
  cr_expect_eq(count_of("class=\"node\""), 49);
  expect_shown(">628 operations<");
}
