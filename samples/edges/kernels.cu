/* One thread for each pixel. All arithmetic is in integers, so every GPU and the CPU backend give the same pixels. */
#include <kedge/kernel.h>

/* Past the border, the image repeats its outermost pixels. */
KEDGE_DEVICE_FUNCTION int clamp(int at, int size) { return at < 0 ? 0 : at < size ? at : size - 1; }

/* Rounded down. It stops at 255, the brightest pixel. */
KEDGE_DEVICE_FUNCTION int square_root(int square) {
  int root = 0;
  for (int bit = 128; bit; bit >>= 1) root += (root + bit) * (root + bit) <= square ? bit : 0;
  return root;
}

/* Luma by the weights of BT.601, laid over middle grey so that both dark and light shapes show against transparency. */
KEDGE_DEFINE_KERNEL(grey, (const uint8_t *, rgba), (uint8_t *, out), (int, width), (int, height)) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= width * height) return;
  const uint8_t *pixel = rgba + 4 * (size_t)i;
  int luma = (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2] + 128) / 256, alpha = pixel[3];
  out[i] = (luma * alpha + 128 * (255 - alpha) + 127) / 255;
}

/* A 5 x 5 binomial filter. */
KEDGE_DEFINE_KERNEL(blur, (const uint8_t *, in), (uint8_t *, out), (int, width), (int, height)) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= width * height) return;
  const int weights[] = {1, 4, 6, 4, 1};
  int x = i % width, y = i / width, sum = 0;
  for (int dy = -2; dy <= 2; dy++) {
    const uint8_t *row = in + clamp(y + dy, height) * width;
    for (int dx = -2; dx <= 2; dx++) sum += weights[dy + 2] * weights[dx + 2] * row[clamp(x + dx, width)];
  }
  out[i] = (sum + 128) / 256;
}

KEDGE_DEFINE_KERNEL(sobel, (const uint8_t *, in), (uint8_t *, out), (int, width), (int, height)) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= width * height) return;
  int x = i % width, y = i / width, left = clamp(x - 1, width), right = clamp(x + 1, width);
  const uint8_t *up = in + clamp(y - 1, height) * width, *row = in + y * width;
  const uint8_t *down = in + clamp(y + 1, height) * width;
  int across = up[right] - up[left] + 2 * (row[right] - row[left]) + down[right] - down[left];
  int along = down[left] - up[left] + 2 * (down[x] - up[x]) + down[right] - up[right];
  out[i] = square_root(across * across + along * along);
}
