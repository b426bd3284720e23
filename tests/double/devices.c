/* The machine that the double pretends to be. */
#include "driver.h"

static int devices;

int device_count(void) { return devices; }

bool device_exists(CUdevice device) { return device >= 0 && device < devices; }

bool device_reaches(CUdevice from, CUdevice to) {
  static const bool PATHS[4][4] = {[0][1] = true, [1][0] = true, [1][2] = true};
  return from / 4 == to / 4 && PATHS[from % 4][to % 4];
}

static uint64_t setting(const char *name, uint64_t fallback, uint64_t most) {
  char text[32];
  size_t size = sizeof text;
  int status = uv_os_getenv(name, text, &size);
  if (status == UV_ENOENT || size == 0) return fallback;
  REQUIRE(status == 0 && strspn(text, "0123456789") == size, "%s is not a number", name);
  uint64_t value = strtoull(text, NULL, 10);
  REQUIRE(value <= most, "%s is above %llu", name, (unsigned long long)most);
  return value;
}

CUresult cuInit(unsigned Flags) {
  ENTER(cuInit);
  if (Flags) return CUDA_ERROR_INVALID_VALUE;
  if (devices) return CUDA_SUCCESS;
  engine_seed(setting("DOUBLE_SEED", 1, UINT64_MAX));
  devices = (int)setting("DOUBLE_DEVICES", 4, MAX_DEVICES);
  return devices ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *driverVersion) {
  ENTER(cuDriverGetVersion);
  *driverVersion = DRIVER_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  ENTER(cuDeviceGetCount);
  *count = devices;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  ENTER(cuDeviceGet);
  if (!device_exists(ordinal)) return CUDA_ERROR_INVALID_DEVICE;
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
  ENTER(cuDeviceGetName);
  if (!device_exists(dev)) return CUDA_ERROR_INVALID_DEVICE;
  if (len <= 0) return CUDA_ERROR_INVALID_VALUE;
  (void)snprintf(name, (size_t)len, "Test double %d", dev);
  return CUDA_SUCCESS;
}

static int attribute_value(CUdevice_attribute attribute) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 9;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return 0;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return MULTIPROCESSORS;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 2 * MAX_THREADS;
  case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
  case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: return 1;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return MAX_THREADS;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return MAX_BLOCK_Z;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return MAX_GRID_X;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return MAX_GRID_YZ;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return MAX_SHARED;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return MAX_SHARED_OPT_IN;
  case CU_DEVICE_ATTRIBUTE_MAX_PITCH: return MAX_PITCH;
  default: violation("the double has no device attribute %d", (int)attribute);
  }
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
  ENTER(cuDeviceGetAttribute);
  if (!device_exists(dev)) return CUDA_ERROR_INVALID_DEVICE;
  *pi = attribute_value(attrib);
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *canAccessPeer, CUdevice dev, CUdevice peerDev) {
  ENTER(cuDeviceCanAccessPeer);
  if (!device_exists(dev) || !device_exists(peerDev)) return CUDA_ERROR_INVALID_DEVICE;
  *canAccessPeer = device_reaches(dev, peerDev);
  return CUDA_SUCCESS;
}
