/* The *ledger* is the device memory through which check mode and one launch of a checked variant talk. The host lists
 * the node's views in it, and the kernel leaves its first finding there. docs/architecture.md explains the checks.
 *
 *   | ledger_t | a ledger_view_t for each view, then one of zeros | a state for each block | footprints |
 *
 * The *footprint* of a few bytes of a view says which block has touched them, and how. States and footprints start as
 * zeros, and only the kernel reads them. */
#ifndef KEDGE_PTX_LEDGER_H
#define KEDGE_PTX_LEDGER_H

#include <stdint.h>

enum {
  WIDEST_ACCESS = 16, /* in bytes; a kernel with a wider one is declined */
  FOOTPRINT_BYTES = 8,
  BLOCK_STATE_BYTES = 4,
  /* A block's number is its place in the grid, with x running fastest, cut to this many bits. Blocks with one number
   * count as one block, which can hide a race but never makes one up. */
  BLOCK_NUMBER_BITS = 21,
};

/* What one instruction does to memory. The low bits say which kind of access it is. */
enum {
  HOW_READS = 1,
  HOW_WRITES = 2,
  HOW_READS_ATOMICALLY = 4,
  HOW_WRITES_ATOMICALLY = 8,
  HOW_SWAPS = 16, /* a compare-and-swap, which makes up for a plain read that was stale */
  HOW_KINDS = 31,
  HOW_ANY_WRITE = HOW_WRITES | HOW_WRITES_ATOMICALLY | HOW_SWAPS,
  HOW_KIND_BITS = 5,

  HOW_CONFLICTS_SHIFT = HOW_KIND_BITS, /* The next bits are the kinds with which it races. */
  HOW_STORES = 1 << 10,                /* It is an `st`, whose value is known. */
  HOW_NEEDS_CONTENTS = 1 << 11,
  HOW_GENERIC = 1 << 12, /* Its address may lie in shared or local memory. */
  HOW_WIDTH_SHIFT = 13,  /* three bits: the logarithm of the alignment that it needs */
  HOW_FILE_SHIFT = 16,   /* the rest: the number of its source file */
};

enum {
  VIEW_READABLE = 1,
  VIEW_WRITABLE = 2,
  VIEW_HAS_FOOTPRINTS = 4,
  VIEW_STARTS_UNWRITTEN = 8,
  VIEW_FORBIDS_RACES = 16,
  VIEW_OFF_LIMITS = 32, /* It is no view, but memory that `allows_strangers` does not cover. */
};

/* The first view that has an address, and that allows the access, counts. */
typedef struct {
  uint64_t begin, extent;
  uint64_t pitch, row_bytes;
  uint64_t shift;      /* is added to the address, and leads from a home to its sandbox */
  uint64_t footprints; /* where the footprint of address 0 would lie */
  uint32_t flags, unused[3];
} ledger_view_t;

typedef enum { FAULT_NONE, FAULT_OUTSIDE, FAULT_MISALIGNED, FAULT_UNWRITTEN, FAULT_RACE } ledger_fault_t;

typedef struct {
  uint32_t fault; /* a ledger_fault_t */
  uint32_t how, line;
  uint32_t other_block; /* in a race: the other block's number, or UINT32_MAX if that was not kept */
  uint32_t block[3], thread[3];
  uint64_t address;
} ledger_finding_t;

typedef struct {
  /* A read that is refused goes to the first of these instead, and a write to the second. */
  __attribute__((aligned(WIDEST_ACCESS))) char zeros[WIDEST_ACCESS];
  char discarded[WIDEST_ACCESS];
  uint64_t deadline; /* after a finding: when threads that are still running must exit */
  uint64_t block_states;
  uint32_t allows_strangers; /* The kernel may touch memory that is in no view, unless that is off limits. */
  ledger_finding_t finding;
} ledger_t;

#endif
