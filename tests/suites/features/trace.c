/* Timelines, and the files that the environment names. tests/project/test_trace.py checks that they are JSON. */
#include "suite.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

SUITE(trace);

static const double ROUNDING_US = 0.01;
static const char *const VARIABLES[] = {"KEDGE_TRACE", "KEDGE_DOT", "KEDGE_DUMP", "KEDGE_REPORT"};

static void close_file(void *file) { (void)fclose(file); }
static void remove_file(void *path) { unlink(path), free(path); }

static FILE *opened(FILE *file) {
  if (!file) give_up("cannot open a file");
  defer(close_file, file);
  return file;
}

static char *contents(FILE *file) {
  (void)fseek(file, 0, SEEK_END);
  size_t size = (size_t)ftell(file);
  char *text = allocate(KEDGE_HOST, size + 1);
  (void)fseek(file, 0, SEEK_SET);
  expect_eq(fread(text, 1, size, file), size);
  return text;
}

static char *trace_of(kedge_run *run) {
  FILE *file = opened(tmpfile());
  must(kedge_run_write_trace(run, file, &last_error));
  return contents(file);
}

static char *traced_run(kedge_plan *plan) {
  kedge_run *run = SUBMIT(plan, .trace = true);
  finish(run);
  return trace_of(run);
}

/* Points the variable at a new file. */
static FILE *file_for(const char *variable) {
  char *path = strdup("/tmp/kedge-test-XXXXXX");
  FILE *file = opened(fdopen(mkstemp(path), "r"));
  defer(remove_file, path);
  setenv(variable, path, 1);
  return file;
}

static int count_of(const char *text, const char *part) {
  int count = 0;
  while ((text = strstr(text, part))) {
    count++;
    text++;
  }
  return count;
}

typedef struct {
  double start, end;
  int track;
} slice_t;

static double number_after(const char *text, const char *key) {
  text = text ? strstr(text, key) : NULL;
  if (!text) give_up("the trace lacks an event");
  return strtod(text + strlen(key), NULL);
}

static slice_t find_slice(const char *trace, const char *category, const char *name) {
  char wanted[128];
  (void)snprintf(wanted, sizeof wanted, "\"X\",\"cat\":\"%s\",\"name\":\"%s", category, name);
  const char *event = strstr(trace, wanted);
  double start = number_after(event, "\"ts\":");
  return (slice_t){start, start + number_after(event, "\"dur\":"), (int)number_after(event, "\"tid\":")};
}

static double now_us(void) { return (double)uv_hrtime() / 1e3; }

static void expect_in_turn(double earlier, double later) {
  expect_that(earlier <= later + ROUNDING_US, "%.3f us comes after %.3f us", earlier, later);
}

Test(trace, puts_host_and_device_work_in_order_on_one_clock) {
  use_devices(2);
  new_graph();
  kedge_view x = INTS("x", KEDGE_PINNED);
  STEP("first", KEDGE_HOST, .updates = x, .digit = 1);
  STEP("second", KEDGE_DEVICE(0), .updates = x, .digit = 2);
  STEP("third", KEDGE_DEVICE(1), .updates = x, .digit = 3);
  STEP("fourth", KEDGE_HOST, .updates = x, .digit = 4);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) {
    set_all(x, 0);
    double reached = now_us();
    const char *trace = traced_run(plan);
    const slice_t chain[] = {find_slice(trace, "callback", "first"),    find_slice(trace, "upload", "transfer"),
                             find_slice(trace, "kernel", "second"),     find_slice(trace, "kernel", "third"),
                             find_slice(trace, "download", "transfer"), find_slice(trace, "callback", "fourth")};
    FOR_EACH (slice, chain) {
      expect_in_turn(reached, slice->start);
      reached = slice->end;
    }
    expect_in_turn(reached, now_us());
    expect(chain[0].track != chain[2].track && chain[2].track != chain[3].track);
    expect_eq(count_of(trace, "\"bytes\":400,"), describe(plan).transfers);
    expect(count_of(trace, "\"ph\":\"s\"") >= (int)LENGTH(chain) - 1);
    expect_all(x, 1234);
  }
}

