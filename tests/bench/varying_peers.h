/* The cases whose sizes or iterations vary, driven with CUDA alone. varying_plans.h has kedge's graphs for them. */
#ifndef BENCH_VARYING_PEERS_H
#define BENCH_VARYING_PEERS_H

#include "captured_graph.h"
#include "cg_until.h"
#include "decode.h"
#include "requests.h"
#include "road.h"

#include <bit>

/* decode ----------------------------------------------------------------------------------------------------------- */

inline void issue_step(const decode_work &work, decode_step now, cudaStream_t stream) {
  const model_arrays &model = work.ranges;
  auto at = [&](model_range range) { return work.floats.get() + range.first; };
  auto normalize = [&] {
    rms_normalize<<<1, BLOCK_SIZE, 0, stream>>>(at(model.state), at(model.normalized), MODEL_WIDTH);
  };
  auto multiply = [&](model_range matrix, model_range vector, float *product) {
    const unsigned blocks = matrix.count / vector.count / ROWS_IN_BLOCK;
    multiply_rows<<<blocks, ROWS_IN_BLOCK * WARP_SIZE, 0, stream>>>(at(matrix), at(vector), product, vector.count);
  };
  auto add_product = [&](model_range matrix, model_range vector) {
    multiply(matrix, vector, at(model.change));
    accumulate<<<blocks_for(MODEL_WIDTH), BLOCK_SIZE, 0, stream>>>(at(model.state), at(model.change), MODEL_WIDTH);
  };

  const int row = now.position * MODEL_WIDTH, length = now.position + 1;
  embed_token<<<1, MODEL_WIDTH, 0, stream>>>(at(model.embedding), at(model.state), now.token);
  for (int i = 0; i < LAYERS; i++) {
    const layer_matrices &layer = model.layers[i];
    float *query = at(model.query), *keys = at(model.keys[i]), *values = at(model.values[i]);
    normalize();
    multiply(layer.query, model.normalized, query);
    multiply(layer.key, model.normalized, keys + row);
    multiply(layer.value, model.normalized, values + row);
    rotate_heads<<<1, MODEL_WIDTH / 2, 0, stream>>>(query, keys + row, now.position);
    score_keys<<<length, HEADS * WARP_SIZE, 0, stream>>>(query, keys, at(model.shares));
    mix_values<<<HEADS, BLOCK_SIZE, 0, stream>>>(at(model.shares), values, at(model.mixed), length);
    add_product(layer.output, model.mixed);
    normalize();
    multiply(layer.gate, model.normalized, at(model.gates));
    multiply(layer.up, model.normalized, at(model.hidden));
    swiglu<<<blocks_for(HIDDEN_WIDTH), BLOCK_SIZE, 0, stream>>>(at(model.gates), at(model.hidden), HIDDEN_WIDTH);
    add_product(layer.down, model.gates);
  }
  normalize();
  multiply(model.classifier, model.normalized, at(model.logits));
  CHECK_CUDA(
      cudaMemcpyAsync(work.logits.get(), at(model.logits), VOCABULARY * sizeof(float), cudaMemcpyDeviceToHost, stream));
}

inline double decode_on_stream(const decode_spec &) {
  decode_work work(gpu());
  const owned_stream stream = create_stream();
  auto take_step = [&](decode_step now) {
    issue_step(work, now, stream.get());
    CHECK_CUDA(cudaStreamSynchronize(stream.get()));
  };
  return median_time(work, [&] { work.decode(take_step); });
}

/* One instance serves all tokens. Each token's capture is destroyed while the device works. */
inline double decode_by_updates(const decode_spec &) {
  decode_work work(gpu());
  const owned_stream owned = create_stream();
  cudaStream_t stream = owned.get();
  auto capture_step = [&](decode_step now) { return capture(stream, [&] { issue_step(work, now, stream); }); };
  const owned_instance instance = instantiate(capture_step({0, 0}));
  auto take_step = [&](decode_step now) {
    owned_cuda_graph graph = capture_step(now);
    cudaGraphExecUpdateResultInfo result;
    CHECK_CUDA(cudaGraphExecUpdate(instance.get(), graph.get(), &result));
    CHECK_CUDA(cudaGraphLaunch(instance.get(), stream));
    graph.reset();
    CHECK_CUDA(cudaStreamSynchronize(stream));
  };
  return median_time(work, [&] { work.decode(take_step); });
}

/* requests --------------------------------------------------------------------------------------------------------- */

class request_server {
public:
  const owned_stream stream = create_stream();

  explicit request_server(const requests_spec &spec)
      : words(gpu().array<unsigned>(memory::device, std::bit_ceil(spec.most_words))) {}

  void issue_kernels(unsigned count) const {
    for (unsigned step = 0; step < REQUEST_KERNELS; step++)
      scramble<<<request_blocks(count), BLOCK_SIZE, 0, stream.get()>>>(words.get(), count, step);
  }

  /* `process(count)` puts the kernels on the stream. The copies are of just the request's bytes. */
  template <class Process> double time_serving(requests_work &work, Process process) const {
    auto serve = [&] {
      for (const request &next : work.requests) {
        CHECK_CUDA(cudaMemcpyAsync(words.get(), next.words, next.bytes(), cudaMemcpyHostToDevice, stream.get()));
        process(next.count);
        CHECK_CUDA(cudaMemcpyAsync(next.words, words.get(), next.bytes(), cudaMemcpyDeviceToHost, stream.get()));
        CHECK_CUDA(cudaStreamSynchronize(stream.get()));
      }
    };
    return median_time(work, serve, REQUEST_REPEATS);
  }

private:
  const std::shared_ptr<unsigned> words;
};

