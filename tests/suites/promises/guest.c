/* Guest: kedge never aborts, exits or prints, installs no signal handler, leaves the caller's CUDA context as it was,
 * and uses no CPU while no device work is in flight. Runtimes share a process, which may exit without closing them. */
#include "suite.h"

#include <dirent.h>
#include <signal.h>
#include <unistd.h>

/* Each test opens what it needs, so that it sees the process before and after. */
SUITE_OPENED_BY(guest, NULL);

/* Opens a runtime, takes it through replays, a failure and a refusal, and closes it. `check` follows each call. */
static void live_a_life(void (*check)(void)) {
  begin_case("a runtime's life");
  USE_RUNTIME();
  check();
  gate_t *culprit = new_gate();
  kedge_view x = INTS("x", KEDGE_DEVICE(0));
  check();
  FOR_RANGE (i, SIDES) STEP("step", side(i), .updates = x, .gate = i ? NULL : culprit);
  kedge_plan *plan = PLAN();
  check();
  FOR_RANGE (i, RUNS + 1) {
    culprit->result = i == RUNS;
    kedge_run *run = submit(plan);
    check();
    expect_end(run, culprit->result ? KEDGE_ERROR_CALLBACK : KEDGE_OK);
    check();
  }
  STEP("wrong", .reads = SCRATCH("unwritten"));
  expect_refusal(KEDGE_ERROR_INVALID, "wrong", "unwritten");
  check();
  begin_case("after a runtime's life");
  check();
}

static FILE *captured;

static void expect_silence(void) {
  fflush(NULL);
  expect_eq(lseek(fileno(captured), 0, SEEK_END), 0);
}

Test(guest, prints_nothing) {
  captured = tmpfile();
  if (!captured) give_up("no temporary file");
  int out = dup(STDOUT_FILENO), err = dup(STDERR_FILENO);
  dup2(fileno(captured), STDOUT_FILENO);
  dup2(fileno(captured), STDERR_FILENO);
  live_a_life(expect_silence);
  dup2(out, STDOUT_FILENO);
  dup2(err, STDERR_FILENO);
}

/* The standard signals; the C library keeps some above them for its threads. */
enum { SIGNALS = 32 };

typedef struct {
  void (*handlers[SIGNALS])(int);
  int blocked[SIGNALS];
} signal_state_t;

static signal_state_t signals_before;

static signal_state_t read_signals(void) {
  signal_state_t state = {0};
  sigset_t mask;
  pthread_sigmask(SIG_SETMASK, NULL, &mask);
  for (int number = 1; number < SIGNALS; number++) {
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    state.handlers[number] = action.sa_handler;
    state.blocked[number] = sigismember(&mask, number);
  }
  return state;
}

static void expect_same_signals(void) {
  signal_state_t now = read_signals();
  FOR_RANGE (number, SIGNALS) {
    expect_that(now.handlers[number] == signals_before.handlers[number], "signal %d has a new handler", number);
    expect_eq(now.blocked[number], signals_before.blocked[number]);
  }
}

Test(guest, installs_no_signal_handler) {
  signals_before = read_signals();
  live_a_life(expect_same_signals);
}

static int read_own_signals(kedge_task *task) {
  *(signal_state_t *)task->user = read_signals();
  return 0;
}

Test(guest, workers_block_asynchronous_signals_but_not_faults_or_profiling) {
  fixture_open();
  signal_state_t of_worker;
  KEDGE_ADD_CALLBACK(graph, .call = read_own_signals, .user = &of_worker);
  run_once(PLAN());
  const int asynchronous[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGCHLD, SIGALRM, SIGUSR1, SIGUSR2, SIGWINCH};
  const int needed[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPIPE, SIGPROF};
  FOR_EACH (number, asynchronous) expect_that(of_worker.blocked[*number], "a worker takes signal %d", *number);
  FOR_EACH (number, needed) expect_that(!of_worker.blocked[*number], "a worker blocks signal %d", *number);
}

