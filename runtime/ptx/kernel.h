/* A kernel with all that it reaches in its module, and the analysis of it. */
#ifndef KEDGE_PTX_KERNEL_H
#define KEDGE_PTX_KERNEL_H

#include "ptx/function.h"
#include "ptx/options.h"

/* Every name that a rewrite adds has this in it. A kernel that has such a name already is declined. */
#define RESERVED "__kedge_"

enum { FIRST_ARCH_TO_WAIT = 90 /* griddepcontrol needs it */ };

typedef struct {
  uint32_t item;        /* the first of its name */
  function_t *function; /* NULL for a variable, or a function with no body */
} reached_t;

typedef struct {
  const module_t *module;
  ptxas_options_t options;
  bool can_wait;             /* the device has griddepcontrol */
  bool reads_grid_workspace; /* which the driver gives a cooperative launch */
  ARRAY(reached_t) reached;  /* in the order of discovery, so the kernel is first */
  uint32_t *reached_index;   /* for the first item of each name: its place in `reached`, or NONE */
  ptx_facts_t facts;         /* whose parameters are in the arena */
  uint32_t parameter_bytes;  /* at most this many, with the padding between them */
  /* Equal for the copies of a kernel that several source files have, though their labels and strings are numbered
   * differently. */
  uint64_t fingerprint;
} parsed_kernel_t;

static inline const function_t *kernel_entry(const parsed_kernel_t *kernel) {
  return kernel->reached.items[0].function;
}

/* `item` has the kernel's body. `options` is the text that the fatbin records. */
void kernel_analyze(parsed_kernel_t *, const module_t *, uint32_t item, span_t options, unsigned device_arch,
                    arena_t *);

#endif
