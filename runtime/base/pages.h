/* What the operating system says about this process's pages. Each answer costs a few system calls, however large the
 * range is and however many mappings the process has. */
#ifndef KEDGE_BASE_PAGES_H
#define KEDGE_BASE_PAGES_H

#include <stdbool.h>
#include <stdint.h>

/* Whether the page at this address may be read, or written. Asking brings the page into memory. */
bool page_permits(uintptr_t address, bool writing);

/* Returns an address up to which the pages from `begin` on have the same permissions. It is a page boundary past
 * `begin`, and no further than the end of the page that holds the byte before `end`. */
uintptr_t pages_alike_until(uintptr_t begin, uintptr_t end);

#endif
