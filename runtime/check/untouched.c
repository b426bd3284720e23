#include "check/untouched.h"

#include "backend/copy.h"

#include <stdlib.h>

kedge_status find_work_on_other_stream(const check_context_t *check, const operation_t *op, kedge_error *error) {
  kedge_status status = KEDGE_OK;
  for (const sandbox_t *box = check->sandboxes[op->node]; box && !status; box = box->next) {
    char *after = malloc(box->size);
    if (!after) return error_no_memory(error);
    status = backend_copy(check->backend, check->worker, region_of_bytes(after, box->size, MEMORY_PAGEABLE),
                          region_of_bytes(box->block, box->size, box->real.memory), error);
    if (!status && memcmp(after, box->before, box->size) != 0)
      status = error_set(error, KEDGE_ERROR_CHECK,
                         "is `replayable`, but writes %s on another stream than task->stream, so a replay would drop "
                         "that work: give task->stream to each launch and library call",
                         program_buffer_label(check->program, box->whole.buffer).text);
    free(after);
  }
  return status;
}
