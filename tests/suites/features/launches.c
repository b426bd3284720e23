/* How kernels are launched: cooperative grids, clusters, early starts, and what they print. */
#include "suite.h"

#include <sys/stat.h>
#include <unistd.h>

SUITE(launches);

enum { CLUSTER_BLOCKS, COOPERATIVE, EXTRA, FACTS };

#define NEED_CLUSTERS() \
  if (!on_cuda() || describe_device(0).capability_major < 9) cr_skip("clusters need compute capability 9.0")

static kedge_view add_launch(kedge_kernel_desc desc, kedge_arg extra) {
  kedge_view facts = INTS("facts", .count = FACTS);
  desc.struct_size = sizeof desc;
  desc.name = "described";
  desc.kernel = KERNEL(describe_launch);
  desc.args = KEDGE_ARGS(kedge_write(facts), extra);
  kedge_add_kernel(graph, &desc);
  return facts;
}

/* On a GPU, a plain launch on a stream finds what an earlier cooperative one left, and so may take itself for one. */
static void expect_launch(kedge_view facts, int cluster_blocks, bool cooperative, int extra) {
  bool unknown = !cooperative && !ON_DOUBLE;
  expect_ints(facts, (int[]){cluster_blocks, unknown ? get_ints(facts)[COOPERATIVE] : cooperative, extra});
}

#define ADD_LAUNCH(...) add_launch((kedge_kernel_desc){__VA_ARGS__}, KEDGE_VALUE(0))

/* Each kind is there twice, so that a batch would merge the two if it were allowed to. */
Test(launches, cluster_and_cooperative_hold_on_streams_in_replays_and_after_patches) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  NEED_CLUSTERS();
  static const kedge_kernel_desc KINDS[] = {{.grid = {16, 2}, .block = {32}},
                                            {.grid = {16, 2}, .block = {32}, .cooperative = true},
                                            {.grid = {16, 2}, .block = {32}, .cluster = {4}},
                                            {.grid = {16, 2}, .block = {32}, .cluster = {0, 2}},
                                            {.grid = {16, 2}, .block = {32}, .cluster = {8, 2}},
                                            {.grid = {16, 2}, .block = {32}, .cooperative = true, .cluster = {2}}};
  static const int BLOCKS[] = {1, 1, 4, 2, 16, 2};
  kedge_view fixed[2 * LENGTH(KINDS)], patched[LENGTH(KINDS)];
  FOR_RANGE (i, LENGTH(fixed)) fixed[i] = add_launch(KINDS[i / 2], KEDGE_VALUE(7));
  FOR_RANGE (i, LENGTH(patched)) patched[i] = add_launch(KINDS[i], KEDGE_PARAM(step_params_t, digit));
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS + 1) {
    finish(submit_digit(plan, run));
    FOR_RANGE (i, LENGTH(fixed)) expect_launch(fixed[i], BLOCKS[i / 2], KINDS[i / 2].cooperative, 7);
    FOR_RANGE (i, LENGTH(patched)) expect_launch(patched[i], BLOCKS[i], KINDS[i].cooperative, run);
  }
  expect_eq(describe(plan).segments_replayed, (RUNS + 1 - first_runs_streamed()) * describe(plan).segments);
}

Test(launches, kernel_with_a_cpu_entry_takes_both_on_any_backend) {
  if (on_cuda()) NEED_CLUSTERS();
  kedge_view facts =
      add_launch((kedge_kernel_desc){.grid = {4}, .block = {1}, .cooperative = true, .cluster = {2}}, KEDGE_VALUE(5));
  run_once(PLAN());
  expect_all(kedge_slice(facts, EXTRA, 1), 5);
}

Test(launches, cluster_that_is_too_large_or_does_not_divide_the_grid_is_refused) {
  ADD_LAUNCH(.grid = {6}, .block = {1}, .cluster = {4});
  expect_refusal(KEDGE_ERROR_INVALID, "described", NULL);
  ADD_LAUNCH(.grid = {8}, .block = {1}, .cluster = {2, 2});
  expect_refusal(KEDGE_ERROR_INVALID, "described", NULL);
  ADD_LAUNCH(.grid = {8, 4}, .block = {1}, .cluster = {8, 4});
  expect_refusal(KEDGE_ERROR_LIMIT, "described", NULL);
  ADD_LAUNCH(.grid = {1}, .block = {1}, .cluster = {1U << 31, 1U << 31, 4});
  expect_refusal(KEDGE_ERROR_LIMIT, "described", NULL);
}

