#include "mpi/transport.h"

#include "base/arena.h"
#include "mpi/tuning.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows nothing of requests that a later MPI_Test ends. */

static pthread_mutex_t mpi_lock = PTHREAD_MUTEX_INITIALIZER;

void transport_lock_mpi(void) { pthread_mutex_lock(&mpi_lock); }
void transport_unlock_mpi(void) { pthread_mutex_unlock(&mpi_lock); }

/* Failures --------------------------------------------------------------------------------------------------------- */

kedge_status check_mpi_call(kedge_error *error, int code, const char *call) {
  if (code == MPI_SUCCESS) return KEDGE_OK;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(code, text, &length);
  error_set(error, KEDGE_ERROR_IO, "%s failed: %s", call, text);
  if (error) error->code = code;
  return KEDGE_ERROR_IO;
}

/* Returns where to describe the failure, or NULL if an earlier one is already described. */
static kedge_error *count_failure(transport_t *transport) {
  transport->failures++;
  if (transport->failures >= MOST_FAILURES) transport->dead = true;
  return transport->error.status ? NULL : &transport->error;
}

void transport_fail_for_memory(transport_t *transport) { error_no_memory(count_failure(transport)); }

static bool call_succeeded(transport_t *transport, int code, const char *call) {
  if (code != MPI_SUCCESS) check_mpi_call(count_failure(transport), code, call);
  return code == MPI_SUCCESS;
}

/* Queues ----------------------------------------------------------------------------------------------------------- */

static void init_queue(request_queue_t *queue, int peer, transport_tag_t tag, bool receives) {
  *queue = (request_queue_t){.peer = peer, .tag = tag, .receives = receives};
  list_init(&queue->posted);
  list_init(&queue->deferred);
  list_init(&queue->link);
}

bool transport_init(transport_t *transport, kedge_mpi *group, MPI_Comm comm, int ranks) {
  *transport = (transport_t){.group = group, .comm = comm};
  transport->queues = calloc((size_t)ranks, sizeof *transport->queues);
  if (!transport->queues) return false;
  for (int tag = 0; tag < TAG_COUNT; tag++) list_init(&transport->busy_queues[tag]);
  init_queue(&transport->listener, MPI_ANY_SOURCE, TAG_CONTROL, true);
  for (int peer = 0; peer < ranks; peer++) {
    init_queue(&transport->queues[peer][CONTROL_SENDS], peer, TAG_CONTROL, false);
    init_queue(&transport->queues[peer][DATA_SENDS], peer, TAG_DATA, false);
    init_queue(&transport->queues[peer][DATA_RECEIVES], peer, TAG_DATA, true);
  }
  return true;
}

void transport_free(transport_t *transport) { free(transport->queues); }

static bool is_idle(const request_queue_t *queue) {
  return list_is_empty(&queue->posted) && list_is_empty(&queue->deferred);
}

bool transport_is_listening(const transport_t *transport) { return !is_idle(&transport->listener); }

bool transport_has_transfers(const transport_t *transport) {
  return !list_is_empty(&transport->busy_queues[TAG_CONTROL]) || !list_is_empty(&transport->busy_queues[TAG_DATA]);
}

static request_t *request_of(list_t *link) { return CONTAINER_OF(link, request_t, link); }

static void dequeue(request_t *request) {
  request_queue_t *queue = request->queue;
  list_remove(&request->link);
  if (request->is_posted) queue->posted_count--;
  if (is_idle(queue)) list_remove(&queue->link);
}

/* Starting --------------------------------------------------------------------------------------------------------- */

/* The caller holds the MPI lock. */
static bool call_isend_or_irecv(transport_t *transport, request_t *request) {
  const request_queue_t *queue = request->queue;
  region_t region = request->region;
  bool is_contiguous = region.rows == 1 || region.pitch == region.row_bytes;
  bool needs_datatype = !is_contiguous || region_bytes(region) > INT_MAX;
  MPI_Datatype type = MPI_BYTE;
  if (needs_datatype && !call_succeeded(transport, region_datatype(region, &type), "making an MPI datatype"))
    return false;
  int count = needs_datatype ? 1 : (int)region_bytes(region);
  int code = queue->receives
                 ? MPI_Irecv(region.data, count, type, queue->peer, queue->tag, transport->comm, &request->handle)
                 : MPI_Isend(region.data, count, type, queue->peer, queue->tag, transport->comm, &request->handle);
  if (needs_datatype) MPI_Type_free(&type);
  return call_succeeded(transport, code, queue->receives ? "MPI_Irecv" : "MPI_Isend");
}

/* Gives the request to MPI. If that fails, the request stays where it was. */
static bool post(transport_t *transport, request_t *request) {
  transport_lock_mpi();
  request->is_posted = call_isend_or_irecv(transport, request);
  transport_unlock_mpi();
  if (!request->is_posted) return false;
  list_move_to_end(&request->queue->posted, &request->link);
  request->queue->posted_count++;
  return true;
}

/* The owner of a deferred request has been told that it will be made, and the protocol relies on the order. So one that
 * cannot be posted keeps its place, and is tried again at the next poll. */
