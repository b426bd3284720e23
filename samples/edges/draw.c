/* Draws the images that `samples/run` gives to edges when it has no others: discs on a gradient, as JPEG and PNG. */
#include <limits.h>
#include <png.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h> /* needs stdio.h before it */

enum { IMAGES = 24, DISCS = 12, MAX_SIDE = 640, JPEG_QUALITY = 90 };

typedef struct {
  uint8_t red, green, blue;
} colour;

static int below(int limit) { return rand() % limit; }

static void draw_disc(colour *pixels, int width, int height) {
  int centre_x = below(width), centre_y = below(height), radius = 20 + below(height / 4);
  colour ink = {below(256), below(256), below(256)};
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++)
      if ((x - centre_x) * (x - centre_x) + (y - centre_y) * (y - centre_y) < radius * radius)
        pixels[y * width + x] = ink;
}

/* If libjpeg fails, it says why and ends the program. */
static bool write_jpeg(const char *path, colour *pixels, int width, int height) {
  FILE *file = fopen(path, "wb");
  if (!file) return false;
  struct jpeg_error_mgr errors;
  struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  jpeg_stdio_dest(&jpeg, file);
  jpeg.image_width = width;
  jpeg.image_height = height;
  jpeg.input_components = sizeof(colour);
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, JPEG_QUALITY, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  for (int y = 0; y < height; y++) {
    JSAMPROW row = (JSAMPROW)&pixels[y * width];
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return fclose(file) == 0;
}

static bool write_png(const char *path, const colour *pixels, int width, int height) {
  png_image png = {.version = PNG_IMAGE_VERSION, .width = width, .height = height, .format = PNG_FORMAT_RGB};
  return png_image_write_to_file(&png, path, false, pixels, 0, NULL);
}

static bool draw_image(const char *folder, int number) {
  static const int SIZES[][2] = {{MAX_SIDE, 480}, {480, MAX_SIDE}, {400, 400}};
  static colour pixels[MAX_SIDE * MAX_SIDE];
  int width = SIZES[number % 3][0], height = SIZES[number % 3][1];
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++) pixels[y * width + x] = (colour){255 * x / width, 255 * y / height, 160};
  for (int i = 0; i < DISCS; i++) draw_disc(pixels, width, height);

  char path[PATH_MAX];
  bool jpeg = number % 2;
  snprintf(path, sizeof path, "%s/discs-%02d.%s", folder, number, jpeg ? "jpg" : "png");
  bool written = jpeg ? write_jpeg(path, pixels, width, height) : write_png(path, pixels, width, height);
  if (!written) perror(path);
  return written;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: edges_draw DIR\n", stderr);
    return EXIT_FAILURE;
  }
  for (int number = 0; number < IMAGES; number++)
    if (!draw_image(argv[1], number)) return EXIT_FAILURE;
  return EXIT_SUCCESS;
}
