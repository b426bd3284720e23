#include "exec/journals.h"

#include "base/signals.h"
#include "exec/options.h"
#include "inspect/dot.h"
#include "inspect/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Bytes of a trace file that serve as locks. These belong to the descriptor, so they also hold between runtimes. */
enum { LOCK_TO_WRITE, LOCK_OF_USERS };

static bool lock(const journal_t *journal, int command, short type, off_t byte) {
  int result;
  do result = fcntl(journal->fd, command, &(struct flock){.l_type = type, .l_start = byte, .l_len = 1});
  while (result && errno == EINTR);
  return !result;
}

static bool write_all(const journal_t *journal, const char *text, size_t size) {
  while (size) {
    ssize_t count = write(journal->fd, text, size);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    text += count, size -= (size_t)count;
  }
  return true;
}

static bool put(const journal_t *journal, const char *text, size_t size) {
  blocked_signals_t held = write_signals_block();
  bool whole = write_all(journal, text, size);
  write_signals_restore(&held, !whole);
  return whole;
}

/* The text, which has the ending too, takes the old ending's place. If it does not fit, that is put back. */
static bool put_before_ending(const journal_t *journal, const char *text, size_t size) {
  off_t place = lseek(journal->fd, -(off_t)strlen(journal->ending), SEEK_END);
  if (place < 0) return false;
  if (put(journal, text, size)) return true;
  if (lseek(journal->fd, place, SEEK_SET) == place && put(journal, journal->ending, strlen(journal->ending)))
    (void)!ftruncate(journal->fd, place + (off_t)strlen(journal->ending));
  return false;
}

/* Entries ---------------------------------------------------------------------------------------------------------- */

typedef kedge_status entry_writer_t(journals_t *, const void *subject, FILE *);

static bool append(journals_t *all, const journal_t *journal, entry_writer_t *writer, const void *subject) {
  char *text = NULL;
  size_t size = 0;
  FILE *entry = open_memstream(&text, &size);
  if (!entry) return false;
  bool whole =
      !writer(all, subject, entry) && (!journal->ending || fputs(journal->ending, entry) >= 0) && !ferror(entry);
  whole = !fclose(entry) && whole && text && (journal->ending ? put_before_ending : put)(journal, text, size);
  free(text);
  return whole;
}

static void add(journals_t *all, journal_t *journal, entry_writer_t *writer, const void *subject) {
  if (!journal->open) return;
  uv_mutex_lock(&all->lock);
  if (journal->ending) lock(journal, F_OFD_SETLKW, F_WRLCK, LOCK_TO_WRITE);
  if (!journal->failed && !append(all, journal, writer, subject)) journal->failed = true;
  if (journal->ending) lock(journal, F_OFD_SETLK, F_UNLCK, LOCK_TO_WRITE);
  uv_mutex_unlock(&all->lock);
}

static kedge_status write_picture(journals_t *all, const void *program, FILE *out) {
  (void)all;
  return dot_write(program, out, NULL);
}

static kedge_status write_report(journals_t *all, const void *run, FILE *out) {
  (void)all;
  kedge_status status = report_write(run, out, NULL);
  fputc('\n', out);
  return status;
}

static kedge_status write_run(journals_t *all, const void *run, FILE *out) {
  return trace_put_run(&all->group, run, out, NULL);
}

static kedge_status write_group(journals_t *all, const void *nothing, FILE *out) {
  (void)nothing;
  trace_put_group(&all->group, out);
  return KEDGE_OK;
}

void journals_add_plan(journals_t *all, const program_t *program) { add(all, &all->dot, write_picture, program); }

void journals_add_run(journals_t *all, const timeline_t *run) {
  if (!run->started) return;
  add(all, &all->trace, write_run, run);
  add(all, &all->report, write_report, run);
}

/* Opening and closing ---------------------------------------------------------------------------------------------- */

