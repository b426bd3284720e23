/* The runtimes, opened once. */
#include "trial.h"
#include "work.h"

#include <stdlib.h>
#ifdef KEDGE_TEST_DOUBLE
#include <double.h>
enum { ON_DOUBLE = true };
#else
enum { ON_DOUBLE = false };
#endif

static _Noreturn void give_up(const char *why) {
  fflush(stdout);
  fprintf(stderr, "stress: %s\n", why);
  _Exit(EXIT_FAILURE);
}

void must(kedge_status status, const kedge_error *error) {
  if (status) give_up(error->message);
}

/* The double has four devices with uneven peer paths. Elsewhere the first is named several times. */
static kedge_runtime *open_runtime(int devices, bool shuffled) {
  static const int DISTINCT[MOST_DEVICES] = {0, 1, 2, 3}, REPEATED[MOST_DEVICES] = {0};
  kedge_runtime *runtime;
  kedge_error error;
  must(kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .ordinals = ON_DOUBLE ? DISTINCT : REPEATED,
                                     .device_count = devices, .workers = 3, .shuffle_seed = shuffled ? devices : 0),
                          &runtime, &error),
       &error);
  return runtime;
}

static void load_driver(rig_t *rig) {
  enum { DRIVER_VERSION = 12040, LEGACY_STREAM = 1 };
  int (*find)(const char *name, void *function_pointer, int version, uint64_t flags, void *status);
  if (uv_dlopen("libcuda.so.1", &rig->driver) || uv_dlsym(&rig->driver, "cuGetProcAddress_v2", (void **)&find))
    give_up(uv_dlerror(&rig->driver));
  if (find("cuMemsetD32Async", &rig->set_words, DRIVER_VERSION, LEGACY_STREAM, NULL) ||
      find("cuMemcpyAsync", &rig->copy_bytes, DRIVER_VERSION, LEGACY_STREAM, NULL))
    give_up("the driver lacks a function");
}

void rig_open(rig_t *opened) {
  *opened =
      (rig_t){.runtimes = {{open_runtime(1, false)}}, .kernel = KEDGE_KERNEL(work), .unmodified = KEDGE_KERNEL(work)};
#ifdef KEDGE_TEST_DOUBLE
  double_embed_ptx(&opened->kernel, 1);
  opened->unmodified = double_global_kernel(opened->kernel);
  opened->kernel = double_compiled_kernel(opened->kernel);
#endif
  kedge_device_info info = {sizeof info};
  kedge_error error;
  must(kedge_device_describe(opened->runtimes[0][0], KEDGE_DEVICE(0), &info, &error), &error);
  opened->backend = info.backend;
  if (info.backend == KEDGE_BACKEND_CUDA) load_driver(opened);
#ifdef KEDGE_TEST_NVCC
  if (info.backend == KEDGE_BACKEND_CUDA) opened->unmodified = KEDGE_KERNEL(unmodified_work);
#endif

  bool limit_contexts = info.backend == KEDGE_BACKEND_CUDA && !ON_DOUBLE;
  FOR_RANGE (i, MOST_DEVICES)
    FOR_RANGE (shuffled, 2)
      if (!opened->runtimes[i][shuffled] && (!limit_contexts || (i == MOST_DEVICES - 1 && !shuffled)))
        opened->runtimes[i][shuffled] = open_runtime(i + 1, shuffled);
}

void rig_close(rig_t *rig) {
  FOR_RANGE (i, MOST_DEVICES)
    FOR_RANGE (shuffled, 2) kedge_runtime_close(rig->runtimes[i][shuffled]);
  if (rig->backend == KEDGE_BACKEND_CUDA) uv_dlclose(&rig->driver);
}

static home_set_t *allocate_homes(kedge_runtime *runtime, kedge_place place) {
  void *memory;
  kedge_error error;
  must(kedge_alloc(runtime, place, sizeof(home_set_t), &memory, &error), &error);
  return memory;
}

thread_memory_t *rig_memory(const rig_t *rig, thread_memory_t memories[MOST_DEVICES][2], const recipe_t *recipe) {
  int last = rig->runtimes[recipe->devices - 1][0] ? recipe->devices - 1 : MOST_DEVICES - 1;
  bool shuffled = recipe->shuffled && rig->runtimes[last][1];
  thread_memory_t *found = &memories[last][shuffled];
  if (found->runtime) return found;
  found->runtime = rig->runtimes[last][shuffled];
  found->pinned = allocate_homes(found->runtime, KEDGE_PINNED);
  FOR_RANGE (i, last + 1) found->on_device[i] = allocate_homes(found->runtime, KEDGE_DEVICE(i));
  return found;
}
