/* A kernel sequence as a workload: its arrays on the GPU, its hand-built CUDA Graph, and the check of its result. */
#ifndef BENCH_SEQUENCE_WORK_H
#define BENCH_SEQUENCE_WORK_H

#include "cuda_graph.h"
#include "sequence.h"

/* The arrays in device memory, and the parameters of the present run. */
struct sequence_data {
  std::vector<std::shared_ptr<float>> arrays;
  std::vector<float> parameters;

  float *address_of(float_range range) const { return arrays[range.array].get() + range.first; }
};

class sequence_graph {
public:
  sequence_graph(const kernel_sequence &described, const sequence_data &on_device, const dependency_lists &dependencies)
      : sequence(described), data(on_device) {
    for (size_t i = 0; i < sequence.launches.size(); i++) {
      std::vector<cudaGraphNode_t> after;
      for (const size_t earlier : dependencies[i]) after.push_back(nodes[earlier]);
      nodes.push_back(graph.add_kernel(node_params(sequence.launches[i]), after));
      const std::vector<argument> &arguments = sequence.launches[i].arguments;
      auto changes = [](const argument &given) { return given.kind == argument::RUN_PARAMETER; };
      if (std::any_of(arguments.begin(), arguments.end(), changes)) changing_launches.push_back(i);
    }
  }

  /* Gives the present parameters to the nodes that take any. */
  void patch() {
    for (const size_t i : changing_launches) graph.patch_kernel(nodes[i], node_params(sequence.launches[i]));
  }

  void run(const owned_stream &stream) { graph.run(stream); }

private:
  union argument_value {
    float *pointer;
    int whole;
    float real;
  };

  const kernel_sequence &sequence;
  const sequence_data &data;
  cuda_graph graph;
  std::vector<cudaGraphNode_t> nodes;
  std::vector<size_t> changing_launches;
  std::vector<argument_value> values;
  std::vector<void *> value_addresses;

  /* The result points into `values`, so it is valid until the next call. */
  cudaKernelNodeParams node_params(const kernel_launch &launch) {
    values.resize(launch.arguments.size());
    value_addresses.resize(values.size());
    for (size_t i = 0; i < values.size(); i++) {
      const argument &given = launch.arguments[i];
      if (given.is_pointer()) values[i].pointer = data.address_of(given.range);
      else if (given.kind == argument::INTEGER) values[i].whole = given.number;
      else values[i].real = data.parameters[given.number];
      value_addresses[i] = &values[i];
    }
    return {launch.kernel.for_cuda, launch.grid, launch.block, 0, value_addresses.data()};
  }
};

struct comparison {
  const float *seen, *expected;
  size_t count;
  float tolerance;
  int *differs;
};

/* The test is written so that a NaN or an infinity counts as a difference. */
static __global__ void compare_floats(comparison job) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < job.count; i += gridDim.x * blockDim.x)
    if (!(fabsf(job.seen[i] - job.expected[i]) / (1 + fabsf(job.expected[i])) <= job.tolerance)) *job.differs = 1;
}

/* The reference is the result of the plain kernels, run one after another. Both it and the comparison are launched as
 * CUDA Graphs, since launches on streams can slow down the replays that are being timed. */
class sequence_work {
public:
  const kernel_sequence sequence;
  sequence_data data;

  explicit sequence_work(kernel_sequence described) : sequence(std::move(described)) {
    allocate_arrays();
    /* A run that uses the parameters of any of the four runs before it gives a wrong result. */
    const int parameter_sets = sequence.parameter_count ? 5 : 1;
    for (int set = 0; set < parameter_sets; set++) {
      start_from(set);
      sequence_graph(sequence, data, serial_dependencies(sequence)).run(stream);
      references.push_back(gpu().array<float>(memory::device, sequence.result.count));
      gpu().copy(references.back().get(), data.address_of(sequence.result), sequence.result.count * sizeof(float));
      expect(is_right(), "the reference is not finite");
    }
    start_from(0);
    expect(!is_right(), "the check passes although nothing has run");
  }

  double units() const { return sequence.units; }

  /* Restores the arrays, and changes every parameter. */
  void reset() { start_from((parameter_set + 1) % references.size()); }

  bool is_right() const {
    *differs = 0;
    comparison job = {data.address_of(sequence.result), references[parameter_set].get(), sequence.result.count,
                      sequence.tolerance, differs.get()};
    void *arguments[] = {&job};
    cuda_graph check;
    check.add_kernel({reinterpret_cast<void *>(compare_floats), dim3(512), dim3(256), 0, arguments}, {});
    check.run(stream);
    return !*differs;
  }

private:
  /* An array that some launch writes. If it does not start as zeros, `initial` is a copy on the device. */
  struct written_array {
    float *live;
    std::shared_ptr<float> initial;
    size_t bytes;
  };

  const std::shared_ptr<int> differs = gpu().array<int>(memory::pinned, 1);
  const owned_stream stream = create_stream();
  std::vector<written_array> written_arrays;
  std::vector<std::shared_ptr<float>> references; /* one for each set of parameters */
  size_t parameter_set = 0;

  bool is_written(size_t array) const {
    for (const kernel_launch &launch : sequence.launches)
      for (const argument &given : launch.arguments)
        if (given.is_written() && given.range.array == array) return true;
    return false;
  }

  static std::shared_ptr<float> to_device(const kernel_sequence::array &array) {
    std::shared_ptr<float> copy = gpu().array<float>(memory::device, array.count);
    if (array.initial.empty()) gpu().clear(copy.get(), array.count * sizeof(float));
    else gpu().copy(copy.get(), array.initial.data(), array.count * sizeof(float));
    return copy;
  }

  void allocate_arrays() {
    for (size_t i = 0; i < sequence.arrays.size(); i++) {
      const kernel_sequence::array &array = sequence.arrays[i];
      data.arrays.push_back(to_device(array));
      if (!is_written(i)) continue;
      written_arrays.push_back(
          {data.arrays[i].get(), array.initial.empty() ? nullptr : to_device(array), array.count * sizeof(float)});
    }
  }

  void start_from(size_t set) {
    parameter_set = set;
    data.parameters.resize(sequence.parameter_count);
    for (size_t i = 0; i < data.parameters.size(); i++) data.parameters[i] = static_cast<float>((i + 3 * set) % 17) - 8;
    for (const written_array &array : written_arrays) {
      if (array.initial) gpu().copy(array.live, array.initial.get(), array.bytes);
      else gpu().clear(array.live, array.bytes);
    }
  }
};

/* Returns the time of the faster of two hand-built graphs. One has only the true dependencies. The other is a single
 * chain, as capturing one stream gives, which can win where a branch costs more than it overlaps. */
inline figures time_best_cuda_graph(sequence_work &work) {
  const owned_stream stream = create_stream();
  auto time_with = [&](const dependency_lists &dependencies) {
    sequence_graph graph(work.sequence, work.data, dependencies);
    return median_time(work, [&] {
      graph.patch();
      graph.run(stream);
    });
  };
  const dependency_lists fewest = true_dependencies(work.sequence), serial = serial_dependencies(work.sequence);
  const double fewest_us = time_with(fewest);
  if (fewest == serial) return {fewest_us};
  const double serial_us = time_with(serial);
  return {std::min(fewest_us, serial_us), {{"true_dependencies_us", fewest_us}, {"one_chain_us", serial_us}}};
}

#endif
