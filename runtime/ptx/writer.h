/* What the writers of all variants share: text, operations, and the parts of a module around the kernel. */
#ifndef KEDGE_PTX_WRITER_H
#define KEDGE_PTX_WRITER_H

#include "ptx/kernel.h"

typedef struct {
  const parsed_kernel_t *kernel;
  arena_t *arena;
  ARRAY(char) text;
  bool record_is_shared; /* The indirect variant reads its parameters from a copy in shared memory. */
} writer_t;

void write_span(writer_t *, span_t);
void write_text(writer_t *, const char *);
void write_format(writer_t *, const char *format, ...) FORMAT(2, 3); /* for short pieces with numbers in them */
void write_token(writer_t *, const token_t *);
void write_terms(writer_t *, const function_t *, uint32_t first, uint32_t end);
void write_range(writer_t *, const function_t *, range_t terms);

/* Writes the opcode and the modifiers, with `parameter_space` in place of .param unless that is NULL. Loads become
 * coherent, since a kernel that starts early is already running while its inputs are written. */
void write_operation(writer_t *, const function_t *, const statement_t *, const char *parameter_space);

/* Opens the module, for at least this version of PTX and this architecture. The variant's parameters take so many bytes
 * more than the kernel's. */
void write_heading(writer_t *, uint32_t least_version, uint32_t least_arch, uint32_t added_bytes);

/* Writes all that the kernel reaches, other than itself. A function that is declared before it is defined comes twice.
 */
typedef void callee_writer_t(writer_t *, const function_t *, bool with_body);
void write_reached_items(writer_t *, callee_writer_t *);

/* Writes a variant's entry up to its first parameter. */
void begin_entry(writer_t *, const char *suffix);

#endif
