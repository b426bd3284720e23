/* Device and pinned memory. Both are the host's heap, so the sanitizers watch what kernels touch. */
#include "driver.h"

enum { ALIGNMENT = 256, HOST = MAX_DEVICES };
static const size_t CAPACITY = (size_t)2 << 30; /* of each device, and of pinned memory */

static list allocations; /* by rising address */
static size_t used[HOST + 1];

static size_t count_at_or_below(const void *address) {
  size_t low = 0;
  size_t high = allocations.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    const allocation *candidate = allocations.items[middle];
    if ((uintptr_t)candidate->base <= (uintptr_t)address) low = middle + 1;
    else high = middle;
  }
  return low;
}

static size_t offset_in(const allocation *memory, const void *address) {
  return (uintptr_t)address - (uintptr_t)memory->base;
}

/* The address just past an allocation counts as its own, since an empty view may lie there. */
static allocation *allocation_at(const void *address) {
  size_t below = count_at_or_below(address);
  allocation *found = below ? allocations.items[below - 1] : NULL;
  return found && offset_in(found, address) <= found->size ? found : NULL;
}

static CUdevice device_of(CUcontext owner) { return ((const context *)object_of(CONTEXT, owner))->device; }

static size_t *usage_of(CUmemorytype type, CUcontext owner) {
  return &used[type == CU_MEMORYTYPE_HOST ? HOST : device_of(owner)];
}

static CUresult allocate(CUmemorytype type, size_t size, bool portable, void **base) {
  CUcontext owner = context_current()->object.handle;
  size_t *usage = usage_of(type, owner);
  if (!size) return CUDA_ERROR_INVALID_VALUE;
  /* The spare byte keeps one allocation's end from being another's start. */
  if (size > CAPACITY - *usage || posix_memalign(base, ALIGNMENT, size + 1)) return CUDA_ERROR_OUT_OF_MEMORY;
  *usage += size;
  memset(*base, DOUBLE_POISON, size);
  allocation *made = object_new(type == CU_MEMORYTYPE_HOST ? PINNED_MEMORY : DEVICE_MEMORY, sizeof *made, owner);
  *made = (allocation){made->object, *base, size, type, portable};
  size_t index = count_at_or_below(*base);
  list_add(&allocations, NULL);
  memmove(allocations.items + index + 1, allocations.items + index, (allocations.count - 1 - index) * sizeof(void *));
  allocations.items[index] = made;
  return CUDA_SUCCESS;
}

/* A free may or may not wait for the context's work, so the double holds its caller to the worse of each. */
static CUresult release(CUmemorytype type, void *base) {
  allocation *ended = allocation_at(base);
  REQUIRE(ended && ended->base == base && ended->type == type, "%p is not a living allocation of this kind", base);
  REQUIRE(!engine_uses(ended->object.handle), "queued work still uses the memory at %p", base);
  CUcontext owner = ended->object.owner;
  *usage_of(type, owner) -= ended->size;
  size_t next = count_at_or_below(base);
  memmove(allocations.items + next - 1, allocations.items + next, (allocations.count - next) * sizeof(void *));
  allocations.count--;
  object_delete(&ended->object);
  free(base);
  return engine_drain(owner);
}

const allocation *memory_use(work *user, const void *first, size_t bytes, const char *what) {
  const allocation *found = allocation_at(first);
  REQUIRE(found, "%s, %p, is pageable or freed memory", what, first);
  REQUIRE(bytes <= found->size - offset_in(found, first), "%s, %zu bytes at offset %zu, overruns its allocation of %zu",
          what, bytes, offset_in(found, first), found->size);
  REQUIRE(found->type == CU_MEMORYTYPE_DEVICE || found->portable || found->object.owner == user->context,
          "%s is pinned in another context, and not portable", what);
  list_add(&user->uses, found->object.handle);
  return found;
}

void memory_require_reach(const work *user, const allocation *memory, const char *what) {
  REQUIRE(memory->type == CU_MEMORYTYPE_HOST || context_reaches(user->context, memory->object.owner),
          "%s is on device %d, to which device %d has no peer access", what, device_of(memory->object.owner),
          device_of(user->context));
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  ENTER(MemGetInfo);
  *free = CAPACITY - used[context_current()->device];
  *total = CAPACITY;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
  ENTER(MemAlloc);
  void *base = NULL;
  CUresult result = allocate(CU_MEMORYTYPE_DEVICE, bytesize, false, &base);
  *dptr = (uintptr_t)base;
  return result;
}

CUresult cuMemFree(CUdeviceptr dptr) {
  ENTER(MemFree);
  return dptr ? release(CU_MEMORYTYPE_DEVICE, address_of(dptr)) : CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags) {
  ENTER(MemHostAlloc);
  return allocate(CU_MEMORYTYPE_HOST, bytesize, Flags & CU_MEMHOSTALLOC_PORTABLE, pp);
}

CUresult cuMemFreeHost(void *p) {
  ENTER(MemFreeHost);
  return p ? release(CU_MEMORYTYPE_HOST, p) : CUDA_SUCCESS;
}

static void describe(const allocation *memory, CUpointer_attribute attribute, void *value) {
  CUcontext owner = memory->object.owner;
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)value = memory->type; break;
  case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)value = owner; break;
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)value = owner ? device_of(owner) : CU_DEVICE_INVALID; break;
  case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)value = 0; break;
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)value = (uintptr_t)memory->base; break;
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)value = memory->size; break;
  default: violation("the double has no pointer attribute %d", (int)attribute);
  }
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes, void **data, CUdeviceptr ptr) {
  ENTER(PointerGetAttributes);
  static const allocation PAGEABLE;
  const allocation *found = allocation_at(address_of(ptr));
  if (!found || offset_in(found, address_of(ptr)) == found->size) found = &PAGEABLE;
  for (unsigned i = 0; i < numAttributes; i++) describe(found, attributes[i], data[i]);
  return CUDA_SUCCESS;
}
