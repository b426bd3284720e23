/* Loads kernels into every context before any run, since lazy loading may wait for the device. */
#include "backend/cuda/cuda_backend.h"

#include <stdlib.h>

enum { DEFAULT_SHARED_BYTES = 48 << 10, FIRST_TO_AWAIT = 90 /* the architecture; see kedge/kernel.h */ };

/* Unloading may wait for the device too, so an image stays loaded until the runtime closes. */
typedef struct cuda_library {
  struct cuda_library *next;
  CUlibrary handle;
  size_t size;
  _Alignas(max_align_t) char image[];
} cuda_library_t;

static cuda_library_t *find_library(cuda_scope_t *scope, const void *image, size_t size) {
  cuda_backend_t *cuda = scope->cuda;
  cuda_library_t *library = cuda->libraries;
  while (library && (library->size != size || memcmp(library->image, image, size) != 0)) library = library->next;
  if (library || !(library = cuda_calloc(scope, 1, sizeof *library + size + 1))) return library;
  memcpy(library->image, image, size);
  if (!CUDA(scope, cuLibraryLoadData, &library->handle, library->image, NULL, NULL, 0, NULL, NULL, 0)) {
    free(library);
    return NULL;
  }
  library->size = size;
  library->next = cuda->libraries;
  return cuda->libraries = library;
}

static CUkernel find_in_library(cuda_scope_t *scope, const cuda_library_t *library, const char *name) {
  CUkernel kernel = NULL;
  if (library) (void)CUDA(scope, cuLibraryGetKernel, &kernel, library->handle, name);
  return kernel;
}

/* Needs the `loading` lock. */
CUkernel cuda_find_kernel(cuda_scope_t *scope, const void *image, size_t size, const char *name) {
  return find_in_library(scope, find_library(scope, image, size), name);
}

void cuda_unload_libraries(cuda_scope_t *scope) {
  for (cuda_library_t *library; (library = scope->cuda->libraries); free(library)) {
    scope->cuda->libraries = library->next;
    CUDA_ANYWAY(scope, cuLibraryUnload, library->handle);
  }
}

CUfunction cuda_load_function(cuda_scope_t *scope, CUkernel kernel) {
  CUfunction function = NULL;
  return CUDA(scope, cuKernelGetFunction, &function, kernel) && CUDA(scope, cuFuncLoad, function) ? function : NULL;
}

/* The runtime API's codes are the driver's, and so is the start of its function's name. */
static CUkernel find_entry(cuda_scope_t *scope, const kedge_generated_ *generated, const void *entry) {
  void *handle = NULL;
  if (scope->result || !entry) return NULL;
  cuda_note(scope, (CUresult)generated->find(entry, &handle), "cudaGetKernel");
  cuda_resume(scope);
  return handle;
}

static CUkernel find_handle(cuda_scope_t *scope, const kedge_kernel *kernel, void **library,
                            const kedge_generated_ *generated) {
  if (kernel->handle || !kernel->image)
    return kernel->handle ? kernel->handle : find_entry(scope, generated, generated->gpu_entry);
  uv_mutex_lock(&scope->cuda->loading);
  if (!*library) *library = find_library(scope, kernel->image, kernel->image_size);
  CUkernel handle = find_in_library(scope, *library, kernel->name);
  uv_mutex_unlock(&scope->cuda->loading);
  return handle;
}

static int attribute(cuda_scope_t *scope, CUfunction function, CUfunction_attribute which) {
  int value = 0;
  (void)CUDA(scope, cuFuncGetAttribute, &value, which, function);
  return value;
}

