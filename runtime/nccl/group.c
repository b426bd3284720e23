#include "nccl/group.h"

#include "base/cancellation.h"
#include "base/desc.h"
#include "base/thread.h"
#include "nccl/tuning.h"

#include <stdlib.h>

kedge_status check_nccl(ncclResult_t result, const char *source, kedge_error *error) {
  if (result == ncclSuccess || result == ncclInProgress) return KEDGE_OK;
  error_set(error, KEDGE_ERROR_IO, "%s gave NCCL's error %d (%s)", source, (int)result, ncclGetErrorString(result));
  error->code = (int)result;
  return KEDGE_ERROR_IO;
}

/* Failing ---------------------------------------------------------------------------------------------------------- */

static void fail_locked(kedge_nccl *group, const kedge_error *reason) {
  if (group->failure.status) return;
  error_set(&group->failure, KEDGE_ERROR_IO, "rank %d has aborted its communicator: %s", group->rank, reason->message);
  group->failure.code = reason->code;
  uv_cond_broadcast(&group->changed);
}

void group_fail(kedge_nccl *group, const kedge_error *reason) {
  uv_mutex_lock(&group->lock);
  fail_locked(group, reason);
  uv_mutex_unlock(&group->lock);
}

kedge_status group_failure(kedge_nccl *group, kedge_error *error) {
  uv_mutex_lock(&group->lock);
  kedge_status status = error_copy(error, &group->failure);
  uv_mutex_unlock(&group->lock);
  return status;
}

/* The caller holds the lock, so the communicator is not aborted meanwhile. */
static void look_for_error(kedge_nccl *group) {
  if (group->failure.status) return;
  kedge_error error;
  ncclResult_t state = ncclSuccess;
  if (check_nccl(ncclCommGetAsyncError(group->communicator, &state), "ncclCommGetAsyncError", &error) ||
      check_nccl(state, "asynchronous work", &error))
    fail_locked(group, &error);
}

static void look_for_timeout(kedge_nccl *group) {
  if (!group->timeout_ms || uv_hrtime() - group->turn_began_ns < group->timeout_ms * UINT64_C(1000000)) return;
  kedge_error error;
  error_set(&error, KEDGE_ERROR_TIMEOUT,
            "a node has not ended within the `timeout_ms` of %u: a rank is gone or late, or has other nodes",
            group->timeout_ms);
  fail_locked(group, &error);
}

/* No gate joins the list once the group has failed. */
static void fail_waiting_gates(kedge_nccl *group) {
  for (waiting_gate_t *gate = TAILQ_FIRST(&group->waiting), *next; gate; gate = next) {
    next = TAILQ_NEXT(gate, link);
    kedge_task_finish(gate->task, kedge_task_fail(gate->task, group->failure.message));
    free(gate);
  }
}

/* The watcher's thread. ncclCommAbort ends the kernels at once, but returns only when the CUDA Graphs that use the
 * communicator are gone. So no thread that a run needs could call it. */
static void watch(void *context) {
  kedge_nccl *group = context;
  uv_mutex_lock(&group->lock);
  for (uint64_t seen_turn = 0; !group->failure.status;) {
    /* It stays awake while turns pass, so that a busy group never has to wake it. */
    group->watcher_is_idle = !group->turn_began_ns && group->turn == seen_turn;
    seen_turn = group->turn;
    if (group->watcher_is_idle) uv_cond_wait(&group->changed, &group->lock);
    else (void)uv_cond_timedwait(&group->changed, &group->lock, WATCH_INTERVAL_NS);
    if (!group->turn_began_ns) continue;
    look_for_error(group);
    look_for_timeout(group);
  }
  const bool aborts = !group->is_closed;
  for (int timed_out = 0; group->in_call && !timed_out;)
    timed_out = uv_cond_timedwait(&group->changed, &group->lock, CALL_PATIENCE_NS);
  uv_mutex_unlock(&group->lock);
  fail_waiting_gates(group);
  if (aborts) (void)ncclCommAbort(group->communicator);
}

