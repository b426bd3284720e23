/* The mistake this makes impossible: a copy, a grid or a stride worked out from the wrong size, so that rows shear or
 * the gaps between them are overwritten. The shape is declared once, and every size comes from it. */
#include "sample.h"

#include <kedge/kernel.h>
#include <vector>

KEDGE_DEFINE_KERNEL(add, (const float *, a), (size_t, a_stride), (const float *, b), (size_t, b_stride), (float *, sum),
                    (size_t, sum_stride), (size_t, rows), (size_t, columns)) {
  size_t row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < rows && column < columns)
    sum[row * sum_stride + column] = a[row * a_stride + column] + b[row * b_stride + column];
}

constexpr float UNTOUCHED = -1;

struct matrix {
  size_t rows, columns, stride;
  std::vector<float> cells = std::vector<float>(rows * stride, UNTOUCHED);

  float &at(size_t row, size_t column) { return cells[row * stride + column]; }
};

static kedge_view add_matrix(kedge_graph *graph, const char *name, matrix &m) {
  return KEDGE_ADD_BUFFER(graph, .name = name, .home = m.cells.data(), .type = KEDGE_F32, .count = m.columns,
                          .rows = m.rows, .pitch = m.stride * sizeof(float));
}

/* kedge_stride gives the stride where the kernel runs, which need not be the home's. */
static void add_matrices(kedge_runtime *runtime, matrix &left, matrix &right, matrix &result) {
  kedge_graph *graph = kedge_graph_create();
  kedge_view a = add_matrix(graph, "a", left), b = add_matrix(graph, "b", right);
  kedge_view sum = add_matrix(graph, "sum", result);
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(add), .grid = {blocks_for(sum.count, 32), blocks_for(sum.rows, 8)},
                   .block = {32, 8},
                   .args = KEDGE_ARGS(kedge_read(a), kedge_stride(a), kedge_read(b), kedge_stride(b), kedge_write(sum),
                                      kedge_stride(sum), KEDGE_VALUE(sum.rows), KEDGE_VALUE(sum.count)));
  run_once(graph, runtime);
}

static bool small_sum_is_right(kedge_runtime *runtime) {
  matrix a{2, 2, 2, {1, 2, 3, 4}}, b{2, 2, 2, {10, 20, 30, 40}}, sum{2, 2, 2};
  add_matrices(runtime, a, b, sum);
  for (size_t row = 0; row < 2; row++)
    printf("[%g %g] %c [%g %g] %c [%g %g]\n", a.at(row, 0), a.at(row, 1), row ? ' ' : '+', b.at(row, 0), b.at(row, 1),
           row ? ' ' : '=', sum.at(row, 0), sum.at(row, 1));
  return sum.cells == std::vector<float>{11, 22, 33, 44};
}

static bool large_sum_is_right(kedge_runtime *runtime) {
  const size_t rows = 1500, columns = 2001;
  matrix a{rows, columns, 2048}, b{rows, columns, 2003}, sum{rows, columns, 2112}, expected = sum;
  for (size_t row = 0; row < rows; row++)
    for (size_t column = 0; column < columns; column++) {
      a.at(row, column) = row * columns;
      b.at(row, column) = column;
      expected.at(row, column) = row * columns + column;
    }
  add_matrices(runtime, a, b, sum);
  bool right = sum.cells == expected.cells;
  printf("%zu x %zu, with strides of %zu, %zu and %zu: %s\n", rows, columns, a.stride, b.stride, sum.stride,
         right ? "right, and the gaps are untouched" : "WRONG");
  return right;
}

int main() {
  kedge_runtime *runtime = open_runtime();
  bool right = small_sum_is_right(runtime) && large_sum_is_right(runtime);
  kedge_runtime_close(runtime);
  return !right;
}