kedge_dim cuda_compiled_cluster(cuda_scope_t *scope, CUfunction function) {
  if (!scope->cuda->devices[scope->device].has_clusters) return (kedge_dim){0};
  return (kedge_dim){(unsigned)attribute(scope, function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                     (unsigned)attribute(scope, function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                     (unsigned)attribute(scope, function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
}

static void read_limits(cuda_scope_t *scope, CUfunction function, size_t needed_shared_bytes, kernel_facts_t *facts,
                        unsigned *max_threads) {
  int threads = attribute(scope, function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      shared = attribute(scope, function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  *max_threads = MIN(*max_threads, (unsigned)threads);
  facts->static_shared_bytes = MAX(facts->static_shared_bytes, (size_t)shared);
  /* Other plans share the function, so it gets all that the device allows, and never less. */
  int most = (int)scope->cuda->base.machine.devices[scope->device].max_shared_bytes - shared;
  if (needed_shared_bytes + (size_t)shared > DEFAULT_SHARED_BYTES)
    (void)CUDA(scope, cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most);
}

/* A CUfunction belongs to one context, and the driver does not say which: an unplaced node takes the first device. */
static void load_everywhere(cuda_scope_t *scope, const kedge_kernel *kernel, void **library, size_t needed_shared_bytes,
                            cuda_entries_t *entries, kernel_facts_t *facts) {
  kedge_generated_ generated = kernel_generated(kernel);
  CUkernel plain = find_handle(scope, kernel, library, &generated);
  CUkernel batched = kernel->handle || kernel->image ? NULL : find_entry(scope, &generated, generated.batched_entry);
  facts->max_threads = UINT32_MAX;
  facts->max_batched_threads = batched ? UINT32_MAX : 0;
  for (int device = 0; device < scope->cuda->base.machine.device_count; device++, entries++) {
    cuda_use(scope, device);
    entries->plain = cuda_load_function(scope, plain);
    bool is_function = kernel->handle && scope->result == CUDA_ERROR_INVALID_HANDLE && cuda_clear_error(scope, NULL);
    if (is_function) entries->plain = (CUfunction)plain;
    if (is_function && device) continue;
    facts->devices |= bit((unsigned)device);
    read_limits(scope, entries->plain, needed_shared_bytes, facts, &facts->max_threads);
    entries->cluster = cuda_compiled_cluster(scope, entries->plain);
    if (!batched) continue;
    entries->batched = cuda_load_function(scope, batched);
    entries->awaits =
        generated.may_start_early && attribute(scope, entries->plain, CU_FUNC_ATTRIBUTE_PTX_VERSION) >= FIRST_TO_AWAIT;
    read_limits(scope, entries->batched, needed_shared_bytes, facts, &facts->max_batched_threads);
  }
}

/* Gives their count, and fills `parameters` unless that is NULL. The driver takes them unaligned. */
static uint32_t read_parameters(cuda_backend_t *cuda, CUfunction function, kedge_parameter_ *parameters, uint32_t most,
                                trap_t *trap) {
  cuda_scope_t scope = cuda_enter(cuda, 0);
  uint32_t count = 0;
  for (size_t offset, size; count < most && CUDA(&scope, cuFuncGetParamInfo, function, count, &offset, &size); count++)
    if (parameters) parameters[count] = (kedge_parameter_){.size = (uint32_t)size, .alignment = 1};
  if (scope.result == CUDA_ERROR_INVALID_VALUE) cuda_clear_error(&scope, NULL); /* that is how the list ends */
  if (cuda_leave(&scope, &trap->error)) trap_spring(trap);
  return count;
}

static _Noreturn void refuse(const kedge_kernel *kernel, trap_t *trap) {
  int code = trap->error.code;
  if (code == CUDA_ERROR_NOT_FOUND && kernel->image)
    error_set(&trap->error, KEDGE_ERROR_INVALID,
              "its image defines no %s: declare it extern \"C\", or give the mangled name",
              label_of("kernel", kernel->name, 0).text);
  if (code == CUDA_ERROR_NO_BINARY_FOR_GPU || code == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    error_set(&trap->error, KEDGE_ERROR_UNSUPPORTED,
              "it has no entry for this GPU and driver: build it for this architecture");
  trap->error.code = code;
  trap_spring(trap);
}

void cuda_load(backend_t *base, const kedge_kernel *kernel, void **library, size_t needed_shared_bytes, arena_t *arena,
               kernel_facts_t *facts) {
  cuda_backend_t *cuda = cuda_of(base);
  kedge_generated_ generated = kernel_generated(kernel);
  if (!kernel->handle && !kernel->image && !generated.gpu_entry)
    trap_fail(arena->trap, KEDGE_ERROR_UNSUPPORTED,
              "it has no entry for the CUDA backend: compile its file with nvcc, or set KEDGE_BACKEND=cpu");
  cuda_entries_t *entries = ARENA_NEW(arena, cuda_entries_t, (size_t)base->machine.device_count);
  *facts = (kernel_facts_t){
      .parameters = generated.parameters, .parameter_count = generated.parameter_count, .loaded = entries};

  cuda_scope_t scope = cuda_enter(cuda, 0);
  load_everywhere(&scope, kernel, library, needed_shared_bytes, entries, facts);
  if (cuda_leave(&scope, &arena->trap->error)) refuse(kernel, arena->trap);
  if (generated.parameters) return;
  facts->parameter_count = read_parameters(cuda, entries->plain, NULL, MAX_ARGUMENTS, arena->trap);
  kedge_parameter_ *parameters = ARENA_NEW(arena, kedge_parameter_, facts->parameter_count);
  read_parameters(cuda, entries->plain, parameters, facts->parameter_count, arena->trap);
  facts->parameters = parameters;
}
