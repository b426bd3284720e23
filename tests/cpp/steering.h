/* A part of suite.cpp: runs and their inputs, sizes, loops and branches. */

TEST(runs_take_bindings_and_parameters) {
  kedge::graph graph;
  const kedge::external<int> frame = graph.external<int>(2);
  graph.launch(increase, 1, 2, frame, kedge::param(&settings::amount));
  const kedge::plan plan(runtime, graph, {.max_in_flight = 2});
  ints first = {1, 2}, second = {3, 4}, too_short = {5};
  const kedge::run run = plan.submit(frame.bind(first), settings{0, 10});
  plan.submit({.bindings = {frame.bind(second.data(), 2)}}, settings{0, 20}).wait();
  run.wait();
  EXPECT(first == ints{11, 12} && second == ints{23, 24});
  EXPECT_THROWS(kedge::error, "bytes", plan.run(settings{}, frame.bind(too_short)));
}

TEST(sizes_steer_windows_grids_and_values) {
  ints rows(6);
  int threads = 0;
  kedge::graph graph;
  const kedge::size position = graph.size(kedge::param(&settings::amount), 2, "position");
  auto row = graph.window(graph.buffer(rows, {.rows = 3}), {.first_row = position, .rows = 1});
  graph.launch(assign, 1, 2, row, kedge::min(10 * position + 1, 15));
  graph.launch(count_threads, {divide_up(position + 1, 2), 3 - position % 2}, 1, graph.buffer(&threads, 1));
  const kedge::plan plan(runtime, graph);
  for (int i = 0; i < 3; i++) plan.run(settings{0, i});
  EXPECT(rows == ints{1, 1, 11, 11, 15, 15} && threads == 3 + 2 + 6);
  EXPECT_THROWS(kedge::error, "position", plan.run(settings{0, 3}));
}

TEST(loops_count_and_test) {
  int counted = 0, doubled = 1;
  kedge::graph graph;
  auto sum = graph.buffer(&counted, 1), power = graph.buffer(&doubled, 1);
  graph.loop(5, [&](kedge::size i) { graph.launch(increase, 1, 1, sum, i); });
  graph.loop(0, [&] { graph.fill(sum, -1); });
  const kedge::node doubling = graph.loop(100, power < kedge::param(&settings::amount), [&] {
    auto old = graph.scratch<int>(1);
    graph.copy(power, old);
    graph.launch(add_to, 1, 1, old, power);
  });
  const kedge::run run = kedge::plan(runtime, graph).submit(settings{0, 100});
  run.wait();
  EXPECT(counted == 10 && doubled == 128 && run.iterations(doubling) == 7);
  graph.loop({.name = "endless", .count = graph.size(sum, 20), .condition = power != 0, .must_converge = true},
             [&] { graph.fill(power, 1); });
  EXPECT_THROWS(kedge::error, "endless", kedge::plan(runtime, graph).run(settings{}));
}

TEST(each_body_of_a_branch_writes_scratch_first) {
  int chooser = 0, result = 0;
  kedge::live_graph graph(runtime);
  auto choice = graph.buffer(&chooser, 1), out = graph.buffer(&result, 1);
  for (const int given : {1, 5}) {
    graph.fill(choice, given);
    auto picked = graph.scratch<int>(1);
    graph.branch(
        choice > 2, [&] { graph.launch(assign, 1, 1, picked, 100); },
        [&] {
          auto own = graph.scratch<int>(1); /* It goes out of scope within the body. */
          graph.launch(assign, 1, 1, own, 200);
          graph.launch(assign, 1, 1, picked, 1);
          graph.launch(add_to, 1, 1, own, picked);
        });
    graph.launch(increase, 1, 1, picked, 10);
    graph.copy(picked, out);
    graph.branch(choice == 5, [&] { graph.launch(increase, 1, 1, out, 5); });
    EXPECT(graph.read(out)[0] == (given > 2 ? 115 : 211));
  }
}

TEST(a_body_that_throws_never_runs) {
  int value = 0;
  {
    kedge::live_graph graph(runtime);
    auto x = graph.buffer(&value, 1);
    graph.launch(increase, 1, 1, x, 1);
    const auto half = [&] {
      graph.launch(increase, 1, 1, x, 10);
      throw own_error("half way");
    };
    EXPECT_THROWS(own_error, "half way", graph.loop(3, half));
    EXPECT_THROWS(kedge::error, "unfinished", graph.fill(x));
  }
  EXPECT(value == 1);
}
