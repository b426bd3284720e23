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
  cuda_event *reference, *start, *end;
  int64_t to_start, to_end; /* from the reference */
  bool measured;
} timed_launch;

typedef struct {
  cuda_backend *cuda;
  const program *program;
  op_time *ops;
  timed_launch launches[];
} cuda_timer;

backend_timer *cuda_start_timer(backend *base, const program *program, op_time *ops) {
  cuda_timer *timer = calloc(1, sizeof *timer + program->launches.count * sizeof(timed_launch));
  if (timer) timer->cuda = cuda_of(base), timer->program = program, timer->ops = ops;
  return (backend_timer *)timer;
}

static void release(cuda_backend *cuda, cuda_event *event) { fence_release(&cuda->base, (backend_event *)event); }

static cuda_event *take_reference(cuda_scope *scope, memory_id device) {
  cuda_backend *cuda = scope->cuda;
  uv_mutex_lock(&cuda->lock);
  cuda_event *reference = cuda->devices[device].reference;
  bool recent = reference && uv_hrtime() < atomic_load(&reference->not_before) + REFERENCE_LIFE_NS;
  if (recent) fence_retain(&reference->base);
  uv_mutex_unlock(&cuda->lock);
  if (recent) return reference;

  cuda_stream *idle = cuda_take_stream(scope, device, false);
  reference = idle ? cuda_new_fence(scope, idle, true) : NULL;
  cuda_give_stream(cuda, idle);
  if (!reference) return NULL;
  fence_retain(&reference->base);
  uv_mutex_lock(&cuda->lock);
  cuda_event *old = cuda->devices[device].reference;
  cuda->devices[device].reference = reference;
  uv_mutex_unlock(&cuda->lock);
  release(cuda, old);
  return reference;
}

/* A launch that cannot be timed still runs. */
void timer_stamp(issuer *state, const launch *timed, bool ends) {
  cuda_scope *scope = &state->scope;
  timed_launch *own = &((cuda_timer *)state->request->timer)->launches[timed - state->program->launches.items];
  if (scope->result) return;
  if (!ends) own->reference = take_reference(scope, timed->device);
  *(ends ? &own->end : &own->start) = cuda_new_fence(scope, state->slot->lanes[timed->lane].stream, true);
  cuda_forgive(scope, NULL);
}

static bool elapsed(cuda_scope *scope, const cuda_event *from, const cuda_event *to, int64_t *ns) {
  float milliseconds = 0;
  cuda_use(scope, from->device);
  bool known = CUDA(scope, EventElapsedTime, &milliseconds, from->handle, to->handle);
  cuda_forgive(scope, NULL);
  *ns = (int64_t)((double)milliseconds * 1e6);
  return known;
}

static void raise_bound(cuda_event *reference, const cuda_event *event, int64_t later_by) {
  uint64_t bound = atomic_load(&((cuda_event *)event)->not_before) - (uint64_t)later_by;
  uint64_t known = atomic_load(&reference->not_before);
  while (known < bound && !atomic_compare_exchange_weak(&reference->not_before, &known, bound)) {
  }
}

/* Streams share the device's queues, so a reference can be held up by other work. The launch is then its own. */
static void measure(cuda_scope *scope, timed_launch *own) {
  if (!own->reference || !own->start || !own->end) return;
  if (!elapsed(scope, own->reference, own->start, &own->to_start)) {
    release(scope->cuda, own->reference);
    own->reference = own->start;
    fence_retain(&own->start->base);
    own->to_start = 0;
  }
  own->measured = elapsed(scope, own->reference, own->end, &own->to_end);
  if (!own->measured) return;
  raise_bound(own->reference, own->start, own->to_start);
  raise_bound(own->reference, own->end, own->to_end);
}

static op_time *time_of(const cuda_timer *timer, const launch *timed) {
  return &timer->ops[launch_member(timer->program, timed, 0)];
}

/* Each reference is early by its own amount, so what a launch follows is one more bound. */
static void place(const cuda_timer *timer, const launch *timed, const timed_launch *own) {
  uint64_t start = atomic_load(&own->reference->not_before) + (uint64_t)own->to_start;
  FOR_RANGE (i, timed->needs) start = MAX(start, time_of(timer, linked_launch(timer->program, i))->end);
  time_of(timer, timed)->start = start;
  time_of(timer, timed)->end = start + (uint64_t)MAX(own->to_end - own->to_start, 0);
}

void cuda_read_timer(backend_timer *given) {
  cuda_timer *timer = (cuda_timer *)given;
  const program *program = timer->program;
  cuda_scope scope = cuda_enter(timer->cuda, 0);
  for (uint32_t i = 0; i < program->launches.count; i++) measure(&scope, &timer->launches[i]);
  cuda_leave(&scope, NULL);
  for (uint32_t i = 0; i < program->launches.count; i++) {
    const timed_launch *own = &timer->launches[i];
    if (own->measured) place(timer, &program->launches.items[i], own);
    release(timer->cuda, own->reference);
    release(timer->cuda, own->start);
    release(timer->cuda, own->end);
  }
  free(timer);
}
