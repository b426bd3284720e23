/* A picture of a program, for Graphviz. */
#ifndef KEDGE_INSPECT_DOT_H
#define KEDGE_INSPECT_DOT_H

#include "model/program.h"

kedge_status dot_write(const program_t *, FILE *, kedge_error *);

#endif
