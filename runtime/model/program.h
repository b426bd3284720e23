/* A program: what the planner makes and the executor runs. Flat arrays linked by index; each field names the pass
 * that writes it. */
#ifndef KEDGE_MODEL_PROGRAM_H
#define KEDGE_MODEL_PROGRAM_H

#include "model/alignment.h"
#include "model/declaration.h"

enum { RECORD_ALIGNMENT = 64, PINNED_WORD_BYTES = 64 };

/* A rectangle of a buffer, allocated in one memory. */
typedef struct {
  rect_t area;
  size_t pitch;
  size_t offset; /* pack: of its space, in its memory's block of a run slot, unless it is a home */
  char *home;    /* NULL until a run binds it, for an external buffer */
  uint32_t buffer;
  memory_id_t memory;
  bool is_home;
  uint8_t lead;          /* allocate: from the start of its space to its first byte */
  uint8_t greatest_lead; /* what its space has room for */
  bool shifts;           /* a run's binding can change its lead */
} replica_t;

/* A replica that is aligned like an external buffer, whose address only a run gives. */
typedef struct {
  uint32_t replica, home;
  alignment_needs_t needs;
} shifting_replica_t;

typedef enum { OP_KERNEL, OP_COPY, OP_FILL, OP_FOLD, OP_CALLBACK, OP_ENQUEUE, OP_JOIN, OP_GUARD, OP_INSPECT } op_kind_t;

typedef struct {
  uint32_t node;                 /* NONE for an inserted transfer or join */
  uint32_t whole;                /* move: the copy or fill of which it is a part; guard: what it guards; or NONE */
  range_t uses;                  /* a copy's or a fold's source, then its target */
  range_t edges;                 /* those that end here */
  uint32_t segment;              /* segment; NONE on the host */
  uint32_t level, next_in_batch; /* batch: how deep it lies in its segment, and what is launched with it, or NONE */
  uint32_t launch;               /* launches; likewise */
  uint32_t step;                 /* steps; on the host only */
  uint8_t kind;
  memory_id_t memory; /* place: where it finds its views; for device work, the device */
  bool cancellable;   /* a cancel skips it; the other operations finish what a node has begun */
} operation_t;

typedef enum {
  REASON_READS,
  REASON_OVERWRITES_READ,
  REASON_OVERWRITES,
  REASON_EXPLICIT,
  REASON_PART,
  REASON_MEMORY
} edge_reason_t;

typedef struct {
  uint32_t from, to;
  unsigned buffer : 28, reason : 3;
  unsigned propagates_skip : 1; /* `to` is skipped unless `from` succeeds */
} edge_t;
typedef ARRAY(edge_t) edge_list_t;

/* Device work that the backend issues with one call. */
typedef struct {
  range_t members;    /* its operations; several form a batch */
  range_t needs;      /* the launches that it follows directly */
  range_t waits;      /* lanes: those of them that its lane does not order it after */
  size_t table;       /* a batch's records: their offset among its device's tables */
  uint32_t done_flag; /* for a kernel's mark that only the host waits for: its word among the pinned tables, or NONE */
  uint32_t progress; /* for work that writes a pinned home, if faults leave work: likewise its progress word, or NONE */
  uint32_t segment, lane;
  uint32_t event; /* lanes: recorded after it, or NONE */
  memory_id_t device;
  bool marked;        /* the host, another segment or another run waits for its event */
  bool sink;          /* nothing in this run follows it */
  bool varies;        /* its arguments can change from run to run */
  bool shifts;        /* it is a batch whose table holds the planned address of a replica that can shift */
  bool high_priority; /* urge: on the critical path */
  bool opens_lane;    /* lanes: the first of its segment on its lane */
} launch_t;

/* Launches that wait for the same host work, and so are issued together. */
typedef struct {
  range_t launches;
  range_t done_flags; /* launches */
  range_t cross_run;  /* steps: the launches of the run before that it waits for */
  uint32_t origin;    /* lanes: the lane that replays it */
  bool alone;         /* an enqueue node that is not replayable */
  bool calls_user;    /* it has enqueue nodes */
  bool shifts;        /* launches: one of its launches does */
} segment_t;

typedef enum { LANE_COMPUTE, LANE_COPY_IN, LANE_COPY_OUT, LANE_LIBRARY, LANE_ORIGIN, LANE_KINDS } lane_kind_t;

typedef struct {
  memory_id_t device;
  uint8_t kind;
  bool high_priority;
} lane_t;

/* What the executor counts dependencies over. A segment's step ends when it is launched, and a mark's when its event
 * is seen. */
typedef enum { STEP_HOST, STEP_SEGMENT, STEP_MARK } step_kind_t;

typedef struct {
  uint8_t kind;
  uint32_t target;   /* an operation, a segment or a launch */
  uint32_t needs;    /* how many steps of its run it follows */
  range_t next;      /* the steps that follow it */
  range_t cross_run; /* the steps of the next run that follow it */
} step_t;

