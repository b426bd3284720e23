/* Libraries, kernels and launches. Every kernel is the CPU entry of a macro-defined one. */
#include "kernels.h"

typedef struct {
  object_t object;
  char text[];
} library_object_t;

typedef struct {
  object_t object; /* owned by its context */
  CUkernel kernel;
  bool loaded, large_clusters;
  int max_dynamic_shared, carveout;
} function_object_t;

kernel_object_t *kernel_for(const kedge_kernel *original, entry_kind_t kind, CUlibrary owner) {
  static const kedge_parameter_ BATCH = {sizeof(kedge_batch_), _Alignof(kedge_batch_), KEDGE_KIND_UNKNOWN, 0};
  static const kedge_generated_ BATCHED = {.struct_size = sizeof BATCHED, .parameter_count = 1, .parameters = &BATCH};
  kernel_object_t *found;
  for (size_t cursor = 0; (found = object_next(KERNEL, owner, &cursor));)
    if (found->body == original->generated && found->kind == kind) return found;
  found = object_new(KERNEL, sizeof *found, owner);
  found->kind = kind;
  (void)snprintf(found->name, sizeof found->name, "%s%s", original->name, kind == ENTRY_MACRO ? MACRO_SUFFIX : "");
  found->body = original->generated;
  found->signature = found->body;
  if (kind == ENTRY_BATCHED) found->signature = &BATCHED;
  if (kind == ENTRY_INDIRECT) found->signature = &INDIRECT_SIGNATURE;
  found->waits = (kind == ENTRY_MACRO || kind == ENTRY_BATCHED) && found->body->may_start_early;
  found->by_handle = *original;
  found->by_handle.handle = found->object.handle;
  return found;
}

const kedge_kernel *double_kernel(const kedge_kernel *original) {
  const kedge_generated_ *code = original->generated;
  if (!runs_on_cpu(code)) return original;
  driver_lock();
  const kedge_kernel *copy = &kernel_for(original, ENTRY_GLOBAL, NULL)->by_handle;
  driver_unlock();
  return copy;
}

static function_object_t *function_for(CUkernel handle) {
  CUcontext owner = context_current()->object.handle;
  object_of(KERNEL, handle);
  function_object_t *found;
  for (size_t cursor = 0; (found = object_next(FUNCTION, owner, &cursor));)
    if (found->kernel == handle) return found;
  found = object_new(FUNCTION, sizeof *found, owner);
  found->kernel = handle;
  found->max_dynamic_shared = MAX_SHARED;
  found->carveout = CU_SHAREDMEM_CARVEOUT_DEFAULT;
  return found;
}

static const kernel_object_t *kernel_of(const function_object_t *instance) {
  return object_of(KERNEL, instance->kernel);
}

size_t parameter_offset(const kedge_generated_ *code, size_t index, size_t start) {
  size_t offset = start;
  for (size_t i = 0; i < code->parameter_count; i++) {
    size_t alignment = code->parameters[i].alignment;
    offset = (offset + alignment - 1) / alignment * alignment;
    if (i == index) break;
    offset += code->parameters[i].size;
  }
  return offset;
}

/* Libraries --------------------------------------------------------------------------------------------------- */

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jitOptions, void **jitOptionsValues,
                           unsigned numJitOptions, CUlibraryOption *libraryOptions, void **libraryOptionValues,
                           unsigned numLibraryOptions) {
  ENTER(cuLibraryLoadData);
  if (!code || (numJitOptions && !(jitOptions && jitOptionsValues)) ||
      (numLibraryOptions && !(libraryOptions && libraryOptionValues)))
    return CUDA_ERROR_INVALID_VALUE;
  size_t size = strlen(code) + 1;
  library_object_t *loaded = object_new(LIBRARY, sizeof *loaded + size, NULL);
  memcpy(loaded->text, code, size);
  *library = loaded->object.handle;
  return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
  ENTER(cuLibraryUnload);
  object_delete(object_of(LIBRARY, library));
  object_t *ended;
  for (size_t cursor = 0; (ended = object_next(KERNEL, library, &cursor));) {
    REQUIRE(!engine_uses(ended->handle), "queued work still uses a kernel of the library");
    object_delete(ended);
  }
  return engine_drain(NULL);
}

