/* What a kernel or a callback computes: a digest of all its inputs, and from that every element of its outputs. */
#ifndef WORK_H
#define WORK_H

#include "recipe.h"

#include <kedge/kernel.h>

typedef struct {
  uint32_t *data;
  int stride, columns, size;
  use_mode_t mode;
  int home_offset, home_stride; /* as offset_of and stride_of give them; a stride of 0 if they are not known */
  int from_origin;              /* as cells_from_origin gives it */
} operand_t;

typedef struct {
  operand_t items[OPERANDS];
  uint32_t *workspace;
  int workspace_cells;
  int late_size;                 /* 0 if the node has none */
  int above, below, left, right; /* how far the clobbered halo reaches beyond the first output */
} operands_t;

KEDGE_DECLARE_KERNEL(work);
KEDGE_DECLARE_KERNEL(unmodified_work); /* only where there is nvcc */

KEDGE_DEVICE_FUNCTION uint32_t blend(uint32_t digest, uint32_t value) {
  uint32_t bits = (digest * 31 + value + 1) * 0x9e3779b1;
  return bits ^ bits >> 15;
}

KEDGE_DEVICE_FUNCTION uint32_t next_value(use_mode_t mode, uint32_t old, uint32_t digest, int position, int element) {
  uint32_t fresh = blend(digest, position * MOST_CELLS + element);
  switch (mode) {
  case UPDATE: return blend(old, fresh);
  case SUM: return old + fresh;
  case MIN: return old < fresh ? old : fresh;
  case MAX: return old > fresh ? old : fresh;
  default: return fresh;
  }
}

KEDGE_DEVICE_FUNCTION uint32_t *element_at(const operand_t *operand, int element) {
  return &operand
              ->data[operand->from_origin + element / operand->columns * operand->stride + element % operand->columns];
}

/* Whether its start, and every access of up to 32 bytes that the promise covers, is aligned as in its home. */
KEDGE_DEVICE_FUNCTION bool keeps_alignment(const operand_t *operand) {
  if (!operand->size || !operand->home_stride) return true;
  for (int width = 2; width <= ALIGNED_CELLS; width *= 2) {
    bool start_aligned = operand->home_offset % width == 0;
    if (start_aligned && (uintptr_t)element_at(operand, 0) / sizeof(uint32_t) % width) return false;
    if (width > (start_aligned ? 8 : 4)) continue;
    FOR_RANGE (i, operand->size) {
      int column = i % operand->columns,
          in_home = operand->home_offset + i / operand->columns * operand->home_stride + column;
      bool promised = in_home % width == 0 && column + width <= operand->columns;
      if (promised && (uintptr_t)element_at(operand, i) / sizeof(uint32_t) % width) return false;
    }
  }
  return true;
}

static inline void set_halo(operands_t *operands, const recipe_t *recipe, const node_recipe_t *node) {
  use_t output = node->uses[OUTPUT], all = with_halo(recipe, node);
  if (!all.mode) return;
  operands->above = output.row - all.row;
  operands->below = all.rows - output.rows - operands->above;
  operands->left = output.column - all.column;
  operands->right = all.columns - output.columns - operands->left;
}

KEDGE_DEVICE_FUNCTION void clobber_halo(const operands_t *given) {
  const operand_t *output = &given->items[OUTPUT];
  if (!output->size) return;
  int rows = output->size / output->columns;
  for (int row = -given->above; row < rows + given->below; row++)
    for (int column = -given->left; column < output->columns + given->right; column++)
      if (row < 0 || row >= rows || column < 0 || column >= output->columns)
        element_at(output, 0)[row * output->stride + column] = 0xbad;
}

/* Does one thread's share, and returns the digest. Operands that alias need a single thread. A misaligned operand
 * spoils the digest, so it shows as a wrong result. So does a workspace that is misaligned, or that another node writes
 * while this one reads its inputs. */
KEDGE_DEVICE_FUNCTION uint32_t do_work(const operands_t *given, uint32_t digest, int thread, int threads) {
  volatile uint32_t *workspace = given->workspace;
  const uint32_t stamp = digest;
  digest += given->late_size;
  for (int i = thread; i < given->workspace_cells; i += threads) workspace[i] = stamp;
  if ((uintptr_t)workspace % (ALIGNED_CELLS * sizeof(uint32_t))) digest++;
  FOR_RANGE (position, OPERANDS)
    if (!keeps_alignment(&given->items[position])) digest++;
  FOR_RANGE (position, OUTPUT)
    FOR_RANGE (i, given->items[position].size) digest = blend(digest, *element_at(&given->items[position], i));
  for (int i = thread; i < given->workspace_cells; i += threads)
    if (workspace[i] != stamp) digest++;
  if (thread == 0) clobber_halo(given);
  for (int position = OUTPUT; position < OPERANDS; position++) {
    const operand_t *output = &given->items[position];
    for (int i = thread; i < output->size; i += threads) {
      uint32_t *target = element_at(output, i);
      *target = next_value(output->mode, output->mode == WRITE ? 0 : *target, digest, position, i);
    }
  }
  return digest;
}

#endif
