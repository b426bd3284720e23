/* MPI nodes beside loops and branches. */
#include "ranks.h"

TEST(loops, nodes_outside_a_loop_give_its_count_and_take_its_result) {
  FOR_RANGE (i, SIDES) {
    kedge_place on = begin_side(i);
    kedge_view count = add_number("count", 0), x = INTS("x"), received = INTS("received");
    ALLREDUCE(count, .reduction = KEDGE_REDUCE_MAX);
    KEDGE_BEGIN_LOOP(graph, .run_count = size_in(count, 9));
    STEP("append", on, .updates = x, .digit = rank + 1);
    kedge_node loop = kedge_end(graph);
    SEND(x, .peer = next);
    RECEIVE(received, .peer = previous);
    kedge_plan *plan = PLAN();
    FOR_RANGE (k, RUNS) {
      set_all(count, rank == k % ranks ? 3 : 1);
      set_all(x, 0);
      kedge_run *run = submit(plan);
      finish(run);
      expect_iterations(run, loop, 3);
      expect_all(received, 111 * (previous + 1));
    }
  }
}

TEST(loops, loop_that_fails_on_one_rank_fails_the_receive_of_its_result) {
  kedge_view left = add_number("left", rank ? 2 : 9);
  KEDGE_BEGIN_LOOP(graph, .name = "solve", .count = 5, .condition = {.view = left}, .must_converge = true);
  add_increment(KEDGE_DEVICE(0), left, -1);
  kedge_end(graph);
  SEND(left, .peer = next);
  RECEIVE(add_number("received", 7), .peer = previous);
  kedge_status of_others = previous ? KEDGE_OK : KEDGE_ERROR_CALLBACK;
  expect_end(submit(PLAN()), rank ? of_others : KEDGE_ERROR_LIMIT);
  if (!rank || !previous) expect_mention("loop \"solve\" has not converged");
}

TEST(loops, node_in_a_body_is_refused) {
  KEDGE_BEGIN_LOOP(graph, .count = 2);
  SEND(INTS("x"), .name = "inside", .peer = next);
  kedge_end(graph);
  expect_refusal(KEDGE_ERROR_INVALID, "inside", NULL);
}
