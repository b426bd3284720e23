#include "solver.h"

#include "sample.h"

#include <kedge/kernel.h>
#include <math.h>

constexpr kedge_dim BLOCK = {64, 4};

/* A thread's cell, with its row counted from the strip's first. */
struct cell {
  size_t row, column;
  bool exists, on_rim;
};

KEDGE_DEVICE_FUNCTION cell locate(strip part, kedge_dim block, kedge_dim thread) {
  size_t row = block.y * BLOCK.y + thread.y, column = block.x * BLOCK.x + thread.x, last = part.size - 1;
  return {row, column, row < part.rows && column <= last,
          column == 0 || column == last || part.first + row == 0 || part.first + row == last};
}

/* Writes the mean of a cell's neighbours, and returns the change. */
KEDGE_DEVICE_FUNCTION float relax_cell(strip part, cell at, const float *before, size_t before_stride, float *after,
                                       size_t after_stride) {
  const float *old = before + (at.row + (part.first > 0)) * before_stride + at.column;
  float mean = at.on_rim ? *old : 0.25F * ((old[-1] + old[1]) + (*(old - before_stride) + old[before_stride]));
  after[at.row * after_stride + at.column] = mean;
  return fabsf(mean - *old);
}

/* Heat only ever rises from this start, rounding included, so the changes reach any tolerance, 0 too. */
KEDGE_DEFINE_KERNEL(start, (strip, part), (float *, field), (size_t, stride)) {
  cell at = locate(part, blockIdx, threadIdx);
  bool hot = at.column == 0 || (part.first + at.row == part.size - 1 && at.column >= part.size / 2);
  if (at.exists) field[at.row * stride + at.column] = hot;
}

KEDGE_DEFINE_KERNEL(relax, (strip, part), (const float *, before), (size_t, before_stride), (float *, after),
                    (size_t, after_stride)) {
  cell at = locate(part, blockIdx, threadIdx);
  if (at.exists) relax_cell(part, at, before, before_stride, after, after_stride);
}

KEDGE_DEFINE_KERNEL(relax_and_measure, (strip, part), (const float *, before), (size_t, before_stride),
                    (float *, after), (size_t, after_stride), (float *, residual)) {
  cell at = locate(part, blockIdx, threadIdx);
  if (at.exists) kedge_atomic_max(residual, relax_cell(part, at, before, before_stride, after, after_stride));
}

/* From black through red and yellow to white. */
KEDGE_DEFINE_KERNEL(shade, (strip, part), (const float *, field), (size_t, stride), (uint8_t *, pixels),
                    (size_t, pitch)) {
  cell at = locate(part, blockIdx, threadIdx);
  if (!at.exists) return;
  int level = field[at.row * stride + at.column] * (255 * SOLVER_CHANNELS);
  uint8_t *pixel = pixels + at.row * pitch + at.column * SOLVER_CHANNELS;
  for (int channel = 0; channel < SOLVER_CHANNELS; channel++, level -= 255)
    pixel[channel] = level < 0 ? 0 : level > 255 ? 255 : level;
}

strip strip_with_halo(strip part) {
  size_t above = part.first > 0, below = part.first + part.rows < part.size;
  return {part.size, part.first - above, above + part.rows + below};
}

/* No node names a place: one that writes a shard runs where the shard is. */
static void add_over_strip(kedge_graph *graph, const kedge_kernel *kernel, strip part, kedge_args args) {
  KEDGE_ADD_KERNEL(graph, .kernel = kernel, .grid = {blocks_for(part.size, BLOCK.x), blocks_for(part.rows, BLOCK.y)},
                   .block = BLOCK, .args = args);
}

void solver_add_start(kedge_graph *graph, strip part, kedge_view field) {
  add_over_strip(graph, KEDGE_KERNEL(start), part,
                 KEDGE_ARGS(KEDGE_VALUE(part), kedge_write(field), kedge_stride(field)));
}

void solver_add_step(kedge_graph *graph, strip part, kedge_view before, kedge_view after) {
  add_over_strip(
      graph, KEDGE_KERNEL(relax), part,
      KEDGE_ARGS(KEDGE_VALUE(part), kedge_read(before), kedge_stride(before), kedge_write(after), kedge_stride(after)));
}

void solver_add_measured_step(kedge_graph *graph, strip part, kedge_view before, kedge_view after,
                              kedge_view residual) {
  add_over_strip(graph, KEDGE_KERNEL(relax_and_measure), part,
                 KEDGE_ARGS(KEDGE_VALUE(part), kedge_read(before), kedge_stride(before), kedge_write(after),
                            kedge_stride(after), kedge_reduce(residual, KEDGE_REDUCE_MAX)));
}

void solver_add_shading(kedge_graph *graph, strip part, kedge_view field, kedge_view pixels) {
  add_over_strip(
      graph, KEDGE_KERNEL(shade), part,
      KEDGE_ARGS(KEDGE_VALUE(part), kedge_read(field), kedge_stride(field), kedge_write(pixels), kedge_pitch(pixels)));
}
