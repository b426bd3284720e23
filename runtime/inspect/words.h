/* How pictures and reports speak of operations, sizes and times. Labels contain users' text, and so need escaping. */
#ifndef KEDGE_INSPECT_WORDS_H
#define KEDGE_INSPECT_WORDS_H

#include "model/replay.h"

typedef struct {
  memory_id_t from, to;
  size_t bytes;
} route_t;

/* A copy node with a window counts as that window at its largest, however large the bounds are. */
size_t copied_bytes(const program_t *, const operation_t *copy);
route_t copy_route(const program_t *, const operation_t *copy);
/* The name of the buffer that a copy moves. If only one end is on the host, it is that end's buffer. */
label_t copied_label(const program_t *, const operation_t *copy);

label_t words_label(const char *format, ...) FORMAT(1, 2);
label_t bytes_label(size_t);
label_t time_label(uint64_t ns);
label_t site_label(memory_id_t); /* such as "device 1" or "the host" */
const char *lane_kind_name(lane_kind_t);
const char *variant_name(variant_t);
label_t op_title(const program_t *,
                 uint32_t index); /* its label, and which part of its node it is, as in: kernel "sum" (its fold) */
static inline const char *plural(size_t count) { return count == 1 ? "" : "s"; }

static inline int percent(uint64_t part, uint64_t whole) {
  return whole ? (int)(100.0 * (double)part / (double)whole + 0.5) : 0;
}

#endif