typedef struct {
  declaration_t declared;
  const kernel_facts_t *kernels;
  uint32_t params_size;   /* lower: the bytes of a run's params that it reads */
  uint32_t lowered_count; /* lower: these first operations, in turn, define the result */

  ARRAY(operation_t) ops;
  edge_list_t edges;
  indices_t order;       /* all operations, each after those that it follows */
  edge_list_t cross_run; /* carry: from an operation of one run to one of the next */
  ARRAY(replica_t) replicas;
  ARRAY(shifting_replica_t) shifting; /* allocate */
  bool cramped;                       /* pack: the memory limit leaves some of them no room to shift */
  size_t block_sizes[MEMORY_COUNT];   /* pack: what one run slot allocates */

  ARRAY(segment_t) segments;        /* each after those that it follows */
  ARRAY(launch_t) launches;         /* likewise */
  size_t table_sizes[MEMORY_COUNT]; /* launches: what one run slot allocates for batches and signals */
  uint32_t halt;                    /* launches: the word that stops launches with a progress word, or NONE */
  ARRAY(lane_t) lanes;
  ARRAY(memory_id_t) events; /* the device of each */
  ARRAY(step_t) steps;
  indices_t links;    /* what the ranges of launches, segments and steps lie in */
  bool guarded;       /* guard */
  bool has_host_work; /* steps */
} program_t;

/* A run's values for what a program leaves open. */
typedef struct {
  char **bases; /* of each replica */
  const char *params;
  char *const *moved; /* check mode: each use's place in a sandbox, if it has one; else NULL */
  bool shifted;       /* the run's bindings have shifted a replica, so launches that `shift` cannot use their tables */
  const uint64_t *allocations; /* of each replica that the run binds: tells two allocations at one address apart */
} run_inputs_t;

/* Memory as a copy, a fill or a fold sees it. */
typedef struct {
  char *data;
  size_t row_bytes, rows, pitch;
  memory_id_t memory;
} region_t;

/* How each operation of a run went. Zero, so that a run with no trouble writes none. SPOILED is skipped because of
 * a failure, which only the executor tells apart. */
enum { OUTCOME_FINE, OUTCOME_FAILED, OUTCOME_SKIPPED, OUTCOME_SKIPPED_BY_FAILURE };

static inline const view_use_t *op_use(const program_t *program, const operation_t *op, uint32_t i) {
  return &program->declared.uses.items[op->uses.first + i];
}

static inline const node_decl_t *op_node(const program_t *program, const operation_t *op) {
  return &program->declared.nodes.items[op->node];
}

static inline const replica_t *use_replica(const program_t *program, const view_use_t *use) {
  return &program->replicas.items[use->replica];
}

/* From its first byte to its last. */
static inline size_t replica_extent(const program_t *program, const replica_t *held) {
  size_t row_bytes = rect_width(held->area) * program->declared.buffers.items[held->buffer].element_size;
  return (rect_height(held->area) - 1) * held->pitch + row_bytes;
}

/* The bytes that it takes in its block. */
static inline size_t replica_space(const program_t *program, const replica_t *held) {
  return align_up(held->greatest_lead + replica_extent(program, held), REPLICA_ALIGNMENT);
}

static inline bool op_is_transfer(const operation_t *op) { return op->kind == OP_COPY && op->node == NONE; }

static inline bool op_has_on_skip(const program_t *program, const operation_t *op) {
  return (op->kind == OP_CALLBACK || op->kind == OP_JOIN) && op->node != NONE &&
         op_node(program, op)->kind == NODE_CALLBACK && op_node(program, op)->on_skip;
}

static inline uint32_t launch_member(const program_t *program, const launch_t *launch, uint32_t i) {
  return program->links.items[launch->members.first + i];
}

static inline const operation_t *launch_op(const program_t *program, const launch_t *launch) {
  return &program->ops.items[launch_member(program, launch, 0)];
}

label_t op_label(const program_t *, uint32_t index);

/* record.c: the addresses and arguments of one run. */
uint32_t batch_stride(const program_t *, const launch_t *); /* from one of its records to the next */
size_t use_pitch(const program_t *, const view_use_t *);
region_t use_region(const program_t *, const view_use_t *, const run_inputs_t *);
void record_write(const program_t *, const node_decl_t *, const run_inputs_t *, char *record);
/* The bytes of a run's inputs that an operation depends on. Returns how many, and with no inputs only counts. */
size_t inputs_write(const program_t *, const operation_t *, const run_inputs_t *, char *to);
bool op_takes_params_or_bindings(const program_t *, const operation_t *);
bool op_uses_shifting_replica(const program_t *, const operation_t *);
/* Sets the bases of the shifting replicas to suit those of their homes. Returns whether any is off its planned lead. */
bool replicas_shift(const program_t *, void *const blocks[MEMORY_COUNT], char **bases);
/* The bytes that a fill repeats, at most MAX_FILL_BYTES. Returns how many. */
size_t fill_pattern(const program_t *, const operation_t *, const run_inputs_t *, char *pattern);

#endif
