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
} journal_t;

typedef struct {
  journal_t dot, trace, report;
  trace_group_t group;
  uv_mutex_t lock;
} journals_t;

void journals_init(journals_t *);
kedge_status journals_open(journals_t *, kedge_error *);
kedge_status journals_status(journals_t *); /* KEDGE_ERROR_IO if an entry was lost */
void journals_destroy(journals_t *);

static inline bool journals_want_runs(const journals_t *all) { return all->trace.open || all->report.open; }

void journals_add_plan(journals_t *, const program_t *);
void journals_add_run(journals_t *, const timeline_t *);

#endif
