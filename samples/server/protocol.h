/* A message, in either direction, is its length in four bytes, high byte first, and then that many bytes.
 * A frame is a message that holds a binary PGM picture with exactly this header. Each frame gets one reply, in its
 * turn: a picture that is white where something moved, or text that starts with "error: ". */
#ifndef SERVER_PROTOCOL_H
#define SERVER_PROTOCOL_H

#include <stdint.h>

#define PICTURE_HEADER "P5 256 256 255\n"

enum {
  SIDE = 256,
  PIXELS = SIDE * SIDE,
  HEADER_BYTES = sizeof PICTURE_HEADER - 1,
  PICTURE_BYTES = HEADER_BYTES + PIXELS,
  IN_FLIGHT = 4, /* frames of one client */
  THRESHOLD = 32 /* a pixel has moved when it is further than this from the background */
};

#endif
