#include "model/fitness.h"

static bool exceeds(kedge_dim a, kedge_dim b) { return a.x > b.x || a.y > b.y || a.z > b.z; }

fitness_t fitness_on(const machine_t *machine, const kernel_facts_t *kernel, const node_decl_t *node, int device) {
  const device_facts_t *limits = &machine->devices[device];
  if (kernel->lacks_code & bit((unsigned)device)) return LACKS_CODE;
  if (exceeds(node->block, limits->max_block) || dim_volume(node->block) > kernel_max_threads(kernel, device))
    return BLOCK_TOO_LARGE;
  if (exceeds(node->grid, limits->max_grid)) return GRID_TOO_LARGE;
  return node->shared_bytes + kernel->static_shared_bytes > limits->max_shared_bytes ? TOO_MUCH_SHARED_MEMORY : FITS;
}

/* Only the backend knows how many blocks a device holds at once, and it is asked after placement. So a cooperative grid
 * keeps to the devices that have a multiprocessor for each block, or else to the largest. */
static uint64_t best_for_groups(const machine_t *machine, const node_decl_t *node, bool cooperative, uint64_t devices) {
  uint64_t capable = devices, largest = 0;
  FOR_DEVICES (device, devices)
    if (node->cluster[0] && machine->devices[device].lacks_clusters) capable &= ~bit((unsigned)device);
  if (!capable) return devices; /* The backend refuses the node, and says why. */
  if (!cooperative) return capable;
  FOR_DEVICES (device, capable) largest = MAX(largest, machine->devices[device].multiprocessors);
  FOR_DEVICES (device, capable)
    if (machine->devices[device].multiprocessors < MIN(largest, dim_volume(node->grid)))
      capable &= ~bit((unsigned)device);
  return capable;
}

uint64_t fit_devices(const machine_t *machine, const kernel_facts_t *kernel, const node_decl_t *node) {
  uint64_t devices = 0;
  FOR_DEVICES (device, kernel->devices & machine_all_devices(machine))
    if (fitness_on(machine, kernel, node, (int)device) == FITS) devices |= bit((unsigned)device);
  bool cooperative = node->cooperative || kernel->synchronizes_grid;
  return cooperative || node->cluster[0] ? best_for_groups(machine, node, cooperative, devices) : devices;
}
