/* Makes, shares and frees kernel objects. */
#include "backend/cuda/kernels.h"

#include "base/loader.h"

#include <stdlib.h>

int cuda_function_attribute(cuda_scope_t *scope, CUfunction function, CUfunction_attribute which) {
  int value = 0;
  (void)CUDA(scope, cuFuncGetAttribute, &value, which, function);
  return value;
}

kedge_dim cuda_compiled_cluster(cuda_scope_t *scope, CUfunction function) {
  if (scope->cuda->base.machine.devices[scope->device].lacks_clusters) return (kedge_dim){0};
  return (kedge_dim){(unsigned)cuda_function_attribute(scope, function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                     (unsigned)cuda_function_attribute(scope, function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                     (unsigned)cuda_function_attribute(scope, function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
}

/* Finding the driver's handles ------------------------------------------------------------------------------------- */

/* A kernel as the user named it, and the driver's handles for it. */
typedef struct {
  const kedge_kernel *declared;
  kedge_generated_ generated;
  cuda_library_t *library; /* if it comes from an image */
  const void *host_stub;   /* if it comes from the program's own code */
  CUkernel plain, batched;
} kernel_source_t;

/* Whether the scope has failed in a way that may be only this GPU's, while another has code for the kernel. */
static bool lacks_code(const cuda_scope_t *scope) {
  return scope->result == CUDA_ERROR_NO_BINARY_FOR_GPU || scope->result == CUDA_ERROR_INVALID_PTX ||
         scope->result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
}

/* The function that the macros built in calls the runtime API, whose error codes are the driver's. */
static CUkernel find_entry(cuda_scope_t *scope, const kedge_generated_ *generated, const void *host_stub) {
  void *handle = NULL;
  if (scope->result || !host_stub) return NULL;
  cuda_check(scope, (CUresult)generated->find(host_stub, &handle), "cudaGetKernel");
  cuda_restore_context(scope);
  return handle;
}

static void find_handles(cuda_scope_t *scope, kernel_source_t *source, void **library) {
  const kedge_kernel *declared = source->declared;
  if (declared->handle) {
    source->plain = declared->handle;
  } else if (declared->image) {
    if (!*library) *library = cuda_load_library(scope, declared->image, declared->image_size);
    source->library = *library;
    source->plain = cuda_library_kernel(scope, source->library, declared->name);
  } else {
    source->host_stub = source->generated.gpu_entry;
    source->plain = find_entry(scope, &source->generated, source->generated.gpu_entry);
    source->batched = find_entry(scope, &source->generated, source->generated.batched_entry);
  }
}

/* Making an object ------------------------------------------------------------------------------------------------- */

static void read_limits(cuda_scope_t *scope, CUfunction function, kernel_facts_t *facts, unsigned *max_threads) {
  int threads = cuda_function_attribute(scope, function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  int shared_bytes = cuda_function_attribute(scope, function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  int registers = cuda_function_attribute(scope, function, CU_FUNC_ATTRIBUTE_NUM_REGS);
  *max_threads = MIN(*max_threads, (unsigned)threads);
  facts->static_shared_bytes = MAX(facts->static_shared_bytes, (size_t)shared_bytes);
  facts->registers = MAX(facts->registers, (unsigned)registers);
}

static void load_on_device(cuda_scope_t *scope, const kernel_source_t *source, cuda_kernel_t *kernel, int device) {
  cuda_functions_t *functions = &kernel->functions[device];
  kernel_facts_t *facts = &kernel->facts;
  cuda_use(scope, device);
  CUfunction plain = cuda_load_function(scope, source->plain);
  bool is_last_hope = !facts->devices && device == scope->cuda->base.machine.device_count - 1;
  if (lacks_code(scope) && !is_last_hope && cuda_clear_error(scope, NULL)) {
    facts->lacks_code |= bit((unsigned)device);
    return;
  }

  /* The user's handle may be a CUfunction. That belongs to one context, and the driver does not say which. So it is
   * tried wherever a node is placed, and an unplaced node takes the first device. */
  bool is_function = source->declared->handle && scope->result == CUDA_ERROR_INVALID_HANDLE;
  if (is_function && cuda_clear_error(scope, NULL)) plain = (CUfunction)source->plain;
  functions->variants[VARIANT_PLAIN] = plain;
  kernel->max_threads_on[device] = is_function && device ? facts->max_threads : UINT32_MAX;
  if (is_function && device) return;

  facts->devices |= bit((unsigned)device);
  read_limits(scope, plain, facts, &kernel->max_threads_on[device]);
  facts->max_threads = MAX(facts->max_threads, kernel->max_threads_on[device]);
  functions->cluster = cuda_compiled_cluster(scope, plain);
  functions->virtual_arch = (unsigned)cuda_function_attribute(scope, plain, CU_FUNC_ATTRIBUTE_PTX_VERSION);
  if (!source->batched) return;
  functions->batched = cuda_load_function(scope, source->batched);
  read_limits(scope, functions->batched, facts, &facts->max_batched_threads);
}

/* Returns how many parameters there are, and fills `parameters` unless that is NULL. The driver copies each argument by
 * itself, so none needs alignment. */
static uint32_t read_parameters(cuda_scope_t *scope, CUfunction function, kedge_parameter_ *parameters, uint32_t most) {
  uint32_t count = 0;
  size_t offset, size;
  for (; count < most && CUDA(scope, cuFuncGetParamInfo, function, count, &offset, &size); count++)
    if (parameters) parameters[count] = (kedge_parameter_){.size = (uint32_t)size, .alignment = 1};
  if (scope->result == CUDA_ERROR_INVALID_VALUE) cuda_clear_error(scope, NULL); /* That is how the list ends. */
  return count;
}

static void read_signature(cuda_scope_t *scope, cuda_kernel_t *kernel) {
  CUfunction plain = kernel->functions[scope->device].variants[VARIANT_PLAIN];
  if (scope->result) return;
  uint32_t count = read_parameters(scope, plain, NULL, MAX_ARGUMENTS);
  kernel->driver_parameters = cuda_calloc(scope, count, sizeof(kedge_parameter_));
  if (kernel->driver_parameters) read_parameters(scope, plain, kernel->driver_parameters, count);
  kernel->facts.parameters = kernel->driver_parameters;
  kernel->facts.parameter_count = count;
}

static void free_kernel(cuda_kernel_t *kernel) {
  if (!kernel) return;
  ptx_facts_clear(&kernel->code);
  free(kernel->checked.files);
  free(kernel->driver_parameters);
  free(kernel);
}

/* Returns NULL if the scope fails. */
static cuda_kernel_t *make_kernel(cuda_scope_t *scope, const kernel_source_t *source) {
  int device_count = scope->cuda->base.machine.device_count;
  cuda_kernel_t *kernel = cuda_calloc(scope, 1, sizeof *kernel + (size_t)device_count * sizeof(cuda_functions_t));
  if (!kernel) return NULL;
  kernel->references = 1;
  kernel->library = source->library;
  kernel->host_stub = source->host_stub;
  kernel->outlives_plans = source->library;
  kernel->facts = (kernel_facts_t){.max_threads_on = kernel->max_threads_on,
                                   .max_batched_threads = source->batched ? UINT32_MAX : 0,
                                   .loaded = kernel};
  for (int device = 0; device < device_count && !scope->result; device++) load_on_device(scope, source, kernel, device);
  if (!scope->result) cuda_use(scope, first_device(kernel->facts.devices));
  if (!source->generated.parameters) read_signature(scope, kernel);
  if (!scope->result) cuda_analyze_kernel(scope, kernel, source->generated.may_start_early);
  if (!scope->result && scope->cuda->checks_accesses) cuda_compile_checked(scope, kernel);
  if (!scope->result) return kernel;
  free_kernel(kernel);
  return NULL;
}

/* Sharing ---------------------------------------------------------------------------------------------------------- */

/* All of a source that an object depends on. */
static tree_key_t key_of(const kernel_source_t *source) {
  uint64_t flags = (uint64_t)source->generated.may_start_early | (uint64_t)(source->generated.parameters != NULL) << 1 |
                   (uint64_t)(source->declared->handle != NULL) << 2;
  return (tree_key_t){.begin = (uintptr_t)source->plain, .end = (uintptr_t)source->batched, .variant = flags};
}

/* Needs the lock. Returns the kernel if no plan refers to it, for the caller to free. */
static cuda_kernel_t *unlist(cuda_backend_t *cuda, cuda_kernel_t *kernel) {
  if (kernel->listed) tree_remove(&cuda->kernels, &kernel->entry);
  kernel->listed = false;
  return kernel->references ? NULL : kernel;
}

/* Needs the lock. */
static cuda_kernel_t *find_listed(cuda_backend_t *cuda, tree_key_t key) {
  tree_node_t *entry = tree_first_from(&cuda->kernels, key);
  return entry && memcmp(&entry->key, &key, sizeof key) == 0 ? CONTAINER_OF(entry, cuda_kernel_t, entry) : NULL;
}

static cuda_kernel_t *share_kernel(cuda_scope_t *scope, const kernel_source_t *source) {
  cuda_backend_t *cuda = scope->cuda;
  tree_key_t key = key_of(source);
  unsigned long long unloads = loader_unload_count();
  mutex_lock(&cuda->lock);
  cuda_kernel_t *kernel = find_listed(cuda, key);
  if (kernel && !kernel->library && kernel->unloads != unloads) {
    free_kernel(unlist(cuda, kernel));
    kernel = NULL;
  }
  if (kernel) kernel->references++;
  mutex_unlock(&cuda->lock);
  if (kernel) return kernel;

  /* Loading may wait for the device, so it is done unlocked. If two threads load one kernel, only one is shared. */
  kernel = make_kernel(scope, source);
  if (!kernel) return NULL;
  kernel->unloads = unloads;
  kernel->entry.key = key;
  mutex_lock(&cuda->lock);
  kernel->listed = !find_listed(cuda, key);
  if (kernel->listed) tree_insert(&cuda->kernels, &kernel->entry);
  mutex_unlock(&cuda->lock);
  return kernel;
}

/* Puts the driver's commonest refusals in the user's terms. */
static kedge_status explain_failure(const kedge_kernel *declared, const kedge_error *cause, kedge_error *error) {
  kedge_status status = error_copy(error, cause);
  if (cause->code == CUDA_ERROR_NOT_FOUND && declared->image)
    status = error_set(error, KEDGE_ERROR_INVALID,
                       "its image defines no %s: declare it extern \"C\", or give the mangled name",
                       label_of("kernel", declared->name, 0).text);
  if (cause->code == CUDA_ERROR_NO_BINARY_FOR_GPU || cause->code == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    status = error_set(error, KEDGE_ERROR_UNSUPPORTED,
                       "it has no entry for this GPU and driver: build it for this architecture");
  if (error) error->code = cause->code;
  return status;
}

kedge_status cuda_acquire_kernel(backend_t *base, const kedge_kernel *declared, void **library, kernel_facts_t *facts,
                                 kedge_error *error) {
  kernel_source_t source = {declared, kernel_generated(declared)};
  if (!declared->handle && !declared->image && !source.generated.gpu_entry)
    return error_set(error, KEDGE_ERROR_UNSUPPORTED,
                     "it has no entry for the CUDA backend: compile its file with nvcc, or set KEDGE_BACKEND=cpu");
  cuda_scope_t scope = cuda_enter(cuda_of(base), 0);
  find_handles(&scope, &source, library);
  /* Looking a kernel up may load it in the current context. */
  for (int device = 1; device < base->machine.device_count && lacks_code(&scope) && cuda_clear_error(&scope, NULL);
       device++) {
    cuda_use(&scope, device);
    find_handles(&scope, &source, library);
  }
  const cuda_kernel_t *kernel = scope.result ? NULL : share_kernel(&scope, &source);
  kedge_error cause = {0};
  cuda_leave(&scope, &cause);
  if (!kernel) return explain_failure(declared, &cause, error);

  *facts = kernel->facts;
  if (source.generated.parameters) {
    facts->parameters = source.generated.parameters;
    facts->pointee_types = source.generated.pointee_types;
    facts->parameter_count = source.generated.parameter_count;
  }
  return KEDGE_OK;
}

void cuda_release_kernel(backend_t *base, const kernel_facts_t *facts) {
  cuda_backend_t *cuda = cuda_of(base);
  cuda_kernel_t *kernel = facts->loaded;
  mutex_lock(&cuda->lock);
  kernel->references--;
  if (!kernel->references && !(kernel->listed && kernel->outlives_plans)) free_kernel(unlist(cuda, kernel));
  mutex_unlock(&cuda->lock);
}

void cuda_destroy_kernels(cuda_backend_t *cuda) {
  while (cuda->kernels.root) {
    cuda_kernel_t *kernel = CONTAINER_OF(cuda->kernels.root, cuda_kernel_t, entry);
    tree_remove(&cuda->kernels, &kernel->entry);
    free_kernel(kernel);
  }
}
