/* Makes the library's calls to the system or to the driver's double fail, and counts the resources that it uses. */
#ifndef FAULTS_INJECT_H
#define FAULTS_INJECT_H

#include <stddef.h>

typedef enum { FAULT_ALLOCATION, FAULT_THREAD, FAULT_CALL, FAULT_KINDS } fault_kind_t;

/* Makes the nth call of this kind from now fail, on whichever thread makes it. 1 is the next call. */
void inject(fault_kind_t, long nth);
/* Returns the name of the function that has failed since, or NULL. */
const char *injected(void);

typedef struct {
  long heap_bytes, descriptors, driver_objects;
} resources_t;

resources_t resources_in_use(void);
/* Ends the program if more is in use than `before` and `slack` together. */
void require_no_growth(resources_t before, resources_t slack);

#endif
