/* A shared library with fatbins as nvcc lays them out, for builds that have no nvcc. */
#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint32_t magic;
  uint16_t version, header_size;
  uint64_t body_size;
  uint32_t entry[16];
  char text[128];
} fatbin_t;

typedef struct {
  uint32_t magic, version;
  const fatbin_t *fatbin;
  const void *unused;
} wrapper_t;

/* The entry's words are its kind and version, the sizes of its header and payload, its architecture and its flags. */
#define FATBIN_OF(name)                                                                                            \
  {                                                                                                                \
    0xba55ed50, 1, 16, sizeof(fatbin_t) - offsetof(fatbin_t, entry), {0x01010001, 64, 128, [7] = 90, [10] = 0x11}, \
        ".version 8.0 .target sm_90 .address_size 64 .entry " name "() { ret; }"                                   \
  }

static const fatbin_t WHOLE = FATBIN_OF("whole"), LINKED = FATBIN_OF("linked");
const wrapper_t whole_wrapper = {0x466243b1, 1, &WHOLE}, linked_wrapper = {0x466243b1, 2, &LINKED};

/* These start as wrappers do, but are only data. */
wrapper_t decoys[] = {{0x466243b1, 1, NULL}, {0x466243b1, 1, (const fatbin_t *)decoys}};

void stub(void) {}
