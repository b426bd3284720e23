/* Reads environment variables as users really type them. */
#ifndef KEDGE_BASE_ENV_H
#define KEDGE_BASE_ENV_H

#include <limits.h>
#include <stdbool.h>

typedef struct {
  char text[PATH_MAX + 1];
} env_value_t;

/* Returns the variable's value without the white space around it. The text is empty if the variable is not set. */
env_value_t env_read(const char *name);

/* Returns the path that the variable names. The text is empty if the variable is off or not set, and is `default_path`
 * if the variable only says to be on. */
env_value_t env_read_path(const char *name, const char *default_path);

bool env_says_on(const char *text);  /* 1, on, true or yes, in any case */
bool env_says_off(const char *text); /* 0, off, false or no, in any case */

#endif
