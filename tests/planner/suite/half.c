/* The host's conversions of 16-bit floats, for every value and for every boundary between two values. */
#include "base/half.h"
#include "../../suites/support/halves.h"

#include <criterion/criterion.h>
#include <float.h>

static const struct {
  kedge_type type;
  half_format_t format;
} FORMATS[] = {{KEDGE_F16, HALF_IEEE}, {KEDGE_BF16, HALF_BFLOAT}};

Test(half, known_values_have_their_published_bits) {
  cr_expect(half_to_double(HALF_IEEE, 0x3c00) == 1 && half_to_double(HALF_IEEE, 0x7bff) == 65504);
  cr_expect(half_to_double(HALF_IEEE, 0x8001) == -0x1p-24 && half_from_double(HALF_IEEE, 1.0 / 3) == 0x3555);
  cr_expect(half_to_double(HALF_BFLOAT, 0x3f80) == 1 && half_to_double(HALF_BFLOAT, 0x7f7f) == 0x1.fep127);
  cr_expect(half_to_double(HALF_BFLOAT, 0x8001) == -0x1p-133 && half_from_double(HALF_BFLOAT, 1.0 / 3) == 0x3eab);
}

Test(half, every_value_widens_exactly_and_narrows_back) {
  for (int i = 0; i < 2 * HALF_PATTERNS; i++) {
    half_format_t format = FORMATS[i / HALF_PATTERNS].format;
    uint16_t half = (uint16_t)i;
    double actual = half_to_double(format, half), expected = half_value(FORMATS[i / HALF_PATTERNS].type, half);
    bool same = (isnan(expected) ? isnan(actual) : actual == expected) && !signbit(actual) == !signbit(expected);
    if (!same || half_from_double(format, actual) != (isnan(expected) ? HALF_NAN : half))
      cr_assert_fail("%#x of format %d is %a, and gave %a", half, format, expected, actual);
  }
}

static void require_rounding(half_format_t format, double value, int expected) {
  int actual = half_from_double(format, value), negated = half_from_double(format, -value);
  if (actual != expected || negated != (expected | HALF_SIGN))
    cr_assert_fail("%a rounds to %#x and %#x in format %d, not to %#x", value, actual, negated, format, expected);
}

Test(half, every_midpoint_rounds_to_even_and_its_neighbours_to_the_nearer_value) {
  for (int i = 0; i < 2; i++) {
    kedge_type type = FORMATS[i].type;
    half_format_t format = FORMATS[i].format;
    double gap = 0;
    for (uint16_t below = 0; below < half_infinity(type); below++) {
      /* Infinity takes the place of the next value after the greatest. */
      if (below + 1 < half_infinity(type)) gap = half_value(type, below + 1) - half_value(type, below);
      double midpoint = half_value(type, below) + gap / 2;
      require_rounding(format, nextafter(midpoint, 0), below);
      require_rounding(format, midpoint, below + below % 2);
      require_rounding(format, nextafter(midpoint, INFINITY), below + 1);
    }
    require_rounding(format, DBL_MAX, half_infinity(type));
    require_rounding(format, DBL_MIN, 0);
    require_rounding(format, DBL_TRUE_MIN, 0);
  }
}
