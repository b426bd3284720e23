#include "inspect/report.h"

#include "inspect/report_homes.h"
#include "inspect/report_path.h"
#include "inspect/text.h"
#include "inspect/words.h"

#include <inttypes.h>
#include <stdlib.h>

/* After SHORT_PATH lines, the path shows only parts of at least the first percentage. A cause other than the main one
 * is named only if it has the second. */
enum { SHORT_PATH = 24, LEAST_PERCENT_OF_LONG_PATH = 2, LEAST_PERCENT_OF_LIMIT = 15 };

/* A limit is reported as "62% of the critical path", then `does`, a name and the `cure`. A line of the path has the
 * `note`. */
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
    [CAUSE_PINNED_TRANSFER] = {"pinned", "transfers pinned ", "work on it in slices, so that copies overlap"},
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
    [CAUSE_CONSTANTS] = {"constants", "waits for constants to be loaded",
                         "that is done once, except in check mode, so measure a later run"},
    [CAUSE_FIRST_LAUNCH] = {"launch", "passes before the device starts ",
                            "measure a later run, with no earlier run or host's stream ahead of it"},
    [CAUSE_HAND_OVER] = {"hand-over", "goes on hand-overs between threads and devices",
                         "give each node more work, or raise spin_us"},
};

typedef struct {
  trap_t trap;
  arena_t arena;
  const reported_plan_t *plan;
  const timeline_t *times; /* NULL for a run that was not traced */
  FILE *out;
  uint64_t total;
  path_t path;
} reporter_t;

static int percent(uint64_t part, uint64_t whole) {
  return whole ? (int)(100.0 * (double)part / (double)whole + 0.5) : 0;
}

/* The critical path ------------------------------------------------------------------------------------------------ */

static label_t subject_of(const reporter_t *reporter, const path_part_t *part) {
  return part->op == NONE ? words_label("the run") : op_title(reporter->times->program, part->op);
}

static void put_line(const reporter_t *reporter, const path_part_t *first, uint32_t count, uint64_t ns) {
  const program_t *program = reporter->times->program;
  fprintf(reporter->out, "  %9s %3d%%  %s", time_label(ns).text, percent(ns, reporter->total),
          first->waits ? "wait of " : "");
  text_put_plain(reporter->out, subject_of(reporter, first).text);
  if (!first->waits) fprintf(reporter->out, " on %s", site_label(program->ops.items[first->op].memory).text);
  if (count > 1) fprintf(reporter->out, ", %u times", count);
  if (*ADVICE[first->cause].note) fprintf(reporter->out, ": %s", ADVICE[first->cause].note);
  fputc('\n', reporter->out);
}

/* A wait that is too short to matter counts with the work after it. */
static bool is_negligible(const reporter_t *reporter, const path_part_t *part) {
  return part->waits && percent(part->ns, reporter->total) < 1;
}

/* Consecutive parts with the same subject and cause make one line. This adds up the line that starts at `*at`, moves
 * `*at` past it, and returns its first part that is not negligible, or NULL. */
static const path_part_t *take_line(const reporter_t *reporter, uint32_t *at, uint32_t *count, uint64_t *ns) {
  const path_part_t *first = NULL;
  for (; *at < reporter->path.count; ++*at) {
    const path_part_t *next = &reporter->path.items[*at];
    if (!is_negligible(reporter, next)) {
      if (!first) first = next;
      else if (first->cause != next->cause || first->waits != next->waits ||
               strcmp(subject_of(reporter, first).text, subject_of(reporter, next).text) != 0)
        break;
      ++*count;
    }
    *ns += next->ns;
  }
  return first;
}

