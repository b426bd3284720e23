/* JPEG and PNG files. A function that returns false has said why in `problem`. All are thread-safe. */
#ifndef EDGES_IMAGE_H
#define EDGES_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { IMAGE_MAX_PIXELS = 1 << 27 };

typedef struct {
  int width, height;
} image_size;

typedef struct {
  char text[200];
} image_problem;

static inline size_t image_pixels(image_size size) { return (size_t)size.width * (size_t)size.height; }

static inline bool image_same_size(image_size a, image_size b) { return a.width == b.width && a.height == b.height; }

/* Fills in the problem, and returns false. */
__attribute__((format(printf, 2, 3))) bool image_refuse(image_problem *, const char *format, ...);

/* Gives the size as stored, from the header alone, and refuses more than IMAGE_MAX_PIXELS. */
bool image_measure(const char *path, image_size *size, image_problem *problem);

/* Gives 8-bit RGBA, whatever the file holds. The pixels are as stored, and orientation.h says how to show them. */
bool image_read(const char *path, image_size size, uint8_t *rgba, int *orientation, image_problem *problem);

/* Writes a grey PNG, turned upright. The file appears whole or not at all. */
bool image_write(const char *path, image_size size, const uint8_t *grey, int orientation, image_problem *problem);

#endif
