/* Opens and closes a kedge_mpi. */
#include "mpi/group.h"

enum { DEFAULT_BACKLOG_LIMIT = 256 << 20 };

void group_release(void *context) {
  kedge_mpi *group = context;
  if (atomic_fetch_sub(&group->references, 1) != 1) return;
  nodes_free_counters(group);
  wire_free(&group->wire);
  uv_cond_destroy(&group->woken);
  uv_mutex_destroy(&group->lock);
  free(group->peers);
  free(group);
}

static void stop_serving(kedge_mpi *group) {
  server_close(group, NULL);
  uv_thread_join(&group->thread);
  group->stopped = true;
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, while all of MPI still works. */
static int shut_down(MPI_Comm self, int keyval, void *context, void *unused) {
  (void)self, (void)keyval, (void)unused;
  kedge_mpi *group = context;
  if (!group->stopped) stop_serving(group);
  MPI_Comm_free(&group->wire.comm);
  MPI_Comm_free_keyval(&group->keyval);
  return MPI_SUCCESS;
}

kedge_status kedge_mpi_close(kedge_mpi *group, kedge_error *error) {
  kedge_error result = {0};
  if (!group) return hand_over(error, &result);
  if (!group->stopped) {
    stop_serving(group); /* here, since some MPIs hold a lock while they delete an attribute */
    MPI_Comm_delete_attr(MPI_COMM_SELF, group->keyval);
  }
  uv_mutex_lock(&group->lock);
  result = group->trouble.status ? group->trouble : group->wire.trouble;
  uv_mutex_unlock(&group->lock);
  if (!result.status && group->lost)
    complain(&result, group->first_lost.status, "%zu message%s never received: %s", group->lost,
             group->lost == 1 ? " was" : "s were", group->first_lost.message);
  group_release(group);
  return hand_over(error, &result);
}

kedge_place kedge_mpi_device(const kedge_mpi *group) { return group ? KEDGE_DEVICE(group->rank_on_machine) : 0; }

/* Opening ---------------------------------------------------------------------------------------------------------- */

/* What stops a rank from even talking to the others. */
static kedge_status check_communicator(MPI_Comm given, kedge_error *error) {
  int started = 0, finalized = 0, inter = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&finalized);
  if (!started || finalized)
    return complain(error, KEDGE_ERROR_INVALID, "MPI is not running: call kedge_mpi_open %s",
                    finalized ? "before MPI_Finalize" : "after MPI_Init_thread");
  if (given == MPI_COMM_NULL) return complain(error, KEDGE_ERROR_INVALID, "the communicator is MPI_COMM_NULL");
  if (check_call(error, MPI_Comm_test_inter(given, &inter), "MPI_Comm_test_inter")) return KEDGE_ERROR_IO;
  return inter ? complain(error, KEDGE_ERROR_UNSUPPORTED, "the communicator has two groups: use MPI_Intercomm_merge")
               : KEDGE_OK;
}

static kedge_status check_thread_level(kedge_error *error) {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  if (level == MPI_THREAD_MULTIPLE) return KEDGE_OK;
  return complain(error, KEDGE_ERROR_UNSUPPORTED,
                  "MPI gives MPI_THREAD_%s, but kedge calls it from a thread of its own: ask MPI_Init_thread for "
                  "MPI_THREAD_MULTIPLE",
                  level == MPI_THREAD_SERIALIZED ? "SERIALIZED"
                  : level == MPI_THREAD_FUNNELED ? "FUNNELED"
                                                 : "SINGLE");
}

static kedge_status find_rank_on_machine(MPI_Comm comm, int *rank, kedge_error *error) {
  MPI_Comm machine;
  int code = MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  if (check_call(error, code, "MPI_Comm_split_type")) return KEDGE_ERROR_IO;
  MPI_Comm_rank(machine, rank);
  MPI_Comm_free(&machine);
  return KEDGE_OK;
}

