#include "inspect/report.h"

#include "inspect/report_path.h"
#include "inspect/text.h"
#include "inspect/words.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SHORT_PATH = 24, LEAST_PERCENT_OF_LONG_PATH = 2, LEAST_PERCENT_OF_LIMIT = 15 };

/* "62% of the critical path" `does` the name, then the cure. */
static const struct {
  char note[32], does[56], cure[128];
} ADVICE[CAUSES] = {
    [CAUSE_KERNEL] = {"", "runs ", "make it faster, or split it over more devices"},
    [CAUSE_TINY_LAUNCHES] =
        {"tiny launches", "goes on tiny launches of ",
         "give each node more work; a run that is not traced is replayed, and so pays less for each"},
    [CAUSE_CALLBACK] = {"", "runs ", "make it faster, or split it into callbacks that can run at once"},
    [CAUSE_PENDING] = {"pending", "waits for pending ", "call kedge_task_finish sooner, or let less depend on it"},
    [CAUSE_PAGEABLE_UPLOAD] = {"pageable upload", "uploads pageable ", "allocate it with KEDGE_PINNED"},
    [CAUSE_PAGEABLE_DOWNLOAD] = {"pageable download", "downloads pageable ", "allocate it with KEDGE_PINNED"},
    [CAUSE_PINNED_TRANSFER] = {"pinned", "transfers pinned ",
                               "keep it on the device in a store, or work on it in slices, so that copies overlap"},
    [CAUSE_PEER_TRANSFER] = {"between devices", "goes on copies between devices of ",
                             "place the nodes that share it on one device"},
    [CAUSE_LOCAL_COPY] = {"", "copies, fills or folds for ", "work on the data where it lies"},
    [CAUSE_CHECK] = {"check mode", "checks ", "measure without check mode"},
    [CAUSE_WORKERS] =
        {"no free worker", "waits for a free worker for ",
         "raise `workers` or KEDGE_WORKERS, have fewer runs in flight, or return KEDGE_PENDING rather than block"},
    [CAUSE_LOOP] = {"not dispatched", "waits for the loop to dispatch ",
                    "call kedge_runtime_dispatch sooner, or do without on_loop"},
    [CAUSE_MEMORY] = {"memory limit", "follows edges that the memory limit added, behind ",
                      "raise memory_limit, or lower max_in_flight"},
    [CAUSE_EARLIER_RUN] = {"an earlier run", "waits for an earlier run",
                           "raise max_in_flight, and give each run homes of its own through external buffers"},
    [CAUSE_FIRST_LAUNCH] = {"launch", "passes before the device starts ",
                            "measure a later run, with no earlier run or host's stream ahead of it"},
    [CAUSE_HAND_OVER] = {"hand-over", "goes on hand-overs between threads and devices",
                         "give each node more work, or raise spin_us"},
};

typedef struct {
  trap trap;
  arena arena;
  const timeline *times;
  FILE *out;
  uint64_t total;
  stretches path;
} reporter;

static int percent(uint64_t part, uint64_t whole) {
  return whole ? (int)(100.0 * (double)part / (double)whole + 0.5) : 0;
}

/* The critical path ------------------------------------------------------------------------------------------------ */

static label subject_of(const reporter *self, const stretch *spent) {
  return spent->op == NONE ? words_label("the run") : op_title(self->times->program, spent->op);
}

static void put_stretch(const reporter *self, const stretch *first, uint32_t count, uint64_t ns) {
  const program *program = self->times->program;
  fprintf(self->out, "  %9s %3d%%  %s", time_label(ns).text, percent(ns, self->total), first->waits ? "wait of " : "");
  text_put_plain(self->out, subject_of(self, first).text);
  if (!first->waits) fprintf(self->out, " on %s", site_label(program->ops.items[first->op].memory).text);
  if (count > 1) fprintf(self->out, ", %u times", count);
  if (*ADVICE[first->cause].note) fprintf(self->out, ": %s", ADVICE[first->cause].note);
  fputc('\n', self->out);
}

/* A wait that is too short to matter counts with the work after it. */
static bool is_slight(const reporter *self, const stretch *spent) {
  return spent->waits && percent(spent->ns, self->total) < 1;
}

/* Adds up the stretches from `*at` that make one line, and returns the one that speaks for them. */
static const stretch *take_line(const reporter *self, uint32_t *at, uint32_t *count, uint64_t *ns) {
  const stretch *first = NULL;
  for (; *at < self->path.count; ++*at) {
    const stretch *next = &self->path.items[*at];
    if (!is_slight(self, next)) {
      if (!first) first = next;
      else if (first->cause != next->cause || first->waits != next->waits ||
               strcmp(subject_of(self, first).text, subject_of(self, next).text) != 0)
        break;
      ++*count;
    }
    *ns += next->ns;
  }
  return first;
}

