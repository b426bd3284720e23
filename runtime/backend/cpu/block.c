/* A *meeting* is a barrier, or a warp operation such as a shuffle. A block runs in these steps:
 *
 * 1. The kernel's block entry runs the threads one after another, on the engine thread's own stack. If none of them
 *    comes to a meeting, that is all.
 * 2. The first thread that does so calls meet(). The threads before it have returned. Each later one starts on a fiber.
 * 3. The warps take turns. A warp's turn goes on until each of its lanes has returned or is at a barrier. Whenever none
 *    of its lanes can go on, complete_warp_meetings() lets those go that have all come together.
 * 4. After the last warp's turn, the barrier is released, and the turns begin again.
 *
 * No meeting waits for a thread that has returned, as on a GPU. Such a thread is in none of the runner's sets, so a
 * return needs no note. For example, in a block of 64 whose first 40 threads return at once, thread 40 reaches the
 * barrier on the engine thread's stack, and 23 fibers start. */
#include "backend/cpu/block.h"

#include "backend/tuning.h"
#include "base/arena.h"

#include <string.h>

#define FOR_LANES(lane, set)                                                                 \
  for (uint32_t lanes_left = (set), lane; lanes_left && ((lane) = lowest(lanes_left), true); \
       lanes_left &= lanes_left - 1)

static uint32_t lowest(uint32_t lanes) { return (uint32_t)__builtin_ctz(lanes); }
static uint32_t lane_bit(uint32_t thread) { return UINT32_C(1) << thread % WARP_LANES; }
static block_runner_t *runner_of(kedge_block_ *block) { return (block_runner_t *)block; }

static stopped_thread_t *stopped_lane(block_runner_t *runner, uint32_t lane) {
  return &runner->stopped[runner->warp * WARP_LANES + lane];
}

/* Only the engine thread's own stack can leave by the trap, so a fiber that fails switches to that one. */
static void switch_to(block_runner_t *runner, fiber_t *to) {
  fiber_t *from = runner->running;
  runner->running = to;
  if (to != from) fiber_switch(from, to);
  if (runner->trap.error.status) trap_spring(&runner->trap);
}

/* Failures --------------------------------------------------------------------------------------------------------- */

static _Noreturn FORMAT(2, 3) void fail(block_runner_t *runner, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  error_vset(&runner->trap.error, KEDGE_ERROR_DEVICE_LOST, format, arguments);
  va_end(arguments);
  switch_to(runner, &runner->own_stack);
  __builtin_unreachable();
}

/* Such as: thread (3, 0, 0) at __syncthreads (scan.cu:12) */
typedef struct {
  char text[144];
} meeting_label_t;

static meeting_label_t meeting_label(const block_runner_t *runner, const kedge_meeting_ *meeting) {
  kedge_dim thread = dim_at(runner->block.size, meeting->thread);
  const char *slash = strrchr(meeting->file, '/');
  meeting_label_t label;
  (void)snprintf(label.text, sizeof label.text, "thread (%u, %u, %u) at %.24s (%.48s:%u)", thread.x, thread.y, thread.z,
                 meeting->function, slash ? slash + 1 : meeting->file, meeting->line);
  return label;
}

static void fail_for_kernel(kedge_block_ *block, const kedge_meeting_ *where, const char *reason) {
  fail(runner_of(block), "%s %s", meeting_label(runner_of(block), where).text, reason);
}

/* Meetings --------------------------------------------------------------------------------------------------------- */

static bool is_same_text(const char *a, const char *b) { return a == b || strcmp(a, b) == 0; }

/* Since Volta, lanes that give one function the same mask meet even if they call it from different places. */
static bool is_same_meeting(const kedge_meeting_ *a, const kedge_meeting_ *b) {
  if (!is_same_text(a->function, b->function)) return false;
  if (a->scope == KEDGE_MASKED_LANES_) return a->lanes == b->lanes;
  return a->line == b->line && is_same_text(a->file, b->file);
}

static void arrive_at_barrier(block_runner_t *runner, const kedge_meeting_ *meeting) {
  if (!runner->barrier) runner->barrier = meeting;
  if (!is_same_meeting(meeting, runner->barrier))
    fail(runner,
         "%s and %s wait at different barriers: all threads that have not returned must reach the same one, so take "
         "it out of the condition or the loop that parts them",
         meeting_label(runner, runner->barrier).text, meeting_label(runner, meeting).text);
  runner->at_barrier[runner->warp] |= lane_bit(meeting->thread);
  runner->votes += meeting->value != 0;
}

