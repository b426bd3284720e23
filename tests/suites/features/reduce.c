/* Reductions, whose fold has a fixed order, and the portable atomics. */
#include "suite.h"
#include "support/halves.h"

#include <math.h>

SUITE_OPENED_BY(reduce, fixture_open_devices);

/* Long double holds every value of every type. */
typedef long double number_t;

#define ELEMENT_TYPES(X)                \
  X(U8, uint8_t, 0, UINT8_MAX)          \
  X(I8, int8_t, INT8_MIN, INT8_MAX)     \
  X(U16, uint16_t, 0, UINT16_MAX)       \
  X(I16, int16_t, INT16_MIN, INT16_MAX) \
  X(U32, uint32_t, 0, UINT32_MAX)       \
  X(I32, int32_t, INT32_MIN, INT32_MAX) \
  X(U64, uint64_t, 0, UINT64_MAX)       \
  X(I64, int64_t, INT64_MIN, INT64_MAX) \
  X(F32, float, -INFINITY, INFINITY)    \
  X(F64, double, -INFINITY, INFINITY)

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type. */
#define DEFINE_ACCESS(name, type, lowest, highest)                                          \
  static number_t get_##name(const void *array, int i) { return ((const type *)array)[i]; } \
  static void set_##name(void *array, int i, number_t value) { ((type *)array)[i] = (type)value; }
#define DEFINE_HALF_ACCESS(name)                                        \
  static number_t get_##name(const void *array, int i) {                \
    return half_value(KEDGE_##name, ((const uint16_t *)array)[i]);      \
  }                                                                     \
  static void set_##name(void *array, int i, number_t value) {          \
    ((uint16_t *)array)[i] = half_nearest(KEDGE_##name, (double)value); \
  }
#define DESCRIBE(name, type, lowest, highest) \
  {#name, KEDGE_##name, sizeof(type), lowest, highest, get_##name, set_##name},
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct {
  const char *name;
  kedge_type type;
  size_t size;
  number_t lowest, highest;
  number_t (*get)(const void *, int);
  void (*set)(void *, int, number_t);
} element_type_t;

ELEMENT_TYPES(DEFINE_ACCESS)
DEFINE_HALF_ACCESS(F16)
DEFINE_HALF_ACCESS(BF16)
#define ALL_TYPES(X) ELEMENT_TYPES(X) X(F16, uint16_t, -INFINITY, INFINITY) X(BF16, uint16_t, -INFINITY, INFINITY)
static const element_type_t TYPES[] = {ALL_TYPES(DESCRIBE)};

static int exchange_on_host(kedge_task *task) {
  size_t bytes = *(const size_t *)task->args[3].data;
  memcpy(task->args[2].data, task->args[0].data, bytes);
  memcpy(task->args[0].data, task->args[1].data, bytes);
  return 0;
}

/* The node saves what its copy holds in `found`, and makes `partial` its partial result. */
static void add_exchange(kedge_place on, kedge_arg reduction, kedge_view partial, kedge_view found, size_t bytes) {
  kedge_arg args[] = {reduction, kedge_read(partial), kedge_write(found), KEDGE_VALUE(bytes)};
  if (on == KEDGE_HOST) KEDGE_ADD_CALLBACK(graph, .call = exchange_on_host, .args = {args, 4});
  else
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(exchange_bytes), .grid = {1}, .block = {bytes}, .args = {args, 3},
                     .place = on);
}

/* The old contents and one partial result from each side. In each column another of them is the largest, which has an
 * unsigned type's top bit set; in a signed type some are negative. No sum overflows or rounds. */
enum { TERMS = 1 + SIDES, COLUMNS = TERMS };

static number_t term(const element_type_t *type, int row, int column) {
  static const int SIXTEENTHS[TERMS] = {9, 1, 2, 3};
  number_t unit = isinf(type->highest) ? 0.5L : floorl(type->highest / 16);
  return unit * SIXTEENTHS[(row + column) % TERMS] * (type->lowest < 0 && row % 2 ? -1 : 1);
}

