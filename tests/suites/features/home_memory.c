/* Homes in the kinds of memory that real programs have: protected in part, registered, mapped piece by piece, and freed
 * between runs. */
#include "suite.h"

#include <sys/mman.h>
#include <unistd.h>

SUITE(home_memory);

static size_t page_bytes(void) { return sysconf(_SC_PAGESIZE); }
static size_t page_ints(void) { return page_bytes() / sizeof(int); }

static kedge_view add_home(const void *home, size_t count) { return INTS("home", .count = count, .home = home); }

static void expect_submit_refused(kedge_plan *plan, const kedge_binding *bound, const char *why) {
  const kedge_run_desc *desc = KEDGE_DESC(kedge_run_desc, .bindings = bound, .binding_count = bound != NULL);
  expect_status(kedge_plan_submit(plan, desc, NULL, &last_error), KEDGE_ERROR_INVALID);
  expect_named("home");
  expect_mention(why);
}

/* Pages ---------------------------------------------------------------------------------------------------------- */

Test(home_memory, one_protected_page_anywhere_is_refused_at_planning_and_at_each_submit) {
  enum { PAGES = 1001 };
  static const int BAD_PAGES[] = {0, 1, 333, PAGES - 2, PAGES - 1};
  FOR_EACH (bad, BAD_PAGES)
    FOR_RANGE (readable, 2) {
      begin_case("page %d is %s", *bad, readable ? "read-only" : "inaccessible");
      const char *why = readable ? "read-only" : "not mapped";
      char *pages = map_pages(PAGES * page_bytes());
      kedge_view external = EXTERNAL("home", .count = PAGES * page_ints());
      KEDGE_ADD_FILL(graph, .to = external);
      kedge_plan *bound = PLAN();
      new_graph();
      KEDGE_ADD_FILL(graph, .to = add_home(pages, PAGES * page_ints()));
      kedge_plan *fixed = PLAN();

      expect(!mprotect(pages + *bad * page_bytes(), page_bytes(), readable ? PROT_READ : PROT_NONE));
      expect_refusal(KEDGE_ERROR_INVALID, NULL, "home");
      expect_mention(why);
      expect_submit_refused(fixed, NULL, why);
      expect_submit_refused(bound, &(kedge_binding){external, pages, PAGES * page_bytes()}, why);

      STEP("reader", KEDGE_HOST, .reads = add_home(pages, PAGES * page_ints()));
      if (readable) run_once(PLAN());
      else expect_refusal(KEDGE_ERROR_INVALID, NULL, "home");
    }
}

Test(home_memory, pages_that_no_node_uses_or_writes_may_be_missing_or_read_only) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    int *pages = map_pages(6 * page_bytes());
    size_t count = page_ints();
    FOR_RANGE (k, count) pages[2 * count + k] = 4;
    expect(!munmap(pages, page_bytes()) && !mprotect(pages + 2 * count, page_bytes(), PROT_READ) &&
           !mprotect(pages + 3 * count, page_bytes(), PROT_NONE) && !munmap(pages + 5 * count, page_bytes()));
    kedge_view all = add_home(pages, 6 * count), table = kedge_slice(all, 2 * count, count);
    STEP("below", on, .reads = table, .writes = kedge_slice(all, count, count), .digit = 1);
    STEP("above", on, .reads = table, .writes = kedge_slice(all, 4 * count, count), .digit = 2);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_eq(pages[2 * count - 1], 41);
    expect_eq(pages[4 * count], 42);

    STEP("one too many", on, .writes = kedge_slice(all, count, count + 1));
    expect_refusal(KEDGE_ERROR_INVALID, NULL, "home");
    expect_mention("read-only");
  }
}

