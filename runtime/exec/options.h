/* A runtime's options: the descriptor's, then the environment's, then the defaults. */
#ifndef KEDGE_EXEC_OPTIONS_H
#define KEDGE_EXEC_OPTIONS_H

#include "model/machine.h"

enum { MAX_WORKERS = 1024 };

typedef struct {
  kedge_runtime_desc desc; /* its `ordinals` are NULL or the ones below */
  int ordinals[MAX_DEVICES];
  bool verify;
  bool prepares_plans;
} runtime_options_t;

kedge_status options_read(runtime_options_t *, const kedge_runtime_desc *, kedge_error *);

#endif
