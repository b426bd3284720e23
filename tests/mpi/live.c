/* MPI nodes in live graphs. No cut, cache or limit may order one rendezvous behind another, so in most of these tests
 * every rank adds a receive before the send that its peer needs first. */
#include "support/live.h"
#include "live/tuning.h"
#include "ranks.h"

enum { BYTES = MANY * sizeof(int), TWO_BUFFERS = 5 * BYTES / 2 };

typedef struct {
  const char *name;
  size_t max_pending, memory_limit;
} limits_t;

static const limits_t LIMITS[] = {{"no limit"},
                                  {"one pending node", .max_pending = 1},
                                  {"room for two buffers", .memory_limit = TWO_BUFFERS},
                                  {"two nodes and two buffers", .max_pending = 2, .memory_limit = TWO_BUFFERS}};

static bool is_limited(const limits_t *limits) { return limits->max_pending || limits->memory_limit; }

static void open_within(const limits_t *limits) {
  OPEN_LIVE(.max_pending = limits->max_pending, .memory_limit = limits->memory_limit);
}

/* Each device has a shard of it. */
static kedge_store *new_store(size_t count, size_t rows) {
  return make_store(KEDGE_DESC(kedge_store_desc, .type = KEDGE_I32, .count = count, .rows = rows, .halo = 1));
}

static void expect_stored(kedge_store *store, size_t total, size_t first, const int *expected, size_t count) {
  int *stored = repeat(0, total);
  must(kedge_store_read(store, stored, &last_error));
  expect(memcmp(stored + first, expected, count * sizeof(int)) == 0);
}

/* Loops ------------------------------------------------------------------------------------------------------------ */

enum { STEPS_BETWEEN_SUMMITS = 4 };

static int digit_of(int step, int of_rank) { return 1 + (step + 2 * of_rank) % 9; }
static bool is_summit(int step) { return step % STEPS_BETWEEN_SUMMITS == 1; }

/* Each rank adds a digit to its value and passes it round the ring. At a summit all ranks take the greatest value. */
static void add_ring_step(int step, kedge_view value, kedge_view out, kedge_view in) {
  RECEIVE(in, .peer = previous);
  STEP("pack", .reads = value, .writes = out, .digit = digit_of(step, rank));
  SEND(out, .peer = next);
  STEP("unpack", .reads = in, .writes = value);
  if (is_summit(step)) ALLREDUCE(value, .reduction = KEDGE_REDUCE_MAX);
}

static void take_ring_step(int step, int *values) {
  int last = values[ranks - 1], greatest = 0;
  for (int to = ranks - 1; to >= 0; to--) {
    values[to] = append_digit(append_digit(to ? values[to - 1] : last, digit_of(step, (to + ranks - 1) % ranks)), 0);
    if (values[to] > greatest) greatest = values[to];
  }
  FOR_RANGE (to, is_summit(step) ? ranks : 0) values[to] = greatest;
}

/* Only the first rank looks at its value on the way, so the ranks' chunks end at different places. */
static kedge_live_info run_ring(const limits_t *limits, size_t count, int steps) {
  begin_case("%s, %zu ints", limits->name, count);
  open_within(limits);
  kedge_view value = INTS("value", .count = count, .value = rank);
  kedge_view out = SCRATCH("out", .count = count), in = SCRATCH("in", .count = count);
  int *expected = ramp(0, ranks);
  FOR_RANGE (step, steps) {
    add_ring_step(step, value, out, in);
    take_ring_step(step, expected);
    if (rank == 0 && step % 100 == 2) expect_acquired(value, expected[rank]);
  }
  expect_acquired(value, expected[rank]);
  kedge_live_info info = describe_live();
  end_live(KEDGE_OK);
  return info;
}

TEST(live, a_long_loop_of_kernels_and_messages_reuses_its_plans) {
  kedge_live_info info = run_ring(&LIMITS[0], FEW, 150);
  expect(info.hits > info.misses);
}

TEST(live, a_loop_of_large_messages_keeps_to_each_limit) {
  FOR_EACH (limits, LIMITS) {
    kedge_live_info info = run_ring(limits, MANY, 8);
    if (limits->memory_limit) expect(info.device_memory <= limits->memory_limit);
    if (limits->memory_limit && kedge_device_count(runtime) == 1) expect(info.evictions > 0);
  }
}

