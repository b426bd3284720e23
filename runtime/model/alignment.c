#include "model/alignment.h"

void alignment_add_start(alignment_needs_t *needs, size_t offset) {
  offset %= REPLICA_ALIGNMENT;
  needs->starts[offset / 64] |= bit(offset % 64);
}

size_t alignment_widest_access(const alignment_needs_t *needs, uintptr_t home) {
  size_t width = ACCESS_ALIGNMENT;
  for (; width > 1; width /= 2) {
    size_t skipped = -(home + needs->corner) % MIN(width, needs->row_alignment);
    if (skipped + width <= needs->row_bytes) break;
  }
  return width;
}

static bool has_start_aligned_to(const alignment_needs_t *needs, uintptr_t home, size_t alignment) {
  for (size_t offset = -home % alignment; offset < REPLICA_ALIGNMENT; offset += alignment)
    if (needs->starts[offset / 64] & bit(offset % 64)) return true;
  return false;
}

size_t alignment_lead(const alignment_needs_t *needs, uintptr_t home, size_t preferred) {
  size_t widest_access = alignment_widest_access(needs, home);
  /* The lead must preserve the alignment of the best-aligned start, and that of the widest access. */
  size_t kept = REPLICA_ALIGNMENT;
  while (kept > widest_access && !has_start_aligned_to(needs, home, kept)) kept /= 2;
  size_t least = (home + needs->corner) % kept;
  return preferred % kept == least ? preferred : least;
}

size_t alignment_pitch(size_t home_pitch, size_t row_bytes, size_t element_size, bool has_stride, size_t modulus) {
  size_t step = home_pitch % element_size == 0 || has_stride ? element_size : 1;
  for (size_t steps = 0; steps < modulus; steps++)
    if ((row_bytes + steps * step - home_pitch) % modulus == 0) return row_bytes + steps * step;
  return row_bytes;
}
