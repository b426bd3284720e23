/* The files that KEDGE_DOT, KEDGE_TRACE and KEDGE_REPORT name. Each gets an entry for every plan or run, in one write,
 * so any number of runtimes may share a file. */
#ifndef KEDGE_EXEC_JOURNALS_H
#define KEDGE_EXEC_JOURNALS_H

#include "inspect/trace.h"

#include <uv.h>

typedef struct {
  int fd;
  bool open;
  const char *ending; /* kept after the last entry, so that the file is whole at any time; or NULL */
  bool failed;        /* and so gets no more */
} journal;

typedef struct {
  journal dot, trace, report;
  trace_group group;
  uv_mutex_t lock;
} journals;

void journals_init(journals *);
kedge_status journals_open(journals *, kedge_error *);
kedge_status journals_status(journals *); /* KEDGE_ERROR_IO if an entry was lost */
void journals_destroy(journals *);

static inline bool journals_want_runs(const journals *all) { return all->trace.open || all->report.open; }

void journals_add_plan(journals *, const program *);
void journals_add_run(journals *, const timeline *);

#endif
