/* The time and memory that kedge_plan_create takes for each node, on the CPU backend. The plans are never run.
 * Each sample has a process of its own, so that no size inherits another's warm heap or peak of memory. */
#include "../planner/phases.h"
#include "child.h"
#include "handles.h"
#include "tile_nodes.h"

#include <ctime>
#include <fstream>
#include <kedge/kernel.h>
#include <sys/resource.h>
#include <unistd.h>

KEDGE_DEFINE_KERNEL(derive, (const unsigned *, from), (unsigned *, to)) { *to = *from + 1; }
KEDGE_DEFINE_KERNEL(increment, (unsigned *, cell)) { ++*cell; }
KEDGE_DEFINE_KERNEL(touch, (const char *, view), (size_t, pitch)) {
  (void)view;
  (void)pitch;
}
KEDGE_DEFINE_KERNEL(change, (char *, view), (size_t, pitch)) {
  (void)view;
  (void)pitch;
}

namespace {

/* Shapes: each adds about so many nodes, and returns how many. ---------------------------------------------------- */

struct draft {
  owned_runtime runtime;
  owned_graph graph = create_graph();
  std::vector<std::shared_ptr<void>> homes;
  size_t memory_limit = 0;

  template <class T> kedge_view add_buffer(kedge_place place, size_t count, size_t rows = 1) {
    homes.push_back(allocate_at(runtime, place, sizeof(T) * count * rows));
    return KEDGE_ADD_BUFFER(graph.get(), .home = homes.back().get(), .element_size = sizeof(T), .count = count,
                            .rows = rows);
  }
  void add_kernel(const kedge_kernel *kernel, kedge_args args) const {
    KEDGE_ADD_KERNEL(graph.get(), .kernel = kernel, .grid = {1}, .block = {1}, .args = args);
  }
  void add_derived(kedge_view from, kedge_view to) const {
    add_kernel(KEDGE_KERNEL(derive), KEDGE_ARGS(kedge_read(from), kedge_write(to)));
  }
  void add_increment(kedge_view cell) const { add_kernel(KEDGE_KERNEL(increment), KEDGE_ARGS(kedge_update(cell))); }
};

size_t stencil(draft &made, size_t nodes) {
  constexpr size_t WIDTH = 128;
  const kedge_view cells = made.add_buffer<unsigned>(KEDGE_DEVICE(0), nodes + 2 * WIDTH);
  for (size_t i = 0; i < nodes; i++) {
    const size_t first = i - (i % WIDTH > 0), last = i + (i % WIDTH < WIDTH - 1);
    made.add_derived(kedge_slice(cells, first, last - first + 1), kedge_slice(cells, i + WIDTH, 1));
  }
  return nodes;
}

size_t chains(draft &made, size_t nodes) {
  constexpr size_t WIDTH = 16;
  const kedge_view cells = made.add_buffer<unsigned>(KEDGE_DEVICE(0), WIDTH);
  for (size_t i = 0; i < nodes; i++) made.add_increment(kedge_slice(cells, i % WIDTH, 1));
  return nodes;
}

size_t cholesky(draft &made, size_t nodes) {
  constexpr size_t SIDE = 4;
  size_t tiles = 1;
  while (tiles * (tiles + 1) * (tiles + 2) / 6 < nodes) tiles++;
  const kedge_view matrix = made.add_buffer<double>(KEDGE_DEVICE(0), tiles * SIDE, tiles * SIDE);
  return add_cholesky(made.graph.get(), matrix, made.add_buffer<int>(KEDGE_DEVICE(0), tiles));
}

/* One node feeds all the rest, and the last gathers them. */
size_t fan_out(draft &made, size_t nodes) {
  const kedge_view root = made.add_buffer<unsigned>(KEDGE_DEVICE(0), 1);
  const kedge_view leaves = made.add_buffer<unsigned>(KEDGE_DEVICE(0), nodes - 2);
  made.add_increment(root);
  for (size_t i = 0; i < leaves.count; i++) made.add_derived(root, kedge_slice(leaves, i, 1));
  made.add_derived(leaves, root);
  return nodes;
}

int increment_on_host(kedge_task *task) {
  ++*static_cast<unsigned *>(task->args[0].data);
  return 0;
}

/* The cell crosses to the device and back at each step, so the planner adds a copy for each node. */
size_t alternation(draft &made, size_t nodes) {
  const kedge_view cell = made.add_buffer<unsigned>(KEDGE_PINNED, 1);
  for (size_t i = 0; i < nodes; i++) {
    if (i % 2) made.add_increment(cell);
    else KEDGE_ADD_CALLBACK(made.graph.get(), .call = increment_on_host, .args = KEDGE_ARGS(kedge_update(cell)));
  }
  return nodes;
}

size_t separate_homes(draft &made, size_t nodes) {
  for (size_t i = 0; i < nodes; i++) made.add_increment(made.add_buffer<unsigned>(KEDGE_HOST, 16));
  return nodes;
}

/* Where the phases of a shape run, and how it is planned. */
struct setting {
  const char *name;
  int devices, max_in_flight;
  unsigned phases_on_host; /* a bit for each */
  bool is_limited;         /* A device has room for a quarter of the buffer. */
};

size_t add_phases(draft &made, const phased_shape &shape, const setting &where, size_t nodes) {
  const size_t steps = nodes / phase_count(&shape);
  const kedge_view buffer = made.add_buffer<char>(KEDGE_HOST, steps, shape.is_square ? steps : 1);
  if (where.is_limited) made.memory_limit = steps * steps / 4;
  for (size_t node = 0; node < steps * phase_count(&shape); node++) {
    const size_t phase = phase_of(&shape, node, steps);
    const kedge_view view = view_in_phase(&shape, node, buffer);
    const kedge_arg use = shape.phases[phase].use(view);
    const kedge_kernel *kernel = shape.phases[phase].use == kedge_read ? KEDGE_KERNEL(touch) : KEDGE_KERNEL(change);
    if (where.phases_on_host >> phase & 1)
      KEDGE_ADD_CALLBACK(made.graph.get(), .call = increment_on_host, .args = KEDGE_ARGS(use));
    else made.add_kernel(kernel, KEDGE_ARGS(use, kedge_pitch(view)));
  }
  return steps * phase_count(&shape);
}

/* Measuring ------------------------------------------------------------------------------------------------------ */

struct planning_spec {
  std::string name;
  std::function<size_t(draft &, size_t)> shape;
  size_t nodes;
  const char *switched_on = nullptr; /* a variable of the environment */
  int devices = 1, max_in_flight = 0;
};

/* For each node. `bytes` is how far planning raises the peak of resident memory above that of the declared graph. */
struct sample {
  double us, cpu_us, declare_us, bytes;
};

double resident_bytes() {
  double total = 0, resident = 0;
  expect(static_cast<bool>(std::ifstream("/proc/self/statm") >> total >> resident), "cannot read /proc/self/statm");
  return resident * static_cast<double>(sysconf(_SC_PAGESIZE));
}

double peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return 1024.0 * static_cast<double>(usage.ru_maxrss);
}

