/* A part of suite.cpp: buffers, kernels and their arguments. */

TEST(a_launch_infers_access_and_converts_values) {
  ints from = {1, 2, 3}, to = {10, 20, 30};
  kedge::graph graph;
  auto x = graph.buffer(from), y = graph.buffer(to);
  graph.launch(add_scaled, 1, 32, x, y, 2, from.size());
  const kedge::plan plan(runtime, graph);
  plan.run();
  EXPECT(to == ints{12, 24, 36});
  EXPECT(plan.describe().bytes_to_device == 6 * sizeof(int) && plan.describe().bytes_to_host == 3 * sizeof(int));
}

TEST(const_buffers_and_overrides_change_what_moves) {
  const ints constant = {1}, of_const = {2};
  ints only_read = {4}, sum = {-1};
  kedge::graph graph;
  auto total = graph.buffer(sum);
  graph.launch(assign, 1, 1, kedge::write(total), 0);
  graph.launch(add_to, 1, 1, graph.constant(constant), total);
  graph.launch(add_to, 1, 1, graph.buffer(of_const), total);
  graph.launch(add_to, 1, 1, kedge::read(graph.buffer(only_read)), total);
  const kedge::plan plan(runtime, graph);
  plan.run();
  EXPECT(sum[0] == 7);
  EXPECT(plan.describe().bytes_to_device == 2 * sizeof(int) && plan.describe().bytes_to_host == sizeof(int));
}

TEST(grids_take_integers_braces_and_dim3) {
  int total = 0;
  enum { BLOCK = 4 };
  kedge::live_graph graph(runtime);
  auto counted = graph.buffer(&total, 1);
  graph.launch(count_threads, size_t{3}, BLOCK, counted);
  graph.launch(count_threads, {2, 5}, dim3(2, 1, 5), counted);
  graph.launch(count_threads, kedge_dim{10}, {10, 5, 2}, counted);
  graph.launch(count_threads, dim3(7, 0), 1, counted);
  EXPECT_THROWS(kedge::error, "negative", graph.launch(count_threads, -1, 1, counted));
  EXPECT_THROWS(kedge::error, "does not fit", graph.launch(increase, 1, 1, counted, size_t{1} << 31));
  EXPECT(graph.read(counted)[0] == 1112);
}

TEST(a_refusal_is_thrown_at_once_and_names_the_line) {
  kedge::graph graph;
  auto x = graph.scratch<int>(4, {.name = "x"});
  char label[32];
  snprintf(label, sizeof label, "launches.h:%d", __LINE__ + 1);
  EXPECT_THROWS(kedge::error, label, graph.launch(assign, 1, 4, x.slice(2, 4), 0));
  EXPECT_THROWS(kedge::error, "scratch \"x\"", graph.run(runtime));
}

TEST(rows_strides_fields_and_macro_kernels) {
  int cells[3][4] = {};
  kedge::live_graph graph(runtime);
  auto all = graph.buffer(&cells[0][0], 3, {.rows = 3, .pitch = sizeof cells[0]});
  const kedge::view<int> corner = all.rows(1, 2).slice(1, 2);
  graph.launch(paint, 1, {2, 2},
               kedge::with(picture{nullptr, 0, 5}, kedge::field(&picture::pixels, corner),
                           kedge::field(&picture::stride, kedge::stride(corner))));
  graph.launch(MACRO_KERNEL(negate), 1, 3, all.row(2), 1);
  const span<const int> seen = graph.read(corner);
  EXPECT(seen.size() == 4 && seen(0, 1) == 5 && seen[2] == -4 && seen.row(1).data() == &cells[2][1]);
  EXPECT_THROWS(kedge::error, "gaps", (void)seen.begin());
  graph.finish();
  EXPECT(cells[0][1] == 0 && cells[2][0] == 1 && cells[1][3] == 0);
  ints seven(7);
  EXPECT_THROWS(kedge::error, "no multiple", graph.buffer(seven, {.rows = 2}));
}

TEST(untyped_based_implicit_and_unchecked_arguments) {
#ifdef KEDGE_TEST_DOUBLE
  double_allow_any_pointer();
#endif
  kedge::memory<int> cells(runtime, 6);
  size_t pitch = 0;
  kedge::graph graph;
  auto all = graph.buffer(cells);
  graph.fill({.name = "clear"}, all);
  graph.launch({.place = KEDGE_DEVICE(0)}, assign_pair, 1, 1, all.slice(0, 2).untyped(), 7);
  graph.launch(assign_at, 1, 1, kedge::based(all.slice(3, 1), all), 3, kedge::clobber(all.slice(2, 1)));
  graph.launch(increase, 1, 1, kedge::unchecked(&cells[5]), 9, kedge::implicit(kedge::update(all.slice(5, 1))));
  graph.host([&](const void *, int bytes) { pitch = bytes; }, all, kedge::pitch(all));
  graph.run(runtime);
  EXPECT(ints(cells.begin(), cells.end()) == ints{7, 7, 0, 3, 0, 9} && pitch >= sizeof(int[6]));
}

