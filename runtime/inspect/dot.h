/* A picture of a program, for Graphviz. */
#ifndef KEDGE_INSPECT_DOT_H
#define KEDGE_INSPECT_DOT_H

#include "model/replay.h"

/* Given the replay of a prepared plan, it also shows which kernels run a variant, and which share a launch. */
kedge_status dot_write(const program_t *, const replay_t *optional, FILE *, kedge_error *);

#endif
