/* Opens and closes the CUDA backend. It uses each GPU's primary context, and so shares pointers and streams with the
 * host application. */
#include "backend/cuda/loop.h"
#include "backend/tuning.h"

#include <stdlib.h>

static void learn_device(cuda_scope_t *scope, int device) {
  cuda_backend_t *cuda = scope->cuda;
  device_facts_t *facts = &cuda->base.machine.devices[device];
  cuda_use(scope, device);
  facts->max_grid = (kedge_dim){cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
                                cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                                cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)};
  facts->max_block = (kedge_dim){cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
                                 cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                                 cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)};
  facts->max_shared_bytes = cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  cuda->devices[device].max_pitch = cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_PITCH);
  facts->multiprocessors = cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  facts->threads_per_multiprocessor = cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  cuda->devices[device].arch = 10 * cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                               cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  facts->has_early_starts = cuda->devices[device].arch >= FIRST_ARCH_TO_WAIT;
  facts->lacks_clusters = !cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH);
  cuda->devices[device].has_cooperative_launch = cuda_attribute(scope, device, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH);
  cuda->devices[device].never_recorded = cuda_take_event(scope, device);
  (void)CUDA(scope, cuCtxGetStreamPriorityRange, &(int){0}, &cuda->devices[device].highest_priority);
}

static kedge_status learn_machine(cuda_backend_t *cuda, bool no_peers, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda, 0);
  for (int device = 0; device < cuda->base.machine.device_count; device++) learn_device(&scope, device);
  cuda_learn_links(&scope, no_peers);
  if (CUDA(&scope, cuMemHostAlloc, (void **)&cuda->fence_flag, sizeof *cuda->fence_flag, CU_MEMHOSTALLOC_PORTABLE))
    atomic_store(cuda->fence_flag, FLAG_UNUSED);
  return cuda_leave(&scope, error);
}

static void for_each_lock(cuda_backend_t *cuda, void (*visit)(mutex_t *)) {
  mutex_t *locks[] = {&cuda->lock,      &cuda->libraries_lock, &cuda->code_lock,
                      &cuda->compiling, &cuda->builtins_lock,  &cuda->staging_lock};
  for (size_t i = 0; i < COUNT_OF(locks); i++) visit(locks[i]);
}

/* This backend has no threads to stop. */
static void cuda_stop(backend_t *base) { shared_states_close_all(cuda_of(base)); }

static void cuda_close(backend_t *base) {
  cuda_backend_t *cuda = cuda_of(base);
  int opened = 0;
  while (opened < MAX_DEVICES && cuda->devices[opened].context) opened++;
  if (opened) {
    cuda_scope_t scope = cuda_enter(cuda, 0);
    if (cuda->fence_flag) CUDA_ANYWAY(&scope, cuMemFreeHost, cuda->fence_flag);
    cuda_destroy_staging(&scope);
    cuda_destroy_kernels(cuda);
    cuda_close_code(cuda);
    cuda_unload_libraries(&scope);
    for (int device = 0; device < opened; device++) cuda_destroy_spares(&scope, device);
    cuda_leave(&scope, NULL);
  }
  for (int device = opened - 1; device >= 0; device--) cuda_close_context(cuda, &cuda->devices[device]);
  for_each_lock(cuda, mutex_destroy);
  free(cuda);
}

static kedge_status cuda_describe(backend_t *base, int device, kedge_device_info *info, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda_of(base), device);
  const cuda_device_t *described = &scope.cuda->devices[device];
  (void)CUDA(&scope, cuDeviceGetName, info->name, sizeof info->name, described->handle);
  (void)CUDA(&scope, cuMemGetInfo, &info->free_memory, &info->memory);
  info->ordinal = described->ordinal;
  info->capability_major = (int)cuda_attribute(&scope, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  info->capability_minor = (int)cuda_attribute(&scope, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  info->multiprocessors = (int)base->machine.devices[device].multiprocessors;
  info->driver_version = scope.cuda->driver.version;
  info->toolkit_version = CUDA_VERSION;
  return cuda_leave(&scope, error);
}

static const backend_ops_t CUDA_OPS = {
    .stop = cuda_stop,
    .close = cuda_close,
    .describe = cuda_describe,
    .alloc = cuda_alloc,
    .free = cuda_free,
    .locate = cuda_locate,
    .acquire_kernel = cuda_acquire_kernel,
    .release_kernel = cuda_release_kernel,
    .allow_launch = cuda_allow_launch,
    .describe_variants = cuda_describe_variants,
    .compile_variant = cuda_compile_variant,
    .trim_code = cuda_trim_code,
    .build_replay = cuda_build_replay,
    .create_slot = cuda_create_slot,
    .destroy_slot = cuda_destroy_slot,
    .copy = cuda_copy,
    .enable_peers = cuda_enable_peers,
    .clear = cuda_clear,
    .launch = cuda_launch,
    .fence = cuda_fence,
    .mark = cuda_mark,
    .poll = cuda_poll,
    .recycle = cuda_recycle,
    .synchronize = cuda_synchronize,
    .flush_output = cuda_flush_output,
    .close_shared_state = shared_states_close_one,
    .create_loop = cuda_create_loop,
    .destroy_loop = cuda_destroy_loop,
    .launch_loop = cuda_launch_loop,
    .start_timer = cuda_start_timer,
    .read_timer = cuda_read_timer,
    .fence_stream = cuda_fence_stream,
    .join_stream = cuda_join_stream,
    .rehearse = cuda_rehearse,
};

kedge_status cuda_open(const backend_config_t *config, backend_t **result, kedge_error *error) {
  cuda_backend_t *cuda = calloc(1, sizeof *cuda);
  if (!cuda) return error_no_memory(error);
  cuda->base = (backend_t){.ops = &CUDA_OPS,
                           .kind = KEDGE_BACKEND_CUDA,
                           .has_streams = true,
                           .machine = {.has_conditionals = true},
                           .spin_us = CUDA_SPIN_US};
  cuda->workers = config->workers;
  cuda->checks_accesses = config->checks_accesses;
  for_each_lock(cuda, mutex_init);
  mutex_order_after(&cuda->lock, &cuda->staging_lock);
  mutex_order_after(&cuda->code_lock, &cuda->compiling);
  mutex_order_after(&cuda->libraries_lock, &cuda->code_lock);
  kedge_status status = driver_load(&cuda->driver, error);
  if (!status) status = cuda_open_contexts(cuda, config, error);
  if (!status) status = learn_machine(cuda, config->no_peers, error);
  if (status) cuda_close(&cuda->base);
  else *result = &cuda->base;
  return status;
}
