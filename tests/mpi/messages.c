/* Sends and receives carry any view, and meet in the order that kedge promises. */
#include "ranks.h"

TEST(messages, go_from_any_rectangle_of_any_home_to_any_other) {
  FOR_RANGE (i, SIZES * HOME_PAIRS) {
    place_pair_t at = begin_homes(i / SIZES);
    size_t count = size_at(i);
    kedge_view from = INTS("from", at.first, count / 3 + 2, 5, count / 3 + 7);
    kedge_view to = INTS("to", at.second, count / 4 + 1, 6, count / 4 + 2);
    kedge_view sent = area(from, 1, count / 3, 1, 3), received = area(to, 1, count / 4, 2, 4);
    SEND(sent, .peer = next);
    RECEIVE(received, .peer = previous);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_ints(sent, ramp(1000000 * run + 100000 * rank + 1, count));
      run_once(plan);
      expect_ints(received, ramp(1000000 * run + 100000 * previous + 1, count));
      expect_all(kedge_slice(to, 0, 1), 0);
      expect_all(kedge_rows(to, 0, 2), 0);
    }
  }
}

TEST(messages, are_ordered_by_their_views) {
  FOR_RANGE (i, SIZES * SIDE_PAIRS) {
    place_pair_t on = begin_sides(i / SIZES);
    kedge_view x = SCRATCH("x", .count = size_at(i)), y = SCRATCH("y", .count = size_at(i));
    kedge_view result = INTS("result", .count = size_at(i));
    STEP("make", on.first, .writes = x, .digit = rank + 1);
    SEND(x, .peer = next);
    STEP("overwrite", on.second, .writes = x, .digit = 9);
    RECEIVE(y, .peer = previous);
    STEP("use", on.second, .reads = y, .writes = result, .digit_of_run = true);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      finish(submit_digit(plan, run));
      expect_all(result, 10 * (previous + 1) + run);
    }
  }
}

TEST(messages, every_rank_may_send_a_view_and_then_receive_into_it) {
  reopen(1); /* one message may always wait, however large */
  FOR_RANGE (i, SIZES * HOMES) {
    kedge_view x = INTS("x", begin_home(i / SIZES), size_at(i), .value = rank);
    SEND(x, .peer = next);
    RECEIVE(x, .peer = previous);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) finish(submit(plan));
    expect_all(x, (rank + RUNS * (ranks - 1)) % ranks);
  }
}

/* Even ranks hold back their first send and their second receive. Odd ranks hold back the other two. */
TEST(messages, of_one_tag_meet_as_added_whichever_is_ready_first) {
  FOR_RANGE (i, SIZES) {
    begin_case("%zu ints", size_at(i));
    gate_t *late = gate_closed(), *early = new_gate();
    kedge_view in[2], out[2];
    FOR_RANGE (j, 2) {
      bool held = j == rank % 2;
      in[j] = INTS("in", .count = size_at(i));
      out[j] = INTS("out", .count = size_at(i), .value = 10 * rank + j);
      kedge_node hold = STEP("hold", KEDGE_HOST, .gate = late);
      kedge_node send = SEND(out[j], .peer = next, .after = KEDGE_NODES(held ? hold : (kedge_node){0}));
      RECEIVE(in[j], .peer = previous, .after = KEDGE_NODES(held ? (kedge_node){0} : hold));
      if (!held) STEP("sent", KEDGE_HOST, .gate = early, .after = KEDGE_NODES(send));
    }
    kedge_run *run = submit(PLAN());
    await_arrival(early);
    meet();
    gate_open(late);
    finish(run);
    FOR_RANGE (j, 2) expect_all(in[j], 10 * previous + j);
  }
}

