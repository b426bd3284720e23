/* Splits the node being added into an outline and its variables.
 *
 * An outline is a declaration of that one node, with its bodies. Its values are params, a kernel's grid follows params,
 * and the buffers are external. It says as little about them as it can, so that many nodes have the same outline:
 *
 *   kernel(read(x[8, 24)), write(y[40, 56)))   has two buffers of one element, bound to &x[8] and &y[40]
 *   callback(read(x[8, 12)), read(x[20, 24)))  has one buffer of 16 elements, bound to &x[8], and two views of it
 *
 * The first form is for a kernel that finds its views in place, since that is passed only their addresses. */
#ifndef KEDGE_LIVE_DRAFT_H
#define KEDGE_LIVE_DRAFT_H

#include "live/live.h"

typedef enum {
  DRAFT_ADDRESSES, /* the first form, for each view that allows it */
  DRAFT_AREAS,     /* the second */
  DRAFT_EXACT      /* whole buffers and a fixed grid, so that messages speak of what the user wrote */
} draft_form_t;

/* Fills the live graph's `draft`, and all of the instance but its outline and its device. Every binding is on the
 * node's device, except that an implicit view is at its home. */
void draft_node(live_t *, draft_form_t, instance_t *);

/* These two draft a node of kedge's own. A transfer's bindings are its source and its target. */
void draft_transfer(live_t *, live_buffer_t *, rect_t, instance_t *);
void draft_join(live_t *, instance_t *);

/* Applies a macro to each array that a draft may have items in. */
#define DRAFT_ARRAYS(APPLY) \
  do {                      \
    APPLY(names);           \
    APPLY(values);          \
    APPLY(buffers);         \
    APPLY(nodes);           \
    APPLY(uses);            \
    APPLY(arguments);       \
    APPLY(origins);         \
    APPLY(sizes);           \
    APPLY(windows);         \
    APPLY(sized_launches);  \
    APPLY(sized_nodes);     \
    APPLY(late_nodes);      \
    APPLY(controls);        \
    APPLY(bodies);          \
    APPLY(edges);           \
    APPLY(tickets);         \
  } while (0)

#endif
