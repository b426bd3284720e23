/* The CPU time that the calling thread takes to add a node through kedge.hpp, and its ratio to the same through the C
 * API. The two take turns, and the ratio is the median over the pairs, so that a busy machine affects both alike. */
#include "harness.h"

#include <ctime>
#include <kedge.hpp>
#include <kedge/cuda_on_cpu.h>

namespace {

constexpr int NODES = 2000, PAIRS = 301;

__global__ void step(const float *from, float *to, int count) {
  if (count < 0) *to = *from;
}

/* `x` and `y` have homes. `tiles` is scratch with an element for each node. */
struct scene {
  kedge::graph_base &graph;
  kedge::view<float> x, y, tiles;
  kedge_graph *c_graph;
  kedge_view c_x, c_y, c_tiles;
  float total = 0;
};

void kernel_in_c(scene &in, int i) {
  KEDGE_ADD_KERNEL(in.c_graph, .kernel = KEDGE_GLOBAL(step), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_read(in.c_x), kedge_update(in.c_y), KEDGE_VALUE(i)));
}
void kernel_in_cpp(scene &in, int i) { in.graph.launch(step, 1, 1, in.x, in.y, i); }

/* Here C++ must find out that each tile is still unwritten. */
void tile_in_c(scene &in, int i) {
  KEDGE_ADD_KERNEL(in.c_graph, .kernel = KEDGE_GLOBAL(step), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_read(in.c_x), kedge_write(kedge_slice(in.c_tiles, i, 1)), KEDGE_VALUE(i)));
}
void tile_in_cpp(scene &in, int i) { in.graph.launch(step, 1, 1, in.x, in.tiles.slice(i, 1), i); }

int add_to_total(kedge_task *task) {
  static_cast<scene *>(task->user)->total += *static_cast<float *>(task->args[1].data);
  return 0;
}
void host_in_c(scene &in, int i) {
  KEDGE_ADD_CALLBACK(in.c_graph, .call = add_to_total, .user = &in,
                     .args = KEDGE_ARGS(kedge_read(in.c_x), kedge_update(in.c_y), KEDGE_VALUE(i)));
}
void host_in_cpp(scene &in, int i) {
  in.graph.host([&in](const float *, float *to, int) { in.total += *to; }, in.x, in.y, i);
}

void enqueue_in_c(scene &in, int i) {
  KEDGE_ADD_ENQUEUE(in.c_graph, .call = add_to_total, .user = &in,
                    .args = KEDGE_ARGS(kedge_read(in.c_x), kedge_update(in.c_y), KEDGE_VALUE(i)));
}
void enqueue_in_cpp(scene &in, int i) {
  in.graph.enqueue([&in](void *, const float *, float *to, int) { in.total += *to; }, in.x, in.y, i);
}

using adder = void (*)(scene &, int);

double thread_us() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e6 + now.tv_nsec * 1e-3;
}

double time_adding(kedge::graph_base &graph, const kedge::runtime &runtime, adder add) {
  kedge::memory<float> homes(runtime, 2, KEDGE_DEVICE(0));
  homes[0] = homes[1] = 0;
  auto x = graph.buffer(homes.data(), 1), y = graph.buffer(homes.data() + 1, 1), tiles = graph.scratch<float>(NODES);
  scene in = {graph, x, y, tiles, graph.get(), graph.get(x), graph.get(y), tiles.facts_.handle};
  const double started = thread_us();
  for (int i = 0; i < NODES; i++) add(in, i);
  const double us = thread_us() - started;
  expect(!kedge_graph_status(graph.get(), nullptr), "a node was refused");
  y.drop(); /* The functions of a live graph use the scene until then. */
  return us / NODES;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

struct declaring_spec {
  std::string name;
  adder in_c, in_cpp;
  bool is_live;
};

figures measure(const declaring_spec &spec) {
  const kedge::runtime runtime({.backend = KEDGE_BACKEND_CPU, .device_count = 1});
  kedge::live_graph live(runtime);
  const auto sample = [&](adder add) {
    kedge::graph planned;
    return time_adding(spec.is_live ? static_cast<kedge::graph_base &>(live) : planned, runtime, add);
  };
  std::vector<double> in_c(PAIRS), in_cpp(PAIRS), ratios(PAIRS);
  for (int i = 0; i < PAIRS; i++) {
    if (i % 2) in_c[i] = sample(spec.in_c);
    in_cpp[i] = sample(spec.in_cpp);
    if (i % 2 == 0) in_c[i] = sample(spec.in_c);
    ratios[i] = in_cpp[i] / in_c[i];
  }
  return {median(in_cpp), {{"c_us", median(in_c)}, {"ratio", median(ratios)}}};
}

} // namespace

int main(int argc, char **argv) {
  const declaring_spec specs[] = {{"declare-kernel", kernel_in_c, kernel_in_cpp, false},
                                  {"declare-scratch-tile", tile_in_c, tile_in_cpp, false},
                                  {"declare-host", host_in_c, host_in_cpp, false},
                                  {"declare-enqueue", enqueue_in_c, enqueue_in_cpp, false},
                                  {"declare-live-kernel", kernel_in_c, kernel_in_cpp, true},
                                  {"declare-live-host", host_in_c, host_in_cpp, true}};
  std::vector<row> rows;
  for (const declaring_spec &spec : specs) add_row(rows, spec, "kedge-cpp", measure);
  return run_rows(rows, argc, argv);
}
