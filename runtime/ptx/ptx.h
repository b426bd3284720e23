/* Finds a kernel's PTX, analyses it, and rewrites it into the variants that docs/rewriting.md describes.
 *
 *   1. ptx_open_image or ptx_open_object makes a handle for the code that holds the kernel. Keep it for other kernels.
 *   2. ptx_analyze says what the kernel does, and which variants it can have.
 *   3. ptx_rewrite writes a module with those variants, for the driver to compile.
 *
 * Code that is missing, malformed or not understood is never an error: the kernel is *declined*, with a reason. The
 * only failure is running out of memory. Nothing here calls the driver, opens a file or springs the caller's trap. A
 * handle is for one thread at a time, and different handles share nothing. Other folders include only this header and
 * ledger.h. */
#ifndef KEDGE_PTX_PTX_H
#define KEDGE_PTX_PTX_H

#include <kedge.h>
#include <stdbool.h>
#include <stdint.h>

/* Reasons ------------------------------------------------------------------------------------------------------ */

/* Where several reasons apply, the first in this list is given. */
typedef enum {
  PTX_ACCEPTED,
  PTX_MALFORMED,
  PTX_TOO_LARGE,
  PTX_NOT_FOUND,
  PTX_RELOCATABLE,
  PTX_NO_PTX,
  PTX_AMBIGUOUS,
  PTX_DEBUG,
  PTX_OPTIONS,
  PTX_GRID_SYNC,
  PTX_CLUSTERS,
  PTX_DYNAMIC_PARALLELISM,
  PTX_FUNCTION_ADDRESS,
  PTX_EXTERNAL_FUNCTION,
  PTX_VARIABLE,
  PTX_OWN_RELEASE,
  PTX_UNKNOWN,
  PTX_OLD_GPU,
  PTX_TEXTURE,
  PTX_OLD_WARPS,
  PTX_UNTRACEABLE,       /* declines only the checked variant */
  PTX_PARAMETERS_FULL,   /* declines only the early and the checked variant */
  PTX_PARAMETER_ADDRESS, /* declines only the indirect variant */
  PTX_GRID_REGISTER,     /* declines only the indirect variant */
  /* Only the driver can tell these, so the caller gives them once it has compiled a variant. */
  PTX_NOT_COMPILED,
  PTX_SPILLS,
  PTX_FEWER_THREADS,
  PTX_REASON_COUNT
} ptx_reason_t;

typedef struct {
  ptx_reason_t reason;
  char detail[96]; /* The variable, instruction or option at fault, in printable ASCII. It may be empty or cut short. */
} ptx_verdict_t;

typedef struct {
  const char *name; /* such as "variable" */
  const char *why;  /* a sentence about the kernel, such as "It uses a ... variable, ..." */
  const char *cure; /* a sentence that tells the user what to change */
} ptx_explanation_t;

const ptx_explanation_t *ptx_explain(ptx_reason_t);

/* Finding code ------------------------------------------------------------------------------------------------- */

typedef struct ptx_code ptx_code_t;

/* Opens PTX text, a cubin, a fatbin or a fatbin's wrapper. The bytes are not copied, and must outlive the handle.
 * Returns NULL only if memory runs out. */
ptx_code_t *ptx_open_image(const void *image, size_t size);

/* Opens the fatbins of the program or shared library that holds `address`, which is a kernel's host stub. They are read
 * from memory, so the file may be stripped, replaced or deleted. The object must stay loaded during each call that
 * takes the handle, other than ptx_serves, ptx_is_stale, ptx_trim and ptx_close. Returns NULL only if memory runs out.
 */
ptx_code_t *ptx_open_object(const void *address);

/* Whether a library has been unloaded since ptx_open_object, so that another may now lie at the same address. The
 * loader's count of unloads tells. Close a stale handle. Those of images and of the main program are never stale. */
bool ptx_is_stale(const ptx_code_t *);
/* Whether a cached handle is the one for this host stub, and is not stale. */
bool ptx_serves(const ptx_code_t *, const void *address);

/* A handle keeps up to 32 MiB of the PTX that it has unpacked, or one larger module, since a plan's kernels tend to
 * share modules. This frees that, and keeps the index of names. Call it when a plan has been made or prepared. */
void ptx_trim(ptx_code_t *);
void ptx_close(ptx_code_t *); /* takes NULL */

/* Analysis ----------------------------------------------------------------------------------------------------- */

/* An architecture is a number such as 75 or 90. Whether the kernel came from 90 or 90a follows from what the driver
 * would load on the device. */
