/* A program on the GPU, for one run at a time. Different segments may be launched by different threads at once. */
#ifndef KEDGE_BACKEND_CUDA_SLOT_H
#define KEDGE_BACKEND_CUDA_SLOT_H

#include "backend/cuda/builtins.h"

typedef struct {
  bool open;
  void *value;
} stream_state;

typedef struct {
  cuda_stream *stream;
  atomic_bool unfenced; /* it has a sink that no fence follows yet */
  stream_state *states; /* a library lane's, for each that the graph declares */
} cuda_lane;

typedef struct {
  char *record;      /* room for any of its kernels' records, or for the inputs of any of its launches */
  void **parameters; /* and for pointers into a record */
  bool has_sink;

  CUgraph graph; /* a patch names a node of it */
  CUgraphExec exec;
  struct patchable *patchables;
  uint32_t patchable_count;
  uint64_t fixed_allocations; /* of the run for which the graph was built */

  /* After each failure to build or patch, it stays on streams for twice as many runs. */
  uint32_t failures, backoff_runs;
  uint32_t replays_in_a_row;
} cuda_segment;

typedef struct {
  cuda_backend *cuda;
  const program *program;
  cuda_lane *lanes;
  cuda_event **events;
  cuda_segment *segments;
  uint64_t printing;    /* bit i: device i runs kernels, which may call printf */
  void *const *tables;  /* in each memory */
  uv_mutex_t libraries; /* held by whoever uses the library lanes, so that a capture takes in nothing else */
  uv_mutex_t stopping;  /* held while the slot is stopped after a fault; guards `stopped` */
  bool stopped;
} cuda_slot;

/* One segment of one run on its way to the driver. */
typedef struct {
  cuda_scope scope;
  cuda_slot *slot;
  const program *program;
  const launch_request *request;
  const segment *planned;
  cuda_segment *own;
  const char *obstacle; /* why the segment cannot be replayed, where no driver call has failed */
  uint32_t obstacle_op;
} issuer;

/* What an operation comes to, unless it is a join or an enqueue node. It points into itself and into the segment. */
typedef struct {
  CUDA_KERNEL_NODE_PARAMS kernel; /* no function: a copy */
  launch_attributes attributes;
  data_work data;
  builtin_arguments builtin;
  kedge_batch_ batch;
} cuda_work;

static inline const launch *linked_launch(const program *program, uint32_t link) {
  return &program->launches.items[program->links.items[link]];
}

static inline atomic_uint *slot_signal(const cuda_slot *slot, uint32_t index) {
  return (atomic_uint *)((char *)slot->tables[MEMORY_PINNED] + (size_t)index * SIGNAL_BYTES);
}

/* slot.c */
kedge_status cuda_prepare(backend *, const program *, const slot_memory *, backend_slot **, kedge_error *);
void cuda_release(backend_slot *);
kedge_status cuda_fence(backend_slot *, backend_event **, kedge_error *);
backend_event *cuda_mark(backend_slot *, uint32_t event);
void cuda_flush_output(backend_slot *);

/* drain.c. The two operations go before and after a launch that has a progress word. */
typedef struct {
  CUstreamBatchMemOpParams items[3];
  unsigned count;
} memory_operations;

memory_operations progress_before(const cuda_slot *, const launch *);
memory_operations progress_after(const cuda_slot *, const launch *);
kedge_status cuda_drain(backend *, backend_slot *, const launch_request *, kedge_error *);

/* capture.c. A capture gives NULL if the node failed, or did what a capture forbids. */
CUgraph capture_enqueue(issuer *, const launch *);
/* Whether the two differ in nothing that a patch would leave as it was. */
bool captures_patch_alike(cuda_scope *, CUgraph built, CUgraph fresh);

/* launch.c */
kedge_status cuda_launch(backend_slot *, const launch_request *, bool *replayed, kedge_error *);
void issuer_describe(issuer *, const operation *, cuda_work *);
void issuer_wait_to_enter(issuer *, const cuda_stream *);
/* Opens the node's stream state if need be. Returns false after failing the node. */
bool issuer_open_state(issuer *, uint32_t op, const cuda_lane *, void **state);

/* batches.c */
kedge_status batches_upload(cuda_slot *, const run_inputs *, memory_id device, kedge_error *);
void batch_describe(const cuda_slot *, const launch *, cuda_work *);

/* timer.c */
backend_timer *cuda_start_timer(backend *, const program *, op_time *ops);
void cuda_read_timer(backend_timer *);
void timer_stamp(issuer *, const launch *, bool ends); /* its end must come before its mark, and before any fence */

/* replay.c */
bool replay_launch(issuer *); /* false: nothing was launched, and the segment must go on streams */
void replay_discard(cuda_scope *, cuda_segment *);

#endif
