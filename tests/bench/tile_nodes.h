/* A tiled Cholesky factorization, from the nodes of the sample. */
#ifndef BENCH_TILE_NODES_H
#define BENCH_TILE_NODES_H

#include "cholesky/tiles.h"
#include "tiling.h"

/* `infos` holds an int for each tile on the diagonal. Returns the count of nodes. */
inline size_t add_cholesky(kedge_graph *graph, kedge_view matrix, kedge_view infos) {
  const size_t side = matrix.count / infos.count;
  auto at = [&](tile_index tile) {
    return kedge_slice(kedge_rows(matrix, tile.column * side, side), tile.row * side, side);
  };
  const std::vector<tile_step> steps = cholesky_steps(static_cast<int>(infos.count));
  for (const tile_step &step : steps) {
    const kedge_view updated = at(step.updated);
    switch (step.calls) {
    case routine::potrf: add_potrf(graph, updated, kedge_slice(infos, step.updated.row, 1)); break;
    case routine::trsm: add_trsm(graph, at(step.read[0]), updated); break;
    case routine::syrk: add_syrk(graph, at(step.read[0]), updated); break;
    case routine::gemm: add_gemm(graph, at(step.read[0]), at(step.read[1]), updated); break;
    }
  }
  return steps.size();
}

#endif
