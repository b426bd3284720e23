/* Reports through the API: what holds a live run, and what a finished one tells. */
#include "suite.h"

#include <uv.h>

SUITE(report);

static char text[8192];

static bool says(const kedge_run *run, const char *words) {
  FILE *out = fmemopen(text, sizeof text, "w");
  must(kedge_run_write_report(run, out, &last_error));
  fclose(out);
  return strstr(text, words);
}

/* A gate tells that a node has arrived, but not that what led there has been counted. */
static void await_report(const kedge_run *run, const char *words) {
  for (int waited = 0; !says(run, words) && waited < PATIENCE_MS; waited++) uv_sleep(1);
  expect_that(strstr(text, words), "no '%s' in:\n%s", words, text);
}
#define await_report(...) HERE(await_report(__VA_ARGS__))

static int do_nothing(kedge_task *task) { return (void)task, 0; }
static void ignore_ending(const kedge_error *result, void *user) { (void)result, (void)user; }

Test(report, chain_leads_to_the_pending_callback_in_each_run) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  gate_t *fetch = gate_returning(KEDGE_PENDING);
  kedge_view x = INTS("x", KEDGE_PINNED);
  STEP("fetch", KEDGE_HOST, .writes = x, .gate = fetch);
  STEP("parse", KEDGE_HOST, .updates = x);
  STEP("blur", KEDGE_DEVICE(0), .updates = x);
  STEP("save", KEDGE_HOST, .reads = x, .writes = INTS("y"));
  kedge_plan *plan = PLAN();
  FOR_RANGE (i, RUNS) {
    kedge_run *run = SUBMIT(plan, .trace = i == 1);
    kedge_task *task = await_task(fetch, i);
    await_report(run, "  callback \"parse\" waits for\n  callback \"fetch\" is pending");
    await_report(run, "has not ended:\n  callback \"save\" waits for\n");
    await_report(run, "  kernel \"blur\" on device 0 waits for\n");
    kedge_task_finish(task, 0);
    finish(run);
  }
}

Test(report, tells_a_running_callback_from_one_that_has_no_worker) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  USE_RUNTIME(.workers = 1);
  gate_t *held = new_gate();
  STEP("hog", KEDGE_HOST, .writes = INTS("x"), .gate = held);
  kedge_plan *hogging = PLAN();
  new_graph();
  STEP("starved", KEDGE_HOST, .writes = INTS("y"));
  kedge_plan *starving = PLAN();
  FOR_RANGE (i, 2) {
    gate_close(held);
    kedge_run *first = submit(hogging);
    await_arrival(held);
    kedge_run *second = submit(starving);
    await_report(first, "callback \"hog\" is running\n");
    await_report(second, "callback \"starved\" is ready, and waits for a free worker");
    gate_open(held);
    finish(first);
    finish(second);
  }
}

Test(report, names_work_on_the_loop_that_no_one_dispatches) {
  KEDGE_ADD_CALLBACK(graph, .name = "show\nit", .call = do_nothing, .on_loop = true);
  kedge_run *run = SUBMIT(PLAN(), .on_done = ignore_ending, .on_loop = true);
  await_report(run, "callback \"show\\nit\" is due on_loop, but the thread that opened the runtime has not called");
  kedge_runtime_dispatch(runtime);
  await_report(run, "on_done is due on_loop");
  finish(run);
}

Test(report, names_device_work_with_and_without_a_callback_after_it) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  FOR_RANGE (watched, 2) {
    begin_case("watched %d", watched);
    gate_t *held = gate_closed();
    kedge_view x = INTS("x", KEDGE_DEVICE(0));
    STEP("spin", KEDGE_DEVICE(0), .updates = x, .gate = held);
    STEP("next", KEDGE_DEVICE(0), .updates = x);
    if (watched) STEP("print", KEDGE_HOST, .reads = x, .writes = INTS("y"));
    kedge_run *run = submit(PLAN());
    await_report(run, "kernel \"next\" on device 0 is launched, and not yet seen to end; on the device it follows\n"
                      "  kernel \"spin\" on device 0 is launched, and not yet seen to end\n");
    gate_open(held);
    finish(run);
  }
}

