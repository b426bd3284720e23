/* A program as text, for reading what a pass has done. */
#ifndef KEDGE_INSPECT_DUMP_H
#define KEDGE_INSPECT_DUMP_H

#include "model/program.h"

/* Works after any pass, and leaves out what later passes would add. It shows no address, so equal programs give
 * equal text. docs/architecture.md explains the format. */
void program_dump(const program_t *, FILE *);

#endif
