#include "verify/history.h"

#include "verify/witness.h"

/* The check of one access. */
typedef struct {
  history_t *history;
  const access_t *access;
  uint32_t point; /* of the access's operation */
  bool used_witness;
  verdict_t verdict;
} check_t;

void history_init(history_t *history, happens_before_t *order, uint32_t plane_count) {
  verifier_t *verifier = order->dag.verifier;
  *history = (history_t){.order = order,
                         .trees = {.verifier = verifier},
                         .roots = (uint32_t(*)[2])arena_indices(&verifier->arena, 2 * (size_t)plane_count)};
}

uint32_t history_add(history_t *history, const access_t *access) {
  uint32_t index = ARRAY_PUSH(&history->trees.verifier->arena, history->past, (past_access_t){.op = access->op});
  box_add(&history->trees, &history->roots[access->plane][access->writes], access->area, index);
  return index;
}

/* Proving ---------------------------------------------------------------------------------------------------------- */

/* The functions below prove that the access follows some boxes. Unless `witness` is NULL, they make it stand for
 * those boxes too. */

static void prove_box(check_t *check, uint32_t index, witness_t *witness) {
  history_t *history = check->history;
  past_access_t *earlier = &history->past.items[box_at(&history->trees, index)->value];
  uint32_t point = history->order->op_points[earlier->op];
  if (!dag_reaches(&history->order->dag, point, check->point)) {
    check->verdict.unordered = earlier->op;
    return;
  }
  earlier->is_followed = true;
  check->verdict.follows_any = true;
  ARRAY_PUSH(&history->trees.verifier->arena, history->proved, index);
  const witness_t own = witness_of_point(point);
  if (witness) witness_unite(&history->order->dag, witness, &own, check->point);
}

static void prove_subtree(check_t *check, uint32_t index, witness_t *witness);

static void prove_parts(check_t *check, uint32_t index, witness_t *witness) {
  const box_t *top = box_at(&check->history->trees, index);
  prove_subtree(check, top->children[0], witness);
  if (rect_overlaps(top->area, check->access->area)) prove_box(check, index, witness);
  prove_subtree(check, top->children[1], witness);
}

/* Only a subtree that is large, and all of whose boxes conflict with the access, has a witness of its own. */
static void prove_subtree(check_t *check, uint32_t index, witness_t *witness) {
  if (index == NONE || check->verdict.unordered != NONE) return;
  history_t *history = check->history;
  dag_t *dag = &history->order->dag;
  dag->verifier->work++;
  box_t *top = box_at(&history->trees, index);
  const rect_t area = check->access->area;
  if (!rect_overlaps(top->bounds, area)) return;
  /* A write has to visit the boxes that it covers, in order to drop them. */
  bool is_overwritten = check->access->writes && rect_contains(area, top->bounds);
  if (top->count < FEWEST_TO_WITNESS || !box_subtree_overlaps(top, area) || is_overwritten) {
    prove_parts(check, index, witness);
    return;
  }
  witness_t own;
  uint64_t steps = (uint64_t)WITNESS_STEPS_PER_ACCESS * top->count;
  if (witness_find(dag, &history->witnesses, top->note, check->point, steps, &own)) {
    check->used_witness = true;
    check->verdict.follows_any = true;
  } else {
    own.count = 0;
    prove_parts(check, index, &own);
    if (check->verdict.unordered == NONE) top->note = witness_keep(dag, &history->witnesses, top->note, &own);
  }
  if (witness) witness_unite(dag, witness, &own, check->point);
}

/* Forgetting ------------------------------------------------------------------------------------------------------- */

/* An overwritten access that stays in the history does no harm to the answers. But it is proved again and again, along
 * ever longer paths, so it is better cut away. The exception is where many writes cross many earlier accesses, as
 * columns cross rows: cutting would take quadratic time, and would lose the witnesses that make those checks fast. */
static void forget_overwritten(const check_t *check, uint32_t *root) {
  box_trees_t *trees = &check->history->trees;
  const indices_t proved = check->history->proved;
  FOR_EACH (index, proved) {
    box_t *box = box_at(trees, *index);
    bool is_covered = rect_contains(check->access->area, box->area);
    if (!is_covered && check->used_witness) continue;
    if (!is_covered && proved.count >= FEWEST_TO_WITNESS && box->counter < TIMES_SPARED) box->counter++;
    else box_cut(trees, root, *index, check->access->area);
  }
}

verdict_t history_check(history_t *history, const access_t *access) {
  check_t check = {history, access, history->order->op_points[access->op], .verdict = {NONE}};
  uint32_t *roots = history->roots[access->plane];
  /* A read conflicts only with the second tree, which has the writes. */
  for (int tree = access->writes ? 0 : 1; tree < 2; tree++) {
    history->proved.count = 0;
    check.used_witness = false;
    prove_subtree(&check, roots[tree], NULL);
    if (access->writes) forget_overwritten(&check, &roots[tree]);
  }
  return check.verdict;
}
