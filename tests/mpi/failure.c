/* Whatever becomes of a node, its peers are told, and the next run is whole. */
#include "inject.h"
#include "ranks.h"

typedef enum { FAILS, SKIPS, IS_CANCELLED, MISHAPS } mishap_t;
static const char *const MISHAP_NAMES[] = {"failed", "skipped", "cancelled"};
static const int CULPRIT_RESULTS[] = {[FAILS] = 42, [SKIPS] = KEDGE_SKIP, [IS_CANCELLED] = 0};
static const kedge_status RUN_RESULTS[] = {
    [FAILS] = KEDGE_ERROR_CALLBACK, [SKIPS] = KEDGE_OK, [IS_CANCELLED] = KEDGE_ERROR_CANCELLED};

/* Runs a plan on the rank whose `culprit` has the mishap. */
static void suffer(mishap_t what, kedge_plan *plan, gate_t *culprit) {
  culprit->result = CULPRIT_RESULTS[what];
  gate_close(culprit);
  kedge_run *run = submit(plan);
  await_arrival(culprit);
  if (what == IS_CANCELLED) kedge_run_cancel(run);
  gate_open(culprit);
  expect_end(run, RUN_RESULTS[what]);
  culprit->result = 0;
}

/* Runs a plan on a rank whose `node` waits for the rank that has the mishap. */
static void hear_of(mishap_t what, int sufferer, kedge_plan *plan, kedge_node node) {
  kedge_run *run = submit(plan);
  expect_end(run, what == SKIPS ? KEDGE_OK : KEDGE_ERROR_CALLBACK);
  expect_eq(kedge_run_outcome(run, node), what == SKIPS ? KEDGE_NODE_SKIPPED : KEDGE_NODE_FAILED);
  if (what == SKIPS) return;
  char origin[64];
  snprintf(origin, sizeof origin, "rank %d gave nothing", sufferer);
  expect_mention(origin);
  expect_mention(what == FAILS ? "callback \"culprit\": failed with code 42" : "cancelled");
}

TEST(failure, goes_from_a_sender_down_a_chain_of_ranks) {
  FOR_RANGE (i, SIZES * MISHAPS) {
    begin_case("%s, %zu ints", MISHAP_NAMES[i / SIZES], size_at(i));
    gate_t *culprit = new_gate();
    kedge_view x = INTS("x", KEDGE_DEVICE(0), size_at(i), .value = 8);
    kedge_node source = rank ? RECEIVE(x, .peer = previous) : STEP("culprit", KEDGE_HOST, .writes = x, .gate = culprit);
    STEP("kernel", .updates = x, .digit = 1);
    if (next != 0) SEND(x, .peer = next);
    kedge_plan *plan = PLAN();
    if (rank) hear_of(i / SIZES, 0, plan, source);
    else suffer(i / SIZES, plan, culprit);
    if (rank) expect_all(x, 8);
    run_once(plan);
    int expected = 0;
    FOR_RANGE (step, rank + 1) expected = append_digit(expected, 1);
    expect_all(x, expected);
  }
}

TEST(failure, of_any_rank_reaches_all_of_an_allreduce) {
  FOR_RANGE (i, SIZES * MISHAPS * ranks) {
    int sufferer = i / SIZES / MISHAPS;
    mishap_t what = i / SIZES % MISHAPS;
    begin_case("rank %d %s, %zu ints", sufferer, MISHAP_NAMES[what], size_at(i));
    gate_t *culprit = new_gate();
    kedge_view x = INTS("x", .count = size_at(i), .value = 3);
    kedge_node before = STEP("culprit", KEDGE_HOST, .gate = culprit);
    kedge_node sum = ALLREDUCE(x, .reduction = KEDGE_REDUCE_SUM, .after = KEDGE_NODES(before));
    kedge_plan *plan = PLAN();
    if (rank == sufferer) suffer(what, plan, culprit);
    else hear_of(what, sufferer, plan, sum);
    expect_all(x, 3);
    run_once(plan);
    expect_all(x, 3LL * ranks);
  }
}

TEST(failure, before_a_receive_drops_its_message_and_spares_the_sender) {
  FOR_RANGE (i, SIZES * MISHAPS) {
    begin_case("%s, %zu ints", MISHAP_NAMES[i / SIZES], size_at(i));
    gate_t *culprit = new_gate();
    kedge_view x = INTS("x", .count = size_at(i));
    if (rank == 0) {
      STEP("count", KEDGE_HOST, .updates = x, .digit = 1);
      SEND(x, .peer = 1);
    }
    if (rank == 1) RECEIVE(x, .peer = 0, .after = KEDGE_NODES(STEP("culprit", KEDGE_HOST, .gate = culprit)));
    kedge_plan *plan = PLAN();
    FOR_RANGE (first, 2) {
      FOR_RANGE (turn, 2) {
        if (rank == 0 && turn == first) run_once(plan);
        if (rank == 1 && turn != first) suffer(i / SIZES, plan, culprit);
        meet();
      }
    }
    run_once(plan);
    if (rank == 1) expect_all(x, 111);
  }
}

