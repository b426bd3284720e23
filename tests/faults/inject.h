/* Fails what the library asks of the system and of the driver's double, and counts what it holds. */
#ifndef FAULTS_INJECT_H
#define FAULTS_INJECT_H

#include <stddef.h>

typedef enum { FAULT_ALLOCATION, FAULT_THREAD, FAULT_CALL, FAULT_KINDS } fault_kind_t;

void inject(fault_kind_t, long nth); /* fails that one from now, on any thread; 1 is the next */
const char *injected(void);          /* the function that has failed since, or NULL */

typedef struct {
  long heap_bytes, descriptors, driver_objects;
} holdings_t;

holdings_t holdings_now(void);
void require_holdings(holdings_t before, holdings_t slack);

#endif