Test(report, goes_on_into_the_earlier_run) {
  static const char *const WHY[] = {"is queued, since max_in_flight", "shares a home or a token with the run before",
                                    "shares a home or a slot with an earlier run"};
  FOR_RANGE (i, LENGTH(WHY)) {
    begin_case("%s", WHY[i]);
    gate_t *held = gate_closed();
    STEP("write", KEDGE_HOST, .updates = INTS("x"), .gate = held);
    kedge_plan *plan = PLAN(.max_in_flight = i == 1 ? 2 : 1), *later = i == 2 ? PLAN() : plan;
    kedge_run *first = submit(plan), *second = submit(later), *third = submit(later);
    await_arrival(held);
    await_report(second, WHY[i]);
    await_report(second, "callback \"write\" of run ");
    await_report(third, i == 1 ? WHY[0] : "is queued, and starts after\n  run ");
    await_report(third, " is running");
    gate_open(held);
    finish(first);
    finish(second);
    finish(third);
  }
}

Test(report, goes_on_into_the_run_that_it_follows_on_the_device) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  gate_t *held = gate_closed();
  STEP("spin", KEDGE_DEVICE(0), .updates = INTS("x", KEDGE_DEVICE(0)), .gate = held);
  kedge_plan *plan = PLAN(.no_replay = true);
  kedge_run *first = submit(plan), *second = submit(plan);
  await_report(second, "on the device it follows\n  kernel \"spin\" on device 0 of run ");
  gate_open(held);
  finish(first);
  finish(second);
}

Test(report, names_the_hosts_stream) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  NEED_CUDA();
  driver_enter(0);
  FOR_RANGE (i, 2) {
    kedge_place on = begin_side(i);
    kedge_stream stream = host_stream(NON_BLOCKING_STREAM);
    gate_t *held = gate_closed();
    kedge_view x = INTS("x", KEDGE_PINNED);
    STEP("step", on, .updates = x);
    kedge_plan *plan = PLAN();
    host_step(stream, x, 1, held);
    kedge_run *run = SUBMIT(plan, .after = &stream, .after_count = 1);
    await_report(run, i ? "it follows\n  work on the host's streams of `after` is not yet seen to end\n"
                        : " starts after work on the host's streams of `after`, which is not yet seen to end\n");
    gate_open(held);
    finish(run);
  }
}

static int pass_gate(kedge_task *task) { return gate_pass(task->user), 0; }

Test(report, names_an_enqueue_node_whose_call_has_not_returned) {
  gate_t *held = gate_closed();
  kedge_view order = kedge_add_token(graph, "order");
  /* The callback keeps the launch off this thread. */
  KEDGE_ADD_CALLBACK(graph, .call = do_nothing, .args = KEDGE_ARGS(kedge_write(order)));
  KEDGE_ADD_ENQUEUE(graph, .name = "library", .call = pass_gate, .cpu_call = pass_gate, .user = held,
                    .args = KEDGE_ARGS(kedge_read(order)), .place = KEDGE_DEVICE(0));
  kedge_run *run = submit(PLAN());
  await_arrival(held);
  await_report(run, on_cuda() ? "\"library\" on device 0 is being launched\n" : "\"library\" is running\n");
  gate_open(held);
  finish(run);
}

Test(report, counts_the_holders_that_it_does_not_list) {
  gate_t *held = gate_closed();
  FOR_RANGE (i, 12) STEP("held", KEDGE_HOST, .writes = INTS("x"), .gate = held);
  kedge_run *run = submit(PLAN());
  await_report(run, "\n  and 3 more\n");
  gate_open(held);
  finish(run);
}

Test(report, long_chain_keeps_its_ends_and_other_holders_are_listed) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  gate_t *first = gate_returning(KEDGE_PENDING), *second = gate_returning(KEDGE_PENDING);
  kedge_view x = INTS("x");
  STEP("first", KEDGE_HOST, .writes = x, .gate = first);
  FOR_RANGE (i, 100) STEP(i < 99 ? "middle" : "last", KEDGE_HOST, .updates = x);
  STEP("apart", KEDGE_HOST, .writes = INTS("y"), .gate = second);
  kedge_run *run = submit(PLAN());
  await_report(run, "\"middle\" waits for\n  callback \"first\" is pending");
  await_report(run, "has not ended:\n  callback \"last\" waits for");
  await_report(run, "a chain of 77 more");
  await_report(run, "Besides:\n  callback \"apart\" is pending");
  kedge_task_finish(await_task(first, 0), 0);
  kedge_task_finish(await_task(second, 0), 0);
  finish(run);
}

