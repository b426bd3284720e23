/* Checks what a submit brings, and copies it into the run. */
#ifndef KEDGE_EXEC_BINDINGS_H
#define KEDGE_EXEC_BINDINGS_H

#include "exec/run.h"

/* Takes the params, and the homes of the external buffers. It also checks that the plan's fixed homes still exist. */
kedge_status run_bind(kedge_run *, const kedge_run_desc *, kedge_error *);
/* Takes a fence from each of the host's streams that the run must follow. */
kedge_status run_follow_streams(kedge_run *, const kedge_run_desc *, kedge_error *);

#endif
