/* Each image is one run. Images come with the largest first, which gives the plan its capacity, and that one plan
 * serves all the smaller ones. Only where its capacity is so large that few images fit in flight do the much smaller
 * ones get another, which is planned while the workers are busy with the last. */
#include "steps.h"

/* Bounds memory, however large the images: about 20 bytes for each pixel in flight, the decoder's included. */
enum { MAX_PIXELS_IN_FLIGHT = IMAGE_MAX_PIXELS };

typedef struct {
  job *image;
  kedge_run *run;
  size_t capacity;     /* of its plan: the memory that it takes, in pixels */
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
  line->pixels_in_flight -= oldest.capacity;
}

static void land_all(pipeline *line) {
  while (in_flight(line)) land_oldest(line);
}

static bool has_room(const pipeline *line, size_t capacity) {
  return in_flight(line) < line->window && line->pixels_in_flight + capacity <= MAX_PIXELS_IN_FLIGHT;
}

/* Returns NULL if the run was refused. */
static flight *submit(pipeline *line, kedge_plan *plan, size_t capacity, job *image) {
  while (in_flight(line) && !has_room(line, capacity)) land_oldest(line);
  kedge_run *run = NULL;
  kedge_error error;
  if (steps_submit(plan, image, &run, &error)) {
    steps_report(line->report, image, error.status, &error);
    return NULL;
  }
  line->pixels_in_flight += capacity;
  flight *next = &line->flights[line->submitted++ % MAX_WINDOW];
  *next = (flight){.image = image, .run = run, .capacity = capacity};
  return next;
}

/* The runs in flight that a plan may have, if this image is its largest. */
static size_t most_at_once(const pipeline *line, const job *image) {
  return smaller(line->window, MAX_PIXELS_IN_FLIGHT / image_pixels(image->size));
}

/* Counts the images that share the first one's plan. Another plan pays where it lets twice as many be in flight. */
static size_t count_sharing(const pipeline *line, job_list jobs) {
  size_t count = 1;
  while (count < jobs.count && most_at_once(line, &jobs.items[count]) < 2 * most_at_once(line, jobs.items)) count++;
  return count;
}

/* Where the device is short of memory, lets the other plans end, and asks for fewer runs at once. */
static kedge_status make_plan(pipeline *line, size_t capacity, size_t at_once, kedge_plan **plan, kedge_error *error) {
  steps all = {.capacity = capacity, .first = DECODE, .last = ENCODE};
  for (;;) {
    kedge_plan_desc desc = {.struct_size = sizeof desc, .max_in_flight = (int)at_once};
    kedge_status status = steps_plan(line->runtime, &all, &desc, plan, error);
    if (status != KEDGE_ERROR_NO_MEMORY) return status;
    if (in_flight(line)) land_all(line);
    else if (at_once > 1) at_once /= 2;
    else return status;
  }
}

/* Takes the images of one plan from the front of the list. If the largest do not fit, only they fail. */
static void run_next_plan(pipeline *line, job_list *rest) {
  size_t capacity = image_pixels(rest->items->size), count = count_sharing(line, *rest);
  kedge_plan *plan = NULL;
  kedge_error error;
  if (make_plan(line, capacity, smaller(count, most_at_once(line, rest->items)), &plan, &error)) {
    job_list largest = folder_take_size(rest);
    for (size_t i = 0; i < largest.count; i++) steps_report(line->report, &largest.items[i], error.status, &error);
    return;
  }
  job_list images = folder_take(rest, count);
  flight *last = NULL;
  for (size_t i = 0; i < images.count; i++) last = submit(line, plan, capacity, &images.items[i]);
  if (last) {
    last->last_of = plan;
  } else {
    land_all(line);
    retire_plan(line, plan);
  }
}

void run_pipeline(kedge_runtime *runtime, job_list jobs, size_t window, report *so_far) {
  pipeline line = {.runtime = runtime, .report = so_far, .window = window};
  while (jobs.count) run_next_plan(&line, &jobs);
  land_all(&line);
}
