/* The mistake this makes impossible: nodes that add into the same sums at once, on one device or several, and lose each
 * other's updates. With kedge_reduce each node gets zeroed sums of its own, which are folded in a fixed order.
 * A kernel whose own blocks add into the same sums has that mistake inside it, and there check mode catches it.
 *
 * The same sums then come from one cuBLAS call, with no stream to choose and no handle to share by mistake. */
#include "blas.h"
#include "planned.h"

#include <kedge/kernel.h>
#include <vector>

constexpr size_t ROWS = 800, COLUMNS = 600, NODES = 40, RUNS = 3;

/* One thread for each column, so it needs no atomics either. */
KEDGE_DEFINE_KERNEL(add_rows, (const float *, cells), (size_t, stride), (float *, sums)) {
  size_t column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= COLUMNS) return;
  for (size_t row = 0; row < ROWS / NODES; row++) sums[column] += cells[row * stride + column];
}

static void sum_by_reduction(kedge_graph *graph, kedge_view table, kedge_view sums) {
  KEDGE_ADD_FILL(graph, .to = sums);
  for (size_t first = 0; first < ROWS; first += ROWS / NODES) {
    kedge_view share = kedge_rows(table, first, ROWS / NODES);
    KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(add_rows), .grid = {blocks_for(COLUMNS, 128)}, .block = {128},
                     .args = KEDGE_ARGS(kedge_read(share), kedge_stride(share), kedge_reduce(sums, KEDGE_REDUCE_SUM)));
  }
}

/* Wrong: each block has some of the rows, and all the blocks add into the same sums. */
KEDGE_DEFINE_KERNEL(add_rows_racing, (const float *, cells), (float *, sums)) {
  for (size_t row = blockIdx.x; row < ROWS; row += gridDim.x) sums[threadIdx.x] += cells[row * COLUMNS + threadIdx.x];
}

/* Check mode sees races only on a GPU, and only if it may rewrite the kernel. */
static bool show_race(const kedge_runtime *usual) {
  const char *rewrites = getenv("KEDGE_REWRITE");
  if (describe_device(usual, 0).backend != KEDGE_BACKEND_CUDA || (rewrites && *rewrites == '0')) {
    puts("40 racing blocks: left out, since only a rewritten kernel on a GPU shows its races");
    return true;
  }
  std::vector<float> cells(ROWS * COLUMNS, 1), sums(COLUMNS);
  kedge_graph *graph = kedge_graph_create();
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(add_rows_racing), .grid = {NODES}, .block = {COLUMNS},
                   .args = KEDGE_ARGS(kedge_read(add_floats(graph, "table", cells.data(), cells.size())),
                                      kedge_update(add_floats(graph, "sums", sums.data(), COLUMNS))));
  kedge_runtime *checking = NULL;
  kedge_error error;
  require(kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .check = true), &checking, &error), &error);
  kedge_status status = kedge_graph_run(graph, checking, &error);
  printf("40 racing blocks, in check mode: %s\n", status ? error.message : "nothing is found");
  kedge_runtime_close(checking);
  kedge_graph_destroy(graph);
  return status == KEDGE_ERROR_CHECK;
}

#ifdef HAVE_CUBLAS
static int gemv(kedge_task *task) {
  const blas_matrix<float> a(task->args[0]), x(task->args[1]), y(task->args[2]);
  const float one = 1, zero = 0;
  return cublasSgemv(blas_of(task), CUBLAS_OP_N, a.rows, a.columns, &one, a.cells, a.stride, x.cells, 1, &zero, y.cells,
                     1);
}
#endif

static int gemv_on_cpu(kedge_task *task) {
  const blas_matrix<float> a(task->args[0]), x(task->args[1]), y(task->args[2]);
  for (int i = 0; i < a.rows; i++) {
    y(i, 0) = 0;
    for (int j = 0; j < a.columns; j++) y(i, 0) += a(i, j) * x(j, 0);
  }
  return 0;
}

/* BLAS sees the table transposed, so the sums are its product with a vector of ones. */
static void sum_by_gemv(kedge_graph *graph, kedge_view table, kedge_view sums) {
  kedge_view ones = KEDGE_ADD_BUFFER(graph, .name = "ones", .scratch = true, .type = KEDGE_F32, .count = ROWS);
  KEDGE_ADD_FILL(graph, .to = ones, .value = KEDGE_VALUE(1.0F));
  KEDGE_ADD_ENQUEUE(graph, .name = "gemv", .state = BLAS_STATE, .call = WITH_CUBLAS(gemv), .cpu_call = gemv_on_cpu,
                    .args = KEDGE_ARGS(kedge_read(table), kedge_read(ones), kedge_write(sums)), .replayable = true);
}

/* Returns the CPU's sums. The cells are small whole numbers, so any order of adding gives the same bits. */
static std::vector<float> fill_table(std::vector<float> &cells, size_t seed) {
  std::vector<float> sums(COLUMNS);
  for (size_t i = 0; i < cells.size(); i++) sums[i % COLUMNS] += cells[i] = (i * i + seed * i) % 1009;
  return sums;
}

/* Runs after the first are replayed, each on another table. */
static bool sums_are_right(kedge_runtime *runtime, const char *how, decltype(sum_by_gemv) add_nodes) {
  std::vector<float> cells(ROWS * COLUMNS), sums(COLUMNS);
  kedge_graph *graph = kedge_graph_create();
  kedge_view table =
      KEDGE_ADD_BUFFER(graph, .name = "table", .home = cells.data(), .type = KEDGE_F32, .count = COLUMNS, .rows = ROWS);
  add_nodes(graph, table,
            KEDGE_ADD_BUFFER(graph, .name = "sums", .home = sums.data(), .type = KEDGE_F32, .count = COLUMNS));
  kedge_plan *plan = plan_graph(graph, runtime);

  size_t wrong = 0;
  for (size_t run = 0; run < RUNS; run++) {
    std::vector<float> expected = fill_table(cells, run);
    run_plan(plan);
    for (size_t column = 0; column < COLUMNS; column++) wrong += sums[column] != expected[column];
  }
  printf("%s, %zu runs: %zu sums differ from the CPU's\n", how, RUNS, wrong);
  print_plan(plan, "each run");
  kedge_plan_destroy(plan);
  return !wrong;
}

int main() {
  kedge_runtime *runtime = open_runtime();
  printf("%zu rows by %zu columns\n", ROWS, COLUMNS);
  bool right = sums_are_right(runtime, "40 reducing nodes", sum_by_reduction);
  right &= show_race(runtime);
  right &= sums_are_right(runtime, "one gemv node", sum_by_gemv);
  kedge_runtime_close(runtime);
  return !right;
}
