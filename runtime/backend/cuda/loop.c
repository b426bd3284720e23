/* Makes, launches and frees a device loop. Its graph is built at the first launch, and patched as a replay is. */
#include "backend/cuda/loop.h"

#include "backend/cuda/builtins.h"

#include <stdlib.h>

static void discard_graph(cuda_loop_t *loop) {
  cuda_scope_t scope = cuda_enter(loop->cuda, loop->planned->device);
  if (loop->exec) CUDA_ANYWAY(&scope, cuGraphExecDestroy, loop->exec);
  if (loop->graph) CUDA_ANYWAY(&scope, cuGraphDestroy, loop->graph);
  cuda_leave(&scope, NULL);
  loop->exec = NULL;
  loop->graph = NULL;
  for (uint32_t i = 0; loop->patchables && i < loop->planned->bodies.count; i++)
    for (uint32_t j = 0; loop->patchables[i] && j < loop->planned->bodies.items[i].program->segments.count; j++)
      patchables_free(&loop->patchables[i][j]);
}

void cuda_destroy_loop(backend_loop_t *destroyed) {
  cuda_loop_t *loop = (cuda_loop_t *)destroyed;
  discard_graph(loop);
  if (loop->stream) cuda_give_stream(loop->cuda, loop->stream);
  for (uint32_t i = 0; loop->patchables && i < loop->planned->bodies.count; i++) free(loop->patchables[i]);
  free(loop->patchables);
  free(loop->decisions);
  free(loop);
}

kedge_status cuda_create_loop(backend_t *base, const device_loop_t *planned, uint64_t *cells, void *device_cells,
                              backend_loop_t **result, kedge_error *error) {
  cuda_loop_t *loop = calloc(1, sizeof *loop);
  if (!loop) return error_no_memory(error);
  loop->cuda = cuda_of(base);
  loop->planned = planned;
  loop->cells = cells;
  loop->device_cells = device_cells;
  cuda_scope_t scope = cuda_enter(loop->cuda, planned->device);
  loop_load_decisions(&scope, loop);
  builtin_prepare_copy(&scope, planned->device);
  loop->stream = cuda_take_stream(&scope, planned->device, false);
  loop->patchables = cuda_calloc(&scope, planned->bodies.count, sizeof(void *));
  for (uint32_t i = 0; i < planned->bodies.count && !scope.result; i++)
    loop->patchables[i] = cuda_calloc(&scope, planned->bodies.items[i].program->segments.count, sizeof(patchables_t));
  kedge_status status = cuda_leave(&scope, error);
  if (status) cuda_destroy_loop((backend_loop_t *)loop);
  else *result = (backend_loop_t *)loop;
  return status;
}

/* Getting ready ---------------------------------------------------------------------------------------------------- */

typedef bool segment_visitor_t(issuer_t *, const cuda_loop_t *, const patchables_t *);

static kedge_status visit_segments(const cuda_loop_t *loop, const body_request_t *bodies, segment_visitor_t *visit,
                                   kedge_error *error) {
  kedge_status status = KEDGE_OK;
  for (uint32_t i = 0; i < loop->planned->bodies.count; i++) {
    launch_request_t request = bodies[i].request;
    for (request.segment = 0; request.segment < loop->planned->bodies.items[i].program->segments.count && !status;
         request.segment++) {
      issuer_t issuer = issuer_begin((cuda_slot_t *)bodies[i].slot, &request);
      status = loop_end_segment(&issuer, visit(&issuer, loop, &loop->patchables[i][request.segment]), error);
    }
  }
  return status;
}

static bool patch_segment(issuer_t *issuer, const cuda_loop_t *loop, const patchables_t *patchables) {
  issuer->exec = loop->exec;
  issuer->is_in_loop = true;
  return replay_patch(issuer, patchables);
}

static bool upload_tables(issuer_t *issuer, const cuda_loop_t *loop, const patchables_t *patchables) {
  (void)patchables;
  if (!issuer->request->prepared) return true;
  tables_upload_varying(issuer, loop->stream);
  if (issuer->program->declared->late_nodes.count || issuer->request->prepared->replay->copies > 1)
    tables_forget_varying(issuer);
  return true;
}

static kedge_status fill_addresses(const cuda_loop_t *loop, const body_request_t *bodies, kedge_error *error) {
  const device_loop_t *planned = loop->planned;
  for (uint32_t i = 0; i < planned->cells.count; i++) {
    const cell_t *cell = &planned->cells.items[i];
    if (cell->kind != CELL_RECORD && cell->kind != CELL_ARGUMENT) continue;
    const program_t *program = planned->bodies.items[cell->body].program;
    loop->cells[i] = (uintptr_t)bodies[cell->body].request.prepared->tables[planned->device] + cell->number;
    if (cell->kind == CELL_RECORD) continue;
    loop->cells[i] += tables_argument_offset(program, &program->ops.items[cell->index], cell->argument);
    if (loop->cells[i] % program->arguments[cell->argument].size)
      return error_set(error, KEDGE_ERROR_UNSUPPORTED, "%s takes a size or a window in a field that is not aligned",
                       op_label(program, cell->index).text);
  }
  return KEDGE_OK;
}

/* What cannot be patched is built again, since a loop is worth that. */
static kedge_status get_ready(cuda_loop_t *loop, const body_request_t *bodies, kedge_error *error) {
  kedge_status status = fill_addresses(loop, bodies, error);
  if (status) return status;
  bool is_current = loop->exec && loop->fixed_allocations == bodies[0].request.fixed_allocations;
  if (!is_current || visit_segments(loop, bodies, patch_segment, error)) {
    discard_graph(loop);
    loop->fixed_allocations = bodies[0].request.fixed_allocations;
    status = loop_build_graph(loop, bodies, error);
  }
  return status ? status : visit_segments(loop, bodies, upload_tables, error);
}

/* Launching -------------------------------------------------------------------------------------------------------- */

static kedge_status wait_for_stream(const cuda_loop_t *loop, kedge_error *error) {
  cuda_scope_t scope = cuda_enter(loop->cuda, loop->planned->device);
  (void)CUDA(&scope, cuStreamSynchronize, loop->stream->handle);
  if (!cuda_leave(&scope, error)) return KEDGE_OK;
  error->status = KEDGE_ERROR_DEVICE_LOST;
  return error->status;
}

/* After any failure the stream is waited for, since the host's own launches must not pass an upload of a table. */
kedge_status cuda_launch_loop(backend_loop_t *launched, const body_request_t *bodies, backend_event_t **fence,
                              kedge_error *error) {
  cuda_loop_t *loop = (cuda_loop_t *)launched;
  *fence = NULL;
  bool has_launched = false;
  if (!get_ready(loop, bodies, error)) {
    cuda_scope_t scope = cuda_enter(loop->cuda, loop->planned->device);
    has_launched = CUDA(&scope, cuGraphLaunch, loop->exec, loop->stream->handle);
    *fence = (backend_event_t *)cuda_new_fence(&scope, loop->stream, false);
    if (!cuda_leave(&scope, error)) return KEDGE_OK;
  }
  kedge_status status = wait_for_stream(loop, error);
  if (status || has_launched) return status;
  discard_graph(loop);
  error->status = KEDGE_ERROR_UNSUPPORTED;
  return error->status;
}
