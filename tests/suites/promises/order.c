/* Order: a run gives the result of executing its nodes one at a time in the order added. */
#include "suite.h"

SUITE(order);

Test(order, reader_waits_for_earlier_writer) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *writer = new_gate(), *reader = new_gate();
    kedge_view x = INTS("x"), y = INTS("y");
    STEP("writer", on.first, .writes = x, .digit = 1, .gate = writer);
    STEP("reader", on.second, .reads = x, .writes = y, .digit = 2, .gate = reader);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(x, 9);
      expect_ordered(plan, writer, reader);
      expect_all(y, 12);
    }
  }
}

Test(order, writer_waits_for_earlier_reader) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *reader = new_gate(), *writer = new_gate();
    kedge_view x = INTS("x"), y = INTS("y");
    STEP("reader", on.first, .reads = x, .writes = y, .digit = 1, .gate = reader);
    STEP("writer", on.second, .writes = x, .digit = 7, .gate = writer);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(x, run);
      expect_ordered(plan, reader, writer);
      expect_all(y, 10 * run + 1);
      expect_all(x, 7);
    }
  }
}

Test(order, writer_waits_for_earlier_writer) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *first = new_gate(), *second = new_gate();
    kedge_view x = INTS("x");
    STEP("first", on.first, .writes = x, .digit = 1, .gate = first);
    STEP("second", on.second, .writes = x, .digit = 2, .gate = second);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(x, 9);
      expect_ordered(plan, first, second);
      expect_all(x, 2);
    }
  }
}

Test(order, one_shared_element_is_enough) {
  /* Each meets columns 4 to 7 of rows 4 to 7 in the one element (column, row). */
  static const struct {
    const char *name;
    size_t first, count, first_row, rows, column, row;
  } TOUCHES[] = {{"top left", 0, 5, 0, 5, 4, 4},
                 {"top right", 7, 5, 2, 3, 7, 4},
                 {"bottom left", 3, 2, 7, 5, 4, 7},
                 {"bottom right", 7, 1, 7, 4, 7, 7},
                 {"inside", 5, 1, 6, 1, 5, 6}};
  FOR_EACH (touch, TOUCHES) {
    begin_case("%s", touch->name);
    gate_t *first = new_gate(), *second = new_gate();
    kedge_view x = INTS("x", .count = 12, .rows = 12, .stride = 15);
    kedge_view other = area(x, touch->first, touch->count, touch->first_row, touch->rows);
    STEP("first", KEDGE_HOST, .updates = area(x, 4, 4, 4, 4), .digit = 1, .gate = first);
    STEP("second", .updates = other, .digit = 2, .gate = second);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(x, 0);
      expect_ordered(plan, first, second);
      expect_all(area(x, touch->column, 1, touch->row, 1), 12);
    }
  }
}

Test(order, writers_wait_for_each_of_many_readers) {
  enum { READERS = 40 };
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *slow = new_gate(), *writer = new_gate();
    kedge_view x = INTS("x"), copies = INTS("copies", .rows = READERS);
    FOR_RANGE (reader, READERS) {
      bool held = reader == i * (READERS - 1) / (SIDE_PAIRS - 1);
      STEP("reader", held ? on.first : side(reader % SIDES), .reads = x, .writes = kedge_rows(copies, reader, 1),
           .gate = held ? slow : NULL);
    }
    STEP("other writer", on.second, .writes = kedge_slice(x, 0, 1), .digit = 7);
    STEP("writer", on.second, .writes = kedge_slice(x, 1, COUNT - 1), .digit = 7, .gate = writer);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(x, run + 1);
      expect_ordered(plan, slow, writer);
      expect_all(copies, 10 * (run + 1));
    }
  }
}

Test(order, readers_wait_for_each_of_many_writers) {
  enum { WRITERS = 40 };
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *slow = new_gate(), *reader = new_gate();
    kedge_view x = INTS("x", .count = WRITERS), y = INTS("y", .count = WRITERS);
    FOR_RANGE (writer, WRITERS) {
      bool held = writer == i * (WRITERS - 1) / (SIDE_PAIRS - 1);
      STEP("writer", held ? on.first : side(writer % SIDES), .updates = kedge_slice(x, writer, 1), .digit = 1,
           .gate = held ? slow : NULL);
    }
    STEP("other reader", on.second, .reads = x);
    STEP("reader", on.second, .reads = x, .writes = y, .digit = 2, .gate = reader);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) expect_ordered(plan, slow, reader);
    expect_all(y, 1112);
  }
}

