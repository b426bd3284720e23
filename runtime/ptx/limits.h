/* Code past any of these limits is declined. They bound the time and memory that a damaged image can take.
 * docs/rewriting.md lists them too. */
#ifndef KEDGE_PTX_LIMITS_H
#define KEDGE_PTX_LIMITS_H

enum {
  MAX_MODULE_BYTES = 256 << 20, /* one module's PTX, or one cubin, unpacked; NCCL's largest is half of this */
  MAX_FATBIN_ENTRIES = 1024,    /* in one fatbin, which has one or two for each architecture */
  MAX_MODULE_ITEMS = 1 << 20,   /* kernels, functions and variables in one module */
  MAX_KERNEL_TOKENS = 1 << 22,  /* in a kernel and all that it calls, which is about 15 MB of PTX */
  MAX_NESTING = 64,             /* of braces and brackets */
  MAX_PARAMETER_BYTES = 32764,  /* CUDA's own limit */
  MAX_NAME_BYTES = 1 << 16,     /* of a cubin's symbol */
};

#endif
