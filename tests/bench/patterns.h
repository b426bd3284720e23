/* Task Bench's patterns: a grid of tasks, each of which computes its own cell from some cells of the step before.
 * The unit of work is one task. */
#ifndef BENCH_PATTERNS_H
#define BENCH_PATTERNS_H

#include "platform.h"

#include <bit>

constexpr int MOST_INPUTS = 16;
constexpr size_t CELL_STRIDE = 32; /* words, so that each cell has a cache line of its own */

struct cell_task {
  const unsigned *inputs[MOST_INPUTS];
  unsigned *output;
  int input_count;
  unsigned salt;
  long ticks;
};

__host__ __device__ inline unsigned mix_in(unsigned sum, unsigned input) { return sum * 33 + input + (input >> 7); }

/* Unrolled, the loop indexes by constants, which spares a kernel a copy of its parameter in local memory. */
__host__ __device__ inline void compute_cell(const cell_task &task) {
  unsigned sum = 1 + task.salt;
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
  for (int i = 0; i < MOST_INPUTS; i++)
    if (i < task.input_count) sum = mix_in(sum, *task.inputs[i]);
  spin_ticks(task.ticks);
  *task.output = sum;
}

static __global__ void cell_kernel(cell_task task) { compute_cell(task); }

enum class pattern { chains, stencil, fft, all };

struct pattern_spec {
  std::string name;
  pattern shape;
  int width, steps;
  int task_us = 0;

  bool reads(int step, int x, int from) const {
    switch (shape) {
    case pattern::chains: return from == x;
    case pattern::stencil: return abs(from - x) <= 1;
    case pattern::fft: return from == x || from == (x ^ (1 << step % std::countr_zero(static_cast<unsigned>(width))));
    default: return true;
    }
  }

  /* Long tasks get fewer steps, to bound the time. */
  pattern_spec lasting(int us) const {
    return {name + "-" + std::to_string(us) + "us", shape, width, std::clamp(12000 / us, 6, steps), us};
  }
};

constexpr repeats HOST_ONLY_REPEATS = {.warm_ups = 3, .fewest = 9, .most = 201};

inline pattern_spec stencil_16(const char *name = "stencil-16") { return {name, pattern::stencil, 16, 128}; }
inline pattern_spec chain_1() { return {"chain-1", pattern::chains, 1, 1024}; }
inline pattern_spec stencil_4() { return {"stencil-4", pattern::stencil, 4, 512}; }
inline pattern_spec stencil_128() { return {"stencil-128", pattern::stencil, 128, 32}; }
inline pattern_spec fft_16() { return {"fft-16", pattern::fft, 16, 128}; }

/* Each pattern with empty tasks, and then some with longer tasks. The two stencils' lengths give their METG. */
inline std::vector<pattern_spec> pattern_specs() {
  std::vector<pattern_spec> specs = {
      chain_1(), {"chains-16", pattern::chains, 16, 128}, stencil_4(), stencil_16(), stencil_128(),
      fft_16(),  {"all-16", pattern::all, 16, 128}};
  specs.push_back(chain_1().lasting(10));
  for (const pattern_spec &spec : {stencil_16(), stencil_128()})
    for (const int us : {2, 10, 50, 300, 2000}) specs.push_back(spec.lasting(us));
  return specs;
}

class task_grid {
public:
  std::vector<cell_task> tasks;            /* step by step */
  std::vector<std::vector<int>> producers; /* for each task, those that write its inputs */

  task_grid(const pattern_spec &spec, const platform &where)
      : place(where), initial((spec.steps + 1) * spec.width * CELL_STRIDE),
        cells(where.array<unsigned>(memory::device, initial.size())) {
    for (int x = 0; x < spec.width; x++) initial[x * CELL_STRIDE] = x + 1;
    expected = seen = initial;
    const auto ticks = static_cast<long>(spec.task_us * where.ticks_in_us());
    for (int step = 0; step < spec.steps; step++)
      for (int x = 0; x < spec.width; x++) add_task(spec, step, x, ticks);
    find_expected();
  }

  unsigned *words() const { return cells.get(); }
  size_t word_count() const { return initial.size(); }
  double units() const { return static_cast<double>(tasks.size()); }
  void reset() const { place.copy(words(), initial.data(), word_count() * sizeof(unsigned)); }
  bool is_right() {
    place.copy(seen.data(), words(), word_count() * sizeof(unsigned));
    return seen == expected;
  }

protected:
  void find_expected() {
    for (cell_task task : tasks) {
      auto on_host = [&](const unsigned *cell) { return expected.data() + (cell - words()); };
      std::transform(task.inputs, task.inputs + task.input_count, task.inputs, on_host);
      task.output = on_host(task.output);
      task.ticks = 0;
      compute_cell(task);
    }
  }

private:
  const platform &place;
  std::vector<unsigned> initial, expected, seen;
  std::shared_ptr<unsigned> cells;

  void add_task(const pattern_spec &spec, int step, int x, long ticks) {
    const size_t output = ((step + 1) * spec.width + x) * CELL_STRIDE;
    cell_task task = {.output = words() + output, .ticks = ticks};
    std::vector<int> &before = producers.emplace_back();
    for (int from = 0; from < spec.width; from++) {
      if (!spec.reads(step, x, from)) continue;
      const size_t input = (step * spec.width + from) * CELL_STRIDE;
      task.inputs[task.input_count++] = words() + input;
      if (step) before.push_back((step - 1) * spec.width + from);
    }
    tasks.push_back(task);
  }
};

/* The same tasks, each of which gets a new value for every sample. */
class changing_grid : public task_grid {
public:
  using task_grid::task_grid;

  void reset() {
    for (cell_task &task : tasks) task.salt = next_salt++;
    find_expected();
    task_grid::reset();
  }

private:
  unsigned next_salt = 1;
};

inline std::vector<pattern_spec> changing_pattern_specs() { return {chain_1(), stencil_16()}; }

#endif
