/* The four steps of a tiled Cholesky factorization, each as one enqueue node: cuSOLVER or cuBLAS on a GPU, and plain
 * loops on the CPU backend. Tiles are column-major doubles; of one on the diagonal, only the lower triangle counts. */
#ifndef CHOLESKY_TILES_H
#define CHOLESKY_TILES_H

#include <kedge.h>

constexpr int MAX_TILE = 4096;

/* Replaces `a` by L, where L L' = a. `info` is one int: 0, or the number from 1 of a pivot that is not positive. */
void add_potrf(kedge_graph *, kedge_view a, kedge_view info);

void add_trsm(kedge_graph *, kedge_view l, kedge_view b);               /* b = b inverse(l') */
void add_syrk(kedge_graph *, kedge_view a, kedge_view c);               /* c -= a a' */
void add_gemm(kedge_graph *, kedge_view a, kedge_view b, kedge_view c); /* c -= a b' */

#endif
