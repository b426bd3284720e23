/* Times the samples heat and cholesky on 1, 2, 4 and so on of the devices, and checks their results. */
#include "selftest.h"

#include "cholesky/factorization.h"
#include "heat/solver.h"
#include "planned.h"

#include <cmath>
#include <vector>

constexpr int RUNS = 3; /* The last is timed, since it is the first that only replays. */

struct timing {
  double seconds, predicted_us;
  bool right;
};

/* Destroys the graph. `before_run()` is not timed. */
template <class Hook> static timing time_graph(kedge_graph *graph, kedge_runtime *runtime, Hook before_run) {
  kedge_plan *plan = plan_graph(graph, runtime);
  timing timed = {};
  kedge_error error;
  require(kedge_plan_predict(plan, &timed.predicted_us, &error), &error);
  for (int run = 0; run < RUNS; run++) {
    before_run();
    const double started = seconds_now();
    run_plan(plan);
    timed.seconds = seconds_now() - started;
  }
  kedge_plan_destroy(plan);
  return timed;
}

/* Heat spreads from the left edge by a column in each step, so those columns show a halo that was late. They must equal
 * `reference`, unless that is still empty. */
static timing time_heat(kedge_runtime *runtime, size_t side, std::vector<float> &reference) {
  constexpr size_t STEPS = 20;
  kedge_graph *graph = kedge_graph_create();
  kedge_view fields[2];
  std::vector<strip> strips;
  for (kedge_view &field : fields) {
    kedge_store *store = NULL;
    kedge_error error;
    require(kedge_store_create(runtime,
                               KEDGE_DESC(kedge_store_desc, .type = KEDGE_F32, .count = side, .rows = side, .halo = 1),
                               &store, &error),
            &error);
    field = kedge_add_store(graph, store);
    strips.clear();
    for (int device = 0; device < kedge_device_count(runtime); device++) {
      strip part = {side, 0, 0};
      kedge_store_shard(store, KEDGE_DEVICE(device), &part.first, &part.rows);
      if (part.rows) strips.push_back(part);
    }
    kedge_store_destroy(store);
  }
  auto rows_of = [&](size_t step, strip part) { return kedge_rows(fields[step % 2], part.first, part.rows); };
  for (strip part : strips) solver_add_start(graph, part, rows_of(0, part));
  for (size_t step = 0; step < STEPS; step++)
    for (strip part : strips)
      solver_add_step(graph, part, rows_of(step, strip_with_halo(part)), rows_of(step + 1, part));
  std::vector<float> edge(side * STEPS);
  KEDGE_ADD_COPY(graph, .from = kedge_slice(fields[STEPS % 2], 0, STEPS),
                 .to = KEDGE_ADD_BUFFER(graph, .home = edge.data(), .type = KEDGE_F32, .count = STEPS, .rows = side));
  timing timed = time_graph(graph, runtime, [] {});
  if (reference.empty()) reference = edge;
  timed.right = edge == reference && edge[side / 2 * STEPS + 1] > 0;
  return timed;
}

/* The matrix with min(i, j) + 1 in each cell has a factor that is all ones. */
static timing time_cholesky(kedge_runtime *runtime, double *cells, size_t n, size_t tile) {
  std::vector<int> infos(n / tile);
  kedge_graph *graph = kedge_graph_create();
  kedge_view matrix = KEDGE_ADD_BUFFER(graph, .home = cells, .type = KEDGE_F64, .count = n, .rows = n);
  add_factorization(graph, matrix, tile, add_ints(graph, "infos", infos.data(), infos.size()));
  timing timed = time_graph(graph, runtime, [&] {
    for (size_t j = 0; j < n; j++) std::fill(cells + j * n + j, cells + (j + 1) * n, (double)j + 1);
  });
  timed.right = true;
  for (size_t j = 0; j < n; j++)
    for (size_t i = j; i < n; i++) timed.right &= std::fabs(cells[j * n + i] - 1) < 1e-6;
  return timed;
}

static bool print_timing(const timing &timed, const timing &on_one) {
  printf(" %9.1f %8.2f %9.2f %6s", 1e3 * timed.seconds, on_one.seconds / timed.seconds,
         on_one.predicted_us / timed.predicted_us, timed.right ? "right" : "WRONG");
  return timed.right;
}

static bool can_factor([[maybe_unused]] const kedge_runtime *runtime) {
#ifdef HAVE_CUBLAS
  return true;
#else
  return describe_device(runtime, 0).backend != KEDGE_BACKEND_CUDA;
#endif
}

bool check_scaling(kedge_runtime *runtime, bool is_short) {
  const int devices = kedge_device_count(runtime);
  std::vector<int> ordinals;
  bool shares_gpu = false;
  for (int i = 0; i < devices; i++) {
    const int ordinal = describe_device(runtime, i).ordinal;
    shares_gpu |= std::find(ordinals.begin(), ordinals.end(), ordinal) != ordinals.end();
    ordinals.push_back(ordinal);
  }
  const bool is_roomy = describe_device(runtime, 0).free_memory > (size_t)4 << 30;
  const size_t side = is_short   ? 128
                      : is_roomy ? 16384
                                 : 4096,
               tile = is_short ? 16 : 1024, n = (is_roomy ? 12 : 4) * tile;
  auto *cells = static_cast<double *>(allocate(runtime, KEDGE_PINNED, n * n * sizeof(double)));

  printf("\nscaling of heat on %zu x %zu, and then of Cholesky on %zu x %zu with its transfers\n", side, side, n, n);
  if (shares_gpu) printf("Some devices share a GPU, which the prediction does not count.\n");
  if (!can_factor(runtime)) printf("Cholesky is left out, since this build has no cuBLAS.\n");
  printf("devices");
  for (const char *name : {"heat", "factor"}) printf(" %6s ms %8s %9s %6s", name, "speed-up", "predicted", "result");
  printf("\n");
  std::vector<float> reference;
  timing heat_on_one = {}, cholesky_on_one = {};
  bool right = true;
  for (int count = 1;; count = std::min(2 * count, devices)) {
    kedge_runtime *some = NULL;
    kedge_error error;
    require(kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .ordinals = ordinals.data(), .device_count = count),
                               &some, &error),
            &error);
    printf("%7d", count);
    const timing heat = time_heat(some, side, reference);
    if (count == 1) heat_on_one = heat;
    right &= print_timing(heat, heat_on_one);
    if (can_factor(runtime)) {
      const timing cholesky = time_cholesky(some, cells, n, tile);
      if (count == 1) cholesky_on_one = cholesky;
      right &= print_timing(cholesky, cholesky_on_one);
    }
    printf("\n");
    kedge_runtime_close(some);
    if (count == devices) break;
  }
  kedge_free(runtime, cells);
  return right;
}
