/* The mistake this makes impossible: a slab that is filtered with a stale halo, or a copy that overwrites a slab which
 * a kernel still reads, in a pipeline for data that the GPU cannot hold. There is no copy here, and no double
 * buffering.
 *
 * `large [SIDE]` smooths a cube of SIDE^3 floats several times. Each device may use an eighth of the cube's bytes. */
#include "planned.h"

#include <algorithm>
#include <kedge/cuda_on_cpu.h>
#include <vector>

/* The kernel as it was written for a volume that fits. It knows nothing of slabs. */

__host__ __device__ void smooth_cell(const float *in, float *out, int side, int depth, int x, int y, int z) {
  const ptrdiff_t row = side, plane = row * side, at = z * plane + y * row + x;
  float sum = 2 * in[at];
  sum += in[x > 0 ? at - 1 : at] + in[x < side - 1 ? at + 1 : at];
  sum += in[y > 0 ? at - row : at] + in[y < side - 1 ? at + row : at];
  sum += in[z > 0 ? at - plane : at] + in[z < depth - 1 ? at + plane : at];
  out[at] = sum / 8;
}

__global__ void smooth(const float *in, float *out, int side, int depth) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  if (x < side) smooth_cell(in, out, side, depth, x, blockIdx.y, blockIdx.z);
}

constexpr int PASSES = 4, RUNS = 2, BLOCK = 128, SLABS = 64, LIMIT_PART = 8;

/* Each row of a buffer is a plane of the cube. The kernel takes a slab with its halo for a whole volume, so what it
 * writes to the halo is wrong. kedge_clobber says so, and kedge_based passes the address at which the halo begins. */
static void add_pass(kedge_graph *graph, const kedge_runtime *runtime, kedge_view from, kedge_view to, int side) {
  for (int slab = 0; slab < SLABS; slab++) {
    int first = side * slab / SLABS, end = side * (slab + 1) / SLABS;
    int top = std::max(first - 1, 0), depth = std::min(end + 1, side) - top;
    kedge_view written = kedge_rows(to, first, end - first), with_halo = kedge_rows(to, top, depth);
    KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_GLOBAL(smooth),
                     .grid = {blocks_for(side, BLOCK), (unsigned)side, (unsigned)depth}, .block = {BLOCK},
                     .args = KEDGE_ARGS(kedge_read(kedge_rows(from, top, depth)),
                                        kedge_based(kedge_write(written), with_halo), KEDGE_VALUE(side),
                                        KEDGE_VALUE(depth), kedge_clobber(with_halo)),
                     .place = KEDGE_DEVICE(slab * kedge_device_count(runtime) / SLABS));
  }
}

static kedge_plan *plan_passes(kedge_runtime *runtime, float *cells, int side, size_t limit) {
  const size_t plane = (size_t)side * side;
  kedge_graph *graph = kedge_graph_create();
  kedge_view from =
      KEDGE_ADD_BUFFER(graph, .name = "cube", .home = cells, .type = KEDGE_F32, .count = plane, .rows = (size_t)side);
  kedge_view to = KEDGE_ADD_BUFFER(graph, .name = "between", .scratch = true, .type = KEDGE_F32, .count = plane,
                                   .rows = (size_t)side);
  for (int pass = 0; pass < PASSES; pass++, std::swap(from, to)) add_pass(graph, runtime, from, to, side);
  kedge_plan *plan = NULL;
  kedge_error error;
  require(kedge_plan_create(runtime, graph, KEDGE_DESC(kedge_plan_desc, .memory_limit = limit), &plan, &error), &error);
  kedge_graph_destroy(graph);
  return plan;
}

static void smooth_on_host(std::vector<float> &cells, int side) {
  std::vector<float> next(cells.size());
  for (int pass = 0; pass < PASSES; pass++, cells.swap(next))
    for (int z = 0; z < side; z++)
      for (int y = 0; y < side; y++)
        for (int x = 0; x < side; x++) smooth_cell(cells.data(), next.data(), side, side, x, y, z);
}

int main(int argc, char **argv) {
  if (argc > 2) return fprintf(stderr, "usage: large [SIDE]\n"), 2;
  const int side = argc > 1 ? parse_size("SIDE", argv[1], SLABS, 4096) : 256;
  const size_t count = (size_t)side * side * side, bytes = count * sizeof(float);
  kedge_runtime *runtime = open_for_plain_kernels("large");
  auto *cells = static_cast<float *>(allocate(runtime, KEDGE_PINNED, bytes));
  std::generate_n(cells, count, [] { return (float)drand48(); });
  std::vector<float> expected(cells, cells + count);

  kedge_plan *plan = plan_passes(runtime, cells, side, bytes / LIMIT_PART);
  printf("%d passes over %zu bytes, in %d slabs on %d device(s), with at most %zu bytes on each\n", PASSES, bytes,
         SLABS, kedge_device_count(runtime), describe_plan(plan).device_memory);
  bool right = true;
  for (int run = 0; run < RUNS && right; run++) {
    double started = seconds_now();
    run_plan(plan);
    double seconds = seconds_now() - started;
    smooth_on_host(expected, side);
    right = std::equal(expected.begin(), expected.end(), cells);
    printf("%.1f ms with transfers: %s\n", 1e3 * seconds, right ? "right" : "WRONG");
  }
  print_plan(plan, "each run");
  kedge_plan_destroy(plan);
  kedge_free(runtime, cells);
  kedge_runtime_close(runtime);
  return !right;
}
