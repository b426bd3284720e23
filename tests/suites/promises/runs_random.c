/* Runs: random plans over one array, with fixed and bound homes that overlap in every way. Their callbacks stay pending
 * until the test finishes them in a random order, so each run can be seen to wait for just the runs that it must. */
#include "suite.h"

SUITE(runs_random);

enum { CELLS = 24, PLANS = 12, SUBMITS = 150, SEEDS = 12 };

typedef struct {
  int first, count;
  bool writes;
} cells_used_t;

typedef struct {
  kedge_plan *plan;
  kedge_view external; /* used only if `is_bound` */
  bool is_bound;
  cells_used_t used;
} random_plan_t;

typedef struct {
  const random_plan_t *of;
  cells_used_t used;
  kedge_run *run;
  kedge_task *task;
  volatile int called;
  bool ended;
} random_run_t;

static int cells[CELLS];
static random_plan_t plans[PLANS];
static random_run_t runs[SUBMITS];
static unsigned seed;

static int below(int bound) { return rand_r(&seed) % bound; }

static int stay_pending(kedge_task *task) {
  random_run_t *random_run = task->run_user;
  random_run->task = task;
  __atomic_store_n(&random_run->called, 1, __ATOMIC_SEQ_CST);
  return KEDGE_PENDING;
}

/* Few places and sizes, so that equal homes are as common as ones that overlap in part. */
static int random_first(void) { return 2 * below(CELLS / 2 - 2); }

static void make_random_plan(random_plan_t *made) {
  new_graph();
  *made = (random_plan_t){.is_bound = below(2), .used = {random_first(), 2 + 2 * below(2), below(2)}};
  made->external = KEDGE_ADD_BUFFER(graph, .home = made->is_bound ? NULL : cells + made->used.first,
                                    .external = made->is_bound, .type = KEDGE_I32, .count = (size_t)made->used.count);
  KEDGE_ADD_CALLBACK(graph, .call = stay_pending,
                     .args = KEDGE_ARGS(made->used.writes ? kedge_update(made->external) : kedge_read(made->external)));
  made->plan = PLAN();
}

static void submit_random_run(random_run_t *made) {
  const random_plan_t *of = &plans[below(PLANS)];
  *made = (random_run_t){.of = of, .used = of->used};
  if (of->is_bound) made->used.first = random_first();
  kedge_binding bound = {of->external, cells + made->used.first, (size_t)made->used.count * sizeof(int)};
  made->run = SUBMIT(of->plan, .bindings = &bound, .binding_count = of->is_bound, .user = made);
}

/* Each plan has one run in flight, so its own runs follow each other too. */
static bool must_wait(const random_run_t *run) {
  for (const random_run_t *earlier = runs; earlier < run; earlier++) {
    cells_used_t a = earlier->used, b = run->used;
    bool conflicts = (a.writes || b.writes) && a.first < b.first + b.count && b.first < a.first + a.count;
    if (!earlier->ended && (conflicts || earlier->of == run->of)) return true;
  }
  return false;
}

static void expect_just_the_free_runs_called(int submitted) {
  for (random_run_t *run = runs; run < runs + submitted; run++) {
    if (run->ended) continue;
    if (must_wait(run)) expect_that(!run->called, "run %d did not wait", (int)(run - runs));
    else await_count(&run->called, 1);
  }
}

/* Finishes a run that was called, and sometimes cancels one that waits. Returns whether it ended the run. */
static bool try_to_end(random_run_t *run) {
  if (run->ended || (!run->called && below(8))) return false;
  if (run->called) kedge_task_finish(run->task, 0);
  else kedge_run_cancel(run->run);
  expect_end(run->run, run->called ? KEDGE_OK : KEDGE_ERROR_CANCELLED);
  run->ended = true;
  return true;
}

Test(runs_random, a_run_waits_for_the_earlier_runs_that_it_conflicts_with_and_no_others) {
  FOR_RANGE (i, SEEDS) {
    begin_case("seed %d", i);
    seed = (unsigned)i;
    FOR_EACH (plan, plans) make_random_plan(plan);
    int most_live = 2 + 5 * i;
    for (int submitted = 0, ended = 0; ended < SUBMITS;) {
      if (submitted < SUBMITS && submitted - ended <= below(most_live)) submit_random_run(&runs[submitted++]);
      else if (try_to_end(&runs[below(submitted)])) ended++;
      else continue;
      expect_just_the_free_runs_called(submitted);
    }
  }
}
