/* Puts what a checked variant found in the user's terms: a buffer, an offset, a thread, a line and a cure. */
#ifndef KEDGE_CHECK_REFUSED_ACCESS_H
#define KEDGE_CHECK_REFUSED_ACCESS_H

#include "check/context.h"
#include "ptx/ledger.h"

/* Returns KEDGE_ERROR_CHECK. The node must still have its sandboxes. */
kedge_status explain_refused_access(const check_context_t *, const operation_t *, const ledger_finding_t *,
                                    kedge_error *);

#endif