Test(order, copies_and_fills_keep_their_turn) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *first = new_gate(), *last = new_gate();
    kedge_view x = INTS("x"), y = INTS("y"), z = INTS("z");
    STEP("first", on.first, .reads = y, .writes = x, .digit = 1, .gate = first);
    KEDGE_ADD_COPY(graph, .from = x, .to = y);
    KEDGE_ADD_FILL(graph, .to = x, .value = KEDGE_VALUE(5));
    KEDGE_ADD_COPY(graph, .from = x, .to = z);
    STEP("last", on.second, .updates = y, .digit = 2, .gate = last);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(y, run);
      expect_ordered(plan, first, last);
      expect_all(y, 100 * run + 12);
      expect_all(z, 5);
    }
  }
}

/* `link` adds two steps that share no data, and must make the first hold up the second. */
static void expect_link_orders(void (*link)(step_t first, step_t second)) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *first = new_gate(), *second = new_gate();
    link((step_t){"first", on.first, .gate = first}, (step_t){"second", on.second, .gate = second});
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) expect_ordered(plan, first, second);
  }
}

static void link_by_token(step_t first, step_t second) {
  kedge_view token = kedge_add_token(graph, "token");
  first.also = KEDGE_ARGS(kedge_read(token));
  second.also = KEDGE_ARGS(kedge_update(token));
  add_step(first);
  add_step(second);
}

static void link_by_after(step_t first, step_t second) {
  second.after = KEDGE_NODES(STEP("bystander", KEDGE_HOST), add_step(first));
  add_step(second);
}

static void link_backward(step_t first, step_t second) {
  kedge_node delayed = add_step(second);
  kedge_add_edge(graph, add_step(first), delayed);
}

Test(order, token_orders_as_a_buffer_would) { expect_link_orders(link_by_token); }
Test(order, explicit_edge_orders_nodes_that_share_nothing) { expect_link_orders(link_by_after); }
Test(order, explicit_edge_delays_an_earlier_node) { expect_link_orders(link_backward); }

static int enqueue_nothing(kedge_task *task) { return task ? 0 : 1; }

static void link_through_empty_nodes(step_t first, step_t second) {
  kedge_view none = kedge_slice(INTS("x"), 3, 0), nor = kedge_slice(INTS("y"), COUNT, 0);
  kedge_node last = add_step(first);
  last = KEDGE_ADD_COPY(graph, .from = none, .to = nor, .after = KEDGE_NODES(last));
  last = KEDGE_ADD_FILL(graph, .to = none, .after = KEDGE_NODES(last));
  last = KEDGE_ADD_KERNEL(graph, .kernel = KERNEL(tick), .grid = {0}, .block = {1}, .after = KEDGE_NODES(last));
  last = KEDGE_ADD_CALLBACK(graph, .name = "join", .after = KEDGE_NODES(last));
  last = KEDGE_ADD_ENQUEUE(graph, .call = enqueue_nothing, .cpu_call = enqueue_nothing, .after = KEDGE_NODES(last));
  last = KEDGE_ADD_ENQUEUE(graph, .call = enqueue_nothing, .cpu_call = enqueue_nothing, .after = KEDGE_NODES(last),
                           .replayable = true);
  second.after = KEDGE_NODES(last);
  add_step(second);
}

Test(order, empty_nodes_keep_their_edges) { expect_link_orders(link_through_empty_nodes); }

Test(order, delayed_node_still_sees_the_data_of_its_turn) {
  FOR_RANGE (i, SIDE_PAIRS) {
    place_pair_t on = begin_sides(i);
    gate_t *late = new_gate(), *writer = new_gate();
    kedge_view x = INTS("x"), y = INTS("y");
    kedge_node reader = STEP("reader", on.first, .reads = x, .writes = y, .digit = 1);
    STEP("writer", on.second, .writes = x, .digit = 7, .gate = writer);
    kedge_add_edge(graph, STEP("late", KEDGE_HOST, .gate = late), reader);
    kedge_plan *plan = PLAN();
    FOR_RANGE (run, RUNS) {
      set_all(x, run);
      expect_ordered(plan, late, writer);
      expect_all(y, 10 * run + 1);
    }
  }
}

Test(order, cycle_is_spelled_out_by_name) {
  kedge_view x = INTS("x");
  kedge_node a = STEP("a", .writes = x);
  STEP("bystander", .reads = x);
  kedge_node b = STEP("b", KEDGE_HOST, .reads = x);
  kedge_add_edge(graph, STEP("c", .after = KEDGE_NODES(b)), a);
  expect_refusal(KEDGE_ERROR_CYCLE, "a", "x");
  expect_named("b");
  expect_named("c");
  expect(!strstr(last_error.message, "bystander"));

  kedge_node alone = STEP("alone");
  kedge_add_edge(graph, alone, alone);
  expect_refusal(KEDGE_ERROR_CYCLE, "alone", NULL);

  kedge_view y = INTS("y");
  kedge_node reader = STEP("reader", .reads = y);
  kedge_add_edge(graph, STEP("writer", .writes = y), reader);
  expect_refusal(KEDGE_ERROR_CYCLE, "reader", "y");
  expect_named("writer");
}