/* The tiles come out of order. If any launch were a write where it must be an update, its tile would lose a value. */
static void fill_scratch_by_tiles(kedge::graph_base &graph, const kedge::view<int> &result) {
  auto tiles = graph.scratch<int>(4, {.rows = 3});
  for (const int tile : {3, 0, 5, 1, 4, 2})
    graph.launch(assign, 1, 2, tiles.row(tile / 2).slice(tile % 2 * 2, 2), tile);
  for (const int row : {1, 0, 2}) graph.launch(increase, 1, 2, tiles.row(row).slice(1, 2), 10);
  graph.copy(tiles, result);
}

TEST(an_inferred_update_of_unwritten_scratch_is_a_write) {
  const ints expected = {0, 10, 11, 1, 2, 12, 13, 3, 4, 14, 15, 5};
  ints planned(12), live(12);
  kedge::graph graph;
  fill_scratch_by_tiles(graph, graph.buffer(planned, {.rows = 3}));
  graph.run(runtime);
  kedge::live_graph now(runtime);
  for (int round = 0; round < 3; round++) fill_scratch_by_tiles(now, now.buffer(live, {.rows = 3}));
  EXPECT(planned == expected && live == expected);
}

TEST(the_written_areas_are_exact) {
  constexpr size_t SIDE = 12;
  unsigned state = 1;
  const auto below = [&](size_t limit) { return (state = state * 1103515245 + 12345) / 65536 % limit; };
  int wrong = 0;
  for (int round = 0; round < 300; round++) {
    kedge::detail::area_set written;
    bool cells[SIDE + 3][SIDE + 3] = {};
    for (int step = 0; step < 30; step++) {
      const size_t left = below(SIDE), top = below(SIDE);
      const kedge::detail::area part = {left, left + 1 + below(3), top, top + 1 + below(3)};
      bool overlaps = false;
      for (size_t row = part.top; row < part.bottom; row++)
        for (size_t column = part.left; column < part.right; column++)
          overlaps |= std::exchange(cells[row][column], true);
      wrong += written.overlaps(part) != overlaps;
      written.add(part);
    }
  }
  EXPECT(wrong == 0);
}

TEST(scratch_that_c_has_written_is_updated) {
  int result = 0;
  kedge::live_graph graph(runtime);
  auto x = graph.scratch<int>(1);
  auto fill = kedge::detail::blank<kedge_fill_desc>();
  fill.to = graph.get(x);
  fill.value = KEDGE_VALUE(5);
  kedge_add_fill(graph.get(), &fill);
  graph.host([](int *cell) { *cell += 1; }, x);
  graph.copy(x, graph.buffer(&result, 1));
  EXPECT(result == 6);
}

TEST(reductions_stores_and_device_memory) {
  kedge::store<int> store(runtime, 4);
  store.write(ints{1, 2, 3, 4});
  kedge::memory<int> on_device(runtime, 4, KEDGE_DEVICE(0)), total(runtime, 1);
  total[0] = 100;
  ints seen(4);
  {
    kedge::live_graph graph(runtime);
    auto kept = graph.buffer(store), there = graph.buffer(on_device), sum = graph.buffer(total);
    graph.fill(there, 10);
    graph.launch(add_to, 1, 4, there, graph.buffer(store));
    graph.copy(kept, graph.buffer(seen));
    for (int i = 1; i <= 3; i++) graph.launch(count_threads, i, 2, kedge::reduce(sum));
  }
  EXPECT(total[0] == 112 && seen == ints{11, 12, 13, 14} && store.read() == seen);
  EXPECT(store.shard(KEDGE_DEVICE(0)).first == 0 && store.shard(KEDGE_DEVICE(0)).count > 0);
  EXPECT_THROWS(kedge::error, "as a whole", store.write(ints(3)));
}

TEST(a_live_loop_reuses_its_plan) {
  ints numbers(4);
  kedge::live_graph graph(runtime);
  auto x = graph.buffer(numbers);
  int rounds = 0;
  do {
    graph.launch(increase, 1, 4, x, ++rounds);
    graph.launch(increase, 1, 4, x, 1);
  } while (graph.read(x)[3] < 230);
  EXPECT(rounds == 20 && graph.describe().hits > graph.describe().misses);
  graph.update(x)[0] = 7;
  graph.write(x.slice(1, 1))[0] = 8;
  graph.launch(increase, 1, 4, x, 1);
  graph.finish();
  EXPECT(numbers == ints{8, 9, 231, 231});
}
