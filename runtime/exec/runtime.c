#include "exec/runtime.h"

#include <stdlib.h>

static void free_what_check_mode_kept(kedge_runtime *runtime) {
  while (runtime->misuses) {
    misuse_t *misuse = runtime->misuses;
    runtime->misuses = misuse->next;
    free(misuse);
  }
  while (runtime->ended_handles.oldest) {
    struct ended_handle *handle = runtime->ended_handles.oldest;
    runtime->ended_handles.oldest = handle->next;
    free(handle);
  }
}

void runtime_release(kedge_runtime *runtime) {
  if (atomic_fetch_sub(&runtime->references, 1) != 1) return;
  DEFER_CANCELLATION();
  free_what_check_mode_kept(runtime);
  pool_destroy(&runtime->pool);
  if (runtime->backend) runtime->backend->ops->close(runtime->backend);
  nvtx_destroy(&runtime->tracer.nvtx);
  env_files_destroy(&runtime->env_files);
  workers_destroy(&runtime->workers);
  poller_destroy(&runtime->poller);
  mailbox_destroy(&runtime->mailbox);
  mutex_destroy(&runtime->lock);
  free(runtime);
}

kedge_status runtime_check(const kedge_runtime *runtime, kedge_error *error) {
  if (!runtime) return error_set(error, KEDGE_ERROR_INVALID, "the runtime is NULL");
  if (runtime->process == uv_os_getpid()) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_UNSUPPORTED,
                   "the runtime was opened before a fork, and belongs to the parent: open it after forking");
}

kedge_status runtime_check_stream(const kedge_runtime *runtime, kedge_stream *stream, kedge_error *error) {
  if (!stream->device) stream->device = KEDGE_DEVICE(0);
  if (!place_is_device(stream->device))
    return error_set(error, KEDGE_ERROR_INVALID,
                     "a stream's `device` is %d, which is no device: write KEDGE_DEVICE(index)", stream->device);
  return place_check(stream->device, runtime->backend->machine.device_count, "a stream", error);
}

kedge_status runtime_refusal(kedge_runtime *runtime, kedge_error *error) {
  kedge_status status = runtime_check(runtime, error);
  if (status) return status;
  mutex_lock(&runtime->lock);
  status = error_copy(error, &runtime->refusal);
  mutex_unlock(&runtime->lock);
  return status;
}

void runtime_trim_pool(kedge_runtime *runtime) {
  if (!pool_needs_trim(&runtime->pool)) return;
  mutex_lock(&runtime->lock);
  bool devices_idle = !runtime->active_on_devices;
  mutex_unlock(&runtime->lock);
  if (devices_idle) pool_trim(&runtime->pool);
}
