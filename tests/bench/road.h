/* A breadth-first search from a corner of a square grid of roads. As in a road network, it has many levels and each is
 * small, so the time goes into deciding on the next. The unit of work is one level. */
#ifndef BENCH_ROAD_H
#define BENCH_ROAD_H

#include "applications.h"

#include <climits>

/* Every system may rely on the bound of a frontier, which is a diagonal of the grid. */
constexpr int ROAD_SIDE = 256, CROSSINGS = ROAD_SIDE * ROAD_SIDE, WIDEST_FRONTIER = ROAD_SIDE, ROAD_BLOCK = 64;

/* The frontier is the queue from QUEUE_HEAD to FRONTIER_END, and the next one grows from there to QUEUE_TAIL. kedge
 * needs only the first two: a size is read before its kernel starts, and the loop counts the levels. */
enum { QUEUE_HEAD, QUEUE_TAIL, FRONTIER_END, LEVEL, CURSOR_COUNT };

/* The neighbours of crossing i are those of `targets` from starts[i] to starts[i + 1]. */
struct road_arrays {
  const int *starts, *targets;
  int *levels, *queue, *cursors;
};

/* Puts the unseen neighbours of one crossing in the queue. Under nvcc, kedge's atomics are CUDA's. */
__host__ __device__ inline void visit_crossing(const road_arrays &road, int crossing, int level) {
  for (int edge = road.starts[crossing], end = road.starts[crossing + 1]; edge < end; edge++) {
    const int neighbour = road.targets[edge];
    if (kedge_atomic_min(&road.levels[neighbour], level + 1) > level + 1)
      road.queue[kedge_atomic_add(&road.cursors[QUEUE_TAIL], 1)] = neighbour;
  }
}

struct road_spec {
  std::string name = "bfs-road";
};

class road_work {
public:
  road_arrays arrays{};
  size_t edge_count = 0;

  explicit road_work(const platform &where) : place(where) {
    std::vector<int> starts = {0}, targets;
    for (int i = 0; i < CROSSINGS; i++) {
      const int row = i / ROAD_SIDE, column = i % ROAD_SIDE;
      if (row > 0) targets.push_back(i - ROAD_SIDE);
      if (column > 0) targets.push_back(i - 1);
      if (column < ROAD_SIDE - 1) targets.push_back(i + 1);
      if (row < ROAD_SIDE - 1) targets.push_back(i + ROAD_SIDE);
      starts.push_back(targets.size());
    }
    edge_count = targets.size();
    arrays = {to_device(starts), to_device(targets), allocate(CROSSINGS), allocate(CROSSINGS), allocate(CURSOR_COUNT)};
  }

  static double units() { return 2 * ROAD_SIDE - 1; }

  void reset() const {
    std::vector<int> levels(CROSSINGS, INT_MAX);
    levels[0] = 0;
    const int cursors[CURSOR_COUNT] = {0, 1, 1, 0};
    place.copy(arrays.levels, levels.data(), CROSSINGS * sizeof(int));
    place.copy(arrays.cursors, cursors, sizeof cursors);
    place.clear(arrays.queue, CROSSINGS * sizeof(int));
  }

  /* A crossing's level is its row plus its column. */
  bool is_right() const {
    std::vector<int> levels(CROSSINGS);
    place.copy(levels.data(), arrays.levels, CROSSINGS * sizeof(int));
    for (int i = 0; i < CROSSINGS; i++)
      if (levels[i] != i / ROAD_SIDE + i % ROAD_SIDE) return false;
    return true;
  }

private:
  const platform &place;
  std::vector<std::shared_ptr<int>> allocations;

  int *allocate(size_t count) { return allocations.emplace_back(place.array<int>(memory::device, count)).get(); }

  int *to_device(const std::vector<int> &values) {
    int *copy = allocate(values.size());
    place.copy(copy, values.data(), values.size() * sizeof(int));
    return copy;
  }
};

#endif
