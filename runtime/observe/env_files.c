#include "observe/env_files.h"

#include "base/env.h"
#include "base/signals.h"
#include "inspect/dot.h"
#include "inspect/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Bytes of a trace file that serve as locks. These belong to the descriptor, so they also hold between runtimes. */
enum { LOCK_TO_WRITE, LOCK_OF_USERS };

static bool lock(const env_file_t *file, int command, short type, off_t byte) {
  int result;
  do result = fcntl(file->fd, command, &(struct flock){.l_type = type, .l_start = byte, .l_len = 1});
  while (result && errno == EINTR);
  return !result;
}

static bool write_all(const env_file_t *file, const char *text, size_t size) {
  while (size) {
    ssize_t count = write(file->fd, text, size);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    text += count, size -= (size_t)count;
  }
  return true;
}

static bool put(const env_file_t *file, const char *text, size_t size) {
  blocked_signals_t held = write_signals_block();
  bool whole = write_all(file, text, size);
  write_signals_restore(&held, !whole);
  return whole;
}

/* The text, which has the ending too, takes the old ending's place. If it does not fit, that is put back. */
static bool put_before_ending(const env_file_t *file, const char *text, size_t size) {
  off_t place = lseek(file->fd, -(off_t)strlen(file->ending), SEEK_END);
  if (place < 0) return false;
  if (put(file, text, size)) return true;
  if (lseek(file->fd, place, SEEK_SET) == place && put(file, file->ending, strlen(file->ending)))
    (void)!ftruncate(file->fd, place + (off_t)strlen(file->ending));
  return false;
}

/* Entries ---------------------------------------------------------------------------------------------------------- */

typedef kedge_status entry_writer_t(env_files_t *, const void *subject, FILE *);

static bool append(env_files_t *all, const env_file_t *file, entry_writer_t *writer, const void *subject) {
  char *text = NULL;
  size_t size = 0;
  FILE *entry = open_memstream(&text, &size);
  if (!entry) return false;
  bool whole = !writer(all, subject, entry) && (!file->ending || fputs(file->ending, entry) >= 0) && !ferror(entry);
  whole = !fclose(entry) && whole && text && (file->ending ? put_before_ending : put)(file, text, size);
  free(text);
  return whole;
}

static void add(env_files_t *all, env_file_t *file, entry_writer_t *writer, const void *subject) {
  if (!file->open) return;
  mutex_lock(&all->lock);
  if (file->ending) lock(file, F_OFD_SETLKW, F_WRLCK, LOCK_TO_WRITE);
  if (!file->failed && !append(all, file, writer, subject)) file->failed = true;
  if (file->ending) lock(file, F_OFD_SETLK, F_UNLCK, LOCK_TO_WRITE);
  mutex_unlock(&all->lock);
}

static kedge_status write_picture(env_files_t *all, const void *program, FILE *out) {
  (void)all;
  return dot_write(program, out, NULL);
}

static kedge_status write_report(env_files_t *all, const void *run, FILE *out) {
  (void)all;
  kedge_status status = report_write(run, out, NULL);
  fputc('\n', out);
  return status;
}

static kedge_status write_run(env_files_t *all, const void *run, FILE *out) {
  return trace_put_run(&all->group, run, out, NULL);
}

static kedge_status write_group(env_files_t *all, const void *nothing, FILE *out) {
  (void)nothing;
  trace_put_group(&all->group, out);
  return KEDGE_OK;
}

void env_files_add_plan(env_files_t *all, const program_t *program) { add(all, &all->dot, write_picture, program); }

void env_files_add_run(env_files_t *all, const timeline_t *run) {
  if (!run->started) return;
  add(all, &all->trace, write_run, run);
  add(all, &all->report, write_report, run);
}

/* Opening and closing ---------------------------------------------------------------------------------------------- */

/* A trace is begun anew, unless this process began it or another still writes to it. */
static bool join_trace_file(env_files_t *all, label_t opening) {
  const env_file_t *file = &all->trace;
  label_t found = {0};
  size_t size = strlen(opening.text);
  bool alone = lock(file, F_OFD_SETLK, F_WRLCK, LOCK_OF_USERS) || (errno != EAGAIN && errno != EACCES);
  lock(file, F_OFD_SETLK, F_RDLCK, LOCK_OF_USERS);
  if (alone && (pread(file->fd, found.text, size, 0) < 0 || strcmp(found.text, opening.text) != 0) &&
      (ftruncate(file->fd, 0) || !put(file, opening.text, size) || !put(file, file->ending, strlen(file->ending))))
    return false;
  /* No two runtimes find the file at one length. */
  all->group.id = (uint32_t)((size_t)lseek(file->fd, 0, SEEK_END) - size - strlen(file->ending)) % INT32_MAX + 1;
  return append(all, file, write_group, NULL);
}

/* A pipe cannot be gone back over, so it gets its ending last. Viewers do without one. */
static bool begin_trace(env_files_t *all) {
  env_file_t *file = &all->trace;
  label_t opening = trace_opening(uv_os_getpid());
  struct stat facts;
  all->group.id = 1;
  if (fstat(file->fd, &facts) || !S_ISREG(facts.st_mode))
    return put(file, opening.text, strlen(opening.text)) && append(all, file, write_group, NULL);
  file->ending = TRACE_ENDING;
  lock(file, F_OFD_SETLKW, F_WRLCK, LOCK_TO_WRITE);
  bool joined = join_trace_file(all, opening);
  lock(file, F_OFD_SETLK, F_UNLCK, LOCK_TO_WRITE);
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

static kedge_status open_one(env_files_t *all, env_file_t *file, const char *name, const char *usual_path,
                             kedge_error *error) {
  env_value_t value = env_read_path(name, usual_path);
  const char *path = value.text;
  if (!*path) return KEDGE_OK;
  bool is_trace = file == &all->trace, piped = is_pipe(path);
  /* As a reader of its own pipe, kedge would never learn that the real one had gone, and would block. */
  file->fd = open_at_once(path, is_trace && !piped ? O_RDWR : O_WRONLY | O_APPEND);
  file->open = file->fd >= 0;
  if (file->open && (!is_trace || begin_trace(all))) return KEDGE_OK;
  const char *reason = piped && (errno == ENXIO || errno == EPIPE) ? "nothing reads it" : strerror(errno);
  return error_set(error, KEDGE_ERROR_IO, "%s is %s, which cannot be written: %s", name, label_of("", path, 0).text,
                   reason);
}

void env_files_init(env_files_t *all) { mutex_init(&all->lock); }

kedge_status env_files_open(env_files_t *all, kedge_error *error) {
  kedge_status status = open_one(all, &all->dot, "KEDGE_DOT", "kedge-plans.dot", error);
  if (!status) status = open_one(all, &all->report, "KEDGE_REPORT", "kedge-report.txt", error);
  return status ? status : open_one(all, &all->trace, "KEDGE_TRACE", "kedge-trace.json", error);
}

kedge_status env_files_status(env_files_t *all) {
  mutex_lock(&all->lock);
  bool failed = all->dot.failed || all->trace.failed || all->report.failed;
  mutex_unlock(&all->lock);
  return failed ? KEDGE_ERROR_IO : KEDGE_OK;
}

void env_files_destroy(env_files_t *all) {
  if (all->trace.open && !all->trace.ending) put(&all->trace, TRACE_ENDING, strlen(TRACE_ENDING));
  if (all->trace.open) close(all->trace.fd);
  if (all->dot.open) close(all->dot.fd);
  if (all->report.open) close(all->report.fd);
  mutex_destroy(&all->lock);
}
