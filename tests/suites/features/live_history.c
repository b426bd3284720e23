/* What a live graph does with a node must not depend on its history: on where chunks have ended, on which have ended
 * already, or on where the data happens to lie. */
#include "suite.h"

SUITE_OPENED_BY(live_history, fixture_open_devices);

static int give_result(kedge_task *task) { return *(const int *)task->args[0].data; }

Test(live_history, store_that_the_last_node_used_outlives_the_graph) {
  kedge_store *store;
  must(kedge_store_create(runtime, KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = COUNT), &store,
                          &last_error));
  FOR_RANGE (digit, 3) {
    OPEN_LIVE();
    STEP("last", .writes = kedge_add_store(graph, store), .digit = digit);
    end_live(KEDGE_OK);
    int values[COUNT];
    must(kedge_store_read(store, values, &last_error));
    FOR_RANGE (i, COUNT) expect_eq(values[i], digit);
  }
  kedge_store_destroy(store);
}

/* Each upload from a pageable home is a chunk, and the small ones end while the kernels' chunk is still open. The large
 * one takes the place of one of those, and takes long enough to be missed. */
Test(live_history, chunk_waits_for_an_upload_that_begins_after_others_have_ended) {
  enum { SMALL = 20, LARGE = 1 << 18, ROUNDS = 20 };
  OPEN_LIVE();
  kedge_view from = INTS("from", .count = SMALL + LARGE), to = INTS("to", KEDGE_DEVICE(0), .count = 1);
  kedge_view seen = INTS("seen", KEDGE_PINNED, .count = 1);
  FOR_RANGE (round, ROUNDS) {
    must(await_access(kedge_write(from)));
    address_of(from)[SMALL] = round + 1;
    FOR_RANGE (i, SMALL) STEP("small", KEDGE_DEVICE(0), .reads = kedge_slice(from, i, 1), .writes = to);
    STEP("large", KEDGE_DEVICE(0), .reads = kedge_slice(from, SMALL, LARGE), .writes = seen);
    expect_acquired(seen, 10 * (round + 1));
  }
  end_live(KEDGE_OK);
}

Test(live_history, join_that_reads_unwritten_scratch_fails) {
  OPEN_LIVE();
  KEDGE_ADD_CALLBACK(graph, .name = "join", .args = KEDGE_ARGS(kedge_read(SCRATCH("x"))));
  end_live(KEDGE_ERROR_INVALID);
  expect_named("join");
}

Test(live_history, scratch_counts_as_written_though_its_writer_was_skipped) {
  FOR_RANGE (cuts, 2) {
    begin_case(cuts ? "with a cut" : "with no cut");
    OPEN_LIVE();
    kedge_view x = SCRATCH("x"), y = SCRATCH("y");
    KEDGE_ADD_ENQUEUE(graph, .call = give_result, .cpu_call = give_result, .place = KEDGE_DEVICE(0),
                      .args = KEDGE_ARGS(KEDGE_VALUE(1), kedge_write(x)));
    if (cuts) kedge_graph_flush(graph);
    STEP("skipped", KEDGE_DEVICE(0), .reads = x, .writes = y);
    expect_status(kedge_graph_finish(graph, PATIENCE_MS, &last_error), KEDGE_ERROR_CALLBACK);
    KEDGE_ADD_COPY(graph, .from = y, .to = x);
    KEDGE_ADD_COPY(graph, .from = x, .to = y);
    end_live(KEDGE_OK);
  }
}

/* The update draws the node to device 0, where there is no room for what it reads. */
Test(live_history, node_that_fits_only_one_device_runs_there) {
  OPEN_LIVE(.memory_limit = 8 * COUNT * sizeof(int));
  kedge_view large = INTS("large", KEDGE_DEVICE(1), .count = 10 * COUNT, .value = 1);
  kedge_view result = INTS("result", KEDGE_DEVICE(0), .count = 6 * COUNT);
  STEP("reader", .reads = large, .updates = result, .digit = 2);
  end_live(KEDGE_OK);
  expect_all(result, 12);
}

