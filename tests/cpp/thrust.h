/* A part of suite.cpp that needs a GPU: Thrust, and memory and streams from the CUDA runtime. */
#include <algorithm>
#include <thrust/device_malloc.h>
#include <thrust/device_vector.h>
#include <thrust/sort.h>

static void sort_on(cudaStream_t stream, span<int> keys) {
  thrust::sort(thrust::cuda::par.on(stream), keys.begin(), keys.end());
}

static void scramble(span<int> keys, int round) {
  for (size_t i = 0; i < keys.size(); i++) keys[i] = static_cast<int>(i * 7919 % keys.size()) + round;
}

TEST(thrust_sort_leaves_its_capture_for_a_stream) {
  for (const size_t count : {size_t{1000}, size_t{10000000}}) {
    kedge::memory<int> keys(runtime, count);
    std::atomic<int> calls{0};
    kedge::graph graph;
    auto x = graph.buffer(keys);
    graph.enqueue(
        {.replayable = true}, [&](cudaStream_t stream, span<int> all) { calls++, sort_on(stream, all); }, x);
    graph.launch(increase, 1, 1, x.slice(0, 1), -1);
    const kedge::plan plan(runtime, graph);
    for (int round = 0; round < 6; round++) {
      scramble({keys.data(), count}, round);
      plan.run();
      EXPECT(keys[0] == round - 1 && std::is_sorted(keys.begin(), keys.end()));
    }
    EXPECT(calls > 6);
  }
}

TEST(thrust_sort_in_a_live_loop) {
  ints keys(100000);
  kedge::live_graph graph(runtime);
  auto x = graph.buffer(keys);
  for (int round = 0; round < 12; round++) {
    scramble(graph.write(x), round);
    graph.enqueue({.replayable = true}, sort_on, x);
    const span<const int> sorted = graph.read(x);
    EXPECT(sorted[0] == round && std::is_sorted(sorted.begin(), sorted.end()));
  }
}

TEST(an_exception_from_thrust_reaches_the_wait) {
  kedge::graph graph;
  graph.enqueue([](cudaStream_t) { thrust::device_malloc(size_t{1} << 50); });
  EXPECT_THROWS(std::bad_alloc, "", graph.run(runtime));
}

TEST(device_vectors_and_cuda_malloc_are_homes) {
  thrust::device_vector<int> vector(ints{1, 2, 3, 4});
  int *raw = nullptr;
  cudaStream_t stream = nullptr;
  EXPECT(!cudaMalloc(&raw, 4 * sizeof(int)) && !cudaStreamCreate(&stream) && !cudaDeviceSynchronize());
  ints seen(4);
  {
    kedge::live_graph graph(runtime);
    auto x = graph.buffer(vector), y = graph.buffer(raw, 4);
    graph.fill(y, 10);
    graph.launch(add_scaled, 1, 4, x, y, 2, 4);
    const span<const int> ready = graph.acquire_on(kedge::read(y), stream);
    EXPECT(!cudaMemcpyAsync(seen.data(), ready.data(), 4 * sizeof(int), cudaMemcpyDeviceToHost, stream));
    EXPECT(!cudaStreamSynchronize(stream));
  }
  EXPECT(seen == ints{12, 14, 16, 18} && !cudaFree(raw) && !cudaStreamDestroy(stream));
}
