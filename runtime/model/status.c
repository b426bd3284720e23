/* The names of the statuses. This is not in base/, because the MPI library has a copy of all that is there, and only
 * the core library may export this function. */
#include <kedge.h>

const char *kedge_status_name(kedge_status status) {
#define NAME(status) \
  case status: return #status
  switch (status) {
    NAME(KEDGE_OK);
    NAME(KEDGE_ERROR_INVALID);
    NAME(KEDGE_ERROR_CYCLE);
    NAME(KEDGE_ERROR_LIMIT);
    NAME(KEDGE_ERROR_NO_MEMORY);
    NAME(KEDGE_ERROR_UNSUPPORTED);
    NAME(KEDGE_ERROR_DRIVER);
    NAME(KEDGE_ERROR_DEVICE_LOST);
    NAME(KEDGE_ERROR_CALLBACK);
    NAME(KEDGE_ERROR_CHECK);
    NAME(KEDGE_ERROR_CANCELLED);
    NAME(KEDGE_ERROR_TIMEOUT);
    NAME(KEDGE_ERROR_DEADLOCK);
    NAME(KEDGE_ERROR_IO);
  }
#undef NAME
  return "unknown status";
}