/* The first process to load a module writes it. */
static void save_module(const char *name, const char *text) {
  const char *folder = getenv("DOUBLE_MODULES");
  char path[PATH_MAX];
  if (!folder) return;
  (void)snprintf(path, sizeof path, "%s/%s.ptx", folder, name);
  FILE *file = fopen(path, "wx");
  if (file) REQUIRE(fputs(text, file) >= 0 && fclose(file) == 0, "%s cannot be written", path);
}

/* The modules of different loops have the same names in them, so a checksum tells them apart. */
static void save_decisions(const char *text) {
  uint32_t checksum = 0;
  for (const char *letter = text; *letter; letter++) checksum = 31 * checksum + (unsigned char)*letter;
  char name[32];
  (void)snprintf(name, sizeof name, DECISION_PREFIX "%08x", checksum);
  save_module(name, text);
}

CUresult cuLibraryGetKernel(CUkernel *pKernel, CUlibrary library, const char *name) {
  ENTER(cuLibraryGetKernel);
  const library_object_t *loaded = object_of(LIBRARY, library);
  const kedge_kernel *builtin = builtin_named(name);
  if (!strstr(loaded->text, name)) return CUDA_ERROR_NOT_FOUND;
  if (strncmp(name, DECISION_PREFIX, strlen(DECISION_PREFIX)) == 0) {
    save_decisions(loaded->text);
    *pKernel = decision_find(library, loaded->text, name);
    return CUDA_SUCCESS;
  }
  if (strncmp(name, DOUBLE_INTERPRETED, strlen(DOUBLE_INTERPRETED)) == 0) {
    *pKernel = interpreted_find(library, loaded->text, name);
    return CUDA_SUCCESS;
  }
  if (!builtin) return embedded_find_entry(library, loaded->text, name, pKernel);
  save_module(name, loaded->text);
  *pKernel = kernel_for(builtin, ENTRY_BUILTIN, library)->object.handle;
  return CUDA_SUCCESS;
}

/* Functions --------------------------------------------------------------------------------------------------- */

CUresult cuKernelGetFunction(CUfunction *pFunc, CUkernel kernel) {
  ENTER(cuKernelGetFunction);
  if (handle_kind(kernel) != KERNEL) return CUDA_ERROR_INVALID_HANDLE;
  const char *missing = device_traits(context_current()->device)->has_no_code_for;
  if (missing && strstr(((const kernel_object_t *)object_of(KERNEL, kernel))->name, missing))
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  *pFunc = function_for(kernel)->object.handle;
  return CUDA_SUCCESS;
}

CUresult cuFuncLoad(CUfunction function) {
  ENTER(cuFuncLoad);
  ((function_object_t *)object_of(FUNCTION, function))->loaded = true;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name, CUfunction hfunc) {
  ENTER(cuFuncGetName);
  *name = kernel_of(object_of(FUNCTION, hfunc))->name;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction func, size_t paramIndex, size_t *paramOffset, size_t *paramSize) {
  ENTER(cuFuncGetParamInfo);
  const kedge_generated_ *code = kernel_of(object_of(FUNCTION, func))->signature;
  if (paramIndex >= code->parameter_count) return CUDA_ERROR_INVALID_VALUE;
  *paramOffset = parameter_offset(code, paramIndex, 0);
  if (paramSize) *paramSize = code->parameters[paramIndex].size;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc) {
  ENTER(cuFuncGetAttribute);
  const function_object_t *instance = object_of(FUNCTION, hfunc);
  double_flaw_t flaw = kernel_of(instance)->flaw;
  switch (attrib) {
  case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    *pi = device_max_threads(context_device(instance->object.owner)) / (flaw == DOUBLE_FEWER_THREADS ? 2 : 1);
    break;
  case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *pi = flaw == DOUBLE_SPILLS ? 8 : 0; break;
  case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: *pi = instance->carveout; break;
  case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: *pi = instance->large_clusters; break;
  case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
  case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
  case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
  case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *pi = 0; break;
  case CU_FUNC_ATTRIBUTE_NUM_REGS: *pi = 32; break;
  case CU_FUNC_ATTRIBUTE_PTX_VERSION: *pi = 90; break;
  case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *pi = instance->max_dynamic_shared; break;
  default: violation("the double has no function attribute %d", (int)attrib);
  }
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
  ENTER(cuFuncSetAttribute);
  function_object_t *instance = object_of(FUNCTION, hfunc);
  if (attrib == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    instance->large_clusters = value;
    return CUDA_SUCCESS;
  }
  if (attrib == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    instance->carveout = value;
    return CUDA_SUCCESS;
  }
  if (attrib != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 || value > MAX_SHARED_OPT_IN)
    return CUDA_ERROR_INVALID_VALUE;
  instance->max_dynamic_shared = value;
  return CUDA_SUCCESS;
}

