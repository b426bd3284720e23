/* Reads the symbol table of a cubin, which is an ELF file. */
#ifndef KEDGE_PTX_CUBIN_H
#define KEDGE_PTX_CUBIN_H

#include "ptx/ptx.h"
#include "ptx/span.h"

typedef struct {
  bool is_relocatable;
  /* The name of some variable of the user's, or an empty span. All of a cubin's kernels reach its variables through the
   * same constant banks, so neither symbols nor relocations tell which kernel uses which. */
  span_t variable;
} cubin_summary_t;

bool is_cubin(span_t bytes);

/* Calls `visit` with the name of each kernel. */
cubin_summary_t cubin_read(span_t bytes, trap_t *, ptx_visitor_t *visit, void *context);

#endif
