/* How a kernel uses its parameters and its grid, which the indirect variant takes from a record instead.
 *
 * In a kernel's own body, an address in the parameter space can only be that of one of its parameters. So the variant
 * makes every such address a global one, in the record, and needs to follow no value from one instruction to another.
 */
#ifndef KEDGE_PTX_INDIRECT_H
#define KEDGE_PTX_INDIRECT_H

#include "ptx/kernel.h"

typedef enum {
  ACCESS_NONE,     /* it has nothing to do with the kernel's parameters */
  ACCESS_LOAD,     /* ld.param.u32 %r, [parameter+8] */
  ACCESS_ADDRESS,  /* mov.b64 %a, parameter */
  ACCESS_INDEXED,  /* ld.param.u32 %r, [%a+8] */
  ACCESS_GENERIC,  /* cvta.param.u64 %b, %a, which __grid_constant__ gives */
  ACCESS_UNHANDLED /* anything else */
} access_kind_t;

typedef struct {
  access_kind_t kind;
  uint32_t record_offset; /* of what an ACCESS_LOAD reads */
} parameter_access_t;

/* Classifies a statement of the kernel's own body. */
parameter_access_t parameter_access(const parsed_kernel_t *, const statement_t *);

/* If a term and the one after it are %nctaid.x, .y or .z, or %ctaid.z, gives the name of the register that replaces
 * them. Otherwise gives NULL. */
const char *grid_replacement(const function_t *, uint32_t term);

#define GRID_X "%" RESERVED "grid_x"
#define GRID_Y "%" RESERVED "grid_y"
#define GRID_Z "%" RESERVED "grid_z"
#define BLOCK_Z "%" RESERVED "block_z"

/* Notes what prevents an indirect variant. */
void indirect_check(const parsed_kernel_t *, ptx_verdict_t *);

#endif
