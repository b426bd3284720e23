/* Independent chains, each of which alternates a step on the host with a kernel. Either adds one to its chain's pinned
 * counter, so two that overlap lose a count. The unit of work is one such pair of steps, in all the chains. */
#ifndef BENCH_MIXED_H
#define BENCH_MIXED_H

#include "platform.h"

constexpr size_t COUNTER_STRIDE = 64; /* words */
constexpr repeats MIXED_REPEATS = {.warm_ups = 2, .fewest = 3, .budget_us = 150e3};

struct counter_step {
  volatile unsigned *counter;
  long ticks;
};

__host__ __device__ inline void count_step(const counter_step &step) {
  const unsigned before = *step.counter;
  spin_ticks(step.ticks);
  *step.counter = before + 1;
}

static __global__ void counter_kernel(counter_step step) { count_step(step); }

inline void counter_host_function(void *step) { count_step(*static_cast<const counter_step *>(step)); }

struct mixed_spec {
  std::string name;
  int width, steps;
  double host_us, device_us;

  /* No schedule beats the length of one chain, or the host's work shared evenly by the workers. */
  double bound_us() const { return std::max(host_us + device_us, width * host_us / WORKERS); }
};

inline std::vector<mixed_spec> mixed_specs() {
  return {{"mixed-1", 1, 256, 0, 0},
          {"mixed-8", 8, 64, 100, 100},
          {"mixed-32", 32, 32, 50, 200},
          {"mixed-64", 64, 16, 20, 400}};
}

struct mixed_chains {
  struct chain {
    counter_step on_host, on_device;
  };
  const int steps;
  const std::shared_ptr<unsigned> counters;
  std::vector<chain> chains;

  mixed_chains(const mixed_spec &spec, const platform &where)
      : steps(spec.steps), counters(where.array<unsigned>(memory::pinned, spec.width * COUNTER_STRIDE)) {
    const auto host_ticks = static_cast<long>(spec.host_us * host().ticks_in_us());
    const auto device_ticks = static_cast<long>(spec.device_us * where.ticks_in_us());
    for (int x = 0; x < spec.width; x++) {
      unsigned *counter = counters.get() + x * COUNTER_STRIDE;
      chains.push_back({{counter, host_ticks}, {counter, device_ticks}});
    }
  }

  double units() const { return steps; }
  void reset() const {
    for (const chain &each : chains) *each.on_host.counter = 0;
  }
  bool is_right() const {
    return std::all_of(chains.begin(), chains.end(),
                       [&](const chain &each) { return *each.on_host.counter == 2U * steps; });
  }
};

#endif
