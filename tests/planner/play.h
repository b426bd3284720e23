/* Plays a finished program through the planner's cost model. docs/simulation.md describes the rules. */
#ifndef KEDGE_TESTS_PLAY_H
#define KEDGE_TESTS_PLAY_H

#include "scene.h"

/* The microseconds that one run of a planned scene takes; infinite if it would hang. */
double scene_play(scene_t *);

#endif
