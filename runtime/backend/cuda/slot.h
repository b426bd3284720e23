/* A slot's streams, events and CUDA Graphs. Different threads may launch different segments of a slot at once. */
#ifndef KEDGE_BACKEND_CUDA_SLOT_H
#define KEDGE_BACKEND_CUDA_SLOT_H

#include "backend/cuda/builtins.h"
#include "backend/cuda/kernels.h"

typedef struct {
  bool open;
  void *value;
} stream_state_t;

typedef struct {
  cuda_stream_t *stream;
  /* It has a sink that no fence follows yet. The launching thread sets this, and the executor's counting of steps
   * orders that before cuda_fence clears it. */
  atomic_bool unfenced;
  stream_state_t *states; /* for a library lane: one for each state that the graph declares, unless it is shared */
} cuda_lane_t;

/* A node of a CUDA Graph whose arguments can change, with the inputs that the graph now has for it. */
typedef struct {
  const launch_t *launch;
  const replay_node_t *prepared; /* NULL if the plan was not prepared */
  CUgraphNode node;
  size_t size;
  char *inputs;
} patchable_t;

typedef struct {
  patchable_t *items;
  uint32_t count;
} patchables_t;

/* What a segment knows of one of its tables of records. */
typedef struct {
  bool uploaded;
  uint32_t latest_copy; /* the staging copy from which it was last uploaded */
} table_state_t;

typedef struct {
  mutex_t lock;      /* guards all of it, since kedge_plan_prepare may build a graph while a run launches it */
  char *record;      /* room for the record of any of its kernels, or for the inputs of any of its launches */
  void **parameters; /* room for pointers to a record's arguments, and to one more */
  bool has_sink;
  /* A copy that differs from run to run stays out of the graph, and goes on its stream, if all else in the segment
   * comes after it or before it. It then needs no patch, and the first is under way while the graph is made ready. */
  const launch_t *copy_before, *copy_after;

  CUgraph graph; /* It is kept, since a patch names its nodes. */
  CUgraphExec exec;
  bool launched;                  /* `exec` has been launched, so the events that it records can be waited for */
  const slot_replay_t *built_for; /* the request's `prepared` at that time */
  uint64_t fixed_allocations;     /* likewise */
  patchables_t patchables;
  table_state_t *tables; /* NULL until the plan is prepared */

  /* After each failure to build or patch, the segment stays on streams for twice as many runs. */
  uint32_t failures, backoff_runs;
  uint32_t replays_in_a_row;
} cuda_segment_t;

typedef struct {
  cuda_backend_t *cuda;
  const program_t *program;
  cuda_lane_t *lanes;
  cuda_event_t **events;
  cuda_segment_t *segments;
  uint64_t printing;     /* bit i: device i runs a kernel that may call printf */
  void *const *tables;   /* in each memory */
  mutex_t library_lanes; /* held by whoever uses those lanes, so that a capture takes in nothing else */
  mutex_t stopping;      /* held while the slot is stopped after a fault; guards `stopped` */
  bool stopped;
} cuda_slot_t;

/* One segment of one run on its way to the driver. */
typedef struct {
  cuda_scope_t scope;
  cuda_slot_t *slot;
  const program_t *program;
  const launch_request_t *request;
  const segment_t *planned;
  cuda_segment_t *segment;
  CUgraph graph;    /* the one that its nodes are added to */
  CUgraphExec exec; /* the one that its nodes are patched in */
  bool is_in_loop;  /* `graph` and `exec` are those of a device loop. */

  /* For the report, if the segment cannot be replayed. */
  uint32_t obstacle_op; /* the operation at fault, or NONE */
  const char *obstacle; /* what it did, if that is more than a failed driver call */
} issuer_t;

static inline const launch_t *linked_launch(const program_t *program, uint32_t link) {
  return &program->launches.items[program->links.items[link]];
}

static inline atomic_uint *slot_word(const cuda_slot_t *slot, uint32_t index) {
  return (atomic_uint *)((char *)slot->tables[MEMORY_PINNED] + (size_t)index * PINNED_WORD_BYTES);
}

/* slot.c */
kedge_status cuda_create_slot(backend_t *, const program_t *, const slot_memory_t *, backend_slot_t **, kedge_error *);
void cuda_destroy_slot(backend_slot_t *);
kedge_status cuda_fence(backend_slot_t *, bool is_timed, backend_event_t **, kedge_error *);
backend_event_t *cuda_mark(backend_slot_t *, uint32_t event);
void cuda_flush_output(backend_slot_t *);

static inline bool segment_keeps_out(const cuda_segment_t *segment, const launch_t *launch) {
  return launch == segment->copy_before || launch == segment->copy_after;
}

