/* The floats of 16 bits, written from their definition with the C library's arithmetic. kedge works on their bits
 * instead, so tests can hold it to these functions. The driver's double uses them too. */
#ifndef HALVES_H
#define HALVES_H

#include <kedge.h>
#include <math.h>

enum { HALF_PATTERNS = 1 << 16, HALF_SIGN_BIT = 0x8000, HALF_RESULT_NAN = 0x7fff };

/* The number of values from one power of two up to the next. */
static inline int half_steps(kedge_type type) { return type == KEDGE_F16 ? 1024 : 128; }

/* The subnormal values are the multiples of 2 to this power. */
static inline int half_least_exponent(kedge_type type) { return type == KEDGE_F16 ? -24 : -133; }

static inline uint16_t half_infinity(kedge_type type) { return type == KEDGE_F16 ? 0x7c00 : 0x7f80; }

static inline double half_value(kedge_type type, uint16_t half) {
  int steps = half_steps(type), magnitude = half % HALF_SIGN_BIT, exponent = magnitude / steps;
  double value = ldexp(magnitude, half_least_exponent(type));
  if (exponent) value = ldexp(steps + magnitude % steps, half_least_exponent(type) + exponent - 1);
  if (magnitude >= half_infinity(type)) value = magnitude == half_infinity(type) ? INFINITY : NAN;
  return half >= HALF_SIGN_BIT ? -value : value;
}

/* A NaN keeps its sign. */
static inline uint16_t half_nearest(kedge_type type, double value) {
  int sign = signbit(value) ? HALF_SIGN_BIT : 0, steps = half_steps(type);
  if (!isfinite(value)) return (uint16_t)(sign + (isnan(value) ? HALF_RESULT_NAN : half_infinity(type)));
  double units = ldexp(fabs(value), -half_least_exponent(type));
  int doublings = units < steps ? 0 : ilogb(units / steps);
  double magnitude = (double)doublings * steps + nearbyint(ldexp(units, -doublings));
  return (uint16_t)(sign + fmin(magnitude, half_infinity(type)));
}

/* What folding `offer` into `old` must give, to the bit. */
static inline uint16_t half_folded(kedge_type type, kedge_reduction reduction, uint16_t old, uint16_t offer) {
  double a = half_value(type, old), b = half_value(type, offer);
  if (reduction == KEDGE_REDUCE_SUM) return isnan(a + b) ? (uint16_t)HALF_RESULT_NAN : half_nearest(type, a + b);
  if (isnan(a) || isnan(b)) return isnan(b) ? old : offer;
  bool offer_is_less = b < a || (b == a && signbit(b));
  return offer_is_less == (reduction == KEDGE_REDUCE_MIN) ? offer : old;
}

#endif
