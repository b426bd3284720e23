/* What a kernel or a callback computes: a digest of all its inputs, and from that every element of its outputs. */
#ifndef WORK_H
#define WORK_H

#include "recipe.h"

#include <kedge/kernel.h>

typedef struct {
  uint32_t *data;
  int stride, columns, size;
  use_mode mode;
} operand;

typedef struct {
  operand items[OPERANDS];
} operands;

KEDGE_DECLARE_KERNEL(work);

KEDGE_DEVICE_FUNCTION uint32_t blend(uint32_t digest, uint32_t value) {
  uint32_t bits = (digest * 31 + value + 1) * 0x9e3779b1;
  return bits ^ bits >> 15;
}

KEDGE_DEVICE_FUNCTION uint32_t next_value(use_mode mode, uint32_t old, uint32_t digest, int slot, int element) {
  uint32_t fresh = blend(digest, slot * MOST_CELLS + element);
  switch (mode) {
  case UPDATE: return blend(old, fresh);
  case SUM: return old + fresh;
  case MIN: return old < fresh ? old : fresh;
  case MAX: return old > fresh ? old : fresh;
  default: return fresh;
  }
}

KEDGE_DEVICE_FUNCTION uint32_t *element_at(const operand *of, int element) {
  return &of->data[element / of->columns * of->stride + element % of->columns];
}

/* Does one thread's share, and returns the digest. Operands that alias need a single thread. */
KEDGE_DEVICE_FUNCTION uint32_t do_work(const operands *given, uint32_t digest, int thread, int threads) {
  FOR_RANGE (slot, OUTPUT)
    FOR_RANGE (i, given->items[slot].size) digest = blend(digest, *element_at(&given->items[slot], i));
  for (int slot = OUTPUT; slot < OPERANDS; slot++) {
    const operand *output = &given->items[slot];
    for (int i = thread; i < output->size; i += threads) {
      uint32_t *target = element_at(output, i);
      *target = next_value(output->mode, output->mode == WRITE ? 0 : *target, digest, slot, i);
    }
  }
  return digest;
}

#endif
