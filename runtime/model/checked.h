/* What is known of a kernel's checked variant, which check mode launches in its place. */
#ifndef KEDGE_MODEL_CHECKED_H
#define KEDGE_MODEL_CHECKED_H

#include "model/replay.h"

#include <stdatomic.h>

/* It belongs to the backend's kernel object. Only its last field changes once the kernel is loaded. */
typedef struct checked_facts {
  decline_t declined;
  uint32_t granule;   /* the bytes that share a footprint */
  bool orders_blocks; /* It needs a state for each block. */
  char *files;        /* a line with the number and the name of each source file, as in "1 a.cu" */

  atomic_bool lacked_memory; /* Some launch had no room for its footprints. */
} checked_facts_t;

/* NULL if the node is no kernel, or is launched as it was compiled. */
static inline checked_facts_t *node_checked_facts(const program_t *program, const node_decl_t *node) {
  checked_facts_t *facts = node->kind == NODE_KERNEL ? program->kernels[node->kernel].checked : NULL;
  return facts && !facts->declined.why ? facts : NULL;
}

#endif