TEST(messages, of_overlapping_runs_meet_as_submitted_whichever_is_ready_first) {
  FOR_RANGE (i, SIZES) {
    begin_case("%zu ints", size_at(i));
    gate_t *maker = gate_returning(KEDGE_PENDING), *sent = new_gate();
    kedge_view x = SCRATCH("x", .count = size_at(i)), in = EXTERNAL("in", .count = size_at(i)), homes[RUNS];
    STEP("make", KEDGE_HOST, .writes = x, .digit_of_run = true, .gate = maker);
    STEP("sent", KEDGE_HOST, .gate = sent, .after = KEDGE_NODES(SEND(x, .peer = next)));
    RECEIVE(in, .peer = previous);
    kedge_plan *plan = PLAN(.max_in_flight = RUNS);
    kedge_run *runs[RUNS];
    FOR_RANGE (run, RUNS) homes[run] = SPARE(.count = size_at(i));
    FOR_RANGE (run, RUNS) {
      const kedge_binding bound = binding(in, homes[run]);
      runs[run] = SUBMIT(plan, .params = &(int){10 * rank + run}, .params_size = sizeof(int), .bindings = &bound,
                         .binding_count = 1);
    }
    FOR_RANGE (done, RUNS) {
      kedge_task_finish(await_task(maker, RUNS - 1 - done), 0);
      await_count(&sent->arrivals, done + 1);
    }
    FOR_RANGE (run, RUNS) {
      finish(runs[run]);
      expect_all(homes[run], 10 * previous + run);
    }
  }
}

/* Each rank sends by two plans, of which the first is held, and receives by running one plan twice. */
TEST(messages, meet_across_plans_and_a_plan_that_never_runs_counts_for_nothing) {
  gate_t *late = gate_closed();
  SEND(INTS("unsent"), .peer = next);
  PLAN();
  new_graph();
  SEND(INTS("first", .value = 1), .peer = next, .after = KEDGE_NODES(STEP("hold", KEDGE_HOST, .gate = late)));
  kedge_run *held = submit(PLAN());
  new_graph();
  SEND(INTS("second", .value = 2), .peer = next);
  run_once(PLAN());
  meet();
  gate_open(late);
  new_graph();
  kedge_view in = INTS("in");
  RECEIVE(in, .peer = previous);
  kedge_plan *plan = PLAN();
  FOR_RANGE (run, 2) {
    run_once(plan);
    expect_all(in, run + 1);
  }
  finish(held);
}

TEST(messages, of_different_tags_meet_in_any_order) {
  const int tags[] = {0, 7, INT32_MAX};
  kedge_view in[LENGTH(tags)];
  FOR_RANGE (i, LENGTH(tags)) SEND(INTS("out", .value = i), .peer = next, .tag = tags[i]);
  for (int i = LENGTH(tags) - 1; i >= 0; i--) {
    in[i] = INTS("in", .value = -1);
    RECEIVE(in[i], .peer = previous, .tag = tags[i]);
  }
  run_once(PLAN());
  FOR_RANGE (i, LENGTH(tags)) expect_all(in[i], i);
}

TEST(messages, hold_no_worker_and_no_kernel_while_they_wait) {
  USE_RUNTIME(.workers = 1);
  gate_t *bystander = new_gate();
  kedge_view in = INTS("in", KEDGE_DEVICE(0)), x = INTS("x");
  FOR_RANGE (i, COUNT) RECEIVE(kedge_slice(in, i, 1), .peer = previous);
  STEP("kernel", .writes = x, .digit = 4);
  STEP("callback", KEDGE_HOST, .reads = x, .gate = bystander);
  kedge_run *run = submit(PLAN());
  await_arrival(bystander);
  expect_unfinished(run);
  meet();

  new_graph();
  kedge_view out = INTS("out");
  set_ints(out, ramp(0, COUNT));
  FOR_RANGE (i, COUNT) SEND(kedge_slice(out, i, 1), .peer = next);
  run_once(PLAN());
  finish(run);
  expect_ints(in, ramp(0, COUNT));
}

