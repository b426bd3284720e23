/* How pictures and reports speak of operations, sizes and times. Labels hold users' text, and so need escaping. */
#ifndef KEDGE_INSPECT_WORDS_H
#define KEDGE_INSPECT_WORDS_H

#include "model/program.h"

typedef struct {
  memory_id_t from, to;
  size_t bytes;
} route_t;

route_t copy_route(const program_t *, const operation_t *copy);
label_t copied_label(const program_t *,
                     const operation_t *copy); /* its buffer on the host's side, if it has one: "frame" */

label_t words_label(const char *format, ...) FORMAT(1, 2);
label_t bytes_label(size_t);
label_t time_label(uint64_t ns);
label_t site_label(memory_id_t);                     /* device 1, or the host */
const char *op_role(const operation_t *);            /* what sets it apart from its node's own work, or "" */
label_t op_title(const program_t *, uint32_t index); /* its label and its role, a reduction's fill included */
static inline const char *plural(size_t count) { return count == 1 ? "" : "s"; }

#endif
