/* Programs built against an older or a newer header pass shorter or longer structs. */
#include "suite.h"

#include <sys/mman.h>
#include <unistd.h>

SUITE(struct_size);

enum { GROWTH = 16, JUNK = 0xA5 };

/* A struct's size in this version, and in the first release, which is what a struct_size of 0 means. */
typedef struct {
  size_t today, released;
} sizes_t;
#define SIZES(type, released) ((sizes_t){sizeof(type), released})

/* A copy that claims `claimed` bytes. What it gains is zero, and junk follows its end. */
static char *resized(const void *original, size_t size, size_t claimed) {
  char *copy = allocate(KEDGE_HOST, size + GROWTH + GROWTH);
  memcpy(copy, original, size);
  memset(copy + claimed, JUNK, size + GROWTH + GROWTH - claimed);
  *(uint32_t *)copy = claimed;
  return copy;
}

/* A copy as a program built against the first release has it, with a struct_size of 0. Junk follows its end. */
static char *unsized(const void *original, sizes_t size) {
  char *copy = resized(original, size.today, size.released);
  *(uint32_t *)copy = 0;
  return copy;
}

/* The same, but reading past its end faults. This also shows a stray read of a field that tolerates junk. */
static char *unsized_at_end_of_memory(const void *original, sizes_t size) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  expect(pages != MAP_FAILED);
  expect_eq(mprotect(pages + page, page, PROT_NONE), 0);
  return memcpy(pages + page - size.released, unsized(original, size), size.released);
}

static kedge_status run_graph(void) { return kedge_graph_run(graph, runtime, &last_error); }

static kedge_status try_runtime(const void *desc) {
  kedge_runtime *opened = NULL;
  kedge_status status = kedge_runtime_open(desc, &opened, &last_error);
  if (!status) expect_eq(kedge_device_count(opened), 2);
  kedge_runtime_close(opened);
  return status;
}

static kedge_status try_store(const void *desc) {
  kedge_store *store = NULL;
  kedge_status status = kedge_store_create(runtime, desc, &store, &last_error);
  if (!status) expect_eq(kedge_add_store(graph, store).count, COUNT);
  kedge_store_destroy(store);
  return status;
}

static kedge_status try_plan(const void *desc) {
  kedge_plan *plan = NULL;
  kedge_status status = kedge_plan_create(runtime, graph, desc, &plan, &last_error);
  kedge_plan_destroy(plan);
  return status;
}

static kedge_status try_run(const void *desc) {
  kedge_run *run = NULL;
  kedge_status status = kedge_plan_submit(PLAN(), desc, &run, &last_error);
  if (!status) finish(run);
  kedge_run_release(run);
  return status;
}

static kedge_status try_buffer(const void *desc) {
  STEP("writer", .writes = kedge_add_buffer(graph, desc));
  return run_graph();
}

static kedge_status try_kernel_node(const void *desc) { return kedge_add_kernel(graph, desc), run_graph(); }
static kedge_status try_copy(const void *desc) { return kedge_add_copy(graph, desc), run_graph(); }
static kedge_status try_fill(const void *desc) { return kedge_add_fill(graph, desc), run_graph(); }
static kedge_status try_callback(const void *desc) { return kedge_add_callback(graph, desc), run_graph(); }
static kedge_status try_enqueue(const void *desc) { return kedge_add_enqueue(graph, desc), run_graph(); }

static kedge_status try_kernel(const void *kernel) {
  return try_kernel_node(KEDGE_DESC(kedge_kernel_desc, .kernel = kernel, .grid = {1}, .block = {1}));
}