/* Rank 0 must be able to run the plan `allowed` times alone, and must wait in the next run. Then rank 1 catches up. */
static void expect_to_run_ahead(int allowed, kedge_plan *plan) {
  kedge_run *held = NULL;
  if (rank == 0) {
    FOR_RANGE (run, allowed) run_once(plan);
    held = submit(plan);
    expect_status(kedge_run_wait(held, 20, &last_error), KEDGE_ERROR_TIMEOUT);
  }
  meet();
  if (rank == 1) run_once(plan);
  if (rank == 0) finish(held);
  meet();
  if (rank == 1)
    FOR_RANGE (run, allowed) run_once(plan);
}

enum { MOST_AHEAD = 1024 };

TEST(messages, run_only_so_far_ahead_of_their_receives) {
  FOR_RANGE (i, SIZES) {
    begin_case("%zu ints", size_at(i));
    reopen(2 * MANY * sizeof(int));
    int allowed = size_at(i) == FEW ? MOST_AHEAD : 2;
    kedge_view x = INTS("x", .count = size_at(i));
    if (rank == 0) {
      STEP("count", KEDGE_HOST, .updates = x, .digit = 1);
      SEND(x, .peer = 1);
    }
    if (rank == 1) RECEIVE(x, .peer = 0);
    expect_to_run_ahead(allowed, PLAN());
    int last = 0;
    FOR_RANGE (run, allowed + 1) last = append_digit(last, 1);
    if (rank == 1) expect_all(x, last);
  }
}

TEST(messages, that_are_skipped_run_no_further_ahead) {
  FOR_RANGE (sender, 2) {
    begin_case("rank %d sends", sender);
    reopen(0);
    kedge_view x = INTS("x");
    kedge_node skip = rank ? (kedge_node){0} : STEP("skip", KEDGE_HOST, .gate = gate_returning(KEDGE_SKIP));
    if (rank == sender) SEND(x, .peer = !rank, .after = KEDGE_NODES(skip));
    if (rank == !sender) RECEIVE(x, .peer = !rank, .after = KEDGE_NODES(skip));
    expect_to_run_ahead(MOST_AHEAD, PLAN());
  }
}

/* Rank 0 joins the all-reduce last. Before that, every rank needs the backlog for a large send, and then swaps a small
 * view with the backlog full. */
TEST(messages, an_allreduce_leaves_the_backlog_alone_and_small_ones_need_none) {
  reopen(1);
  kedge_view sum = INTS("sum", .count = MANY, .value = 1);
  ALLREDUCE(sum, .reduction = KEDGE_REDUCE_SUM);
  kedge_plan *reduce = PLAN();
  kedge_run *early = rank ? submit(reduce) : NULL;
  if (early) expect_status(kedge_run_wait(early, 20, &last_error), KEDGE_ERROR_TIMEOUT);
  new_graph();
  SEND(INTS("large", .count = MANY, .value = rank), .peer = next, .tag = 1);
  finish(submit(PLAN()));

  new_graph();
  kedge_view small = INTS("small", .value = rank), large = INTS("large", .count = MANY);
  SEND(small, .peer = next);
  RECEIVE(large, .peer = previous, .tag = 1, .after = KEDGE_NODES(RECEIVE(small, .peer = previous)));
  finish(submit(PLAN()));
  finish(early ? early : submit(reduce));
  expect_all(small, previous);
  expect_all(large, previous);
  expect_all(sum, ranks);
}

TEST(messages, a_memory_limit_orders_no_send_behind_an_unrelated_receive) {
  kedge_view in = SCRATCH("in", .count = MANY), out = SCRATCH("out", .count = MANY),
             result = INTS("result", .count = 1);
  RECEIVE(in, .peer = previous);
  STEP("use", KEDGE_DEVICE(0), .updates = in, .digit = 2);
  STEP("keep", KEDGE_HOST, .reads = in, .writes = result, .digit = 3);
  STEP("make", KEDGE_DEVICE(0), .writes = out, .digit = rank + 1);
  SEND(out, .peer = next);
  kedge_plan *plan = PLAN(.memory_limit = MANY * sizeof(int) * 3 / 2);
  expect(describe(plan).memory_edges > 0);
  FOR_RANGE (run, RUNS) finish(submit(plan));
  expect_all(result, 100 * (previous + 1) + 23);
}