/* The second run is issued into the slot while the first still holds it, and must not take its times. */
Test(trace, a_held_kernel_lasts_until_its_gate_opens) {
  const double slack_us = 1000;
  gate_t *held = gate_closed();
  STEP("held", side(1), .updates = INTS("x", side(1)), .digit = 1, .gate = held);
  kedge_plan *plan = PLAN();
  double submitted = now_us();
  kedge_run *first = SUBMIT(plan, .trace = true), *second = SUBMIT(plan, .trace = true);
  await_arrival(held);
  double arrived = now_us();
  FOR_RANGE (i, 5) expect_unfinished(first);
  double let_go = now_us();
  gate_open(held);
  finish(first);
  finish(second);
  slice_t one = find_slice(trace_of(first), "kernel", "held"), two = find_slice(trace_of(second), "kernel", "held");
  expect_in_turn(one.start, arrived + slack_us);
  expect_in_turn(let_go - arrived, one.end - one.start + slack_us);
  expect_in_turn(submitted, two.start);
  expect_in_turn(two.end, now_us());
}

Test(trace, a_pending_callback_holds_no_worker_until_it_finishes) {
  gate_t *later = gate_returning(KEDGE_PENDING);
  STEP("reply", KEDGE_HOST, .writes = INTS("x"), .gate = later);
  kedge_run *run = SUBMIT(PLAN(), .trace = true);
  kedge_task *task = await_task(later, 0);
  expect_status(kedge_run_write_trace(run, opened(tmpfile()), &last_error), KEDGE_ERROR_INVALID);
  expect_mention("has not ended");
  double finished = now_us();
  kedge_task_finish(task, 0);
  finish(run);
  expect_in_turn(finished, number_after(strstr(trace_of(run), "\"e\",\"cat\":\"pending\""), "\"ts\":"));
}

Test(trace, shows_a_failure_and_nothing_that_was_skipped) {
  kedge_view x = INTS("x");
  STEP("fails", KEDGE_HOST, .updates = x, .gate = gate_returning(7));
  STEP("starved", side(1), .updates = x);
  kedge_run *run = SUBMIT(PLAN(), .trace = true);
  expect_end(run, KEDGE_ERROR_CALLBACK);
  expect_eq(count_of(trace_of(run), "\"outcome\":\"failed\""), 1);
  expect_eq(count_of(trace_of(run), "starved"), 0);
}

Test(trace, of_a_run_cancelled_in_the_queue_is_empty) {
  gate_t *held = gate_closed();
  STEP("held", side(1), .updates = INTS("x"), .gate = held);
  kedge_plan *plan = PLAN();
  kedge_run *first = submit(plan), *queued = SUBMIT(plan, .trace = true);
  kedge_run_cancel(queued);
  expect_end(queued, KEDGE_ERROR_CANCELLED);
  expect_eq(count_of(trace_of(queued), "\"ts\""), 0);
  gate_open(held);
  finish(first);
}

Test(trace, only_the_traced_run_gives_up_replay) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  kedge_view x = INTS("x", side(1));
  STEP("step", side(1), .updates = x, .digit = 1);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, 4) finish(SUBMIT(plan, .trace = run == 2));
  expect_eq(describe(plan).segments_replayed, 3 - first_runs_streamed());
  kedge_run *run = submit(plan);
  finish(run);
  expect_status(kedge_run_write_trace(run, opened(tmpfile()), &last_error), KEDGE_ERROR_INVALID);
  expect_mention("not traced");
  expect_all(x, 11111);
}

Test(trace, a_file_that_takes_nothing_is_an_error) {
  STEP("step", KEDGE_HOST, .writes = INTS("x"));
  kedge_run *run = SUBMIT(PLAN(), .trace = true);
  finish(run);
  expect_status(kedge_run_write_trace(run, opened(fopen("/dev/full", "w")), &last_error), KEDGE_ERROR_IO);
  expect_mention("cannot write the trace");
  expect_status(kedge_run_write_trace(run, NULL, &last_error), KEDGE_ERROR_INVALID);
  expect_status(kedge_run_write_trace(NULL, opened(tmpfile()), &last_error), KEDGE_ERROR_INVALID);
}

