/* A transformer decodes tokens one by one, and the host picks each from the logits of the one before. The cache's row,
 * the attention's grid and several arguments change with each. The unit of work is one token. */
#ifndef BENCH_DECODE_H
#define BENCH_DECODE_H

#include "applications.h"

#include <cmath>
#include <numeric>
#include <utility>

constexpr int MODEL_WIDTH = 288, HIDDEN_WIDTH = 768, LAYERS = 6, HEADS = 6, HEAD_WIDTH = MODEL_WIDTH / HEADS;
constexpr int CONTEXT = BLOCK_SIZE, VOCABULARY = 4096;

/* Turns one pair of a head's elements by an angle that grows with the position. */
__host__ __device__ inline void rotate_pair(float *vector, int pair, int position) {
  const float angle = position * expf(-9.2F * (2 * pair % HEAD_WIDTH) / HEAD_WIDTH);
  const float cosine = cosf(angle), sine = sinf(angle), x = vector[2 * pair], y = vector[2 * pair + 1];
  vector[2 * pair] = x * cosine - y * sine;
  vector[2 * pair + 1] = x * sine + y * cosine;
}

static __global__ void embed_token(const float *table, float *state, int token) {
  state[threadIdx.x] = table[token * MODEL_WIDTH + threadIdx.x];
}

static __global__ void rotate_heads(float *query, float *key, int position) {
  rotate_pair(query, thread_index(), position);
  rotate_pair(key, thread_index(), position);
}

/* It has a block for each position so far, and a warp for each head. The model's scores are small enough to take their
 * exponentials as they are. */
static __global__ void score_keys(const float *query, const float *keys, float *shares) {
  const int head = threadIdx.x / WARP_SIZE, lane = threadIdx.x % WARP_SIZE;
  float sum = 0;
  for (int i = head * HEAD_WIDTH + lane; i < (head + 1) * HEAD_WIDTH; i += WARP_SIZE)
    sum += query[i] * keys[blockIdx.x * MODEL_WIDTH + i];
  sum = sum_over_warp(sum);
  if (lane == 0) shares[head * CONTEXT + blockIdx.x] = expf(sum / sqrtf(HEAD_WIDTH));
}

/* It has a block for each head. Each group of HEAD_WIDTH threads adds up every GROUPS-th position. */
static __global__ void mix_values(const float *shares, const float *values, float *mixed, int length) {
  constexpr int GROUPS = BLOCK_SIZE / HEAD_WIDTH;
  __shared__ float parts[GROUPS][HEAD_WIDTH];
  const int thread = threadIdx.x, group = thread / HEAD_WIDTH, column = blockIdx.x * HEAD_WIDTH + thread % HEAD_WIDTH;
  shares += blockIdx.x * CONTEXT;
  if (group < GROUPS) {
    float sum = 0;
    for (int past = group; past < length; past += GROUPS) sum += shares[past] * values[past * MODEL_WIDTH + column];
    parts[group][thread % HEAD_WIDTH] = sum;
  }
  const float total = sum_over_block(thread < length ? shares[thread] : 0); /* Its barrier serves `parts` too. */
  if (group > 0) return;
  float sum = 0;
  for (const auto &part : parts) sum += part[thread];
  mixed[column] = sum / total;
}

/* Where an array lies among all the model's floats. */
struct model_range {
  size_t first, count;
};

struct layer_matrices {
  model_range query, key, value, output, gate, up, down;
};

struct model_arrays {
  layer_matrices layers[LAYERS];
  model_range keys[LAYERS], values[LAYERS];
  model_range embedding, classifier;
  model_range state, normalized, query, shares, mixed, change, gates, hidden, logits;
};

struct decode_step {
  int token, position;
};

struct decode_spec {
  std::string name = "decode";
};

class decode_work {
public:
  model_arrays ranges{};
  size_t weight_count = 0, float_count = 0; /* The weights come first. */
  std::shared_ptr<float> floats, logits;    /* on the device, and pinned */

  explicit decode_work(const platform &where) : place(where) {
    lay_out();
    std::vector<float> on_host(float_count);
    for (size_t i = 0; i < weight_count; i++) on_host[i] = noise(i) / 8;
    floats = place.array<float>(memory::device, float_count);
    logits = place.array<float>(memory::pinned, VOCABULARY);
    place.copy(floats.get(), on_host.data(), float_count * sizeof(float));
    decode([&](decode_step now) { step_on_host(on_host.data(), now); });
    expected = picks;
  }

  /* `take_step` must leave the step's logits in `logits`. */
  template <class Step> void decode(Step take_step) {
    for (decode_step now = {0, 0}; now.position < CONTEXT; now.position++) {
      take_step(now);
      picks.push_back(pick_token());
      /* Rounding may break a near tie either way, which would change all later tokens. */
      if (!expected.empty() && expected[now.position].lead < 2 * LOGIT_TOLERANCE)
        picks.back().token = expected[now.position].token;
      now.token = picks.back().token;
    }
  }

  static double units() { return CONTEXT; }

