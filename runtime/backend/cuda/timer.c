/* Times a run's launches with events, and puts those on the host's clock without waiting for the device.
 *
 * The driver tells only the time between two events of one context, as a float, so each is measured from a recent
 * reference event. No event is reached before the host records it, so each one bounds its reference's time from below,
 * and the best bound is used. Times are thus early by the few microseconds that a record takes to reach an idle GPU,
 * and work never seems to start before its launch. */
#include "backend/cuda/slot.h"
#include "backend/tuning.h"

#include <stdlib.h>

typedef struct {
  cuda_event_t *reference, *start, *end;
  int64_t to_start, to_end; /* in nanoseconds from the reference */
  bool measured;
} launch_timing_t;

typedef struct {
  cuda_backend_t *cuda;
  const program_t *program;
  op_time_t *ops;
  launch_timing_t launches[];
} cuda_timer_t;

backend_timer_t *cuda_start_timer(backend_t *base, const program_t *program, op_time_t *ops) {
  cuda_timer_t *timer = calloc(1, sizeof *timer + program->launches.count * sizeof(launch_timing_t));
  if (!timer) return NULL;
  timer->cuda = cuda_of(base);
  timer->program = program;
  timer->ops = ops;
  return (backend_timer_t *)timer;
}

static void release_event(cuda_backend_t *cuda, cuda_event_t *event) {
  fence_release(&cuda->base, (backend_event_t *)event);
}

/* Returns the device's reference event, retained for the caller. An old one is first replaced. */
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
  release_event(cuda, old);
  return reference;
}

/* A launch that cannot be timed still runs. */
void timer_stamp(issuer_t *issuer, const launch_t *launch, bool ends) {
  cuda_scope_t *scope = &issuer->scope;
  launch_timing_t *timing =
      &((cuda_timer_t *)issuer->request->timer)->launches[launch - issuer->program->launches.items];
  if (scope->result) return;
  if (!ends) timing->reference = take_reference(scope, launch->device);
  cuda_event_t *stamp = cuda_new_fence(scope, issuer->slot->lanes[launch->lane].stream, true);
  if (ends) timing->end = stamp;
  else timing->start = stamp;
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

/* Runs that share a reference may raise its `not_before` at the same time. It only grows, and any value that it has had
 * is a true lower bound. */
static void raise_bound(cuda_event_t *reference, const cuda_event_t *event, int64_t later_by) {
  uint64_t bound = atomic_load(&((cuda_event_t *)event)->not_before) - (uint64_t)later_by;
  uint64_t known = atomic_load(&reference->not_before);
  while (known < bound && !atomic_compare_exchange_weak(&reference->not_before, &known, bound)) {
  }
}

/* Streams share the device's queues, so a reference can be held up by other work. The launch's start then serves as its
 * reference. */
static void measure(cuda_scope_t *scope, launch_timing_t *timing) {
  if (!timing->reference || !timing->start || !timing->end) return;
  if (!elapsed(scope, timing->reference, timing->start, &timing->to_start)) {
    release_event(scope->cuda, timing->reference);
    timing->reference = timing->start;
    fence_retain(&timing->start->base);
    timing->to_start = 0;
  }
  timing->measured = elapsed(scope, timing->reference, timing->end, &timing->to_end);
  if (!timing->measured) return;
  raise_bound(timing->reference, timing->start, timing->to_start);
  raise_bound(timing->reference, timing->end, timing->to_end);
}

static op_time_t *time_of(const cuda_timer_t *timer, const launch_t *launch) {
  return &timer->ops[launch_member(timer->program, launch, 0)];
}

/* Each reference is early by a different amount, so a launch could seem to start before one that it needs has ended. It
 * is then moved later. */
static void write_times(const cuda_timer_t *timer, const launch_t *launch, const launch_timing_t *timing) {
  uint64_t start = atomic_load(&timing->reference->not_before) + (uint64_t)timing->to_start;
  FOR_RANGE (i, launch->needs) start = MAX(start, time_of(timer, linked_launch(timer->program, i))->end);
  time_of(timer, launch)->start = start;
  time_of(timer, launch)->end = start + (uint64_t)MAX(timing->to_end - timing->to_start, 0);
}

void cuda_read_timer(backend_timer_t *given) {
  cuda_timer_t *timer = (cuda_timer_t *)given;
  const program_t *program = timer->program;
  cuda_scope_t scope = cuda_enter(timer->cuda, 0);
  for (uint32_t i = 0; i < program->launches.count; i++) measure(&scope, &timer->launches[i]);
  cuda_leave(&scope, NULL);
  for (uint32_t i = 0; i < program->launches.count; i++) {
    const launch_timing_t *timing = &timer->launches[i];
    if (timing->measured) write_times(timer, &program->launches.items[i], timing);
    release_event(timer->cuda, timing->reference);
    release_event(timer->cuda, timing->start);
    release_event(timer->cuda, timing->end);
  }
  free(timer);
}
