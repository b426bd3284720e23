#include "inspect/report_live.h"

#include "inspect/text.h"

#include <inttypes.h>

static size_t place_of(size_t nth) {
  return nth < LINKS_AT_EACH_END ? nth : LINKS_AT_EACH_END + nth % LINKS_AT_EACH_END;
}

void snapshot_extend(snapshot_t *snapshot, wait_link_t next) { snapshot->chain[place_of(snapshot->length++)] = next; }

void snapshot_add_other(snapshot_t *snapshot, wait_link_t other) {
  if (snapshot->other_count < MOST_OTHER_LINKS) snapshot->others[snapshot->other_count] = other;
  snapshot->other_count++;
}

static void put_link(FILE *out, const wait_link_t *link, uint64_t asked_about) {
  static const char SAYS[WAIT_REASONS][120] = {
      [WAIT_FOLLOWS] = "waits for",
      [WAIT_CROSS_RUN] = "shares a home or a token with the run before, and waits for",
      [WAIT_TURN] = "is queued, and starts after",
      [WAIT_SLOT] = "is queued, since max_in_flight runs are live, and waits for",
      [WAIT_HOMES] = "shares a home or a slot with an earlier run, and waits for",
      [WAIT_DEVICE_BEHIND] = "is launched, and not yet seen to end; on the device it follows",
      [WAIT_PENDING] = "is pending: it returned KEDGE_PENDING, and no one has called kedge_task_finish",
      [WAIT_RUNNING] = "is running",
      [WAIT_WORKER] = "is ready, and waits for a free worker",
      [WAIT_LOOP] = "is due on_loop, but the thread that opened the runtime has not called kedge_runtime_dispatch",
      [WAIT_LAUNCHING] = "is being launched",
      [WAIT_DEVICE] = "is launched, and not yet seen to end",
      [WAIT_UNSEEN] = "is not yet seen to end",
      [WAIT_STREAM] = "starts after work on the host's streams of `after`, which is not yet seen to end",
      [WAIT_CONSTANTS] = "waits for its constants to be loaded, which needs a free worker",
      [WAIT_MOVING] = "waits for nothing, and is about to go on",
  };
  fputs("  ", out);
  text_put_plain(out, link->subject.text);
  if (!*link->subject.text) fprintf(out, "run %" PRIu64, link->sequence);
  else if (link->sequence != asked_about) fprintf(out, " of run %" PRIu64, link->sequence);
  if (link->has_iteration) fprintf(out, ", in iteration %zu,", link->iteration);
  fprintf(out, " %s\n", SAYS[link->kind]);
}

static void put_circle(FILE *out, const wait_link_t *submitter, uint64_t submitted) {
  fputs("Likely deadlock: ", out);
  text_put_plain(out, submitter->subject.text);
  fprintf(out, " of run %" PRIu64 " submitted run %" PRIu64 ", which waits for run %" PRIu64 ".\n", submitter->sequence,
          submitted, submitter->sequence);
  fprintf(out,
          "  If the task stays pending until run %" PRIu64
          " ends, neither can end. Submit another plan, which shares no "
          "home with this run that either writes.\n",
          submitted);
}

kedge_status snapshot_write(const snapshot_t *snapshot, FILE *out, kedge_error *error) {
  uint64_t sequence = snapshot->chain[0].sequence;
  fprintf(out, "Run %" PRIu64 " has not ended:\n", sequence);
  for (size_t i = 0; i < snapshot->length; i++) {
    if (i == LINKS_AT_EACH_END && snapshot->length > COUNT_OF(snapshot->chain)) {
      fprintf(out, "  a chain of %zu more, which waits for\n", snapshot->length - COUNT_OF(snapshot->chain));
      i = snapshot->length - LINKS_AT_EACH_END;
    }
    put_link(out, &snapshot->chain[place_of(i)], sequence);
  }
  if (snapshot->other_count) fputs("Besides:\n", out);
  for (size_t i = 0; i < MIN(snapshot->other_count, MOST_OTHER_LINKS); i++)
    put_link(out, &snapshot->others[i], sequence);
  if (snapshot->other_count > MOST_OTHER_LINKS)
    fprintf(out, "  and %zu more\n", snapshot->other_count - MOST_OTHER_LINKS);
  if (snapshot->submitted) put_circle(out, &snapshot->submitter, snapshot->submitted);
  return text_finish(out, "the report", error);
}
