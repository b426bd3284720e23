#include "report.h"

#include "sample.h"

#include <ctype.h>
#include <unistd.h>

static const double PROGRESS_INTERVAL = 0.05;

static void erase_progress(void) {
  if (isatty(STDERR_FILENO)) fputs("\r\033[K", stderr);
}

static void show_progress(report *so_far) {
  double now = seconds_now();
  if (now - so_far->progress_shown < PROGRESS_INTERVAL || !isatty(STDERR_FILENO)) return;
  so_far->progress_shown = now;
  erase_progress();
  fprintf(stderr, "%zu of %zu images", so_far->written + so_far->failed, so_far->images);
}

/* A control character in a file's name would break the line, or steer the terminal. */
static void print_as_text(const char *text) {
  for (const unsigned char *c = (const unsigned char *)text; *c; c++)
    fprintf(stderr, iscntrl(*c) ? "\\x%02x" : "%c", *c);
}

void report_problem(const char *path, const char *problem) {
  erase_progress();
  fputs("edges: ", stderr);
  print_as_text(path);
  fputs(": ", stderr);
  print_as_text(problem);
  fputs("\n", stderr);
}

void report_image(report *so_far, const char *path, const char *problem) {
  if (problem) report_problem(path, problem);
  so_far->failed += problem != NULL;
  so_far->written += problem == NULL;
  show_progress(so_far);
}

void report_plan(report *so_far, const kedge_plan *plan) {
  kedge_plan_info info = {.struct_size = sizeof info};
  kedge_plan_describe(plan, &info);
  so_far->plans++;
  so_far->segments_replayed += info.segments_replayed;
  so_far->segments_streamed += info.segments_streamed;
}

void report_summary(const report *all, const kedge_runtime *runtime, double opening_seconds) {
  double seconds = seconds_now() - all->started;
  erase_progress();
  printf("images:   %zu written, %zu failed; other entries left alone: %zu\n", all->written, all->failed, all->others);
  printf("sizes:    %zu; segments: %zu replayed, %zu issued on streams\n", all->sizes, all->segments_replayed,
         all->segments_streamed);
  printf("plans:    %zu\n", all->plans);
  kedge_device_info device = describe_device(runtime, 0);
  printf("device:   %s (%s backend%s%s), opened in %.2f s\n", device.name,
         device.backend == KEDGE_BACKEND_CUDA ? "CUDA" : "CPU", *device.note ? ": " : "", device.note, opening_seconds);
  printf("rate:     %.1f images per second, over %.2f s\n", (double)all->written / seconds, seconds);
}
