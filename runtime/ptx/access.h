/* What each instruction means for the checked variant: which memory it touches, and whether it orders blocks. */
#ifndef KEDGE_PTX_ACCESS_H
#define KEDGE_PTX_ACCESS_H

#include "ptx/kernel.h"

/* An access that may be to global memory. */
typedef struct {
  uint32_t how;    /* as in ledger.h, without the file; 0 if the statement has no such access */
  uint32_t bytes;  /* also the alignment that it needs */
  range_t address; /* the operand, with its brackets */
  range_t limit;   /* of a cp.async: a smaller count of bytes, or a predicate that makes it read none; may be empty */
  bool is_untraceable;
} memory_access_t;

memory_access_t memory_access(const function_t *, const statement_t *);

/* A block's accesses can be ordered before another block's only if the first *releases* after them, and the second
 * *acquires* before its own. An instruction that may do either is taken to. */
bool may_release(const function_t *, const statement_t *);
bool may_acquire(const function_t *, const statement_t *);

/* Notes what prevents a checked variant, and fills in the kernel's `granule` and `orders_blocks`. */
void accesses_analyze(parsed_kernel_t *, ptx_verdict_t *);

#endif
