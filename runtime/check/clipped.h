/* Check mode must know exactly which bytes a node may touch. Where buffers change their shape from run to run, it
 * therefore works on a copy of the program, whose views and pitches are those of the current run. */
#ifndef KEDGE_CHECK_CLIPPED_H
#define KEDGE_CHECK_CLIPPED_H

#include "model/program.h"

/* The copy shares all but its uses and replicas with the original. */
program_t *clipped_program_create(const program_t *original, arena_t *);
void clipped_program_update(program_t *clipped, const program_t *original, const size_t *sizes);

#endif