  void reset() {
    picks.clear();
    place.clear(floats.get() + weight_count, (float_count - weight_count) * sizeof(float));
  }

  bool is_right() const {
    return std::equal(picks.begin(), picks.end(), expected.begin(), expected.end(), [](pick seen, pick wanted) {
      return seen.token == wanted.token && fabsf(seen.logit - wanted.logit) <= LOGIT_TOLERANCE;
    });
  }

private:
  static constexpr float LOGIT_TOLERANCE = 2e-3F;

  struct pick {
    int token;
    float logit, lead; /* over the second best */
  };

  const platform &place;
  std::vector<pick> picks, expected;

  pick pick_token() const {
    const float *scores = logits.get();
    int token = 0;
    float best = -INFINITY, second = -INFINITY;
    for (int i = 0; i < VOCABULARY; i++) {
      if (scores[i] <= second) continue;
      second = std::min(best, scores[i]);
      if (scores[i] > best) token = i;
      best = std::max(best, scores[i]);
    }
    return {token, best, best - second};
  }

  /* Each count is a multiple of four, which keeps the arrays aligned for multiply_rows. */
  void lay_out() {
    auto take = [&](size_t count, auto &...arrays) {
      for (model_range *array : {&arrays...}) *array = {std::exchange(float_count, float_count + count), count};
    };
    for (layer_matrices &layer : ranges.layers) {
      take(MODEL_WIDTH * MODEL_WIDTH, layer.query, layer.key, layer.value, layer.output);
      take(MODEL_WIDTH * HIDDEN_WIDTH, layer.gate, layer.up, layer.down);
    }
    take(VOCABULARY * MODEL_WIDTH, ranges.embedding, ranges.classifier);
    weight_count = float_count;
    for (int i = 0; i < LAYERS; i++) take(CONTEXT * MODEL_WIDTH, ranges.keys[i], ranges.values[i]);
    take(MODEL_WIDTH, ranges.state, ranges.normalized, ranges.query, ranges.mixed, ranges.change);
    take(HIDDEN_WIDTH, ranges.gates, ranges.hidden);
    take(HEADS * CONTEXT, ranges.shares);
    take(VOCABULARY, ranges.logits);
  }

  void step_on_host(float *data, decode_step now) const {
    using vector = std::vector<float>;
    auto dot = [](const float *left, const float *right, size_t count) {
      return std::transform_reduce(left, left + count, right, 0.0F);
    };
    auto multiply = [&](model_range matrix, const vector &input) {
      vector product(matrix.count / input.size());
      for (size_t row = 0; row < product.size(); row++)
        product[row] = dot(data + matrix.first + row * input.size(), input.data(), input.size());
      return product;
    };
    const float *embedded = data + ranges.embedding.first + now.token * MODEL_WIDTH;
    vector state(embedded, embedded + MODEL_WIDTH);
    auto normalized = [&] {
      vector scaled = state;
      const float length = sqrtf(dot(state.data(), state.data(), MODEL_WIDTH) / MODEL_WIDTH + 1e-6F);
      for (float &element : scaled) element /= length;
      return scaled;
    };
    auto add = [&](const vector &change) {
      for (int j = 0; j < MODEL_WIDTH; j++) state[j] += change[j];
    };

    for (int i = 0; i < LAYERS; i++) {
      const layer_matrices &layer = ranges.layers[i];
      float *keys = data + ranges.keys[i].first, *values = data + ranges.values[i].first;
      vector query = multiply(layer.query, normalized()), mixed(MODEL_WIDTH);
      std::copy_n(multiply(layer.key, normalized()).data(), MODEL_WIDTH, keys + now.position * MODEL_WIDTH);
      std::copy_n(multiply(layer.value, normalized()).data(), MODEL_WIDTH, values + now.position * MODEL_WIDTH);
      for (int pair = 0; pair < MODEL_WIDTH / 2; pair++) {
        rotate_pair(query.data(), pair, now.position);
        rotate_pair(keys + now.position * MODEL_WIDTH, pair, now.position);
      }
      for (int first = 0; first < MODEL_WIDTH; first += HEAD_WIDTH) {
        float total = 0;
        for (int past = 0; past <= now.position; past++) {
          const float share =
              expf(dot(&query[first], keys + past * MODEL_WIDTH + first, HEAD_WIDTH) / sqrtf(HEAD_WIDTH));
          for (int j = first; j < first + HEAD_WIDTH; j++) mixed[j] += share * values[past * MODEL_WIDTH + j];
          total += share;
        }
        for (int j = first; j < first + HEAD_WIDTH; j++) mixed[j] /= total;
      }
      add(multiply(layer.output, mixed));
      const vector gates = multiply(layer.gate, normalized());
      vector hidden = multiply(layer.up, normalized());
      for (int j = 0; j < HIDDEN_WIDTH; j++) hidden[j] *= gates[j] / (1 + expf(-gates[j]));
      add(multiply(layer.down, hidden));
    }
    std::copy_n(multiply(ranges.classifier, normalized()).data(), VOCABULARY, logits.get());
  }
};

#endif
