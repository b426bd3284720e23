/* What the files about kernels share. */
#ifndef DOUBLE_KERNELS_H
#define DOUBLE_KERNELS_H

#include "driver.h"

enum { RECORD_ALIGNMENT = 128 };
#define MACRO_SUFFIX "_kedge_gpu"
#define CHECKED_SUFFIX "__kedge_checked"

/* How an entry takes its arguments. Each of them runs the CPU entry of one macro-defined kernel. */
typedef enum {
  ENTRY_GLOBAL,  /* an unmodified __global__ function */
  ENTRY_MACRO,   /* the plain GPU entry that the macros make */
  ENTRY_BATCHED, /* their batched entry */
  ENTRY_BUILTIN,
  ENTRY_EARLY,
  ENTRY_INDIRECT,
  ENTRY_CHECKED, /* It takes a ledger, and checks nothing. */
  /* These two alone have no CPU entry, and their PTX is interpreted. */
  ENTRY_DECISION, /* of a device loop */
  ENTRY_INTERPRETED
} entry_kind_t;

typedef struct {
  object_t object; /* owned by its library, if it has one */
  entry_kind_t kind;
  char name[128];
  const kedge_generated_ *body;      /* the kernel whose CPU entry it runs */
  const kedge_generated_ *signature; /* what a launch passes */
  bool waits;                        /* A programmatic edge may lead to it. */
  double_flaw_t flaw;
  const char *text; /* of a decision, in its library, from the brace that opens it; or an interpreted module */

  /* What the functions of double.h give out. */
  kedge_kernel by_handle, compiled;
  kedge_generated_ entries;
} kernel_object_t;

static inline bool runs_on_cpu(const kedge_generated_ *code) { return code && (code->cpu_entry || code->block_entry); }

/* kernels.c */
kernel_object_t *kernel_for(const kedge_kernel *original, entry_kind_t, CUlibrary owner);
/* Where a parameter lies when they all follow `start` bytes; one past the last gives their end. */
size_t parameter_offset(const kedge_generated_ *, size_t index, size_t start);
void kernel_use_pointers(work_t *launch, const char *name, const kedge_generated_ *, const void *record);
/* Runs records side by side, as a GPU does, since one may spin until another has run. */
void kernel_run_records(const work_t *launch, const char *records, size_t stride, uint32_t count);

/* embedded.c: finds an entry that a module's text defines, for an embedded kernel or for a variant of one. */
CUresult embedded_find_entry(CUlibrary, const char *text, const char *name, CUkernel *);

/* decisions.c */
#define DECISION_PREFIX "kedge_decide_"
CUkernel decision_find(CUlibrary, const char *text, const char *name);
void decision_execute(const work_t *launch);

/* interpreter.c */
CUkernel interpreted_find(CUlibrary, const char *text, const char *name);
void interpreted_execute(const work_t *launch);

/* indirect.c */
extern const kedge_generated_ INDIRECT_SIGNATURE;
void indirect_begin(work_t *launch, const char *name);

#endif
