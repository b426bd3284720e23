/* Times a run's launches with events, and puts those on the host's clock without waiting for the device.
 *
 * The driver tells only the time between two events of one context, as a float, so each is measured from a recent
 * reference event. No event is reached before the host records it, so each one bounds its reference's time from below,
 * and the best bound is used. Times are thus early by the few microseconds that a record takes to reach an idle GPU,
 * and work never seems to start before its launch. */
#include "backend/cuda/slot.h"

#include <stdlib.h>

enum { REFERENCE_LIFE_NS = 100000000 }; /* short enough for the float, and for the drift between two clocks */

typedef struct {
  cuda_event_t *reference, *start, *end;
  int64_t to_start, to_end; /* from the reference */
  bool measured;
} timed_launch_t;

typedef struct {
  cuda_backend_t *cuda;
  const program_t *program;
  op_time_t *ops;
  timed_launch_t launches[];
} cuda_timer_t;

backend_timer_t *cuda_start_timer(backend_t *base, const program_t *program, op_time_t *ops) {
  cuda_timer_t *timer = calloc(1, sizeof *timer + program->launches.count * sizeof(timed_launch_t));
  if (timer) timer->cuda = cuda_of(base), timer->program = program, timer->ops = ops;
  return (backend_timer_t *)timer;
}

static void release(cuda_backend_t *cuda, cuda_event_t *event) { fence_release(&cuda->base, (backend_event_t *)event); }

static cuda_event_t *take_reference(cuda_scope_t *scope, memory_id_t device) {
  cuda_backend_t *cuda = scope->cuda;
  mutex_lock(&cuda->lock);
  cuda_event_t *reference = cuda->devices[device].reference;
  bool recent = reference && uv_hrtime() < atomic_load(&reference->not_before) + REFERENCE_LIFE_NS;
  if (recent) fence_retain(&reference->base);
  mutex_unlock(&cuda->lock);
  if (recent) return reference;

  cuda_stream_t *idle = cuda_take_stream(scope, device, false);
  reference = idle ? cuda_new_fence(scope, idle, true) : NULL;
  cuda_give_stream(cuda, idle);
  if (!reference) return NULL;
  fence_retain(&reference->base);
  mutex_lock(&cuda->lock);
  cuda_event_t *old = cuda->devices[device].reference;
  cuda->devices[device].reference = reference;
  mutex_unlock(&cuda->lock);
  release(cuda, old);
  return reference;
}

/* A launch that cannot be timed still runs. */
void timer_stamp(issuer_t *state, const launch_t *timed, bool ends) {
  cuda_scope_t *scope = &state->scope;
  timed_launch_t *timed_launch =
      &((cuda_timer_t *)state->request->timer)->launches[timed - state->program->launches.items];
  if (scope->result) return;
  if (!ends) timed_launch->reference = take_reference(scope, timed->device);
  *(ends ? &timed_launch->end : &timed_launch->start) =
      cuda_new_fence(scope, state->slot->lanes[timed->lane].stream, true);
  cuda_clear_error(scope, NULL);
}

static bool elapsed(cuda_scope_t *scope, const cuda_event_t *from, const cuda_event_t *to, int64_t *ns) {
  float milliseconds = 0;
  cuda_use(scope, from->device);
  bool known = CUDA(scope, cuEventElapsedTime, &milliseconds, from->handle, to->handle);
  cuda_clear_error(scope, NULL);
  *ns = (int64_t)((double)milliseconds * 1e6);
  return known;
}

static void raise_bound(cuda_event_t *reference, const cuda_event_t *event, int64_t later_by) {
  uint64_t bound = atomic_load(&((cuda_event_t *)event)->not_before) - (uint64_t)later_by;
  uint64_t known = atomic_load(&reference->not_before);
  while (known < bound && !atomic_compare_exchange_weak(&reference->not_before, &known, bound)) {
  }
}

/* Streams share the device's queues, so a reference can be held up by other work. The launch is then its own. */
static void measure(cuda_scope_t *scope, timed_launch_t *timed_launch) {
  if (!timed_launch->reference || !timed_launch->start || !timed_launch->end) return;
  if (!elapsed(scope, timed_launch->reference, timed_launch->start, &timed_launch->to_start)) {
    release(scope->cuda, timed_launch->reference);
    timed_launch->reference = timed_launch->start;
    fence_retain(&timed_launch->start->base);
    timed_launch->to_start = 0;
  }
  timed_launch->measured = elapsed(scope, timed_launch->reference, timed_launch->end, &timed_launch->to_end);
  if (!timed_launch->measured) return;
  raise_bound(timed_launch->reference, timed_launch->start, timed_launch->to_start);
  raise_bound(timed_launch->reference, timed_launch->end, timed_launch->to_end);
}

static op_time_t *time_of(const cuda_timer_t *timer, const launch_t *timed) {
  return &timer->ops[launch_member(timer->program, timed, 0)];
}

/* Each reference is early by its own amount, so what a launch follows is one more bound. */
static void place(const cuda_timer_t *timer, const launch_t *timed, const timed_launch_t *timed_launch) {
  uint64_t start = atomic_load(&timed_launch->reference->not_before) + (uint64_t)timed_launch->to_start;
  FOR_RANGE (i, timed->needs) start = MAX(start, time_of(timer, linked_launch(timer->program, i))->end);
  time_of(timer, timed)->start = start;
  time_of(timer, timed)->end = start + (uint64_t)MAX(timed_launch->to_end - timed_launch->to_start, 0);
}

void cuda_read_timer(backend_timer_t *given) {
  cuda_timer_t *timer = (cuda_timer_t *)given;
  const program_t *program = timer->program;
  cuda_scope_t scope = cuda_enter(timer->cuda, 0);
  for (uint32_t i = 0; i < program->launches.count; i++) measure(&scope, &timer->launches[i]);
  cuda_leave(&scope, NULL);
  for (uint32_t i = 0; i < program->launches.count; i++) {
    const timed_launch_t *timed_launch = &timer->launches[i];
    if (timed_launch->measured) place(timer, &program->launches.items[i], timed_launch);
    release(timer->cuda, timed_launch->reference);
    release(timer->cuda, timed_launch->start);
    release(timer->cuda, timed_launch->end);
  }
  free(timer);
}
