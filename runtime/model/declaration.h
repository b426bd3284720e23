/* A declaration is everything that the user has said about a graph, as flat arrays that refer to each other by index.
 *
 * Only graph/ writes a declaration. The graph and its plans share one by reference count, and a graph that grows while
 * its declaration is shared first takes a copy. So a declaration never changes under a plan. */
#ifndef KEDGE_MODEL_DECLARATION_H
#define KEDGE_MODEL_DECLARATION_H

#include "base/rect.h"
#include "model/finalizer.h"
#include "model/store.h"

enum {
  MAX_NODES = 1 << 24,
  MAX_BUFFERS = 1 << 24,
  MAX_SIZES = 1 << 24, /* and as many windows */
  MAX_EDGES = 1 << 27,
  MAX_ARGUMENTS = 1 << 16,
  MAX_FILL_BYTES = 1024,
  MAX_CLUSTER_BLOCKS = 16,
  MAX_NESTING = 32,
  MAX_CONTROLS = 1 << 16 /* loops and branches */
};

typedef enum { BUFFER_HOME, BUFFER_EXTERNAL, BUFFER_STORE, BUFFER_SCRATCH, BUFFER_TOKEN } buffer_kind_t;

typedef struct {
  uint32_t name;     /* an offset into the declaration's `names` */
  uint8_t kind;      /* a buffer_kind_t */
  uint8_t type;      /* a kedge_type, or 0 if the user gave only an element size */
  bool constant;     /* Only a fixed home can be constant, and no node writes it. */
  bool is_workspace; /* scratch that kedge_workspace added for one node, and that nothing ever reads */
  kedge_place place;
  uint32_t run_shape; /* one more than its index in `run_shapes`, or 0 if its shape never changes */
  size_t element_size, count, rows, pitch;
  union {
    char *home;
    kedge_store *store;
    uint32_t node;        /* of a workspace */
    uint32_t number;      /* of an external buffer in a chunk: what its label calls it, if it has no name */
    uint32_t reduced_use; /* of a partial result that has a `run_shape`: the use into which it is folded */
  };
} buffer_decl_t;

enum {
  MODE_READ = 1,
  MODE_WRITE = 2,
  MODE_UPDATE = MODE_READ | MODE_WRITE,
  MODE_CLOBBER = 4, /* leaves garbage in the replica, and changes nothing in the buffer */
  MODES_THAT_STORE = MODE_WRITE | MODE_CLOBBER
};

/* A size is one of these, or the result of an operator on two earlier sizes. */
enum { SIZE_CONSTANT = 0, SIZE_ITERATION = UINT8_MAX - 2, SIZE_ELEMENT, SIZE_PARAM };

typedef struct {
  uint32_t name; /* an offset into the declaration's `names` */
  uint8_t kind;  /* one of those above, or a kedge_size_operator */
  bool is_late;  /* It follows an element or an iteration, so the submit cannot compute it. */
  size_t most;   /* its largest value, which for a constant is its only one */
  union {
    struct {
      uint32_t offset, bytes; /* in the run's params */
    };
    struct {
      uint32_t left, right;
    };
    uint32_t loop;    /* of an iteration: an index into `controls` */
    uint32_t element; /* an index into `elements`, or for a node's own copy into the `reads` of its late_sizes_t */
  };
} size_decl_t;

/* Where a window lies along one axis of its bounds. Each is the index of a size, or NONE for the default. */
typedef struct {
  uint32_t first, count;
} window_axis_t;

typedef struct {
  rect_t bounds;
  uint32_t buffer; /* in the whole graph, whose windows every scope shares */
  window_axis_t columns, rows;
} window_decl_t;

/* What a buffer takes from sizes. Each is the index of a size, or NONE. The buffer itself has its capacity. */
typedef struct {
  uint32_t count, rows, pitch;
  bool is_packed; /* Its pitch is that of `count` elements. */
} run_shape_t;

/* What a kernel node takes from sizes. Each is the index of a size, or NONE. The node itself has the largest values. */
typedef struct {
  uint32_t grid[3], shared_bytes;
} sized_launch_t;

