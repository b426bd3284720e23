#include "exec/options.h"

#include "base/desc.h"
#include "base/env.h"
#include "exec/tuning.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <uv.h>

static kedge_status refuse(kedge_error *error, const char *name, const char *wanted) {
  env_value_t value = env_read(name);
  return error_set(error, KEDGE_ERROR_INVALID, "%s is %s: give %s", name, label_of("", value.text, 0).text, wanted);
}

/* Reads a whole number between blanks, and returns where it stops; NULL if there is none. */
static const char *read_number(const char *text, uint64_t *number) {
  char *end;
  while (isblank((unsigned char)*text)) text++;
  errno = 0;
  *number = strtoull(text, &end, 10);
  if (!isdigit((unsigned char)*text) || errno) return NULL;
  while (isblank((unsigned char)*end)) end++;
  return end;
}

/* Reads a variable as a whole number, or as 0 if it is not set. Returns false if it is anything else. */
static bool number_from(const char *name, uint64_t *number) {
  *number = 0;
  env_value_t value = env_read(name);
  const char *end = *value.text ? read_number(value.text, number) : "";
  return end && !*end;
}

/* The same, but off stands for 0, and on for 1. */
static bool number_or_switch_from(const char *name, uint64_t *number) {
  env_value_t value = env_read(name);
  *number = env_says_on(value.text);
  return *number || env_says_off(value.text) || number_from(name, number);
}

static kedge_status read_backend(kedge_runtime_desc *desc, kedge_error *error) {
  env_value_t value = env_read("KEDGE_BACKEND");
  const char *name = value.text;
  if ((unsigned)desc->backend > KEDGE_BACKEND_CPU)
    return error_set(error, KEDGE_ERROR_INVALID, "`backend` is %d, which is no kedge_backend", (int)desc->backend);
  if (desc->backend || !*name || strcasecmp(name, "auto") == 0) return KEDGE_OK;
  if (strcasecmp(name, "cuda") == 0) desc->backend = KEDGE_BACKEND_CUDA;
  if (strcasecmp(name, "cpu") == 0) desc->backend = KEDGE_BACKEND_CPU;
  return desc->backend ? KEDGE_OK : refuse(error, "KEDGE_BACKEND", "cuda or cpu");
}

static kedge_status read_device_list(runtime_options_t *options, const char *text, kedge_error *error) {
  options->desc.ordinals = options->ordinals;
  for (;;) {
    uint64_t ordinal;
    text = read_number(text, &ordinal);
    if (!text || ordinal > INT32_MAX || (*text && *text != ','))
      return refuse(error, "KEDGE_DEVICES", "ordinals between commas, such as 0,1");
    if (options->desc.device_count == MAX_DEVICES)
      return error_set(error, KEDGE_ERROR_LIMIT, "KEDGE_DEVICES names more than %d devices", MAX_DEVICES);
    options->ordinals[options->desc.device_count] = (int)ordinal;
    options->desc.device_count++;
    if (!*text) return KEDGE_OK;
    text++; /* past the comma */
  }
}

static kedge_status read_devices(runtime_options_t *options, kedge_error *error) {
  kedge_runtime_desc *desc = &options->desc;
  if (desc->device_count > MAX_DEVICES)
    return error_set(error, KEDGE_ERROR_LIMIT, "`device_count` is %d, and the limit is %d devices", desc->device_count,
                     MAX_DEVICES);
  if (desc->device_count < 0 || (desc->ordinals && !desc->device_count))
    return error_set(error, KEDGE_ERROR_INVALID,
                     "`device_count` is %d: give the number of `ordinals`, or of devices to take", desc->device_count);
  if (desc->only_device && desc->only_device < KEDGE_DEVICE(0))
    return error_set(error, KEDGE_ERROR_INVALID, "`only_device` is %d, which is no device: write KEDGE_DEVICE(index)",
                     desc->only_device);
  if (desc->ordinals) {
    desc->ordinals = memcpy(options->ordinals, desc->ordinals, (size_t)desc->device_count * sizeof(int));
    for (int i = 0; i < desc->device_count; i++)
      if (desc->ordinals[i] < 0)
        return error_set(error, KEDGE_ERROR_INVALID, "`ordinals` holds %d: GPUs count from 0", desc->ordinals[i]);
    return KEDGE_OK;
  }
  env_value_t list = env_read("KEDGE_DEVICES");
  if (!*list.text) return KEDGE_OK;
  int wanted = desc->device_count;
  desc->device_count = 0;
  kedge_status status = read_device_list(options, list.text, error);
  if (status || !wanted) return status;
  if (wanted > desc->device_count)
    return error_set(error, KEDGE_ERROR_INVALID, "`device_count` is %d, but KEDGE_DEVICES names only %d", wanted,
                     desc->device_count);
  desc->device_count = wanted;
  return KEDGE_OK;
}

