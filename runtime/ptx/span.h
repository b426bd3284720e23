/* Spans of bytes that something else owns. */
#ifndef KEDGE_PTX_SPAN_H
#define KEDGE_PTX_SPAN_H

#include "base/hash_table.h"

typedef struct {
  const char *at;
  size_t size;
} span_t;

/* The arguments of "%.*s" in a message, which shows no more than the start of a long name. */
#define SPAN_ARGUMENTS(span) (int)MIN((span).size, 95), (span).at

static inline span_t span_of(const char *text) { return (span_t){text, strlen(text)}; }

static inline span_t span_after(span_t span, size_t skipped) {
  return (span_t){span.at + skipped, span.size - skipped};
}

static inline bool span_equals(span_t a, span_t b) { return a.size == b.size && memcmp(a.at, b.at, a.size) == 0; }

static inline bool span_is(span_t span, const char *text) { return span_equals(span, span_of(text)); }

static inline bool span_starts_with(span_t span, const char *prefix) {
  return span.size >= strlen(prefix) && memcmp(span.at, prefix, strlen(prefix)) == 0;
}

static inline bool span_contains(span_t span, const char *text) {
  return memmem(span.at, span.size, text, strlen(text)) != NULL;
}

static inline bool span_is_among(span_t span, const char *const *texts, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (span_is(span, texts[i])) return true;
  return false;
}
#define SPAN_IS_AMONG(span, texts) span_is_among(span, texts, COUNT_OF(texts))

/* Whether `size` bytes at `offset` lie inside the span. It cannot overflow. */
static inline bool span_holds(span_t span, uint64_t offset, uint64_t size) {
  return offset <= span.size && size <= span.size - offset;
}

static inline uint64_t span_hash(uint64_t hash, span_t span) {
  for (size_t done = 0; done < span.size; done += sizeof(uint64_t)) {
    uint64_t word = 0;
    memcpy(&word, span.at + done, MIN(sizeof word, span.size - done));
    hash = hash_mix(hash, word);
  }
  return hash_mix(hash, span.size);
}

/* Reads a number of up to nine decimal digits, which must fill the span. */
static inline bool span_to_number(span_t span, uint32_t *number) {
  if (span.size == 0 || span.size > 9) return false;
  *number = 0;
  for (size_t i = 0; i < span.size; i++) {
    if (span.at[i] < '0' || span.at[i] > '9') return false;
    *number = *number * 10 + (uint32_t)(span.at[i] - '0');
  }
  return true;
}

#endif
