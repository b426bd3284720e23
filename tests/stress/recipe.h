/* A recipe is one random graph and its runs, as plain data. Every element is a uint32_t. */
#ifndef RECIPE_H
#define RECIPE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define FOR_RANGE(i, count) for (int i = 0; (i) < (int)(count); (i)++) /* NOLINT(bugprone-macro-parentheses) */
#define BIT(i) ((uint64_t)1 << (i))

enum { MOST_DEVICES = 4, MOST_BUFFERS = 6, MOST_NODES = 25, MOST_EDGES = 6, MOST_RUNS = 5 };
enum { MOST_ROWS = 8, MOST_COLUMNS = 12, MOST_GAP = 3, MOST_CELLS = MOST_ROWS * (MOST_COLUMNS + MOST_GAP) };
enum { HOMES = 2 };          /* Runs choose between two homes for an external buffer. Other buffers use the first. */
enum { ALIGNED_CELLS = 64 }; /* in 256 bytes, the most alignment that a view keeps */
enum { ANYWHERE = -1, NEVER = -1, AT_ONCE = -2 };

typedef enum { PAGEABLE, PINNED, ON_DEVICE, SCRATCH, SHARDED, REPLICATED, TOKEN, BUFFER_KINDS } buffer_kind_t;

typedef struct {
  buffer_kind_t kind;
  bool external;
  bool constant; /* It has a fixed home, which no node writes. */
  int columns, rows, gap;
  bool loses_columns, loses_rows; /* as many as a run's `shift` */
  int offsets[HOMES];             /* the cells from a multiple of 256 bytes to each home */
  int device;                     /* ON_DEVICE and SCRATCH */
  int devices, halo;              /* stores */
} buffer_recipe_t;

/* The element of its buffer on which kedge_based bases a use, if any. */
typedef enum { NO_ORIGIN, FIRST_ELEMENT, LAST_ELEMENT } origin_t;

/* How a window follows its node's late size, or else the run's `shift`. One that slides is MOST_SHIFT columns narrower
 * than its bounds. */
typedef enum { NO_WINDOW, SLIDES_RIGHT, SLIDES_LEFT, LOSES_ROWS } window_t;
enum { MOST_SHIFT = 2, MOST_ITERATIONS = 5 };

typedef enum { UNUSED, READ, WRITE, UPDATE, SUM, MIN, MAX } use_mode_t;

typedef struct {
  use_mode_t mode;
  int buffer, column, columns, row, rows;
  origin_t origin;
  window_t window; /* With one, the fields above give its bounds. */
} use_t;

typedef enum { NO_SOURCE, FROM_SHIFT, FROM_ITERATION, FROM_ELEMENT } source_t;

/* Its value is its source, divided by `divisor` and rounded up, modulo `modulus`, plus `plus`. A step whose field is 0
 * is left out. */
typedef struct {
  source_t source;
  int loop;      /* whose iteration is the source, or slides the element's window; NEVER if `shift` slides that */
  use_t element; /* one element, or a sliding window of one */
  int period;    /* The iteration slides the window modulo this. */
  uint32_t most; /* of the element */
  int divisor, modulus, plus;
} size_recipe_t;

typedef enum { UNEQUAL, EQUAL, LESS, GREATER, COMPARISONS } comparison_t;

typedef struct {
  size_recipe_t size; /* With NO_SOURCE there is no condition. */
  bool is_on_view;    /* It tests the size's element itself. */
  comparison_t is;
  uint32_t than;
  bool takes_param; /* in place of `than` */
} condition_recipe_t;

/* A node's uses: inputs, outputs, then a token. A reduction is the only output of its node. */
enum { INPUT, OUTPUT = 2, OPERANDS = 4, TOKEN_USE = OPERANDS, USES };

/* A copy or a fill uses only the first input and the first output. A node that shrinking removes keeps its index. */
typedef enum {
  REMOVED,
  LOOP,
  BRANCH,
  KERNEL,
  COPY,
  FILL,
  CALLBACK,
  JOIN,
  ENQUEUED_COPY,
  ENQUEUED_FILL,
  NODE_KINDS
} node_kind_t;

/* A control is a loop or a branch. The nodes of its bodies come right after it. Nodes in no body are in ROOT. */
enum { ROOT = 0, BODIES = 1 + 2 * MOST_NODES };
static inline int body_of(int control, bool is_else) { return 1 + 2 * control + is_else; }
static inline int control_of(int body) { return body == ROOT ? NEVER : (body - 1) / 2; }

typedef struct {
  node_kind_t kind;
  int body;
  use_t uses[USES];
  int device, blocks;
  int workspace_cells; /* 0 if it takes no workspace */
  uint32_t salt;
  int halo;            /* It clobbers so many rows above and below its first output, which is then its only one. */
  bool clobbers_sides; /* It clobbers as many columns on each side too, and declares one view around its output. */
  bool unmodified;     /* It is a plain __global__ kernel, which only a prepared plan batches. */
  bool takes_param;    /* in place of its salt */
  bool has_run_grid;   /* It has as many more blocks as its late size, or else the run's `shift`. */
  bool pending, has_on_skip, replayable;
  size_recipe_t late; /* Its windows and its grid follow this, and a node with arguments gets its value. */

  /* These are for controls. */
  int count; /* of a loop that has no `run_count` */
  size_recipe_t run_count;
  condition_recipe_t condition;
  bool at_least_once, must_converge, has_else;
} node_recipe_t;

