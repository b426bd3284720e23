#include "observe/env_files.h"

#include "base/env.h"
#include "base/signals.h"
#include "inspect/dot.h"
#include "inspect/dump.h"
#include "inspect/report.h"
#include "inspect/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Bytes of a trace file that serve as file locks. Such a lock belongs to the descriptor, so it also works between two
 * runtimes of one process. The first is taken to write an entry. Every runtime that has the file open shares the
 * second. */
enum { LOCK_TO_WRITE, LOCK_OF_USERS };

static bool lock_byte(const env_file_t *file, int command, short type, off_t byte) {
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
    text += count;
    size -= (size_t)count;
  }
  return true;
}

/* A closed pipe or a full quota only fails the write, and raises no signal. */
static bool write_text(const env_file_t *file, const char *text, size_t size) {
  blocked_signals_t blocked = write_signals_block();
  bool written = write_all(file, text, size);
  write_signals_restore(&blocked, !written);
  return written;
}

/* Writes over the file's ending. The text has a new ending of its own. If the write fails, the old ending is put back.
 */
static bool write_before_ending(const env_file_t *file, const char *text, size_t size) {
  off_t place = lseek(file->fd, -(off_t)strlen(file->ending), SEEK_END);
  if (place < 0) return false;
  if (write_text(file, text, size)) return true;
  if (lseek(file->fd, place, SEEK_SET) == place && write_text(file, file->ending, strlen(file->ending)))
    (void)!ftruncate(file->fd, place + (off_t)strlen(file->ending));
  return false;
}

/* Entries ---------------------------------------------------------------------------------------------------------- */

typedef kedge_status entry_writer_t(env_files_t *, const void *subject, FILE *);

/* Builds the entry in memory, so that it reaches the file in one write. Returns false if it was lost. */
static bool append(env_files_t *files, const env_file_t *file, entry_writer_t *writer, const void *subject) {
  char *text = NULL;
  size_t size = 0;
  FILE *entry = open_memstream(&text, &size);
  if (!entry) return false;
  bool written = !writer(files, subject, entry) && (!file->ending || fputs(file->ending, entry) >= 0) && !ferror(entry);
  if (fclose(entry) != 0 || !text) written = false;
  if (written) written = file->ending ? write_before_ending(file, text, size) : write_text(file, text, size);
  free(text);
  return written;
}

static void add_entry(env_files_t *files, env_file_t *file, entry_writer_t *writer, const void *subject) {
  if (!file->open) return;
  mutex_lock(&files->lock);
  if (file->ending) lock_byte(file, F_OFD_SETLKW, F_WRLCK, LOCK_TO_WRITE);
  if (!file->failed && !append(files, file, writer, subject)) file->failed = true;
  if (file->ending) lock_byte(file, F_OFD_SETLK, F_UNLCK, LOCK_TO_WRITE);
  mutex_unlock(&files->lock);
}

static kedge_status write_picture(env_files_t *files, const void *plan, FILE *out) {
  (void)files;
  return plan ? dot_write(plan, out, NULL) : KEDGE_ERROR_NO_MEMORY;
}

typedef struct {
  unsigned plan_number, root_number;
  label_t body;
} body_entry_t;

static kedge_status write_body(env_files_t *files, const void *subject, FILE *out) {
  (void)files;
  const body_entry_t *entry = subject;
  fprintf(out, "== plan %u is the body of ", entry->plan_number);
  text_put_plain(out, entry->body.text);
  fprintf(out, " in plan %u ==\n", entry->root_number);
  return KEDGE_OK;
}

typedef struct {
  unsigned plan_number;
  const char *pass;
  const program_t *program;
} pass_entry_t;

static kedge_status write_pass(env_files_t *files, const void *subject, FILE *out) {
  (void)files;
  const pass_entry_t *entry = subject;
  fprintf(out, "== plan %u after %s ==\n", entry->plan_number, entry->pass);
  program_dump(entry->program, out);
  return KEDGE_OK;
}

typedef struct {
  unsigned plan_number;
  const program_t *program;
  const replay_t *replay;
} replay_entry_t;

static kedge_status write_replay(env_files_t *files, const void *subject, FILE *out) {
  (void)files;
  const replay_entry_t *entry = subject;
  fprintf(out, "== plan %u prepared ==\n", entry->plan_number);
  replay_dump(entry->program, entry->replay, out);
  return KEDGE_OK;
}

typedef struct {
  const reported_plan_t *plan;
  const timeline_t *run;
} run_entry_t;

static kedge_status write_report(env_files_t *files, const void *subject, FILE *out) {
  (void)files;
  const run_entry_t *entry = subject;
  if (!entry->plan) return KEDGE_ERROR_NO_MEMORY;
  kedge_status status = report_write(entry->plan, entry->run, out, NULL);
  fputc('\n', out);
  return status;
}

static kedge_status write_run(env_files_t *files, const void *subject, FILE *out) {
  const run_entry_t *entry = subject;
  return entry->plan ? trace_put_run(&files->group, entry->plan, entry->run, out, NULL) : KEDGE_ERROR_NO_MEMORY;
}

static kedge_status write_group(env_files_t *files, const void *nothing, FILE *out) {
  (void)nothing;
  trace_put_group(&files->group, out);
  return KEDGE_OK;
}

void env_files_add_plan(env_files_t *files, const reported_plan_t *optional) {
  add_entry(files, &files->dot, write_picture, optional);
}

unsigned env_files_begin_dump(env_files_t *files) {
  return files->dump.open ? atomic_fetch_add(&files->plans_dumped, 1) + 1 : 0;
}

