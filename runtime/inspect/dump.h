/* A program as text, for reading what a pass has done. */
#ifndef KEDGE_INSPECT_DUMP_H
#define KEDGE_INSPECT_DUMP_H

#include "model/replay.h"

/* Works after any pass, and leaves out what later passes would add. It shows no address, so equal programs give
 * equal text. docs/architecture.md explains the format. */
void program_dump(const program_t *, FILE *);
/* An edge names a node by its first launch. docs/rewriting.md has an example. */
void replay_dump(const program_t *, const replay_t *, FILE *);

#endif
