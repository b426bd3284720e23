/* Check mode's test that a captured call has run no work. */
#ifndef KEDGE_CHECK_UNTOUCHED_H
#define KEDGE_CHECK_UNTOUCHED_H

#include "check/context.h"

/* Gives KEDGE_ERROR_CHECK if any of the node's sandboxes differs from what it was filled with. */
kedge_status find_work_on_other_stream(const check_context_t *, const operation_t *, kedge_error *);

#endif
