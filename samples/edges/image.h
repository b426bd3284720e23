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

/* Reads the header alone, and refuses more than IMAGE_MAX_PIXELS. */
bool image_measure(const char *path, image_size *size, image_problem *problem);

/* Gives 8-bit RGBA, whatever the file holds. */
bool image_read(const char *path, image_size size, uint8_t *rgba, image_problem *problem);

/* Writes a grey PNG. The file appears whole or not at all. */
bool image_write(const char *path, image_size size, const uint8_t *grey, image_problem *problem);

#endif
