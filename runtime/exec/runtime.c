#include "exec/runtime.h"

#include "base/desc.h"
#include "base/signals.h"
#include "exec/options.h"
#include "exec/run.h"

#include <stdlib.h>

enum { CALLERS_PATIENCE = 20 };

const char *kedge_version(void) { return KEDGE_VERSION; }

#ifndef KEDGE_HAVE_CUDA
kedge_status cuda_open(const backend_config *config, backend **result, kedge_error *error) {
  (void)config, (void)result;
  return error_set(error, KEDGE_ERROR_UNSUPPORTED, "kedge was built without the CUDA toolkit");
}
#endif

/* Only a machine with no usable GPU falls back to the CPU. Any other failure is the user's to see. */
static kedge_status open_backend(kedge_runtime *runtime, const kedge_runtime_desc *desc, kedge_error *error) {
  const backend_config_t config = {desc->ordinals,     desc->device_count, desc->workers,    desc->only_device,
                                   desc->shuffle_seed, watches_poke,       &runtime->watches};
  kedge_error reason;
  error_set(&reason, KEDGE_ERROR_UNSUPPORTED, "the CPU backend was asked for");
  if (desc->backend != KEDGE_BACKEND_CPU) {
    /* The driver starts threads of its own when it is initialized and for each context. They inherit this mask. */
    sigset_t callers_mask = signals_block_asynchronous();
    kedge_status status = cuda_open(&config, &runtime->backend, &reason);
    signals_restore(&callers_mask);
    if (!status) return KEDGE_OK;
    if (status != KEDGE_ERROR_UNSUPPORTED || desc->backend == KEDGE_BACKEND_CUDA) return error_copy(error, &reason);
  }
  (void)snprintf(runtime->note, sizeof runtime->note, "%.255s", reason.message);
  return cpu_open(&config, &runtime->backend, error);
}

static kedge_status start(kedge_runtime *runtime, const kedge_runtime_desc *desc, kedge_error *error) {
  kedge_status status = mailbox_open(&runtime->mailbox, error);
  if (status || (status = journals_open(&runtime->journals, error)) || (status = open_backend(runtime, desc, error)))
    return status;
  runtime->pool.backend = runtime->watches.backend = runtime->backend;
  runtime->watches.on_fault = runtime_lose_device;
  runtime->watches.context = runtime;
  runtime->workers.watches = &runtime->watches;
  runtime->workers.spin_ns = 1000 * (uint64_t)(desc->spin_us ? MAX(desc->spin_us, 0) : runtime->backend->spin_us);
  /* By default a caller that waits is more patient than a worker: it is one thread, and it is waiting for just this. */
  runtime->caller_spin_ns = runtime->workers.spin_ns * (desc->spin_us ? 1 : CALLERS_PATIENCE);
  runtime->workers.shuffle_seed = desc->shuffle_seed;
  status = watches_start(&runtime->watches, desc->workers, error);
  return status ? status : workers_start(&runtime->workers, desc->workers, error);
}

static void stop(kedge_runtime *runtime) {
  watches_stop(&runtime->watches);
  workers_stop(&runtime->workers);
  if (runtime->backend) runtime->backend->ops->stop(runtime->backend);
  mailbox_close(&runtime->mailbox);
  runtime_release(runtime);
}

kedge_status kedge_runtime_open(const kedge_runtime_desc *desc, kedge_runtime **result, kedge_error *error) {
  DEFER_CANCELLATION();
  if (!result)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "kedge_runtime_open has nowhere to put the runtime: its second argument is NULL");
  *result = NULL;
  runtime_options_t options;
  kedge_status status = options_read(&options, desc, error);
  if (status) return status;
  kedge_runtime *runtime = aligned_alloc(_Alignof(kedge_runtime), sizeof *runtime);
  if (!runtime) return error_no_memory(error);
  *runtime = (kedge_runtime){
      .references = 1, .process = uv_os_getpid(), .check = options.desc.check, .verify = options.verify};
  uv_mutex_init(&runtime->lock);
  uv_cond_init(&runtime->mail_or_idle);
  pool_init(&runtime->pool);
  watches_init(&runtime->watches);
  workers_init(&runtime->workers);
  journals_init(&runtime->journals);
  nvtx_init(&runtime->nvtx);

  status = start(runtime, &options.desc, error);
  if (status) stop(runtime);
  else *result = runtime;
  return status ? status : error_clear(error);
}

static void end_all_runs(kedge_runtime *runtime, const kedge_error *reason, actor_t *actor) {
  uv_mutex_lock(&runtime->lock);
  if (!runtime->refusal.status || rank_of_stop(reason) > rank_of_stop(&runtime->refusal)) {
    runtime->refusal = *reason;
    runs_cancel_all(runtime, reason, actor);
  }
  uv_mutex_unlock(&runtime->lock);
}

void runtime_lose_device(void *runtime, const kedge_error *reason, actor_t *actor) {
  end_all_runs(runtime, reason, actor);
}

