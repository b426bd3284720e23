#include "folder.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static bool give_up(const char *path, const char *problem) {
  report_problem(path, problem);
  return false;
}

static void *allocate_or_exit(size_t bytes) {
  void *memory = calloc(1, bytes);
  if (memory) return memory;
  perror("edges");
  exit(EXIT_FAILURE);
}

static char *join(const char *folder, const char *name, const char *suffix) {
  const char *separator = *folder && folder[strlen(folder) - 1] == '/' ? "" : "/";
  char *path = allocate_or_exit(strlen(folder) + strlen(separator) + strlen(name) + strlen(suffix) + 1);
  sprintf(path, "%s%s%s%s", folder, separator, name, suffix);
  return path;
}

static bool same_file(const char *a, const char *b) {
  struct stat first, second;
  return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

/* As `mkdir -p`, and the folder must take new files. */
static bool make_folder(const char *path) {
  char *partial = join(path, "", "");
  bool made = true;
  for (char *slash = strchr(partial + 1, '/'); made && slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    made = mkdir(partial, 0777) == 0 || errno == EEXIST;
    *slash = '/';
  }
  made = (made && access(partial, W_OK | X_OK) == 0) || give_up(path, strerror(errno));
  free(partial);
  return made;
}

/* macOS keeps the attributes of "cat.jpg" in "._cat.jpg". */
static bool has_image_name(const char *name) {
  static const char *const EXTENSIONS[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".jfi", ".jif", ".pjpeg", ".pjp", ".png"};
  const char *extension = strrchr(name, '.');
  if (!extension || strncmp(name, "._", 2) == 0) return false;
  for (size_t i = 0; i < sizeof EXTENSIONS / sizeof *EXTENSIONS; i++)
    if (strcasecmp(extension, EXTENSIONS[i]) == 0) return true;
  return false;
}

/* A link that leads nowhere counts as a file, so that it is reported. */
static bool is_file(const char *path) {
  struct stat status;
  return stat(path, &status) != 0 || S_ISREG(status.st_mode);
}

static bool links_into(const char *path, const char *folder) {
  struct stat status;
  if (lstat(path, &status) != 0 || !S_ISLNK(status.st_mode)) return false;
  char *target = realpath(path, NULL);
  bool inside = target && same_file(dirname(target), folder);
  free(target);
  return inside;
}

/* An output's name is the input's whole name and ".png", so no two inputs share one. */
static void add_entry(const char *in_dir, const char *name, const char *out_dir, job_list *jobs, report *so_far) {
  if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) return;
  char *input = join(in_dir, name, "");
  if (has_image_name(name) && is_file(input)) {
    jobs->items[jobs->count++] = (job){.input = input, .output = join(out_dir, name, ".png")};
  } else {
    so_far->others++;
    free(input);
  }
}

static bool find_images(const char *in_dir, const char *out_dir, job_list *jobs, report *so_far) {
  struct dirent **entries = NULL;
  int count = scandir(in_dir, &entries, NULL, alphasort);
  if (count < 0) return give_up(in_dir, strerror(errno));
  jobs->items = allocate_or_exit(((size_t)count + 1) * sizeof(job));
  for (int i = 0; i < count; i++) {
    add_entry(in_dir, entries[i]->d_name, out_dir, jobs, so_far);
    free(entries[i]);
  }
  free(entries);
  so_far->images = jobs->count;
  return jobs->count > 0 || give_up(in_dir, "holds no JPEG or PNG files (its subfolders are not searched)");
}

static bool inputs_are_safe(const char *in_dir, const char *out_dir, job_list jobs) {
  if (same_file(in_dir, out_dir)) return give_up(out_dir, "is the input folder too: choose another for the output");
  for (size_t i = 0; i < jobs.count; i++)
    if (links_into(jobs.items[i].input, out_dir))
      return give_up(jobs.items[i].input, "links to a file in the output folder: choose another for the output");
  return true;
}

static void free_job(job *image) {
  free(image->input);
  free(image->output);
}

static void keep_measurable(job_list *jobs, report *so_far) {
  size_t kept = 0;
  for (job *image = jobs->items; image < jobs->items + jobs->count; image++) {
    if (image_measure(image->input, &image->size, &image->problem)) {
      jobs->items[kept++] = *image;
    } else {
      report_image(so_far, image->input, image->problem.text);
      free_job(image);
    }
  }
  jobs->count = kept;
}

/* With the small images last, the workers finish together. */
static int largest_first(const void *left, const void *right) {
  const job *a = left, *b = right;
  if (image_pixels(a->size) != image_pixels(b->size)) return image_pixels(a->size) > image_pixels(b->size) ? -1 : 1;
  return a->size.width != b->size.width ? b->size.width - a->size.width : strcmp(a->input, b->input);
}

bool folder_list(const char *in_dir, const char *out_dir, job_list *jobs, report *so_far) {
  jobs->items = NULL;
  jobs->count = 0;
  if (!find_images(in_dir, out_dir, jobs, so_far) || !make_folder(out_dir) || !inputs_are_safe(in_dir, out_dir, *jobs))
    return false;
  keep_measurable(jobs, so_far);
  qsort(jobs->items, jobs->count, sizeof(job), largest_first);
  for (job_list rest = *jobs; rest.count; so_far->sizes++) folder_take_size(&rest);
  return true;
}

job_list folder_take(job_list *rest, size_t count) {
  job_list taken = {rest->items, count};
  rest->items += count;
  rest->count -= count;
  return taken;
}

job_list folder_take_size(job_list *rest) {
  size_t count = 0;
  while (count < rest->count && image_same_size(rest->items[count].size, rest->items->size)) count++;
  return folder_take(rest, count);
}

void folder_free(job_list *jobs) {
  for (size_t i = 0; i < jobs->count; i++) free_job(&jobs->items[i]);
  free(jobs->items);
}
