/* Executes ops once those before them are done.
 *
 * Threads that took each op as it came would mostly keep the order of submission, and so hide a missing edge. Instead
 * the engine lets ready ops gather for a moment, and one thread draws among them. A further thread steps in whenever an
 * op takes long, so a kernel may spin on a gate while other streams go on. */
#include "driver.h"

enum { THREADS = 32, GATHER_NS = 100 * 1000, PATIENCE_NS = 500 * 1000 };

struct op {
  size_t references, unmet;
  work_t *work;
  CUcontext context;
  list_t successors;
  size_t queued_index;
  uint64_t serial, finished_at;
  bool awaited;
  bool has_run_body; /* for a conditional node */
  bool dropped;      /* by a fault, so it never finishes */
};

/* The threads last as long as any context. A new crew may start while the old one is still being joined. */
typedef struct {
  uv_thread_t threads[THREADS];
  bool watching; /* one of them is waiting for `next_start` */
  bool dismissed;
  uv_cond_t dismissal;
  /* Idle threads wait on a semaphore, since glibc's condition variable can lose a signal when several wait. */
  uv_sem_t wake_ups;
  size_t asleep; /* those for which no wake-up has been posted yet */
  uv_sem_t running;
} crew_t;

static crew_t *on_duty;
static list_t queued, ready;
static uint64_t next_start, random_state, ops_added;
static uv_cond_t finished;
static bool seeded;

/* Knuth's 64-bit linear congruential generator, of which only the high bits are good. */
static size_t random_below(size_t bound) {
  random_state = random_state * 6364136223846793005U + 1442695040888963407U;
  return (random_state >> 33) % bound;
}

void engine_seed(uint64_t seed) {
  if (!seeded && uv_cond_init(&finished)) abort();
  seeded = true;
  random_state = seed;
}

/* Ops --------------------------------------------------------------------------------------------------------- */

static void op_release(op_t *held) {
  if (held && --held->references == 0) free(held);
}

void op_hold(op_t **holder, op_t *optional) {
  if (optional) optional->references++;
  op_release(*holder);
  *holder = optional;
}

uint64_t op_finished_at(const op_t *which) { return which->finished_at; }

static void op_finish(op_t *done) {
  done->finished_at = uv_hrtime();
  for (size_t i = 0; i < done->successors.count; i++) {
    op_t *successor = done->successors.items[i];
    if (--successor->unmet == 0) list_add(&ready, successor);
  }
  list_clear(&done->successors);
  ((op_t *)queued.items[queued.count - 1])->queued_index = done->queued_index;
  list_take(&queued, done->queued_index);
  if (done->awaited) uv_cond_broadcast(&finished);
  if (done->work) work_release(done->work);
  op_release(done);
}

CUresult op_wait(op_t *awaited) {
  awaited->references++;
  awaited->awaited = true;
  while (!awaited->finished_at && !driver_fault()) uv_cond_wait(&finished, &driver_mutex);
  op_release(awaited);
  return driver_fault();
}

void engine_kill(CUcontext optional) {
  for (size_t i = 0; i < queued.count; i++) {
    op_t *victim = queued.items[i];
    victim->dropped |= !optional || victim->context == optional;
  }
  if (seeded) uv_cond_broadcast(&finished);
}

void engine_stall(void) {
  driver_lock();
  for (size_t i = 0; i < queued.count; i++) {
    op_t *stalled = queued.items[i];
    stalled->dropped |= stalled->work == caller_self()->executing && !stalled->unmet;
  }
  driver_unlock();
}

/* Threads ----------------------------------------------------------------------------------------------------- */

static void wake_one(crew_t *team) {
  team->asleep--;
  uv_sem_post(&team->wake_ups);
}

/* While an op is ready, some thread must be watching the clock for it. */
static void post_watch(crew_t *team) {
  if (ready.count && !team->watching && team->asleep) wake_one(team);
}

/* Often the newest, so that one chain can run far ahead of another. */
static op_t *draw(void) { return list_take(&ready, random_below(2) ? ready.count - 1 : random_below(ready.count)); }

static void require_table_order(const op_t *starting) {
  for (size_t i = 0; i < queued.count; i++) {
    const op_t *other = queued.items[i];
    if (other->serial < starting->serial && other->work && other->work->uses_table && !other->dropped)
      table_require_order(other->work, starting->work);
  }
}

