/* PNG files, through libpng. Its simplified interface would apply gamma, and cannot give the EXIF data. */
#include "decoder.h"
#include "orientation.h"

#include <png.h>

static _Noreturn void give_up(png_structp png, const char *message) {
  decoding *image = png_get_error_ptr(png);
  image->ran_out = feof(image->file);
  decoding_fail(image, message);
  png_longjmp(png, 1);
}

/* libpng warns only of flaws that lose no pixel, such as a bad colour profile. */
static void ignore_warning(png_structp png, const char *message) {
  (void)png;
  (void)message;
}

static void read_pixels(png_structp png, png_infop info, decoding *image) {
  png_set_expand(png); /* palettes, depths below 8 bits, and a transparent colour */
  png_set_strip_16(png);
  png_set_gray_to_rgb(png);
  png_set_add_alpha(png, 255, PNG_FILLER_AFTER);
  int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  for (int pass = 0; pass < passes; pass++)
    for (int y = 0; y < image->size.height; y++)
      png_read_row(png, image->rgba + 4 * (size_t)y * image->size.width, NULL);
}

static bool read_file(png_structp png, png_infop info, decoding *image) {
  if (setjmp(png_jmpbuf(png))) return false;
  png_init_io(png, image->file);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* decoding_set_size gives a clearer refusal */
  png_read_info(png, info);
  if (!decoding_set_size(image, png_get_image_width(png, info), png_get_image_height(png, info))) return false;
  if (!image->rgba) return true;

  read_pixels(png, info, image);
  png_read_end(png, info); /* some programs put the EXIF data after the pixels */
  png_uint_32 exif_size = 0;
  png_bytep exif = NULL;
  if (png_get_eXIf_1(png, info, &exif_size, &exif)) image->orientation = orientation_in_tiff(exif, exif_size);
  return true;
}

bool decode_png(decoding *image) {
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, image, give_up, ignore_warning);
  png_infop info = png_create_info_struct(png);
  bool decoded = info ? read_file(png, info, image) : image_refuse(image->problem, "cannot be read: out of memory");
  png_destroy_read_struct(&png, &info, NULL);
  return decoded;
}