static void release_barrier(block_runner_t *runner) {
  runner->block.votes = runner->votes;
  runner->votes = 0;
  runner->barrier = NULL;
}

static void arrive_in_warp(block_runner_t *runner, const kedge_meeting_ *meeting) {
  if (meeting->scope == KEDGE_MASKED_LANES_ && !(meeting->lanes & lane_bit(meeting->thread)))
    fail(runner, "%s is lane %u, which its mask 0x%08x leaves out: only the lanes of the mask may make the call",
         meeting_label(runner, meeting).text, meeting->thread % WARP_LANES, meeting->lanes);
  runner->waiting |= lane_bit(meeting->thread);
}

static uint32_t lanes_at(block_runner_t *runner, const kedge_meeting_ *meeting) {
  uint32_t present = 0;
  FOR_LANES (lane, runner->waiting)
    if (is_same_meeting(meeting, stopped_lane(runner, lane)->meeting)) present |= lane_bit(lane);
  return present;
}

/* Returns the lanes that the meeting needs, and that have stopped somewhere else. */
static uint32_t lanes_missing(const block_runner_t *runner, const kedge_meeting_ *meeting, uint32_t present) {
  if (meeting->scope != KEDGE_MASKED_LANES_) return 0;
  return meeting->lanes & (runner->waiting | runner->at_barrier[runner->warp]) & ~present;
}

static _Noreturn void fail_for_stuck_warp(block_runner_t *runner) {
  const kedge_meeting_ *meeting = stopped_lane(runner, lowest(runner->waiting))->meeting;
  uint32_t missing = lanes_missing(runner, meeting, lanes_at(runner, meeting));
  fail(runner,
       "%s waits for ever for %s: each lane of its mask 0x%08x that has not returned must call that function with the "
       "same mask, so take the call out of the condition, or narrow the mask",
       meeting_label(runner, meeting).text, meeting_label(runner, stopped_lane(runner, lowest(missing))->meeting).text,
       meeting->lanes);
}

/* No lane of the warp can go on. The values that this gives out stay until each released lane has stopped again. */
static void complete_warp_meetings(block_runner_t *runner) {
  uint32_t unseen = runner->waiting;
  while (unseen) {
    const kedge_meeting_ *first = stopped_lane(runner, lowest(unseen))->meeting;
    uint32_t present = lanes_at(runner, first);
    unseen &= ~present;
    if (!lanes_missing(runner, first, present)) {
      runner->ready |= present;
      FOR_LANES (lane, present) {
        kedge_meeting_ *meeting = stopped_lane(runner, lane)->meeting;
        runner->block.values[lane] = meeting->value;
        meeting->present = present;
      }
    }
  }
  if (!runner->ready) fail_for_stuck_warp(runner);
  runner->waiting &= ~runner->ready;
}

/* Turns ------------------------------------------------------------------------------------------------------------ */

static void run_fiber(void *context);

/* Returns a fiber that will run the next thread that has not started. */
static fiber_t *start_thread(block_runner_t *runner) {
  runner->block.first_thread = dim_at(runner->block.size, runner->started_count);
  runner->started_count++;
  fiber_t *fiber = runner->idle;
  if (fiber) {
    runner->idle = fiber->next_idle;
    return fiber;
  }
  fiber = fiber_create(run_fiber, runner);
  if (!fiber)
    fail(runner, "there is no memory for the stacks of %u threads, of which each takes %d KiB of address space",
         runner->thread_count, FIBER_STACK_BYTES >> 10);
  fiber->made_before = runner->last_made;
  runner->last_made = fiber;
  return fiber;
}

/* Returns false if every thread has returned. */
static bool begin_next_turn(block_runner_t *runner) {
  runner->warp++;
  if (runner->warp * WARP_LANES >= runner->thread_count) {
    if (!runner->barrier) return false;
    release_barrier(runner);
    runner->warp = 0;
  }
  runner->ready = runner->at_barrier[runner->warp];
  runner->at_barrier[runner->warp] = 0;
  return true;
}

