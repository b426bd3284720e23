/* Constants: homes that are loaded once for all the plans that name them, and that nothing may write meanwhile. */
#include "suite.h"

#include <sys/mman.h>
#include <unistd.h>

SUITE_OPENED_BY(constants, fixture_open_devices);

enum { ROWS = 12, MIB_OF_INTS = (1 << 20) / sizeof(int) };

#define CONSTANT(...) INTS("weights", .constant = true, __VA_ARGS__)

static char text[1 << 14];

static const char *report_of(const kedge_run *run) {
  FILE *out = fmemopen(text, sizeof text, "w");
  must(kedge_run_write_report(run, out, &last_error));
  fclose(out);
  return text;
}

/* Runs the plan, and returns what its report says was loaded, such as "400 bytes", or "nothing". */
static const char *run_and_tell_load(kedge_plan *plan) {
  static const char WORDS[] = "this run loaded ";
  kedge_run *run = SUBMIT(plan, .trace = true);
  finish(run);
  char *amount = strstr(report_of(run), WORDS);
  if (!amount) return "nothing";
  *strchr(amount, '\n') = '\0';
  return amount + strlen(WORDS);
}

static void expect_load(kedge_plan *plan, const char *expected) {
  const char *amount = run_and_tell_load(plan);
  expect_that(strcmp(amount, expected) == 0, "the run loaded %s, not %s", amount, expected);
}
#define expect_load(...) HERE(expect_load(__VA_ARGS__))

static void destroy_plan(kedge_plan *plan) {
  forget(plan);
  kedge_plan_destroy(plan);
}

/* Adds a step that reads the view. Its result is ten times what it read. */
static kedge_view add_reader(kedge_view view, kedge_place on) {
  kedge_view result = INTS("result", KEDGE_PINNED, .count = view.count, .rows = view.rows);
  STEP("reader", on, .reads = view, .writes = result);
  return result;
}

static void expect_read(kedge_view result, kedge_view view) {
  int *expected = get_ints(view);
  FOR_RANGE (i, view.count * view.rows) expected[i] = append_digit(expected[i], 0);
  expect_ints(result, expected);
  set_all(result, 0);
}
#define expect_read(...) HERE(expect_read(__VA_ARGS__))

/* Loading once --------------------------------------------------------------------------------------------------- */

Test(constants, are_loaded_once_for_all_runs_and_plans) {
  FOR_RANGE (home, HOMES) {
    kedge_view weights = CONSTANT(.at = begin_home(home));
    set_ints(weights, ramp(1, COUNT));
    kedge_view result = add_reader(weights, KEDGE_DEVICE(0));
    kedge_plan *first = PLAN(.max_in_flight = 2);
    expect(describe(first).bytes_to_device == 0 && describe(first).bytes_between_devices == 0);
    expect_load(first, "400 bytes");
    FOR_RANGE (run, RUNS) {
      run_once(first);
      expect_read(result, weights);
    }
    expect_load(first, "nothing");

    new_graph();
    kedge_view part = kedge_slice(add_again(weights), 7, 50);
    result = add_reader(part, KEDGE_DEVICE(0));
    kedge_plan *second = PLAN();
    destroy_plan(first);
    expect_load(second, "nothing");
    expect_read(result, part);
  }
}

/* This breaks the promise, to show without the report's help that no later run reads the home. */
Test(constants, home_is_read_at_the_first_run_and_never_again) {
  NOT_IN_CHECK_MODE(FINDS_THIS_FAULT);
  kedge_view weights = CONSTANT(.value = 1), result = add_reader(weights, KEDGE_DEVICE(0));
  kedge_plan *plan = PLAN();
  set_all(weights, 2);
  FOR_RANGE (run, RUNS) {
    run_once(plan);
    expect_all(result, 20);
    set_all(weights, 3);
  }
}