static void put_path(const reporter_t *reporter) {
  uint32_t shorter = 0, lines = 0;
  uint64_t shorter_ns = 0;
  fputs("Critical path:\n", reporter->out);
  for (uint32_t at = 0; at < reporter->path.count;) {
    uint32_t count = 0;
    uint64_t ns = 0;
    const path_part_t *first = take_line(reporter, &at, &count, &ns);
    if (first) lines++;
    if (first && (lines <= SHORT_PATH || percent(ns, reporter->total) >= LEAST_PERCENT_OF_LONG_PATH)) {
      put_line(reporter, first, count, ns);
    } else {
      shorter += count;
      shorter_ns += ns;
    }
  }
  if (shorter)
    fprintf(reporter->out, "  %9s %3d%%  %u shorter ones\n", time_label(shorter_ns).text,
            percent(shorter_ns, reporter->total), shorter);
}

/* Limits ----------------------------------------------------------------------------------------------------------- */

typedef struct {
  label_t name;
  uint64_t ns;
} share_t;

static int compare_shares(const void *a, const void *b) {
  return strcmp(((const share_t *)a)->name.text, ((const share_t *)b)->name.text);
}

/* A node's fill, fold and check count as that node. */
static label_t blamed_for(const reporter_t *reporter, const path_part_t *part) {
  const program_t *program = reporter->times->program;
  if (part->op == NONE) return subject_of(reporter, part);
  bool crosses = part->cause >= CAUSE_PAGEABLE_UPLOAD && part->cause <= CAUSE_PEER_TRANSFER;
  return crosses ? copied_label(program, &program->ops.items[part->op]) : op_label(program, part->op);
}

/* Names the node or buffer that has most of the cause's time, and counts the others. */
static void put_most_blamed(reporter_t *reporter, cause_t cause) {
  ARRAY(share_t) shares = {0};
  ARRAY_RESERVE(&reporter->arena, shares, 1);
  FOR_EACH (part, reporter->path)
    if (part->cause == cause) ARRAY_PUSH(&reporter->arena, shares, (share_t){blamed_for(reporter, part), part->ns});
  qsort(shares.items, shares.count, sizeof(share_t), compare_shares);
  share_t *most = shares.items, *same = most;
  uint32_t others = 0;
  for (uint32_t i = 1; i < shares.count; i++) {
    if (compare_shares(same, &shares.items[i]) == 0) {
      same->ns += shares.items[i].ns;
    } else {
      same = &shares.items[i];
      others++;
    }
    if (same->ns > most->ns) most = same;
  }
  text_put_plain(reporter->out, most->name.text);
  if (others) fprintf(reporter->out, " and %u other%s", others, plural(others));
}

static bool pinned_transfers_are_needless(reporter_t *reporter) {
  const program_t *program = reporter->plan->program;
  const bool *could_stay = report_homes_could_stay(program, &reporter->arena);
  FOR_EACH (part, reporter->path)
    if (part->cause == CAUSE_PINNED_TRANSFER && could_stay[op_use(program, &program->ops.items[part->op], 0)->buffer])
      return true;
  return false;
}

/* Data that the host uses cannot stay on the device. Preparing does nothing for fills, folds and enqueue nodes. */
static const char *cure_for(reporter_t *reporter, cause_t cause) {
  if (cause == CAUSE_PINNED_TRANSFER && pinned_transfers_are_needless(reporter))
    return "keep it on the device in a store or as a constant, or work on it in slices, so that copies overlap";
  if (cause != CAUSE_TINY_LAUNCHES || !reporter->plan->preparing_may_help) return ADVICE[cause].cure;
  FOR_EACH (part, reporter->path)
    if (part->cause == cause && reporter->plan->program->ops.items[part->op].kind == OP_KERNEL)
      return "call kedge_plan_prepare, so that runs which are not traced merge kernels and start them early, or give "
             "each node more work";
  return ADVICE[cause].cure;
}

static void put_limits(reporter_t *reporter) {
  uint64_t spent_on[CAUSES] = {0};
  FOR_EACH (part, reporter->path) spent_on[part->cause] += part->ns;
  for (bool first = true;; first = false) {
    cause_t worst = CAUSE_KERNEL;
    for (cause_t cause = worst; cause < CAUSES; cause++)
      if (spent_on[cause] > spent_on[worst]) worst = cause;
    int share = percent(spent_on[worst], reporter->total);
    if (share < (first ? 1 : LEAST_PERCENT_OF_LIMIT)) return;
    fprintf(reporter->out, "%s: %d%% of the critical path %s", first ? "Main limit" : "Next limit", share,
            ADVICE[worst].does);
    if (worst != CAUSE_EARLIER_RUN && worst != CAUSE_CONSTANTS && worst != CAUSE_HAND_OVER)
      put_most_blamed(reporter, worst);
    fprintf(reporter->out, ": %s\n", cure_for(reporter, worst));
    spent_on[worst] = 0;
  }
}

/* How busy --------------------------------------------------------------------------------------------------------- */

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

static void put_busy(reporter_t *reporter) {
  const timeline_t *times = reporter->times;
  intervals_t all = {0};
  uint64_t devices = 0, on_workers = 0, on_loop = 0, total = reporter->total;
  ARRAY_RESERVE(&reporter->arena, all, times->program->ops.count);
  for (uint32_t i = 0; i < times->program->ops.count; i++) {
    const operation_t *op = &times->program->ops.items[i];
    const op_time_t *time = &times->ops[i];
    if (!op_worked(times, i)) continue;
    /* Where a worker runs an enqueue node, both it and the device count as busy. */
    bool on_host = op->segment == NONE, on_device = !on_host || op->kind == OP_ENQUEUE;
    uint8_t work = WORK_HOST;
    if (on_device) work = op->kind == OP_COPY ? WORK_COPIES : WORK_KERNELS;
    all.items[all.count++] = (interval_t){time->start, op_released(time), work, op->memory};
    if (on_host && time->worker == THREAD_OF_LOOP) on_loop += op_released(time) - time->start;
    else if (on_host) on_workers += op_released(time) - time->start;
    if (on_device) devices |= bit(op->memory);
  }
  qsort(all.items, all.count, sizeof(interval_t), compare_intervals);

  fputs("Busy with this run:\n", reporter->out);
  for (int device = 0; device < MAX_DEVICES; device++)
    if (devices & bit(device))
      fprintf(reporter->out, "  device %d: %d%% (kernels %d%%, copies %d%%)\n", device,
              percent(covered(all, WORK_DEVICE, device), total), percent(covered(all, WORK_KERNELS, device), total),
              percent(covered(all, WORK_COPIES, device), total));
  fprintf(reporter->out, "  %d worker%s: %d%%\n", times->workers, plural(times->workers),
          percent(on_workers, total * times->workers));
  if (on_loop) fprintf(reporter->out, "  the loop's thread: %d%%\n", percent(on_loop, total));
  fprintf(reporter->out, "Overlap: host and device work for %d%% of the run, kernels and copies for %d%%\n",
          percent(overlap(all, WORK_HOST, WORK_DEVICE), total),
          percent(overlap(all, WORK_KERNELS, WORK_COPIES), total));
}

/* The whole -------------------------------------------------------------------------------------------------------- */

/* If `times` is NULL, this counts all that the program would move. Otherwise it leaves out what failed or was skipped.
 */
static void put_moved(FILE *out, const program_t *program, const timeline_t *times) {
  size_t up = 0, down = 0, across = 0, pageable = 0;
  FOR_EACH (op, program->ops) {
    if (op->kind != OP_COPY || (times && times->ops[op - program->ops.items].outcome)) continue;
    route_t route = copy_route(program, op);
    if (route.from == route.to || (!memory_is_device(route.from) && !memory_is_device(route.to))) continue;
    if (!memory_is_device(route.from)) up += route.bytes;
    else if (!memory_is_device(route.to)) down += route.bytes;
    else across += route.bytes;
    if (route.from == MEMORY_PAGEABLE || route.to == MEMORY_PAGEABLE) pageable += route.bytes;
  }
  fprintf(out, "%s: %s to devices, %s to the host, %s between devices", times ? "Moved" : "Each run moves",
          bytes_label(up).text, bytes_label(down).text, bytes_label(across).text);
  if (pageable) fprintf(out, "; %s of it pageable", bytes_label(pageable).text);
  fputc('\n', out);
  if (program->evictions.count)
    fprintf(out, "Its data does not fit in its memory, and streams through it in %u replicas.\n",
            program->evictions.count);
}

static void put_heading(const reporter_t *reporter) {
  const timeline_t *times = reporter->times;
  size_t outcomes[OUTCOME_SKIPPED + 1] = {0};
  for (uint32_t i = 0; i < times->program->ops.count; i++) outcomes[times->ops[i].outcome]++;
  fprintf(reporter->out, "Run %" PRIu64 " took %s", times->sequence, time_label(reporter->total).text);
  if (outcomes[OUTCOME_FINE] < times->program->ops.count)
    fprintf(reporter->out, "; of its operations %zu failed and %zu were skipped", outcomes[OUTCOME_FAILED],
            outcomes[OUTCOME_SKIPPED]);
  fputs(".\n", reporter->out);
}

static void put_traced_report(void *context) {
  reporter_t *reporter = context;
  reporter->path = path_find(reporter->times, &reporter->arena);
  put_heading(reporter);
  put_limits(reporter);
  put_path(reporter);
  put_busy(reporter);
  put_moved(reporter->out, reporter->times->program, reporter->times);
  report_put_homes(reporter->times->program, reporter->times, &reporter->arena, reporter->out);
  report_put_kernels(reporter->plan, &reporter->arena, reporter->out);
}

static void put_untraced_report(void *context) {
  reporter_t *reporter = context;
  const program_t *program = reporter->plan->program;
  size_t memory_edges = 0;
  FOR_EACH (edge, program->edges)
    if (edge->reason == REASON_MEMORY) memory_edges++;
  fprintf(reporter->out, "Nodes: %u; launches: %u; segments: %u; edges added by the memory limit: %zu\n",
          program->declared->nodes.count, program->launches.count, program->segments.count, memory_edges);
  put_moved(reporter->out, program, NULL);
  report_put_homes(program, NULL, &reporter->arena, reporter->out);
  report_put_kernels(reporter->plan, &reporter->arena, reporter->out);
  report_suggest_preparing(reporter->plan, reporter->out);
  fputs("It was not traced. For its critical path and main limit, submit with `.trace = true`, or set KEDGE_REPORT.\n",
        reporter->out);
}

static kedge_status write_under_trap(reporter_t *reporter, void (*put)(void *), kedge_error *error) {
  reporter->arena.trap = &reporter->trap;
  kedge_status status = trap_call(&reporter->trap, put, reporter);
  arena_clear(&reporter->arena);
  return status ? error_copy(error, &reporter->trap.error) : text_finish(reporter->out, "the report", error);
}

kedge_status report_write(const reported_plan_t *plan, const timeline_t *times, FILE *out, kedge_error *error) {
  reporter_t reporter = {
      .plan = plan, .times = times, .out = out, .total = MAX(times->ended, times->submitted) - times->submitted};
  return write_under_trap(&reporter, put_traced_report, error);
}

kedge_status report_write_untraced(const reported_plan_t *plan, uint64_t sequence, const kedge_error *result, FILE *out,
                                   kedge_error *error) {
  fprintf(out, "Run %" PRIu64 " has finished with %s", sequence, kedge_status_name(result->status));
  if (result->status) {
    fputs(": ", out);
    text_put_plain(out, result->message);
  }
  fputs(".\n", out);
  return write_under_trap(&(reporter_t){.plan = plan, .out = out}, put_untraced_report, error);
}
