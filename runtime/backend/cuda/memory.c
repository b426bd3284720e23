/* Device and pinned memory: allocating, locating and copying it. */
#include "backend/cuda/cuda_backend.h"

#include <unistd.h>

static CUdeviceptr address_of(const void *pointer) { return (CUdeviceptr)(uintptr_t)pointer; }

kedge_status cuda_alloc(backend_t *base, memory_id_t memory, size_t bytes, void **result, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda_of(base), memory_is_device(memory) ? memory : 0);
  CUdeviceptr address;
  if (!memory_is_device(memory)) (void)CUDA(&scope, cuMemHostAlloc, result, bytes, CU_MEMHOSTALLOC_PORTABLE);
  else if (CUDA(&scope, cuMemAlloc, &address, bytes)) memcpy(result, &address, sizeof address);
  return cuda_leave(&scope, error);
}

void cuda_free(backend_t *base, memory_id_t memory, void *block, size_t bytes) {
  (void)bytes;
  cuda_scope_t scope = cuda_enter(cuda_of(base), memory_is_device(memory) ? memory : 0);
  if (memory_is_device(memory)) CUDA_ANYWAY(&scope, cuMemFree, address_of(block));
  else CUDA_ANYWAY(&scope, cuMemFreeHost, block);
  cuda_leave(&scope, NULL);
}

/* Memory from one of CUDA's memory pools has no context, and so belongs to the first device on its GPU. */
static memory_id_t device_of(const cuda_backend_t *cuda, CUcontext context, int ordinal) {
  memory_id_t found = MEMORY_NONE;
  for (int device = cuda->base.machine.device_count - 1; device >= 0; device--) {
    if (cuda->devices[device].context == context) return (memory_id_t)device;
    if (cuda->devices[device].ordinal == ordinal) found = (memory_id_t)device;
  }
  return found;
}

/* What the driver says about an address. All is zero for memory that it does not know. */
typedef struct {
  unsigned type, managed, access;
  CUcontext context;
  CUmemoryPool pool;
  int ordinal;
  CUdeviceptr range, mapping;
  size_t range_size, mapping_size;
  unsigned long long id;
} pointer_facts_t;

static pointer_facts_t describe_pointer(cuda_scope_t *scope, const void *pointer) {
  CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,       CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                  CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,      CU_POINTER_ATTRIBUTE_CONTEXT,
                                  CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                  CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,  CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                  CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
                                  CU_POINTER_ATTRIBUTE_BUFFER_ID};
  pointer_facts_t facts = {0};
  void *answers[] = {&facts.type,  &facts.managed,    &facts.access,  &facts.context,      &facts.pool, &facts.ordinal,
                     &facts.range, &facts.range_size, &facts.mapping, &facts.mapping_size, &facts.id};
  (void)CUDA(scope, cuPointerGetAttributes, COUNT_OF(wanted), wanted, answers, address_of(pointer));
  return facts;
}

/* Virtual memory is the kind with neither a context nor a pool. Its range is all that was reserved, mapped or not, and
 * its access is that of the device whose context is current. */
static location_t locate_virtual(cuda_scope_t *scope, const void *pointer, memory_id_t memory, pointer_facts_t facts) {
  if (memory_is_device(memory) && memory != scope->device) {
    cuda_use(scope, memory);
    facts = describe_pointer(scope, pointer);
  }
  if (facts.access == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE) return (location_t){.memory = MEMORY_PAGEABLE};
  return (location_t){memory, facts.mapping + facts.mapping_size, facts.id,
                      .read_only = facts.access == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ, .may_continue = true};
}

/* On such a GPU, any running kernel may be using all managed memory, whether or not it was given any. */
static bool any_gpu_locks_managed_memory(cuda_scope_t *scope) {
  for (int device = 0; device < scope->cuda->base.machine.device_count; device++)
    if (!cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)) return true;
  return false;
}

static location_t locate(cuda_scope_t *scope, const void *pointer) {
  pointer_facts_t facts = describe_pointer(scope, pointer);
  if (!facts.type) return (location_t){.memory = MEMORY_PAGEABLE};
  /* Managed memory counts as pageable: the host can touch it, and a copy from it may block. */
  memory_id_t memory = MEMORY_PINNED;
  if (facts.managed) memory = MEMORY_PAGEABLE;
  else if (facts.type != CU_MEMORYTYPE_HOST) memory = device_of(scope->cuda, facts.context, facts.ordinal);
  if (memory != MEMORY_NONE && !facts.managed && !facts.context && !facts.pool)
    return locate_virtual(scope, pointer, memory, facts);

  location_t found = {memory, facts.range + facts.range_size, facts.id};
  found.excludes_host = facts.managed && any_gpu_locks_managed_memory(scope);
  if (memory == MEMORY_PINNED) {
    /* A registered range is mapped to the end of its last page. A mapping that goes further is a block from which the
     * driver hands out allocations, so what follows the range is not the user's. */
    found.may_continue = facts.mapping + facts.mapping_size < found.end + (size_t)sysconf(_SC_PAGESIZE);
    found.read_only = facts.access == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ;
  }
  return found;
}

kedge_status cuda_locate(backend_t *base, const void *pointer, location_t *found, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda_of(base), 0);
  *found = locate(&scope, pointer);
  return cuda_leave(&scope, error);
}

