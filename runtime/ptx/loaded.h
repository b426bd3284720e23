/* Finds the fatbins of a loaded program or shared library.
 *
 * They lie in the section .nv_fatbin, but a section's place is known only to the file, which may since have been
 * stripped, replaced or deleted. So this looks in memory for the *wrappers* that point to them, which are what the
 * object registers with CUDA when it starts. */
#ifndef KEDGE_PTX_LOADED_H
#define KEDGE_PTX_LOADED_H

#include "ptx/span.h"

#include <link.h>

typedef struct {
  uintptr_t base;
  const ElfW(Phdr) * segments;
  size_t segment_count; /* 0 if no object holds the address */
  bool is_main_program;
  unsigned long long unloads; /* how many objects the process had unloaded when this one was found */
} loaded_object_t;

typedef struct {
  span_t bytes;   /* from the fatbin's start to the end of its segment */
  bool is_linked; /* it was made by linking relocatable device code */
} wrapped_fatbin_t;

typedef ARRAY(wrapped_fatbin_t) wrapped_fatbins_t;

loaded_object_t loaded_object_at(const void *address);
bool loaded_object_is_stale(const loaded_object_t *);
/* The object's bytes from `address` to the end of that segment, or an empty span if it does not hold the address. */
span_t loaded_object_bytes(const loaded_object_t *, uintptr_t address);
wrapped_fatbins_t loaded_object_fatbins(const loaded_object_t *, arena_t *);

bool is_wrapper(span_t bytes);
/* Gives up unless the wrapper points into a loaded object, since nothing else tells how much may be read there. */
wrapped_fatbin_t wrapper_follow(span_t bytes, trap_t *);

#endif