Test(constants, go_only_to_the_devices_that_read_them_and_only_in_the_parts_read) {
  kedge_view weights = CONSTANT(.count = 2 * MIB_OF_INTS), results[4];
  set_ints(weights, ramp(1, weights.count));
  const kedge_view parts[] = {kedge_slice(weights, 0, 30), kedge_slice(weights, 20, 30),
                              kedge_slice(weights, MIB_OF_INTS, 25), kedge_slice(weights, 5, 25)};
  FOR_RANGE (i, LENGTH(parts)) results[i] = add_reader(parts[i], KEDGE_DEVICE(i == 3 ? 2 : 0));
  expect_load(PLAN(), "400 bytes");
  FOR_RANGE (i, LENGTH(parts)) expect_read(results[i], parts[i]);
}

Test(constants, later_plan_finds_each_of_many_scattered_copies) {
  enum { VIEWS = 20, STEP_INTS = 1 << 13 };
  kedge_view weights = SPARE(.constant = true, .count = VIEWS * STEP_INTS), results[VIEWS], parts[VIEWS];
  set_ints(weights, ramp(1, weights.count));
  FOR_RANGE (later, 2) {
    new_graph();
    kedge_view again = add_again(weights);
    FOR_RANGE (i, VIEWS) {
      parts[i] = kedge_slice(again, i * STEP_INTS + later, 10 - later);
      results[i] = add_reader(parts[i], KEDGE_DEVICE(i % DEVICES));
    }
    expect_load(PLAN(), later ? "nothing" : "800 bytes");
    FOR_RANGE (i, VIEWS) expect_read(results[i], parts[i]);
  }
}

Test(constants, copy_of_the_whole_outlasts_its_readers_while_a_plan_names_the_home) {
  kedge_view weights = CONSTANT(.value = 4);
  PLAN();
  FOR_RANGE (i, 2) {
    new_graph();
    kedge_view result = add_reader(add_again(weights), KEDGE_DEVICE(1));
    kedge_plan *one_off = PLAN();
    expect_load(one_off, i ? "nothing" : "400 bytes");
    expect_all(result, 40);
    destroy_plan(one_off);
  }
}

static int note_address(kedge_task *task) {
  *(void **)task->user = task->args[0].data;
  return 0;
}

Test(constants, are_read_in_place_by_callbacks_and_on_their_own_device) {
  NOT_IN_CHECK_MODE(MOVES_VIEWS);
  FOR_RANGE (home, HOMES) {
    kedge_place at = begin_home(home);
    kedge_view weights = CONSTANT(.at = at);
    void *seen = NULL;
    kedge_args args = KEDGE_ARGS(kedge_read(weights));
    if (at < KEDGE_DEVICE(0)) KEDGE_ADD_CALLBACK(graph, .call = note_address, .user = &seen, .args = args);
    else
      KEDGE_ADD_ENQUEUE(graph, .call = note_address, .cpu_call = note_address, .user = &seen, .args = args,
                        .place = at);
    expect_load(PLAN(), "nothing");
    expect(seen == address_of(weights));
  }
}

Test(constants, are_the_source_of_copy_nodes_without_an_upload) {
  kedge_view weights = CONSTANT(.rows = ROWS), on_device = INTS("on device", KEDGE_DEVICE(1), .rows = ROWS);
  kedge_view scratch = SCRATCH("scratch", .rows = ROWS), on_host = INTS("on host", .rows = ROWS);
  set_ints(weights, ramp(1, ROWS * COUNT));
  KEDGE_ADD_COPY(graph, .from = weights, .to = on_device);
  KEDGE_ADD_COPY(graph, .from = weights, .to = scratch);
  KEDGE_ADD_COPY(graph, .from = weights, .to = on_host);
  kedge_view result = add_reader(scratch, KEDGE_DEVICE(0));
  kedge_plan *plan = PLAN();
  expect_eq(describe(plan).bytes_to_device, 0);
  FOR_RANGE (run, RUNS) run_once(plan);
  expect_ints(on_device, ramp(1, ROWS * COUNT));
  expect_ints(on_host, ramp(1, ROWS * COUNT));
  expect_read(result, weights);
}

