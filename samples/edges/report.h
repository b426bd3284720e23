/* What the user is told: problems, progress on a terminal, and the summary. For the main thread alone. */
#ifndef EDGES_REPORT_H
#define EDGES_REPORT_H

#include <kedge.h>

typedef struct {
  size_t images, written, failed;
  size_t others; /* entries of the folder that are not images */
  size_t sizes, plans, segments_replayed, segments_streamed;
  double started, progress_shown; /* in seconds */
} report;

/* Prints "edges: PATH: PROBLEM". */
void report_problem(const char *path, const char *problem);

/* Counts an image as written, or as failed if there is a problem. */
void report_image(report *, const char *path, const char *problem);

/* Counts a plan whose runs have ended, and its launches. */
void report_plan(report *, const kedge_plan *);

void report_summary(const report *, const kedge_runtime *, double opening_seconds);

#endif
