/* A program is what the planner makes of a declaration, and what the executor runs. It is flat arrays that refer to
 * each other by index. A pass's name in brackets says which pass writes a field. docs/architecture.md defines the
 * terms, and shows one program after each pass. */
#ifndef KEDGE_MODEL_PROGRAM_H
#define KEDGE_MODEL_PROGRAM_H

#include "model/alignment.h"
#include "model/declaration.h"
#include "model/op_kind.h"
#include "model/sizes.h"

enum { RECORD_ALIGNMENT = 64, PINNED_WORD_BYTES = 64 };

/* One operation's access to one view. */
typedef struct {
  rect_t area;
  uint32_t buffer;
  uint32_t replica; /* [allocate, move] where the bytes are, or NONE if the operation touches none */
  uint32_t window; /* as in use_decl_t; it is 0 for a part of a copy or a fill, whose area is only some of the bounds */
  uint8_t mode;    /* 0 if it only keeps the replica that a body borrows */
  uint8_t reduction;
  memory_id_t memory; /* see use_memory */
  bool implicit : 1;
  /* It reads only to keep the contents that it may leave as they are, such as the bounds around a written window. */
  bool may_be_unwritten : 1;
} view_use_t;

/* Where an argument lies in its node's record, which is the block of bytes that the node is called with. */
typedef struct {
  uint32_t offset; /* NONE if the argument is not in the record */
  uint32_t size;   /* less than the declared size for a pitch that the kernel takes as a narrow integer */
} argument_layout_t;

/* A replica is a rectangle of a buffer in one memory. It is either a home, or lies in a block that a slot owns. */
typedef struct {
  rect_t area;
  size_t pitch;
  size_t offset; /* [pack] of its space within the block; unused for a home */
  char *home;    /* NULL for an external buffer's home, which each run binds, and for what is no home */
  uint32_t buffer;
  memory_id_t memory;
  bool is_home;
  uint8_t lead;          /* [allocate] the padding before its first byte, as model/alignment.h explains */
  uint8_t greatest_lead; /* [allocate] the most padding that its space has room for */
  bool shifts;           /* [allocate] A run's binding can change its lead. */
  bool pitch_varies;     /* [lower, allocate] `pitch` is only the largest, and use_pitch gives a run's. */
  bool is_tile;          /* [allocate] It may overlap another replica in its memory, as plan/memory/tiles.h explains. */
} replica_t;

/* A replica that must be aligned like an external buffer, whose address only a run gives. */
typedef struct {
  uint32_t replica, home;
  alignment_needs_t needs;
} shifting_replica_t;

/* A copy of a constant that the program reads. It is the only home of a buffer that the constants pass adds. Until the
 * executor has given it memory, the replica's `home` is the address of the bytes that it stands for. */
typedef struct {
  uint32_t buffer; /* the constant, as declared */
  uint32_t replica;
  size_t new_bytes; /* what it takes of the plan's memory limit; 0 if the runtime had it already */
} planned_copy_t;

/* The end of a replica's lifetime. */
typedef struct {
  uint32_t position; /* It comes before this position of the order that the move pass starts from. */
  uint32_t replica;
  bool saves; /* It may have results that must go home first, or for scratch to pinned memory. */
} eviction_t;
typedef ARRAY(eviction_t) evictions_t;

/* An operation is a node's work, or work that the planner inserted. */
typedef struct {
  uint32_t node;          /* NONE for an inserted transfer or join */
  uint32_t whole;         /* [move, guard] the copy or fill that it is a part of, the operation it checks, or NONE */
  range_t uses;           /* A copy or a fold uses its source first, and then its target. */
  range_t edges;          /* the edges that end here */
  uint32_t segment;       /* [segment] NONE on the host */
  uint32_t level;         /* [batch] the length of the longest path to it within its segment */
  uint32_t next_in_batch; /* [batch] the next operation of the same launch, or NONE */
  uint32_t launch;        /* [launches] NONE on the host */
  uint32_t step;          /* [steps] NONE on a device */
  uint8_t kind;           /* an op_kind_t */
  memory_id_t memory;     /* [place] where it finds its views; for device work, the device */
  bool cancellable;       /* A cancel skips it. The other operations finish what a node has begun. */
  bool dormant;           /* [move] It is a join with the two uses of a transfer, and copies only if it is skipped. */
} operation_t;