double cpu_us() { return 1e6 * static_cast<double>(clock()) / CLOCKS_PER_SEC; }

sample take_sample(const planning_spec &spec) {
  if (spec.switched_on) setenv(spec.switched_on, "1", 1);
  draft made{open_runtime(KEDGE_BACKEND_CPU, spec.devices)};
  size_t nodes = 0;
  const double declare_us = elapsed_us([&] { nodes = spec.shape(made, spec.nodes); });
  const double bytes_before = resident_bytes(), cpu_before = cpu_us(), each = 1.0 / static_cast<double>(nodes);
  owned_plan plan;
  const double us =
      elapsed_us([&] { plan = create_plan(made.runtime, made.graph, made.memory_limit, spec.max_in_flight); });
  expect(describe_plan(plan).nodes == nodes, "the plan lacks nodes");
  return {us * each, (cpu_us() - cpu_before) * each, declare_us * each, (peak_resident_bytes() - bytes_before) * each};
}

/* A million nodes take long enough to even out brief noise, so each round takes one sample of them. */
figures measure(const planning_spec &spec) {
  std::vector<sample> samples(spec.nodes < 1000000 ? 3 : 1);
  for (sample &each : samples) each = result_of_child([&] { return take_sample(spec); });
  std::sort(samples.begin(), samples.end(), [](const sample &a, const sample &b) { return a.us < b.us; });
  const sample &median = samples[samples.size() / 2];
  return {median.us, {{"bytes", median.bytes}, {"cpu_us", median.cpu_us}, {"declare_us", median.declare_us}}};
}

/* These rows time planning together with the verifier, which check mode runs too. */
void add_verified_rows(std::vector<row> &rows, const planning_spec &spec, const char *variable) {
  add_row(rows, planning_spec{"verify-" + spec.name + "-10k", spec.shape, 10000, variable}, "kedge", measure);
  add_row(rows, planning_spec{"verify-" + spec.name + "-100k", spec.shape, 100000, variable}, "kedge", measure);
}

/* These rows are for shapes that a simple planner would take quadratic time over. */
void add_growth_rows(std::vector<row> &rows) {
  const setting settings[] = {{"", 1, 1, 0, false},
                              {"-callbacks", 1, 2, 0b1111, false},
                              {"-mixed", 1, 1, 0b1010, false},
                              {"-devices", 4, 2, 0, false},
                              {"-limited", 1, 1, 0, true}};
  for (const phased_shape &shape : PHASED_SHAPES)
    for (const setting &where : settings) {
      if (where.is_limited && !shape.is_square) continue;
      const auto add = [&shape, where](draft &made, size_t nodes) { return add_phases(made, shape, where, nodes); };
      for (const size_t thousands : {2, 20}) {
        const std::string name =
            std::string("growth-") + shape.name + where.name + "-" + std::to_string(thousands) + "k";
        add_row(rows, planning_spec{name, add, 1000 * thousands, nullptr, where.devices, where.max_in_flight}, "kedge",
                measure);
      }
    }
}

} // namespace

int main(int argc, char **argv) {
  const planning_spec shapes[] = {{"stencil", stencil},
                                  {"chains", chains},
                                  {"cholesky", cholesky},
                                  {"fan-out", fan_out},
                                  {"alternation", alternation}};
  std::vector<row> rows;
  for (const planning_spec &each : shapes) {
    add_row(rows, planning_spec{"plan-" + each.name + "-100k", each.shape, 100000}, "kedge", measure);
    add_row(rows, planning_spec{"plan-" + each.name + "-1m", each.shape, 1000000}, "kedge", measure);
  }
  for (const planning_spec &each : shapes) add_verified_rows(rows, each, "KEDGE_VERIFY");
  add_verified_rows(rows, {"check-mode", separate_homes}, "KEDGE_CHECK");
  add_growth_rows(rows);
  return run_rows(rows, argc, argv);
}
