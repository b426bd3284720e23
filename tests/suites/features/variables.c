/* Each device has its own copy of a __device__ or __constant__ variable, and programs mostly set only the first. So a
 * kernel that uses one stays there, unless it is placed or cannot run there. */
#include "suite.h"

SUITE_OPENED_BY(variables, fixture_open_devices);

enum { LAST = DEVICES - 1, VALUE = 5 };

/* store_int(int *to, int value) { to[threadIdx.x] = value + offset; }, where `offset` is zero. */
#define STORE_INT(declaration, load_offset)                          \
  ".version 7.0\n.target sm_52\n.address_size 64\n" declaration "\n" \
  ".visible .entry store_int(.param .u64 to, .param .u32 value) {\n" \
  "  .reg .u32 %thread, %sum, %addend;\n"                            \
  "  .reg .u64 %address;\n"                                          \
  "  ld.param.u64 %address, [to];\n"                                 \
  "  ld.param.u32 %sum, [value];\n"                                  \
  "  " load_offset "\n"                                              \
  "  add.u32 %sum, %sum, %addend;\n"                                 \
  "  mov.u32 %thread, %tid.x;\n"                                     \
  "  mad.wide.u32 %address, %thread, 4, %address;\n"                 \
  "  st.u32 [%address], %sum;\n"                                     \
  "  ret;\n"                                                         \
  "}\n"

static const char WITH_NO_VARIABLE[] = STORE_INT("", "mov.u32 %addend, 0;");
static const char WITH_CONSTANT[] =
    STORE_INT(".visible .const .align 4 .u32 offset;", "ld.const.u32 %addend, [offset];");
static const char WITH_GLOBAL[] =
    STORE_INT(".visible .global .align 4 .u32 offset;", "ld.global.u32 %addend, [offset];");

/* Has a real driver compile the PTX into a bare cubin for this GPU. */
static kedge_kernel compile(const char *ptx) {
  enum { INPUT_PTX = 1 };
  int (*create)(unsigned option_count, void *options, void *values, void **linker);
  int (*add)(void *linker, int kind, const void *data, size_t size, const char *name, unsigned option_count,
             void *options, void *values);
  int (*complete)(void *linker, void **cubin, size_t *size);
  int (*destroy)(void *linker);
  driver_find("cuLinkCreate", &create);
  driver_find("cuLinkAddData", &add);
  driver_find("cuLinkComplete", &complete);
  driver_find("cuLinkDestroy", &destroy);
  driver_enter(0);
  void *linker, *cubin;
  size_t size;
  if (create(0, NULL, NULL, &linker) || add(linker, INPUT_PTX, ptx, strlen(ptx) + 1, "store_int", 0, NULL, NULL) ||
      complete(linker, &cubin, &size))
    give_up("the driver cannot compile the PTX");
  kedge_kernel kernel = {
      .name = "store_int", .image = memcpy(allocate(KEDGE_HOST, size), cubin, size), .image_size = size};
  destroy(linker);
  return kernel;
}

static void destroy_store(void *store) { kedge_store_destroy(store); }

/* Runs the kernel on a store of the last device, and returns how many bytes the plan needed on any other. */
static size_t write_shard(const kedge_kernel *kernel, kedge_place place, size_t memory_limit) {
  kedge_store *store;
  must(kedge_store_create(runtime,
                          KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = COUNT, .devices = 1 << LAST), &store,
                          &last_error));
  defer(destroy_store, store);
  new_graph();
  KEDGE_ADD_KERNEL(graph, .kernel = kernel, .grid = {1}, .block = {COUNT}, .place = place,
                   .args = KEDGE_ARGS(kedge_write(kedge_add_store(graph, store)), KEDGE_VALUE((int)VALUE)));
  kedge_plan *plan = PLAN(.memory_limit = memory_limit);
  run_once(plan);

  new_graph();
  kedge_view result = INTS("result");
  KEDGE_ADD_COPY(graph, .from = kedge_add_store(graph, store), .to = result);
  run_once(PLAN());
  expect_all(result, VALUE);
  return describe(plan).device_memory;
}

/* An implicit view is never moved, so the kernel has to go to it. */
static void write_implicit_view(const kedge_kernel *kernel) {
  new_graph();
  kedge_view x = INTS("x", KEDGE_DEVICE(LAST));
  KEDGE_ADD_KERNEL(graph, .kernel = kernel, .grid = {1}, .block = {COUNT},
                   .args = KEDGE_ARGS(KEDGE_VALUE((uintptr_t)address_of(x)), KEDGE_VALUE((int)VALUE),
                                      kedge_implicit(kedge_write(x))));
  run_once(PLAN());
  expect_all(x, VALUE);
}

Test(variables, kernel_that_uses_one_stays_on_the_first_device_if_it_can) {
  NEED_CUDA();
  static const char *const IMAGES[] = {WITH_NO_VARIABLE, WITH_CONSTANT, WITH_GLOBAL};
  FOR_RANGE (is_cubin, ON_DOUBLE ? 1 : 2)
    FOR_RANGE (i, LENGTH(IMAGES)) {
      begin_case("%s %d", is_cubin ? "cubin" : "PTX", i);
      const kedge_kernel kernel =
          is_cubin ? compile(IMAGES[i]) : (kedge_kernel){.name = "store_int", .image = IMAGES[i]};
      expect_eq(write_shard(&kernel, 0, 0) > 0, IMAGES[i] != WITH_NO_VARIABLE);
      expect_eq(write_shard(&kernel, KEDGE_DEVICE(LAST), 0), 0);
      expect_eq(write_shard(&kernel, 0, COUNT), 0); /* The limit leaves no room on the first device. */
      write_implicit_view(&kernel);
    }
}