/* A conditional node that runs its body follows that, and so is drawn again. */
static bool begin_body(op_t *drawn) {
  if (drawn->dropped || !drawn->work || drawn->work->kind != WORK_CONDITIONAL) return false;
  if (!conditional_runs_body(drawn->work, drawn->has_run_body)) return false;
  list_add(&work_issue(drawn->work->conditional.body, drawn->context, &(list_t){0})->successors, drawn);
  drawn->unmet = 1;
  drawn->has_run_body = true;
  return true;
}

static void execute_one(crew_t *team) {
  op_t *drawn = draw();
  if (begin_body(drawn)) return;
  if (drawn->work && drawn->work->execute && !drawn->dropped) {
    if (drawn->work->uses_table) require_table_order(drawn);
    next_start = uv_hrtime() + PATIENCE_NS;
    post_watch(team);
    driver_unlock();
    caller_self()->executing = drawn->work;
    drawn->work->execute(drawn->work);
    caller_self()->executing = NULL;
    driver_lock();
    next_start = 0;
  }
  if (!drawn->dropped) op_finish(drawn);
}

static void serve(void *argument) {
  crew_t *team = argument;
  uv_sem_post(&team->running);
  driver_lock();
  while (!team->dismissed) {
    uint64_t now = uv_hrtime();
    bool wanted = ready.count;
    if (wanted && now >= next_start) {
      execute_one(team);
    } else if (wanted && !team->watching) {
      team->watching = true;
      (void)uv_cond_timedwait(&team->dismissal, &driver_mutex, next_start - now);
      team->watching = false;
    } else {
      team->asleep++;
      driver_unlock();
      uv_sem_wait(&team->wake_ups);
      driver_lock();
    }
  }
  driver_unlock();
}

/* A test that is skipped exits at once, and a leak checker would report any thread that is then half started. */
void engine_start(void) {
  on_duty = zeroed(sizeof *on_duty);
  if (uv_cond_init(&on_duty->dismissal) || uv_sem_init(&on_duty->wake_ups, 0) || uv_sem_init(&on_duty->running, 0))
    abort();
  for (size_t i = 0; i < THREADS; i++)
    if (uv_thread_create(&on_duty->threads[i], serve, on_duty)) abort();
  for (size_t i = 0; i < THREADS; i++) uv_sem_wait(&on_duty->running);
}

void engine_stop(void) {
  crew_t *team = on_duty;
  on_duty = NULL;
  team->dismissed = true;
  uv_cond_broadcast(&team->dismissal);
  while (team->asleep) wake_one(team);
  driver_unlock();
  for (size_t i = 0; i < THREADS; i++) uv_thread_join(&team->threads[i]);
  driver_lock();
  uv_cond_destroy(&team->dismissal);
  uv_sem_destroy(&team->wake_ups);
  uv_sem_destroy(&team->running);
  free(team);
}

/* The queue --------------------------------------------------------------------------------------------------- */

op_t *engine_add(work_t *optional, CUcontext owner, const list_t *after) {
  op_t *added = zeroed(sizeof *added);
  *added =
      (op_t){.references = 1, .work = optional, .context = owner, .queued_index = queued.count, .serial = ops_added++};
  if (optional) optional->references++;
  if (!queued.count) next_start = uv_hrtime() + GATHER_NS;
  list_add(&queued, added);
  for (size_t i = 0; i < after->count; i++) {
    op_t *before = after->items[i];
    if (!before || before->finished_at) continue;
    list_add(&before->successors, added);
    added->unmet++;
  }
  if (added->unmet) return added;
  list_add(&ready, added);
  post_watch(on_duty);
  return added;
}

bool engine_uses(const void *handle) {
  for (size_t i = 0; i < queued.count; i++) {
    const work_t *queued_work = ((const op_t *)queued.items[i])->work;
    if (queued_work && list_find(&queued_work->uses, handle) < queued_work->uses.count) return true;
  }
  return false;
}

CUresult engine_drain(CUcontext optional) {
  list_t after = {0};
  for (size_t i = 0; i < queued.count; i++)
    if (!optional || ((const op_t *)queued.items[i])->context == optional) list_add(&after, queued.items[i]);
  op_t *end = after.count ? engine_add(NULL, optional, &after) : NULL;
  list_clear(&after);
  return end ? op_wait(end) : CUDA_SUCCESS;
}
