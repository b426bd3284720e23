/* kedge, through its public API. With KEDGE_BACKEND=cpu the rows run on the CPU backend, except for
 * Cholesky, the applications, decode and cg-until. That tests this program, and says nothing of a GPU. */
#include "applications.h"
#include "cholesky.h"
#include "irregular.h"
#include "mixed.h"
#include "patterns.h"
#include "runtime.h"
#include "sequence_plan.h"
#include "sweep.h"
#include "tile_nodes.h"
#include "upload.h"
#include "varying_plans.h"

#include <kedge/kernel.h>

KEDGE_DEFINE_KERNEL(defined_cell, (cell_task, task)) { compute_cell(task); }
KEDGE_DEFINE_KERNEL(defined_counter, (counter_step, step)) { count_step(step); }
KEDGE_DEFINE_KERNEL(defined_mixing, (mixing, task)) {
  int source_count = 0;
  while (source_count < MOST_SOURCES && task.sources[source_count]) source_count++;
  mix_word(task, source_count, blockIdx.x * blockDim.x + threadIdx.x);
}
KEDGE_DEFINE_KERNEL(defined_sweep, (sweep_band, band)) {
  sweep_cell(band, blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y);
}

namespace {

/* The first run is issued on streams, and the second instantiates. */
constexpr repeats REPLAYED = {.warm_ups = 2};

using plan_runner = void (*)(const owned_plan &);

/* Times the runs of a plan. It also gives the plan's launches and segments, and how many the last run replayed. */
template <class Workload, class Run = plan_runner>
figures time_runs(Workload &work, const owned_plan &plan, repeats wanted, Run run = run_plan) {
  size_t replayed_before = 0;
  auto sample = [&] {
    replayed_before = describe_plan(plan).segments_replayed;
    return elapsed_us([&] { run(plan); });
  };
  const double us = median_of(work, sample, wanted);
  const kedge_plan_info info = describe_plan(plan);
  return {us,
          {{"launches", info.launches},
           {"segments", info.segments},
           {"replayed", info.segments_replayed - replayed_before}}};
}

template <class Workload, class Run = plan_runner>
figures time_plan(Workload &work, const owned_graph &graph, repeats wanted, Run run = run_plan) {
  return time_runs(work, create_plan(runtime(), graph), wanted, run);
}

/* The same for a plan that is prepared first. It also gives the time that preparing took. */
template <class Workload, class Run = plan_runner>
figures time_prepared_plan(Workload &work, const owned_graph &graph, Run run = run_plan, repeats wanted = REPLAYED) {
  const owned_plan plan = create_plan(runtime(), graph);
  kedge_error error;
  const double prepare_us = elapsed_us([&] { require(kedge_plan_prepare(plan.get(), &error), error); });
  figures measured = time_runs(work, plan, wanted, run);
  measured.further["prepare_us"] = prepare_us;
  return measured;
}

/* The same within a memory limit, where 0 is none. It also gives the memory that the plan takes, and what a run moves.
 */
template <class Workload>
figures time_limited_plan(Workload &work, const owned_graph &graph, size_t memory_limit, repeats wanted) {
  const owned_plan plan = create_plan(runtime(), graph, memory_limit);
  const kedge_plan_info info = describe_plan(plan);
  expect(!memory_limit || info.device_memory <= memory_limit, "the plan is past its memory limit");
  figures measured = time_runs(work, plan, wanted);
  measured.further["device_memory"] = info.device_memory;
  measured.further["bytes_to_device"] = info.bytes_to_device;
  measured.further["bytes_to_host"] = info.bytes_to_host;
  return measured;
}

/* Patterns ------------------------------------------------------------------------------------------------------- */

/* A __global__ function has no CPU entry. */
const kedge_kernel *unmodified_cell() {
  return is_simulated() ? KEDGE_KERNEL(defined_cell) : KEDGE_GLOBAL(cell_kernel);
}

kedge_view add_cells(const owned_graph &graph, const task_grid &grid) {
  return KEDGE_ADD_BUFFER(graph.get(), .name = "cells", .home = grid.words(), .type = KEDGE_U32,
                          .count = grid.word_count());
}

/* The kernel gets the same struct as in every other system. Views fill in its pointers, and so give the edges. */
void add_tasks(const owned_graph &graph, const task_grid &grid, kedge_view cells, const kedge_kernel *kernel) {
  auto view_of = [&](const unsigned *cell) { return kedge_slice(cells, cell - grid.words(), 1); };
  for (const cell_task &task : grid.tasks) {
    const cell_task plain = {.input_count = task.input_count, .salt = task.salt, .ticks = task.ticks};
    kedge_arg args[MOST_INPUTS + 2];
    size_t count = 0;
    args[count++] = KEDGE_VALUE(plain);
    args[count++] = KEDGE_FIELD(kedge_write(view_of(task.output)), cell_task, output);
    for (int i = 0; i < task.input_count; i++)
      args[count++] = kedge_field(kedge_read(view_of(task.inputs[i])), offsetof(cell_task, inputs) + i * sizeof(void *),
                                  sizeof(void *));
    KEDGE_ADD_KERNEL(graph.get(), .kernel = kernel, .grid = {1}, .block = {1}, .args = {args, count});
  }
}

owned_graph graph_of(const task_grid &grid, const kedge_kernel *kernel) {
  owned_graph graph = create_graph();
  add_tasks(graph, grid, add_cells(graph, grid), kernel);
  return graph;
}

template <plan_runner Run> figures pattern_warm(const pattern_spec &spec) {
  task_grid grid(spec, device());
  return time_plan(grid, graph_of(grid, unmodified_cell()), REPLAYED, Run);
}

figures pattern_prepared(const pattern_spec &spec) {
  task_grid grid(spec, device());
  return time_prepared_plan(grid, graph_of(grid, unmodified_cell()));
}

figures pattern_batched(const pattern_spec &spec) {
  task_grid grid(spec, device());
  return time_plan(grid, graph_of(grid, KEDGE_KERNEL(defined_cell)), REPLAYED);
}

/* Declares, plans, runs and destroys. */
double pattern_first(const pattern_spec &spec) {
  task_grid grid(spec, device());
  return median_time(grid, [&] { run_graph(runtime(), graph_of(grid, unmodified_cell())); });
}

int cell_callback(kedge_task *task) {
  compute_cell(*static_cast<const cell_task *>(task->user));
  return 0;
}

figures host_only(const pattern_spec &spec) {
  task_grid grid(spec, host());
  const owned_graph graph = create_graph();
  const auto tokens = std::make_unique<kedge_view[]>(grid.tasks.size());
  for (size_t i = 0; i < grid.tasks.size(); i++) {
    tokens[i] = kedge_add_token(graph.get(), nullptr);
    kedge_arg args[MOST_INPUTS + 1];
    size_t count = 0;
    args[count++] = kedge_write(tokens[i]);
    for (const int producer : grid.producers[i]) args[count++] = kedge_read(tokens[producer]);
    KEDGE_ADD_CALLBACK(graph.get(), .call = cell_callback, .user = &grid.tasks[i], .args = {args, count});
  }
  return time_plan(grid, graph, HOST_ONLY_REPEATS);
}

/* The other workloads -------------------------------------------------------------------------------------------- */

/* Kernels with shared memory or warp operations have no CPU entry. */
const platform &gpu_only() {
  if (is_simulated() || !has_gpu()) throw absent("its kernels need a GPU");
  return gpu();
}

sequence_work application_work(const application_spec &spec) {
  gpu_only();
  return sequence_work(spec.describe());
}

figures application(const application_spec &spec) {
  sequence_work work = application_work(spec);
  auto run = [&](const owned_plan &plan) { run_with_parameters(plan, work.data.parameters); };
  return time_plan(work, graph_of(work), REPLAYED, run);
}

figures application_prepared(const application_spec &spec) {
  sequence_work work = application_work(spec);
  auto run = [&](const owned_plan &plan) { run_with_parameters(plan, work.data.parameters); };
  return time_prepared_plan(work, graph_of(work), run);
}

figures decode_prepared(const decode_spec &) {
  decode_work work(gpu_only());
  return time_prepared_plan(work, graph_of(work), [&](const owned_plan &plan) { decode_by_plan(work, plan); });
}

/* The CPU backend gets smaller requests. */
figures requests_prepared(requests_spec spec) {
  if (is_simulated()) spec.most_words = 8 * spec.fewest_words;
  requests_work work(spec, device());
  const owned_graph graph = create_graph();
  const kedge_view words = add_request(graph, spec);
  auto serve = [&](const owned_plan &plan) { serve_by_plan(work, plan, words); };
  return time_prepared_plan(work, graph, serve, is_simulated() ? REPLAYED : REQUEST_REPEATS);
}

figures road_prepared(const road_spec &) {
  road_work work(device());
  return time_prepared_plan(work, graph_of(work));
}

figures cg_until_prepared(const cg_until_spec &) {
  cg_until_work work(gpu_only());
  return time_prepared_plan(work, graph_of(work));
}

int counter_callback(kedge_task *task) {
  counter_host_function(task->user);
  return 0;
}

/* An implicit view lets the kernel use the pinned counter where it lies, as the peers' kernels do. */
template <plan_runner Run> figures mixed(const mixed_spec &spec) {
  mixed_chains work(spec, device());
  const kedge_kernel *kernel = is_simulated() ? KEDGE_KERNEL(defined_counter) : KEDGE_GLOBAL(counter_kernel);
  const owned_graph graph = create_graph();
  const kedge_view counters = KEDGE_ADD_BUFFER(graph.get(), .name = "counters", .home = work.counters.get(),
                                               .type = KEDGE_U32, .count = spec.width * COUNTER_STRIDE);
  for (int step = 0; step < spec.steps; step++)
    for (int x = 0; x < spec.width; x++) {
      const kedge_arg counter = kedge_implicit(kedge_update(kedge_slice(counters, x * COUNTER_STRIDE, 1)));
      KEDGE_ADD_CALLBACK(graph.get(), .call = counter_callback, .user = &work.chains[x].on_host,
                         .args = KEDGE_ARGS(counter), .cost_us = spec.host_us);
      KEDGE_ADD_KERNEL(graph.get(), .kernel = kernel, .grid = {1}, .block = {1},
                       .args = KEDGE_ARGS(KEDGE_VALUE(work.chains[x].on_device), counter), .cost_us = spec.device_us);
    }
  return time_plan(work, graph, MIXED_REPEATS, Run);
}

kedge_view add_bytes(const owned_graph &graph, const void *home, size_t bytes) {
  return KEDGE_ADD_BUFFER(graph.get(), .home = home, .type = KEDGE_U8, .count = bytes);
}

figures pageable_in(const upload_spec &spec) {
  upload work(spec, device());
  const owned_graph graph = create_graph();
  KEDGE_ADD_COPY(graph.get(), .from = add_bytes(graph, work.source.data(), work.bytes),
                 .to = add_bytes(graph, work.target.get(), work.bytes));
  return time_plan(work, graph, UPLOAD_REPEATS);
}

/* Each sample has a new runtime, which has pinned no memory yet. Opening and closing it are off the clock. The CPU
 * backend's device memory belongs to one runtime, so there the samples share that runtime. */
double pageable_first(const upload_spec &spec) {
  upload_and_download work(spec, device());
  auto sample = [&] {
    const owned_runtime fresh = is_simulated() ? runtime() : open_runtime(KEDGE_BACKEND_CUDA);
    return elapsed_us([&] {
      const owned_graph graph = create_graph();
      const kedge_view on_device = add_bytes(graph, work.target.get(), work.bytes);
      KEDGE_ADD_COPY(graph.get(), .from = add_bytes(graph, work.source.data(), work.bytes), .to = on_device);
      KEDGE_ADD_COPY(graph.get(), .from = on_device, .to = add_bytes(graph, work.seen.data(), work.bytes));
      run_graph(fresh, graph);
    });
  };
  return median_of(work, sample, UPLOAD_REPEATS);
}

figures cholesky(const cholesky_spec &spec) {
  if (is_simulated()) throw absent("too large for the CPU backend");
  cholesky_problem problem(spec);
  const size_t n = spec.n, tiles = n / spec.tile;
  const std::shared_ptr<int> infos = gpu().array<int>(memory::device, tiles);
  const double *home = problem.on_host ? problem.on_host.get() : problem.on_device.get();
  const owned_graph graph = create_graph();
  add_cholesky(graph.get(),
               KEDGE_ADD_BUFFER(graph.get(), .name = "matrix", .home = home, .type = KEDGE_F64, .count = n, .rows = n),
               KEDGE_ADD_BUFFER(graph.get(), .name = "infos", .home = infos.get(), .type = KEDGE_I32, .count = tiles));
  return time_limited_plan(problem, graph, spec.memory_limit, REPLAYED);
}

figures cholesky_unlimited(cholesky_spec spec) {
  spec.memory_limit = 0;
  return cholesky(spec);
}

void add_band(const owned_graph &graph, kedge_view input, kedge_view output, size_t first_row, size_t rows) {
  const size_t top = first_row ? first_row - 1 : 0, end = std::min(first_row + rows + 1, input.rows);
  const kedge_view from = kedge_rows(input, top, end - top), to = kedge_rows(output, first_row, rows);
  const sweep_band band = {.columns = static_cast<unsigned>(to.count),
                           .from_rows = static_cast<unsigned>(from.rows),
                           .rows_above = static_cast<unsigned>(first_row - top)};
  const kedge_kernel *kernel = is_simulated() ? KEDGE_KERNEL(defined_sweep) : KEDGE_GLOBAL(sweep_kernel);
  KEDGE_ADD_KERNEL(graph.get(), .kernel = kernel, .grid = {band.columns / SWEEP_THREADS, static_cast<unsigned>(rows)},
                   .block = {SWEEP_THREADS},
                   .args = KEDGE_ARGS(KEDGE_VALUE(band), KEDGE_FIELD(kedge_read(from), sweep_band, from),
                                      KEDGE_FIELD(kedge_write(to), sweep_band, to),
                                      KEDGE_FIELD(kedge_stride(from), sweep_band, from_stride),
                                      KEDGE_FIELD(kedge_stride(to), sweep_band, to_stride)));
}

/* The CPU backend gets narrower rows, in as many bands. */
figures sweep(sweep_spec spec) {
  if (is_simulated()) spec.columns = SWEEP_THREADS;
  sweep_grids grids(spec, device());
  const owned_graph graph = create_graph();
  auto add_grid = [&](const char *name, const unsigned *home) {
    return KEDGE_ADD_BUFFER(graph.get(), .name = name, .home = home, .type = KEDGE_U32, .count = spec.columns,
                            .rows = spec.rows);
  };
  const kedge_view input = add_grid("input", grids.input.get()), output = add_grid("output", grids.output.get());
  for (size_t row = 0; row < spec.rows; row += spec.band_rows) add_band(graph, input, output, row, spec.band_rows);
  return time_limited_plan(grids, graph, spec.memory_limit(), SWEEP_REPEATS);
}

double sweep_bound(const sweep_spec &spec) {
  two_way_copy copy(spec);
  auto once = [&] { copy.run(); };
  return median_time(copy, once, SWEEP_REPEATS);
}

/* Live graphs ---------------------------------------------------------------------------------------------------- */

/* A live graph prepares the chunks that repeat on a thread of its own, and no call waits for that. */
repeats repeated_live() { return {.warm_ups = 2, .warm_up_us = is_simulated() ? 0 : 3e6}; }

/* Times `add` and the finish of a live graph. It also gives the last sample's hits, misses and replays, and how long
 * its `add` took. */
template <class Workload, class Add>
figures time_live_graph(Workload &work, const owned_graph &graph, repeats wanted, Add add) {
  kedge_live_info before;
  double adding_us = 0;
  auto sample = [&] {
    before = describe_graph(graph);
    return elapsed_us([&] {
      adding_us = elapsed_us(add);
      finish_graph(graph);
    });
  };
  finish_graph(graph); /* The workload may touch its homes only while they are acquired. */
  const double us = median_of(work, sample, wanted);
  const kedge_live_info after = describe_graph(graph);
  return {us,
          {{"adding_us", adding_us / work.units()},
           {"hits", after.hits - before.hits},
           {"misses", after.misses - before.misses},
           {"replays", after.replays - before.replays}}};
}

figures pattern_live(const pattern_spec &spec) {
  changing_grid grid(spec, device());
  const owned_graph graph = open_graph(runtime());
  const kedge_view cells = add_cells(graph, grid);
  return time_live_graph(grid, graph, repeated_live(), [&] { add_tasks(graph, grid, cells, unmodified_cell()); });
}

figures decode_live(const decode_spec &) {
  decode_work work(gpu_only());
  const owned_graph graph = open_graph(runtime());
  const model_buffers buffers(graph, work);
  return time_live_graph(work, graph, repeated_live(), [&] { decode_by_live_graph(work, graph, buffers); });
}

void add_mixing(const owned_graph &graph, const irregular_launch &launch, const kedge_view *arrays) {
  static const kedge_kernel *const UNMODIFIED[MOST_SOURCES] = {KEDGE_GLOBAL(mix_arrays<1>), KEDGE_GLOBAL(mix_arrays<2>),
                                                               KEDGE_GLOBAL(mix_arrays<3>),
                                                               KEDGE_GLOBAL(mix_arrays<4>)};
  static const bool needs_cpu_entry = is_simulated();
  const mixing plain = {.salt = launch.salt};
  kedge_arg args[MOST_SOURCES + 2];
  size_t count = 0;
  args[count++] = KEDGE_VALUE(plain);
  args[count++] = KEDGE_FIELD(kedge_update(arrays[launch.target]), mixing, target);
  for (int i = 0; i < launch.source_count; i++)
    args[count++] = kedge_field(kedge_read(arrays[launch.sources[i]]), offsetof(mixing, sources) + i * sizeof(void *),
                                sizeof(void *));
  KEDGE_ADD_KERNEL(graph.get(),
                   .kernel = needs_cpu_entry ? KEDGE_KERNEL(defined_mixing) : UNMODIFIED[launch.source_count - 1],
                   .grid = {launch.blocks()}, .block = {launch.threads}, .args = {args, count});
}

figures irregular_live(const irregular_spec &spec) {
  irregular_work work(spec, device());
  const owned_graph graph = open_graph(runtime());
  kedge_view arrays[IRREGULAR_ARRAYS];
  for (int i = 0; i < IRREGULAR_ARRAYS; i++)
    arrays[i] = KEDGE_ADD_BUFFER(graph.get(), .home = work.words() + i * IRREGULAR_WORDS, .type = KEDGE_U32,
                                 .count = IRREGULAR_WORDS);
  /* Once the cache is full, a new plan gets the streams and the memory of an old one. */
  const repeats wanted = {.warm_up_us = is_simulated() ? 0 : 5e5};
  return time_live_graph(work, graph, wanted, [&] {
    for (const irregular_launch &launch : work.launches) add_mixing(graph, launch, arrays);
  });
}

} // namespace