typedef struct {
  uint32_t param;
  short shift;                /* the only size among the params */
  uint64_t second_homes;      /* a bit for each buffer that is bound to its second home */
  uint64_t failing, skipping; /* a bit for each node that fails, or returns KEDGE_SKIP, if it is called */
  int cancel;                 /* NEVER, AT_ONCE, or the callback that cancels */
  int fault_turn;             /* A node in a body fails, skips or cancels only after so many calls. */
  bool prepares; /* The plan is prepared before this run is submitted, with earlier runs perhaps in flight. */
  bool awaited;  /* It is waited for before the next submit. */
} run_recipe_t;

typedef struct {
  int before, after;
} edge_recipe_t;

typedef struct {
  int devices, max_in_flight, memory_limit, host_memory_limit;
  bool has_sizes, shuffled, no_replay;
  int buffer_count, node_count, edge_count, run_count;
  buffer_recipe_t buffers[MOST_BUFFERS];
  node_recipe_t nodes[MOST_NODES];
  edge_recipe_t edges[MOST_EDGES];
  run_recipe_t runs[MOST_RUNS];
} recipe_t;

extern const char *const BUFFER_KIND_NAMES[BUFFER_KINDS], *const NODE_KIND_NAMES[NODE_KINDS];

recipe_t recipe_generate(uint64_t seed);
void recipe_print(const recipe_t *, FILE *);
void use_print(const use_t *, FILE *);
/* Simplifies the recipe for as long as it still fails. */
void recipe_shrink(recipe_t *, bool (*fails)(const recipe_t *, void *context), void *context);

static inline int lesser(int a, int b) { return a < b ? a : b; }
static inline int greater(int a, int b) { return a > b ? a : b; }

static inline bool reads(use_t use) { return use.mode && use.mode != WRITE; }
static inline bool writes(use_t use) { return use.mode >= WRITE; }
static inline bool reduces(use_t use) { return use.mode >= SUM; }
static inline int size_of(use_t use) { return use.mode ? use.columns * use.rows : 0; }

static inline bool is_control(const node_recipe_t *node) { return node->kind == LOOP || node->kind == BRANCH; }
static inline bool is_copy(const node_recipe_t *node) { return node->kind == COPY || node->kind == ENQUEUED_COPY; }

/* Whether a node is somewhere in the bodies of a control. */
static inline bool is_inside(const recipe_t *recipe, int node, int control) {
  do node = control_of(recipe->nodes[node].body);
  while (node != NEVER && node != control);
  return node != NEVER;
}

/* Returns the node of this body that is the given node or has it inside, or NEVER. */
static inline int stand_in(const recipe_t *recipe, int node, int body) {
  while (node != NEVER && recipe->nodes[node].body != body) node = control_of(recipe->nodes[node].body);
  return node;
}

static inline int root_stand_in(const recipe_t *recipe, int node) {
  while (recipe->nodes[node].body != ROOT) node = (recipe->nodes[node].body - 1) / 2;
  return node;
}

/* Returns the innermost body that has both nodes in it. */
static inline int common_body(const recipe_t *recipe, int first, int second) {
  int body = recipe->nodes[first].body;
  while (stand_in(recipe, second, body) == NEVER) body = recipe->nodes[control_of(body)].body;
  return body;
}

static inline bool is_fault_turn(const node_recipe_t *node, const run_recipe_t *run, int earlier_calls) {
  return node->body == ROOT || earlier_calls == run->fault_turn;
}

/* A grid may be empty only if this holds for its size. One that is always empty is refused, or makes a join. */
static inline bool may_exceed_0(const recipe_t *recipe, const size_recipe_t *size) {
  return size->source == FROM_ELEMENT || (size->source == FROM_ITERATION && recipe->nodes[size->loop].count > 1);
}

static inline bool leaves_bounds(use_t use, int shift) { return use.window == SLIDES_RIGHT && shift > MOST_SHIFT; }

/* The view that a use stands for when its window has been moved so far. */
static inline use_t shifted(use_t use, int shift) {
  if (use.window == LOSES_ROWS) {
    use.row += lesser(shift, use.rows);
    use.rows -= lesser(shift, use.rows);
  } else if (use.window) {
    use.column += use.window == SLIDES_RIGHT ? shift : greater(MOST_SHIFT - shift, 0);
    use.columns -= MOST_SHIFT;
  }
  return use;
}

/* For ordering and skipping, a write to a window is an update of its bounds. */
static inline bool depends_on_contents(use_t use) { return reads(use) || use.window; }

static inline bool overlap(use_t a, use_t b) {
  return size_of(a) && size_of(b) && a.buffer == b.buffer && a.column < b.column + b.columns &&
         b.column < a.column + a.columns && a.row < b.row + b.rows && b.row < a.row + a.rows;
}

