/* Where a replica must begin, so that what is aligned in its home is aligned in the replica too.
 *
 * A replica's space begins at a multiple of REPLICA_ALIGNMENT, and its first byte lies a `lead` further on. Take floats
 * whose home is aligned to 256 bytes, and a replica of [1, 255). Alone, that view needs a lead of 4 bytes, so that
 * element 4 is aligned to 16 bytes, as at home. If a second view starts at element 64, which is aligned to 256 bytes,
 * the lead is still 4. A replica of [4, 255) needs a lead of 16 with that second view, and none without it. */
#ifndef KEDGE_MODEL_ALIGNMENT_H
#define KEDGE_MODEL_ALIGNMENT_H

#include "base/arena.h"

enum {
  REPLICA_ALIGNMENT = 256, /* the greatest alignment of a view's start that a replica preserves */
  ACCESS_ALIGNMENT = 16    /* the widest access that stays aligned, wherever its view starts */
};

/* What a replica's lead depends on, besides the home's address. Offsets count from that address, modulo
 * REPLICA_ALIGNMENT. */
typedef struct {
  uint64_t starts[REPLICA_ALIGNMENT / 64]; /* Bit i is set if a view in the replica starts at offset i. */
  size_t corner;                           /* the offset that the replica's first byte stands for */
  size_t row_bytes;
  size_t row_alignment; /* of the home's pitch; REPLICA_ALIGNMENT if the replica has one row */
} alignment_needs_t;

/* The greatest power of two that divides the address, up to REPLICA_ALIGNMENT. */
static inline size_t alignment_of(uintptr_t address) {
  return (size_t)1 << __builtin_ctzll(address | REPLICA_ALIGNMENT);
}

void alignment_add_start(alignment_needs_t *, size_t offset);
/* The widest access, up to ACCESS_ALIGNMENT, that is aligned in the home and lies within a row of the replica. */
size_t alignment_widest_access(const alignment_needs_t *, uintptr_t home);
/* Gives `preferred` if that lead meets the needs, and otherwise the least that does. */
size_t alignment_lead(const alignment_needs_t *, uintptr_t home, size_t preferred);
/* Returns the least pitch that equals the home's, modulo `modulus`. Rows are padded by whole elements if the home's
 * are, or if a node is passed the stride. In the second case no pitch may fit, and then the rows are not padded. */
size_t alignment_pitch(size_t home_pitch, size_t row_bytes, size_t element_size, bool has_stride, size_t modulus);

#endif
