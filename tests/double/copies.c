/* Copies and memsets. Every form of copy is first put as two sides and a shape. */
#include "driver.h"

typedef struct {
  CUmemorytype type;
  const void *host;
  CUdeviceptr device;
  size_t x, y, pitch;
  CUcontext context; /* peer copies name it */
} side_t;

#define SIDE(copy, which, owner)                                                                            \
  ((side_t){(copy)->which##MemoryType, (copy)->which##Host, (copy)->which##Device, (copy)->which##XInBytes, \
            (copy)->which##Y, (copy)->which##Pitch, owner})

static operand_t operand_of(work_t *copy, side_t given, const char *what) {
  size_t width = copy->copy.width;
  size_t rows = copy->copy.rows;
  if (rows > 1 || given.pitch) {
    REQUIRE(given.pitch >= width + given.x, "%s has a pitch of %zu, less than its row", what, given.pitch);
    REQUIRE(given.pitch <= MAX_PITCH, "%s has a pitch of %zu, above the device's limit", what, given.pitch);
  }
  uint64_t base = given.type == CU_MEMORYTYPE_HOST ? (uintptr_t)given.host : given.device;
  void *first = address_of(base + given.y * given.pitch + given.x);
  const allocation_t *memory = memory_use(copy, first, (rows - 1) * given.pitch + width, what);
  REQUIRE(given.type == CU_MEMORYTYPE_UNIFIED || given.type == memory->type, "%s is not of the memory type given",
          what);
  REQUIRE(!given.context || memory->type == CU_MEMORYTYPE_HOST || given.context == memory->object.owner,
          "%s is not in the context given", what);
  return (operand_t){first, given.pitch, memory->type, memory->object.owner, memory_is_barred(memory, copy->context)};
}

static void copy_execute(const work_t *copy) {
  const operand_t *from = &copy->copy.from;
  const operand_t *to = &copy->copy.to;
  REQUIRE(!copy->uses_table || memcmp(copy->copy.queued_bytes, from->data, copy->copy.width) == 0,
          "the source of a table's upload changed while the upload was queued");
  for (size_t row = 0; row < copy->copy.rows; row++)
    memcpy(to->data + row * to->pitch, from->data + row * from->pitch, copy->copy.width);
}

static work_t *copy_new(CUcontext owner, side_t source, side_t destination, size_t width, size_t rows) {
  work_t *copy = work_new(WORK_COPY, owner);
  copy->execute = copy_execute;
  copy->copy.width = width;
  copy->copy.rows = rows;
  operand_t from = copy->copy.from = operand_of(copy, source, "the source");
  operand_t to = copy->copy.to = operand_of(copy, destination, "the destination");
  /* The driver would stage such a copy itself, perhaps blocking; kedge plans that trip through the host. */
  REQUIRE(from.type == CU_MEMORYTYPE_HOST || to.type == CU_MEMORYTYPE_HOST ||
              context_reaches(from.context, to.context) || context_reaches(to.context, from.context),
          "no peer access is enabled between the two devices of this copy");
  if (from.type == CU_MEMORYTYPE_DEVICE && to.type == CU_MEMORYTYPE_DEVICE &&
      device_path(context_device(from.context), context_device(to.context)) == DOUBLE_DROPS_COPIES)
    copy->execute = NULL;
  return copy;
}

bool copy_leaves_context(const work_t *copy) {
  return copy->copy.from.context != copy->context || copy->copy.to.context != copy->context;
}

static void require_flat(size_t depth, size_t source_z, size_t destination_z) {
  REQUIRE(depth == 1 && !source_z && !destination_z, "the double copies only with a depth of 1");
}

CUresult copy_of_node(const CUDA_MEMCPY3D *copy, CUcontext owner, work_t **made) {
  object_of(CONTEXT, owner);
  if (!copy->WidthInBytes || !copy->Height || !copy->Depth) return CUDA_ERROR_INVALID_VALUE;
  require_flat(copy->Depth, copy->srcZ, copy->dstZ);
  *made = copy_new(owner, SIDE(copy, src, NULL), SIDE(copy, dst, NULL), copy->WidthInBytes, copy->Height);
  /* Unlike a peer copy on a stream, a node cannot go through the host by itself. */
  if (!(*made)->copy.from.is_barred && !(*made)->copy.to.is_barred) return CUDA_SUCCESS;
  work_release(*made);
  return CUDA_ERROR_INVALID_VALUE;
}

static CUresult copy_submit(CUstream handle, side_t source, side_t destination, size_t width, size_t rows) {
  stream_t *queue = stream_in_use(handle);
  if (!width || !rows) return CUDA_SUCCESS;
  REQUIRE(!queue->capture.graph || !source.context, "a peer copy cannot be captured");
  work_t *copy = copy_new(queue->object.owner, source, destination, width, rows);
  bool blocks = copy->copy.from.type == CU_MEMORYTYPE_HOST && copy->copy.to.type == CU_MEMORYTYPE_HOST;
  table_note_copy(copy);
  stream_submit(queue, copy);
  return blocks && !queue->capture.graph ? op_wait(queue->tail) : CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream) {
  ENTER(cuMemcpyAsync);
  return copy_submit(hStream, (side_t){.type = CU_MEMORYTYPE_UNIFIED, .device = src},
                     (side_t){.type = CU_MEMORYTYPE_UNIFIED, .device = dst}, ByteCount, 1);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *pCopy, CUstream hStream) {
  ENTER(cuMemcpy2DAsync);
  return copy_submit(hStream, SIDE(pCopy, src, NULL), SIDE(pCopy, dst, NULL), pCopy->WidthInBytes, pCopy->Height);
}

static CUcontext living(CUcontext handle) { return ((const object_t *)object_of(CONTEXT, handle))->handle; }

CUresult cuMemcpyPeerAsync(CUdeviceptr dstDevice, CUcontext dstContext, CUdeviceptr srcDevice, CUcontext srcContext,
                           size_t ByteCount, CUstream hStream) {
  ENTER(cuMemcpyPeerAsync);
  side_t source = {.type = CU_MEMORYTYPE_DEVICE, .device = srcDevice, .context = living(srcContext)};
  side_t destination = {.type = CU_MEMORYTYPE_DEVICE, .device = dstDevice, .context = living(dstContext)};
  return copy_submit(hStream, source, destination, ByteCount, 1);
}

CUresult cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER *pCopy, CUstream hStream) {
  ENTER(cuMemcpy3DPeerAsync);
  require_flat(pCopy->Depth, pCopy->srcZ, pCopy->dstZ);
  return copy_submit(hStream, SIDE(pCopy, src, living(pCopy->srcContext)), SIDE(pCopy, dst, living(pCopy->dstContext)),
                     pCopy->WidthInBytes, pCopy->Height);
}

static void memset_execute(const work_t *set) {
  if (set->set.size == 1) memset(set->set.to, (int)set->set.value, set->set.count);
  else
    for (size_t i = 0; i < set->set.count; i++) ((uint32_t *)set->set.to)[i] = set->set.value;
}

static CUresult memset_submit(CUstream handle, CUdeviceptr to, uint32_t value, size_t size, size_t count) {
  stream_t *queue = stream_in_use(handle);
  if (!count) return CUDA_SUCCESS;
  REQUIRE(to % size == 0, "the destination is not aligned to its elements");
  work_t *set = work_new(WORK_MEMSET, queue->object.owner);
  set->execute = memset_execute;
  set->set.to = address_of(to);
  set->set.value = value;
  set->set.size = size;
  set->set.count = count;
  memory_require_reach(set, memory_use(set, set->set.to, size * count, "the destination"), "the destination");
  stream_submit(queue, set);
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
  ENTER(cuMemsetD8Async);
  return memset_submit(hStream, dstDevice, uc, sizeof uc, N);
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream) {
  ENTER(cuMemsetD32Async);
  return memset_submit(hStream, dstDevice, ui, sizeof ui, N);
}
