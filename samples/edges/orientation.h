/* A camera stores pixels as its sensor lay, and says in EXIF data how to turn or mirror them for showing. An
 * orientation is EXIF's number for that, from 1 to 8, or 0 where a file gives none.
 *
 * The filters treat all directions alike, so the edge map is turned and not the image. It is a quarter of the bytes,
 * and one camera's portraits and landscapes then share a plan. */
#ifndef EDGES_ORIENTATION_H
#define EDGES_ORIENTATION_H

#include "image.h"

/* A JPEG file puts "Exif" and two zeros before its EXIF data. A PNG file holds just the TIFF structure that follows. */
int orientation_in_exif(const uint8_t *data, size_t size);
int orientation_in_tiff(const uint8_t *data, size_t size);

/* Where the pixels of the upright image lie in the stored one: (x, y) is at first + x * x_step + y * y_step. */
typedef struct {
  image_size size;
  ptrdiff_t first, x_step, y_step;
} upright_layout;

upright_layout orientation_layout(int orientation, image_size stored);

#endif
