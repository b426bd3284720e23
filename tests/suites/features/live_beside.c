/* Live graphs beside the other features. */
#include "suite.h"

static void open_in_context(void) {
  fixture_open_devices();
  if (on_cuda()) driver_enter(0);
}

SUITE_OPENED_BY(live_beside, open_in_context);

Test(live_beside, copies_fills_and_reductions_between_any_homes) {
  FOR_RANGE (i, HOME_PAIRS) {
    const place_pair_t at = begin_homes(i);
    OPEN_LIVE();
    kedge_view from = INTS("from", at.first), to = INTS("to", at.second, .rows = 2), scratch = SCRATCH("scratch");
    KEDGE_ADD_FILL(graph, .to = from, .value = KEDGE_VALUE(10));
    FOR_RANGE (j, SIDES) STEP("add", side(j), .sums = from, .digit = 1 + j);
    KEDGE_ADD_COPY(graph, .from = from, .to = kedge_rows(to, 0, 1));
    KEDGE_ADD_COPY(graph, .from = kedge_rows(to, 0, 1), .to = scratch);
    STEP("between", .updates = scratch, .digit = 7);
    KEDGE_ADD_COPY(graph, .from = scratch, .to = kedge_rows(to, 1, 1));
    KEDGE_ADD_FILL(graph, .to = from);
    end_live(KEDGE_OK);
    expect_all(from, 0);
    expect_all(kedge_rows(to, 0, 1), 16);
    expect_all(kedge_rows(to, 1, 1), 167);
  }
}

Test(live_beside, loop_branch_and_computed_window_are_nodes_whose_plans_are_reused) {
  enum { ROUNDS = 4 };
  FOR_RANGE (i, SIDES) {
    const kedge_place on = begin_side(i);
    OPEN_LIVE();
    kedge_view counter = add_number("counter", 0), marks = INTS("marks", .count = 16), taken = add_number("taken", 0);
    kedge_view at_counter = elements_at(marks, size_in(counter, 15), 1);
    FOR_RANGE (round, ROUNDS) {
      KEDGE_BEGIN_LOOP(graph, .count = 100,
                       .condition = {.view = counter, .is = KEDGE_LESS, .than = KEDGE_VALUE(3 * round + 3)});
      add_increment(on, counter, 1);
      kedge_end(graph);
      add_increment(on, at_counter, round + 1);
      KEDGE_BEGIN_IF(graph, .condition = {.view = counter, .is = KEDGE_EQUAL, .than = KEDGE_VALUE(6)});
      add_increment(on, taken, 100);
      kedge_begin_else(graph);
      add_increment(on, taken, 1);
      kedge_end(graph);
      expect_acquired(counter, 3 * round + 3);
      must(await_access(kedge_read(taken)));
      must(await_access(kedge_read(marks)));
    }
    expect_that(describe_live().hits >= 3 * (ROUNDS - 1), "%s", live_report());
    end_live(KEDGE_OK);
    expect_all(taken, 103);
    expect_ints(marks, (int[16]){[3] = 1, [6] = 2, [9] = 3, [12] = 4});
  }
}

Test(live_beside, sizes_and_windows_that_are_still_named_outlast_a_flood_of_others) {
  OPEN_LIVE();
  kedge_view x = INTS("x", .count = 4);
  kedge_view kept = elements_at(x, kedge_constant_size(graph, 1), 1),
             forgotten = elements_at(x, kedge_constant_size(graph, 2), 1);
  FOR_RANGE (round, 8) {
    FOR_RANGE (i, 1 << 14) kedge_constant_size(graph, (size_t)i);
    add_increment(0, kept, 1);
  }
  expect_acquired(kedge_slice(x, 1, 1), 8);
  add_increment(0, forgotten, 1);
  end_live(KEDGE_ERROR_INVALID);
  expect_mention("expired");
}