/* Launches ---------------------------------------------------------------------------------------------------- */

static void refuse_meeting(kedge_block_ *block, kedge_meeting_ *meeting) {
  (void)block;
  violation("a kernel calls %s, but the double runs a block's threads one after another", meeting->function);
}

static void run_block(const kedge_generated_ *code, const void *record, kedge_dim index, kedge_dim size) {
  if (code->cpu_entry) code->cpu_entry(record, index, size);
  else
    code->block_entry(&(kedge_block_){
        .meet = refuse_meeting, .record = record, .index = index, .size = size, .function = code->function});
}

static void run_record(const kedge_generated_ *code, const void *record, kedge_dim block) {
  kedge_dim grid = ((const kedge_record_head_ *)record)->grid, index;
  for (index.z = 0; index.z < grid.z; index.z++)
    for (index.y = 0; index.y < grid.y; index.y++)
      for (index.x = 0; index.x < grid.x; index.x++) run_block(code, record, index, block);
}

static void kernel_execute(const work_t *launch) {
  run_record(launch->kernel.code, launch->kernel.record, launch->kernel.block);
}

static const kedge_batch_ *batch_of(const work_t *launch) {
  return (const kedge_batch_ *)((const kedge_record_head_ *)launch->kernel.record + 1);
}

static const kedge_record_head_ *batch_member(const work_t *launch, uint32_t i) {
  return (const kedge_record_head_ *)(batch_of(launch)->records + (size_t)i * batch_of(launch)->stride);
}

typedef struct {
  const work_t *launch;
  const void *record;
  uv_thread_t thread;
} member_t;

static void run_member(void *context) {
  const member_t *member = context;
  run_record(member->launch->kernel.member_code, member->record, member->launch->kernel.block);
}

void kernel_run_records(const work_t *launch, const char *records, size_t stride, uint32_t count) {
  enum { AT_ONCE = 8 };
  member_t members[AT_ONCE];
  if (count == 1) {
    run_member(&(member_t){.launch = launch, .record = records});
    return;
  }
  for (uint32_t i = 0; i < count + AT_ONCE; i++) {
    member_t *place = &members[i % AT_ONCE];
    if (i >= AT_ONCE) uv_thread_join(&place->thread);
    if (i >= count) continue;
    *place = (member_t){.launch = launch, .record = records + i * stride};
    if (uv_thread_create(&place->thread, run_member, place)) abort();
  }
}

static void batch_execute(const work_t *launch) {
  uint32_t count = batch_of(launch)->count, blocks = 0;
  for (uint32_t i = 0; i < count; i++) {
    const kedge_record_head_ *head = batch_member(launch, i);
    uint32_t own = head->grid.x * head->grid.y * head->grid.z, each = batch_of(launch)->blocks_each;
    REQUIRE(head->first_block == blocks && (!each || each == own), "a batch's records do not tile its grid");
    blocks += own;
  }
  REQUIRE(blocks == ((const kedge_record_head_ *)launch->kernel.record)->grid.x, "a batch's grid is not its records'");
  kernel_run_records(launch, batch_of(launch)->records, batch_of(launch)->stride, count);
}

static bool within(kedge_dim size, kedge_dim most) {
  return size.x && size.y && size.z && size.x <= most.x && size.y <= most.y && size.z <= most.z;
}

static _Atomic bool allows_any_pointer;

void double_allow_any_pointer(void) { allows_any_pointer = true; }

static void use_pointer(work_t *launch, const char *name, size_t index, const void *argument) {
  const void *pointer;
  memcpy(&pointer, argument, sizeof pointer);
  if (!pointer || allows_any_pointer) return;
  char what[160];
  (void)snprintf(what, sizeof what, "argument %zu of kernel \"%s\"", index, name);
  memory_require_reach(launch, memory_use(launch, pointer, 0, what), what);
}

void kernel_use_pointers(work_t *launch, const char *name, const kedge_generated_ *code, const void *record) {
  for (size_t i = 0; i < code->parameter_count; i++)
    if (code->parameters[i].kind == KEDGE_KIND_POINTER)
      use_pointer(launch, name, i, (const char *)record + parameter_offset(code, i, sizeof(kedge_record_head_)));
}

