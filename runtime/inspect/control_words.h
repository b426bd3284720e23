/* How pictures and reports speak of loops, branches and their bodies. Labels contain users' text, and need escaping. */
#ifndef KEDGE_INSPECT_CONTROL_WORDS_H
#define KEDGE_INSPECT_CONTROL_WORDS_H

#include "inspect/reported_plan.h"

/* The label of a body's loop or branch, or for a second body such as: the else of branch "restart" */
label_t body_label(const declaration_t *, const control_decl_t *, bool is_else);

static inline label_t reported_body_label(const reported_scope_t *body) {
  return body_label(body->program->declared, body->control, body->is_else);
}

/* Writes " in " and a body's label as plain text, or nothing for the root. */
void scope_put_place(FILE *, const reported_scope_t *);

/* Adds lines to an open string of DOT that give the count and the condition, such as:
 *
 *   at most 100 iterations
 *   while scratch "residual" [0] > 1e-06 */
void control_put_terms_in_dot(FILE *, const declaration_t *whole, const control_decl_t *);

#endif
