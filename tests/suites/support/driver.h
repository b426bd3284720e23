/* The CUDA driver as a host application would use it. It is loaded at run time and declared here, so the suites need
 * no toolkit, and they get the test double whenever the backend does. Each function returns a CUresult. */
#ifndef DRIVER_H
#define DRIVER_H

#include <stddef.h>

typedef struct {
  int (*get_context)(void **context);
  int (*set_context)(void *context);
  int (*retain_context)(void **context, int device);
  int (*release_context)(int device);
  int (*synchronize)(void);
  int (*set_ints)(void *to, int value, size_t count, void *stream);
  int (*copy)(void *to, const void *from, size_t bytes, void *stream);
  int (*allocate)(void **memory, size_t bytes);
  int (*free)(void *memory);
  int (*create_stream)(void **stream, unsigned non_blocking);
  int (*destroy_stream)(void *stream);
  int (*synchronize_stream)(void *stream);
  int (*begin_capture)(void *stream, int mode);
  int (*end_capture)(void *stream, void **graph);
  int (*destroy_graph)(void *graph);
  int (*launch)(void *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                unsigned block_z, unsigned shared_bytes, void *stream, void **arguments, void **extra);
} cuda_driver_t;

extern cuda_driver_t driver;

/* Call these only on the CUDA backend. */
void driver_load(void);
void driver_find(const char *name, void *function_pointer);
void *driver_enter(int device_index); /* makes that GPU's primary context current for the rest of the test */

#endif