static void plan_and_run(void) {
  new_graph();
  kedge_view x = INTS("x");
  STEP("step", side(1), .updates = x, .digit = 1);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) run_once(plan);
  expect_all(x, 111);
}

static void run_in_a_new_runtime(void) {
  USE_RUNTIME(.workers = WORKERS);
  plan_and_run();
}

static kedge_status close_runtime(void) {
  forget(runtime);
  return kedge_runtime_close(runtime);
}

Test(trace, the_environment_gets_every_plan_and_run_of_every_runtime) {
  FILE *trace = file_for("KEDGE_TRACE"), *dot = file_for("KEDGE_DOT"), *report = file_for("KEDGE_REPORT");
  FOR_RANGE (i, 2) run_in_a_new_runtime();
  expect_eq(count_of(contents(trace), "\"cat\":\"kernel\""), 2L * RUNS);
  expect_eq(count_of(contents(dot), "digraph"), 2);
  expect(count_of(contents(report), "\"step\"") >= 2 * RUNS);
}

/* Tracing turns replays off, so the report alone must not trace. */
Test(trace, the_environment_gets_a_live_graphs_nodes_and_one_report_of_it) {
  FOR_RANGE (traces, 2) {
    FILE *file = file_for(traces ? "KEDGE_TRACE" : "KEDGE_REPORT");
    USE_RUNTIME(.workers = WORKERS);
    OPEN_LIVE();
    kedge_view x = INTS("x", KEDGE_DEVICE(0));
    FOR_RANGE (i, RUNS) {
      STEP("step", KEDGE_DEVICE(0), .updates = x);
      must(await_access(kedge_read(x)));
    }
    expect(traces || getenv("KEDGE_CHECK") || describe_live().replays > 0);
    end_live(KEDGE_OK);
    expect_eq(count_of(contents(file), traces ? "\"cat\":\"kernel\"" : "Live graph: 3 nodes"), traces ? RUNS : 1);
    unsetenv("KEDGE_REPORT");
  }
}

Test(trace, the_dump_shows_each_plan_once_after_each_main_pass) {
  FOR_RANGE (check, 2) {
    FILE *dump = file_for("KEDGE_DUMP");
    USE_RUNTIME(.check = check);
    FOR_RANGE (i, 2) plan_and_run();
    const char *text = contents(dump);
    expect_eq(count_of(text, "== plan 1 after "), 8);
    expect_eq(count_of(text, "== plan 2 after "), 8);
    expect_eq(count_of(text, " after steps ==\n"), 2);
    if (check) expect(strstr(text, "\"step\" (its check), guard"));
  }
}

/* The CPU backend has no variants, so there a prepared plan has no replay to show. */
Test(trace, the_dump_the_picture_and_both_reports_show_the_replay_of_a_prepared_plan) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  FILE *dump = file_for("KEDGE_DUMP"), *picture = opened(tmpfile());
  USE_RUNTIME(.workers = WORKERS);
  kedge_view x = INTS("x", KEDGE_DEVICE(0));
  FOR_RANGE (i, 3) STEP("step", KEDGE_DEVICE(0), .updates = x, .digit = 1);
  kedge_plan *plan = PLAN();
  must(kedge_plan_prepare(plan, &last_error));
  must(kedge_plan_write_dot(plan, picture, &last_error));
  expect_eq(strstr(contents(dump), " prepared ==\nnodes:\n  0: kernel \"step\"") != NULL, on_cuda());
  expect_eq(count_of(contents(picture), "starts early"), count_of(contents(dump), "programmatic edges"));
  FOR_RANGE (traced, 2) {
    FILE *report = opened(tmpfile());
    kedge_run *run = SUBMIT(plan, .trace = traced);
    finish(run);
    must(kedge_run_write_report(run, report, &last_error));
    expect_eq(count_of(contents(report), "Prepared: a replay has 3 launches in place of 3"), on_cuda());
  }
}

