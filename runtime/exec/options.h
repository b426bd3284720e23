/* A runtime's options: the descriptor's, then the environment's, then the defaults. */
#ifndef KEDGE_EXEC_OPTIONS_H
#define KEDGE_EXEC_OPTIONS_H

#include "model/machine.h"

#include <limits.h>

enum { MAX_WORKERS = 1024 };

typedef struct {
  kedge_runtime_desc desc; /* its `ordinals` are NULL or the ones below */
  int ordinals[MAX_DEVICES];
  bool verify;
} runtime_options_t;

/* An environment variable's value, without the white space around it. It is empty if the variable is not set. */
typedef struct {
  char text[PATH_MAX + 1];
} variable_t;

/* The path that a variable names. It is empty if the variable is off, and `usual_path` if it only says to be on. */
variable_t options_path(const char *name, const char *usual_path);
kedge_status options_read(runtime_options_t *, const kedge_runtime_desc *, kedge_error *);

#endif
