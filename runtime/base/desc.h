/* Public structs that start with `struct_size`, and may be shorter or longer than this release's. */
#ifndef KEDGE_BASE_DESC_H
#define KEDGE_BASE_DESC_H

#include "base/error.h"
#include "package/released.h"

/* Fields that the user's lacks become zero, as all do when it is NULL. A set field that ours lacks is refused. */
kedge_status desc_read(void *ours, const void *theirs, desc_type_t, kedge_error *);
/* Writes as much as the user's holds, and zeroes what ours lacks. */
kedge_status desc_write(void *theirs, const void *ours, desc_type_t, kedge_error *);

#endif