Test(trace, the_dump_of_a_refused_plan_has_the_passes_that_succeeded) {
  NOT_IN_CHECK_MODE(DUMPS_SECOND_PROGRAM);
  FILE *dump = file_for("KEDGE_DUMP");
  USE_RUNTIME(.workers = WORKERS);
  new_graph();
  kedge_node first = KEDGE_ADD_CALLBACK(graph, .name = "first");
  kedge_add_edge(graph, KEDGE_ADD_CALLBACK(graph, .name = "second", .after = KEDGE_NODES(first)), first);
  kedge_plan *plan = NULL;
  expect_status(kedge_plan_create(runtime, graph, NULL, &plan, &last_error), KEDGE_ERROR_CYCLE);
  expect_eq(count_of(contents(dump), "== plan"), 1);
  expect(strstr(contents(dump), "1 -> 0, explicit"));
}

Test(trace, a_file_that_cannot_be_opened_is_refused_by_name) {
  FOR_EACH (variable, VARIABLES) {
    kedge_runtime *refused = NULL;
    setenv(*variable, "/dev/null/file", 1);
    expect_status(kedge_runtime_open(NULL, &refused, &last_error), KEDGE_ERROR_IO);
    expect_mention(*variable);
    expect_named("/dev/null/file");
    unsetenv(*variable);
  }
}

Test(trace, a_full_disk_spoils_no_run_and_closing_tells_of_it) {
  setenv("KEDGE_REPORT", "/dev/full", 1);
  run_in_a_new_runtime();
  expect_status(close_runtime(), KEDGE_ERROR_IO);
}

/* Pipes, and the limit on a file's size ---------------------------------------------------------------------------- */

/* Whoever started the tests may have left these ignored. */
static void let_failed_writes_kill(void) {
  expect(signal(SIGPIPE, SIG_DFL) != SIG_ERR && signal(SIGXFSZ, SIG_DFL) != SIG_ERR);
}

/* Points the variable at a new FIFO, and returns its reading end. */
static int fifo_for(const char *variable) {
  file_for(variable);
  const char *path = getenv(variable);
  if (!path || unlink(path) || mkfifo(path, 0600)) give_up("cannot make a FIFO");
  return open(path, O_RDONLY | O_NONBLOCK);
}

static FILE *broken_pipe(void) {
  int ends[2];
  if (pipe(ends)) give_up("cannot make a pipe");
  close(ends[0]);
  return opened(fdopen(ends[1], "w"));
}

/* Returns the limit that it replaces. */
static rlim_t limit_files(rlim_t bytes) {
  struct rlimit old;
  if (getrlimit(RLIMIT_FSIZE, &old) || setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, old.rlim_max}))
    give_up("cannot limit files");
  return old.rlim_cur;
}

static bool is_blocked(int number) {
  sigset_t mask;
  return !pthread_sigmask(SIG_BLOCK, NULL, &mask) && sigismember(&mask, number);
}

static bool is_pending(int number) {
  sigset_t pending;
  return !sigpending(&pending) && sigismember(&pending, number);
}

Test(trace, a_pipe_gets_every_run_and_then_the_ending) {
  FILE *reader = opened(fdopen(fifo_for("KEDGE_TRACE"), "r"));
  static char text[1 << 16];
  USE_RUNTIME(.workers = WORKERS);
  new_graph();
  KEDGE_ADD_CALLBACK(graph, .name = "join");
  FOR_RANGE (run, RUNS) must(kedge_graph_run(graph, runtime, &last_error));
  must(close_runtime());
  expect(fread(text, 1, sizeof text - 1, reader) && feof(reader));
  expect_eq(count_of(text, "\"b\",\"cat\":\"run\""), RUNS);
  expect_eq(count_of(text, "}\n]\n"), 1);
}

Test(trace, a_pipe_whose_reader_leaves_spoils_no_run_and_closing_tells_of_it) {
  let_failed_writes_kill();
  FOR_EACH (variable, VARIABLES) {
    int reader = fifo_for(*variable);
    USE_RUNTIME(.workers = WORKERS);
    close(reader);
    plan_and_run();
    expect_that(close_runtime() == KEDGE_ERROR_IO, "closing did not tell of %s", *variable);
    unsetenv(*variable);
  }
}

