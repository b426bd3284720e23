/* A part of suite.cpp: host and enqueue functions, and their exceptions. */

static void add_ten(span<int> cells) {
  for (int &cell : cells) cell += 10;
}
static void throw_own(int *, int number) { throw own_error(number % 2 ? "odd" : "even"); }

TEST(any_callable_is_a_host_function) {
  ints numbers = {1, 2};
  long seen = 0;
  kedge::graph graph;
  auto x = graph.buffer(numbers);
  graph.host(add_ten, x);
  graph.host([owned = std::make_unique<int>(0)](int *cells) mutable { cells[0] += ++*owned; }, x);
  graph.host([](auto cells, auto amount) { cells[1] += amount; }, x, 100);
#if __cplusplus >= 202002L
  using whole = std::span<const int>;
#else
  using whole = span<const int>;
#endif
  graph.host([&](kedge::task &task, whole cells, long factor,
                 void *room) { seen = room ? factor * cells[1] + task.run_index() : 0; },
             x, 1000, kedge::workspace(8));
  const kedge::plan plan(runtime, graph);
  plan.run();
  plan.run();
  EXPECT(numbers == ints{24, 222} && seen == 222001);
}

TEST(a_function_keeps_its_state_through_a_live_loop) {
  int value = 0;
  kedge::live_graph graph(runtime);
  auto x = graph.buffer(&value, 1);
  graph.loop(4, [&] { graph.host([calls = 0](int *sum) mutable { *sum += ++calls; }, x); });
  graph.host([factor = 3](int *sum) { *sum *= factor; }, x);
  EXPECT(graph.read(x)[0] == 30);
}

TEST(tokens_edges_and_joins_order_functions) {
  ints order;
  const auto note = [&](int step) { order.push_back(step); };
  kedge::graph graph;
  const kedge::token turn = graph.token("turn");
  const kedge::node last = graph.host(note, 4);
  graph.host(note, turn, 1);
  const kedge::node second = graph.host(note, 2, turn);
  graph.edge(graph.host({.after = {graph.join({second})}}, note, 3), last);
  graph.run(runtime);
  EXPECT(order == ints{1, 2, 3, 4});
}

TEST(a_wait_throws_its_own_runs_exception) {
  kedge::graph graph;
  auto x = graph.scratch<int>(1);
  const kedge::node thrower = graph.host(throw_own, x, kedge::param(&settings::amount));
  const kedge::node reader = graph.launch(increase, 1, 1, x, 1);
  const kedge::plan plan(runtime, graph, {.max_in_flight = 4});
  std::vector<kedge::run> runs(20);
  for (int i = 0; i < 20; i++) runs[i] = plan.submit(settings{0, i});
  for (int i = 39; i >= 0; i--) EXPECT_THROWS(own_error, i % 2 ? "odd" : "even", runs[i % 20].wait());
  EXPECT(runs[0].outcome(thrower) == KEDGE_NODE_FAILED && runs[0].outcome(reader) == KEDGE_NODE_SKIPPED);

  bool was_told = false;
  const auto on_done = [&](const std::exception_ptr &thrown) {
    EXPECT_THROWS(own_error, "odd", std::rethrow_exception(thrown));
    was_told = true;
  };
  EXPECT_THROWS(own_error, "odd", plan.run(kedge::run_options{.on_done = on_done}, settings{0, 1}));
  EXPECT(was_told);
}

TEST(statuses_and_other_exceptions_fail_their_nodes) {
  kedge::graph graph;
  const auto throws_when_done = [](const std::exception_ptr &) { throw own_error("late"); };
  EXPECT_THROWS(own_error, "late", kedge::plan(runtime, graph).submit({.on_done = throws_when_done}).wait());
  graph.host(
      [](int amount) {
        if (amount < 0) throw +amount;
        return amount;
      },
      kedge::param(&settings::amount));
  const kedge::plan plan(runtime, graph);
  plan.run(settings{0, 0});
  EXPECT_THROWS(kedge::error, "code 7", plan.run(settings{0, 7}));
  int caught = 0;
  try {
    plan.run(settings{0, -3});
  } catch (int thrown) {
    caught = thrown;
  }
  EXPECT(caught == -3);
}

