/* The text dump, and through it that planning is deterministic. */
#include "inspect/dump.h"
#include "suite.h"

#include <stdlib.h>

static char *dump_after(scene_t *scene, const char *pass) {
  cr_assert(!scene_plan(scene, pass), "%s", scene->error.message);
  char *text;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  program_dump(&scene->program, out);
  cr_assert_eq(fclose(out), 0);
  return text;
}

Test(dump, shows_what_each_pass_adds) {
  static const char *const ADDED[][2] = {
      {"lower", "0: enqueue \"scale\""},
      {"order", "0 -> 1, RAW, buffer \"x\", propagates skip"},
      {"place", "enqueue \"scale\", device 1"},
      {"allocate", "buffer \"x\" [0, 32), device 1, pitch 256"},
      {"move", "transfer of \"x\""},
      {"pack", "block: device 1, 256 bytes"},
      {"cross_run", "cross-run edges:"},
      {"segment", "segments:"},
      {"launches", "launches:"},
      {"lanes", "device 1, library"},
      {"steps", "mark of launch"},
  };
  scene_t *scene = nvlink_scene(2);
  scene->machine.max_in_flight = 2;
  kedge_view x = scene_add_home(scene, "x", MEMORY_PINNED, 32, 1);
  ADD_ON(scene, 1, "scale", kedge_update(x));
  scene_add_callback(scene, "print", 0, KEDGE_ARGS(kedge_read(x)));
  for (size_t pass = 0; pass < COUNT_OF(ADDED); pass++) {
    char *text = dump_after(scene, ADDED[pass][0]);
    for (size_t i = 0; i < COUNT_OF(ADDED); i++)
      cr_expect_eq(strstr(text, ADDED[i][1]) != NULL, i <= pass, "'%s' after %s:\n%s", ADDED[i][1], ADDED[pass][0],
                   text);
    free(text);
  }
  scene_destroy(scene);
}

Test(dump, a_name_cannot_break_a_line) {
  scene_t *scene = nvlink_scene(1);
  scene_add_callback(scene, "two\nlines %s", 0, (kedge_args){0});
  char *text = dump_after(scene, NULL);
  cr_expect(strstr(text, "\"two\\nlines %s\""), "%s", text);
  free(text);
  scene_destroy(scene);
}

Test(dump, equal_graphs_give_equal_programs) {
  scene_t *scenes[2];
  char *texts[2];
  for (int i = 0; i < 2; i++) { /* both stay alive, so that they lie at different addresses */
    scenes[i] = nvlink_scene(8);
    add_cholesky(scenes[i], 16384, 2048, 0);
    add_heat(scenes[i], 1024, 4);
    texts[i] = dump_after(scenes[i], NULL);
  }
  cr_expect(strstr(texts[0], "\"gemm\", device 7"));
  cr_expect_eq(strcmp(texts[0], texts[1]), 0);
  for (int i = 0; i < 2; i++) {
    free(texts[i]);
    scene_destroy(scenes[i]);
  }
}
