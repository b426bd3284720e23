/* A gate holds a callback or a kernel until the test opens it, and records what became of the node. */
#ifndef GATE_H
#define GATE_H

#include "fixture.h"

/* In pinned memory, where kernels reach it. Allocating may wait for the device: make gates before submitting. */
typedef struct {
  volatile int closed, arrivals;
  volatile int gave_up;        /* a node waits PATIENCE_MS at most, so that no fault can hang a GPU */
  volatile int seen;           /* the first element that the node read */
  volatile int skips, cancels; /* calls of a callback's on_skip and on_cancel */
  volatile int result;         /* what a callback returns */
  kedge_task *tasks[16];       /* pending ones, by run index */
} gate_t;

gate_t *new_gate(void); /* open */
gate_t *gate_closed(void);
gate_t *gate_returning(int result);

void gate_close(gate_t *); /* and forgets earlier arrivals */
void gate_open(gate_t *);
void gate_pass(gate_t *); /* what a callback does */

/* Each waits, and ends the test if its patience runs out. */
void await_count(const volatile int *counter, int count);
void await_arrival(const gate_t *);
kedge_task *await_task(gate_t *, int run_index);

/* Each runs the plan once while it holds the first node: the second must wait for it, or must not. */
void expect_ordered(kedge_plan *, gate_t *first, gate_t *second);
void expect_unordered(kedge_plan *, gate_t *first, gate_t *second);

#endif
