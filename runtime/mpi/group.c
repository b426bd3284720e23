/* Opens and closes a kedge_mpi.
 *
 * Both are collective, so a thread that left one half way would leave the other ranks waiting for ever. They therefore
 * put off a pthread_cancel until they have returned. The other public functions reach no cancellation point. */
#include "mpi/group.h"

#include "base/cancellation.h"
#include "base/desc.h"
#include "base/thread.h"
#include "mpi/buffered_send.h"
#include "mpi/server.h"

kedge_place kedge_mpi_device(const kedge_mpi *group) { return group ? KEDGE_DEVICE(group->rank_on_machine) : 0; }

/* Closing ---------------------------------------------------------------------------------------------------------- */

void group_release(void *context) {
  kedge_mpi *group = context;
  if (atomic_fetch_sub(&group->references, 1) != 1) return;
  nodes_free_counters(group);
  transport_free(&group->transport);
  uv_cond_destroy(&group->wake);
  uv_mutex_destroy(&group->lock);
  free(group->peers);
  free(group);
}

/* Returns once every rank has closed the group. */
static void stop_server(kedge_mpi *group) {
  server_request_close(group, NULL);
  uv_thread_join(&group->thread);
  group->stopped = true;
}

static void free_mpi_objects(kedge_mpi *group) {
  MPI_Comm_free(&group->transport.comm);
  MPI_Comm_free_keyval(&group->keyval);
}

/* MPI calls this when it deletes the group's attribute of MPI_COMM_SELF. MPI_Finalize begins by deleting those, newest
 * first, while MPI still works. kedge_mpi_close also deletes the attribute, but it has stopped the server by then. */
static int close_on_finalize(MPI_Comm comm_self, int keyval, void *context, void *extra_state) {
  (void)comm_self;
  (void)keyval;
  (void)extra_state;
  kedge_mpi *group = context;
  if (group->stopped) return MPI_SUCCESS;
  DEFER_CANCELLATION();
  stop_server(group);
  transport_lock_mpi(); /* the servers of older groups are still running */
  free_mpi_objects(group);
  transport_unlock_mpi();
  return MPI_SUCCESS;
}

static kedge_status report_closing(kedge_mpi *group, kedge_error *error) {
  uv_mutex_lock(&group->lock);
  kedge_status status = error_copy(error, group->close_reason.status ? &group->close_reason : &group->transport.error);
  uv_mutex_unlock(&group->lock);
  if (status || !group->lost_count) return status;
  return error_set(error, group->first_lost.status, "%zu message%s never received: %s", group->lost_count,
                   group->lost_count == 1 ? " was" : "s were", group->first_lost.message);
}

kedge_status kedge_mpi_close(kedge_mpi *group, kedge_error *error) {
  if (!group) return error_clear(error);
  DEFER_CANCELLATION();
  if (!group->stopped) {
    /* The attribute's callback cannot do this, since some MPIs hold a lock around it that the server would need. */
    stop_server(group);
    MPI_Comm_delete_attr(MPI_COMM_SELF, group->keyval);
    free_mpi_objects(group);
  }
  kedge_status status = report_closing(group, error);
  group_release(group);
  return status;
}

/* Opening ---------------------------------------------------------------------------------------------------------- */

/* Checks for what would stop this rank from even talking to the others. */
static kedge_status check_communicator(MPI_Comm comm, kedge_error *error) {
  int initialized = 0, finalized = 0, is_intercommunicator = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  if (!initialized || finalized)
    return error_set(error, KEDGE_ERROR_INVALID, "MPI is not running: call kedge_mpi_open %s",
                     finalized ? "before MPI_Finalize" : "after MPI_Init_thread");
  if (comm == MPI_COMM_NULL) return error_set(error, KEDGE_ERROR_INVALID, "the communicator is MPI_COMM_NULL");
  if (check_mpi_call(error, MPI_Comm_test_inter(comm, &is_intercommunicator), "MPI_Comm_test_inter"))
    return KEDGE_ERROR_IO;
  if (is_intercommunicator)
    return error_set(error, KEDGE_ERROR_UNSUPPORTED, "the communicator has two groups: use MPI_Intercomm_merge");
  return KEDGE_OK;
}

static const char *thread_level_name(int level) {
  if (level == MPI_THREAD_SERIALIZED) return "MPI_THREAD_SERIALIZED";
  return level == MPI_THREAD_FUNNELED ? "MPI_THREAD_FUNNELED" : "MPI_THREAD_SINGLE";
}

static kedge_status check_thread_level(kedge_error *error) {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  if (level == MPI_THREAD_MULTIPLE) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_UNSUPPORTED,
                   "MPI gives %s, but kedge calls it from a thread of its own: ask MPI_Init_thread for "
                   "MPI_THREAD_MULTIPLE",
                   thread_level_name(level));
}

