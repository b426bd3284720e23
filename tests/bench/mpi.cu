/* Round trips of a buffer between the devices of two ranks: kedge::mpi beside plain MPI with hand-written copies. At
 * each end a kernel changes the buffer, so it must really reach the device. Both ranks use the first GPU. The unit of
 * work is one round trip. */
#include "runtime.h"

#include <kedge/kernel.h>
#include <kedge/mpi.h>
#include <numeric>

__host__ __device__ inline void stamp(unsigned *words, size_t count) { words[0]++, words[count - 1] += 2; }
static __global__ void stamp_kernel(unsigned *words, size_t count) { stamp(words, count); }
KEDGE_DEFINE_KERNEL(defined_stamp, (unsigned *, words), (size_t, count)) { stamp(words, count); }

namespace {

int rank;

struct trip_spec {
  std::string name;
  size_t bytes;
  int trips; /* in a sample */
};

/* Rank 0 starts with the words, and gets them back at the end of each trip. */
struct round_trips {
  const trip_spec spec;
  const size_t count = spec.bytes / sizeof(unsigned);
  std::vector<unsigned> initial = std::vector<unsigned>(count), expected = initial, seen = initial;
  const std::shared_ptr<unsigned> words = device().array<unsigned>(memory::device, count);

  explicit round_trips(trip_spec given) : spec(std::move(given)) {
    std::iota(expected.begin(), expected.end(), 1U);
    if (rank == 0) initial = expected;
    for (int i = 0; i < 2 * spec.trips; i++) stamp(expected.data(), count);
  }

  double units() const { return spec.trips; }
  void reset() const {
    device().copy(words.get(), initial.data(), spec.bytes);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  bool is_right() {
    device().copy(seen.data(), words.get(), spec.bytes);
    int right = seen == expected;
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return right;
  }

  template <class Receive, class Pass> void each_step(Receive receive, Pass stamp_and_send) const {
    for (int trip = 0; trip < spec.trips; trip++) {
      if (rank == 1) receive();
      stamp_and_send();
      if (rank == 0) receive();
    }
  }

  /* Both ranks must take equally many samples, so no clock decides that. */
  template <class Body> figures measure(Body &&body) {
    const double us = median_time(*this, body, {.warm_ups = 2, .fewest = 7, .most = 7});
    return {us, {{"gb_per_s", 2e-3 * static_cast<double>(spec.bytes) / us}}};
  }
};

figures with_kedge(const trip_spec &spec) {
  round_trips work(spec);
  kedge_mpi *opened = nullptr;
  kedge_error error;
  require(kedge_mpi_open(MPI_COMM_WORLD, nullptr, &opened, &error), error);
  const std::shared_ptr<kedge_mpi> mpi(opened, [](kedge_mpi *done) { kedge_mpi_close(done, nullptr); });
  const owned_graph graph = create_graph();
  const kedge_view words =
      KEDGE_ADD_BUFFER(graph.get(), .home = work.words.get(), .type = KEDGE_U32, .count = work.count);
  work.each_step([&] { KEDGE_MPI_ADD_RECEIVE(graph.get(), opened, .view = words, .peer = !rank); },
                 [&] {
                   KEDGE_ADD_KERNEL(graph.get(), .kernel = KEDGE_KERNEL(defined_stamp), .grid = {1}, .block = {1},
                                    .args = KEDGE_ARGS(kedge_update(words), KEDGE_VALUE(work.count)));
                   KEDGE_MPI_ADD_SEND(graph.get(), opened, .view = words, .peer = !rank);
                 });
  const owned_plan plan = create_plan(runtime(), graph);
  return work.measure([&] { run_plan(plan); });
}

/* One pinned buffer and one stream, which is waited for once before each send. */
figures by_hand(const trip_spec &spec) {
  round_trips work(spec);
  const std::shared_ptr<unsigned> staged = device().array<unsigned>(memory::pinned, work.count);
  const owned_stream stream = is_simulated() ? nullptr : create_stream();
  auto copy = [&](void *to, const void *from) {
    if (stream) CHECK_CUDA(cudaMemcpyAsync(to, from, spec.bytes, cudaMemcpyDefault, stream.get()));
    else memcpy(to, from, spec.bytes);
  };
  auto wait = [&] {
    if (stream) CHECK_CUDA(cudaStreamSynchronize(stream.get()));
  };
  auto receive = [&] {
    MPI_Recv(staged.get(), static_cast<int>(work.count), MPI_UNSIGNED, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    copy(work.words.get(), staged.get());
  };
  auto stamp_and_send = [&] {
    if (stream) stamp_kernel<<<1, 1, 0, stream.get()>>>(work.words.get(), work.count);
    else stamp(work.words.get(), work.count);
    copy(staged.get(), work.words.get());
    wait();
    MPI_Send(staged.get(), static_cast<int>(work.count), MPI_UNSIGNED, !rank, 0, MPI_COMM_WORLD);
  };
  return work.measure([&] { work.each_step(receive, stamp_and_send), wait(); });
}

} // namespace

int main(int argc, char **argv) {
  const trip_spec specs[] = {{"round-trip-8B", 8, 32},
                             {"round-trip-1MiB", 1 << 20, 32},
                             {"round-trip-16MiB", 16 << 20, 4},
                             {"round-trip-128MiB", 128 << 20, 1}};
  std::vector<row> rows;
  for (const trip_spec &spec : specs) {
    add_row(rows, spec, "kedge", with_kedge);
    add_row(rows, spec, "mpi", by_hand);
  }
  if (argc == 2 && argv[1] == std::string("--list")) return run_rows(rows, argc, argv);

  int thread_level = 0, ranks = 0, status = 2;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &thread_level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks != 2) fprintf(stderr, "start two ranks\n");
  else if (rank == 0 || freopen("/dev/null", "w", stdout)) status = run_rows(rows, argc, argv);
  shared_runtime.reset();
  MPI_Finalize();
  return status;
}
