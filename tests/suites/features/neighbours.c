/* What the host may do on its other threads during runs: use CUDA, destroy handles, and fork. */
#include "suite.h"

#include <sys/wait.h>
#include <unistd.h>

SUITE(neighbours);

static void *hosts_context;
static kedge_stream hosts_stream;

/* A chore is CUDA work that another thread repeats during a run. It returns 0, unless the driver refused. Most of them
 * wait for all launched device work. */
static int allocate_and_free(void) {
  void *memory = NULL;
  return driver.allocate(&memory, 1 << 22) || driver.free(memory);
}

static int synchronize(void) { return driver.synchronize(); }
static int capture(void) { return host_begin_capture(hosts_stream) || host_end_capture(hosts_stream); }

static struct {
  int (*load)(void **library, const void *code, void *, void *, unsigned, void *, void *, unsigned);
  int (*find)(void **kernel, void *library, const char *name);
  int (*unload)(void *library);
} libraries;

/* A launch is what loads a kernel into the context. The double takes PTX, but cannot run it. */
static int load_a_kernel(void) {
  static const char PTX[] = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry idle() { ret; }\n";
  void *library = NULL, *kernel = NULL;
  if (libraries.load(&library, PTX, NULL, NULL, 0, NULL, NULL, 0)) return 1;
  bool failed = !ON_DOUBLE && (libraries.find(&kernel, library, "idle") ||
                               driver.launch(kernel, 1, 1, 1, 1, 1, 1, 0, hosts_stream.handle, NULL, NULL) ||
                               driver.synchronize_stream(hosts_stream.handle));
  return libraries.unload(library) || failed;
}

typedef struct {
  int (*chore)(void);
  volatile int rounds, stop;
} neighbour_t;

static kedge_status repeat_chore(void *argument) {
  neighbour_t *neighbour = argument;
  int failed = driver.set_context(hosts_context);
  while (!failed && !neighbour->stop) {
    failed = neighbour->chore();
    neighbour->rounds++;
    usleep(200); /* A thread that never rests seems to starve the others of the driver's lock. */
  }
  driver.set_context(NULL);
  return failed ? KEDGE_ERROR_DRIVER : KEDGE_OK;
}

/* The chore must get done while a callback holds the run, and goes on while the rest of the run does. */
static void expect_runs_beside(int (*chore)(void)) {
  hosts_context = driver_enter(0);
  hosts_stream = host_stream(NON_BLOCKING_STREAM);
  neighbour_t other = {chore};
  thread_call_t thread;
  start_thread_call(&thread, repeat_chore, &other);
  FOR_RANGE (i, HOMES) {
    kedge_view x = INTS("x", begin_home(i));
    gate_t *held = new_gate();
    STEP("before", KEDGE_DEVICE(0), .updates = x, .digit = 1);
    STEP("held", KEDGE_HOST, .updates = x, .digit = 2, .gate = held);
    STEP("after", side(SIDES - 1), .updates = x, .digit = 3);
    kedge_plan *plan = PLAN();
    FOR_RANGE (k, RUNS) {
      gate_close(held);
      kedge_run *run = submit(plan);
      await_arrival(held);
      await_count(&other.rounds, other.rounds + 2);
      gate_open(held);
      finish(run);
    }
    expect_all(x, 123123123);
  }
  other.stop = 1;
  await_count(&thread.finished, 1);
  expect_status(join_thread_call(&thread), KEDGE_OK);
}

Test(neighbours, host_may_allocate_and_free) {
  NEED_CUDA();
  expect_runs_beside(allocate_and_free);
}

Test(neighbours, host_may_synchronize) {
  NEED_CUDA();
  expect_runs_beside(synchronize);
}

Test(neighbours, host_may_begin_and_end_captures) {
  NEED_CUDA();
  expect_runs_beside(capture);
}

Test(neighbours, host_may_load_kernels) {
  NEED_CUDA();
  driver_find("cuLibraryLoadData", &libraries.load);
  driver_find("cuLibraryGetKernel", &libraries.find);
  driver_find("cuLibraryUnload", &libraries.unload);
  expect_runs_beside(load_a_kernel);
}

static kedge_status hold_a_capture(void *held) {
  int failed = driver.set_context(hosts_context) || host_begin_capture(hosts_stream);
  gate_pass(held);
  failed = failed || host_end_capture(hosts_stream);
  driver.set_context(NULL);
  return failed ? KEDGE_ERROR_DRIVER : KEDGE_OK;
}

Test(neighbours, capture_in_global_mode_survives_allocating_planning_and_running) {
  NEED_CUDA();
  hosts_context = driver_enter(0);
  hosts_stream = host_stream(NON_BLOCKING_STREAM);
  gate_t *capturing = gate_closed();
  thread_call_t thread;
  start_thread_call(&thread, hold_a_capture, capturing);
  await_arrival(capturing);
  FOR_RANGE (i, HOMES) {
    kedge_view x = INTS("x", begin_home(i));
    FOR_RANGE (k, SIDES) STEP("step", side(k), .updates = x, .digit = k + 1);
    kedge_plan *plan = PLAN();
    FOR_RANGE (k, RUNS) run_once(plan);
    expect_all(x, 123123123);
  }
  gate_open(capturing);
  expect_status(join_thread_call(&thread), KEDGE_OK);
}

