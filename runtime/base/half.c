#include "base/half.h"

#include "base/arena.h"

#include <string.h>

enum { DOUBLE_FRACTION_BITS = 52, DOUBLE_BIAS = 1023, SIGN_SHIFT = 64 - 16 };
static const uint64_t DOUBLE_INFINITY = UINT64_C(0x7ff) << DOUBLE_FRACTION_BITS;

static int exponent_bias(half_format_t format) { return (HALF_INFINITY(format) >> format) / 2; }

static double double_of_bits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

double half_to_double(half_format_t format, uint16_t half) {
  uint64_t sign = (uint64_t)(half & HALF_SIGN) << SIGN_SHIFT;
  int magnitude = half & ~HALF_SIGN;
  uint64_t bias_difference = (uint64_t)(DOUBLE_BIAS - exponent_bias(format));
  bool is_subnormal = magnitude >> format == 0;
  if (is_subnormal) {
    double smallest = double_of_bits(sign | (bias_difference + 1 - format) << DOUBLE_FRACTION_BITS);
    return magnitude * smallest;
  }
  uint64_t bits = ((uint64_t)magnitude << (DOUBLE_FRACTION_BITS - format)) + (bias_difference << DOUBLE_FRACTION_BITS);
  if (magnitude >= HALF_INFINITY(format)) bits |= DOUBLE_INFINITY;
  return double_of_bits(sign | bits);
}

/* Adding just under a half rounds a tie down, and adding the last bit too rounds an odd one up. */
static uint64_t shift_to_nearest_even(uint64_t number, int shift) {
  uint64_t last_bit = number >> shift & 1;
  return (number + bit((unsigned)shift - 1) - 1 + last_bit) >> shift;
}

uint16_t half_from_double(half_format_t format, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint64_t sign = bits >> SIGN_SHIFT & HALF_SIGN;
  uint64_t magnitude = bits & ~bit(63);
  if (magnitude > DOUBLE_INFINITY) return HALF_NAN;

  int exponent = (int)(magnitude >> DOUBLE_FRACTION_BITS) - DOUBLE_BIAS + exponent_bias(format);
  uint64_t significand = magnitude % bit(DOUBLE_FRACTION_BITS) + bit(DOUBLE_FRACTION_BITS);
  /* A subnormal result loses a further bit for each step that its exponent is below 1. */
  int dropped_bits = DOUBLE_FRACTION_BITS - (int)format + MAX(1 - exponent, 0);
  uint64_t rounded = shift_to_nearest_even(significand, MIN(dropped_bits, 63));
  /* The significand's leading bit adds 1 to the exponent, and so does a carry out of the rounding. */
  uint64_t result = ((uint64_t)MAX(exponent - 1, 0) << format) + rounded;
  return (uint16_t)(sign | MIN(result, (uint64_t)HALF_INFINITY(format)));
}