typedef enum {
  REASON_RAW, /* read after write */
  REASON_WAR, /* write after read */
  REASON_WAW, /* write after write */
  REASON_EXPLICIT,
  REASON_PART,  /* Both ends belong to one node, or the second is a dormant transfer for the first. */
  REASON_MEMORY /* Two replicas share space, to fit a limit or to save memory. */
} edge_reason_t;

typedef struct {
  uint32_t from, to;
  unsigned buffer : 28, reason : 3;
  unsigned propagates_skip : 1; /* `to` is skipped unless `from` succeeds. */
} edge_t;
typedef ARRAY(edge_t) edge_list_t;

/* A launch is device work that the backend issues with one call. Its ranges lie in the program's `links`. */
typedef struct {
  range_t members; /* its operations; several form a batch */
  range_t needs;   /* the launches that it follows directly */
  range_t waits;   /* [lanes] the needs that its lane does not already order it after */
  size_t table;    /* for a batch, the offset of its members' records in its device's table */
  /* These two are indices of words in the pinned table, or NONE. A done flag lets the host see that a kernel has ended
   * without polling an event. A progress word lets it see, after a fault, whether a write to a pinned home is under
   * way. */
  uint32_t done_flag, progress;
  uint32_t segment;
  uint32_t lane;  /* [lanes] */
  uint32_t event; /* [lanes] the event that is recorded after it, or NONE */
  memory_id_t device;
  bool marked;        /* The host, another segment or the next run waits for its event. */
  bool sink;          /* Nothing in this run follows it. */
  bool varies;        /* Its arguments can change from run to run. */
  bool shifts;        /* It is a batch whose records have the planned address of a replica that can shift. */
  bool high_priority; /* [priority] It is on the critical path. */
  bool opens_lane;    /* [lanes] It is the first launch of its segment on its lane. */
} launch_t;

/* A segment is the launches that wait for the same host work, and so are issued together. */
typedef struct {
  range_t launches;   /* [launches] */
  range_t done_flags; /* [launches] words of the pinned table */
  range_t cross_run;  /* [steps] in `links`: the launches of the previous run that it waits for */
  uint32_t origin;    /* [lanes] the lane on which its CUDA Graph is launched */
  bool alone;         /* It is a single enqueue node that is not replayable. */
  bool calls_user;    /* It has enqueue nodes. */
  bool shifts;        /* [launches] Some launch of it has `shifts` set. */
} segment_t;

typedef enum {
  LANE_COMPUTE,
  LANE_COPY_IN,
  LANE_COPY_OUT,
  LANE_LIBRARY, /* for enqueue nodes */
  LANE_ORIGIN,  /* only for launching CUDA Graphs */
  LANE_KINDS
} lane_kind_t;

/* A lane becomes a stream in each slot. */
typedef struct {
  memory_id_t device;
  uint8_t kind; /* a lane_kind_t */
  bool high_priority;
} lane_t;

typedef enum {
  STEP_HOST,    /* ends when its operation does */
  STEP_SEGMENT, /* ends when its segment has been issued */
  STEP_MARK     /* ends when the host sees that its launch has finished */
} step_kind_t;

/* The executor counts dependencies between steps. Their ranges lie in the program's `links`. */
typedef struct {
  uint8_t kind;      /* a step_kind_t */
  uint32_t target;   /* an operation, a segment or a launch */
  uint32_t needs;    /* how many steps of its run it follows */
  range_t next;      /* the steps of its run that follow it */
  range_t cross_run; /* the steps of the next run that follow it */
} step_t;

