/* Runs must give the result of executing them in the order submitted. So a run follows each earlier live run that it
 * conflicts with: their homes share a byte, and one of them writes it. The fixed homes of one plan are an exception,
 * since steps.c orders those step by step.
 *
 * To find such runs without looking at the others, each home in use has a *claim* in one of the runtime's two interval
 * trees, of reads and of writes. A home that is written is looked up in both trees, and one that is only read in the
 * tree of writes. Claims are sorted by address, and those on the same bytes by the sequence number of their run.
 *
 *   run 1 writes [0, 64)    run 2 reads [0, 64)    run 3 writes [64, 128)    run 4 writes [0, 64)
 *
 * Run 4 finds runs 1 and 2, and never sees run 3. It waits for just one of them, and looks again once that run is
 * issued or has ended. The search goes from the latest claim backwards, so in a long line on one home each run waits
 * for its neighbour, and the end of a run wakes one other.
 *
 * A binding's claim belongs to its run. A fixed home has one claim for all the runs of its plan, so that queueing a run
 * costs nothing for each home. That claim's number is at most that of the plan's oldest live run. It is brought up to
 * date only when a search finds it in the way: it then gets that number, or is withdrawn from the tree until the plan's
 * next submit if the plan is idle.
 *
 * Nothing here allocates. */
#include "exec/run_order.h"

/* Claims ----------------------------------------------------------------------------------------------------------- */

static home_claim_t *claim_of(tree_node_t *node) { return CONTAINER_OF(node, home_claim_t, node); }

static tree_t *tree_of(const home_claim_t *claim) {
  kedge_runtime *runtime = claim->plan->runtime;
  return claim->home->written ? &runtime->write_claims : &runtime->read_claims;
}

/* The range and the pitch together tell which bytes a home has. */
static void insert_claim(home_claim_t *claim, uint64_t sequence) {
  const home_span_t *home = claim->home;
  claim->node.key = (tree_key_t){.begin = home->begin, .end = home->end, .variant = home->pitch, .serial = sequence};
  claim->withdrawn = false;
  tree_insert(tree_of(claim), &claim->node);
}

static void mark_withdrawn(home_claim_t *claim) {
  claim->withdrawn = true;
  claim->next_withdrawn = claim->plan->withdrawn_claims;
  claim->plan->withdrawn_claims = claim;
}

/* Gives the claim the number of its plan's oldest live run, or withdraws it if the plan has none. */
static void update_fixed_claim(home_claim_t *claim) {
  const kedge_run *oldest = claim->plan->oldest;
  if (oldest && oldest->sequence == claim->node.key.serial) return;
  tree_remove(tree_of(claim), &claim->node);
  if (oldest) insert_claim(claim, oldest->sequence);
  else mark_withdrawn(claim);
}

void order_prepare_plan(kedge_plan *plan) {
  plan->claims = ARENA_NEW(&plan->arena, home_claim_t, plan->homes.count);
  for (uint32_t i = 0; i < plan->homes.count; i++) {
    plan->claims[i] = (home_claim_t){.home = &plan->homes.items[i], .plan = plan};
    mark_withdrawn(&plan->claims[i]);
  }
}

void order_forget_plan(kedge_plan *plan) {
  if (!plan->submitted) return;
  mutex_lock(&plan->runtime->lock);
  for (home_claim_t *claim = plan->claims; claim < plan->claims + plan->homes.count; claim++)
    if (!claim->withdrawn) tree_remove(tree_of(claim), &claim->node);
  mutex_unlock(&plan->runtime->lock);
}

/* Live runs -------------------------------------------------------------------------------------------------------- */

/* A plan is active while it has live runs. */
static void activate(kedge_plan *plan, uint64_t sequence) {
  kedge_runtime *runtime = plan->runtime;
  plan->next_active = runtime->active;
  plan->active_link = &runtime->active;
  if (runtime->active) runtime->active->active_link = &plan->next_active;
  runtime->active = plan;
  if (plan->uses_devices) runtime->active_on_devices++;
  for (home_claim_t *claim = plan->withdrawn_claims; claim; claim = claim->next_withdrawn)
    insert_claim(claim, sequence);
  plan->withdrawn_claims = NULL;
}