Test(report, can_be_asked_at_any_moment) {
  kedge_view x = INTS("x");
  FOR_RANGE (i, 6) STEP("step", side(i % SIDES), .updates = x);
  kedge_plan *plan = PLAN(.max_in_flight = 2);
  FOR_RANGE (i, 10) {
    kedge_run *first = submit(plan), *second = SUBMIT(plan, .trace = i % 2);
    while (kedge_run_wait(second, 0, NULL) == KEDGE_ERROR_TIMEOUT) expect(says(second, "Run "));
    expect(says(second, i % 2 ? "Critical path" : "not traced"));
    finish(first);
    finish(second);
  }
}

Test(report, untraced_run_gives_what_is_known_and_how_to_get_the_rest) {
  kedge_view x = INTS("x");
  STEP("fails", KEDGE_HOST, .writes = x, .gate = gate_returning(7));
  STEP("step", KEDGE_DEVICE(0), .updates = x);
  kedge_run *run = submit(PLAN());
  expect_end(run, KEDGE_ERROR_CALLBACK);
  await_report(run, "has finished with KEDGE_ERROR_CALLBACK: callback \"fails\"");
  await_report(run, "400 bytes to devices, 400 bytes to the host");
  await_report(run, "`.trace = true`");
}

/* A busy machine can delay the rest by any time, so this asks only for the line on the path. */
Test(report, traced_run_has_the_slow_node_on_its_critical_path) {
  FOR_RANGE (i, 2) {
    kedge_place on = begin_side(i);
    gate_t *held = gate_closed();
    kedge_view x = INTS("x", KEDGE_PINNED);
    STEP("slow", on, .updates = x, .gate = held);
    STEP("quick", KEDGE_HOST, .updates = x);
    kedge_run *run = SUBMIT(PLAN(), .trace = true);
    await_arrival(held);
    uv_sleep(200);
    gate_open(held);
    finish(run);
    await_report(run, i ? "%  kernel \"slow\" on device 0\n" : "%  callback \"slow\" on the host\n");
  }
}

Test(report, traced_run_knows_that_an_untraced_one_held_its_worker) {
  NOT_IN_CHECK_MODE(NEEDS_WORKERS);
  USE_RUNTIME(.workers = 1);
  gate_t *held = gate_closed();
  STEP("hog", KEDGE_HOST, .writes = INTS("x"), .gate = held);
  kedge_run *hogging = submit(PLAN());
  await_arrival(held);
  new_graph();
  STEP("starved", KEDGE_HOST, .writes = INTS("y"));
  kedge_run *starving = SUBMIT(PLAN(), .trace = true);
  await_report(starving, "waits for a free worker");
  uv_sleep(200); /* to give the wait a share of the path */
  gate_open(held);
  finish(hogging);
  finish(starving);
  await_report(starving, "%  wait of callback \"starved\": no free worker\n");
}

Test(report, stream_that_cannot_be_written_is_an_error_and_spoils_no_run) {
  gate_t *held = new_gate();
  STEP("step", KEDGE_HOST, .writes = INTS("x"), .gate = held);
  kedge_plan *plan = PLAN();
  FILE *read_only = fmemopen(text, sizeof text, "r");
  expect_status(kedge_plan_write_dot(plan, read_only, &last_error), KEDGE_ERROR_IO);
  expect_mention("cannot write the picture");
  expect_status(kedge_plan_write_dot(NULL, read_only, &last_error), KEDGE_ERROR_INVALID);
  FOR_RANGE (traced, 2) {
    gate_close(held);
    kedge_run *run = SUBMIT(plan, .trace = traced);
    expect_status(kedge_run_write_report(run, read_only, &last_error), KEDGE_ERROR_IO);
    gate_open(held);
    finish(run);
    expect_status(kedge_run_write_report(run, read_only, &last_error), KEDGE_ERROR_IO);
    expect_mention("cannot write the report");
    expect_status(kedge_run_write_report(run, NULL, &last_error), KEDGE_ERROR_INVALID);
  }
  expect_status(kedge_run_write_report(NULL, read_only, &last_error), KEDGE_ERROR_INVALID);
  fclose(read_only);
}

static kedge_plan *inner_plan;
static kedge_run *inner_run;

