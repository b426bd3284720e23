/* A fiber is a stack on which a thread can leave a function in the middle, and come back to it later. Each fiber is
 * used by only one thread, so code on it finds that thread's thread-local variables. */
#ifndef KEDGE_BACKEND_CPU_FIBER_H
#define KEDGE_BACKEND_CPU_FIBER_H

#include <setjmp.h>
#include <stdbool.h>
#include <ucontext.h>

/* One that is all zero stands for the thread's own stack. */
typedef struct fiber {
  struct fiber *next_idle, *made_before; /* for the owner's lists */
  bool is_new;                           /* It has not yet run, so `registers` is not set. */
  jmp_buf registers;
  ucontext_t context;
  void (*entry)(void *);
  void *argument;
  void *mapping; /* which holds the stack and this struct */

  /* These are for AddressSanitizer. */
  const void *stack;
  size_t stack_bytes;
  void *fake_stack;
  struct fiber *resumed_by;
  bool must_end;
} fiber_t;

/* The first switch to the fiber calls `entry`, which must not return. Returns NULL if memory runs out. */
fiber_t *fiber_create(void (*entry)(void *), void *argument);
/* Frees a fiber wherever it has stopped. */
void fiber_destroy(fiber_t *, fiber_t *running);
/* Returns once some fiber switches back to `running`. */
void fiber_switch(fiber_t *running, fiber_t *to);

#endif