/* A use is one node's access to one view. The bit fields keep it small, since a graph can have millions. */
typedef struct {
  rect_t area;          /* for a window, its bounds */
  unsigned window : 25; /* one more than its index in `windows`, or 0 if the view is the same in every run */
  unsigned memory : 7;  /* only for the uses of a loop, a branch or late sizes: where the view must lie */
  unsigned buffer : 24, mode : 3;
  unsigned reduction : 4; /* a kedge_reduction, or 0 */
  bool implicit : 1;      /* The node finds the view by itself, so it must run at the view's home. */
} use_decl_t;

/* The view that kedge_based passes in place of a use's own. */
typedef struct {
  uint32_t use;
  size_t distance; /* the bytes in the home from the origin's start to the use's; it wraps round if that is negative */
} origin_t;

typedef enum {
  ARGUMENT_VIEW,
  ARGUMENT_PITCH,
  ARGUMENT_STRIDE,
  ARGUMENT_SIZE,
  ARGUMENT_VALUE,
  ARGUMENT_PARAM
} argument_kind_t;

typedef enum {
  ROLE_PARAMETER, /* passed as a parameter of its own */
  ROLE_FIELD,     /* written into the struct that is the last parameter before it */
  ROLE_SILENT     /* a token, or an implicit or clobbered view, which is not passed */
} argument_role_t;

typedef struct {
  uint8_t kind;       /* an argument_kind_t */
  uint8_t role;       /* an argument_role_t */
  uint8_t value_kind; /* a kedge_kind: whether a value is an integer, a float or a pointer, if that is known */
  bool is_based;      /* It is a view whose use has an origin. */
  /* For a view, a pitch or a stride, the index of a use. For a value, an offset into `values`. For a param, an offset
   * into the run's params. For a size, its index. */
  uint32_t source;
  uint32_t size;
  uint32_t field_offset; /* within its struct */
} argument_t;

/* The late sizes of one node. Each node has its own copies of them, and of the windows that follow them, since two
 * nodes may find different values in one element. An iteration is not copied, since it is the same for a whole body. */
typedef struct {
  uint32_t node;
  range_t sizes; /* in the order in which they are computed */
  range_t reads; /* uses of the elements; they come after the node's own uses */
} late_sizes_t;

typedef struct {
  bool is_given;
  uint8_t comparison; /* a kedge_comparison */
  uint32_t size;      /* NONE if it tests the last element that it reads */
  argument_t than;    /* a value or a param; its `size` is 0 for the default */
  late_sizes_t late;
} condition_t;

/* A control node is a loop or a branch. Its only declared uses are the reads of its count and of its condition. */
typedef struct {
  uint32_t node;
  uint32_t bodies[2]; /* The second is a branch's `else`, or NONE. */
  condition_t condition;

  /* The rest is for a loop. */
  uint32_t count, iteration; /* sizes */
  late_sizes_t late_count;
  bool at_least_once, must_converge;
} control_decl_t;

typedef struct {
  uint32_t control;
  uint32_t parent; /* the body that its control node is in, or NONE */
  range_t nodes;   /* with those of the bodies within it */
} body_decl_t;

/* A rectangle of a buffer that a body borrows from the scope around it, and treats as a home. */
typedef struct {
  uint32_t buffer;
  uint32_t lender; /* the use of the control node whose replica it is, counted from that node's first */
  rect_t area;
} loan_t;

typedef enum { NODE_KERNEL, NODE_COPY, NODE_FILL, NODE_CALLBACK, NODE_ENQUEUE, NODE_LOOP, NODE_BRANCH } node_kind_t;

typedef struct {
  uint32_t name; /* an offset into the declaration's `names` */
  uint8_t kind;  /* a node_kind_t */
  bool replayable, on_loop, rendezvous;
  kedge_place place;
  float cost_us;
  range_t uses; /* A copy uses its source first, and then its target. */
  range_t arguments;
  uint32_t ticket;   /* one more than its index in `tickets`, or 0 if it draws no ticket */
  bool allows_races; /* of a kernel; it lies outside the union, where there is room */
  union {
    uint32_t control; /* of a loop or a branch: its index in `controls` */
    struct {          /* a kernel */
      uint32_t kernel, shared_bytes;
      kedge_dim grid, block;
      uint8_t cluster[3]; /* all zero if the user gave no cluster */
      bool cooperative;
      uint32_t sized_launch; /* one more than its index in `sized_launches`, or 0 */
    };
    struct {
      kedge_function call, on_skip;
      void *user;
      union {
        void (*on_cancel)(kedge_task *); /* of a callback */
        struct {                         /* an enqueue node */
          kedge_function cpu_call;
          uint32_t state;    /* an index into `states`, or NONE */
          bool shares_state; /* The state outlives the plan, and serves later ones. */
        };
      };
    };
  };
} node_decl_t;

