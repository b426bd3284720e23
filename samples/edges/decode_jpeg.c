/* JPEG files, through libjpeg-turbo. It supplies the standard Huffman tables that webcams leave out of their frames. */
#include "decoder.h"
#include "orientation.h"

#include <jpeglib.h>
#include <setjmp.h>

#include <jerror.h> /* needs jpeglib.h before it */

enum { EXIF_MARKER = JPEG_APP0 + 1, LONGEST_MARKER = 0xFFFF };

typedef struct {
  struct jpeg_decompress_struct jpeg; /* comes first, so that libjpeg's pointer to it also points to the whole struct */
  struct jpeg_error_mgr errors;
  jmp_buf on_error;
  decoding *image;
  bool in_single_huffman_scan;
} jpeg_reader;

static _Noreturn void give_up(j_common_ptr jpeg) {
  jpeg_reader *reader = (jpeg_reader *)jpeg;
  char message[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, message);
  decoding_fail(reader->image, message);
  longjmp(reader->on_error, 1);
}

/* After a warning, libjpeg makes up the pixels that it lacks. With these warnings no pixel is lost, and cameras often
 * cause them.
 */
static bool is_harmless(const jpeg_reader *reader, int warning) {
  switch (warning) {
  case JWRN_EXTRANEOUS_DATA:
    /* Padding before a marker. With no marker after it, it is the zeros that end an unfinished download. */
    return !reader->image->ran_out;
  case JWRN_JFIF_MAJOR:
  case JWRN_ADOBE_XFORM:
  case JWRN_NOT_SEQUENTIAL: return true;
  case JWRN_JPEG_EOF:
    /* Only the end marker may be missing. In a single Huffman-coded scan, any missing pixel gives a further warning. */
    return reader->in_single_huffman_scan;
  default: return false;
  }
}

static void judge_message(j_common_ptr jpeg, int level) {
  bool is_warning = level < 0;
  if (!is_warning) return;
  jpeg_reader *reader = (jpeg_reader *)jpeg;
  if (jpeg->err->msg_code == JWRN_JPEG_EOF) reader->image->ran_out = true;
  if (!is_harmless(reader, jpeg->err->msg_code)) give_up(jpeg);
}

/* A JPEG file holds each ink inverted, so that 255 is none of it. */
static void cmyk_to_rgba(uint8_t *pixel, size_t count) {
  for (; count > 0; count--, pixel += 4) {
    for (int channel = 0; channel < 3; channel++) pixel[channel] = (pixel[channel] * pixel[3] + 127) / 255;
    pixel[3] = 255;
  }
}

static void read_pixels(struct jpeg_decompress_struct *jpeg, decoding *image) {
  bool has_inks = jpeg->out_color_space == JCS_CMYK;
  if (!has_inks) jpeg->out_color_space = JCS_EXT_RGBA;
  jpeg_start_decompress(jpeg);
  while (jpeg->output_scanline < jpeg->output_height) {
    JSAMPROW row = image->rgba + 4 * (size_t)jpeg->output_scanline * jpeg->output_width;
    jpeg_read_scanlines(jpeg, &row, 1);
  }
  jpeg_finish_decompress(jpeg);
  if (has_inks) cmyk_to_rgba(image->rgba, image_pixels(image->size));
}

static bool read_file(jpeg_reader *reader) {
  if (setjmp(reader->on_error)) return false;
  struct jpeg_decompress_struct *jpeg = &reader->jpeg;
  decoding *image = reader->image;
  jpeg_create_decompress(jpeg);
  jpeg_stdio_src(jpeg, image->file);
  jpeg_save_markers(jpeg, EXIF_MARKER, LONGEST_MARKER);
  jpeg_read_header(jpeg, TRUE);
  if (!decoding_set_size(image, jpeg->image_width, jpeg->image_height)) return false;
  if (!image->rgba) return true;

  /* Other data, such as XMP, uses the same marker. */
  for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker && !image->orientation; marker = marker->next)
    image->orientation = orientation_in_exif(marker->data, marker->data_length);
  reader->in_single_huffman_scan = !jpeg_has_multiple_scans(jpeg) && !jpeg->arith_code;
  read_pixels(jpeg, image);
  return true;
}

bool decode_jpeg(decoding *image) {
  jpeg_reader reader = {.image = image};
  reader.jpeg.err = jpeg_std_error(&reader.errors);
  reader.errors.error_exit = give_up;
  reader.errors.emit_message = judge_message;
  bool decoded = read_file(&reader);
  jpeg_destroy_decompress(&reader.jpeg);
  return decoded;
}
