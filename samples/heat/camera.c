#include "camera.h"

#include "planned.h"

#include <errno.h>
#include <limits.h>
#include <png.h>
#include <string.h>

_Static_assert(SOLVER_CHANNELS == PNG_IMAGE_PIXEL_CHANNELS(PNG_FORMAT_RGB), "a picture is red, green and blue");

static bool write_png(const char *path, kedge_span picture) {
  FILE *file = fopen(path, "wb");
  if (!file) return false;
  png_image png = {
      .version = PNG_IMAGE_VERSION, .width = picture.count, .height = picture.rows, .format = PNG_FORMAT_RGB};
  bool written = png_image_write_to_stdio(&png, file, false, picture.data, (int)picture.pitch, NULL);
  return fclose(file) == 0 && written;
}

static int write_snapshot(kedge_task *task) {
  char path[PATH_MAX + 32], problem[sizeof path + 128];
  snprintf(path, sizeof path, "%s/heat-%07zu.png", (const char *)task->user, *(const size_t *)task->args[1].data);
  if (write_png(path, task->args[0])) return 0;
  snprintf(problem, sizeof problem, "cannot write %s: %s", path, strerror(errno));
  return kedge_task_fail(task, problem);
}

static kedge_view add_picture(kedge_graph *graph, const uint8_t *pixels, size_t size) {
  return KEDGE_ADD_BUFFER(graph, .name = "picture", .home = pixels, .element_size = SOLVER_CHANNELS, .count = size,
                          .rows = size);
}

camera camera_open(const plate *sheet, const char *folder) {
  size_t size = sheet->leads ? sheet->size : 0;
  uint8_t *pixels = allocate(sheet->runtime, KEDGE_PINNED, size * size * SOLVER_CHANNELS);
  kedge_graph *draw = kedge_graph_create(), *write = kedge_graph_create();
  plate_add_shading(sheet, draw, add_picture(draw, pixels, size));
  kedge_view picture = add_picture(write, pixels, size);
  if (sheet->leads)
    KEDGE_ADD_CALLBACK(write, .name = "snapshot", .call = write_snapshot, .user = (void *)folder,
                       .args = KEDGE_ARGS(kedge_read(picture), kedge_param(0, sizeof(size_t))));
  return (camera){sheet->runtime, pixels, plan_graph(draw, sheet->runtime), plan_graph(write, sheet->runtime)};
}

static void collect(kedge_run *run) {
  kedge_error error;
  if (run) require(kedge_run_wait(run, -1, &error), &error);
  kedge_run_release(run);
}

void camera_take(camera *self, size_t step) {
  collect(self->drawing);
  collect(self->writing);
  kedge_error error;
  require(kedge_plan_submit(self->draw, NULL, &self->drawing, &error), &error);
  const kedge_run_desc *numbered = KEDGE_DESC(kedge_run_desc, .params = &step, .params_size = sizeof step);
  require(kedge_plan_submit(self->write, numbered, &self->writing, &error), &error);
}

void camera_close(camera *self) {
  collect(self->drawing);
  collect(self->writing);
  kedge_plan_destroy(self->draw);
  kedge_plan_destroy(self->write);
  kedge_free(self->runtime, self->pixels);
}
