/* Reports on real programs with made-up times, so that each diagnosis is exact. */
#include "inspect/report.h"
#include "suite.h"

#include <stdlib.h>

enum { US = 1000, SUBMITTED = 1000000, BYTES_EACH_US = 1000, DOUBLES = 125000 /* which take 1000 us to copy */ };
enum { BUILTIN_US = 400 }; /* of a fill, a fold or either half of a check */

static scene_t *scene;
static timeline_t times;
static char *text;

static void begin(void) {
  scene = nvlink_scene(2);
  times = (timeline_t){.sequence = 1, .workers = 4, .submitted = SUBMITTED, .started = SUBMITTED};
}

static void end(void) {
  scene_destroy(scene);
  free(text);
}

TestSuite(report, .init = begin, .fini = end);

static uint64_t duration(const operation_t *op) {
  const program_t *program = &scene->program;
  if (op->kind == OP_COPY) return use_bytes(program, op_use(program, op, 0)) * US / BYTES_EACH_US;
  if (op_info(op)->is_builtin_kernel || op_info(op)->is_check) return BUILTIN_US * US;
  return op->kind == OP_JOIN ? 0 : (uint64_t)op_node(program, op)->cost_us * US;
}

/* Each operation starts `delay_us` after what it follows has ended, and on the host once a worker is free. */
static void play(uint64_t delay_us) {
  /* The verifier takes a program as it is without check mode. */
  if (scene->machine.guards) cr_assert_eq(scene_plan(scene, NULL), KEDGE_OK);
  else plan_and_verify(scene);
  const program_t *program = times.program = &scene->program;
  times.ops = ARENA_NEW(&scene->arena, op_time_t, program->ops.count);
  uint64_t *free_at = ARENA_NEW(&scene->arena, uint64_t, times.workers);
  FOR_EACH (index, program->order) {
    const operation_t *op = &program->ops.items[*index];
    op_time_t *time = &times.ops[*index];
    time->start = times.started;
    FOR_RANGE (i, op->edges) time->start = MAX(time->start, times.ops[program->edges.items[i].from].end);
    for (int i = 0; i < times.workers; i++)
      if (free_at[i] < free_at[time->worker]) time->worker = i;
    if (op->segment == NONE) time->freed = free_at[time->worker];
    time->start = MAX(time->start, time->freed);
    time->start += delay_us * US;
    time->end = time->start + duration(op);
    if (op->segment == NONE) free_at[time->worker] = time->end;
    times.ended = MAX(times.ended, time->end);
  }
}

static bool says(const char *words) {
  size_t size;
  free(text);
  FILE *out = open_memstream(&text, &size);
  cr_assert_eq(report_write(&REPORTED(times.program), &times, out, NULL), KEDGE_OK);
  cr_assert_eq(fclose(out), 0);
  return strstr(text, words);
}

#define expect_says(words) cr_expect(says(words), "no '%s' in:\n%s", words, text)
#define expect_silent_on(words) cr_expect(!says(words), "'%s' in:\n%s", words, text)
#define KERNEL(name, device, us, ...) scene_add_enqueue(scene, name, KEDGE_DEVICE(device), us, KEDGE_ARGS(__VA_ARGS__))
#define CALLBACK(name, us, ...) scene_add_callback(scene, name, us, KEDGE_ARGS(__VA_ARGS__))

static kedge_view home(const char *name, memory_id_t memory) { return scene_add_home(scene, name, memory, DOUBLES, 1); }
static kedge_view token(void) { return kedge_add_token(scene->graph, "token"); }

Test(report, blames_a_pageable_upload) {
  KERNEL("blur", 0, 600, kedge_read(home("frame", MEMORY_PAGEABLE)));
  play(0);
  expect_says("Main limit: 63% of the critical path uploads pageable \"frame\": allocate it with KEDGE_PINNED\n");
  expect_says("Next limit: 38% of the critical path runs enqueue \"blur\"");
  expect_says("Moved: 976.5 KiB to devices, 0 bytes to the host, 0 bytes between devices; 976.5 KiB of it pageable");
}

Test(report, blames_a_pageable_download) {
  KERNEL("draw", 0, 250, kedge_write(home("image", MEMORY_PAGEABLE)));
  play(0);
  expect_says("Main limit: 80% of the critical path downloads pageable \"image\": allocate it with KEDGE_PINNED");
}

Test(report, blames_pinned_transfers) {
  KERNEL("scale", 0, 500, kedge_update(home("x", MEMORY_PINNED)));
  play(0);
  expect_says("Main limit: 80% of the critical path transfers pinned \"x\": keep it on the device");
  expect_says("device 0: 100% (kernels 20%, copies 80%)");
  expect_silent_on("pageable");
}