/* The home has several chunks, and on the driver's double the last device has no path to the first. */
Test(constants, large_home_with_gaps_reaches_every_device) {
  FOR_RANGE (home, HOMES) {
    kedge_view weights = CONSTANT(.at = begin_home(home), .count = 3001, .rows = 400, .stride = 3100);
    set_ints(weights, ramp(1, weights.count * weights.rows));
    const kedge_view parts[DEVICES] = {weights, area(weights, 2990, 11, 1, 399), area(weights, 1, 3000, 399, 1)};
    kedge_view results[DEVICES];
    FOR_RANGE (i, DEVICES) results[i] = add_reader(parts[i], KEDGE_DEVICE(i));
    kedge_plan *plan = PLAN(.max_in_flight = 3);
    FOR_RANGE (run, 2) submit(plan);
    run_once(plan);
    FOR_RANGE (i, DEVICES) expect_read(results[i], parts[i]);
  }
}

Test(constants, bytes_between_the_views_need_not_be_readable) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), ints = page / sizeof(int);
  char *pages = map_pages(3 * page);
  kedge_view weights = CONSTANT(.count = 3 * ints, .home = pages);
  set_all(weights, 6);
  expect_eq(mprotect(pages + page, page, PROT_NONE), 0);
  kedge_view first = add_reader(kedge_slice(weights, 0, ints), KEDGE_DEVICE(0));
  kedge_view last = add_reader(kedge_slice(weights, 2 * ints, ints), KEDGE_DEVICE(0));
  run_once(PLAN());
  expect_all(first, 60);
  expect_all(last, 60);
}

/* Returns where the kernel will put the address and the pitch that it is given. */
static const uint64_t *add_locator(kedge_arg access, kedge_view view) {
  uint64_t *seen = allocate(KEDGE_PINNED, 2 * sizeof *seen);
  kedge_view sighting = KEDGE_ADD_BUFFER(graph, .home = seen, .type = KEDGE_U64, .count = 2);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(locate), .grid = {1}, .block = {1}, .place = KEDGE_DEVICE(0),
                   .args = KEDGE_ARGS(access, kedge_pitch(view), kedge_write(sighting)));
  return seen;
}

/* The second plan finds its view inside the first plan's copy, which was laid out without knowing of it. */
Test(constants, copy_is_aligned_like_the_home_for_any_view) {
  enum { STRIDE = 133, ALIGNMENT = 256 };
  kedge_view weights = CONSTANT(.rows = ROWS, .stride = STRIDE);
  add_reader(area(weights, 3, 50, 1, ROWS - 1), KEDGE_DEVICE(0));
  run_once(PLAN());
  new_graph();
  kedge_view view = area(add_again(weights), 10, 20, 4, 5);
  const uint64_t *seen = add_locator(kedge_read(view), view);
  expect_load(PLAN(), "nothing");
  expect_eq(seen[0] % ALIGNMENT, (uintptr_t)address_of(view) % ALIGNMENT);
  expect_eq(seen[1] % ALIGNMENT, STRIDE * sizeof(int) % ALIGNMENT);
}

Test(constants, based_view_does_not_share_a_copy_with_another_pitch) {
  NOT_IN_CHECK_MODE(MOVES_VIEWS);
  kedge_view weights = CONSTANT(.rows = ROWS), tile = area(weights, 10, 20, 4, 5);
  const uint64_t *plain = add_locator(kedge_read(tile), tile);
  expect_load(PLAN(), "400 bytes");
  expect(plain[1] < COUNT * sizeof(int));
  const uint64_t *based = add_locator(kedge_based(kedge_read(tile), weights), tile);
  expect_load(PLAN(), "400 bytes");
  expect_eq(based[1], COUNT * sizeof(int));
  expect_eq(plain[0] - based[0], (4 * COUNT + 10) * sizeof(int));
}

Test(constants, node_that_clobbers_one_does_not_get_the_shared_copy) {
  kedge_view weights = CONSTANT();
  const uint64_t *shared = add_locator(kedge_read(weights), weights);
  run_once(PLAN());
  new_graph();
  kedge_view again = add_again(weights);
  void *own = NULL;
  KEDGE_ADD_ENQUEUE(graph, .call = note_address, .cpu_call = note_address, .user = &own, .place = KEDGE_DEVICE(0),
                    .args =
                        KEDGE_ARGS(kedge_read(kedge_slice(again, 0, 50)), kedge_clobber(kedge_slice(again, 50, 1))));
  run_once(PLAN());
  expect(own && (uintptr_t)own != shared[0]);
}

