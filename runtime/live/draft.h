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

static inline bool use_can_be_an_address(const live_buffer_t *optional, const use_decl_t *use) {
  return optional && buffer_has_replicas(optional) && !use->window && !use->reduction && !use->implicit;
}

/* In the first form, each dimension of a kernel's grid is a variable, unless it is past this. Blocks that must run
 * together are checked against the device for their exact number. */
static inline kedge_dim grid_limit_to_vary(const live_t *live, const node_decl_t *kernel) {
  bool is_exact =
      kernel->sized_launch || node_groups_blocks(kernel) || live->kernels.items[kernel->kernel].synchronizes_grid;
  return is_exact ? (kedge_dim){0} : live->runtime->backend->machine.devices[0].max_grid;
}

static inline bool dimension_varies(unsigned blocks, unsigned limit) { return blocks > 2 && blocks <= limit; }

/* A plan is made for the largest grid that it may get, and decides by that what to batch. So a dimension varies only up
 * to the next power of two. */
static inline unsigned dimension_in_outline(unsigned blocks, unsigned limit) {
  return dimension_varies(blocks, limit) ? (unsigned)MIN(bit(32 - (unsigned)__builtin_clz(blocks - 1)), limit) : blocks;
}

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
