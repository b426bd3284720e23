#include "inspect/report_replay.h"

#include "inspect/control_words.h"
#include "inspect/text.h"
#include "inspect/words.h"

static void add_times(replay_failures_t *failures, uint32_t scope, uint32_t segment, size_t times, const char *reason) {
  uint32_t at = 0;
  while (at < failures->count && (failures->items[at].scope != scope || failures->items[at].segment != segment)) at++;
  if (at == MOST_REPLAY_FAILURES) {
    failures->unlisted += times;
    return;
  }
  failures->count = MAX(failures->count, at + 1);
  failures->items[at].scope = scope;
  failures->items[at].segment = segment;
  failures->items[at].times += times;
  (void)snprintf(failures->items[at].reason, sizeof failures->items[at].reason, "%s", reason);
}

void replay_failures_add(replay_failures_t *failures, uint32_t segment, const char *reason) {
  add_times(failures, 0, segment, 1, reason);
}

void replay_failures_merge(replay_failures_t *all, const replay_failures_t *of_plan, uint32_t scope) {
  for (uint32_t i = 0; i < of_plan->count; i++)
    add_times(all, scope, of_plan->items[i].segment, of_plan->items[i].times, of_plan->items[i].reason);
  all->unlisted += of_plan->unlisted;
}

kedge_status replay_failures_write(const replay_failures_t *failures, const reported_plan_t *plan, FILE *out,
                                   kedge_error *error) {
  for (uint32_t i = 0; i < failures->count; i++) {
    const reported_scope_t *scope = &plan->scopes.items[failures->items[i].scope];
    const program_t *program = scope->program;
    const segment_t *failed = &program->segments.items[failures->items[i].segment];
    size_t times = failures->items[i].times;
    fputs("The segment that starts with ", out);
    text_put_plain(out,
                   op_label(program, launch_member(program, &program->launches.items[failed->launches.first], 0)).text);
    scope_put_place(out, scope);
    fprintf(out, " could not be replayed %zu time%s in this plan's runs, and went on streams: ", times, plural(times));
    text_put_plain(out, failures->items[i].reason);
    fputs(".\n", out);
  }
  if (failures->unlisted) fprintf(out, "Replays of other segments that failed: %zu.\n", failures->unlisted);
  return text_finish(out, "the report", error);
}
