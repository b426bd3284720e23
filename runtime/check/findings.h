/* The faults that check mode finds. Each function returns KEDGE_OK, or KEDGE_ERROR_CHECK with a message for the user.
 * `after` is a copy on the host of the sandbox's block, as the node left it. */
#ifndef KEDGE_CHECK_FINDINGS_H
#define KEDGE_CHECK_FINDINGS_H

#include "check/context.h"

/* An element and a row of a buffer. Either may be negative. */
typedef struct {
  ptrdiff_t x, y;
} position_t;

/* The first gives the position that lies so many bytes after the start of an area, and the second that of a byte of a
 * sandbox's block. */
position_t position_from(const buffer_decl_t *, rect_t start, size_t pitch, ptrdiff_t bytes);
position_t position_of(const program_t *, const sandbox_t *, size_t at);
label_t offset_label(const buffer_decl_t *, position_t);

/* Finds an argument that is a raw pointer into another device's memory. */
kedge_status find_foreign_pointer(const check_context_t *, const operation_t *, kedge_error *);
/* Finds a byte that the node changed outside the views that it declared as written. */
kedge_status find_stray_write(const check_context_t *, const operation_t *, const sandbox_t *, char *after,
                              kedge_error *);
/* Finds an element that is still poison, in a view that the node promised to write in full. */
kedge_status find_unwritten(const check_context_t *, const operation_t *, const sandbox_t *, const view_use_t *,
                            char *after, kedge_error *);

#endif
