#include "exec/peer_paths.h"

#include "backend/copy.h"

enum { PROBE_BYTES = 256 };

/* What is known ---------------------------------------------------------------------------------------------------- */

static bool has_bit(const _Atomic uint64_t *masks, memory_id_t device, memory_id_t peer) {
  return atomic_load((_Atomic uint64_t *)&masks[device]) & bit(peer);
}

static bool are_two_devices(memory_id_t a, memory_id_t b) {
  return a != b && memory_is_device(a) && memory_is_device(b);
}

uint64_t peer_paths_of(const kedge_runtime *runtime, int device) {
  return runtime->backend->machine.devices[device].peers &
         ~atomic_load((_Atomic uint64_t *)&runtime->failed_paths[device]);
}

void peer_paths_update(const kedge_runtime *runtime, machine_t *machine) {
  for (int device = 0; device < machine->device_count; device++)
    machine->devices[device].peers = peer_paths_of(runtime, device);
}

bool peer_path_may_exist(const kedge_runtime *runtime, memory_id_t a, memory_id_t b) {
  return !are_two_devices(a, b) ||
         (machine_connects(&runtime->backend->machine, a, b) && !has_bit(runtime->failed_paths, a, b));
}

link_t peer_path_link(const kedge_runtime *runtime, memory_id_t from, memory_id_t to) {
  const machine_costs_t *costs = runtime->backend->machine.costs;
  return peer_path_may_exist(runtime, from, to) ? costs->links[from][to] : costs_through_host(costs, from, to);
}

/* Devices on one GPU, and those of the CPU backend, have no bus between them. */
bool peer_path_is_open(const kedge_runtime *runtime, memory_id_t device, memory_id_t peer) {
  const backend_t *backend = runtime->backend;
  if (!are_two_devices(device, peer)) return true;
  return peer_path_may_exist(runtime, device, peer) &&
         (!backend->ops->enable_peers || (backend->shares_memory[device] & bit(peer)) ||
          has_bit(runtime->working_paths, device, peer));
}

/* Opening ---------------------------------------------------------------------------------------------------------- */

/* The target is cleared first, since it may hold the pattern from an earlier check. */
static bool bytes_arrive(backend_t *backend, region_t to, region_t from) {
  unsigned char sent[PROBE_BYTES], received[PROBE_BYTES] = {0};
  for (size_t i = 0; i < PROBE_BYTES; i++) sent[i] = (unsigned char)(i | 1);
  const region_t host_sent = region_of_bytes(sent, PROBE_BYTES, MEMORY_PAGEABLE);
  const region_t host_received = region_of_bytes(received, PROBE_BYTES, MEMORY_PAGEABLE);
  const region_copy_t copies[] = {{to, host_received}, {from, host_sent}, {to, from}, {host_received, to}};
  for (size_t i = 0; i < COUNT_OF(copies); i++)
    if (backend_copy(backend, NO_WORKER, copies[i].to, copies[i].from, &(kedge_error){0})) return false;
  return memcmp(sent, received, PROBE_BYTES) == 0;
}

/* The blocks come from the pool, since a free may wait for the device. If that is lost, the caller's next call says so.
 */
static bool try_path(kedge_runtime *runtime, memory_id_t a, memory_id_t b) {
  backend_t *backend = runtime->backend;
  void *on_a = NULL, *on_b = NULL;
  kedge_error ignored;
  bool works = !backend->ops->enable_peers(backend, a, b, &ignored) &&
               !pool_take(&runtime->pool, a, PROBE_BYTES, &on_a, &ignored) &&
               !pool_take(&runtime->pool, b, PROBE_BYTES, &on_b, &ignored);
  const region_t near = region_of_bytes(on_a, PROBE_BYTES, a), far = region_of_bytes(on_b, PROBE_BYTES, b);
  works = works && bytes_arrive(backend, near, far) && bytes_arrive(backend, far, near);
  pool_give_back(&runtime->pool, on_a);
  pool_give_back(&runtime->pool, on_b);
  return works;
}

bool peer_path_open(kedge_runtime *runtime, memory_id_t a, memory_id_t b) {
  if (peer_path_is_open(runtime, a, b)) return true;
  if (!peer_path_may_exist(runtime, a, b)) return false;
  bool works = try_path(runtime, a, b);
  _Atomic uint64_t *masks = works ? runtime->working_paths : runtime->failed_paths;
  atomic_fetch_or(&masks[a], bit(b));
  atomic_fetch_or(&masks[b], bit(a));
  return works;
}

bool peer_paths_open_for(kedge_runtime *runtime, const program_t *program) {
  if (runtime->backend->machine.device_count == 1) return true;
  bool all_work = true;
  FOR_EACH (op, program->ops) {
    if (op->kind != OP_COPY && !op->dormant) continue;
    all_work &= peer_path_open(runtime, use_replica(program, op_use(program, op, 0))->memory,
                               use_replica(program, op_use(program, op, 1))->memory);
  }
  /* The load of a constant goes through the host by itself if its path is not open. */
  FOR_EACH (copy, program->constant_copies)
    peer_path_open(runtime, program->replicas.items[copy->replica].memory,
                   program->replicas.items[program->homes[copy->buffer].first].memory);
  return all_work;
}