Test(constants, preparing_loads_them) {
  FOR_RANGE (home, HOMES) {
    kedge_view weights = CONSTANT(.at = begin_home(home), .value = 5), result = add_reader(weights, KEDGE_DEVICE(0));
    kedge_plan *plan = PLAN();
    must(kedge_plan_prepare(plan, &last_error));
    run_once(plan);
    expect_all(result, 50);
    new_graph();
    add_reader(add_again(weights), KEDGE_DEVICE(1));
    plan = PLAN();
    must(kedge_plan_prepare(plan, &last_error));
    expect_load(plan, "nothing");
  }
}

typedef struct {
  const int *home;
  int seen[40];
} sharer_t;

static kedge_status plan_and_run_in_turn(void *context) {
  sharer_t *sharer = context;
  kedge_status status = KEDGE_OK;
  for (size_t i = 0; i < LENGTH(sharer->seen) && !status; i++) {
    kedge_graph *own = kedge_graph_create();
    kedge_view weights =
        KEDGE_ADD_BUFFER(own, .home = sharer->home, .type = KEDGE_I32, .count = COUNT, .constant = true);
    kedge_view kept =
        KEDGE_ADD_BUFFER(own, .scratch = true, .type = KEDGE_I32, .count = COUNT - i % 3, .place = KEDGE_DEVICE(i % 2));
    KEDGE_ADD_COPY(own, .from = kedge_slice(weights, 0, kept.count), .to = kept);
    KEDGE_ADD_COPY(own, .from = kedge_slice(kept, i, 1),
                   .to = KEDGE_ADD_BUFFER(own, .home = &sharer->seen[i], .type = KEDGE_I32, .count = 1));
    status = kedge_graph_run(own, runtime, NULL);
    kedge_graph_destroy(own);
  }
  return status;
}

Test(constants, threads_may_make_and_destroy_plans_of_one_at_once) {
  const int *home = ramp(1, COUNT);
  sharer_t sharers[] = {{home}, {home}, {home}};
  thread_call_t calls[LENGTH(sharers)];
  FOR_RANGE (i, LENGTH(calls)) start_thread_call(&calls[i], plan_and_run_in_turn, &sharers[i]);
  FOR_EACH (call, calls) expect_status(join_thread_call(call), KEDGE_OK);
  FOR_EACH (sharer, sharers) expect(memcmp(sharer->seen, home, sizeof sharer->seen) == 0);
}

/* Memory --------------------------------------------------------------------------------------------------------- */

Test(constants, stream_if_they_do_not_fit_the_limit) {
  enum { TILE = 1024, TILE_BYTES = TILE * sizeof(int) };
  static const struct {
    size_t limit, streamed_tiles;
  } CASES[] = {{4, ROWS}, {ROWS, ROWS}, {ROWS + 4, 0}}; /* In the second, the copy would leave no room for a result. */
  FOR_EACH (test, CASES) {
    begin_case("a limit of %zu tiles", test->limit);
    int *home = (int *)map_pages(ROWS * TILE_BYTES);
    kedge_view weights = CONSTANT(.count = TILE, .rows = ROWS, .home = home), results[ROWS];
    set_ints(weights, ramp(1, ROWS * TILE));
    FOR_RANGE (i, ROWS) results[i] = add_reader(kedge_rows(weights, i, 1), KEDGE_DEVICE(0));
    kedge_plan *plan = PLAN(.memory_limit = test->limit * TILE_BYTES);
    expect_eq(describe(plan).bytes_to_device, test->streamed_tiles * TILE_BYTES);
    expect(describe(plan).device_memory <= test->limit * TILE_BYTES);
    expect(test->streamed_tiles || describe(plan).device_memory > ROWS * TILE_BYTES);
    kedge_run *run = submit(plan);
    finish(run);
    FOR_RANGE (i, ROWS) expect_read(results[i], kedge_rows(weights, i, 1));
    expect_eq(strstr(report_of(run), "\"weights\" is constant, but is uploaded") != NULL, test->streamed_tiles > 0);
  }
}

