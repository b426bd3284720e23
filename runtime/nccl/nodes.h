/* Adds the four nodes of the core that make one NCCL node. group.h tells what each does. */
#ifndef KEDGE_NCCL_NODES_H
#define KEDGE_NCCL_NODES_H

#include "nccl/operation.h"

/* The operation has been checked, and has at least one operand. Returns the verdict. */
kedge_node nodes_add(kedge_graph *, kedge_nccl *, const char *name, const operation_t *, const kedge_view *views,
                     kedge_nodes after);

/* Makes the graph fail for lack of memory, and returns no node. */
kedge_node nodes_refuse_for_memory(kedge_graph *);

#endif