Test(launches, cooperative_grid_that_cannot_be_resident_is_refused) {
  NEED_CUDA();
  unsigned multiprocessors = describe_device(0).multiprocessors;
  ADD_LAUNCH(.grid = {3 * multiprocessors}, .block = {1024}, .cooperative = true);
  expect_refusal(KEDGE_ERROR_LIMIT, "described", NULL);
  expect_mention("resident");
  ADD_LAUNCH(.grid = {multiprocessors}, .block = {1024}, .cooperative = true);
  run_once(PLAN());
}

/* Captured launches ---------------------------------------------------------------------------------------------- */

/* The driver's CUlaunchAttribute and CUlaunchConfig. */
typedef struct {
  int id;
  _Alignas(8) unsigned value[16];
} launch_attribute_t;

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  void *stream;
  launch_attribute_t *attributes;
  unsigned attribute_count;
} launch_config_t;

typedef struct {
  int cluster, cooperative, extra;
} launch_params_t;

static int (*launch_with)(const launch_config_t *, void *kernel, void **arguments, void **extra);

static int enqueue_launch(kedge_task *task) {
  enum { COOPERATIVE_ID = 2, CLUSTER_ID = 4 };
  const kedge_generated_ *code = KERNEL(describe_launch)->generated;
  launch_params_t params = *(const launch_params_t *)task->args[1].data;
  launch_attribute_t attributes[2];
  launch_config_t config = {{8, 1, 1}, {1, 1, 1}, 0, task->stream, attributes, 0};
  if (params.cluster) attributes[config.attribute_count++] = (launch_attribute_t){CLUSTER_ID, {params.cluster, 1, 1}};
  if (params.cooperative) attributes[config.attribute_count++] = (launch_attribute_t){COOPERATIVE_ID, {1}};
  void *kernel = NULL, *facts = task->args[0].data;
  int found = code->find(code->gpu_entry, &kernel);
  return found ? found : launch_with(&config, kernel, (void *[]){&facts, &params.extra}, NULL);
}

static kedge_view add_captured_launch(void) {
  driver_find("cuLaunchKernelEx", &launch_with);
  kedge_view facts = INTS("facts", .count = FACTS);
  KEDGE_ADD_ENQUEUE(graph, .name = "library", .call = enqueue_launch, .replayable = true,
                    .args = KEDGE_ARGS(kedge_write(facts), kedge_param(0, sizeof(launch_params_t))));
  return facts;
}

static kedge_run *run_captured(kedge_plan *plan, kedge_view facts, launch_params_t params) {
  kedge_run *run = SUBMIT(plan, .params = &params, .params_size = sizeof params);
  finish(run);
  expect_launch(facts, params.cluster ? params.cluster : 1, params.cooperative, params.extra);
  return run;
}

Test(launches, each_run_gets_the_attributes_that_the_function_enqueued) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  NEED_CLUSTERS();
  static const launch_params_t KINDS[] = {{0, 0}, {2, 0}, {4, 0}, {0, 1}};
  FOR_EACH (built, KINDS)
    FOR_EACH (later, KINDS) {
      begin_case("clusters of %d, then of %d; cooperative: %d, then %d", built->cluster, later->cluster,
                 built->cooperative, later->cooperative);
      kedge_view facts = add_captured_launch();
      kedge_plan *plan = PLAN();
      FOR_RANGE (run, 6) {
        launch_params_t params = run < 3 ? *built : *later;
        params.extra = run;
        run_captured(plan, facts, params);
      }
      expect_eq(describe(plan).segments_replayed, (built == later ? 6 : 5) - first_runs_streamed());
    }
}

static bool report_says(const kedge_run *run, const char *words) {
  char *text = NULL;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  must(kedge_run_write_report(run, out, &last_error));
  fclose(out);
  bool found = strstr(text, words);
  free(text);
  return found;
}

Test(launches, report_says_why_a_segment_was_not_replayed) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  NEED_CLUSTERS();
  kedge_view facts = add_captured_launch();
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) expect(!report_says(run_captured(plan, facts, (launch_params_t){2}), "could not be replayed"));
  kedge_run *changed = run_captured(plan, facts, (launch_params_t){4});
  expect(report_says(changed, "could not be replayed 1 time"));
  expect(report_says(changed, "enqueue \"library\" enqueued other work or launch attributes"));
}

