/* How pictures and reports speak of operations, sizes and times. Labels hold users' text, and so need escaping. */
#ifndef KEDGE_INSPECT_WORDS_H
#define KEDGE_INSPECT_WORDS_H

#include "model/program.h"

typedef struct {
  memory_id from, to;
  size_t bytes;
} route;

route copy_route(const program *, const operation *copy);
label copied_label(const program *, const operation *copy); /* its buffer on the host's side, if it has one: "frame" */

label words_label(const char *format, ...) FORMAT(1, 2);
label bytes_label(size_t);
label time_label(uint64_t ns);
label site_label(memory_id);                     /* device 1, or the host */
const char *op_role(const operation *);          /* what sets it apart from its node's own work, or "" */
label op_title(const program *, uint32_t index); /* its label and its role, a reduction's fill included */
static inline const char *plural(size_t count) { return count == 1 ? "" : "s"; }

#endif
