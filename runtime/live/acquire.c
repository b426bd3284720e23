#include "live/acquire.h"

#include "live/buffers.h"
#include "live/chunks.h"
#include "live/residency.h"
#include "live/results.h"
#include "live/shadow.h"
#include "live/streams.h"

/* An acquire is no item, since no node can come after it while it waits. One that times out thus leaves nothing behind.
 */
typedef struct {
  access_t access;
  const kedge_stream *stream; /* NULL for the host itself */
  bool has_begun;
  kedge_error result;
} acquiring_t;

/* Acquiring a view ------------------------------------------------------------------------------------------------- */

static void keep_runs(live_t *live, const piece_set_t *set, rect_t area) {
  FOR_PIECES (piece, set, area) {
    kedge_run *run = CONTAINER_OF(piece->owner, chunk_t, owner)->run;
    if (live->runs_to_join.count && live->runs_to_join.items[live->runs_to_join.count - 1] == run) continue;
    ARRAY_PUSH(&live->arena, live->runs_to_join, run);
    run_retain(run);
  }
}

static void refuse_stale(const access_t *access, kedge_error *error) {
  const result_t result = results_of_area(access->buffer, access->area);
  if (!result.cause || !(access->mode & MODE_READ)) return;
  const kedge_error *cause = &result.cause->error;
  if (!result.was_skipped) error_copy(error, cause);
  else
    error_set(error, KEDGE_ERROR_CANCELLED, "the node that was to write %s %s was skipped%s%s",
              access->buffer->claim.label.text, rect_label(access->area).text, cause->status ? ", after " : "",
              cause->message);
  error->code = cause->code;
}

static void hand_over(live_t *live, acquiring_t *acquiring) {
  const access_t *access = &acquiring->access;
  live->short_chunks_left = SHORT_CHUNKS_AFTER_WAIT;
  if (!acquiring->result.status) refuse_stale(access, &acquiring->result);
  if (acquiring->result.status) return;
  residency_write(access, access->buffer->home);
  if (access->mode & MODE_WRITE) shadow_lend(access->buffer, access->area);
  if (acquiring->stream) streams_lend(access, *acquiring->stream);
}

static bool open_chunk_writes(const live_t *live, const access_t *access) {
  FOR_PIECES (piece, &access->buffer->admitted.writes, access->area)
    if (live->open && piece->owner == &live->open->owner) return true;
  return false;
}

/* The bytes go home as part of the chunk that writes them, if that is still open. That saves a run. */
static bool is_acquired(live_t *live, void *context) {
  acquiring_t *acquiring = context;
  const access_t *access = &acquiring->access;
  live_buffer_t *buffer = access->buffer;
  const piece_set_t *arrivals = &replica_in(buffer, buffer->home)->arrivals;
  const bool must_wait = users_conflict(&buffer->waiting, access->area, access_stores(access));
  const bool joins =
      !must_wait && !acquiring->has_begun && !chunks_open_is_unsettled(live) && open_chunk_writes(live, access);
  if (!joins) chunks_cut(live);
  if (must_wait || !chunks_settle(live)) return false;
  if (!acquiring->has_begun) {
    acquiring->has_begun = true;
    streams_follow(live, access, false, acquiring->stream);
    shadow_check(live, buffer, access->area, &acquiring->result);
    if (access->mode & MODE_READ) residency_fetch(live, buffer, access->area, buffer->home, joins);
    chunks_cut(live);
  }
  if (acquiring->stream) {
    keep_runs(live, &buffer->admitted.writes, access->area);
    keep_runs(live, access_stores(access) ? &buffer->admitted.reads : arrivals, access->area);
  } else if (users_conflict(&buffer->admitted, access->area, access_stores(access)) ||
             pieces_any(arrivals, access->area)) {
    return false;
  }
  hand_over(live, acquiring);
  return true;
}

static kedge_status check_stream(const live_t *live, const live_buffer_t *buffer, kedge_stream *stream,
                                 kedge_error *error) {
  backend_t *backend = live->runtime->backend;
  kedge_status status = runtime_check_stream(live->runtime, stream, error);
  if (!status) status = backend->ops->join_stream(backend, *stream, NULL, error);
  if (status || buffer->home == memory_of_place(stream->device)) return status;
  return error_set(error, KEDGE_ERROR_INVALID,
                   "kedge_acquire_on: the home of %s lies in %s, and not on the stream's %s: use kedge_acquire",
                   buffer->claim.label.text, memory_label(buffer->home).text,
                   memory_label(memory_of_place(stream->device)).text);
}

static kedge_status find_access(kedge_graph *graph, kedge_arg given, const char *call, access_t *access,
                                kedge_error *error) {
  use_decl_t use;
  kedge_status status = graph_check_access(graph, given, call, &use, error);
  if (status) return status;
  live_buffer_t *buffer = graph->handles.buffers.items[use.buffer];
  *access = (access_t){buffer, use.area, .mode = use.mode};
  if (!buffer || buffer->declared.kind != BUFFER_HOME || buffer->store)
    return error_set(error, KEDGE_ERROR_INVALID,
                     "%s: %s has no home that the host could use: copy it to a buffer that has", call,
                     buffer ? buffer->claim.label.text : "the view");
  if (buffer->declared.constant && (use.mode & MODE_WRITE))
    return error_set(error, KEDGE_ERROR_INVALID, "%s: %s is `constant`, so it can only be read", call,
                     buffer->claim.label.text);
  return rect_empty(use.area) ? KEDGE_OK : buffers_judge(graph->live, use.buffer, use.area, false, error);
}