Test(home_memory, rows_may_have_guard_pages_between_them) {
  enum { ROWS = 5 };
  size_t count = page_ints();
  int *pages = map_pages(2 * ROWS * page_bytes());
  FOR_RANGE (row, ROWS) expect(!mprotect(pages + (2 * row + 1) * count, page_bytes(), PROT_NONE));
  FOR_RANGE (extra, 2) {
    STEP("step", .writes = INTS("home", 0, count + extra, ROWS, 2 * count, .home = pages), .digit = 3);
    if (extra) expect_refusal(KEDGE_ERROR_INVALID, NULL, "home");
    else run_once(PLAN());
    new_graph();
  }
  FOR_RANGE (row, ROWS) expect_eq(pages[(2 * row + 1) * count - 1], 3);
}

/* Registered memory ---------------------------------------------------------------------------------------------- */

static struct {
  int (*pin)(void *, size_t, unsigned flags);
  int (*unpin)(void *);
  int (*allocate_pinned)(void **, size_t, unsigned flags);
  int (*free_pinned)(void *);
  int (*reserve)(char **, size_t, size_t alignment, void *hint, uint64_t flags);
  int (*create)(uint64_t *handle, size_t, const void *properties, uint64_t flags);
  int (*release)(uint64_t handle);
  int (*map)(void *, size_t, size_t offset, uint64_t handle, uint64_t flags);
  int (*unmap)(void *, size_t);
  int (*set_access)(void *, size_t, const void *access, size_t count);
} cuda;

enum { PORTABLE = 1, REGISTER_READ_ONLY = 8, CHUNK = 2 << 20, CHUNK_INTS = CHUNK / sizeof(int) };

static void enter_driver(void) {
  driver_enter(0);
  driver_find("cuMemHostRegister", &cuda.pin);
  driver_find("cuMemHostUnregister", &cuda.unpin);
  driver_find("cuMemHostAlloc", &cuda.allocate_pinned);
  driver_find("cuMemFreeHost", &cuda.free_pinned);
  driver_find("cuMemAddressReserve", &cuda.reserve);
  driver_find("cuMemCreate", &cuda.create);
  driver_find("cuMemRelease", &cuda.release);
  driver_find("cuMemMap", &cuda.map);
  driver_find("cuMemUnmap", &cuda.unmap);
  driver_find("cuMemSetAccess", &cuda.set_access);
}

static void unpin(void *memory) { cuda.unpin(memory); }

static void pin(void *memory, size_t bytes, unsigned flags) {
  if (cuda.pin(memory, bytes, PORTABLE | flags)) give_up("the memory cannot be registered");
  defer(unpin, memory);
}

Test(home_memory, partly_registered_is_pageable) {
  NEED_CUDA();
  FOR_RANGE (thirds, 8) {
    begin_case("registered thirds: %d%d%d", thirds & 1, thirds >> 1 & 1, thirds >> 2);
    enter_driver();
    int *pages = map_pages(3 * page_bytes());
    FOR_RANGE (i, 3)
      if (thirds >> i & 1) pin(pages + i * page_ints(), page_bytes(), 0);
    kedge_view all = add_home(pages, 3 * page_ints());
    STEP("step", .updates = all, .digit = 1);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(all, 111);

    new_graph();
    kedge_view external = EXTERNAL("home", KEDGE_PINNED, 3 * page_ints());
    STEP("step", .updates = external);
    expect_submit_refused(PLAN(), &(kedge_binding){external, pages, 3 * page_bytes()}, "lies in host memory");
  }
}

Test(home_memory, registered_as_read_only_is_written_only_if_the_host_may) {
  NEED_CUDA();
  FOR_RANGE (protected, 2) {
    begin_case("protected: %d", protected);
    enter_driver();
    int *pages = map_pages(page_bytes());
    *pages = 0;
    if (protected) expect(!mprotect(pages, page_bytes(), PROT_READ));
    pin(pages, page_bytes(), REGISTER_READ_ONLY);
    STEP("step", .updates = add_home(pages, page_ints()), .digit = 6);
    if (protected) expect_refusal(KEDGE_ERROR_INVALID, NULL, "home");
    else run_once(PLAN());
    expect_eq(*pages, protected ? 0 : 6);
  }
}

