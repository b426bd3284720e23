/* Runs random graphs, and compares each with a serial interpreter. KEDGE_BACKEND, _VERIFY and _CHECK apply. */
#include "campaign.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static campaign_t wanted = {.first_seed = 1, .count = 10000, .report_every = 10000};

/* A crash or a hang cannot be shrunk, but its seed is among the last that were begun. */
static void name_last_seed(int number) {
  char line[] = "stress: the last seed begun was 00000000000000000000\n";
  uint64_t begun = atomic_load(&wanted.begun);
  uint64_t seed = wanted.first_seed + (begun < wanted.count ? begun : wanted.count) - 1;
  for (char *digit = line + sizeof line - 3; seed; seed /= 10) *digit-- = (char)('0' + seed % 10);
  if (write(STDERR_FILENO, line, sizeof line - 1) < 0) _Exit(EXIT_FAILURE);
  signal(number, SIG_DFL);
  raise(number);
}

static bool parse(const char *text, uint64_t *number) {
  char *end;
  errno = 0;
  *number = strtoull(text, &end, 10);
  return *text >= '0' && *text <= '9' && !*end && !errno;
}

int main(int count, char **arguments) {
  uint64_t threads = 1, *numbers[] = {&wanted.first_seed, &wanted.count, &threads};
  if (count > 1 && strcmp(arguments[1], "--live") == 0) wanted.selection = TRY_LIVE;
  if (count > 1 && strcmp(arguments[1], "--dynamic") == 0) wanted.selection = TRY_DYNAMIC;
  const int first = wanted.selection == TRY_ALL ? 1 : 2;
  bool understood = count <= first + 3;
  for (int i = first; understood && i < count; i++) understood = parse(arguments[i], numbers[i - first]);
  if (!understood || !threads || threads > MOST_THREADS) {
    fprintf(stderr, "usage: %s [--live | --dynamic] [FIRST_SEED [COUNT [THREADS]]], with 1 to %d threads\n",
            arguments[0], MOST_THREADS);
    return 2;
  }
  wanted.threads = (int)threads;
  signal(SIGABRT, name_last_seed);
  signal(SIGSEGV, name_last_seed);

  uint64_t began = uv_hrtime();
  campaign_run(&wanted);
  printf("%s on %s in %.1f s: failures=%" PRIu64, wanted.failures ? "FAILED" : "passed",
         wanted.backend == KEDGE_BACKEND_CUDA ? "cuda" : "cpu", (double)(uv_hrtime() - began) / 1e9, wanted.failures);
  tally_print(&wanted.tally, stdout);
  fputs("live:", stdout);
  tally_print(&wanted.live_tally, stdout);
  return wanted.failures != 0;
}