TEST(an_acquire_throws_what_kept_its_bytes_from_being_written) {
  ints numbers(4);
  kedge::live_graph graph(runtime);
  auto x = graph.buffer(numbers);
  graph.host(throw_own, x.slice(0, 1), 1);
  graph.host(throw_own, x.slice(1, 1), 2);
  graph.launch(add_to, 1, 1, kedge::read(x.slice(1, 1)), x.slice(2, 1));
  graph.launch(assign, 1, 1, x.slice(3, 1), 5);
  EXPECT_THROWS(own_error, "even", graph.read(x.slice(2, 1)));
  EXPECT_THROWS(own_error, "odd", graph.read(x.slice(0, 1)));
  EXPECT(graph.read(x.slice(3, 1))[0] == 5);
  EXPECT_THROWS(own_error, "odd", graph.finish());
  graph.finish();
}

TEST(the_next_acquire_throws_for_a_function_that_writes_nothing) {
  int value = 0;
  kedge::live_graph graph(runtime);
  auto x = graph.buffer(&value, 1);
  graph.host([](const int *) { throw own_error("the disk is full"); }, x);
  graph.launch(assign, 1, 1, x, 5);
  EXPECT_THROWS(own_error, "full", graph.read(x));
  EXPECT(graph.read(x)[0] == 5);
}

TEST(a_deferred_task_ends_when_it_is_told_to) {
  int value = 0, *cell = nullptr;
  kedge::pending pending;
  gate deferred;
  kedge::graph graph;
  const auto start = [&](kedge::task &task, int *to, int throws) {
    kedge::pending own = task.defer();
    if (throws) throw own_error("after deferring");
    pending = std::move(own);
    cell = to;
    deferred.open();
  };
  graph.host(start, graph.buffer(&value, 1), kedge::param(&settings::amount));
  const kedge::plan plan(runtime, graph);
  const auto started = [&] {
    kedge::run run = plan.submit(settings{});
    deferred.pass();
    EXPECT(!run.wait_for(kedge::timeout(1)));
    return run;
  };
  kedge::run run = started();
  *cell = 9;
  pending.finish();
  run.wait();
  EXPECT(value == 9);
  run = started();
  pending.fail(std::make_exception_ptr(own_error("given")));
  EXPECT_THROWS(own_error, "given", run.wait());
  run = started();
  pending = {};
  EXPECT_THROWS(kedge::error, "destroyed before", run.wait());
  EXPECT_THROWS(own_error, "after deferring", plan.run(settings{0, 1}));
}

/* The first run is on streams, so the second call is the first that can be captured. */
TEST(an_exception_under_capture_sends_the_node_to_streams) {
  int value = 0, calls = 0;
  kedge::graph graph;
  const auto set = [&](CUstream_st *stream, int *to, int amount) {
    if ((++calls == 2 && stream) || amount < 0) throw own_error("cannot");
    return set_ints(stream, to, amount, 1);
  };
  graph.enqueue({.replayable = true, .on_cpu = true}, set, graph.buffer(&value, 1), kedge::param(&settings::amount));
  const kedge::plan plan(runtime, graph);
  for (int i = 1; i <= 2; i++) {
    plan.run(settings{0, i});
    EXPECT(value == i);
  }
  EXPECT(calls == (on_cuda(runtime) ? 3 : 2) && plan.describe().segments_replayed == 0);
  for (int i = 0; i < 8; i++) EXPECT_THROWS(own_error, "cannot", plan.run(settings{0, -1}));
}

/* A function that is freed leaves its address to the next, so an address must not stand for a capture. */
TEST(a_live_replay_follows_the_functions_captures) {
  ints numbers(2);
  std::atomic<int> calls{0};
  kedge::live_graph graph(runtime);
  auto x = graph.buffer(numbers);
  const kedge::enqueue_options options = {.replayable = true, .on_cpu = true};
  for (int round = 0; round < 40; round++) {
    const int wanted = round / 10;
    graph.enqueue(
        options,
        [wanted, &calls](kedge::task &task, int *to) { return calls++, set_ints(task.stream(), to, wanted, 1); },
        x.slice(0, 1));
    EXPECT(graph.read(x.slice(0, 1))[0] == wanted);
  }
  EXPECT(on_cuda(runtime) ? calls < 20 : calls == 40);
  for (int round = 0; round < 8; round++) {
    graph.enqueue(
        options, [owned = ints{round}](CUstream_st *stream, int *to) { return set_ints(stream, to, owned[0], 2); }, x);
    EXPECT(graph.read(x)[1] == round);
  }
}