Test(report, does_not_advise_a_store_for_what_a_callback_reads) {
  kedge_view x = home("x", MEMORY_PINNED);
  KERNEL("scale", 0, 400, kedge_update(x));
  CALLBACK("show", 100, kedge_read(x));
  play(0);
  expect_says("transfers pinned \"x\": work on it in slices");
  expect_silent_on("store");
}

Test(report, blames_the_first_load_of_constants) {
  KERNEL("scale", 0, 250, kedge_update(token()));
  times.load_began = SUBMITTED;
  times.started = SUBMITTED + 750 * US;
  play(0);
  expect_says("Main limit: 75% of the critical path waits for constants to be loaded: that is done once");
  expect_silent_on("earlier run");
}

Test(report, blames_a_transfer_between_devices) {
  kedge_view x = scene_add_scratch(scene, "x", DOUBLES);
  KERNEL("make", 0, 125, kedge_write(x));
  KERNEL("use", 1, 125, kedge_read(x));
  play(0);
  expect_says("Main limit: 80% of the critical path goes on copies between devices of \"x\"");
  expect_says("976.5 KiB between devices");
}

Test(report, blames_a_copy_within_a_device) {
  kedge_view to = home("to", 0);
  KEDGE_ADD_COPY(scene->graph, .name = "keep", .from = home("from", 0), .to = to);
  KERNEL("use", 0, 250, kedge_read(to));
  play(0);
  expect_says("Main limit: 80% of the critical path copies, fills or folds for copy \"keep\": work on the data where");
  expect_says("Moved: 0 bytes to devices, 0 bytes to the host, 0 bytes between devices\n");
}

Test(report, blames_a_copy_within_the_host_and_not_its_pageable_side) {
  KEDGE_ADD_COPY(scene->graph, .name = "keep", .from = home("from", MEMORY_PAGEABLE), .to = home("to", MEMORY_PINNED));
  play(0);
  expect_says("Main limit: 100% of the critical path copies, fills or folds for copy \"keep\": ");
  expect_silent_on("pageable");
}

Test(report, blames_the_fill_and_the_fold_of_a_reduction) {
  KERNEL("count", 0, 200, kedge_reduce(home("sums", 0), KEDGE_REDUCE_SUM));
  play(0);
  expect_says("Main limit: 80% of the critical path copies, fills or folds for enqueue \"count\": ");
  expect_says("Critical path:\n   400.0 us  40%  enqueue \"count\" (its fill) on device 0\n"
              "   200.0 us  20%  enqueue \"count\" on device 0\n"
              "   400.0 us  40%  enqueue \"count\" (its fold) on device 0\n");
}

Test(report, blames_check_mode) {
  scene->machine.guards = true;
  KERNEL("scale", 0, 200, kedge_update(home("x", 0)));
  play(0);
  expect_says("Main limit: 80% of the critical path checks enqueue \"scale\": measure without check mode\n");
  expect_says("40%  enqueue \"scale\" (its check) on the host: check mode\n");
}

Test(report, blames_a_late_first_launch) {
  KERNEL("work", 0, 300, kedge_write(token()));
  play(700);
  expect_says("Main limit: 70% of the critical path passes before the device starts enqueue \"work\": measure a later");
  expect_says("70%  wait of enqueue \"work\": launch\n");
  expect_silent_on("hand-over");
}

Test(report, blames_hand_overs_both_ways_between_host_and_device) {
  kedge_view order = token();
  CALLBACK("before", 50, kedge_update(order));
  KERNEL("work", 0, 100, kedge_update(order));
  CALLBACK("after", 50, kedge_update(order));
  play(200);
  times.ended += 200 * US;
  expect_says("Main limit: 80% of the critical path goes on hand-overs between threads and devices: give each node");
  expect_says("20%  wait of enqueue \"work\": hand-over\n");
  expect_says("20%  wait of callback \"after\": hand-over\n");
  expect_says("20%  wait of the run: hand-over\nBusy");
  expect_silent_on("before the device starts");
}

Test(report, measures_how_much_copies_overlap_kernels) {
  KERNEL("busy", 0, 500, kedge_write(token()));
  KERNEL("use", 0, 250, kedge_read(home("x", MEMORY_PINNED)));
  play(0);
  expect_says("host and device work for 0% of the run, kernels and copies for 40%\n");
}

Test(report, follows_the_branch_that_ended_last_and_measures_overlap) {
  kedge_view a = token(), b = token();
  CALLBACK("decode", 800, kedge_write(a));
  KERNEL("quick", 0, 300, kedge_write(b));
  KERNEL("merge", 0, 200, kedge_read(a), kedge_read(b));
  play(0);
  expect_says("Main limit: 80% of the critical path runs callback \"decode\": make it faster");
  expect_says("Critical path:\n   800.0 us  80%  callback \"decode\" on the host\n"
              "   200.0 us  20%  enqueue \"merge\" on device 0\nBusy with this run:\n  device 0: 50%");
  expect_says("4 workers: 20%");
  expect_says("host and device work for 30% of the run");
  expect_silent_on("quick");
}

