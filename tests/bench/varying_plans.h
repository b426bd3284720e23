/* kedge's graphs for the cases whose sizes or iterations vary. varying_peers.h drives the same cases with CUDA alone.
 */
#ifndef BENCH_VARYING_PLANS_H
#define BENCH_VARYING_PLANS_H

#include "cg_until.h"
#include "decode.h"
#include "requests.h"
#include "road.h"
#include "runtime.h"

template <class... Args>
void add_launch(const owned_graph &graph, const kedge_kernel *kernel, unsigned blocks, unsigned threads, Args... args) {
  KEDGE_ADD_KERNEL(graph.get(), .kernel = kernel, .grid = {blocks}, .block = {threads}, .args = KEDGE_ARGS(args...));
}

inline kedge_view add_array(const owned_graph &graph, const float *home, size_t count) {
  return KEDGE_ADD_BUFFER(graph.get(), .home = home, .type = KEDGE_F32, .count = count);
}

inline kedge_view add_array(const owned_graph &graph, const int *home, size_t count) {
  return KEDGE_ADD_BUFFER(graph.get(), .home = home, .type = KEDGE_I32, .count = count);
}

inline kedge_size combine(const owned_graph &graph, kedge_size left, kedge_size_operator op, size_t right) {
  return kedge_combine_sizes(graph.get(), left, op, kedge_constant_size(graph.get(), right));
}

/* decode ----------------------------------------------------------------------------------------------------------- */

/* What differs from token to token. A plan has params, sizes and windows here, and a live graph values and slices. */
struct token_variables {
  kedge_arg token, position, length;
  kedge_dim scoring_grid;
  kedge_run_dim scoring_run_grid;
  std::function<kedge_view(kedge_view cache)> newest_row, rows_so_far;
};

struct model_buffers {
  kedge_view weights, activations, logits;

  model_buffers(const owned_graph &graph, const decode_work &work)
      : weights(add_array(graph, work.floats.get(), work.weight_count)),
        activations(add_array(graph, work.floats.get() + work.weight_count, work.float_count - work.weight_count)),
        logits(add_array(graph, work.logits.get(), VOCABULARY)) {}
};

inline void add_token_step(const owned_graph &graph, const model_arrays &model, const model_buffers &buffers,
                           const token_variables &now) {
  auto view = [&](model_range range) {
    return range.first < buffers.weights.count
               ? kedge_slice(buffers.weights, range.first, range.count)
               : kedge_slice(buffers.activations, range.first - buffers.weights.count, range.count);
  };
  auto normalize = [&] {
    add_launch(graph, KEDGE_GLOBAL(rms_normalize), 1, BLOCK_SIZE, kedge_read(view(model.state)),
               kedge_write(view(model.normalized)), KEDGE_VALUE(MODEL_WIDTH));
  };
  auto multiply = [&](model_range matrix, model_range vector, kedge_view product) {
    add_launch(graph, KEDGE_GLOBAL(multiply_rows), matrix.count / vector.count / ROWS_IN_BLOCK,
               ROWS_IN_BLOCK * WARP_SIZE, kedge_read(view(matrix)), kedge_read(view(vector)), kedge_write(product),
               KEDGE_VALUE(static_cast<int>(vector.count)));
  };
  auto add_product = [&](model_range matrix, model_range vector) {
    multiply(matrix, vector, view(model.change));
    add_launch(graph, KEDGE_GLOBAL(accumulate), blocks_for(MODEL_WIDTH), BLOCK_SIZE, kedge_update(view(model.state)),
               kedge_read(view(model.change)), KEDGE_VALUE(MODEL_WIDTH));
  };

  add_launch(graph, KEDGE_GLOBAL(embed_token), 1, MODEL_WIDTH, kedge_read(view(model.embedding)),
             kedge_write(view(model.state)), now.token);
  for (int i = 0; i < LAYERS; i++) {
    const layer_matrices &layer = model.layers[i];
    const kedge_view keys = view(model.keys[i]), values = view(model.values[i]);
    const kedge_view query = view(model.query), key = now.newest_row(keys), shares = view(model.shares);
    normalize();
    multiply(layer.query, model.normalized, query);
    multiply(layer.key, model.normalized, key);
    multiply(layer.value, model.normalized, now.newest_row(values));
    add_launch(graph, KEDGE_GLOBAL(rotate_heads), 1, MODEL_WIDTH / 2, kedge_update(query), kedge_update(key),
               now.position);
    KEDGE_ADD_KERNEL(graph.get(), .kernel = KEDGE_GLOBAL(score_keys), .grid = now.scoring_grid,
                     .block = {HEADS * WARP_SIZE},
                     .args = KEDGE_ARGS(kedge_read(query), kedge_read(now.rows_so_far(keys)), kedge_update(shares)),
                     .run_grid = now.scoring_run_grid);
    add_launch(graph, KEDGE_GLOBAL(mix_values), HEADS, BLOCK_SIZE, kedge_read(shares),
               kedge_read(now.rows_so_far(values)), kedge_write(view(model.mixed)), now.length);
    add_product(layer.output, model.mixed);
    normalize();
    multiply(layer.gate, model.normalized, view(model.gates));
    multiply(layer.up, model.normalized, view(model.hidden));
    add_launch(graph, KEDGE_GLOBAL(swiglu), blocks_for(HIDDEN_WIDTH), BLOCK_SIZE, kedge_update(view(model.gates)),
               kedge_read(view(model.hidden)), KEDGE_VALUE(HIDDEN_WIDTH));
    add_product(layer.down, model.gates);
  }
  normalize();
  multiply(model.classifier, model.normalized, buffers.logits);
}

