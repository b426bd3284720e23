/* The homes that live graphs have. A live graph keeps a buffer's contents elsewhere and assumes that the home stays as
 * it is, so nothing else in the runtime may use those bytes. Only a constant may also be read by others. */
#ifndef KEDGE_EXEC_LIVE_HOMES_H
#define KEDGE_EXEC_LIVE_HOMES_H

#include "exec/run.h"

typedef struct {
  tree_node_t node;
  home_span_t span; /* It is `written` unless it is constant. */
  label_t label;
  /* Only check mode sets this: a node has used it since the host last had all of it. It orders nothing. */
  atomic_bool is_in_use;
} live_home_t;

/* These three take the runtime's lock. The first refuses a home that another live buffer, a constant or a live run has.
 */
kedge_status live_homes_add(kedge_runtime *, live_home_t *, kedge_error *);
void live_homes_remove(kedge_runtime *, live_home_t *);
kedge_status live_homes_refuse_plan(const kedge_plan *, kedge_error *);

/* The caller holds the runtime's lock. */
kedge_status live_homes_refuse_run(const kedge_run *, kedge_error *);

#endif
