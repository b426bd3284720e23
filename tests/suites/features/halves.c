/* KEDGE_F16 and KEDGE_BF16. On a GPU, the first test holds the built-in kernels to the same bits as the host. */
#include "support/halves.h"
#include "suite.h"

SUITE(halves);

static const kedge_type TYPES[] = {KEDGE_F16, KEDGE_BF16};

static int copy_offers(kedge_task *task) {
  size_t bytes = task->args[0].count * sizeof(uint16_t);
  if (task->stream) return driver.copy(task->args[0].data, task->args[1].data, bytes, task->stream);
  memcpy(task->args[0].data, task->args[1].data, bytes);
  return 0;
}

/* Each old value meets one offer of each of these kinds. */
enum { NEGATED, NEAR, TIE, SPECIAL, RANDOM, OFFER_KINDS, PAIRS = OFFER_KINDS * HALF_PATTERNS };

static uint16_t offer_for(kedge_type type, uint16_t old, int kind, unsigned *seed) {
  const uint16_t infinity = half_infinity(type), specials[] = {0, 1, infinity - 1, infinity, infinity + 1};
  int sign = rand_r(seed) % 2 * HALF_SIGN_BIT;
  switch (kind) {
  case NEGATED: return old ^ HALF_SIGN_BIT;
  case NEAR: return (uint16_t)((old - rand_r(seed) % (4 * half_steps(type))) ^ sign);
  case TIE: return half_nearest(type, (half_value(type, old + 1) - half_value(type, old)) / 2) ^ sign;
  case SPECIAL: return specials[rand_r(seed) % LENGTH(specials)] ^ sign;
  default: return (uint16_t)rand_r(seed);
  }
}

/* The home lies where the node runs, and so does the fold. */
static void check_folds(kedge_type type, kedge_reduction reduction, kedge_place on) {
  static uint16_t offers[PAIRS], results[PAIRS];
  unsigned seed = 1;
  FOR_RANGE (i, PAIRS) {
    results[i] = (uint16_t)i;
    offers[i] = offer_for(type, results[i], i / HALF_PATTERNS, &seed);
  }
  void *home = allocate(on, sizeof results);
  copy_bytes(home, results, sizeof results);
  kedge_view total = KEDGE_ADD_BUFFER(graph, .home = home, .type = type, .count = PAIRS);
  kedge_view offered = KEDGE_ADD_BUFFER(graph, .home = offers, .type = type, .count = PAIRS);
  kedge_args args = KEDGE_ARGS(kedge_reduce(total, reduction), kedge_read(offered));
  if (on == KEDGE_HOST) KEDGE_ADD_CALLBACK(graph, .call = copy_offers, .args = args);
  else KEDGE_ADD_ENQUEUE(graph, .call = copy_offers, .cpu_call = copy_offers, .args = args, .place = on);
  run_once(PLAN());
  copy_bytes(results, home, sizeof results);
  FOR_RANGE (i, PAIRS) {
    uint16_t expected = half_folded(type, reduction, (uint16_t)i, offers[i]);
    if (results[i] == expected) continue;
    expect_that(false, "%#x and %#x give %#x, not %#x", (uint16_t)i, offers[i], results[i], expected);
    return;
  }
}

Test(halves, every_value_folds_to_the_same_bits_on_the_host_and_on_a_device) {
  if (on_cuda()) driver_load();
  FOR_EACH (type, TYPES)
    for (kedge_reduction reduction = KEDGE_REDUCE_SUM; reduction <= KEDGE_REDUCE_MAX; reduction++)
      FOR_RANGE (i, 2) {
        begin_case("type %d, reduction %d, side %d", *type, reduction, i);
        check_folds(*type, reduction, side(i));
      }
}

Test(halves, fill_takes_the_bits_as_an_integer_and_keeps_to_an_odd_rectangle) {
  enum { WIDTH = 7, ROWS = 3, BITS = 0x3e81 };
  FOR_EACH (type, TYPES)
    FOR_RANGE (i, HOMES) {
      uint16_t seen[ROWS * WIDTH] = {0};
      void *home = allocate(begin_home(i), sizeof seen);
      copy_bytes(home, seen, sizeof seen);
      kedge_view x = KEDGE_ADD_BUFFER(graph, .home = home, .type = *type, .count = WIDTH, .rows = ROWS);
      KEDGE_ADD_FILL(graph, .to = area(x, 1, 5, 1, 2), .value = KEDGE_VALUE((uint16_t)BITS));
      run_once(PLAN());
      copy_bytes(seen, home, sizeof seen);
      FOR_RANGE (at, LENGTH(seen)) expect_eq(seen[at], at >= WIDTH && at % WIDTH >= 1 && at % WIDTH <= 5 ? BITS : 0);
    }
}

Test(halves, fill_with_a_wider_float_is_refused) {
  kedge_view x = KEDGE_ADD_BUFFER(graph, .name = "x", .scratch = true, .type = KEDGE_BF16, .count = COUNT);
  KEDGE_ADD_FILL(graph, .name = "fill", .to = x, .value = KEDGE_VALUE(1.0F));
  expect_refusal(KEDGE_ERROR_INVALID, "fill", "x");
}

typedef struct {
  kedge_type type;
  size_t first_left, end_left; /* the elements that it leaves unwritten */
} counting_t;

/* Writes each element's index as its bits, and fails unless it finds a NaN there. */
static int count_up(kedge_task *task) {
  const counting_t *how = task->args[1].data;
  uint16_t *elements = task->args[0].data;
  for (size_t i = 0; i < task->args[0].count; i++) {
    if (!isnan(half_value(how->type, elements[i]))) return kedge_task_fail(task, "the poison is a number");
    if (i < how->first_left || i >= how->end_left) elements[i] = (uint16_t)i;
  }
  return 0;
}

Test(halves, check_mode_poisons_with_nan_and_tells_it_from_any_bits_that_a_node_writes) {
  static const size_t LEFT[][2] = {{0, 0}, {0, 1}, {HALF_PATTERNS - 1, HALF_PATTERNS}, {501, 503}};
  USE_RUNTIME(.check = true);
  FOR_EACH (type, TYPES)
    FOR_EACH (left, LEFT) {
      const counting_t how = {*type, (*left)[0], (*left)[1]};
      new_graph();
      kedge_view x = KEDGE_ADD_BUFFER(graph, .scratch = true, .type = *type, .count = HALF_PATTERNS);
      KEDGE_ADD_CALLBACK(graph, .call = count_up, .args = KEDGE_ARGS(kedge_write(x), KEDGE_VALUE(how)));
      expect_end(submit(PLAN()), how.end_left ? KEDGE_ERROR_CHECK : KEDGE_OK);
      char offset[48];
      (void)snprintf(offset, sizeof offset, "unwritten at offset %zu,", how.first_left);
      if (how.end_left) expect_mention(offset);
    }
}
