/* One step of a five-point stencil, from a pinned grid into another, each of which is 8 times the memory limit. The
 * unit of work is the whole sweep. */
#ifndef BENCH_SWEEP_H
#define BENCH_SWEEP_H

#include "platform.h"

struct sweep_spec {
  std::string name = "sweep-halo";
  size_t columns = 16384, rows = 16384, band_rows = 128;

  size_t count() const { return columns * rows; }
  size_t bytes() const { return count() * sizeof(unsigned); }
  size_t memory_limit() const { return bytes() / 8; }
};

constexpr unsigned SWEEP_THREADS = 256;
constexpr repeats SWEEP_REPEATS = {.warm_ups = 2, .fewest = 5};

/* Each neighbour has a weight of its own, so a halo from the wrong place shows. */
__host__ __device__ inline unsigned weigh(unsigned cell, unsigned left, unsigned right, unsigned up, unsigned down) {
  return cell + 3 * left + 5 * right + 7 * up + 11 * down;
}

/* The rows that one kernel writes. `from` also has the row above them and the row below, where the grid has those. */
struct sweep_band {
  const unsigned *from;
  unsigned *to;
  size_t from_stride, to_stride;
  unsigned columns, from_rows, rows_above;
};

/* Cells outside the grid count as 0. */
__host__ __device__ inline void sweep_cell(const sweep_band &band, unsigned x, unsigned y) {
  const unsigned from_y = y + band.rows_above;
  const unsigned *cell = band.from + from_y * band.from_stride + x;
  band.to[y * band.to_stride + x] =
      weigh(*cell, x ? cell[-1] : 0, x + 1 < band.columns ? cell[1] : 0, from_y ? *(cell - band.from_stride) : 0,
            from_y + 1 < band.from_rows ? cell[band.from_stride] : 0);
}

static __global__ void sweep_kernel(sweep_band band) {
  sweep_cell(band, blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y);
}

struct sweep_grids {
  const sweep_spec spec;
  const std::shared_ptr<unsigned> input, output;

  sweep_grids(const sweep_spec &given, const platform &place)
      : spec(given), input(place.array<unsigned>(memory::pinned, spec.count())),
        output(place.array<unsigned>(memory::pinned, spec.count())) {
    for (size_t i = 0; i < spec.count(); i++) input.get()[i] = first_value(i);
  }

  static unsigned first_value(size_t index) { return static_cast<unsigned>(index * 0x9e3779b97f4a7c15 >> 32); }
  static double units() { return 1; }
  void reset() const { memset(output.get(), 0, spec.bytes()); }

  bool is_right() const {
    /* A coordinate of -1 wraps round, and so lies outside too. */
    auto at = [&](size_t x, size_t y) {
      return x < spec.columns && y < spec.rows ? first_value(y * spec.columns + x) : 0;
    };
    for (size_t y = 0; y < spec.rows; y++)
      for (size_t x = 0; x < spec.columns; x++)
        if (output.get()[y * spec.columns + x] !=
            weigh(at(x, y), at(x - 1, y), at(x + 1, y), at(x, y - 1), at(x, y + 1)))
          return false;
    return true;
  }
};

/* What the link allows: one grid goes up while another comes down, each in one copy, and nothing is computed. */
class two_way_copy {
public:
  explicit two_way_copy(const sweep_spec &spec)
      : bytes(spec.bytes()), grids(spec, gpu()), target(gpu().allocate(memory::device, bytes)),
        source(gpu().allocate(memory::device, bytes)), up(create_stream()), down(create_stream()) {
    gpu().copy(source.get(), grids.input.get(), bytes);
  }

  static double units() { return 1; }

  void reset() const {
    grids.reset();
    gpu().clear(target.get(), bytes);
  }

  void run() const {
    CHECK_CUDA(cudaMemcpyAsync(target.get(), grids.input.get(), bytes, cudaMemcpyHostToDevice, up.get()));
    CHECK_CUDA(cudaMemcpyAsync(grids.output.get(), source.get(), bytes, cudaMemcpyDeviceToHost, down.get()));
    CHECK_CUDA(cudaStreamSynchronize(up.get()));
    CHECK_CUDA(cudaStreamSynchronize(down.get()));
  }

  bool is_right() const {
    if (!output_equals_input()) return false;
    gpu().copy(grids.output.get(), target.get(), bytes);
    return output_equals_input();
  }

private:
  const size_t bytes;
  const sweep_grids grids;
  const std::shared_ptr<void> target, source;
  const owned_stream up, down;

  bool output_equals_input() const { return memcmp(grids.output.get(), grids.input.get(), bytes) == 0; }
};

#endif