/* A replica of the view takes 256 bytes if the home is aligned, and otherwise twice that. */
Test(live_history, node_with_no_room_to_align_its_view_fails_alone) {
  OPEN_LIVE(.memory_limit = 256);
  kedge_view x = INTS("x", .count = 10 * COUNT), y = INTS("y", .count = 1);
  FOR_RANGE (first, 64) STEP("streams", KEDGE_DEVICE(0), .writes = kedge_slice(x, first, 64), .digit = 1);
  STEP("apart", KEDGE_HOST, .writes = y, .digit = 2);
  expect_acquired(y, 2);
  expect_status(kedge_graph_finish(graph, PATIENCE_MS, &last_error), KEDGE_ERROR_NO_MEMORY);
  expect_named("streams");
  end_live(KEDGE_OK);
}

Test(live_history, edge_passes_on_a_failure_however_many_nodes_overtake_its_target) {
  enum { OVERTAKERS = (1 << 16) + 100 };
  gate_t *gate = gate_closed(), *target = new_gate();
  gate_t *failure = gate_returning(1);
  OPEN_LIVE();
  kedge_view x = INTS("x");
  STEP("holds", KEDGE_HOST, .writes = x, .gate = gate);
  kedge_node last = STEP("fails", KEDGE_HOST, .gate = failure);
  STEP("target", KEDGE_HOST, .reads = x, .gate = target, .after = KEDGE_NODES(last));
  FOR_RANGE (i, OVERTAKERS) last = KEDGE_ADD_CALLBACK(graph, .after = KEDGE_NODES(last));
  gate_open(gate);
  end_live(KEDGE_ERROR_CALLBACK);
  expect_eq(target->arrivals, 0);
}

/* The buffer that is added next takes the dropped one's place, and has no room on the device. */
Test(live_history, buffer_that_a_waiting_node_only_clobbers_can_be_dropped) {
  gate_t *gate = gate_closed();
  OPEN_LIVE(.memory_limit = 100 * COUNT);
  kedge_view x = INTS("x"), clobbered = SCRATCH("clobbered");
  STEP("holds", KEDGE_HOST, .writes = x, .digit = 1, .gate = gate);
  STEP("clobbers", KEDGE_DEVICE(0), .updates = x, .digit = 2, .also = KEDGE_ARGS(kedge_clobber(clobbered)));
  KEDGE_DROP_BUFFER(graph, .buffer = clobbered);
  kedge_view next = SCRATCH("next", .count = 20 * COUNT);
  STEP("writes", KEDGE_DEVICE(0), .writes = next);
  gate_open(gate);
  expect_acquired(x, 12);
  KEDGE_DROP_BUFFER(graph, .buffer = next);
  STEP("evicts", KEDGE_DEVICE(0), .writes = SCRATCH("large", .count = 24 * COUNT));
  end_live(KEDGE_OK);
}

/* A node that is known to be skipped gets no memory on the host for its views. */
Test(live_history, check_mode_does_not_read_the_views_of_a_skipped_callback) {
  use_runtime(KEDGE_DESC(kedge_runtime_desc, .check = true));
  gate_t *failure = gate_returning(1), *skipped = new_gate();
  OPEN_LIVE();
  kedge_node source = STEP("fails", KEDGE_HOST, .gate = failure);
  STEP("skipped", KEDGE_HOST, .reads = INTS("x", KEDGE_DEVICE(0)), .sums = INTS("y", KEDGE_DEVICE(0)), .gate = skipped,
       .after = KEDGE_NODES(source));
  end_live(KEDGE_ERROR_CALLBACK);
  expect_eq(skipped->skips, 1);
}

/* The columns that go home at the eviction merge with those that the acquire has sent there. */
Test(live_history, eviction_forgets_all_of_a_mirror_that_is_partly_at_home) {
  OPEN_LIVE(.memory_limit = 5 * COUNT * sizeof(int));
  kedge_view x = INTS("x", .rows = 3), other = INTS("other", .rows = 3);
  STEP("first", KEDGE_DEVICE(0), .updates = x, .digit = 1);
  expect_acquired(kedge_slice(x, COUNT - 10, 9), 1);
  STEP("evicts", KEDGE_DEVICE(0), .writes = other, .digit = 7);
  expect_acquired(other, 7);
  STEP("second", KEDGE_DEVICE(0), .updates = x, .digit = 2);
  end_live(KEDGE_OK);
  expect_all(x, 12);
}