/* The refusal comes last, since a graph keeps its first error. */
static void expect_sizes(kedge_status (*attempt)(const void *), const void *desc, sizes_t size, size_t shorter) {
  expect_status(attempt(resized(desc, size.today, shorter)), KEDGE_OK);
  expect_status(attempt(unsized(desc, size)), KEDGE_OK);
  expect_status(attempt(unsized_at_end_of_memory(desc, size)), KEDGE_OK);
  char *longer = resized(desc, size.today, size.today + GROWTH);
  expect_status(attempt(longer), KEDGE_OK);
  longer[size.today + GROWTH - 1] = 1;
  expect_status(attempt(longer), KEDGE_ERROR_UNSUPPORTED);
  expect_mention("upgrade");
}

/* The shorter struct ends before `missing`. Four of the five attempts are accepted. */
#define EXPECT_SIZES(attempt, type, released, missing, ...) \
  (expect_sizes(attempt, KEDGE_DESC(type, __VA_ARGS__), SIZES(type, released), offsetof(type, missing)), new_graph())
enum { ACCEPTED = 4 };

static int count_call(kedge_task *task) { return gate_pass(task->user), 0; }

Test(struct_size, of_a_runtime_a_store_a_plan_and_a_run) {
  int first = describe_device(0).ordinal, ordinals[] = {first, first};
  EXPECT_SIZES(try_runtime, kedge_runtime_desc, 48, workers, .ordinals = ordinals, .device_count = 2);
  EXPECT_SIZES(try_store, kedge_store_desc, 72, rows, .type = KEDGE_I32, .count = COUNT);
  EXPECT_SIZES(try_plan, kedge_plan_desc, 24, memory_limit, .max_in_flight = 2);

  kedge_view x = INTS("x");
  STEP("step", .updates = x, .digit_of_run = true);
  EXPECT_SIZES(try_run, kedge_run_desc, 80, bindings, .params = &(step_params_t){4},
               .params_size = sizeof(step_params_t));
  expect_all(x, 4444);
}

Test(struct_size, of_a_buffer_a_copy_and_a_fill) {
  EXPECT_SIZES(try_buffer, kedge_buffer_desc, 72, rows, .scratch = true, .type = KEDGE_I32, .count = COUNT);
  kedge_view copied = INTS("copied");
  EXPECT_SIZES(try_copy, kedge_copy_desc, 112, after, .from = INTS("source", .value = 5), .to = copied);
  expect_all(copied, 5);
  kedge_view filled = INTS("filled", .value = 5);
  EXPECT_SIZES(try_fill, kedge_fill_desc, 136, value, .to = filled);
  expect_all(filled, 0);
}

static kedge_status try_loop(const void *desc) { return kedge_begin_loop(graph, desc), kedge_end(graph), run_graph(); }
static kedge_status try_branch(const void *desc) { return kedge_begin_if(graph, desc), kedge_end(graph), run_graph(); }

Test(struct_size, of_a_loop_and_a_branch) {
  EXPECT_SIZES(try_loop, kedge_loop_desc, 176, run_count, .count = 2);
  EXPECT_SIZES(try_branch, kedge_if_desc, 152, after, .condition = {.view = add_number("x", 1)});
}

static kedge_status try_live(const void *desc) {
  kedge_graph *live = NULL;
  kedge_status status = kedge_graph_open(runtime, desc, &live, &last_error);
  kedge_graph_destroy(live);
  return status;
}

/* Each attempt drops a new token, whose view is put where the descriptor has it. */
static kedge_status try_drop(const void *desc) {
  kedge_graph *live = NULL;
  must(kedge_graph_open(runtime, NULL, &live, &last_error));
  ((kedge_drop_desc *)desc)->buffer = kedge_add_token(live, NULL);
  kedge_drop_buffer(live, desc);
  kedge_status status = kedge_graph_status(live, &last_error);
  kedge_graph_destroy(live);
  return status;
}

Test(struct_size, of_a_live_graph_and_a_drop) {
  EXPECT_SIZES(try_live, kedge_live_desc, 24, max_pending, .memory_limit = 1);
  EXPECT_SIZES(try_drop, kedge_drop_desc, 72, discard, .discard = false);
}

