/* The runtime and the graph that a test works on. Each test is a process, and what it makes here is freed for it. */
#ifndef FIXTURE_H
#define FIXTURE_H

#include "expect.h"

enum {
  RUNS = 3, /* a plan's first run goes on streams, its second builds CUDA Graphs, and its third finds them built */
  WORKERS = 4,
  DEVICES = 3,
  PATIENCE_MS = 15000, /* for what must happen */
  GRACE_MS = 2         /* for what must not */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare names. */
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define FOR_RANGE(i, end) for (int i = 0; i < (int)(end); i++)
#define FOR_EACH(item, array) for (__typeof__(&*(array)) item = (array); item < (array) + LENGTH(array); item++)
/* NOLINTEND(bugprone-macro-parentheses) */

extern kedge_runtime *runtime;
extern kedge_graph *graph;

void fixture_open(void);
void fixture_open_devices(void); /* with at least DEVICES */
void fixture_close(void);

/* Each replaces the global. What was made before stays valid. */
void new_graph(void);
void use_runtime(const kedge_runtime_desc *);
void use_devices(int count); /* unless there are enough, names the first device that many times */

kedge_device_info describe_device(int index);
bool on_cuda(void);

/* Undone in reverse order, when the case or the test ends. */
void defer(void (*undo)(void *), void *thing);
void forget(const void *thing); /* the test destroys it itself */

/* Frees all that the case before made, and starts a new graph. */
void begin_case(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The usual tables. A side is where a node runs: on the host, the first device or the last; with one device the last
 * is an unplaced kernel. A home is pageable, pinned or on the last device. */
enum { SIDES = 3, SIDE_PAIRS = SIDES * SIDES, HOMES = 3, HOME_PAIRS = HOMES * HOMES };
typedef struct {
  kedge_place first, second;
} place_pair_t;

kedge_place side(int index);
kedge_place home_place(int index);
kedge_place begin_side(int index);
kedge_place begin_home(int index);
place_pair_t begin_sides(int index);
place_pair_t begin_homes(int index);

/* Plans and runs. Each ends the test if kedge refuses. */
kedge_plan *make_plan(const kedge_plan_desc *);
kedge_plan_info describe(const kedge_plan *);
kedge_run *submit_with(kedge_plan *, const kedge_run_desc *);
kedge_run *submit(kedge_plan *);
void expect_end(kedge_run *, kedge_status); /* leaves the run's error in last_error */
void expect_unfinished(kedge_run *);        /* gives it GRACE_MS to do what it must not */
void finish(kedge_run *);
void run_once(kedge_plan *);

/* Planning must refuse the graph and quote these names, of which either may be NULL. Starts a new graph. */
void expect_refusal(kedge_status, const char *node, const char *buffer);

#endif