static int submit_and_pend(kedge_task *task) {
  gate_t *gate = task->user;
  if (task->run_index) return 0;
  kedge_plan_submit(inner_plan, NULL, &inner_run, NULL);
  __atomic_store_n(&gate->tasks[0], task, __ATOMIC_SEQ_CST);
  return KEDGE_PENDING;
}

Test(report, names_a_pending_task_that_submitted_a_run_which_waits_for_its_own) {
  enum { SHARED_HOME, SAME_PLAN, UNRELATED, KINDS };
  FOR_RANGE (kind, KINDS) {
    begin_case("kind %d", kind);
    gate_t *outer = new_gate(), *inner = gate_closed();
    kedge_view x = INTS("x");
    KEDGE_ADD_CALLBACK(graph, .name = "outer", .call = submit_and_pend, .user = outer,
                       .args = KEDGE_ARGS(kedge_update(x)));
    kedge_plan *plan = PLAN();
    new_graph();
    STEP("inner", KEDGE_HOST, .updates = kind == SHARED_HOME ? add_again(x) : INTS("y"), .gate = inner);
    inner_plan = kind == SAME_PLAN ? plan : PLAN();
    kedge_run *run = submit(plan);
    kedge_task *task = await_task(outer, 0);
    await_report(run, "callback \"outer\" is pending");

    char circle[128];
    int sequence = 2 * kind + 1;
    snprintf(circle, sizeof circle,
             "Likely deadlock: callback \"outer\" of run %d submitted run %d, which waits for run %d.", sequence,
             sequence + 1, sequence);
    if (kind == UNRELATED) expect(!says(run, "deadlock") && !says(inner_run, "deadlock"));
    else expect_that(says(run, circle) && says(inner_run, circle), "no '%s' in:\n%s", circle, text);
    gate_open(inner);
    kedge_task_finish(task, 0);
    finish(run);
    finish(inner_run);
    kedge_run_release(inner_run);
  }
}

/* Hints about homes ---------------------------------------------------------------------------------------------- */

Test(report, advises_a_store_or_a_constant_for_homes_that_move_in_every_run) {
  FOR_RANGE (variant, 4) {
    kedge_place at = begin_home(variant % 2);
    kedge_view state = INTS("state", at, .rows = 2), weights = INTS("weights", at, .rows = 2);
    STEP("large", .reads = weights, .updates = state);
    STEP("small", .updates = INTS("counter", at));
    kedge_run *run = SUBMIT(PLAN(), .trace = variant / 2);
    finish(run);
    await_report(run, "Hint: buffer \"state\" goes to a device and back in every run, which moves 1.5 KiB");
    await_report(run, "keep it in a store; likewise 1 other, with 800 bytes\n");
    await_report(run, "Hint: buffer \"weights\" is uploaded in every run, which moves 800 bytes");
    await_report(run, "set `constant`\n");
  }
}

Test(report, gives_no_hint_for_a_home_that_the_host_uses_or_that_does_not_go_up) {
  kedge_view shown = INTS("shown"), loaded = INTS("loaded"), copied = INTS("copied"), scratch = SCRATCH("scratch");
  kedge_view in = EXTERNAL("in"), both = EXTERNAL("both");
  STEP("load", KEDGE_HOST, .writes = loaded);
  STEP("work", .reads = loaded, .updates = shown);
  STEP("show", KEDGE_HOST, .reads = shown);
  STEP("bound", .reads = in, .updates = both);
  STEP("output", .reads = INTS("constant", .constant = true), .writes = INTS("output"));
  STEP("resident", .updates = INTS("resident", KEDGE_DEVICE(0)));
  KEDGE_ADD_COPY(graph, .from = copied, .to = scratch);
  STEP("use", .updates = scratch);
  kedge_run *run = submit_bound(PLAN(), 0, binding(in, SPARE()), binding(both, SPARE()));
  finish(run);
  await_report(run, "Constants: 400 bytes kept on devices\n");
  expect_that(!says(run, "Hint"), "a hint in:\n%s", text);
}

/* Loops and branches --------------------------------------------------------------------------------------------- */

static int pend_in_iteration_3(kedge_task *task) {
  if (*(const size_t *)task->args[0].data != 3) return 0;
  __atomic_store_n(&((gate_t *)task->user)->tasks[0], task, __ATOMIC_SEQ_CST);
  return KEDGE_PENDING;
}

