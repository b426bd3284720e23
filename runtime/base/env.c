#include "base/env.h"

#include "base/arena.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

/* A value from a file that was saved on Windows ends in a carriage return, which is white space too. */
env_value_t env_read(const char *name) {
  const char *start = getenv(name);
  if (!start) start = "";
  while (isspace((unsigned char)*start)) start++;
  size_t length = strlen(start);
  while (length && isspace((unsigned char)start[length - 1])) length--;
  env_value_t value;
  (void)snprintf(value.text, sizeof value.text, "%.*s", (int)MIN(length, PATH_MAX), start);
  return value;
}

bool env_says_on(const char *text) {
  return !strcmp(text, "1") || !strcasecmp(text, "on") || !strcasecmp(text, "true") || !strcasecmp(text, "yes");
}

bool env_says_off(const char *text) {
  return !strcmp(text, "0") || !strcasecmp(text, "off") || !strcasecmp(text, "false") || !strcasecmp(text, "no");
}

env_value_t env_read_path(const char *name, const char *default_path) {
  env_value_t path = env_read(name);
  if (env_says_off(path.text)) path.text[0] = '\0';
  if (env_says_on(path.text)) (void)snprintf(path.text, sizeof path.text, "%s", default_path);
  return path;
}
