/* The mistake this makes impossible: writing out a field that has not come back yet, or sending a halo row before its
 * kernel has ended. This is the host loop of a plain CUDA solver, with no cudaMalloc, cudaMemcpy or synchronization.
 *
 * A mound of air collapses in a rotating channel, by the shallow-water equations. The channel has walls in the south
 * and north, and its east end joins its west end. With ranks.cpp in place of alone.cpp this is weather_ranks, which
 * spreads the rows over MPI ranks and gives the same bits. */
#include "sample.h"
#include "strip.h"

#include <kedge/cuda_on_cpu.h>
#include <math.h>
#include <string.h>

/* In these units a cell's width, gravity and the depth at rest are all 1. */
constexpr float TIME_STEP = 0.25F, CORIOLIS = 0.05F;
constexpr int BLOCK = 256;

struct cell {
  float depth, east, north; /* The last two are momenta. */
};

/* Kernels ---------------------------------------------------------------------------------------------------------- */

__device__ cell operator+(cell a, cell b) { return {a.depth + b.depth, a.east + b.east, a.north + b.north}; }
__device__ cell operator-(cell a, cell b) { return {a.depth - b.depth, a.east - b.east, a.north - b.north}; }
__device__ cell operator*(float factor, cell a) { return {factor * a.depth, factor * a.east, factor * a.north}; }
__device__ cell transposed(cell a) { return {a.depth, a.north, a.east}; }

__device__ cell carried_east(cell a) { return a.east / a.depth * a + cell{0, a.depth * a.depth / 2, 0}; }
__device__ float wave_speed(cell a) { return fabsf(a.east / a.depth) + sqrtf(a.depth); }

/* Rusanov's flux through the face between two cells. */
__device__ cell flux_between(cell west, cell east) {
  return 0.5F * (carried_east(west) + carried_east(east) - fmaxf(wave_speed(west), wave_speed(east)) * (east - west));
}

/* A wall acts as a neighbour that is the cell's mirror image. */
__global__ void reflect(const cell *row, cell *halo, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) halo[i] = {row[i].depth, row[i].east, -row[i].north};
}

__global__ void cross_west_faces(const cell *cells, cell *fluxes, int side, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) fluxes[i] = flux_between(cells[i % side ? i - 1 : i + side - 1], cells[i]);
}

__global__ void cross_south_faces(const cell *with_halos, cell *fluxes, int side, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) fluxes[i] = transposed(flux_between(transposed(with_halos[i]), transposed(with_halos[i + side])));
}

__global__ void balance(const cell *west, const cell *south, cell *rates, float kept, int side, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  rates[i] = kept * rates[i] + (west[i] - west[(i + 1) % side ? i + 1 : i + 1 - side]) + (south[i] - south[i + side]);
}

__global__ void deflect(const cell *cells, cell *rates, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) rates[i] = rates[i] + CORIOLIS * cell{0, cells[i].north, -cells[i].east};
}

__global__ void advance(cell *cells, const cell *rates, float time, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) cells[i] = cells[i] + time * rates[i];
}

/* A step ----------------------------------------------------------------------------------------------------------- */

/* Stands for kernel<<<blocks, BLOCK>>>(args..., count). */
template <class... Args> static void launch(kedge_graph *graph, const kedge_kernel *kernel, int count, Args... args) {
  KEDGE_ADD_KERNEL(graph, .kernel = kernel, .grid = {blocks_for(count, BLOCK)}, .block = {BLOCK},
                   .args = KEDGE_ARGS(args..., KEDGE_VALUE(count)));
}

struct fields {
  kedge_view state, west_fluxes, south_fluxes, rates;
};

/* Williamson's Runge-Kutta scheme has three stages, each of which keeps a part of the rates of the one before. */
constexpr struct {
  float kept, weight;
} STAGES[] = {{0, 1.0F / 3}, {-5.0F / 9, 15.0F / 16}, {-153.0F / 128, 8.0F / 15}};

static void take_step(kedge_graph *graph, const strip &own, const fields &flow) {
  auto row = [&](int index) { return own.rows_of(flow.state, index, 1); };
  const kedge_view cells = own.rows_of(flow.state, 1, own.rows), with_halos = own.rows_of(flow.state, 0, own.rows + 2);
  const int side = own.side, count = own.rows * side;
  for (const auto &stage : STAGES) {
    add_halo_exchange(graph, own, flow.state);
    if (own.leads()) launch(graph, KEDGE_GLOBAL(reflect), side, kedge_read(row(1)), kedge_write(row(0)));
    if (own.is_last())
      launch(graph, KEDGE_GLOBAL(reflect), side, kedge_read(row(own.rows)), kedge_write(row(own.rows + 1)));
    launch(graph, KEDGE_GLOBAL(cross_west_faces), count, kedge_read(cells), kedge_write(flow.west_fluxes),
           KEDGE_VALUE(side));
    launch(graph, KEDGE_GLOBAL(cross_south_faces), count + side, kedge_read(with_halos), kedge_write(flow.south_fluxes),
           KEDGE_VALUE(side));
    launch(graph, KEDGE_GLOBAL(balance), count, kedge_read(flow.west_fluxes), kedge_read(flow.south_fluxes),
           kedge_update(flow.rates), KEDGE_VALUE(stage.kept), KEDGE_VALUE(side));
    launch(graph, KEDGE_GLOBAL(deflect), count, kedge_read(cells), kedge_update(flow.rates));
    launch(graph, KEDGE_GLOBAL(advance), count, kedge_update(cells), kedge_read(flow.rates),
           KEDGE_VALUE(stage.weight * TIME_STEP));
  }
}

