/* The mistake this makes impossible: replaying a graph that still writes the cache's row of an earlier token, or
 * attends to too few rows. The position is a size, which the rows, the grid and the length follow. So one plan serves
 * all positions of a small transformer, and a position past the cache is refused. */
#include "planned.h"

#include <algorithm>
#include <kedge/cuda_on_cpu.h>
#include <math.h>

constexpr int WIDTH = 64, HEADS = 4, HEAD = WIDTH / HEADS, LAYERS = 2, CONTEXT = 48, TOKENS = WIDTH;
enum { QUERY, KEY, VALUE, OUTPUT, UP, DOWN, IN_LAYER, EMBEDDING = LAYERS * IN_LAYER, CLASSIFIER, MATRICES };
constexpr int MATRIX = WIDTH * WIDTH, WEIGHTS = MATRICES * MATRIX;

__host__ __device__ float dot(const float *left, const float *right, int count) {
  float sum = 0;
  for (int i = 0; i < count; i++) sum += left[i] * right[i];
  return sum;
}

__global__ void embed(const float *table, float *x, int token, int position) {
  x[threadIdx.x] = 8 * table[token * WIDTH + threadIdx.x] + sinf(position / (1.0F + threadIdx.x));
}

/* Multiplies by `x` as if its mean square were 1. */
__global__ void project(const float *matrix, const float *x, float *out) {
  out[threadIdx.x] = dot(matrix + threadIdx.x * WIDTH, x, WIDTH) / sqrtf(dot(x, x, WIDTH) / WIDTH);
}

/* It has a block for each position so far, and a thread for each head. */
__global__ void score(const float *query, const float *keys, float *scores) {
  const float *key = keys + blockIdx.x * WIDTH + threadIdx.x * HEAD;
  scores[blockIdx.x * HEADS + threadIdx.x] = expf(dot(query + threadIdx.x * HEAD, key, HEAD) / sqrtf(HEAD));
}

__global__ void mix(const float *scores, const float *values, float *out, int length) {
  float sum = 0, total = 0;
  for (int past = 0; past < length; past++) {
    sum += scores[past * HEADS + threadIdx.x / HEAD] * values[past * WIDTH + threadIdx.x];
    total += scores[past * HEADS + threadIdx.x / HEAD];
  }
  out[threadIdx.x] = sum / total;
}

__global__ void add_product(const float *matrix, const float *in, float *x, bool rectify) {
  for (int i = 0; i < WIDTH; i++)
    x[threadIdx.x] += matrix[threadIdx.x * WIDTH + i] * (rectify && in[i] < 0 ? 0 : in[i]);
}

static float weights[MATRICES][MATRIX], logits[TOKENS];

struct step {
  int token, position;
};

/* Takes the same step on the host, with a cache of its own, and compares the logits. */
static bool logits_are_right(step now) {
  static float keys[LAYERS][CONTEXT][WIDTH], values[LAYERS][CONTEXT][WIDTH];
  float x[WIDTH], query[WIDTH], y[WIDTH];
  auto multiply = [&](int matrix, float *out) {
    for (int i = 0; i < WIDTH; i++)
      out[i] = dot(&weights[matrix][i * WIDTH], x, WIDTH) / sqrtf(dot(x, x, WIDTH) / WIDTH);
  };
  for (int i = 0; i < WIDTH; i++)
    x[i] = 8 * weights[EMBEDDING][now.token * WIDTH + i] + sinf(now.position / (1.0F + i));
  for (int layer = 0, first = 0; layer < LAYERS; layer++, first += IN_LAYER) {
    multiply(first + QUERY, query);
    multiply(first + KEY, keys[layer][now.position]);
    multiply(first + VALUE, values[layer][now.position]);
    for (int i = 0; i < WIDTH; i++) {
      float sum = 0, total = 0;
      for (int past = 0, head = i / HEAD * HEAD; past <= now.position; past++) {
        float share = expf(dot(&query[head], &keys[layer][past][head], HEAD) / sqrtf(HEAD));
        sum += share * values[layer][past][i];
        total += share;
      }
      y[i] = sum / total;
    }
    for (int i = 0; i < WIDTH; i++) x[i] += dot(&weights[first + OUTPUT][i * WIDTH], y, WIDTH);
    multiply(first + UP, y);
    for (float &unit : y) unit = fmaxf(unit, 0);
    for (int i = 0; i < WIDTH; i++) x[i] += dot(&weights[first + DOWN][i * WIDTH], y, WIDTH);
  }
  multiply(CLASSIFIER, y);
  return std::equal(y, y + TOKENS, logits, [](float a, float b) { return fabsf(a - b) < 1e-3F; });
}

