/* What the user declared, as flat arrays linked by index. A graph holds one, and a program starts as a copy of it. */
#ifndef KEDGE_MODEL_DECLARATION_H
#define KEDGE_MODEL_DECLARATION_H

#include "base/rect.h"
#include "model/finalizer.h"
#include "model/store.h"

enum {
  MAX_NODES = 1 << 24,
  MAX_BUFFERS = 1 << 24,
  MAX_EDGES = 1 << 27,
  MAX_ARGUMENTS = 1 << 16,
  MAX_FILL_BYTES = 1024,
  MAX_CLUSTER_BLOCKS = 16
};

typedef enum { BUFFER_HOME, BUFFER_EXTERNAL, BUFFER_STORE, BUFFER_SCRATCH, BUFFER_TOKEN } buffer_kind_t;

typedef struct {
  uint32_t name; /* an offset into `names`, as all names are */
  uint8_t kind, type;
  kedge_place place;
  size_t element_size, count, rows, pitch;
  union {
    char *home;
    kedge_store *store;
  };
  range_t homes; /* lower: its replicas that outlast a run */
} buffer_decl_t;

enum { MODE_READ = 1, MODE_WRITE = 2, MODE_UPDATE = MODE_READ | MODE_WRITE };

/* One use of a view. */
typedef struct {
  rect_t area;
  uint32_t buffer;
  uint32_t replica; /* allocate and move; NONE where no bytes are touched */
  uint8_t mode, reduction;
  bool implicit;
} view_use_t;

typedef enum { ARGUMENT_VIEW, ARGUMENT_PITCH, ARGUMENT_STRIDE, ARGUMENT_VALUE, ARGUMENT_PARAM } argument_kind_t;
typedef enum { ROLE_PARAMETER, ROLE_FIELD, ROLE_SILENT } argument_role_t;

typedef struct {
  uint8_t kind, role;
  uint8_t holds;   /* a kedge_kind */
  uint32_t source; /* a use, an offset into `values`, or one into the run's params */
  uint32_t size;
  uint32_t offset; /* of a field in its struct; lower makes it the offset in the node's record, or NONE */
} argument_t;

typedef enum { NODE_KERNEL, NODE_COPY, NODE_FILL, NODE_CALLBACK, NODE_ENQUEUE } node_kind_t;

typedef struct {
  uint32_t name;
  uint8_t kind;
  bool replayable, on_loop, rendezvous;
  kedge_place place;
  float cost_us;
  range_t uses, arguments; /* a copy uses its source, then its target */
  uint32_t record_size;    /* lower */
  uint32_t ticket;         /* its place among `tickets`, from 1; or 0 */
  union {
    struct {
      uint32_t kernel, shared_bytes;
      kedge_dim grid, block;
      uint8_t cluster[3]; /* all zero if it gives none */
      bool cooperative;
    };
    struct {
      kedge_function call;
      void *user;
      union {
        struct {
          kedge_function on_skip;
          void (*on_cancel)(kedge_task *);
        };
        struct {
          kedge_function cpu_call;
          uint32_t state;
        };
      };
    };
  };
} node_decl_t;

typedef struct {
  uint32_t before, after;
} node_edge_t;

typedef struct {
  uint32_t id; /* tells this graph's views and nodes from another's */
  ARRAY(char) names, values;
  ARRAY(buffer_decl_t) buffers;
  ARRAY(node_decl_t) nodes;
  ARRAY(view_use_t) uses;
  ARRAY(argument_t) arguments;
  ARRAY(kedge_stream_state) states;
  ARRAY(uint64_t *) tickets; /* the counter of each node that has one */
  finalizer_t *finalizers;
} declaration_t;

static inline kedge_dim node_cluster(const node_decl_t *kernel) {
  return (kedge_dim){kernel->cluster[0], kernel->cluster[1], kernel->cluster[2]};
}

/* Whether a kernel's blocks must run together, so that its launch can be neither merged with another nor started early.
 */
static inline bool node_groups_blocks(const node_decl_t *kernel) { return kernel->cooperative || kernel->cluster[0]; }

void declaration_copy(declaration_t *to, arena_t *, const declaration_t *from);

/* Settles the size of an element and the rows' default, and checks that the bytes can be counted. */
kedge_status shape_check(buffer_decl_t *, kedge_type, const char *subject, kedge_error *);

static inline rect_t buffer_area(const buffer_decl_t *buffer) { return (rect_t){0, buffer->count, 0, buffer->rows}; }

/* From the first byte of its home to the last. */
static inline size_t buffer_extent(const buffer_decl_t *buffer) {
  return buffer->count ? (buffer->rows - 1) * buffer->pitch + buffer->count * buffer->element_size : 0;
}

static inline bool use_has_bytes(const declaration_t *declared, const view_use_t *use) {
  return !rect_empty(use->area) && declared->buffers.items[use->buffer].kind != BUFFER_TOKEN;
}

static inline size_t use_bytes(const declaration_t *declared, const view_use_t *use) {
  return rect_size(use->area) * declared->buffers.items[use->buffer].element_size;
}

static inline kedge_node node_handle(const declaration_t *declared, uint32_t node) {
  return (kedge_node){declared->id, node};
}

const char *node_noun(node_kind_t);
label_t node_label(const declaration_t *, uint32_t index);   /* kernel "blur" */
label_t buffer_label(const declaration_t *, uint32_t index); /* scratch "partial" */

/* Fails with the node's label, then the rest. */
_Noreturn void node_refuse(trap_t *, const declaration_t *, uint32_t node, kedge_status, const char *format, ...)
    FORMAT(5, 6);

#endif