static void cancel_while_pending(kedge_plan *plan, kedge_node node) {
  kedge_run *run = submit_until_pending(plan);
  kedge_run_cancel(run);
  expect_end(run, KEDGE_ERROR_CANCELLED);
  expect_outcome(run, node, SKIPPED);
}

TEST(failure, a_cancel_ends_a_receive_that_waits_with_no_help_from_the_peer) {
  FOR_RANGE (i, SIZES) {
    begin_case("%zu ints", size_at(i));
    kedge_view in = INTS("in", .count = size_at(i));
    kedge_node receive = RECEIVE(in, .peer = previous);
    kedge_plan *receiver = PLAN();
    cancel_while_pending(receiver, receive);
    meet();
    new_graph();
    kedge_view out = INTS("out", .count = size_at(i));
    STEP("count", KEDGE_HOST, .updates = out, .digit = 1);
    SEND(out, .peer = next);
    FOR_RANGE (run, 2) run_once(PLAN());
    expect_all(in, 0);
    run_once(receiver);
    expect_all(in, 11);
  }
}

TEST(failure, a_cancel_takes_back_a_send_that_waits) {
  reopen(1);
  kedge_view x = INTS("x", .count = MANY, .value = rank + 1);
  kedge_node send = {0};
  if (rank == 0) send = SEND(x, .peer = 1);
  if (rank == 1) RECEIVE(x, .peer = 0);
  kedge_plan *plan = PLAN();
  if (rank == 0) {
    run_once(plan); /* this fills the backlog, so the next send waits */
    cancel_while_pending(plan, send);
  }
  meet();
  if (rank != 1) return;
  run_once(plan);
  set_all(x, 7);
  expect_end(submit(plan), KEDGE_ERROR_CALLBACK);
  expect_mention("rank 0 took its message back");
  expect_all(x, 7);
}

/* If the root cancels, every rank fails. If the last rank does, it has already given its part, so the others succeed.
 */
TEST(failure, a_cancel_ends_an_allreduce_that_waits) {
  kedge_view x = INTS("x");
  kedge_node sum = ALLREDUCE(x, .reduction = KEDGE_REDUCE_SUM);
  kedge_plan *plan = PLAN();
  const int cancellers[] = {0, ranks - 1};
  FOR_EACH (canceller, cancellers) {
    set_all(x, 1);
    if (rank == *canceller) cancel_while_pending(plan, sum);
    meet();
    if (rank != *canceller && *canceller == 0) hear_of(IS_CANCELLED, 0, plan, sum);
    else if (rank != *canceller) run_once(plan);
    expect_all(x, *canceller && rank != *canceller ? ranks : 1);
  }
}

TEST(failure, a_cancel_looks_at_no_other_runs_messages) {
  enum { BYSTANDERS = 2000, MOST_CHECKS = 20 };
  cancel_checks = 0;
  kedge_view in = INTS("in", .count = BYSTANDERS);
  FOR_RANGE (i, BYSTANDERS) RECEIVE(kedge_slice(in, i, 1), .peer = previous);
  kedge_run *bystanders = submit_until_pending(PLAN());
  new_graph();
  RECEIVE(INTS("never"), .peer = previous, .tag = 2);
  kedge_run *run = submit_until_pending(PLAN());
  while (cancel_checks < BYSTANDERS) expect_unfinished(bystanders); /* each is checked once as it begins */

  long checks_before = cancel_checks;
  kedge_run_cancel(run);
  expect_end(run, KEDGE_ERROR_CANCELLED);
  expect(cancel_checks - checks_before < MOST_CHECKS);

  meet();
  new_graph();
  kedge_view out = INTS("out", .count = BYSTANDERS);
  set_ints(out, ramp(0, BYSTANDERS));
  FOR_RANGE (i, BYSTANDERS) SEND(kedge_slice(out, i, 1), .peer = next);
  run_once(PLAN());
  finish(bystanders);
  expect_ints(in, ramp(0, BYSTANDERS));
}

TEST(failure, closing_the_runtime_ends_what_waits) {
  USE_RUNTIME(.workers = 1);
  RECEIVE(INTS("in"), .peer = previous);
  kedge_run *run = submit_until_pending(PLAN());
  forget(runtime);
  must(kedge_runtime_close(runtime));
  expect_end(run, KEDGE_ERROR_CANCELLED);
  meet();
}

/* Mismatches ------------------------------------------------------------------------------------------------------- */