static kedge_status find_rank_on_machine(MPI_Comm comm, int *rank, kedge_error *error) {
  MPI_Comm machine;
  int code = MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  if (check_mpi_call(error, code, "MPI_Comm_split_type")) return KEDGE_ERROR_IO;
  MPI_Comm_rank(machine, rank);
  MPI_Comm_free(&machine);
  return KEDGE_OK;
}

/* The server makes no MPI call until it gets a task, so the opening thread can go on using the communicator. */
static kedge_status start_server(kedge_mpi *group, MPI_Comm comm, kedge_error *error) {
  group->peers = calloc((size_t)group->size, sizeof *group->peers);
  if (!group->peers || !transport_init(&group->transport, group, comm, group->size)) return error_no_memory(error);
  for (int rank = 0; rank < group->size; rank++) list_init(&group->peers[rank].exchanges);
  list_init(&group->inbox);
  list_init(&group->cancelled);
  list_init(&group->ready_tasks);
  list_init(&group->waiting_tasks);
  list_init(&group->done_tasks);
  buffered_sends_init(group);
  mpi_tasks_plan_allreduce(group);
  int code = thread_start(&group->thread, server_run, group);
  return code ? error_set(error, KEDGE_ERROR_NO_MEMORY, "cannot start a thread: %s", uv_strerror(code)) : KEDGE_OK;
}

/* Does the part of opening that needs no other rank. If that fails, it fills `error` and returns NULL. */
static kedge_mpi *create_group(MPI_Comm comm, const kedge_mpi_desc *given, int rank_on_machine, kedge_error *error) {
  kedge_mpi_desc desc;
  if (check_thread_level(error) || desc_read(&desc, given, DESC_TYPE(kedge_mpi_desc), error)) return NULL;
  kedge_mpi *group = calloc(1, sizeof *group);
  if (!group) {
    error_no_memory(error);
    return NULL;
  }
  atomic_init(&group->references, 1);
  group->rank_on_machine = rank_on_machine;
  group->backlog_limit = desc.backlog_limit ? desc.backlog_limit : DEFAULT_BACKLOG_LIMIT;
  MPI_Comm_rank(comm, &group->rank);
  MPI_Comm_size(comm, &group->size);
  uv_mutex_init(&group->lock);
  uv_cond_init(&group->wake);
  if (start_server(group, comm, error)) {
    group_release(group);
    return NULL;
  }
  return group;
}

/* If any rank has failed, this gives the lowest such rank's error to those that have not. Otherwise they would go on,
 * and wait for that rank for ever. */
static void share_failure(MPI_Comm comm, kedge_error *error) {
  int rank, size, lowest_failed;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  int vote = error->status ? rank : size;
  int code = MPI_Allreduce(&vote, &lowest_failed, 1, MPI_INT, MPI_MIN, comm);
  if (check_mpi_call(error, code, "MPI_Allreduce") || lowest_failed == size) return;
  kedge_error shared = *error;
  code = MPI_Bcast(&shared, sizeof shared, MPI_BYTE, lowest_failed, comm);
  if (error->status || check_mpi_call(error, code, "MPI_Bcast")) return;
  error_set(error, shared.status, "on rank %d, %s", lowest_failed, shared.message);
}

static void register_for_finalize(kedge_mpi *group, kedge_error *error) {
  int code = MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close_on_finalize, &group->keyval, NULL);
  if (!code) code = MPI_Comm_set_attr(MPI_COMM_SELF, group->keyval, group);
  check_mpi_call(error, code, "setting an attribute of MPI_COMM_SELF");
}

/* `error` is not NULL, and starts as KEDGE_OK. A rank that fails still takes part in each collective call. */
static void open_group(MPI_Comm users_comm, const kedge_mpi_desc *desc, kedge_mpi **result, kedge_error *error) {
  MPI_Comm comm;
  if (check_communicator(users_comm, error)) return;
  if (check_mpi_call(error, MPI_Comm_dup(users_comm, &comm), "MPI_Comm_dup")) return;
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);

  int rank_on_machine = 0;
  if (!find_rank_on_machine(comm, &rank_on_machine, error) && !result)
    error_set(error, KEDGE_ERROR_INVALID, "kedge_mpi_open has nowhere to put its result: its third argument is NULL");
  kedge_mpi *group = error->status ? NULL : create_group(comm, desc, rank_on_machine, error);
  share_failure(comm, error);
  if (group && !error->status) register_for_finalize(group, error);
  if (result && !error->status) {
    *result = group;
    return;
  }
  if (group) {
    group->transport.dead = true; /* so that it exchanges no goodbyes; the server reads this only after the request */
    stop_server(group);
    group_release(group);
  }
  MPI_Comm_free(&comm);
}

kedge_status kedge_mpi_open(MPI_Comm comm, const kedge_mpi_desc *desc, kedge_mpi **result, kedge_error *error) {
  kedge_error outcome = {0};
  if (result) *result = NULL;
  DEFER_CANCELLATION();
  open_group(comm, desc, result, &outcome);
  return error_copy(error, &outcome);
}