typedef struct {
  const char *name;      /* mangled, as cuFuncGetName gives it */
  unsigned virtual_arch; /* the plain kernel's CU_FUNC_ATTRIBUTE_PTX_VERSION; 0 takes the newest PTX that can run */
  unsigned device_arch;  /* Below 90 there is no early variant, and the indirect one has no griddepcontrol. */
} ptx_query_t;

/* PTX_MAYBE means that some of the kernel's code could not be read. If several kernels have the name, the greatest of
 * their answers is given. */
typedef enum { PTX_NO, PTX_MAYBE, PTX_YES } ptx_answer_t;

typedef struct {
  uint32_t size, alignment;
  uint32_t offset;        /* among the plain parameters; after one aligned to over 16 bytes, ask the driver instead */
  uint32_t record_offset; /* from the start of a record */
} ptx_parameter_t;

/* A record is this head, and then the kernel's parameters. */
typedef struct {
  uint32_t grid[3], unused;
} ptx_record_head_t;

/* What is known of a kernel and all the functions that it calls. */
typedef struct {
  ptx_verdict_t early, indirect, checked;

  /* A user's __device__, __constant__ or __managed__ variable. With only a cubin, it is PTX_NO if the cubin defines
   * none, and otherwise PTX_MAYBE. `variable` is the mangled name of one, or is empty. */
  ptx_answer_t uses_variable;
  char variable[96];
  ptx_answer_t syncs_grid; /* A cubin cannot tell, so there it is PTX_MAYBE. */

  /* The rest is set only if the kernel's own PTX was read, which it was if any variant is accepted. */
  bool has_ptx;
  bool has_noncoherent_loads; /* ld.global.nc, ldu or textures */
  bool calls_system;          /* printf, assert, malloc or free */
  bool uses_heap;             /* malloc or free */
  bool orders_blocks;         /* It has a fence or the like, which can order one block's accesses before another's. */
  uint32_t granule;           /* the bytes that share a footprint; each of its writes covers whole granules */
  bool waits, releases;       /* it has a griddepcontrol.wait or a griddepcontrol.launch_dependents of its own */
  ptx_parameter_t *parameters;
  uint32_t parameter_count;
  uint32_t record_size, record_alignment; /* The size is a multiple of the alignment, which is at least 16. */
} ptx_facts_t;

/* Returns KEDGE_OK or KEDGE_ERROR_NO_MEMORY. After either, free the facts with ptx_facts_clear. */
kedge_status ptx_analyze(ptx_code_t *, const ptx_query_t *, ptx_facts_t *);
void ptx_facts_clear(ptx_facts_t *);

/* Rewriting ---------------------------------------------------------------------------------------------------- */

/* The early and the indirect variant wait for the kernels before them, and then let those after them start if `release`
 * is not 0.
 *
 * The early variant takes the plain kernel's parameters, and then (u32 release).
 *
 * The indirect variant takes (u64 records, u32 stride, u32 depth, u32 release). Launch it with a grid of
 * (greatest x, greatest y, count * depth), where depth is the greatest z and at least 1. `records` and `stride` must be
 * multiples of record_alignment. The records must not change until the launch has ended. */
typedef struct {
  bool early, indirect;
  /* The indirect variant reads its record before it waits, unless this is set. Set it if a kernel writes the records.
   */
  bool reads_record_late;
  /* The checked variant takes the plain kernel's parameters, and then (u64 ledger), which ledger.h describes. It has a
   * module to itself, so a request for it gets neither of the others. */
  bool checked;
  uint32_t max_registers; /* for each thread of the checked variant; 0 keeps the kernel's own bounds */
} ptx_request_t;

typedef struct {
  ptx_facts_t facts;
  char *text;    /* the module, ending in a NUL; NULL if it would have no entry */
  size_t length; /* without the NUL */
  /* Each entry's name; NULL if that variant was declined or not requested. */
  char *early_name, *indirect_name, *checked_name;
  char *files; /* with the checked variant: a line with the number and the name of each source file, as in "1 a.cu" */
} ptx_variants_t;

/* Writes those of the requested variants that are accepted. The same kernel and request always give the same text.
 * Returns KEDGE_OK or KEDGE_ERROR_NO_MEMORY. After either, free the result with ptx_variants_clear. */
kedge_status ptx_rewrite(ptx_code_t *, const ptx_query_t *, const ptx_request_t *, ptx_variants_t *);
void ptx_variants_clear(ptx_variants_t *);

/* Calls `visit` with the name of each kernel that the device could load. A name may come more than once, and code that
 * cannot be read is passed over. `visit` must not use the handle. Returns KEDGE_OK or KEDGE_ERROR_NO_MEMORY. */
typedef void ptx_visitor_t(void *context, const char *name, size_t length);
kedge_status ptx_list_kernels(ptx_code_t *, unsigned device_arch, ptx_visitor_t *visit, void *context);

#endif
