/* Reads fatbins, in which nvcc packs a source file's cubins and PTX. NVIDIA does not document the format. This reader
 * follows what CUDA 12.4 to 13 write, checks every field that it depends on, and gives up on anything else. */
#ifndef KEDGE_PTX_FATBIN_H
#define KEDGE_PTX_FATBIN_H

#include "ptx/span.h"

typedef enum { PACKED_NOT, PACKED_LZ4, PACKED_ZSTD } packing_t;

/* One cubin, or one module of PTX. */
typedef struct {
  bool is_ptx;
  bool is_debug;
  bool is_readable; /* false if it has a flag that this reader does not know */
  char suffix;      /* 'a' in sm_90a, 'f' in sm_100f, or 0 */
  uint32_t arch;
  packing_t packing;
  span_t payload;
  uint64_t unpacked_size;
  span_t options; /* for ptxas */
} fatbin_entry_t;

typedef ARRAY(fatbin_entry_t) fatbin_entries_t;

bool is_fatbin(span_t bytes);

/* Appends the entries of the fatbin at the start of `bytes`, and returns its size. */
size_t fatbin_read(span_t bytes, arena_t *, fatbin_entries_t *);

/* Gives an entry's contents. PTX is always a copy in the arena, with a NUL after it. A cubin may be the payload itself.
 */
span_t fatbin_unpack(const fatbin_entry_t *, arena_t *);

/* Whether the driver could load the entry on a device. */
bool fatbin_entry_runs_on(const fatbin_entry_t *, unsigned device_arch);

#endif
