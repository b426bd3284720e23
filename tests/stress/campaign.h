/* Trying a range of seeds, and counting what their graphs had in them. */
#ifndef CAMPAIGN_H
#define CAMPAIGN_H

#include "play.h"

enum { MOST_FEATURES = 120 };

typedef struct {
  int count;
  struct {
    const char *name;
    uint64_t times;
  } features[MOST_FEATURES];
} tally_t;

/* Counts the features of one recipe. The tally names every feature, met or not, and always in the same order. */
void tally_add(tally_t *, const recipe_t *, const record_t *, const verdict_t *);
void tally_add_script(tally_t *, const script_t *, const played_t *);
void tally_print(const tally_t *, FILE *);

typedef enum {
  TRY_ALL,    /* Each seed gives a plan, and a few give a script too. */
  TRY_LIVE,   /* Each seed gives a script and no plan. */
  TRY_DYNAMIC /* Only the plans that have a loop, a branch or a late size are run. */
} selection_t;

typedef struct {
  uint64_t first_seed, count;
  int threads;
  selection_t selection;
  uint64_t report_every; /* how many graphs lie between lines of progress; 0 for no such lines */
  atomic_uint_fast64_t begun;
  uint64_t ended, failures;
  kedge_backend backend;
  tally_t tally, live_tally;
} campaign_t;

enum { MOST_THREADS = 64 };

/* Prints the seed and the shrunk graph of each failure, and stops after a few. */
void campaign_run(campaign_t *);

#endif
