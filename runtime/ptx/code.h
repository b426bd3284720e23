/* The handle: the fatbins of an image or a loaded object, an index of their kernels' names, and a cache of modules.
 *
 * Opening reads nothing. The first lookup lists the fatbins, and unpacks one entry of each to index its kernels: the
 * entry that the driver would load. After that, a lookup unpacks only the PTX of the fatbins that have the name. */
#ifndef KEDGE_PTX_CODE_H
#define KEDGE_PTX_CODE_H

#include "ptx/fatbin.h"
#include "ptx/loaded.h"
#include "ptx/module.h"
#include "ptx/ptx.h"

/* The code of one source file. An image that is bare PTX or a bare cubin counts as a fatbin of one entry. */
typedef struct {
  range_t entries;
  bool is_bare;
  bool is_linked;
} fatbin_t;

/* What has been learned of an entry. */
typedef struct {
  bool is_indexed;
  bool is_relocatable;
  const char *variable;         /* of a cubin: the name of a user's variable, or NULL */
  const ptx_verdict_t *failure; /* why it could not be indexed, or NULL */
  const module_t *module;       /* of PTX that is in the cache, or NULL */
} entry_state_t;

typedef struct {
  uint64_t hash;
  uint32_t entry;
} indexed_name_t;

struct ptx_code {
  span_t image; /* has no bytes in an object's handle */
  loaded_object_t object;
  trap_t trap;
  arena_t arena;    /* lasts as long as the handle */
  arena_t cache;    /* holds modules */
  arena_t scratch;  /* lasts for one call */
  arena_t unpacked; /* holds the entry that is being indexed */
  size_t cached_bytes;

  bool is_listed;
  ptx_verdict_t listing_verdict;
  ARRAY(fatbin_t) fatbins;
  fatbin_entries_t entries;
  entry_state_t *states; /* one for each entry */
  ARRAY(indexed_name_t) names;
  hash_table_t name_table;
};

/* Calls `body` under the handle's trap, with the fatbins listed. Returns KEDGE_OK or KEDGE_ERROR_NO_MEMORY. */
kedge_status code_call(ptx_code_t *, void (*body)(void *), void *context);

/* The entry that the driver would load on the device, or NONE. */
uint32_t code_loaded_entry(const ptx_code_t *, const fatbin_t *, unsigned device_arch);

/* Indexes the entry if that has not been done. If it cannot be read, `verdict` gets the reason and the answer is false.
 * Only hashes are compared. */
bool code_entry_has_kernel(ptx_code_t *, uint32_t entry, uint64_t name_hash, ptx_verdict_t *verdict);

/* The module of an entry that is PTX. It stays valid until another is asked for, or an entry is indexed. */
const module_t *code_module(ptx_code_t *, uint32_t index);

#endif
