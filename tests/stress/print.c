/* Recipes and scripts as text. */
#include "script.h"

const char *const BUFFER_KIND_NAMES[] = {"pageable_home", "pinned_home",      "device_home", "scratch",
                                         "sharded_store", "replicated_store", "token"};
const char *const NODE_KIND_NAMES[] = {"removed", "loop",     "branch", "kernel",        "copy",
                                       "fill",    "callback", "join",   "enqueued_copy", "enqueued_fill"};

static bool is_used(const recipe_t *recipe, int buffer) {
  FOR_RANGE (i, recipe->node_count)
    if (names_buffer(&recipe->nodes[i], buffer)) return true;
  return false;
}

static void print_buffer(const buffer_recipe_t *buffer, int index, FILE *to) {
  fprintf(to, "  b%d: %s%s%s", index, buffer->external ? "external " : "", buffer->constant ? "constant " : "",
          BUFFER_KIND_NAMES[buffer->kind]);
  if (buffer->kind != TOKEN) fprintf(to, ", %d rows of %d, gap %d", buffer->rows, buffer->columns, buffer->gap);
  if (buffer->kind == ON_DEVICE || (buffer->kind == SCRATCH && buffer->device != ANYWHERE))
    fprintf(to, ", on device %d", buffer->device);
  if (buffer->kind <= ON_DEVICE)
    FOR_RANGE (home, homes_of(buffer)) fprintf(to, ", a home at offset %d", buffer->offsets[home]);
  fprintf(to, "%s%s", buffer->loses_columns ? ", loses columns" : "", buffer->loses_rows ? ", loses rows" : "");
  if (is_store(buffer)) fprintf(to, ", devices %#x, halo %d", (unsigned)buffer->devices, buffer->halo);
  fputc('\n', to);
}

void use_print(const use_t *use, FILE *to) {
  static const char *const MODES[] = {"", "read", "write", "update", "sum", "min", "max"};
  static const char *const ORIGINS[] = {"", " based on the first element", " based on the last element"};
  static const char *const WINDOWS[] = {"", " sliding right", " sliding left", " losing rows"};
  fprintf(to, "%s b%d[%d:%d][%d:%d]%s%s", MODES[use->mode], use->buffer, use->row, use->row + use->rows, use->column,
          use->column + use->columns, ORIGINS[use->origin], WINDOWS[use->window]);
}

static void print_size(const char *role, const size_recipe_t *size, FILE *to) {
  if (!size->source) return;
  fprintf(to, ", %s (", role);
  if (size->source == FROM_SHIFT) fputs("shift", to);
  if (size->source == FROM_ITERATION) fprintf(to, "iteration of n%d", size->loop);
  if (size->source == FROM_ELEMENT) {
    use_print(&size->element, to);
    if (size->loop != NEVER) fprintf(to, " by the iteration of n%d %% %d", size->loop, size->period);
    if (size->most != UINT32_MAX) fprintf(to, ", at most %#x", size->most);
  }
  fputc(')', to);
  if (size->divisor) fprintf(to, " / %d", size->divisor);
  if (size->modulus) fprintf(to, " %% %d", size->modulus);
  if (size->plus) fprintf(to, " + %d", size->plus);
}

static void print_control(const node_recipe_t *node, FILE *to) {
  static const char *const SIGNS[] = {"!=", "==", "<", ">"};
  const condition_recipe_t *condition = &node->condition;
  if (node->count) fprintf(to, ", count %d", node->count);
  print_size("run_count", &node->run_count, to);
  print_size(condition->is_on_view ? "if the view" : "if the size", &condition->size, to);
  if (condition->takes_param) fprintf(to, " %s param", SIGNS[condition->is]);
  else if (condition->size.source) fprintf(to, " %s %#x", SIGNS[condition->is], condition->than);
  fprintf(to, "%s%s", node->at_least_once ? ", at_least_once" : "", node->must_converge ? ", must_converge" : "");
}

