/* The mistake this makes impossible: one missing event among thousands of library calls, so that a tile is read before
 * its last update, on some runs only. The loops are the textbook's; order, streams and devices follow from the tiles.
 *
 * `cholesky [N [TILE]]` factors a matrix of N x N. factorization.h holds the loops, and tiles.cpp the cuBLAS and
 * cuSOLVER calls. */
#include "factorization.h"

#include "planned.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

constexpr int RUNS = 3, MAX_N = 1 << 16, MAX_TILES_ACROSS = 128;

/* Writes the lower triangle of a random symmetric matrix, whose heavy diagonal makes it positive definite, and a random
 * x. Returns their product. */
static std::vector<double> make_problem(double *a, std::vector<double> &x) {
  const size_t n = x.size();
  std::vector<double> product(n);
  std::generate(x.begin(), x.end(), [] { return drand48() - 0.5; });
  for (size_t j = 0; j < n; j++)
    for (size_t i = j; i < n; i++) {
      double cell = a[j * n + i] = drand48() + (i == j ? n : 0);
      product[i] += cell * x[j];
      if (i != j) product[j] += cell * x[i];
    }
  return product;
}

/* |A x - L L' x| / |A x|. A random x meets every cell of L, in n^2 steps where L L' would take n^3. */
static double residual_of(const double *l, const std::vector<double> &x, std::vector<double> product) {
  const size_t n = x.size();
  auto length = [&] { return std::sqrt(std::inner_product(product.begin(), product.end(), product.begin(), 0.0)); };
  const double before = length();
  for (size_t j = 0; j < n; j++) {
    const double *column = l + j * n, weight = std::inner_product(column + j, column + n, &x[j], 0.0);
    for (size_t i = j; i < n; i++) product[i] -= column[i] * weight;
  }
  return length() / before;
}

static bool factor_is_right(kedge_plan *plan, double *a, size_t n, std::span<int> infos) {
  std::vector<double> x(n), product = make_problem(a, x);
  double started = seconds_now();
  run_plan(plan);
  double seconds = seconds_now() - started, residual = residual_of(a, x, product);
  bool right = residual < 8 * DBL_EPSILON * n && std::ranges::all_of(infos, [](int info) { return info == 0; });
  printf("%.1f ms with transfers, residual %.1e: %s\n", 1e3 * seconds, residual, right ? "right" : "WRONG");
  return right;
}

int main(int argc, char **argv) {
  if (argc > 3) return fprintf(stderr, "usage: cholesky [N [TILE]]\n"), 2;
  const size_t n = argc > 1 ? parse_size("N", argv[1], 1, MAX_N) : 1000;
  const size_t tile =
      argc > 2 ? parse_size("TILE", argv[2], blocks_for(n, MAX_TILES_ACROSS), MAX_TILE) : 128 * blocks_for(n, 2048);

  kedge_runtime *runtime = open_runtime();
  auto *a = static_cast<double *>(allocate(runtime, KEDGE_PINNED, n * n * sizeof(double)));
  const size_t tiles = blocks_for(n, tile);
  std::span infos(static_cast<int *>(allocate(runtime, KEDGE_PINNED, tiles * sizeof(int))), tiles);
  kedge_graph *graph = kedge_graph_create();
  kedge_view matrix = KEDGE_ADD_BUFFER(graph, .name = "matrix", .home = a, .type = KEDGE_F64, .count = n, .rows = n);
  add_factorization(graph, matrix, tile,
                    KEDGE_ADD_BUFFER(graph, .name = "infos", .home = infos.data(), .type = KEDGE_I32, .count = tiles));
  kedge_plan *plan = plan_graph(graph, runtime);
  printf("%zu x %zu in tiles of %zu: %zu nodes\n", n, n, tile, describe_plan(plan).nodes);

  bool right = true;
  for (int run = 0; run < RUNS; run++) right &= factor_is_right(plan, a, n, infos);
  print_plan(plan, "each run");
  kedge_plan_destroy(plan);
  kedge_free(runtime, infos.data());
  kedge_free(runtime, a);
  kedge_runtime_close(runtime);
  return !right;
}
