/* The graph. It names no copy, stream or wait: those follow from what each node reads and writes. */
#include "steps.h"

#include "sample.h"

#include <kedge/kernel.h>

KEDGE_DECLARE_KERNEL(grey);
KEDGE_DECLARE_KERNEL(blur);
KEDGE_DECLARE_KERNEL(sobel);

enum { BLOCK = 256 };

/* The params of a run. */
typedef struct {
  int width, height;
  size_t pixels;
} shape;

/* If this fails, kedge skips the image's other steps. */
static int decode(kedge_task *task) {
  job *image = task->run_user;
  bool read = image_read(image->input, image->size, task->args[0].data, &image->orientation, &image->problem);
  return read ? 0 : kedge_task_fail(task, image->problem.text);
}

static int encode(kedge_task *task) {
  job *image = task->run_user;
  bool written = image_write(image->output, image->size, task->args[0].data, image->orientation, &image->problem);
  return written ? 0 : kedge_task_fail(task, image->problem.text);
}

/* One device is enough: decoding and encoding take far longer than the kernels. */
static void add_filter(kedge_graph *graph, const kedge_kernel *kernel, kedge_view in, kedge_view out,
                       kedge_size blocks) {
  KEDGE_ADD_KERNEL(
      graph, .kernel = kernel, .run_grid = {.x = blocks}, .block = {BLOCK}, .place = KEDGE_DEVICE(0),
      .args = KEDGE_ARGS(kedge_read(in), kedge_write(out), KEDGE_PARAM(shape, width), KEDGE_PARAM(shape, height)));
}

static void add_step(kedge_graph *graph, int step, const kedge_view *buffers, kedge_size blocks) {
  switch (step) {
  case DECODE:
    KEDGE_ADD_CALLBACK(graph, .name = "decode", .call = decode, .args = KEDGE_ARGS(kedge_write(buffers[DECODE])));
    break;
  case GREY: add_filter(graph, KEDGE_KERNEL(grey), buffers[DECODE], buffers[GREY], blocks); break;
  case BLUR: add_filter(graph, KEDGE_KERNEL(blur), buffers[GREY], buffers[BLUR], blocks); break;
  case SOBEL: add_filter(graph, KEDGE_KERNEL(sobel), buffers[BLUR], buffers[SOBEL], blocks); break;
  default: KEDGE_ADD_CALLBACK(graph, .name = "encode", .call = encode, .args = KEDGE_ARGS(kedge_read(buffers[SOBEL])));
  }
}

size_t steps_buffer_bytes(size_t pixels, int buffer) { return pixels * (buffer == DECODE ? 4 : 1); }

kedge_status steps_plan(kedge_runtime *runtime, const steps *wanted, const kedge_plan_desc *desc, kedge_plan **plan,
                        kedge_error *error) {
  static const char *const NAMES[BUFFER_COUNT] = {"rgba", "grey", "blurred", "edges"};
  kedge_graph *graph = kedge_graph_create();
  kedge_size pixels =
      KEDGE_ADD_SIZE(graph, .name = "pixels", .from = KEDGE_PARAM(shape, pixels), .most = wanted->capacity);
  kedge_size blocks = kedge_combine_sizes(graph, pixels, KEDGE_SIZE_DIVIDE_UP, kedge_constant_size(graph, BLOCK));
  kedge_view buffers[BUFFER_COUNT];
  for (int i = 0; i < BUFFER_COUNT; i++)
    buffers[i] =
        KEDGE_ADD_BUFFER(graph, .name = NAMES[i], .home = wanted->homes[i], .scratch = !wanted->homes[i],
                         .element_size = steps_buffer_bytes(1, i), .count = wanted->capacity, .run_count = pixels);
  for (int step = wanted->first; step <= wanted->last; step++) add_step(graph, step, buffers, blocks);
  kedge_status status = kedge_plan_create(runtime, graph, desc, plan, error);
  kedge_graph_destroy(graph);
  return status;
}

kedge_status steps_submit(kedge_plan *plan, job *image, kedge_run **run, kedge_error *error) {
  shape params = {image->size.width, image->size.height, image_pixels(image->size)};
  return kedge_plan_submit(
      plan, KEDGE_DESC(kedge_run_desc, .params = &params, .params_size = sizeof params, .user = image), run, error);
}

void steps_report(report *so_far, const job *image, kedge_status status, const kedge_error *error) {
  const char *problem = status == KEDGE_ERROR_CALLBACK ? image->problem.text : error->message;
  report_image(so_far, image->input, status == KEDGE_OK ? NULL : problem);
}
