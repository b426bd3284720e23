/* Each image is one run. Images come sorted by size, so a plan is made once, replayed for all of its size, and
 * destroyed; the next is planned while the workers are busy with the last. */
#include "steps.h"

/* Bounds memory, however large the images: about 20 bytes for each pixel in flight, the decoder's included. */
enum { MAX_PIXELS_IN_FLIGHT = IMAGE_MAX_PIXELS };

typedef struct {
  job *image;
  kedge_run *run;
  kedge_plan *last_of; /* set on a plan's last run */
} flight;

typedef struct {
  kedge_runtime *runtime;
  report *report;
  flight flights[MAX_WINDOW]; /* a ring */
  size_t window, submitted, landed, pixels_in_flight;
} pipeline;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static size_t in_flight(const pipeline *line) { return line->submitted - line->landed; }

static void retire_plan(pipeline *line, kedge_plan *plan) {
  report_plan(line->report, plan);
  kedge_plan_destroy(plan);
}

static void land_oldest(pipeline *line) {
  flight oldest = line->flights[line->landed++ % MAX_WINDOW];
  kedge_error error;
  steps_report(line->report, oldest.image, kedge_run_wait(oldest.run, -1, &error), &error);
  kedge_run_release(oldest.run);
  if (oldest.last_of) retire_plan(line, oldest.last_of);
  line->pixels_in_flight -= image_pixels(oldest.image->size);
}

static void land_all(pipeline *line) {
  while (in_flight(line)) land_oldest(line);
}

static bool has_room(const pipeline *line, image_size size) {
  return in_flight(line) < line->window && line->pixels_in_flight + image_pixels(size) <= MAX_PIXELS_IN_FLIGHT;
}

/* Returns NULL if the run was refused. */
static flight *submit(pipeline *line, kedge_plan *plan, job *image) {
  while (in_flight(line) && !has_room(line, image->size)) land_oldest(line);
  kedge_run *run = NULL;
  kedge_error error;
  if (kedge_plan_submit(plan, KEDGE_DESC(kedge_run_desc, .user = image), &run, &error)) {
    steps_report(line->report, image, error.status, &error);
    return NULL;
  }
  line->pixels_in_flight += image_pixels(image->size);
  flight *next = &line->flights[line->submitted++ % MAX_WINDOW];
  *next = (flight){.image = image, .run = run};
  return next;
}

/* Where the device is short of memory, lets the other plans end, and asks for fewer runs at once. */
static kedge_status plan_size(pipeline *line, job_list images, kedge_plan **plan, kedge_error *error) {
  steps all = {.size = images.items->size, .first = DECODE, .last = ENCODE};
  size_t at_once = smaller(smaller(images.count, line->window), MAX_PIXELS_IN_FLIGHT / image_pixels(all.size));
  for (;;) {
    kedge_plan_desc desc = {.struct_size = sizeof desc, .max_in_flight = (int)at_once};
    kedge_status status = steps_plan(line->runtime, &all, &desc, plan, error);
    if (status != KEDGE_ERROR_NO_MEMORY) return status;
    if (in_flight(line)) land_all(line);
    else if (at_once > 1) at_once /= 2;
    else return status;
  }
}

static void run_size(pipeline *line, job_list images) {
  kedge_plan *plan = NULL;
  kedge_error error;
  if (plan_size(line, images, &plan, &error)) {
    for (size_t i = 0; i < images.count; i++) steps_report(line->report, &images.items[i], error.status, &error);
    return;
  }
  flight *last = NULL;
  for (size_t i = 0; i < images.count; i++) last = submit(line, plan, &images.items[i]);
  if (last) {
    last->last_of = plan;
  } else {
    land_all(line);
    retire_plan(line, plan);
  }
}

void run_pipeline(kedge_runtime *runtime, job_list jobs, size_t window, report *so_far) {
  pipeline line = {.runtime = runtime, .report = so_far, .window = window};
  for (; jobs.count; so_far->sizes++) run_size(&line, folder_take_size(&jobs));
  land_all(&line);
}