static void deactivate(kedge_plan *plan) {
  *plan->active_link = plan->next_active;
  if (plan->next_active) plan->next_active->active_link = plan->active_link;
  if (plan->uses_devices) plan->runtime->active_on_devices--;
}

void order_add_run(kedge_run *run) {
  assert(mutex_is_held(&run->plan->runtime->lock));
  kedge_plan *plan = run->plan;
  if (!plan->oldest) activate(plan, run->sequence);
  run->older = plan->newest;
  if (plan->newest) plan->newest->newer = run;
  else plan->oldest = run;
  plan->newest = run;
  run->among_live_runs.key = (tree_key_t){.serial = run->sequence};
  tree_insert(&plan->live_runs, &run->among_live_runs);
  for (uint32_t i = 0; i < run->claimed.count; i++) {
    run->claims[i] = (home_claim_t){.home = &run->claimed.items[i], .plan = plan, .run = run};
    insert_claim(&run->claims[i], run->sequence);
  }
}

void order_remove_run(kedge_run *run) {
  assert(mutex_is_held(&run->plan->runtime->lock));
  kedge_plan *plan = run->plan;
  for (uint32_t i = 0; i < run->claimed.count; i++) tree_remove(tree_of(&run->claims[i]), &run->claims[i].node);
  tree_remove(&plan->live_runs, &run->among_live_runs);
  if (run->older) run->older->newer = run->newer;
  else plan->oldest = run->newer;
  if (run->newer) run->newer->older = run->older;
  else plan->newest = run->older;
  if (run->behind_in_slot) run->behind_in_slot->ahead_in_slot = NULL;
  if (run->slot) {
    assert(!run->ahead_in_slot); /* The runs of a slot end in order. */
    run->slot->live_runs--;
    if (!run->slot->live_runs) run->slot->run = NULL;
  }
  if (!plan->oldest) deactivate(plan);
}

/* Searching -------------------------------------------------------------------------------------------------------- */

/* Goes through the earlier live runs that conflict with `run`, and stops at the first for which `stops_at` is true. It
 * may meet a run more than once. Each of the search functions returns the run at which it stopped, or NULL. */
typedef struct order_search {
  kedge_run *run;
  bool (*stops_at)(struct order_search *, kedge_run *earlier);
  const kedge_plan *passed_plan; /* the last plan whose earlier runs have all been met, and need not be again */

  /* For following runs by their fences: the latest run that has one, in each of a few slots. */
  const kedge_run *fenced[MOST_FENCES];
  uint32_t fenced_count;
} order_search_t;

static kedge_run *search_fixed_claim(order_search_t *search, home_claim_t *claim) {
  const kedge_plan *plan = claim->plan;
  if (plan == search->run->plan || plan == search->passed_plan) return NULL;
  tree_node_t *latest = tree_last_below(&plan->live_runs, (tree_key_t){.serial = search->run->sequence});
  if (!latest) {
    update_fixed_claim(claim);
    return NULL;
  }
  for (kedge_run *earlier = CONTAINER_OF(latest, kedge_run, among_live_runs); earlier; earlier = earlier->older)
    if (search->stops_at(search, earlier)) return earlier;
  search->passed_plan = plan;
  return NULL;
}

/* Searches the claims on just the bytes that `bytes` names, latest first. */
static kedge_run *search_same_bytes(order_search_t *search, const tree_t *claims, tree_key_t bytes) {
  bytes.serial = search->run->sequence;
  tree_node_t *node = tree_last_below(claims, bytes);
  while (node && node->key.begin == bytes.begin && node->key.end == bytes.end && node->key.variant == bytes.variant) {
    home_claim_t *claim = claim_of(node);
    node = tree_previous(node); /* This comes first, since the search may move a fixed home's claim. */
    if (claim->run && search->stops_at(search, claim->run)) return claim->run;
    kedge_run *found = claim->run ? NULL : search_fixed_claim(search, claim);
    if (found) return found;
  }
  return NULL;
}

