/* Fails what the library asks of the system and of the driver's double, and counts what it holds. */
#ifndef FAULTS_INJECT_H
#define FAULTS_INJECT_H

#include <stddef.h>

typedef enum { FAULT_ALLOCATION, FAULT_THREAD, FAULT_CALL, FAULT_KINDS } fault_kind;

void inject(fault_kind, long nth); /* fails that one from now, on any thread; 1 is the next */
const char *injected(void);        /* the function that has failed since, or NULL */

typedef struct {
  long heap_bytes, descriptors, driver_objects;
} holdings;

holdings holdings_now(void);
void require_holdings(holdings before, holdings slack);

#endif