int main(int argc, char **argv) {
  std::vector<row> rows;
  for (const pattern_spec &spec : pattern_specs()) add_row(rows, spec, "kedge-prepared", pattern_prepared);
  for (const application_spec &spec : application_specs()) add_row(rows, spec, "kedge-prepared", application_prepared);
  add_row(rows, decode_spec{}, "kedge-prepared", decode_prepared);
  add_row(rows, road_spec{}, "kedge-prepared", road_prepared);
  add_row(rows, cg_until_spec{}, "kedge-prepared", cg_until_prepared);
  for (const requests_spec &spec : requests_specs()) add_row(rows, spec, "kedge-prepared", requests_prepared);
  for (const pattern_spec &spec : changing_pattern_specs()) add_row(rows, spec, "kedge-live", pattern_live);
  add_row(rows, decode_spec{}, "kedge-live", decode_live);
  add_row(rows, irregular_spec{}, "kedge-live", irregular_live);
  for (const pattern_spec &spec : pattern_specs()) {
    add_row(rows, spec, "kedge", pattern_warm<run_plan>);
    if (!spec.task_us) add_row(rows, spec, "kedge-batched", pattern_batched);
    add_row(rows, spec, "kedge-first", pattern_first);
  }
  for (const application_spec &spec : application_specs()) add_row(rows, spec, "kedge", application);
  for (const mixed_spec &spec : mixed_specs()) {
    add_row(rows, spec, "kedge", mixed<run_plan>);
    add_row(rows, spec, "bound", std::mem_fn(&mixed_spec::bound_us));
  }
  add_row(rows, stencil_16(), "kedge-traced", pattern_warm<run_plan_traced>);
  add_row(rows, mixed_specs().front(), "kedge-traced", mixed<run_plan_traced>);
  add_row(rows, stencil_16("host-only"), "kedge", host_only);
  add_row(rows, upload_spec{}, "kedge", pageable_in);
  add_row(rows, first_use_spec(), "kedge", pageable_first);
  for (const cholesky_spec &spec : cholesky_specs()) add_row(rows, spec, "kedge", cholesky);
  add_row(rows, quarter_spec(), "kedge", cholesky);
  add_row(rows, quarter_spec(), "kedge-unlimited", cholesky_unlimited);
  add_row(rows, sweep_spec{}, "kedge", sweep);
  add_row(rows, sweep_spec{}, "bound", sweep_bound);
  const int status = run_rows(rows, argc, argv);
  shared_runtime.reset();
  return status;
}