static void fill_record(work_t *launch, const char *name, kedge_dim grid, void **arguments) {
  const kedge_generated_ *code = launch->kernel.code;
  size_t size = parameter_offset(code, code->parameter_count, sizeof(kedge_record_head_));
  if (posix_memalign(&launch->kernel.record, RECORD_ALIGNMENT, size + RECORD_ALIGNMENT)) abort();
  *(kedge_record_head_ *)launch->kernel.record = (kedge_record_head_){.grid = grid};
  for (size_t i = 0; i < code->parameter_count; i++) {
    char *member = (char *)launch->kernel.record + parameter_offset(code, i, sizeof(kedge_record_head_));
    memcpy(member, arguments[i], code->parameters[i].size);
  }
  kernel_use_pointers(launch, name, code, launch->kernel.record);
}

/* A CUkernel runs in the current context. A CUfunction that loads lazily might wait for running work. */
static const function_object_t *function_to_launch(CUfunction handle) {
  if (handle_kind(handle) == KERNEL) return function_for((CUkernel)handle);
  const function_object_t *instance = object_of(FUNCTION, handle);
  REQUIRE(instance->loaded, "the function was not loaded first, by cuFuncLoad");
  return instance;
}

CUresult kernel_of_launch(const CUDA_KERNEL_NODE_PARAMS *given, work_t **made) {
  REQUIRE(!given->extra, "the double takes arguments only by kernelParams");
  const function_object_t *instance = function_to_launch(given->func);
  const kernel_object_t *source = kernel_of(instance);
  const kedge_generated_ *code = source->signature;
  REQUIRE(!source->flaw, "a variant is launched that should have been declined");
  kedge_dim grid = {given->gridDimX, given->gridDimY, given->gridDimZ};
  kedge_dim block = {given->blockDimX, given->blockDimY, given->blockDimZ};
  if (!within(grid, (kedge_dim){MAX_GRID_X, MAX_GRID_YZ, MAX_GRID_YZ}) ||
      !within(block, (kedge_dim){MAX_THREADS, MAX_THREADS, MAX_BLOCK_Z}) || block.x * block.y * block.z > MAX_THREADS ||
      given->sharedMemBytes > (unsigned)instance->max_dynamic_shared || (code->parameter_count && !given->kernelParams))
    return CUDA_ERROR_INVALID_VALUE;
  if (source->kind != ENTRY_BUILTIN &&
      (int)(block.x * block.y * block.z) > device_max_threads(context_device(instance->object.owner)))
    return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  if (source->kind == ENTRY_BUILTIN) grid = block = (kedge_dim){1, 1, 1};
  work_t *launch = *made = work_new(WORK_KERNEL, instance->object.owner);
  launch->execute = source->kind == ENTRY_BATCHED ? batch_execute : kernel_execute;
  if (source->kind == ENTRY_DECISION) launch->execute = decision_execute;
  if (source->kind == ENTRY_INTERPRETED) launch->execute = interpreted_execute;
  launch->kernel.text = source->text;
  launch->kernel.member_code = source->body;
  launch->kernel.waits = source->waits;
  launch->kernel.code = code;
  launch->kernel.block = block;
  launch->kernel.function = instance->object.handle;
  launch->kernel.shared_bytes = given->sharedMemBytes;
  list_add(&launch->uses, instance->kernel);
  list_add(&launch->uses, instance->object.handle);
  fill_record(launch, source->name, grid, given->kernelParams);
  if (source->kind == ENTRY_BATCHED) use_pointer(launch, source->name, 0, batch_of(launch));
  if (source->kind == ENTRY_INDIRECT) indirect_begin(launch, source->name);
  if (source->kind == ENTRY_CHECKED)
    use_pointer(launch, source->name, code->parameter_count, given->kernelParams[code->parameter_count]);
  if (source->kind == ENTRY_EARLY)
    REQUIRE(*(const uint32_t *)given->kernelParams[code->parameter_count] <= 1,
            "an early variant's `release` is not set");
  return CUDA_SUCCESS;
}

