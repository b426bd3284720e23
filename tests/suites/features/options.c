/* Opening a runtime: its descriptor, the environment behind it, and what it tells of its devices. */
#include "suite.h"

#include <unistd.h>

SUITE(options);

static void expect_open_refused(const kedge_runtime_desc *desc, kedge_status status, const char *mention) {
  kedge_runtime *opened = NULL;
  expect_status(kedge_runtime_open(desc, &opened, &last_error), status);
  expect_mention(mention);
  expect(!opened);
  kedge_runtime_close(opened);
}

static void expect_it_works(void) {
  new_graph();
  kedge_view x = INTS("x");
  FOR_RANGE (i, SIDES) STEP("step", side(i), .updates = x, .digit = i + 1);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) run_once(plan);
  expect_all(x, 123123123);
}

Test(options, backend_is_the_one_that_the_environment_demands) {
  const char *demanded = getenv("KEDGE_BACKEND");
  if (demanded && *demanded) expect_eq(on_cuda(), !strcmp(demanded, "cuda"));

  setenv("KEDGE_BACKEND", "cuda", 1);
  USE_RUNTIME(.backend = KEDGE_BACKEND_CPU);
  expect(!on_cuda());
  expect_it_works();
}

Test(options, default_is_cuda_if_it_opens_and_else_the_cpu_with_a_note) {
  unsetenv("KEDGE_BACKEND");
  unsetenv("KEDGE_DEVICES");
  kedge_runtime *cuda = NULL;
  kedge_status status =
      kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .backend = KEDGE_BACKEND_CUDA), &cuda, &last_error);
  expect_status(status, cuda ? KEDGE_OK : KEDGE_ERROR_UNSUPPORTED);
  kedge_runtime_close(cuda);

  use_runtime(NULL);
  expect_eq(on_cuda(), !status);
  expect_eq(describe_device(0).note[0] != 0, status != KEDGE_OK);
  if (status) expect_eq(kedge_device_count(runtime), 1);
}

Test(options, devices_come_from_the_descriptor_then_the_environment) {
  setenv("KEDGE_BACKEND", "cpu", 1);
  setenv("KEDGE_DEVICES", "0,0,0,0", 1);
  USE_RUNTIME();
  expect_eq(kedge_device_count(runtime), 4);
  expect_it_works();
  USE_RUNTIME(.ordinals = (int[]){0, 0}, .device_count = 2);
  expect_eq(kedge_device_count(runtime), 2);
  USE_RUNTIME(.device_count = 1);
  expect_eq(kedge_device_count(runtime), 1);
  expect_open_refused(KEDGE_DESC(kedge_runtime_desc, .device_count = 5), KEDGE_ERROR_INVALID, "KEDGE_DEVICES");

  char too_many[2 * 65] = {0};
  FOR_RANGE (i, sizeof too_many - 1) too_many[i] = i % 2 ? ',' : '0';
  setenv("KEDGE_DEVICES", too_many, 1);
  expect_open_refused(NULL, KEDGE_ERROR_LIMIT, "KEDGE_DEVICES");
}

static void expect_only(int index, int ordinal) {
  USE_RUNTIME(.only_device = KEDGE_DEVICE(index));
  expect_eq(kedge_device_count(runtime), 1);
  expect_eq(describe_device(0).ordinal, ordinal);
}

Test(options, only_one_device_is_taken_counting_round) {
  unsetenv("KEDGE_DEVICES");
  USE_RUNTIME();
  int count = kedge_device_count(runtime);
  expect_only(count - 1, count - 1);
  expect_only(1001, 1001 % count);
  expect_it_works();
  expect_open_refused(KEDGE_DESC(kedge_runtime_desc, .only_device = 1), KEDGE_ERROR_INVALID, "KEDGE_DEVICE(");

  setenv("KEDGE_BACKEND", "cpu", 1);
  setenv("KEDGE_DEVICES", "5,7,9", 1);
  expect_only(4, 7);
}

/* One more callback than workers: exactly so many must arrive. */
static void expect_workers(int count) {
  gate_t *all = gate_closed();
  FOR_RANGE (i, count + 1) STEP("held", KEDGE_HOST, .gate = all);
  kedge_run *run = submit(PLAN());
  await_count(&all->arrivals, count);
  expect_unfinished(run);
  expect_eq(all->arrivals, count);
  gate_open(all);
  finish(run);
  new_graph();
}