Test(trace, a_pipe_with_no_reader_is_refused_by_name) {
  FOR_EACH (variable, VARIABLES) {
    kedge_runtime *refused = NULL;
    close(fifo_for(*variable));
    expect_status(kedge_runtime_open(NULL, &refused, &last_error), KEDGE_ERROR_IO);
    expect_mention(*variable);
    expect_mention("nothing reads it");
    unsetenv(*variable);
  }
}

Test(trace, a_file_at_its_size_limit_spoils_no_run_and_a_trace_stays_whole) {
  let_failed_writes_kill();
  FOR_EACH (variable, VARIABLES) {
    FILE *file = file_for(*variable);
    run_in_a_new_runtime();
    const char *before = contents(file);
    rlim_t usual = limit_files(strlen(before) + 10);
    plan_and_run();
    limit_files(usual);
    if (!strcmp(*variable, "KEDGE_TRACE")) expect(!strcmp(contents(opened(fopen(getenv(*variable), "r"))), before));
    expect_that(close_runtime() == KEDGE_ERROR_IO, "closing did not tell of %s", *variable);
    unsetenv(*variable);
  }
}

static void expect_each_call_to_fail(kedge_plan *plan, kedge_run *run, FILE *(*open_file)(void), const char *reason) {
  expect_status(kedge_plan_write_dot(plan, open_file(), &last_error), KEDGE_ERROR_IO);
  expect_mention(reason);
  expect_status(kedge_run_write_trace(run, open_file(), &last_error), KEDGE_ERROR_IO);
  expect_mention(reason);
  expect_status(kedge_run_write_report(run, open_file(), &last_error), KEDGE_ERROR_IO);
  expect_mention(reason);
}

enum { SIZE_LIMIT = 1 << 30 };

static FILE *file_at_the_limit(void) {
  FILE *file = opened(tmpfile());
  expect_eq(fseek(file, SIZE_LIMIT, SEEK_SET), 0);
  return file;
}

Test(trace, a_call_gives_an_error_in_place_of_a_signal) {
  let_failed_writes_kill();
  STEP("step", KEDGE_HOST, .writes = INTS("x"));
  kedge_plan *plan = PLAN();
  kedge_run *run = SUBMIT(plan, .trace = true);
  finish(run);
  expect_each_call_to_fail(plan, run, broken_pipe, "Broken pipe");
  limit_files(SIZE_LIMIT);
  expect_each_call_to_fail(plan, run, file_at_the_limit, "File too large");
  expect(!is_blocked(SIGPIPE) && !is_blocked(SIGXFSZ));
}

Test(trace, a_failed_write_leaves_the_hosts_own_signals_as_they_were) {
  STEP("step", KEDGE_HOST, .writes = INTS("x"));
  kedge_plan *plan = PLAN();
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, SIGPIPE);
  expect_eq(pthread_sigmask(SIG_BLOCK, &one, NULL), 0);
  FOR_RANGE (raised, 2) {
    if (raised) expect_eq(raise(SIGPIPE), 0);
    expect_status(kedge_plan_write_dot(plan, broken_pipe(), &last_error), KEDGE_ERROR_IO);
    expect_eq(is_pending(SIGPIPE), raised);
    expect(is_blocked(SIGPIPE) && !is_blocked(SIGXFSZ));
  }
}

/* Loops and branches ----------------------------------------------------------------------------------------------- */

Test(trace, shows_each_iteration_in_turn_within_its_loop) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  FOR_RANGE (i, 2) {
    kedge_place on = begin_side(i);
    kedge_view left = add_number("left", 0);
    KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 10, .condition = {.view = left});
    add_increment(on, left, -1);
    kedge_end(graph);
    kedge_plan *plan = PLAN(.max_in_flight = 2);
    FOR_RANGE (run, RUNS) {
      set_all(left, 3);
      const char *trace = traced_run(plan), *event = trace;
      expect_eq(count_of(trace, "\"b\",\"cat\":\"iteration\",\"name\":\"iteration of loop \\\"solve\\\"\""), 3);
      expect_eq(count_of(trace, "\"X\",\"cat\":\"test\""), 3);
      expect_eq(count_of(trace, "\"cat\":\"pending\"") + count_of(trace, "left out"), 0);
      double reached = number_after(strstr(trace, "\"b\",\"cat\":\"loop\""), "\"ts\":");
      FOR_RANGE (iteration, 3) {
        slice_t slice = find_slice(event, i ? "kernel" : "callback", "increment");
        event = strstr(event, "\"increment\"") + 1;
        expect_eq(number_after(event, "\"iteration\":"), iteration);
        expect_in_turn(reached, slice.start);
        reached = slice.end;
      }
      expect_in_turn(reached, number_after(strstr(trace, "\"e\",\"cat\":\"loop\""), "\"ts\":"));
    }
  }
}