/* Whoever closes delivers the mail: no loop will, once it has let go of the runtime. */
static void wait_until_idle(kedge_runtime *runtime) {
  for (bool busy = true; busy;) {
    mailbox_deliver(runtime, NULL, NULL);
    uv_mutex_lock(&runtime->lock);
    while (runtime->active && !atomic_load(&runtime->mailbox.ringing))
      uv_cond_wait(&runtime->mail_or_idle, &runtime->lock);
    busy = runtime->active;
    uv_mutex_unlock(&runtime->lock);
  }
  mailbox_deliver(runtime, NULL, NULL); /* leaves it silent, and tells the loop that it is idle */
}

kedge_status kedge_runtime_close(kedge_runtime *runtime) {
  DEFER_CANCELLATION();
  if (!runtime) return KEDGE_OK;
  if (runtime_check(runtime, NULL)) return KEDGE_ERROR_UNSUPPORTED;
  if (workers_in_callback(&runtime->workers)) return KEDGE_ERROR_DEADLOCK;
  kedge_error reason;
  error_set(&reason, KEDGE_ERROR_CANCELLED, "the runtime was closed");
  actor_t actor = workers_guest(&runtime->workers, ACTOR_POLLER);
  end_all_runs(runtime, &reason, &actor);
  actor_drain(&actor);
  wait_until_idle(runtime);
  kedge_status status = journals_status(&runtime->journals);
  stop(runtime);
  return status;
}

void runtime_release(kedge_runtime *runtime) {
  if (atomic_fetch_sub(&runtime->references, 1) != 1) return;
  DEFER_CANCELLATION();
  pool_destroy(&runtime->pool);
  if (runtime->backend) runtime->backend->ops->close(runtime->backend);
  nvtx_destroy(&runtime->nvtx);
  journals_destroy(&runtime->journals);
  workers_destroy(&runtime->workers);
  watches_destroy(&runtime->watches);
  uv_cond_destroy(&runtime->mail_or_idle);
  uv_mutex_destroy(&runtime->lock);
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
  return place_check(stream->device, kedge_device_count(runtime), "a stream", error);
}

kedge_status runtime_refusal(kedge_runtime *runtime, kedge_error *error) {
  kedge_status status = runtime_check(runtime, error);
  if (status) return status;
  uv_mutex_lock(&runtime->lock);
  status = error_copy(error, &runtime->refusal);
  uv_mutex_unlock(&runtime->lock);
  return status;
}

void runtime_tidy(kedge_runtime *runtime) {
  if (!atomic_load(&runtime->pool.may_be_over_cap)) return;
  uv_mutex_lock(&runtime->lock);
  bool devices_idle = !runtime->active_on_devices;
  uv_mutex_unlock(&runtime->lock);
  if (devices_idle) pool_trim(&runtime->pool);
}

int kedge_device_count(const kedge_runtime *runtime) { return runtime ? runtime->backend->machine.device_count : 0; }

kedge_status kedge_device_describe(const kedge_runtime *runtime, kedge_place place, kedge_device_info *info,
                                   kedge_error *error) {
  DEFER_CANCELLATION();
  kedge_status status = runtime_check(runtime, error);
  if (status) return status;
  if (!place_is_device(place))
    return error_set(error, KEDGE_ERROR_INVALID,
                     "kedge_device_describe: place %d is no device: write KEDGE_DEVICE(index)", place);
  if (place_check(place, kedge_device_count(runtime), "kedge_device_describe", error)) return KEDGE_ERROR_INVALID;
  backend_t *backend = runtime->backend;
  memory_id_t device = memory_of_place(place);
  kedge_device_info facts = {.backend = backend->kind, .peers = backend->machine.devices[device].peers};
  memcpy(facts.note, runtime->note, sizeof facts.note);
  status = backend->ops->describe(backend, device, &facts, error);
  if (status) return status;
  facts.free_memory += pool_spare_bytes((memory_pool_t *)&runtime->pool, device);
  return desc_write(info, &facts, DESC_TYPE(kedge_device_info), error);
}

kedge_status kedge_alloc(kedge_runtime *runtime, kedge_place place, size_t bytes, void **result, kedge_error *error) {
  DEFER_CANCELLATION();
  if (!result)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "kedge_alloc has nowhere to put the pointer: its fourth argument is NULL");
  *result = NULL;
  kedge_status status = runtime_refusal(runtime, error);
  if (!status) status = place_check(place, kedge_device_count(runtime), "kedge_alloc", error);
  if (!status && bytes)
    status = pool_take(&runtime->pool, memory_of_place(place ? place : KEDGE_PINNED), bytes, result, error);
  return status ? status : error_clear(error);
}

void kedge_free(kedge_runtime *runtime, void *block) {
  DEFER_CANCELLATION();
  if (!block || runtime_check(runtime, NULL)) return;
  pool_give_back(&runtime->pool, block);
  runtime_tidy(runtime);
}
