/* One live graph from its opening to its destruction, on a scenario's runtime, pinned memory and store. */
#ifndef FAULTS_LIVE_PLAY_H
#define FAULTS_LIVE_PLAY_H

#include "scenario.h"

/* Returns the graph's error. A wrong result, or a `release` that is not called once, ends the program. */
kedge_status live_play(scenario_t *);

#endif
