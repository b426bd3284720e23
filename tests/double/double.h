/* A test double of the CUDA driver, built as libcuda.so.1, on which the real CUDA backend runs with no GPU.
 *
 * It executes streams and graphs on threads of its own, in a seeded random order among those that CUDA allows. A call
 * that breaks a rule of the driver prints "cuda double: violation: ..." and aborts. Device memory is host memory.
 *
 * DOUBLE_DEVICES (0 to 16, default 4) and DOUBLE_SEED (default 1) are read by the first cuInit. In each group of four
 * devices, 0 and 1 reach each other, 1 reaches 2 but not the reverse, and 3 has no peer. The seed fixes the draws
 * but not the timing of threads, so it makes an order likely to recur, not certain.
 *
 * If DOUBLE_MODULES names a folder, the PTX of each built-in kernel that is loaded is saved there.
 *
 * A program that calls the functions below links the target cuda_double; the backend then loads that same copy. */
#ifndef DOUBLE_H
#define DOUBLE_H

#include <kedge.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum { DOUBLE_POISON = 0xDB }; /* every byte of fresh device or pinned memory */

/* A lasting copy of a macro-defined kernel, whose `handle` is a CUkernel that runs its CPU entry. One kernel always
 * gives the same copy. A kernel with no CPU entry is returned as it is. */
const kedge_kernel *double_kernel(const kedge_kernel *);
/* The same with no handle, but with a plain and a batched GPU entry, as if nvcc had compiled it. */
const kedge_kernel *double_compiled_kernel(const kedge_kernel *);
/* The same as KEDGE_GLOBAL would give it: with one GPU entry, which does not wait for the kernel before it. */
const kedge_kernel *double_global_kernel(const kedge_kernel *);

/* Gives these macro-defined kernels PTX, so that what the last two functions make of them can have variants. An image
 * may then define a kernel of the same name and signature too; it runs the CPU entry, whatever its text says. Call this
 * before any plan is made. Only the first call counts. */
void double_embed_ptx(const kedge_kernel *const *, size_t count);

/* The PTX of an image's kernel of this name is interpreted, and so is that of its checked variant. It takes two 64-bit
 * parameters, and has up to 8 blocks of one thread, which take turns after each of the kernel's own instructions. */
#define DOUBLE_INTERPRETED "interpreted"

/* From now on, each variant that is compiled has this flaw if its name contains the text, which is not copied. The
 * names end in "early", "indirect" and "checked". */
typedef enum { DOUBLE_NO_FLAW, DOUBLE_SPILLS, DOUBLE_FEWER_THREADS, DOUBLE_REFUSED } double_flaw_t;
void double_spoil_variants(const char *part_of_name, double_flaw_t);

/* A kernel's pointer must lie in memory that its device can reach. That is stricter than the driver, and a pointer from
 * kedge_based may lie anywhere. This turns the rule off for the rest of the process. */
void double_allow_any_pointer(void);

/* A call that a capture forbids is a violation, since kedge must never make one. For the rest of the process, this
 * makes such a call on the capturing thread do what it does in the driver: it fails, and so does the end of the
 * capture. */
void double_refuse_unsafe_calls(void);

/* Makes the nth driver call from now (1: the next; 0: none), on any thread, return the CUresult `error` and do
 * nothing. Calls that only give something back (destroy, free, unload, release, pop, end of capture, restoring the
 * capture mode) or name an error are not counted, since no caller could make up for their failure. */
void double_fail_call(uint64_t nth, int error);
/* The same, counting only calls of this name, such as "cuMemAlloc". */
void double_fail_named_call(const char *name, uint64_t nth, int error);
/* Once the failure that is due has happened, the next `times` calls of this name fail too. */
void double_then_fail_named_call(const char *name, unsigned times, int error);
/* The name of the call that was failed since the last of the first two, or NULL if none was yet. */
const char *double_failed_call(void);

/* How a GPU differs from the others. All zero is a GPU like the rest. */
typedef struct {
  int slowdown;    /* Its clocks are divided by this. */
  int max_threads; /* in a block of any kernel, as if it had fewer registers */
  int multiprocessors;
  const char *has_no_code_for; /* kernels whose names contain this text, which is not copied */
  bool lacks_clusters;
  bool is_prohibited, is_taken; /* by its compute mode; in exclusive mode, by another process */
  bool locks_managed_memory;    /* It has no concurrent managed access. */
} double_gpu_t;
void double_set_gpu(int ordinal, double_gpu_t);

/* What lies between two GPUs, of which one reaches the other. The last two are not told by cuDeviceCanAccessPeer. */
typedef enum { DOUBLE_NVLINK, DOUBLE_PCIE, DOUBLE_DROPS_COPIES, DOUBLE_TOO_MANY_PEERS } double_path_t;
void double_set_path(int ordinal, int other, double_path_t);
bool double_has_peer_access(int ordinal, int other); /* whether one primary context has enabled it to the other */

/* As if another program had taken all of the device's free memory but these bytes, for the rest of the process. */
void double_leave_free(int device, size_t bytes);

/* As if a kernel had touched a bad address: every later call returns CUDA_ERROR_ILLEGAL_ADDRESS at once, for the rest
 * of the process. If a kernel calls this, only its own context's queued work is dropped, and other contexts go on with
 * theirs, as on a real GPU. From any other thread, all queued work is dropped. */
void double_raise_fault(void);

/* For a kernel to call: the blocks in its cluster, or 0 if it has none; and whether it was launched cooperatively. */
unsigned double_cluster_blocks(void);
bool double_is_cooperative(void);
unsigned double_shared_bytes(void); /* the dynamic shared memory of each of its blocks */

/* For a kernel to call, as printf. The text goes to standard output when a thread next synchronizes with anything. */
void double_print(const char *text);

/* Calls so far of one function, by its base name such as "cuGraphLaunch", or of all with NULL. */
uint64_t double_calls(const char *name);

typedef enum {
  DOUBLE_DEVICE_MEMORY, /* allocations, not bytes */
  DOUBLE_PINNED_MEMORY,
  DOUBLE_STREAM,
  DOUBLE_EVENT,
  DOUBLE_GRAPH,
  DOUBLE_EXEC,
  DOUBLE_LIBRARY,
  DOUBLE_CONTEXT, /* created ones, and primary ones that are retained */
  DOUBLE_RETAIN,
  DOUBLE_ANY /* all of the above */
} double_object_t;

/* How many were made and not yet given back. */
size_t double_live(double_object_t);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