inline owned_graph graph_of(const decode_work &work) {
  owned_graph graph = create_graph();
  const kedge_size position =
      KEDGE_ADD_SIZE(graph.get(), .from = KEDGE_PARAM(decode_step, position), .most = CONTEXT - 1);
  const kedge_size length = combine(graph, position, KEDGE_SIZE_PLUS, 1);
  auto newest_row = [&](kedge_view cache) {
    return KEDGE_ADD_WINDOW(graph.get(), .bounds = cache,
                            .first = combine(graph, position, KEDGE_SIZE_TIMES, MODEL_WIDTH),
                            .count = kedge_constant_size(graph.get(), MODEL_WIDTH));
  };
  add_token_step(graph, work.ranges, model_buffers(graph, work),
                 {.token = KEDGE_PARAM(decode_step, token),
                  .position = kedge_size_value(position),
                  .length = kedge_size_value(length),
                  .scoring_run_grid = {.x = length},
                  .newest_row = newest_row,
                  .rows_so_far = std::identity()});
  return graph;
}

inline void decode_by_plan(decode_work &work, const owned_plan &plan) {
  work.decode([&](decode_step now) {
    submit_and_wait(plan, KEDGE_DESC(kedge_run_desc, .params = &now, .params_size = sizeof now));
  });
}

/* This is the loop that the peers run, with slices for its pointers and an acquire for its copy. */
inline void decode_by_live_graph(decode_work &work, const owned_graph &graph, const model_buffers &buffers) {
  work.decode([&](decode_step now) {
    const int length = now.position + 1;
    add_token_step(
        graph, work.ranges, buffers,
        {.token = KEDGE_VALUE(now.token),
         .position = KEDGE_VALUE(now.position),
         .length = KEDGE_VALUE(length),
         .scoring_grid = {static_cast<unsigned>(length)},
         .newest_row = [&](kedge_view cache) { return kedge_slice(cache, now.position * MODEL_WIDTH, MODEL_WIDTH); },
         .rows_so_far = [&](kedge_view cache) { return kedge_slice(cache, 0, length * MODEL_WIDTH); }});
    acquire(graph, kedge_read(buffers.logits));
  });
}

/* requests --------------------------------------------------------------------------------------------------------- */

KEDGE_DEFINE_KERNEL(defined_scramble, (unsigned *, words), (unsigned, count), (unsigned, step)) {
  scramble_words(words, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x, count, step);
}

/* Returns the buffer that each request binds. */
inline kedge_view add_request(const owned_graph &graph, const requests_spec &spec) {
  const kedge_size count = KEDGE_ADD_SIZE(graph.get(), .from = KEDGE_PARAM(request, count), .most = spec.most_words);
  const kedge_size blocks =
      combine(graph, combine(graph, count, KEDGE_SIZE_DIVIDE_UP, BLOCK_SIZE), KEDGE_SIZE_MIN, MOST_REQUEST_BLOCKS);
  const kedge_view words = KEDGE_ADD_BUFFER(graph.get(), .external = true, .type = KEDGE_U32, .count = spec.most_words,
                                            .place = KEDGE_PINNED, .run_count = count);
  const kedge_kernel *kernel = is_simulated() ? KEDGE_KERNEL(defined_scramble) : KEDGE_GLOBAL(scramble);
  for (unsigned step = 0; step < REQUEST_KERNELS; step++)
    KEDGE_ADD_KERNEL(graph.get(), .kernel = kernel, .block = {BLOCK_SIZE},
                     .args = KEDGE_ARGS(kedge_update(words), kedge_size_value(count), KEDGE_VALUE(step)),
                     .run_grid = {.x = blocks});
  return words;
}

inline void serve_by_plan(const requests_work &work, const owned_plan &plan, kedge_view words) {
  for (const request &next : work.requests) {
    const kedge_binding binding = {words, next.words, next.bytes()};
    submit_and_wait(plan, KEDGE_DESC(kedge_run_desc, .params = &next, .params_size = sizeof next, .bindings = &binding,
                                     .binding_count = 1));
  }
}

/* bfs-road --------------------------------------------------------------------------------------------------------- */

__host__ __device__ inline void expand_entry(const road_arrays &road, int thread, int head, int end, int level) {
  if (thread == 0) road.cursors[QUEUE_HEAD] = end;
  if (head + thread < end) visit_crossing(road, road.queue[head + thread], level);
}

static __global__ void expand_frontier(road_arrays road, int head, int end, int level) {
  expand_entry(road, thread_index(), head, end, level);
}

