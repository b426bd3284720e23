#include "verify/history.h"

#include "verify/witness.h"

enum { READS, WRITES }; /* a plane's two trees */

/* The check of one access. */
typedef struct {
  history_t *history;
  const access_t *access;
  uint32_t point;       /* of the access's operation */
  uint32_t latest_read; /* of those that a write has been shown to follow, or NONE */
  uint32_t proofs;      /* how many boxes and witnesses it has been shown to follow */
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

  /* What its last check found. A row of tiles is in no one subtree, so the view has witnesses of its own. */
  uint32_t checked_at; /* the number of accesses that the history had then */
  uint32_t follows_to, effort;
  uint32_t witnesses; /* of all the writes that it overlapped then */
} read_view_t;

static uint32_t find_view(history_t *history, const access_t *read) {
  uint64_t hash = hash_bytes(read->plane, (const char *)&read->area, sizeof read->area);
  FOR_CANDIDATES (i, &history->view_table, hash)
    if (history->views.items[i].plane == read->plane && rect_equal(history->views.items[i].area, read->area)) return i;
  arena_t *arena = &history->trees.verifier->arena;
  hash_table_add(&history->view_table, arena, hash, history->views.count);
  return ARRAY_PUSH(arena, history->views, (read_view_t){read->area, read->plane, .witnesses = NONE});
}

static bool is_superseded(const history_t *history, uint32_t index) {
  uint32_t view = history->past.items[index].view;
  return view != NONE && index < history->views.items[view].superseded_to;
}

uint32_t history_add(history_t *history, const access_t *access, verdict_t verdict) {
  past_access_t added = {
      .op = access->op, .view = access->writes ? NONE : verdict.view, .follows_any = verdict.follows_to > 0};
  if (added.view != NONE) history->views.items[added.view].superseded_to = verdict.follows_to;
  uint32_t index = ARRAY_PUSH(&history->trees.verifier->arena, history->past, added);
  box_add(&history->trees, &history->roots[access->plane][access->writes ? WRITES : READS], access->area, index);
  return index;
}

/* Proving ---------------------------------------------------------------------------------------------------------- */

/* Whether a read that the access follows has read from the box. The path through that read needs no search. */
static bool is_behind_read(const check_t *check, uint32_t index) {
  const history_t *history = check->history;
  const box_t *box = box_at(&history->trees, index);
  return check->latest_read != NONE && box->value < check->latest_read &&
         rect_overlaps(box->area, history->views.items[history->past.items[check->latest_read].view].area);
}

/* The functions below prove that the access follows some boxes. Unless `witness` is NULL, they make it stand for
 * those boxes too. */

static void prove_box(check_t *check, uint32_t index, witness_t *witness) {
  history_t *history = check->history;
  uint32_t past = box_at(&history->trees, index)->value;
  ARRAY_PUSH(&history->trees.verifier->arena, history->visited, index);
  if (is_superseded(history, past) || (!witness && is_behind_read(check, index))) return;
  past_access_t *earlier = &history->past.items[past];
  uint32_t point = history->order->op_points[earlier->op];
  if (!dag_reaches(&history->order->dag, point, check->point)) {
    check->verdict.unordered = earlier->op;
    return;
  }
  earlier->is_followed = true;
  check->proofs++;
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
  /* A search for a witness is worth only as much as it last took to prove the subtree's parts. */
  witness_t own;
  uint64_t steps = (uint64_t)WITNESS_STEPS_PER_PROOF * top->effort;
  if (witness_find(dag, &history->witnesses, top->note, check->point, steps, &own)) {
    check->proofs++;
    check->used_witness = true;
    check->verdict.follows_to = MAX(check->verdict.follows_to, top->greatest_value + 1);
  } else {
    own.count = 0;
    uint32_t proofs_before = check->proofs;
    prove_parts(check, index, &own);
    top->effort = check->proofs - proofs_before;
    if (check->verdict.unordered == NONE) top->note = witness_keep(dag, &history->witnesses, top->note, &own);
  }
  if (witness) witness_unite(dag, witness, &own, check->point);
}

/* Whether the subtree has a box that overlaps the area, and whose access has an index of at least `first`. */
static bool has_newer_box(box_trees_t *trees, uint32_t index, rect_t area, uint32_t first) {
  if (index == NONE) return false;
  trees->verifier->work++;
  const box_t *top = box_at(trees, index);
  if (top->greatest_value < first || !rect_overlaps(top->bounds, area)) return false;
  return (top->value >= first && rect_overlaps(top->area, area)) ||
         has_newer_box(trees, top->children[0], area, first) || has_newer_box(trees, top->children[1], area, first);
}

/* A view gets a witness when it is read again with no write in between, if its proof is long. */
static void prove_read(check_t *check, uint32_t writes) {
  history_t *history = check->history;
  dag_t *dag = &history->order->dag;
  check->verdict.view = find_view(history, check->access);
  read_view_t *view = &history->views.items[check->verdict.view];
  bool wants_witness =
      view->effort >= FEWEST_TO_WITNESS && !has_newer_box(&history->trees, writes, view->area, view->checked_at);
  view->checked_at = history->past.count;
  if (!wants_witness) view->witnesses = NONE;
  witness_t witness;
  uint64_t steps = (uint64_t)WITNESS_STEPS_PER_PROOF * view->effort;
  if (witness_find(dag, &history->witnesses, view->witnesses, check->point, steps, &witness)) {
    check->verdict.follows_to = view->follows_to;
    return;
  }
  witness.count = 0;
  prove_subtree(check, writes, wants_witness ? &witness : NULL);
  view->follows_to = check->verdict.follows_to;
  view->effort = check->proofs;
  if (wants_witness && check->verdict.unordered == NONE)
    view->witnesses = witness_keep(dag, &history->witnesses, view->witnesses, &witness);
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
  check_t check = {history, access, history->order->op_points[access->op], .latest_read = NONE, .verdict = {NONE}};
  uint32_t *roots = history->roots[access->plane];
  history->visited.count = 0;
  if (!access->writes) {
    prove_read(&check, roots[WRITES]);
    return check.verdict;
  }
  for (int tree = READS; tree <= WRITES; tree++) {
    prove_subtree(&check, roots[tree], NULL);
    forget_overwritten(&check, &roots[tree]);
    history->visited.count = 0;
    check.used_witness = false;
    if (check.verdict.follows_to) check.latest_read = check.verdict.follows_to - 1;
  }
  return check.verdict;
}
