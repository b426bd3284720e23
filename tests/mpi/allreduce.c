/* All-reduce nodes. */
#include "ranks.h"
#include "support/halves.h"

#include <math.h>

TEST(allreduce, sums_any_rectangle_of_any_home_between_kernels) {
  FOR_RANGE (i, SIZES * HOMES) {
    size_t count = size_at(i);
    kedge_view whole = INTS("x", begin_home(i / SIZES), count / 3 + 1, 4, count / 3 + 5);
    kedge_view x = area(whole, 1, count / 3, 1, 3);
    STEP("before", .updates = x, .digit = rank);
    ALLREDUCE(x, .reduction = KEDGE_REDUCE_SUM);
    STEP("after", .updates = x, .digit = 7);
    kedge_plan *plan = PLAN();
    int *expected = ramp(0, count);
    FOR_RANGE (run, RUNS) {
      set_ints(x, ramp(run, count));
      run_once(plan);
      FOR_RANGE (j, count) expected[j] = 10 * (10 * (run + j) * ranks + ranks * (ranks - 1) / 2) + 7;
      expect_ints(x, expected);
      expect_all(kedge_slice(whole, 0, 1), 0);
    }
  }
}

/* Reduces the three elements by a sum, a minimum and a maximum. */
static void reduce_in_each_way(void *values, kedge_type type) {
  kedge_view x = KEDGE_ADD_BUFFER(graph, .home = values, .type = type, .count = 3);
  FOR_RANGE (i, 3) ALLREDUCE(kedge_slice(x, i, 1), .reduction = KEDGE_REDUCE_SUM + i);
  run_once(PLAN());
}

/* Rank 1 gives `extreme`, and the others give 100. `extreme` has its top bit set, so it is the least value in a signed
 * type and the greatest in an unsigned one. */
