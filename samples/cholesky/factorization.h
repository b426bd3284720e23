/* The loops of a tiled Cholesky factorization. */
#ifndef CHOLESKY_FACTORIZATION_H
#define CHOLESKY_FACTORIZATION_H

#include "tiles.h"

#include <algorithm>

/* `infos` has one int for each tile on the diagonal. */
inline void add_factorization(kedge_graph *graph, kedge_view matrix, size_t tile, kedge_view infos) {
  auto extent = [&](size_t i) { return std::min(tile, matrix.count - i * tile); };
  auto at = [&](size_t i, size_t j) {
    return kedge_slice(kedge_rows(matrix, j * tile, extent(j)), i * tile, extent(i));
  };
  const size_t tiles = infos.count;
  for (size_t k = 0; k < tiles; k++) {
    add_potrf(graph, at(k, k), kedge_slice(infos, k, 1));
    for (size_t i = k + 1; i < tiles; i++) add_trsm(graph, at(k, k), at(i, k));
    for (size_t j = k + 1; j < tiles; j++) {
      add_syrk(graph, at(j, k), at(j, j));
      for (size_t i = j + 1; i < tiles; i++) add_gemm(graph, at(i, k), at(j, k), at(i, j));
    }
  }
}

#endif
