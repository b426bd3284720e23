/* What kernels print. As in the driver, it waits in a buffer until a thread synchronizes. */
#include "driver.h"

static list_t unwritten;

void double_print(const char *text) {
  driver_lock();
  list_add(&unwritten, memcpy(zeroed(strlen(text) + 1), text, strlen(text)));
  driver_unlock();
}

CUresult output_flush(CUresult result) {
  for (size_t i = 0; i < unwritten.count; i++) {
    (void)fputs(unwritten.items[i], stdout);
    free(unwritten.items[i]);
  }
  list_clear(&unwritten);
  return result;
}