Test(report, chain_goes_into_bodies_and_names_the_iteration) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  gate_t *inside = new_gate(), *beside = gate_returning(KEDGE_PENDING), *spinning = gate_closed();
  kedge_view x = INTS("x");
  kedge_size i = KEDGE_BEGIN_LOOP(graph, .name = "two\nlines", .count = 5);
  KEDGE_BEGIN_IF(graph, .name = "choose", .condition = {.size = i, .is = KEDGE_EQUAL});
  kedge_begin_else(graph);
  KEDGE_ADD_CALLBACK(graph, .name = "fetch", .call = pend_in_iteration_3, .user = inside,
                     .args = KEDGE_ARGS(kedge_size_value(i), kedge_update(x)));
  kedge_end(graph);
  kedge_end(graph);
  STEP("save", KEDGE_HOST, .reads = x);
  STEP("apart", KEDGE_HOST, .writes = INTS("y"), .gate = beside);
  KEDGE_BEGIN_LOOP(graph, .name = "spin", .count = 2);
  STEP("held", KEDGE_DEVICE(0), .writes = SCRATCH("z"), .gate = spinning);
  kedge_end(graph);
  kedge_run *run = submit(PLAN());
  kedge_task *task = await_task(inside, 0);
  await_report(run, "Run 1 has not ended:\n"
                    "  callback \"save\" waits for\n"
                    "  loop \"two\\nlines\", in iteration 3, waits for\n"
                    "  the else of branch \"choose\" waits for\n"
                    "  callback \"fetch\" is pending");
  await_report(run, "\n  callback \"apart\" is pending");
  await_report(run, "\n  loop \"spin\", in iteration 0, is running\n");
  kedge_task_finish(task, 0);
  kedge_task_finish(await_task(beside, 0), 0);
  await_report(run, "has not ended:\n  loop \"spin\", in iteration 0, waits for\n"
                    "  kernel \"held\" on device 0 is launched, and not yet seen to end\n");
  gate_open(spinning);
  finish(run);
}

Test(report, finds_a_deadlock_through_a_body_that_the_chain_does_not_enter) {
  FOR_RANGE (submits_in_body, 2) {
    begin_case("submits in a body: %d", submits_in_body);
    gate_t *outer = new_gate(), *other = gate_returning(KEDGE_PENDING);
    kedge_view x = INTS("x"), y = INTS("y");
    if (submits_in_body) KEDGE_BEGIN_LOOP(graph, .count = 1);
    KEDGE_ADD_CALLBACK(graph, .name = "outer", .call = submit_and_pend, .user = outer,
                       .args = KEDGE_ARGS(kedge_update(x)));
    if (submits_in_body) kedge_end(graph);
    KEDGE_BEGIN_LOOP(graph, .count = 1);
    STEP("other", KEDGE_HOST, .updates = y, .gate = other);
    kedge_end(graph);
    STEP("last", KEDGE_HOST, .reads = y);
    inner_plan = PLAN();
    kedge_run *run = submit(inner_plan);
    kedge_task *tasks[] = {await_task(outer, 0), await_task(other, 0)};
    await_report(run, "Likely deadlock: callback \"outer\" of run ");
    other->result = 0;
    FOR_EACH (task, tasks) kedge_task_finish(*task, 0);
    finish(run);
    finish(inner_run);
    kedge_run_release(inner_run);
  }
}

Test(report, can_be_asked_at_any_moment_of_nested_loops) {
  kedge_view x = INTS("x");
  KEDGE_BEGIN_LOOP(graph, .count = 4);
  STEP("outer", KEDGE_HOST, .updates = x);
  KEDGE_BEGIN_LOOP(graph, .count = 20);
  STEP("inner", KEDGE_DEVICE(0), .updates = x);
  kedge_end(graph);
  kedge_end(graph);
  kedge_plan *plan = PLAN(.max_in_flight = 2);
  FOR_RANGE (i, 4) {
    kedge_run *first = submit(plan), *second = SUBMIT(plan, .trace = i % 2);
    while (kedge_run_wait(second, 0, NULL) == KEDGE_ERROR_TIMEOUT) expect(says(second, "Run "));
    expect(says(second, "loop #2: 80 iterations in all"));
    finish(first);
    finish(second);
  }
}