static number_t combine(kedge_reduction operation, number_t a, number_t b) {
  return operation == KEDGE_REDUCE_SUM ? a + b : operation == KEDGE_REDUCE_MIN ? fminl(a, b) : fmaxl(a, b);
}

static void check_reduction(const element_type_t *type, kedge_reduction operation, kedge_place home) {
  size_t row_bytes = COLUMNS * type->size;
  number_t identity = operation == KEDGE_REDUCE_SUM ? 0 : operation == KEDGE_REDUCE_MIN ? type->highest : type->lowest;
  uint64_t terms[TERMS * COLUMNS], found[TERMS * COLUMNS], result[COLUMNS];
  FOR_RANGE (i, TERMS * COLUMNS) type->set(terms, i, term(type, i / COLUMNS, i % COLUMNS));

  kedge_view all = KEDGE_ADD_BUFFER(graph, .home = terms, .type = type->type, .count = COLUMNS, .rows = TERMS);
  kedge_view copies = KEDGE_ADD_BUFFER(graph, .home = found, .type = type->type, .count = COLUMNS, .rows = TERMS);
  kedge_view total = KEDGE_ADD_BUFFER(graph, .home = allocate(home, row_bytes), .type = type->type, .count = COLUMNS);
  KEDGE_ADD_COPY(graph, .from = kedge_rows(all, 0, 1), .to = total);
  FOR_RANGE (i, SIDES)
    add_exchange(side(i), kedge_reduce(total, operation), kedge_rows(all, 1 + i, 1), kedge_rows(copies, i, 1),
                 row_bytes);
  KEDGE_ADD_COPY(graph, .from = total,
                 .to = KEDGE_ADD_BUFFER(graph, .home = result, .type = type->type, .count = COLUMNS));

  kedge_plan *plan = PLAN();
  FOR_RANGE (run, 2) {
    memset(result, 1, sizeof result);
    run_once(plan);
    FOR_RANGE (i, SIDES * COLUMNS) expect(type->get(found, i) == identity);
    FOR_RANGE (column, COLUMNS) {
      number_t expected = identity, actual = type->get(result, column);
      FOR_RANGE (row, TERMS) expected = combine(operation, expected, term(type, row, column));
      expect_that(actual == expected, "column %d is %Lg, not %Lg", column, actual, expected);
    }
  }
}

Test(reduce, every_type_and_operation_starts_from_the_identity_and_folds_into_the_old_contents) {
  FOR_EACH (type, TYPES)
    for (kedge_reduction operation = KEDGE_REDUCE_SUM; operation <= KEDGE_REDUCE_MAX; operation++)
      for (int home = 0; home < HOMES; home += 2) {
        begin_case("%s, operation %d, home %d", type->name, operation, home);
        check_reduction(type, operation, home_place(home));
      }
}

/* Floats of each special kind, in rising order, and then NaNs of both signs. The tiniest are subnormal as a float. */
static const number_t SPECIALS[] = {-INFINITY, -1, -0x1p-140L, -0.0L, 0, 0x1p-140L, 1, INFINITY, NAN, -NAN};
enum { SPECIAL_COUNT = LENGTH(SPECIALS), SPECIAL_PAIRS = SPECIAL_COUNT * SPECIAL_COUNT };

/* The minimum or the maximum of three specials, given by their indices. If all are NaN, the old one stays. */
static number_t extreme_special(kedge_reduction operation, int old, int first, int second) {
  const int offers[] = {first, second};
  int best = old;
  FOR_EACH (offer, offers) {
    bool better = operation == KEDGE_REDUCE_MIN ? *offer < best : *offer > best;
    if (!isnan(SPECIALS[*offer]) && (isnan(SPECIALS[best]) || better)) best = *offer;
  }
  return SPECIALS[best];
}

static void expect_special(number_t actual, number_t expected, int index) {
  bool same = isnan(expected) ? isnan(actual) : actual == expected;
  expect_that(same && !signbit(actual) == !signbit(expected), "element %d is %Lg, not %Lg", index, actual, expected);
}