static inline bool conflict(use_t a, use_t b) { return overlap(a, b) && (writes(a) || writes(b)); }

/* The node's first output with the halo that it clobbers; unused if it clobbers nothing. */
static inline use_t with_halo(const recipe_t *recipe, const node_recipe_t *node) {
  use_t output = node->uses[OUTPUT];
  if (!node->halo || !size_of(output)) return (use_t){UNUSED};
  const buffer_recipe_t *buffer = &recipe->buffers[output.buffer];
  int side = node->clobbers_sides ? node->halo : 0;
  int column = greater(output.column - side, 0), row = greater(output.row - node->halo, 0);
  return (use_t){WRITE,  output.buffer,
                 column, lesser(output.column + output.columns + side, buffer->columns) - column,
                 row,    lesser(output.row + output.rows + node->halo, buffer->rows) - row};
}

static inline bool clobbers_input(const recipe_t *recipe, const node_recipe_t *node) {
  return overlap(with_halo(recipe, node), node->uses[INPUT]) || overlap(with_halo(recipe, node), node->uses[INPUT + 1]);
}

static inline bool has_aliases(const node_recipe_t *node) {
  FOR_RANGE (i, OPERANDS)
    FOR_RANGE (j, i)
      if (conflict(node->uses[i], node->uses[j])) return true;
  return false;
}

static inline bool has_one_thread(const recipe_t *recipe, const node_recipe_t *node) {
  return has_aliases(node) || clobbers_input(recipe, node);
}

static inline bool has_window(const node_recipe_t *node) {
  FOR_RANGE (i, OPERANDS)
    if (node->uses[i].window) return true;
  return false;
}

static inline bool names_buffer(const node_recipe_t *node, int buffer) {
  const use_t elements[] = {node->late.element, node->run_count.element, node->condition.size.element};
  FOR_RANGE (i, sizeof elements / sizeof *elements)
    if (elements[i].mode && elements[i].buffer == buffer) return true;
  FOR_RANGE (i, USES)
    if (node->uses[i].mode && node->uses[i].buffer == buffer) return true;
  return false;
}

static inline bool is_store(const buffer_recipe_t *buffer) {
  return buffer->kind == SHARDED || buffer->kind == REPLICATED;
}

static inline bool has_home(const buffer_recipe_t *buffer) { return buffer->kind != SCRATCH && buffer->kind != TOKEN; }
static inline int stride_of(const buffer_recipe_t *buffer) { return buffer->columns + buffer->gap; }
static inline int cells_of(const buffer_recipe_t *buffer) { return stride_of(buffer) * buffer->rows; }
static inline int homes_of(const buffer_recipe_t *buffer) { return buffer->external ? (int)HOMES : has_home(buffer); }

static inline bool is_shaped(const buffer_recipe_t *buffer) { return buffer->loses_columns || buffer->loses_rows; }
/* Any other buffer with a gap keeps its pitch, so that the gap grows. */
static inline bool has_run_pitch(const buffer_recipe_t *buffer) {
  return buffer->loses_columns && buffer->external && buffer->gap % 2;
}

/* The recipe with the shapes that its buffers have in a run with this shift. */
recipe_t recipe_in_run(const recipe_t *, int shift);
/* These two take such a recipe. They move windows by `shift`, and clip views to the shapes. */
use_t use_in_turn(const recipe_t *, use_t, int shift);
node_recipe_t node_in_turn(const recipe_t *, int index, int shift);
bool ends_are_alike(const node_recipe_t *copy);
/* Whether the graph can be declared and its runs submitted, and the tester's own nodes can cope with its shapes. */
bool recipe_is_sound(const recipe_t *);

static inline int home_in(const recipe_t *recipe, const run_recipe_t *run, int buffer) {
  return recipe->buffers[buffer].external && (run->second_homes & BIT(buffer));
}

/* Where a use's element lies in its home, counting row by row. */
static inline int cell_of(const recipe_t *recipe, use_t use, int element) {
  return (use.row + element / use.columns) * stride_of(&recipe->buffers[use.buffer]) + use.column +
         element % use.columns;
}

/* The cells from the address that a use is passed to its first element. */
static inline int cells_from_origin(const recipe_t *recipe, use_t use) {
  const buffer_recipe_t *buffer = &recipe->buffers[use.buffer];
  if (!use.origin || !size_of(use)) return 0;
  return cell_of(recipe, use, 0) - (use.origin == LAST_ELEMENT ? cells_of(buffer) - buffer->gap - 1 : 0);
}

/* The cells from a multiple of 256 bytes to a use's first element. Scratch and stores count as aligned arrays. */
static inline int offset_of(const recipe_t *recipe, use_t use, int home) {
  const buffer_recipe_t *buffer = &recipe->buffers[use.buffer];
  return buffer->offsets[home] + use.row * stride_of(buffer) + use.column;
}

static inline uint32_t first_value(int buffer, int home, int cell) { return (buffer + 1) << 16 | home << 12 | cell; }

#endif
