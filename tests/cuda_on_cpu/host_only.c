/* What only the CPU backend promises: mostly that what would hang on a GPU, or be undefined there, is an error or shows
 * in the result. */
#include "kernels.h"
#include "suite.h"

#include <sys/resource.h>
#include <unistd.h>

SUITE(host_only);

enum { THREADS = 64, BLOCKS = 6 };

static kedge_view add_mistake(mistake_t mistake) {
  kedge_view count = INTS("count", .count = 1);
  KEDGE_ADD_KERNEL(graph, .name = "wrong", .kernel = KEDGE_KERNEL(make_mistake), .grid = {BLOCKS}, .block = {16, 4},
                   .shared_bytes = THREADS * sizeof(int),
                   .args = KEDGE_ARGS(kedge_update(count), KEDGE_VALUE((int)mistake)));
  return count;
}

Test(host_only, faults_name_the_node_the_block_the_threads_and_their_lines) {
  static const struct {
    mistake_t mistake;
    const char *message;
  } CASES[] = {
      {BARRIER_IN_CONDITION, "thread (0, 0, 0) at __syncthreads (mistakes.cu:105) and thread (8, 2, 0) at "
                             "__syncthreads (mistakes.cu:111) wait at different barriers"},
      {BARRIER_IN_UNEVEN_LOOP, "(mistakes.cu:106) and thread (4, 2, 0) at __syncthreads (mistakes.cu:111) wait at"},
      {SHUFFLE_IN_CONDITION, "thread (0, 3, 0) at __shfl_sync (mistakes.cu:107) waits for ever for thread (0, 2, 0) at "
                             "__syncthreads (mistakes.cu:111)"},
      {UNEQUAL_MASKS, "(0, 0, 0) at __syncwarp (mistakes.cu:108) waits for ever for thread (5, 0, 0) at __syncwarp"},
      {LANE_OUTSIDE_MASK,
       "(0, 1, 0) at __ballot_sync (mistakes.cu:109) is lane 16, which its mask 0x0000ffff leaves out"},
      {BAD_WIDTH, "__shfl_down_sync (mistakes.cu:110) gives a width that is not"},
      {TRAP_AT_ONCE, "thread (0, 0, 0) at __trap (mistakes.cu:104)"},
      {TRAP_ON_FIBER, "thread (15, 3, 0) at __trap (mistakes.cu:112)"},
      {PAST_SHARED_MEMORY, "wrote past the 256 bytes of dynamic shared memory: give the node more `shared_bytes`"}};
  FOR_EACH (fault, CASES) {
    begin_case("%s", fault->message);
    USE_RUNTIME();
    add_mistake(fault->mistake);
    expect_end(submit(PLAN()), KEDGE_ERROR_DEVICE_LOST);
    expect_mention("kernel \"wrong\": in block (2, 0, 0), ");
    expect_mention(fault->message);
  }
}

static int note_call(kedge_task *task) {
  *(bool *)task->user = true;
  return 0;
}

Test(host_only, faults_stop_what_follows_and_later_runs_but_no_other_runtime) {
  kedge_view sound = add_mistake(NO_MISTAKE);
  kedge_plan *on_first_runtime = PLAN();
  USE_RUNTIME();
  new_graph();
  bool was_called = false;
  kedge_view count = add_mistake(BARRIER_IN_CONDITION);
  KEDGE_ADD_CALLBACK(graph, .call = note_call, .user = &was_called, .args = KEDGE_ARGS(kedge_read(count)));
  kedge_plan *plan = PLAN();
  expect_end(submit(plan), KEDGE_ERROR_DEVICE_LOST);
  expect(!was_called);
  expect_all(count, 0);
  expect_status(kedge_plan_submit(plan, NULL, NULL, &last_error), KEDGE_ERROR_DEVICE_LOST);
  expect_named("wrong");
  run_once(on_first_runtime);
  expect_all(sound, BLOCKS * THREADS);
}

