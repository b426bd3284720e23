/* What one NCCL node does on its stream. */
#ifndef KEDGE_NCCL_OPERATION_H
#define KEDGE_NCCL_OPERATION_H

#include "nccl/group.h"

typedef enum { KIND_ALLREDUCE, KIND_ALLGATHER, KIND_REDUCE_SCATTER, KIND_BROADCAST, KIND_EXCHANGE } operation_kind_t;

/* One view of a node. A collective has its source and then its target, or one operand that is both. An exchange has
 * its sends and then its receives. */
typedef struct {
  size_t row_bytes, rows, element_size;
  int peer;
  bool is_read, is_written;
  bool overlaps; /* It is the smaller of two views that overlap, which NCCL does not allow in general. */
} operand_t;

/* The first argument of the work, as a value. Its views follow, one for each operand. */
typedef struct {
  operation_kind_t kind;
  ncclDataType_t type;
  ncclRedOp_t reduction;
  int root;
  size_t operand_count;
  operand_t operands[];
} operation_t;

static inline size_t operand_bytes(const operand_t *operand) { return operand->row_bytes * operand->rows; }

/* How many votes an operation receives, and how many ranks' votes are added up in each. One that only sends gets its
 * own vote back, so that the verdict knows that it has taken part. */
typedef struct {
  uint32_t votes, ranks_in_each;
} hearing_t;

hearing_t operation_hearing(const kedge_nccl *, const operation_t *);

/* Enqueues the operation, and the copy of the votes that it hears. If this rank `is_absent`, it has no views. */
kedge_status operation_issue(kedge_nccl *, const kedge_task *, bool is_absent, kedge_error *);

#endif