/* The callback keeps every device from running these loops. */
Test(report, lists_loops_and_branches_and_counts_what_each_iteration_moves) {
  kedge_view x = INTS("x", KEDGE_PINNED);
  kedge_size i = KEDGE_BEGIN_LOOP(graph, .name = "two\nlines %s", .count = 5);
  STEP("device", KEDGE_DEVICE(0), .updates = x);
  KEDGE_BEGIN_IF(graph, .name = "early", .condition = {.size = i, .is = KEDGE_LESS, .than = KEDGE_VALUE(2)});
  STEP("host", KEDGE_HOST, .reads = x);
  kedge_begin_else(graph);
  kedge_end(graph);
  kedge_end(graph);
  KEDGE_BEGIN_IF(graph, .name = "never", .condition = {.size = kedge_constant_size(graph, 0)});
  KEDGE_BEGIN_LOOP(graph, .name = "unreached", .count = 5);
  STEP("host", KEDGE_HOST, .writes = SCRATCH("y"));
  kedge_end(graph);
  kedge_end(graph);
  kedge_plan *plan = PLAN();
  FOR_RANGE (traced, 2) {
    kedge_run *run = SUBMIT(plan, .trace = traced);
    finish(run);
    await_report(run, "Loops and branches:\n  loop \"two\\nlines %s\": 5 iterations, driven by the host. ");
    await_report(run, "\n    branch \"early\": taken 2 times, and its else 3 times, driven by the host. ");
    await_report(run, "\n  branch \"never\": taken 0 times, ");
    await_report(run, "\n    loop \"unreached\": not reached.\n");
    await_report(run, ": 400 bytes to devices, 2.3 KiB to the host"); /* in each of five iterations, and at the end */
    await_report(run, traced ? "Critical path" : "Nodes: 7; ");
    expect_that(!says(run, "Hint"), "a hint for a home that a callback in a body reads:\n%s", text);
  }
}

Test(report, counts_a_window_and_not_its_bounds_in_each_iteration) {
  kedge_view from = INTS("from", KEDGE_DEVICE(0), 1 << 20), to = INTS("to", KEDGE_PINNED, 1 << 20);
  kedge_size i = KEDGE_BEGIN_LOOP(graph, .count = 10);
  KEDGE_ADD_COPY(graph, .from = elements_at(from, i, 2), .to = elements_at(to, i, 2));
  kedge_end(graph);
  kedge_run *run = submit(PLAN());
  finish(run);
  await_report(run, "0 bytes to devices, 80 bytes to the host");
}

Test(report, counts_the_loops_that_it_does_not_list) {
  FOR_RANGE (i, 70) {
    KEDGE_BEGIN_LOOP(graph, .count = 1);
    KEDGE_ADD_CALLBACK(graph, .call = do_nothing);
    kedge_end(graph);
  }
  kedge_run *run = submit(PLAN());
  finish(run);
  await_report(run, "\n  and 6 more, of which the host drove 6\n");
}

/* Each call ends before the next iteration begins, so each is on the path however busy the machine is. */
Test(report, critical_path_adds_up_a_nodes_iterations) {
  FOR_RANGE (i, 2) {
    kedge_place on = begin_side(i);
    gate_t *held = gate_closed();
    kedge_view x = INTS("x", KEDGE_PINNED);
    KEDGE_BEGIN_LOOP(graph, .name = "outer", .count = 2);
    KEDGE_BEGIN_LOOP(graph, .name = "inner", .count = 3);
    STEP("slow", on, .updates = x, .gate = held);
    STEP("quick", KEDGE_HOST, .updates = x);
    kedge_end(graph);
    kedge_end(graph);
    kedge_run *run = SUBMIT(PLAN(), .trace = true);
    await_arrival(held);
    uv_sleep(200); /* to give the node a share of the path */
    gate_open(held);
    finish(run);
    await_report(run, i ? "%  kernel \"slow\" on device 0 in loop \"inner\""
                        : "%  callback \"slow\" on the host in loop \"inner\", 6 times\n");
    await_report(run, "%  callback \"quick\" on the host in loop \"inner\", 6 times\n");
    await_report(run, "%  loop \"outer\": driven by the host\n");
    expect_eq(says(run, "\n  device 0: "), i);
    expect(!says(run, "pending"));
  }
}

