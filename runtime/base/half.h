/* The two floats of 16 bits, for which C11 has no type. They are converted to and from double, in which even their
 * smallest values are normal. So the results do not change in a process that flushes subnormal numbers to zero. */
#ifndef KEDGE_BASE_HALF_H
#define KEDGE_BASE_HALF_H

#include <stdint.h>

/* A format is known by its number of fraction bits. The top bit is the sign, and the rest are the exponent. */
typedef enum { HALF_NONE, HALF_BFLOAT = 7, HALF_IEEE = 10 } half_format_t;

enum {
  HALF_SIGN = 0x8000,
  HALF_NAN = 0x7fff /* in both formats; it is the NaN that a GPU gives */
};
#define HALF_INFINITY(format) (HALF_SIGN - (1 << (format)))

/* This is exact. */
double half_to_double(half_format_t, uint16_t half);
/* Rounds to the nearest value, and on a tie to the one whose last bit is 0. Any NaN becomes HALF_NAN. */
uint16_t half_from_double(half_format_t, double value);

#endif
