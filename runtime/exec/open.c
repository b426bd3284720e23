/* Opens and closes runtimes. */
#include "base/desc.h"
#include "base/signals.h"
#include "exec/lifecycle.h"
#include "exec/options.h"

#include <stdlib.h>

const char *kedge_version(void) { return KEDGE_VERSION; }

#ifndef KEDGE_HAVE_CUDA
kedge_status cuda_open(const backend_config_t *config, backend_t **result, kedge_error *error) {
  (void)config;
  (void)result;
  return error_set(error, KEDGE_ERROR_UNSUPPORTED, "kedge was built without the CUDA toolkit");
}
#endif

/* Only a machine with no usable GPU falls back to the CPU. Any other failure is the user's to see. */
static kedge_status open_backend(kedge_runtime *runtime, const kedge_runtime_desc *desc, kedge_error *error) {
  const backend_config_t config = {.ordinals = desc->ordinals,
                                   .device_count = desc->device_count,
                                   .workers = desc->workers,
                                   .only_device = desc->only_device,
                                   .shuffle_seed = desc->shuffle_seed,
                                   .no_peers = desc->no_peers,
                                   .checks_accesses = desc->check && !desc->no_rewrite,
                                   .notify = poller_wake,
                                   .context = &runtime->poller};
  kedge_error reason;
  error_set(&reason, KEDGE_ERROR_UNSUPPORTED, "the CPU backend was asked for");
  if (desc->backend != KEDGE_BACKEND_CPU) {
    /* The driver starts threads of its own when it is initialized and for each context. They inherit this mask. */
    sigset_t callers_mask = signals_block_asynchronous();
    kedge_status status = cuda_open(&config, &runtime->backend, &reason);
    signals_restore(&callers_mask);
    if (!status) {
      memcpy(runtime->note, runtime->backend->note, sizeof runtime->note);
      return KEDGE_OK;
    }
    if (status != KEDGE_ERROR_UNSUPPORTED || desc->backend == KEDGE_BACKEND_CUDA) return error_copy(error, &reason);
  }
  (void)snprintf(runtime->note, sizeof runtime->note, "%.255s", reason.message);
  return cpu_open(&config, &runtime->backend, error);
}

static kedge_status poll_event(void *runtime, void *event, kedge_error *error) {
  backend_t *backend = ((kedge_runtime *)runtime)->backend;
  return backend->ops->poll(backend, event, error);
}

static void lose_device(void *runtime, const kedge_error *reason, thread_context_t *thread) {
  runs_stop_all(runtime, reason, thread);
}

static void set_lock_order(kedge_runtime *runtime) {
  mutex_order_after(&runtime->lock, &runtime->pool.freeing);
  mutex_order_after(&runtime->env_files.lock, &runtime->lock);
  mutex_order_after(&runtime->tracer.nvtx.lock, &runtime->env_files.lock);
  mutex_order_after(&runtime->pool.lock, &runtime->tracer.nvtx.lock);
  mutex_order_after(&runtime->workers.sleep_lock, &runtime->pool.lock);
  mutex_order_after(&runtime->poller.lock, &runtime->workers.sleep_lock);
}

/* This is the part of opening that cannot fail. After it, stop_runtime can undo any part of the rest. */
static void init_runtime(kedge_runtime *runtime, const runtime_options_t *options) {
  *runtime = (kedge_runtime){.references = 1,
                             .process = uv_os_getpid(),
                             .check = options->desc.check,
                             .verify = options->verify,
                             .no_rewrite = options->desc.no_rewrite,
                             .prepares_plans = options->prepares_plans};
  mutex_init(&runtime->lock);
  pool_init(&runtime->pool);
  poller_init(&runtime->poller, (event_source_t){poll_event, lose_device, runtime});
  workers_init(&runtime->workers, &runtime->poller);
  mailbox_init(&runtime->mailbox, &runtime->lock, &runtime->workers);
  env_files_init(&runtime->env_files);
  nvtx_init(&runtime->tracer.nvtx);
  set_lock_order(runtime);
}