TEST(messages, may_be_empty_or_for_this_rank_or_for_none) {
  gate_t *first = gate_closed(), *second = new_gate();
  kedge_view out = INTS("out", .count = MANY, .value = 5), in = INTS("in", .count = MANY),
             kept = INTS("kept", .value = 6);
  RECEIVE(in, .peer = rank);
  SEND(out, .peer = rank);
  kedge_node held = STEP("first", KEDGE_HOST, .gate = first);
  kedge_node none = RECEIVE(kept, .peer = MPI_PROC_NULL, .after = KEDGE_NODES(held));
  none = SEND(kept, .peer = MPI_PROC_NULL, .after = KEDGE_NODES(none));
  SEND(kedge_slice(out, 3, 0), .peer = next, .after = KEDGE_NODES(none));
  kedge_view token = kedge_add_token(graph, "token");
  RECEIVE(token, .peer = previous);
  STEP("second", KEDGE_HOST, .gate = second, .also = KEDGE_ARGS(kedge_read(token)));
  kedge_run *run = submit(PLAN());
  expect_unfinished(run);
  expect_eq(second->arrivals, 0);
  meet();
  gate_open(first);
  finish(run);
  expect_eq(second->arrivals, 1);
  expect_all(in, 5);
  expect_all(kept, 6);
}

/* There are more sends than may run ahead, so some must wait: for that limit, or for the backlog if it is small.
 * Each has a buffer of its own, since check mode gives a view guards as wide as its buffer. */
static void expect_all_to_arrive(int copies_in_backlog) {
  enum { MESSAGES = MOST_AHEAD + 100, INTS_IN_EACH = 1000 };
  begin_case("a backlog of %d messages", copies_in_backlog);
  reopen(sizeof(int) * INTS_IN_EACH * copies_in_backlog);
  kedge_view all = SPARE(.count = (size_t)MESSAGES * INTS_IN_EACH);
  if (rank == 0) set_ints(all, ramp(0, all.count));
  FOR_RANGE (i, MESSAGES) {
    int index = rank == 0 ? i : MESSAGES - 1 - i;
    int *home = address_of(all) + (size_t)index * INTS_IN_EACH;
    kedge_view view = KEDGE_ADD_BUFFER(graph, .home = home, .type = KEDGE_I32, .count = INTS_IN_EACH);
    if (rank == 0) SEND(view, .peer = 1, .tag = index);
    if (rank == 1) RECEIVE(view, .peer = 0, .tag = index);
  }
  kedge_plan *plan = PLAN();
  kedge_run *run = rank == 0 ? submit_until_pending(plan) : NULL;
  if (run) expect_status(kedge_run_wait(run, 20, &last_error), KEDGE_ERROR_TIMEOUT);
  meet();
  finish(run ? run : submit(plan));
  if (rank == 1) expect_ints(all, ramp(0, all.count));
}

TEST(messages, all_arrive_when_many_wait_for_late_receives) {
  expect_all_to_arrive(MOST_AHEAD / 2);
  expect_all_to_arrive(MOST_AHEAD * 2);
}

TEST(messages, never_meet_the_users_own) {
  int received = -1, came = 0;
  MPI_Request any;
  MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &any);
  FOR_RANGE (i, SIZES) {
    SEND(INTS("out", .count = size_at(i)), .peer = next);
    RECEIVE(INTS("in", .count = size_at(i)), .peer = previous);
  }
  finish(submit(PLAN()));
  MPI_Test(&any, &came, MPI_STATUS_IGNORE);
  expect(!came);
  meet();
  MPI_Send(&rank, 1, MPI_INT, next, 0, MPI_COMM_WORLD);
  MPI_Wait(&any, MPI_STATUS_IGNORE);
  expect_eq(received, previous);
}
