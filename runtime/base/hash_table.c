#include "base/hash_table.h"

typedef struct hash_table_entry {
  uint32_t hash, index_plus_one;
} hash_table_entry_t;

static void insert(hash_table_t *table, hash_table_entry_t entry) {
  uint32_t at = entry.hash;
  while (table->entries[at & (table->capacity - 1)].index_plus_one) at++;
  table->entries[at & (table->capacity - 1)] = entry;
}

static void grow(hash_table_t *table, arena_t *arena) {
  const hash_table_entry_t *old = table->entries;
  uint32_t old_capacity = table->capacity, capacity = MAX(16, old_capacity * 2);
  table->entries = ARENA_NEW(arena, hash_table_entry_t, capacity);
  table->capacity = capacity;
  for (uint32_t i = 0; i < old_capacity; i++)
    if (old[i].index_plus_one) insert(table, old[i]);
}

void hash_table_add(hash_table_t *table, arena_t *arena, uint64_t hash, uint32_t index) {
  if (table->count >= table->capacity / 2) grow(table, arena);
  insert(table, (hash_table_entry_t){(uint32_t)hash, index + 1});
  table->count++;
}

uint32_t hash_table_next(const hash_table_t *table, uint64_t hash, uint32_t *probe) {
  while (table->count) {
    hash_table_entry_t entry = table->entries[((uint32_t)hash + *probe) & (table->capacity - 1)];
    *probe += 1;
    if (!entry.index_plus_one) break;
    if (entry.hash == (uint32_t)hash) return entry.index_plus_one - 1;
  }
  return NONE;
}
