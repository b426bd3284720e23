/* Small applications, written as plain CUDA kernels that know nothing of kedge, and the sequence that each launches. */
#ifndef BENCH_APPLICATIONS_H
#define BENCH_APPLICATIONS_H

#include "sequence.h"

#include <cstdint>

constexpr int WARP_SIZE = 32, BLOCK_SIZE = 256;

inline unsigned blocks_for(int count, int block_size = BLOCK_SIZE) { return (count + block_size - 1) / block_size; }

/* Returns a number in [-1, 1) that looks random, and depends only on the index. */
inline float noise(size_t index) {
  uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
  return static_cast<float>(bits >> 40) * 0x1p-23F - 1;
}

__device__ inline int thread_index() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

/* Only the warp's first lane gets the sum. */
__device__ inline float sum_over_warp(float value) {
  for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) value += __shfl_down_sync(~0U, value, distance);
  return value;
}

/* Every thread of a block of BLOCK_SIZE gets the sum. A kernel may call this only once. */
__device__ inline float sum_over_block(float value) {
  __shared__ float warp_sums[BLOCK_SIZE / WARP_SIZE];
  value = sum_over_warp(value);
  if (threadIdx.x % WARP_SIZE == 0) warp_sums[threadIdx.x / WARP_SIZE] = value;
  __syncthreads();
  float total = 0;
  for (const float warp_sum : warp_sums) total += warp_sum;
  return total;
}

/* Conjugate gradients ---------------------------------------------------------------------------------------------- */

static __global__ void apply_laplacian(const float *__restrict__ field, float *__restrict__ product, int side) {
  const int cell = thread_index();
  if (cell >= side * side) return;
  const int row = cell / side, column = cell % side;
  float sum = 4 * field[cell];
  if (column > 0) sum -= field[cell - 1];
  if (column < side - 1) sum -= field[cell + 1];
  if (row > 0) sum -= field[cell - side];
  if (row < side - 1) sum -= field[cell + side];
  product[cell] = sum;
}

static __global__ void dot_by_blocks(const float *left, const float *right, float *block_sums, int count) {
  float sum = 0;
  for (int i = thread_index(); i < count; i += static_cast<int>(gridDim.x * blockDim.x)) sum += left[i] * right[i];
  sum = sum_over_block(sum);
  if (threadIdx.x == 0) block_sums[blockIdx.x] = sum;
}

static __global__ void add_block_sums(const float *block_sums, float *total) {
  const float sum = sum_over_block(block_sums[threadIdx.x]);
  if (threadIdx.x == 0) *total = sum;
}

static __global__ void step_along(float *solution, float *residual, const float *direction, const float *product,
                                  const float *residual_norm, const float *curvature, int count) {
  const int i = thread_index();
  if (i >= count) return;
  const float length = *residual_norm / *curvature;
  solution[i] += length * direction[i];
  residual[i] -= length * product[i];
}

static __global__ void next_direction(float *direction, const float *residual, const float *new_norm,
                                      const float *old_norm, int count) {
  const int i = thread_index();
  if (i < count) direction[i] = residual[i] + *new_norm / *old_norm * direction[i];
}

/* Iterations on Poisson's equation over side x side cells. The unit is one iteration, of seven kernels. */
inline kernel_sequence conjugate_gradients(int side, int iterations) {
  const int cells = side * side;
  kernel_sequence sequence;
  const float_range solution = sequence.add_zeros(cells);
  const float_range residual = sequence.add_array(cells, noise);
  const float_range direction = sequence.add_array(cells, noise);
  const float_range product = sequence.add_zeros(cells);
  const float_range block_sums = sequence.add_zeros(BLOCK_SIZE);
  const float_range curvature = sequence.add_zeros(1);
  float_range old_norm = sequence.add_zeros(1); /* both norms are the residual's, squared */
  float_range new_norm = sequence.add_zeros(1);
  auto dot = [&](float_range left, float_range right, float_range total) {
    sequence.launch(KERNEL(dot_by_blocks), BLOCK_SIZE, BLOCK_SIZE,
                    {reads(left), reads(right), writes(block_sums), integer(cells)});
    sequence.launch(KERNEL(add_block_sums), 1, BLOCK_SIZE, {reads(block_sums), writes(total)});
  };

  dot(residual, residual, old_norm);
  for (int i = 0; i < iterations; i++) {
    sequence.launch(KERNEL(apply_laplacian), blocks_for(cells), BLOCK_SIZE,
                    {reads(direction), writes(product), integer(side)});
    dot(direction, product, curvature);
    sequence.launch(KERNEL(step_along), blocks_for(cells), BLOCK_SIZE,
                    {updates(solution), updates(residual), reads(direction), reads(product), reads(old_norm),
                     reads(curvature), integer(cells)});
    dot(residual, residual, new_norm);
    sequence.launch(KERNEL(next_direction), blocks_for(cells), BLOCK_SIZE,
                    {updates(direction), reads(residual), reads(new_norm), reads(old_norm), integer(cells)});
    std::swap(old_norm, new_norm);
  }
  sequence.units = iterations;
  sequence.result = solution;
  sequence.tolerance = 2e-4F;
  return sequence;
}

