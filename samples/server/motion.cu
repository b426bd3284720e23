#include "motion.h"

#include "protocol.h"

#include <kedge/kernel.h>

KEDGE_DEFINE_KERNEL(compare, (const uint8_t *, frame), (const uint8_t *, background), (uint8_t *, mask)) {
  unsigned i = blockIdx.x * SIDE + threadIdx.x;
  int change = frame[i] - background[i];
  mask[i] = change > THRESHOLD || change < -THRESHOLD ? 255 : 0;
}

KEDGE_DEFINE_KERNEL(learn, (const uint8_t *, frame), (uint8_t *, background)) {
  unsigned i = blockIdx.x * SIDE + threadIdx.x;
  background[i] = (3 * background[i] + frame[i]) / 4;
}

void motion_add(kedge_graph *graph, kedge_view frame, kedge_view background, kedge_view mask) {
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(compare), .grid = {SIDE}, .block = {SIDE},
                   .args = KEDGE_ARGS(kedge_read(frame), kedge_read(background), kedge_write(mask)));
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(learn), .grid = {SIDE}, .block = {SIDE},
                   .args = KEDGE_ARGS(kedge_read(frame), kedge_update(background)));
}
