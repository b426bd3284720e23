#include "harness.h"

SUITE(kernels);

KEDGE_DEFINE_KERNEL(number, (char, base), (int *, cells), (short, step)) {
  unsigned i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  cells[i] = base + step * (int)i;
}

LEGAL(kernels, every_thread_runs_with_the_arguments_of_the_call) {
  const kedge_kernel *kernel = double_kernel(KEDGE_KERNEL(number));
  cr_assert_eq(kernel, double_kernel(KEDGE_KERNEL(number)));
  OK(driver.cuLaunchKernel(kernel->handle, 2, 3, 1, 4, 1, 1, 0, NULL, (void *[]){&(char){9}, &pinned, &(short){2}},
                           NULL));
  OK(driver.cuStreamSynchronize(NULL));
  for (int i = 0; i < CELLS; i++) cr_assert_eq(pinned[i], i < 24 ? 9 + 2 * i : 0);
}

LEGAL(kernels, a_function_describes_its_parameters) {
  CUfunction function = loaded_function(KEDGE_KERNEL(number));
  size_t offset;
  size_t size;
  OK(driver.cuFuncGetParamInfo(function, 2, &offset, &size));
  cr_assert(offset == 16 && size == sizeof(short));
  cr_assert_eq(driver.cuFuncGetParamInfo(function, 3, &offset, &size), CUDA_ERROR_INVALID_VALUE);
  cr_assert_eq(driver.cuKernelGetFunction(&(CUfunction){0}, (CUkernel)function), CUDA_ERROR_INVALID_HANDLE);
}

LEGAL(kernels, launches_keep_to_the_limits) {
  call_t big;
  describe_call(&big, KEDGE_KERNEL(store), devices[0].cells, 1);
  big.params.blockDimX = big.params.blockDimY = 33;
  cr_assert_eq(launch(NULL, &big.params), CUDA_ERROR_INVALID_VALUE);
  big.params.blockDimY = 1;
  big.params.sharedMemBytes = 64 * 1024;
  cr_assert_eq(launch(NULL, &big.params), CUDA_ERROR_INVALID_VALUE);
  OK(driver.cuFuncSetAttribute(big.params.func, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 64 * 1024));
  OK(launch(NULL, &big.params));
  OK(driver.cuStreamSynchronize(NULL));
}

static void run_builtin(CUlibrary library, const char *name, void **arguments) {
  CUkernel kernel;
  OK(driver.cuLibraryGetKernel(&kernel, library, name));
  OK(driver.cuLaunchKernel((CUfunction)kernel, 3, 1, 1, 32, 1, 1, 0, NULL, arguments, NULL));
  OK(driver.cuStreamSynchronize(NULL));
}

#define U64(value) (&(uint64_t){value})

LEGAL(kernels, the_built_in_kernels_fill_and_fold) {
  CUlibrary library;
  const char *text = "kedge_fill_u32 kedge_fold_sum_s32 kedge_fold_min_s32 other";
  OK(driver.cuLibraryLoadData(&library, text, NULL, NULL, 0, NULL, NULL, 0));
  cr_assert_eq(driver.cuLibraryGetKernel(&(CUkernel){0}, library, "other"), CUDA_ERROR_NOT_FOUND);
  cr_assert_eq(driver.cuLibraryGetKernel(&(CUkernel){0}, library, "kedge_fill_u8"), CUDA_ERROR_NOT_FOUND);
  int pattern[256] = {-1, 2};
  run_builtin(library, "kedge_fill_u32", (void *[]){&pinned, U64(16), U64(3), U64(2), U64(2), pattern});
  cr_assert_arr_eq(pinned, ((int[]){-1, 2, -1, 0, -1, 2, -1, 0}), 8 * sizeof(int));
  void *fold[] = {&pinned, U64(0), U64(3), U64(1), &(int *){pinned + 5}, U64(0)};
  run_builtin(library, "kedge_fold_sum_s32", fold);
  cr_assert_arr_eq(pinned, ((int[]){1, 1, -1}), 3 * sizeof(int));
  run_builtin(library, "kedge_fold_min_s32", fold);
  cr_assert_arr_eq(pinned, ((int[]){1, -1, -1}), 3 * sizeof(int));
  OK(driver.cuLibraryUnload(library));
}

VIOLATION(kernels, a_pageable_pointer, "argument 0 of kernel \"store\"") { launch(NULL, CALL(store, &(int){0}, 1)); }

VIOLATION(kernels, a_pointer_against_a_one_way_path, "to which device 2 has no peer access") {
  use_device(1);
  OK(driver.cuCtxEnablePeerAccess(devices[2].context, 0));
  OK(launch(NULL, CALL(store, devices[2].cells, 1)));
  use_device(2);
  launch(NULL, CALL(store, devices[1].cells, 1));
}

VIOLATION(kernels, a_function_of_another_context, "different contexts") {
  const CUDA_KERNEL_NODE_PARAMS *params = CALL(store, pinned, 1);
  use_device(1);
  launch(NULL, params);
}

VIOLATION(kernels, a_function_left_to_load_lazily, "not loaded") {
  CUDA_KERNEL_NODE_PARAMS params = *CALL(store, pinned, 1);
  OK(driver.cuKernelGetFunction(&params.func, double_kernel(KEDGE_KERNEL(append))->handle));
  launch(NULL, &params);
}