static kedge_status start_serving(kedge_mpi *group, kedge_error *error) {
  group->peers = calloc((size_t)group->size, sizeof *group->peers);
  if (!group->peers || !wire_reserve(&group->wire)) return complain_of_memory(error);
  errands_plant_tree(group);
  int code = uv_thread_create(&group->thread, server_run, group);
  return code ? complain(error, KEDGE_ERROR_NO_MEMORY, "cannot start a thread: %s", uv_strerror(code)) : KEDGE_OK;
}

/* All that this rank does alone. Gives NULL, and `error`, if that fails. */
static kedge_mpi *create(MPI_Comm comm, const kedge_mpi_desc *given, int rank_on_machine, kedge_error *error) {
  kedge_mpi_desc desc;
  if (check_thread_level(error) || read_desc(&desc, given, DESC_TYPE(kedge_mpi_desc), error)) return NULL;
  kedge_mpi *group = calloc(1, sizeof *group);
  if (!group) return complain_of_memory(error), NULL;
  group->references = 1;
  group->rank_on_machine = rank_on_machine;
  group->backlog_limit = desc.backlog_limit ? desc.backlog_limit : DEFAULT_BACKLOG_LIMIT;
  group->wire.comm = comm;
  MPI_Comm_rank(comm, &group->rank);
  MPI_Comm_size(comm, &group->size);
  uv_mutex_init(&group->lock);
  uv_cond_init(&group->woken);
  ring *const rings[] = {&group->inbox, &group->errands, &group->ready, &group->exchanges};
  for (size_t i = 0; i < sizeof rings / sizeof *rings; i++) ring_init(rings[i]);
  if (!start_serving(group, error)) return group;
  group_release(group);
  return NULL;
}

/* One rank's failure is every rank's, or the others would wait for it. */
static void agree(MPI_Comm comm, kedge_error *own) {
  int rank, size, first_failed;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  int code = MPI_Allreduce(own->status ? &rank : &size, &first_failed, 1, MPI_INT, MPI_MIN, comm);
  if (check_call(own, code, "MPI_Allreduce") || first_failed == size) return;
  kedge_error theirs = *own;
  code = MPI_Bcast(&theirs, sizeof theirs, MPI_BYTE, first_failed, comm);
  if (!own->status && !check_call(own, code, "MPI_Bcast"))
    complain(own, theirs.status, "on rank %d, %s", first_failed, theirs.message);
}

static void close_at_finalize(kedge_mpi *group, kedge_error *error) {
  int code = MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, shut_down, &group->keyval, NULL);
  if (!code) code = MPI_Comm_set_attr(MPI_COMM_SELF, group->keyval, group);
  check_call(error, code, "setting an attribute of MPI_COMM_SELF");
}

kedge_status kedge_mpi_open(MPI_Comm given, const kedge_mpi_desc *desc, kedge_mpi **result, kedge_error *error) {
  kedge_error found = {0};
  MPI_Comm comm;
  if (result) *result = NULL;
  if (check_communicator(given, &found) || check_call(&found, MPI_Comm_dup(given, &comm), "MPI_Comm_dup"))
    return hand_over(error, &found);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  int rank_on_machine = 0;
  if (!find_rank_on_machine(comm, &rank_on_machine, &found) && !result)
    complain(&found, KEDGE_ERROR_INVALID, "kedge_mpi_open has nowhere to put its result: its third argument is NULL");
  kedge_mpi *group = found.status ? NULL : create(comm, desc, rank_on_machine, &found);
  agree(comm, &found);
  if (group && !found.status) close_at_finalize(group, &found);
  if (result && !found.status) {
    *result = group;
    return hand_over(error, &found);
  }
  if (group) {
    group->wire.dead = true; /* there is nobody to take leave of */
    stop_serving(group);
    group_release(group);
  }
  MPI_Comm_free(&comm);
  return hand_over(error, &found);
}
