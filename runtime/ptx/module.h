/* The outline of a PTX module: where each kernel, function and variable lies. Bodies are skipped, and are parsed only
 * when a kernel reaches them. */
#ifndef KEDGE_PTX_MODULE_H
#define KEDGE_PTX_MODULE_H

#include "ptx/span.h"

typedef enum {
  ITEM_KERNEL,
  ITEM_FUNCTION,
  ITEM_VARIABLE, /* in global or constant memory, so each module has a copy */
  ITEM_SHARED,   /* in shared memory, so each block has a copy */
  ITEM_OTHER,    /* an alias, or a variable in a space that kedge does not handle */
} item_kind_t;

typedef struct {
  item_kind_t kind;
  span_t name;
  span_t text;   /* the whole statement; only its start if it has a body */
  uint64_t size; /* of a variable; 0 if it is not known */
  bool has_body, is_external;
  bool is_global; /* It is a variable in global memory. */
  uint32_t next;  /* another item of the same name, such as the definition of a function that was declared; or NONE */
} item_t;

typedef struct {
  uint32_t number;
  span_t path;
} source_file_t;

typedef struct {
  uint32_t version; /* 78 for PTX 7.8 */
  uint32_t arch;
  span_t target; /* such as sm_90a */
  bool is_debug;
  span_t unknown_option; /* of .target, or an empty span */
  ARRAY(item_t) items;   /* in the order of the text */
  ARRAY(span_t) pragmas;
  ARRAY(source_file_t) files; /* There are some only if it was built with line information. */
  hash_table_t names;
} module_t;

/* The text must end in a NUL, and outlive the module. */
void module_read(module_t *, const char *text, arena_t *);

/* The first item of this name, or NONE. */
uint32_t module_find(const module_t *, span_t name);
/* The item that has the body of this kernel, or NONE. */
uint32_t module_find_kernel(const module_t *, span_t name);

#endif
