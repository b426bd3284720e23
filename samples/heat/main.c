/* The mistake this makes impossible: a halo row that is copied too early, too late or to the wrong neighbour, so that
 * the answer depends on how many GPUs there are. No halo copy is written here, and the field has the same bits on any
 * number of devices. One run loops until the plate has settled, or a snapshot is due.
 *
 * solver.cu holds the kernels, plate.c spreads them over the devices, and camera.c writes the snapshots. With
 * plate_ranks.c in place of plate.c this is heat_ranks, which spreads them over MPI ranks and gives the same bits. */
#include "camera.h"

#include "planned.h"

#include <errno.h>
#include <float.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

static const char USAGE[] =
    "usage: heat [--size N] [--digits D] [--every ROUNDS] [OUT_DIR]\n"
    "\n"
    "Lets heat spread over a plate until it settles, in rounds of 100 steps. Snapshots go to OUT_DIR/heat-STEP.png,\n"
    "and replace earlier ones; the default is a new folder in " P_tmpdir ".\n"
    "\n"
    "  --size N        N x N cells; default 128\n"
    "  --digits D      stop when a step changes no cell by more than 10^-D; default 5\n"
    "  --every ROUNDS  rounds between snapshots; default 10\n"
    "\n"
    "KEDGE_DEVICES=0,1 chooses the devices, and KEDGE_DEVICES=0,0,0 makes three of one. The default is all of them.\n"
    "`samples/run heat --ranks N` runs it as N processes over MPI, each with one device.\n"
    "With `--nccl` as well, their halos go from GPU to GPU over NCCL.\n";

enum { EXIT_USAGE = 2, MAX_SIZE = 1 << 14 /* the PNG encoder counts bytes in an int */ };

typedef struct {
  size_t size, rounds_between_snapshots;
  float tolerance;
  const char *folder;
} options;

static _Noreturn void exit_with_usage(int status) {
  fputs(USAGE, status ? stderr : stdout);
  exit(status);
}

static options parse_options(int argc, char **argv) {
  static const struct option NAMES[] = {{"size", required_argument, NULL, 's'},
                                        {"digits", required_argument, NULL, 'd'},
                                        {"every", required_argument, NULL, 'e'},
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  size_t size = 128, every = 10;
  int digits = 5;
  for (int letter; (letter = getopt_long(argc, argv, "h", NAMES, NULL)) != -1;)
    if (letter == 's') size = parse_size("--size", optarg, 3, MAX_SIZE);
    else if (letter == 'd') digits = parse_size("--digits", optarg, 1, 9);
    else if (letter == 'e') every = parse_size("--every", optarg, 1, INT_MAX);
    else exit_with_usage(letter == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
  if (argc - optind > 1) exit_with_usage(EXIT_USAGE);
  return (options){size, every, (float)pow(10, -digits), argv[optind]};
}

static const char *make_folder(const char *given) {
  static char fresh[] = P_tmpdir "/heat-XXXXXX";
  const char *folder = given ? given : fresh;
  if (given ? mkdir(given, 0777) == 0 || errno == EEXIST : mkdtemp(fresh) != NULL) return folder;
  fprintf(stderr, "cannot make the folder \"%s\": %s\n", folder, strerror(errno));
  exit(EXIT_FAILURE);
}

static void print_result(const kedge_plan *plan, size_t steps, size_t runs, float residual) {
  printf("settled after %zu steps, with a residual of %.9g\n", steps, residual);
  printf("  runs: %zu; nodes for a round of %d steps: %zu\n", runs, STEPS_PER_ROUND, describe_plan(plan).nodes);
  print_plan(plan, "a run of one round");
  fflush(stdout);
}

/* Returns the rounds that the run took. */
static size_t run_rounds(kedge_plan *plan, kedge_node loop) {
  kedge_run *run = run_with(plan, NULL, 0);
  size_t taken = loop.graph ? kedge_run_iterations(run, loop) : 1;
  kedge_run_release(run);
  return taken;
}

/* A run ends when a snapshot is due. Within the loop, the next round would wait for the snapshot's file. */
static void settle(const plate *sheet, const options *chosen) {
  float *residual = allocate(sheet->runtime, KEDGE_PINNED, sizeof(float));
  kedge_graph *graph = kedge_graph_create();
  kedge_node loop =
      plate_add_rounds(sheet, graph, (rounds){residual, chosen->tolerance, chosen->rounds_between_snapshots});
  kedge_plan *plan = plan_graph(graph, sheet->runtime);
  camera snapshots = camera_open(sheet, chosen->folder);
  size_t taken = 0, runs = 0;
  do {
    if (taken % chosen->rounds_between_snapshots == 0) camera_take(&snapshots, taken * STEPS_PER_ROUND);
    taken += run_rounds(plan, loop);
    runs++;
  } while (*residual > chosen->tolerance);

  if (sheet->leads) print_result(plan, taken * STEPS_PER_ROUND, runs, *residual);
  camera_take(&snapshots, taken * STEPS_PER_ROUND);
  camera_close(&snapshots);
  kedge_plan_destroy(plan);
  kedge_free(sheet->runtime, residual);
}

/* Gives NULL unless this process leads. */
static float *save_field(const plate *sheet) {
  size_t count = sheet->leads ? sheet->size : 0;
  float *cells = allocate(sheet->runtime, KEDGE_PINNED, count * count * sizeof(float));
  kedge_graph *graph = kedge_graph_create();
  plate_add_saving(
      sheet, graph,
      KEDGE_ADD_BUFFER(graph, .name = "saved", .home = cells, .type = KEDGE_F32, .count = count, .rows = count));
  run_once(graph, sheet->runtime);
  return cells;
}

/* Each inner cell must be the mean of its neighbours, across the seams between shards too. */
static bool field_is_right(const plate *sheet, float tolerance) {
  size_t size = sheet->size, wrong = 0;
  float *cells = save_field(sheet);
  if (!cells) return true;
  for (size_t row = 1; row < size - 1; row++)
    for (size_t i = row * size + 1; i < (row + 1) * size - 1; i++) {
      double mean = ((double)cells[i - 1] + cells[i + 1] + cells[i - size] + cells[i + size]) / 4;
      wrong += !(fabs(mean - cells[i]) <= tolerance + 2 * FLT_EPSILON);
    }
  printf("the field's CRC-32 is %08lx, and %zu cells are out of balance\n",
         crc32_z(0, (const Bytef *)cells, size * size * sizeof(float)), wrong);
  kedge_free(sheet->runtime, cells);
  return !wrong;
}

int main(int argc, char **argv) {
  options chosen = parse_options(argc, argv);
  plate sheet = plate_open(chosen.size);
  if (sheet.leads) {
    chosen.folder = make_folder(chosen.folder);
    printf("%zu x %zu cells on %d %s%s; snapshots go to %s\n", chosen.size, chosen.size, sheet.part_count,
           sheet.part_noun, sheet.part_count == 1 ? "" : "s", chosen.folder);
  }
  settle(&sheet, &chosen);
  bool right = field_is_right(&sheet, chosen.tolerance);
  plate_close(&sheet);
  return !right;
}
