/* Device and pinned memory. Both are the host's heap, so the sanitizers watch what kernels touch. */
#include "driver.h"

#include <sys/mman.h>

enum { ALIGNMENT = 256, HOST = MAX_DEVICES };
static const size_t CAPACITY = (size_t)2 << 30; /* of each device, and of pinned memory */

static list_t allocations; /* by rising address */
static size_t used[HOST + 1];
/* Each device has one pool, whose handle is the address of its row here: the access of each other device. */
static unsigned char pool_access[MAX_DEVICES][MAX_DEVICES];

static size_t count_at_or_below(const void *address) {
  size_t low = 0;
  size_t high = allocations.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    const allocation_t *candidate = allocations.items[middle];
    if ((uintptr_t)candidate->base <= (uintptr_t)address) low = middle + 1;
    else high = middle;
  }
  return low;
}

static size_t offset_in(const allocation_t *memory, const void *address) {
  return (uintptr_t)address - (uintptr_t)memory->base;
}

/* The address just past an allocation counts as its own, since an empty view may lie there. */
static allocation_t *allocation_at(const void *address) {
  size_t below = count_at_or_below(address);
  allocation_t *found = below ? allocations.items[below - 1] : NULL;
  return found && offset_in(found, address) <= found->size ? found : NULL;
}

static size_t *usage_of(CUmemorytype type, CUcontext owner) {
  return &used[type == CU_MEMORYTYPE_HOST ? HOST : context_device(owner)];
}

static void add_allocation(allocation_t facts) {
  allocation_t *made = object_new(facts.type == CU_MEMORYTYPE_HOST ? PINNED_MEMORY : DEVICE_MEMORY, sizeof *made,
                                  context_current()->object.handle);
  facts.object = made->object;
  *made = facts;
  size_t index = count_at_or_below(made->base);
  list_add(&allocations, NULL);
  memmove(allocations.items + index + 1, allocations.items + index, (allocations.count - 1 - index) * sizeof(void *));
  allocations.items[index] = made;
}

/* Returns what it was. */
static allocation_t remove_allocation(const void *base, CUmemorytype type, unsigned origin) {
  allocation_t *ended = allocation_at(base);
  REQUIRE(ended && ended->base == base && ended->type == type &&
              (ended->origin == origin || (origin == ALLOCATED && ended->origin >= POOLED)),
          "%p is not a living allocation of this kind", base);
  REQUIRE(!engine_uses(ended->object.handle), "queued work still uses the memory at %p", base);
  size_t next = count_at_or_below(base);
  memmove(allocations.items + next - 1, allocations.items + next, (allocations.count - next) * sizeof(void *));
  allocations.count--;
  allocation_t facts = *ended;
  object_delete(&ended->object);
  return facts;
}

