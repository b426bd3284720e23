/* Launches that need more than the driver gives by default: much shared memory, clusters, or a cooperative grid. */
#include "backend/cuda/kernels.h"

#include <inttypes.h>

/* A kernel must opt in to go past either of these, since not every GPU can. */
enum { PORTABLE_CLUSTER_BLOCKS = 8, DEFAULT_SHARED_BYTES = 48 << 10 };

static CUlaunchAttribute cluster_attribute(kedge_dim cluster) {
  return (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                             .value.clusterDim = {cluster.x, cluster.y, cluster.z}};
}

launch_attributes_t cuda_launch_attributes(const kernel_facts_t *kernel, const node_decl_t *node) {
  launch_attributes_t attributes = {0};
  if (node->cluster[0]) attributes.items[attributes.count++] = cluster_attribute(node_cluster(node));
  if (node->cooperative || kernel->synchronizes_grid)
    attributes.items[attributes.count++] =
        (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
  return attributes;
}

/* How many of the node's blocks the device can hold at once. `cluster` is zero if there is none. */
static uint64_t count_resident_blocks(cuda_scope_t *scope, CUfunction function, const node_decl_t *node,
                                      kedge_dim cluster) {
  int count = 0;
  if (!cluster.x) {
    (void)CUDA(scope, cuOccupancyMaxActiveBlocksPerMultiprocessor, &count, function, (int)dim_volume(node->block),
               node->shared_bytes);
    return (uint64_t)count * scope->cuda->base.machine.devices[scope->device].multiprocessors;
  }
  if (dim_volume(cluster) > PORTABLE_CLUSTER_BLOCKS)
    (void)CUDA(scope, cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  CUlaunchAttribute attribute = cluster_attribute(cluster);
  const CUlaunchConfig config = {node->grid.x,  node->grid.y,       node->grid.z,        node->block.x, node->block.y,
                                 node->block.z, node->shared_bytes, .attrs = &attribute, .numAttrs = 1};
  (void)CUDA(scope, cuOccupancyMaxActiveClusters, &count, function, &config);
  if (scope->result == CUDA_ERROR_INVALID_CLUSTER_SIZE) cuda_clear_error(scope, NULL);
  return (uint64_t)count * dim_volume(cluster);
}

static kedge_status check_compiled_cluster(kedge_dim compiled, const node_decl_t *node, kedge_error *error) {
  kedge_dim given = node_cluster(node);
  if (given.x && memcmp(&given, &compiled, sizeof given) != 0)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "its kernel was compiled for clusters of %u x %u x %u: give that `cluster`, or none", compiled.x,
                     compiled.y, compiled.z);
  if (!node->sized_launch && !dim_divides(compiled, node->grid)) /* Otherwise the driver judges each launch. */
    return error_set(
        error, KEDGE_ERROR_INVALID,
        "its kernel was compiled for clusters of %u x %u x %u, which do not divide its grid of %u x %u x %u",
        compiled.x, compiled.y, compiled.z, node->grid.x, node->grid.y, node->grid.z);
  return KEDGE_OK;
}

/* Other plans share the function, so it gets all that the device allows, and never less. */
static kedge_status allow_shared_memory(cuda_backend_t *cuda, const cuda_functions_t *functions, int device,
                                        kedge_error *error) {
  const CUfunction entries[] = {functions->variants[VARIANT_PLAIN], functions->batched};
  cuda_scope_t scope = cuda_enter(cuda, device);
  for (size_t i = 0; i < COUNT_OF(entries) && entries[i]; i++) {
    int static_bytes = cuda_function_attribute(&scope, entries[i], CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    int most = (int)cuda->base.machine.devices[device].max_shared_bytes - static_bytes;
    (void)CUDA(&scope, cuFuncSetAttribute, entries[i], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most);
  }
  return cuda_leave(&scope, error);
}

static kedge_status allow_plain_launch(backend_t *base, const kernel_facts_t *kernel, const node_decl_t *node,
                                       int device, kedge_error *error) {
  const cuda_functions_t *functions = &((const cuda_kernel_t *)kernel->loaded)->functions[device];
  if (node->shared_bytes + kernel->static_shared_bytes > DEFAULT_SHARED_BYTES) {
    kedge_status status = allow_shared_memory(cuda_of(base), functions, device, error);
    if (status) return status;
  }
  bool cooperative = node->cooperative || kernel->synchronizes_grid;
  kedge_dim cluster = functions->cluster.x ? functions->cluster : node_cluster(node);
  if (!cluster.x && !cooperative) return KEDGE_OK;
  if (functions->cluster.x && check_compiled_cluster(functions->cluster, node, error)) return KEDGE_ERROR_INVALID;
  if (cluster.x && base->machine.devices[device].lacks_clusters)
    return error_set(error, KEDGE_ERROR_UNSUPPORTED, "device %d has no clusters, which need compute capability 9.0",
                     device);
  if (cooperative && !cuda_of(base)->devices[device].has_cooperative_launch)
    return error_set(error, KEDGE_ERROR_UNSUPPORTED, "device %d cannot launch a cooperative grid", device);

  cuda_scope_t scope = cuda_enter(cuda_of(base), device);
  uint64_t resident = count_resident_blocks(&scope, functions->variants[VARIANT_PLAIN], node, cluster);
  kedge_status status = cuda_leave(&scope, error);
  if (status) return status;
  uint64_t needed = dim_volume(cooperative ? node->grid : cluster);
  if (needed <= resident) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_LIMIT,
                   "its %s of %" PRIu64 " blocks must be resident all at once, and device %d holds %" PRIu64
                   " such blocks: use fewer or smaller blocks, or less shared memory",
                   cooperative ? "cooperative grid" : "cluster", needed, device, resident);
}

kedge_status cuda_allow_launch(backend_t *base, const kernel_facts_t *kernel, const node_decl_t *node, int device,
                               kedge_error *error) {
  kedge_status status = allow_plain_launch(base, kernel, node, device, error);
  if (status || !kernel->checked || kernel->checked->declined.why) return status;
  return cuda_allow_checked(cuda_of(base), kernel->loaded, device, error);
}
