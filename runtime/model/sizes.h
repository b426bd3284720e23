/* What follows from the values of a declaration's sizes. Each function takes those of one run as `values`. Where that
 * may be NULL, it stands for the capacities: the largest launch or buffer, and all of a window's bounds. */
#ifndef KEDGE_MODEL_SIZES_H
#define KEDGE_MODEL_SIZES_H

#include "base/element.h"
#include "model/declaration.h"

/* The result must not overflow, and a divisor must not be 0. */
size_t size_apply(kedge_size_operator, size_t left, size_t right);

/* Where a window lies within an area that has the shape of its bounds. The executor has checked that it does. */
rect_t window_area(const window_decl_t *, rect_t bounds, const size_t *optional_values);

/* The buffer with the count, the rows and the pitch that it has in a run. */
buffer_decl_t buffer_in_run(const declaration_t *, const buffer_decl_t *, const size_t *optional_values);
/* The part of an area that lies within a buffer in a run. It keeps the area's corner, even if it is empty. */
rect_t area_in_run(const declaration_t *, const buffer_decl_t *, rect_t, const size_t *optional_values);
bool buffer_count_varies(const declaration_t *, const buffer_decl_t *);
bool buffer_pitch_varies(const declaration_t *, const buffer_decl_t *);

/* The number that a condition compares with, widened as an element of the tested type is. That is KEDGE_U64 for a size.
 */
wide_element_t condition_number(const declaration_t *, const condition_t *, kedge_type tested, const char *params);

typedef struct {
  kedge_dim grid;
  uint32_t shared_bytes;
} launch_shape_t;

launch_shape_t node_launch_shape(const declaration_t *, const node_decl_t *, const size_t *optional_values);

/* Writes the value of each size that a node's windows, launch and arguments follow, and returns how many bytes those
 * take. If `to` is NULL, it only counts. */
size_t node_write_sizes(const declaration_t *, const node_decl_t *, const size_t *optional_values, char *to);
/* The same for the sizes of a buffer's shape. */
size_t buffer_write_sizes(const declaration_t *, const buffer_decl_t *, const size_t *optional_values, char *to);

#endif