Test(options, workers_come_from_the_descriptor_then_the_environment) {
  setenv("KEDGE_WORKERS", "3", 1);
  USE_RUNTIME();
  expect_workers(3);
  USE_RUNTIME(.workers = 7);
  expect_workers(7);
}

Test(options, every_setting_gives_the_same_result) {
  const kedge_runtime_desc SETTINGS[] = {
      {.workers = 1, .spin_us = -1}, {.workers = 1, .spin_us = 2000}, {.check = true, .shuffle_seed = UINT64_MAX}};
  FOR_EACH (desc, SETTINGS) {
    begin_case("setting %td", desc - SETTINGS);
    use_runtime(desc);
    expect_it_works();
  }
}

enum { RACERS = 8 };

static int note_turn(kedge_task *task) {
  int *turns = task->run_user;
  *turns = 10 * *turns + *(const int *)task->args[0].data;
  return 0;
}

Test(options, shuffle_changes_the_order_of_unordered_nodes) {
  FOR_RANGE (i, RACERS) KEDGE_ADD_CALLBACK(graph, .call = note_turn, .args = KEDGE_ARGS(KEDGE_VALUE(i + 1)));
  int turns[6] = {0}, unlike_the_first = 0;
  FOR_RANGE (i, LENGTH(turns)) {
    USE_RUNTIME(.backend = KEDGE_BACKEND_CPU, .device_count = 1, .workers = 1, .shuffle_seed = i + 1);
    finish(SUBMIT(PLAN(), .user = &turns[i]));
    expect(turns[i] > 10000000);
    unlike_the_first += turns[i] != turns[0];
  }
  expect(unlike_the_first > 0);
}

static const char *const WAYS_TO_SAY[2][6] = {{"0", "off", "FALSE", " No ", "Off\r", " \r\n"},
                                              {"1", "on", "TRUE", " Yes ", "On\r", "\t1\r\n"}};

/* Only check mode notices that this leaves its output unwritten. */
static int write_nothing(kedge_task *task) {
  (void)task;
  return 0;
}

Test(options, switches_take_words_in_any_case_and_among_white_space) {
  FOR_RANGE (on, 2)
    FOR_EACH (value, WAYS_TO_SAY[on]) {
      begin_case("\"%s\"", *value);
      setenv("KEDGE_CHECK", *value, 1);
      setenv("KEDGE_VERIFY", *value, 1);
      setenv("KEDGE_SHUFFLE", *value, 1);
      USE_RUNTIME(.backend = KEDGE_BACKEND_CPU);
      KEDGE_ADD_CALLBACK(graph, .call = write_nothing, .args = KEDGE_ARGS(kedge_write(SCRATCH("x"))));
      expect_status(kedge_graph_run(graph, runtime, &last_error), on ? KEDGE_ERROR_CHECK : KEDGE_OK);
    }
}

Test(options, other_variables_ignore_white_space_too) {
  setenv("KEDGE_BACKEND", " CPU\r", 1);
  setenv("KEDGE_DEVICES", " 0, 0\r", 1);
  setenv("KEDGE_WORKERS", "2 \r\n", 1);
  setenv("KEDGE_SHUFFLE", " 77\r", 1);
  USE_RUNTIME();
  expect(!on_cuda());
  expect_eq(kedge_device_count(runtime), 2);
  expect_workers(2);
}

static void open_and_close_with(const char *variable, const char *value) {
  kedge_runtime *opened;
  setenv(variable, value, 1);
  must(kedge_runtime_open(KEDGE_DESC(kedge_runtime_desc, .backend = KEDGE_BACKEND_CPU), &opened, &last_error));
  kedge_runtime_close(opened);
  unsetenv(variable);
}

Test(options, file_variables_can_be_off_or_on_or_name_a_file) {
  static const char *const FILES[][2] = {{"KEDGE_DOT", "kedge-plans.dot"},
                                         {"KEDGE_DUMP", "kedge-dump.txt"},
                                         {"KEDGE_TRACE", "kedge-trace.json"},
                                         {"KEDGE_REPORT", "kedge-report.txt"}};
  char folder[] = "/tmp/kedge-options-XXXXXX";
  if (!mkdtemp(folder) || chdir(folder)) give_up("cannot enter a new folder");
  FOR_EACH (file, FILES) {
    const char *variable = (*file)[0], *usual_path = (*file)[1];
    FOR_RANGE (on, 2)
      FOR_EACH (value, WAYS_TO_SAY[on]) {
        open_and_close_with(variable, *value);
        expect_eq(unlink(usual_path) == 0, on);
      }
    open_and_close_with(variable, " my file\r");
    expect_eq(unlink("my file"), 0);
    open_and_close_with(variable, "./0");
    expect_eq(unlink("0"), 0);
  }
  expect_eq(rmdir(folder), 0); /* this fails if any other file was made */
}

