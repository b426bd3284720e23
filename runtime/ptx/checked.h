/* Writes the module that has a kernel's checked variant. */
#ifndef KEDGE_PTX_CHECKED_H
#define KEDGE_PTX_CHECKED_H

#include "ptx/kernel.h"

#define CHECKED_SUFFIX RESERVED "checked"

/* The analysis must have accepted the variant. `max_registers` may be 0. */
span_t rewrite_checked(const parsed_kernel_t *, uint32_t max_registers, arena_t *);

#endif