typedef struct program {
  const declaration_t *declared; /* must outlive the program */
  const kernel_facts_t *kernels; /* for each declared kernel */
  bool runs_overlap;             /* More than one run may be in flight. */

  /* [lower] These two begin with the declared buffers and uses, at the same indices, and go on with those that the
   * passes add. So an operation's uses, and the buffers that they name, must be looked up here. */
  ARRAY(buffer_decl_t) buffers;
  ARRAY(view_use_t) uses;
  range_t *homes;               /* [lower] for each buffer, the replicas that are its homes */
  argument_layout_t *arguments; /* [lower] for each declared argument */
  uint32_t *record_sizes;       /* [lower] for each node */
  uint32_t lowered_count;       /* [lower] Running this many first operations in turn defines the right result. */

  ARRAY(operation_t) ops;
  edge_list_t edges;
  indices_t order;           /* [order] all operations, sorted topologically */
  edge_list_t cross_run;     /* [cross_run] edges from an operation of one run to an operation of the next */
  ARRAY(replica_t) replicas; /* The homes come first. */
  ARRAY(planned_copy_t) constant_copies; /* [constants] */
  ARRAY(shifting_replica_t) shifting;    /* [allocate] */
  evictions_t evictions;                 /* [evict] sorted by position; empty if everything fits */
  bool cramped;                          /* [pack] The memory limit leaves some shifting replica no room to shift. */
  size_t block_sizes[MEMORY_COUNT];      /* [pack] the bytes that each slot allocates for replicas */

  ARRAY(segment_t) segments;        /* [segment] sorted topologically */
  ARRAY(launch_t) launches;         /* [launches] sorted topologically, and by segment */
  size_t table_sizes[MEMORY_COUNT]; /* [launches] the bytes that each slot allocates for batches and pinned words */
  uint32_t halt;                    /* [launches] the pinned word that stops launches with a progress word, or NONE */
  ARRAY(lane_t) lanes;              /* [lanes] */
  ARRAY(memory_id_t) events;        /* [lanes] the device of each event */
  ARRAY(step_t) steps;              /* [steps] The segments' steps come first, at the segments' indices. */
  indices_t links;                  /* the lists of indices that launches, segments and steps have ranges of */
  bool guarded;                     /* [guard] */
  bool has_host_work;               /* [steps] */
} program_t;

/* One run's values for what a program leaves open. */
typedef struct {
  char **bases; /* the address of each replica */
  const char *params;
  char *const *moved; /* in check mode, each use's address in a sandbox if it has one; otherwise NULL */
  bool shifted;       /* The bindings have shifted a replica, so a launch that `shifts` cannot use its table. */
  const uint64_t *allocations; /* for each home that the run binds; tells two allocations at one address apart */
  const size_t *sizes;         /* the value of each size, or NULL for the capacities */
  void *const *ledgers;        /* in check mode, each node's ledger if it has one; otherwise NULL */
} run_inputs_t;

/* The bytes of a view in one run. */
typedef struct {
  char *data;
  size_t row_bytes, rows, pitch;
  memory_id_t memory;
} region_t;

/* How an operation of a run went. OUTCOME_FINE is zero, so a run without trouble writes no outcome. */
enum {
  OUTCOME_FINE,
  OUTCOME_FAILED,
  OUTCOME_SKIPPED,
  OUTCOME_SKIPPED_BY_FAILURE,
  OUTCOME_CUT_SHORT /* A cancel or a skip ended a loop or a branch that had begun. It counts as skipped. */
};

static inline const op_kind_info_t *op_info(const operation_t *op) { return &OP_KINDS[op->kind]; }

static inline const view_use_t *op_use(const program_t *program, const operation_t *op, uint32_t i) {
  return &program->uses.items[op->uses.first + i];
}

/* Where an operation finds one of its views. */
static inline memory_id_t use_memory(const operation_t *op, const view_use_t *use) {
  return op_info(op)->uses_lie_apart ? use->memory : op->memory;
}

/* Whether the operation takes no time, and so need not be waited for: it computes sizes that follow no element. */
static inline bool op_only_counts(const operation_t *op) { return op->kind == OP_SIZES && !op->uses.count; }

