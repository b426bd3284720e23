/* Stores: data that stays on the devices between runs, sharded or replicated, and shared by plans. */
#include "suite.h"

SUITE_OPENED_BY(stores, fixture_open_devices);

enum { ROWS = 20, FIRST_THREE = 7, ROW_BYTES = COUNT * sizeof(int) };

#define STORE(...) make_store(KEDGE_DESC(kedge_store_desc, .name = "field", .type = KEDGE_I32, __VA_ARGS__))

static const struct {
  const char *name;
  kedge_store_desc desc;
} LAYOUTS[] = {
    {"sharded", {.type = KEDGE_I32, .count = COUNT, .rows = ROWS}},
    {"with halos", {.type = KEDGE_I32, .count = COUNT, .rows = ROWS, .halo = 2}},
    {"halos past a shard", {.type = KEDGE_I32, .count = COUNT, .rows = ROWS, .halo = 1000}},
    {"one row", {.element_size = sizeof(int), .count = COUNT, .halo = 3}},
    {"fewer rows than devices", {.type = KEDGE_I32, .count = COUNT, .rows = 2, .halo = 1}},
    {"on one device", {.type = KEDGE_I32, .count = COUNT, .rows = ROWS, .devices = 4}},
    {"replicated", {.type = KEDGE_I32, .count = COUNT, .rows = ROWS, .replicated = true}},
    {"replicated on two", {.type = KEDGE_I32, .count = COUNT, .rows = ROWS, .devices = 5, .replicated = true}},
};

/* The next two functions replace the global graph. */
static void load(kedge_store *store, const int *values) {
  new_graph();
  kedge_view all = kedge_add_store(graph, store), source = INTS("source", .count = all.count, .rows = all.rows);
  set_ints(source, values);
  KEDGE_ADD_COPY(graph, .from = source, .to = all);
  run_once(PLAN());
  new_graph();
}

static kedge_view saved(kedge_store *store) {
  new_graph();
  kedge_view all = kedge_add_store(graph, store);
  kedge_view target = INTS("saved", .count = all.count, .rows = all.rows, .stride = all.count + 1, .value = 9);
  KEDGE_ADD_COPY(graph, .from = all, .to = target);
  run_once(PLAN());
  new_graph();
  return target;
}

Test(stores, start_zeroed_and_are_loaded_and_saved_by_copies) {
  FOR_EACH (layout, LAYOUTS) {
    begin_case("%s", layout->name);
    kedge_store *store = make_store(&layout->desc);
    expect_all(saved(store), 0);
    load(store, ramp(1, ROWS * COUNT));
    expect_ints(saved(store), ramp(1, ROWS * COUNT));
  }
}

/* Every device reads all of it after each writer, so no halo or replica may go stale between plans. */
Test(stores, plans_see_each_others_writes_wherever_they_run) {
  FOR_EACH (layout, LAYOUTS) {
    begin_case("%s", layout->name);
    kedge_store *store = make_store(&layout->desc);
    kedge_view all = kedge_add_store(graph, store), seen[DEVICES];
    FOR_RANGE (i, DEVICES) {
      seen[i] = INTS("seen", .count = all.count, .rows = all.rows);
      STEP("reader", KEDGE_DEVICE(i), .reads = all, .writes = seen[i]);
    }
    kedge_plan *readers = PLAN();
    int expected = 0;
    FOR_RANGE (i, SIDES) {
      new_graph();
      STEP("writer", side(i), .updates = kedge_add_store(graph, store), .digit = i + 1);
      kedge_plan *writer = PLAN();
      FOR_RANGE (run, 2) {
        submit(writer);
        finish(submit(readers));
        expected = append_digit(expected, i + 1);
        FOR_EACH (copy, seen) expect_all(*copy, 10 * expected);
      }
    }
  }
}