kedge_status group_begin_call(kedge_nccl *group, kedge_error *error) {
  uv_mutex_lock(&group->lock);
  kedge_status status = error_copy(error, &group->failure);
  group->in_call = !status;
  uv_mutex_unlock(&group->lock);
  return status;
}

void group_end_call(kedge_nccl *group) {
  uv_mutex_lock(&group->lock);
  group->in_call = false;
  if (group->failure.status) uv_cond_broadcast(&group->changed);
  uv_mutex_unlock(&group->lock);
}

/* Turns ------------------------------------------------------------------------------------------------------------ */

/* The stamps are scattered, so that no sum of earlier ones is likely to pass for a later sum. */
static void begin_turn(kedge_nccl *group, const kedge_task *gate) {
  const bool is_collective = *(const bool *)gate->args[0].data;
  group->collectives += is_collective;
  const uint32_t stamp = is_collective ? (group->collectives ^ (group->collectives << 13)) * 2654435761U : 0;
  votes_t *votes = group->device.pinned_votes;
  votes->present = (vote_t){stamp};
  votes->absent = (vote_t){stamp, 1, (uint32_t)group->rank};
  votes->heard[0].absences = UNHEARD;
  group->turn_began_ns = uv_hrtime();
  if (group->watcher_is_idle) uv_cond_broadcast(&group->changed);
}

/* Returns false if memory runs out. No later ticket could then get its turn, so the group fails. */
static bool wait_for_turn(kedge_nccl *group, kedge_task *task) {
  waiting_gate_t *gate = malloc(sizeof *gate);
  if (!gate) {
    kedge_error error;
    error_no_memory(&error);
    fail_locked(group, &error);
    return false;
  }
  gate->task = task;
  TAILQ_INSERT_TAIL(&group->waiting, gate, link);
  return true;
}

int group_take_turn(kedge_task *task) {
  kedge_nccl *group = task->user;
  uv_mutex_lock(&group->lock);
  const bool is_due = !group->failure.status && task->ticket == group->turn;
  if (is_due) begin_turn(group, task);
  const bool waits = !is_due && !group->failure.status && wait_for_turn(group, task);
  uv_mutex_unlock(&group->lock);
  if (is_due) return 0;
  return waits ? KEDGE_PENDING : kedge_task_fail(task, group->failure.message);
}

/* Gates mostly arrive in the order of their tickets, so the search is short. */
static waiting_gate_t *pass_turn(kedge_nccl *group) {
  group->turn++;
  group->turn_began_ns = 0;
  waiting_gate_t *gate = TAILQ_FIRST(&group->waiting);
  while (gate && gate->task->ticket != group->turn) gate = TAILQ_NEXT(gate, link);
  if (!gate) return NULL;
  TAILQ_REMOVE(&group->waiting, gate, link);
  begin_turn(group, gate->task);
  return gate;
}

kedge_status group_end_turn(kedge_nccl *group, kedge_error *error) {
  uv_mutex_lock(&group->lock);
  look_for_error(group);
  kedge_status status = error_copy(error, &group->failure);
  waiting_gate_t *next = status ? NULL : pass_turn(group);
  uv_mutex_unlock(&group->lock);
  if (next) kedge_task_finish(next->task, 0);
  free(next);
  return status;
}

/* Opening and closing ---------------------------------------------------------------------------------------------- */

void group_release(kedge_nccl *group) {
  if (atomic_fetch_sub(&group->references, 1) > 1) return;
  device_close(&group->device);
  uv_cond_destroy(&group->changed);
  uv_mutex_destroy(&group->lock);
  free(group);
}

