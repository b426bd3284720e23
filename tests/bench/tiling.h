/* The steps of a tiled Cholesky factorization, in the order of the textbook's loops. */
#ifndef BENCH_TILING_H
#define BENCH_TILING_H

#include <vector>

enum class routine { potrf, trsm, syrk, gemm };

struct tile_index {
  int row, column;
};

struct tile_step {
  routine calls;
  tile_index updated;
  int read_count;
  tile_index read[2];
};

inline std::vector<tile_step> cholesky_steps(int tiles) {
  std::vector<tile_step> steps;
  for (int k = 0; k < tiles; k++) {
    steps.push_back({routine::potrf, {k, k}});
    for (int i = k + 1; i < tiles; i++) steps.push_back({routine::trsm, {i, k}, 1, {{k, k}}});
    for (int j = k + 1; j < tiles; j++) {
      steps.push_back({routine::syrk, {j, j}, 1, {{j, k}}});
      for (int i = j + 1; i < tiles; i++) steps.push_back({routine::gemm, {i, j}, 2, {{i, k}, {j, k}}});
    }
  }
  return steps;
}

#endif
