/* The words of PTX that kedge knows, and what each means for a rewrite. A kernel with any other is declined. */
#ifndef KEDGE_PTX_VOCABULARY_H
#define KEDGE_PTX_VOCABULARY_H

#include "ptx/span.h"

typedef enum {
  OPCODE_UNKNOWN,
  OPCODE_PLAIN,   /* no rewrite bears on it */
  OPCODE_ATOMIC,  /* atom and red */
  OPCODE_BARRIER, /* bar and barrier */
  OPCODE_CALL,
  OPCODE_CLUSTER,    /* it serves only clusters */
  OPCODE_FUSIBLE,    /* add, sub and mul, which ptxas may contract into fma */
  OPCODE_TEXTURE,    /* it uses a texture or a surface */
  OPCODE_WARP,       /* shfl and vote, whose forms without .sync are illegal since sm_70 */
  OPCODE_ACTIVEMASK, /* each of the rest is the one instruction of that name */
  OPCODE_CVT,
  OPCODE_CVTA,
  OPCODE_GRIDDEPCONTROL,
  OPCODE_ISSPACEP,
  OPCODE_LD,
  OPCODE_LDU,
  OPCODE_MOV,
  OPCODE_ST,
} opcode_t;

typedef enum {
  SPECIAL_UNKNOWN,
  SPECIAL_PLAIN,
  SPECIAL_CTAID,
  SPECIAL_NCTAID,
  SPECIAL_GRIDID,
  SPECIAL_CLUSTER,
  SPECIAL_COOPERATIVE, /* the driver's workspace for a cooperative launch */
} special_t;

opcode_t opcode_named(span_t name);
special_t special_named(span_t name);

/* The bytes in a type such as .u32, or 0 if the keyword is no type that memory can have. */
uint32_t type_bytes(span_t keyword);
bool is_float_type(span_t keyword);

/* Whether a variable is one that the compiler made and nothing writes, so that a second copy is as good. */
bool is_compilers_constant(span_t name, uint64_t size);
/* Whether the driver supplies the function to every module, as it does vprintf. */
bool is_system_call(span_t name);
bool uses_device_heap(span_t function_name);
bool launches_from_device(span_t function_name);

#endif