static kedge_plan *plan_step(kedge_runtime *runtime) {
  kedge_graph *graph = kedge_graph_create();
  kedge_size position = KEDGE_ADD_SIZE(graph, .from = KEDGE_PARAM(step, position), .most = CONTEXT - 1);
  kedge_size one = kedge_constant_size(graph, 1), length = kedge_combine_sizes(graph, position, KEDGE_SIZE_PLUS, one);
  kedge_view all = KEDGE_ADD_BUFFER(graph, .home = weights, .type = KEDGE_F32, .count = WEIGHTS, .constant = true);
  kedge_view x = add_floats(graph, "x", NULL, WIDTH), y = add_floats(graph, "y", NULL, WIDTH);
  kedge_view scores = add_rows(graph, runtime, CONTEXT, HEADS), out = add_floats(graph, "logits", logits, TOKENS);
  auto row = [&](kedge_view of) { return KEDGE_ADD_WINDOW(graph, .bounds = of, .first_row = position, .rows = one); };
  auto matrix = [&](int index) { return kedge_read(kedge_slice(all, index * MATRIX, MATRIX)); };
  auto launch = [&](const kedge_kernel *kernel, auto... args) {
    KEDGE_ADD_KERNEL(graph, .kernel = kernel, .grid = {1}, .block = {WIDTH}, .args = KEDGE_ARGS(args...));
  };
  launch(KEDGE_GLOBAL(embed), matrix(EMBEDDING), kedge_write(x), KEDGE_PARAM(step, token), kedge_size_value(position));
  for (int first = 0; first < LAYERS * IN_LAYER; first += IN_LAYER) {
    kedge_view keys = add_rows(graph, runtime, CONTEXT, WIDTH), values = add_rows(graph, runtime, CONTEXT, WIDTH);
    launch(KEDGE_GLOBAL(project), matrix(first + QUERY), kedge_read(x), kedge_write(y));
    launch(KEDGE_GLOBAL(project), matrix(first + KEY), kedge_read(x), kedge_write(row(keys)));
    launch(KEDGE_GLOBAL(project), matrix(first + VALUE), kedge_read(x), kedge_write(row(values)));
    KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_GLOBAL(score), .block = {HEADS},
                     .args = KEDGE_ARGS(kedge_read(y), kedge_read(keys), kedge_update(scores)), .run_grid = {length});
    launch(KEDGE_GLOBAL(mix), kedge_read(scores), kedge_read(values), kedge_write(y), kedge_size_value(length));
    launch(KEDGE_GLOBAL(add_product), matrix(first + OUTPUT), kedge_read(y), kedge_update(x), KEDGE_VALUE(false));
    launch(KEDGE_GLOBAL(project), matrix(first + UP), kedge_read(x), kedge_write(y));
    launch(KEDGE_GLOBAL(add_product), matrix(first + DOWN), kedge_read(y), kedge_update(x), KEDGE_VALUE(true));
  }
  launch(KEDGE_GLOBAL(project), matrix(CLASSIFIER), kedge_read(x), kedge_write(out));
  return prepare_graph(graph, runtime);
}

int main() {
  for (auto &matrix : weights) std::generate_n(matrix, MATRIX, [] { return (drand48() - 0.5) / 2; });
  kedge_runtime *runtime = open_for_plain_kernels("decode");
  kedge_plan *plan = plan_step(runtime);
  int wrong = 0;
  for (step now = {0, 0}; now.position < CONTEXT; now.position++) {
    kedge_run_release(run_with(plan, &now, sizeof now));
    wrong += !logits_are_right(now);
    now.token = std::max_element(logits, logits + TOKENS) - logits;
    printf("%d ", now.token);
  }
  printf("\n%d tokens from one plan: %d wrong\n", CONTEXT, wrong);
  kedge_plan_destroy(plan);
  kedge_runtime_close(runtime);
  return wrong != 0;
}