void env_files_add_body(env_files_t *files, unsigned plan_number, label_t body, unsigned root_number) {
  add_entry(files, &files->dump, write_body, &(body_entry_t){plan_number, root_number, body});
}

void env_files_add_pass(env_files_t *files, unsigned plan_number, const char *pass, const program_t *program) {
  add_entry(files, &files->dump, write_pass, &(pass_entry_t){plan_number, pass, program});
}

void env_files_add_replay(env_files_t *files, unsigned plan_number, const program_t *program, const replay_t *replay) {
  if (plan_number) add_entry(files, &files->dump, write_replay, &(replay_entry_t){plan_number, program, replay});
}

void env_files_add_run(env_files_t *files, const reported_plan_t *optional, const timeline_t *run) {
  if (!run->started) return;
  add_entry(files, &files->trace, write_run, &(run_entry_t){optional, run});
  add_entry(files, &files->report, write_report, &(run_entry_t){optional, run});
}

typedef struct {
  kedge_status (*write)(const void *, FILE *);
  const void *subject;
} other_entry_t;

static kedge_status write_other(env_files_t *files, const void *subject, FILE *out) {
  (void)files;
  const other_entry_t *entry = subject;
  return entry->write(entry->subject, out);
}

void env_files_add_to_report(env_files_t *files, kedge_status (*write)(const void *, FILE *), const void *subject) {
  add_entry(files, &files->report, write_other, &(other_entry_t){write, subject});
}

/* Opening and closing ---------------------------------------------------------------------------------------------- */

/* Empties the trace file, unless this process began it or another still writes to it. Then adds this runtime's group.
 */
static bool join_trace_file(env_files_t *files, label_t opening) {
  const env_file_t *file = &files->trace;
  label_t found = {0};
  size_t size = strlen(opening.text);
  bool alone = lock_byte(file, F_OFD_SETLK, F_WRLCK, LOCK_OF_USERS) || (errno != EAGAIN && errno != EACCES);
  lock_byte(file, F_OFD_SETLK, F_RDLCK, LOCK_OF_USERS);
  if (alone && (pread(file->fd, found.text, size, 0) < 0 || strcmp(found.text, opening.text) != 0) &&
      (ftruncate(file->fd, 0) || !write_text(file, opening.text, size) ||
       !write_text(file, file->ending, strlen(file->ending))))
    return false;
  /* Each runtime adds to the file, so the length that it finds is a unique id. */
  files->group.id = (uint32_t)((size_t)lseek(file->fd, 0, SEEK_END) - size - strlen(file->ending)) % INT32_MAX + 1;
  return append(files, file, write_group, NULL);
}

/* A pipe cannot be rewritten, so it gets its ending only when the runtime is freed. Viewers can do without one. */
static bool begin_trace(env_files_t *files) {
  env_file_t *file = &files->trace;
  label_t opening = trace_opening(uv_os_getpid());
  struct stat facts;
  files->group.id = 1;
  if (fstat(file->fd, &facts) || !S_ISREG(facts.st_mode))
    return write_text(file, opening.text, strlen(opening.text)) && append(files, file, write_group, NULL);
  file->ending = TRACE_ENDING;
  lock_byte(file, F_OFD_SETLKW, F_WRLCK, LOCK_TO_WRITE);
  bool joined = join_trace_file(files, opening);
  lock_byte(file, F_OFD_SETLK, F_UNLCK, LOCK_TO_WRITE);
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

static kedge_status open_file(env_files_t *files, env_file_t *file, const char *name, const char *default_path,
                              kedge_error *error) {
  env_value_t value = env_read_path(name, default_path);
  const char *path = value.text;
  if (!*path) return KEDGE_OK;
  bool is_trace = file == &files->trace, piped = is_pipe(path);
  /* A pipe is not opened for reading. If it were, kedge would never learn that the real reader had gone, and would
   * block. */
  file->fd = open_at_once(path, is_trace && !piped ? O_RDWR : O_WRONLY | O_APPEND);
  file->open = file->fd >= 0;
  if (file->open && (!is_trace || begin_trace(files))) return KEDGE_OK;
  const char *reason = piped && (errno == ENXIO || errno == EPIPE) ? "nothing reads it" : strerror(errno);
  return error_set(error, KEDGE_ERROR_IO, "%s is %s, which cannot be written: %s", name, label_of("", path, 0).text,
                   reason);
}

void env_files_init(env_files_t *files) { mutex_init(&files->lock); }

kedge_status env_files_open(env_files_t *files, kedge_error *error) {
  kedge_status status = open_file(files, &files->dot, "KEDGE_DOT", "kedge-plans.dot", error);
  if (!status) status = open_file(files, &files->dump, "KEDGE_DUMP", "kedge-dump.txt", error);
  if (!status) status = open_file(files, &files->report, "KEDGE_REPORT", "kedge-report.txt", error);
  return status ? status : open_file(files, &files->trace, "KEDGE_TRACE", "kedge-trace.json", error);
}

kedge_status env_files_status(env_files_t *files) {
  mutex_lock(&files->lock);
  bool failed = files->dot.failed || files->dump.failed || files->trace.failed || files->report.failed;
  mutex_unlock(&files->lock);
  return failed ? KEDGE_ERROR_IO : KEDGE_OK;
}

void env_files_destroy(env_files_t *files) {
  if (files->trace.open && !files->trace.ending) write_text(&files->trace, TRACE_ENDING, strlen(TRACE_ENDING));
  if (files->trace.open) close(files->trace.fd);
  if (files->dot.open) close(files->dot.fd);
  if (files->dump.open) close(files->dump.fd);
  if (files->report.open) close(files->report.fd);
  mutex_destroy(&files->lock);
}
