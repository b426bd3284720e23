/* Stores: homes that kedge allocates on the devices. */
#include "base/desc.h"
#include "exec/runtime.h"

#include <stdlib.h>

static void free_store(kedge_store *store) {
  kedge_runtime *runtime = store->runtime;
  if (runtime_check(runtime, NULL)) return;
  for (uint32_t i = 0; i < store->shard_count; i++) pool_give_back(&runtime->pool, store->shards[i].block);
  free(store->name);
  free(store);
  runtime_trim_pool(runtime);
  runtime_release(runtime);
}

/* Clearing may have to create a stream, which takes memory too. */
static kedge_status clear_shard(kedge_runtime *runtime, const shard_t *shard, size_t bytes, kedge_error *error) {
  backend_t *backend = runtime->backend;
  kedge_status status = backend->ops->clear(backend, shard->device, shard->block, bytes, error);
  if (status != KEDGE_ERROR_NO_MEMORY || !pool_empty(&runtime->pool)) return status;
  return backend->ops->clear(backend, shard->device, shard->block, bytes, error);
}

/* Each shard is aligned as it would be in one array of the whole store, so a view's alignment does not depend on the
 * number of devices or on the halo. */
static kedge_status allocate_shards(kedge_store *store, const char *subject, kedge_error *error) {
  kedge_runtime *runtime = store->runtime;
  for (shard_t *shard = store->shards; shard < store->shards + store->shard_count; shard++) {
    kedge_error cause;
    size_t lead = (shard->stored.y0 * store->count + shard->stored.x0) * store->element_size % REPLICA_ALIGNMENT;
    size_t bytes = lead + rect_size(shard->stored) * store->element_size;
    kedge_status status = pool_take(&runtime->pool, shard->device, bytes, &shard->block, &cause);
    if (!status) status = clear_shard(runtime, shard, bytes, &cause);
    if (status) return error_set(error, status, "%s: %s", subject, cause.message);
    shard->base = (char *)shard->block + lead;
  }
  return KEDGE_OK;
}

kedge_status kedge_store_create(kedge_runtime *runtime, const kedge_store_desc *given_desc, kedge_store **store_out,
                                kedge_error *error) {
  DEFER_CANCELLATION();
  if (store_out) *store_out = NULL;
  if (!given_desc || !store_out)
    return error_set(error, KEDGE_ERROR_INVALID, "kedge_store_create: its %s is NULL",
                     given_desc ? "result" : "descriptor");
  kedge_store_desc desc;
  kedge_status status = runtime_refusal(runtime, error);
  if (!status) status = desc_read(&desc, given_desc, DESC_TYPE(kedge_store_desc), error);
  if (status) return status;
  label_t subject = label_of("store", desc.name, 0);
  buffer_decl_t shape = {.element_size = desc.element_size, .count = desc.count, .rows = desc.rows};
  status = shape_check(&shape, desc.type, subject.text, error);
  if (status) return status;
  uint64_t all = machine_all_devices(&runtime->backend->machine);
  if (desc.devices & ~all)
    return place_check(KEDGE_DEVICE(__builtin_ctzll(desc.devices & ~all)), kedge_device_count(runtime), subject.text,
                       error);

  kedge_store *store = malloc(sizeof *store);
  if (!store) return error_no_memory(error);
  *store = (kedge_store){.references = 1,
                         .destroy = free_store,
                         .runtime = runtime,
                         .name = strdup(desc.name ? desc.name : ""),
                         .type = desc.type,
                         .element_size = shape.element_size,
                         .count = shape.count,
                         .rows = shape.rows,
                         .replicated = desc.replicated};
  runtime_retain(runtime);
  store_divide(store, runtime->backend->machine.costs, desc.devices ? desc.devices : all, desc.halo);
  status = store->name ? allocate_shards(store, subject.text, error) : error_no_memory(error);
  if (status) store_release(store);
  else *store_out = store;
  return status ? status : error_clear(error);
}

void kedge_store_shard(const kedge_store *store, kedge_place device, size_t *first, size_t *count) {
  rect_t area = {0};
  for (uint32_t i = 0; store && i < store->shard_count; i++)
    if (store->shards[i].device == memory_of_place(device))
      area = store->replicated ? store->shards[i].stored : store->shards[i].owned;
  bool rows = store && store_goes_by_rows(store);
  if (first) *first = rows ? area.y0 : area.x0;
  if (count) *count = rows ? rect_height(area) : rect_width(area);
}

void kedge_store_destroy(kedge_store *store) {
  DEFER_CANCELLATION();
  if (store && !runtime_check(store->runtime, NULL)) store_release(store);
}
