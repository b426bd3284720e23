/* Sets of callbacks, against plain arrays of flags. */
#include "suite.h"

#include "plan/issue/callback_sets.h"

enum { CALLBACKS = 700, SETS = 400 };

/* Makes random sets of a few callbacks, so that many are equal. Returns how many equal pairs have different numbers. */
static int count_missed_equals(uint64_t seed, size_t step_budget) {
  static const uint32_t USED[] = {0, 1, 63, 64, 65, 128, 129, 513, CALLBACKS - 1};
  static bool members[SETS][CALLBACKS];
  callback_set_t numbers[SETS] = {NO_CALLBACKS};
  trap_t trap;
  arena_t arena = {.trap = &trap};
  callback_sets_t sets;
  callback_sets_init(&sets, &arena, CALLBACKS, step_budget);
  int missed = 0;
  for (uint32_t i = 1; i < SETS; i++) {
    uint32_t first = random_below(&seed, i), second = random_below(&seed, i);
    memcpy(members[i], members[first], CALLBACKS);
    if (i % 2) {
      uint32_t callback = USED[random_below(&seed, COUNT_OF(USED))];
      numbers[i] = callback_sets_add(&sets, numbers[first], callback);
      members[i][callback] = true;
    } else {
      numbers[i] = callback_sets_unite(&sets, numbers[first], numbers[second]);
      for (int callback = 0; callback < CALLBACKS; callback++) members[i][callback] |= members[second][callback];
    }
    for (uint32_t other = 0; other < i; other++) {
      bool equal = memcmp(members[i], members[other], CALLBACKS) == 0;
      if (!equal && numbers[i] == numbers[other])
        cr_assert_fail("sets %u and %u differ, but have one number", i, other);
      missed += equal && numbers[i] != numbers[other];
    }
  }
  arena_clear(&arena);
  return missed;
}

Test(callback_sets, have_one_number_exactly_when_equal) {
  for (uint64_t seed = 0; seed < 3; seed++) cr_expect_eq(count_missed_equals(seed << 32, SIZE_MAX), 0);
}

Test(callback_sets, never_confuse_different_sets_when_steps_run_out) {
  for (uint64_t seed = 0; seed < 3; seed++) cr_expect_gt(count_missed_equals(seed << 32, 40 * seed), 0);
}
