/* A replay: the shape of each segment's CUDA Graph in a prepared plan.
 *
 * kedge_plan_prepare leaves the program as it is, so runs in flight are not disturbed, and a run that skips a node
 * still goes on streams with the plain kernels. It only adds this, which says which launches share a graph node, which
 * variant of its kernel each node runs, and which edges are programmatic. docs/rewriting.md has an example. */
#ifndef KEDGE_MODEL_REPLAY_H
#define KEDGE_MODEL_REPLAY_H

#include "model/program.h"

typedef enum {
  VARIANT_PLAIN,    /* the kernel as it was compiled, or the batched entry of a macro-defined one */
  VARIANT_EARLY,    /* waits for the kernels before it by itself, so it may be started early */
  VARIANT_INDIRECT, /* does that too, and reads its arguments and its grid from a record in device memory */
  VARIANT_COUNT
} variant_t;

/* Why a kernel cannot have a variant. `why` is NULL if it can. */
typedef struct {
  const char *why, *cure;
  char detail[96]; /* the variable, instruction or option at fault; it may be empty */
} decline_t;

/* What a backend knows about one kernel's variants. */
typedef struct {
  decline_t declined[VARIANT_COUNT];
  uint32_t record_size, record_alignment; /* for the indirect variant; the size is a multiple of the alignment */
} variant_facts_t;

/* A table starts at a multiple of this. A kernel whose records need more has no indirect variant. */
enum { REPLAY_TABLE_ALIGNMENT = 256 };

/* One node of a CUDA Graph. */
typedef struct {
  range_t launches; /* in the replay's links; several are possible only with the indirect variant */
  range_t needs;    /* likewise: the first launch of each node that it follows, and launches of other segments */

  /* For the indirect variant, which has one record for each member of each launch, in that order. */
  uint32_t table, record_count;
  size_t first_record; /* its offset in that table */
  kedge_dim grid;      /* the greatest extent of its records' grids in each dimension */

  uint8_t variant;
  bool starts_early; /* Its edges from those nodes for which replay_edge_may_be_early holds are programmatic. */
  bool releases;     /* It lets the nodes behind programmatic edges start while it is still running. */
} replay_node_t;

/* Records that lie together on one device. */
typedef struct {
  memory_id_t device;
  bool varies;         /* Its records depend on a run's inputs, so each run whose inputs differ uploads it. */
  size_t offset, size; /* in the device's block of tables */
  size_t staging;      /* if it varies: the offset, in the pinned block, of `staging_copies` copies of it */
} replay_table_t;

typedef struct {
  range_t nodes; /* each after those that it follows */
  range_t tables;
} replay_segment_t;

typedef struct {
  const variant_facts_t *variants; /* for each kernel */
  ARRAY(replay_segment_t) segments;
  ARRAY(replay_node_t) nodes;
  ARRAY(replay_table_t) tables;
  indices_t links;
  /* More than 1 for a body that a device loop is to unroll. All its kernels then have records in a table that varies.
   */
  uint32_t copies;
  uint32_t staging_copies;          /* one for each run that can be queued in a slot, and at least two */
  size_t table_sizes[MEMORY_COUNT]; /* what each slot allocates */
} replay_t;

static inline const launch_t *replay_node_launch(const program_t *program, const replay_t *replay,
                                                 const replay_node_t *node, uint32_t i) {
  return &program->launches.items[replay->links.items[node->launches.first + i]];
}

/* Whether a kernel's blocks must run together. Such a launch is neither merged with another nor started early. */
static inline bool kernel_groups_blocks(const program_t *program, const node_decl_t *node) {
  return node_groups_blocks(node) || program->kernels[node->kernel].synchronizes_grid;
}

/* Whether a launch is one kernel node of a CUDA Graph, with no attribute and no other node before or after it. */
static inline bool launch_is_simple_kernel(const program_t *program, const launch_t *launch) {
  const operation_t *op = launch_op(program, launch);
  return op->kind == OP_KERNEL && launch->progress == NONE && !kernel_groups_blocks(program, op_node(program, op));
}

/* Whether the edge between two launches can be programmatic, given that the kernel of `to` waits by itself. */
static inline bool replay_edge_may_be_early(const program_t *program, const launch_t *from, const launch_t *to) {
  return from->segment == to->segment && from->device == to->device && launch_is_simple_kernel(program, from) &&
         launch_is_simple_kernel(program, to);
}

#endif
