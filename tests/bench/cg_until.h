/* The conjugate gradients of applications.h, until the residual is small enough. The unit of work is one of the
 * iterations that the method takes on the host. */
#ifndef BENCH_CG_UNTIL_H
#define BENCH_CG_UNTIL_H

#include "applications.h"

#include <numeric>

constexpr int CG_SIDE = 128, CG_CELLS = CG_SIDE * CG_SIDE, MOST_CG_ITERATIONS = 10000;

/* A loop's body cannot swap two pointers, so this moves the norm instead. Returns the new norm. */
__device__ inline float replace_norm(const float *block_sums, float *norm, float *old_norm) {
  const float sum = sum_over_block(block_sums[threadIdx.x]);
  if (threadIdx.x == 0) {
    *old_norm = *norm;
    *norm = sum;
  }
  return sum;
}

struct cg_until_spec {
  std::string name = "cg-until";
};

class cg_until_work {
  const platform &place;
  std::vector<std::shared_ptr<float>> allocations;

  float *allocate(size_t count) { return allocations.emplace_back(place.array<float>(memory::device, count)).get(); }

public:
  /* A norm is the square of the residual's length. */
  float *const solution = allocate(CG_CELLS), *const residual = allocate(CG_CELLS);
  float *const direction = allocate(CG_CELLS), *const product = allocate(CG_CELLS);
  float *const block_sums = allocate(BLOCK_SIZE), *const curvature = allocate(1);
  float *const norm = allocate(1), *const old_norm = allocate(1);
  float small_norm = 0; /* The loop goes on while `norm` is greater. */

  explicit cg_until_work(const platform &where) : place(where), sources(CG_CELLS) {
    for (int i = 0; i < CG_CELLS; i++) sources[i] = noise(i);
    first_norm = std::inner_product(sources.begin(), sources.end(), sources.begin(), 0.0);
    small_norm = TOLERANCE * TOLERANCE * first_norm;
    count_iterations();
  }

  double units() const { return iterations; }

  void reset() const {
    place.clear(solution, CG_CELLS * sizeof(float));
    place.copy(residual, sources.data(), CG_CELLS * sizeof(float));
    place.copy(direction, sources.data(), CG_CELLS * sizeof(float));
    place.copy(norm, &first_norm, sizeof first_norm);
  }

  /* The true residual must be at the tolerance, so a system that stops too early or too late is wrong. Rounding parts
   * it from the solver's own, and the last iteration overshoots. */
  bool is_right() const {
    std::vector<float> seen(CG_CELLS);
    place.copy(seen.data(), solution, CG_CELLS * sizeof(float));
    field error = laplacian({seen.begin(), seen.end()});
    for (int i = 0; i < CG_CELLS; i++) error[i] -= sources[i];
    const double true_norm = dot(error, error);
    return true_norm > 0.7 * small_norm && true_norm < 1.1 * small_norm;
  }

private:
  using field = std::vector<double>;
  static constexpr float TOLERANCE = 1e-3F; /* of the residual's length, as a share of the first one's */

  std::vector<float> sources;
  float first_norm = 0;
  int iterations = 0;

  static double dot(const field &left, const field &right) {
    return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
  }

  static field laplacian(const field &cells) {
    field result(CG_CELLS);
    for (int i = 0; i < CG_CELLS; i++) {
      const double across = (i % CG_SIDE > 0 ? cells[i - 1] : 0) + (i % CG_SIDE < CG_SIDE - 1 ? cells[i + 1] : 0);
      const double along = (i >= CG_SIDE ? cells[i - CG_SIDE] : 0) + (i < CG_CELLS - CG_SIDE ? cells[i + CG_SIDE] : 0);
      result[i] = 4 * cells[i] - across - along;
    }
    return result;
  }

  /* Takes the same method on the host, in doubles. */
  void count_iterations() {
    field rest(sources.begin(), sources.end()), heading = rest;
    for (double now = first_norm; now > small_norm; iterations++) {
      const field bent = laplacian(heading);
      const double before = now, length = before / dot(heading, bent);
      for (int i = 0; i < CG_CELLS; i++) rest[i] -= length * bent[i];
      now = dot(rest, rest);
      for (int i = 0; i < CG_CELLS; i++) heading[i] = rest[i] + now / before * heading[i];
    }
  }
};

#endif