static kedge_run *search_tree(order_search_t *search, const tree_t *claims, const home_span_t *home) {
  tree_query_t query = {.begin = home->begin, .end = home->end, .serial_below = search->run->sequence};
  kedge_run *found = NULL;
  while (!found) {
    tree_node_t *node = tree_first_overlapping(claims, &query);
    if (!node) break;
    query.from = node->key;
    query.from.serial = UINT64_MAX; /* The next turn passes over all claims on these same bytes. */
    if (homes_share_a_byte(home, claim_of(node)->home)) found = search_same_bytes(search, claims, node->key);
  }
  return found;
}

static kedge_run *search_home(order_search_t *search, const home_span_t *home) {
  const kedge_runtime *runtime = search->run->plan->runtime;
  kedge_run *found = search_tree(search, &runtime->write_claims, home);
  return found || !home->written ? found : search_tree(search, &runtime->read_claims, home);
}

/* `ahead_in_slot` is the latest live run before this one in its slot, whose scratch it shares, or NULL. */
static kedge_run *search_all(order_search_t *search, kedge_run *ahead_in_slot) {
  assert(mutex_is_held(&search->run->plan->runtime->lock));
  kedge_plan *plan = search->run->plan;
  for (kedge_run *earlier = ahead_in_slot; earlier; earlier = earlier->ahead_in_slot)
    if (search->stops_at(search, earlier)) return earlier;
  FOR_EACH (home, search->run->claimed) {
    kedge_run *found = search_home(search, home);
    if (found) return found;
  }
  if (plan->runtime->active == plan && !plan->next_active) return NULL; /* No other plan has a live run. */
  for (home_claim_t *claim = plan->claims; claim < plan->claims + plan->homes.count; claim++) {
    kedge_run *found = search_home(search, claim->home);
    if (!found) continue;
    /* Runs are lining up for this home. With an exact number on the claim, the next in line finds this run first. */
    update_fixed_claim(claim);
    return found;
  }
  return NULL;
}

/* A run with no host work can follow an issued run by that run's fence, and this notes the fence. The runs in one slot
 * follow each other, so only the latest of each slot is kept. */
static bool cannot_follow_by_fence(order_search_t *search, kedge_run *earlier) {
  if (search->run->plan->program.has_host_work || run_state(earlier) < RUN_ISSUED) return true;
  search->run->follows_by_fence = true;
  if (!earlier->fence) return false;
  uint32_t at = 0;
  while (at < search->fenced_count && search->fenced[at]->slot != earlier->slot) at++;
  if (at == MOST_FENCES) return true;
  if (at == search->fenced_count) {
    search->fenced[at] = earlier;
    search->fenced_count++;
  } else if (earlier->sequence > search->fenced[at]->sequence) {
    search->fenced[at] = earlier;
  }
  return false;
}

kedge_run *order_try_slot(kedge_run *run, run_slot_t *slot) {
  order_search_t search = {.run = run, .stops_at = cannot_follow_by_fence};
  kedge_run *blocker = search_all(&search, slot->run);
  if (blocker) return blocker;
  for (uint32_t i = 0; i < search.fenced_count; i++) {
    fence_retain(search.fenced[i]->fence);
    run_add_fence(run, search.fenced[i]->fence);
  }
  run->slot = slot;
  run->ahead_in_slot = slot->run;
  if (slot->run) slot->run->behind_in_slot = run;
  slot->run = run;
  slot->live_runs++;
  return NULL;
}

static bool is_any(order_search_t *search, kedge_run *earlier) {
  (void)search;
  (void)earlier;
  return true;
}

kedge_run *order_find_earlier(kedge_run *run) {
  return search_all(&(order_search_t){.run = run, .stops_at = is_any}, run->ahead_in_slot);
}

static bool is_issued(order_search_t *search, kedge_run *earlier) {
  (void)search;
  return run_state(earlier) == RUN_ISSUED;
}

kedge_run *order_find_issued(kedge_run *run) {
  return search_all(&(order_search_t){.run = run, .stops_at = is_issued}, run->ahead_in_slot);
}
