#include "base/table.h"

typedef struct table_entry {
  uint32_t hash, index_plus_one;
} table_entry;

static void insert(table *table, table_entry entry) {
  uint32_t at = entry.hash;
  while (table->entries[at & (table->capacity - 1)].index_plus_one) at++;
  table->entries[at & (table->capacity - 1)] = entry;
}

static void grow(table *table, arena *arena) {
  const table_entry *old = table->entries;
  uint32_t old_capacity = table->capacity, capacity = MAX(16, old_capacity * 2);
  table->entries = ARENA_NEW(arena, table_entry, capacity);
  table->capacity = capacity;
  for (uint32_t i = 0; i < old_capacity; i++)
    if (old[i].index_plus_one) insert(table, old[i]);
}

void table_add(table *table, arena *arena, uint64_t hash, uint32_t index) {
  if (table->count >= table->capacity / 2) grow(table, arena);
  insert(table, (table_entry){(uint32_t)hash, index + 1});
  table->count++;
}

uint32_t table_next(const table *table, uint64_t hash, uint32_t *probe) {
  while (table->count) {
    table_entry entry = table->entries[((uint32_t)hash + (*probe)++) & (table->capacity - 1)];
    if (!entry.index_plus_one) break;
    if (entry.hash == (uint32_t)hash) return entry.index_plus_one - 1;
  }
  return NONE;
}
