/* The options for ptxas that a fatbin records with its PTX. The driver will not apply them to a variant, so each must
 * be harmless, or be written into the variant's text, or decline the kernel. */
#ifndef KEDGE_PTX_OPTIONS_H
#define KEDGE_PTX_OPTIONS_H

#include "ptx/ptx.h"
#include "ptx/span.h"

typedef struct {
  bool forbids_fma;       /* --fmad false */
  uint32_t max_registers; /* --maxrregcount, or 0 */
} ptxas_options_t;

ptxas_options_t ptxas_options_read(span_t text, ptx_verdict_t *);

#endif