static void put_path(const reporter *self) {
  uint32_t shorter = 0, lines = 0;
  uint64_t shorter_ns = 0;
  fputs("Critical path:\n", self->out);
  for (uint32_t at = 0; at < self->path.count;) {
    uint32_t count = 0;
    uint64_t ns = 0;
    const stretch *first = take_line(self, &at, &count, &ns);
    if (first && (lines++ < SHORT_PATH || percent(ns, self->total) >= LEAST_PERCENT_OF_LONG_PATH))
      put_stretch(self, first, count, ns);
    else shorter += count, shorter_ns += ns;
  }
  if (shorter)
    fprintf(self->out, "  %9s %3d%%  %u shorter ones\n", time_label(shorter_ns).text, percent(shorter_ns, self->total),
            shorter);
}

/* Limits ----------------------------------------------------------------------------------------------------------- */

typedef struct {
  label name;
  uint64_t ns;
} share;

static int compare_shares(const void *a, const void *b) {
  return strcmp(((const share *)a)->name.text, ((const share *)b)->name.text);
}

/* A node's fill, fold and check count as that node. */
static label culprit_of(const reporter *self, const stretch *spent) {
  const program *program = self->times->program;
  if (spent->op == NONE) return subject_of(self, spent);
  bool crosses = spent->cause >= CAUSE_PAGEABLE_UPLOAD && spent->cause <= CAUSE_PEER_TRANSFER;
  return crosses ? copied_label(program, &program->ops.items[spent->op]) : op_label(program, spent->op);
}

/* Names what has the most of the cause's time. */
static void put_culprit(reporter *self, cause why) {
  ARRAY(share) shares = {0};
  ARRAY_RESERVE(&self->arena, shares, 1);
  FOR_EACH (spent, self->path)
    if (spent->cause == why) ARRAY_PUSH(&self->arena, shares, (share){culprit_of(self, spent), spent->ns});
  qsort(shares.items, shares.count, sizeof(share), compare_shares);
  share *most = shares.items, *same = most;
  uint32_t others = 0;
  for (uint32_t i = 1; i < shares.count; i++) {
    if (compare_shares(same, &shares.items[i])) same = &shares.items[i], others++;
    else same->ns += shares.items[i].ns;
    if (same->ns > most->ns) most = same;
  }
  text_put_plain(self->out, most->name.text);
  if (others) fprintf(self->out, " and %u other%s", others, plural(others));
}

static void put_limits(reporter *self) {
  uint64_t spent_on[CAUSES] = {0};
  FOR_EACH (spent, self->path) spent_on[spent->cause] += spent->ns;
  for (bool first = true;; first = false) {
    cause worst = CAUSE_KERNEL;
    for (cause each = worst; each < CAUSES; each++)
      if (spent_on[each] > spent_on[worst]) worst = each;
    int part = percent(spent_on[worst], self->total);
    if (part < (first ? 1 : LEAST_PERCENT_OF_LIMIT)) return;
    fprintf(self->out, "%s: %d%% of the critical path %s", first ? "Main limit" : "Next limit", part,
            ADVICE[worst].does);
    if (worst != CAUSE_EARLIER_RUN && worst != CAUSE_HAND_OVER) put_culprit(self, worst);
    fprintf(self->out, ": %s\n", ADVICE[worst].cure);
    spent_on[worst] = 0;
  }
}

/* How busy --------------------------------------------------------------------------------------------------------- */

enum { WORK_HOST = 1, WORK_KERNELS = 2, WORK_COPIES = 4, WORK_DEVICE = WORK_KERNELS | WORK_COPIES };

typedef struct {
  uint64_t start, end;
  uint8_t work;
  memory_id memory;
} interval;
typedef ARRAY(interval) intervals;

static int compare_intervals(const void *left, const void *right) {
  const interval *a = left, *b = right;
  return (a->start > b->start) - (a->start < b->start);
}

/* How long any such work went on, on one device or with MEMORY_NONE anywhere. */
static uint64_t covered(intervals sorted, int work, memory_id memory) {
  uint64_t sum = 0, reached = 0;
  FOR_EACH (each, sorted) {
    if (!(each->work & work) || (memory != MEMORY_NONE && each->memory != memory) || each->end <= reached) continue;
    sum += each->end - MAX(each->start, reached);
    reached = each->end;
  }
  return sum;
}

static uint64_t overlap(intervals sorted, int a, int b) {
  return covered(sorted, a, MEMORY_NONE) + covered(sorted, b, MEMORY_NONE) - covered(sorted, a | b, MEMORY_NONE);
}

/* When host work let go of its thread. */
static uint64_t op_released(const op_time *time) { return time->returned ? MIN(time->returned, time->end) : time->end; }

