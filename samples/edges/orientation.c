#include "orientation.h"

#include <libexif/exif-data.h>
#include <string.h>

static const char EXIF_HEADER[] = {'E', 'x', 'i', 'f', 0, 0};
enum { LONGEST_EXIF = 0xFFFF }; /* libexif reads no more than a JPEG marker can hold */

/* How to show the stored pixels: first swap the axes, and then reverse each, where it says so. */
static const struct {
  bool swap_axes, reverse_x, reverse_y;
} ORIENTATIONS[] = {
    [2] = {.reverse_x = true},
    [3] = {.reverse_x = true, .reverse_y = true},
    [4] = {.reverse_y = true},
    [5] = {.swap_axes = true},
    [6] = {.swap_axes = true, .reverse_x = true},
    [7] = {.swap_axes = true, .reverse_x = true, .reverse_y = true},
    [8] = {.swap_axes = true, .reverse_y = true},
};

/* The first directory describes the image. The second describes its thumbnail, which may lie another way. */
static uint32_t read_tag(ExifData *exif) {
  const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (!entry || entry->size < exif_format_get_size(entry->format)) return 0;
  ExifByteOrder order = exif_data_get_byte_order(exif);
  if (entry->format == EXIF_FORMAT_SHORT) return exif_get_short(entry->data, order);
  return entry->format == EXIF_FORMAT_LONG ? exif_get_long(entry->data, order) : 0;
}

int orientation_in_exif(const uint8_t *data, size_t size) {
  ExifData *exif = exif_data_new_from_data(data, (unsigned)size);
  if (!exif) return 0;
  uint32_t orientation = read_tag(exif);
  exif_data_unref(exif);
  return orientation < sizeof ORIENTATIONS / sizeof *ORIENTATIONS ? (int)orientation : 0;
}

int orientation_in_tiff(const uint8_t *data, size_t size) {
  uint8_t exif[sizeof EXIF_HEADER + LONGEST_EXIF];
  if (size > LONGEST_EXIF) size = LONGEST_EXIF;
  memcpy(exif, EXIF_HEADER, sizeof EXIF_HEADER);
  memcpy(exif + sizeof EXIF_HEADER, data, size);
  return orientation_in_exif(exif, sizeof EXIF_HEADER + size);
}

upright_layout orientation_layout(int orientation, image_size stored) {
  upright_layout upright = {.size = stored, .x_step = 1, .y_step = stored.width};
  if (ORIENTATIONS[orientation].swap_axes)
    upright = (upright_layout){.size = {stored.height, stored.width}, .x_step = stored.width, .y_step = 1};
  if (ORIENTATIONS[orientation].reverse_x) {
    upright.first += (upright.size.width - 1) * upright.x_step;
    upright.x_step = -upright.x_step;
  }
  if (ORIENTATIONS[orientation].reverse_y) {
    upright.first += (upright.size.height - 1) * upright.y_step;
    upright.y_step = -upright.y_step;
  }
  return upright;
}