Test(constants, some_stay_if_not_all_fit_and_a_shared_copy_costs_nothing) {
  enum { TILE = 1024, TILE_BYTES = TILE * sizeof(int), LIMIT = 9 * TILE_BYTES };
  kedge_view tiles[ROWS];
  FOR_RANGE (i, ROWS) {
    tiles[i] = CONSTANT(.count = TILE, .home = map_pages(TILE_BYTES));
    add_reader(tiles[i], KEDGE_DEVICE(0));
  }
  kedge_plan *crowded = PLAN(.memory_limit = LIMIT);
  expect_eq(describe(crowded).bytes_to_device, (ROWS - 4) * TILE_BYTES);
  expect(describe(crowded).device_memory <= LIMIT);
  PLAN();
  expect_eq(describe(PLAN(.memory_limit = LIMIT)).bytes_to_device, 0);
}

Test(constants, memory_is_given_back_with_the_last_plan) {
  if (on_cuda()) cr_skip("other processes change how much of a GPU is free");
  kedge_view weights = CONSTANT(.count = MIB_OF_INTS);
  STEP("reader", KEDGE_DEVICE(0), .reads = weights);
  size_t before = describe_device(0).free_memory;
  kedge_plan *first = PLAN(), *second = PLAN();
  size_t taken = before - describe_device(0).free_memory;
  expect(taken >= 1 << 20 && taken < 2 << 20);
  destroy_plan(first);
  expect_eq(describe_device(0).free_memory, before - taken);
  destroy_plan(second);
  expect_eq(describe_device(0).free_memory, before);
}

/* Writes --------------------------------------------------------------------------------------------------------- */

Test(constants, graph_that_writes_one_is_refused) {
  STEP("writer", .writes = CONSTANT());
  expect_refusal(KEDGE_ERROR_INVALID, "writer", "weights");
  expect_mention("constant");
  STEP("writer", KEDGE_HOST, .updates = kedge_slice(CONSTANT(), 3, 1));
  expect_refusal(KEDGE_ERROR_INVALID, "writer", "weights");
  STEP("writer", .sums = CONSTANT());
  expect_refusal(KEDGE_ERROR_INVALID, "writer", "weights");
  KEDGE_ADD_FILL(graph, .name = "writer", .to = CONSTANT());
  expect_refusal(KEDGE_ERROR_INVALID, "writer", "weights");
  KEDGE_ADD_COPY(graph, .name = "writer", .from = INTS("x"), .to = CONSTANT());
  expect_refusal(KEDGE_ERROR_INVALID, "writer", "weights");
  STEP("writer", .writes = INTS("alias", .home = address_of(CONSTANT())));
  expect_refusal(KEDGE_ERROR_INVALID, "alias", "weights");
}

Test(constants, only_a_fixed_home_can_be_one) {
  FOR_RANGE (external, 2) {
    KEDGE_ADD_BUFFER(graph, .name = "weights", .scratch = !external, .external = external, .type = KEDGE_I32,
                     .count = 1, .constant = true);
    expect_refusal(KEDGE_ERROR_INVALID, NULL, "weights");
    expect_mention(external ? "is external" : "is scratch");
  }
}

static void expect_refused_as_constant(kedge_plan *plan, const kedge_run_desc *desc) {
  expect_status(kedge_plan_submit(plan, desc, NULL, &last_error), KEDGE_ERROR_INVALID);
  expect_named("weights");
  expect_mention("constant");
}