Test(report, blames_a_slow_kernel) {
  kedge_view order = token();
  KERNEL("light", 0, 100, kedge_update(order));
  KERNEL("heavy", 0, 900, kedge_update(order));
  play(0);
  expect_says("Main limit: 100% of the critical path runs enqueue \"heavy\" and 1 other: make it faster");
}

static void play_callbacks(int workers) {
  times.workers = workers;
  for (int i = 0; i < 8; i++) scene_add_callback(scene, "tile", 100, (kedge_args){0});
  play(0);
}

Test(report, blames_too_few_workers) {
  play_callbacks(2);
  expect_says("Main limit: 75% of the critical path waits for a free worker for callback \"tile\": raise `workers`");
  expect_says("2 workers: 100%");
}

Test(report, blames_workers_that_other_runs_hold) {
  CALLBACK("encode", 100, kedge_write(token()));
  play(900);
  times.ops[0].freed = times.ops[0].start - 10 * (uint64_t)US;
  expect_says("Main limit: 89% of the critical path waits for a free worker for callback \"encode\"");
}

Test(report, does_not_blame_enough_workers) {
  play_callbacks(8);
  expect_silent_on("free worker");
}

Test(report, tells_a_pending_callback_from_a_busy_one) {
  CALLBACK("fetch", 1000, kedge_write(token()));
  play(0);
  times.ops[0].returned = times.ops[0].start + 40 * US;
  expect_says("Main limit: 96% of the critical path waits for pending callback \"fetch\"");
  expect_says("4 workers: 1%");
}

Test(report, blames_a_loop_that_dispatches_late) {
  CALLBACK("show", 100, kedge_write(token()));
  play(900);
  times.ops[0].worker = THREAD_OF_EVENT_LOOP;
  expect_says("Main limit: 90% of the critical path waits for the event loop to dispatch callback \"show\"");
  expect_says("4 workers: 0%\n  the event loop's thread: 10%\n");
}

Test(report, blames_many_tiny_launches) {
  kedge_view order = token();
  for (int i = 0; i < 1000; i++) KERNEL("nudge", 0, 2, kedge_update(order));
  play(3);
  expect_says("Main limit: 100% of the critical path goes on tiny launches of enqueue \"nudge\"");
  expect_says("1000 times");
}

static void play_pairs(size_t memory_limit) {
  scene->machine.devices[0].memory_limit = memory_limit;
  for (int i = 0; i < 4; i++) {
    kedge_view x = scene_add_scratch(scene, "x", DOUBLES);
    KERNEL("make", 0, 150, kedge_write(x));
    KERNEL("use", 0, 100, kedge_read(x));
  }
  play(0);
}

Test(report, blames_edges_that_the_memory_limit_added) {
  play_pairs(DOUBLES * sizeof(double) * 3 / 2);
  expect_says("Main limit: 75% of the critical path follows edges that the memory limit added");
  expect_says("raise memory_limit");
}

Test(report, does_not_blame_ample_memory) {
  play_pairs(SIZE_MAX / 2);
  expect_silent_on("memory limit");
}

Test(report, blames_an_earlier_run) {
  times.started += 700 * US;
  KERNEL("work", 0, 300, kedge_write(token()));
  play(0);
  expect_says("Main limit: 70% of the critical path waits for an earlier run: raise max_in_flight");
}

Test(report, blames_the_run_before_for_a_stage_that_it_held) {
  scene->machine.max_in_flight = 2;
  CALLBACK("write", 400, kedge_update(token()));
  play(600);
  expect_silent_on("earlier run");
  times.index = 1;
  expect_says("Main limit: 60% of the critical path waits for an earlier run");
}

Test(report, passes_over_what_was_skipped) {
  kedge_view order = token();
  CALLBACK("fails", 100, kedge_update(order));
  CALLBACK("never", 0, kedge_update(order));
  play(0);
  times.ops[0].outcome = OUTCOME_FAILED;
  times.ops[1] = (op_time_t){.outcome = OUTCOME_SKIPPED};
  expect_says("1 failed and 1 were skipped");
  expect_silent_on("never");
}

Test(report, a_long_path_is_cut_short_but_keeps_its_long_stretch) {
  kedge_view order = token();
  for (int i = 0; i < 500; i++) CALLBACK(i == 400 ? "slow" : NULL, i == 400 ? 5000 : 10, kedge_update(order));
  play(0);
  expect_says("50%  callback \"slow\"");
  expect_says("475 shorter ones");
}

Test(report, a_name_stays_on_its_line) {
  CALLBACK("a\nb\x1b\xff%s", 100, kedge_write(token()));
  play(0);
  expect_says("runs callback \"a\\nb\\x1b\xef\xbf\xbd%s\"");
  expect_silent_on("a\nb");
}
