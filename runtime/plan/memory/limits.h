/* How much memory a plan may take, and what the planner tries when the replicas do not fit.
 *
 * The first attempt at a program evicts nothing. If its replicas cannot be packed within a limit, planning starts over
 * with the first eviction strategy, and after each further failure with the next. Each strategy keeps less in memory
 * than the one before, so that more room is left for gaps between replicas. The last keeps only what one operation
 * uses, and that can always be packed. */
#ifndef KEDGE_PLAN_MEMORY_LIMITS_H
#define KEDGE_PLAN_MEMORY_LIMITS_H

#include "plan/planner.h"

/* The two kinds of host memory share one limit, which goes under the name of pageable memory. */
static inline memory_id_t limited_memory(memory_id_t memory) {
  return memory_is_device(memory) ? memory : MEMORY_PAGEABLE;
}

/* The first of the memories in which an operation has views that is not below `from`, or MEMORY_NONE. They go by their
 * limited_memory. Only a loop, a branch or late sizes can have several. */
memory_id_t next_memory_of(const planner_t *, const operation_t *, unsigned from);

/* NOLINTBEGIN(bugprone-macro-parentheses): this declares its first argument. */
#define FOR_MEMORIES_OF(memory, planner, op)                                       \
  for (memory_id_t memory = next_memory_of(planner, op, 0); memory != MEMORY_NONE; \
       memory = next_memory_of(planner, op, memory + 1U))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The bytes that one slot may allocate. */
size_t limit_of(const planner_t *, memory_id_t);
/* For each memory, the bytes that one slot's replicas should keep to if they can. That leaves room for tables, and for
 * the driver. The array is scratch memory. */
const size_t *limits_preferred(planner_t *);

typedef struct {
  double budget;      /* the share of the available memory that replicas may stay in between their uses */
  bool shares_space;  /* A replica may be larger than an operation's views, so that it serves others too. */
  bool starts_afresh; /* An operation that is past the budget by itself evicts even its own replicas first. */
  bool unneeded_last; /* as for rendezvous_sort */
  /* Results do not go home early. A write-back may copy from a later reader's replica, which would then open early too.
   */
  bool late_write_backs;
} eviction_strategy_t;

/* NULL if this attempt evicts nothing from the memory. */
const eviction_strategy_t *eviction_strategy(const planner_t *, memory_id_t);
/* Has planning start over after this pass, with the memory's next strategy. Returns false if there is none. */
bool eviction_try_harder(planner_t *, memory_id_t);

/* Refuses the plan, since a node needs so many bytes in each slot. `what` says what for. */
_Noreturn void limit_refuse(planner_t *, uint32_t node, memory_id_t, size_t bytes, const char *what, const char *cure);

/* The mean of some sizes, in which each counts by its size. So many small ones do not hide a few large ones. */
typedef struct {
  double sum, sum_of_squares;
} typical_size_t;

static inline void typical_size_add(typical_size_t *typical, size_t size) {
  typical->sum += (double)size;
  typical->sum_of_squares += (double)size * (double)size;
}

static inline double typical_size(typical_size_t typical) {
  return typical.sum > 0 ? typical.sum_of_squares / typical.sum : 0;
}

static inline size_t add_saturating(size_t a, size_t b) { return a + MIN(b, SIZE_MAX - a); }

static inline size_t times_saturating(size_t a, size_t b) { return b && a > SIZE_MAX / b ? SIZE_MAX : a * b; }

#endif