/* The ranks stand in a line. Each store has a rank's rows between two halo rows, which stay zero at the line's ends. */
TEST(live, halos_travel_between_sharded_stores) {
  enum { ROWS_IN_SHARD = 3, HELD = DEVICES * ROWS_IN_SHARD, ROWS = HELD - 2, STEPS = 8 };
  const int above = rank ? previous : MPI_PROC_NULL, below = next ? next : MPI_PROC_NULL;
  FOR_EACH (limits, LIMITS) {
    begin_case("%s", limits->name);
    use_devices(DEVICES);
    kedge_store *stores[] = {new_store(FEW, HELD), new_store(FEW, HELD)};
    open_within(limits);
    kedge_view fields[] = {kedge_add_store(graph, stores[0]), kedge_add_store(graph, stores[1])};
    const size_t own_count = (size_t)ROWS * FEW;
    int *expected = ramp(0, ranks * own_count);
    KEDGE_ADD_COPY(graph, .from = INTS("start", .count = FEW, .rows = ROWS, .home = expected + rank * own_count),
                   .to = kedge_rows(fields[0], 1, ROWS));
    FOR_RANGE (step, STEPS) {
      kedge_view from = fields[step % 2];
      RECEIVE(kedge_rows(from, 0, 1), .peer = above);
      RECEIVE(kedge_rows(from, HELD - 1, 1), .peer = below);
      SEND(kedge_rows(from, 1, 1), .peer = above);
      SEND(kedge_rows(from, ROWS, 1), .peer = below);
      FOR_RANGE (shard, DEVICES)
        add_stencil(from, fields[1 - step % 2], shard ? shard * ROWS_IN_SHARD : 1,
                    ROWS_IN_SHARD - (shard == 0) - (shard == DEVICES - 1), 0);
      expected = stencil_of(expected, FEW, (size_t)ranks * ROWS);
    }
    end_live(KEDGE_OK);
    expect_stored(stores[STEPS % 2], (size_t)HELD * FEW, FEW, expected + rank * own_count, own_count);
  }
}

/* Rendezvous that end in another order than they were added -------------------------------------------------------- */

/* All the receives come first, and are alike. The last is the only one whose message needs no other, and each message
 * is then passed on to the slot before. So the receives can end only from the last to the first. Returns what the first
 * slot then holds. */
static int add_relay_backwards(const kedge_view *slots, int count, size_t ints) {
  FOR_RANGE (i, count) RECEIVE(slots[i], .name = "slot", .peer = previous, .tag = i);
  FOR_RANGE (i, count) STEP("mark", .updates = slots[i], .digit = 1 + i % 9);
  for (int i = 1; i < count; i++) SEND(slots[i], .name = "relay", .peer = next, .tag = i - 1);
  kedge_view start = SCRATCH("start", .count = ints);
  STEP("start", .writes = start, .digit = 7);
  SEND(start, .peer = next, .tag = count - 1);
  int expected = 7;
  for (int i = count - 1; i >= 0; i--) expected = append_digit(expected, 1 + i % 9);
  return expected;
}

/* There are more receives than the cache keeps plans, or more nodes than one stall lets past `max_pending`. */
enum { MOST_SLOTS = MOST_IDLE_SOLO_PLANS + 1, FEWEST_SLOTS = ADDS_AFTER_STALL / 2 };

TEST(live, receives_end_backwards_within_each_limit) {
  FOR_EACH (limits, LIMITS) {
    begin_case("%s", limits->name);
    const int count = is_limited(limits) ? FEWEST_SLOTS : MOST_SLOTS;
    const size_t ints = limits->memory_limit ? MANY : FEW;
    open_within(limits);
    kedge_view slots[MOST_SLOTS];
    FOR_RANGE (i, count) slots[i] = INTS("slot", .count = ints);
    expect_acquired(slots[0], add_relay_backwards(slots, count, ints));
    end_live(KEDGE_OK);
  }
}

/* Under the memory limit the buffer does not fit, so each kernel brings its own row. */
TEST(live, receives_into_one_buffer_end_backwards) {
  FOR_EACH (limits, LIMITS) {
    begin_case("%s", limits->name);
    open_within(limits);
    kedge_view slots[6], all = INTS("slots", .count = MANY, .rows = LENGTH(slots));
    FOR_RANGE (i, LENGTH(slots)) slots[i] = kedge_rows(all, i, 1);
    expect_acquired(slots[0], add_relay_backwards(slots, LENGTH(slots), MANY));
    end_live(KEDGE_OK);
  }
}

