#include "model/store.h"

static rect_t band(const kedge_store *store, size_t first, size_t end) {
  return store_goes_by_rows(store) ? (rect_t){0, store->count, first, end} : (rect_t){first, end, 0, 1};
}

/* Whole numbers keep the shares exact, however long the store is. */
static size_t weight_of(const machine_costs_t *costs, uint64_t device) {
  enum { FASTEST = 1024 };
  return MAX((size_t)(costs->speeds[device] * FASTEST), 1);
}

static size_t share_of(size_t length, size_t weight, size_t total) {
  return length / total * weight + length % total * weight / total;
}

/* The first devices take one more, where the rows do not divide evenly. A device whose share is empty has no shard. */
void store_divide(kedge_store *store, const machine_costs_t *costs, uint64_t devices, size_t halo) {
  const size_t length = store_goes_by_rows(store) ? store->rows : store->count;
  size_t total = 0, left_over = length, first = 0;
  FOR_DEVICES (device, devices) total += weight_of(costs, device);
  if (!total) return;
  FOR_DEVICES (device, devices) left_over -= share_of(length, weight_of(costs, device), total);
  FOR_DEVICES (device, devices) {
    size_t end = first + share_of(length, weight_of(costs, device), total);
    if (left_over) {
      end++;
      left_over--;
    }
    shard_t shard = {.device = (memory_id_t)device, .owned = band(store, first, end)};
    shard.stored = store->replicated ? band(store, 0, length)
                                     : band(store, first - MIN(halo, first), end + MIN(halo, length - end));
    if (!rect_empty(store->replicated ? shard.stored : shard.owned)) {
      store->shards[store->shard_count] = shard;
      store->shard_count++;
    }
    first = end;
  }
}
