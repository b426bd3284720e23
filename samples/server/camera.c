#include "camera.h"

#include "protocol.h"
#include "sample.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { FRAMES = 1000, DAMAGED_EVERY = 100, SQUARE = 32 };

typedef struct {
  uint32_t prefix;
  char header[HEADER_BYTES];
  uint8_t pixels[PIXELS];
} message;

static bool is_damaged(int frame) { return frame % DAMAGED_EVERY == DAMAGED_EVERY / 2; }

static int brightness(int frame, int pixel) {
  int column = (pixel + 7 * frame) % SIDE, row = (pixel / SIDE + 3 * frame) % SIDE;
  return column < SQUARE && row < SQUARE ? 255 : pixel / SIDE / 2;
}

static bool send_frame(int socket, int frame) {
  message out = {.prefix = htonl(PICTURE_BYTES)};
  if (!is_damaged(frame)) memcpy(out.header, PICTURE_HEADER, HEADER_BYTES);
  for (int i = 0; i < PIXELS; i++) out.pixels[i] = brightness(frame, i);
  ssize_t bytes = sizeof out.prefix + PICTURE_BYTES;
  return send(socket, &out, bytes, 0) == bytes;
}

/* Keeps a background of its own, one frame at a time. */
static bool reply_is_right(int socket, int frame, uint8_t *background) {
  message in;
  if (recv(socket, &in.prefix, sizeof in.prefix, MSG_WAITALL) != sizeof in.prefix) return false;
  ssize_t length = ntohl(in.prefix);
  if (length > PICTURE_BYTES || recv(socket, (char *)&in + sizeof in.prefix, length, MSG_WAITALL) != length)
    return false;
  if (is_damaged(frame)) return length > 6 && memcmp(in.header, "error:", 6) == 0;
  if (length != PICTURE_BYTES) return false;

  for (int i = 0; i < PIXELS; i++) {
    int seen = brightness(frame, i);
    if (in.pixels[i] != (abs(seen - background[i]) > THRESHOLD ? 255 : 0)) return false;
    background[i] = (3 * background[i] + seen) / 4;
  }
  return true;
}

bool camera_film(const struct sockaddr_in *server) {
  uint8_t background[PIXELS] = {0};
  int sent = 0, right = 0, link = socket(AF_INET, SOCK_STREAM, 0);
  double started = seconds_now();
  bool going = link >= 0 && connect(link, (const struct sockaddr *)server, sizeof *server) == 0;
  while (going && right < FRAMES)
    if (sent < FRAMES && sent - right < IN_FLIGHT) going = send_frame(link, sent++);
    else if ((going = reply_is_right(link, right, background))) right++;
  if (link >= 0) close(link);
  printf("a camera got %d of %d replies right and in order, in %.2f s\n", right, FRAMES, seconds_now() - started);
  return right == FRAMES;
}