/* Reads the mask of a thread of this process, in which signal n is bit n - 1. */
static unsigned long long blocked_signals_of(const char *thread_id) {
  char path[300], line[256];
  unsigned long long mask = 0;
  snprintf(path, sizeof path, "/proc/self/task/%s/status", thread_id);
  FILE *status = fopen(path, "r");
  if (!status) return ~mask; /* the thread has ended */
  while (fgets(line, sizeof line, status))
    if (!strncmp(line, "SigBlk:", 7)) mask = strtoull(line + 7, NULL, 16);
  fclose(status);
  return mask;
}

static int count_threads_that_take(int number) {
  int count = 0;
  DIR *threads = opendir("/proc/self/task");
  if (!threads) give_up("cannot list the threads");
  for (const struct dirent *entry; (entry = readdir(threads));)
    count += entry->d_name[0] != '.' && !(blocked_signals_of(entry->d_name) >> (number - 1) & 1);
  closedir(threads);
  return count;
}

Test(guest, no_thread_that_a_runtime_starts_takes_the_hosts_signals) {
  sigset_t sigset;
  sigemptyset(&sigset);
  sigaddset(&sigset, SIGUSR2);
  int takers = count_threads_that_take(SIGUSR2);
  pthread_sigmask(SIG_BLOCK, &sigset, NULL);
  if (count_threads_that_take(SIGUSR2) == takers) cr_skip("this system does not show the masks of threads");

  takers = count_threads_that_take(SIGTERM);
  fixture_open();
  kedge_view x = INTS("x", KEDGE_PINNED);
  FOR_RANGE (i, SIDES) STEP("step", side(i), .updates = x);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) run_once(plan);
  expect_eq(count_threads_that_take(SIGTERM), takers);
}

static void *callers_context;

static void expect_callers_context(void) {
  void *current = &current;
  expect_eq(driver.get_context(&current), 0);
  expect(current == callers_context);
}

Test(guest, leaves_the_callers_context_as_it_was) {
  fixture_open();
  if (!on_cuda()) cr_skip("only CUDA has contexts");
  driver_load();
  expect_callers_context();
  callers_context = driver_enter(kedge_device_count(runtime) - 1);
  live_a_life(expect_callers_context);

  callers_context = NULL;
  expect_eq(driver.set_context(NULL), 0);
  live_a_life(expect_callers_context);
}

Test(guest, memory_that_the_host_allocated_serves_as_a_home) {
  fixture_open();
  if (!on_cuda()) cr_skip("only CUDA has an allocator of the host's");
  int (*allocate_there)(void **, size_t);
  int (*free_there)(void *);
  driver_find("cuMemAlloc", &allocate_there);
  driver_find("cuMemFree", &free_there);
  void *memory = NULL;
  driver_enter(kedge_device_count(runtime) - 1);
  expect_eq(allocate_there(&memory, COUNT * sizeof(int)), 0);

  kedge_view x = INTS("x", KEDGE_DEVICE(0), .home = memory);
  set_all(x, 0);
  FOR_RANGE (i, SIDES) STEP("step", side(i), .updates = x, .digit = i + 1);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) run_once(plan);
  expect_all(x, 123123123);

  expect_eq(free_there(memory), 0);
  expect_status(kedge_plan_submit(plan, NULL, NULL, &last_error), KEDGE_ERROR_INVALID);
  expect_named("x");
}