/* Whether the operation belongs to the test at the end of a loop's body, which has the number of the loop. */
static inline bool op_is_loop_test(const program_t *program, const operation_t *op) {
  const declaration_t *scope = program->declared;
  return scope->is_body && op->node != NONE && op->kind != OP_CONTROL &&
         node_is_control(&scope->whole->nodes.items[scope->node_numbers[op->node]]);
}

static inline const node_decl_t *op_node(const program_t *program, const operation_t *op) {
  return &program->declared->nodes.items[op->node];
}

static inline uint32_t node_record_size(const program_t *program, const node_decl_t *node) {
  return program->record_sizes[node - program->declared->nodes.items];
}

static inline const buffer_decl_t *use_buffer(const program_t *program, const view_use_t *use) {
  return &program->buffers.items[use->buffer];
}

/* The buffers that lowering adds for reductions are the only added ones that can have a run shape. */
static inline bool use_is_shaped_partial(const program_t *program, const view_use_t *use) {
  return use->buffer >= program->declared->buffers.count && use_buffer(program, use)->run_shape;
}

static inline const replica_t *use_replica(const program_t *program, const view_use_t *use) {
  return &program->replicas.items[use->replica];
}

/* False for a token and for an empty view. */
static inline bool use_has_bytes(const program_t *program, const view_use_t *use) {
  return !rect_empty(use->area) && use_buffer(program, use)->kind != BUFFER_TOKEN;
}

static inline size_t use_bytes(const program_t *program, const view_use_t *use) {
  return rect_size(use->area) * use_buffer(program, use)->element_size;
}

/* The bytes from a replica's first element to its last, with the gaps between rows. */
static inline size_t replica_extent(const program_t *program, const replica_t *replica) {
  size_t row_bytes = rect_width(replica->area) * program->buffers.items[replica->buffer].element_size;
  return (rect_height(replica->area) - 1) * replica->pitch + row_bytes;
}

/* The bytes that a replica takes in its block, with padding. */
static inline size_t replica_space(const program_t *program, const replica_t *replica) {
  return align_up(replica->greatest_lead + replica_extent(program, replica), REPLICA_ALIGNMENT);
}

/* A copy of a constant begins this far into its allocation, and so is aligned as the home is. */
static inline size_t copy_shape_lead(const buffer_decl_t *constant, const copy_shape_t *shape) {
  return (uintptr_t)buffer_address(constant, shape->area) % REPLICA_ALIGNMENT;
}

/* The size of its allocation. */
static inline size_t copy_shape_bytes(const buffer_decl_t *constant, const copy_shape_t *shape) {
  return copy_shape_lead(constant, shape) + (rect_height(shape->area) - 1) * shape->pitch +
         rect_width(shape->area) * constant->element_size;
}

/* The bytes of its elements, without padding. */
static inline size_t constant_copy_bytes(const program_t *program, const planned_copy_t *copy) {
  return rect_size(program->replicas.items[copy->replica].area) * program->buffers.items[copy->buffer].element_size;
}

static inline bool replica_is_constant_copy(const program_t *program, const replica_t *replica) {
  return replica->buffer >= program->declared->buffers.count && program->buffers.items[replica->buffer].constant;
}

static inline bool op_is_transfer(const operation_t *op) { return op->kind == OP_COPY && op->node == NONE; }

/* Whether the operation belongs to a copy or a fill node that has a window. */
static inline bool op_moves_window(const program_t *program, const operation_t *op) {
  if (op->node == NONE || op->kind == OP_SIZES || !program->declared->windows.count) return false;
  const node_decl_t *node = op_node(program, op);
  if (node->kind != NODE_COPY && node->kind != NODE_FILL) return false;
  const view_use_t *uses = &program->uses.items[node->uses.first];
  return uses[0].window || uses[node->uses.count - 1].window;
}

/* Whether the operation may have bytes to copy when it is skipped, as exec/rescue.h explains. */
static inline bool op_can_rescue(const operation_t *op) { return op_is_transfer(op) || op->dormant; }

