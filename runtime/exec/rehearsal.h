/* Check mode does not replay, so it would miss a `replayable` function that goes wrong only when it is captured. After
 * each real call it therefore *rehearses* the function: it calls it again under a capture, which it throws away.
 *
 * - The driver refuses the capture if the function allocates or synchronizes.
 * - Captured work does not run. So the rehearsal has sandboxes of its own, and if any byte of those changes, the
 *   function has used another stream.
 *
 * The rehearsal comes second, and on the same thread, since a library may rightly allocate in its first call. */
#ifndef KEDGE_EXEC_REHEARSAL_H
#define KEDGE_EXEC_REHEARSAL_H

#include "exec/run.h"

/* Takes the place of task_enqueue in check mode. */
kedge_status enqueue_and_rehearse(void *run, uint32_t index, void *stream, void *state, bool is_captured,
                                  kedge_error *);

#endif