inline double requests_on_stream(const requests_spec &spec) {
  requests_work work(spec, gpu());
  const request_server server(spec);
  return server.time_serving(work, [&](unsigned count) { server.issue_kernels(count); });
}

/* A request takes the graph of the next power of two, whose kernels also work on the padding. */
inline double requests_by_powers_of_two(const requests_spec &spec) {
  requests_work work(spec, gpu());
  const request_server server(spec);
  auto power_for = [](unsigned count) { return std::countr_zero(std::bit_ceil(count)); };
  std::vector<owned_instance> instances(power_for(spec.most_words) + 1);
  for (int power = power_for(spec.fewest_words); power <= power_for(spec.most_words); power++)
    instances[power] = instantiate(capture(server.stream.get(), [&] { server.issue_kernels(1U << power); }));
  return server.time_serving(work, [&](unsigned count) {
    CHECK_CUDA(cudaGraphLaunch(instances[power_for(count)].get(), server.stream.get()));
  });
}

/* bfs-road --------------------------------------------------------------------------------------------------------- */

/* A graph's grid is fixed, so this has threads for the widest frontier, and finds the present one in memory. */
static __global__ void expand_from_cursors(road_arrays road) {
  const int entry = road.cursors[QUEUE_HEAD] + thread_index();
  if (entry < road.cursors[FRONTIER_END]) visit_crossing(road, road.queue[entry], road.cursors[LEVEL]);
}

/* Returns whether the next frontier has any crossing. */
__device__ inline bool next_level(int *cursors) {
  const int head = cursors[FRONTIER_END], end = cursors[QUEUE_TAIL];
  cursors[QUEUE_HEAD] = head;
  cursors[FRONTIER_END] = end;
  cursors[LEVEL]++;
  return head < end;
}

static __global__ void next_level_for_host(int *cursors, int *goes_on) { *goes_on = next_level(cursors); }

static __global__ void next_level_for_loop(int *cursors, cudaGraphConditionalHandle condition) {
  cudaGraphSetConditional(condition, next_level(cursors));
}

/* The kernel writes its verdict straight to pinned memory, which spares the graph a copy. */
inline double road_decided_by_host(const road_spec &) {
  road_work work(gpu());
  const owned_stream stream = create_stream();
  const std::shared_ptr<int> goes_on = gpu().array<int>(memory::pinned, 1);
  const owned_instance level = instantiate(capture(stream.get(), [&] {
    expand_from_cursors<<<WIDEST_FRONTIER / ROAD_BLOCK, ROAD_BLOCK, 0, stream.get()>>>(work.arrays);
    next_level_for_host<<<1, 1, 0, stream.get()>>>(work.arrays.cursors, goes_on.get());
  }));
  return median_time(work, [&] {
    do launch_and_wait(level, stream.get());
    while (*goes_on);
  });
}

inline double road_by_while_node(const road_spec &) {
  road_work work(gpu());
  const owned_stream stream = create_stream();
  const owned_instance search = instantiate(capture_while(stream.get(), [&](cudaGraphConditionalHandle condition) {
    expand_from_cursors<<<WIDEST_FRONTIER / ROAD_BLOCK, ROAD_BLOCK, 0, stream.get()>>>(work.arrays);
    next_level_for_loop<<<1, 1, 0, stream.get()>>>(work.arrays.cursors, condition);
  }));
  return median_time(work, [&] { launch_and_wait(search, stream.get()); });
}

/* cg-until --------------------------------------------------------------------------------------------------------- */

/* The kernel that finds the norm also sets the condition, so the test costs no launch of its own. */
static __global__ void renew_norm_and_test(const float *block_sums, float *norm, float *old_norm, float small_norm,
                                           int *iterations, cudaGraphConditionalHandle condition) {
  const float renewed = replace_norm(block_sums, norm, old_norm);
  if (threadIdx.x == 0) cudaGraphSetConditional(condition, ++*iterations < MOST_CG_ITERATIONS && renewed > small_norm);
}

inline double cg_by_while_node(const cg_until_spec &) {
  cg_until_work work(gpu());
  const owned_stream owned = create_stream();
  cudaStream_t stream = owned.get();
  const std::shared_ptr<int> iterations = gpu().array<int>(memory::device, 1);
  const unsigned blocks = blocks_for(CG_CELLS);
  const owned_instance solve = instantiate(capture_while(stream, [&](cudaGraphConditionalHandle condition) {
    apply_laplacian<<<blocks, BLOCK_SIZE, 0, stream>>>(work.direction, work.product, CG_SIDE);
    dot_by_blocks<<<BLOCK_SIZE, BLOCK_SIZE, 0, stream>>>(work.direction, work.product, work.block_sums, CG_CELLS);
    add_block_sums<<<1, BLOCK_SIZE, 0, stream>>>(work.block_sums, work.curvature);
    step_along<<<blocks, BLOCK_SIZE, 0, stream>>>(work.solution, work.residual, work.direction, work.product, work.norm,
                                                  work.curvature, CG_CELLS);
    dot_by_blocks<<<BLOCK_SIZE, BLOCK_SIZE, 0, stream>>>(work.residual, work.residual, work.block_sums, CG_CELLS);
    renew_norm_and_test<<<1, BLOCK_SIZE, 0, stream>>>(work.block_sums, work.norm, work.old_norm, work.small_norm,
                                                      iterations.get(), condition);
    next_direction<<<blocks, BLOCK_SIZE, 0, stream>>>(work.direction, work.residual, work.norm, work.old_norm,
                                                      CG_CELLS);
  }));
  return median_of(work, [&] {
    gpu().clear(iterations.get(), sizeof(int));
    return elapsed_us([&] { launch_and_wait(solve, stream); });
  });
}

#endif