Test(stores, plan_waits_for_an_earlier_plan_that_writes) {
  kedge_store *store = STORE(.count = COUNT, .rows = ROWS, .halo = 1);
  gate_t *writer = gate_closed(), *reader = new_gate();
  STEP("writer", KEDGE_HOST, .updates = kedge_add_store(graph, store), .digit = 4, .gate = writer);
  kedge_plan *writes = PLAN();
  new_graph();
  STEP("reader", .reads = kedge_rows(kedge_add_store(graph, store), ROWS - 1, 1), .gate = reader);
  kedge_plan *reads = PLAN();
  submit(writes);
  kedge_run *later = submit(reads);
  await_arrival(writer);
  expect_unfinished(later);
  expect_eq(reader->arrivals, 0);
  gate_open(writer);
  finish(later);
  expect_eq(reader->seen, 4);
}

static void expect_shards(kedge_store *store, uint64_t holders, size_t total) {
  size_t next = 0, share = total / __builtin_popcountll(holders);
  FOR_RANGE (i, kedge_device_count(runtime)) {
    size_t first = 99, count = 99;
    kedge_store_shard(store, KEDGE_DEVICE(i), &first, &count);
    if (holders >> i & 1) expect((first == next || !count) && (count == share || count == share + 1));
    else expect_eq(count, 0);
    next += count;
  }
  expect_eq(next, total);
}

Test(stores, shards_are_even_and_cover_it_in_order) {
  uint64_t all = UINT64_MAX >> (64 - kedge_device_count(runtime));
  expect_shards(STORE(.count = COUNT, .rows = ROWS, .halo = 2), all, ROWS);
  expect_shards(STORE(.count = COUNT, .rows = 7, .devices = 5), 5, 7);
  expect_shards(STORE(.count = COUNT, .rows = 2), all, 2);
  expect_shards(STORE(.count = COUNT), all, COUNT);

  size_t first = 99, count = 99;
  kedge_store_shard(STORE(.count = COUNT, .rows = ROWS, .replicated = true), KEDGE_DEVICE(2), &first, &count);
  expect(first == 0 && count == ROWS);
}

/* One kernel for each shard, from one store to the other. */
static kedge_plan *plan_stencil_step(kedge_store *from, kedge_store *to, bool placed) {
  new_graph();
  kedge_view source = kedge_add_store(graph, from), target = kedge_add_store(graph, to);
  FOR_RANGE (i, DEVICES) {
    size_t first, rows;
    kedge_store_shard(to, KEDGE_DEVICE(i), &first, &rows);
    add_stencil(source, target, first, rows, placed ? KEDGE_DEVICE(i) : 0);
  }
  return PLAN();
}

static kedge_plan *check_stencil(size_t halo, bool placed) {
  kedge_store *fields[2];
  kedge_plan *steps[2];
  FOR_EACH (field, fields) *field = STORE(.count = COUNT, .rows = ROWS, .devices = FIRST_THREE, .halo = halo);
  FOR_RANGE (i, 2) steps[i] = plan_stencil_step(fields[i], fields[1 - i], placed);
  int *expected = ramp(0, ROWS * COUNT);
  load(fields[0], expected);
  FOR_RANGE (i, 2 * RUNS) {
    submit(steps[i % 2]);
    expected = stencil_of(expected, COUNT, ROWS);
  }
  expect_ints(saved(fields[0]), expected);
  expect(describe(steps[0]).segments_replayed > 0 || check_mode_is_on());
  return steps[0];
}

Test(stores, stencil_step_moves_only_halo_rows_and_works_in_place) {
  FOR_RANGE (placed, 2) {
    begin_case("%s", placed ? "placed" : "unplaced");
    kedge_plan *plan = check_stencil(1, placed);
    expect_moved_between_devices(plan, 2 * (DEVICES - 1) * ROW_BYTES);
    expect_eq(describe(plan).device_memory, 0);
  }
}

Test(stores, view_that_reaches_past_the_halo_still_gets_its_data) {
  expect(describe(check_stencil(0, true)).device_memory > 0);
}