static void post_deferred(transport_t *transport, request_queue_t *queue) {
  while (queue->posted_count < MOST_POSTED_PER_QUEUE && !list_is_empty(&queue->deferred))
    if (!post(transport, request_of(queue->deferred.next))) return;
}

static bool start(transport_t *transport, request_queue_t *queue, region_t region, request_t *request) {
  if (transport->dead) return false;
  *request = (request_t){.on_end = request->on_end, .queue = queue, .region = region};
  list_init(&request->link);
  bool was_idle = is_idle(queue);
  bool must_wait = queue->posted_count >= MOST_POSTED_PER_QUEUE || !list_is_empty(&queue->deferred);
  if (must_wait) list_move_to_end(&queue->deferred, &request->link);
  else if (!post(transport, request)) return false;
  if (was_idle && queue != &transport->listener) list_move_to_end(&transport->busy_queues[queue->tag], &queue->link);
  return true;
}

bool transport_send(transport_t *transport, int peer, transport_tag_t tag, region_t region, request_t *request) {
  return start(transport, &transport->queues[peer][tag == TAG_DATA ? DATA_SENDS : CONTROL_SENDS], region, request);
}

bool transport_receive_data(transport_t *transport, int peer, region_t region, request_t *request) {
  return start(transport, &transport->queues[peer][DATA_RECEIVES], region, request);
}

bool transport_listen(transport_t *transport, region_t region, request_t *request) {
  return start(transport, &transport->listener, region, request);
}

/* Ending ----------------------------------------------------------------------------------------------------------- */

void transport_cancel_receive(request_t *request) {
  if (request->is_posted) {
    transport_lock_mpi();
    MPI_Cancel(&request->handle);
    MPI_Wait(&request->handle, MPI_STATUS_IGNORE); /* a cancelled receive ends with no help from the peer */
    transport_unlock_mpi();
  }
  dequeue(request);
}

static void end_request(transport_t *transport, request_t *request) {
  dequeue(request);
  if (request->on_end) request->on_end(transport->group, request);
}

/* Returns whether the request has ended, and if so fills in its result. The caller holds the MPI lock.
 *
 * This tests one request at a time because MPICH reports a failure in MPI_Testsome to the error handler of
 * MPI_COMM_WORLD, which aborts by default. MPI_Test reports it to the handler of the request's own communicator. */
static bool test_request(transport_t *transport, request_t *request) {
  int ended = 0;
  MPI_Status status;
  request->failed = !call_succeeded(transport, MPI_Test(&request->handle, &ended, &status), "MPI_Test");
  if (request->failed) return ended || request->handle == MPI_REQUEST_NULL;
  if (ended && request->queue->receives) {
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    request->came_empty = bytes == 0;
    request->source = status.MPI_SOURCE;
  }
  return ended;
}

static bool poll_request(transport_t *transport, request_t *request) {
  transport_lock_mpi();
  bool ended = test_request(transport, request);
  transport_unlock_mpi();
  if (ended) end_request(transport, request);
  return ended;
}

/* Fails all of a queue's requests without waiting for anything, once the transport is dead. */
static void abort_queue(transport_t *transport, request_queue_t *queue) {
  while (!is_idle(queue)) {
    request_t *request = request_of(list_is_empty(&queue->posted) ? queue->deferred.next : queue->posted.next);
    if (request->is_posted) {
      transport_lock_mpi();
      MPI_Cancel(&request->handle);
      MPI_Request_free(&request->handle);
      transport_unlock_mpi();
    }
    request->failed = true;
    end_request(transport, request);
  }
}

/* Takes ended requests from the front, and then from the back, where a small one may have overtaken a large one. */
static bool poll_queue(transport_t *transport, request_queue_t *queue) {
  if (is_idle(queue)) return false;
  if (transport->dead) {
    abort_queue(transport, queue);
    return true;
  }
  bool any_ended = false;
  while (queue->posted_count > 0 && poll_request(transport, request_of(queue->posted.next))) any_ended = true;
  while (queue->posted_count > 1 && poll_request(transport, request_of(queue->posted.previous))) any_ended = true;
  post_deferred(transport, queue);
  return any_ended;
}

bool transport_poll_listener(transport_t *transport) { return poll_queue(transport, &transport->listener); }

/* Gives the first few queues their turn, and moves each to the back. */
static bool poll_busy_queues(transport_t *transport, list_t *busy_queues) {
  const list_t *last = busy_queues->previous;
  bool any_ended = false;
  for (int turn = 0; turn < QUEUES_PER_ROUND && !list_is_empty(busy_queues); turn++) {
    list_t *link = busy_queues->next;
    list_move_to_end(busy_queues, link);
    any_ended |= poll_queue(transport, CONTAINER_OF(link, request_queue_t, link));
    if (link == last) break;
  }
  return any_ended;
}

bool transport_poll_transfers(transport_t *transport) {
  bool any_ended = poll_busy_queues(transport, &transport->busy_queues[TAG_DATA]);
  any_ended |= poll_busy_queues(transport, &transport->busy_queues[TAG_CONTROL]);
  return any_ended;
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */
