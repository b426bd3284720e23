#include "inspect/report.h"

#include "inspect/control_words.h"
#include "inspect/report_busy.h"
#include "inspect/report_controls.h"
#include "inspect/report_homes.h"
#include "inspect/report_kernels.h"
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
    [CAUSE_SIZES] = {"", "reads sizes and conditions for ", "give each node more work, or take sizes from params"},
    [CAUSE_CONTROL] = {"driven by the host", "goes on the host's driving of ",
                       "give each iteration more work; in a run that is not traced, a device may run it by itself"},
    [CAUSE_CHECK] = {"check mode", "checks ", "measure without check mode"},
    [CAUSE_WORKERS] =
        {"no free worker", "waits for a free worker for ",
         "raise `workers` or KEDGE_WORKERS, have fewer runs in flight, or return KEDGE_PENDING rather than block"},
    [CAUSE_EVENT_LOOP] = {"not dispatched", "waits for the event loop to dispatch ",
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
    [CAUSE_UNTRACED] = {"not traced", "", ""}, /* It is never a limit. */
};

typedef struct {
  trap_t trap;
  arena_t arena;
  const reported_plan_t *plan;
  const timeline_t *times; /* NULL for a run that was not traced */
  FILE *out;
  uint64_t total;
  path_t path;
  timelines_t timelines;
} reporter_t;

/* The critical path ------------------------------------------------------------------------------------------------ */

static const operation_t *op_of(const path_part_t *part) { return &part->scope->program->ops.items[part->op]; }

static label_t subject_of(const path_part_t *part) {
  return part->op == NONE ? words_label("the run") : op_title(part->scope->program, part->op);
}

/* The parts of a loop or a branch itself are the gaps around its iterations, so their count would tell nothing. */
static void put_line(const reporter_t *reporter, const path_part_t *first, uint32_t count, uint64_t ns) {
  bool is_control = !first->waits && op_of(first)->kind == OP_CONTROL;
  fprintf(reporter->out, "  %9s %3d%%  %s", time_label(ns).text, percent(ns, reporter->total),
          first->waits ? "wait of " : "");
  text_put_plain(reporter->out, subject_of(first).text);
  if (!first->waits && !is_control) fprintf(reporter->out, " on %s", site_label(op_of(first)->memory).text);
  if (first->op == NONE || !op_is_loop_test(first->scope->program, op_of(first)))
    scope_put_place(reporter->out, first->scope);
  if (count > 1 && !is_control) fprintf(reporter->out, ", %u times", count);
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
      else if (first->cause != next->cause || first->waits != next->waits || first->scope != next->scope ||
               strcmp(subject_of(first).text, subject_of(next).text) != 0)
        break;
      *count += next->count;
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
static label_t blamed_for(const path_part_t *part) {
  if (part->op == NONE) return subject_of(part);
  bool crosses = part->cause >= CAUSE_PAGEABLE_UPLOAD && part->cause <= CAUSE_PEER_TRANSFER;
  return crosses ? copied_label(part->scope->program, op_of(part)) : op_label(part->scope->program, part->op);
}

/* Names the node or buffer that has most of the cause's time, and counts the others. */
static void put_most_blamed(reporter_t *reporter, cause_t cause) {
  ARRAY(share_t) shares = {0};
  ARRAY_RESERVE(&reporter->arena, shares, 1);
  FOR_EACH (part, reporter->path)
    if (part->cause == cause) ARRAY_PUSH(&reporter->arena, shares, (share_t){blamed_for(part), part->ns});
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
  const bool *could_stay = report_homes_could_stay(reporter->plan, &reporter->arena);
  FOR_EACH (part, reporter->path) {
    if (part->cause != CAUSE_PINNED_TRANSFER) continue;
    const program_t *program = part->scope->program;
    uint32_t buffer = op_use(program, op_of(part), 0)->buffer;
    if (buffer < program->declared->buffers.count && could_stay[buffer_number(program->declared, buffer)]) return true;
  }
  return false;
}

/* Data that the host uses cannot stay on the device. Preparing does nothing for fills, folds and enqueue nodes. */
static const char *cure_for(reporter_t *reporter, cause_t cause) {
  if (cause == CAUSE_PINNED_TRANSFER && pinned_transfers_are_needless(reporter))
    return "keep it on the device in a store or as a constant, or work on it in slices, so that copies overlap";
  if (cause != CAUSE_TINY_LAUNCHES || !reporter->plan->preparing_may_help) return ADVICE[cause].cure;
  FOR_EACH (part, reporter->path)
    if (part->cause == cause && op_of(part)->kind == OP_KERNEL)
      return "call kedge_plan_prepare, so that runs which are not traced merge kernels and start them early, or give "
             "each node more work";
  return ADVICE[cause].cure;
}

/* The shares are of the part of the path that was traced. */
static void put_limits(reporter_t *reporter) {
  uint64_t spent_on[CAUSES] = {0};
  FOR_EACH (part, reporter->path) spent_on[part->cause] += part->ns;
  uint64_t traced = reporter->total - spent_on[CAUSE_UNTRACED];
  spent_on[CAUSE_UNTRACED] = 0;
  for (bool first = true;; first = false) {
    cause_t worst = CAUSE_KERNEL;
    for (cause_t cause = worst; cause < CAUSES; cause++)
      if (spent_on[cause] > spent_on[worst]) worst = cause;
    int share = percent(spent_on[worst], traced);
    if (share < (first ? 1 : LEAST_PERCENT_OF_LIMIT)) return;
    fprintf(reporter->out, "%s: %d%% of the critical path %s", first ? "Main limit" : "Next limit", share,
            ADVICE[worst].does);
    if (worst != CAUSE_EARLIER_RUN && worst != CAUSE_CONSTANTS && worst != CAUSE_HAND_OVER)
      put_most_blamed(reporter, worst);
    fprintf(reporter->out, ": %s\n", cure_for(reporter, worst));
    spent_on[worst] = 0;
  }
}

/* Bytes moved ------------------------------------------------------------------------------------------------------ */

typedef struct {
  size_t up, down, across, pageable;
} moved_t;

static void add_moved(moved_t *moved, const program_t *program, const operation_t *op, size_t times) {
  if (op->kind != OP_COPY) return;
  route_t route = copy_route(program, op);
  size_t bytes = route.bytes * times;
  if (route.from == route.to || (!memory_is_device(route.from) && !memory_is_device(route.to))) return;
  if (!memory_is_device(route.from)) moved->up += bytes;
  else if (!memory_is_device(route.to)) moved->down += bytes;
  else moved->across += bytes;
  if (route.from == MEMORY_PAGEABLE || route.to == MEMORY_PAGEABLE) moved->pageable += bytes;
}

/* Counts what each scope moves as often as it began, less what the timelines show to have failed or been skipped. */
static void put_moved(const reporter_t *reporter) {
  moved_t planned = {0}, missed = {0};
  size_t evictions = 0;
  FOR_EACH (scope, reporter->plan->scopes) {
    FOR_EACH (op, scope->program->ops) add_moved(&planned, scope->program, op, scope_runs(scope));
    evictions += scope->program->evictions.count;
  }
  FOR_EACH (timeline, reporter->timelines) {
    const program_t *program = (*timeline)->program;
    FOR_EACH (op, program->ops)
      if ((*timeline)->ops[op - program->ops.items].outcome) add_moved(&missed, program, op, 1);
  }
  const char *untraced = reporter->plan->scopes.count > 1 ? "A run with these iterations moves" : "Each run moves";
  FILE *out = reporter->out;
  fprintf(out, "%s: %s to devices, %s to the host, %s between devices", reporter->times ? "Moved" : untraced,
          bytes_label(planned.up - missed.up).text, bytes_label(planned.down - missed.down).text,
          bytes_label(planned.across - missed.across).text);
  if (planned.pageable > missed.pageable)
    fprintf(out, "; %s of it pageable", bytes_label(planned.pageable - missed.pageable).text);
  fputc('\n', out);
  if (evictions)
    fprintf(out, "Its data does not fit in its memory, and streams through it in %zu replicas.\n", evictions);
}

/* The whole -------------------------------------------------------------------------------------------------------- */

static void list_timelines(reporter_t *reporter) {
  ARRAY_PUSH(&reporter->arena, reporter->timelines, reporter->times);
  for (uint32_t i = 0; i < reporter->timelines.count; i++)
    for (const timeline_t *inner = reporter->timelines.items[i]->first_inner; inner; inner = inner->next)
      ARRAY_PUSH(&reporter->arena, reporter->timelines, inner);
}

static void put_heading(const reporter_t *reporter) {
  const timeline_t *times = reporter->times;
  size_t outcomes[OUTCOME_SKIPPED + 1] = {0};
  FOR_EACH (timeline, reporter->timelines)
    for (uint32_t i = 0; i < (*timeline)->program->ops.count; i++) outcomes[(*timeline)->ops[i].outcome]++;
  fprintf(reporter->out, "Run %" PRIu64 " took %s", times->sequence, time_label(reporter->total).text);
  if (outcomes[OUTCOME_FAILED] || outcomes[OUTCOME_SKIPPED])
    fprintf(reporter->out, "; of its operations %zu failed and %zu were skipped", outcomes[OUTCOME_FAILED],
            outcomes[OUTCOME_SKIPPED]);
  fputs(".\n", reporter->out);
  size_t left_out = timeline_left_out(times);
  if (left_out)
    fprintf(reporter->out,
            "Its trace was full after %s, and leaves out %zu iteration%s. "
            "The limits and how busy it was are for the part that was traced.\n",
            time_label(times->untraced_from - times->submitted).text, left_out, plural(left_out));
}

static void put_traced_report(void *context) {
  reporter_t *reporter = context;
  list_timelines(reporter);
  reporter->path = path_find(reporter->plan, reporter->times, &reporter->arena);
  put_heading(reporter);
  put_limits(reporter);
  put_path(reporter);
  report_put_busy(&reporter->timelines, reporter->total, &reporter->arena, reporter->out);
  report_put_controls(reporter->plan, reporter->out);
  put_moved(reporter);
  report_put_homes(reporter->plan, reporter->times, &reporter->arena, reporter->out);
  report_put_kernels(reporter->plan, &reporter->arena, reporter->out);
}

/* Each body counts once, as in kedge_plan_describe. */
static void put_counts(const reported_plan_t *plan, FILE *out) {
  size_t launches = 0, segments = 0, memory_edges = 0;
  FOR_EACH (scope, plan->scopes) {
    launches += scope->program->launches.count;
    segments += scope->program->segments.count;
    FOR_EACH (edge, scope->program->edges)
      if (edge->reason == REASON_MEMORY) memory_edges++;
  }
  fprintf(out, "Nodes: %u; launches: %zu; segments: %zu; edges added by the memory limit: %zu\n",
          reported_graph(plan)->nodes.count, launches, segments, memory_edges);
}

static void put_untraced_report(void *context) {
  reporter_t *reporter = context;
  put_counts(reporter->plan, reporter->out);
  report_put_controls(reporter->plan, reporter->out);
  put_moved(reporter);
  report_put_homes(reporter->plan, NULL, &reporter->arena, reporter->out);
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
