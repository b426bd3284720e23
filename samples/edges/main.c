/* The mistake this makes impossible: decoding the next image into a buffer that the GPU is still reading, or avoiding
 * that by waiting after every step. Each run has buffers of its own, so many images are in flight with no lock or wait
 * between their steps, and one that fails takes no other with it.
 *
 * steps.c holds the graph, pipeline.c submits it, and kernels.cu is the only file that nvcc sees. */
#include "steps.h"

#include "sample.h"

#include <getopt.h>
#include <sched.h>

static const char USAGE[] =
    "usage: edges [--serial] [--in-flight N] IN_DIR OUT_DIR\n"
    "\n"
    "Writes an edge map of each JPEG or PNG in IN_DIR: cat.jpg gives OUT_DIR/cat.jpg.png, and replaces an earlier "
    "one.\n"
    "An image that cannot be done is named, the rest are written, and the exit status is 1.\n"
    "\n"
    "  --serial       take one step at a time, waiting after each: the baseline\n"
    "  --in-flight N  work on up to N images at once, from 1 to 256; default: twice the number of cores\n"
    "\n"
    "KEDGE_BACKEND=cuda|cpu chooses the backend, KEDGE_DEVICES the GPU, and KEDGE_WORKERS how many threads decode and\n"
    "encode. The rate counts everything but opening the device.\n";

enum { EXIT_USAGE = 2 };

typedef struct {
  const char *in_dir, *out_dir;
  bool serial;
  size_t window;
} options;

static _Noreturn void exit_with_usage(int status) {
  fputs(USAGE, status == EXIT_SUCCESS ? stdout : stderr);
  exit(status);
}

/* Twice the cores, so that a worker finds another image while the oldest is awaited. */
static size_t default_window(void) {
  cpu_set_t cores;
  int window = sched_getaffinity(0, sizeof cores, &cores) == 0 ? 2 * CPU_COUNT(&cores) : MAX_WINDOW;
  return window < MAX_WINDOW ? (size_t)window : MAX_WINDOW;
}

static size_t parse_window(const char *text) {
  char *end = NULL;
  long window = strtol(text, &end, 10);
  if (*end || window < 1 || window > MAX_WINDOW) exit_with_usage(EXIT_USAGE);
  return (size_t)window;
}

static options parse_options(int argc, char **argv) {
  static const struct option KNOWN[] = {{"serial", no_argument, NULL, 's'},
                                        {"in-flight", required_argument, NULL, 'n'},
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  options chosen = {.window = default_window()};
  for (int option; (option = getopt_long(argc, argv, "h", KNOWN, NULL)) != -1;) {
    if (option == 's') chosen.serial = true;
    else if (option == 'n') chosen.window = parse_window(optarg);
    else exit_with_usage(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
  }
  if (argc - optind != 2 || !*argv[optind] || !*argv[optind + 1]) exit_with_usage(EXIT_USAGE);
  chosen.in_dir = argv[optind];
  chosen.out_dir = argv[optind + 1];
  return chosen;
}

int main(int argc, char **argv) {
  options chosen = parse_options(argc, argv);
  double opening = seconds_now();
  kedge_runtime *runtime = open_runtime();

  report all = {.started = seconds_now()};
  job_list jobs;
  bool listed = folder_list(chosen.in_dir, chosen.out_dir, &jobs, &all);
  if (listed) {
    if (chosen.serial) run_serial(runtime, jobs, &all);
    else run_pipeline(runtime, jobs, chosen.window, &all);
    report_summary(&all, runtime, all.started - opening);
  }
  folder_free(&jobs);
  kedge_runtime_close(runtime);
  return listed && !all.failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
