#include "base/loader.h"

#include <link.h>

static int read_unloads(struct dl_phdr_info *object, size_t size, void *unloads) {
  (void)size;
  *(unsigned long long *)unloads = object->dlpi_subs;
  return 1;
}

unsigned long long loader_unload_count(void) {
  unsigned long long unloads = 0;
  dl_iterate_phdr(read_unloads, &unloads);
  return unloads;
}