/* A transformer's decoder ------------------------------------------------------------------------------------------ */

constexpr int ROWS_IN_BLOCK = 4;

static __global__ void rms_normalize(const float *vector, float *normalized, int width) {
  float squares = 0;
  for (int i = thread_index(); i < width; i += BLOCK_SIZE) squares += vector[i] * vector[i];
  const float scale = rsqrtf(sum_over_block(squares) / static_cast<float>(width) + 1e-6F);
  for (int i = thread_index(); i < width; i += BLOCK_SIZE) normalized[i] = scale * vector[i];
}

/* Each warp computes one element of the product. The number of columns is a multiple of four. */
static __global__ void multiply_rows(const float *__restrict__ matrix, const float *__restrict__ vector,
                                     float *__restrict__ product, int columns) {
  const int row = thread_index() / WARP_SIZE, lane = thread_index() % WARP_SIZE;
  const auto *weights = reinterpret_cast<const float4 *>(matrix + static_cast<size_t>(row) * columns);
  const auto *inputs = reinterpret_cast<const float4 *>(vector);
  float sum = 0;
  for (int i = lane; i < columns / 4; i += WARP_SIZE) {
    const float4 weight = weights[i], input = inputs[i];
    sum += weight.x * input.x + weight.y * input.y + weight.z * input.z + weight.w * input.w;
  }
  sum = sum_over_warp(sum);
  if (lane == 0) product[row] = sum;
}

static __global__ void swiglu(float *gates, const float *values, int count) {
  const int i = thread_index();
  if (i < count) gates[i] = values[i] * gates[i] / (1 + expf(-gates[i]));
}

static __global__ void accumulate(float *sums, const float *terms, int count) {
  const int i = thread_index();
  if (i < count) sums[i] += terms[i];
}

/* One token through the feed-forward half of each layer. The unit is one layer, of six kernels. */
inline kernel_sequence decoder(int width, int hidden_width, int layers) {
  const size_t matrix_size = static_cast<size_t>(width) * hidden_width;
  kernel_sequence sequence;
  const float_range weights = sequence.add_array(3 * matrix_size * layers, [](size_t i) { return noise(i) / 16; });
  const float_range state = sequence.add_array(width, noise);
  const float_range normalized = sequence.add_zeros(width);
  const float_range gates = sequence.add_zeros(hidden_width);
  const float_range values = sequence.add_zeros(hidden_width);
  const float_range change = sequence.add_zeros(width);
  auto multiply = [&](int matrix, float_range vector, float_range product) {
    sequence.launch(KERNEL(multiply_rows), product.count / ROWS_IN_BLOCK, ROWS_IN_BLOCK * WARP_SIZE,
                    {reads(weights.part(matrix, matrix_size)), reads(vector), writes(product),
                     integer(static_cast<int>(vector.count))});
  };

  for (int layer = 0; layer < layers; layer++) {
    sequence.launch(KERNEL(rms_normalize), 1, BLOCK_SIZE, {reads(state), writes(normalized), integer(width)});
    multiply(3 * layer, normalized, gates);
    multiply(3 * layer + 1, normalized, values);
    sequence.launch(KERNEL(swiglu), blocks_for(hidden_width), BLOCK_SIZE,
                    {updates(gates), reads(values), integer(hidden_width)});
    multiply(3 * layer + 2, gates, change);
    sequence.launch(KERNEL(accumulate), blocks_for(width), BLOCK_SIZE, {updates(state), reads(change), integer(width)});
  }
  sequence.units = layers;
  sequence.result = state;
  sequence.tolerance = 1e-4F;
  return sequence;
}

