/* What the dynamic loader says about the process. */
#ifndef KEDGE_BASE_LOADER_H
#define KEDGE_BASE_LOADER_H

/* How many libraries have been unloaded so far. While this stays the same, an address in a library keeps its meaning.
 */
unsigned long long loader_unload_count(void);

#endif