Test(constants, other_writers_are_refused_until_the_last_plan_is_destroyed) {
  kedge_view x = INTS("x", .value = 1);
  STEP("writer", .updates = x, .digit = 2);
  kedge_plan *older = PLAN();
  run_once(older);
  new_graph();
  kedge_view external = EXTERNAL("external");
  STEP("writer", .updates = external, .digit = 3);
  kedge_plan *binder = PLAN();
  const kedge_binding bound = binding(external, x);
  const kedge_run_desc *bound_run = KEDGE_DESC(kedge_run_desc, .bindings = &bound, .binding_count = 1);

  new_graph();
  kedge_view result = add_reader(CONSTANT(.home = address_of(x)), KEDGE_DEVICE(0));
  kedge_graph *reading = graph;
  kedge_plan *readers[] = {PLAN(), PLAN()};
  FOR_EACH (reader, readers) {
    finish(submit(*reader));
    expect_all(result, 120);
    expect_refused_as_constant(older, NULL);
    expect_refused_as_constant(binder, bound_run);
    new_graph();
    STEP("writer", .writes = kedge_slice(add_again(x), COUNT - 1, 1));
    expect_refusal(KEDGE_ERROR_INVALID, "x", "weights");
    destroy_plan(*reader); /* The handle of its run is not released, and must not keep the home constant. */
  }
  run_once(older);
  finish(submit_with(binder, bound_run));
  graph = reading;
  run_once(PLAN());
  expect_all(result, 12230);
}

Test(constants, bytes_beside_one_and_in_its_gaps_may_be_written) {
  kedge_view all = INTS("all", .rows = ROWS, .value = 1);
  kedge_graph *writing = graph;
  new_graph();
  kedge_view left = CONSTANT(.count = 40, .rows = ROWS - 1, .stride = COUNT, .home = address_of(all));
  kedge_view result = add_reader(left, KEDGE_DEVICE(0));
  kedge_plan *reader = PLAN();
  graph = writing;
  STEP("right", .updates = kedge_slice(all, 40, COUNT - 40), .digit = 2);
  STEP("below", .reads = kedge_rows(all, 0, 1), .writes = kedge_rows(all, ROWS - 1, 1));
  submit(PLAN());
  run_once(reader);
  expect_all(result, 10);
  STEP("inside", .updates = area(all, 39, 2, ROWS - 2, 1));
  expect_refusal(KEDGE_ERROR_INVALID, "all", "weights");
}

Test(constants, earlier_run_that_writes_the_home_comes_first) {
  FOR_RANGE (variant, 2 * SIDES * HOMES) {
    begin_case("variant %d", variant);
    gate_t *held = gate_closed();
    kedge_view x = INTS("x", home_place(variant % HOMES), .value = 1);
    STEP("writer", side(variant / HOMES % SIDES), .updates = x, .digit = 2, .gate = held);
    kedge_plan *writer = PLAN();
    new_graph();
    kedge_view result = add_reader(CONSTANT(.at = home_place(variant % HOMES), .home = address_of(x)), KEDGE_DEVICE(1));
    /* A GPU may not allocate while a kernel waits at a gate, so this leaves all that the plan needs in the pool. */
    kedge_plan *rehearsal = PLAN();
    must(kedge_plan_prepare(rehearsal, &last_error));
    destroy_plan(rehearsal);

    submit(writer);
    await_arrival(held);
    kedge_plan *reader = PLAN();
    if (variant >= SIDES * HOMES) must(kedge_plan_prepare(reader, &last_error));
    kedge_run *run = submit(reader);
    expect_unfinished(run);
    gate_open(held);
    finish(run);
    expect_all(result, 120);
  }
}

Test(constants, first_load_follows_the_streams_of_its_run) {
  NEED_CUDA();
  driver_enter(0);
  gate_t *held = gate_closed();
  kedge_view weights = CONSTANT(.at = KEDGE_PINNED, .value = 1), result = add_reader(weights, KEDGE_DEVICE(0));
  kedge_plan *plan = PLAN();
  kedge_stream stream = host_stream(NON_BLOCKING_STREAM);
  host_step(stream, weights, 2, held);
  kedge_run *run = SUBMIT(plan, .after = &stream, .after_count = 1);
  expect_unfinished(run);
  gate_open(held);
  finish(run);
  expect_all(result, 120);
}

