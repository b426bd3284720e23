#include "inject.h"

#include "report.h"

#include <dirent.h>
#include <malloc.h>
#include <stdatomic.h>
#include <uv.h>

#ifdef KEDGE_HAVE_CUDA
#include <cuda.h>
#include <double.h>
#endif

static atomic_long countdowns[FAULT_KINDS], heap_bytes;
static _Atomic(const char *) failed;

void inject(fault_kind_t kind, long nth) {
  failed = NULL;
  countdowns[kind] = nth;
#ifdef KEDGE_HAVE_CUDA
  if (kind == FAULT_CALL) double_fail_call((uint64_t)nth, CUDA_ERROR_OUT_OF_MEMORY);
#endif
}

const char *injected(void) {
#ifdef KEDGE_HAVE_CUDA
  if (double_failed_call()) return double_failed_call();
#endif
  return failed;
}

static long count_descriptors(void) {
  long count = 0;
  DIR *folder = opendir("/proc/self/fd");
  REQUIRE(folder, "cannot list the descriptors");
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

resources_t resources_in_use(void) {
  resources_t now = {.heap_bytes = heap_bytes, .descriptors = count_descriptors()};
#ifdef KEDGE_HAVE_CUDA
  now.driver_objects = (long)double_live(DOUBLE_ANY);
#endif
  return now;
}

void require_no_growth(resources_t before, resources_t slack) {
  resources_t now = resources_in_use();
  long bytes = now.heap_bytes - before.heap_bytes, descriptors = now.descriptors - before.descriptors,
       objects = now.driver_objects - before.driver_objects;
  REQUIRE(bytes <= slack.heap_bytes && descriptors <= slack.descriptors && objects <= slack.driver_objects,
          "leaked %ld bytes, %ld descriptors and %ld of the driver's objects (injected: %s)", bytes, descriptors,
          objects, injected() ? injected() : "nothing");
}

/* The linker's wrappers -------------------------------------------------------------------------------------------- */

static bool fails(fault_kind_t kind, const char *function) {
  if (atomic_fetch_sub(&countdowns[kind], 1) != 1) return false;
  failed = function;
  return true;
}

static void *counted(void *block) {
  heap_bytes += (long)malloc_usable_size(block);
  return block;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare functions. */
#define WRAP(type, name, parameters) \
  type __real_##name parameters;     \
  type __wrap_##name parameters;     \
  type __wrap_##name parameters
#define WRAP_ALLOCATOR(name, parameters, arguments) \
  WRAP(void *, name, parameters) { return fails(FAULT_ALLOCATION, #name) ? NULL : counted(__real_##name arguments); }
#define WRAP_STARTER(name, parameters, arguments) \
  WRAP(int, name, parameters) { return fails(FAULT_THREAD, #name) ? UV_EAGAIN : __real_##name arguments; }
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_ALLOCATOR(malloc, (size_t size), (size))
WRAP_ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
WRAP_ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP_ALLOCATOR(strdup, (const char *text), (text))
WRAP_ALLOCATOR(strndup, (const char *text, size_t most), (text, most))
WRAP_STARTER(uv_thread_create, (void *thread, uv_thread_cb entry, void *argument), (thread, entry, argument))
WRAP_STARTER(uv_thread_create_ex, (void *thread, const void *options, uv_thread_cb entry, void *argument),
             (thread, options, entry, argument))

WRAP(void *, realloc, (void *block, size_t size)) {
  long old_size = (long)malloc_usable_size(block);
  void *moved = fails(FAULT_ALLOCATION, "realloc") ? NULL : __real_realloc(block, size);
  if (moved) heap_bytes -= old_size;
  return counted(moved);
}

WRAP(void, free, (void *block)) {
  heap_bytes -= (long)malloc_usable_size(block);
  __real_free(block);
}