static CUresult launch_on(CUstream handle, const CUDA_KERNEL_NODE_PARAMS *given, const CUlaunchAttribute *attributes,
                          unsigned count) {
  stream_t *queue = stream_in_use(handle);
  work_t *launch;
  CUresult result = kernel_of_launch(given, &launch);
  if (result) return result;
  REQUIRE(launch->context == queue->object.owner, "the function and the stream are of different contexts");
  for (unsigned i = 0; i < count && !result; i++)
    result = kernel_set_attribute(launch, attributes[i].id, &attributes[i].value);
  if (result) work_release(launch);
  else stream_submit(queue, launch);
  return result;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX,
                        unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra) {
  ENTER(cuLaunchKernel);
  CUDA_KERNEL_NODE_PARAMS given = {f,         gridDimX,       gridDimY,     gridDimZ, blockDimX, blockDimY,
                                   blockDimZ, sharedMemBytes, kernelParams, extra,    NULL,      NULL};
  return launch_on(hStream, &given, NULL, 0);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams, void **extra) {
  ENTER(cuLaunchKernelEx);
  CUDA_KERNEL_NODE_PARAMS given = {f,
                                   config->gridDimX,
                                   config->gridDimY,
                                   config->gridDimZ,
                                   config->blockDimX,
                                   config->blockDimY,
                                   config->blockDimZ,
                                   config->sharedMemBytes,
                                   kernelParams,
                                   extra,
                                   NULL,
                                   NULL};
  return launch_on(config->hStream, &given, config->attrs, config->numAttrs);
}

/* Cooperative grids and clusters ------------------------------------------------------------------------------ */

static unsigned volume(kedge_dim size) { return size.x * size.y * size.z; }

/* Of one multiprocessor. */
static unsigned resident_blocks(unsigned threads, size_t shared_bytes) {
  enum { MOST_BLOCKS = 32, MOST_THREADS = 2048 };
  unsigned count = MOST_THREADS / threads < MOST_BLOCKS ? MOST_THREADS / threads : MOST_BLOCKS;
  return shared_bytes && MAX_SHARED_OPT_IN / shared_bytes < count ? MAX_SHARED_OPT_IN / shared_bytes : count;
}

static bool allows_cluster(const function_object_t *instance, kedge_dim cluster) {
  return volume(cluster) && volume(cluster) <= (instance->large_clusters ? 16U : 8U);
}

static kedge_dim cluster_of(const CUlaunchAttributeValue *value) {
  return (kedge_dim){value->clusterDim.x, value->clusterDim.y, value->clusterDim.z};
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, CUfunction func, int blockSize,
                                                     size_t dynamicSMemSize) {
  ENTER(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  object_of(FUNCTION, func);
  *numBlocks = (int)resident_blocks((unsigned)blockSize, dynamicSMemSize);
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int *numClusters, CUfunction func, const CUlaunchConfig *config) {
  ENTER(cuOccupancyMaxActiveClusters);
  REQUIRE(config->numAttrs == 1 && config->attrs->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, "no cluster is given");
  kedge_dim cluster = cluster_of(&config->attrs->value);
  if (!allows_cluster(object_of(FUNCTION, func), cluster)) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  unsigned threads = config->blockDimX * config->blockDimY * config->blockDimZ;
  *numClusters = (int)(MULTIPROCESSORS * resident_blocks(threads, config->sharedMemBytes) / volume(cluster));
  return CUDA_SUCCESS;
}

CUresult kernel_set_attribute(work_t *launch, CUlaunchAttributeID id, const CUlaunchAttributeValue *value) {
  kedge_dim grid = ((const kedge_record_head_ *)launch->kernel.record)->grid;
  if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
    if (volume(grid) > (unsigned)device_multiprocessors(context_device(launch->context)) *
                           resident_blocks(volume(launch->kernel.block), launch->kernel.shared_bytes))
      return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    launch->kernel.attributes.cooperative = value->cooperative;
  } else if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
    kedge_dim cluster = cluster_of(value);
    if (!allows_cluster(object_of(FUNCTION, launch->kernel.function), cluster) || grid.x % cluster.x ||
        grid.y % cluster.y || grid.z % cluster.z)
      return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    launch->kernel.attributes.cluster = cluster;
  } else {
    REQUIRE(id == CU_LAUNCH_ATTRIBUTE_PRIORITY, "the double has no launch attribute %d", (int)id);
  }
  return CUDA_SUCCESS;
}

/* A batch's members run on threads of their own, and have no attributes. */
static launch_attributes_t executing_attributes(void) {
  const work_t *launch = caller_self()->executing;
  return launch ? launch->kernel.attributes : (launch_attributes_t){0};
}

unsigned double_cluster_blocks(void) { return volume(executing_attributes().cluster); }
bool double_is_cooperative(void) { return executing_attributes().cooperative; }

unsigned double_shared_bytes(void) {
  const work_t *launch = caller_self()->executing;
  return launch ? launch->kernel.shared_bytes : 0;
}
