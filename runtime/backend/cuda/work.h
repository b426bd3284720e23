/* The one description of a launch. It is issued on a stream, added to a CUDA Graph, or patched into one. */
#ifndef KEDGE_BACKEND_CUDA_WORK_H
#define KEDGE_BACKEND_CUDA_WORK_H

#include "backend/cuda/slot.h"

typedef enum {
  WORK_NOTHING, /* a join */
  WORK_KERNEL,  /* the user's kernel, or a built-in one that fills or folds */
  WORK_COPY,
  WORK_ENQUEUE /* whatever an enqueue node's function puts on its stream */
} work_kind_t;

/* It points into itself and into the segment's record, so it is not copied, and is used before the next is described.
 */
typedef struct {
  work_kind_t kind;
  const launch_t *launch;
  CUDA_KERNEL_NODE_PARAMS kernel;
  launch_attributes_t attributes;
  data_work_t data; /* a copy's, a fill's or a fold's */

  /* What `kernel.kernelParams` may point to. */
  builtin_arguments_t builtin;
  kedge_batch_ batch;
  struct {
    uint64_t records;
    uint32_t stride, depth, release;
  } variant;
  void *pointers[4];
} cuda_work_t;

/* Describes one member of a launch by itself. */
void work_describe_op(issuer_t *, const operation_t *, cuda_work_t *);
/* Describes a whole launch, or the node of a prepared replay that starts with that launch. */
void work_describe(issuer_t *, const launch_t *, const replay_node_t *optional, cuda_work_t *);

void work_issue(issuer_t *, cuda_work_t *, const cuda_stream_t *);
/* Adds a node to the issuer's graph. Returns NULL if the scope fails, or the graph cannot have the work. */
CUgraphNode work_add_node(issuer_t *, const cuda_work_t *, const CUgraphNode *after, size_t after_count);
bool work_patch_node(issuer_t *, const cuda_work_t *, CUgraphNode);

#endif
