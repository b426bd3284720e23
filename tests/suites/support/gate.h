/* A gate holds a callback or a kernel until the test opens it, and records what became of the node. */
#ifndef GATE_H
#define GATE_H

#include "fixture.h"

/* A gate lies in pinned memory, so that kernels can reach it. Allocating that may wait for the device, so make all
 * gates before submitting a run. */
typedef struct {
  volatile int closed, arrivals;
  volatile int gave_up;        /* set by a node that has waited PATIENCE_MS, so that no bug can hang a GPU */
  volatile int seen;           /* the first element that the node read */
  volatile int skips, cancels; /* calls of a callback's on_skip and on_cancel */
  volatile int result;         /* what a callback returns */
  kedge_task *tasks[16];       /* the pending tasks, by run index */
} gate_t;

gate_t *new_gate(void); /* starts open */
gate_t *gate_closed(void);
gate_t *gate_returning(int result);

void gate_close(gate_t *); /* also resets the count of arrivals */
void gate_open(gate_t *);
void gate_pass(gate_t *); /* called by a callback: counts its arrival, and waits until the gate is open */

/* Each of these waits, and ends the test if that takes longer than PATIENCE_MS. */
void await_count(const volatile int *counter, int count);
void await_arrival(const gate_t *);
kedge_task *await_task(gate_t *, int run_index);

/* These run the plan once, and hold the first node at its gate. In expect_ordered the second node must wait meanwhile.
 * In expect_unordered it must arrive at its own gate. */
void expect_ordered(kedge_plan *, gate_t *first, gate_t *second);
void expect_unordered(kedge_plan *, gate_t *first, gate_t *second);

#endif
