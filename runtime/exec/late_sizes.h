/* Computes the sizes that follow elements and iterations, and tests conditions, each in its node's turn. An error's
 * message begins with the node's label. */
#ifndef KEDGE_EXEC_LATE_SIZES_H
#define KEDGE_EXEC_LATE_SIZES_H

#include "exec/run.h"

/* Where the elements are found: they are the operation's uses from `first_read` on. */
typedef struct {
  kedge_run *run;
  uint32_t op, first_read;
  const thread_context_t *thread;
} late_reader_t;

kedge_status late_compute_sizes(const late_reader_t *, const late_sizes_t *, kedge_error *);
kedge_status late_test_condition(const late_reader_t *, const condition_t *, bool *holds, kedge_error *);

/* Does the work of an OP_SIZES that belongs to an ordinary node: computes its sizes, and checks the node with them. */
kedge_status late_check_node(kedge_run *, uint32_t op, const thread_context_t *, kedge_error *);
/* Makes the sizes of an OP_SIZES that was skipped or has failed 0, which is what the node's on_skip then gets. */
void late_clear_sizes(kedge_run *, uint32_t op);

/* Whether the operation reads an element on a device, and so blocks. */
bool op_reads_device(const program_t *, const operation_t *);

#endif
