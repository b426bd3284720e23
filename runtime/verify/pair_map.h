/* A hash map from pairs of numbers to indices. All zero is an empty map. */
#ifndef KEDGE_VERIFY_PAIR_MAP_H
#define KEDGE_VERIFY_PAIR_MAP_H

#include "base/hash_table.h"

typedef struct {
  uint32_t first, second, value;
} pair_entry_t;

typedef struct {
  ARRAY(pair_entry_t) entries; /* in the order in which they were added */
  hash_table_t table;
} pair_map_t;

static inline pair_entry_t *pair_map_find(const pair_map_t *map, uint32_t first, uint32_t second) {
  FOR_CANDIDATES (i, &map->table, hash_mix(first, second)) {
    pair_entry_t *entry = &map->entries.items[i];
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table has only indices of entries */
    if (entry->first == first && entry->second == second) return entry;
  }
  return NULL;
}

/* Adds the pair with the value 0, unless the map has it. The pointer is good until the next pair is added. */
static inline pair_entry_t *pair_map_add(pair_map_t *map, arena_t *arena, uint32_t first, uint32_t second) {
  pair_entry_t *entry = pair_map_find(map, first, second);
  if (entry) return entry;
  uint32_t index = ARRAY_PUSH(arena, map->entries, (pair_entry_t){first, second, 0});
  hash_table_add(&map->table, arena, hash_mix(first, second), index);
  return &map->entries.items[index];
}

#endif
