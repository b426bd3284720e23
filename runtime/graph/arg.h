/* What is inside a kedge_arg. */
#ifndef KEDGE_GRAPH_ARG_H
#define KEDGE_GRAPH_ARG_H

#include "model/declaration.h"

enum { ARG_MAGIC = 0x6b }; /* tells a real kedge_arg from zeros or garbage */
enum { IS_FIELD = 1, IS_IMPLICIT = 2, IS_REDUCED = 4, IS_INLINE = 8, IS_WORKSPACE = 16 };
enum { ORIGIN_NONE, ORIGIN_GIVEN, ORIGIN_ELSEWHERE, ORIGIN_TOO_FAR };

/* The bit fields leave room for an origin. */
typedef struct __attribute__((may_alias)) {
  unsigned magic : 8, kind : 4, flags : 8, mode : 4, value_kind : 2, origin : 2;
  unsigned reduction : 4; /* 0 if the user's is not valid */
  uint32_t field_offset, field_size;
  int32_t rows_from_origin;
  size_t elements_from_origin; /* It wraps round if the origin lies to the right. */
  union {
    kedge_view view; /* A workspace has only a `count`, which is its bytes. */
    kedge_size run_size;
    struct {
      size_t size;
      union {
        const void *bytes;     /* of a value */
        size_t offset;         /* of a param */
        char inline_bytes[32]; /* a small value itself, if IS_INLINE is set */
      };
    };
  };
} arg_t;

typedef union {
  kedge_arg opaque;
  arg_t arg;
} arg_bytes_t;
_Static_assert(sizeof(arg_bytes_t) == sizeof(kedge_arg), "an arg fits a kedge_arg");

static inline arg_t unpack(kedge_arg opaque) { return (arg_bytes_t){.opaque = opaque}.arg; }

static inline size_t bytes_from_origin(const arg_t *based, const buffer_decl_t *buffer) {
  return (size_t)based->rows_from_origin * buffer->pitch + based->elements_from_origin * buffer->element_size;
}

#endif