Test(stores, replicated_store_is_read_in_place_on_every_device) {
  kedge_store *store = STORE(.count = COUNT, .replicated = true);
  load(store, repeat(6, COUNT));
  kedge_view table = kedge_add_store(graph, store), results[DEVICES];
  FOR_RANGE (i, DEVICES) {
    results[i] = INTS("result", KEDGE_DEVICE(i));
    STEP("reader", KEDGE_DEVICE(i), .reads = table, .writes = results[i], .digit = i);
  }
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, RUNS) run_once(plan);
  FOR_RANGE (i, DEVICES) expect_all(results[i], 60 + i);
  expect_eq(describe(plan).transfers, 0);
}

Test(stores, one_store_added_twice_is_one_buffer) {
  kedge_store *store = STORE(.count = COUNT);
  STEP("first", KEDGE_HOST, .updates = kedge_add_store(graph, store), .digit = 1);
  STEP("second", .updates = kedge_add_store(graph, store), .digit = 2);
  run_once(PLAN());
  expect_all(saved(store), 12);
}

Test(stores, skipped_writer_leaves_the_store_as_it_was) {
  FOR_EACH (layout, LAYOUTS) {
    begin_case("%s", layout->name);
    kedge_store *store = make_store(&layout->desc);
    load(store, ramp(1, ROWS * COUNT));
    kedge_node failed = STEP("culprit", KEDGE_HOST, .gate = gate_returning(1));
    STEP("skipped", KEDGE_DEVICE(1), .writes = kedge_add_store(graph, store), .after = KEDGE_NODES(failed));
    expect_end(submit(PLAN()), KEDGE_ERROR_CALLBACK);
    expect_ints(saved(store), ramp(1, ROWS * COUNT));
  }
}

Test(stores, store_that_makes_no_sense_is_refused_by_name) {
  static const struct {
    kedge_store_desc desc;
    kedge_status status;
  } WRONG[] = {
      {{.name = "no element type", .count = 8}, KEDGE_ERROR_INVALID},
      {{.name = "type and size", .type = KEDGE_I32, .element_size = 4, .count = 8}, KEDGE_ERROR_INVALID},
      {{.name = "overflow", .type = KEDGE_I32, .count = 1UL << 32, .rows = 1UL << 32}, KEDGE_ERROR_INVALID},
      {{.name = "no such device", .type = KEDGE_I32, .count = 8, .devices = 1UL << 63}, KEDGE_ERROR_INVALID},
      {{.name = "vast", .type = KEDGE_I32, .count = 1UL << 48}, KEDGE_ERROR_NO_MEMORY},
  };
  FOR_EACH (wrong, WRONG) {
    kedge_store *store = NULL;
    expect_status(kedge_store_create(runtime, &wrong->desc, &store, &last_error), wrong->status);
    expect_named(wrong->desc.name);
    expect(!store);
  }

  STEP("reader", .reads = kedge_add_store(graph, STORE(.count = COUNT)));
  USE_RUNTIME(.device_count = 1);
  expect_refusal(KEDGE_ERROR_INVALID, NULL, "field");
}

/* Writing and reading a whole store ----------------------------------------------------------------------------------
 */

Test(stores, are_written_and_read_through_any_memory) {
  FOR_EACH (layout, LAYOUTS)
    FOR_RANGE (home, HOMES) {
      begin_case("%s, home %d", layout->name, home);
      kedge_store *store = make_store(&layout->desc);
      kedge_view all = kedge_add_store(graph, store), seen[DEVICES];
      kedge_view from = SPARE(.at = home_place(home), .rows = all.rows);
      kedge_view to = SPARE(.at = home_place(home), .rows = all.rows);
      set_ints(from, ramp(1, ROWS * COUNT));
      must(kedge_store_write(store, address_of(from), &last_error));
      must(kedge_store_read(store, address_of(to), &last_error));
      expect_ints(to, ramp(1, ROWS * COUNT));

      /* Each device reads its own halo or replica, which must be current too. */
      FOR_RANGE (i, DEVICES) {
        seen[i] = INTS("seen", KEDGE_DEVICE(i), .rows = all.rows);
        KEDGE_ADD_COPY(graph, .from = all, .to = seen[i]);
      }
      run_once(PLAN());
      FOR_EACH (copy, seen) expect_ints(*copy, ramp(1, ROWS * COUNT));
    }
}