/* NOLINTBEGIN(bugprone-macro-parentheses): one argument is a type. */
#define EXPECT_REDUCTIONS(id, type, extreme)                        \
  do {                                                              \
    begin_case(#type);                                              \
    type *values = allocate(KEDGE_HOST, 3 * sizeof(type));          \
    FOR_RANGE (i, 3) values[i] = rank == 1 ? (type)(extreme) : 100; \
    reduce_in_each_way(values, id);                                 \
    type sum = (type)(extreme);                                     \
    FOR_RANGE (i, ranks - 1) sum = (type)(sum + 100);               \
    expect(values[0] == sum);                                       \
    expect(values[1] == ((extreme) < 100 ? (extreme) : 100));       \
    expect(values[2] == ((extreme) < 100 ? 100 : (extreme)));       \
  } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

TEST(allreduce, takes_every_type_and_reduction) {
  EXPECT_REDUCTIONS(KEDGE_U8, uint8_t, UINT8_MAX);
  EXPECT_REDUCTIONS(KEDGE_I8, int8_t, -1);
  EXPECT_REDUCTIONS(KEDGE_U16, uint16_t, UINT16_MAX);
  EXPECT_REDUCTIONS(KEDGE_I16, int16_t, -1);
  EXPECT_REDUCTIONS(KEDGE_U32, uint32_t, UINT32_MAX);
  EXPECT_REDUCTIONS(KEDGE_I32, int32_t, -1);
  EXPECT_REDUCTIONS(KEDGE_U64, uint64_t, UINT64_MAX);
  EXPECT_REDUCTIONS(KEDGE_I64, int64_t, -1);
  EXPECT_REDUCTIONS(KEDGE_F32, float, -0.5F);
  EXPECT_REDUCTIONS(KEDGE_F64, double, -0.5);
}

TEST(allreduce, takes_floats_of_16_bits) {
  for (kedge_type type = KEDGE_F16; type <= KEDGE_BF16; type++) {
    begin_case("type %d", type);
    uint16_t *values = allocate(KEDGE_HOST, 3 * sizeof(uint16_t));
    FOR_RANGE (i, 3) values[i] = half_nearest(type, rank == 1 ? -0.5 : 3);
    reduce_in_each_way(values, type);
    expect(half_value(type, values[0]) == 3 * (ranks - 1) - 0.5);
    expect(half_value(type, values[1]) == -0.5);
    expect(half_value(type, values[2]) == 3);
  }
}

/* One rank gives `lone`, and all the others give `usual`. */
typedef struct {
  double lone, usual, minimum, maximum;
} extremes_t;

static const extremes_t EXTREMES[] = {{NAN, 1, 1, 1},
                                      {1, NAN, 1, 1},
                                      {-NAN, -INFINITY, -INFINITY, -INFINITY},
                                      {INFINITY, NAN, INFINITY, INFINITY},
                                      {-NAN, NAN, NAN, NAN},
                                      {-0.0, 0.0, -0.0, 0.0},
                                      {0.0, -0.0, -0.0, 0.0}};

static void expect_extreme(double actual, double expected) {
  bool is_right = isnan(expected) ? isnan(actual) : actual == expected && !signbit(actual) == !signbit(expected);
  expect_that(is_right, "got %g, but expected %g", actual, expected);
  uint64_t bits, roots_bits;
  memcpy(&bits, &actual, sizeof bits);
  roots_bits = bits;
  MPI_Bcast(&roots_bits, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  expect(bits == roots_bits);
}

TEST(allreduce, passes_over_nan_and_orders_zeros_whichever_rank_gives_them) {
  FOR_RANGE (lone_rank, ranks) {
    FOR_EACH (row, EXTREMES) {
      begin_case("rank %d gives %g, and the others %g", lone_rank, row->lone, row->usual);
      double *doubles = allocate(KEDGE_HOST, 3 * sizeof(double));
      float *floats = allocate(KEDGE_HOST, 3 * sizeof(float));
      FOR_RANGE (i, 3) {
        doubles[i] = rank == lone_rank ? row->lone : row->usual;
        floats[i] = (float)doubles[i];
      }
      reduce_in_each_way(doubles, KEDGE_F64);
      new_graph();
      reduce_in_each_way(floats, KEDGE_F32);
      expect_extreme(doubles[1], row->minimum);
      expect_extreme(doubles[2], row->maximum);
      expect_extreme(floats[1], row->minimum);
      expect_extreme(floats[2], row->maximum);
    }
  }
}

/* The ranks join one by one, starting from each in turn. These terms round differently in any other order. */
TEST(allreduce, gives_the_same_bits_everywhere_whoever_comes_first) {
  float *values = allocate(KEDGE_HOST, COUNT * sizeof(float));
  float *first = allocate(KEDGE_HOST, COUNT * sizeof(float));
  ALLREDUCE(KEDGE_ADD_BUFFER(graph, .home = values, .type = KEDGE_F32, .count = COUNT), .reduction = KEDGE_REDUCE_SUM);
  kedge_plan *plan = PLAN();
  FOR_RANGE (leader, ranks) {
    FOR_RANGE (i, COUNT) values[i] = sinf((float)(i * ranks + rank)) * powf(10, (float)((i + rank) % 3));
    kedge_run *run = NULL;
    FOR_RANGE (turn, ranks) {
      if (rank == (leader + turn) % ranks) run = submit(plan);
      if (run && turn < ranks - 1) expect_unfinished(run);
      meet();
    }
    finish(run);
    if (leader == 0) {
      memcpy(first, values, COUNT * sizeof(float));
      MPI_Bcast(first, COUNT, MPI_FLOAT, 0, MPI_COMM_WORLD);
    }
    FOR_RANGE (i, COUNT) expect(values[i] == first[i]);
  }
}

TEST(allreduce, does_not_wait_for_an_earlier_one) {
  gate_t *late = gate_closed(), *done = new_gate();
  kedge_view x = INTS("x", .value = 1), y = INTS("y", .value = rank);
  kedge_node hold = rank ? STEP("hold", KEDGE_HOST, .gate = late) : (kedge_node){0};
  ALLREDUCE(x, .reduction = KEDGE_REDUCE_SUM, .after = KEDGE_NODES(hold));
  ALLREDUCE(y, .reduction = KEDGE_REDUCE_MAX);
  STEP("done", KEDGE_HOST, .reads = y, .gate = done);
  kedge_run *run = submit(PLAN());
  await_arrival(done);
  gate_open(late);
  finish(run);
  expect_all(x, ranks);
  expect_all(y, ranks - 1);
}

TEST(allreduce, of_different_tags_may_be_added_in_any_order) {
  kedge_view views[] = {INTS("ones", .value = 1), INTS("twos", .value = 2), kedge_add_token(graph, "barrier")};
  FOR_RANGE (i, LENGTH(views)) {
    int tag = (i + rank) % (int)LENGTH(views);
    ALLREDUCE(views[tag], .reduction = tag < 2 ? KEDGE_REDUCE_SUM : 0, .tag = tag);
  }
  run_once(PLAN());
  expect_all(views[0], ranks);
  expect_all(views[1], 2LL * ranks);
}
