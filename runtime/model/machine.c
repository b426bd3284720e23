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

/* Costs ------------------------------------------------------------------------------------------------------------ */

/* A worker must wake up, and then copies each byte once more, to or from a pinned buffer. */
static const float PAGEABLE_LATENCY_US = 5, PAGEABLE_SHARE_OF_RATE = 0.5F;

void costs_set_host_link(machine_costs_t *costs, int device, link_t pinned) {
  const link_t pageable = {pinned.latency_us + PAGEABLE_LATENCY_US, pinned.rate * PAGEABLE_SHARE_OF_RATE};
  costs->links[device][MEMORY_PINNED] = costs->links[MEMORY_PINNED][device] = pinned;
  costs->links[device][MEMORY_PAGEABLE] = costs->links[MEMORY_PAGEABLE][device] = pageable;
}

void costs_set_uniform(machine_costs_t *costs, int device_count, machine_rates_t rates) {
  costs->launch_us = rates.launch_us;
  costs->memory_rate = rates.memory_rate;
  costs->callback_rate = rates.host_rate;
  const link_t host = {rates.copy_us, rates.host_rate};
  for (int from = MEMORY_PINNED; from < MEMORY_COUNT; from++)
    for (int to = MEMORY_PINNED; to < MEMORY_COUNT; to++) costs->links[from][to] = host;
  for (int from = 0; from < device_count; from++) {
    costs->speeds[from] = 1;
    costs_set_host_link(costs, from, host);
    /* A copy within one device both reads and writes its memory. */
    for (int to = 0; to < device_count; to++)
      costs->links[from][to] = (link_t){rates.copy_us, from == to ? rates.memory_rate / 2 : rates.peer_rate};
  }
}

link_t costs_through_host(const machine_costs_t *costs, memory_id_t from, memory_id_t to) {
  const link_t down = costs->links[from][MEMORY_PINNED], up = costs->links[MEMORY_PINNED][to];
  return (link_t){down.latency_us + up.latency_us, (float)(1 / (1.0 / down.rate + 1.0 / up.rate))};
}

double link_rank(link_t link, memory_id_t from, memory_id_t to) {
  enum { TYPICAL_BYTES = 1 << 20 };
  if (from == to || (!memory_is_device(from) && !memory_is_device(to))) return 0; /* It takes no link. */
  /* If a peer is no faster than the host, the host is better: the peer's one link would serve all other devices. */
  const double handicap = memory_is_device(from) && memory_is_device(to) ? 1.1 : 1;
  return handicap * link_time(link, TYPICAL_BYTES);
}

/* Places ----------------------------------------------------------------------------------------------------------- */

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
