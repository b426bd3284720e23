/* A device loop: how one device runs a loop, and the bodies within it, with no help from the host.
 *
 * It is one CUDA Graph with a conditional node for each body. The bodies keep their programs, and their segments are
 * put into the graph as a replay has them. What the host would do between the segments, tiny kernels do instead. These
 * *decisions* compute late sizes, write them into the records of indirect kernels, and test conditions. They cut a body
 * into *stages*. For a search whose grid follows the size of its frontier, the graph is:
 *
 *   upload the cells -> entry: compute the grid -> while { expand -> advance -> test: go on? compute the grid } ->
 *   download the cells
 *
 * Going round a while node costs as much as five small kernels. So a short body whose kernels can all be indirect is
 * *unrolled*: the node has several copies of it, each with its test. Once the loop has ended, the test gives every
 * record an empty grid, and the remaining copies do nothing.
 *
 * The device does only what goes well. If a size is out of range, a loop does not converge, or its time is up, it
 * *hands back*: it notes the stage that each body has come to, and runs nothing further. The host then finishes that
 * iteration as it runs any other, but leaves out the steps that are done. So failures, skips and cancels have one
 * definition, which is the host's. */
#ifndef KEDGE_MODEL_DEVICE_LOOP_H
#define KEDGE_MODEL_DEVICE_LOOP_H

#include "model/replay.h"

/* A cell is 64 bits that go to the device before each launch, and come back after it. Only decisions change the first
 * two kinds, and nothing changes the others. So a decision's code has no address or limit in it, and loops share it. */
typedef enum {
  CELL_STATE,     /* starts as 0 */
  CELL_LATE_SIZE, /* the latest value of the size `index` */
  CELL_CONSTANT,  /* `number` */
  CELL_SIZE,      /* the value of the size `index`, which stays the same while the loop runs */
  CELL_ADDRESS,   /* of the bounds of the body's use `index` */
  CELL_PITCH,     /* of that use */
  CELL_THAN,      /* what the condition of the control `index` compares with, widened as the type `number` is */
  /* The backend fills in the rest. */
  CELL_RECORD,   /* the address that lies `number` bytes into the body's tables */
  CELL_ARGUMENT, /* the address of the argument `argument` in that record, which is that of the operation `index` */
  CELL_HANDLE    /* of a conditional node */
} cell_kind_t;

/* It has no padding, so cells are compared as bytes. */
typedef struct {
  uint32_t kind, body, index, argument;
  uint64_t number;
} cell_t;

/* An instruction gives a value of 64 bits, which later ones name by its index. A truth is 0 or 1. */
typedef enum {
  DO_CONSTANT, /* `number` */
  DO_INPUT,    /* the cell `number`, which never changes */
  DO_LOAD,     /* the cell `number` */
  DO_CLOCK,    /* in nanoseconds */
  DO_ADD,      /* This and the next seven take `left` and `right` as unsigned, and wrap round. */
  DO_SUBTRACT,
  DO_MULTIPLY,
  DO_DIVIDE,
  DO_REMAINDER,
  DO_MIN,
  DO_AND,
  DO_OR,
  DO_COMPARE, /* whether `left` is, by the kedge_comparison `number`, to `right`; both are widened from `type` */
  DO_READ,    /* the element of `type` at the address `left`, widened; or 0 unless `guard` holds */
  /* The rest give no value. */
  DO_STORE, /* sets the cell `number` to `left`, if `guard` holds */
  DO_WRITE, /* writes `left` as a `type`, `number` bytes after the address `right`, if `guard` holds */
  DO_SET    /* gives the conditional node with the handle `right` the truth `left` */
} instruction_kind_t;

/* It has no padding either. An operand that it lacks is NONE, and a missing guard always holds. */
typedef struct {
  uint16_t kind, type;
  uint32_t left, right, guard;
  uint64_t number;
} instruction_t;

/* The ranges lie in the loop's `links`. The work of a stage begins once all that of the stage before it has ended. */
typedef struct {
  range_t sizes;    /* the operations that its decision stands for, apart from loops and branches */
  range_t segments; /* in their order */
  range_t inner;    /* the bodies of its loops and branches */
  /* The first stage is decided before its body is entered, so it has neither of these. A later one has no decision if
   * it has nothing to do, and no handle if it is sure to run. */
  uint32_t decision, handle;
} stage_t;

typedef struct {
  /* The caller of plan_device_loop sets these. */
  const program_t *program;
  const replay_t *replay; /* NULL unless the plan is prepared */
  uint32_t index;         /* among the declared bodies */
  uint32_t around;        /* the body that has its loop or branch, or NONE for the loop's own */
  uint32_t control_op;    /* there */
  uint32_t end;           /* the first body after those within it */

  range_t stages;
  uint32_t *stage_of_step; /* counted from its first stage; a loop's test comes after the last */
  uint32_t *inner_of_op; /* for each loop or branch of it: the first body; the second, if any, is at that one's `end` */
  uint32_t test;         /* the decision at the end of a loop's body, or NONE */
  uint32_t copies;       /* of the body and its test in the conditional node; more than one if it is unrolled */

  /* These are cells. */
  uint32_t handle;
  uint32_t stopped_at;       /* one more than the stage before which it has handed back, or 0 */
  uint32_t begun;            /* how many iterations have begun in all */
  uint32_t count, iteration; /* of its loop's latest turn */
  uint32_t is_running;       /* only if it is unrolled: whether its latest decision began an iteration */
} device_body_t;

typedef struct {
  memory_id_t device;
  ARRAY(device_body_t) bodies; /* the loop's own, and then each before those within it */
  ARRAY(stage_t) stages;
  ARRAY(range_t) decisions; /* of instructions; the first is the entry */
  ARRAY(instruction_t) instructions;
  ARRAY(cell_t) cells;
  indices_t links;
  uint32_t has_stopped, started_at; /* cells: whether any body has handed back, and the clock at the entry */
} device_loop_t;

static inline const control_decl_t *device_body_control(const device_body_t *body) {
  const declaration_t *scope = body->program->declared;
  return &scope->controls.items[scope->bodies.items[body->index].control];
}

static inline bool device_body_is_loop(const device_body_t *body) { return device_body_control(body)->count != NONE; }

/* Whether the operation is a kernel whose record a decision must complete. */
static inline bool op_is_late_kernel(const program_t *program, const operation_t *op) {
  return op->kind == OP_KERNEL && declared_late_sizes(program->declared, op->node);
}

#endif