TEST(live, receives_into_a_sharded_store_end_backwards) {
  FOR_EACH (limits, LIMITS) {
    begin_case("%s", limits->name);
    use_devices(DEVICES);
    kedge_view slots[3 * DEVICES];
    kedge_store *store = new_store(MANY, LENGTH(slots));
    open_within(limits);
    FOR_RANGE (i, LENGTH(slots)) slots[i] = kedge_rows(kedge_add_store(graph, store), i, 1);
    const int expected = add_relay_backwards(slots, LENGTH(slots), MANY);
    end_live(KEDGE_OK);
    expect_stored(store, LENGTH(slots) * MANY, 0, repeat(expected, MANY), MANY);
  }
}

TEST(live, ranks_may_add_allreduces_in_different_orders) {
  enum { TAGS = MOST_EQUAL_PLANS + 2 };
  FOR_EACH (limits, LIMITS) {
    begin_case("%s", limits->name);
    open_within(limits);
    kedge_view sums[TAGS];
    FOR_RANGE (i, TAGS) {
      const int tag = rank % 2 ? TAGS - 1 - i : i;
      sums[tag] = INTS("sum", .count = MANY);
      STEP("part", .writes = sums[tag], .digit = tag + 1);
      ALLREDUCE(sums[tag], .name = "sum", .reduction = KEDGE_REDUCE_SUM, .tag = tag);
    }
    end_live(KEDGE_OK);
    FOR_RANGE (tag, TAGS) expect_all(sums[tag], (tag + 1LL) * ranks);
  }
}

/* The first send becomes ready only after the second has ended, yet it meets the first receive. */
TEST(live, messages_meet_in_the_order_in_which_they_were_added) {
  gate_t *gate = gate_closed();
  OPEN_LIVE();
  kedge_view late = SCRATCH("late"), first = INTS("first"), second = INTS("second");
  STEP("late", KEDGE_HOST, .writes = late, .digit = 1, .gate = gate);
  SEND(late, .peer = next);
  SEND(INTS("early", .value = 2), .peer = next);
  RECEIVE(first, .peer = previous);
  RECEIVE(second, .peer = previous);
  expect_acquired(second, 2);
  meet();
  gate_open(gate);
  expect_acquired(first, 1);
  end_live(KEDGE_OK);
}

/* Failure ---------------------------------------------------------------------------------------------------------- */

static void expect_word_of_the_culprit(int culprit_rank, bool skips, kedge_view lost) {
  expect_status(await_access(kedge_read(lost)), skips ? KEDGE_ERROR_CANCELLED : KEDGE_ERROR_CALLBACK);
  if (skips) return;
  char origin[64];
  snprintf(origin, sizeof origin, "rank %d gave nothing", culprit_rank);
  expect_mention(origin);
  expect_mention("callback \"culprit\": failed with code 42");
}

/* The next message is whole, and clears the failure of the view that it overwrites. */
TEST(live, a_failure_or_a_skip_goes_down_a_chain_of_ranks) {
  FOR_RANGE (i, 2 * SIZES) {
    const bool skips = i / SIZES;
    begin_case("%s, %zu ints", skips ? "skipped" : "failed", size_at(i));
    gate_t *culprit = gate_returning(skips ? KEDGE_SKIP : 42);
    OPEN_LIVE();
    kedge_view x = INTS("x", .count = size_at(i));
    FOR_RANGE (round, 2) {
      if (rank) RECEIVE(x, .peer = previous);
      else STEP("culprit", KEDGE_HOST, .writes = x, .gate = round ? NULL : culprit);
      STEP("kernel", .updates = x, .digit = 1);
      if (next != 0) SEND(x, .peer = next);
      if (round == 0 && rank) {
        expect_status(await_access(kedge_read(x)), KEDGE_ERROR_CANCELLED);
        if (!skips) expect_mention("failed with code 42");
      }
    }
    int expected = 0;
    FOR_RANGE (step, rank + 1) expected = append_digit(expected, 1);
    expect_acquired(x, expected);
    end_live(skips ? KEDGE_OK : KEDGE_ERROR_CALLBACK);
    if (!skips) expect_mention("callback \"culprit\": failed with code 42");
    if (!skips && rank) expect_mention("rank 0 gave nothing");
  }
}