/* A mesh of patches ------------------------------------------------------------------------------------------------ */

static __global__ void advect_patch(const float *__restrict__ patch, const float *__restrict__ upwind_patch,
                                    float *__restrict__ next, int count) {
  const int i = thread_index();
  if (i >= count) return;
  const float upwind = i > 0 ? patch[i - 1] : upwind_patch[count - 1];
  next[i] = patch[i] + 0.75F * (upwind - patch[i]);
}

/* Advection around a ring of patches, with one launch for each patch and step. The unit is one launch. */
inline kernel_sequence patches(int patch_count, int steps) {
  constexpr int CELLS = 256;
  kernel_sequence sequence;
  float_range current = sequence.add_array(static_cast<size_t>(patch_count) * CELLS, noise);
  float_range next = sequence.add_zeros(current.count);
  for (int step = 0; step < steps; step++) {
    for (int patch = 0; patch < patch_count; patch++) {
      const int upwind = (patch + patch_count - 1) % patch_count;
      sequence.launch(KERNEL(advect_patch), blocks_for(CELLS), BLOCK_SIZE,
                      {reads(current.part(patch, CELLS)), reads(current.part(upwind, CELLS)),
                       writes(next.part(patch, CELLS)), integer(CELLS)});
    }
    std::swap(current, next);
  }
  sequence.units = patch_count * steps;
  sequence.result = current;
  sequence.tolerance = 1e-5F;
  return sequence;
}

/* A chain whose arguments change ----------------------------------------------------------------------------------- */

static __global__ void decay_and_add(float *levels, float input, int count) {
  const int i = thread_index();
  if (i < count) levels[i] = 0.99F * levels[i] + input;
}

/* Each kernel takes a number that differs in every run. The unit is one launch. */
inline kernel_sequence changing_chain(int length) {
  constexpr int COUNT = 1 << 14;
  kernel_sequence sequence;
  const float_range levels = sequence.add_array(COUNT, noise);
  for (int i = 0; i < length; i++)
    sequence.launch(KERNEL(decay_and_add), blocks_for(COUNT), BLOCK_SIZE,
                    {updates(levels), run_parameter(i), integer(COUNT)});
  sequence.parameter_count = length;
  sequence.units = length;
  sequence.result = levels;
  sequence.tolerance = 1e-4F;
  return sequence;
}

/* A wavefront ------------------------------------------------------------------------------------------------------ */

constexpr int ALIGNMENT_TILE = 16;
constexpr float MATCH_SCORE = 2, MISMATCH_SCORE = -1, GAP_SCORE = -2;

/* Row -1 and column -1 are not stored. They align a prefix of one text with nothing. */
__device__ inline float score_at(const float *scores, int length, int row, int column) {
  if (row < 0 || column < 0) return GAP_SCORE * static_cast<float>(row + column + 2);
  return scores[static_cast<size_t>(row) * length + column];
}

/* Each block fills one tile of an anti-diagonal of tiles. Each thread fills one row of the tile, a step behind the
 * thread above. Row 0 and column 0 of `tile` hold the scores that border it. */
static __global__ void align_tiles(float *scores, const float *row_text, const float *column_text, int length,
                                   int diagonal, int first_tile_row) {
  __shared__ float tile[ALIGNMENT_TILE + 1][ALIGNMENT_TILE + 1];
  __shared__ float column_letters[ALIGNMENT_TILE];
  const int tile_row = first_tile_row + static_cast<int>(blockIdx.x), thread = static_cast<int>(threadIdx.x);
  const int top = tile_row * ALIGNMENT_TILE, left = (diagonal - tile_row) * ALIGNMENT_TILE;
  const float row_letter = row_text[top + thread];
  column_letters[thread] = column_text[left + thread];
  tile[0][thread + 1] = score_at(scores, length, top - 1, left + thread);
  tile[thread + 1][0] = score_at(scores, length, top + thread, left - 1);
  if (thread == 0) tile[0][0] = score_at(scores, length, top - 1, left - 1);
  __syncthreads();

  for (int step = 0; step < 2 * ALIGNMENT_TILE - 1; step++) {
    const int column = step - thread;
    if (column >= 0 && column < ALIGNMENT_TILE) {
      const float paired = tile[thread][column] + (row_letter == column_letters[column] ? MATCH_SCORE : MISMATCH_SCORE);
      const float with_gap = fmaxf(tile[thread][column + 1], tile[thread + 1][column]) + GAP_SCORE;
      tile[thread + 1][column + 1] = fmaxf(paired, with_gap);
    }
    __syncthreads();
  }
  for (int row = 0; row < ALIGNMENT_TILE; row++)
    scores[static_cast<size_t>(top + row) * length + left + thread] = tile[row + 1][thread + 1];
}