/* Each column is offered another pair of specials, by two nodes at `on`. The home lies there too, and so does the fold.
 */
static void check_special_folds(const element_type_t *type, kedge_reduction operation, int old, kedge_place on) {
  size_t bytes = SPECIAL_PAIRS * type->size;
  uint64_t offers[2 * SPECIAL_PAIRS], found[2 * SPECIAL_PAIRS], result[SPECIAL_PAIRS];
  FOR_RANGE (i, SPECIAL_PAIRS) {
    type->set(result, i, SPECIALS[old]);
    type->set(offers, i, SPECIALS[i / SPECIAL_COUNT]);
    type->set(offers, SPECIAL_PAIRS + i, SPECIALS[i % SPECIAL_COUNT]);
  }
  void *home = allocate(on, bytes);
  copy_bytes(home, result, bytes);
  kedge_view from = KEDGE_ADD_BUFFER(graph, .home = offers, .type = type->type, .count = SPECIAL_PAIRS, .rows = 2);
  kedge_view copies = KEDGE_ADD_BUFFER(graph, .home = found, .type = type->type, .count = SPECIAL_PAIRS, .rows = 2);
  kedge_view total = KEDGE_ADD_BUFFER(graph, .home = home, .type = type->type, .count = SPECIAL_PAIRS);
  FOR_RANGE (i, 2)
    add_exchange(on, kedge_reduce(total, operation), kedge_rows(from, i, 1), kedge_rows(copies, i, 1), bytes);
  run_once(PLAN());
  copy_bytes(result, home, bytes);
  FOR_RANGE (i, SPECIAL_PAIRS)
    expect_special(type->get(result, i), extreme_special(operation, old, i / SPECIAL_COUNT, i % SPECIAL_COUNT), i);
}

Test(reduce, extremes_pass_over_nan_and_order_the_zeros_on_the_host_and_on_a_device) {
  FOR_EACH (type, TYPES) {
    if (type->type != KEDGE_F32 && type->type != KEDGE_F64) continue; /* halves.c tries every value of the others. */
    for (kedge_reduction operation = KEDGE_REDUCE_MIN; operation <= KEDGE_REDUCE_MAX; operation++)
      FOR_RANGE (i, 2 * SPECIAL_COUNT) {
        begin_case("%s, operation %d, old %Lg, side %d", type->name, operation, SPECIALS[i / 2], i % 2);
        check_special_folds(type, operation, i / 2, side(i % 2));
      }
  }
}

static int leave_alone(kedge_task *task) {
  (void)task;
  return 0;
}

Test(reduce, node_that_leaves_its_copy_alone_offers_the_identity) {
  float least[] = {NAN, 1}, greatest[] = {NAN, 1};
  kedge_view low = KEDGE_ADD_BUFFER(graph, .home = least, .type = KEDGE_F32, .count = 2);
  kedge_view high = KEDGE_ADD_BUFFER(graph, .home = greatest, .type = KEDGE_F32, .count = 2);
  KEDGE_ADD_CALLBACK(graph, .call = leave_alone,
                     .args = KEDGE_ARGS(kedge_reduce(low, KEDGE_REDUCE_MIN), kedge_reduce(high, KEDGE_REDUCE_MAX)));
  run_once(PLAN());
  expect(least[0] == INFINITY && least[1] == 1);
  expect(greatest[0] == -INFINITY && greatest[1] == 1);
}

static tally_t special_tally(int index) {
  return (tally_t){.f32 = (float)SPECIALS[index], .f64 = (double)SPECIALS[index]};
}