static kedge_status read_workers(kedge_runtime_desc *desc, kedge_error *error) {
  uint64_t count = (uint64_t)desc->workers;
  if (desc->workers < 0)
    return error_set(error, KEDGE_ERROR_INVALID, "`workers` is %d: give a count, or 0 for the default", desc->workers);
  if (!count && !number_from("KEDGE_WORKERS", &count)) return refuse(error, "KEDGE_WORKERS", "a count of threads");
  if (count > MAX_WORKERS)
    return error_set(error, KEDGE_ERROR_LIMIT, "%s is %llu, and the limit is %d workers",
                     desc->workers ? "`workers`" : "KEDGE_WORKERS", (unsigned long long)count, MAX_WORKERS);

  desc->workers =
      count ? (int)count : (int)MIN(MAX(uv_available_parallelism(), FEWEST_DEFAULT_WORKERS), MOST_DEFAULT_WORKERS);
  return KEDGE_OK;
}

static kedge_status read_switch(const char *name, bool *set, kedge_error *error) {
  uint64_t number = *set;
  if (!number && (!number_or_switch_from(name, &number) || number > 1))
    return refuse(error, name, "1, on or true, or else 0, off or false");
  *set = number;
  return KEDGE_OK;
}

static kedge_status read_checks(runtime_options_t *options, kedge_error *error) {
  kedge_runtime_desc *desc = &options->desc;
  if (read_switch("KEDGE_CHECK", &desc->check, error)) return KEDGE_ERROR_INVALID;
  options->verify = desc->check;
  if (read_switch("KEDGE_VERIFY", &options->verify, error)) return KEDGE_ERROR_INVALID;
  if (!desc->shuffle_seed && !number_or_switch_from("KEDGE_SHUFFLE", &desc->shuffle_seed))
    return refuse(error, "KEDGE_SHUFFLE", "a whole number as the seed, or on or off");
  return KEDGE_OK;
}

/* Unlike the other switches it has three states, since leaving it unset is neither on nor off. */
static kedge_status read_rewrite(runtime_options_t *options, kedge_error *error) {
  options->prepares_plans = false;
  if (options->desc.no_rewrite || !env_read("KEDGE_REWRITE").text[0]) return KEDGE_OK;
  if (read_switch("KEDGE_REWRITE", &options->prepares_plans, error)) return KEDGE_ERROR_INVALID;
  options->desc.no_rewrite = !options->prepares_plans;
  return KEDGE_OK;
}

static kedge_status read_peers(kedge_runtime_desc *desc, kedge_error *error) {
  bool has_peers = false;
  if (desc->no_peers || !env_read("KEDGE_PEERS").text[0]) return KEDGE_OK;
  if (read_switch("KEDGE_PEERS", &has_peers, error)) return KEDGE_ERROR_INVALID;
  desc->no_peers = !has_peers;
  return KEDGE_OK;
}

kedge_status options_read(runtime_options_t *options, const kedge_runtime_desc *given, kedge_error *error) {
  kedge_status status = desc_read(&options->desc, given, DESC_TYPE(kedge_runtime_desc), error);
  if (!status) status = read_backend(&options->desc, error);
  if (!status) status = read_devices(options, error);
  if (!status) status = read_workers(&options->desc, error);
  if (!status) status = read_checks(options, error);
  if (!status) status = read_rewrite(options, error);
  if (!status) status = read_peers(&options->desc, error);
  return status;
}