/* Each slot has bodies of its own, and the second run is in the second slot. */
Test(trace, tells_the_bodies_of_a_branch_apart_in_every_slot) {
  gate_t *held = gate_closed();
  kedge_size digit = KEDGE_ADD_SIZE(graph, .from = KEDGE_PARAM(step_params_t, digit), .most = 1);
  KEDGE_BEGIN_IF(graph, .name = "choose", .condition = {.size = digit});
  STEP("yes", KEDGE_HOST, .writes = SCRATCH("x"), .gate = held);
  kedge_begin_else(graph);
  STEP("no", KEDGE_HOST, .writes = SCRATCH("y"), .gate = held);
  kedge_end(graph);
  kedge_plan *plan = PLAN(.max_in_flight = 2);
  FOR_RANGE (holds, 2) {
    gate_close(held);
    kedge_run *runs[2];
    FOR_EACH (run, runs) *run = SUBMIT(plan, .trace = true, .params = &holds, .params_size = sizeof holds);
    await_count(&held->arrivals, 2);
    gate_open(held);
    FOR_EACH (run, runs) {
      finish(*run);
      expect_eq(count_of(trace_of(*run), "\"body of branch"), holds ? 2 : 0);
      expect_eq(count_of(trace_of(*run), "\"body of the else of branch"), holds ? 0 : 2);
    }
  }
}

/* Joins take room in a timeline, but none in the trace, so the file stays small. */
Test(trace, says_how_many_iterations_it_leaves_out_and_so_does_the_report) {
  enum { ITERATIONS = 300, JOINS = 1000 };
  KEDGE_BEGIN_LOOP(graph, .name = "long", .count = ITERATIONS);
  FOR_RANGE (i, JOINS) KEDGE_ADD_CALLBACK(graph, .name = "join");
  kedge_end(graph);
  kedge_run *run = SUBMIT(PLAN(), .trace = true);
  finish(run);
  const char *trace = trace_of(run);
  int shown = count_of(trace, "\"b\",\"cat\":\"iteration\"");
  expect(shown > ITERATIONS / 2 && shown < ITERATIONS);
  expect_eq(number_after(trace, "\"b\",\"cat\":\"left out\",\"name\":\""), ITERATIONS - shown);
  FILE *report = opened(tmpfile());
  must(kedge_run_write_report(run, report, &last_error));
  expect_eq(number_after(contents(report), "and leaves out "), ITERATIONS - shown);
  expect(strstr(contents(report), "loop \"long\": 300 iterations"));
  expect(strstr(contents(report), "%  loop \"long\": not traced\n"));
}

/* With no host work ahead of it, the submitter itself computes the size. */
Test(trace, sizes_that_a_passing_thread_computes_are_not_put_on_the_event_loop) {
  kedge_view count = add_number("count", 1);
  KEDGE_ADD_FILL(graph, .name = "sized", .to = INTS("x", KEDGE_DEVICE(0)),
                 .value = kedge_size_value(size_in(count, 9)));
  const char *trace = traced_run(PLAN());
  expect_eq(count_of(trace, "\"X\",\"cat\":\"sizes\",\"name\":\"sized\""), 1);
  expect_eq(count_of(trace, "event loop"), 0);
}