Test(home_memory, past_the_end_of_the_hosts_own_allocation_is_refused) {
  NEED_CUDA();
  enter_driver();
  void *memory[2];
  if (driver.allocate(&memory[0], COUNT * sizeof(int)) ||
      cuda.allocate_pinned(&memory[1], COUNT * sizeof(int), PORTABLE))
    give_up("no memory");
  FOR_EACH (home, memory) {
    STEP("step", .writes = add_home(*home, COUNT + 1));
    expect_refusal(KEDGE_ERROR_INVALID, NULL, "home");
    expect_mention("past the end");
  }
  expect(!driver.free(memory[0]) && !cuda.free_pinned(memory[1]));
}

/* Virtual memory ------------------------------------------------------------------------------------------------- */

enum { NO_ACCESS = 0, READ_ACCESS = 1, FULL_ACCESS = 3 };

static void unmap_chunk(void *chunk) { cuda.unmap(chunk, CHUNK); }

/* The arrays are the driver's CUmemAllocationProp and CUmemAccessDesc. */
static void map_chunk(char *at, int access) {
  enum { PINNED = 1, ON_DEVICE = 1 };
  int ordinal = describe_device(0).ordinal;
  _Alignas(8) const int properties[8] = {PINNED, 0, ON_DEVICE, ordinal};
  uint64_t handle;
  if (cuda.create(&handle, CHUNK, properties, 0) || cuda.map(at, CHUNK, 0, handle, 0) || cuda.release(handle) ||
      (access && cuda.set_access(at, CHUNK, (const int[]){ON_DEVICE, ordinal, access}, 1)))
    give_up("no virtual memory");
}

static char *reserve_chunks(size_t count) {
  char *chunks = NULL;
  if (cuda.reserve(&chunks, count * CHUNK, 0, NULL, 0)) give_up("no addresses");
  return chunks;
}

static void map_for_case(char *at, int access) {
  map_chunk(at, access);
  defer(unmap_chunk, at);
}

static int read_int(const void *at) {
  int value = 0;
  copy_bytes(&value, at, sizeof value);
  return value;
}

Test(home_memory, virtual_memory_is_judged_mapping_by_mapping) {
  NEED_CUDA();
  enter_driver();
  char *chunks = reserve_chunks(7);
  static const int ACCESS[] = {FULL_ACCESS, FULL_ACCESS, READ_ACCESS, NO_ACCESS, -1, FULL_ACCESS, -1};
  FOR_RANGE (i, LENGTH(ACCESS))
    if (ACCESS[i] >= 0) map_for_case(chunks + (size_t)i * CHUNK, ACCESS[i]);

  /* Each case writes the first two chunks and one more element. */
  FOR_RANGE (i, LENGTH(ACCESS)) {
    new_graph();
    kedge_view all = add_home(chunks, LENGTH(ACCESS) * CHUNK_INTS);
    KEDGE_ADD_FILL(graph, .to = kedge_slice(all, 0, (size_t)2 * CHUNK_INTS), .value = KEDGE_VALUE(1));
    KEDGE_ADD_FILL(graph, .to = kedge_slice(all, (size_t)i * CHUNK_INTS, 1), .value = KEDGE_VALUE(2));
    if (ACCESS[i] != FULL_ACCESS) {
      expect_refusal(KEDGE_ERROR_INVALID, NULL, "home");
      expect_mention(ACCESS[i] == READ_ACCESS ? "read-only" : "not mapped");
      continue;
    }
    run_once(PLAN());
    expect_eq(read_int(chunks + (size_t)i * CHUNK), 2);
    expect_eq(read_int(chunks + CHUNK + sizeof(int)), 1);
  }
}

/* A new allocation at the same address --------------------------------------------------------------------------- */

typedef enum { REGISTERED, VIRTUAL, PINNED_ALLOCATION, DEVICE_ALLOCATION, MEMORY_KINDS } memory_kind_t;

