/* Loads kernels into every context before any run, since lazy loading may wait for the device. */
#include "backend/cuda/cuda_backend.h"

#include <stdlib.h>

enum { DEFAULT_SHARED_BYTES = 48 << 10 };

/* Unloading may wait for the device too, so an image stays loaded until the runtime closes. */
typedef struct cuda_library {
  struct cuda_library *next;
  CUlibrary handle;
  size_t size;
  _Alignas(max_align_t) char image[];
} cuda_library;

static cuda_library *find_library(cuda_scope *scope, const void *image, size_t size) {
  cuda_backend *cuda = scope->cuda;
  cuda_library *library = cuda->libraries;
  while (library && (library->size != size || memcmp(library->image, image, size) != 0)) library = library->next;
  if (library || !(library = cuda_calloc(scope, 1, sizeof *library + size + 1))) return library;
  memcpy(library->image, image, size);
  if (!CUDA(scope, LibraryLoadData, &library->handle, library->image, NULL, NULL, 0, NULL, NULL, 0)) {
    free(library);
    return NULL;
  }
  library->size = size;
  library->next = cuda->libraries;
  return cuda->libraries = library;
}

/* Needs the `loading` lock. */
CUkernel cuda_find_kernel(cuda_scope *scope, const void *image, size_t size, const char *name) {
  const cuda_library *library = find_library(scope, image, size);
  CUkernel kernel = NULL;
  if (library) (void)CUDA(scope, LibraryGetKernel, &kernel, library->handle, name);
  return kernel;
}

void cuda_unload_libraries(cuda_scope *scope) {
  for (cuda_library *library; (library = scope->cuda->libraries); free(library)) {
    scope->cuda->libraries = library->next;
    CUDA_ANYWAY(scope, LibraryUnload, library->handle);
  }
}

CUfunction cuda_load_function(cuda_scope *scope, CUkernel kernel) {
  CUfunction function = NULL;
  return CUDA(scope, KernelGetFunction, &function, kernel) && CUDA(scope, FuncLoad, function) ? function : NULL;
}

static CUkernel find_handle(cuda_scope *scope, const kedge_kernel *kernel, const kedge_generated_ *generated) {
  void *handle = kernel->handle;
  if (!handle && kernel->image) {
    uv_mutex_lock(&scope->cuda->loading);
    handle = cuda_find_kernel(scope, kernel->image, kernel->image_size, kernel->name);
    uv_mutex_unlock(&scope->cuda->loading);
  } else if (!handle && !scope->result) { /* the runtime API's codes are the driver's */
    cuda_note(scope, (CUresult)generated->find(generated->gpu_entry, &handle), "daGetKernel");
    cuda_resume(scope);
  }
  return handle;
}

static void read_limits(cuda_scope *scope, CUfunction function, size_t needed_shared_bytes, kernel_facts *facts) {
  int threads = 0, shared = 0;
  (void)CUDA(scope, FuncGetAttribute, &threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
  (void)CUDA(scope, FuncGetAttribute, &shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
  facts->max_threads = MIN(facts->max_threads, (unsigned)threads);
  facts->static_shared_bytes = MAX(facts->static_shared_bytes, (size_t)shared);
  /* Other plans share the function, so it gets all that the device allows, and never less. */
  int most = (int)scope->cuda->base.machine.devices[scope->device].max_shared_bytes - shared;
  if (needed_shared_bytes + (size_t)shared > DEFAULT_SHARED_BYTES)
    (void)CUDA(scope, FuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most);
}

/* A CUfunction belongs to one context, and the driver does not say which: an unplaced node takes the first device. */
static void load_everywhere(cuda_scope *scope, const kedge_kernel *kernel, CUkernel handle, size_t needed_shared_bytes,
                            CUfunction *functions, kernel_facts *facts) {
  for (int device = 0; device < scope->cuda->base.machine.device_count; device++) {
    cuda_use(scope, device);
    functions[device] = cuda_load_function(scope, handle);
    bool is_function = kernel->handle && scope->result == CUDA_ERROR_INVALID_HANDLE && cuda_forgive(scope, NULL);
    if (is_function) functions[device] = (CUfunction)handle;
    if (is_function && device) continue;
    facts->devices |= bit((unsigned)device);
    read_limits(scope, functions[device], needed_shared_bytes, facts);
  }
}

/* Gives their count, and fills `parameters` unless that is NULL. The driver takes them unaligned. */
static uint32_t read_parameters(cuda_backend *cuda, CUfunction function, kedge_parameter_ *parameters, uint32_t most,
                                trap *trap) {
  cuda_scope scope = cuda_enter(cuda, 0);
  uint32_t count = 0;
  for (size_t offset, size; count < most && CUDA(&scope, FuncGetParamInfo, function, count, &offset, &size); count++)
    if (parameters) parameters[count] = (kedge_parameter_){.size = (uint32_t)size, .alignment = 1};
  if (scope.result == CUDA_ERROR_INVALID_VALUE) cuda_forgive(&scope, NULL); /* that is how the list ends */
  if (cuda_leave(&scope, &trap->error)) trap_spring(trap);
  return count;
}

static _Noreturn void refuse(const kedge_kernel *kernel, trap *trap) {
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

void cuda_load(backend *base, const kedge_kernel *kernel, size_t needed_shared_bytes, arena *arena,
               kernel_facts *facts) {
  cuda_backend *cuda = cuda_of(base);
  kedge_generated_ generated = kernel_generated(kernel);
  if (!kernel->handle && !kernel->image && !generated.gpu_entry)
    trap_fail(arena->trap, KEDGE_ERROR_UNSUPPORTED,
              "it has no entry for the CUDA backend: compile its file with nvcc, or set KEDGE_BACKEND=cpu");
  CUfunction *functions = arena_alloc(arena, (size_t)base->machine.device_count, sizeof(void *));
  *facts = (kernel_facts){.parameters = generated.parameters,
                          .parameter_count = generated.parameter_count,
                          .max_threads = UINT32_MAX,
                          .loaded = functions};

  cuda_scope scope = cuda_enter(cuda, 0);
  load_everywhere(&scope, kernel, find_handle(&scope, kernel, &generated), needed_shared_bytes, functions, facts);
  if (cuda_leave(&scope, &arena->trap->error)) refuse(kernel, arena->trap);
  if (generated.parameters) return;
  facts->parameter_count = read_parameters(cuda, functions[0], NULL, MAX_ARGUMENTS, arena->trap);
  kedge_parameter_ *parameters = ARENA_NEW(arena, kedge_parameter_, facts->parameter_count);
  read_parameters(cuda, functions[0], parameters, facts->parameter_count, arena->trap);
  facts->parameters = parameters;
}
