/* What image.c asks of the decoder for each format. */
#ifndef EDGES_DECODER_H
#define EDGES_DECODER_H

#include "image.h"

#include <stdio.h>

typedef struct {
  FILE *file;
  uint8_t *rgba;   /* where the pixels go; NULL to read the header alone */
  image_size size; /* with `rgba`, the size that it has room for; without, the decoder's result */
  int orientation; /* as the file's EXIF data has it; the decoder leaves it alone if there is none */
  bool ran_out;    /* the decoder wanted more than the file holds */
  image_problem *problem;
} decoding;

/* Each returns false if it has filled in the problem. */
bool decode_jpeg(decoding *);
bool decode_png(decoding *);

/* Takes the size from a file's header. Returns false if it is too large, or not what `rgba` has room for. */
bool decoding_set_size(decoding *, uint32_t width, uint32_t height);

/* Fills in the problem, given the message with which a library gave up. Returns false. */
bool decoding_fail(decoding *, const char *message);

#endif