static kedge_status check_wait(kedge_graph *graph, const char *call, kedge_error *error) {
  kedge_status status = live_check_call(graph, call, error);
  if (!status) status = runtime_check(graph->live->runtime, error);
  if (!status && workers_in_callback(&graph->live->runtime->workers))
    return error_set(
        error, KEDGE_ERROR_DEADLOCK,
        "%s cannot wait inside a callback, whose thread the graph may need: give the callback the view as an argument",
        call);
  return status || graph->trap.error.status ? status : graph_check_closed(graph, error);
}

/* What has gone wrong in the runs is the graph's to tell, so only the stream's own refusal counts here. */
static kedge_status join_runs(live_t *live, kedge_stream stream, kedge_status status, kedge_error *error) {
  FOR_EACH (run, live->runs_to_join) {
    if (!status) status = chunk_join(*run, stream, error);
    kedge_run_release(*run);
  }
  live->runs_to_join.count = 0;
  return status;
}

static kedge_status acquire(kedge_graph *graph, kedge_arg given, kedge_stream *stream, int64_t timeout_ms,
                            kedge_error *error) {
  const char *call = stream ? "kedge_acquire_on" : "kedge_acquire";
  acquiring_t acquiring = {.stream = stream};
  kedge_status status = check_wait(graph, call, error);
  if (!status) status = kedge_graph_status(graph, error);
  if (!status) status = find_access(graph, given, call, &acquiring.access, error);
  if (status || rect_empty(acquiring.access.area)) return status;
  live_t *live = graph->live;
  if (stream) status = check_stream(live, acquiring.access.buffer, stream, error);
  if (!status) status = live_wait(live, is_acquired, &acquiring, deadline_after(timeout_ms), error);
  if (stream) status = join_runs(live, *stream, status, error);
  if (status == KEDGE_ERROR_TIMEOUT)
    return error_set(error, status, "%s is not ready after %lld ms, and the graph goes on",
                     acquiring.access.buffer->claim.label.text, (long long)timeout_ms);
  return status ? status : error_copy(error, &acquiring.result);
}

kedge_status kedge_acquire(kedge_graph *graph, kedge_arg access, int64_t timeout_ms, kedge_error *error) {
  DEFER_CANCELLATION();
  return acquire(graph, access, NULL, timeout_ms, error);
}

kedge_status kedge_acquire_on(kedge_graph *graph, kedge_arg access, kedge_stream stream, kedge_error *error) {
  DEFER_CANCELLATION();
  return acquire(graph, access, &stream, -1, error);
}

/* Finishing -------------------------------------------------------------------------------------------------------- */

static access_t update_of_all(live_buffer_t *buffer) {
  return (access_t){buffer, buffer_area(&buffer->declared), .mode = MODE_UPDATE};
}

static bool is_finished(live_t *live, void *context) {
  acquiring_t *acquiring = context;
  chunks_cut(live);
  if (live->items || !chunks_settle(live)) return false;
  for (live_buffer_t *buffer = LIST_FIRST(&live->buffers); buffer && !acquiring->has_begun;
       buffer = LIST_NEXT(buffer, link)) {
    const access_t access = update_of_all(buffer);
    if (buffer->home != MEMORY_NONE) streams_follow(live, &access, true, NULL);
    buffers_send_home(live, buffer);
  }
  acquiring->has_begun = true;
  if (chunks_any_run(live) || live->due || live->releasing) return false;
  live->short_chunks_left = SHORT_CHUNKS_AFTER_WAIT;
  results_clear(live, &acquiring->result);
  for (live_buffer_t *buffer = LIST_FIRST(&live->buffers); buffer; buffer = LIST_NEXT(buffer, link)) {
    const access_t access = update_of_all(buffer);
    if (buffer->home == MEMORY_NONE) continue;
    if (!buffer->declared.constant) residency_write(&access, buffer->home);
    shadow_lend(buffer, access.area);
  }
  return true;
}

kedge_status acquire_all(live_t *live, uint64_t deadline, kedge_error *error) {
  acquiring_t acquiring = {0};
  kedge_status status = live_wait(live, is_finished, &acquiring, deadline, error);
  return status ? status : error_copy(error, &acquiring.result);
}

kedge_status kedge_graph_finish(kedge_graph *graph, int64_t timeout_ms, kedge_error *error) {
  DEFER_CANCELLATION();
  kedge_status status = check_wait(graph, "kedge_graph_finish", error);
  if (status) return status;
  status = acquire_all(graph->live, deadline_after(timeout_ms), error);
  if (status == KEDGE_ERROR_TIMEOUT)
    return error_set(error, status, "the graph has not finished after %lld ms, and goes on", (long long)timeout_ms);
  if (graph->trap.error.status) return kedge_graph_status(graph, error);
  return status ? status : kedge_runtime_take_finding(graph->live->runtime, error);
}

void kedge_graph_flush(kedge_graph *graph) {
  DEFER_CANCELLATION();
  if (!live_check_call(graph, "kedge_graph_flush", NULL)) live_call(graph->live, chunks_flush, NULL, NULL);
}
