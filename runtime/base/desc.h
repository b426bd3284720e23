/* Public structs that start with `struct_size`, and may be shorter or longer than this release's. */
#ifndef KEDGE_BASE_DESC_H
#define KEDGE_BASE_DESC_H

#include "base/error.h"
#include "package/released.h"

/* Copies the user's struct into the library's. Fields that the user's lacks become zero, as all do if it is NULL. A
 * field that the library does not know is refused, unless it is zero. */
kedge_status desc_read(void *ours, const void *theirs, desc_type_t, kedge_error *);
/* Copies as much of the library's struct as the user's has room for, and zeroes any further fields of the user's. */
kedge_status desc_write(void *theirs, const void *ours, desc_type_t, kedge_error *);

#endif