/* launch.c */
kedge_status cuda_launch(backend_slot_t *, const launch_request_t *, bool *replayed, kedge_error *);
kedge_status cuda_build_replay(backend_slot_t *, const launch_request_t *, kedge_error *);
/* These two go around all that is done with a segment. They take and release its lock. */
issuer_t issuer_begin(cuda_slot_t *, const launch_request_t *);
kedge_status issuer_end(issuer_t *, kedge_error *);
/* Makes the stream wait for the fences and the earlier run that the whole segment follows. */
void issuer_wait_to_enter(issuer_t *, const cuda_stream_t *);

/* replay.c */
bool replay_launch(issuer_t *); /* Returns false if nothing was launched, and the segment must go on streams. */
void replay_build_ahead(issuer_t *);
void replay_discard(cuda_scope_t *, cuda_segment_t *);
bool replay_patch(issuer_t *, const patchables_t *); /* in the issuer's `exec` */
void patchables_free(patchables_t *);
/* Takes back the failure to build or to patch, unless it is fatal, and says what it was. Returns false if it was fatal,
 * or if an enqueue node failed, which the run reports. */
bool issuer_describe_obstacle(issuer_t *, kedge_error *);

/* graph_builder.c */
bool graph_build(issuer_t *); /* Sets the segment's `graph`, `exec` and `patchables`. */

/* The segments of one stage of a device loop share a graph, so edges take the place of their events. */
typedef struct {
  CUgraphNode entry;          /* what a node follows if it follows no other of the stage, or NULL */
  CUgraphNode *nodes;         /* for each launch of the program: its node if it is in the stage, or else NULL */
  bool *is_sink;              /* for each launch: it is the first of a node that no other follows */
  CUgraphNode *last_stateful; /* for each lane: its last enqueue node with a stream state */
} graph_stage_t;

bool graph_add_to_stage(issuer_t *, graph_stage_t *, patchables_t *); /* adds the segment to the issuer's `graph` */

/* enqueue.c: calls of an enqueue node's function. */
void enqueue_on_stream(issuer_t *, const launch_t *);
CUgraph enqueue_capture(issuer_t *, const launch_t *); /* NULL if the node failed, or did what a capture forbids */

/* shared_states.c */
/* Prefers a spare stream that has the wanted state. Returns NULL if the scope fails. */
cuda_stream_t *shared_states_take_stream(cuda_scope_t *, const lane_t *, const kedge_stream_state *wanted);
void shared_states_give_stream(cuda_scope_t *, cuda_stream_t *); /* for any lane's stream, or NULL */
/* Returns the stream's state, which may not be open yet, or NULL if memory ran out. */
stream_state_t *shared_states_get(cuda_stream_t *, const kedge_stream_state *wanted);
void shared_states_close_all(cuda_backend_t *); /* those of the spare streams now, and the others as they come back */
void shared_states_close_one(backend_t *, const kedge_stream_state *);
void stream_state_close(cuda_scope_t *, const cuda_stream_t *, const kedge_stream_state *, const stream_state_t *);

/* captures.c */
/* Whether two captures differ in nothing that a patch would leave as it was. */
bool captures_patch_alike(cuda_scope_t *, CUgraph built, CUgraph fresh);
/* Whether the capture copies memory of a context other than the current device's. */
bool capture_leaves_context(cuda_scope_t *, CUgraph);

/* tables.c: the records that batches and indirect variants read from device memory. */
void tables_upload_batches(cuda_scope_t *, const cuda_slot_t *, const run_inputs_t *, memory_id_t device);
void tables_upload_fixed(issuer_t *);
void tables_upload_varying(issuer_t *, const cuda_stream_t *); /* those whose records differ from the last run's */
void tables_forget_varying(issuer_t *);                        /* A device loop will write to them. */
/* Where an argument of a kernel lies in the record of its indirect variant. */
size_t tables_argument_offset(const program_t *, const operation_t *, uint32_t argument);

/* synchronize.c. The two lists of operations go before and after a launch that has a progress word. */
typedef struct {
  CUstreamBatchMemOpParams items[3];
  unsigned count;
} memory_operations_t;

memory_operations_t progress_before(const cuda_slot_t *, const launch_t *);
memory_operations_t progress_after(const cuda_slot_t *, const launch_t *);
kedge_status cuda_synchronize(backend_t *, backend_slot_t *, const launch_request_t *, kedge_error *);

/* timer.c */
backend_timer_t *cuda_start_timer(backend_t *, const program_t *, op_time_t *ops);
void cuda_read_timer(backend_timer_t *);
/* Records a timed event before or after a launch. The one after must precede the launch's mark, and any fence. */
void timer_stamp(issuer_t *, const launch_t *, bool ends);

#endif