Test(launches, replay_backs_off_while_it_keeps_failing_and_forgets_that_once_it_works) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  NEED_CLUSTERS();
  enum { STEADY_RUNS = 50 };
  kedge_view facts = add_captured_launch();
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, 30) run_captured(plan, facts, (launch_params_t){2 << run % 2});
  expect(describe(plan).segments_replayed <= 5);
  FOR_RANGE (run, STEADY_RUNS) run_captured(plan, facts, (launch_params_t){2});

  size_t streamed = describe(plan).segments_streamed;
  FOR_RANGE (run, 4) run_captured(plan, facts, (launch_params_t){4});
  expect_eq(describe(plan).segments_streamed - streamed, 1);
}

/* Early starts and output ---------------------------------------------------------------------------------------- */

Test(launches, kernel_with_a_restricted_pointer_is_never_started_early) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  const kedge_kernel *kernels[] = {KERNEL(add_one), KERNEL(add_one_restricted)};
  FOR_RANGE (restricted, 2) {
    begin_case("restricted: %d", restricted);
    expect_eq(((const kedge_generated_ *)kernels[restricted]->generated)->may_start_early, !restricted);
    kedge_view x = INTS("x"), y = SCRATCH("y");
    FOR_RANGE (i, 4)
      KEDGE_ADD_KERNEL(graph, .kernel = kernels[restricted], .grid = {1}, .block = {COUNT}, .place = KEDGE_DEVICE(0),
                       .args = KEDGE_ARGS(kedge_read(i % 2 ? y : x), kedge_write(i % 2 ? x : y)));
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) run_once(plan);
    expect_all(x, 4 * RUNS);
#ifdef KEDGE_TEST_DOUBLE
    /* The second case adds none, unless its kernel is replaced by a variant, which has no non-coherent load. */
    expect_eq(double_calls("cuGraphAddDependencies"), restricted && plans_are_prepared() ? 6 : 3);
#endif
  }
}

Test(launches, what_a_kernel_prints_is_out_when_the_wait_returns) {
  FILE *log = tmpfile();
  if (!log || dup2(fileno(log), STDOUT_FILENO) < 0) give_up("standard output cannot be redirected");
  FOR_RANGE (i, 2)
    KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(say_hello), .grid = {1}, .block = {1}, .place = side(1 + i),
                     .args = KEDGE_ARGS(kedge_write(INTS("done", KEDGE_PINNED, 1))));
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    run_once(plan);
    struct stat written;
    expect(!fflush(stdout) && !fstat(fileno(log), &written) &&
           written.st_size == 2 * (run + 1) * (off_t)strlen("hello\n"));
  }
  fclose(log);
}

static int copy_one_int(kedge_task *task) {
  return driver.copy(task->args[1].data, task->args[0].data, sizeof(int), task->stream);
}

/* Each chain passes the element that the host's stream writes along a row of its own. */
Test(launches, chains_of_library_calls_follow_the_hosts_stream_with_one_wait_each) {
  enum { CHAINS = 2, LINKS = 8 };
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  NEED_CUDA();
  driver_enter(0);
  kedge_stream stream = host_stream(NON_BLOCKING_STREAM);
  gate_t *hosts = new_gate();
  kedge_view x = INTS("x", KEDGE_DEVICE(0), .count = 1), y = INTS("y", KEDGE_DEVICE(0), .count = CHAINS * LINKS);
  FOR_RANGE (i, CHAINS * LINKS)
    KEDGE_ADD_ENQUEUE(
        graph, .call = copy_one_int, .place = KEDGE_DEVICE(0),
        .args = KEDGE_ARGS(kedge_read(i % LINKS ? kedge_slice(y, i - 1, 1) : x), kedge_write(kedge_slice(y, i, 1))));
  kedge_plan *plan = PLAN();
  run_once(plan);
  gate_close(hosts);
  host_step(stream, x, 7, hosts);
#ifdef KEDGE_TEST_DOUBLE
  const uint64_t waits_before = double_calls("cuStreamWaitEvent");
#endif
  kedge_run *run = SUBMIT(plan, .after = &stream, .after_count = 1);
#ifdef KEDGE_TEST_DOUBLE
  /* The run's fence gathers the chains' streams, which takes one wait for each but the first. */
  expect_eq(double_calls("cuStreamWaitEvent") - waits_before, 2 * CHAINS - 1);
#endif
  await_arrival(hosts);
  expect_unfinished(run);
  gate_open(hosts);
  finish(run);
  expect_all(y, 7);
}
