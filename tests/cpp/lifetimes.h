/* A part of suite.cpp: how long functions, buffers and handles last. */

/* A function that counts its copies by those of a pointer. */
struct counted {
  std::shared_ptr<int> calls;
  void operator()(int *) const { ++*calls; }
};

TEST(a_function_lasts_as_long_as_its_graph_plans_and_runs) {
  const auto calls = std::make_shared<int>();
  gate held;
  kedge::run run;
  {
    kedge::graph graph;
    auto x = graph.scratch<int>(1);
    graph.host([&](int *) { held.pass(); }, x);
    graph.host(counted{calls}, x);
    run = kedge::plan(runtime, graph).submit();
  }
  EXPECT(calls.use_count() == 2 && *calls == 0);
  held.open();
  run = {};
  EXPECT(*calls == 1);
  runtime.close();
  EXPECT(calls.use_count() == 1);
}

TEST(a_live_graph_frees_each_function_once_it_has_run) {
  const auto calls = std::make_shared<int>();
  long most = 0;
  kedge::live_graph graph(runtime, {.max_pending = 16});
  auto x = graph.scratch<int>(1);
  for (int i = 0; i < 500; i++) {
    graph.host(counted{calls}, x);
    most = calls.use_count() > most ? calls.use_count() : most;
  }
  graph.finish();
  EXPECT(*calls == 500 && calls.use_count() == 1 && most < 100);
}

TEST(a_live_graph_keeps_only_so_many_exceptions) {
  const auto copies = std::make_shared<int>();
  kedge::detail::exception_log log;
  log.watch(nullptr);
  kedge_error first = {}, latest = {};
  kedge::graph graph;
  const auto fail_often = [&](kedge::task &task) {
    first.code = log.keep(task.get(), std::make_exception_ptr(own_error("first")), true);
    for (int i = 0; i < 5000; i++) log.keep(task.get(), std::make_exception_ptr(copies), true);
    latest.code = log.keep(task.get(), std::make_exception_ptr(own_error("latest")), true);
  };
  graph.host(fail_often);
  EXPECT(kedge_graph_run(graph.get(), runtime.get(), nullptr) == KEDGE_OK);
  EXPECT(copies.use_count() < 4100);
  EXPECT_THROWS(own_error, "first", std::rethrow_exception(log.explain(nullptr, first)));
  EXPECT_THROWS(own_error, "latest", std::rethrow_exception(log.explain(nullptr, latest)));
}

TEST(a_live_buffer_is_home_once_it_is_destroyed) {
  kedge::live_graph graph(runtime);
  kedge::view<int> stale;
  for (int round = 0; round < 20; round++) {
    ints numbers(8, round), others(8, 1);
    {
      auto x = graph.buffer(numbers), y = graph.buffer(others);
      std::swap(x, y);
      graph.launch(add_to, 1, 8, x, y);
      stale = x;
    }
    EXPECT(numbers == ints(8, round + 1));
  }
  EXPECT_THROWS(kedge::error, "dropped", graph.fill(stale));
}

TEST(handles_may_be_destroyed_in_any_order) {
  int value = 0;
  kedge::buffer<int> outlives;
  kedge::memory<int> memory(runtime, 1);
  kedge::live_graph graph(runtime);
  outlives = graph.buffer(&value, 1);
  graph.fill(outlives, 3);
  graph = kedge::live_graph(runtime);
  EXPECT(value == 3);
  runtime = kedge::runtime();
  EXPECT_THROWS(kedge::error, "closed", graph.finish());
}

TEST(unwinding_cancels_a_run_and_waits_for_it) {
  gate started;
  bool has_returned = false, went_on = false;
  kedge::graph graph;
  const kedge::node first = graph.host([&](kedge::task &task) {
    started.open();
    while (!task.cancelled()) sched_yield();
    has_returned = true;
  });
  graph.host({.after = {first}}, [&] { went_on = true; });
  try {
    const kedge::run run = kedge::plan(runtime, graph).submit();
    started.pass();
    EXPECT(!run.wait_for(kedge::timeout(0)));
    throw own_error("leaving");
  } catch (const own_error &) {
    EXPECT(has_returned && !went_on);
  }
}

TEST(a_detached_run_goes_on) {
  gate held, ended;
  kedge::graph graph;
  graph.host([&] {
    held.pass();
    throw own_error("nobody waits");
  });
  const auto on_done = [&](const std::exception_ptr &thrown) {
    EXPECT_THROWS(own_error, "nobody", std::rethrow_exception(thrown));
    ended.open();
  };
  kedge::plan(runtime, graph).submit({.on_done = on_done}).detach();
  graph = {};
  held.open();
  ended.pass();
  runtime.close();
}