/* The running thread has stopped or returned. At the block's end, this gives the engine thread's own stack. */
static fiber_t *choose_next(block_runner_t *runner) {
  while (!runner->ready) {
    if (runner->started_count < MIN(runner->thread_count, (runner->warp + 1) * WARP_LANES)) return start_thread(runner);
    if (runner->waiting) complete_warp_meetings(runner);
    else if (!begin_next_turn(runner)) return &runner->own_stack;
  }
  uint32_t lane = lowest(runner->ready);
  runner->ready &= ~lane_bit(lane);
  return stopped_lane(runner, lane)->fiber;
}

static void run_fiber(void *context) {
  block_runner_t *runner = context;
  for (;;) {
    runner->launch->code->block_entry(&runner->block);
    runner->running->next_idle = runner->idle;
    runner->idle = runner->running;
    switch_to(runner, choose_next(runner));
  }
}

static void meet(kedge_block_ *block, kedge_meeting_ *meeting) {
  block_runner_t *runner = runner_of(block);
  if (!block->has_met) {
    block->has_met = true;
    runner->started_count = meeting->thread + 1;
    runner->warp = meeting->thread / WARP_LANES;
  }
  runner->stopped[meeting->thread] = (stopped_thread_t){runner->running, meeting};
  if (meeting->scope == KEDGE_WHOLE_BLOCK_) arrive_at_barrier(runner, meeting);
  else arrive_in_warp(runner, meeting);
  switch_to(runner, choose_next(runner));
}

/* Blocks ----------------------------------------------------------------------------------------------------------- */

/* Dynamic shared memory starts as bytes that make a NaN or -1, so that a read of what no thread wrote shows in the
 * result. Past its end are bytes that must not change. */
enum { UNWRITTEN_BYTE = 0xff, GUARD_BYTE = 0xa5 };

static void prepare_shared_memory(unsigned char *shared, uint32_t bytes) {
  memset(shared, UNWRITTEN_BYTE, bytes);
  memset(shared + bytes, GUARD_BYTE, KEDGE_SHARED_GUARD_BYTES_);
}

static void check_shared_memory(block_runner_t *runner, const unsigned char *shared, uint32_t bytes) {
  const unsigned char *guard = shared + bytes;
  if (*guard != GUARD_BYTE || memcmp(guard, guard + 1, KEDGE_SHARED_GUARD_BYTES_ - 1) != 0)
    fail(runner, "a thread wrote past the %u bytes of dynamic shared memory: give the node more `shared_bytes`", bytes);
}

typedef struct {
  block_runner_t *runner;
  uint64_t first, count;
} share_t;

static void run_share(void *context) {
  const share_t *share = context;
  block_runner_t *runner = share->runner;
  const block_launch_t *launch = runner->launch;
  unsigned char *shared = launch->code->find_shared_memory();
  for (uint64_t i = share->first; i < share->first + share->count; i++) {
    runner->block.index = dim_at(launch->grid, i);
    runner->block.first_thread = (kedge_dim){0, 0, 0};
    runner->block.has_met = false;
    if (shared) prepare_shared_memory(shared, launch->shared_bytes);
    launch->code->block_entry(&runner->block);
    if (runner->block.has_met) switch_to(runner, choose_next(runner));
    if (shared) check_shared_memory(runner, shared, launch->shared_bytes);
  }
}

kedge_status block_runner_run(block_runner_t *runner, const block_launch_t *launch, uint64_t first, uint64_t count,
                              kedge_error *error) {
  kedge_block_ *block = &runner->block;
  *block = (kedge_block_){.meet = meet, .fail = fail_for_kernel, .record = launch->record, .size = launch->block};
  block->function = launch->code->function;
  runner->launch = launch;
  runner->running = &runner->own_stack;
  runner->thread_count = launch->block.x * launch->block.y * launch->block.z;
  kedge_status status = trap_call(&runner->trap, run_share, &(share_t){runner, first, count});
  if (!status) return KEDGE_OK;
  return error_set(error, status, "in block (%u, %u, %u), %s", block->index.x, block->index.y, block->index.z,
                   runner->trap.error.message);
}

void block_runner_destroy(block_runner_t *runner) {
  while (runner->last_made) {
    fiber_t *fiber = runner->last_made;
    runner->last_made = fiber->made_before;
    fiber_destroy(fiber, &runner->own_stack);
  }
}
