#include "inspect/report_busy.h"

#include "inspect/report_path.h"
#include "inspect/words.h"

#include <stdlib.h>

enum { WORK_HOST = 1, WORK_KERNELS = 2, WORK_COPIES = 4, WORK_DEVICE = WORK_KERNELS | WORK_COPIES };

typedef struct {
  uint64_t start, end;
  uint8_t work;
  memory_id_t memory;
} interval_t;
typedef ARRAY(interval_t) intervals_t;

static int compare_intervals(const void *left, const void *right) {
  const interval_t *a = left, *b = right;
  return (a->start > b->start) - (a->start < b->start);
}

/* The time during which any work of these kinds ran on one device, or with MEMORY_NONE anywhere. */
static uint64_t covered(intervals_t sorted, int work, memory_id_t memory) {
  uint64_t sum = 0, reached = 0;
  FOR_EACH (interval, sorted) {
    if (!(interval->work & work) || (memory != MEMORY_NONE && interval->memory != memory) || interval->end <= reached)
      continue;
    sum += interval->end - MAX(interval->start, reached);
    reached = interval->end;
  }
  return sum;
}

static uint64_t overlap(intervals_t sorted, int a, int b) {
  return covered(sorted, a, MEMORY_NONE) + covered(sorted, b, MEMORY_NONE) - covered(sorted, a | b, MEMORY_NONE);
}

/* When host work stopped using its thread. */
static uint64_t op_released(const op_time_t *time) {
  return time->returned ? MIN(time->returned, time->end) : time->end;
}

typedef struct {
  uint64_t until; /* Work after this is left out, since the trace was full. */
  intervals_t all;
  uint64_t devices, on_workers, on_loop;
} busy_t;

static void add_busy(busy_t *busy, const timeline_t *times, arena_t *arena) {
  for (uint32_t i = 0; i < times->program->ops.count; i++) {
    const operation_t *op = &times->program->ops.items[i];
    const op_time_t *time = &times->ops[i];
    if (!op_worked(times, i) || time->start > busy->until) continue;
    /* Where a worker runs an enqueue node, both it and the device count as busy. */
    bool on_host = op->segment == NONE, on_device = !on_host || op->kind == OP_ENQUEUE;
    uint8_t work = WORK_HOST;
    if (on_device) work = op->kind == OP_COPY ? WORK_COPIES : WORK_KERNELS;
    uint64_t end = MIN(op_released(time), busy->until);
    ARRAY_PUSH(arena, busy->all, (interval_t){time->start, end, work, op->memory});
    if (on_host && time->worker == THREAD_OF_EVENT_LOOP) busy->on_loop += end - time->start;
    else if (on_host && time->worker >= 0) busy->on_workers += end - time->start;
    if (on_device) busy->devices |= bit(op->memory);
  }
}

void report_put_busy(const timelines_t *timelines, uint64_t run_ns, arena_t *arena, FILE *out) {
  const timeline_t *times = timelines->items[0];
  uint64_t total = times->untraced_from ? times->untraced_from - times->submitted : run_ns;
  busy_t busy = {.until = times->untraced_from ? times->untraced_from : UINT64_MAX};
  FOR_EACH (timeline, *timelines) add_busy(&busy, *timeline, arena);
  const intervals_t all = busy.all;
  if (all.count) qsort(all.items, all.count, sizeof(interval_t), compare_intervals);

  fputs("Busy with this run:\n", out);
  for (int device = 0; device < MAX_DEVICES; device++)
    if (busy.devices & bit(device))
      fprintf(out, "  device %d: %d%% (kernels %d%%, copies %d%%)\n", device,
              percent(covered(all, WORK_DEVICE, device), total), percent(covered(all, WORK_KERNELS, device), total),
              percent(covered(all, WORK_COPIES, device), total));
  fprintf(out, "  %d worker%s: %d%%\n", times->workers, plural(times->workers),
          percent(busy.on_workers, total * times->workers));
  if (busy.on_loop) fprintf(out, "  the event loop's thread: %d%%\n", percent(busy.on_loop, total));
  fprintf(out, "Overlap: host and device work for %d%% of the run, kernels and copies for %d%%\n",
          percent(overlap(all, WORK_HOST, WORK_DEVICE), total),
          percent(overlap(all, WORK_KERNELS, WORK_COPIES), total));
}