Test(constants, run_of_a_destroyed_plan_keeps_the_old_bytes_and_a_new_plan_gets_the_new) {
  gate_t *held = gate_closed();
  kedge_view weights = CONSTANT(.value = 1), old_result = INTS("old"), x = SPARE(.home = address_of(weights));
  kedge_node first = STEP("first", KEDGE_HOST, .gate = held);
  STEP("reader", KEDGE_DEVICE(0), .reads = weights, .writes = old_result, .after = KEDGE_NODES(first));
  kedge_plan *old = PLAN();
  submit(old);
  await_arrival(held);
  destroy_plan(old);
  new_graph();
  STEP("writer", KEDGE_HOST, .updates = add_again(x), .digit = 2);
  submit(PLAN());
  new_graph();
  kedge_view new_result = add_reader(add_again(weights), KEDGE_DEVICE(0));
  kedge_run *last = submit(PLAN());
  gate_open(held);
  finish(last);
  expect_all(old_result, 10);
  expect_all(new_result, 120);
}

Test(constants, check_mode_finds_a_changed_home) {
  USE_RUNTIME(.workers = WORKERS, .check = true);
  kedge_view weights = CONSTANT(.rows = ROWS, .stride = COUNT + 3, .value = 1), part = area(weights, 5, 50, 2, 8);
  kedge_view result = add_reader(part, KEDGE_DEVICE(0)), changed = area(weights, 17, 1, 6, 1);
  kedge_plan *plan = PLAN(.max_in_flight = 2);
  FOR_RANGE (round, 2) {
    submit(plan);
    run_once(plan);
    expect_read(result, part);
    set_all(changed, 2);
    expect_end(submit(plan), KEDGE_ERROR_CHECK);
    expect_named("weights");
    expect_mention("offset 17 of row 6");
    set_all(changed, 1);
  }
}

/* Cancels and failures ------------------------------------------------------------------------------------------- */

/* The only worker is held, so the first run has claimed the load, and the others wait for it. */
Test(constants, cancel_needs_no_worker_and_leaves_the_load_to_the_next_run) {
  FOR_RANGE (cancelled, 4) {
    begin_case("cancelled: mask %d", cancelled);
    USE_RUNTIME(.workers = 1);
    gate_t *held = gate_closed();
    STEP("hog", KEDGE_HOST, .gate = held);
    kedge_plan *hog = PLAN(), *plans[3];
    kedge_view weights = SPARE(.constant = true, .value = 7), results[3];
    FOR_RANGE (i, 3) {
      new_graph();
      results[i] = add_reader(add_again(weights), KEDGE_DEVICE(0));
      plans[i] = PLAN();
    }
    submit(hog);
    await_arrival(held);
    kedge_run *runs[3];
    FOR_RANGE (i, 3) runs[i] = submit(plans[i]);
    FOR_RANGE (i, 3) expect(strstr(report_of(runs[i]), "waits for its constants to be loaded"));
    FOR_RANGE (i, 3) {
      if (!(cancelled >> i & 1)) continue;
      kedge_run_cancel(runs[i]);
      expect_end(runs[i], KEDGE_ERROR_CANCELLED);
    }
    gate_open(held);
    FOR_RANGE (i, 3) {
      expect_end(runs[i], cancelled >> i & 1 ? KEDGE_ERROR_CANCELLED : KEDGE_OK);
      expect_all(results[i], cancelled >> i & 1 ? 0 : 70);
      run_once(plans[i]);
      expect_all(results[i], 70);
    }
  }
}

static int cancel_run(kedge_task *task) {
  kedge_run_cancel(*(kedge_run **)task->user);
  return 0;
}

