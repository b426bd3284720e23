/* Requests of very different sizes, one after another. Each lies in pinned memory of its own, goes through ten kernels
 * on the device, and is back in its place before the next one starts. The unit of work is one request. */
#ifndef BENCH_REQUESTS_H
#define BENCH_REQUESTS_H

#include "applications.h"

#include <cmath>
#include <numeric>

constexpr unsigned REQUEST_KERNELS = 10;

/* Every system strides over a large request with this grid. It is small enough for kedge to take it from a table. */
constexpr unsigned MOST_REQUEST_BLOCKS = 512;

inline unsigned request_blocks(unsigned words) { return std::min(blocks_for(words), MOST_REQUEST_BLOCKS); }

/* The steps do not commute, so the result shows their order. */
__host__ __device__ inline void scramble_words(unsigned *words, unsigned first, unsigned stride, unsigned count,
                                               unsigned step) {
  for (unsigned i = first; i < count; i += stride) words[i] = (words[i] ^ words[i] >> 15) * 0x2c1b3c6dU + step;
}

static __global__ void scramble(unsigned *words, unsigned count, unsigned step) {
  scramble_words(words, thread_index(), gridDim.x * blockDim.x, count, step);
}

struct requests_spec {
  std::string name = "requests";
  unsigned fewest_words = (4 << 10) / sizeof(unsigned), most_words = (16 << 20) / sizeof(unsigned);
  unsigned passes = 4; /* over all the buffers, in one sample */
};

/* Resetting and checking the data empties the host's caches, so each sample's first request is several times slower
 * than the rest. `requests-cold` pays that in every pass. */
inline std::vector<requests_spec> requests_specs() { return {{}, {.name = "requests-cold", .passes = 1}}; }

/* The usual budget of time would allow only three samples, which is too few where the speed of PCIe varies. */
constexpr repeats REQUEST_REPEATS = {.warm_ups = 2, .fewest = 15};

struct request {
  unsigned *words;
  unsigned count;

  size_t bytes() const { return count * sizeof(unsigned); }
};

class requests_work {
public:
  std::vector<request> requests;

  /* The sizes are evenly spaced in their logarithm, and shuffled. */
  requests_work(const requests_spec &spec, const platform &place) {
    constexpr unsigned COUNT = 64, SHUFFLE = 37, PAGE_WORDS = 1024;
    std::vector<size_t> starts;
    for (unsigned i = 0; i < COUNT; i++) {
      const double growth =
          pow(static_cast<double>(spec.most_words) / spec.fewest_words, i * SHUFFLE % COUNT / (COUNT - 1.0));
      const unsigned count = lround(spec.fewest_words * growth);
      const size_t start = inputs.size();
      starts.push_back(start);
      requests.push_back({nullptr, count});
      inputs.resize(start + static_cast<size_t>(count / PAGE_WORDS + 1) * PAGE_WORDS);
    }
    std::iota(inputs.begin(), inputs.end(), 1U);
    expected = inputs; /* The gap after each request must stay as it is. */
    pinned = place.array<unsigned>(memory::pinned, inputs.size());
    for (unsigned i = 0; i < COUNT; i++) {
      requests[i].words = pinned.get() + starts[i];
      for (unsigned step = 0; step < spec.passes * REQUEST_KERNELS; step++)
        scramble_words(&expected[starts[i]], 0, 1, requests[i].count, step % REQUEST_KERNELS);
    }
    for (unsigned i = COUNT; i < spec.passes * COUNT; i++) requests.push_back(requests[i - COUNT]);
  }

  double units() const { return requests.size(); }
  void reset() const { std::copy(inputs.begin(), inputs.end(), pinned.get()); }
  bool is_right() const { return std::equal(expected.begin(), expected.end(), pinned.get()); }

private:
  std::vector<unsigned> inputs, expected;
  std::shared_ptr<unsigned> pinned;
};

#endif
