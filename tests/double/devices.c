/* The machine that the double pretends to be. */
#include "driver.h"

static int devices;
static double_gpu_t traits[MAX_DEVICES];
static double_path_t paths[MAX_DEVICES][MAX_DEVICES];

int device_count(void) { return devices; }

bool device_exists(CUdevice device) { return device >= 0 && device < devices; }

bool device_reaches(CUdevice from, CUdevice to) {
  static const bool PATHS[4][4] = {[0][1] = true, [1][0] = true, [1][2] = true};
  return from / 4 == to / 4 && PATHS[from % 4][to % 4];
}

const double_gpu_t *device_traits(CUdevice device) { return &traits[device]; }
int device_max_threads(CUdevice device) {
  return traits[device].max_threads ? traits[device].max_threads : MAX_THREADS;
}
int device_multiprocessors(CUdevice device) {
  return traits[device].multiprocessors ? traits[device].multiprocessors : MULTIPROCESSORS;
}
double_path_t device_path(CUdevice from, CUdevice to) { return paths[from][to]; }

void double_set_gpu(int ordinal, double_gpu_t given) {
  driver_lock();
  traits[ordinal] = given;
  driver_unlock();
}

void double_set_path(int ordinal, int other, double_path_t path) {
  driver_lock();
  paths[ordinal][other] = paths[other][ordinal] = path;
  driver_unlock();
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

static int attribute_value(CUdevice device, CUdevice_attribute attribute) {
  const double_gpu_t *gpu = &traits[device];
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
  case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return 2000000 / (gpu->slowdown ? gpu->slowdown : 1);
  case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return 6000; /* which makes 3 TB/s */
  case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: return !gpu->locks_managed_memory;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
    if (gpu->is_prohibited) return CU_COMPUTEMODE_PROHIBITED;
    return gpu->is_taken ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 9;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return 0;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return device_multiprocessors(device);
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 2 * MAX_THREADS;
  case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH: return !gpu->lacks_clusters;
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
  *pi = attribute_value(dev, attrib);
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *canAccessPeer, CUdevice dev, CUdevice peerDev) {
  ENTER(cuDeviceCanAccessPeer);
  if (!device_exists(dev) || !device_exists(peerDev)) return CUDA_ERROR_INVALID_DEVICE;
  *canAccessPeer = device_reaches(dev, peerDev);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute attrib, CUdevice srcDevice, CUdevice dstDevice) {
  ENTER(cuDeviceGetP2PAttribute);
  if (!device_exists(srcDevice) || !device_exists(dstDevice) || srcDevice == dstDevice)
    return CUDA_ERROR_INVALID_DEVICE;
  REQUIRE(attrib == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, "the double has no peer attribute %d",
          (int)attrib);
  *value = device_reaches(srcDevice, dstDevice) && paths[srcDevice][dstDevice] != DOUBLE_PCIE;
  return CUDA_SUCCESS;
}
