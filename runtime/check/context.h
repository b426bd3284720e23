/* What check mode knows of a run, and where a view lies in a sandbox. */
#ifndef KEDGE_CHECK_CONTEXT_H
#define KEDGE_CHECK_CONTEXT_H

#include "backend/pool.h"
#include "base/element.h"

/* The copy of those views of one node that overlap each other. They keep the pitch and the alignment that they have in
 * their replica.
 *
 *   block:  | poison | the views, with poison between their rows | poison |
 *           0        margin                                               size */
typedef struct sandbox {
  struct sandbox *next; /* of the same node */
  view_use_t whole;     /* the smallest view around them all */
  region_t real;        /* where `whole` lies in its replica */
  void *block;
  size_t size, margin;
  char *before; /* a copy on the host of the block's contents, as the node got them */
} sandbox_t;

/* The arrays belong to the run's slot. */
typedef struct {
  const program_t *program;
  backend_t *backend;
  memory_pool_t *pool;
  int worker;            /* the index of the calling worker */
  const char *params;    /* the run's */
  const size_t *sizes;   /* likewise */
  char **bases;          /* for each replica: its address */
  char **moved;          /* for each use of a view: its address in a sandbox, or NULL */
  sandbox_t **sandboxes; /* for each node: the list of its sandboxes */
  void **ledgers;        /* for each node: its ledger, if it runs a checked variant */
} check_context_t;

/* A buffer of 16-bit floats has a poison of its own. */
static inline bool holds_halves(const buffer_decl_t *buffer) {
  return buffer->type && element_type(buffer->type)->half;
}

static inline char **moved_address(const check_context_t *check, const view_use_t *use) {
  return &check->moved[use - check->program->uses.items];
}

/* The value of an argument that has the size of a pointer and may be one, or NULL. */
static inline const char *argument_as_pointer(const check_context_t *check, const argument_t *argument) {
  const char *pointer = NULL;
  const char *values = argument->kind == ARGUMENT_VALUE ? check->program->declared->values.items : check->params;
  if (argument_is_value(argument) && argument->value_kind != KEDGE_KIND_FLOAT && argument->size == sizeof pointer)
    memcpy(&pointer, values + argument->source, sizeof pointer);
  return pointer;
}

static inline bool sandbox_contains(const check_context_t *check, const sandbox_t *box, const view_use_t *use) {
  return (uintptr_t)*moved_address(check, use) - (uintptr_t)box->block < box->size;
}

/* Where a view lies in `contents`, which is the sandbox's block or a copy of it. */
static inline region_t sandbox_part(const sandbox_t *box, const view_use_t *use, char *contents) {
  size_t element = box->real.row_bytes / rect_width(box->whole.area);
  size_t offset = box->margin + (use->area.y0 - box->whole.area.y0) * box->real.pitch +
                  (use->area.x0 - box->whole.area.x0) * element;
  return (region_t){contents + offset, rect_width(use->area) * element, rect_height(use->area), box->real.pitch,
                    MEMORY_PAGEABLE};
}

#endif
