/* Plans a device loop in two steps. stages.c finds out whether a device can run the loop, and cuts its bodies into
 * stages. decisions.c then writes the decisions, with the help of sizes.c and values.c. */
#ifndef KEDGE_PLAN_DEVICE_LOOP_LOOP_PLANNER_H
#define KEDGE_PLAN_DEVICE_LOOP_LOOP_PLANNER_H

#include "base/hash_table.h"
#include "model/device_loop.h"

typedef uint32_t value_t; /* the index of the instruction that gives it */

typedef struct {
  device_loop_t *loop;
  trap_t trap;
  arena_t *keep, scratch;
  uint32_t **record_of_op; /* for each indirect kernel of each body: the offset of its record in the body's tables */
  value_t *iterations;     /* for each body: the number of the iteration that the decision at hand begins, if any */

  hash_table_t cells_by_hash, values_by_hash;
  uint32_t first_value; /* of the decision at hand, which can use no earlier one */
} loop_planner_t;

/* Ends the planning with the reason why the host must drive the loop. */
#define HOST_DRIVES(planner, ...) trap_fail(&(planner)->trap, KEDGE_ERROR_UNSUPPORTED, __VA_ARGS__)

void write_decisions(loop_planner_t *);

/* values.c. Each function adds an instruction to the decision at hand and returns its value, unless that is known
 * already. */
uint32_t decision_begin(loop_planner_t *); /* returns its index */
void decision_end(loop_planner_t *);
uint32_t cell_new(loop_planner_t *, cell_kind_t);
uint32_t cell_find(loop_planner_t *, cell_t); /* adds it unless there is an equal one */

value_t value_constant(loop_planner_t *, uint64_t); /* for a number that does not depend on the graph's sizes */
value_t value_input(loop_planner_t *, cell_t);
value_t value_load(loop_planner_t *, uint32_t cell); /* what the cell held when the decision first loaded it */
value_t value_clock(loop_planner_t *);
value_t value_of(loop_planner_t *, value_t left, instruction_kind_t, value_t right);
value_t value_compare(loop_planner_t *, kedge_type, value_t left, kedge_comparison, value_t right);
value_t value_read(loop_planner_t *, kedge_type, value_t address, value_t guard);
bool value_is(const loop_planner_t *, value_t, uint64_t constant);

void emit_store(loop_planner_t *, uint32_t cell, value_t, value_t guard);
void emit_write(loop_planner_t *, value_t address, size_t offset, size_t bytes, value_t, value_t guard);
void emit_set(loop_planner_t *, uint32_t handle_cell, value_t truth);

/* Shorthands for values that are unsigned, or truths. */
static inline value_t both(loop_planner_t *planner, value_t a, value_t b) { return value_of(planner, a, DO_AND, b); }
static inline value_t either(loop_planner_t *planner, value_t a, value_t b) { return value_of(planner, a, DO_OR, b); }

static inline value_t is_less(loop_planner_t *planner, value_t a, value_t b) {
  return value_compare(planner, KEDGE_U64, a, KEDGE_LESS, b);
}

static inline value_t is_zero(loop_planner_t *planner, value_t a) {
  return value_compare(planner, KEDGE_U64, a, KEDGE_EQUAL, value_constant(planner, 0));
}

/* sizes.c: does on the device what exec/late_sizes.c and exec/sizes.c do on the host. A check here may fail where the
 * host's would not, since that only hands back. */
typedef struct {
  loop_planner_t *planner;
  uint32_t body;
  value_t is_wanted; /* Nothing is read or written unless this holds. */
  value_t is_bad;    /* A check has failed. */

  /* The late sizes at hand. */
  const late_sizes_t *late;
  uint32_t first_read; /* among the body's uses */
  value_t *values;
} evaluation_t;

/* Each takes the operation that has the reads, or NONE if there are none, and the position of the first among its uses.
 */
value_t evaluate_size(evaluation_t *, const late_sizes_t *, uint32_t size, uint32_t op);
value_t evaluate_condition(evaluation_t *, uint32_t control, uint32_t op, uint32_t first_read);
/* Does the work of an OP_SIZES, and completes the record of its kernel. */
void evaluate_node(evaluation_t *, uint32_t op);
/* Gives each kernel of an unrolled body an empty grid, or if `runs` holds its own. This must come after evaluate_node.
 */
void switch_kernels(evaluation_t *, value_t runs);

#endif
