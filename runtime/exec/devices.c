/* The public calls that describe a runtime's devices and links, and allocate and free their memory. */
#include "base/desc.h"
#include "exec/misuse.h"
#include "exec/peer_paths.h"

int kedge_device_count(const kedge_runtime *runtime) { return runtime ? runtime->backend->machine.device_count : 0; }

kedge_status kedge_device_describe(const kedge_runtime *runtime, kedge_place device_place, kedge_device_info *info,
                                   kedge_error *error) {
  DEFER_CANCELLATION();
  kedge_status status = runtime_check(runtime, error);
  if (status) return status;
  if (!place_is_device(device_place))
    return error_set(error, KEDGE_ERROR_INVALID,
                     "kedge_device_describe: place %d is no device: write KEDGE_DEVICE(index)", device_place);
  if (place_check(device_place, kedge_device_count(runtime), "kedge_device_describe", error))
    return KEDGE_ERROR_INVALID;
  backend_t *backend = runtime->backend;
  memory_id_t device = memory_of_place(device_place);
  kedge_device_info facts = {
      .backend = backend->kind, .peers = peer_paths_of(runtime, device), .speed = backend->costs.speeds[device]};
  memcpy(facts.note, runtime->note, sizeof facts.note);
  /* The spares are counted first, so that one that is freed meanwhile is not missed. */
  size_t spare_bytes = 0;
  FOR_DEVICES (sharer, backend->shares_memory[device] | bit(device))
    spare_bytes += pool_spare_bytes((memory_pool_t *)&runtime->pool, (memory_id_t)sharer);
  status = backend->ops->describe(backend, device, &facts, error);
  if (status) return status;
  facts.free_memory = MIN(facts.free_memory + spare_bytes, facts.memory);
  return desc_write(info, &facts, DESC_TYPE(kedge_device_info), error);
}

kedge_status kedge_link_describe(const kedge_runtime *runtime, kedge_place from, kedge_place to, kedge_link_info *info,
                                 kedge_error *error) {
  kedge_status status = runtime_check(runtime, error);
  if (!status && (!from || !to))
    status = error_set(error, KEDGE_ERROR_INVALID,
                       "kedge_link_describe: 0 is no place: write KEDGE_DEVICE(index), KEDGE_HOST or KEDGE_PINNED");
  if (!status) status = place_check(from, kedge_device_count(runtime), "kedge_link_describe", error);
  if (!status) status = place_check(to, kedge_device_count(runtime), "kedge_link_describe", error);
  if (status) return status;
  const memory_id_t source = memory_of_place(from), target = memory_of_place(to);
  const link_t link = peer_path_link(runtime, source, target);
  const kedge_link_info facts = {.through_host = !peer_path_may_exist(runtime, source, target),
                                 .latency_us = link.latency_us,
                                 .bytes_per_us = link.rate};
  return desc_write(info, &facts, DESC_TYPE(kedge_link_info), error);
}

kedge_status kedge_alloc(kedge_runtime *runtime, kedge_place place, size_t bytes, void **memory, kedge_error *error) {
  DEFER_CANCELLATION();
  if (!memory)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "kedge_alloc has nowhere to put the pointer: its fourth argument is NULL");
  *memory = NULL;
  kedge_status status = runtime_refusal(runtime, error);
  if (!status) status = place_check(place, kedge_device_count(runtime), "kedge_alloc", error);
  if (!status && bytes)
    status = pool_take(&runtime->pool, memory_of_place(place ? place : KEDGE_PINNED), bytes, memory, error);
  return status ? status : error_clear(error);
}

void kedge_free(kedge_runtime *runtime, void *memory) {
  DEFER_CANCELLATION();
  if (!memory || runtime_check(runtime, NULL)) return;
  if (runtime->check && misuse_note_if_in_use(runtime, memory)) return;
  pool_give_back(&runtime->pool, memory);
  runtime_trim_pool(runtime);
}

size_t kedge_runtime_trim(kedge_runtime *runtime) {
  DEFER_CANCELLATION();
  return runtime_check(runtime, NULL) ? 0 : pool_empty(&runtime->pool);
}
