/* The way into the double: the table of calls, what every call checks first, and failures on demand. */
#include "driver.h"

#include <pthread.h>
#include <stdarg.h>

typedef void (*any_function_t)(void);

/* The selection compiles only if the function has the type of the ABI that the list names. */
#define AS_ENTRY(name, since, until, traits) \
  {#name, _Generic(&(name), PFN_##name##_v##since : (any_function_t)(name)), since, until, traits},

static const struct {
  const char *name;
  any_function_t function;
  int since, until, traits;
} ENTRIES[] = {DRIVER_CALLS(AS_ENTRY)};

uv_mutex_t driver_mutex;
static uint64_t calls[CALL_COUNT];
static CUresult fault;
static struct {
  uint64_t countdown;
  call_id_t only; /* CALL_COUNT: any */
  CUresult error;
  const char *fired;
  call_id_t next;
  CUresult next_error;
  unsigned next_times; /* the failures that follow this one */
} failure;

/* Claims have a lock of their own, so that a call still waiting for the driver's lock counts as concurrent. */
static uv_mutex_t claims_mutex;
static list_t claims;

/* libuv's keys have no destructor. */
static pthread_key_t caller_key;

static void caller_end(void *ended) {
  driver_lock();
  if (!fault) caller_require_balance(ended);
  driver_unlock();
  free(ended);
}

static void set_up(void) {
  if (uv_mutex_init(&driver_mutex) || uv_mutex_init(&claims_mutex) || pthread_key_create(&caller_key, caller_end))
    abort();
}

static void set_up_once(void) {
  static uv_once_t once = UV_ONCE_INIT;
  uv_once(&once, set_up);
}

void driver_lock(void) {
  set_up_once();
  uv_mutex_lock(&driver_mutex);
}

void driver_unlock(void) { uv_mutex_unlock(&driver_mutex); }

CUresult driver_fault(void) { return fault; }

caller_t *caller_self(void) {
  set_up_once();
  caller_t *caller = pthread_getspecific(caller_key);
  if (caller) return caller;
  caller = zeroed(sizeof *caller);
  if (pthread_setspecific(caller_key, caller)) abort();
  return caller;
}

void violation(const char *format, ...) {
  char rule[512];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(rule, sizeof rule, format, arguments);
  va_end(arguments);
  const char *name = caller_self()->call;
  (void)fprintf(stderr, "cuda double: violation: %s%s%s\n", name ? name : "", name ? ": " : "", rule);
  abort();
}

/* Calls ------------------------------------------------------------------------------------------------------- */

static void claim_take(const void *handle) {
  uv_mutex_lock(&claims_mutex);
  REQUIRE(list_find(&claims, handle) == claims.count, "another thread is in a call on the same graph or exec");
  list_add(&claims, (void *)handle);
  uv_mutex_unlock(&claims_mutex);
}

static void claim_drop(const void *handle) {
  uv_mutex_lock(&claims_mutex);
  list_take(&claims, list_find(&claims, handle));
  uv_mutex_unlock(&claims_mutex);
}

static bool failure_is_due(call_id_t id) {
  bool counted = failure.only == CALL_COUNT ? !(ENTRIES[id].traits & GIVES_BACK) : failure.only == id;
  return counted && failure.countdown && --failure.countdown == 0;
}

static CUresult admit(call_id_t id) {
  calls[id]++;
  if (fault && id != CALL_cuGetErrorName) return fault;
  REQUIRE(device_count() || ENTRIES[id].traits & BEFORE_INIT, "cuInit has not succeeded");
  CUresult refusal = ENTRIES[id].traits & UNSAFE ? capture_admit_unsafe_call() : CUDA_SUCCESS;
  if (refusal) return refusal;
  if (!failure_is_due(id)) return CUDA_SUCCESS;
  failure.fired = ENTRIES[id].name;
  CUresult error = failure.error;
  failure.countdown = failure.next_times ? 1 : 0;
  failure.only = failure.next;
  failure.error = failure.next_error;
  if (failure.next_times) failure.next_times--;
  return error;
}

call_t call_enter(call_id_t id, const void *claim) {
  caller_self()->call = ENTRIES[id].name;
  if (claim) claim_take(claim);
  driver_lock();
  return (call_t){admit(id), claim};
}

void call_leave(const call_t *ended) {
  driver_unlock();
  if (ended->claim) claim_drop(ended->claim);
  caller_self()->call = NULL;
}

static call_id_t call_named(const char *name) {
  call_id_t id = 0;
  while (id < CALL_COUNT && strcmp(ENTRIES[id].name, name) != 0) id++;
  return id;
}

__attribute__((visibility("default"))) CUresult cuGetProcAddress(const char *symbol, void **pfn, int cudaVersion,
                                                                 cuuint64_t flags,
                                                                 CUdriverProcAddressQueryResult *symbolStatus) {
  REQUIRE(flags == CU_GET_PROC_ADDRESS_LEGACY_STREAM, "%s is looked up without asking for the legacy stream", symbol);
  *pfn = NULL;
  if (cudaVersion > DRIVER_VERSION) return CUDA_ERROR_INVALID_VALUE;
  call_id_t id = call_named(symbol);
  if (symbolStatus)
    *symbolStatus = id < CALL_COUNT ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  if (id == CALL_COUNT) return CUDA_SUCCESS;
  REQUIRE(cudaVersion >= ENTRIES[id].since && (!ENTRIES[id].until || cudaVersion < ENTRIES[id].until),
          "%s at version %d is another ABI than that of %d", symbol, cudaVersion, ENTRIES[id].since);
  memcpy(pfn, &ENTRIES[id].function, sizeof *pfn);
  return CUDA_SUCCESS;
}

#define NAME_ERROR(name) \
  case name: *pStr = #name; return CUDA_SUCCESS

CUresult cuGetErrorName(CUresult error, const char **pStr) {
  ENTER(cuGetErrorName);
  switch (error) {
    NAME_ERROR(CUDA_SUCCESS);
    NAME_ERROR(CUDA_ERROR_INVALID_VALUE);
    NAME_ERROR(CUDA_ERROR_OUT_OF_MEMORY);
    NAME_ERROR(CUDA_ERROR_NO_DEVICE);
    NAME_ERROR(CUDA_ERROR_INVALID_DEVICE);
    NAME_ERROR(CUDA_ERROR_INVALID_CONTEXT);
    NAME_ERROR(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    NAME_ERROR(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
    NAME_ERROR(CUDA_ERROR_INVALID_HANDLE);
    NAME_ERROR(CUDA_ERROR_NOT_FOUND);
    NAME_ERROR(CUDA_ERROR_NOT_READY);
    NAME_ERROR(CUDA_ERROR_ILLEGAL_ADDRESS);
    NAME_ERROR(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    NAME_ERROR(CUDA_ERROR_LAUNCH_FAILED);
    NAME_ERROR(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
    NAME_ERROR(CUDA_ERROR_INVALID_CLUSTER_SIZE);
    NAME_ERROR(CUDA_ERROR_NOT_SUPPORTED);
    NAME_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    NAME_ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    NAME_ERROR(CUDA_ERROR_UNKNOWN);
  default: *pStr = NULL; return CUDA_ERROR_INVALID_VALUE;
  }
}

/* Controls ---------------------------------------------------------------------------------------------------- */

/* A misspelt name would make a test pass for nothing. */
static call_id_t known_call(const char *name) {
  if (!name) return CALL_COUNT;
  call_id_t id = call_named(name);
  REQUIRE(id < CALL_COUNT, "the double has no call named %s", name);
  return id;
}

void double_fail_named_call(const char *name, uint64_t nth, int error) {
  driver_lock();
  failure.countdown = nth;
  failure.only = known_call(name);
  failure.error = (CUresult)error;
  failure.fired = NULL;
  driver_unlock();
}

void double_then_fail_named_call(const char *name, unsigned times, int error) {
  driver_lock();
  failure.next = known_call(name);
  failure.next_error = (CUresult)error;
  failure.next_times = times;
  driver_unlock();
}

void double_fail_call(uint64_t nth, int error) { double_fail_named_call(NULL, nth, error); }

const char *double_failed_call(void) {
  driver_lock();
  const char *name = failure.fired;
  driver_unlock();
  return name;
}

void double_raise_fault(void) {
  driver_lock();
  fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  engine_kill(caller_self()->executing ? caller_self()->executing->context : NULL);
  driver_unlock();
}

uint64_t double_calls(const char *name) {
  call_id_t only = known_call(name);
  uint64_t total = 0;
  driver_lock();
  for (call_id_t id = 0; id < CALL_COUNT; id++)
    if (!name || id == only) total += calls[id];
  driver_unlock();
  return total;
}
