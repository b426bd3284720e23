/* Kernel objects. A runtime has one for each kernel that its plans name, with the kernel's signature, what its code
 * does, its function on each device, and its variants. */
#ifndef KEDGE_BACKEND_CUDA_KERNELS_H
#define KEDGE_BACKEND_CUDA_KERNELS_H

#include "backend/cuda/libraries.h"
#include "model/checked.h"
#include "ptx/ptx.h"

/* A kernel in one device's context. All is zero if it has no code for that GPU. */
typedef struct {
  CUfunction variants[VARIANT_COUNT]; /* Each but the plain one is NULL until it has been compiled. */
  CUfunction checked;                 /* NULL unless the backend checks accesses */
  CUfunction batched;                 /* a macro-defined kernel's batched entry, or NULL */
  kedge_dim cluster;                  /* what it was compiled with, or zero */
  unsigned virtual_arch;              /* of the PTX that it was compiled from, such as 90 */
} cuda_functions_t;

/* An object is shared while plans refer to it. After that it is kept only if it cannot come to mean another kernel:
 * one from an image is known by that image's whole content, and one from the program's own code is dropped as soon as
 * the process has unloaded any library. One that is known only by the user's handle goes with its last plan. */
typedef struct {
  /* Under the backend's `lock`. */
  tree_node_t entry; /* in the backend's `kernels`, while it is `listed` */
  bool listed;
  int references;

  bool outlives_plans;
  unsigned long long unloads; /* how many libraries the process had unloaded when it was made */
  kernel_facts_t facts;
  unsigned max_threads_on[MAX_DEVICES];
  kedge_parameter_ *driver_parameters; /* the signature, if the macros did not record it */

  /* Its code lies in one of these two places, or is not to be had. */
  cuda_library_t *library;
  const void *host_stub;
  ptx_facts_t code;
  checked_facts_t checked;

  /* Under the backend's `compiling`. A function is set once, before any replay that names it is published. */
  variant_facts_t variants;
  cuda_functions_t functions[]; /* for each device */
} cuda_kernel_t;

static inline const cuda_kernel_t *cuda_kernel_of(const program_t *program, const node_decl_t *node) {
  return program->kernels[node->kernel].loaded;
}

static inline uint64_t cuda_devices_with_code(const cuda_backend_t *cuda, const cuda_kernel_t *kernel) {
  return machine_all_devices(&cuda->base.machine) & ~kernel->facts.lacks_code;
}

/* kernels.c */
kedge_status cuda_acquire_kernel(backend_t *, const kedge_kernel *, void **library, kernel_facts_t *, kedge_error *);
void cuda_release_kernel(backend_t *, const kernel_facts_t *);
void cuda_destroy_kernels(cuda_backend_t *);
int cuda_function_attribute(cuda_scope_t *, CUfunction, CUfunction_attribute);
kedge_dim cuda_compiled_cluster(cuda_scope_t *, CUfunction);

/* variants.c: what is learned from a kernel's PTX, and what is made of it. */
void cuda_analyze_kernel(cuda_scope_t *, cuda_kernel_t *, bool header_allows_early_start);
void cuda_describe_variants(backend_t *, const kernel_facts_t *, variant_facts_t *);
kedge_status cuda_compile_variant(backend_t *, const kernel_facts_t *, variant_t, variant_facts_t *, kedge_error *);
void cuda_compile_checked(cuda_scope_t *, cuda_kernel_t *);
/* Allows the checked variant all that the plain kernel has been allowed on the device. */
kedge_status cuda_allow_checked(cuda_backend_t *, const cuda_kernel_t *, int device, kedge_error *);
void cuda_trim_code(backend_t *);
void cuda_close_code(cuda_backend_t *);

/* launch_limits.c */
typedef struct {
  CUlaunchAttribute items[2];
  unsigned count;
} launch_attributes_t;

launch_attributes_t cuda_launch_attributes(const kernel_facts_t *, const node_decl_t *);
kedge_status cuda_allow_launch(backend_t *, const kernel_facts_t *, const node_decl_t *, int device, kedge_error *);

#endif
