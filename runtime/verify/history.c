#include "verify/history.h"

#include "verify/tuning.h"

/* A moment is the start or the end of a point. A witness is a moment by which some accesses have all ended. */
static uint32_t start_of(uint32_t point) { return 2 * point; }
static uint32_t end_of(uint32_t point) { return 2 * point + 1; }
static uint32_t point_of(uint32_t moment) { return moment / 2; }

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

/* Both moments have been shown to come before the access, or one is NONE. Returns a moment that follows both, and still
 * comes before the access. */
static uint32_t joint_witness(const check_t *check, uint32_t a, uint32_t b) {
  if (a == NONE || a == b) return b;
  if (b == NONE) return a;
  uint32_t point = dag_meeting_point(&check->history->order->dag, point_of(a), point_of(b), check->point);
  return point == check->point ? start_of(point) : end_of(point);
}

static bool follows_witness(const check_t *check, const box_t *top) {
  if (top->note == NONE || top->count < FEWEST_TO_WITNESS) return false;
  /* A write has to visit the boxes that it covers, in order to drop them. */
  if (check->access->writes && rect_contains(check->access->area, top->bounds)) return false;
  return top->note == start_of(check->point) ||
         dag_reaches_soon(&check->history->order->dag, point_of(top->note), check->point,
                          (uint64_t)WITNESS_STEPS_PER_ACCESS * top->count);
}

/* Returns a witness of the one box, or NONE if it is not ordered. */
static uint32_t prove_box(check_t *check, uint32_t index) {
  history_t *history = check->history;
  past_access_t *earlier = &history->past.items[box_at(&history->trees, index)->value];
  uint32_t point = history->order->op_points[earlier->op];
  if (!dag_reaches(&history->order->dag, point, check->point)) {
    check->verdict.unordered = earlier->op;
    return NONE;
  }
  earlier->is_followed = true;
  check->verdict.follows_any = true;
  ARRAY_PUSH(&history->trees.verifier->arena, history->proved, index);
  return end_of(point);
}

/* Proves that the access follows each box of the subtree that it overlaps. If it overlaps them all, and they are many
 * or `wants_witness` is set, this returns their witness. Otherwise it returns NONE. */
static uint32_t prove_subtree(check_t *check, uint32_t index, bool wants_witness) {
  if (index == NONE || check->verdict.unordered != NONE) return NONE;
  box_trees_t *trees = &check->history->trees;
  trees->verifier->work++;
  box_t *top = box_at(trees, index);
  const rect_t area = check->access->area;
  if (!rect_overlaps(top->bounds, area)) return NONE;
  if (box_subtree_overlaps(top, area)) {
    if (follows_witness(check, top)) {
      check->used_witness = true;
      check->verdict.follows_any = true;
      return top->note;
    }
    wants_witness |= top->count >= FEWEST_TO_WITNESS;
  }
  uint32_t low = prove_subtree(check, top->children[0], wants_witness);
  uint32_t own = check->verdict.unordered == NONE && rect_overlaps(top->area, area) ? prove_box(check, index) : NONE;
  uint32_t high = prove_subtree(check, top->children[1], wants_witness);
  if (!wants_witness || check->verdict.unordered != NONE) return NONE;
  top->note = joint_witness(check, joint_witness(check, low, own), high);
  return top->note;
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
    prove_subtree(&check, roots[tree], false);
    if (access->writes) forget_overwritten(&check, &roots[tree]);
  }
  return check.verdict;
}
