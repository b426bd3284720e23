#include "model/machine.h"

memory_id_t memory_of_place(kedge_place place) {
  if (place_is_device(place)) return (memory_id_t)(place - KEDGE_DEVICE(0));
  if (place == KEDGE_PINNED) return MEMORY_PINNED;
  return place == KEDGE_HOST ? MEMORY_PAGEABLE : MEMORY_NONE;
}

kedge_place place_of_memory(memory_id_t memory) {
  if (memory_is_device(memory)) return KEDGE_DEVICE(memory);
  if (memory == MEMORY_PINNED) return KEDGE_PINNED;
  return memory == MEMORY_PAGEABLE ? KEDGE_HOST : 0;
}

label_t memory_label(memory_id_t memory) {
  label_t result;
  const char *name = "no memory";
  if (memory == MEMORY_PINNED) name = "pinned memory";
  if (memory == MEMORY_PAGEABLE) name = "host memory";
  if (memory_is_device(memory)) (void)snprintf(result.text, sizeof result.text, "device %d", memory);
  else (void)snprintf(result.text, sizeof result.text, "%s", name);
  return result;
}

kedge_status place_check(kedge_place place, int device_count, const char *subject, kedge_error *error) {
  memory_id_t memory = memory_of_place(place);
  if (place && memory == MEMORY_NONE)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "%s: %d is no place: write KEDGE_DEVICE(index), KEDGE_HOST or KEDGE_PINNED", subject, place);
  if (memory_is_device(memory) && memory >= device_count)
    return error_set(error, KEDGE_ERROR_INVALID, "%s: there is no device %d, since the runtime has %d", subject, memory,
                     device_count);
  return KEDGE_OK;
}