/* Of several devices on one GPU, the first has the primary context. */
static kedge_status find_place(const kedge_runtime *runtime, int ordinal, kedge_place *place, kedge_error *error) {
  for (int i = 0; i < kedge_device_count(runtime); i++) {
    kedge_device_info info = {.struct_size = sizeof info};
    *place = KEDGE_DEVICE(i);
    if (kedge_device_describe(runtime, *place, &info, error)) return error->status;
    if (info.backend != KEDGE_BACKEND_CUDA)
      return error_set(error, KEDGE_ERROR_UNSUPPORTED,
                       "NCCL needs a GPU, but the runtime has the CPU backend: use kedge/mpi.h there");
    if (info.ordinal == ordinal) return KEDGE_OK;
  }
  return error_set(error, KEDGE_ERROR_INVALID,
                   "the communicator is of GPU %d, which is none of the runtime's devices: open the runtime on that "
                   "GPU, or call cudaSetDevice before ncclCommInitRank",
                   ordinal);
}

static kedge_status start_group(kedge_nccl *group, const kedge_runtime *runtime, kedge_error *error) {
  int ordinal = 0;
  if (check_nccl(ncclCommCuDevice(group->communicator, &ordinal), "ncclCommCuDevice", error) ||
      check_nccl(ncclCommUserRank(group->communicator, &group->rank), "ncclCommUserRank", error) ||
      check_nccl(ncclCommCount(group->communicator, &group->ranks), "ncclCommCount", error) ||
      find_place(runtime, ordinal, &group->place, error) || device_open(&group->device, ordinal, error))
    return error->status;
  int code = thread_start(&group->watcher, watch, group);
  return code ? error_set(error, KEDGE_ERROR_NO_MEMORY, "cannot start a thread: %s", uv_strerror(code)) : KEDGE_OK;
}

kedge_status kedge_nccl_open(ncclComm_t communicator, kedge_runtime *runtime, const kedge_nccl_desc *given,
                             kedge_nccl **nccl, kedge_error *error) {
  DEFER_CANCELLATION();
  if (nccl) *nccl = NULL;
  if (!nccl) return error_set(error, KEDGE_ERROR_INVALID, "the pointer for the new kedge_nccl is NULL");
  if (!communicator) return error_set(error, KEDGE_ERROR_INVALID, "the communicator is NULL");
  if (!runtime) return error_set(error, KEDGE_ERROR_INVALID, "the runtime is NULL");
  kedge_nccl_desc desc;
  kedge_error cause;
  if (desc_read(&desc, given, DESC_TYPE(kedge_nccl_desc), &cause)) return error_copy(error, &cause);
  kedge_nccl *group = malloc(sizeof *group);
  if (!group) return error_no_memory(error);
  *group = (kedge_nccl){.communicator = communicator, .timeout_ms = desc.timeout_ms, .references = 1};
  TAILQ_INIT(&group->waiting);
  uv_mutex_init(&group->lock);
  uv_cond_init(&group->changed);
  if (start_group(group, runtime, &cause)) {
    group_release(group);
    return error_copy(error, &cause);
  }
  *nccl = group;
  return error_clear(error);
}

kedge_status kedge_nccl_close(kedge_nccl *group, kedge_error *error) {
  DEFER_CANCELLATION();
  if (!group) return error_clear(error);
  uv_mutex_lock(&group->lock);
  const uint64_t pending = __atomic_load_n(&group->tickets, __ATOMIC_RELAXED) - group->turn;
  kedge_status status = error_copy(error, &group->failure);
  if (!status && !pending) {
    group->is_closed = true;
    error_set(&group->failure, KEDGE_ERROR_INVALID, "its kedge_nccl has been closed");
    uv_cond_broadcast(&group->changed);
  }
  uv_mutex_unlock(&group->lock);
  if (!status && pending)
    return error_set(error, KEDGE_ERROR_INVALID, "the kedge_nccl has %llu pending nodes: wait for their runs first",
                     (unsigned long long)pending);
  uv_thread_join(&group->watcher);
  group_release(group);
  return status;
}

kedge_place kedge_nccl_device(const kedge_nccl *group) { return group ? group->place : 0; }
