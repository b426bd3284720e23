#include "nccl/device.h"

#include <string.h>
#include <uv.h>

static kedge_status check(const device_t *device, CUresult result, const char *function, kedge_error *error) {
  if (!result) return KEDGE_OK;
  const char *name = "an unknown error";
  (void)device->driver.cuGetErrorName(result, &name);
  error_set(error, result == CUDA_ERROR_OUT_OF_MEMORY ? KEDGE_ERROR_NO_MEMORY : KEDGE_ERROR_DRIVER, "%s gave %s",
            function, name);
  error->code = (int)result;
  return error->status;
}

#define DRIVER(function, ...) check(device, device->driver.function(__VA_ARGS__), #function, error)

/* The runtime has loaded and initialized the driver, which stays loaded for the rest of the process. */
static kedge_status find_driver(driver_t *driver, kedge_error *error) {
  static const struct {
    char name[32];
    int abi;
    size_t offset;
  } FUNCTIONS[] = {
#define ENTRY(name, abi) {#name, abi, offsetof(driver_t, name)},
      DRIVER_FUNCTIONS(ENTRY)
#undef ENTRY
  };
  uv_lib_t library;
  void *address = NULL;
  bool found = !uv_dlopen("libcuda.so.1", &library) && !uv_dlsym(&library, "cuGetProcAddress_v2", &address);
  PFN_cuGetProcAddress_v12000 lookup;
  memcpy(&lookup, &address, sizeof address);
  for (size_t i = 0; found && i < sizeof FUNCTIONS / sizeof *FUNCTIONS; i++) {
    found = !lookup(FUNCTIONS[i].name, &address, FUNCTIONS[i].abi, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL) && address;
    memcpy((char *)driver + FUNCTIONS[i].offset, &address, sizeof address);
  }
  if (found) return KEDGE_OK;
  uv_dlclose(&library);
  return error_set(error, KEDGE_ERROR_UNSUPPORTED, "there is no CUDA driver of 12.4 or later");
}

static kedge_status allocate(const device_t *device, size_t bytes, void **memory, kedge_error *error) {
  CUdeviceptr address = 0;
  if (DRIVER(cuMemAlloc, &address, bytes)) return error->status;
  *memory = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): the driver's pointers are integers */
  return KEDGE_OK;
}

static kedge_status create_votes(device_t *device, kedge_error *error) {
  void *memory = NULL;
  if (allocate(device, sizeof(votes_t), &memory, error)) return error->status;
  device->votes = memory;
  if (DRIVER(cuMemHostAlloc, &memory, sizeof(votes_t), CU_MEMHOSTALLOC_PORTABLE)) return error->status;
  device->pinned_votes = memory;
  return KEDGE_OK;
}

kedge_status device_open(device_t *device, int ordinal, kedge_error *error) {
  CUcontext context;
  device->ordinal = ordinal;
  if (find_driver(&device->driver, error) || DRIVER(cuDeviceGet, &device->handle, ordinal) ||
      DRIVER(cuDevicePrimaryCtxRetain, &context, device->handle))
    return error->status;
  device->context = context;
  if (DRIVER(cuCtxPushCurrent, context)) return error->status;
  kedge_status status = create_votes(device, error);
  (void)device->driver.cuCtxPopCurrent(&context);
  return status;
}

void device_close(device_t *device) {
  const driver_t *driver = &device->driver;
  if (!device->context) return;
  if (!driver->cuCtxPushCurrent(device->context)) {
    for (size_t i = 0; i < device->staging_count; i++) (void)driver->cuMemFree((uintptr_t)device->staging[i]);
    if (device->votes) (void)driver->cuMemFree((uintptr_t)device->votes);
    if (device->pinned_votes) (void)driver->cuMemFreeHost(device->pinned_votes);
    (void)driver->cuCtxPopCurrent(&(CUcontext){NULL});
  }
  (void)driver->cuDevicePrimaryCtxRelease(device->handle);
}

kedge_status device_check_current(const device_t *device, kedge_error *error) {
  CUcontext current;
  if (DRIVER(cuCtxGetCurrent, &current)) return error->status;
  if (current == device->context) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_INVALID,
                   "the communicator is of GPU %d, but a node of it ran on another device: plan its graphs on the "
                   "runtime that kedge_nccl_open was given",
                   device->ordinal);
}

kedge_status device_get_staging(device_t *device, size_t bytes, char **memory, kedge_error *error) {
  if (bytes > device->staging_bytes) {
    const size_t grown = bytes > 2 * device->staging_bytes ? bytes : 2 * device->staging_bytes;
    if (allocate(device, grown, &device->staging[device->staging_count], error)) return error->status;
    device->staging_count++;
    device->staging_bytes = grown;
  }
  *memory = device->staging_count ? device->staging[device->staging_count - 1] : NULL;
  return KEDGE_OK;
}

kedge_status device_copy(const device_t *device, rows_t to, rows_t from, size_t row_bytes, size_t rows, void *stream,
                         kedge_error *error) {
  const CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                              .srcDevice = (uintptr_t)from.data,
                              .srcPitch = from.pitch,
                              .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                              .dstDevice = (uintptr_t)to.data,
                              .dstPitch = to.pitch,
                              .WidthInBytes = row_bytes,
                              .Height = rows};
  /* The driver may refuse a pitch, and the rows then go one by one. */
  if (rows > 1 && !device->driver.cuMemcpy2DAsync(&copy, stream)) return KEDGE_OK;
  for (size_t row = 0; row < rows; row++)
    if (DRIVER(cuMemcpyAsync, copy.dstDevice + row * to.pitch, copy.srcDevice + row * from.pitch, row_bytes, stream))
      return error->status;
  return KEDGE_OK;
}