static double cpu_seconds(void) {
  struct timespec used;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

/* This counts CPU time, which a busy machine does not inflate. */
Test(guest, uses_no_cpu_while_a_caller_waits_and_no_device_work_is_in_flight) {
  fixture_open();
  gate_t *pending = gate_returning(KEDGE_PENDING);
  kedge_view x = INTS("x");
  STEP("before", .updates = x, .digit = 1);
  STEP("pending", KEDGE_HOST, .updates = x, .digit = 2, .gate = pending);
  STEP("after", .updates = x, .digit = 3);
  kedge_run *run = submit(PLAN());
  kedge_task *task = await_task(pending, 0);
  expect_status(kedge_run_wait(run, 100, &last_error), KEDGE_ERROR_TIMEOUT);

  double before = cpu_seconds();
  expect_status(kedge_run_wait(run, 1000, &last_error), KEDGE_ERROR_TIMEOUT);
  double used = cpu_seconds() - before;
  expect_that(used < 0.02, "a second of waiting used %.3f s of CPU", used);
  kedge_task_finish(task, 0);
  finish(run);
  expect_all(x, 123);
}

static int count_entries(const char *path) {
  int count = 0;
  DIR *folder = opendir(path);
  if (!folder) give_up(path);
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

/* A joined thread may stay listed for a moment. */
static int count_threads_down_to(int expected) {
  for (int ms = 0; ms < PATIENCE_MS && count_entries("/proc/self/task") > expected; ms++) uv_sleep(1);
  return count_entries("/proc/self/task");
}

static void check_nothing(void) {}

Test(guest, closing_ends_its_threads_and_closes_its_descriptors) {
  /* The driver keeps what its first use makes. */
  live_a_life(check_nothing);
  int threads = count_entries("/proc/self/task"), descriptors = count_entries("/proc/self/fd");
  live_a_life(check_nothing);
  expect(count_threads_down_to(threads) <= threads);
  expect_eq(count_entries("/proc/self/fd"), descriptors);
}

Test(guest, runtimes_share_a_process_and_a_graph) {
  fixture_open();
  gate_t *held = gate_closed();
  kedge_view x = EXTERNAL("x"), homes[] = {SPARE(), SPARE()};
  STEP("kernel", .updates = x, .digit = 1);
  kedge_node kernel_done = STEP("callback", KEDGE_HOST, .updates = x, .digit = 2);
  kedge_graph *shared = graph;
  STEP("held", KEDGE_HOST, .gate = held, .after = KEDGE_NODES(kernel_done));
  kedge_binding first = binding(x, homes[0]), second = binding(x, homes[1]);
  kedge_run *lasting = SUBMIT(PLAN(), .bindings = &first, .binding_count = 1);
  await_arrival(held);

  begin_case("a second runtime");
  graph = shared;
  USE_RUNTIME();
  kedge_run *brief = SUBMIT(PLAN(), .bindings = &second, .binding_count = 1);
  await_count(&held->arrivals, 2);
  gate_open(held);
  finish(brief);

  begin_case("after it has closed");
  graph = shared;
  finish(lasting);
  finish(SUBMIT(PLAN(), .bindings = &first, .binding_count = 1));
  expect_all(homes[0], 1212);
  expect_all(homes[1], 12);
}

Test(guest, process_may_exit_in_the_middle_of_a_run, .exit_code = 7) {
  fixture_open();
  gate_t *held = gate_closed();
  kedge_view x = INTS("x");
  STEP("before", .updates = x);
  STEP("held", KEDGE_HOST, .updates = x, .gate = held);
  STEP("after", .updates = x);
  kedge_plan *plan = PLAN();
  FOR_RANGE (i, 2) submit(plan);
  await_arrival(held);
  exit(7);
}

static uv_mutex_t hosts_lock;

static int take_hosts_lock(kedge_task *task) {
  gate_pass(task->user);
  uv_mutex_lock(&hosts_lock);
  uv_mutex_unlock(&hosts_lock);
  return 0;
}

Test(guest, callback_may_take_a_lock_held_by_a_thread_inside_cuda) {
  fixture_open();
  gate_t *locking = new_gate();
  kedge_view x = INTS("x", KEDGE_PINNED);
  STEP("before", KEDGE_DEVICE(0), .updates = x, .digit = 1);
  KEDGE_ADD_CALLBACK(graph, .call = take_hosts_lock, .user = locking, .args = KEDGE_ARGS(kedge_update(x)));
  STEP("after", KEDGE_DEVICE(0), .updates = x, .digit = 2);
  kedge_plan *plan = PLAN();
  if (on_cuda()) driver_enter(0);
  uv_mutex_init(&hosts_lock);
  FOR_RANGE (i, RUNS) {
    uv_mutex_lock(&hosts_lock);
    kedge_run *run = submit(plan);
    await_count(&locking->arrivals, i + 1);
    void *memory = NULL;
    must(kedge_alloc(runtime, KEDGE_DEVICE(0), 1 << 20, &memory, &last_error));
    kedge_free(runtime, memory);
    if (on_cuda()) expect_eq(driver.synchronize(), 0);
    uv_mutex_unlock(&hosts_lock);
    finish(run);
  }
  expect_all(x, 121212);
}
