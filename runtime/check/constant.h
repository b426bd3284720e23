/* Check mode's test that a constant home has not changed since it was copied to a device. */
#ifndef KEDGE_CHECK_CONSTANT_H
#define KEDGE_CHECK_CONSTANT_H

#include "backend/backend.h"

/* Compares a part of the buffer's home with the same part of a copy. Gives KEDGE_ERROR_CHECK if they differ. */
kedge_status constant_compare(backend_t *, int worker, const buffer_decl_t *, region_t home, region_t copy,
                              kedge_error *);

#endif
