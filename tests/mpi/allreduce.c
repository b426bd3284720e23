/* All-reduce nodes. */
#include "ranks.h"

#include <math.h>

TEST(allreduce, sums_any_rectangle_of_any_home_between_kernels) {
  FOR_RANGE (i, SIZES * HOMES) {
    size_t count = size_at(i);
    kedge_view whole = INTS("x", begin_home(i / SIZES), count / 3 + 1, 4, count / 3 + 5),
               x = area(whole, 1, count / 3, 1, 3);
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

/* Rank 1 gives the value with the top bit set, which is the least or the most by the type. The others give 100. */
/* NOLINTBEGIN(bugprone-macro-parentheses): these are types. */
#define EXPECT_REDUCTIONS(tag, type, odd)                                                                             \
  {                                                                                                                   \
    begin_case(#type);                                                                                                \
    type *values = allocate(KEDGE_HOST, 3 * sizeof(type)), sum = (type)(odd);                                         \
    FOR_RANGE (i, 3) values[i] = rank == 1 ? (type)(odd) : 100;                                                       \
    FOR_RANGE (i, ranks - 1) sum = (type)(sum + 100);                                                                 \
    reduce_in_each_way(values, tag);                                                                                  \
    expect(values[0] == sum && values[1] == ((odd) < 100 ? (odd) : 100) && values[2] == ((odd) < 100 ? 100 : (odd))); \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

static void reduce_in_each_way(void *values, kedge_type type) {
  kedge_view x = KEDGE_ADD_BUFFER(graph, .home = values, .type = type, .count = 3);
  FOR_RANGE (i, 3) ALLREDUCE(kedge_slice(x, i, 1), .reduction = KEDGE_REDUCE_SUM + i);
  run_once(PLAN());
}

TEST(allreduce, takes_every_type_and_reduction){
    EXPECT_REDUCTIONS(KEDGE_U8, uint8_t, UINT8_MAX) EXPECT_REDUCTIONS(KEDGE_I8, int8_t, -1)
        EXPECT_REDUCTIONS(KEDGE_U16, uint16_t, UINT16_MAX) EXPECT_REDUCTIONS(KEDGE_I16, int16_t, -1)
            EXPECT_REDUCTIONS(KEDGE_U32, uint32_t, UINT32_MAX) EXPECT_REDUCTIONS(KEDGE_I32, int32_t, -1)
                EXPECT_REDUCTIONS(KEDGE_U64, uint64_t, UINT64_MAX) EXPECT_REDUCTIONS(KEDGE_I64, int64_t, -1)
                    EXPECT_REDUCTIONS(KEDGE_F32, float, -0.5F) EXPECT_REDUCTIONS(KEDGE_F64, double, -0.5)}

/* The ranks join one by one, starting from each in turn. These terms round differently in any other order. */
TEST(allreduce, gives_the_same_bits_everywhere_whoever_comes_first) {
  float *values = allocate(KEDGE_HOST, COUNT * sizeof(float)), *first = allocate(KEDGE_HOST, COUNT * sizeof(float));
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
    if (!leader) MPI_Bcast(memcpy(first, values, COUNT * sizeof(float)), COUNT, MPI_FLOAT, 0, MPI_COMM_WORLD);
    FOR_RANGE (i, COUNT) expect(values[i] == first[i]);
  }
}

TEST(allreduce, does_not_wait_for_an_earlier_one) {
  gate *late = gate_closed(), *done = new_gate();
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
