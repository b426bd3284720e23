/* The host's side of a checked variant: writes the ledger that ptx/ledger.h describes, and reads the finding in it.
 * Each function takes the node's OP_GUARD or OP_INSPECT, and does nothing for a node that has no such variant. */
#ifndef KEDGE_CHECK_LEDGER_H
#define KEDGE_CHECK_LEDGER_H

#include "check/context.h"

/* The node must have its sandboxes. */
kedge_status ledger_open(const check_context_t *, const operation_t *, kedge_error *);
/* Returns KEDGE_ERROR_CHECK, with a message for the user, if the kernel had an access refused. */
kedge_status ledger_inspect(const check_context_t *, const operation_t *, kedge_error *);
void ledger_discard(const check_context_t *, const operation_t *);

#endif
