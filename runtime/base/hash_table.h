/* A hash table of indices. The caller keeps the items in an array of its own, and compares each candidate itself. */
#ifndef KEDGE_BASE_HASH_TABLE_H
#define KEDGE_BASE_HASH_TABLE_H

#include "base/arena.h"

typedef struct {
  struct hash_table_entry *entries;
  uint32_t count, capacity;
} hash_table_t;

/* Adds a value to a hash. The hash is multiplied first, since otherwise pairs whose two parts differ in the same bits,
 * as times and addresses often do, would collide. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
  hash = ((hash * 0xbf58476d1ce4e5b9U) ^ value) * 0x9e3779b97f4a7c15U + 0x632be59bd9b4e019U;
  hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93U;
  return hash ^ hash >> 29;
}

static inline uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    memcpy(&word, bytes + at, MIN(sizeof word, size - at));
    hash = hash_mix(hash, word);
  }
  return hash;
}

/* This is quicker, since it takes one multiplication a word. Its result must go through hash_mix before it is used. */
static inline uint64_t hash_lightly(uint64_t hash, const void *bytes, size_t size) {
  size_t at = 0;
  for (uint64_t word; at + sizeof word <= size; at += sizeof word) {
    memcpy(&word, (const char *)bytes + at, sizeof word);
    hash = ((hash << 23 | hash >> 41) ^ word) * 0x9e3779b97f4a7c15U;
  }
  for (; at < size; at++) hash = hash * 31 + ((const uint8_t *)bytes)[at];
  return hash;
}

/* Steps a seeded sequence, and gives a number below `bound`. */
static inline uint32_t random_below(uint64_t *state, uint32_t bound) {
  *state += 1;
  return (uint32_t)(hash_mix(*state, 0) % bound);
}

void hash_table_add(hash_table_t *, arena_t *, uint64_t hash, uint32_t index);
/* Gives the next index that may have been added under `hash`, or NONE. `probe` starts at 0. */
uint32_t hash_table_next(const hash_table_t *, uint64_t hash, uint32_t *probe);

/* Declares `index`, and gives it in turn each index that may have been added under `hash`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this declares its first argument. */
#define FOR_CANDIDATES(index, table, hash)                                                              \
  for (uint32_t index##_probe = 0, index = hash_table_next(table, hash, &index##_probe); index != NONE; \
       index = hash_table_next(table, hash, &index##_probe))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