Test(live_beside, stencil_on_stores_keeps_halos_and_a_store_is_free_once_dropped) {
  enum { ROWS = 12, STEPS = 4 };
  FOR_RANGE (is_sharded, 2) {
    begin_case("sharded: %d", is_sharded);
    kedge_store *stores[2];
    FOR_EACH (store, stores)
      *store = make_store(KEDGE_DESC(kedge_store_desc, .name = "field", .type = KEDGE_I32, .count = COUNT, .rows = ROWS,
                                     .halo = 1, .devices = is_sharded ? 7 : 1));
    int *expected = ramp(1, COUNT * ROWS), *found = repeat(0, COUNT * ROWS);
    must(kedge_store_write(stores[0], expected, &last_error));
    OPEN_LIVE();
    FOR_RANGE (step, STEPS) {
      FOR_RANGE (part, DEVICES)
        add_stencil(kedge_add_store(graph, stores[step % 2]), kedge_add_store(graph, stores[1 - step % 2]),
                    part * ROWS / DEVICES, ROWS / DEVICES, 0);
      expected = stencil_of(expected, COUNT, ROWS);
      if (step == 1) kedge_graph_flush(graph);
    }
    expect_status(kedge_store_read(stores[0], found, &last_error), KEDGE_ERROR_INVALID);
    expect_mention("in use by a live graph");
    KEDGE_DROP_BUFFER(graph, .buffer = kedge_add_store(graph, stores[0]));
    must(kedge_store_read(stores[0], found, &last_error));
    expect(!memcmp(found, expected, sizeof(int[COUNT * ROWS])));
    end_live(KEDGE_OK);
  }
}

Test(live_beside, mirror_keeps_the_alignment_and_the_pitch_of_its_home) {
  int *home = (int *)allocate(KEDGE_HOST, 4096) + 3;
  uint64_t found[2];
  OPEN_LIVE();
  kedge_view x = INTS("x", .home = home, .count = 50, .rows = 4, .stride = 57), part = area(x, 5, 20, 1, 2);
  kedge_view out = KEDGE_ADD_BUFFER(graph, .home = found, .type = KEDGE_U64, .count = 2);
  KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(locate), .grid = {1}, .block = {1},
                   .args = KEDGE_ARGS(kedge_based(kedge_read(part), x), kedge_pitch(part), kedge_write(out)));
  end_live(KEDGE_OK);
  expect_eq(found[0] % 16, (uintptr_t)home % 16);
  expect_eq(found[1], 57 * sizeof(int));
}

static int note_thread_and_ticket(kedge_task *task) {
  uint64_t *seen = task->user;
  seen[0] = (uintptr_t)uv_thread_self();
  seen[1] = task->ticket;
  return task->run_user || task->run_index;
}

Test(live_beside, callback_gets_its_own_user_and_ticket_and_can_run_on_the_loop) {
  uint64_t tickets = 5, seen[3][2];
  OPEN_LIVE();
  kedge_view token = kedge_add_token(graph, NULL);
  FOR_RANGE (i, 3)
    KEDGE_ADD_CALLBACK(graph, .call = note_thread_and_ticket, .user = seen[i], .tickets = &tickets, .on_loop = true,
                       .args = KEDGE_ARGS(kedge_update(token)));
  end_live(KEDGE_OK);
  FOR_RANGE (i, 3) expect(seen[i][0] == (uintptr_t)uv_thread_self() && seen[i][1] == 5U + i);
}

/* Library calls ---------------------------------------------------------------------------------------------------- */

static int open_state(void *stream, void *user, void **state) {
  (void)stream;
  *state = user;
  return __atomic_fetch_add(&((gate_t *)user)->arrivals, 1, __ATOMIC_SEQ_CST) < 0;
}

static void close_state(void *state) { __atomic_fetch_add(&((gate_t *)state)->cancels, 1, __ATOMIC_SEQ_CST); }

static int copy_by_library(kedge_task *task) {
  size_t bytes = task->args[0].count * sizeof(int);
  if (task->stream) return !task->state || driver.copy(task->args[1].data, task->args[0].data, bytes, task->stream);
  memcpy(task->args[1].data, task->args[0].data, bytes);
  return 0;
}

