/* Lists, and the tables that turn handles into objects. */
#include "driver.h"

static void *allocated(void *memory) {
  if (memory) return memory;
  (void)fputs("cuda double: out of memory\n", stderr);
  abort();
}

void *zeroed(size_t bytes) { return allocated(calloc(1, bytes)); }

void *address_of(uint64_t number) { return (void *)(uintptr_t)number; }

void list_add(list_t *to, void *item) {
  if (to->count == to->capacity) {
    to->capacity = 2 * to->capacity + 4;
    to->items = allocated(realloc(to->items, to->capacity * sizeof *to->items));
  }
  to->items[to->count++] = item;
}

size_t list_find(const list_t *in, const void *item) {
  size_t index = 0;
  while (index < in->count && in->items[index] != item) index++;
  return index;
}

void *list_take(list_t *from, size_t index) {
  void *item = from->items[index];
  from->items[index] = from->items[--from->count];
  return item;
}

void list_clear(list_t *emptied) {
  free(emptied->items);
  *emptied = (list_t){0};
}

/* From its low bits up, a handle is a kind, a slot in that kind's table, and a serial number. */
enum { KIND_BITS = 4, SLOT_BITS = 26 };

static const char *const KIND_NAMES[KIND_COUNT] = {[DEVICE_MEMORY] = "device allocation",
                                                   [PINNED_MEMORY] = "pinned allocation",
                                                   [STREAM] = "stream",
                                                   [EVENT] = "event",
                                                   [GRAPH] = "graph",
                                                   [EXEC] = "graph exec",
                                                   [LIBRARY] = "library",
                                                   [CONTEXT] = "context",
                                                   [RETAIN] = "retain",
                                                   [NODE] = "graph node",
                                                   [KERNEL] = "kernel",
                                                   [FUNCTION] = "function",
                                                   [CONDITION] = "conditional handle"};

static struct {
  list_t slots;
  size_t living, full_below;
} tables[KIND_COUNT];
static uint64_t serial;

object_kind_t handle_kind(const void *handle) { return (object_kind_t)((uintptr_t)handle % (1U << KIND_BITS)); }

static size_t handle_slot(const void *handle) { return ((uintptr_t)handle >> KIND_BITS) % (1U << SLOT_BITS); }

void *object_new(object_kind_t kind, size_t bytes, void *owner) {
  list_t *slots = &tables[kind].slots;
  size_t slot = tables[kind].full_below;
  while (slot < slots->count && slots->items[slot]) slot++;
  if (slot == slots->count) list_add(slots, NULL);
  object_t *made = slots->items[slot] = zeroed(bytes);
  *made = (object_t){address_of((++serial << SLOT_BITS | slot) << KIND_BITS | kind), owner};
  tables[kind].full_below = slot + 1;
  tables[kind].living++;
  return made;
}

void object_delete(object_t *ended) {
  object_kind_t kind = handle_kind(ended->handle);
  size_t slot = handle_slot(ended->handle);
  tables[kind].slots.items[slot] = NULL;
  tables[kind].living--;
  if (slot < tables[kind].full_below) tables[kind].full_below = slot;
  free(ended);
}

void *object_of(object_kind_t kind, const void *handle) {
  const list_t *slots = &tables[kind].slots;
  object_t *found = handle_slot(handle) < slots->count ? slots->items[handle_slot(handle)] : NULL;
  REQUIRE(found && found->handle == handle, "the %s %p was destroyed, or never made", KIND_NAMES[kind], handle);
  return found;
}

void *object_next(object_kind_t kind, const void *owner, size_t *cursor) {
  const list_t *slots = &tables[kind].slots;
  while (*cursor < slots->count) {
    object_t *found = slots->items[(*cursor)++];
    if (found && found->owner == owner) return found;
  }
  return NULL;
}

size_t object_count(object_kind_t kind) { return tables[kind].living; }

void objects_require_none(const void *owner) {
  for (object_kind_t kind = 0; kind < CONTEXT; kind++) {
    size_t count = 0;
    for (size_t cursor = 0; object_next(kind, owner, &cursor);) count++;
    REQUIRE(!count, "leak: %s x %zu outlives %s context", KIND_NAMES[kind], count, owner ? "its" : "the last");
  }
}

size_t double_live(double_object_t which) {
  size_t count = 0;
  driver_lock();
  for (object_kind_t kind = 0; kind <= RETAIN; kind++)
    if (which == DOUBLE_ANY || kind == (object_kind_t)which) count += tables[kind].living;
  driver_unlock();
  return count;
}