static kedge_status start_runtime(kedge_runtime *runtime, const kedge_runtime_desc *desc, kedge_error *error) {
  kedge_status status = mailbox_open(&runtime->mailbox, error);
  if (!status) status = env_files_open(&runtime->env_files, error);
  if (!status) status = open_backend(runtime, desc, error);
  if (status) return status;
  runtime->pool.backend = runtime->backend;

  /* A `spin_us` of 0 asks for the backend's default, and a negative one for no spinning. */
  uint64_t spin_ns = 1000 * (uint64_t)(desc->spin_us ? MAX(desc->spin_us, 0) : runtime->backend->spin_us);
  runtime->caller_spin_ns = desc->spin_us ? spin_ns : spin_ns * CALLER_SPIN_FACTOR;
  status = poller_start(&runtime->poller, desc->workers, error);
  if (status) return status;
  const workers_config_t config = {.count = desc->workers, .spin_ns = spin_ns, .shuffle_seed = desc->shuffle_seed};
  return workers_start(&runtime->workers, config, error);
}

/* Ends the threads, and drops the user's reference. Plans and stores keep the rest of the runtime alive. */
static void stop_runtime(kedge_runtime *runtime) {
  poller_stop(&runtime->poller);
  workers_stop(&runtime->workers);
  if (runtime->backend) runtime->backend->ops->stop(runtime->backend);
  mailbox_close(&runtime->mailbox);
  runtime_release(runtime);
}

kedge_status kedge_runtime_open(const kedge_runtime_desc *desc, kedge_runtime **runtime_out, kedge_error *error) {
  DEFER_CANCELLATION();
  if (!runtime_out)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "kedge_runtime_open has nowhere to put the runtime: its second argument is NULL");
  *runtime_out = NULL;
  runtime_options_t options;
  kedge_status status = options_read(&options, desc, error);
  if (status) return status;
  kedge_runtime *runtime = aligned_alloc(_Alignof(kedge_runtime), sizeof *runtime);
  if (!runtime) return error_no_memory(error);
  init_runtime(runtime, &options);
  status = start_runtime(runtime, &options.desc, error);
  if (status) {
    stop_runtime(runtime);
    return status;
  }
  *runtime_out = runtime;
  return error_clear(error);
}

/* A live graph has results that only its own runs can bring home, so it must finish while runs are still accepted. */
static void close_guests(kedge_runtime *runtime) {
  for (;;) {
    mutex_lock(&runtime->lock);
    runtime->is_closing = true;
    runtime_guest_t *guest = LIST_FIRST(&runtime->guests);
    if (guest) {
      LIST_REMOVE(guest, link);
      guest->is_listed = false;
    }
    mutex_unlock(&runtime->lock);
    if (!guest) return;
    guest->close(guest);
  }
}

kedge_status kedge_runtime_close(kedge_runtime *runtime) {
  DEFER_CANCELLATION();
  if (!runtime) return KEDGE_OK;
  if (runtime_check(runtime, NULL)) return KEDGE_ERROR_UNSUPPORTED;
  if (workers_in_callback(&runtime->workers)) return KEDGE_ERROR_DEADLOCK;
  close_guests(runtime);
  kedge_error reason;
  error_set(&reason, KEDGE_ERROR_CANCELLED, "the runtime was closed");
  thread_context_t thread = workers_new_context(&runtime->workers, THREAD_POLLER);
  runs_stop_all(runtime, &reason, &thread);
  thread_run_deferred(&thread);
  /* The closing thread delivers the mail, since the user's loop may already have stopped watching the descriptor. */
  mailbox_deliver_until_idle(&runtime->mailbox);
  kedge_status status = env_files_status(&runtime->env_files);
  if (!status) status = kedge_runtime_take_finding(runtime, NULL);
  stop_runtime(runtime);
  return status;
}
