/* Chooses the GPUs and opens their contexts. A GPU that cannot be used is left out of the default set, and is an error
 * if it was asked for. */
#include "backend/cuda/cuda_backend.h"
#include "backend/tuning.h"

static const char PROHIBITED[] = "is prohibited by its compute mode";
static const char EXCLUSIVE[] = "is exclusive to another process or context";
static const char FULL[] = "is full";

unsigned cuda_attribute(cuda_scope_t *scope, int device, CUdevice_attribute which) {
  int value = 0;
  (void)CUDA(scope, cuDeviceGetAttribute, &value, which, scope->cuda->devices[device].handle);
  return (unsigned)value;
}

void cuda_close_context(cuda_backend_t *cuda, cuda_device_t *device) {
  if (device->primary) cuda->driver.cuDevicePrimaryCtxRelease(device->handle);
  else cuda->driver.cuCtxDestroy(device->context);
  device->context = NULL;
}

/* One GPU ---------------------------------------------------------------------------------------------------------- */

static bool is_prohibited(const cuda_driver_t *driver, int ordinal) {
  CUdevice handle;
  int mode = 0;
  return !driver->cuDeviceGet(&handle, ordinal) &&
         !driver->cuDeviceGetAttribute(&mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, handle) &&
         mode == CU_COMPUTEMODE_PROHIBITED;
}

/* Returns NULL if the failure to make a context says nothing of this GPU. */
static const char *why_unusable(const cuda_driver_t *driver, int ordinal, CUresult result) {
  if (driver_is_fatal(result)) return NULL;
  if (is_prohibited(driver, ordinal)) return PROHIBITED;
  if (result == CUDA_ERROR_DEVICE_UNAVAILABLE) return EXCLUSIVE;
  return result == CUDA_ERROR_OUT_OF_MEMORY ? FULL : NULL;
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
  if (device->primary) {
    if (CUDA(scope, cuDevicePrimaryCtxRetain, &context, device->handle)) device->context = context;
  } else if (CUDA(scope, cuCtxCreate, &context, 0, device->handle)) {
    device->context = context;
    CUDA_ANYWAY(scope, cuCtxPopCurrent, &context); /* Creating a context also pushes it. */
  }
}

static bool has_little_room(cuda_backend_t *cuda, int index) {
  cuda_scope_t scope = cuda_enter(cuda, index);
  size_t free_bytes = 0, total = 0;
  (void)CUDA(&scope, cuMemGetInfo, &free_bytes, &total);
  return !cuda_leave(&scope, NULL) && free_bytes < LEAST_FREE_BYTES;
}

/* Makes the GPU the backend's next device. If it fails, and the GPU itself is the reason, it sets `*why`. */
static kedge_status add_device(cuda_backend_t *cuda, int ordinal, bool needs_room, const char **why,
                               kedge_error *error) {
  const int index = cuda->base.machine.device_count;
  cuda_device_t *device = &cuda->devices[index];
  cuda_scope_t scope = {.cuda = cuda}; /* There is no context to push yet. */
  int is_in_use = 0;
  device->ordinal = ordinal;
  (void)CUDA(&scope, cuDeviceGet, &device->handle, ordinal);
  if (needs_room) (void)CUDA(&scope, cuDevicePrimaryCtxGetState, device->handle, &(unsigned){0}, &is_in_use);
  open_context(&scope, index);
  /* A GPU that this process already uses may be full of its homes, so that one stays. */
  if (!scope.result && needs_room && !is_in_use && has_little_room(cuda, index)) {
    cuda_close_context(cuda, device);
    cuda_check(&scope, CUDA_ERROR_OUT_OF_MEMORY, "cuMemGetInfo");
  }
  if (!scope.result) {
    cuda->base.machine.device_count++;
    return KEDGE_OK;
  }
  *why = why_unusable(&cuda->driver, ordinal, scope.result);
  kedge_status status = cuda_leave(&scope, error);
  if (!*why) return status;
  error_set(error, status, "GPU %d %s: free it, or name others in KEDGE_DEVICES or `ordinals`", ordinal, *why);
  if (error) error->code = (int)scope.result;
  return status;
}

