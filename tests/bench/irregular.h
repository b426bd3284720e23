/* Small kernels that are drawn at random, each of which mixes a few arrays into another. Every sample has a new
 * sequence, so no system can replay anything. The unit of work is one kernel. */
#ifndef BENCH_IRREGULAR_H
#define BENCH_IRREGULAR_H

#include "patterns.h"

#include <numeric>
#include <random>

constexpr int IRREGULAR_ARRAYS = 64, IRREGULAR_WORDS = 256, MOST_SOURCES = 4;

struct mixing {
  const unsigned *sources[MOST_SOURCES];
  unsigned *target;
  unsigned salt;
};

__host__ __device__ inline void mix_word(const mixing &task, int source_count, unsigned index) {
  unsigned sum = task.target[index] + task.salt;
  for (int i = 0; i < source_count; i++) sum = mix_in(sum, task.sources[i][index]);
  task.target[index] = sum;
}

template <int SourceCount> static __global__ void mix_arrays(mixing task) {
  mix_word(task, SourceCount, blockIdx.x * blockDim.x + threadIdx.x);
}

/* One kernel of the sequence. Its arrays are given by their indices, and all differ. */
struct irregular_launch {
  int target, sources[MOST_SOURCES], source_count;
  unsigned threads, salt;

  unsigned blocks() const { return IRREGULAR_WORDS / threads; }

  mixing on(unsigned *arrays) const {
    mixing task = {.target = arrays + target * IRREGULAR_WORDS, .salt = salt};
    for (int i = 0; i < source_count; i++) task.sources[i] = arrays + sources[i] * IRREGULAR_WORDS;
    return task;
  }
};

struct irregular_spec {
  std::string name = "irregular";
  size_t kernels = 2048;
};

class irregular_work {
public:
  std::vector<irregular_launch> launches;

  irregular_work(const irregular_spec &spec, const platform &where)
      : launches(spec.kernels), place(where), expected(IRREGULAR_ARRAYS * IRREGULAR_WORDS), seen(expected),
        arrays(where.array<unsigned>(memory::device, expected.size())) {}

  unsigned *words() const { return arrays.get(); }
  double units() const { return static_cast<double>(launches.size()); }

  /* Draws the next sequence. All systems get the same sequences, in the same order. */
  void reset() {
    std::iota(expected.begin(), expected.end(), 1);
    place.copy(words(), expected.data(), expected.size() * sizeof(unsigned));
    for (irregular_launch &launch : launches) {
      launch = draw();
      const mixing on_host = launch.on(expected.data());
      for (unsigned i = 0; i < IRREGULAR_WORDS; i++) mix_word(on_host, launch.source_count, i);
    }
  }

  bool is_right() {
    place.copy(seen.data(), words(), seen.size() * sizeof(unsigned));
    return seen == expected;
  }

private:
  const platform &place;
  std::vector<unsigned> expected, seen;
  std::shared_ptr<unsigned> arrays;
  std::mt19937 random;

  irregular_launch draw() {
    int order[IRREGULAR_ARRAYS];
    std::iota(std::begin(order), std::end(order), 0);
    std::shuffle(std::begin(order), std::end(order), random);
    irregular_launch launch = {.target = order[MOST_SOURCES],
                               .source_count = static_cast<int>(1 + random() % MOST_SOURCES),
                               .threads = 32U << random() % 4,
                               .salt = static_cast<unsigned>(random())};
    std::copy_n(order, MOST_SOURCES, launch.sources);
    return launch;
  }
};

inline void launch_on_stream(const irregular_work &work, const irregular_launch &launch, cudaStream_t stream) {
  static void (*const KERNELS[MOST_SOURCES])(mixing) = {mix_arrays<1>, mix_arrays<2>, mix_arrays<3>, mix_arrays<4>};
  KERNELS[launch.source_count - 1]<<<launch.blocks(), launch.threads, 0, stream>>>(launch.on(work.words()));
}

#endif
