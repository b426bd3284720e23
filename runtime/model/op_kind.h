/* The kinds of operation, and the one table of their properties. */
#ifndef KEDGE_MODEL_OP_KIND_H
#define KEDGE_MODEL_OP_KIND_H

#include <stdbool.h>

typedef enum {
  OP_KERNEL,
  OP_COPY, /* a copy node, a part of one, or a transfer that the planner inserted */
  OP_FILL, /* a fill node, a part of one, or the fill that starts a reduction's partial result */
  OP_FOLD, /* combines a reduction's partial result into the view that the user named */
  OP_CALLBACK,
  OP_ENQUEUE,
  OP_CONTROL, /* a loop or a branch, which runs the plans of its bodies */
  OP_SIZES,   /* computes and checks a node's late sizes */
  OP_JOIN,    /* does no work, and only passes on order and skips */
  OP_GUARD,   /* in check mode, copies a node's views into sandboxes */
  OP_INSPECT, /* in check mode, checks the sandboxes and copies the results back */
  OP_KIND_COUNT
} op_kind_t;

typedef enum {
  RUNS_ON_HOST,
  RUNS_ON_DEVICE, /* but see `enqueues_on_host` in machine.h */
  RUNS_ON_EITHER  /* The planner chooses, by where the data or the neighbouring operations are. */
} op_side_t;

typedef struct {
  const char *name;
  op_side_t side;
  bool runs_user_code;     /* The user's kernel or function is given the operation's views. */
  bool calls_user;         /* A host thread calls the user's function with a kedge_task. */
  bool is_builtin_kernel;  /* On a device, a kernel of kedge's own does the work. */
  bool counts_as_launch;   /* kedge_plan_info counts it among `launches` when it runs on a device. */
  bool placed_with_target; /* It runs wherever the view that it writes is wanted. */
  bool uses_lie_apart;     /* It runs on the host, but each of its uses names a memory of its own. */
  bool is_check;           /* Only check mode adds it. */
} op_kind_info_t;

extern const op_kind_info_t OP_KINDS[OP_KIND_COUNT];

#endif
