/* The CPU backend's devices, memory and kernels. */
#include "backend/cpu/cpu.h"

#include "backend/host.h"
#include "backend/tuning.h"

#include <stdlib.h>

static void cpu_stop(backend_t *base) { engine_stop(&cpu_of(base)->engine); }

static kedge_status cpu_synchronize(backend_t *base, backend_slot_t *slot, const launch_request_t *request,
                                    kedge_error *error) {
  (void)slot;
  (void)request;
  return engine_synchronize(&cpu_of(base)->engine, error);
}

/* A CPU entry calls the C library's printf, so kedge has no output to flush. */
static void cpu_flush_output(backend_slot_t *slot) { (void)slot; }

static void cpu_close(backend_t *base) {
  cpu_backend_t *cpu = cpu_of(base);
  engine_destroy(&cpu->engine);
  while (cpu->spare_fences) {
    cpu_event_t *fence = cpu->spare_fences;
    cpu->spare_fences = fence->next;
    free(fence);
  }
  free(cpu);
}

static kedge_status cpu_describe(backend_t *base, int device, kedge_device_info *info, kedge_error *error) {
  (void)error;
  cpu_backend_t *cpu = cpu_of(base);
  (void)snprintf(info->name, sizeof info->name, "CPU");
  info->ordinal = cpu->ordinals[device];
  info->multiprocessors = (int)uv_available_parallelism();
  info->memory = cpu->memory;
  size_t allocated = atomic_load(&cpu->allocated[device]);
  info->free_memory = cpu->memory - MIN(cpu->memory, allocated);
  return KEDGE_OK;
}

static kedge_status cpu_alloc(backend_t *base, memory_id_t memory, size_t bytes, void **result, kedge_error *error) {
  *result = bytes <= cpu_of(base)->memory ? aligned_alloc(REPLICA_ALIGNMENT, bytes) : NULL;
  if (!*result) return error_no_memory(error);
  atomic_fetch_add(&cpu_of(base)->allocated[memory], bytes);
  return KEDGE_OK;
}

static void cpu_free(backend_t *base, memory_id_t memory, void *block, size_t bytes) {
  atomic_fetch_sub(&cpu_of(base)->allocated[memory], bytes);
  free(block);
}

/* This backend's device and pinned memory all comes from the pool, which is asked first. Any other memory is pageable.
 */
static kedge_status cpu_locate(backend_t *base, const void *pointer, location_t *found, kedge_error *error) {
  (void)base;
  (void)pointer;
  (void)error;
  *found = (location_t){.memory = MEMORY_PAGEABLE};
  return KEDGE_OK;
}

/* There is nothing to load, so the kernel object is only a copy of what the macros built in. */
static kedge_status cpu_acquire_kernel(backend_t *base, const kedge_kernel *kernel, void **library,
                                       kernel_facts_t *facts, kedge_error *error) {
  (void)library;
  kedge_generated_ generated = kernel_generated(kernel);
  if (!generated.cpu_entry && !generated.block_entry)
    return error_set(
        error, KEDGE_ERROR_UNSUPPORTED,
        "it has no entry for the CPU backend: compile its file as C++ with <kedge/cuda_on_cpu.h>, define it "
        "with KEDGE_DEFINE_KERNEL, or run on a GPU");
  kedge_generated_ *object = malloc(sizeof *object);
  if (!object) return error_no_memory(error);
  *object = generated;
  *facts = (kernel_facts_t){
      .parameters = generated.parameters,
      .pointee_types = generated.pointee_types,
      .parameter_count = generated.parameter_count,
      .max_threads = MOST_THREADS,
      .max_batched_threads = MOST_THREADS, /* A batch's members run one by one, but are ordered as on a GPU. */
      .devices = machine_all_devices(&base->machine),
      .loaded = object,
  };
  return KEDGE_OK;
}

static void cpu_release_kernel(backend_t *base, const kernel_facts_t *facts) {
  (void)base;
  free(facts->loaded);
}

/* Blocks take turns here, so a barrier that a kernel builds across its grid would wait for ever. The body of a
 * KEDGE_DEFINE_KERNEL, which alone has a `cpu_entry`, is known to have none. */
