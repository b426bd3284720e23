/* Where a finished run's time went, in words. */
#ifndef KEDGE_INSPECT_REPORT_H
#define KEDGE_INSPECT_REPORT_H

#include "model/timeline.h"

kedge_status report_write(const timeline *, FILE *, kedge_error *);

#endif