static inline bool node_has_on_skip(const node_decl_t *node) {
  return (node->kind == NODE_CALLBACK || node->kind == NODE_ENQUEUE) && node->on_skip;
}

/* An edge that the user added explicitly, or that a live graph has found. */
typedef struct {
  uint32_t before;
  unsigned after : 31;
  unsigned only_orders : 1; /* It passes on no skip. */
} node_edge_t;

/* PTX, a cubin or a fatbin. A zero follows its last byte, since the driver needs one after PTX. */
typedef struct {
  const char *bytes;
  size_t size;
} kernel_image_t;

typedef struct declaration {
  uint32_t id; /* tells this graph's views and nodes from another graph's */
  ARRAY(char) names, values;
  ARRAY(buffer_decl_t) buffers;
  ARRAY(node_decl_t) nodes;
  ARRAY(use_decl_t) uses;
  ARRAY(argument_t) arguments;
  ARRAY(origin_t) origins; /* sorted by use */
  ARRAY(size_decl_t) sizes;
  ARRAY(window_decl_t) windows;
  ARRAY(run_shape_t) run_shapes;
  indices_t shaped_buffers; /* the buffer of each of those */
  ARRAY(sized_launch_t) sized_launches;
  indices_t sized_nodes;          /* those with a window, a run shape or a sized launch, which each submit must check */
  ARRAY(use_decl_t) elements;     /* that sizes are read from */
  ARRAY(late_sizes_t) late_nodes; /* sorted by node; these nodes are checked in their turn, and not by the submit */
  ARRAY(control_decl_t) controls;
  ARRAY(body_decl_t) bodies; /* sorted by their first node */
  ARRAY(node_edge_t) edges;
  ARRAY(kedge_kernel) kernels; /* each distinct kernel once; its name and image point into `arena` */
  indices_t image_of;          /* for each kernel, its index in `images`, or NONE */
  ARRAY(kernel_image_t) images;
  ARRAY(kedge_stream_state) states;
  ARRAY(uint64_t *) tickets; /* the user's counter, for each node that draws tickets */
  finalizer_t *finalizers;
  uint32_t params_size; /* how many bytes of a run's params it reads */
  bool has_clobbers, has_late_sizes;
  /* It is a chunk of a live graph. Its external buffers may overlap, and only its edges order their uses. */
  bool is_chunk;
  uint32_t first_number; /* In a live graph, which keeps only the node being added: how many nodes came before. */

  /* These are set only in a scope, which plan/scopes/scopes.h explains. */
  const struct declaration *whole;
  const uint32_t *node_numbers, *buffer_numbers; /* each one's index in `whole` */
  ARRAY(loan_t) loans;                           /* sorted by buffer */
  bool is_body;
  bool may_run_on_device; /* It is a body that may become part of a device loop, and so reads its elements there. */

  arena_t arena; /* owns all the arrays above */
  atomic_int references;
} declaration_t;

/* Returns an empty declaration with one reference, or NULL. Its arena fails through `trap`. */
declaration_t *declaration_create(trap_t *);
/* Fills an empty declaration with a deep copy of another, and retains the stores and finalizers. */
void declaration_copy(declaration_t *to, const declaration_t *from);
/* Any thread may retain and release. The last release also releases the stores and finalizers, so it may call the
 * user's code. Releasing NULL does nothing. */
void declaration_retain(const declaration_t *);
void declaration_release(const declaration_t *);

/* Fills in a buffer's type, element size and defaults. Refuses a shape whose size overflows, naming `subject`. */
kedge_status shape_check(buffer_decl_t *, kedge_type, const char *subject, kedge_error *);