static kedge_status cpu_allow_launch(backend_t *base, const kernel_facts_t *kernel, const node_decl_t *node, int device,
                                     kedge_error *error) {
  (void)base;
  (void)device;
  const kedge_generated_ *code = kernel->loaded;
  if (!node->cooperative || code->cpu_entry || dim_volume(node->grid) <= 1) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_UNSUPPORTED,
                   "the CPU backend cannot run all the blocks of a cooperative grid at once: launch one block, or run "
                   "on a GPU");
}

static kedge_status cpu_copy(backend_t *base, int worker, region_t to, region_t from, kedge_error *error) {
  (void)base;
  (void)worker;
  (void)error;
  host_copy(to, from);
  return KEDGE_OK;
}

static kedge_status cpu_clear(backend_t *base, int device, void *block, size_t bytes, kedge_error *error) {
  (void)base;
  (void)device;
  (void)error;
  memset(block, 0, bytes);
  return KEDGE_OK;
}

/* The engine writes each time straight into the timeline, so a timer is just the address of the timeline's times. */
static backend_timer_t *cpu_start_timer(backend_t *base, const program_t *program, op_time_t *ops) {
  (void)base;
  (void)program;
  return (backend_timer_t *)ops;
}

static void cpu_read_timer(backend_timer_t *timer) { (void)timer; }

/* The only stream here is stream 0, which stands for the calling thread. So there is nothing to wait for. */
static kedge_status cpu_join_stream(backend_t *base, kedge_stream stream, backend_event_t *fence, kedge_error *error) {
  (void)base;
  (void)fence;
  if (!stream.handle) return KEDGE_OK;
  return error_set(error, KEDGE_ERROR_UNSUPPORTED, "the CPU backend has no stream %p, only stream 0", stream.handle);
}

static kedge_status cpu_fence_stream(backend_t *base, kedge_stream stream, backend_event_t **fence,
                                     kedge_error *error) {
  *fence = NULL;
  return cpu_join_stream(base, stream, NULL, error);
}

static const backend_ops_t CPU_OPS = {
    .stop = cpu_stop,
    .close = cpu_close,
    .describe = cpu_describe,
    .alloc = cpu_alloc,
    .free = cpu_free,
    .locate = cpu_locate,
    .acquire_kernel = cpu_acquire_kernel,
    .release_kernel = cpu_release_kernel,
    .allow_launch = cpu_allow_launch,
    .create_slot = cpu_create_slot,
    .destroy_slot = cpu_destroy_slot,
    .copy = cpu_copy,
    .clear = cpu_clear,
    .launch = cpu_launch,
    .fence = cpu_fence,
    .mark = cpu_mark,
    .poll = cpu_poll,
    .recycle = cpu_recycle,
    .synchronize = cpu_synchronize,
    .flush_output = cpu_flush_output,
    .start_timer = cpu_start_timer,
    .read_timer = cpu_read_timer,
    .fence_stream = cpu_fence_stream,
    .join_stream = cpu_join_stream,
};

kedge_status cpu_open(const backend_config_t *config, backend_t **result, kedge_error *error) {
  cpu_backend_t *cpu = calloc(1, sizeof *cpu);
  if (!cpu) return error_no_memory(error);
  cpu->base = (backend_t){.ops = &CPU_OPS, .kind = KEDGE_BACKEND_CPU, .spin_us = CPU_SPIN_US};
  machine_t *machine = &cpu->base.machine;
  machine->device_count = backend_choose_devices(config, 1, cpu->ordinals);
  machine->costs = &cpu->base.costs;
  costs_set_uniform(&cpu->base.costs, machine->device_count, (machine_rates_t)NVLINK_RATES);
  machine->enqueues_on_host = true;
  for (int i = 0; i < machine->device_count; i++) {
    /* These are the limits of a GPU, so that a graph that is refused there is refused here. */
    machine->devices[i] = (device_facts_t){
        .peers = config->no_peers ? 0 : machine_all_devices(machine) & ~bit((unsigned)i),
        .max_grid = {INT32_MAX, UINT16_MAX, UINT16_MAX},
        .max_block = {MOST_THREADS, MOST_THREADS, 64},
        .max_shared_bytes = KEDGE_MOST_SHARED_BYTES_,
    };
  }
  uint64_t allowed = uv_get_constrained_memory(), total = uv_get_total_memory();
  cpu->memory = allowed ? MIN(allowed, total) : total;

  kedge_status status = engine_start(&cpu->engine, config, error);
  if (status) free(cpu);
  else *result = &cpu->base;
  return status;
}