static CUresult allocate(CUmemorytype type, size_t size, bool portable, void **base) {
  size_t *usage = usage_of(type, context_current()->object.handle);
  if (!size) return CUDA_ERROR_INVALID_VALUE;
  /* The spare byte keeps one allocation's end from being another's start. */
  if (size > CAPACITY - *usage || posix_memalign(base, ALIGNMENT, size + 1)) return CUDA_ERROR_OUT_OF_MEMORY;
  *usage += size;
  memset(*base, DOUBLE_POISON, size);
  add_allocation((allocation_t){.base = *base, size, type, portable, ALLOCATED, CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
  return CUDA_SUCCESS;
}

/* A free may or may not wait for the context's work, so the double holds its caller to the worse of each. */
static CUresult release(CUmemorytype type, void *base) {
  allocation_t ended = remove_allocation(base, type, ALLOCATED);
  *usage_of(type, ended.object.owner) -= ended.size;
  free(base);
  return engine_drain(ended.object.owner);
}

const allocation_t *memory_use(work_t *user, const void *first, size_t bytes, const char *what) {
  const allocation_t *found = allocation_at(first);
  REQUIRE(found, "%s, %p, is pageable or freed memory", what, first);
  /* One copy may span mappings of virtual memory. */
  size_t held = found->size - offset_in(found, first);
  const allocation_t *next = found->origin == MAPPED && bytes > held ? allocation_at(found->base + found->size) : found;
  if (next != found && next->origin == MAPPED) memory_use(user, next->base, bytes - held, what);
  else
    REQUIRE(bytes <= held, "%s, %zu bytes at offset %zu, overruns its allocation of %zu", what, bytes,
            offset_in(found, first), found->size);
  REQUIRE(found->type == CU_MEMORYTYPE_DEVICE || found->portable || found->object.owner == user->context,
          "%s is pinned in another context, and not portable", what);
  list_add(&user->uses, found->object.handle);
  return found;
}

static unsigned access_from(const allocation_t *memory, CUcontext user) {
  CUdevice device = context_device(user), owner = context_device(memory->object.owner);
  if (device == owner) return memory->access;
  return memory->origin == MAPPED ? memory->peer_access[device] : pool_access[owner][device];
}

static bool has_no_context(const allocation_t *memory) { return memory->origin == MAPPED || memory->origin == POOLED; }

bool memory_is_barred(const allocation_t *memory, CUcontext user) {
  return has_no_context(memory) && !access_from(memory, user);
}

bool memory_has_room_for_context(CUdevice device) { return CAPACITY - used[device] >= (size_t)8 << 20; }

void memory_require_reach(const work_t *user, const allocation_t *memory, const char *what) {
  REQUIRE(memory->type == CU_MEMORYTYPE_HOST || context_reaches(user->context, memory->object.owner),
          "%s is on device %d, to which device %d has no peer access", what, context_device(memory->object.owner),
          context_device(user->context));
}

void double_leave_free(int device, size_t bytes) {
  driver_lock();
  used[device] = CAPACITY - bytes;
  driver_unlock();
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  ENTER(cuMemGetInfo);
  *free = CAPACITY - used[context_current()->device];
  *total = CAPACITY;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
  ENTER(cuMemAlloc);
  void *base = NULL;
  CUresult result = allocate(CU_MEMORYTYPE_DEVICE, bytesize, false, &base);
  *dptr = (uintptr_t)base;
  return result;
}

static CUresult allocate_from(unsigned origin, CUdeviceptr *dptr, size_t bytesize) {
  void *base = NULL;
  CUresult result = allocate(CU_MEMORYTYPE_DEVICE, bytesize, false, &base);
  if (!result) allocation_at(base)->origin = origin;
  *dptr = (uintptr_t)base;
  return result;
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags) {
  ENTER(cuMemAllocManaged);
  return flags == CU_MEM_ATTACH_GLOBAL ? allocate_from(MANAGED, dptr, bytesize) : CUDA_ERROR_NOT_SUPPORTED;
}

/* The memory is ready at once, and cuMemFree frees it. */
CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream) {
  ENTER(cuMemAllocAsync);
  REQUIRE(!stream_in_use(hStream)->capture.graph, "the double has no allocation nodes");
  return allocate_from(POOLED, dptr, bytesize);
}

static bool may_grant(CUdevice owner, const CUmemAccessDesc *desc) {
  return desc->location.type == CU_MEM_LOCATION_TYPE_DEVICE && device_exists(desc->location.id) &&
         (desc->location.id == owner || device_reaches(desc->location.id, owner));
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *map, size_t count) {
  ENTER(cuMemPoolSetAccess);
  size_t owner = ((uintptr_t)pool - (uintptr_t)pool_access) / sizeof *pool_access;
  REQUIRE(count == 1 && owner < MAX_DEVICES, "the double sets one device's access to one of its pools");
  if (!may_grant((CUdevice)owner, map)) return CUDA_ERROR_INVALID_DEVICE;
  pool_access[owner][map->location.id] = (unsigned char)map->flags;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) {
  ENTER(cuMemFree);
  return dptr ? release(CU_MEMORYTYPE_DEVICE, address_of(dptr)) : CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags) {
  ENTER(cuMemHostAlloc);
  return allocate(CU_MEMORYTYPE_HOST, bytesize, Flags & CU_MEMHOSTALLOC_PORTABLE, pp);
}

CUresult cuMemFreeHost(void *p) {
  ENTER(cuMemFreeHost);
  return p ? release(CU_MEMORYTYPE_HOST, p) : CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags) {
  ENTER(cuMemHostRegister);
  const allocation_t *last = allocation_at((char *)p + bytesize - 1);
  if (last && offset_in(last, (char *)p + bytesize - 1) < last->size) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  unsigned access =
      Flags & CU_MEMHOSTREGISTER_READ_ONLY ? CU_MEM_ACCESS_FLAGS_PROT_READ : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  add_allocation((allocation_t){.base = p, bytesize, CU_MEMORYTYPE_HOST, true, REGISTERED, access});
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p) {
  ENTER(cuMemHostUnregister);
  return engine_drain(remove_allocation(p, CU_MEMORYTYPE_HOST, REGISTERED).object.owner);
}

/* Virtual memory: a reservation is pages with no access, and a mapping belongs to the current context's device. ---- */

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags) {
  ENTER(cuMemAddressReserve);
  if (alignment || addr || flags) return CUDA_ERROR_NOT_SUPPORTED;
  void *reserved = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *ptr = (uintptr_t)reserved;
  return reserved == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
  ENTER(cuMemAddressFree);
  return munmap(address_of(ptr), size) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* The memory comes with its mapping, so a handle only holds its size. */
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *prop,
                     unsigned long long flags) {
  ENTER(cuMemCreate);
  *handle = size;
  return flags || prop->location.id != context_current()->device ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  ENTER(cuMemRelease);
  return handle ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  ENTER(cuMemMap);
  if (offset || flags || size != handle) return CUDA_ERROR_INVALID_VALUE;
  add_allocation((allocation_t){
      .base = address_of(ptr), size, CU_MEMORYTYPE_DEVICE, false, MAPPED, CU_MEM_ACCESS_FLAGS_PROT_NONE});
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
  ENTER(cuMemUnmap);
  remove_allocation(address_of(ptr), CU_MEMORYTYPE_DEVICE, MAPPED);
  return mprotect(address_of(ptr), size, PROT_NONE) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count) {
  ENTER(cuMemSetAccess);
  allocation_t *mapping = allocation_at(address_of(ptr));
  REQUIRE(count == 1 && mapping && mapping->origin == MAPPED && mapping->size == size,
          "the double sets one mapping's access");
  CUdevice owner = context_device(mapping->object.owner);
  if (!may_grant(owner, desc)) return CUDA_ERROR_INVALID_DEVICE;
  if (desc->location.id != owner) {
    mapping->peer_access[desc->location.id] = (unsigned char)desc->flags;
    return CUDA_SUCCESS;
  }
  mapping->access = desc->flags;
  _Static_assert(CU_MEM_ACCESS_FLAGS_PROT_READWRITE == (PROT_READ | PROT_WRITE), "the flags are mprotect's");
  return mprotect(mapping->base, size, (int)desc->flags) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* Attributes ------------------------------------------------------------------------------------------------------- */

/* The driver hands out allocations from larger mappings, so such a mapping reaches well past its allocation. */
static size_t mapping_size(const allocation_t *memory) {
  return memory->size && memory->origin == ALLOCATED ? memory->size + (1 << 20) : memory->size;
}

static void describe(const allocation_t *memory, CUdeviceptr pointer, CUpointer_attribute attribute, void *value) {
  CUcontext owner = memory->object.owner;
  /* A reservation is longer than a mapping in it. The double forgets by how much. */
  size_t range_size = memory->origin == MAPPED ? 64 * memory->size : memory->size;
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)value = memory->type; break;
  case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)value = has_no_context(memory) ? NULL : owner; break;
  case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
    *(void **)value = memory->origin == POOLED ? pool_access[context_device(owner)] : NULL;
    break;
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)value = owner ? context_device(owner) : CU_DEVICE_INVALID; break;
  case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: *(CUdeviceptr *)value = memory->type ? pointer : 0; break;
  case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)value = memory->origin == MANAGED; break;
  case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
    *(unsigned *)value =
        has_no_context(memory) ? access_from(memory, context_current()->object.handle) : memory->access;
    break;
  case CU_POINTER_ATTRIBUTE_BUFFER_ID: *(unsigned long long *)value = (uintptr_t)memory->object.handle; break;
  case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)value = (uintptr_t)memory->base; break;
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)value = range_size; break;
  case CU_POINTER_ATTRIBUTE_MAPPING_SIZE: *(size_t *)value = mapping_size(memory); break;
  default: violation("the double has no pointer attribute %d", (int)attribute);
  }
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes, void **data, CUdeviceptr ptr) {
  ENTER(cuPointerGetAttributes);
  static const allocation_t PAGEABLE;
  const allocation_t *found = allocation_at(address_of(ptr));
  if (!found || offset_in(found, address_of(ptr)) == found->size) found = &PAGEABLE;
  for (unsigned i = 0; i < numAttributes; i++) describe(found, ptr, attributes[i], data[i]);
  return CUDA_SUCCESS;
}