Test(trace, the_dump_names_each_body_once_and_shows_what_it_borrows) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  FILE *dump = file_for("KEDGE_DUMP");
  USE_RUNTIME(.workers = WORKERS);
  new_graph();
  kedge_view x = add_number("x", 0);
  KEDGE_BEGIN_LOOP(graph, .name = "two\nlines", .count = 5, .condition = {.view = x});
  add_increment(KEDGE_DEVICE(0), x, 1);
  KEDGE_BEGIN_IF(graph, .name = "choose", .condition = {.view = x});
  kedge_begin_else(graph);
  KEDGE_ADD_FILL(graph, .name = "sized", .to = x, .value = kedge_size_value(size_in(x, 9)));
  kedge_end(graph);
  kedge_end(graph);
  must(kedge_plan_prepare(PLAN(.max_in_flight = 2), &last_error));
  const char *text = contents(dump);
  expect_eq(count_of(text, " is the body of "), 3);
  expect_eq(count_of(text, " after steps ==\n"), 4);
  expect_eq(count_of(text, " prepared ==\n"), on_cuda() ? 4 : 0);
  static const char *const PARTS[] = {"== plan 2 is the body of loop \"two\\nlines\" in plan 1 ==\n",
                                      "== plan 3 is the body of branch \"choose\" in plan 1 ==\n",
                                      "== plan 4 is the body of the else of branch \"choose\" in plan 1 ==\n",
                                      "      lends buffer \"x\" [0, 1), device 0, replica ",
                                      "buffer \"x\" [0, 1), device 0, pitch 4, loan",
                                      "loop \"two\\nlines\" (its test)",
                                      "fill \"sized\" (its sizes)"};
  FOR_EACH (part, PARTS) expect_that(strstr(text, *part), "no '%s' in the dump", *part);
}

static void expect_terms(const char *terms) {
  FILE *picture = opened(tmpfile());
  kedge_end(graph);
  must(kedge_plan_write_dot(PLAN(), picture, &last_error));
  expect_that(strstr(contents(picture), terms), "no '%s' in:\n%s", terms, contents(picture));
  new_graph();
}

Test(trace, the_picture_gives_each_kind_of_count_and_condition) {
  static float errors[2][3];
  KEDGE_BEGIN_LOOP(graph, .count = 1);
  expect_terms("loop #0\\n1 iteration\"");

  kedge_view error = KEDGE_ADD_BUFFER(graph, .name = "error", .home = errors, .type = KEDGE_F32, .count = 3, .rows = 2);
  KEDGE_BEGIN_LOOP(graph, .count = 50, .at_least_once = true, .must_converge = true,
                   .condition = {.view = kedge_slice(kedge_rows(error, 1, 1), 2, 1),
                                 .is = KEDGE_GREATER,
                                 .than = KEDGE_VALUE(0.5F)});
  expect_terms("at most 50 iterations\\nwhile buffer \\\"error\\\" [1] [2] > 0.5\\nat least once\\nmust converge\"");

  kedge_size rows = KEDGE_ADD_SIZE(graph, .name = "rows", .from = KEDGE_PARAM(step_params_t, digit), .most = 9);
  kedge_size blocks = kedge_combine_sizes(graph, rows, KEDGE_SIZE_DIVIDE_UP, kedge_constant_size(graph, 2));
  KEDGE_BEGIN_LOOP(graph,
                   .run_count = kedge_combine_sizes(graph, blocks, KEDGE_SIZE_MIN, size_in(add_number("n", 0), 4)));
  expect_terms("\\nmin(ceil(size \\\"rows\\\" / 2), size \\\"computed\\\") iterations\"");

  KEDGE_BEGIN_IF(graph, .condition = {.view = add_number("x", 0), .is = KEDGE_EQUAL, .than = KEDGE_VALUE(-7)});
  expect_terms("branch #0\\nif buffer \\\"x\\\" == -7\"");

  kedge_size deep = kedge_constant_size(graph, 1),
             digit = KEDGE_ADD_SIZE(graph, .from = KEDGE_PARAM(step_params_t, digit), .most = 1);
  FOR_RANGE (i, 100) deep = kedge_combine_sizes(graph, digit, KEDGE_SIZE_PLUS, deep);
  KEDGE_BEGIN_IF(graph, .condition = {.size = deep, .is = KEDGE_LESS, .than = KEDGE_PARAM(step_params_t, digit)});
  expect_terms("if (size #1 + (size #1 + (size #1 + ...))) < a param\"");
}