Test(host_only, faults_end_a_loop_a_live_graph_and_check_mode) {
  FOR_RANGE (variant, 8) {
    const bool loops = variant & 1, is_live = variant & 2, checks = variant & 4;
    begin_case("loop %d, live %d, check mode %d", loops, is_live, checks);
    USE_RUNTIME(.check = checks);
    if (is_live) OPEN_LIVE();
    if (loops) KEDGE_BEGIN_LOOP(graph, .count = 1000000000);
    add_mistake(SHUFFLE_IN_CONDITION);
    if (loops) kedge_end(graph);
    if (is_live) end_live(KEDGE_ERROR_DEVICE_LOST);
    else expect_end(submit(PLAN()), KEDGE_ERROR_DEVICE_LOST);
    expect_named("wrong");
  }
}

Test(host_only, cooperative_grid_of_several_blocks_is_refused) {
  for (unsigned blocks = 2; blocks; blocks--) {
    KEDGE_ADD_KERNEL(graph, .name = "together", .kernel = KEDGE_KERNEL(set_bias), .grid = {1, blocks}, .block = {1},
                     .cooperative = true);
    if (blocks > 1) expect_refusal(KEDGE_ERROR_UNSUPPORTED, "together", NULL);
    else run_once(PLAN());
  }
}

Test(host_only, absent_lane_and_unwritten_dynamic_shared_memory_read_as_all_ones) {
  kedge_view values = INTS("values");
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(read_undefined), .grid = {COUNT / 2}, .block = {8},
                   .shared_bytes = sizeof(int), .args = KEDGE_ARGS(kedge_write(values)));
  run_once(PLAN());
  expect_all(values, -1);
}

Test(host_only, restricted_pointer_sees_what_another_thread_wrote_before_a_barrier) {
  kedge_view values = INTS("values", .count = 2, .value = 3);
  KEDGE_ADD_KERNEL(graph, .kernel = KEDGE_KERNEL(read_restricted), .grid = {1}, .block = {2},
                   .args = KEDGE_ARGS(kedge_update(values)));
  run_once(PLAN());
  expect_ints(values, (int[]){7, 4});
}

static kedge_view add_stack_count(int meetings) {
  kedge_view count = INTS("stacks", .count = 1);
  KEDGE_ADD_KERNEL(graph, .name = "wide", .kernel = KEDGE_KERNEL(count_stacks), .grid = {1}, .block = {256},
                   .args = KEDGE_ARGS(kedge_update(count), KEDGE_VALUE(meetings)));
  return count;
}

/* With shuffles alone, the first thread has the engine thread's stack, and each later warp has 32 fibers. */
Test(host_only, only_threads_that_wait_together_need_stacks_of_their_own) {
  FOR_RANGE (meetings, 3) {
    begin_case("%d meetings", meetings);
    kedge_view count = add_stack_count(meetings);
    run_once(PLAN());
    expect_all(count, (int[]){1, 33, 256}[meetings]);
  }
}

__attribute__((weak)) void __asan_init(void);

Test(host_only, no_room_for_stacks_is_an_error) {
  if (__asan_init) cr_skip("AddressSanitizer cannot work under a limit on address space");
  add_stack_count(2);
  kedge_plan *plan = PLAN();
  size_t pages = 0;
  FILE *sizes = fopen("/proc/self/statm", "r");
  if (!sizes || fscanf(sizes, "%zu", &pages) != 1 || fclose(sizes)) give_up("no size"); /* NOLINT(cert-err34-c) */
  struct rlimit limit;
  getrlimit(RLIMIT_AS, &limit);
  setrlimit(RLIMIT_AS, &(struct rlimit){pages * (size_t)getpagesize() + (100 << 20), limit.rlim_max});
  expect_end(submit(plan), KEDGE_ERROR_DEVICE_LOST);
  setrlimit(RLIMIT_AS, &limit);
  expect_named("wide");
  expect_mention("no memory for the stacks of 256 threads");
}