/* A trace is begun anew, unless this process began it or another still writes to it. */
static bool join_trace_file(journals_t *all, label_t opening) {
  const journal_t *journal = &all->trace;
  label_t found = {0};
  size_t size = strlen(opening.text);
  bool alone = lock(journal, F_OFD_SETLK, F_WRLCK, LOCK_OF_USERS) || (errno != EAGAIN && errno != EACCES);
  lock(journal, F_OFD_SETLK, F_RDLCK, LOCK_OF_USERS);
  if (alone && (pread(journal->fd, found.text, size, 0) < 0 || strcmp(found.text, opening.text) != 0) &&
      (ftruncate(journal->fd, 0) || !put(journal, opening.text, size) ||
       !put(journal, journal->ending, strlen(journal->ending))))
    return false;
  /* No two runtimes find the file at one length. */
  all->group.id = (uint32_t)((size_t)lseek(journal->fd, 0, SEEK_END) - size - strlen(journal->ending)) % INT32_MAX + 1;
  return append(all, journal, write_group, NULL);
}

/* A pipe cannot be gone back over, so it gets its ending last. Viewers do without one. */
static bool begin_trace(journals_t *all) {
  journal_t *journal = &all->trace;
  label_t opening = trace_opening(uv_os_getpid());
  struct stat facts;
  all->group.id = 1;
  if (fstat(journal->fd, &facts) || !S_ISREG(facts.st_mode))
    return put(journal, opening.text, strlen(opening.text)) && append(all, journal, write_group, NULL);
  journal->ending = TRACE_ENDING;
  lock(journal, F_OFD_SETLKW, F_WRLCK, LOCK_TO_WRITE);
  bool joined = join_trace_file(all, opening);
  lock(journal, F_OFD_SETLK, F_UNLCK, LOCK_TO_WRITE);
  return joined;
}

/* Opening a FIFO would wait for a reader that may never come. Writes do wait, so that a slow reader loses nothing. */
static int open_at_once(const char *path, int flags) {
  int fd = open(path, flags | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  if (fd >= 0) fcntl(fd, F_SETFL, flags);
  return fd;
}

static bool is_pipe(const char *path) {
  struct stat facts;
  return !stat(path, &facts) && S_ISFIFO(facts.st_mode);
}

static kedge_status open_one(journals_t *all, journal_t *journal, const char *name, const char *usual_path,
                             kedge_error *error) {
  variable_t value = options_path(name, usual_path);
  const char *path = value.text;
  if (!*path) return KEDGE_OK;
  bool is_trace = journal == &all->trace, piped = is_pipe(path);
  /* As a reader of its own pipe, kedge would never learn that the real one had gone, and would block. */
  journal->fd = open_at_once(path, is_trace && !piped ? O_RDWR : O_WRONLY | O_APPEND);
  journal->open = journal->fd >= 0;
  if (journal->open && (!is_trace || begin_trace(all))) return KEDGE_OK;
  const char *reason = piped && (errno == ENXIO || errno == EPIPE) ? "nothing reads it" : strerror(errno);
  return error_set(error, KEDGE_ERROR_IO, "%s is %s, which cannot be written: %s", name, label_of("", path, 0).text,
                   reason);
}

void journals_init(journals_t *all) { uv_mutex_init(&all->lock); }

kedge_status journals_open(journals_t *all, kedge_error *error) {
  kedge_status status = open_one(all, &all->dot, "KEDGE_DOT", "kedge-plans.dot", error);
  if (!status) status = open_one(all, &all->report, "KEDGE_REPORT", "kedge-report.txt", error);
  return status ? status : open_one(all, &all->trace, "KEDGE_TRACE", "kedge-trace.json", error);
}

kedge_status journals_status(journals_t *all) {
  uv_mutex_lock(&all->lock);
  bool failed = all->dot.failed || all->trace.failed || all->report.failed;
  uv_mutex_unlock(&all->lock);
  return failed ? KEDGE_ERROR_IO : KEDGE_OK;
}

void journals_destroy(journals_t *all) {
  if (all->trace.open && !all->trace.ending) put(&all->trace, TRACE_ENDING, strlen(TRACE_ENDING));
  if (all->trace.open) close(all->trace.fd);
  if (all->dot.open) close(all->dot.fd);
  if (all->report.open) close(all->report.fd);
  uv_mutex_destroy(&all->lock);
}
