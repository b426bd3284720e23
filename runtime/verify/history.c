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

/* Adding ----------------------------------------------------------------------------------------------------------- */

/* A rectangle that has been read. If it is read, then written anywhere, and then read again, the first read is
 * superseded: it precedes the second, which has the same conflicts to come. */
typedef struct read_view {
  rect_t area;
  uint32_t plane;
  uint32_t superseded_to; /* Its reads with a lower index are superseded. */
} read_view_t;

static uint32_t find_view(history_t *history, const access_t *read) {
  uint64_t hash = hash_bytes(read->plane, (const char *)&read->area, sizeof read->area);
  FOR_CANDIDATES (i, &history->view_table, hash)
    if (history->views.items[i].plane == read->plane && rect_equal(history->views.items[i].area, read->area)) return i;
  arena_t *arena = &history->trees.verifier->arena;
  hash_table_add(&history->view_table, arena, hash, history->views.count);
  return ARRAY_PUSH(arena, history->views, (read_view_t){read->area, read->plane, 0});
}

static bool is_superseded(const history_t *history, uint32_t index) {
  uint32_t view = history->past.items[index].view;
  return view != NONE && index < history->views.items[view].superseded_to;
}

uint32_t history_add(history_t *history, const access_t *access, verdict_t verdict) {
  past_access_t added = {.op = access->op, .view = NONE, .follows_any = verdict.follows_to > 0};
  if (!access->writes) {
    added.view = find_view(history, access);
    history->views.items[added.view].superseded_to = verdict.follows_to;
  }
  uint32_t index = ARRAY_PUSH(&history->trees.verifier->arena, history->past, added);
  box_add(&history->trees, &history->roots[access->plane][access->writes], access->area, index);
  return index;
}

/* Proving ---------------------------------------------------------------------------------------------------------- */

/* The functions below prove that the access follows some boxes. Unless `witness` is NULL, they make it stand for
 * those boxes too. */

static void prove_box(check_t *check, uint32_t index, witness_t *witness) {
  history_t *history = check->history;
  uint32_t past = box_at(&history->trees, index)->value;
  ARRAY_PUSH(&history->trees.verifier->arena, history->visited, index);
  if (is_superseded(history, past)) return;
  past_access_t *earlier = &history->past.items[past];
  uint32_t point = history->order->op_points[earlier->op];
  if (!dag_reaches(&history->order->dag, point, check->point)) {
    check->verdict.unordered = earlier->op;
    return;
  }
  earlier->is_followed = true;
  check->verdict.follows_to = MAX(check->verdict.follows_to, past + 1);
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
    check->verdict.follows_to = MAX(check->verdict.follows_to, top->greatest_value + 1);
  } else {
    own.count = 0;
    prove_parts(check, index, &own);
    if (check->verdict.unordered == NONE) top->note = witness_keep(dag, &history->witnesses, top->note, &own);
  }
  if (witness) witness_unite(dag, witness, &own, check->point);
}

/* Forgetting ------------------------------------------------------------------------------------------------------- */

/* An overwritten access that stays in the history does no harm to the answers. But it is proved again and again, along
 * ever longer paths, so it is better cut away. There are two exceptions. Where many writes cross many earlier accesses,
 * as columns cross rows, cutting would take quadratic time, and would lose the witnesses that make those checks fast.
 * And a read is spared for a while, since being superseded is cheaper than being cut. */
static void forget_overwritten(const check_t *check, uint32_t *root) {
  history_t *history = check->history;
  FOR_EACH (index, history->visited) {
    box_t *box = box_at(&history->trees, *index);
    if (rect_contains(check->access->area, box->area) || is_superseded(history, box->value)) {
      box_remove(&history->trees, root, *index);
    } else if (!check->used_witness) {
      bool is_read = history->past.items[box->value].view != NONE;
      bool can_wait = is_read || history->visited.count >= FEWEST_TO_WITNESS;
      if (can_wait && box->counter < TIMES_SPARED) box->counter++;
      else box_cut(&history->trees, root, *index, check->access->area);
    }
  }
}

verdict_t history_check(history_t *history, const access_t *access) {
  check_t check = {history, access, history->order->op_points[access->op], .verdict = {NONE}};
  uint32_t *roots = history->roots[access->plane];
  /* A read conflicts only with the second tree, which has the writes. */
  for (int tree = access->writes ? 0 : 1; tree < 2; tree++) {
    history->visited.count = 0;
    check.used_witness = false;
    prove_subtree(&check, roots[tree], NULL);
    if (access->writes) forget_overwritten(&check, &roots[tree]);
  }
  return check.verdict;
}