/* The host's part -------------------------------------------------------------------------------------------------- */

static float first_depth(int side, int index) {
  const int row = index / side, column = index % side;
  const float x = (column + 0.5F) / side - 0.5F, y = (row + 0.5F) / side - 0.5F;
  return 1 + expf(-50 * (x * x + y * y)) / 2;
}

/* Prints a line about the whole channel, and returns whether it is right: no air may be gained or lost, and the channel
 * must look the same after half a turn, as it did at first. */
static bool write_output(int step, const cell *cells, int side) {
  constexpr double TOLERANCE = 1e-5;
  const int count = side * side;
  double gained = 0, deepest = 0, fastest = 0;
  bool is_symmetric = true;
  uint32_t checksum = 0;
  for (int i = 0; i < count; i++) {
    gained += cells[i].depth - first_depth(side, i);
    deepest = fmax(deepest, cells[i].depth);
    fastest = fmax(fastest, hypotf(cells[i].east, cells[i].north) / cells[i].depth);
    is_symmetric = is_symmetric && fabsf(cells[i].depth - cells[count - 1 - i].depth) <= TOLERANCE;
    uint32_t words[sizeof(cell) / sizeof(uint32_t)];
    memcpy(words, &cells[i], sizeof words);
    for (uint32_t word : words) checksum = checksum * 31 + word;
  }
  const bool right = is_symmetric && fabs(gained) <= TOLERANCE * count;
  printf("step %d: greatest depth %.5f, fastest wind %.5f, checksum %08x: %s\n", step, deepest, fastest, checksum,
         right ? "right" : "WRONG");
  return right;
}

static kedge_view add_cells(kedge_graph *graph, const char *name, const cell *home, size_t count) {
  return KEDGE_ADD_BUFFER(graph, .name = name, .home = home, .scratch = !home, .element_size = sizeof(cell),
                          .count = count);
}

static bool simulate(const strip &own, int steps, int every) {
  const size_t side = own.side, count = own.rows * side, held = own.held_rows() * side;
  cell *state = (cell *)allocate(own.runtime, KEDGE_PINNED, held * sizeof(cell)), *cells = state + side;
  for (size_t i = 0; i < count; i++) cells[i] = {first_depth(side, own.first * side + i), 0, 0};

  kedge_graph *graph = open_graph(own.runtime);
  const fields flow = {add_cells(graph, "state", state, held), add_cells(graph, "west fluxes", NULL, count),
                       add_cells(graph, "south fluxes", NULL, count + side), add_cells(graph, "rates", NULL, count)};
  KEDGE_ADD_FILL(graph, .to = flow.rates);
  bool right = true;
  for (int step = 1; step <= steps; step++) {
    take_step(graph, own, flow);
    if (step % every && step < steps) continue;
    add_gathering(graph, own, flow.state);
    if (!own.leads()) continue;
    acquire(graph, kedge_read(own.rows_of(flow.state, 1, side)));
    right = write_output(step, cells, side) && right;
  }

  kedge_error error;
  require(kedge_graph_finish(graph, -1, &error), &error);
  kedge_live_info info = {.struct_size = sizeof info};
  kedge_graph_describe(graph, &info);
  if (own.leads())
    printf("%zu nodes in %zu chunks, of which %zu reused a plan; %zu bytes went to devices, and %zu came back\n",
           info.nodes, info.hits + info.misses, info.hits, info.bytes_to_device, info.bytes_to_host);
  kedge_graph_destroy(graph);
  kedge_free(own.runtime, state);
  return right;
}

int main(int argc, char **argv) {
  if (argc > 4) {
    fputs("usage: weather [SIDE [STEPS [EVERY]]], for SIDE x SIDE cells and output after each EVERY steps\n", stderr);
    return 2;
  }
  const int side = argc > 1 ? parse_size("SIDE", argv[1], 2, 1 << 14) : 128;
  const int steps = argc > 2 ? parse_size("STEPS", argv[2], 1, 1 << 30) : 1000;
  const int every = argc > 3 ? parse_size("EVERY", argv[3], 1, 1 << 30) : 100;
  const strip own = strip_open(side);
  int status = EXIT_NEEDS_GPU;
  if (!lacks_gpu(own.runtime, "weather")) status = !simulate(own, steps, every);
  strip_close(own);
  return status;
}
