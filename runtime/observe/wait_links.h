/* Names the operations of a program as links of a wait chain. exec/wait_chain.c finds out what a run waits for, and
 * inspect/report_live.c writes the chain. `sequence` is the number of the run. */
#ifndef KEDGE_OBSERVE_WAIT_LINKS_H
#define KEDGE_OBSERVE_WAIT_LINKS_H

#include "inspect/report_live.h"
#include "model/program.h"

wait_link_t wait_link_of_op(const program_t *, uint64_t sequence, uint32_t op, wait_reason_t);

/* Adds a link for a launch, and then for each launch that it follows, back to one that the host has `seen` end. The
 * host sees device work end only at marks, so any of these may be the one that is running. `goes_on` says that the
 * caller will add a further link, which the earliest of these launches waits for. */
void wait_links_add_launches(snapshot_t *, const program_t *, uint64_t sequence, uint32_t index, const bool *seen,
                             bool goes_on);

/* Returns the operation that stands for a step. For a segment, that is the operation which follows the step `awaited`,
 * or else its first. `awaited` may be NONE. */
uint32_t wait_op_of_step(const program_t *, uint32_t index, uint32_t awaited);

#endif