KEDGE_DEFINE_KERNEL(defined_expand, (road_arrays, road), (int, head), (int, end), (int, level)) {
  expand_entry(road, blockIdx.x * blockDim.x + threadIdx.x, head, end, level);
}

inline owned_graph graph_of(const road_work &work) {
  owned_graph graph = create_graph();
  const road_arrays &road = work.arrays;
  const kedge_view cursors = add_array(graph, road.cursors, CURSOR_COUNT);
  auto size_at = [&](int cursor) {
    return KEDGE_ADD_SIZE(graph.get(), .from = kedge_read(kedge_slice(cursors, cursor, 1)), .most = CROSSINGS);
  };
  const kedge_size head = size_at(QUEUE_HEAD), tail = size_at(QUEUE_TAIL);
  const kedge_size frontier = kedge_combine_sizes(graph.get(), tail, KEDGE_SIZE_MINUS, head);
  const kedge_size blocks =
      combine(graph, combine(graph, frontier, KEDGE_SIZE_MIN, WIDEST_FRONTIER), KEDGE_SIZE_DIVIDE_UP, ROAD_BLOCK);
  const kedge_kernel *kernel = is_simulated() ? KEDGE_KERNEL(defined_expand) : KEDGE_GLOBAL(expand_frontier);
  const kedge_size level = KEDGE_BEGIN_LOOP(
      graph.get(), .count = CROSSINGS, .condition = {.size = frontier, .is = KEDGE_GREATER}, .at_least_once = true);
  KEDGE_ADD_KERNEL(
      graph.get(), .kernel = kernel, .block = {ROAD_BLOCK},
      .args = KEDGE_ARGS(KEDGE_VALUE(road_arrays{}),
                         KEDGE_FIELD(kedge_read(add_array(graph, road.starts, CROSSINGS + 1)), road_arrays, starts),
                         KEDGE_FIELD(kedge_read(add_array(graph, road.targets, work.edge_count)), road_arrays, targets),
                         KEDGE_FIELD(kedge_update(add_array(graph, road.levels, CROSSINGS)), road_arrays, levels),
                         KEDGE_FIELD(kedge_update(add_array(graph, road.queue, CROSSINGS)), road_arrays, queue),
                         KEDGE_FIELD(kedge_update(cursors), road_arrays, cursors), kedge_size_value(head),
                         kedge_size_value(tail), kedge_size_value(level)),
      .run_grid = {.x = blocks});
  kedge_end(graph.get());
  return graph;
}

/* cg-until --------------------------------------------------------------------------------------------------------- */

static __global__ void renew_norm(const float *block_sums, float *norm, float *old_norm) {
  replace_norm(block_sums, norm, old_norm);
}

inline owned_graph graph_of(const cg_until_work &work) {
  owned_graph graph = create_graph();
  const kedge_view solution = add_array(graph, work.solution, CG_CELLS),
                   residual = add_array(graph, work.residual, CG_CELLS);
  const kedge_view direction = add_array(graph, work.direction, CG_CELLS),
                   product = add_array(graph, work.product, CG_CELLS);
  const kedge_view block_sums = add_array(graph, work.block_sums, BLOCK_SIZE),
                   curvature = add_array(graph, work.curvature, 1);
  const kedge_view norm = add_array(graph, work.norm, 1), old_norm = add_array(graph, work.old_norm, 1);
  const unsigned blocks = blocks_for(CG_CELLS);
  auto multiply = [&](kedge_view left, kedge_view right) {
    add_launch(graph, KEDGE_GLOBAL(dot_by_blocks), BLOCK_SIZE, BLOCK_SIZE, kedge_read(left), kedge_read(right),
               kedge_write(block_sums), KEDGE_VALUE(CG_CELLS));
  };

  KEDGE_BEGIN_LOOP(graph.get(), .count = MOST_CG_ITERATIONS,
                   .condition = {.view = norm, .is = KEDGE_GREATER, .than = KEDGE_VALUE(work.small_norm)},
                   .at_least_once = true, .must_converge = true);
  add_launch(graph, KEDGE_GLOBAL(apply_laplacian), blocks, BLOCK_SIZE, kedge_read(direction), kedge_write(product),
             KEDGE_VALUE(CG_SIDE));
  multiply(direction, product);
  add_launch(graph, KEDGE_GLOBAL(add_block_sums), 1, BLOCK_SIZE, kedge_read(block_sums), kedge_write(curvature));
  add_launch(graph, KEDGE_GLOBAL(step_along), blocks, BLOCK_SIZE, kedge_update(solution), kedge_update(residual),
             kedge_read(direction), kedge_read(product), kedge_read(norm), kedge_read(curvature),
             KEDGE_VALUE(CG_CELLS));
  multiply(residual, residual);
  add_launch(graph, KEDGE_GLOBAL(renew_norm), 1, BLOCK_SIZE, kedge_read(block_sums), kedge_update(norm),
             kedge_write(old_norm));
  add_launch(graph, KEDGE_GLOBAL(next_direction), blocks, BLOCK_SIZE, kedge_update(direction), kedge_read(residual),
             kedge_read(norm), kedge_read(old_norm), KEDGE_VALUE(CG_CELLS));
  kedge_end(graph.get());
  return graph;
}

#endif
