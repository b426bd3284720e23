/* Writes the module that has a kernel's early and indirect variants, and nothing that they do not reach. */
#ifndef KEDGE_PTX_REWRITE_H
#define KEDGE_PTX_REWRITE_H

#include "ptx/kernel.h"

/* A variant's entry has the kernel's name and then one of these, so that a profiler shows which kernel it is. */
#define EARLY_SUFFIX RESERVED "early"
#define INDIRECT_SUFFIX RESERVED "indirect"

/* The analysis must have accepted each variant that is requested. */
span_t rewrite_kernel(const parsed_kernel_t *, const ptx_request_t *, arena_t *);

#endif