TEST(live, a_failure_or_a_skip_reaches_all_of_an_allreduce) {
  FOR_RANGE (i, 2 * ranks) {
    const bool skips = i % 2;
    const int culprit_rank = i / 2;
    begin_case("rank %d %s", culprit_rank, skips ? "skipped" : "failed");
    gate_t *culprit = gate_returning(skips ? KEDGE_SKIP : 42);
    OPEN_LIVE();
    kedge_view x = INTS("x", .value = 3);
    kedge_node before = STEP("culprit", KEDGE_HOST, .gate = rank == culprit_rank ? culprit : NULL);
    ALLREDUCE(x, .reduction = KEDGE_REDUCE_SUM, .after = KEDGE_NODES(before));
    if (rank != culprit_rank) expect_word_of_the_culprit(culprit_rank, skips, x);
    expect_status(kedge_graph_finish(graph, PATIENCE_MS, &last_error), skips ? KEDGE_OK : KEDGE_ERROR_CALLBACK);
    ALLREDUCE(x, .reduction = KEDGE_REDUCE_SUM);
    expect_acquired(x, 3 * ranks);
    end_live(KEDGE_OK);
  }
}

TEST(live, a_skipped_receive_drops_its_message) {
  gate_t *culprit = gate_returning(42);
  OPEN_LIVE();
  kedge_view dropped = INTS("dropped", .value = 8), kept = INTS("kept");
  RECEIVE(dropped, .peer = previous, .after = KEDGE_NODES(STEP("culprit", KEDGE_HOST, .gate = culprit)));
  RECEIVE(kept, .peer = previous);
  FOR_RANGE (i, 2) SEND(INTS("out", .value = i + 1), .peer = next);
  expect_acquired(kept, 2);
  end_live(KEDGE_ERROR_CALLBACK);
  expect_all(dropped, 8);
}

/* The kernel fails in the live graph itself, and never has a run. */
TEST(live, a_node_that_cannot_fit_fails_the_receive_of_its_result) {
  OPEN_LIVE(.memory_limit = BYTES / 2);
  kedge_view x = INTS("x", .count = MANY);
  if (rank == 0) {
    STEP("too large", .writes = x);
    SEND(x, .peer = 1);
  }
  if (rank == 1) RECEIVE(x, .peer = 0);
  end_live(rank == 0 ? KEDGE_ERROR_NO_MEMORY : rank == 1 ? KEDGE_ERROR_CALLBACK : KEDGE_OK);
  if (rank <= 1) expect_named("too large");
}

/* Closing ---------------------------------------------------------------------------------------------------------- */

/* Adds a receive that nothing meets, and behind it a kernel and a send to the second rank. */
static void add_send_that_waits_for_ever(void) {
  kedge_view x = INTS("x");
  RECEIVE(x, .peer = rank, .tag = 1);
  STEP("kernel", .updates = x, .digit = 1);
  SEND(x, .peer = 1);
  expect_not_ready(kedge_read(x));
}

TEST(live, closing_the_group_fails_the_nodes_that_wait_on_both_sides) {
  OPEN_LIVE();
  kedge_view in = INTS("in"), apart = INTS("apart");
  if (rank == 0) add_send_that_waits_for_ever();
  if (rank == 1) RECEIVE(in, .peer = 0);
  meet();
  if (rank == 1) {
    expect_status(await_access(kedge_read(in)), KEDGE_ERROR_CALLBACK);
    expect_mention("rank 0 has closed");
  }
  must(close_mpi());
  STEP("apart", .writes = apart, .digit = 4);
  expect_acquired(apart, 4);
  end_live(rank <= 1 ? KEDGE_ERROR_CALLBACK : KEDGE_OK);
  if (rank == 0) expect_mention("closed");
}

/* The send has not begun, but it has its place among the messages. So the peer must hear of it while the group is still
 * open, and a later send must meet the next receive. */
TEST(live, closing_the_runtime_tells_the_peer_of_a_send_that_waits) {
  if (rank == 0) {
    USE_RUNTIME(.workers = 1);
    OPEN_LIVE();
    add_send_that_waits_for_ever();
    forget(runtime);
    must(kedge_runtime_close(runtime));
    forget(graph);
    kedge_graph_destroy(graph);
  }
  if (rank == 1) {
    OPEN_LIVE();
    RECEIVE(INTS("in"), .peer = 0);
    end_live(KEDGE_ERROR_CALLBACK);
    expect_mention("rank 0 gave nothing");
  }
  meet();
  begin_case("afterwards");
  OPEN_LIVE();
  kedge_view x = INTS("x", .value = rank + 5);
  if (rank == 0) SEND(x, .peer = 1);
  if (rank == 1) RECEIVE(x, .peer = 0);
  end_live(KEDGE_OK);
  if (rank == 1) expect_all(x, 5);
}