/* Plans take turns on the only worker, so the callback cancels the run between two chunks of its load. */
Test(constants, load_that_is_cancelled_half_way_is_finished_by_the_next_run) {
  USE_RUNTIME(.workers = 1);
  gate_t *held = gate_closed();
  kedge_run *loading = NULL;
  STEP("hog", KEDGE_HOST, .gate = held);
  kedge_plan *hog = PLAN();
  new_graph();
  KEDGE_ADD_CALLBACK(graph, .call = cancel_run, .user = &loading);
  kedge_plan *canceller = PLAN();
  new_graph();
  kedge_view weights = CONSTANT(.count = MIB_OF_INTS, .rows = 16);
  set_ints(weights, ramp(1, weights.count * weights.rows));
  STEP("whole", KEDGE_DEVICE(0), .reads = weights);
  kedge_view column = kedge_slice(weights, 9, 1), result = add_reader(column, KEDGE_DEVICE(0));
  kedge_plan *plan = PLAN();

  submit(hog);
  await_arrival(held);
  loading = submit(plan);
  submit(canceller);
  gate_open(held);
  expect_end(loading, KEDGE_ERROR_CANCELLED);
  expect(strcmp(run_and_tell_load(plan), "nothing") != 0);
  expect_read(result, column);
  expect_load(plan, "nothing");
}

#ifdef KEDGE_TEST_DOUBLE
/* The second sweep reads each tile again, so the tiles must be evicted in between. */
Test(constants, stream_if_they_are_larger_than_the_device) {
  NOT_IN_CHECK_MODE(MOVES_VIEWS);
  enum { TILES = 16, FREE_TILES = 6 };
  kedge_view weights = CONSTANT(.at = KEDGE_PINNED, .count = MIB_OF_INTS, .rows = TILES), results[2 * TILES];
  kedge_view turn = kedge_add_token(graph, "turn");
  set_ints(weights, ramp(1, weights.count * TILES));
  FOR_RANGE (i, 2 * TILES) {
    results[i] = INTS("result", KEDGE_PINNED);
    STEP("reader", KEDGE_DEVICE(0), .reads = kedge_rows(weights, i % TILES, 1), .writes = results[i],
         .also = KEDGE_ARGS(kedge_update(turn)));
  }
  double_leave_free(0, FREE_TILES << 20);
  kedge_plan *plan = PLAN();
  expect(describe(plan).bytes_to_device > TILES << 20);
  FOR_RANGE (run, RUNS) run_once(plan);
  FOR_RANGE (i, 2 * TILES) expect_read(results[i], area(weights, 0, COUNT, i % TILES, 1));
}

Test(constants, stream_if_the_device_has_less_room_than_it_said) {
  enum { OUT_OF_MEMORY = 2 };
  kedge_view result = add_reader(CONSTANT(.value = 2), KEDGE_DEVICE(0));
  kedge_runtime_trim(runtime); /* With spares to free, the pool would try the allocation again. */
  double_fail_named_call("cuMemAlloc", 1, OUT_OF_MEMORY);
  kedge_plan *plan = PLAN();
  run_once(plan);
  expect_all(result, 20);
  expect_eq(describe(plan).bytes_to_device, COUNT * sizeof(int));
}

Test(constants, load_that_fails_fails_only_its_own_run) {
  enum { DRIVER_ERROR = 801 }; /* CUDA_ERROR_NOT_SUPPORTED */
  FOR_RANGE (home, HOMES) {
    kedge_view weights = CONSTANT(.at = begin_home(home), .value = 3), result = add_reader(weights, KEDGE_DEVICE(0));
    kedge_plan *plan = PLAN(.max_in_flight = 2);
    double_fail_named_call("cuMemcpyAsync", 1, DRIVER_ERROR);
    kedge_run *failing = submit(plan), *next = submit(plan);
    expect_end(failing, KEDGE_ERROR_DRIVER);
    expect_named("weights");
    expect_eq(last_error.code, DRIVER_ERROR);
    finish(next);
    expect_all(result, 30);
  }
}
#endif

/* Looking inside ------------------------------------------------------------------------------------------------- */

Test(constants, picture_names_those_that_a_node_reads) {
  add_reader(CONSTANT(), KEDGE_DEVICE(0));
  FILE *out = fmemopen(text, sizeof text, "w");
  must(kedge_plan_write_dot(PLAN(), out, &last_error));
  fclose(out);
  expect(strstr(text, "reads constant buffer") && strstr(text, "weights"));
  expect(!strstr(text, "transfer of \\\"weights"));
}