static void put_busy(reporter *self) {
  const timeline *times = self->times;
  intervals all = {0};
  uint64_t devices = 0, on_workers = 0, on_loop = 0, total = self->total;
  ARRAY_RESERVE(&self->arena, all, times->program->ops.count);
  for (uint32_t i = 0; i < times->program->ops.count; i++) {
    const operation *op = &times->program->ops.items[i];
    const op_time *time = &times->ops[i];
    if (!op_worked(times, i)) continue;
    /* Where a worker runs an enqueue node, both it and the device count as busy. */
    bool on_host = op->segment == NONE, on_device = !on_host || op->kind == OP_ENQUEUE;
    uint8_t work = !on_device ? WORK_HOST : op->kind == OP_COPY ? WORK_COPIES : WORK_KERNELS;
    all.items[all.count++] = (interval){time->start, op_released(time), work, op->memory};
    if (on_host) *(time->worker == THREAD_OF_LOOP ? &on_loop : &on_workers) += op_released(time) - time->start;
    if (on_device) devices |= bit(op->memory);
  }
  qsort(all.items, all.count, sizeof(interval), compare_intervals);

  fputs("Busy with this run:\n", self->out);
  for (int device = 0; device < MAX_DEVICES; device++)
    if (devices & bit(device))
      fprintf(self->out, "  device %d: %d%% (kernels %d%%, copies %d%%)\n", device,
              percent(covered(all, WORK_DEVICE, device), total), percent(covered(all, WORK_KERNELS, device), total),
              percent(covered(all, WORK_COPIES, device), total));
  fprintf(self->out, "  %d worker%s: %d%%\n", times->workers, plural(times->workers),
          percent(on_workers, total * times->workers));
  if (on_loop) fprintf(self->out, "  the loop's thread: %d%%\n", percent(on_loop, total));
  fprintf(self->out, "Overlap: host and device work for %d%% of the run, kernels and copies for %d%%\n",
          percent(overlap(all, WORK_HOST, WORK_DEVICE), total),
          percent(overlap(all, WORK_KERNELS, WORK_COPIES), total));
}

/* The whole -------------------------------------------------------------------------------------------------------- */

/* With no times, all that the program would move. */
static void put_moved(FILE *out, const program *program, const timeline *times) {
  size_t up = 0, down = 0, across = 0, pageable = 0;
  FOR_EACH (op, program->ops) {
    if (op->kind != OP_COPY || (times && times->ops[op - program->ops.items].outcome)) continue;
    route way = copy_route(program, op);
    if (way.from == way.to || (!memory_is_device(way.from) && !memory_is_device(way.to))) continue;
    *(!memory_is_device(way.from) ? &up : memory_is_device(way.to) ? &across : &down) += way.bytes;
    if (way.from == MEMORY_PAGEABLE || way.to == MEMORY_PAGEABLE) pageable += way.bytes;
  }
  fprintf(out, "%s: %s to devices, %s to the host, %s between devices", times ? "Moved" : "Each run moves",
          bytes_label(up).text, bytes_label(down).text, bytes_label(across).text);
  if (pageable) fprintf(out, "; %s of it pageable", bytes_label(pageable).text);
  fputc('\n', out);
}

static void put_heading(const reporter *self) {
  const timeline *times = self->times;
  size_t outcomes[OUTCOME_SKIPPED + 1] = {0};
  for (uint32_t i = 0; i < times->program->ops.count; i++) outcomes[times->ops[i].outcome]++;
  fprintf(self->out, "Run %" PRIu64 " took %s", times->sequence, time_label(self->total).text);
  if (outcomes[OUTCOME_FINE] < times->program->ops.count)
    fprintf(self->out, "; of its operations %zu failed and %zu were skipped", outcomes[OUTCOME_FAILED],
            outcomes[OUTCOME_SKIPPED]);
  fputs(".\n", self->out);
}

static void put_report(void *context) {
  reporter *self = context;
  self->path = path_find(self->times, &self->arena);
  put_heading(self);
  put_limits(self);
  put_path(self);
  put_busy(self);
  put_moved(self->out, self->times->program, self->times);
}

kedge_status report_write(const timeline *times, FILE *out, kedge_error *error) {
  reporter self = {.times = times, .out = out, .total = MAX(times->ended, times->submitted) - times->submitted};
  self.arena.trap = &self.trap;
  kedge_status status = trap_call(&self.trap, put_report, &self);
  arena_clear(&self.arena);
  return status ? error_copy(error, &self.trap.error) : text_finish(out, "the report", error);
}

kedge_status report_write_untraced(const program *program, uint64_t sequence, const kedge_error *result, FILE *out,
                                   kedge_error *error) {
  size_t memory_edges = 0;
  FOR_EACH (each, program->edges) memory_edges += each->reason == REASON_MEMORY;
  fprintf(out, "Run %" PRIu64 " has finished with %s", sequence, kedge_status_name(result->status));
  if (result->status) fputs(": ", out), text_put_plain(out, result->message);
  fprintf(out, ".\nNodes: %u; launches: %u; segments: %u; edges added by the memory limit: %zu\n",
          program->declared.nodes.count, program->launches.count, program->segments.count, memory_edges);
  put_moved(out, program, NULL);
  fputs("It was not traced. For its critical path and main limit, submit with `.trace = true`, or set KEDGE_REPORT.\n",
        out);
  return text_finish(out, "the report", error);
}
