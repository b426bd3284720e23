/* One step of fuzzing, which the suite and libFuzzer share. */
#ifndef TESTS_PTX_FUZZ_H
#define TESTS_PTX_FUZZ_H

#include <stdbool.h>
#include <stddef.h>

/* Rewrites the first few kernels in an image, and returns how many were accepted. Aborts if a result contradicts
 * itself, or if a module that was written cannot be read back. */
int fuzz_image(const void *image, size_t size);

#endif
