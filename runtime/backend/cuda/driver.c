#include "backend/cuda/driver.h"

#include <string.h>

#define UNUSABLE(...) error_set(error, KEDGE_ERROR_UNSUPPORTED, __VA_ARGS__)

static bool find_function(PFN_cuGetProcAddress_v12000 lookup, const char *name, int abi, void *function) {
  void *address = NULL;
  if (lookup(name, &address, abi, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL)) return false;
  memcpy(function, &address, sizeof address);
  return address;
}

static kedge_status find_all_functions(cuda_driver_t *driver, PFN_cuGetProcAddress_v12000 lookup, kedge_error *error) {
  static const struct {
    char name[48];
    int abi;
    size_t offset;
  } FUNCTIONS[] = {
#define ENTRY(name, abi) {#name, abi, offsetof(cuda_driver_t, name)},
      DRIVER_FUNCTIONS(ENTRY)
#undef ENTRY
  };
  PFN_cuDriverGetVersion_v2020 get_version = NULL;
  if (!find_function(lookup, "cuDriverGetVersion", 2020, &get_version) || get_version(&driver->version))
    return UNUSABLE("libcuda.so.1 is a stub, not a CUDA driver");
  if (driver->version < OLDEST_DRIVER)
    return UNUSABLE("the CUDA driver is %d.%d, and kedge needs 12.4 or later", driver->version / 1000,
                    driver->version % 1000 / 10);
  for (size_t i = 0; i < sizeof FUNCTIONS / sizeof *FUNCTIONS; i++)
    if (!find_function(lookup, FUNCTIONS[i].name, FUNCTIONS[i].abi, (char *)driver + FUNCTIONS[i].offset))
      return UNUSABLE("the CUDA driver lacks %s", FUNCTIONS[i].name);
  return KEDGE_OK;
}

kedge_status driver_load(cuda_driver_t *driver, kedge_error *error) {
  uv_lib_t library;
  void *address;
  if (uv_dlopen("libcuda.so.1", &library) || uv_dlsym(&library, "cuGetProcAddress_v2", &address)) {
    UNUSABLE("there is no CUDA driver of 12.4 or later: %s", uv_dlerror(&library));
    uv_dlclose(&library);
    return KEDGE_ERROR_UNSUPPORTED;
  }
  PFN_cuGetProcAddress_v12000 lookup;
  memcpy(&lookup, &address, sizeof address);
  kedge_status status = find_all_functions(driver, lookup, error);
  if (status) return status;
  CUresult result = driver->cuInit(0);
  if (!result) return KEDGE_OK;
  status = driver_error(driver, result, "cuInit", error);
  if (status == KEDGE_ERROR_DEVICE_LOST) return status;
  if (error) error->status = KEDGE_ERROR_UNSUPPORTED;
  return KEDGE_ERROR_UNSUPPORTED;
}

bool driver_is_fatal(CUresult result) {
  /* They are given by number, since older toolkits lack some of the names. They are: deinitialized, ECC, contained,
   * illegal address, time-out, context destroyed, assertion, the kernel faults from 714 to 719, tensor memory, MPS, and
   * external device. */
  static const short FATAL[] = {4, 214, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  for (size_t i = 0; i < sizeof FATAL / sizeof *FATAL; i++)
    if ((int)result == FATAL[i]) return true;
  return false;
}

kedge_status driver_error(const cuda_driver_t *driver, CUresult result, const char *function, kedge_error *error) {
  const char *name = NULL;
  if (driver->cuGetErrorName(result, &name) || !name) name = "an unknown error";
  kedge_status status = KEDGE_ERROR_DRIVER;
  if (driver_is_fatal(result)) status = KEDGE_ERROR_DEVICE_LOST;
  else if (result == CUDA_ERROR_OUT_OF_MEMORY) status = KEDGE_ERROR_NO_MEMORY;
  if (status == KEDGE_ERROR_DEVICE_LOST)
    error_set(error, status,
              "a device fault (%s) has ruined CUDA for this process: find its kernel with compute-sanitizer", name);
  else error_set(error, status, "%s failed with %s", function, name);
  if (error) error->code = (int)result;
  return status;
}