static void print_node(const node_recipe_t *node, int index, FILE *to) {
  fprintf(to, "n%d: %s", index, NODE_KIND_NAMES[node->kind]);
  if (node->device != ANYWHERE) fprintf(to, " on device %d", node->device);
  fprintf(to, "%s%s%s%s%s", node->unmodified ? ", unmodified" : "", node->takes_param ? ", param" : "",
          node->pending ? ", pending" : "", node->has_on_skip ? ", on_skip" : "",
          node->replayable ? ", replayable" : "");
  if (node->workspace_cells) fprintf(to, ", workspace of %d", node->workspace_cells);
  for (const use_t *use = node->uses; use < node->uses + USES; use++) {
    if (!use->mode) continue;
    fputs(", ", to);
    use_print(use, to);
  }
  if (node->has_run_grid) fprintf(to, ", run_grid from %d", node->blocks);
  print_size("late size", &node->late, to);
  print_control(node, to);
  if (node->halo) fprintf(to, ", clobbers %d %s", node->halo, node->clobbers_sides ? "all round" : "above and below");
  fputc('\n', to);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as bodies nest */
static void print_body(const recipe_t *recipe, int body, int indent, FILE *to) {
  FOR_RANGE (i, recipe->node_count) {
    const node_recipe_t *node = &recipe->nodes[i];
    if (!node->kind || node->body != body) continue;
    fprintf(to, "%*s", indent, "");
    print_node(node, i, to);
    print_body(recipe, body_of(i, false), indent + 2, to);
    if (node->has_else) fprintf(to, "%*selse\n", indent, "");
    print_body(recipe, body_of(i, true), indent + 2, to);
  }
}

static void print_run(const recipe_t *recipe, int index, FILE *to) {
  const run_recipe_t *run = &recipe->runs[index];
  if (run->prepares) fputs("  prepare\n", to);
  fprintf(to, "  run %d: param %#x, shift %d", index, run->param, run->shift);
  FOR_RANGE (i, recipe->buffer_count)
    if (home_in(recipe, run, i)) fprintf(to, ", b%d at its second home", i);
  FOR_RANGE (i, recipe->node_count)
    if (recipe->nodes[i].kind && ((run->failing | run->skipping) & BIT(i)))
      fprintf(to, ", n%d %s", i, run->failing & BIT(i) ? "fails" : "skips");
  if (run->cancel >= 0) fprintf(to, ", n%d cancels", run->cancel);
  if (run->fault_turn) fprintf(to, ", in bodies after %d calls", run->fault_turn);
  fprintf(to, "%s%s\n", run->cancel == AT_ONCE ? ", cancelled at once" : "", run->awaited ? ", awaited" : "");
}

void recipe_print(const recipe_t *recipe, FILE *to) {
  fprintf(to, "  devices %d, max_in_flight %d, memory_limit %d, host_memory_limit %d%s%s; views are [rows][columns]\n",
          recipe->devices, recipe->max_in_flight, recipe->memory_limit, recipe->host_memory_limit,
          recipe->shuffled ? ", shuffled" : "", recipe->no_replay ? ", no_replay" : "");
  FOR_RANGE (i, recipe->buffer_count)
    if (is_used(recipe, i)) print_buffer(&recipe->buffers[i], i, to);
  print_body(recipe, ROOT, 2, to);
  FOR_RANGE (i, recipe->edge_count)
    fprintf(to, "  edge: n%d before n%d\n", recipe->edges[i].before, recipe->edges[i].after);
  FOR_RANGE (i, recipe->run_count) print_run(recipe, i, to);
}

static void print_step(const script_t *script, const step_t *step, FILE *to) {
  if (step->kind == STEP_ADD)
    fprintf(to, "add n%d as in run %d, with param %#x, moved by %d", step->node, step->round % script->recipe.run_count,
            step->param, step->moved_by);
  if (step->kind == STEP_FLUSH) fputs("flush", to);
  if (step->kind == STEP_DROP)
    fprintf(to, "drop b%d%s%s%s, and add it again%s", step->use.buffer, step->discards ? ", discard" : "",
            step->has_release ? ", release" : "", step->awaits_release ? ", awaited" : "",
            step->changes_home ? " at its other home" : "");
  if (step->kind != STEP_ACQUIRE && step->kind != STEP_FINISH) return;
  fputs(step->kind == STEP_ACQUIRE ? "acquire " : "finish, and then ", to);
  use_print(&step->use, to);
  if (step->polls) fputs(", timeout 0", to);
}

void script_print(const script_t *script, FILE *to) {
  recipe_print(&script->recipe, to);
  fprintf(to, "  live, with max_pending %d\n", script->max_pending);
  FOR_RANGE (i, script->step_count) {
    fprintf(to, "  step %d: ", i);
    print_step(script, &script->steps[i], to);
    fputc('\n', to);
  }
}
