/* Writes an edge map, through libpng. */
#include "orientation.h"

#include <errno.h>
#include <limits.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

/* libpng would print its message. A write fails only for the file or for memory, and errno says more of both. */
static _Noreturn void give_up(png_structp png, const char *message) {
  (void)message;
  png_longjmp(png, 1);
}

static void write_rows(png_structp png, upright_layout upright, const uint8_t *grey, uint8_t *row) {
  for (int y = 0; y < upright.size.height; y++) {
    const uint8_t *start = grey + upright.first + y * upright.y_step;
    for (int x = 0; x < upright.size.width; x++) row[x] = start[x * upright.x_step];
    png_write_row(png, row);
  }
}

static bool write_png(png_structp png, png_infop info, upright_layout upright, const uint8_t *grey, uint8_t *row) {
  if (setjmp(png_jmpbuf(png))) return false;
  png_set_user_limits(png, IMAGE_MAX_PIXELS, IMAGE_MAX_PIXELS);
  png_set_IHDR(png, info, upright.size.width, upright.size.height, 8, PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  /* Edge maps are flat or noisy, so a search for repeats other than runs takes long and finds little. */
  png_set_compression_strategy(png, Z_RLE);
  png_write_info(png, info);
  write_rows(png, upright, grey, row);
  png_write_end(png, NULL);
  return true;
}

/* Returns 0 or an errno. */
static int encode(FILE *file, upright_layout upright, const uint8_t *grey) {
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, give_up, NULL);
  png_infop info = png_create_info_struct(png);
  uint8_t *row = malloc((size_t)upright.size.width);
  png_init_io(png, file);
  int error = 0;
  if (!info || !row || !write_png(png, info, upright, grey, row)) error = ferror(file) ? errno : ENOMEM;
  free(row);
  png_destroy_write_struct(&png, &info);
  return error;
}

/* Writes a file of this thread's own beside `path`, and then renames it. Returns 0 or an errno. */
static int replace_file(const char *path, upright_layout upright, const uint8_t *grey) {
  char temporary[PATH_MAX + 32];
  int folder_length = (int)(basename(path) - path);
  snprintf(temporary, sizeof temporary, "%.*s.edges-%d.tmp", folder_length, path, gettid());
  unlink(temporary); /* a killed process may have left it */
  FILE *file = fopen(temporary, "wbx");
  if (!file) return errno;
  int error = encode(file, upright, grey);
  if (fclose(file) != 0 && !error) error = errno;
  if (!error && rename(temporary, path) != 0) error = errno;
  if (error) unlink(temporary);
  return error;
}

bool image_write(const char *path, image_size size, const uint8_t *grey, int orientation, image_problem *problem) {
  int error = replace_file(path, orientation_layout(orientation, size), grey);
  return !error || image_refuse(problem, "its edge map cannot be written: %s", strerror(error));
}
