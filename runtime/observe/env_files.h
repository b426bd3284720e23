/* The files that KEDGE_DOT, KEDGE_DUMP, KEDGE_TRACE and KEDGE_REPORT name. Each gets an entry for every plan, pass or
 * run, in one write, so any number of runtimes may share a file. */
#ifndef KEDGE_OBSERVE_ENV_FILES_H
#define KEDGE_OBSERVE_ENV_FILES_H

#include "inspect/trace.h"

#include "base/mutex.h"

typedef struct {
  int fd;
  bool open;
  const char *ending; /* kept after the last entry, so that the file is whole at any time; or NULL */
  bool failed;        /* an entry was lost, so it gets no more */
} env_file_t;

typedef struct {
  env_file_t dot, dump, trace, report;
  atomic_uint plans_dumped; /* numbers the plans, since the entries of several can interleave */
  trace_group_t group;
  mutex_t lock; /* guards `group` and each `failed`, and is held while an entry is written */
} env_files_t;

void env_files_init(env_files_t *);
kedge_status env_files_open(env_files_t *, kedge_error *);
kedge_status env_files_status(env_files_t *); /* KEDGE_ERROR_IO if an entry was lost */
void env_files_destroy(env_files_t *);

static inline bool env_files_want_runs(const env_files_t *all) { return all->trace.open || all->report.open; }

/* Begins the dump of a plan, and returns its number. Returns 0 if no dump is wanted. */
unsigned env_files_begin_dump(env_files_t *);
/* Says that a plan in the dump is a body within the user's plan of that other number. */
void env_files_add_body(env_files_t *, unsigned plan_number, label_t body, unsigned root_number);
void env_files_add_pass(env_files_t *, unsigned plan_number, const char *pass, const program_t *);
/* Does nothing for a plan whose number is 0, such as a body of any slot but the first. */
void env_files_add_replay(env_files_t *, unsigned plan_number, const program_t *, const replay_t *);

/* For these two, a NULL plan says that memory ran out while it was gathered. The entry then counts as lost. */
void env_files_add_plan(env_files_t *, const reported_plan_t *optional);
/* Adds whatever the function writes to the report. */
void env_files_add_to_report(env_files_t *, kedge_status (*write)(const void *subject, FILE *), const void *subject);
void env_files_add_run(env_files_t *, const reported_plan_t *optional, const timeline_t *);

#endif
