/* What happens to one image, and the two ways to take a list of them through it. */
#ifndef EDGES_STEPS_H
#define EDGES_STEPS_H

#include "folder.h"

/* Each step but the last writes the buffer of its own number, which the next one reads. */
enum { DECODE, GREY, BLUR, SOBEL, ENCODE, STEP_COUNT, BUFFER_COUNT = STEP_COUNT - 1 };

typedef struct {
  size_t capacity;           /* the most pixels that an image may have */
  int first, last;           /* the steps to take */
  void *homes[BUFFER_COUNT]; /* NULL makes the buffer scratch */
} steps;

size_t steps_buffer_bytes(size_t pixels, int buffer);

/* The plan serves images of any shape within the capacity. */
kedge_status steps_plan(kedge_runtime *, const steps *, const kedge_plan_desc *, kedge_plan **, kedge_error *);

kedge_status steps_submit(kedge_plan *, job *, kedge_run **, kedge_error *);

/* Reports an image, given how its last call ended. */
void steps_report(report *, const job *, kedge_status, const kedge_error *);

enum { MAX_WINDOW = 256 };

/* All steps in one plan, with up to `window` images in flight. */
void run_pipeline(kedge_runtime *, job_list, size_t window, report *);

/* The baseline: one image at a time, waiting after each step. */
void run_serial(kedge_runtime *, job_list, report *);

#endif