/* Each round has another size, and so another plan. */
Test(live_beside, stream_states_are_shared_among_chunks_and_closed_with_the_graph) {
  enum { ROUNDS = 60 };
  FOR_RANGE (replayable, 2) {
    begin_case("replayable: %d", replayable);
    gate_t *counts = new_gate();
    const kedge_stream_state state = {open_state, close_state, counts};
    OPEN_LIVE();
    kedge_view x = INTS("x"), y = INTS("y");
    FOR_RANGE (round, ROUNDS + 3) {
      const size_t count = round < ROUNDS ? 1 + round : COUNT;
      STEP("write", KEDGE_DEVICE(0), .writes = x, .digit = round);
      KEDGE_ADD_ENQUEUE(graph, .state = &state, .call = copy_by_library, .cpu_call = copy_by_library,
                        .replayable = replayable, .place = KEDGE_DEVICE(0),
                        .args =
                            KEDGE_ARGS(kedge_read(kedge_slice(x, 0, count)), kedge_write(kedge_slice(y, 0, count))));
      expect_acquired(kedge_slice(y, 0, count), round);
    }
    end_live(KEDGE_OK);
    expect(on_cuda() ? counts->arrivals > 0 && counts->arrivals < ROUNDS / 2 : !counts->arrivals);
    expect_eq(counts->cancels, counts->arrivals);
  }
}

/* The host's streams ----------------------------------------------------------------------------------------------- */

Test(live_beside, stream_follows_the_graph_and_the_next_conflicting_node_follows_the_stream) {
  NEED_CUDA();
  FOR_RANGE (kind, STREAM_KINDS) {
    const kedge_stream stream = begin_stream(kind);
    gate_t *before = gate_closed(), *hosts = gate_closed(), *after = new_gate();
    OPEN_LIVE();
    kedge_view x = INTS("x", KEDGE_DEVICE(0));
    host_step(stream, x, 0, NULL); /* This loads the kernel, which may wait for the device. */
    host_synchronize(stream);
    STEP("before", KEDGE_DEVICE(0), .updates = x, .digit = 1, .gate = before);
    if (check_mode_is_on()) gate_open(before); /* Every node is then waited for by the host. */
    must(kedge_acquire_on(graph, kedge_update(x), stream, &last_error));
    host_step(stream, x, 2, hosts);
    STEP("after", KEDGE_DEVICE(0), .updates = x, .digit = 3, .gate = after);
    expect_not_ready(kedge_read(x));
    if (before->closed) expect_eq(hosts->arrivals, 0);
    gate_open(before);
    await_arrival(hosts);
    expect_not_ready(kedge_read(x));
    expect_eq(after->arrivals, 0);
    gate_open(hosts);
    must(kedge_acquire_on(graph, kedge_update(x), stream, &last_error));
    host_step(stream, x, 4, NULL);
    end_live(KEDGE_OK);
    expect_all(x, 1234);
  }
}

Test(live_beside, acquire_on_a_stream_brings_data_from_elsewhere_and_refuses_stale_bytes) {
  const kedge_stream stream = on_cuda() ? host_stream(NON_BLOCKING_STREAM) : (kedge_stream){0};
  gate_t *fails = gate_returning(1);
  OPEN_LIVE();
  kedge_view x = INTS("x", KEDGE_DEVICE(0)), y = INTS("y", KEDGE_DEVICE(0));
  STEP("on the host", KEDGE_HOST, .updates = x, .digit = 1);
  STEP("fails", KEDGE_HOST, .updates = y, .gate = fails);
  must(kedge_acquire_on(graph, kedge_update(x), stream, &last_error));
  if (on_cuda()) host_step(stream, x, 2, NULL);
  else
    FOR_RANGE (i, COUNT) address_of(x)[i] = append_digit(address_of(x)[i], 2);
  expect_status(kedge_acquire_on(graph, kedge_read(y), stream, &last_error), KEDGE_ERROR_CALLBACK);
  STEP("on the host", KEDGE_HOST, .updates = x, .digit = 3);
  end_live(KEDGE_ERROR_CALLBACK);
  expect_all(x, 123);
}
