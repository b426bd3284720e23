#include "inspect/report_replay.h"

#include "inspect/text.h"
#include "inspect/words.h"

void replay_failures_add(replay_failures_t *failures, uint32_t segment, const char *reason) {
  uint32_t at = 0;
  while (at < failures->count && failures->items[at].segment != segment) at++;
  if (at == MOST_REPLAY_FAILURES) {
    failures->unlisted++;
    return;
  }
  failures->count = MAX(failures->count, at + 1);
  failures->items[at].segment = segment;
  failures->items[at].times++;
  (void)snprintf(failures->items[at].reason, sizeof failures->items[at].reason, "%s", reason);
}

kedge_status replay_failures_write(const replay_failures_t *failures, const program_t *program, FILE *out,
                                   kedge_error *error) {
  for (uint32_t i = 0; i < failures->count; i++) {
    const segment_t *failed = &program->segments.items[failures->items[i].segment];
    size_t times = failures->items[i].times;
    fputs("The segment that starts with ", out);
    text_put_plain(out,
                   op_label(program, launch_member(program, &program->launches.items[failed->launches.first], 0)).text);
    fprintf(out, " could not be replayed %zu time%s in this plan's runs, and went on streams: ", times, plural(times));
    text_put_plain(out, failures->items[i].reason);
    fputs(".\n", out);
  }
  if (failures->unlisted) fprintf(out, "Replays of other segments that failed: %zu.\n", failures->unlisted);
  return text_finish(out, "the report", error);
}
