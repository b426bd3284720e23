#include "image.h"

#include <errno.h>
#include <limits.h>
#include <stb_image.h>
#include <stb_image_write.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

static const char PNG_SIGNATURE[] = "\x89PNG\r\n\x1a\n", JPEG_SIGNATURE[] = "\xff\xd8\xff";
enum { PNG_SIGNATURE_SIZE = sizeof PNG_SIGNATURE - 1 };

__attribute__((format(printf, 2, 3))) static bool refuse(image_problem *problem, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(problem->text, sizeof problem->text, format, arguments);
  va_end(arguments);
  return false;
}

/* Reading ---------------------------------------------------------------------------------------------------- */

typedef struct {
  FILE *file;
  bool is_png;
  bool ran_out;     /* the decoder wanted more than the file holds; stb would go on with zeros */
  uint8_t head[24]; /* reaches to the end of a PNG's width and height */
} source;

static int source_read(void *user, char *data, int size) {
  source *from = user;
  size_t got = fread(data, 1, (size_t)size, from->file);
  from->ran_out |= got == 0 && size > 0;
  return (int)got;
}

static void source_skip(void *user, int bytes) { fseek(((source *)user)->file, bytes, SEEK_CUR); }

static int source_ended(void *user) { return feof(((source *)user)->file) || ferror(((source *)user)->file); }

static const stbi_io_callbacks SOURCE = {source_read, source_skip, source_ended};

/* Goes by the contents, not the name. stb knows more formats, and takes some junk for one of them. */
static bool source_open(source *from, const char *path, image_problem *problem) {
  *from = (source){.file = fopen(path, "rb")};
  if (!from->file) return refuse(problem, "cannot be read: %s", strerror(errno));
  bool has_head = fread(from->head, sizeof from->head, 1, from->file) == 1;
  rewind(from->file);
  from->is_png = memcmp(from->head, PNG_SIGNATURE, PNG_SIGNATURE_SIZE) == 0;
  if (has_head && (from->is_png || memcmp(from->head, JPEG_SIGNATURE, sizeof JPEG_SIGNATURE - 1) == 0)) return true;
  fclose(from->file);
  refuse(problem, "is not a JPEG or PNG image");
  return false;
}

static uint32_t big_endian(const uint8_t *bytes) {
  return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

static bool check_size(uint32_t width, uint32_t height, image_problem *problem) {
  if ((uint64_t)width * height <= IMAGE_MAX_PIXELS) return true;
  return refuse(problem, "is too large: %u x %u pixels, and the limit is %d in all", width, height, IMAGE_MAX_PIXELS);
}

static bool measure(source *from, image_size *size, image_problem *problem) {
  /* stb refuses the largest PNGs without saying why. */
  if (from->is_png && !check_size(big_endian(from->head + 16), big_endian(from->head + 20), problem)) return false;
  if (!stbi_info_from_callbacks(&SOURCE, from, &size->width, &size->height, NULL))
    return refuse(problem, "has a header that is corrupt, or of a kind that is not supported");
  return check_size((uint32_t)size->width, (uint32_t)size->height, problem);
}

bool image_measure(const char *path, image_size *size, image_problem *problem) {
  source from;
  if (!source_open(&from, path, problem)) return false;
  bool measured = measure(&from, size, problem);
  fclose(from.file);
  return measured;
}

/* stb skips a PNG's checksums, and would turn damaged data into wrong pixels. */
static bool check_png_chunks(FILE *file, image_problem *problem) {
  uint8_t head[8], data[1 << 14];
  const uint8_t *type = head + 4;
  fseek(file, PNG_SIGNATURE_SIZE, SEEK_SET);
  while (fread(head, sizeof head, 1, file) == 1) {
    uLong sum = crc32(0, type, 4);
    size_t left = big_endian(head), got = 0;
    for (; left && (got = fread(data, 1, left < sizeof data ? left : sizeof data, file)); left -= got)
      sum = crc32(sum, data, (uInt)got);
    if (fread(data, 4, 1, file) != 1) break;
    bool essential = !(type[0] & 0x20);
    if (essential && sum != big_endian(data)) return refuse(problem, "is corrupt: a checksum is wrong");
    if (memcmp(type, "IEND", 4) == 0) return true;
  }
  return refuse(problem, "is cut short");
}

static bool decode(source *from, image_size size, uint8_t *rgba, image_problem *problem) {
  image_size found = {0};
  rewind(from->file);
  uint8_t *pixels = stbi_load_from_callbacks(&SOURCE, from, &found.width, &found.height, NULL, STBI_rgb_alpha);
  bool decoded = false;
  if (from->ran_out) refuse(problem, "is cut short");
  else if (!pixels) refuse(problem, "is corrupt: %s", stbi_failure_reason() ? stbi_failure_reason() : "bad data");
  else if (!image_same_size(found, size)) refuse(problem, "changed while it was being read");
  else decoded = true;
  if (decoded) memcpy(rgba, pixels, 4 * image_pixels(size));
  stbi_image_free(pixels);
  return decoded;
}

bool image_read(const char *path, image_size size, uint8_t *rgba, image_problem *problem) {
  source from;
  if (!source_open(&from, path, problem)) return false;
  bool read = (!from.is_png || check_png_chunks(from.file, problem)) && decode(&from, size, rgba, problem);
  fclose(from.file);
  return read;
}

/* Writing ---------------------------------------------------------------------------------------------------- */

typedef struct {
  const char *path;
  int error; /* an errno */
} sink;

/* stb hands over the whole PNG at once. It goes to a file of this thread's own beside `path`, which is then renamed. */
static void sink_write(void *user, void *data, int size) {
  sink *to = user;
  char temporary[PATH_MAX + 32];
  int folder_length = (int)(basename(to->path) - to->path);
  snprintf(temporary, sizeof temporary, "%.*s.edges-%d.tmp", folder_length, to->path, gettid());
  unlink(temporary); /* a killed process may have left it */
  FILE *file = fopen(temporary, "wbx");
  if (!file) {
    to->error = errno;
    return;
  }
  if (fwrite(data, (size_t)size, 1, file) != 1) to->error = errno;
  if (fclose(file) != 0 && !to->error) to->error = errno;
  if (!to->error && rename(temporary, to->path) != 0) to->error = errno;
  if (to->error) unlink(temporary);
}

bool image_write(const char *path, image_size size, const uint8_t *grey, image_problem *problem) {
  sink to = {.path = path};
  if (!stbi_write_png_to_func(sink_write, &to, size.width, size.height, 1, grey, size.width)) to.error = ENOMEM;
  return !to.error || refuse(problem, "its edge map cannot be written: %s", strerror(to.error));
}