static kedge_status destroy_graph(void *thing) { return kedge_graph_destroy(thing), KEDGE_OK; }
static kedge_status destroy_plan(void *thing) { return kedge_plan_destroy(thing), KEDGE_OK; }
static kedge_status release_run(void *thing) { return kedge_run_release(thing), KEDGE_OK; }
static kedge_status cancel_and_release(void *thing) { return kedge_run_cancel(thing), release_run(thing); }

static void count_ending(const kedge_error *result, void *counts) {
  __atomic_fetch_add((int *)counts + (result->status != KEDGE_OK), 1, __ATOMIC_SEQ_CST);
}

Test(neighbours, threads_destroy_handles_and_cancel_a_queued_run_while_runs_go_on) {
  FOR_RANGE (i, 2 * SIDES) {
    kedge_place on = begin_side(i % SIDES);
    int endings[2] = {0}; /* the runs that ended properly, and the others */
    gate_t *held = gate_closed();
    kedge_view x = INTS("x");
    STEP("held", on, .updates = x, .digit_of_run = true, .gate = held);
    kedge_plan *plan = PLAN();
    void *things[] = {NULL, NULL, NULL, plan, graph};
    FOR_RANGE (k, 3)
      things[k] = SUBMIT(plan, .params = &(step_params_t){k + 1}, .params_size = sizeof(step_params_t),
                         .on_done = count_ending, .user = endings);
    await_arrival(held);
    kedge_status (*const CALLS[])(void *) = {release_run, cancel_and_release, release_run, destroy_plan, destroy_graph};
    thread_call_t threads[LENGTH(things)];
    FOR_RANGE (k, LENGTH(things)) {
      int which = i < SIDES ? k : (int)LENGTH(things) - 1 - k;
      forget(things[which]);
      start_thread_call(&threads[k], CALLS[which], things[which]);
    }
    FOR_EACH (thread, threads) join_thread_call(thread);
    /* A step with no on_skip has no turn to wait for. */
    if (on != KEDGE_HOST) await_count(&endings[1], 1);
    gate_open(held);
    await_count(&endings[0], 2);
    await_count(&endings[1], 1);
    expect_all(x, 13);
  }
}

static bool refused(kedge_status status) {
  bool named = strstr(last_error.message, "fork");
  last_error = (kedge_error){0};
  return status == KEDGE_ERROR_UNSUPPORTED && named;
}

/* Returns the number of the first call that was not refused. */
static int try_in_child(kedge_plan *plan, kedge_run *run) {
  kedge_plan *planned = NULL;
  kedge_store *store = NULL;
  void *memory = NULL;
  if (!refused(kedge_plan_submit(plan, NULL, NULL, &last_error))) return 1;
  if (!refused(kedge_plan_run(plan, &last_error))) return 2;
  if (!refused(kedge_run_wait(run, -1, &last_error))) return 3;
  if (!refused(kedge_run_join(run, (kedge_stream){0}, &last_error))) return 4;
  if (!refused(kedge_plan_create(runtime, graph, NULL, &planned, &last_error))) return 5;
  if (!refused(kedge_graph_run(graph, runtime, &last_error))) return 6;
  if (!refused(kedge_alloc(runtime, KEDGE_PINNED, 1, &memory, &last_error))) return 7;
  if (!refused(
          kedge_store_create(runtime, KEDGE_DESC(kedge_store_desc, .type = KEDGE_U8, .count = 1), &store, &last_error)))
    return 8;
  kedge_runtime_dispatch(runtime);
  kedge_run_cancel(run);
  kedge_run_release(run);
  kedge_plan_destroy(plan);
  return kedge_runtime_close(runtime) == KEDGE_ERROR_UNSUPPORTED ? 0 : 9;
}

Test(neighbours, forked_child_is_refused_and_the_parent_goes_on) {
  gate_t *held = gate_closed();
  kedge_view x = INTS("x");
  STEP("held", KEDGE_HOST, .updates = x, .digit = 1, .gate = held);
  STEP("kernel", .updates = x, .digit = 2);
  kedge_plan *plan = PLAN();
  kedge_run *run = submit(plan);
  await_arrival(held);
  pid_t child = fork();
  if (!child) {
    alarm(PATIENCE_MS / 2000);
    _exit(try_in_child(plan, run));
  }
  int status = -1;
  expect_eq(waitpid(child, &status, 0), child);
  expect_that(!status, "the child exited with %d, or by signal %d", WEXITSTATUS(status), WTERMSIG(status));
  gate_open(held);
  finish(run);
  run_once(plan);
  expect_all(x, 1212);
}