kedge_status cuda_clear(backend_t *base, int device, void *block, size_t bytes, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda_of(base), device);
  cuda_stream_t *stream = cuda_take_stream(&scope, device, false);
  if (stream && CUDA(&scope, cuMemsetD8Async, address_of(block), 0, bytes, stream->handle))
    (void)CUDA(&scope, cuStreamSynchronize, stream->handle);
  cuda_give_stream(scope.cuda, stream);
  return cuda_leave(&scope, error);
}

/* Peer access does not cover memory from a pool or virtual memory. A copy on a stream then goes through the host, but a
 * graph's node is refused. So this gives the device access to the pool, or the same rights to each mapping as its
 * owner has. That is never taken back. */
void cuda_grant_access(cuda_scope_t *scope, region_t region) {
  const cuda_device_t *devices = scope->cuda->devices;
  const int device = scope->device;
  if (!memory_is_device(region.memory) || devices[region.memory].ordinal == devices[device].ordinal) return;
  const char *end = region.data + (region.rows - 1) * region.pitch + region.row_bytes;
  for (const char *at = region.data; at < end && !scope->result;) {
    const pointer_facts_t facts = describe_pointer(scope, at);
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, devices[device].ordinal},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (facts.pool) (void)CUDA(scope, cuMemPoolSetAccess, facts.pool, &access, 1);
    if (facts.pool || facts.context) return;
    cuda_use(scope, region.memory);
    const pointer_facts_t owned = describe_pointer(scope, at);
    cuda_use(scope, device);
    if (owned.mapping + owned.mapping_size <= address_of(at)) return;
    access.flags = (CUmemAccess_flags)owned.access;
    if (owned.access & ~facts.access) (void)CUDA(scope, cuMemSetAccess, owned.mapping, owned.mapping_size, &access, 1);
    at += owned.mapping + owned.mapping_size - address_of(at);
  }
}

/* The driver's three descriptions of a rectangular copy share these fields. */
#define COPY_FIELDS(to, from)                                                                                         \
  .srcMemoryType = memory_is_device((from).memory) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,                       \
  .srcHost = memory_is_device((from).memory) ? NULL : (from).data,                                                    \
  .srcDevice = memory_is_device((from).memory) ? address_of((from).data) : 0,                                         \
  .srcPitch = (from).rows > 1 ? (from).pitch : 0,                                                                     \
  .dstMemoryType = memory_is_device((to).memory) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,                         \
  .dstHost = memory_is_device((to).memory) ? NULL : (to).data,                                                        \
  .dstDevice = memory_is_device((to).memory) ? address_of((to).data) : 0, .dstPitch = (to).rows > 1 ? (to).pitch : 0, \
  .WidthInBytes = (to).row_bytes, .Height = (to).rows

CUDA_MEMCPY3D cuda_copy_node(region_t to, region_t from) { return (CUDA_MEMCPY3D){COPY_FIELDS(to, from), .Depth = 1}; }

static bool is_of_other_context(cuda_scope_t *scope, CUmemorytype type, const void *host, CUdeviceptr device) {
  if (type == CU_MEMORYTYPE_ARRAY) return false;
  CUcontext owner = describe_pointer(scope, type == CU_MEMORYTYPE_HOST ? host : (const void *)device).context;
  return owner && owner != scope->cuda->devices[scope->device].context;
}

bool cuda_copy_leaves_context(cuda_scope_t *scope, const CUDA_MEMCPY3D *copy) {
  return is_of_other_context(scope, copy->srcMemoryType, copy->srcHost, copy->srcDevice) ||
         is_of_other_context(scope, copy->dstMemoryType, copy->dstHost, copy->dstDevice);
}

void cuda_copy_async(cuda_scope_t *scope, const cuda_stream_t *stream, region_t to, region_t from) {
  const cuda_device_t *devices = scope->cuda->devices;
  bool peers = memory_is_device(to.memory) && memory_is_device(from.memory) && to.memory != from.memory;
  CUcontext to_context = peers ? devices[to.memory].context : NULL;
  CUcontext from_context = peers ? devices[from.memory].context : NULL;
  cuda_use(scope, stream->device);
  if (to.rows > 1 && MAX(to.pitch, from.pitch) <= devices[stream->device].max_pitch) {
    const CUDA_MEMCPY3D_PEER between = {COPY_FIELDS(to, from), .Depth = 1, .srcContext = from_context,
                                        .dstContext = to_context};
    const CUDA_MEMCPY2D within = {COPY_FIELDS(to, from)};
    if (peers ? CUDA(scope, cuMemcpy3DPeerAsync, &between, stream->handle)
              : CUDA(scope, cuMemcpy2DAsync, &within, stream->handle))
      return;
    /* The driver refuses some pitches, and then the rows are copied one by one. */
    if (scope->result == CUDA_ERROR_INVALID_VALUE) cuda_clear_error(scope, NULL);
  }
  for (size_t y = 0; y < to.rows && !scope->result; y++) {
    CUdeviceptr target = address_of(to.data + y * to.pitch), source = address_of(from.data + y * from.pitch);
    if (peers)
      (void)CUDA(scope, cuMemcpyPeerAsync, target, to_context, source, from_context, to.row_bytes, stream->handle);
    else (void)CUDA(scope, cuMemcpyAsync, target, source, to.row_bytes, stream->handle);
  }
}