/* The Needleman-Wunsch scores of two texts of four letters. They are whole numbers, and so exact as floats. The unit is
 * one launch, which fills an anti-diagonal. */
inline kernel_sequence wavefront(int length) {
  const int tiles = length / ALIGNMENT_TILE;
  kernel_sequence sequence;
  const float_range texts =
      sequence.add_array(2 * static_cast<size_t>(length), [](size_t i) { return floorf(2 * noise(i)); });
  const float_range scores = sequence.add_zeros(static_cast<size_t>(length) * length);
  for (int diagonal = 0; diagonal < 2 * tiles - 1; diagonal++) {
    const int first_row = std::max(0, diagonal - tiles + 1), last_row = std::min(diagonal, tiles - 1);
    sequence.launch(KERNEL(align_tiles), last_row - first_row + 1, ALIGNMENT_TILE,
                    {updates(scores), reads(texts.part(0, length)), reads(texts.part(1, length)), integer(length),
                     integer(diagonal), integer(first_row)});
  }
  sequence.units = 2 * tiles - 1;
  sequence.result = scores;
  return sequence;
}

/* Gaussian elimination --------------------------------------------------------------------------------------------- */

static __global__ void find_multipliers(const float *matrix, float *multipliers, int size, int pivot) {
  const int row = pivot + 1 + thread_index();
  if (row < size) multipliers[row] = matrix[row * size + pivot] / matrix[pivot * size + pivot];
}

static __global__ void subtract_pivot_row(float *matrix, const float *multipliers, int size, int pivot) {
  const int column = pivot + thread_index();
  const int row = pivot + 1 + static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y);
  if (row < size && column < size) matrix[row * size + column] -= multipliers[row] * matrix[pivot * size + column];
}

/* Makes a matrix upper triangular; its heavy diagonal needs no pivoting. As in a naive program, every step launches
 * tiny blocks over the whole matrix, far more than a GPU holds at once. The unit is one step, of two kernels. */
inline kernel_sequence elimination(int size) {
  constexpr int BLOCK_SIDE = 4;
  kernel_sequence sequence;
  const float_range matrix = sequence.add_array(static_cast<size_t>(size) * size, [size](size_t i) {
    const bool on_diagonal = i / size == i % size;
    return on_diagonal ? static_cast<float>(size) : noise(i);
  });
  const float_range multipliers = sequence.add_zeros(size);
  const dim3 grid(blocks_for(size, BLOCK_SIDE), blocks_for(size, BLOCK_SIDE)), block(BLOCK_SIDE, BLOCK_SIDE);
  for (int pivot = 0; pivot < size - 1; pivot++) {
    sequence.launch(KERNEL(find_multipliers), blocks_for(size), BLOCK_SIZE,
                    {reads(matrix), updates(multipliers), integer(size), integer(pivot)});
    sequence.launch(KERNEL(subtract_pivot_row), grid, block,
                    {updates(matrix), reads(multipliers), integer(size), integer(pivot)});
  }
  sequence.units = size - 1;
  sequence.result = matrix;
  sequence.tolerance = 3e-5F;
  return sequence;
}

/* The cases -------------------------------------------------------------------------------------------------------- */

struct application_spec {
  std::string name;
  kernel_sequence (*describe)();
};

inline std::vector<application_spec> application_specs() {
  return {
      {"cg-128", [] { return conjugate_gradients(128, 100); }},   {"decoder-288", [] { return decoder(288, 768, 48); }},
      {"patches-128", [] { return patches(128, 32); }},           {"changing-100", [] { return changing_chain(100); }},
      {"cg-2048", [] { return conjugate_gradients(2048, 100); }}, {"wavefront-8192", [] { return wavefront(8192); }},
      {"elimination-1024", [] { return elimination(1024); }}};
}

#endif