Test(report, traced_run_counts_what_failed_in_a_body) {
  NOT_IN_CHECK_MODE(ADDS_OPERATIONS);
  kedge_view x = INTS("x");
  KEDGE_BEGIN_LOOP(graph, .count = 5);
  STEP("fails", KEDGE_HOST, .updates = x, .gate = gate_returning(7));
  STEP("skipped", KEDGE_HOST, .updates = x);
  kedge_end(graph);
  kedge_run *run = SUBMIT(PLAN(), .trace = true);
  expect_end(run, KEDGE_ERROR_CALLBACK);
  await_report(run, "of its operations 2 failed and 1 were skipped"); /* The loop has failed too. */
}

Test(report, gives_hints_for_the_homes_and_the_kernels_of_a_body) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  KEDGE_BEGIN_LOOP(graph, .count = 20);
  STEP("step", KEDGE_DEVICE(0), .reads = INTS("weights"), .updates = INTS("state"));
  kedge_end(graph);
  kedge_plan *plan = PLAN();
  kedge_run *run = submit(plan);
  finish(run);
  await_report(run, "Hint: buffer \"state\" goes to a device and back in every run, which moves 800 bytes");
  await_report(run, "Hint: buffer \"weights\" is uploaded in every run, which moves 400 bytes");
  expect_eq(says(run, "It has 1 kernel node, for 20 kernels in this run."), on_cuda() && !plans_are_prepared());
  must(kedge_plan_prepare(plan, &last_error));
  expect_eq(says(run, "Prepared: a replay has 1 launch in place of 1"), on_cuda());
}

Test(report, names_a_kernel_in_a_body_that_a_variable_holds_back) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  NEED_CUDA();
  static const char PTX[] =
      ".version 7.0\n.target sm_52\n.address_size 64\n.visible .global .align 4 .u32 offset;\n"
      ".visible .entry store_int(.param .u64 to, .param .u32 value) {\n"
      "  .reg .u32 %r;\n  ld.global.u32 %r, [offset];\n  st.global.u32 [offset], %r;\n  ret;\n}\n";
  use_devices(2);
  new_graph();
  KEDGE_BEGIN_LOOP(graph, .count = 2);
  KEDGE_ADD_KERNEL(graph,
                   .kernel = KEDGE_DESC(kedge_kernel, .name = "store_int", .image = PTX, .image_size = sizeof PTX),
                   .grid = {1}, .block = {1}, .args = KEDGE_ARGS(kedge_update(add_number("x", 0)), KEDGE_VALUE(1)));
  kedge_end(graph);
  kedge_run *run = submit(plan_prepared_if(true));
  finish(run);
  await_report(run, "No variant for kernel \"store_int\" (offset)");
  await_report(run, "Unplaced nodes of kernel \"store_int\" stay on device 0");
}

/* In iteration 2 it enqueues one fill more, which no patch of a CUDA Graph can add. */
static int fill_once_or_twice(kedge_task *task) {
  int failed = driver.set_ints(task->args[0].data, 1, 1, task->stream);
  return *(const size_t *)task->args[1].data == 2 ? driver.set_ints(task->args[0].data, 2, 1, task->stream) : failed;
}

/* Two runs are in flight, so that the body of each slot has a failure of its own. */
Test(report, adds_up_the_failed_replays_of_a_body_in_every_slot) {
  NOT_IN_CHECK_MODE(NEVER_REPLAYS);
  NEED_CUDA();
  driver_load();
  gate_t *held = gate_closed();
  kedge_size i = KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 3);
  KEDGE_ADD_ENQUEUE(graph, .name = "sort", .call = fill_once_or_twice, .replayable = true, .place = KEDGE_DEVICE(0),
                    .args = KEDGE_ARGS(kedge_write(SCRATCH("y", .count = 1)), kedge_size_value(i)));
  STEP("held", KEDGE_HOST, .writes = SCRATCH("x"), .gate = held);
  kedge_end(graph);
  kedge_plan *plan = PLAN(.max_in_flight = 2);
  kedge_run *first = submit(plan), *second = submit(plan);
  await_count(&held->arrivals, 2);
  gate_open(held);
  finish(first);
  finish(second);
  await_report(second, "The segment that starts with enqueue \"sort\" in loop \"solve\" could not be replayed 2 times");
}
