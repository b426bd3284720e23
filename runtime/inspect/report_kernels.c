#include "inspect/report_kernels.h"

#include "inspect/text.h"
#include "inspect/words.h"

/* If a run launches fewer kernels, preparing saves too little to be worth a suggestion. */
enum { FEWEST_KERNELS_TO_SUGGEST_PREPARING = 16 };

/* A kernel that was given by its handle may have no name, and is then known by its first node. */
static label_t kernel_label(const program_t *program, const operation_t *op) {
  uint32_t kernel = op_node(program, op)->kernel;
  const char *name = program->declared->kernels.items[kernel].name;
  return name && *name ? label_of("kernel", name, kernel) : node_label(program->declared, op->node);
}

static void put_detail(FILE *out, const char *detail) {
  if (!*detail) return;
  fputs(" (", out);
  text_put_plain(out, detail);
  fputc(')', out);
}

/* Preparing -------------------------------------------------------------------------------------------------------- */

/* Each body counts once, as in kedge_plan_describe. A prepare may be under way, and have left some without a replay. */
static void put_preparation(const reported_plan_t *plan, FILE *out) {
  size_t before = 0, after = 0, early = 0;
  FOR_EACH (scope, plan->scopes) {
    const program_t *program = scope->program;
    if (!scope->replay) continue;
    FOR_EACH (launch, program->launches) before += op_info(launch_op(program, launch))->counts_as_launch;
    FOR_EACH (node, scope->replay->nodes) {
      after += op_info(launch_op(program, replay_node_launch(program, scope->replay, node, 0)))->counts_as_launch;
      early += node->starts_early;
    }
  }
  if (!before) return;
  fprintf(out, "Prepared: a replay has %zu launch%s in place of %zu, and starts %zu early. ", after,
          after == 1 ? "" : "es", before, early);
  fputs("A traced run is not replayed.\n", out);
}

static void put_decline(FILE *out, label_t kernel, const char *variant, const decline_t *decline) {
  if (!decline->why) return;
  fprintf(out, "No %s for ", variant);
  text_put_plain(out, kernel.text);
  put_detail(out, decline->detail);
  fprintf(out, ": %s %s\n", decline->why, decline->cure);
}

static void put_declines(const reported_scope_t *scope, const operation_t *op, FILE *out) {
  const decline_t *declined = scope->replay->variants[op_node(scope->program, op)->kernel].declined;
  const decline_t *early = &declined[VARIANT_EARLY], *indirect = &declined[VARIANT_INDIRECT];
  if (early->why == indirect->why && strcmp(early->detail, indirect->detail) == 0) {
    put_decline(out, kernel_label(scope->program, op), "variant", early);
    return;
  }
  put_decline(out, kernel_label(scope->program, op), "early variant", early);
  put_decline(out, kernel_label(scope->program, op), "indirect variant", indirect);
}

void report_suggest_preparing(const reported_plan_t *plan, FILE *out) {
  size_t nodes = 0, launched = 0;
  FOR_EACH (scope, plan->scopes)
    FOR_EACH (op, scope->program->ops) {
      if (op->kind != OP_KERNEL) continue;
      nodes++;
      launched += scope_runs(scope);
    }
  if (!plan->preparing_may_help || launched < FEWEST_KERNELS_TO_SUGGEST_PREPARING) return;
  fprintf(out, "It has %zu kernel node%s", nodes, plural(nodes));
  if (launched != nodes) fprintf(out, ", for %zu kernels in this run", launched);
  fputs(". If they are short, kedge_plan_prepare makes later runs faster.\n", out);
}

/* Check mode ------------------------------------------------------------------------------------------------------- */

void report_put_check_gaps(label_t kernel, checked_facts_t *optional, FILE *out) {
  if (!optional) return;
  put_decline(out, kernel, "checked variant", &optional->declined);
  if (!atomic_load(&optional->lacked_memory)) return;
  fputs("No check for races or unwritten reads in some launch of ", out);
  text_put_plain(out, kernel.text);
  fputs(": The device had too little free memory. Check it with smaller views.\n", out);
}

/* Module variables ------------------------------------------------------------------------------------------------- */

/* Every node of a scope has a place, so this asks what the user declared. */
static bool stayed_for_variable(const reported_plan_t *plan, const program_t *program, const operation_t *op) {
  const node_decl_t *node = &reported_graph(plan)->nodes.items[node_number(program->declared, op->node)];
  return plan->device_count > 1 && !node->place && op->memory == 0 && program->kernels[node->kernel].variable;
}

static void put_stay(FILE *out, const program_t *program, const operation_t *op) {
  const char *variable = program->kernels[op_node(program, op)->kernel].variable;
  fputs("Unplaced nodes of ", out);
  text_put_plain(out, kernel_label(program, op).text);
  fputs(" stay on device 0, since its code has a module variable", out);
  put_detail(out, variable);
  fputs(": set the variable on each device, and give the nodes a `place`.\n", out);
}

/* The whole -------------------------------------------------------------------------------------------------------- */

void report_put_kernels(const reported_plan_t *plan, arena_t *arena, FILE *out) {
  bool *told_declines = ARENA_NEW(arena, bool, reported_graph(plan)->kernels.count);
  bool *told_stay = ARENA_NEW(arena, bool, reported_graph(plan)->kernels.count);
  put_preparation(plan, out);
  if ((reported_root(plan)->replay || reported_root(plan)->program->guarded) && plan->no_rewrite)
    fputs("No kernel has a variant, since `no_rewrite` or KEDGE_REWRITE=0 turns rewriting off.\n", out);
  FOR_EACH (scope, plan->scopes)
    FOR_EACH (op, scope->program->ops) {
      if (op->kind != OP_KERNEL) continue;
      uint32_t kernel = op_node(scope->program, op)->kernel;
      if (scope->replay && !plan->no_rewrite && !told_declines[kernel]) put_declines(scope, op, out);
      if (!told_declines[kernel])
        report_put_check_gaps(kernel_label(scope->program, op), scope->program->kernels[kernel].checked, out);
      told_declines[kernel] = true;
      if (told_stay[kernel] || !stayed_for_variable(plan, scope->program, op)) continue;
      put_stay(out, scope->program, op);
      told_stay[kernel] = true;
    }
}
