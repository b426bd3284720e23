/* Opens and closes the CUDA backend. It uses each GPU's primary context, and so shares pointers and streams with the
 * host application. */
#include "backend/cuda/loop.h"
#include "backend/tuning.h"

#include <stdlib.h>

static unsigned attribute(cuda_scope_t *scope, int device, CUdevice_attribute which) {
  int value = 0;
  (void)CUDA(scope, cuDeviceGetAttribute, &value, which, scope->cuda->devices[device].handle);
  return (unsigned)value;
}

static bool is_first_on_its_gpu(const cuda_backend_t *cuda, int index) {
  for (int earlier = 0; earlier < index; earlier++)
    if (cuda->devices[earlier].ordinal == cuda->devices[index].ordinal) return false;
  return true;
}

static void open_context(cuda_scope_t *scope, int index) {
  cuda_device_t *device = &scope->cuda->devices[index];
  device->primary = is_first_on_its_gpu(scope->cuda, index);
  CUcontext context;
  if (!CUDA(scope, cuDeviceGet, &device->handle, device->ordinal)) return;
  if (device->primary) {
    if (CUDA(scope, cuDevicePrimaryCtxRetain, &context, device->handle)) device->context = context;
  } else if (CUDA(scope, cuCtxCreate, &context, 0, device->handle)) {
    device->context = context;
    CUDA_ANYWAY(scope, cuCtxPopCurrent, &context); /* Creating a context also pushes it. */
  }
}

/* Returns whether the device can now access its peer's memory. Access is never disabled again, since the application
 * may rely on it too. */
static bool enable_peer_access(cuda_scope_t *scope, const cuda_device_t *device, const cuda_device_t *peer) {
  int possible = 0;
  if (device->ordinal == peer->ordinal) return true;
  if (!CUDA(scope, cuDeviceCanAccessPeer, &possible, device->handle, peer->handle) || !possible) return false;
  if (CUDA(scope, cuCtxEnablePeerAccess, peer->context, 0)) return true;
  CUresult result = scope->result;
  if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED || result == CUDA_ERROR_TOO_MANY_PEERS ||
      result == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED)
    cuda_clear_error(scope, NULL);
  return result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

static void learn_device(cuda_scope_t *scope, int device) {
  cuda_backend_t *cuda = scope->cuda;
  device_facts_t *facts = &cuda->base.machine.devices[device];
  cuda_use(scope, device);
  facts->max_grid = (kedge_dim){attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
                                attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                                attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)};
  facts->max_block = (kedge_dim){attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
                                 attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                                 attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)};
  facts->max_shared_bytes = attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  cuda->devices[device].max_pitch = attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_PITCH);
  facts->multiprocessors = attribute(scope, device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  facts->threads_per_multiprocessor = attribute(scope, device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  cuda->devices[device].arch = 10 * attribute(scope, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                               attribute(scope, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  facts->has_early_starts = cuda->devices[device].arch >= FIRST_ARCH_TO_WAIT;
  cuda->devices[device].has_clusters = attribute(scope, device, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH);
  cuda->devices[device].has_cooperative_launch = attribute(scope, device, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH);
  cuda->devices[device].never_recorded = cuda_take_event(scope, device);
  (void)CUDA(scope, cuCtxGetStreamPriorityRange, &(int){0}, &cuda->devices[device].highest_priority);
  for (int peer = 0; peer < cuda->base.machine.device_count; peer++) {
    if (peer == device) continue;
    if (enable_peer_access(scope, &cuda->devices[device], &cuda->devices[peer])) facts->peers |= bit((unsigned)peer);
    if (cuda->devices[peer].ordinal == cuda->devices[device].ordinal)
      cuda->base.shares_memory[device] |= bit((unsigned)peer);
  }
}

static kedge_status choose_devices(cuda_backend_t *cuda, const backend_config_t *config, kedge_error *error) {
  int present = 0;
  CUresult result = cuda->driver.cuDeviceGetCount(&present);
  if (result) return driver_error(&cuda->driver, result, "cuDeviceGetCount", error);
  if (!present) return error_set(error, KEDGE_ERROR_UNSUPPORTED, "the CUDA driver finds no GPU");
  int ordinals[MAX_DEVICES];
  int count = backend_choose_devices(config, present, ordinals);
  cuda->base.machine.device_count = count;
  cuda->base.machine.faults_leave_work = count > 1 || present > 1; /* The host may use a GPU that kedge does not. */
  for (int i = 0; i < count; i++) {
    int ordinal = ordinals[i];
    cuda->devices[i].ordinal = ordinal;
    if (ordinal >= present)
      return error_set(
          error, KEDGE_ERROR_INVALID,
          "there is no GPU %d, since this machine has %d: mend KEDGE_DEVICES, `ordinals` or `device_count`", ordinal,
          present);
  }
  return KEDGE_OK;
}

static kedge_status open_devices(cuda_backend_t *cuda, kedge_error *error) {
  cuda_scope_t scope = {.cuda = cuda}; /* There is no context to push yet. */
  for (int device = 0; device < cuda->base.machine.device_count; device++) open_context(&scope, device);
  if (!scope.result) scope = cuda_enter(cuda, 0);
  for (int device = 0; device < cuda->base.machine.device_count; device++) learn_device(&scope, device);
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
    cuda_destroy_staging(&scope);
    cuda_destroy_kernels(cuda);
    cuda_close_code(cuda);
    cuda_unload_libraries(&scope);
    for (int device = 0; device < opened; device++) cuda_destroy_spares(&scope, device);
    cuda_leave(&scope, NULL);
  }
  for (int device = opened - 1; device >= 0; device--) {
    if (cuda->devices[device].primary) cuda->driver.cuDevicePrimaryCtxRelease(cuda->devices[device].handle);
    else cuda->driver.cuCtxDestroy(cuda->devices[device].context);
  }
  for_each_lock(cuda, mutex_destroy);
  free(cuda);
}

static kedge_status cuda_describe(backend_t *base, int device, kedge_device_info *info, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(cuda_of(base), device);
  const cuda_device_t *described = &scope.cuda->devices[device];
  (void)CUDA(&scope, cuDeviceGetName, info->name, sizeof info->name, described->handle);
  (void)CUDA(&scope, cuMemGetInfo, &info->free_memory, &info->memory);
  info->ordinal = described->ordinal;
  info->capability_major = (int)attribute(&scope, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  info->capability_minor = (int)attribute(&scope, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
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
                           .machine = {.rates = NVLINK_RATES, .has_conditionals = true},
                           .spin_us = CUDA_SPIN_US};
  cuda->workers = config->workers;
  cuda->checks_accesses = config->checks_accesses;
  for_each_lock(cuda, mutex_init);
  mutex_order_after(&cuda->lock, &cuda->staging_lock);
  mutex_order_after(&cuda->code_lock, &cuda->compiling);
  mutex_order_after(&cuda->libraries_lock, &cuda->code_lock);
  kedge_status status = driver_load(&cuda->driver, error);
  if (!status) status = choose_devices(cuda, config, error);
  if (!status) status = open_devices(cuda, error);
  if (status) cuda_close(&cuda->base);
  else *result = &cuda->base;
  return status;
}