Test(reduce, atomic_extremes_pass_over_nan_and_order_the_zeros) {
  enum { TRIPLES = SPECIAL_COUNT * SPECIAL_PAIRS };
  static tally_t offers[TRIPLES][2], least[TRIPLES], greatest[TRIPLES];
  FOR_RANGE (i, TRIPLES) {
    least[i] = greatest[i] = special_tally(i / SPECIAL_PAIRS);
    offers[i][0] = special_tally(i / SPECIAL_COUNT % SPECIAL_COUNT);
    offers[i][1] = special_tally(i % SPECIAL_COUNT);
  }
  kedge_view from = KEDGE_ADD_BUFFER(graph, .home = offers, .element_size = sizeof *offers, .count = TRIPLES);
  kedge_view low = KEDGE_ADD_BUFFER(graph, .home = least, .element_size = sizeof(tally_t), .count = TRIPLES);
  kedge_view high = KEDGE_ADD_BUFFER(graph, .home = greatest, .element_size = sizeof(tally_t), .count = TRIPLES);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(offer_tallies), .grid = {TRIPLES}, .block = {2},
                   .args = KEDGE_ARGS(kedge_read(from), kedge_update(low), kedge_update(high)));
  run_once(PLAN());
  FOR_RANGE (i, TRIPLES) {
    int old = i / SPECIAL_PAIRS, first = i / SPECIAL_COUNT % SPECIAL_COUNT, second = i % SPECIAL_COUNT;
    expect_special(least[i].f32, extreme_special(KEDGE_REDUCE_MIN, old, first, second), i);
    expect_special(least[i].f64, extreme_special(KEDGE_REDUCE_MIN, old, first, second), i);
    expect_special(greatest[i].f32, extreme_special(KEDGE_REDUCE_MAX, old, first, second), i);
    expect_special(greatest[i].f64, extreme_special(KEDGE_REDUCE_MAX, old, first, second), i);
  }
}

Test(reduce, same_partial_results_give_the_same_bits_wherever_the_nodes_ran) {
  enum { NODES = 12, WIDTH = 16 };
  static float partials[NODES][WIDTH], found[NODES][WIDTH];
  float forward[WIDTH] = {0}, backward[WIDTH] = {0};
  unsigned seed = 1;
  FOR_RANGE (i, NODES * WIDTH) partials[i / WIDTH][i % WIDTH] = ldexpf(rand_r(&seed) % 20001 - 10000, i % 23 - 11) / 3;
  int order_matters = 0;
  FOR_RANGE (k, WIDTH) {
    FOR_RANGE (i, NODES) {
      forward[k] += partials[i][k];
      backward[k] += partials[NODES - 1 - i][k];
    }
    order_matters += forward[k] != backward[k];
  }
  expect(order_matters > WIDTH / 4);

  FOR_RANGE (placement, 6) {
    begin_case("placement %d", placement);
    float sums[WIDTH];
    kedge_view from = KEDGE_ADD_BUFFER(graph, .home = partials, .type = KEDGE_F32, .count = WIDTH, .rows = NODES);
    kedge_view copies = KEDGE_ADD_BUFFER(graph, .home = found, .type = KEDGE_F32, .count = WIDTH, .rows = NODES);
    kedge_view total = KEDGE_ADD_BUFFER(graph, .home = sums, .type = KEDGE_F32, .count = WIDTH);
    KEDGE_ADD_FILL(graph, .to = total);
    const kedge_place PLACES[] = {KEDGE_HOST, 0, KEDGE_DEVICE(0), KEDGE_DEVICE(1), KEDGE_DEVICE(2)};
    FOR_RANGE (i, NODES)
      add_exchange(PLACES[placement < 3 ? placement : rand_r(&seed) % 5], kedge_reduce(total, KEDGE_REDUCE_SUM),
                   kedge_rows(from, i, 1), kedge_rows(copies, i, 1), sizeof sums);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      run_once(plan);
      FOR_RANGE (k, WIDTH) expect(sums[k] == forward[k]);
    }
  }
}

