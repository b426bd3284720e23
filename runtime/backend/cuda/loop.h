/* A device loop as a CUDA Graph with conditional nodes. model/device_loop.h says what it does. */
#ifndef KEDGE_BACKEND_CUDA_LOOP_H
#define KEDGE_BACKEND_CUDA_LOOP_H

#include "backend/cuda/slot.h"

/* Only the loop's own job uses it, so it has no lock. */
typedef struct {
  cuda_backend_t *cuda;
  const device_loop_t *planned;
  uint64_t *cells;
  void *device_cells;
  CUfunction *decisions;
  cuda_stream_t *stream;

  CUgraph graph;
  CUgraphExec exec;
  uint64_t fixed_allocations; /* as in cuda_segment_t */
  patchables_t **patchables;  /* for each segment of each body */
} cuda_loop_t;

/* loop.c */
kedge_status cuda_create_loop(backend_t *, const device_loop_t *, uint64_t *cells, void *device_cells,
                              backend_loop_t **, kedge_error *);
void cuda_destroy_loop(backend_loop_t *);
kedge_status cuda_launch_loop(backend_loop_t *, const body_request_t *, backend_event_t **fence, kedge_error *);

/* loop_graph.c. Nothing has run if one of these fails. */

/* Sets the loop's `graph`, `exec` and `patchables`, and the cells of its handles. */
kedge_status loop_build_graph(cuda_loop_t *, const body_request_t *, kedge_error *);
/* Ends what was done with a segment, given whether that succeeded. */
kedge_status loop_end_segment(issuer_t *, bool succeeded, kedge_error *);

/* loop_code.c: writes the decisions as PTX, and loads them into `decisions`. */
void loop_load_decisions(cuda_scope_t *, cuda_loop_t *);

#endif
