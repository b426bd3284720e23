/* A program on the GPU, for one run at a time. Different segments may be launched by different threads at once. */
#ifndef KEDGE_BACKEND_CUDA_SLOT_H
#define KEDGE_BACKEND_CUDA_SLOT_H

#include "backend/cuda/builtins.h"

typedef struct {
  bool open;
  void *value;
} stream_state_t;

typedef struct {
  cuda_stream_t *stream;
  atomic_bool unfenced;   /* it has a sink that no fence follows yet */
  stream_state_t *states; /* a library lane's, for each that the graph declares */
} cuda_lane_t;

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
} cuda_segment_t;

typedef struct {
  cuda_backend_t *cuda;
  const program_t *program;
  cuda_lane_t *lanes;
  cuda_event_t **events;
  cuda_segment_t *segments;
  uint64_t printing;    /* bit i: device i runs kernels, which may call printf */
  void *const *tables;  /* in each memory */
  uv_mutex_t libraries; /* held by whoever uses the library lanes, so that a capture takes in nothing else */
  uv_mutex_t stopping;  /* held while the slot is stopped after a fault; guards `stopped` */
  bool stopped;
} cuda_slot_t;

/* One segment of one run on its way to the driver. */
typedef struct {
  cuda_scope_t scope;
  cuda_slot_t *slot;
  const program_t *program;
  const launch_request_t *request;
  const segment_t *planned;
  cuda_segment_t *own;
  const char *obstacle; /* why the segment cannot be replayed, where no driver call has failed */
  uint32_t obstacle_op;
} issuer_t;

/* What an operation comes to, unless it is a join or an enqueue node. It points into itself and into the segment. */
typedef struct {
  CUDA_KERNEL_NODE_PARAMS kernel; /* no function: a copy */
  launch_attributes_t attributes;
  data_work_t data;
  builtin_arguments_t builtin;
  kedge_batch_ batch;
} cuda_work_t;

static inline const launch_t *linked_launch(const program_t *program, uint32_t link) {
  return &program->launches.items[program->links.items[link]];
}

static inline atomic_uint *slot_word(const cuda_slot_t *slot, uint32_t index) {
  return (atomic_uint *)((char *)slot->tables[MEMORY_PINNED] + (size_t)index * PINNED_WORD_BYTES);
}

/* slot.c */
kedge_status cuda_prepare(backend_t *, const program_t *, const slot_memory_t *, backend_slot_t **, kedge_error *);
void cuda_release(backend_slot_t *);
kedge_status cuda_fence(backend_slot_t *, backend_event_t **, kedge_error *);
backend_event_t *cuda_mark(backend_slot_t *, uint32_t event);
void cuda_flush_output(backend_slot_t *);

/* drain.c. The two operations go before and after a launch that has a progress word. */
typedef struct {
  CUstreamBatchMemOpParams items[3];
  unsigned count;
} memory_operations_t;

memory_operations_t progress_before(const cuda_slot_t *, const launch_t *);
memory_operations_t progress_after(const cuda_slot_t *, const launch_t *);
kedge_status cuda_synchronize(backend_t *, backend_slot_t *, const launch_request_t *, kedge_error *);

/* capture.c. A capture gives NULL if the node failed, or did what a capture forbids. */
CUgraph capture_enqueue(issuer_t *, const launch_t *);
/* Whether the two differ in nothing that a patch would leave as it was. */
bool captures_patch_alike(cuda_scope_t *, CUgraph built, CUgraph fresh);

/* launch.c */
kedge_status cuda_launch(backend_slot_t *, const launch_request_t *, bool *replayed, kedge_error *);
void issuer_describe(issuer_t *, const operation_t *, cuda_work_t *);
void issuer_wait_to_enter(issuer_t *, const cuda_stream_t *);
/* Opens the node's stream state if need be. Returns false after failing the node. */
bool issuer_open_state(issuer_t *, uint32_t op, const cuda_lane_t *, void **state);

/* batches.c */
kedge_status batches_upload(cuda_slot_t *, const run_inputs_t *, memory_id_t device, kedge_error *);
void batch_describe(const cuda_slot_t *, const launch_t *, cuda_work_t *);

/* timer.c */
backend_timer_t *cuda_start_timer(backend_t *, const program_t *, op_time_t *ops);
void cuda_read_timer(backend_timer_t *);
void timer_stamp(issuer_t *, const launch_t *, bool ends); /* its end must come before its mark, and before any fence */

/* replay.c */
bool replay_launch(issuer_t *); /* false: nothing was launched, and the segment must go on streams */
void replay_discard(cuda_scope_t *, cuda_segment_t *);

#endif