/* A callback node without a `call` becomes a join, and may still have an `on_skip`. */
static inline bool op_has_on_skip(const program_t *program, const operation_t *op) {
  if (op->kind == OP_ENQUEUE) return op_node(program, op)->on_skip;
  return (op->kind == OP_CALLBACK || op->kind == OP_JOIN) && op->node != NONE &&
         op_node(program, op)->kind == NODE_CALLBACK && op_node(program, op)->on_skip;
}

static inline bool op_is_rendezvous(const program_t *program, const operation_t *op) {
  return (op->kind == OP_CALLBACK || op->kind == OP_ENQUEUE || op->kind == OP_CONTROL) &&
         op_node(program, op)->rendezvous;
}

static inline uint32_t launch_member(const program_t *program, const launch_t *launch, uint32_t i) {
  return program->links.items[launch->members.first + i];
}

/* A launch's first operation. The members of a batch all have the same kind and kernel. */
static inline const operation_t *launch_op(const program_t *program, const launch_t *launch) {
  return &program->ops.items[launch_member(program, launch, 0)];
}

/* The area that must lie in one piece of memory with a use's own. A node reaches a view that it clobbers from the views
 * next to it, so that is the area around those. For any other use it is the view itself. */
rect_t use_reach(const program_t *, const operation_t *, const view_use_t *);

/* Whether it needs a copy of a constant that the runtime did not have. */
bool program_adds_copies(const program_t *);

/* The area that a use's replica must have. Where the pitch varies, that is whole rows from the first on, since only
 * then does every row keep the alignment that it has at home. */
rect_t use_replica_area(const program_t *, const operation_t *, const view_use_t *);

label_t op_label(const program_t *, uint32_t index);             /* such as: transfer of "x" */
label_t program_buffer_label(const program_t *, uint32_t index); /* also for a buffer that a pass added */

/* The functions below are in record.c. They give the addresses and arguments of one run. */

/* The bytes from one record of a batch to the next. The second takes any of its members. */
uint32_t batch_stride(const program_t *, const launch_t *);
uint32_t member_stride(const program_t *, const operation_t *);
size_t use_pitch(const program_t *, const view_use_t *, const size_t *optional_sizes);
/* The first clips a use's area to its buffer's shape in a run. The second also narrows it to its window. */
rect_t use_bounds(const program_t *, const view_use_t *, const size_t *optional_sizes);
rect_t use_area(const program_t *, const view_use_t *, const size_t *optional_sizes);
region_t use_region(const program_t *, const view_use_t *, const run_inputs_t *);
/* The bytes that a copy, a fill or a fold writes, and those that it reads. A fill has only the first, twice. */
void op_regions(const program_t *, const operation_t *, const run_inputs_t *, region_t *to, region_t *from);
/* Whether this run's sizes leave a kernel no block, or a copy, a fill or a fold no byte. */
bool op_is_empty(const program_t *, const operation_t *, const run_inputs_t *);
/* The address that a view argument passes, given where its view lies. */
void *argument_address(const program_t *, const argument_t *, region_t view);
/* Writes node_record_size bytes. */
void record_write(const program_t *, const node_decl_t *, const run_inputs_t *, char *record);
/* Writes the parts of a run's inputs that an operation depends on, so that two runs can be compared. Returns their size
 * in bytes. If the inputs are NULL, it only counts. */
size_t inputs_write(const program_t *, const operation_t *, const run_inputs_t *, char *to);
bool op_takes_bindings(const program_t *, const operation_t *);
bool op_takes_params_or_bindings(const program_t *, const operation_t *);
bool op_uses_shifting_replica(const program_t *, const operation_t *);
/* Sets the bases of the shifting replicas to suit the bases of their homes. Returns whether any lead then differs from
 * the planned one. */
bool replicas_shift(const program_t *, void *const blocks[MEMORY_COUNT], char **bases);
/* Refuses a home for which the replica would need more padding than it has room for, as in a `cramped` program. */
kedge_status shifting_check_room(const program_t *, const shifting_replica_t *, const char *home_base, kedge_error *);
/* Writes the bytes that a fill repeats, and returns how many there are: at most MAX_FILL_BYTES. */
size_t fill_pattern(const program_t *, const operation_t *, const run_inputs_t *, char *pattern);

#endif
