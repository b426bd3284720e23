#include "backend/cuda/cuda_backend.h"

#include <stdlib.h>

bool cuda_check(cuda_scope_t *scope, CUresult result, const char *function) {
  if (!result) return true;
  if (scope->result) return false;
  scope->result = result;
  scope->failed_call = function;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) atomic_store(&scope->cuda->base.ran_out_of_memory, true);
  if (driver_is_fatal(result)) atomic_compare_exchange_strong(&scope->cuda->fault, &(int){0}, (int)result);
  return false;
}

cuda_scope_t cuda_enter(cuda_backend_t *cuda, int device) {
  cuda_scope_t scope = {.cuda = cuda, .device = device, .callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
  scope.relaxed = CUDA(&scope, cuThreadExchangeStreamCaptureMode, &scope.callers_mode);
  scope.pushed = CUDA(&scope, cuCtxPushCurrent, cuda->devices[device].context);
  scope.wrong_context = !scope.pushed;
  cuda_check(&scope, (CUresult)atomic_load_explicit(&cuda->fault, memory_order_relaxed), NULL);
  return scope;
}

void cuda_restore_context(cuda_scope_t *scope) {
  if (!scope->pushed) return;
  CUresult result = scope->cuda->driver.cuCtxSetCurrent(scope->cuda->devices[scope->device].context);
  if (!cuda_check(scope, result, "cuCtxSetCurrent")) scope->wrong_context = true;
}

void cuda_use(cuda_scope_t *scope, int device) {
  if (scope->device == device) return;
  scope->device = device;
  cuda_restore_context(scope);
}

static kedge_status describe_failure(const cuda_scope_t *scope, kedge_error *error) {
  if (!scope->failed_call && !driver_is_fatal(scope->result)) return error_no_memory(error);
  return driver_error(&scope->cuda->driver, scope->result, scope->failed_call, error);
}

bool cuda_clear_error(cuda_scope_t *scope, kedge_error *error) {
  if (!scope->result || driver_is_fatal(scope->result) || scope->wrong_context) return false;
  if (error) describe_failure(scope, error);
  scope->result = CUDA_SUCCESS;
  return true;
}

kedge_status cuda_leave(cuda_scope_t *scope, kedge_error *error) {
  if (scope->pushed) CUDA_ANYWAY(scope, cuCtxPopCurrent, &(CUcontext){NULL});
  if (scope->relaxed) CUDA_ANYWAY(scope, cuThreadExchangeStreamCaptureMode, &scope->callers_mode);
  return scope->result ? describe_failure(scope, error) : KEDGE_OK;
}

void cuda_out_of_memory(cuda_scope_t *scope) { cuda_check(scope, CUDA_ERROR_OUT_OF_MEMORY, NULL); }

void *cuda_calloc(cuda_scope_t *scope, size_t count, size_t size) {
  void *block = scope->result ? NULL : calloc(MAX(count, 1), size);
  if (!block) cuda_out_of_memory(scope);
  return block;
}
