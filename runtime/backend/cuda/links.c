/* Learns which devices can reach each other, and derives the cost model's figures from what the driver reports. Nothing
 * is launched or timed, so one machine always gives the same plans. */
#include "backend/cuda/cuda_backend.h"

/* Rates in bytes a microsecond, each way, by the first architecture that has them. The driver reports neither the
 * generation nor the width of a link, so these assume a full one, of the GPU's own generation. */
typedef struct {
  unsigned arch;
  float pcie_rate, nvlink_rate;
} generation_t;
static const generation_t GENERATIONS[] = {
    {90, 5e4F, 3e5F}, {86, 2.5e4F, 5e4F}, {80, 2.5e4F, 2.5e5F}, {0, 1.2e4F, 5e4F}};

/* A GPU runs one context at a time, so work that passes between two of them waits for a switch. This was measured on an
 * H200. */
static const float CONTEXT_SWITCH_US = 142;

/* GPUs of one model differ a little in their clocks. Above this fraction of the fastest one's speed, a GPU counts as
 * just as fast, so that shards stay even. */
static const double ALIKE_SPEED = 0.9;

static const generation_t *generation_of(const cuda_device_t *device) {
  const generation_t *generation = GENERATIONS;
  while (generation->arch > device->arch) generation++;
  return generation;
}

static bool share_a_gpu(const cuda_backend_t *cuda, int a, int b) {
  return cuda->devices[a].ordinal == cuda->devices[b].ordinal;
}

/* Speeds ----------------------------------------------------------------------------------------------------------- */

/* Memory moves data twice in each cycle. The driver gives clocks in kilohertz, and the bus in bits. */
static double memory_rate_of(cuda_scope_t *scope, int device) {
  double cycles_per_us = cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) / 1e3;
  return 2 * cycles_per_us * cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
}

/* Only its ratio to another GPU's means anything. */
static double arithmetic_rate_of(cuda_scope_t *scope, int device) {
  unsigned arch = scope->cuda->devices[device].arch;
  double lanes = arch == 60 || (arch >= 70 && arch <= 80) ? 64 : 128;
  return lanes * scope->cuda->base.machine.devices[device].multiprocessors *
         cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
}

/* A kernel may be bound by memory or by arithmetic, so a GPU is judged by its weaker side. If the driver leaves out a
 * figure, the GPUs count as alike. */
static void learn_speeds(cuda_scope_t *scope) {
  machine_costs_t *costs = &scope->cuda->base.costs;
  const int count = scope->cuda->base.machine.device_count;
  double memory[MAX_DEVICES], arithmetic[MAX_DEVICES], speeds[MAX_DEVICES];
  double best_memory = 0, best_arithmetic = 0, best_speed = 0;
  for (int device = 0; device < count; device++) {
    memory[device] = memory_rate_of(scope, device);
    arithmetic[device] = arithmetic_rate_of(scope, device);
    if (memory[device] <= 0 || arithmetic[device] <= 0) return;
    best_memory = MAX(best_memory, memory[device]);
    best_arithmetic = MAX(best_arithmetic, arithmetic[device]);
  }
  for (int device = 0; device < count; device++) {
    speeds[device] = MIN(memory[device] / best_memory, arithmetic[device] / best_arithmetic);
    if (speeds[device] > best_speed) costs->memory_rate = memory[device];
    best_speed = MAX(best_speed, speeds[device]);
  }
  for (int device = 0; device < count; device++) {
    costs->speeds[device] = speeds[device] > ALIKE_SPEED * best_speed ? 1 : (float)(speeds[device] / best_speed);
    costs->links[device][device].rate = (float)(memory[device] / 2);
  }
}

/* Links ------------------------------------------------------------------------------------------------------------ */

/* A failure only means that there is no such path. */
static bool can_access(cuda_scope_t *scope, const cuda_device_t *device, const cuda_device_t *peer) {
  int possible = 0;
  if (scope->result) return false;
  if (CUDA(scope, cuDeviceCanAccessPeer, &possible, device->handle, peer->handle)) return possible;
  cuda_clear_error(scope, NULL);
  return false;
}

/* NVLink carries every atomic operation and PCIe does not, which is how the driver tells them apart. */
static bool has_nvlink(cuda_scope_t *scope, const cuda_device_t *device, const cuda_device_t *peer) {
  int has_atomics = 0;
  if (scope->result) return false;
  if (CUDA(scope, cuDeviceGetP2PAttribute, &has_atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
           device->handle, peer->handle))
    return has_atomics;
  cuda_clear_error(scope, NULL);
  return false;
}

static void learn_pair(cuda_scope_t *scope, int device, int peer, bool no_peers) {
  cuda_backend_t *cuda = scope->cuda;
  const cuda_device_t *near = &cuda->devices[device], *far = &cuda->devices[peer];
  machine_costs_t *costs = &cuda->base.costs;
  if (share_a_gpu(cuda, device, peer)) {
    cuda->base.shares_memory[device] |= bit((unsigned)peer);
    costs->links[device][peer] = (link_t){CONTEXT_SWITCH_US, costs->links[device][device].rate};
    if (!no_peers) cuda->base.machine.devices[device].peers |= bit((unsigned)peer);
    return;
  }
  if (no_peers || !can_access(scope, near, far)) return;
  cuda->base.machine.devices[device].peers |= bit((unsigned)peer);
  const generation_t *a = generation_of(near), *b = generation_of(far);
  costs->links[device][peer].rate =
      has_nvlink(scope, near, far) ? MIN(a->nvlink_rate, b->nvlink_rate) : MIN(a->pcie_rate, b->pcie_rate);
  costs->links[peer][device] = costs->links[device][peer]; /* One device's access serves copies both ways. */
}

/* With one GPU there is no placement to guide, and asking for clocks is slow. So it keeps the figures of an H100. */
void cuda_learn_links(cuda_scope_t *scope, bool no_peers) {
  cuda_backend_t *cuda = scope->cuda;
  machine_costs_t *costs = &cuda->base.costs;
  const int count = cuda->base.machine.device_count;
  const machine_rates_t reference = NVLINK_RATES;
  cuda->base.machine.costs = costs;
  costs_set_uniform(costs, count, reference);
  bool has_several_gpus = false;
  for (int device = 1; device < count; device++) has_several_gpus |= !share_a_gpu(cuda, 0, device);
  if (has_several_gpus) learn_speeds(scope);
  for (int device = 0; device < count; device++) {
    if (has_several_gpus)
      costs_set_host_link(costs, device, (link_t){reference.copy_us, generation_of(&cuda->devices[device])->pcie_rate});
    for (int peer = 0; peer < count; peer++)
      if (peer != device) learn_pair(scope, device, peer, no_peers);
  }
}

/* Peer access ------------------------------------------------------------------------------------------------------ */

/* Access is never disabled again, since the application may rely on it too. */
static void enable_access(cuda_scope_t *scope, int device, int peer) {
  if (!(scope->cuda->base.machine.devices[device].peers & bit((unsigned)peer))) return;
  cuda_use(scope, device);
  (void)CUDA(scope, cuCtxEnablePeerAccess, scope->cuda->devices[peer].context, 0);
  if (scope->result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) cuda_clear_error(scope, NULL);
}

kedge_status cuda_enable_peers(backend_t *base, int device, int peer, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda_of(base), device);
  enable_access(&scope, device, peer);
  enable_access(&scope, peer, device);
  return cuda_leave(&scope, error);
}
