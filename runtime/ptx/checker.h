/* The device functions that a checked variant calls. They are written in PTX, so the library builds without nvcc.
 *
 *   (target) CHECK_ACCESS(ledger, address, how, bytes, line, value)
 *     Returns the address that the access must use instead of its own. `value` is where a store has put a copy of its
 *     value, in local memory.
 *   NOTE_ORDER(ledger, flags)
 *     Comes before an instruction that may release or acquire. */
#ifndef KEDGE_PTX_CHECKER_H
#define KEDGE_PTX_CHECKER_H

#include "ptx/writer.h"

#define CHECK_ACCESS RESERVED "check_access"
#define NOTE_ORDER RESERVED "note_order"

/* A block's state is twice the number of its releases, plus one once it has acquired. */
enum { ORDER_ACQUIRES = 1, ORDER_RELEASES = 2 };

void checker_declare(writer_t *);
/* The definitions name the kernel's constants, and so must follow those. */
void checker_define(writer_t *);

#endif
