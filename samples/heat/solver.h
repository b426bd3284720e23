/* Jacobi's method on a square plate of floats, a strip of rows at a time. It takes views, and does not mind where they
 * lie. The rim keeps its temperature: 1 along the left edge and the right half of the bottom one, and 0 elsewhere. */
#ifndef HEAT_SOLVER_H
#define HEAT_SOLVER_H

#include <kedge.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SOLVER_CHANNELS = 3 }; /* of a pixel: red, green and blue */

/* These rows of a plate of `size` x `size`. */
typedef struct {
  size_t size, first, rows;
} strip;

/* The rows that a step reads: the strip, and a halo row on each side where the plate has one. */
strip strip_with_halo(strip);

/* Each of these adds one kernel node. A view holds the strip's rows; `before` holds those of strip_with_halo. */
void solver_add_start(kedge_graph *, strip, kedge_view field);
void solver_add_step(kedge_graph *, strip, kedge_view before, kedge_view after);
void solver_add_shading(kedge_graph *, strip, kedge_view field, kedge_view pixels);

/* A step that also raises `residual`, one float, to the largest change of a cell. Unlike a sum, a maximum has the same
 * bits however the plate is cut. */
void solver_add_measured_step(kedge_graph *, strip, kedge_view before, kedge_view after, kedge_view residual);

#ifdef __cplusplus
}
#endif

#endif