typedef struct {
  kedge_store *store;
  int values[COUNT];
  bool writes;
  kedge_status status;
  kedge_error error;
} whole_copy_t;

static kedge_status copy_whole(void *context) {
  whole_copy_t *copy = context;
  copy->status = copy->writes ? kedge_store_write(copy->store, copy->values, &copy->error)
                              : kedge_store_read(copy->store, copy->values, &copy->error);
  return copy->status;
}

Test(stores, writing_and_reading_follow_the_runs_in_flight) {
  FOR_RANGE (writes, 2) {
    begin_case("%s", writes ? "write" : "read");
    whole_copy_t copy = {STORE(.count = COUNT, .halo = 1), .writes = writes};
    gate_t *held = gate_closed();
    STEP("held", KEDGE_HOST, .updates = kedge_add_store(graph, copy.store), .digit = 4, .gate = held);
    kedge_run *earlier = submit(PLAN());
    await_arrival(held);
    thread_call_t call;
    start_thread_call(&call, copy_whole, &copy);
    expect_unfinished(earlier);
    expect_eq(__atomic_load_n(&call.finished, __ATOMIC_SEQ_CST), 0);
    gate_open(held);
    expect_status(join_thread_call(&call), KEDGE_OK);
    expect_eq(copy.values[COUNT - 1], writes ? 0 : 4);
    expect_all(saved(copy.store), writes ? 0 : 4);
  }
}

static int copy_whole_in_callback(kedge_task *task) {
  copy_whole(task->user);
  return 0;
}

Test(stores, callback_cannot_write_or_read_one) {
  FOR_RANGE (variant, 4) {
    begin_case("variant %d", variant);
    whole_copy_t copy = {STORE(.count = COUNT), .values = {5}, .writes = variant % 2};
    KEDGE_ADD_CALLBACK(graph, .call = copy_whole_in_callback, .user = &copy, .on_loop = variant / 2);
    run_once(PLAN());
    last_error = copy.error;
    expect_status(copy.status, KEDGE_ERROR_DEADLOCK);
    expect_named("field");
    expect_eq(copy.values[0], 5);
    expect_all(saved(copy.store), 0);
  }
}

Test(stores, bad_write_or_read_is_refused_by_name) {
  int values[COUNT] = {0};
  kedge_store *store = STORE(.count = COUNT);
  expect_status(kedge_store_write(NULL, values, &last_error), KEDGE_ERROR_INVALID);
  expect_mention("kedge_store_write: the store is NULL");
  expect_status(kedge_store_read(store, NULL, &last_error), KEDGE_ERROR_INVALID);
  expect_mention("kedge_store_read of store \"field\": `to` is NULL");
  expect_status(kedge_store_write(store, NULL, NULL), KEDGE_ERROR_INVALID);
  expect_status(kedge_store_read(store, allocate(KEDGE_PINNED, ROW_BYTES - 1), &last_error), KEDGE_ERROR_INVALID);
  expect_mention("past the end of its allocation");
  expect_eq(last_error.node.graph, 0);

  must(kedge_store_write(STORE(.count = 0), NULL, &last_error));
  must(kedge_store_write(store, (char *)allocate(KEDGE_HOST, ROW_BYTES + 1) + 1, &last_error));

  USE_RUNTIME(.device_count = 1);
  store = STORE(.count = COUNT);
  forget(runtime);
  must(kedge_runtime_close(runtime));
  expect_status(kedge_store_read(store, values, &last_error), KEDGE_ERROR_CANCELLED);
  expect_mention("closed");
}
