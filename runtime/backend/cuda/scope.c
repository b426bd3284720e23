#include "backend/cuda/cuda_backend.h"

#include <stdlib.h>

bool cuda_note(cuda_scope_t *scope, CUresult result, const char *function) {
  if (!result) return true;
  if (scope->result) return false;
  scope->result = result;
  scope->failed = function;
  if (driver_is_fatal(result)) atomic_compare_exchange_strong(&scope->cuda->fault, &(int){0}, (int)result);
  return false;
}

cuda_scope_t cuda_enter(cuda_backend_t *cuda, int device) {
  cuda_scope_t scope = {.cuda = cuda, .device = device, .callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
  scope.relaxed = CUDA(&scope, cuThreadExchangeStreamCaptureMode, &scope.callers_mode);
  scope.pushed = CUDA(&scope, cuCtxPushCurrent, cuda->devices[device].context);
  cuda_note(&scope, (CUresult)atomic_load_explicit(&cuda->fault, memory_order_relaxed), "");
  return scope;
}

void cuda_resume(cuda_scope_t *scope) {
  if (scope->pushed)
    cuda_note(scope, scope->cuda->driver.cuCtxSetCurrent(scope->cuda->devices[scope->device].context),
              "cuCtxSetCurrent");
}

void cuda_use(cuda_scope_t *scope, int device) {
  if (scope->device == device) return;
  scope->device = device;
  cuda_resume(scope);
}

/* A failure to enter or to switch leaves the wrong context current, so nothing can go on after it. */
bool cuda_clear_error(cuda_scope_t *scope, kedge_error *error) {
  if (!scope->result || driver_is_fatal(scope->result) || !scope->pushed ||
      strcmp(scope->failed, "cuCtxSetCurrent") == 0)
    return false;
  if (error) driver_error(&scope->cuda->driver, scope->result, scope->failed, error);
  scope->result = CUDA_SUCCESS;
  return true;
}

kedge_status cuda_leave(cuda_scope_t *scope, kedge_error *error) {
  if (scope->pushed) CUDA_ANYWAY(scope, cuCtxPopCurrent, &(CUcontext){NULL});
  if (scope->relaxed) CUDA_ANYWAY(scope, cuThreadExchangeStreamCaptureMode, &scope->callers_mode);
  if (!scope->result) return KEDGE_OK;
  return *scope->failed || driver_is_fatal(scope->result)
             ? driver_error(&scope->cuda->driver, scope->result, scope->failed, error)
             : error_no_memory(error);
}

void *cuda_calloc(cuda_scope_t *scope, size_t count, size_t size) {
  void *block = scope->result ? NULL : calloc(MAX(count, 1), size);
  if (!block) cuda_note(scope, CUDA_ERROR_OUT_OF_MEMORY, "");
  return block;
}