Test(options, nonsense_in_the_environment_is_refused_by_name) {
  static const struct {
    const char *variable, *value;
    kedge_status status;
  } WRONG[] = {{"KEDGE_BACKEND", "gpu", KEDGE_ERROR_INVALID},   {"KEDGE_DEVICES", "zero", KEDGE_ERROR_INVALID},
               {"KEDGE_DEVICES", "0,,0", KEDGE_ERROR_INVALID},  {"KEDGE_DEVICES", "0,-1", KEDGE_ERROR_INVALID},
               {"KEDGE_DEVICES", "0;0", KEDGE_ERROR_INVALID},   {"KEDGE_WORKERS", "4 or so", KEDGE_ERROR_INVALID},
               {"KEDGE_WORKERS", "-2", KEDGE_ERROR_INVALID},    {"KEDGE_SHUFFLE", "often", KEDGE_ERROR_INVALID},
               {"KEDGE_CHECK", "perhaps", KEDGE_ERROR_INVALID}, {"KEDGE_VERIFY", "2", KEDGE_ERROR_INVALID}};
  FOR_EACH (wrong, WRONG) {
    begin_case("%s=%s", wrong->variable, wrong->value);
    setenv(wrong->variable, wrong->value, 1);
    expect_open_refused(NULL, wrong->status, wrong->variable);
    unsetenv(wrong->variable);
  }

  /* The second wraps round to 1 in 32 bits. */
  static const char *const TOO_MANY[] = {"1025", "4294967297"};
  FOR_EACH (count, TOO_MANY) {
    setenv("KEDGE_WORKERS", *count, 1);
    expect_open_refused(NULL, KEDGE_ERROR_LIMIT, "1024");
  }
}

Test(options, nonsense_in_the_descriptor_is_refused) {
  expect_open_refused(KEDGE_DESC(kedge_runtime_desc, .backend = (kedge_backend)9), KEDGE_ERROR_INVALID, "backend");
  expect_open_refused(KEDGE_DESC(kedge_runtime_desc, .workers = -1), KEDGE_ERROR_INVALID, "workers");
  expect_open_refused(KEDGE_DESC(kedge_runtime_desc, .device_count = -1), KEDGE_ERROR_INVALID, "device");
  expect_open_refused(KEDGE_DESC(kedge_runtime_desc, .ordinals = (int[]){-3}, .device_count = 1), KEDGE_ERROR_INVALID,
                      "-3");
  if (on_cuda())
    expect_open_refused(KEDGE_DESC(kedge_runtime_desc, .ordinals = (int[]){999}, .device_count = 1),
                        KEDGE_ERROR_INVALID, "999");
}

Test(options, every_device_describes_itself) {
  int count = kedge_device_count(runtime);
  FOR_RANGE (i, count) {
    kedge_device_info info = describe_device(i);
    expect(info.name[0] && info.multiprocessors > 0);
    expect(info.free_memory > 0 && info.free_memory <= info.memory);
    expect(count == 64 || info.peers >> count == 0);
    if (on_cuda()) expect(info.capability_major >= 5 && info.driver_version >= 12040 && info.toolkit_version >= 12040);
  }

  kedge_device_info info = {0};
  void *memory = NULL;
  const kedge_place NO_DEVICES[] = {1, -3, KEDGE_DEVICE(count)};
  FOR_EACH (place, NO_DEVICES) {
    expect_status(kedge_device_describe(runtime, *place, &info, &last_error), KEDGE_ERROR_INVALID);
    expect_status(kedge_alloc(runtime, *place, 8, &memory, &last_error), KEDGE_ERROR_INVALID);
  }
}

Test(options, statuses_and_the_version_have_names) {
  for (kedge_status status = KEDGE_OK; status <= KEDGE_ERROR_IO; status++) {
    expect(*kedge_status_name(status));
    for (kedge_status other = KEDGE_OK; other < status; other++)
      expect(strcmp(kedge_status_name(status), kedge_status_name(other)) != 0);
  }
  expect(*kedge_status_name((kedge_status)-1) && *kedge_status_name((kedge_status)1000));
  expect(strspn(kedge_version(), "0123456789.") >= strlen("0.1.0"));
}