Test(struct_size, of_a_callback_an_enqueue_node_and_a_kernel) {
  gate_t *called = new_gate(), *enqueued = new_gate();
  EXPECT_SIZES(try_callback, kedge_callback_desc, 104, args, .call = count_call, .user = called);
  EXPECT_SIZES(try_enqueue, kedge_enqueue_desc, 96, args, .call = count_call, .cpu_call = count_call, .user = enqueued);
  /* Each accepted attempt adds a node, and runs the earlier ones again. */
  expect_eq(called->arrivals, ACCEPTED * (ACCEPTED + 1) / 2);
  expect_eq(enqueued->arrivals, called->arrivals);
  EXPECT_SIZES(try_kernel_node, kedge_kernel_desc, 104, shared_bytes, .kernel = KERNEL(tick), .grid = {1},
               .block = {1});
}

Test(struct_size, of_a_kernels_own_description) {
  expect_sizes(try_kernel, KERNEL(tick), SIZES(kedge_kernel, 48), sizeof(kedge_kernel));
  new_graph();
  /* Cut short of `generated`, it names no code. */
  expect(try_kernel(resized(KERNEL(tick), sizeof(kedge_kernel), offsetof(kedge_kernel, generated))) != KEDGE_OK);
}

Test(struct_size, of_what_the_kernel_macros_generate) {
  kedge_kernel kernel = *KERNEL(tick);
  kernel.generated = unsized_at_end_of_memory(kernel.generated, SIZES(kedge_generated_, 48));
  expect_status(try_kernel(&kernel), KEDGE_OK);
}

static void describe_first_device(const void *unused, void *info) {
  (void)unused;
  must(kedge_device_describe(runtime, KEDGE_DEVICE(0), info, &last_error));
}

static void describe_plan(const void *plan, void *info) { kedge_plan_describe(plan, info); }

static void describe_buffer(const void *view, void *info) {
  must(kedge_buffer_describe(graph, *(const kedge_view *)view, info, &last_error));
}

static void describe_graph(const void *live, void *info) { kedge_graph_describe(live, info); }

/* The first `steady` bytes do not change from call to call. */
static void expect_filled_to_its_size(void (*fill)(const void *, void *), const void *thing, sizes_t size,
                                      size_t steady) {
  char *whole = allocate(KEDGE_HOST, size.today);
  *(uint32_t *)whole = size.today;
  fill(thing, whole);
  const uint32_t STRUCT_SIZES[] = {0, steady, size.today + GROWTH};
  FOR_EACH (struct_size, STRUCT_SIZES) {
    size_t claimed = *struct_size ? *struct_size : size.released;
    unsigned char *info = (unsigned char *)resized(whole, size.today, claimed);
    memset(info, JUNK, claimed);
    *(uint32_t *)info = *struct_size;
    fill(thing, info);
    expect_eq(*(uint32_t *)info, claimed);
    expect(!memcmp(info + sizeof(uint32_t), whole + sizeof(uint32_t), steady - sizeof(uint32_t)));
    for (size_t i = size.today; i < claimed; i++) expect_eq(info[i], 0);
    FOR_RANGE (i, GROWTH) expect_eq(info[claimed + i], JUNK);
  }
}

Test(struct_size, of_what_kedge_fills) {
  kedge_view x = INTS("x");
  STEP("step", .updates = x);
  expect_filled_to_its_size(describe_buffer, &x, SIZES(kedge_buffer_info, 128), offsetof(kedge_buffer_info, label));
  expect_filled_to_its_size(describe_first_device, NULL, SIZES(kedge_device_info, 568),
                            offsetof(kedge_device_info, note));
  expect_filled_to_its_size(describe_plan, PLAN(), SIZES(kedge_plan_info, 96), offsetof(kedge_plan_info, launches));
  OPEN_LIVE();
  expect_filled_to_its_size(describe_graph, graph, SIZES(kedge_live_info, 88), offsetof(kedge_live_info, hits));
}