TEST(mismatch, of_sizes_names_both_on_the_receiver_and_is_told_when_the_sender_closes) {
  FOR_RANGE (i, SIZES * SIZES) {
    size_t sent = size_at(i), wanted = size_at(i / SIZES) + 1;
    begin_case("%zu ints into %zu", sent, wanted);
    reopen(0);
    kedge_view in = INTS("in", .count = wanted), later = INTS("later", .count = MANY);
    SEND(INTS("out", .count = sent, .value = 1), .peer = next);
    SEND(INTS("sound", .count = MANY, .value = 2), .peer = next);
    RECEIVE(in, .peer = previous, .name = "halo");
    RECEIVE(later, .peer = previous);
    expect_end(submit(PLAN()), KEDGE_ERROR_CALLBACK);
    char both[256];
    snprintf(both, sizeof both,
             "callback \"halo\": the sizes differ: rank %d gives %zu bytes of buffer \"out\", and rank %d takes %zu of "
             "buffer \"in\"",
             previous, sent * sizeof(int), rank, wanted * sizeof(int));
    expect_mention(both);
    expect_all(in, 0);
    expect_all(later, 2);
    expect_status(close_mpi(), KEDGE_ERROR_INVALID);
    expect_mention("1 message was never received: buffer \"out\"");
    expect_mention("did not fit");
  }
}

TEST(mismatch, of_types_is_refused_unless_one_side_has_none) {
  float floats[COUNT];
  char bytes[sizeof floats];
  FOR_RANGE (i, 2) SEND(INTS("out", .value = -1), .peer = next);
  RECEIVE(KEDGE_ADD_BUFFER(graph, .home = floats, .type = KEDGE_F32, .count = COUNT), .peer = previous);
  kedge_node raw =
      RECEIVE(KEDGE_ADD_BUFFER(graph, .home = bytes, .element_size = 1, .count = sizeof bytes), .peer = previous);
  kedge_run *run = submit(PLAN());
  expect_end(run, KEDGE_ERROR_CALLBACK);
  expect_mention("KEDGE_I32");
  expect_mention("KEDGE_F32");
  expect_outcome(run, raw, DONE);
  expect_status(close_mpi(), KEDGE_ERROR_INVALID);
}

TEST(mismatch, in_an_allreduce_fails_every_rank) {
  FOR_RANGE (i, SIZES * ranks) {
    bool differs = rank == i / SIZES;
    begin_case("rank %d, %zu ints", i / SIZES, size_at(i));
    ALLREDUCE(INTS("x", .count = size_at(i) + differs), .reduction = KEDGE_REDUCE_SUM);
    expect_end(submit(PLAN()), KEDGE_ERROR_CALLBACK);
    FOR_RANGE (more, 2) {
      char size[32];
      snprintf(size, sizeof size, " %zu ", (size_at(i) + more) * sizeof(int));
      expect_mention(size);
    }
    new_graph();
    ALLREDUCE(INTS("x", .count = size_at(i)), .reduction = differs ? KEDGE_REDUCE_MIN : KEDGE_REDUCE_MAX);
    expect_end(submit(PLAN()), KEDGE_ERROR_CALLBACK);
    expect_mention("minimum");
    expect_mention("maximum");
  }
}

/* Closing ---------------------------------------------------------------------------------------------------------- */

TEST(closing, tells_both_ranks_of_a_wrong_tag) {
  FOR_RANGE (i, SIZES) {
    begin_case("%zu ints", size_at(i));
    reopen(0);
    kedge_view x = INTS("x", .count = size_at(i));
    if (rank == 0) {
      SEND(x, .peer = 1, .tag = 1);
      run_once(PLAN());
    }
    if (rank == 1) {
      RECEIVE(x, .peer = 0, .tag = 2);
      kedge_plan *plan = PLAN();
      FOR_RANGE (run, 2) {
        expect_end(submit(plan), KEDGE_ERROR_CALLBACK);
        expect_mention("callback \"receive from rank 0, tag 2\": rank 0 has closed without sending it");
      }
    }
    expect_status(close_mpi(), rank ? KEDGE_OK : KEDGE_ERROR_INVALID);
    if (rank == 0) expect_mention("buffer \"x\", sent to rank 1 with tag 1, met no receive");
  }
}

TEST(closing, still_delivers_what_was_sent) {
  kedge_view x = INTS("x", .count = MANY, .value = rank);
  if (rank == 0) {
    SEND(x, .peer = 1);
    run_once(PLAN());
  }
  if (rank != 1) return;
  RECEIVE(x, .peer = 0, .tag = 1);
  expect_end(submit(PLAN()), KEDGE_ERROR_CALLBACK); /* this shows that rank 0 has closed */
  new_graph();
  SEND(add_again(x), .peer = 0);
  expect_end(submit(PLAN()), KEDGE_ERROR_CALLBACK);
  expect_mention("rank 0 has closed");
  new_graph();
  RECEIVE(add_again(x), .peer = 0);
  run_once(PLAN());
  expect_all(x, 0);
}

TEST(closing, fails_what_waits_and_any_later_run) {
  RECEIVE(INTS("in"), .peer = rank);
  kedge_plan *plan = PLAN();
  kedge_run *run = submit_until_pending(plan);
  must(close_mpi());
  expect_end(run, KEDGE_ERROR_CALLBACK);
  expect_mention("has closed its kedge_mpi");
  expect_end(submit(plan), KEDGE_ERROR_CALLBACK);
  expect_mention("its kedge_mpi was closed");
}
