/* The baseline is careful synchronous CUDA: it allocates once for each size, copies through pinned memory, and keeps
 * what lies between the kernels on the device. It differs from the pipeline in waiting after each step. */
#include "steps.h"

typedef struct {
  steps step;
  kedge_plan *plans[STEP_COUNT];
} bench;

static kedge_status bench_open(bench *work, kedge_runtime *runtime, kedge_error *error) {
  static const kedge_place PLACES[BUFFER_COUNT] = {KEDGE_PINNED, KEDGE_DEVICE(0), KEDGE_DEVICE(0), KEDGE_PINNED};
  kedge_status status = KEDGE_OK;
  for (int i = 0; i < BUFFER_COUNT && !status; i++)
    status = kedge_alloc(runtime, PLACES[i], steps_buffer_bytes(work->step.capacity, i), &work->step.homes[i], error);
  for (int i = 0; i < STEP_COUNT && !status; i++) {
    work->step.first = work->step.last = i;
    status = steps_plan(runtime, &work->step, KEDGE_DESC(kedge_plan_desc, .no_replay = true), &work->plans[i], error);
  }
  return status;
}

static void bench_close(bench *work, kedge_runtime *runtime, report *so_far) {
  for (int i = 0; i < STEP_COUNT; i++) {
    if (work->plans[i]) report_plan(so_far, work->plans[i]);
    kedge_plan_destroy(work->plans[i]);
  }
  for (int i = 0; i < BUFFER_COUNT; i++) kedge_free(runtime, work->step.homes[i]);
}

static kedge_status take_step(kedge_plan *plan, job *image, kedge_error *error) {
  kedge_run *run = NULL;
  kedge_status status = steps_submit(plan, image, &run, error);
  if (!status) status = kedge_run_wait(run, -1, error);
  kedge_run_release(run);
  return status;
}

static void run_size(kedge_runtime *runtime, job_list images, report *so_far) {
  bench work = {.step.capacity = image_pixels(images.items->size)};
  kedge_error error;
  kedge_status opened = bench_open(&work, runtime, &error);
  for (job *image = images.items; image < images.items + images.count; image++) {
    kedge_status status = opened;
    for (int i = 0; i < STEP_COUNT && !status; i++) status = take_step(work.plans[i], image, &error);
    steps_report(so_far, image, status, &error);
  }
  bench_close(&work, runtime, so_far);
}

void run_serial(kedge_runtime *runtime, job_list jobs, report *so_far) {
  while (jobs.count) run_size(runtime, folder_take_size(&jobs), so_far);
}
