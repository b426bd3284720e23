/* Reads an image with the decoder that its contents call for, whatever its name. */
#include "decoder.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

static const char PNG_SIGNATURE[] = "\x89PNG\r\n\x1a\n", JPEG_SIGNATURE[] = "\xff\xd8\xff";

bool image_refuse(image_problem *problem, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(problem->text, sizeof problem->text, format, arguments);
  va_end(arguments);
  return false;
}

bool decoding_set_size(decoding *image, uint32_t width, uint32_t height) {
  if ((uint64_t)width * height > IMAGE_MAX_PIXELS)
    return image_refuse(image->problem, "is too large: %u x %u pixels, and the limit is %d in all", width, height,
                        IMAGE_MAX_PIXELS);
  image_size found = {(int)width, (int)height};
  if (image->rgba && !image_same_size(found, image->size))
    return image_refuse(image->problem, "changed while it was being read");
  image->size = found;
  return true;
}

bool decoding_fail(decoding *image, const char *message) {
  if (ferror(image->file)) return image_refuse(image->problem, "cannot be read: %s", strerror(errno));
  if (image->ran_out) return image_refuse(image->problem, "is cut short");
  if (image->rgba) return image_refuse(image->problem, "is corrupt: %s", message);
  return image_refuse(image->problem, "has a header that is corrupt, or of a kind that is not supported: %s", message);
}

static bool decode_by_signature(decoding *image) {
  char start[sizeof PNG_SIGNATURE] = "";
  if (fread(start, sizeof start, 1, image->file) != 1 && ferror(image->file))
    return image_refuse(image->problem, "cannot be read: %s", strerror(errno));
  rewind(image->file);
  if (memcmp(start, PNG_SIGNATURE, strlen(PNG_SIGNATURE)) == 0) return decode_png(image);
  if (memcmp(start, JPEG_SIGNATURE, strlen(JPEG_SIGNATURE)) == 0) return decode_jpeg(image);
  return image_refuse(image->problem, "is not a JPEG or PNG image");
}

static bool decode_file(const char *path, decoding *image) {
  image->file = fopen(path, "rb");
  if (!image->file) return image_refuse(image->problem, "cannot be read: %s", strerror(errno));
  bool decoded = decode_by_signature(image);
  fclose(image->file);
  return decoded;
}

bool image_measure(const char *path, image_size *size, image_problem *problem) {
  decoding image = {.problem = problem};
  bool measured = decode_file(path, &image);
  *size = image.size;
  return measured;
}

bool image_read(const char *path, image_size size, uint8_t *rgba, int *orientation, image_problem *problem) {
  decoding image = {.rgba = rgba, .size = size, .problem = problem};
  bool decoded = decode_file(path, &image);
  *orientation = image.orientation;
  return decoded;
}
