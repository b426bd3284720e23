#include "inspect/report_controls.h"

#include "inspect/control_words.h"
#include "inspect/text.h"
#include "inspect/words.h"

enum { MOST_LISTED = 64 };

static int depth_of(const declaration_t *whole, const control_decl_t *control) {
  int depth = 0;
  for (uint32_t body = control->bodies[0]; body != NONE; body = whole->bodies.items[body].parent) depth++;
  return depth;
}

/* Returns how often the scope around the loop or branch began. */
static size_t runs_around(const reported_plan_t *plan, const control_decl_t *control) {
  uint32_t parent = reported_graph(plan)->bodies.items[control->bodies[0]].parent;
  return parent == NONE ? 1 : plan->scopes.items[parent + 1].iterations;
}

static void put_control(const reported_plan_t *plan, const control_decl_t *control, FILE *out) {
  const reported_scope_t *first = reported_body(plan, control, 0), *second = reported_body(plan, control, 1);
  int depth = depth_of(reported_graph(plan), control);
  fprintf(out, "%*s", 2 * depth, "");
  text_put_plain(out, reported_body_label(first).text);
  if (!runs_around(plan, control)) {
    fputs(": not reached.\n", out);
    return;
  }
  size_t count = first->iterations;
  if (control_is_loop(control)) fprintf(out, ": %zu iteration%s%s", count, plural(count), depth > 1 ? " in all" : "");
  else fprintf(out, ": taken %zu time%s", count, plural(count));
  if (second) fprintf(out, ", and its else %zu time%s", second->iterations, plural(second->iterations));
  if (first->host_reason.status) {
    fputs(", driven by the host. The reason: ", out);
    text_put_plain(out, first->host_reason.message);
    fputs(".\n", out);
  } else {
    fputs(", run by the device.\n", out);
  }
}

void report_put_controls(const reported_plan_t *plan, FILE *out) {
  const declaration_t *whole = reported_graph(plan);
  if (whole->controls.count) fputs("Loops and branches:\n", out);
  for (uint32_t i = 0; i < MIN(whole->controls.count, MOST_LISTED); i++)
    put_control(plan, &whole->controls.items[i], out);
  if (whole->controls.count <= MOST_LISTED) return;
  uint32_t by_host = 0;
  for (uint32_t i = MOST_LISTED; i < whole->controls.count; i++) {
    const control_decl_t *control = &whole->controls.items[i];
    if (runs_around(plan, control) && reported_body(plan, control, 0)->host_reason.status) by_host++;
  }
  fprintf(out, "  and %u more, of which the host drove %u\n", whole->controls.count - MOST_LISTED, by_host);
}