static inline rect_t buffer_area(const buffer_decl_t *buffer) { return (rect_t){0, buffer->count, 0, buffer->rows}; }

/* The bytes from the start of a buffer's home to its end, with the gaps between rows. */
static inline size_t buffer_extent(const buffer_decl_t *buffer) {
  return buffer->count && buffer->rows ? (buffer->rows - 1) * buffer->pitch + buffer->count * buffer->element_size : 0;
}

/* The address of an area's first element in a fixed home. */
static inline char *buffer_address(const buffer_decl_t *buffer, rect_t area) {
  return buffer->home + area.y0 * buffer->pitch + area.x0 * buffer->element_size;
}

/* False for a token and for an empty view. */
static inline bool declared_use_has_bytes(const declaration_t *declared, const use_decl_t *use) {
  return !rect_empty(use->area) && declared->buffers.items[use->buffer].kind != BUFFER_TOKEN;
}

/* The scratch buffer behind a workspace of a node. */
buffer_decl_t declared_workspace(const declaration_t *, uint32_t node, size_t bytes);

/* The origin of a use that has one. */
const origin_t *declared_origin(const declaration_t *, uint32_t use);

/* A stride is a pitch that is counted in elements. */
static inline bool argument_is_pitch(const argument_t *argument) {
  return argument->kind == ARGUMENT_PITCH || argument->kind == ARGUMENT_STRIDE;
}

/* Whether the argument is an integer of kedge's making, which a kernel may take in fewer bytes than a size_t. */
static inline bool argument_may_narrow(const argument_t *argument) {
  return argument_is_pitch(argument) || argument->kind == ARGUMENT_SIZE;
}

/* A param is a value that each run supplies. */
static inline bool argument_is_value(const argument_t *argument) {
  return argument->kind == ARGUMENT_VALUE || argument->kind == ARGUMENT_PARAM;
}

static inline kedge_dim node_cluster(const node_decl_t *kernel) {
  return (kedge_dim){kernel->cluster[0], kernel->cluster[1], kernel->cluster[2]};
}

/* Whether a kernel's blocks must run together. Such a launch can be neither batched nor started early. */
static inline bool node_groups_blocks(const node_decl_t *kernel) { return kernel->cooperative || kernel->cluster[0]; }

static inline bool node_is_control(const node_decl_t *node) {
  return node->kind == NODE_LOOP || node->kind == NODE_BRANCH;
}

/* NULL if the node has none. A control node has its own in its control_decl_t. */
const late_sizes_t *declared_late_sizes(const declaration_t *, uint32_t node);
/* The innermost body that a node is in, or NONE. */
uint32_t declared_body_of(const declaration_t *, uint32_t node);

/* These three lead from a scope to what the user declared. */
static inline const declaration_t *declared_whole(const declaration_t *declared) {
  return declared->whole ? declared->whole : declared;
}

static inline uint32_t node_number(const declaration_t *declared, uint32_t node) {
  return declared->node_numbers ? declared->node_numbers[node] : node;
}

static inline uint32_t buffer_number(const declaration_t *declared, uint32_t buffer) {
  return declared->buffer_numbers && buffer < declared->buffers.count ? declared->buffer_numbers[buffer] : buffer;
}

static inline kedge_node node_handle(const declaration_t *declared, uint32_t node) {
  return (kedge_node){declared->id, declared->first_number + node_number(declared, node)};
}

label_t size_label(const declaration_t *, uint32_t index);   /* such as: size "position" */
label_t node_label(const declaration_t *, uint32_t index);   /* such as: kernel "blur" */
label_t buffer_label(const declaration_t *, uint32_t index); /* such as: scratch "partial" */
/* The same for a buffer that need not be in the declaration, though its name is. */
label_t buffer_decl_label(const declaration_t *, const buffer_decl_t *, uint32_t index);

/* Springs the trap with an error about a node. The message is the node's label, followed by the formatted text. */
_Noreturn void node_refuse(trap_t *, const declaration_t *, uint32_t node, kedge_status, const char *format, ...)
    FORMAT(5, 6);

#endif