Test(reduce, nodes_overlap_and_a_reader_waits_for_all) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    gate_t *held = new_gate(), *other = new_gate(), *reader = new_gate();
    kedge_view x = INTS("x");
    KEDGE_ADD_FILL(graph, .to = x, .value = KEDGE_VALUE(100));
    STEP("held", KEDGE_HOST, .sums = x, .digit = 1, .gate = held);
    STEP("other", on, .sums = x, .digit = 2, .gate = other);
    STEP("reader", on, .reads = x, .gate = reader);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      expect_unordered(plan, held, other);
      expect_ordered(plan, held, reader);
      expect_eq(reader->seen, 103);
    }
  }
}

Test(reduce, overlapping_rectangles_of_a_pitched_home) {
  FOR_RANGE (i, HOMES) {
    kedge_view x = INTS("x", begin_home(i), .count = 4, .rows = 3, .stride = 5, .value = 100);
    FOR_RANGE (k, SIDES) STEP("sum", side(k), .sums = area(x, k, 2, k % 2, 2), .digit = 1 << k);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_ints(x, (int[]){103, 103, 112, 112, 103, 109, 118, 112, 100, 106, 106, 100});
  }
}

Test(reduce, many_kernels_add_columns_with_atomics) {
  enum { NODES = 20, ROWS_EACH = 5, ROWS = NODES * ROWS_EACH };
  kedge_view table = INTS("table", .rows = ROWS), sums = INTS("sums");
  set_ints(table, ramp(0, ROWS * COUNT));
  FOR_RANGE (i, NODES) {
    kedge_view share = kedge_rows(table, i * ROWS_EACH, ROWS_EACH);
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(sum_columns), .grid = {ROWS_EACH}, .block = {COUNT},
                     .args = KEDGE_ARGS(kedge_read(share), kedge_stride(share), kedge_reduce(sums, KEDGE_REDUCE_SUM)),
                     .cost_us = 1000);
  }
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) run_once(plan);
  int *expected = repeat(0, COUNT);
  FOR_RANGE (i, ROWS * COUNT) expected[i % COUNT] += RUNS * i;
  expect_ints(sums, expected);
}

#define FOLD(into, share, member)                                           \
  (into)[0].member += (share).member;                                       \
  if ((share).member < (into)[1].member) (into)[1].member = (share).member; \
  if ((share).member > (into)[2].member) (into)[2].member = (share).member

Test(reduce, atomics_add_and_find_extremes_in_every_type) {
  enum { BLOCKS = 32, BLOCK = 64 };
  tally_t actual[3], expected[3];
  FOR_RANGE (i, 3) actual[i] = expected[i] = tally_of(150);
  FOR_RANGE (i, BLOCKS * BLOCK) {
    tally_t share = tally_of(i);
    FOLD(expected, share, i32);
    FOLD(expected, share, u32);
    FOLD(expected, share, i64);
    FOLD(expected, share, u64);
    FOLD(expected, share, f32);
    FOLD(expected, share, f64);
  }
  kedge_view tallies = KEDGE_ADD_BUFFER(graph, .home = actual, .element_size = sizeof(tally_t), .count = 3);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(tally_threads), .grid = {BLOCKS}, .block = {BLOCK},
                   .args = KEDGE_ARGS(kedge_update(tallies)));
  run_once(PLAN());
  FOR_RANGE (i, 3) {
    expect(actual[i].i32 == expected[i].i32 && actual[i].u32 == expected[i].u32);
    expect(actual[i].i64 == expected[i].i64 && actual[i].u64 == expected[i].u64);
    expect(actual[i].f32 == expected[i].f32 && actual[i].f64 == expected[i].f64);
  }
}

Test(reduce, atomic_returns_the_old_value_to_each_thread) {
  enum { BLOCKS = 256, BLOCK = 256, TICKETS = BLOCKS * BLOCK };
  kedge_view counter = INTS("counter", .count = 1), taken = INTS("taken", .count = TICKETS, .value = 9);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(take_tickets), .grid = {BLOCKS}, .block = {BLOCK},
                   .args = KEDGE_ARGS(kedge_update(counter), kedge_update(taken)));
  run_once(PLAN());
  expect_all(counter, TICKETS);
  expect_ints(taken, ramp(0, TICKETS));
}
