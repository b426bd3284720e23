/* The runtime and the graph that a test works on. Each test runs in a process of its own. Whatever it makes through
 * these functions is freed when its case or the test ends. */
#ifndef FIXTURE_H
#define FIXTURE_H

#include "expect.h"

enum {
  RUNS = 3, /* a plan's first run goes on streams, its second builds CUDA Graphs, and its third finds them built */
  WORKERS = 4,
  DEVICES = 3,
  PATIENCE_MS = 15000, /* how long to wait for something that must happen */
  GRACE_MS = 2         /* how long to watch for something that must not happen */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare names. */
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define FOR_RANGE(i, end) for (int i = 0; i < (int)(end); i++)
#define FOR_EACH(item, array) for (__typeof__(&*(array)) item = (array); item < (array) + LENGTH(array); item++)
/* NOLINTEND(bugprone-macro-parentheses) */

extern kedge_runtime *runtime;
extern kedge_graph *graph;

void fixture_open(void);
void fixture_open_devices(void); /* gives the runtime at least DEVICES devices */
void fixture_close(void);

/* These replace the global `graph` or `runtime`. The earlier one stays valid. */
void new_graph(void);
void use_runtime(const kedge_runtime_desc *);
void use_devices(int count); /* if there are fewer devices, opens the first one `count` times */

kedge_device_info describe_device(int index);
bool on_cuda(void);

/* KEDGE_REWRITE=1 prepares every plan, so that not even its first run goes on streams. */
bool plans_are_prepared(void);
static inline int first_runs_streamed(void) { return plans_are_prepared() ? 0 : 1; }
bool check_mode_is_on(void); /* for every runtime, by KEDGE_CHECK=1 */

/* Calls undo(object) when the case or the test ends. The latest cleanup runs first. */
void defer(void (*undo)(void *), void *object);
void forget(const void *object); /* cancels that cleanup, for a test that destroys the object itself */

/* Names the next case of a table-driven test. Frees all that the previous case made, and starts a new graph. */
void begin_case(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Most tests loop over where a node runs, which is called its side, and where a home lies. The three sides are the
 * host, the first device and the last device. If there is only one device, the third side leaves the kernel unplaced.
 * The three homes are pageable, pinned, and on the last device. */
enum { SIDES = 3, SIDE_PAIRS = SIDES * SIDES, HOMES = 3, HOME_PAIRS = HOMES * HOMES };
typedef struct {
  kedge_place first, second;
} place_pair_t;

kedge_place side(int index);
kedge_place home_place(int index);

/* These begin a case that is named for the side, the home or the pair with this index, and return its places. */
kedge_place begin_side(int index);
kedge_place begin_home(int index);
place_pair_t begin_sides(int index);
place_pair_t begin_homes(int index);

kedge_store *make_store(const kedge_store_desc *); /* ends the test if kedge refuses */

/* Plans and runs. Each ends the test if kedge refuses. */
kedge_plan *make_plan(const kedge_plan_desc *);
kedge_plan_info describe(const kedge_plan *);
kedge_run *submit_with(kedge_plan *, const kedge_run_desc *);
kedge_run *submit(kedge_plan *);
void expect_end(kedge_run *, kedge_status); /* leaves the run's error in last_error */
void expect_unfinished(kedge_run *);        /* the run must still be live after GRACE_MS */
void finish(kedge_run *);                   /* waits for the run, which must succeed */
void run_once(kedge_plan *);

/* Planning must refuse the graph and quote these names, of which either may be NULL. Starts a new graph. */
void expect_refusal(kedge_status, const char *node, const char *buffer);

#endif
