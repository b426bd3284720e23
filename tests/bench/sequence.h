/* A kernel sequence describes a program as plain data: its arrays of floats, and its launches in serial order. Each
 * system builds its graph from that one description, so all run the same kernels with the same arguments. */
#ifndef BENCH_SEQUENCE_H
#define BENCH_SEQUENCE_H

#include "platform.h"

#include <kedge/kernel.h>

/* Consecutive elements of one of the sequence's arrays. */
struct float_range {
  size_t array, first, count;

  /* Returns part number `index`, if the range is cut into parts of `length` elements. */
  float_range part(size_t index, size_t length) const { return {array, first + index * length, length}; }

  bool overlaps(const float_range &other) const {
    return array == other.array && first < other.first + other.count && other.first < first + count;
  }
};

struct argument {
  enum kind_t { READ, WRITE, UPDATE, INTEGER, RUN_PARAMETER } kind;
  float_range range; /* for the first three kinds, which pass a pointer to it */
  int number;        /* the integer, or the index of a float among the run's parameters */

  bool is_pointer() const { return kind <= UPDATE; }
  bool is_written() const { return kind == WRITE || kind == UPDATE; }
};

inline argument reads(float_range range) { return {argument::READ, range}; }
inline argument writes(float_range range) { return {argument::WRITE, range}; }
inline argument updates(float_range range) { return {argument::UPDATE, range}; }
inline argument integer(int value) { return {argument::INTEGER, {}, value}; }
inline argument run_parameter(int index) { return {argument::RUN_PARAMETER, {}, index}; }

/* One __global__ function, as CUDA names it and as kedge does. */
struct kernel_handles {
  void *for_cuda;
  const kedge_kernel *for_kedge;
};
#define KERNEL(function) (kernel_handles{reinterpret_cast<void *>(function), KEDGE_GLOBAL(function)})

struct kernel_launch {
  kernel_handles kernel;
  dim3 grid, block;
  std::vector<argument> arguments;
};

struct kernel_sequence {
  struct array {
    size_t count;
    std::vector<float> initial; /* empty for zeros */
  };
  std::vector<array> arrays;
  std::vector<kernel_launch> launches;
  int parameter_count = 0; /* floats that change in each run */

  int units = 0;        /* the iterations, layers or launches by which a run's time is divided */
  float_range result{}; /* what is compared with the reference */
  /* An element may differ from the reference's by tolerance * (1 + |reference|). That leaves room for a compiler to
   * fuse other multiplications and additions, as it may when it compiles a kernel again. */
  float tolerance = 0;

  float_range add_zeros(size_t count) {
    arrays.push_back({count});
    return {arrays.size() - 1, 0, count};
  }

  /* Adds an array whose element i starts as value_at(i). */
  template <class Function> float_range add_array(size_t count, Function value_at) {
    const float_range range = add_zeros(count);
    std::vector<float> &initial = arrays.back().initial;
    initial.resize(count);
    for (size_t i = 0; i < count; i++) initial[i] = value_at(i);
    return range;
  }

  void launch(kernel_handles kernel, dim3 grid, dim3 block, std::vector<argument> arguments) {
    launches.push_back({kernel, grid, block, std::move(arguments)});
  }
};

/* Dependencies ----------------------------------------------------------------------------------------------------- */

/* For each launch, the indices of the launches that it follows. */
using dependency_lists = std::vector<std::vector<size_t>>;

/* Each launch follows the one before, as on one stream. */
inline dependency_lists serial_dependencies(const kernel_sequence &sequence) {
  dependency_lists lists(sequence.launches.size());
  for (size_t i = 1; i < lists.size(); i++) lists[i] = {i - 1};
  return lists;
}

/* Whether two launches have a RAW, WAR or WAW hazard. */
inline bool have_hazard(const kernel_launch &first, const kernel_launch &second) {
  for (const argument &a : first.arguments)
    for (const argument &b : second.arguments)
      if ((a.is_written() || b.is_written()) && a.range.overlaps(b.range)) return true;
  return false;
}

/* The fewest edges that order every hazard. Earlier launches are tried from the latest back, so a hazard that other
 * edges imply is already among the ancestors by the time it is tried. */
inline dependency_lists true_dependencies(const kernel_sequence &sequence) {
  const size_t count = sequence.launches.size();
  dependency_lists lists(count);
  std::vector<std::vector<char>> ancestors(count);
  for (size_t later = 0; later < count; later++) {
    std::vector<char> &is_ancestor = ancestors[later];
    is_ancestor.resize(later);
    for (size_t earlier = later; earlier-- > 0;) {
      if (is_ancestor[earlier] || !have_hazard(sequence.launches[earlier], sequence.launches[later])) continue;
      lists[later].push_back(earlier);
      is_ancestor[earlier] = true;
      std::transform(ancestors[earlier].begin(), ancestors[earlier].end(), is_ancestor.begin(), is_ancestor.begin(),
                     std::bit_or<char>());
    }
  }
  return lists;
}

#endif