/* The first two kinds always keep their address. The driver mostly gives the other two theirs again. */
static void *acquire(memory_kind_t kind, void *address) {
  if (kind == VIRTUAL) map_chunk(address, FULL_ACCESS);
  else if (kind == REGISTERED          ? cuda.pin(address, CHUNK, PORTABLE)
           : kind == DEVICE_ALLOCATION ? driver.allocate(&address, CHUNK)
                                       : cuda.allocate_pinned(&address, CHUNK, PORTABLE))
    give_up("no memory");
  return address;
}

static void give_back(memory_kind_t kind, void *memory) {
  expect(!(kind == VIRTUAL             ? cuda.unmap(memory, CHUNK)
           : kind == REGISTERED        ? cuda.unpin(memory)
           : kind == DEVICE_ALLOCATION ? driver.free(memory)
                                       : cuda.free_pinned(memory)));
  /* Overwrites what the driver has freed, so that a stale reference to it does harm. */
  FOR_RANGE (i, 200) memset(allocate(KEDGE_HOST, 64 + 16 * i), 0xa5, 64 + 16 * i);
}

static int enqueue_copy(kedge_task *task) {
  return driver.copy(task->args[1].data, task->args[0].data, task->args[0].count * sizeof(int), task->stream);
}

/* Reads the home by a copy node, by a captured copy and by a kernel, then writes it. */
static void check_reallocation(memory_kind_t kind, bool external) {
  begin_case("memory of kind %d, %s", kind, external ? "bound" : "fixed");
  enter_driver();
  void *memory = acquire(kind, kind == VIRTUAL ? reserve_chunks(1) : map_pages(CHUNK));
  kedge_place place = kind == REGISTERED || kind == PINNED_ALLOCATION ? KEDGE_PINNED : KEDGE_DEVICE(0);
  kedge_view home = external ? EXTERNAL("home", place) : add_home(memory, COUNT);
  kedge_view copied = INTS("copied", KEDGE_DEVICE(0)), captured = INTS("captured", KEDGE_DEVICE(0));
  KEDGE_ADD_COPY(graph, .from = home, .to = copied);
  KEDGE_ADD_ENQUEUE(graph, .call = enqueue_copy, .args = KEDGE_ARGS(kedge_read(home), kedge_write(captured)),
                    .place = KEDGE_DEVICE(0), .replayable = true);
  STEP("step", KEDGE_DEVICE(0), .updates = home, .digit = 7);
  kedge_plan *plan = PLAN();
  for (int run = 1; run <= 6; run++) {
    copy_bytes(memory, repeat(run, COUNT), COUNT * sizeof(int));
    finish(SUBMIT(plan, .bindings = &(kedge_binding){home, memory, CHUNK}, .binding_count = external));
    expect_all(copied, run);
    expect_all(captured, run);
    expect_eq(read_int(memory), 10 * run + 7);
    give_back(kind, memory);
    memory = acquire(kind, memory);
  }
  give_back(kind, memory);
  expect_eq(describe(plan).segments_replayed, (6 - first_runs_streamed()) * describe(plan).segments);
}

Test(home_memory, replay_goes_on_when_a_binding_is_freed_after_each_run) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  NEED_CUDA();
  FOR_RANGE (kind, MEMORY_KINDS) check_reallocation(kind, true);
}

Test(home_memory, replay_goes_on_when_a_fixed_home_is_registered_or_mapped_anew) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  NEED_CUDA();
  check_reallocation(REGISTERED, false);
  check_reallocation(VIRTUAL, false);
}

Test(home_memory, pinned_home_that_is_unregistered_after_planning_is_refused) {
  NEED_CUDA();
  enter_driver();
  void *memory = acquire(REGISTERED, map_pages(CHUNK));
  STEP("step", .updates = add_home(memory, COUNT));
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) run_once(plan);
  give_back(REGISTERED, memory);
  expect_submit_refused(plan, NULL, "unregistered");
}