/* The set ---------------------------------------------------------------------------------------------------------- */

static void note_left_out(backend_t *base, int ordinal, const char *why) {
  size_t length = strlen(base->note);
  (void)snprintf(base->note + length, sizeof base->note - length, "%sGPU %d %s", length ? "; " : "left out: ", ordinal,
                 why);
}

/* Opens the first `wanted` GPUs that can be used, or all of those if that is 0. */
static kedge_status open_usable(cuda_backend_t *cuda, int wanted, int present, kedge_error *error) {
  const int *count = &cuda->base.machine.device_count;
  kedge_error refusal = {0};
  for (int ordinal = 0; ordinal < present && *count < (wanted ? wanted : MAX_DEVICES); ordinal++) {
    const char *why = NULL;
    kedge_error cause;
    if (!add_device(cuda, ordinal, present > 1, &why, &cause)) continue;
    if (!why) return error_copy(error, &cause);
    note_left_out(&cuda->base, ordinal, why);
    if (!refusal.status) refusal = cause;
  }
  atomic_store(&cuda->base.ran_out_of_memory, false);
  return *count < MAX(wanted, 1) ? error_copy(error, &refusal) : KEDGE_OK;
}

/* Processes that each take one GPU must agree on the set, and must not make contexts on each other's. So only the
 * prohibited ones are left out. Returns how many GPUs it lists. */
static int list_permitted(cuda_backend_t *cuda, int wanted, int present, int ordinals[MAX_DEVICES]) {
  int count = 0;
  for (int ordinal = 0; ordinal < present && count < (wanted ? wanted : MAX_DEVICES); ordinal++) {
    if (is_prohibited(&cuda->driver, ordinal)) note_left_out(&cuda->base, ordinal, PROHIBITED);
    else ordinals[count++] = ordinal;
  }
  return count;
}

static kedge_status open_named(cuda_backend_t *cuda, const backend_config_t *config, int present, kedge_error *error) {
  int ordinals[MAX_DEVICES];
  const int count = backend_choose_devices(config, present, ordinals);
  for (int i = 0; i < count; i++)
    if (ordinals[i] >= present)
      return error_set(
          error, KEDGE_ERROR_INVALID,
          "there is no GPU %d, since this machine has %d: mend KEDGE_DEVICES, `ordinals` or `device_count`",
          ordinals[i], present);
  kedge_status status = KEDGE_OK;
  const char *why;
  for (int i = 0; i < count && !status; i++) status = add_device(cuda, ordinals[i], false, &why, error);
  return status;
}

kedge_status cuda_open_contexts(cuda_backend_t *cuda, const backend_config_t *config, kedge_error *error) {
  int present = 0;
  CUresult result = cuda->driver.cuDeviceGetCount(&present);
  if (result) return driver_error(&cuda->driver, result, "cuDeviceGetCount", error);
  if (!present) return error_set(error, KEDGE_ERROR_UNSUPPORTED, "the CUDA driver finds no GPU");
  kedge_status status;
  if (config->ordinals || config->device_count > present || present == 1) {
    status = open_named(cuda, config, present, error);
  } else if (config->only_device) {
    int permitted[MAX_DEVICES];
    const backend_config_t narrowed = {.ordinals = permitted,
                                       .device_count = list_permitted(cuda, config->device_count, present, permitted),
                                       .only_device = config->only_device};
    status = open_named(cuda, narrowed.device_count ? &narrowed : config, present, error);
  } else {
    status = open_usable(cuda, config->device_count, present, error);
  }
  /* The host may use a GPU that kedge does not. */
  cuda->base.machine.faults_leave_work = cuda->base.machine.device_count > 1 || present > 1;
  return status;
}
